//! The one way from any kind of proof's verdict to a [`PropertyResult`].

use std::time::Instant;

use soundwood_envs::{EnvError, Time};
use soundwood_verifier::{Budget, Meter, Reason, Verdict};

use super::advice::{Case, advice};
use crate::Error;
use crate::error::Place;
use crate::results::{Counterexample, Finding, PropertyResult, Standing};

/// A verdict whose evidence has the user's names.
pub(super) type Named = Verdict<(), Option<Counterexample>, Reason>;

/// The work on one property.
pub(super) struct Attempt<'a> {
    name: &'a str,
    time: Time,
    budget: &'a Budget,
    start: Instant,
    pub meter: Meter,
}

impl<'a> Attempt<'a> {
    pub fn begin(name: &'a str, time: Time, budget: &'a Budget) -> Self {
        Self {
            name,
            time,
            budget,
            start: Instant::now(),
            meter: Meter::start(budget),
        }
    }

    /// The error of a model or a claim that turned out to make no sense.
    pub fn fault(&self, cause: String) -> Error {
        Error::placed(Place::Property(self.name.to_owned()), EnvError(cause))
    }

    /// `sentence` says what was shown. An unknown verdict gets the advice for `case`.
    pub fn end(
        self,
        verdict: Named,
        finding: Finding,
        sentence: String,
        case: Case,
    ) -> PropertyResult {
        let (verdict, reason, counterexample) = match verdict {
            Verdict::Proved(()) if case.is_query() => (Standing::Computed, None, None),
            Verdict::Proved(()) => (Standing::Proved, None, None),
            Verdict::Refuted(counterexample) => (Standing::Refuted, None, counterexample),
            Verdict::Unknown(reason) => (Standing::Unknown, Some(reason), None),
        };
        let advice = reason.map(|reason| advice(reason, case, &finding, self.budget));
        PropertyResult {
            name: self.name.to_owned(),
            verdict,
            reason,
            finding,
            counterexample,
            time: self.time,
            seconds: self.start.elapsed().as_secs_f64(),
            work: self.meter.work(),
            statistics: None,
            largest: None,
            certificate: None,
            sentence,
            advice: advice.into_iter().collect(),
            limits: reason.map(|_| self.budget.into()),
            digest: None,
        }
    }
}
