//! The neurons of one layer, and taking them through weights and activations.

use multiversion::multiversion;
use soundwood_envs::{Layer, add_rows};

use super::relax::{Fit, Neuron};
use super::{DOUBLE, FLUSHED, Inputs, LARGEST, Output, SLACK, pairs};
use crate::arithmetic::{Ball, Interval};

/// Numbers in a vector register. A layer with fewer outputs is multiplied column by column.
const LANES: usize = 8;

/// Each neuron is its centre, plus its column of `rows` and of `last`, plus at most its `own` error.
pub struct Neurons<'a> {
    inputs: &'a Inputs,
    /// A bound on each coordinate.
    radii: Vec<f64>,
    curved: usize,
    centres: Vec<f64>,
    /// A row for each coordinate, for each pair of curved ones, and for each symbol of an earlier layer.
    rows: Vec<f64>,
    last: Symbols<'a>,
    own: Vec<f64>,
    ranges: Vec<Interval>,
    /// In nanoseconds.
    pub effort: usize,
}

/// The symbols of the layer before. Their rows would be as large as the weights, so they are not written out: an entry is
/// the symbol's radius, times its weight, times the neuron's slope.
#[derive(Default)]
struct Symbols<'a> {
    radii: Vec<f64>,
    weights: &'a [f64],
    slopes: Vec<f64>,
    /// The sum of each column's magnitudes, but for the slope.
    spreads: Vec<f64>,
}

/// Adds the magnitudes of each row, times its factor, to `sum`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn add_magnitudes(sum: &mut [f64], rows: &[f64], factors: &mut dyn Iterator<Item = f64>) {
    for (row, factor) in rows.chunks_exact(sum.len()).zip(factors) {
        if factor != 0.0 {
            for (sum, entry) in sum.iter_mut().zip(row) {
                *sum += factor * entry.abs();
            }
        }
    }
}

/// Sets each of `sums` to the product of its column with `factors`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn by_columns(sums: &mut [f64], columns: &[f64], factors: &[f64]) {
    let (chunks, rest) = factors.as_chunks::<LANES>();
    for (sum, column) in sums.iter_mut().zip(columns.chunks_exact(factors.len())) {
        let (mut lanes, (entries, last)) = ([0.0; LANES], column.as_chunks::<LANES>());
        for (a, b) in chunks.iter().zip(entries) {
            lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
        }
        *sum = lanes.iter().sum::<f64>() + crate::arithmetic::dot(rest, last);
    }
}

impl<'a> Neurons<'a> {
    pub fn new(inputs: &'a Inputs) -> Option<Self> {
        let mut radii = inputs.own.clone();
        add_magnitudes(&mut radii, &inputs.shared, &mut std::iter::repeat(1.0));
        radii.iter_mut().for_each(|radius| *radius *= SLACK);
        let curved = (radii.iter().take(inputs.curved))
            .take_while(|&&radius| radius <= 1.0)
            .count();
        let mut rows = inputs.slopes.clone();
        rows.resize(rows.len() + pairs(curved).count() * inputs.rests.len(), 0.0);
        let mut neurons = Self {
            inputs,
            radii,
            curved,
            centres: inputs.rests.iter().map(|rest| rest.middle).collect(),
            rows,
            last: Symbols::default(),
            own: inputs.rests.iter().map(|rest| rest.radius).collect(),
            ranges: Vec::new(),
            effort: 0,
        };
        neurons.measure().then_some(neurons)
    }

    /// How far the rows from `first` on, and all other symbols, move each neuron.
    fn errors(&self, first: usize) -> Vec<f64> {
        let mut errors = self.own.clone();
        let rows = &self.rows[first * errors.len()..];
        add_magnitudes(&mut errors, rows, &mut std::iter::repeat(1.0));
        for ((error, spread), slope) in errors
            .iter_mut()
            .zip(&self.last.spreads)
            .zip(&self.last.slopes)
        {
            *error += slope * spread;
        }
        errors
    }

