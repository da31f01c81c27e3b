//! A teacher as one chain of dense layers, which is the form that proofs read.

use soundwood_envs::{Activation, Layer, Network, Precision};

use super::{Function, Squash, Teacher, middle_and_half};
use crate::network;

impl Teacher {
    /// The whole function from the features to the actions' values or the controls, with its statistics and its
    /// squashing as layers. A proof covers the first layer's evaluation in doubles too. A table and a caller's function
    /// have none.
    pub fn network(&self) -> Option<Network> {
        let mlp = match &self.function {
            Function::Network(network) => network.unpack(),
            Function::Chain(network) => return Some(Network::clone(network)),
            Function::Table(_) | Function::Foreign(_) => return None,
        };
        let scaling = self.normalization.as_ref().map(|statistics| {
            let scale = |&[mean, deviation]: &[f64; 2]| [deviation.recip(), -mean / deviation];
            let clip = Activation::Clip(statistics.clip);
            Layer::diagonal(statistics.features.iter().map(scale), clip)
        });
        let layer = |(index, layer): (usize, &network::Layer)| Layer {
            weights: layer.weight.t().iter().map(|&x| x.into()).collect(),
            bias: layer.bias.iter().map(|&x| x.into()).collect(),
            activation: match (mlp.activation, self.squash) {
                (network::Activation::Relu, _) if index + 1 < mlp.layers.len() => Activation::Relu,
                _ if index + 1 < mlp.layers.len() => Activation::Tanh,
                (_, None) => Activation::Identity,
                (_, Some(Squash { clip: None })) => Activation::Tanh,
                (_, Some(Squash { clip: Some(clip) })) => Activation::Clip(clip.into()),
            },
        };
        let mut layers = Vec::from_iter(
            scaling
                .into_iter()
                .chain(mlp.layers.iter().enumerate().map(layer)),
        );
        if !self.controls.is_empty() {
            // Each control comes to lie between -1 and 1, and is then taken onto its range.
            let ranges = || {
                self.controls
                    .iter()
                    .map(|control| middle_and_half(control).map(f64::from))
            };
            layers.extend(match self.squash {
                Some(Squash { clip }) => {
                    clip.map(|_| Layer::diagonal(ranges().map(|_| [1.0, 0.0]), Activation::Tanh))
                }
                None => Some(Layer::diagonal(
                    ranges().map(|[middle, half]| [half.recip(), -middle / half]),
                    Activation::Clip(1.0),
                )),
            });
            layers.push(Layer::diagonal(
                ranges().map(|[middle, half]| [half, middle]),
                Activation::Identity,
            ));
        }
        Some(Network {
            precision: Precision::Float32,
            layers,
        })
    }
}

/// The network whose inputs and outputs are these of `network`'s.
pub(super) fn reordered(network: &Network, inputs: &[usize], outputs: &[usize]) -> Network {
    let mut network = network.clone();
    let first = &mut network.layers[0];
    let width = first.bias.len();
    let row = |&input: &usize| &first.weights[input * width..][..width];
    first.weights = inputs.iter().flat_map(row).copied().collect();
    let last = network.layers.last_mut().expect("a network has layers");
    let pick = |row: &[f64]| Vec::from_iter(outputs.iter().map(|&output| row[output]));
    last.weights = last.weights.chunks(outputs.len()).flat_map(pick).collect();
    last.bias = pick(&last.bias);
    network
}
