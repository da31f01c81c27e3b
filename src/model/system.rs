//! A system with its properties, and its verdicts under the user's names.

use std::time::Instant;

use soundwood_envs::{Builtin, Horizon, Property, Range, System, World};
use soundwood_trees::Tree;
use soundwood_verifier::{
    self as verifier, Blocked, Bounds, Budget, Options, Outcome, Proof, Reason, Unknown, Verdict,
};

use super::advice::{self, Case};
use super::attempt::Attempt;
use super::{Evidence, sentence};
use crate::Error;
use crate::error::Fault;
use crate::results::{
    Advice, BlockedBy, Counterexample, Cover, FailingRun, Finding, PropertyResult, Standing,
    Statistics, Values,
};
use crate::words::percent;

/// Each of the two measures of a property that is not proved gets so many times the work of its verdict, but from 40 ms
/// to a tenth of a second.
const MEASURING_FACTOR: u64 = 5;
const MEASURING_WORK: [u64; 2] = [40_000, 100_000];
/// Under a budget of work, each takes at most this fraction of it.
const MEASURING_DIVISOR: u64 = 20;
/// After a refutation, the proof ends once it has this much of the share that the samples show to hold.
const NEARLY_ALL: f64 = 0.99;

#[derive(Clone, Debug)]
pub struct SystemModel {
    pub system: System,
    /// The starts of each state variable, where the system gives it any.
    pub reset: Vec<Option<Range>>,
    /// The built-in that this is, and its own task.
    pub builtin: Option<(Builtin, Property)>,
    pub has_reward: bool,
    pub properties: Vec<Property>,
}

impl SystemModel {
    /// The system, if it has all that an episode needs: actions or controls, a reward and a reset.
    pub(super) fn world(&self) -> Result<&dyn World, Error> {
        if !self.system.spec.takes_policy() {
            return Err(Fault::NoActions.into());
        }
        if !self.has_reward {
            return Err(Fault::NoReward.into());
        }
        self.check_reset()?;
        Ok(&self.system)
    }

    pub(super) fn check_reset(&self) -> Result<(), Error> {
        match self.reset.iter().position(Option::is_none) {
            Some(i) => Err(Error::from(Fault::NoReset(self.system.state[i].clone()))),
            None => Ok(()),
        }
    }

    /// Decides `property`, whose conditions must be on this system's tape.
    pub fn verify(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        options: &Options,
    ) -> (PropertyResult, Evidence) {
        let attempt = Attempt::begin(&property.name, property.time, &options.budget);
        let outcome = verifier::verify(&self.system, policy, property, options);
        self.named(attempt, property, policy, outcome)
    }

    /// The result of a proof about `tree` that was made earlier, in so many seconds.
    pub(crate) fn recall(
        &self,
        property: &Property,
        tree: Option<&Tree>,
        (outcome, seconds): (Outcome, f64),
        budget: &Budget,
    ) -> (PropertyResult, Evidence) {
        let attempt = Attempt::begin(&property.name, property.time, budget);
        let (result, evidence) = self.named(attempt, property, tree, outcome);
        (PropertyResult { seconds, ..result }, evidence)
    }

    /// An outcome under the user's names.
    pub(super) fn named(
        &self,
        attempt: Attempt,
        property: &Property,
        policy: Option<&Tree>,
        outcome: Outcome,
    ) -> (PropertyResult, Evidence) {
        let claim = sentence::claim(&self.system, property);
        let (mut sentence, verdict, finding) = match outcome.verdict {
            Verdict::Proved(proof) => (
                format!("From {claim}.{}", sentence::shown(property, &proof)),
                Verdict::Proved(()),
                self.proof(property, proof),
            ),
            Verdict::Refuted(run) => {
                let run = self.failing_run(&run, policy);
                (
                    format!(
                        "It is false that from {claim}. {}.",
                        sentence::failure(&run)
                    ),
                    Verdict::Refuted(Some(Counterexample::Run(run))),
                    Finding::Refutation,
                )
            }
            Verdict::Unknown(Unknown {
                reason,
                proved_share,
                period,
                blocked_by,
            }) => {
                let blocked_by = blocked_by.map(|blocked| self.blocked_by(property, blocked));
                (
                    format!(
                        "It is open whether from {claim}. {}",
                        sentence::progress(proved_share, period, blocked_by.as_ref())
                    ),
                    Verdict::Unknown(reason),
                    Finding::Progress {
                        proved_share,
                        period,
                        blocked_by,
                    },
                )
            }
        };
        sentence += &sentence::meaning(&self.system, property);
        let case = Case::System {
            property,
            has_tree: policy.is_some_and(|tree| tree.leaves() > 1),
        };
        let result = PropertyResult {
            work: outcome.work,
            ..attempt.end(verdict, finding, sentence, case)
        };
        let Outcome {
            picture,
            certificate,
            ..
        } = outcome;
        (
            result,
            Evidence {
                picture,
                certificate,
            },
        )
    }

