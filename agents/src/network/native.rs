//! The default back end: pure Rust. Only wide layers use threads, and no sum's order depends on them.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::optimiser::{self, AdamStep};
use super::panels::{Block, Panels, SHARED, ZERO};
use super::{Batch, Mlp, Packed, Pass, QNetwork, Role};

pub struct Native {
    online: Packed,
    target: Packed,
    gradient: Packed,
    /// Adam's two moments, for each tensor.
    moments: Vec<Vec<[Block; 2]>>,
    steps: i32,
    pass: Pass,
    values: Vec<f32>,
    errors: Vec<(usize, f32)>,
}

impl Native {
    /// Starts both networks at `mlp`, which must have a hidden layer.
    pub fn new(mlp: &Mlp) -> Self {
        let online = Packed::new(mlp);
        let zeros = |tensor: &Panels| vec![[ZERO; 2]; tensor.all().len()];
        Self {
            moments: online.tensors().map(zeros).collect(),
            target: online.clone(),
            gradient: online.clone(),
            online,
            steps: 0,
            pass: Pass::default(),
            values: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// The batch's mean Huber loss, and its gradient in the shape of the network.
    pub fn loss_and_gradient(&mut self, batch: Batch) -> (f32, Mlp) {
        (self.backpropagate(batch), self.gradient.unpack())
    }

    fn backpropagate(&mut self, batch: Batch) -> f32 {
        let (rows, actions) = (batch.targets.len(), self.online.outputs());
        self.values.resize(rows * actions, 0.0);
        let (online, pass) = (&self.online, &mut self.pass);
        online.forward(batch.observations, pass, &mut self.values);
        self.errors.clear();
        let mut loss = 0.0;
        for (row, (action, target)) in batch.actions.iter().zip(batch.targets).enumerate() {
            let error = self.values[row * actions + action.index()] - target;
            let slope = error.clamp(-1.0, 1.0);
            loss += slope * (error - 0.5 * slope);
            self.errors.push((action.index(), slope / rows as f32));
        }
        online.backward(&self.errors, pass, &mut self.gradient, true);
        loss / rows as f32
    }

    /// One Adam step along the gradient.
    fn step(&mut self, learning_rate: f32, max_norm: f32) {
        let squares = |tensor: &Panels| optimiser::sum_of_squares(tensor.all());
        let norm = self.gradient.tensors().map(squares).sum::<f32>().sqrt();
        self.steps = self.steps.saturating_add(1);
        let clip = (max_norm / (norm + 1e-6)).min(1.0);
        let step = AdamStep::new(self.steps, learning_rate, clip);
        let tensors = self.online.tensors_mut().zip(self.gradient.tensors());
        for ((weights, gradient), moments) in tensors.zip(&mut self.moments) {
            let (weights, gradient) = (weights.all_mut(), gradient.all());
            if weights.len() < SHARED {
                optimiser::adam(step, gradient, moments, weights);
                continue;
            }
            let part = SHARED / 8;
            (
                gradient.par_chunks(part),
                moments.par_chunks_mut(part),
                weights.par_chunks_mut(part),
            )
                .into_par_iter()
                .for_each(|(gradient, moments, weights)| {
                    optimiser::adam(step, gradient, moments, weights)
                });
        }
    }
}

impl QNetwork for Native {
    fn values(&mut self, role: Role, observations: ArrayView2<f32>, values: &mut [f32]) {
        let network = match role {
            Role::Online => &self.online,
            Role::Target => &self.target,
        };
        network.forward(observations, &mut self.pass, values);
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
        let outputs = self.online.outputs();
        self.values.resize(inputs.nrows() * outputs, 0.0);
        (self.online).forward(inputs, &mut self.pass, &mut self.values);
        slopes(&mut self.values);
        self.errors.clear();
        (self.errors).extend((0..outputs).cycle().zip(self.values.iter().copied()));
        (self.online).backward(&self.errors, &mut self.pass, &mut self.gradient, true);
        self.step(learning_rate, max_norm);
    }

    fn input_slopes(&mut self, inputs: ArrayView2<f32>, slopes: &mut [f32]) {
        (self.values).resize(inputs.nrows() * self.online.outputs(), 0.0);
        (self.online).forward(inputs, &mut self.pass, &mut self.values);
        self.errors.clear();
        self.errors.resize(inputs.nrows(), (0, 1.0));
        (self.online).backward(&self.errors, &mut self.pass, &mut self.gradient, false);
        self.online.input_slopes(&self.pass, slopes);
    }

    fn update_target(&mut self, tau: f32) {
        for (online, target) in self.online.tensors().zip(self.target.tensors_mut()) {
            optimiser::blend(tau, online.all(), target.all_mut());
        }
    }

    fn weights(&self) -> Mlp {
        self.online.unpack()
    }
}
