//! A network at the end of a program: it reads some slots, and fills the last ones.

use std::sync::Arc;

use soundwood_envs::{Activation, Network, add_rows};

use super::{Instruction, Program, Slot};
use crate::arithmetic::network::{Ending, Inputs, Output, enclose, pairs};
use crate::arithmetic::{
    Ball, Convolution, Enclosure, Generators, Interval, Models, dot, matrix, rounding, up,
};

/// A network with more inputs is enclosed in affine functions alone.
const MAX_TURNED: usize = 24;

/// The products of up to this many coordinates are kept, but none of one that is under this share of the longest.
const MAX_CURVED: usize = 6;
const THIN: f64 = 0.02;

/// A policy's network, and how its outputs are used.
#[derive(Debug)]
pub struct Wiring {
    pub network: Arc<Network>,
    pub ending: Ending,
    /// A bound on each input's sensor error.
    noise: Vec<f64>,
    /// If it is smooth, roughly how much each input moves the first neurons that bend.
    gains: Option<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub(super) struct Head {
    wiring: Arc<Wiring>,
    pub inputs: Vec<Slot>,
    /// The first of its slots.
    pub first: Slot,
}

impl Wiring {
    pub fn new(network: Arc<Network>, ending: Ending, noise: Vec<f64>) -> Self {
        let is_smooth = |activation| matches!(activation, Activation::Tanh | Activation::Sigmoid);
        let gain = |input: usize| {
            let mut moves = Vec::from_iter((0..noise.len()).map(|i| f64::from(i == input)));
            for layer in &network.layers {
                let before = std::mem::replace(&mut moves, vec![0.0; layer.bias.len()]);
                add_rows(&mut moves, &layer.weights, &before);
                if !matches!(layer.activation, Activation::Identity | Activation::Clip(_)) {
                    break;
                }
            }
            dot(&moves, &moves).sqrt().clamp(1e-30, 1e30)
        };
        let is_turned = noise.len() <= MAX_TURNED
            && network
                .layers
                .iter()
                .any(|layer| is_smooth(layer.activation));
        let gains = is_turned.then(|| (0..noise.len()).map(gain).collect());
        Self {
            network,
            ending,
            noise,
            gains,
        }
    }

    /// Contains each output, where each input lies in its range and is read with up to its error. `None` if one may be
    /// undefined.
    pub fn in_box(&self, inputs: impl Iterator<Item = (Interval, f64)>) -> Option<Vec<Interval>> {
        let (ranges, noise): (Vec<Interval>, Vec<f64>) = inputs.unzip();
        ranges
            .iter()
            .all(|range| range.is_bounded())
            .then_some(())?;
        let balls = || ranges.iter().map(|&range| Ball::from(range));
        let inputs = Inputs {
            shared: Vec::new(),
            own: balls().map(|ball| ball.radius).collect(),
            curved: 0,
            slopes: matrix::identity(ranges.len()),
            rests: balls()
                .zip(noise)
                .map(|(ball, noise)| Ball::new(ball.middle, noise))
                .collect(),
        };
        let outputs = enclose(&self.network, &self.ending, &inputs, &mut 0)?;
        Some(outputs.iter().map(|output| output.range).collect())
    }
}

impl Program {
    /// Adds a slot for each output of a network, which reads the slots `inputs`. Returns the first.
    pub(crate) fn attach(&mut self, wiring: &Arc<Wiring>, inputs: Vec<Slot>) -> Slot {
        let first = self.slots();
        let end = first + wiring.ending.outputs();
        self.instructions.resize(end, Instruction::Output);
        self.is_number.resize(end, true);
        let wiring = wiring.clone();
        self.head = Some(Head {
            wiring,
            inputs,
            first,
        });
        first
    }
}

impl Head {
    pub fn evaluate<S: Enclosure>(&self, values: &mut [S]) {
        let inputs = self.inputs.iter().map(|&slot| values[slot].bounds());
        let outputs = (self.wiring).in_box(inputs.zip(self.wiring.noise.iter().copied()));
        for (value, range) in values[self.first..]
            .iter_mut()
            .zip(outputs.iter().flatten())
        {
            *value = S::containing(*range);
        }
    }

