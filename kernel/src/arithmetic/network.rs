//! A network's outputs as affine functions of its inputs, plus an error (DeepZ; Singh et al., 2018).
//!
//! **Theorem.** Let each input be its centre plus a deviation, and let the readings be within their errors of the inputs.
//! Then each [output](Ending) lies in its range, and within its ball of the slopes times the deviations. That holds
//! for the real-valued network, and for its evaluation in its own precision in any order of summation, with `tanh` and the
//! sigmoid good to [`ACTIVATION_ERROR`] units of rounding. Each neuron's error, of relaxation and of rounding, is a symbol
//! of its own from then on.

use multiversion::multiversion;
use soundwood_envs::{Activation, Function, Layer, Network, Number, Precision, add_rows};

use super::{Ball, Interval};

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

/// One input: a centre, a bound on the deviation from it, the part of that which is its own, and a sensor's error.
pub struct Reading {
    pub value: Ball,
    pub own: f64,
    pub noise: f64,
}

pub struct Output {
    pub constant: Ball,
    pub slopes: Vec<f64>,
    pub range: Interval,
}

/// On some range, a function is within `error` of `slope · x + offset`, and takes values in `image`.
struct Line {
    slope: f64,
    offset: f64,
    error: f64,
    image: Interval,
}

/// The neurons of one layer. Each is its centre, plus its slopes times the deviations, plus its share of each symbol.
struct Neurons<'a> {
    readings: &'a [Reading],
    /// The deviations are their own parts plus these rows, each times a number in [-1, 1].
    shared: &'a [f64],
    centres: Vec<f64>,
    /// A row for each input, and then for each symbol of an earlier layer.
    rows: Vec<f64>,
    /// The radius of each neuron's own symbol.
    own: Vec<f64>,
    ranges: Vec<Interval>,
    effort: usize,
}

/// `None` if a number may pass [`LARGEST`]. Adds to `effort`.
pub fn enclose(
    network: &Network,
    ending: &Ending,
    readings: &[Reading],
    shared: &[f64],
    effort: &mut u64,
) -> Option<Vec<Output>> {
    let own: Vec<f64> = readings
        .iter()
        .map(|reading| {
            SLACK * (reading.noise + SINGLE * (reading.value.magnitude() + reading.noise)) + FLUSHED
        })
        .collect();
    let mut neurons = Neurons {
        readings,
        shared,
        centres: readings
            .iter()
            .map(|reading| reading.value.middle)
            .collect(),
        rows: super::matrix::identity(readings.len()),
        ranges: readings
            .iter()
            .zip(&own)
            .map(|(reading, &own)| reading.value.widened(own).bounds())
            .collect(),
        own,
        effort: 0,
    };
    let unit = match network.precision {
        Precision::Float32 => SINGLE,
        Precision::Float64 => DOUBLE,
    };
    for layer in &network.layers {
        neurons.weigh(layer, unit)?;
        match layer.activation {
            Activation::Identity => {}
            Activation::Relu => {
                neurons.activate(|_, range| clip(range, Interval::new(0.0, f64::INFINITY)))
            }
            Activation::Tanh => neurons.activate(|_, range| sigmoidal(range, [1.0, 0.0], unit)),
            Activation::Sigmoid => neurons.activate(|_, range| sigmoidal(range, [0.5, 0.5], unit)),
            Activation::Clip(limit) => {
                neurons.activate(|_, range| clip(range, Interval::around_zero(limit)));
                neurons.activate(|_, range| blurred(range, unit * range.magnitude()));
            }
        }
    }
    match ending {
        Ending::Controls(bounds) => {
            // The cast to `f32` may come before the clip, as both are monotone.
            neurons.activate(|_, range| blurred(range, SINGLE * range.magnitude()));
            // A range that lies wholly beyond the largest control has been cut to nothing.
            let is_near = |bounds: &Interval| bounds.lo.max(-bounds.hi) < 0.5 * LARGEST;
            (neurons.are_limited() && bounds.iter().all(is_near)).then_some(())?;
            neurons.activate(|control, range| clip(range, bounds[control]));
        }
        Ending::Gaps(layer) => {
            neurons.weigh(layer, DOUBLE)?;
            neurons.activate(|_, range| blurred(range, 2.0 * ACTIVATION_ERROR * unit));
        }
    }
    let count = ending.outputs();
    *effort += neurons.effort as u64;
    let errors = neurons.errors();
    let output = |at: usize| Output {
        constant: Ball::new(neurons.centres[at], SLACK * errors[at]),
        slopes: (0..readings.len())
            .map(|input| neurons.rows[input * count + at])
            .collect(),
        range: neurons.ranges[at],
    };
    Some((0..count).map(output).collect())
}

