//! What helps a claim that stayed unknown: the same claim is tried briefly with one change at a time.

use soundwood_envs::{Horizon, Property};
use soundwood_trees::Tree;
use soundwood_verifier::{self as verifier, Budget, Options, Verdict};

use super::SystemModel;
use super::scaled::Claim;
use crate::results::{Ranges, Weaker};

/// Each may take this many seconds of work, and at most [`SHARE`] of the time limit.
const MAX_SECONDS: f64 = 1.0;
const SHARE: f64 = 0.05;
const WORK_A_SECOND: f64 = 1e6;
/// The shorter horizon binds for a quarter as long, and at most for this many periods.
const MAX_PERIODS: u64 = 100;

impl SystemModel {
    /// The weaker claims that are proved.
    pub(super) fn weaker(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        options: &Options,
    ) -> Vec<Weaker> {
        let claim = Claim::new(&self.system, property);
        let centred = |all: &[Ranges]| {
            all.iter().any(|&of| claim.has(of)).then_some(())?;
            all.iter()
                .try_fold(claim.clone(), |claim, &of| claim.scaled(of, 0.0))
        };
        let binding = (property.horizon.end().saturating_sub(property.after) / 4).min(MAX_PERIODS);
        let periods = property.after + binding;
        // A goal is no easier to meet sooner.
        let shorter = (property.eventually.is_none() && property.at_end.is_none() && binding > 0)
            .then(|| {
                let mut claim = claim.clone();
                claim.property.horizon = Horizon::Periods(periods);
                claim
            });

        let time = options.budget.time.map(|time| time.mul_f64(SHARE));
        let seconds = time.map_or(MAX_SECONDS, |time| time.as_secs_f64().min(MAX_SECONDS));
        let options = Options {
            budget: Budget {
                time,
                work: Some((seconds * WORK_A_SECOND) as u64),
                ..options.budget.clone()
            },
            method: options.method,
            ..Options::default()
        };
        let is_proved = |claim: &Claim| {
            matches!(
                verifier::verify(&claim.system, policy, &claim.property, &options).verdict,
                Verdict::Proved(_)
            )
        };
        let all = [
            (
                Weaker::Undisturbed,
                centred(&[Ranges::Disturbances, Ranges::Noise]),
            ),
            (Weaker::FromCentre, centred(&[Ranges::Initial])),
            (Weaker::Within { periods }, shorter),
        ];
        (all.into_iter()
            .filter(|(_, claim)| claim.as_ref().is_some_and(is_proved)))
        .map(|(weaker, _)| weaker)
        .collect()
    }
}
