//! Starts at which the closed loop is at rest. A run lingers near such a point, though random starts may never meet it.

use rand_pcg::Pcg64Mcg;
use soundwood_envs::Detail;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{dot, matrix};

use super::simulate::{act, closed_loop};
use super::trial::Trial;

/// Newton's method is begun from this many starts, for at most so many steps, in at most so many variables.
const ATTEMPTS: usize = 64;
const STEPS: usize = 16;
const MAX_VARIABLES: usize = 12;

/// In units of the scales: the step of a difference quotient, which must outweigh a reading's rounding, and how little a
/// period moves a point that is at rest.
const DIFFERENCE: f64 = 1e-4;
const AT_REST: f64 = 1e-6;

/// The distinct fixed points of a period that were found among the starts, and the work that it took. Only affine laws
/// are searched: under actions the loop chatters where it would rest.
pub fn resting(problem: &Problem, scales: &[f64], random: &mut Pcg64Mcg) -> (Vec<Trial>, u64) {
    let moving =
        Vec::from_iter((0..problem.carried).filter(|&variable| !problem.is_frozen(variable)));
    if !problem.has_controls() || problem.network().is_some() || moving.len() > MAX_VARIABLES {
        return (Vec::new(), 0);
    }
    let (size, layout) = (moving.len(), problem.system.layout());
    let places = Vec::from_iter(moving.iter().map(|&variable| {
        (
            layout.position(problem.variables[variable]),
            scales[variable],
        )
    }));
    let (mut closed_loop, mut observation, mut periods) = (
        closed_loop::<f64>(problem, Detail::Failures, 1),
        Vec::new(),
        0,
    );
    let effort = closed_loop.effort();
    // How far a period with no noise or disturbance moves each variable.
    let mut drift = |values: &[f64]| -> Vec<f64> {
        periods += 1;
        closed_loop.simulator.inputs.fill(0.0);
        closed_loop.simulator.inputs[..values.len()].copy_from_slice(values);
        closed_loop.advance(|readings| act(problem, readings, &mut observation));
        places
            .iter()
            .map(|&(place, scale)| (closed_loop.simulator.inputs[place] - values[place]) / scale)
            .collect()
    };
    let mut solve = |mut values: Vec<f64>| {
        for _ in 0..STEPS {
            let (here, mut slopes) = (drift(&values), vec![0.0; size * size]);
            for (column, &(place, scale)) in places.iter().enumerate() {
                let mut beside = values.clone();
                beside[place] += DIFFERENCE * scale;
                for (row, (there, here)) in drift(&beside).iter().zip(&here).enumerate() {
                    slopes[row * size + column] = (there - here) / DIFFERENCE;
                }
            }
            for (row, &(place, scale)) in matrix::inverse(&slopes, size)?.chunks(size).zip(&places)
            {
                values[place] -= dot(row, &here).clamp(-0.25, 0.25) * scale;
            }
        }
        drift(&values)
            .iter()
            .all(|drift| drift.abs() < AT_REST)
            .then_some(values)
    };
    let mut found: Vec<Trial> = Vec::new();
    for _ in 0..if size > 0 { ATTEMPTS } else { 0 } {
        let trial = Trial::drawn(problem, false, random);
        let Some(values) = solve(trial.values.clone()) else {
            continue;
        };
        let is_start = values
            .iter()
            .zip(&problem.limits[trial.start])
            .all(|(value, limits)| (limits.lo..=limits.hi).contains(value));
        let is_near = |other: &Trial| {
            places.iter().all(|&(place, scale)| {
                (other.values[place] - values[place]).abs() < DIFFERENCE * scale
            })
        };
        if is_start && !found.iter().any(is_near) {
            found.push(Trial { values, ..trial });
        }
    }
    (found, periods * effort / 1000)
}
