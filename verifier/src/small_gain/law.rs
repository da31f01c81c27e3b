//! The linear law that stands in for the policy: each tested quantity pushes the state along one direction, with a gain.

use smallvec::SmallVec;
use soundwood_envs::Action;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Interval, Map, dot, matrix};
use soundwood_kernel::problem::Decision;
use soundwood_kernel::program::Side;
use soundwood_kernel::rules::small_gain::{Comparison, Region};

use crate::local::{Local, extremes};

/// More distinct quantities than this are no linear law in disguise.
const MAX_QUANTITIES: usize = 16;

/// A direction gets an axis of its own if this much of it is not along those before it, in units of the scales.
const INDEPENDENT: f64 = 0.05;

/// The response is followed until the loop's power has a norm under this, and for at most so many periods.
const TAIL: f64 = 2e-3;
pub const MAX_PERIODS: u64 = 1 << 16;

/// The rows of axes whose first directions are what each tested quantity and each disturbance does to the state in a period,
/// so that the box around those is tight.
pub fn axes(problem: &Problem, local: &Local, scales: &[f64]) -> Option<Vec<f64>> {
    let (size, mut quantities) = (problem.carried, Vec::new());
    for test in problem.unclipped().tests() {
        if !quantities.contains(&test.quantity) {
            (quantities.len() < MAX_QUANTITIES).then_some(())?;
            quantities.push(test.quantity);
        }
    }
    let jump = |&feature: &usize| {
        let [low, high] =
            [Side::Low, Side::High].map(|side| mean_step(problem, local, 0, (feature, side)));
        Some(
            high?
                .iter()
                .zip(low?)
                .map(|(high, low)| high - low)
                .collect(),
        )
    };
    let jumps: Vec<Vec<f64>> = quantities.iter().map(jump).collect::<Option<_>>()?;

    // Each takes the place of the variable that it moves most, once those before it are eliminated.
    let (mut columns, mut reduced) = (matrix::identity(size), Vec::<(usize, Vec<f64>)>::new());
    (0..size).for_each(|variable| columns[variable * (size + 1)] = scales[variable]);
    // A disturbance that varies also pushes along the direction into which its push turns in a period.
    let (pushes, map) = (local.pushes(problem), local.dynamics(extremes(problem)[0]));
    let turned = |push: &Vec<f64>| {
        map.map(|map| (0..size).map(|i| dot(map.row(i), push) - push[i]).collect())
    };
    let turned = Vec::from_iter(
        pushes
            .iter()
            .filter(|_| !problem.signals.is_empty())
            .filter_map(turned),
    );
    for jump in [jumps, pushes, turned].concat() {
        let mut rest = Vec::from_iter(jump.iter().zip(scales).map(|(entry, scale)| entry / scale));
        let length = dot(&rest, &rest).sqrt();
        for (pivot, earlier) in &reduced {
            let factor = rest[*pivot] / earlier[*pivot];
            rest.iter_mut()
                .zip(earlier)
                .for_each(|(entry, earlier)| *entry -= factor * earlier);
        }
        let pivot = (0..size).max_by(|&a, &b| rest[a].abs().total_cmp(&rest[b].abs()))?;
        if rest[pivot].abs() > INDEPENDENT * length {
            (0..size)
                .for_each(|variable| columns[variable * size + pivot] = jump[variable] / length);
            reduced.push((pivot, rest));
        }
    }
    matrix::inverse(&columns, size)
}

/// The comparison system of [`chords`] over these `ranges`, unless its loop is unstable; and each quantity's chatter.
pub fn comparison(
    problem: &Problem,
    region: &Region,
    (ranges, steepness): (&[Interval], f64),
    scales: &[f64],
) -> (Option<Comparison>, Vec<Moves>) {
    let leaves = Vec::from_iter(problem.unclipped().leaves(ranges, &region.features.ranges));
    let (size, (mut system, chatters)) = (
        problem.carried,
        chords(
            (region, problem.has_controls()),
            &leaves,
            ranges,
            &region.features.map.origin,
            steepness,
        ),
    );
    system.ranges = ranges.iter().map(|range| [range.lo, range.hi]).collect();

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
    let mut power = Vec::from_iter((0..size * size).map(entry));
    for doublings in 0..=MAX_PERIODS.ilog2() {
        let norm = power
            .chunks(size)
            .map(|row| row.iter().map(|entry| entry.abs()).sum())
            .fold(0.0, f64::max);
        system.periods = 1 << doublings;
        if norm < TAIL || system.periods > problem.end() {
            return (Some(system), chatters);
        } else if norm.is_nan() || norm >= 1e100 {
            break;
        }
        power = matrix::product(&power, &power, size);
    }
    (None, chatters)
}

/// How far a period moves a tested quantity, under the leaves at the low and at the high end of its range.
#[derive(Clone, Copy, Default)]
pub struct Moves {
    pub low: f64,
    pub high: f64,
}

impl Moves {
    pub fn chatter(self) -> f64 {
        (self.high - self.low).abs()
    }
}

/// The features whose `ranges` a test cuts on the way to one of the `leaves`.
pub fn open_features(leaves: &[(Action, Vec<Interval>)], ranges: &[Interval]) -> Vec<usize> {
    let is_open = |&feature: &usize| leaves.iter().any(|leaf| leaf.1[feature] != ranges[feature]);
    (0..ranges.len()).filter(is_open).collect()
}

