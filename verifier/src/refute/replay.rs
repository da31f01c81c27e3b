//! A trial's run in the reference simulator.

use soundwood_envs::{Action, Input, Policy, Probe, Simulator};

use super::confirm::Failing;
use super::simulate::Bench;
use super::trial::Trial;
use crate::problem::Problem;
use crate::{Clause, Counterexample};

impl Bench {
    /// The counterexample for a trial that is known to fail, having taken these actions. Where the policy cannot
    /// affect the claim, its actions are the simulator's.
    pub fn describe(
        &self,
        problem: &Problem,
        trial: &Trial,
        failing: Failing,
        actions: Vec<Action>,
    ) -> Option<Counterexample> {
        let run = self.replay(problem, trial, failing.1, Some(failing))?;
        Some(if problem.rules.has_tests() {
            Counterexample { actions, ..run }
        } else {
            run
        })
    }

    /// The trial's run in the reference simulator, if it fails at a control instant up to `latest`; or, given `until`,
    /// its run up to that failure whatever the conditions say.
    pub fn replay(
        &self,
        problem: &Problem,
        trial: &Trial,
        latest: u64,
        until: Option<Failing>,
    ) -> Option<Counterexample> {
        let system = problem.system;
        let mut simulator = Simulator::<f64>::new(&system.in_time(problem.property.time, 1));
        simulator.inputs[..trial.values.len()].copy_from_slice(&trial.values);
        let claim = problem.conditions;
        let truths = [claim.always, claim.goal, claim.at_end];
        let mut conditions = truths.map(|truth| truth.map(|id| Probe::new(system, &[id])));
        let (initial, unknowns) = trial.values.split_at(system.state.len());
        let (mut noises, mut disturbances) = self.record(problem, trial, latest + 1);
        let mut actions = Vec::new();
        let mut period = 0;
        let (violated, period, elapsed) = loop {
            let holds = |probe: &mut Option<Probe<f64>>| {
                probe
                    .as_mut()
                    .is_none_or(|probe| probe.read(&simulator.inputs)[0] != 0.0)
            };
            let ([safe, met, ends_well], last) =
                (conditions.each_mut().map(holds), period == problem.end());
            match (until, problem.conditions.goal) {
                (Some(failure), _) if period >= failure.1 + u64::from(failure.2 > 0.0) => {
                    break failure;
                }
                (Some(_), _) => {}
                _ if !safe && period >= problem.property.after => {
                    break (Clause::Always, period, 0.0);
                }
                (_, Some(_)) if last && !met => break (Clause::Eventually, period, 0.0),
                _ if last && !ends_well => break (Clause::AtEnd, period, 0.0),
                (_, goal) if last || period >= latest || (goal.is_some() && met) => return None,
                _ => {}
            }
            let mut readings = simulator.observe().to_vec();
            let noise = noises.get(period as usize).into_iter().flatten();
            readings
                .iter_mut()
                .zip(noise)
                .for_each(|(reading, noise)| *reading += noise);
            for (i, &value) in disturbances
                .get(period as usize)
                .into_iter()
                .flatten()
                .enumerate()
            {
                *simulator.input(Input::Disturbance(i)) = value;
            }
            let observation: Vec<f32> = readings.iter().map(|&reading| reading as f32).collect();
            let action = problem.tree.as_ref().map(|tree| tree.act(&observation));
            actions.extend(action);
            simulator.advance(action.unwrap_or(Action(0)).0.into());
            period += 1;
        };
        let begun = period as usize + usize::from(elapsed > 0.0);
        noises.truncate(begun);
        disturbances.truncate(begun);
        Some(Counterexample {
            initial: initial.to_vec(),
            unknowns: unknowns.to_vec(),
            violated,
            period,
            elapsed,
            actions,
            noise: noises,
            disturbances,
        })
    }
}
