//! The verdict that a certificate shows.

use soundwood_envs::{Property, Time};
use soundwood_trees::Tree;
use soundwood_verifier::{self as verifier, Budget, Options, Reason, Rejection, Verdict};

use super::advice::Case;
use super::attempt::Attempt;
use super::{Model, SystemModel, sentence};
use crate::results::{Cause, Currency, Finding, PropertyResult};

impl Model {
    /// Replays a `certificate` of the property at `index`. `saved` says what its verdict was about, which only explains a rejection.
    pub(crate) fn check(
        &self,
        index: usize,
        policy: Option<&Tree>,
        certificate: Result<Vec<u8>, Cause>,
        saved: Currency,
        budget: &Budget,
    ) -> PropertyResult {
        match self.system() {
            Some(model) => {
                model.check(&model.properties[index], policy, certificate, saved, budget)
            }
            None => {
                let attempt = Attempt::begin(self.property_names()[index], Time::Stepped, budget);
                uncertified(
                    attempt,
                    "It was not checked",
                    (Reason::Uncertified, Cause::NoSystem),
                )
            }
        }
    }
}

impl SystemModel {
    fn check(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        certificate: Result<Vec<u8>, Cause>,
        saved: Currency,
        budget: &Budget,
    ) -> PropertyResult {
        let attempt = Attempt::begin(&property.name, property.time, budget);
        let options = Options {
            budget: budget.clone(),
            ..Options::default()
        };
        let replayed = certificate
            .map_err(|cause| (Reason::Uncertified, cause))
            .and_then(|bytes| {
                verifier::check(&self.system, policy, property, &bytes, &options)
                    .map_err(|rejection| explained(rejection, saved))
            });
        match replayed {
            Ok(outcome) => self.named(attempt, property, policy, outcome).0,
            Err(why) => {
                let open = format!(
                    "It is not shown whether from {}",
                    sentence::claim(&self.system, property)
                );
                uncertified(attempt, &open, why)
            }
        }
    }
}

fn explained(rejection: Rejection, saved: Currency) -> (Reason, Cause) {
    let cause = match (rejection, saved) {
        (Rejection::Limit(reason), _) => return (reason, Cause::Unfinished),
        (Rejection::NotACertificate, _) => Cause::NotACertificate,
        (Rejection::Version(_), _) => Cause::OtherVersion,
        (Rejection::Damaged, _) => Cause::Damaged,
        (Rejection::TooLarge, _) => Cause::TooLarge,
        (Rejection::Invalid(_), Currency::OtherPolicy) => Cause::OtherPolicy,
        (Rejection::Invalid(_), Currency::OtherExperiment) => Cause::OtherExperiment,
        (Rejection::Invalid(_), _) => Cause::Invalid,
    };
    (Reason::Uncertified, cause)
}

fn uncertified(attempt: Attempt, open: &str, (reason, cause): (Reason, Cause)) -> PropertyResult {
    let finding = Finding::Uncertified { cause };
    attempt.end(
        Verdict::Unknown(reason),
        finding,
        format!("{open}: {cause}."),
        Case::Uncertified,
    )
}
