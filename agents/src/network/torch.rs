//! The back end on libtorch, for GPUs and large networks.
//!
//! It starts from the weights that it is given and draws nothing, so torch's global generator plays no part.

use ndarray::{Array1, Array2, ArrayView2};
use tch::nn::{Adam, Optimizer, OptimizerConfig, VarStore};
use tch::{Cuda, Device, Kind, Reduction, Tensor, no_grad};

use super::{Activation, Batch, Layer, Mlp, QNetwork, Role};
use crate::LearnError;

/// Each layer's weight and bias.
type Layers = Vec<[Tensor; 2]>;

pub struct Torch {
    online: Layers,
    target: Layers,
    optimiser: Optimizer,
    activation: Activation,
    device: Device,
}

impl Torch {
    /// Starts both networks at `mlp`, on the device with torch's name `device`.
    pub fn new(mlp: &Mlp, device: &str) -> Result<Self, LearnError> {
        let device = find(device)?;
        // How torch splits a sum depends on its threads, and no result may.
        tch::set_num_threads(1);
        let tensors = |Layer { weight, bias }: &Layer| {
            let bias = Tensor::from_slice(&bias.to_vec()).to(device);
            [matrix(weight.view(), device), bias]
        };
        let target: Layers = mlp.layers.iter().map(tensors).collect();
        let store = VarStore::new(device);
        let trained = |(index, [weight, bias]): (usize, &[Tensor; 2])| {
            let path = store.root() / index;
            [path.var_copy("weight", weight), path.var_copy("bias", bias)]
        };
        Ok(Self {
            online: target.iter().enumerate().map(trained).collect(),
            target,
            optimiser: (Adam::default().build(&store, 0.0)).expect("Adam's defaults are valid"),
            activation: mlp.activation,
            device,
        })
    }

    /// The batch's mean Huber loss, and its gradient in the shape of the network.
    pub fn loss_and_gradient(&mut self, batch: Batch) -> (f32, Mlp) {
        (self.backpropagate(batch), self.unpack(Tensor::grad))
    }

    fn forward(&self, layers: &Layers, observations: ArrayView2<f32>) -> Tensor {
        self.apply(layers, matrix(observations, self.device))
    }

    fn step(&mut self, learning_rate: f32, max_norm: f32) {
        self.optimiser.clip_grad_norm(max_norm.into());
        self.optimiser.set_lr(learning_rate.into());
        self.optimiser.step();
    }

    fn apply(&self, layers: &Layers, mut values: Tensor) -> Tensor {
        for (index, [weight, bias]) in layers.iter().enumerate() {
            values = match (index, self.activation) {
                (0, _) => values,
                (_, Activation::Relu) => values.relu(),
                (_, Activation::Tanh) => values.tanh(),
            }
            .linear(weight, Some(bias));
        }
        values
    }

    fn backpropagate(&mut self, batch: Batch) -> f32 {
        let actions: Vec<i64> = batch.actions.iter().map(|action| action.0.into()).collect();
        let actions = Tensor::from_slice(&actions).to(self.device).unsqueeze(1);
        let targets = Tensor::from_slice(batch.targets).to(self.device);
        let loss = (self.forward(&self.online, batch.observations))
            .gather(1, &actions, false)
            .squeeze_dim(1)
            .smooth_l1_loss(&targets, Reduction::Mean, 1.0);
        self.optimiser.zero_grad();
        loss.backward();
        loss.double_value(&[]) as f32
    }

    /// `part` of each of the online network's tensors.
    fn unpack(&self, part: fn(&Tensor) -> Tensor) -> Mlp {
        let numbers = |tensor: &Tensor| {
            let mut numbers = vec![0.0f32; tensor.numel()];
            part(tensor).copy_data(&mut numbers, tensor.numel());
            numbers
        };
        let layer = |[weight, bias]: &[Tensor; 2]| {
            let shape = (bias.numel(), weight.numel() / bias.numel());
            Layer {
                weight: Array2::from_shape_vec(shape, numbers(weight)).expect("a row an output"),
                bias: Array1::from(numbers(bias)),
            }
        };
        Mlp {
            layers: self.online.iter().map(layer).collect(),
            activation: self.activation,
        }
    }
}

fn find(name: &str) -> Result<Device, LearnError> {
    let count = Cuda::device_count() as usize;
    let name = name.trim().to_lowercase();
    let index = match name.as_str() {
        "cpu" => return Ok(Device::Cpu),
        "auto" => return Ok(Device::cuda_if_available()),
        "cuda" => Some(0),
        name => name.strip_prefix("cuda:").and_then(|at| at.parse().ok()),
    };
    let found = index.filter(|&index| index < count).map(Device::Cuda);
    found.ok_or_else(|| LearnError::Setting {
        key: "train.device",
        expected: format!(
            "\"cpu\", \"auto\", or \"cuda\" or \"cuda:N\" for a GPU, of which libtorch finds {count}"
        ),
    })
}

fn matrix(array: ArrayView2<f32>, device: Device) -> Tensor {
    let (rows, columns) = array.dim();
    let array = array.as_standard_layout();
    Tensor::from_slice(array.as_slice().expect("the layout is standard"))
        .view([rows as i64, columns as i64])
        .to(device)
}

impl QNetwork for Torch {
    fn values(&mut self, role: Role, observations: ArrayView2<f32>, values: &mut [f32]) {
        let layers = match role {
            Role::Online => &self.online,
            Role::Target => &self.target,
        };
        let found = no_grad(|| self.forward(layers, observations));
        found.copy_data(values, found.numel());
    }

    fn learn(&mut self, batch: Batch, learning_rate: f32, max_norm: f32) -> f32 {
        let loss = self.backpropagate(batch);
        self.step(learning_rate, max_norm);
        loss
    }

    fn descend(
        &mut self,
        inputs: ArrayView2<f32>,
        learning_rate: f32,
        max_norm: f32,
        slopes: &mut dyn FnMut(&mut [f32]),
    ) {
        let outputs = self.forward(&self.online, inputs).flatten(0, -1);
        let mut numbers = vec![0.0f32; outputs.numel()];
        outputs.detach().copy_data(&mut numbers, outputs.numel());
        slopes(&mut numbers);
        self.optimiser.zero_grad();
        (outputs.dot(&Tensor::from_slice(&numbers).to(self.device))).backward();
        self.step(learning_rate, max_norm);
    }

    fn input_slopes(&mut self, inputs: ArrayView2<f32>, slopes: &mut [f32]) {
        let (width, count) = (
            inputs.ncols() as i64,
            (slopes.len() / inputs.nrows()) as i64,
        );
        let inputs = matrix(inputs, self.device).set_requires_grad(true);
        let outputs = self.apply(&self.online, inputs.shallow_clone());
        let total = outputs.select(1, 0).sum(Kind::Float);
        let found = Tensor::run_backward(&[total], &[inputs], false, false);
        let last = found[0].narrow(1, width - count, count).contiguous();
        last.copy_data(slopes, last.numel());
    }

    fn update_target(&mut self, tau: f32) {
        let online = self.online.iter().flatten();
        for (target, online) in self.target.iter_mut().flatten().zip(online) {
            _ = no_grad(|| target.lerp_(online, f64::from(tau)));
        }
    }

    fn weights(&self) -> Mlp {
        self.unpack(Tensor::detach)
    }
}