    /// Adds to a result that is no proof how often the property fails, for how many starts it is proved, and what helps.
    /// With `may_repair`, the tree was distilled just now, and not repaired.
    pub(crate) fn measure(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        options: &Options,
        may_repair: bool,
        result: &mut PropertyResult,
    ) {
        if result.verdict == Standing::Proved {
            return;
        }
        let (start, budget) = (Instant::now(), &options.budget);
        let [least, most] = MEASURING_WORK;
        let work = (MEASURING_FACTOR * result.work).clamp(least, most);
        let work = budget
            .work
            .map_or(work, |all| work.min(all / MEASURING_DIVISOR));
        let sampled = verifier::sample(&self.system, policy, property, work);
        let proved_share = result.proved_share().unwrap_or_else(|| {
            let budget = Budget {
                work: Some(work),
                ..budget.clone()
            };
            let enough = NEARLY_ALL * (1.0 - sampled.interval[1]);
            let share = verifier::proved_share(&self.system, policy, property, &budget, enough);
            result.sentence += &format!(" It is proved for {} of the starts.", percent(share));
            share
        });
        result.sentence += &format!(" {}", sentence::statistics(property, &sampled));
        if result.reason == Some(Reason::Undefined) {
            result.sentence += &self.undefined(property, policy);
        }
        if result.reason.is_some() && sampled.failures > 0 {
            let failing = self.failing_starts(property, policy).next();
            result.advice.extend(failing.as_ref().map(advice::replay));
        }
        if result.reason.is_some() && options.method.is_some() {
            // Any other reason only tells of that one method's reach.
            (result.advice).retain(|advice| {
                !matches!(advice, Advice::FewerVariables | Advice::Simplify { .. })
            });
            result.advice.insert(0, Advice::AnyMethod);
        }
        if result.reason.is_some() && budget.work.is_none() {
            let proved = self.weaker(property, policy, options);
            if !proved.is_empty() {
                result.advice.insert(0, Advice::Weaken { proved });
            }
        }
        result.advice.extend(may_repair.then_some(Advice::Repair));

        result.statistics = Some(Statistics {
            proved_share,
            sampled,
        });
        result.seconds += start.elapsed().as_secs_f64();
    }

    fn proof(&self, property: &Property, proof: Proof) -> Finding {
        let finite = |bounds: &Bounds| bounds.iter().all(|end| end.is_finite());
        let bounds = self.system.state.iter().zip(proof.bounds.iter().copied());
        let bounds =
            bounds.filter_map(|(name, bounds)| Some((name.clone(), bounds.filter(finite)?)));
        Finding::Proof {
            steps: proof.steps,
            bounds: bounds.collect(),
            bounds_cover: Some(Cover {
                from: property.after,
                to: Some(property.horizon.end()).filter(|_| property.horizon != Horizon::Forever),
                until_goal: property.eventually.is_some(),
            }),
            method: proof.method,
            pieces: proof.pieces,
        }
    }

    fn blocked_by(&self, property: &Property, blocked: Blocked) -> BlockedBy {
        let condition = blocked
            .clause
            .and_then(|clause| super::condition(property, clause));
        BlockedBy {
            condition: condition.map(|condition| condition.text.clone()),
            key: blocked.clause,
            period: blocked.period,
            variable: blocked.variable.map(|i| self.system.state[i].clone()),
        }
    }

    fn failing_run(&self, run: &verifier::Counterexample, policy: Option<&Tree>) -> FailingRun {
        fn values<'a>(names: impl IntoIterator<Item = &'a String>, values: &[f64]) -> Values {
            names
                .into_iter()
                .cloned()
                .zip(values.iter().copied())
                .collect()
        }
        let System {
            spec,
            state,
            unknowns,
            disturbances,
            ..
        } = &self.system;
        let actions = run.actions.iter().filter_map(|action| {
            policy
                .map_or(&spec.actions[..], Tree::actions)
                .get(action.index())
        });
        FailingRun {
            initial: values(state, &run.initial),
            constants: values(unknowns.iter().map(|(name, _)| name), &run.unknowns),
            violated: run.violated,
            period: run.period,
            elapsed: run.elapsed,
            actions: actions.cloned().collect(),
            parts: (run.parts > 1).then_some(run.parts),
            noise: run
                .noise
                .iter()
                .map(|row| values(&spec.features, row))
                .collect(),
            disturbances: (run.disturbances.iter())
                .map(|row| values(disturbances.iter().map(|(name, _)| name), row))
                .collect(),
        }
    }
}