/// The linear law that leaves least of what the `leaves` do about the state `at`, while the features keep to `ranges`: along
/// each quantity, a chord of the steps, times `steepness`. Also returns how far that quantity moves in a period, at the two ends of its range.
pub fn chords(
    (region, has_laws): (&Region, bool),
    leaves: &[(Action, Vec<Interval>)],
    ranges: &[Interval],
    at: &[f64],
    steepness: f64,
) -> (Comparison, Vec<Moves>) {
    let (size, features) = (at.len(), &region.features.map);
    let offset = Vec::from_iter(
        at.iter()
            .zip(&features.origin)
            .map(|(x, origin)| x - origin),
    );
    let open = open_features(leaves, ranges);
    let along = |action: Action| Some(&region.dynamics[action.index()].as_ref()?.along.as_ref()?.1);
    let leaves = Vec::from_iter(
        leaves
            .iter()
            .filter_map(|(action, ranges)| Some((*action, along(*action)?, ranges))),
    );

    // A law's own feedback is a gain on the quantity that saturates it. The first leaf's counts as a part of the plant.
    let mut gains =
        vec![vec![0.0; size * ranges.len()]; if has_laws { region.dynamics.len() } else { 1 }];
    let own = |action: Action| if has_laws { action.index() } else { 0 };
    let projections = has_laws
        .then(|| projections(features, &open))
        .flatten()
        .unwrap_or_default();
    let mut slopes = vec![Interval::EMPTY; size * size];
    for &(action, along, _) in &leaves {
        for axis in 0..size {
            let mut row = SmallVec::<[f64; 16]>::from_slice(along.row(axis));
            for (&feature, projection) in open.iter().zip(projections.chunks(size)) {
                let gain =
                    dot(projection, along.row(axis)) - dot(projection, leaves[0].1.row(axis));
                gains[own(action)][axis * ranges.len() + feature] = gain;
                row.iter_mut()
                    .zip(features.row(feature))
                    .for_each(|(entry, slope)| *entry -= gain * slope);
            }
            (slopes[axis * size..].iter_mut().zip(row))
                .for_each(|(range, slope)| *range = range.hull(Interval::point(slope)));
        }
    }
    let mut matrix = Vec::from_iter(slopes.iter().map(|range| range.middle()));
    let mut chatters = vec![Moves::default(); ranges.len()];
    for feature in open {
        let (whole, here) = (
            ranges[feature],
            features.values[feature] + dot(features.row(feature), &offset),
        );
        // The next state's coordinates, on average over the leaves at one end of the quantity's range.
        let place = |end: f64| {
            let there = leaves
                .iter()
                .filter(|leaf| leaf.2[feature].contains(Interval::point(end)));
            let mean = |axis: usize| {
                let gain = |action: Action| gains[own(action)][axis * ranges.len() + feature];
                let places = there.clone().map(|&(action, along, _)| {
                    along.values[axis] + dot(along.row(axis), &offset) + gain(action) * (end - here)
                });
                places.sum::<f64>() / there.clone().count().max(1) as f64
            };
            Vec::from_iter((0..size).map(mean))
        };
        let (low, high, states) = (place(whole.lo), place(whole.hi), region.axes.to_state());
        let moved = |place: &[f64]| {
            let moved = |variable: usize| {
                states.values[variable] + dot(states.row(variable), place) - at[variable]
            };
            (0..size)
                .map(|variable| features.row(feature)[variable] * moved(variable))
                .sum()
        };
        chatters[feature] = Moves {
            low: moved(&low),
            high: moved(&high),
        };

        // The first and the last threshold.
        let first = leaves
            .iter()
            .fold(whole.hi, |first, leaf| first.min(leaf.2[feature].hi));
        let last = leaves
            .iter()
            .fold(whole.lo, |last, leaf| last.max(leaf.2[feature].lo));
        let is_kink = last <= first
            && gains.iter().any(|gains| {
                gains[feature..]
                    .iter()
                    .step_by(ranges.len())
                    .any(|&gain| gain != 0.0)
            });
        let span = match is_kink {
            true => whole.width(),
            false => (last - first).max(0.0) + f64::max(first - whole.lo, whole.hi - last),
        };
        // No chord is steeper than one that brings the quantity to rest in a period.
        let span = span.max(chatters[feature].chatter()) / steepness;
        for axis in (0..size).filter(|_| span > 0.0) {
            let chord = (high[axis] - low[axis]) / span;
            gains
                .iter_mut()
                .for_each(|gains| gains[axis * ranges.len() + feature] -= chord);
            let entries = matrix[axis * size..].iter_mut();
            entries
                .zip(features.row(feature))
                .for_each(|(entry, slope)| *entry += chord * slope);
        }
    }
    (
        Comparison {
            matrix,
            gains,
            ranges: Vec::new(),
            periods: 0,
        },
        chatters,
    )
}

/// For each of some features, the weights that give its share of a slope in the state, by least squares.
fn projections(features: &Map, open: &[usize]) -> Option<Vec<f64>> {
    /// Keeps features that are nearly dependent from getting vast shares.
    const RIDGE: f64 = 1e-9;
    let product = |a: usize, b: usize| {
        dot(features.row(a), features.row(b)) * (1.0 + RIDGE * f64::from(a == b))
    };
    let gram = Vec::from_iter(
        open.iter()
            .flat_map(|&a| open.iter().map(move |&b| product(a, b))),
    );
    let inverse = matrix::inverse(&gram, open.len())?;
    let weight = |row: &[f64], variable: usize| {
        row.iter()
            .zip(open)
            .map(|(share, &feature)| share * features.row(feature)[variable])
            .sum()
    };
    let weights = |row| (0..features.origin.len()).map(move |variable| weight(row, variable));
    Some(
        inverse
            .chunks(open.len().max(1))
            .flat_map(weights)
            .collect(),
    )
}

/// The state a period after the centre, where one quantity goes to one side and every other test to both alike.
fn mean_step(
    problem: &Problem,
    local: &Local,
    node: usize,
    forced: (usize, Side),
) -> Option<Vec<f64>> {
    match problem.unclipped().at(node) {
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
