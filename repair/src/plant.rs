//! One period of a system, linearised about a state, and what linear feedback makes of it.

use std::array::from_fn;

use rand::RngExt;
use soundwood_agents::matrix::Symmetric;
use soundwood_agents::ndarray::{Array1, Array2, Axis, concatenate, s};
use soundwood_envs::{Input, LANES, Lanes, Number, Op, Probe, Property, Simulator, System};
use soundwood_verifier::canonical_form;

use crate::Random;
use crate::batch::Row;
use crate::features::Features;

/// A response takes cubic time.
const MAX_VARIABLES: usize = 16;
/// Slopes are taken over this share of a variable's unit.
const STEP: f64 = 1e-3;
/// The Riccati equation is solved for 2 to this power of periods: slow variables enter the gain only late.
const DOUBLINGS: usize = 10;
/// A response is followed until it has shrunk to this share, and for at most so many periods.
const TAIL: f64 = 2e-3;
const MAX_PERIODS: usize = 4096;
/// What is not linear is sampled in so many batches, and taken this many times larger, as an enclosure would.
const BATCHES: usize = 4;
const OVERESTIMATE: f64 = 1.1;
/// A region that has not come to rest, to within this factor, in so many rounds is growing for good.
const AT_REST: f64 = 1.002;
const ROUNDS: usize = 24;
/// Scores of a region that does not come to rest are above the first, and those of an unstable loop above the second.
const GROWING: f64 = 2.0;
const UNSTABLE: f64 = 1e3;
/// A trim leaves some of an input's range to either side.
const MOST_TRIM: f64 = 0.9;

/// x⁺ = A x + B u, where x is in `units` from `middle`, and each input runs from -1 to 1.
pub struct Plant {
    /// The state variables on which the properties depend, each with the feature that shows it.
    pub seen: Vec<(usize, usize)>,
    /// The simulator's first inputs: the state, the unknown constants and the disturbances.
    pub middle: Vec<f64>,
    pub units: Array1<f64>,
    a: Array2<f64>,
    b: Array2<f64>,
    /// How far each input's levels lie from what is asked for, at most.
    quanta: Array1<f64>,
    /// The inputs that hold the middle stillest, about which an affine law works. A ladder works about 0.
    pub trim: Array1<f64>,
    is_affine: bool,
    /// The radii of the starts.
    starts: Array1<f64>,
    samples: Vec<Sample>,
    simulator: Simulator<Row>,
    is_safe: Probe<Row>,
}

/// A batch of periods from which the remainder is estimated.
struct Sample {
    /// From -1 to 1 for each seen variable, and mostly at an end.
    places: Array2<f64>,
    /// The simulator's inputs, with constants and disturbances at their ends.
    inputs: Vec<Row>,
    actions: Row,
    /// B u.
    pushes: Array2<f64>,
}

/// What the small-gain rule would make of a gain, by an estimate.
pub struct Score {
    /// How many times too large the region is, for the property or for the inputs' ranges. A proof is likely below 1.
    pub excess: f64,
    /// The radius of the region in each variable.
    pub radii: Array1<f64>,
    /// How many times as wide as under the linear plant it is, at most.
    pub growth: f64,
    pub work: u64,
}

