//! A system with its properties, and its verdicts under the user's names.

use std::time::Instant;

use soundwood_envs::{Builtin, Property, Range, System, World};
use soundwood_trees::Tree;
use soundwood_verifier::{self as verifier, Bounds, Budget, Options, Picture, Verdict};

use super::sentence::{sentence, statistics_sentence};
use crate::Error;
use crate::results::{Counterexample, Finding, PropertyResult, Statistics, Values};

/// The work for each of the two measures of a property that is not proved: a tenth of a second.
const MEASURING_WORK: u64 = 100_000;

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
    pub(super) fn world(&self) -> Result<&dyn World, Error> {
        if self.system.spec.actions.is_empty() {
            return Err(Error::invalid(
                "the system has no `actions`, so there is nothing to learn",
            ));
        }
        if !self.has_reward {
            return Err(Error::invalid(
                "learning needs a `reward` under `[system]`; or give a `policy`",
            ));
        }
        self.check_reset()?;
        Ok(&self.system)
    }

    pub(super) fn check_reset(&self) -> Result<(), Error> {
        match self.reset.iter().position(Option::is_none) {
            Some(i) => Err(Error::Invalid(format!(
                "episodes need a start for `{}`: give it a range under `[system] reset`",
                self.system.state[i]
            ))),
            None => Ok(()),
        }
    }

    /// Decides `property`, whose conditions must be on this system's tape.
    pub fn verify(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        options: &Options,
    ) -> (PropertyResult, Picture) {
        let start = Instant::now();
        let outcome = verifier::verify(&self.system, policy, property, options);
        let seconds = start.elapsed().as_secs_f64();
        let finding = self.named(outcome.verdict);
        let result = PropertyResult {
            name: property.name.clone(),
            sentence: sentence(&self.system, property, &finding),
            finding,
            time: property.time,
            seconds,
            work: outcome.work,
            statistics: None,
        };
        (result, outcome.picture)
    }

    /// Adds to a result that is no proof how often the property fails, and for how many starts it is proved.
    pub fn measure(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        budget: &Budget,
        result: &mut PropertyResult,
    ) {
        let start = Instant::now();
        // A checkpoint or a cell spends less on this, as on everything.
        let work = budget
            .work
            .map_or(MEASURING_WORK, |work| (work / 20).min(MEASURING_WORK));
        let sample = || verifier::sample(&self.system, policy, property, work);
        let (proved_share, sampled) = match result.finding {
            Finding::Unknown { proved_share, .. } => (proved_share, sample()),
            Finding::Refuted { .. } => {
                let (sampled, budget) = (
                    sample(),
                    Budget {
                        work: Some(work),
                        ..budget.clone()
                    },
                );
                let enough = NEARLY_ALL * (1.0 - sampled.interval[1]);
                (
                    verifier::proved_share(&self.system, policy, property, &budget, enough),
                    sampled,
                )
            }
            _ => return,
        };
        let statistics = Statistics {
            proved_share,
            sampled,
        };
        result.sentence += &statistics_sentence(property, &result.finding, &statistics);
        (result.statistics, result.seconds) = (
            Some(statistics),
            result.seconds + start.elapsed().as_secs_f64(),
        );
    }

    fn named(&self, verdict: Verdict) -> Finding {
        match verdict {
            Verdict::Proved(proof) => {
                let finite = |bounds: &Bounds| bounds.iter().all(|end| end.is_finite());
                let bounds = self.system.state.iter().zip(proof.bounds);
                Finding::Proved {
                    steps: proof.steps,
                    bounds: bounds
                        .filter_map(|(name, b)| Some((name.clone(), b.filter(finite)?)))
                        .collect(),
                    method: proof.method,
                    pieces: proof.pieces,
                }
            }
            Verdict::Refuted(run) => Finding::Refuted {
                counterexample: self.counterexample(&run),
            },
            Verdict::Unknown(unknown) => Finding::Unknown {
                reason: unknown.reason,
                proved_share: unknown.proved_share,
                period: unknown.period,
            },
        }
    }

    fn counterexample(&self, run: &verifier::Counterexample) -> Counterexample {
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
        let actions = run
            .actions
            .iter()
            .filter_map(|action| spec.actions.get(action.index()));
        Counterexample {
            initial: values(state, &run.initial),
            constants: values(unknowns.iter().map(|(name, _)| name), &run.unknowns),
            violated: run.violated,
            period: run.period,
            elapsed: run.elapsed,
            actions: actions.cloned().collect(),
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
