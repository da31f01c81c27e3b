//! A network's outputs as functions of some coordinates, plus an error. They are affine (DeepZ; Singh et al., 2018), and
//! through smooth activations also quadratic in the first few coordinates, so that the neurons' curvatures can cancel.
//!
//! **Theorem.** Whenever the coordinates and the readings are as the [`Inputs`] say, each [output](Ending) is as its
//! [`Output`] says. That holds for the real-valued network, and for its evaluation in its own precision in any order of
//! summation, with `tanh` and the sigmoid good to [`ACTIVATION_ERROR`] units of rounding. Each neuron's error, of relaxation
//! and of rounding, is a symbol of its own from then on.

mod neurons;
mod relax;
#[cfg(test)]
mod tests;

use soundwood_envs::{Activation, Layer, Network, Precision};

use super::{Ball, Interval};
use neurons::Neurons;
use relax::{blurred, clip, sigmoidal};

/// A policy counts as undefined where one of its numbers may be larger, for an `f32` would soon overflow.
pub const LARGEST: f64 = 1e37;

const ACTIVATION_ERROR: f64 = 16.0;

/// The unit of rounding of an `f32` and of a double, with a hundredth to spare for second-order terms.
const SINGLE: f64 = 0.505 * f32::EPSILON as f64;
const DOUBLE: f64 = 0.505 * f64::EPSILON;

/// Whatever is smaller may be flushed to zero.
const FLUSHED: f64 = f32::MIN_POSITIVE as f64;

/// Covers the roundings of a sum of up to a million magnitudes.
const SLACK: f64 = 1.0 + 1e-9;

/// What a policy makes of its network's last layer.
#[derive(Debug)]
pub enum Ending {
    /// Controls, which are cast to `f32` and clipped to these ranges.
    Controls(Vec<Interval>),
    /// For each action in turn, how far its score is above that of each earlier one. A gap is widened by what a softmax
    /// could round away.
    Gaps(Layer),
}

impl Ending {
    pub fn gaps(actions: usize) -> Self {
        let count = Self::gap(0, actions);
        let mut weights = vec![0.0; actions * count];
        for (earlier, later) in
            (0..actions).flat_map(|later| (0..later).map(move |earlier| (earlier, later)))
        {
            let gap = Self::gap(earlier, later);
            (weights[earlier * count + gap], weights[later * count + gap]) = (-1.0, 1.0);
        }
        Self::Gaps(Layer {
            weights,
            bias: vec![0.0; count],
            activation: Activation::Identity,
        })
    }

    /// Which output is the gap between two actions.
    pub fn gap(earlier: usize, later: usize) -> usize {
        later * later.saturating_sub(1) / 2 + earlier
    }

    pub fn outputs(&self) -> usize {
        match self {
            Self::Controls(bounds) => bounds.len(),
            Self::Gaps(layer) => layer.bias.len(),
        }
    }
}

/// What a network reads, before the cast to `f32`: each input is its `rests` plus its `slopes` times the coordinates.
pub struct Inputs {
    /// The coordinates are a sum of these rows, each times a number in [-1, 1], and of at most their `own` parts.
    pub shared: Vec<f64>,
    pub own: Vec<f64>,
    /// The products of so many of the first coordinates are kept, if those lie in [-1, 1].
    pub curved: usize,
    /// A row for each coordinate.
    pub slopes: Vec<f64>,
    pub rests: Vec<Ball>,
}

/// It lies in `range`, and in `constant` plus its terms.
pub struct Output {
    pub constant: Ball,
    /// For each coordinate.
    pub slopes: Vec<f64>,
    /// For each of the [`pairs`] of curved coordinates: of their product or, for a coordinate x with itself, of 2 x² - 1.
    pub bends: Vec<f64>,
    pub range: Interval,
}

/// Each pair of so many coordinates once, the greater first.
pub fn pairs(curved: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..curved).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

/// `None` if a number may pass [`LARGEST`]. Adds to `effort`.
pub fn enclose(
    network: &Network,
    ending: &Ending,
    inputs: &Inputs,
    effort: &mut u64,
) -> Option<Vec<Output>> {
    let unit = match network.precision {
        Precision::Float32 => SINGLE,
        Precision::Float64 => DOUBLE,
    };
    let cast = |_, neuron: relax::Neuron| blurred(neuron.range, SINGLE * neuron.range.magnitude());
    let mut neurons = Neurons::new(inputs)?;
    neurons.activate(cast);
    for layer in &network.layers {
        neurons.weigh(layer, unit)?;
        match layer.activation {
            Activation::Identity => {}
            Activation::Relu => {
                neurons.activate(|_, neuron| clip(neuron.range, Interval::new(0.0, f64::INFINITY)))
            }
            Activation::Tanh => neurons.activate(|_, neuron| sigmoidal(neuron, [1.0, 0.0], unit)),
            Activation::Sigmoid => {
                neurons.activate(|_, neuron| sigmoidal(neuron, [0.5, 0.5], unit))
            }
            Activation::Clip(limit) => {
                neurons.activate(|_, neuron| clip(neuron.range, Interval::around_zero(limit)));
                neurons
                    .activate(|_, neuron| blurred(neuron.range, unit * neuron.range.magnitude()));
            }
        }
    }
    match ending {
        Ending::Controls(bounds) => {
            // The cast to `f32` may come before the clip, as both are monotone.
            neurons.activate(cast);
            // A range that lies wholly beyond the largest control has been cut to nothing.
            let is_near = |bounds: &Interval| bounds.lo.max(-bounds.hi) < 0.5 * LARGEST;
            (neurons.are_limited() && bounds.iter().all(is_near)).then_some(())?;
            neurons.activate(|control, neuron| clip(neuron.range, bounds[control]));
        }
        Ending::Gaps(layer) => {
            neurons.weigh(layer, DOUBLE)?;
            neurons.activate(|_, neuron| blurred(neuron.range, 2.0 * ACTIVATION_ERROR * unit));
        }
    }
    *effort += neurons.effort as u64;
    Some(neurons.outputs())
}
