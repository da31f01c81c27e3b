//! Simulated episodes of a PRISM model. They are statistics, never a proof.

use std::time::Instant;

use rayon::prelude::*;
use soundwood_agents::TEST_SEED;
use soundwood_envs::prism::{Measure, PrismEnv};
use soundwood_envs::{Action, Env, EnvError, Policy, ResetOptions};

use super::MarkovModel;
use crate::results::EvalResult;
use crate::{Control, Error, Event, FORMAT};

/// Episodes between two looks at the interrupt.
const ROUND: u64 = 4096;

fn act(policy: Option<&dyn Policy>, env: &PrismEnv) -> Action {
    policy.map_or(Action(0), |policy| policy.act(env.observation()))
}

impl MarkovModel {
    /// An episode fails if its path counts against some threshold on a probability: it satisfies the formula of a
    /// `P<=p`, or breaks that of a `P>=p`.
    pub(crate) fn evaluate(
        &self,
        policy: Option<&dyn Policy>,
        episodes: u64,
        seed: u64,
        control: &Control,
    ) -> Result<EvalResult, Error> {
        let (start, first) = (Instant::now(), TEST_SEED.wrapping_add(seed << 32));
        let (mut total, mut worst, mut failures) = (0.0, f64::INFINITY, 0);
        control.begin("evaluating", Some(episodes));
        for done in (0..episodes).step_by(ROUND as usize) {
            control.check()?;
            control.tell(Event::Reached(done));
            let round = (done..episodes.min(done + ROUND)).into_par_iter();
            let round: Vec<_> = round
                .map_init(
                    || self.world.env(),
                    |env, at| self.episode(env, policy, first.wrapping_add(at)),
                )
                .collect();
            for episode in round {
                let (earned, failed) = episode?;
                (total, worst, failures) = (
                    total + earned,
                    worst.min(earned),
                    failures + u64::from(failed),
                );
            }
        }
        Ok(EvalResult {
            format: FORMAT,
            mean_return: total / episodes as f64,
            worst_return: worst,
            episodes,
            failures,
            seconds: start.elapsed().as_secs_f64(),
        })
    }

    fn episode(
        &self,
        env: &mut PrismEnv,
        policy: Option<&dyn Policy>,
        seed: u64,
    ) -> Result<(f64, bool), EnvError> {
        env.reset(Some(seed), &ResetOptions::new())?;
        let queries = self.properties.iter().map(|property| &property.query);
        let mut open: Vec<_> = queries
            .filter_map(|query| Some((&query.measure, query.threshold.as_ref()?.is_lower_limit())))
            .collect();
        let (mut earned, mut failed, mut is_over) = (0.0, false, false);
        for step in 0.. {
            let holds = |condition| env.stepper().satisfies(condition);
            for (measure, wanted) in std::mem::take(&mut open) {
                let outcome = match measure {
                    Measure::Next(goal) => (step == 1).then(|| holds(goal)).transpose()?,
                    Measure::Until { goal, negated, .. } if holds(goal)? => Some(!negated),
                    Measure::Until {
                        stay,
                        steps,
                        negated,
                        ..
                    } => (is_over || *steps == Some(step) || !holds(stay)?).then_some(*negated),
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
        const MAX_STEPS: u64 = 1_000_000;
        let mut env = self.world.env();
        if steps.unwrap_or(env.spec().max_steps) > MAX_STEPS {
            return Err(Error::Invalid(format!(
                "a trajectory has at most {MAX_STEPS} steps: give fewer with `--steps`"
            )));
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