    /// Makes each output's row a function of the inputs' rows. With `errors`, the symbols must stand for those. The rows
    /// after the program's are its working memory.
    pub fn run(&self, models: &mut Models, ranges: &mut [Interval], errors: Option<&Generators>) {
        let (
            Wiring {
                network, ending, ..
            },
            first,
        ) = (&*self.wiring, ranges.len());
        models.reserve(first + self.inputs.len() + MAX_CURVED + 2);
        let are_bounded = self.inputs.iter().all(|&slot| ranges[slot].is_bounded());
        let outputs = are_bounded.then(|| {
            let inputs = self.coordinates(models, errors, first);
            enclose(network, ending, &inputs, &mut models.effort)
        });
        let Some(outputs) = outputs.flatten() else {
            (self.first..first)
                .for_each(|slot| models.set_constant(slot, Interval::UNDEFINED.into()));
            return ranges[self.first..].fill(Interval::UNDEFINED);
        };
        for (
            slot,
            Output {
                constant,
                slopes,
                bends,
                range,
            },
        ) in (self.first..).zip(outputs)
        {
            let mut terms = Vec::from_iter(slopes.into_iter().map(Ball::exact).zip(0..));
            let bound = up(bends.iter().map(|bend| bend.abs()).sum());
            // Where errors outweigh the parameters, the bends are better known by their bound.
            match quadratic(models, &bends, first, terms.len())
                .filter(|&row| models.untracked(first + row) < bound)
            {
                Some(row) => {
                    models.linear(first + row + 1, constant, first, &terms);
                    terms = vec![(Ball::ONE, row), (Ball::ONE, row + 1)];
                    models.linear(slot, Ball::default(), first, &terms);
                }
                None => models.linear(slot, constant.widened(bound), first, &terms),
            }
            ranges[slot] = range;
        }
    }

