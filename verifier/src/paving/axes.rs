//! The axes of a paving: the tree's own tests, so that every cut is exact, and then what the policy observes.

use soundwood_envs::{Action, Input, Probe};
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Interval, dot, matrix};

use crate::Meter;
use crate::cells::extents;
use crate::local::Local;
use crate::refute::Survey;

/// A direction is taken only if this much of it is not along those before it, in units of the scales.
const INDEPENDENT: f64 = 0.05;

/// The origin and the rows of axes along which the surveyed runs span about 1.
pub type Coordinates = (Vec<f64>, Vec<f64>);

/// The choices worth trying, the likeliest first.
pub fn choices(problem: &Problem, survey: &Survey, meter: &Meter) -> Vec<Coordinates> {
    let (size, scales) = (problem.carried, &survey.scales);
    let units: Vec<Vec<f64>> = matrix::identity(size).chunks(size).map(Vec::from).collect();
    let mut choices = Vec::new();
    if let Some(local) = Local::new(problem, survey, meter) {
        let is_affine =
            |feature: usize| local.features.errors[feature] <= 1e-9 * local.size(feature, scales);
        let tested = problem
            .policy
            .tests()
            .map(|test| test.quantity)
            .filter(|&feature| is_affine(feature));
        let mut first: Vec<Vec<f64>> = tested
            .map(|feature| local.features.row(feature).to_vec())
            .collect();
        // Derived features are there because they say more than the variables that they are made of.
        first.extend(derived(problem, &local.centre, scales));
        // A test replaces the variable that the action drives most directly, so the others are taken from the least driven.
        let push = |variable: usize| {
            let values = (0..problem.actions())
                .filter_map(|action| Some(local.dynamics(Action::at(action))?.values[variable]));
            values
                .fold(Interval::EMPTY, |range, value| {
                    range.hull(Interval::point(value))
                })
                .width()
                / scales[variable]
        };
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&a, &b| push(a).total_cmp(&push(b)));
        for _ in 0..2 {
            let variables = order.iter().map(|&variable| &units[variable]);
            choices.extend(basis(problem, first.iter().chain(variables), scales));
            order.reverse();
        }
    }
    choices.extend(choices.is_empty().then(|| units.concat()));
    // The same rows in another order are the same axes.
    choices.dedup_by(|a, b| {
        a.chunks(size)
            .all(|row| b.chunks(size).any(|other| other == row))
    });
    choices
        .iter()
        .filter_map(|rows| scaled(problem, rows, survey))
        .collect()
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
    Some((origin, forward))
}
