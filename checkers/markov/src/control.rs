//! Asking a policy for its actions, through COOL-MC's two transformations.

use std::ops::RangeInclusive;

use crate::prism::{Expr, Program};
use soundwood_envs::{Action, EnvError, Policy};

use soundwood_verdict::{Halt, Meter};

/// What a policy sees in place of a variable's value.
#[derive(Clone, Debug)]
pub enum Remap {
    /// The entry at that value. A value that has none is a fault.
    List(Vec<i32>),
    Formula(Expr),
}

/// How a policy sees the state. Variables go by their index.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Where a variable lies in its range here, the policy may act as for any value in that range.
    pub permissive: Vec<(usize, RangeInclusive<i32>)>,
    /// Applied after `permissive`. Each reads the state before any is applied.
    pub remap: Vec<(usize, Remap)>,
}

#[derive(Clone, Copy)]
pub struct Controller<'a> {
    /// Its features and actions are the program's, in that order.
    pub policy: &'a dyn Policy,
    pub view: &'a View,
}

/// Observations in one question to the policy.
const BATCH: usize = 1024;
/// A tree answers about this many in a unit of work.
const OBSERVATIONS_PER_WORK: usize = 32;

impl Controller<'_> {
    /// The actions that the policy may want in each of `states`, which lie one after another: pairs of a state's
    /// place and an action, in order and without repeats; and the work of asking.
    pub(super) fn wishes(
        &self,
        program: &Program,
        states: &[i32],
        meter: &Meter,
    ) -> Result<(Vec<(usize, Action)>, u64), Halt> {
        let width = program.variables.len();
        let (mut wishes, mut observations, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        let mut work = 0;
        let mut ask = |observations: &mut Vec<f32>, owners: &mut Vec<usize>| {
            let mut actions = vec![Action(0); owners.len()];
            self.policy.act_all(observations, &mut actions);
            observations.clear();
            work += (actions.len() / OBSERVATIONS_PER_WORK) as u64;
            wishes.extend(owners.drain(..).zip(actions));
            wishes.sort_unstable();
            wishes.dedup();
            meter.afford(work)
        };
        let (mut seen, mut ranges) = (vec![0; width], Vec::new());
        for (place, state) in states.chunks(width).enumerate() {
            seen.copy_from_slice(state);
            ranges.clear();
            ranges.extend(
                self.view
                    .permissive
                    .iter()
                    .filter(|(at, range)| range.contains(&state[*at])),
            );
            ranges
                .iter()
                .for_each(|(at, range)| seen[*at] = *range.start());
            loop {
                if owners.len() == BATCH {
                    ask(&mut observations, &mut owners)?;
                }
                self.observe(program, &seen, &mut observations)?;
                owners.push(place);
                // The ranges count like an odometer.
                let Some(next) = ranges
                    .iter()
                    .position(|(at, range)| seen[*at] < *range.end())
                else {
                    break;
                };
                seen[ranges[next].0] += 1;
                ranges[..next]
                    .iter()
                    .for_each(|(at, range)| seen[*at] = *range.start());
            }
        }
        ask(&mut observations, &mut owners)?;
        match wishes
            .iter()
            .find(|(_, action)| action.index() >= program.actions().len())
        {
            Some((_, action)) => Err(Halt::Fault(format!(
                "the policy chose action {}, which {} lacks",
                action.0, program.name
            ))),
            None => Ok((wishes, work)),
        }
    }

    fn observe(
        &self,
        program: &Program,
        state: &[i32],
        observations: &mut Vec<f32>,
    ) -> Result<(), EnvError> {
        let start = observations.len();
        observations.extend(state.iter().map(|&value| value as f32));
        for (at, remap) in &self.view.remap {
            let missing = || {
                EnvError(format!(
                    "`remap` has no entry for {}={}",
                    program.variables[*at].name, state[*at]
                ))
            };
            observations[start + at] = match remap {
                Remap::List(list) => *list.get(state[*at] as usize).ok_or_else(missing)? as f32,
                Remap::Formula(formula) => program.value(formula, state)? as f32,
            };
        }
        Ok(())
    }
}
