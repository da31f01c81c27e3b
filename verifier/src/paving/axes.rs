//! The axes of a paving: the tree's own tests, so that every cut is exact, and then what the policy observes.

use soundwood_envs::{Action, Input, Probe};
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Interval, dot, matrix};

use super::MOST_FOR_GRID;
use crate::Meter;
use crate::cells::extents;
use crate::local::Local;
use crate::refute::Survey;

/// A direction is taken only if this much of it is not along those before it, in units of the scales.
const INDEPENDENT: f64 = 0.05;

/// The second choice of axes is raced only if it costs less than this many times the first.
const RIVAL: f64 = 1.5;

/// An axis has at most this many times more or fewer cells than the others on average.
const MAX_ASPECT: f64 = 4.0;

/// Axes along which the surveyed runs span about 1.
#[derive(Clone)]
pub struct Coordinates {
    pub origin: Vec<f64>,
    pub forward: Vec<f64>,
    /// How many cells each axis deserves, relative to the others. Their product is about 1.
    pub aspects: Vec<f64>,
}

/// The choices worth trying, the likeliest first. The tests are completed with whichever variables make boxing cheapest.
pub fn choices(problem: &Problem, survey: &Survey, meter: &Meter) -> Vec<Coordinates> {
    let (size, scales) = (problem.carried, &survey.scales);
    let units: Vec<Vec<f64>> = matrix::identity(size).chunks(size).map(Vec::from).collect();
    let Some(local) = Local::new(problem, survey, meter) else {
        return Vec::from_iter(scaled(problem, &units.concat(), survey));
    };
    let is_affine =
        |feature: usize| local.features.errors[feature] <= 1e-9 * local.size(feature, scales);
    let tested = problem
        .unclipped()
        .tests()
        .map(|test| test.quantity)
        .filter(|&feature| is_affine(feature));
    let mut first: Vec<Vec<f64>> = tested
        .map(|feature| local.features.row(feature).to_vec())
        .collect();
    // Derived features are there because they say more than the variables that they are made of.
    first.extend(derived(problem, &local.centre, scales));
    // Each set of variables gets its turn to come before the others; with many variables, each one its turn to come last.
    let sets: Vec<u64> = match size <= MOST_FOR_GRID {
        true => (0..1 << size).collect(),
        false => (0..size.min(64)).map(|last| !(1 << last)).collect(),
    };
    let mut frames: Vec<Vec<f64>> = Vec::new();
    for set in sets {
        let is_early = |variable: &usize| variable >= &64 || set >> variable & 1 == 1;
        let order = (0..size)
            .filter(is_early)
            .chain((0..size).filter(|variable| !is_early(variable)));
        let rows = basis(
            problem,
            first.iter().chain(order.map(|variable| &units[variable])),
            scales,
        );
        // The same rows in another order are the same axes.
        let is_same = |a: &Vec<f64>, b: &Vec<f64>| {
            a.chunks(size)
                .all(|row| b.chunks(size).any(|other| other == row))
        };
        frames.extend(rows.filter(|rows| !frames.iter().any(|known| is_same(known, rows))));
    }
    let rate = |rows: &Vec<f64>| {
        let mut coordinates = scaled(problem, rows, survey)?;
        let costs = boxing_costs(problem, &local, &coordinates)?;
        let total: f64 = costs.iter().sum();
        let logarithms = costs
            .iter()
            .map(|cost| (cost + total / size as f64).max(1e-300).ln());
        let mean = logarithms.clone().sum::<f64>() / size as f64;
        coordinates.aspects = logarithms
            .map(|cost| {
                (0.5 * (cost - mean))
                    .exp()
                    .clamp(1.0 / MAX_ASPECT, MAX_ASPECT)
            })
            .collect();
        Some((
            total * inflation(problem, survey, &coordinates)?.sqrt(),
            coordinates,
        ))
    };
    let mut rated: Vec<(f64, Coordinates)> = frames.iter().filter_map(rate).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A policy that chatters for good needs axes that the actions leave alone, so they are also rated by that.
    let costs: Vec<f64> = rated.iter().map(|choice| choice.0).collect();
    let calm =
        |(cost, coordinates): &(f64, Coordinates)| cost * chatter(problem, &local, coordinates);
    let raced = [
        rivals(&costs),
        rivals(&Vec::from_iter(rated.iter().map(calm))),
    ]
    .concat();
    let choices = rated.into_iter().enumerate();
    choices
        .filter_map(|(index, choice)| raced.contains(&index).then_some(choice.1))
        .collect()
}

/// The index of the least cost, and that of the next if it is a rival.
fn rivals(costs: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..costs.len());
    order.sort_by(|&a, &b| costs[a].total_cmp(&costs[b]));
    let most = order.first().map_or(0.0, |&best| RIVAL * costs[best]);
    order
        .into_iter()
        .take(2)
        .filter(|&index| costs[index] <= most)
        .collect()
}

/// How far apart the actions take a state in a period, summed over the axes. Only along a test does a box remember which
/// action is due, so along any other axis this spreads it.
fn chatter(problem: &Problem, local: &Local, coordinates: &Coordinates) -> f64 {
    let spread = |row: &[f64]| {
        let maps = (0..problem.cases()).filter_map(|action| local.dynamics(Action::at(action)));
        let places = maps.map(|map| Interval::point(dot(row, &map.values)));
        places.reduce(Interval::hull).map_or(0.0, Interval::width)
    };
    coordinates
        .forward
        .chunks(problem.carried)
        .map(spread)
        .sum::<f64>()
        .max(1e-9)
}

