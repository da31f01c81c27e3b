//! A teacher's network in the form that proofs enclose.

use soundwood_envs::{Activation, Layer, Network, Precision};

use crate::Normalization;
use crate::network::{self, Mlp};

/// `mlp` behind its statistics, which become a first layer. A proof covers that layer's evaluation in doubles too.
pub(crate) fn chain(mlp: &Mlp, normalization: Option<&Normalization>) -> Network {
    let hidden = match mlp.activation {
        network::Activation::Relu => Activation::Relu,
        network::Activation::Tanh => Activation::Tanh,
    };
    let doubles = |numbers: &mut dyn Iterator<Item = &f32>| numbers.map(|&x| x.into()).collect();
    let layer = |(index, layer): (usize, &network::Layer)| Layer {
        weights: doubles(&mut layer.weight.t().iter()),
        bias: doubles(&mut layer.bias.iter()),
        activation: match index + 1 < mlp.layers.len() {
            true => hidden,
            false => Activation::Identity,
        },
    };
    let scaling = normalization.map(|statistics| {
        let scale = |&[mean, deviation]: &[f64; 2]| [deviation.recip(), -mean / deviation];
        let clip = Activation::Clip(statistics.clip);
        Layer::diagonal(statistics.features.iter().map(scale), clip)
    });
    let layers = mlp.layers.iter().enumerate().map(layer);
    Network {
        precision: Precision::Float32,
        layers: scaling.into_iter().chain(layers).collect(),
    }
}