impl Plant {
    /// About the middle of the first of these boxes of `starts`. `None` unless the policy sees every variable that matters.
    /// `deviations` gives each feature's typical size. With `is_affine`, the inputs are controls that take any value.
    pub fn new(
        system: &System,
        properties: &[Property],
        starts: &[Vec<[f64; 2]>],
        features: &Features,
        is_affine: bool,
        deviations: impl FnOnce(&mut Random) -> Vec<f64>,
        random: &mut Random,
    ) -> Option<Self> {
        let levels = &features.inputs;
        let laws = match &features.levels {
            Some(levels) => &levels.laws[..],
            None => system.spec.controls.is_empty().then_some(&[])?,
        };
        let matters = system.variables_under(properties.iter().flat_map(Property::conditions));
        let feature = |i: usize| {
            (system.observe.iter()).position(|&id| system.tape[id] == Op::Input(Input::State(i)))
        };
        let seen = (0..matters.len()).filter(|&i| matters[i]);
        let seen: Vec<_> = seen
            .map(|i| Some((i, feature(i)?)))
            .collect::<Option<_>>()?;
        (1..=MAX_VARIABLES).contains(&seen.len()).then_some(())?;

        let deviations = deviations(random);
        let units = Array1::from_iter(seen.iter().map(|pair| deviations[pair.1]));
        let others = system.unknowns.iter().chain(&system.disturbances);
        let others = others.map(|entry| [0.0, 1.0].map(|end| entry.1.at(end)));
        let ranges = Vec::from_iter(starts[0].iter().copied().chain(others));
        let middle = Vec::from_iter(ranges.iter().map(|[low, high]| low.midpoint(*high)));
        let starts = Array1::from_shape_fn(seen.len(), |at| {
            let i = seen[at].0;
            let ends = starts.iter().flat_map(|ranges| ranges[i]);
            ends.fold(0.0, |most: f64, end| most.max((end - middle[i]).abs())) / units[at]
        });

        // Each action's inputs, and the state after it from the middle with one variable moved.
        let (size, actions) = (seen.len(), levels[0].len());
        let steps = Array1::from_iter(
            levels
                .iter()
                .map(|levels| levels.iter().max().map_or(1, |&top| top.max(1)) as f64),
        );
        let u = Array2::from_shape_fn((levels.len(), actions), |(input, action)| {
            2.0 * levels[input][action] as f64 / steps[input] - 1.0
        });
        let mut simulator = Simulator::<f64>::new(system);
        let mut after = |moved: usize, by: f64| {
            let mut next = Array2::zeros((size, actions));
            for (action, mut column) in next.columns_mut().into_iter().enumerate() {
                simulator.inputs.fill(0.0);
                simulator.inputs[..middle.len()].copy_from_slice(&middle);
                simulator.inputs[seen[moved].0] += by * units[moved];
                simulator.hold(laws, action as f64, |_, _| 0.0);
                simulator.advance(action as f64);
                column.assign(
                    &(Array1::from_iter(seen.iter().map(|pair| simulator.state()[pair.0]))
                        / &units),
                );
            }
            next
        };
        let mut a = Array2::zeros((size, size));
        for (i, mut column) in a.columns_mut().into_iter().enumerate() {
            column.assign(&((after(i, STEP) - after(i, -STEP)).mean_axis(Axis(1))? / (2.0 * STEP)));
        }
        // The least-squares fit, since every combination of levels is one action.
        let b = after(0, 0.0).dot(&u.t()) / (&u * &u).sum_axis(Axis(1));
        let mut trim = Array1::zeros(levels.len());
        if is_affine {
            let here = Array1::from_iter(seen.iter().map(|pair| middle[pair.0])) / &units;
            let drift = after(0, 0.0).mean_axis(Axis(1))? - here;
            trim = (-inverse(&b.t().dot(&b)).dot(&b.t()).dot(&drift))
                .mapv(|x: f64| x.clamp(-MOST_TRIM, MOST_TRIM));
        }
        let pushes = b.dot(&(&u - &trim.view().insert_axis(Axis(1))));
        let mut lanes = Simulator::<Row>::new(system);

        let sample = |_| {
            let places = Array2::from_shape_simple_fn((size, LANES), || {
                random.random_range(-3.0..3.0f64).clamp(-1.0, 1.0)
            });
            let chosen: [usize; LANES] = from_fn(|_| random.random_range(0..actions));
            let mut inputs = vec![Row::of(0.0); system.layout().inputs()];
            for (i, (row, range)) in inputs.iter_mut().zip(&ranges).enumerate() {
                let is_state = i < system.state.len();
                *row = Lanes(from_fn(|_| match is_state {
                    true => middle[i] as f32,
                    false => range[random.random::<f64>().round() as usize] as f32,
                }));
            }
            let actions = Lanes(chosen.map(|action| action as f32));
            lanes.inputs = inputs;
            lanes.hold(laws, actions, |_, _| 0.0);
            Sample {
                places,
                inputs: lanes.inputs.clone(),
                actions,
                pushes: pushes.select(Axis(1), &chosen),
            }
        };
        let limits: Vec<_> = properties
            .iter()
            .filter_map(|claim| Some(claim.always.as_ref()?.truth))
            .collect();
        Some(Self {
            samples: (0..BATCHES).map(sample).collect(),
            quanta: steps.recip() * f64::from(!is_affine),
            trim,
            is_affine,
            simulator: Simulator::new(system),
            is_safe: Probe::new(system, &limits),
            seen,
            middle,
            units,
            a,
            b,
            starts,
        })
    }

    pub fn inputs(&self) -> usize {
        self.b.ncols()
    }

    /// The coordinates in which the first input moves only the last, as rows over the seen variables; and their inverse.
    pub fn canonical(&self) -> Option<[Array2<f64>; 2]> {
        let size = self.seen.len();
        let change = &self.a - Array2::<f64>::eye(size);
        let change: Vec<_> = change.rows().into_iter().map(|row| row.to_vec()).collect();
        let [axes, edges] = canonical_form(&change, self.b.column(0).to_vec())?
            .map(|matrix| Array2::from_shape_fn((size, size), |(i, j)| matrix[i * size + j]));
        let units = self.units.view();
        Some([axes / units, edges * units.insert_axis(Axis(1))])
    }