/// Adds the magnitudes of each row, times its factor, to `sum`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn add_magnitudes(sum: &mut [f64], rows: &[f64], factors: &mut dyn Iterator<Item = f64>) {
    for (row, factor) in rows.chunks_exact(sum.len()).zip(factors) {
        for (sum, entry) in sum.iter_mut().zip(row) {
            *sum += factor * entry.abs();
        }
    }
}

impl Neurons<'_> {
    /// How far each neuron's symbols move it.
    fn errors(&self) -> Vec<f64> {
        let mut errors = self.own.clone();
        let symbols = &self.rows[self.readings.len() * errors.len()..];
        add_magnitudes(&mut errors, symbols, &mut std::iter::repeat(1.0));
        errors
    }

    /// The sum of the magnitudes of each neuron's terms, which bounds the rounding of whatever is done with them.
    fn sizes(&self) -> Vec<f64> {
        let mut sizes = self.errors();
        add_magnitudes(&mut sizes, &self.centres, &mut std::iter::once(1.0));
        add_magnitudes(
            &mut sizes,
            &self.rows,
            &mut self.readings.iter().map(|reading| reading.value.radius),
        );
        sizes
    }

    fn are_limited(&self) -> bool {
        (self.ranges.iter()).all(|&range| Interval::around_zero(LARGEST).contains(range))
    }

    /// Goes through a layer's weights and bias.
    fn weigh(&mut self, layer: &Layer, unit: f64) -> Option<()> {
        self.are_limited().then_some(())?;
        let (before, width, inputs) = (self.centres.len(), layer.bias.len(), self.readings.len());
        // A term of zero rounds nothing, in their sums or in ours.
        let live = self
            .ranges
            .iter()
            .filter(|range| range.magnitude() > 0.0)
            .count();
        let (theirs, ours) = ((live + 2) as f64 * unit, (before + 2) as f64 * DOUBLE);
        let mut own = vec![2.0 * (before + 1) as f64 * FLUSHED; width];
        add_magnitudes(&mut own, &layer.bias, &mut std::iter::once(theirs + ours));
        let sizes = self.sizes();
        let mut factors = sizes
            .iter()
            .zip(&self.ranges)
            .map(|(size, range)| ours * size + theirs * range.magnitude() + FLUSHED);
        add_magnitudes(&mut own, &layer.weights, &mut factors);
        own.iter()
            .all(|&own| own <= theirs * LARGEST)
            .then_some(())?;

        let mut rows = vec![0.0; self.rows.len() / before * width];
        for (row, old) in rows
            .chunks_exact_mut(width)
            .zip(self.rows.chunks_exact(before))
        {
            add_rows(row, &layer.weights, old);
        }
        self.effort += rows.len() * live / 4 + layer.weights.len();
        for (weights, &radius) in layer
            .weights
            .chunks_exact(width)
            .zip(&self.own)
            .filter(|pair| *pair.1 != 0.0)
        {
            rows.extend(weights.iter().map(|weight| weight * radius));
        }
        let mut centres = layer.bias.clone();
        add_rows(&mut centres, &layer.weights, &self.centres);
        own.iter_mut().for_each(|own| *own *= SLACK);
        (self.rows, self.centres, self.own) = (rows, centres, own);

        let (mut radii, mut moved) = (self.errors(), vec![0.0; width]);
        for direction in self.shared.chunks_exact(inputs) {
            moved.fill(0.0);
            add_rows(&mut moved, &self.rows, direction);
            add_magnitudes(&mut radii, &moved, &mut std::iter::once(1.0));
        }
        let rounded = (inputs + 2) as f64 * DOUBLE;
        add_magnitudes(
            &mut radii,
            &self.rows,
            &mut self
                .readings
                .iter()
                .map(|reading| reading.own + rounded * reading.value.radius),
        );
        self.effort += self.shared.len() * width / 4 + self.rows.len() + 50 * width;
        self.ranges = self
            .centres
            .iter()
            .zip(radii)
            .map(|(&centre, radius)| Ball::new(centre, SLACK * radius).bounds())
            .collect();
        self.ranges
            .iter()
            .all(|range| range.is_bounded())
            .then_some(())
    }

    /// Replaces each neuron by a function of it, given that function's line over the neuron's range.
    fn activate(&mut self, line: impl Fn(usize, Interval) -> Line) {
        let (sizes, mut slopes) = (self.sizes(), Vec::new());
        for (neuron, size) in sizes.into_iter().enumerate() {
            let Line {
                slope,
                offset,
                error,
                image,
            } = line(neuron, self.ranges[neuron]);
            let rounding = 3.0 * DOUBLE * (slope * size + offset.abs());
            self.centres[neuron] = slope * self.centres[neuron] + offset;
            self.own[neuron] = SLACK * (slope * self.own[neuron] + error + rounding);
            self.ranges[neuron] = image;
            slopes.push(slope);
        }
        for row in self.rows.chunks_exact_mut(slopes.len()) {
            row.iter_mut()
                .zip(&slopes)
                .for_each(|(entry, slope)| *entry *= slope);
        }
        self.effort += self.rows.len() + 50 * slopes.len();
    }
}

