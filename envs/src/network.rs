//! A chain of dense layers that sets the controls.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::{Function, Number};

const MAX_INPUTS: usize = 1000;
pub const MAX_WIDTH: usize = 4096;
pub const MAX_NEURONS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    Identity,
    Relu,
    Tanh,
    Sigmoid,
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

/// It reads every feature, and gives every control, in their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub precision: Precision,
    pub layers: Vec<Layer>,
}

impl Network {
    /// Says why it is no function from so many inputs to so many outputs, or is past a limit.
    pub fn check(&self, inputs: usize, outputs: usize) -> Result<(), String> {
        let mut width = inputs;
        for (index, Layer { weights, bias, .. }) in self.layers.iter().enumerate() {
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
            }
            width = bias.len();
        }
        if self.layers.is_empty() || width != outputs {
            return Err(format!(
                "the network gives {width} numbers, for {outputs} controls"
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
            };
            outputs.iter_mut().for_each(|x| *x = apply(*x));
            outputs
        })
    }
}

/// Adds each row, times its factor, to `sum`. Every processor rounds it alike.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub fn add_rows(sum: &mut [f64], rows: &[f64], factors: &[f64]) {
    for (row, &factor) in rows.chunks_exact(sum.len()).zip(factors) {
        if factor != 0.0 {
            for (sum, entry) in sum.iter_mut().zip(row) {
                *sum += factor * entry;
            }
        }
    }
}
