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

#[test]
fn each_fit_holds_on_its_whole_range() {
    let mut random = Random::new(1);
    let mut parabolas = 0;
    for case in 0..6000 {
        let centre = random.uniform(-3.0, 3.0) * [1.0, 0.2][case % 2];
        let kept = random.uniform(0.0, 1.0) * [0.1, 0.5, 1.5, 8.0][case / 2 % 4];
        let rest = kept * [0.0, 0.02, 0.1][case / 8 % 3];
        let range = Ball::new(centre, kept + rest).bounds();
        let neuron = relax::Neuron {
            range,
            centre,
            rest: (case % 5 > 0).then_some(rest),
        };
        let fits: [(_, fn(_) -> _); 3] = [
            (sigmoidal(neuron, [1.0, 0.0], DOUBLE), f64::tanh),
            (sigmoidal(neuron, [0.5, 0.5], DOUBLE), |x| {
                1.0 / (1.0 + (-x).exp())
            }),
            (clip(range, Interval::new(-0.5, 1.0)), |x| {
                x.clamp(-0.5, 1.0)
            }),
        ];
        for (fit, function) in fits {
            parabolas += usize::from(fit.bend != 0.0);
            let places = (-16..=16).map(|at| kept * f64::from(at) / 16.0);
            for (q, r) in places.flat_map(|q| [-rest, 0.0, rest].map(|r| (q, r))) {
                let x = centre + q + r;
                let miss = function(x) - (fit.slope * x + fit.offset + fit.bend * q * q);
                assert!(
                    miss.abs() <= fit.error + 1e-15
                        && fit.image.contains(Interval::point(function(x))),
                    "case {case} at {x}"
                );
            }
        }
    }
    assert!(parabolas > 1000, "{parabolas}");
}

/// The range of the first output of one layer, whose inputs are each within `radius` of a centre.
fn range_of(
    (precision, activation): (Precision, Activation),
    [weights, bias]: [&[f64]; 2],
    (centres, radius): (&[f64], f64),
) -> Option<Interval> {
    let ending = match bias.len() {
        1 => Ending::Controls(vec![Interval::around_zero(LARGEST)]),
        actions => Ending::gaps(actions),
    };
    let layers = vec![Layer {
        weights: weights.into(),
        bias: bias.into(),
        activation,
    }];
    let inputs = Inputs {
        shared: Vec::new(),
        own: vec![0.0],
        curved: 0,
        slopes: vec![0.0; centres.len()],
        rests: centres.iter().map(|&at| Ball::new(at, radius)).collect(),
    };
    Some(enclose(&Network { precision, layers }, &ending, &inputs, &mut 0)?[0].range)
}

#[test]
fn the_worst_roundings_are_enclosed() {
    use Activation::{Identity, Tanh};
    use Precision::{Float32, Float64};
    let unit = f64::from(f32::EPSILON) / 2.0;
    let holds =
        |range: Option<Interval>, value: f64| range.unwrap().contains(Interval::point(value));
    // Added to 1 one after another, a hundred small terms are all lost.
    let (small, ones) = ([unit; 100], ([1.0; 101].as_slice(), 0.0));
    for (first, bias) in [(1.0, 0.0), (0.0, 1.0)] {
        let weights = [&[first], &small[..]].concat();
        assert!(holds(
            range_of((Float32, Identity), [&weights, &[bias]], ones),
            1.0
        ));
    }
    // A reading and a control are cast, whatever the network's precision.
    let (doubles, near) = ((Float64, Identity), 1.0 + 0.99 * unit);
    assert!(holds(
        range_of(doubles, [&[1.0], &[-1.0]], (&[near], 0.0)),
        0.0
    ));
    assert!(holds(
        range_of(doubles, [&[0.0], &[near]], (&[0.0], 0.0)),
        1.0
    ));
    // By the series, and by the chord.
    for radius in [0.0, 0.5] {
        let range = range_of((Float32, Tanh), [&[1.0], &[0.0]], (&[0.125], radius));
        assert!(holds(range, (0.125 + radius).tanh() + 15.0 * unit));
    }
    // A softmax may make a tie of these scores.
    let scores = [&[0.0; 2][..], &[0.0, 20.0 * unit]];
    assert!(holds(
        range_of((Float32, Identity), scores, (&[0.0], 0.0)),
        0.0
    ));
}

#[test]
fn a_network_that_may_overflow_is_undefined_even_where_it_saturates() {
    let range = |weights: &[f64], centres: &[f64]| {
        range_of(
            (Precision::Float32, Activation::Tanh),
            [weights, &[0.0]],
            (centres, 0.0),
        )
    };
    assert!(range(&[1e20], &[1e10]).is_some());
    assert_eq!(range(&[1e-30], &[1e39]), None);
    assert_eq!(range(&[1e30, -1e30], &[1e10, 1e10]), None);
    assert_eq!(range(&[1.0], &[f64::NAN]), None);
}