/// How many times wider than the runs' own extent a box makes a variable that the conditions read, at worst.
fn inflation(problem: &Problem, survey: &Survey, coordinates: &Coordinates) -> Option<f64> {
    let size = problem.carried;
    let read = problem
        .tape
        .inputs(&Vec::from_iter(problem.monitor.conditions.iter().copied()));
    let backward = matrix::inverse(&coordinates.forward, size)?;
    let ratio = |variable: usize| {
        backward[variable * size..][..size]
            .iter()
            .map(|entry| entry.abs())
            .sum::<f64>()
            / (2.0 * survey.scales[variable])
    };
    Some(
        (0..size)
            .filter(|&variable| read.contains(&problem.variables[variable]))
            .map(ratio)
            .fold(1.0, f64::max),
    )
}

/// For each axis, how much a box's width along it adds to the boxed image in a period, over all axes.
fn boxing_costs(problem: &Problem, local: &Local, coordinates: &Coordinates) -> Option<Vec<f64>> {
    let (size, forward) = (problem.carried, &coordinates.forward);
    let (backward, mut costs) = (matrix::inverse(forward, size)?, vec![0.0; size]);
    for map in (0..problem.cases()).filter_map(|action| local.dynamics(Action::at(action))) {
        let slopes = matrix::product(
            forward,
            &matrix::product(&map.slopes, &backward, size),
            size,
        );
        for (entry, slope) in slopes.iter().enumerate() {
            costs[entry % size] += (slope - f64::from(entry % (size + 1) == 0)).abs();
        }
    }
    Some(costs)
}

/// The slopes of the observed features that are affine in several of the carried variables.
fn derived(problem: &Problem, centre: &[f64], scales: &[f64]) -> Vec<Vec<f64>> {
    let (system, layout) = (problem.system, problem.system.layout());
    let is_carried = |input: &Input| problem.variables[..problem.carried].contains(input);
    let is_derived = |&feature: &_| {
        Some(system.tape.inputs(&[feature]))
            .is_some_and(|inputs| inputs.len() > 1 && inputs.iter().all(is_carried))
    };
    let features: Vec<_> = system.observe.iter().copied().filter(is_derived).collect();
    let mut probe = Probe::<f64>::new(system, &features);
    let mut read = |shift: &dyn Fn(usize) -> f64| {
        let mut inputs = vec![0.0; layout.inputs()];
        for (variable, (&input, middle)) in problem.variables.iter().zip(centre).enumerate() {
            inputs[layout.position(input)] = middle + shift(variable) * scales[variable];
        }
        probe.read(&inputs).to_vec()
    };
    let (middle, far) = (read(&|_| 0.0), read(&|_| -1.0));
    let moved: Vec<Vec<f64>> = (0..centre.len())
        .map(|variable| read(&|other| f64::from(other == variable)))
        .collect();
    let slopes = |feature: usize| {
        let changes: Vec<f64> = moved
            .iter()
            .map(|moved| moved[feature] - middle[feature])
            .collect();
        let size: f64 = changes.iter().map(|change| change.abs()).sum();
        let is_affine =
            (middle[feature] - changes.iter().sum::<f64>() - far[feature]).abs() < 1e-9 * size;
        is_affine.then(|| {
            changes
                .iter()
                .zip(scales)
                .map(|(change, scale)| change / scale)
                .collect()
        })
    };
    (0..features.len()).filter_map(slopes).collect()
}

/// The first independent directions, as rows. A frozen variable keeps its own row, in its own place.
fn basis<'d>(
    problem: &Problem,
    directions: impl Iterator<Item = &'d Vec<f64>>,
    scales: &[f64],
) -> Option<Vec<f64>> {
    let size = problem.carried;
    let mut places = (0..size).filter(|&variable| !problem.is_frozen(variable));
    let (mut rows, mut taken) = (matrix::identity(size), Vec::<Vec<f64>>::new());
    for direction in directions {
        let entry = |j: usize| {
            if problem.is_frozen(j) {
                0.0
            } else {
                direction[j] * scales[j]
            }
        };
        let mut rest: Vec<f64> = (0..size).map(entry).collect();
        let length = dot(&rest, &rest).sqrt();
        for earlier in &taken {
            let along = dot(&rest, earlier);
            rest.iter_mut()
                .zip(earlier)
                .for_each(|(entry, earlier)| *entry -= along * earlier);
        }
        let left = dot(&rest, &rest).sqrt();
        if left > INDEPENDENT * length {
            taken.push(rest.iter().map(|entry| entry / left).collect());
            rows[places.next()? * size..][..size].copy_from_slice(direction);
        }
    }
    places.next().is_none().then_some(rows)
}

/// A frozen variable's range lies just inside 0 and 1, so that cells tile it with nothing to spare.
pub fn scaled(problem: &Problem, rows: &[f64], survey: &Survey) -> Option<Coordinates> {
    let size = problem.carried;
    let (mut zeros, mut forward) = (Vec::new(), Vec::new());
    for (axis, (row, extent)) in rows
        .chunks(size)
        .zip(extents(rows, problem, survey))
        .enumerate()
    {
        let scale: f64 = row
            .iter()
            .zip(&survey.scales)
            .map(|(entry, scale)| entry.abs() * scale)
            .sum();
        let (zero, width) = match problem.is_frozen(axis) {
            true => {
                let (range, spare) = (problem.start_range(axis), 1e-5 * scale);
                (range.lo - spare, range.width() + 2.0 * spare)
            }
            false => (extent.middle(), extent.width().max(0.02 * scale)),
        };
        zeros.push(zero);
        forward.extend(row.iter().map(|entry| entry / width));
    }
    let origin = matrix::inverse(rows, size)?
        .chunks(size)
        .map(|row| dot(row, &zeros))
        .collect();
    Some(Coordinates {
        origin,
        forward,
        aspects: vec![1.0; size],
    })
}