    /// The regulator's gain for these costs of the variables' squares, and this of the inputs'.
    pub fn regulator(&self, costs: &Array1<f64>, effort: f64) -> Array2<f64> {
        regulator(&self.a, &self.b, &Array2::from_diag(costs), effort)
    }

    /// Scores the ladders that round u = -`gain` x to their levels. Rounding is a bounded input to the linear loop, and so is
    /// what is not linear on the region that the loop then reaches.
    pub fn score(&self, gain: &Array2<f64>) -> Score {
        let (size, rows) = (self.seen.len(), self.seen.len() + self.inputs());
        let step = concatenate![Axis(1), &self.a - &self.b.dot(gain), &self.b * &self.quanta];
        // The variables and the inputs that are asked for, some periods after a unit of each variable.
        let mut response = concatenate![Axis(0), Array2::eye(size), *gain];
        let (mut rounding, mut felt) = (
            Array1::<f64>::zeros(rows),
            Array2::<f64>::zeros((rows, size)),
        );
        // For ever longer spans of periods: how far the starts and the rounding take each row, and a unit of remainder does.
        let (mut spans, mut peak) = (Vec::new(), Array1::<f64>::zeros(rows));
        let (mut period, mut span_end) = (0, 4);
        let largest = loop {
            let next = response.dot(&step);
            let mut largest = 0.0f64;
            for row in 0..rows {
                let mut free = 0.0;
                for i in 0..size {
                    let entry = response[[row, i]].abs();
                    free += entry * self.starts[i];
                    felt[[row, i]] += entry;
                    largest = if row < size { largest + entry } else { largest };
                    response[[row, i]] = next[[row, i]];
                }
                peak[row] = peak[row].max(free + rounding[row]);
                rounding[row] += (size..rows).map(|i| next[[row, i]].abs()).sum::<f64>();
            }
            period += 1;
            let is_last = !(TAIL..1e9).contains(&largest) || period == MAX_PERIODS;
            if is_last || period == span_end {
                spans.push((
                    std::mem::replace(&mut peak, Array1::zeros(rows)),
                    felt.clone(),
                ));
                span_end += span_end / 4;
            }
            if is_last {
                break largest;
            }
        };
        let work = (period * (40 + rows * rows) / 400) as u64;
        let reach = |remainder: &Array1<f64>| {
            let reaches = spans.iter().map(|(peak, felt)| peak + &felt.dot(remainder));
            let mut most = reaches.fold(Array1::zeros(rows), |mut most, reach| {
                most.zip_mut_with(&reach, |most: &mut f64, reach| *most = most.max(*reach));
                most
            });
            // A law is enclosed on the region's whole box, and is to stay clear of its clip there.
            if self.is_affine {
                let asked = gain.mapv(f64::abs).dot(&most.slice(s![..size]));
                most.slice_mut(s![size..]).assign(&asked);
            }
            most
        };
        let mut region = reach(&Array1::zeros(size));
        if !(0.0..TAIL).contains(&largest) {
            return Score {
                excess: UNSTABLE
                    * (1.0 + pxfm::f_log(largest / TAIL).min(1e3) / period as f64 * 100.0),
                radii: self.units.clone(),
                growth: GROWING,
                work,
            };
        }

        let (mut simulator, mut rounds) = (self.simulator.clone(), 0);
        let (linear, first) = (self.excess(&region), region.clone());
        let excess = loop {
            let grown = reach(&self.remainder(&region, &mut simulator));
            let growth = (&grown / &region).fold(1.0, |most: f64, &ratio| most.max(ratio));
            rounds += 1;
            if growth <= AT_REST {
                break self.excess(&grown);
            } else if rounds == ROUNDS || growth > 2.0 {
                // The later it runs away, the nearer it is to rest.
                break GROWING
                    + linear
                    + pxfm::f_log(growth.min(UNSTABLE))
                    + (ROUNDS - rounds) as f64 / 4.0;
            }
            region = grown;
        };
        Score {
            excess,
            growth: (&region / &first).fold(1.0, |most: f64, &ratio| most.max(ratio)),
            radii: &region.slice(s![..size]) * &self.units,
            work: work
                + (rounds * BATCHES * (2 + simulator.cost() * simulator.substeps() / 200)) as u64,
        }
    }

    /// Sets `inputs` to a sample's, in a region that is `factor` times this one.
    fn place(&self, sample: &Sample, region: &Array1<f64>, factor: f64, inputs: &mut [Row]) {
        inputs.copy_from_slice(&sample.inputs);
        for (at, &(i, _)) in self.seen.iter().enumerate() {
            let radius = factor * region[at] * self.units[at];
            inputs[i] = Lanes(from_fn(|lane| {
                (self.middle[i] + radius * sample.places[[at, lane]]) as f32
            }));
        }
    }

