//! A chain of dense layers that sets the controls, or that scores the actions.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::{Action, Function, Number};

const MAX_INPUTS: usize = 1000;
pub const MAX_WIDTH: usize = 4096;
pub const MAX_NEURONS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    Identity,
    Relu,
    Tanh,
    Sigmoid,
    /// To at most this magnitude.
    Clip(f64),
}

/// The numbers in which a network's file has it evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Float32,
    Float64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// A row for each input, with a weight for each output.
    pub weights: Vec<f64>,
    pub bias: Vec<f64>,
    pub activation: Activation,
}

impl Layer {
    /// Gives each input times its factor, plus its offset.
    pub fn diagonal(
        scalings: impl ExactSizeIterator<Item = [f64; 2]>,
        activation: Activation,
    ) -> Self {
        let width = scalings.len();
        let (mut weights, mut bias) = (vec![0.0; width * width], Vec::new());
        for (at, [factor, offset]) in scalings.enumerate() {
            weights[at * width + at] = factor;
            bias.push(offset);
        }
        Self {
            weights,
            bias,
            activation,
        }
    }
}

/// It reads every feature, and gives every control or a score for every action, in their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub precision: Precision,
    pub layers: Vec<Layer>,
}

impl Network {
    /// Says why it is no function from so many inputs to so many outputs of a kind, or is past a limit.
    pub fn check(&self, inputs: usize, (outputs, kind): (usize, &str)) -> Result<(), String> {
        let mut width = inputs;
        for (
            index,
            Layer {
                weights,
                bias,
                activation,
            },
        ) in self.layers.iter().enumerate()
        {
            if bias.is_empty() || weights.len() != width * bias.len() {
                let found = weights.len() / bias.len().max(1);
                return Err(format!(
                    "layer {} of the network takes {found} numbers, and is given {width}",
                    index + 1
                ));
            } else if !weights.iter().chain(bias).all(|number| number.is_finite()) {
                return Err(format!(
                    "layer {} of the network has a weight that is not finite",
                    index + 1
                ));
            } else if matches!(*activation, Activation::Clip(limit) if limit.is_nan() || limit <= 0.0)
            {
                return Err(format!(
                    "layer {} of the network is clipped to nothing",
                    index + 1
                ));
            }
            width = bias.len();
        }
        if self.layers.is_empty() || width != outputs {
            return Err(format!(
                "the network gives {width} numbers, for {outputs} {kind}"
            ));
        }
        let widths = self.layers.iter().map(|layer| layer.bias.len());
        match inputs <= MAX_INPUTS
            && widths.clone().all(|width| width <= MAX_WIDTH)
            && widths.sum::<usize>() <= MAX_NEURONS
        {
            true => Ok(()),
            false => Err(format!(
                "the network is past a limit: {MAX_INPUTS} inputs, {MAX_WIDTH} neurons in a layer, and {MAX_NEURONS} in all"
            )),
        }
    }

    pub fn inputs(&self) -> usize {
        self.layers
            .first()
            .map_or(0, |layer| layer.weights.len() / layer.bias.len().max(1))
    }

    pub fn outputs(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.bias.len())
    }

    /// Roughly the nanoseconds that an evaluation takes.
    pub fn effort(&self) -> usize {
        let of_neuron = |layer: &Layer| match layer.activation {
            Activation::Tanh | Activation::Sigmoid => 20,
            _ => 2,
        };
        // The weights of a large network come from beyond the core's own cache.
        let rate = if self.parameters() < 100_000 { 10 } else { 4 };
        let of_layer =
            |layer: &Layer| 50 + layer.weights.len() / rate + layer.bias.len() * of_neuron(layer);
        self.layers.iter().map(of_layer).sum()
    }

    /// The first action of the largest output.
    pub fn choose(&self, observation: &[f32]) -> Action {
        let inputs = observation[..self.inputs()].iter().map(|&x| x.into());
        Action::greedy(&self.evaluate(inputs.collect()))
    }

    pub fn parameters(&self) -> usize {
        self.layers
            .iter()
            .map(|layer| layer.weights.len() + layer.bias.len())
            .sum()
    }

    /// Its outputs, computed in `f64`.
    pub fn evaluate(&self, inputs: Vec<f64>) -> Vec<f64> {
        self.layers.iter().fold(inputs, |inputs, layer| {
            let mut outputs = layer.bias.clone();
            add_rows(&mut outputs, &layer.weights, &inputs);
            let apply = |x: f64| match layer.activation {
                Activation::Identity => x,
                Activation::Relu => {
                    if x < 0.0 {
                        0.0
                    } else {
                        x
                    }
                }
                Activation::Tanh => x.apply(Function::Tanh),
                Activation::Sigmoid => 1.0 / (1.0 + (-x).apply(Function::Exp)),
                Activation::Clip(limit) => x.clamp(-limit, limit),
            };
            outputs.iter_mut().for_each(|x| *x = apply(*x));
            outputs
        })
    }
}

/// Adds each row, times its factor, to `sum`. Every processor rounds it alike.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub fn add_rows(sum: &mut [f64], rows: &[f64], factors: &[f64]) {
    // Four rows go through the registers at a time, in their order.
    let (mut held, mut count) = ([(&rows[..0], 0.0); 4], 0);
    for (row, &factor) in rows.chunks_exact(sum.len()).zip(factors) {
        held[count] = (row, factor);
        count += usize::from(factor != 0.0);
        if count == held.len() {
            let [(a, p), (b, q), (c, r), (d, s)] = held;
            for ((((sum, a), b), c), d) in sum.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *sum = *sum + p * a + q * b + r * c + s * d;
            }
            count = 0;
        }
    }
    for &(row, factor) in &held[..count] {
        for (sum, entry) in sum.iter_mut().zip(row) {
            *sum += factor * entry;
        }
    }
}
