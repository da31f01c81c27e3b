//! Networks: their weights, the interface that learners train them through, and the back ends.

mod kernels;
mod native;
mod optimiser;
mod packed;
mod panels;
#[cfg(feature = "torch")]
mod torch;

use ndarray::{Array1, Array2, ArrayView2};
use rand::Rng;
use rand_distr::{Distribution, Uniform};
use serde::{Deserialize, Serialize};
use soundwood_envs::Action;

pub use native::Native;
pub(crate) use packed::{Packed, Pass};
#[cfg(feature = "torch")]
pub use torch::Torch;

/// The function between hidden layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    #[default]
    #[serde(alias = "ReLU", alias = "Relu", alias = "RELU")]
    Relu,
    #[serde(alias = "Tanh", alias = "TANH")]
    Tanh,
}

/// A linear layer as PyTorch holds it: `weight` is `[outputs, inputs]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub weight: Array2<f32>,
    pub bias: Array1<f32>,
}

/// A multilayer perceptron's weights, in the form that back ends and files exchange.
#[derive(Clone, Debug, PartialEq)]
pub struct Mlp {
    pub layers: Vec<Layer>,
    pub activation: Activation,
}

impl Mlp {
    /// PyTorch's default initialisation. `widths` runs from the features to the actions.
    pub fn random(widths: &[usize], activation: Activation, rng: &mut impl Rng) -> Self {
        let layer = |pair: &[usize]| {
            let bound = (pair[0].max(1) as f32).sqrt().recip();
            let uniform = Uniform::new(-bound, bound).expect("the bound is positive");
            Layer {
                weight: Array2::from_shape_simple_fn((pair[1], pair[0]), || uniform.sample(rng)),
                bias: Array1::from_shape_simple_fn(pair[1], || uniform.sample(rng)),
            }
        };
        let layers = widths.windows(2).map(layer).collect();
        Self { layers, activation }
    }
}

/// A network, or the copy that trails it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Online,
    Target,
}

/// The samples of one gradient step: `Q(observation, action)` should be `target`.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub observations: ArrayView2<'a, f32>,
    pub actions: &'a [Action],
    pub targets: &'a [f32],
}

/// What a learner needs of a back end: an online network, its target network and an optimiser.
pub trait QNetwork {
    /// Writes the action values of each row of `observations`, one row after another.
    fn values(&mut self, role: Role, observations: ArrayView2<f32>, values: &mut [f32]);

    /// One Adam step on the mean Huber loss, its gradient clipped to `max_norm`. Returns the loss.
    fn learn(&mut self, batch: Batch, learning_rate: f32, max_norm: f32) -> f32;

    /// One such step on any loss. `slopes` is given the online network's outputs, and puts the loss's slope in place of each.
    fn descend(
        &mut self,
        inputs: ArrayView2<f32>,
        learning_rate: f32,
        max_norm: f32,
        slopes: &mut dyn FnMut(&mut [f32]),
    );

    /// For each row of `inputs`, writes the slope of the online network's first output along each of the last few inputs.
    fn input_slopes(&mut self, inputs: ArrayView2<f32>, slopes: &mut [f32]);

    /// Moves the target network the share `tau` of the way to the online one.
    fn update_target(&mut self, tau: f32);

    /// The online network's weights.
    fn weights(&self) -> Mlp;
}
