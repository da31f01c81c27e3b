//! The linear law that stands in for the policy: each tested quantity pushes the state along one direction, with a gain.

use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Interval, dot, matrix};
use soundwood_kernel::problem::Decision;
use soundwood_kernel::program::Side;
use soundwood_kernel::rules::small_gain::{Comparison, Region};

use crate::local::Local;

/// More distinct quantities than this are no linear law in disguise.
const MAX_QUANTITIES: usize = 16;

/// A direction gets an axis of its own if this much of it is not along those before it, in units of the scales.
const INDEPENDENT: f64 = 0.05;

/// The response is followed until the loop's power has a norm under this, and for at most so many periods.
const TAIL: f64 = 2e-3;
pub const MAX_PERIODS: u64 = 1 << 16;

/// One quantity that the tree tests.
pub struct Relay {
    pub feature: usize,
    /// The middle of its thresholds.
    pub middle: f64,
    /// How much further a period takes the state where the quantity is high than where it is low.
    jump: Vec<f64>,
}

pub struct Law {
    pub relays: Vec<Relay>,
    /// The rows of axes whose first directions are the jumps, so that the chatter's box is tight.
    pub forward: Vec<f64>,
}

impl Law {
    pub fn new(problem: &Problem, local: &Local, scales: &[f64]) -> Option<Self> {
        let size = problem.carried;
        let mut levels: Vec<(usize, Interval)> = Vec::new();
        for test in problem.policy.tests() {
            let level = Interval::point(test.level(|_| Interval::ZERO).middle());
            match levels.iter().position(|known| known.0 == test.quantity) {
                Some(known) => levels[known].1 = levels[known].1.hull(level),
                None if levels.len() == MAX_QUANTITIES => return None,
                None => levels.push((test.quantity, level)),
            }
        }
        let relay = |&(feature, levels): &(usize, Interval)| {
            let [low, high] =
                [Side::Low, Side::High].map(|side| mean_step(problem, local, 0, (feature, side)));
            let jump = high?
                .iter()
                .zip(low?)
                .map(|(high, low)| high - low)
                .collect();
            Some(Relay {
                feature,
                middle: levels.middle(),
                jump,
            })
        };
        let relays: Vec<Relay> = levels.iter().map(relay).collect::<Option<_>>()?;

        // Each jump takes the place of the variable that it moves most, once those before it are eliminated.
        let (mut columns, mut reduced) = (matrix::identity(size), Vec::<(usize, Vec<f64>)>::new());
        (0..size).for_each(|variable| columns[variable * (size + 1)] = scales[variable]);
        for relay in &relays {
            let mut rest: Vec<f64> = relay
                .jump
                .iter()
                .zip(scales)
                .map(|(entry, scale)| entry / scale)
                .collect();
            let length = dot(&rest, &rest).sqrt();
            for (pivot, earlier) in &reduced {
                let factor = rest[*pivot] / earlier[*pivot];
                rest.iter_mut()
                    .zip(earlier)
                    .for_each(|(entry, earlier)| *entry -= factor * earlier);
            }
            let pivot = (0..size).max_by(|&a, &b| rest[a].abs().total_cmp(&rest[b].abs()))?;
            if rest[pivot].abs() > INDEPENDENT * length {
                (0..size).for_each(|variable| {
                    columns[variable * size + pivot] = relay.jump[variable] / length
                });
                reduced.push((pivot, rest));
            }
        }
        Some(Self {
            relays,
            forward: matrix::inverse(&columns, size)?,
        })
    }

    /// How far one period's chatter moves a relay's own quantity.
    pub fn chatter(&self, relay: usize, local: &Local) -> f64 {
        dot(
            local.features.row(self.relays[relay].feature),
            &self.relays[relay].jump,
        )
        .abs()
    }

    /// The comparison system in which each relay is linear over `spans` on either side of its middle; or else how much
    /// its loop amplifies in a period.
    pub fn comparison(
        &self,
        problem: &Problem,
        region: &Region,
        spans: &[f64],
        ranges: &[Interval],
        scales: &[f64],
    ) -> Result<Comparison, f64> {
        let (size, features) = (problem.carried, &region.features.map);
        let mut slopes = vec![Interval::EMPTY; size * size];
        for (_, along) in region
            .dynamics
            .iter()
            .flatten()
            .filter_map(|linear| linear.along.as_ref())
        {
            slopes
                .iter_mut()
                .zip(&along.slopes)
                .for_each(|(range, &slope)| *range = range.hull(Interval::point(slope)));
        }
        let mut system = Comparison {
            matrix: slopes.iter().map(|range| range.middle()).collect(),
            gains: vec![0.0; size * ranges.len()],
            ranges: ranges.iter().map(|range| [range.lo, range.hi]).collect(),
            periods: 0,
        };
        for (relay, span) in self.relays.iter().zip(spans) {
            for (axis, row) in self.forward.chunks(size).enumerate() {
                let gain = dot(row, &relay.jump) / span;
                system.gains[axis * ranges.len() + relay.feature] = -gain;
                let entries = system.matrix[axis * size..][..size].iter_mut();
                entries
                    .zip(features.row(relay.feature))
                    .for_each(|(entry, slope)| *entry += gain * slope);
            }
        }

        // The loop in units of the scales, without the frozen variables, which it never forgets.
        let directions = region.axes.to_state();
        let entry = |index: usize| match (index / size, index % size) {
            (i, j) if problem.is_frozen(i) || problem.is_frozen(j) => 0.0,
            (i, j) => {
                (0..size)
                    .map(|k| directions.row(i)[k] * system.matrix[k * size + j])
                    .sum::<f64>()
                    * scales[j]
                    / scales[i]
            }
        };
        let (mut power, mut growth) = (
            (0..size * size).map(entry).collect::<Vec<f64>>(),
            f64::INFINITY,
        );
        for doublings in 0..=MAX_PERIODS.ilog2() {
            let norm = power
                .chunks(size)
                .map(|row| row.iter().map(|entry| entry.abs()).sum())
                .fold(0.0, f64::max);
            system.periods = 1 << doublings;
            if norm < TAIL || system.periods > problem.end() {
                return Ok(system);
            } else if norm.is_nan() || norm >= 1e100 {
                break;
            }
            growth = norm.powf(1.0 / system.periods as f64);
            power = matrix::product(&power, &power, size);
        }
        Err(growth)
    }
}

/// The state a period after the centre, where one quantity goes to one side and every other test to both alike.
fn mean_step(
    problem: &Problem,
    local: &Local,
    node: usize,
    forced: (usize, Side),
) -> Option<Vec<f64>> {
    match problem.policy.at(node) {
        Decision::Act(action) => Some(local.dynamics(action)?.values.clone()),
        Decision::Open(test) if test.quantity == forced.0 => {
            mean_step(problem, local, test.child(forced.1), forced)
        }
        Decision::Open(test) => {
            let [low, high] = [Side::Low, Side::High]
                .map(|side| mean_step(problem, local, test.child(side), forced));
            Some(
                low?.into_iter()
                    .zip(high?)
                    .map(|(low, high)| low.midpoint(high))
                    .collect(),
            )
        }
    }
}