    /// Writes coordinates for the inputs' moves into the rows from `first` on. For a smooth network they lie along the
    /// principal axes of those moves, as its first layer sees them.
    fn coordinates(
        &self,
        models: &mut Models,
        errors: Option<&Generators>,
        first: usize,
    ) -> Inputs {
        let (size, Wiring { noise, gains, .. }) = (self.inputs.len(), &*self.wiring);
        let balls = Vec::from_iter(self.inputs.iter().map(|&slot| models.ball(slot)));
        let (forward, slopes, curved) = match gains {
            Some(gains) => principal(&moves(models, errors, &self.inputs), gains, &balls),
            None => (matrix::identity(size), matrix::identity(size), 0),
        };
        for (coordinate, row) in forward.chunks_exact(size).enumerate() {
            let terms = || {
                (0..size)
                    .filter(|&i| row[i] != 0.0)
                    .map(|i| (Ball::exact(row[i]), i))
            };
            let shift = Ball::sum_of_products(
                terms().map(|(factor, i)| (factor, Ball::exact(-balls[i].middle))),
            );
            let terms = Vec::from_iter(terms().map(|(factor, i)| (factor, self.inputs[i])));
            models.linear(first + coordinate, shift, 0, &terms);
        }
        // What the coordinates miss of an input is measured, so the two matrices need not be each other's inverse.
        let rest = |i: usize| {
            let missed = |j: usize| {
                let terms = (0..size).map(|k| {
                    (
                        Ball::exact(-slopes[k * size + i]),
                        Ball::exact(forward[k * size + j]),
                    )
                });
                (Ball::sum_of_products(terms) + Ball::exact(f64::from(i == j))).magnitude()
                    * balls[j].radius
            };
            let missed: f64 = (0..size).filter(|_| gains.is_some()).map(missed).sum();
            Ball::new(balls[i].middle, up(missed + noise[i]))
        };
        let (shared, own) = moves(models, errors, &Vec::from_iter(first..first + size));
        let own = (first..)
            .zip(own)
            .map(|(row, own)| up(own + models.row(row)[0].abs()));
        Inputs {
            shared,
            own: own.collect(),
            curved,
            rests: (0..size).map(rest).collect(),
            slopes,
        }
    }
}

/// The directions in which some rows move together, and a bound on each one's own move. There is one for each term, but
/// for each generator in place of the error symbols if those are known.
fn moves(models: &mut Models, errors: Option<&Generators>, rows: &[usize]) -> (Vec<f64>, Vec<f64>) {
    let basis = models.basis();
    let symbols = basis.monomials()..basis.monomials() + basis.symbols;
    let mut shared = Vec::new();
    let mut add = |direction: &dyn Fn(usize) -> f64| {
        let before = shared.len();
        shared.extend(rows.iter().map(|&row| direction(row)));
        if shared[before..].iter().all(|&entry| entry == 0.0) {
            shared.truncate(before);
        }
    };
    for term in 1..models.row(0).len() {
        if errors.is_none() || !symbols.contains(&term) {
            add(&|row| models.row(row)[term]);
        }
    }
    for column in errors.iter().flat_map(|errors| errors.of_symbols()) {
        add(&|row| dot(models.symbols(row), &column));
    }
    // A symbol's shares of the generators add up to at most 1, so the radius bounds what those products round.
    let own = |&row: &usize| {
        up(models.remainder(row) + rounding(symbols.len() + 3, models.ball(row).radius))
    };
    let own = rows.iter().map(own).collect();
    models.effort += (shared.len() * symbols.len()) as u64;
    (shared, own)
}

/// Roughly the matrices from the inputs to coordinates along the principal axes and back, each with a row for each coordinate;
/// and how many coordinates are long enough to be curved. Each spans about [-1, 1].
fn principal(
    (shared, own): &(Vec<f64>, Vec<f64>),
    gains: &[f64],
    inputs: &[Ball],
) -> (Vec<f64>, Vec<f64>, usize) {
    let size = gains.len();
    let floor = |i: usize| own[i] + 1e-9 * inputs[i].magnitude() + 1e-30;
    let floors = (0..size * size).map(|at| f64::from(at / size == at % size) * floor(at % size));
    let seen = shared
        .iter()
        .copied()
        .chain(floors)
        .zip(gains.iter().cycle());
    let seen = Vec::from_iter(seen.map(|(entry, gain)| entry * gain));
    let axes = matrix::principal_axes(&seen, size);
    let extent = |axis: &[f64]| {
        1.001
            * seen
                .chunks_exact(size)
                .map(|along| dot(along, axis).abs())
                .sum::<f64>()
    };
    let mut axes = Vec::from_iter(axes.chunks_exact(size).map(|axis| (extent(axis), axis)));
    axes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut forward, mut back) = (Vec::new(), Vec::new());
    for &(extent, axis) in &axes {
        forward.extend(axis.iter().zip(gains).map(|(q, gain)| q * gain / extent));
        back.extend(axis.iter().zip(gains).map(|(q, gain)| q / gain * extent));
    }
    let curved = axes
        .iter()
        .take(MAX_CURVED)
        .filter(|axis| axis.0 > THIN * axes[0].0);
    (forward, back, curved.count())
}

/// Encloses the sum of an output's `bends` in a working row, and returns that. Rows count from `first`, where `size`
/// coordinates stand.
fn quadratic(models: &mut Models, bends: &[f64], first: usize, size: usize) -> Option<usize> {
    (models.basis().terms.degree > 1 && bends.iter().any(|&bend| bend != 0.0)).then_some(())?;
    let terms = Vec::from_iter(pairs(MAX_CURVED).zip(bends.iter().copied()));
    let (sum, mut squares, mut count) = (size + MAX_CURVED, Vec::new(), 0);
    // Each coordinate's factor is a sum of it and the earlier ones. They stand in reverse, as a convolution reads them.
    for terms in terms.chunk_by(|a, b| a.0.0 == b.0.0) {
        let factor = |&((a, b), bend): &((usize, usize), f64)| {
            (Ball::exact(if a == b { 2.0 * bend } else { bend }), b)
        };
        models.linear(
            first + sum - 1 - count,
            Ball::default(),
            first,
            &Vec::from_iter(terms.iter().map(factor)),
        );
        squares.push((Ball::exact(terms[count].1), Ball::exact(-1.0)));
        count += 1;
    }
    let products = Convolution {
        stride: 1,
        count,
        ..Convolution::product(first, first + sum - 1)
    };
    models.convolve(first + sum + 1, products);
    let constant = Ball::sum_of_products(squares.into_iter());
    models.linear(first + sum, constant, first, &[(Ball::ONE, sum + 1)]);
    Some(sum)
}