    /// For each neuron, a bound on its terms but those of the curved coordinates alone; and the sum of the magnitudes of
    /// all its terms, which bounds the rounding of whatever is done with them.
    fn sizes(&self) -> [Vec<f64>; 2] {
        let mut rests = self.errors(self.radii.len());
        let (curved, straight) = self.radii.split_at(self.curved);
        add_magnitudes(
            &mut rests,
            &self.rows[self.curved * self.own.len()..],
            &mut straight.iter().copied(),
        );
        let mut sizes = rests.clone();
        add_magnitudes(&mut sizes, &self.centres, &mut std::iter::once(1.0));
        add_magnitudes(&mut sizes, &self.rows, &mut curved.iter().copied());
        [rests, sizes]
    }

    /// Finds the ranges. Returns whether they are bounded.
    fn measure(&mut self) -> bool {
        let (count, width) = (self.radii.len(), self.own.len());
        let (mut radii, mut moved) = (self.errors(count), vec![0.0; width]);
        for direction in self.inputs.shared.chunks_exact(count) {
            moved.fill(0.0);
            add_rows(&mut moved, &self.rows, direction);
            add_magnitudes(&mut radii, &moved, &mut std::iter::once(1.0));
        }
        let rounded = (count + 2) as f64 * DOUBLE;
        let mut own =
            (self.inputs.own.iter().zip(&self.radii)).map(|(own, radius)| own + rounded * radius);
        add_magnitudes(&mut radii, &self.rows, &mut own);
        self.effort +=
            self.inputs.shared.len() * (width + LANES) / 8 + self.rows.len() / 4 + 5 * width;
        let range = |(&centre, radius): (&f64, f64)| Ball::new(centre, SLACK * radius).bounds();
        self.ranges = self.centres.iter().zip(radii).map(range).collect();
        self.ranges.iter().all(|range| range.is_bounded())
    }

    pub fn are_limited(&self) -> bool {
        (self.ranges.iter()).all(|&range| Interval::around_zero(LARGEST).contains(range))
    }

    /// Goes through a layer's weights and bias, which the network sums with this `unit` of rounding.
    pub fn weigh(&mut self, layer: &'a Layer, unit: f64) -> Option<()> {
        self.are_limited().then_some(())?;
        let (before, width) = (self.own.len(), layer.bias.len());
        // A term of zero rounds nothing, in their sums or in ours.
        let live = self
            .ranges
            .iter()
            .filter(|range| range.magnitude() > 0.0)
            .count();
        let (theirs, ours) = ((live + 2) as f64 * unit, (before + 5) as f64 * DOUBLE);
        let mut own = vec![2.0 * (before + 1) as f64 * FLUSHED; width];
        add_magnitudes(&mut own, &layer.bias, &mut std::iter::once(theirs + ours));
        let [_, sizes] = self.sizes();
        let mut factors = sizes.iter().zip(&self.ranges).map(|(size, range)| {
            ours * size + theirs * range.magnitude() + range.magnitude().min(FLUSHED)
        });
        add_magnitudes(&mut own, &layer.weights, &mut factors);
        own.iter()
            .all(|&own| own <= theirs * LARGEST)
            .then_some(())?;
        own.iter_mut().for_each(|own| *own *= SLACK);

        let is_narrow = width < LANES && before >= 2 * LANES;
        let column = |output: usize| layer.weights.iter().copied().skip(output).step_by(width);
        let columns = Vec::from_iter((0..width).filter(|_| is_narrow).flat_map(column));
        let (mut rows, mut row) = (Vec::new(), vec![0.0; before]);
        let mut push = |old: &[f64]| {
            let first = rows.len();
            rows.resize(first + width, 0.0);
            match is_narrow {
                true => by_columns(&mut rows[first..], &columns, old),
                false => add_rows(&mut rows[first..], &layer.weights, old),
            }
        };
        self.rows.chunks_exact(before).for_each(&mut push);
        let symbols = self.last.weights.chunks_exact(before).zip(&self.last.radii);
        for (weights, radius) in symbols.filter(|symbol| *symbol.1 != 0.0) {
            for ((entry, weight), slope) in row.iter_mut().zip(weights).zip(&self.last.slopes) {
                *entry = radius * weight * slope;
            }
            push(&row);
        }
        self.effort += (rows.len() + 4 * width) * live / 8 + rows.len() / width * (20 + before / 2);
        let (mut centres, mut spreads) = (layer.bias.clone(), vec![0.0; width]);
        add_rows(&mut centres, &layer.weights, &self.centres);
        add_magnitudes(&mut spreads, &layer.weights, &mut self.own.iter().copied());
        self.last = Symbols {
            radii: std::mem::replace(&mut self.own, own),
            weights: &layer.weights,
            slopes: vec![1.0; width],
            spreads,
        };
        (self.rows, self.centres) = (rows, centres);
        self.measure().then_some(())
    }

