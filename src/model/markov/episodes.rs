//! Simulated episodes of a PRISM model. They are statistics, never a proof.

use std::ops::Range;

use soundwood_envs::{Action, Env, Policy, ResetOptions};
use soundwood_markov::prism::{Measure, PrismEnv};

use super::MarkovModel;
use crate::error::Fault;
use crate::model::Episodes;
use crate::results::EvalResult;
use crate::{Control, Error};

/// The most rows of a trajectory, all of which are held in memory.
const MAX_STEPS: u64 = 1_000_000;

fn act(policy: Option<&dyn Policy>, env: &PrismEnv) -> Action {
    policy.map_or(Action(0), |policy| policy.act(env.observation()))
}

impl MarkovModel {
    /// An episode fails if its path counts against some threshold on a probability: it satisfies the formula of a
    /// `P<=p`, or breaks that of a `P>=p`.
    pub(in crate::model) fn evaluate(
        &self,
        policy: Option<&dyn Policy>,
        episodes: Episodes,
    ) -> Result<EvalResult, Error> {
        let batch = |env: &mut PrismEnv, seeds: Range<u64>| {
            seeds
                .map(|seed| self.episode(env, policy, seed, episodes.control))
                .collect()
        };
        episodes.sample(|| self.world.env(), batch)
    }

    fn episode(
        &self,
        env: &mut PrismEnv,
        policy: Option<&dyn Policy>,
        seed: u64,
        control: &Control,
    ) -> Result<(f64, bool), Error> {
        env.reset(Some(seed), &ResetOptions::new())?;
        let queries = self
            .properties
            .iter()
            .flatten()
            .map(|property| &property.query);
        let queries = queries.filter(|query| query.filter.is_none());
        let mut open: Vec<_> = queries
            .filter_map(|query| Some((&query.measure, query.threshold.as_ref()?.is_lower_limit())))
            .collect();
        let (mut earned, mut failed, mut is_over) = (0.0, false, false);
        for step in 0.. {
            control.check()?;
            let holds = |condition| env.stepper().satisfies(condition);
            for (measure, wanted) in std::mem::take(&mut open) {
                let outcome = match measure {
                    Measure::Next(goal) => (step == 1).then(|| holds(goal)).transpose()?,
                    Measure::Until {
                        goal,
                        negated,
                        steps,
                        ..
                    } if step >= steps.first && holds(goal)? => Some(!negated),
                    Measure::Until {
                        stay,
                        steps,
                        negated,
                        ..
                    } => (is_over || steps.last == Some(step) || !holds(stay)?).then_some(*negated),
                    _ => continue,
                };
                match outcome {
                    Some(outcome) => failed |= outcome != wanted,
                    None => open.push((measure, wanted)),
                }
            }
            if is_over {
                break;
            }
            let outcome = env.step(act(policy, env))?;
            (earned, is_over) = (
                earned + outcome.reward,
                outcome.terminated || outcome.truncated,
            );
        }
        Ok((earned, failed))
    }

    /// One episode, or exactly `steps` steps, as a header and a row for each state. `start` sets variables.
    pub fn simulate(
        &self,
        policy: Option<&dyn Policy>,
        start: &ResetOptions,
        seed: u64,
        steps: Option<u64>,
    ) -> Result<Vec<Vec<String>>, Error> {
        let mut env = self.world.env();
        if steps.unwrap_or(env.spec().max_steps) > MAX_STEPS {
            return Err(Error::from(Fault::TooManySteps(MAX_STEPS)));
        }
        env.reset(Some(seed), start)?;
        let header = ["step"]
            .into_iter()
            .chain(env.spec().features.iter().map(String::as_str))
            .chain(["action", "reward"]);
        let (mut rows, mut has_ended) = (vec![header.map(String::from).collect()], false);
        for step in 0.. {
            let mut row: Vec<String> = [step.to_string()]
                .into_iter()
                .chain(env.stepper().state().iter().map(i32::to_string))
                .collect();
            if steps.map_or(has_ended, |steps| step == steps) {
                row.resize(row.len() + 2, String::new());
                rows.push(row);
                break;
            }
            let outcome = env.step(act(policy, &env))?;
            has_ended = outcome.terminated || outcome.truncated;
            row.extend([
                env.taken().unwrap_or_default().to_owned(),
                outcome.reward.to_string(),
            ]);
            rows.push(row);
        }
        Ok(rows)
    }
}
