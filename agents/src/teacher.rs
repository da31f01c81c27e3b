//! A teacher: what VIPER asks for action values, and the trained network or table with its file.

use std::cell::RefCell;
use std::collections::HashMap;

use ndarray::{Array, ArrayView2, Dimension};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use soundwood_envs::{Action, Policy, Spec};
use soundwood_trees::positions;

use crate::network::{Activation, Layer, Mlp, Packed, Pass};
use crate::table::Table;
use crate::{LearnError, Normalization};

/// Any batched function from observations to action values. One that knows only its actions
/// can give 1 to its choice and 0 to the others.
pub trait ActionValues: Sync {
    /// Writes the action values of each row of `observations`, one row after another.
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError>;
}

/// The first action of the greatest value.
pub(crate) fn greedy(values: &[f32]) -> Action {
    let better = |best: usize, at: usize| if values[at] > values[best] { at } else { best };
    Action::at((1..values.len()).fold(0, better))
}

/// A network or a table with the names of its features and actions. As a policy it is greedy.
#[derive(Clone, Debug)]
pub struct Teacher {
    features: Vec<String>,
    actions: Vec<String>,
    function: Function,
    /// What the network reads its observations through.
    normalization: Option<Normalization>,
}

#[derive(Clone, Debug)]
enum Function {
    Network(Packed),
    Table(Table),
}

/// The format that brought statistics. A teacher without any is written in format 1.
const NORMALIZED: u32 = 2;

/// The file's metadata is one entry, since several would be written in a hash map's order.
const HEADER_KEY: &str = "soundwood";

/// Rows in one forward pass: their activations stay in the cache.
const CHUNK: usize = 128;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    features: Vec<String>,
    actions: Vec<String>,
    /// A table has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    activation: Option<Activation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    normalization: Option<Normalization>,
}

pub(crate) fn unusable(cause: impl ToString) -> LearnError {
    LearnError::Teacher(cause.to_string())
}

impl Teacher {
    /// Checks that `mlp` is finite and leads from the features to the actions.
    pub fn new(features: Vec<String>, actions: Vec<String>, mlp: &Mlp) -> Result<Self, LearnError> {
        if mlp.layers.len() < 2 {
            return Err(unusable("it has no hidden layer"));
        }
        let mut width = features.len();
        for (index, Layer { weight, bias }) in mlp.layers.iter().enumerate() {
            if weight.dim() != (bias.len(), width) || weight.is_empty() {
                let (shape, outputs) = (weight.shape(), bias.len());
                return Err(unusable(format!(
                    "layer {index} has weights of shape {shape:?} for {width} inputs and {outputs} outputs"
                )));
            }
            if !weight.iter().chain(bias).all(|value| value.is_finite()) {
                return Err(unusable(format!("layer {index} holds NaN or infinity")));
            }
            width = bias.len();
        }
        if width != actions.len() {
            let count = actions.len();
            return Err(unusable(format!(
                "it has {width} outputs for {count} actions"
            )));
        }
        Ok(Self {
            features,
            actions,
            function: Function::Network(Packed::new(mlp)),
            normalization: None,
        })
    }

    /// The same network behind these statistics.
    pub(crate) fn reading_through(
        self,
        normalization: Option<Normalization>,
    ) -> Result<Self, LearnError> {
        let normalization = normalization.filter(|statistics| !statistics.is_idle());
        (normalization.iter()).try_for_each(|statistics| statistics.check(self.features.len()))?;
        Ok(Self {
            normalization,
            ..self
        })
    }

    pub(crate) fn of_table(
        features: Vec<String>,
        actions: Vec<String>,
        table: Table,
    ) -> Result<Self, LearnError> {
        match table.values.iter().all(|value| value.is_finite()) {
            true => Ok(Self {
                features,
                actions,
                function: Function::Table(table),
                normalization: None,
            }),
            false => Err(unusable("its table holds NaN or infinity")),
        }
    }

    pub fn features(&self) -> &[String] {
        &self.features
    }

    pub fn actions(&self) -> &[String] {
        &self.actions
    }

    /// The network's weights, unless it is a table or reads its observations through statistics.
    pub fn weights(&self) -> Option<Mlp> {
        match &self.function {
            Function::Network(network) => self.normalization.is_none().then(|| network.unpack()),
            Function::Table(_) => None,
        }
    }

