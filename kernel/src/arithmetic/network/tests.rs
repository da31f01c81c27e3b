//! Random networks against their own evaluation.

use soundwood_envs::Random;

use super::*;
use crate::arithmetic::dot;

/// In `f32`, with the standard library's functions, and the bias last.
fn deployed(network: &Network, inputs: &[f64]) -> Vec<f64> {
    let inputs = inputs.iter().map(|&input| input as f32).collect();
    let outputs = network
        .layers
        .iter()
        .fold(inputs, |inputs: Vec<f32>, layer| {
            let neuron = |(at, &bias): (usize, &f64)| {
                let weights = layer.weights.iter().skip(at).step_by(layer.bias.len());
                let x = weights
                    .zip(&inputs)
                    .map(|(&weight, input)| weight as f32 * input)
                    .sum::<f32>()
                    + bias as f32;
                match layer.activation {
                    Activation::Identity => x,
                    Activation::Relu => x.max(0.0),
                    Activation::Tanh => x.tanh(),
                    Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
                    Activation::Clip(limit) => x.clamp(-limit as f32, limit as f32),
                }
            };
            layer.bias.iter().enumerate().map(neuron).collect()
        });
    outputs.into_iter().map(f64::from).collect()
}

#[test]
fn random_networks_lie_in_their_enclosures_in_both_precisions() {
    use Activation::{Clip, Identity, Relu, Sigmoid, Tanh};
    let mut random = Random::new(0);
    for case in 0..6000 {
        let widths: Vec<usize> = (0..2 + case % 4)
            .map(|_| 1 + random.index([6, 6, 20][case / 4 % 3]))
            .collect();
        let (inputs, outputs) = (widths[0], widths[widths.len() - 1]);
        let activations =
            [0; 4].map(|_| [Identity, Relu, Tanh, Sigmoid, Clip(0.7)][random.index(5)]);
        let mut draw = |count: usize, size: f64| {
            Vec::from_iter((0..count).map(|_| f64::from(random.uniform(-size, size) as f32)))
        };
        let layer = |(pair, activation): (&[usize], _)| Layer {
            weights: draw(pair[0] * pair[1], 2.0),
            bias: draw(pair[1], 1.0),
            activation,
        };
        let network = Network {
            precision: Precision::Float32,
            layers: widths.windows(2).zip(activations).map(layer).collect(),
        };

        let size = [0.0, 1e-4, 0.01, 0.05, 0.15, 0.5, 4.0][case / 7 % 7];
        let (centres, shared) = (draw(inputs, 1.0), draw(2 * inputs, size));
        let (own, noise) = (size / 4.0, size / [8.0, 1e6][case / 49 % 2]);
        let extent = |i: usize| 1.001 * (shared[i].abs() + shared[inputs + i].abs() + own) + 1e-30;
        // Each coordinate is an input's move, as a share of the farthest.
        let given = Inputs {
            shared: (0..2 * inputs)
                .map(|at| shared[at] / extent(at % inputs))
                .collect(),
            own: (0..inputs).map(|i| own / extent(i)).collect(),
            curved: case % 7,
            slopes: Layer::diagonal((0..inputs).map(|i| [extent(i), 0.0]), Identity).weights,
            rests: centres
                .iter()
                .map(|&centre| Ball::new(centre, noise + 1e-15))
                .collect(),
        };
        let ending = match outputs > 1 && case % 3 == 0 {
            true => Ending::gaps(outputs),
            false => Ending::Controls(vec![Interval::new(-0.75, LARGEST); outputs]),
        };
        let enclosed = enclose(&network, &ending, &given, &mut 0).unwrap();
        let ended = |values: Vec<f64>| -> Vec<f64> {
            let gaps = |later: usize| {
                Vec::from_iter(
                    values[..later]
                        .iter()
                        .map(|earlier| values[later] - earlier),
                )
            };
            match ending {
                Ending::Gaps(_) => (0..outputs).flat_map(gaps).collect(),
                Ending::Controls(_) => values
                    .iter()
                    .map(|value| f64::from(value.max(-0.75) as f32))
                    .collect(),
            }
        };
        for _ in 0..30 {
            // Half of the draws are at an end.
            let at = Vec::from_iter(
                draw(2 + 2 * inputs, 2.0)
                    .into_iter()
                    .map(|share| share.clamp(-1.0, 1.0)),
            );
            let moves = Vec::from_iter(
                (0..inputs)
                    .map(|i| shared[i] * at[0] + shared[inputs + i] * at[1] + own * at[2 + i]),
            );
            let seen = Vec::from_iter(
                (0..inputs).map(|i| centres[i] + moves[i] + noise * at[2 + inputs + i]),
            );
            for values in [deployed(&network, &seen), network.evaluate(seen.clone())] {
                for (
                    held,
                    Output {
                        constant,
                        slopes,
                        bends,
                        range,
                    },
                ) in ended(values).into_iter().zip(&enclosed)
                {
                    let place = Vec::from_iter((0..inputs).map(|i| moves[i] / extent(i)));
                    let products = pairs(given.curved.min(inputs)).map(|(a, b)| {
                        place[a] * place[b] * if a == b { 2.0 } else { 1.0 } - f64::from(a == b)
                    });
                    let rest = held
                        - dot(slopes, &place)
                        - dot(bends, &Vec::from_iter(products))
                        - constant.middle;
                    assert!(
                        range.contains(Interval::point(held))
                            && rest.abs() <= constant.radius + 1e-14,
                        "case {case}"
                    );
                    assert!(size > 0.0 || range.width() < 0.2, "case {case} is loose");
                }
            }
        }
    }
}