    /// Replaces each neuron by a function of it, given that function's fit.
    pub fn activate(&mut self, fit: impl Fn(usize, Neuron) -> Fit) {
        let ([rests, sizes], width) = (self.sizes(), self.own.len());
        let (mut slopes, mut bends) = (Vec::with_capacity(width), Vec::with_capacity(width));
        for (at, (rest, size)) in rests.into_iter().zip(sizes).enumerate() {
            let neuron = Neuron {
                range: self.ranges[at],
                centre: self.centres[at],
                rest: (self.curved > 0).then_some(SLACK * rest),
            };
            let Fit {
                slope,
                offset,
                bend,
                error,
                image,
            } = fit(at, neuron);
            let factors = (0..self.curved).map(|coordinate| self.rows[coordinate * width + at]);
            let (squares, length) = factors.fold((0.0, 0.0), |(squares, length), a| {
                (squares + a * a, length + a.abs())
            });
            // The square of a coordinate x is half of 2 x² - 1, and a half.
            self.centres[at] = slope * self.centres[at] + offset + 0.5 * bend * squares;
            let bent = (self.curved + 2) as f64 * (bend * length * length).abs();
            let rounding = 4.0 * DOUBLE * (slope * size + offset.abs() + bent);
            self.own[at] = SLACK * (slope * self.own[at] + error + rounding);
            self.ranges[at] = image;
            slopes.push(slope);
            bends.push(bend);
        }
        let scale = |row: &mut [f64]| {
            row.iter_mut()
                .zip(&slopes)
                .for_each(|(entry, slope)| *entry *= slope)
        };
        let (linear, others) = self.rows.split_at_mut(self.radii.len() * width);
        others.chunks_exact_mut(width).for_each(scale);
        for ((a, b), row) in pairs(self.curved).zip(others.chunks_exact_mut(width)) {
            let weight = if a == b { 0.5 } else { 2.0 };
            let factors = linear[a * width..].iter().zip(&linear[b * width..]);
            for ((entry, bend), (a, b)) in row.iter_mut().zip(&bends).zip(factors) {
                *entry += weight * bend * a * b;
            }
        }
        linear.chunks_exact_mut(width).for_each(scale);
        scale(&mut self.last.slopes);
        self.effort += self.rows.len() / 2 + 60 * width;
    }

    pub fn outputs(&self) -> Vec<Output> {
        let (count, width) = (self.radii.len(), self.own.len());
        let terms = count + pairs(self.curved).count();
        let errors = self.errors(terms);
        let output = |at: usize| {
            let mut slopes = Vec::from_iter((0..terms).map(|row| self.rows[row * width + at]));
            Output {
                constant: Ball::new(self.centres[at], SLACK * errors[at]),
                bends: slopes.split_off(count),
                slopes,
                range: self.ranges[at],
            }
        };
        (0..width).map(output).collect()
    }
}