    /// Its network with its statistics, as proofs take it. A table has none.
    pub fn network(&self) -> Option<soundwood_envs::Network> {
        let Function::Network(network) = &self.function else {
            return None;
        };
        Some(crate::chain::chain(
            &network.unpack(),
            self.normalization.as_ref(),
        ))
    }

    /// The same function with `spec`'s features and actions, which it must have in some order.
    pub fn for_spec(&self, spec: &Spec) -> Result<Self, LearnError> {
        let order = |kind, wanted: &[String], own: &[String]| {
            let order = positions(wanted, own).ok();
            order.filter(|_| wanted.len() == own.len()).ok_or_else(|| {
                let (own, wanted, name) = (own.join(", "), wanted.join(", "), &spec.name);
                unusable(format!(
                    "its {kind} are {own}, and {name}'s are {wanted}: is it a teacher for another environment?"
                ))
            })
        };
        let features = order("features", &spec.features, &self.features)?;
        let actions = order("actions", &spec.actions, &self.actions)?;
        let mut mlp = match &self.function {
            Function::Network(network) => network.unpack(),
            Function::Table(table) => {
                let [seen, values] = table.to_arrays(features.len());
                let (seen, values) = (
                    seen.select(ndarray::Axis(1), &features),
                    values.select(ndarray::Axis(1), &actions),
                );
                let table = Table::from_arrays(seen.view(), values.view());
                return Self::of_table(spec.features.clone(), spec.actions.clone(), table);
            }
        };
        let first = &mut mlp.layers[0];
        first.weight = first.weight.select(ndarray::Axis(1), &features);
        let last = mlp.layers.last_mut().expect("a teacher has layers");
        last.weight = last.weight.select(ndarray::Axis(0), &actions);
        last.bias = last.bias.select(ndarray::Axis(0), &actions);
        let mut normalization = self.normalization.clone();
        if let Some(statistics) = &mut normalization {
            statistics.features = features.iter().map(|&at| statistics.features[at]).collect();
        }
        Self::new(spec.features.clone(), spec.actions.clone(), &mlp)?.reading_through(normalization)
    }