/// The line of this slope through the middle of what is left, which is between `least` and `most` but for rounding.
fn between(slope: f64, [least, most]: [f64; 2], rounding: f64, image: Interval) -> Line {
    Line {
        slope,
        offset: 0.5 * (least + most),
        error: 0.5 * (most - least) + rounding + FLUSHED,
        image,
    }
}

/// The same number, but for an error.
fn blurred(range: Interval, error: f64) -> Line {
    let error = error + FLUSHED;
    Line {
        slope: 1.0,
        offset: 0.0,
        error,
        image: range + Interval::around_zero(error),
    }
}

/// What the chord leaves of a piecewise linear function is extreme at an end or at a corner.
fn clip(range: Interval, bounds: Interval) -> Line {
    let value = |x: f64| x.clamp(bounds.lo, bounds.hi);
    let image = Interval::new(value(range.lo), value(range.hi));
    if image.lo == image.hi {
        return Line {
            slope: 0.0,
            offset: image.lo,
            error: 0.0,
            image,
        };
    }
    let slope = ((image.hi - image.lo) / (range.hi - range.lo)).clamp(0.0, 1.0);
    let rests = [range.lo, range.hi, image.lo, image.hi].map(|x| value(x) - slope * x);
    let ends = [f64::min, f64::max].map(|pick| rests.into_iter().fold(rests[0], pick));
    between(slope, ends, 8.0 * DOUBLE * range.magnitude(), image)
}

/// For `scale · tanh(scale · x) + shift`, where the scale is 1 or 1/2.
fn sigmoidal(range: Interval, [scale, shift]: [f64; 2], unit: f64) -> Line {
    let point = |x: f64| (x, x.apply(Function::Tanh));
    let (low, high) = (point(scale * range.lo), point(scale * range.hi));
    let slope = match high.0 - low.0 {
        width if width > 1e-6 => ((high.1 - low.1) / width).clamp(0.0, 1.0),
        _ => 1.0 - low.1 * low.1,
    };
    // Roughly where tanh has that slope. Any other place would do, and be looser.
    let root = (1.0 - slope).sqrt();
    let peak = 0.5 * ((1.0 + root) / (1.0 - root)).apply(Function::Ln);
    // What the line leaves of tanh is convex below 0, and above it lies under each of its tangents.
    let most = |low: (f64, f64), high: (f64, f64)| {
        let rest = |(x, y): (f64, f64)| y - slope * x;
        if high.0 <= 0.0 {
            return rest(low).max(rest(high));
        }
        let first = low.0.max(0.0);
        let touch = point(peak.clamp(first, high.0));
        let rise = 1.0 - touch.1 * touch.1 - slope;
        rest(low).max(rest(touch) + f64::max(rise * (high.0 - touch.0), rise * (first - touch.0)))
    };
    let ends = [-most((-high.0, -high.1), (-low.0, -low.1)), most(low, high)];
    let error = ACTIVATION_ERROR * unit + 4.0 * DOUBLE;
    let value = |y: f64| scale * y + shift;
    let image = Interval::new(value(low.1), value(high.1)) + Interval::around_zero(error);
    between(
        scale * scale * slope,
        ends.map(value),
        error + 32.0 * DOUBLE * (1.0 + range.magnitude()),
        image,
    )
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Random;

    use super::*;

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
        for case in 0..3000 {
            let widths: Vec<usize> = (0..2 + case % 4).map(|_| 1 + random.index(6)).collect();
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

            let size = [0.0, 1e-4, 0.05, 0.5, 4.0][case % 5];
            let (centres, shared) = (draw(inputs, 1.0), draw(2 * inputs, size));
            let (own, noise) = (size / 4.0, size / 8.0);
            let radius = |i: usize| SLACK * (shared[i].abs() + shared[inputs + i].abs() + own);
            let readings = Vec::from_iter((0..inputs).map(|i| Reading {
                value: Ball::new(centres[i], radius(i)),
                own,
                noise,
            }));
            let ending = match outputs > 1 && case % 3 == 0 {
                true => Ending::gaps(outputs),
                false => Ending::Controls(vec![Interval::new(-0.75, LARGEST); outputs]),
            };
            let enclosed = enclose(&network, &ending, &readings, &shared, &mut 0).unwrap();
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
                            range,
                        },
                    ) in ended(values).into_iter().zip(&enclosed)
                    {
                        let rest = held - crate::arithmetic::dot(slopes, &moves) - constant.middle;
                        assert!(
                            range.contains(Interval::point(held))
                                && rest.abs() <= constant.radius + 1e-14,
                            "case {case}"
                        );
                        assert!(size > 0.0 || range.width() < 1e-2, "case {case} is loose");
                    }
                }
            }
        }
    }
}
