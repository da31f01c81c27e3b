//! Whether a counterexample fails whatever the policy does, so that no tree can help.

use soundwood_envs::{ClosedLoop, Detail, Input, Property, System};

/// The search through all sequences of actions gives up after simulating this many periods.
const MAX_PERIODS: usize = 5_000;

/// Whether, in simulation, every sequence of actions fails from `start`. `disturbances` has a row for each period, and the
/// last serves from then on.
pub fn is_unavoidable(
    system: &System,
    property: &Property,
    start: &[f64],
    disturbances: &[Vec<f64>],
) -> bool {
    let equations = system.flow.as_ref().unwrap_or(&system.next);
    let matters = system.variables_under(property.conditions());
    let felt: Vec<_> = (equations
        .iter()
        .zip(matters)
        .filter_map(|(&id, matters)| matters.then_some(id)))
    .collect();
    let is_chosen = |input: &Input| matches!(input, Input::Action | Input::Control(_));
    if !system.tape.inputs(&felt).iter().any(is_chosen) {
        return true;
    } else if !system.spec.controls.is_empty() {
        return false;
    }
    let mut first = ClosedLoop::<f64>::new(
        system,
        property.time,
        property.monitors(),
        Detail::Thorough,
        1,
    );
    first.start_at(start);
    let (mut pending, mut left) = (vec![(first, 0)], MAX_PERIODS);
    while let Some((run, period)) = pending.pop() {
        if run.watch.failures[0].is_some() {
            continue;
        }
        let actions = system.spec.actions.len();
        if run.watch.is_over() || left < actions {
            return false;
        }
        left -= actions;
        for action in 0..actions {
            let mut next = run.clone();
            for (i, &value) in disturbances
                .get(period)
                .or(disturbances.last())
                .into_iter()
                .flatten()
                .enumerate()
            {
                *next.simulator.input(Input::Disturbance(i)) = value;
            }
            next.follow(|_| action as f64);
            pending.push((next, period + 1));
        }
    }
    true
}