    /// The bytes of a safetensors file with `layers.N.weight` and `layers.N.bias`, or with a table's `observations`
    /// and `values`.
    pub fn to_safetensors(&self) -> Vec<u8> {
        let mut tensors = Vec::new();
        let mut add = |name: String, array: ndarray::ArrayD<f32>| {
            let bytes: Vec<u8> = array.iter().flat_map(|value| value.to_le_bytes()).collect();
            tensors.push((name, array.shape().to_vec(), bytes));
        };
        let activation = match &self.function {
            Function::Network(network) => {
                let mlp = network.unpack();
                for (index, Layer { weight, bias }) in mlp.layers.into_iter().enumerate() {
                    add(format!("layers.{index}.weight"), weight.into_dyn());
                    add(format!("layers.{index}.bias"), bias.into_dyn());
                }
                Some(mlp.activation)
            }
            Function::Table(table) => {
                let [observations, values] = table.to_arrays(self.features.len());
                add("observations".to_owned(), observations.into_dyn());
                add("values".to_owned(), values.into_dyn());
                None
            }
        };
        let views = tensors.iter().map(|(name, shape, bytes)| {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytes);
            (name, view.expect("the bytes fill the shape"))
        });
        let header = Header {
            format: if self.normalization.is_some() {
                NORMALIZED
            } else {
                1
            },
            normalization: self.normalization.clone(),
            features: self.features.clone(),
            actions: self.actions.clone(),
            activation,
        };
        let header = serde_json::to_string(&header).expect("names serialise");
        safetensors::serialize(views, Some(HashMap::from([(HEADER_KEY.into(), header)])))
            .expect("the tensors are well formed")
    }

    pub fn from_safetensors(bytes: &[u8]) -> Result<Self, LearnError> {
        let broken = |error| unusable(format!("it is truncated, or no safetensors file ({error})"));
        let file = SafeTensors::deserialize(bytes).map_err(broken)?;
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(broken)?;
        let header = (metadata.metadata().as_ref())
            .and_then(|entries| entries.get(HEADER_KEY))
            .ok_or_else(|| unusable("this safetensors file was not saved by soundwood"))?;
        let header: Header = serde_json::from_str(header).map_err(unusable)?;
        if !(1..=NORMALIZED).contains(&header.format) {
            return Err(unusable(format!(
                "it has format {}, and this release reads formats 1 and {NORMALIZED}",
                header.format
            )));
        }
        let Some(activation) = header.activation else {
            let [seen, values]: [ndarray::Array2<f32>; 2] =
                [tensor(&file, "observations")?, tensor(&file, "values")?];
            if seen.ncols() != header.features.len()
                || values.dim() != (seen.nrows(), header.actions.len())
            {
                return Err(unusable("its table does not fit its features and actions"));
            }
            return Self::of_table(
                header.features,
                header.actions,
                Table::from_arrays(seen.view(), values.view()),
            );
        };
        let layer = |index| {
            Ok(Layer {
                weight: tensor(&file, &format!("layers.{index}.weight"))?,
                bias: tensor(&file, &format!("layers.{index}.bias"))?,
            })
        };
        let layers: Result<_, LearnError> = (0..file.len().div_ceil(2)).map(layer).collect();
        let mlp = Mlp {
            layers: layers?,
            activation,
        };
        Self::new(header.features, header.actions, &mlp)?.reading_through(header.normalization)
    }

    fn forward(&self, observations: ArrayView2<f32>, values: &mut [f32]) {
        thread_local!(static PASS: RefCell<Pass> = RefCell::default());
        let network = match &self.function {
            Function::Network(network) => network,
            Function::Table(table) => {
                for (row, values) in observations
                    .rows()
                    .into_iter()
                    .zip(values.chunks_mut(self.actions.len()))
                {
                    match table.get(&row.to_vec()) {
                        Some(known) => values.copy_from_slice(known),
                        None => values.fill(0.0),
                    }
                }
                return;
            }
        };
        let normalised = self
            .normalization
            .as_ref()
            .map(|statistics| statistics.apply(observations));
        let observations = normalised
            .as_ref()
            .map_or(observations.view(), |rows| rows.view());
        let chunks = observations.axis_chunks_iter(ndarray::Axis(0), CHUNK);
        PASS.with_borrow_mut(|pass| {
            for (rows, values) in chunks.zip(values.chunks_mut(CHUNK * self.actions.len())) {
                network.forward(rows, pass, values);
            }
        });
    }
}

fn tensor<D: Dimension>(file: &SafeTensors, name: &str) -> Result<Array<f32, D>, LearnError> {
    let view = file.tensor(name).map_err(unusable)?;
    if view.dtype() != Dtype::F32 {
        return Err(unusable(format!("`{name}` is not float32")));
    }
    array(name, view.shape(), view.data())
}

/// The tensor `name` from its little-endian bytes.
pub(crate) fn array<D: Dimension>(
    name: &str,
    shape: &[usize],
    bytes: &[u8],
) -> Result<Array<f32, D>, LearnError> {
    let words = bytes.as_chunks().0.iter();
    Array::from_shape_vec(shape, words.map(|&word| f32::from_le_bytes(word)).collect())
        .and_then(Array::into_dimensionality)
        .map_err(|_| unusable(format!("`{name}` has the shape {shape:?}")))
}

impl ActionValues for Teacher {
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError> {
        let (rows, features) = observations.dim();
        if features != self.features.len() || values.len() != rows * self.actions.len() {
            return Err(unusable("it is for another number of features or actions"));
        }
        self.forward(observations, values);
        Ok(())
    }
}

impl Policy for Teacher {
    fn act(&self, observation: &[f32]) -> Action {
        let mut action = [Action(0)];
        self.act_all(observation, &mut action);
        action[0]
    }

    fn act_all(&self, observations: &[f32], actions: &mut [Action]) {
        let mut values = vec![0.0; actions.len() * self.actions.len()];
        self.forward(
            crate::rollout::rows(observations, self.features.len()),
            &mut values,
        );
        for (action, values) in actions.iter_mut().zip(values.chunks(self.actions.len())) {
            *action = greedy(values);
        }
    }
}