    /// How far a period takes each variable from where the linear plant does, at most.
    fn remainder(&self, region: &Array1<f64>, simulator: &mut Simulator<Row>) -> Array1<f64> {
        let mut most = Array1::<f64>::zeros(self.seen.len());
        let slopes = &self.a * &region.slice(s![..self.seen.len()]);
        for sample in &self.samples {
            self.place(sample, region, 1.0, &mut simulator.inputs);
            simulator.advance(sample.actions);
            let linear = slopes.dot(&sample.places) + &sample.pushes;
            for ((at, lane), linear) in linear.indexed_iter() {
                let i = self.seen[at].0;
                let next =
                    (f64::from(simulator.state()[i].0[lane]) - self.middle[i]) / self.units[at];
                most[at] = most[at].max((next - linear).abs().min(f64::from(f32::MAX)));
            }
        }
        OVERESTIMATE * most
    }

    /// By what factor a region must shrink to be safe, and to ask no more of an input than its levels can round.
    fn excess(&self, region: &Array1<f64>) -> f64 {
        /// Bisection finds it to a thousandth, between the inverse of this and this.
        const MOST: f64 = 16.0;
        let (mut is_safe, mut inputs) = (self.is_safe.clone(), self.samples[0].inputs.clone());
        let halve = |(fails, holds): (f64, f64), _| {
            let factor = (fails * holds).sqrt();
            let holds_on = |sample: &Sample| {
                self.place(sample, region, factor.recip(), &mut inputs);
                is_safe
                    .read(&inputs)
                    .iter()
                    .all(|row| !row.0.contains(&0.0))
            };
            match self.samples.iter().all(holds_on) {
                true => (fails, factor),
                false => (factor, holds),
            }
        };
        let mut ratios = (&region.slice(s![self.seen.len()..])
            / (1.0 + &self.quanta - self.trim.mapv(f64::abs)))
        .to_vec();
        ratios.push((0..12).fold((1.0 / MOST, MOST), halve).1);
        // A soft maximum, so that one input can be tuned while another is the worst.
        0.9 * ratios.iter().copied().fold(0.0, f64::max)
            + 0.1 * ratios.iter().sum::<f64>() / ratios.len() as f64
    }
}

/// The K for which u = -K x keeps the sum of xᵀ Q x + r uᵀ u least under x⁺ = A x + B u, by doubling the horizon (Anderson, 1978).
fn regulator(a: &Array2<f64>, b: &Array2<f64>, q: &Array2<f64>, r: f64) -> Array2<f64> {
    let (mut power, mut reach, mut value) = (a.clone(), b.dot(&b.t()) / r, q.clone());
    for _ in 0..DOUBLINGS {
        let ease = inverse(&value);
        let damped = inverse(&(&ease + &reach));
        let ahead = power.dot(&ease).dot(&damped);
        value = value + power.t().dot(&damped).dot(&power);
        reach = &reach + &ahead.dot(&reach).dot(&power.t());
        power = ahead.dot(&power);
    }
    let pushed = b.t().dot(&value);
    inverse(&(pushed.dot(b) + Array2::<f64>::eye(b.ncols()) * r)).dot(&pushed.dot(a))
}

/// Of a positive definite matrix.
fn inverse(matrix: &Array2<f64>) -> Array2<f64> {
    let factor = Symmetric::from_fn(matrix.nrows(), |i, j| matrix[[i, j]]).cholesky();
    let mut inverse = Array2::eye(matrix.nrows());
    for mut column in inverse.columns_mut() {
        column.assign(&Array1::from(factor.solve(column.to_vec())));
    }
    inverse
}

#[cfg(test)]
mod tests {
    use soundwood_agents::ndarray::array;

    use super::*;

    #[test]
    fn an_integrators_gain_is_the_golden_ratios_reciprocal() {
        let one = Array2::eye(1);
        assert!(
            (regulator(&one, &one, &one, 1.0)[[0, 0]] - (5f64.sqrt() - 1.0) / 2.0).abs() < 1e-12
        );
    }

    #[test]
    fn a_double_integrators_gain_tends_to_that_of_continuous_time() {
        let step = 0.01;
        let (a, b) = (array![[1.0, step], [0.0, 1.0]], array![[0.0], [step]]);
        let gain = regulator(&a, &b, &Array2::eye(2), 1.0);
        assert!(
            (gain[[0, 0]] - 1.0).abs() < 0.02 && (gain[[0, 1]] - 3f64.sqrt()).abs() < 0.02,
            "{gain}"
        );
    }
}
