//! The largest factor by which a claim's ranges can grow: a bisection in which each step is a verdict of its own.
//!
//! Ranges are nested, so a proof covers every smaller factor and a counterexample every larger one. Factors near the truth
//! cost most, and some can never be decided. So each gets little work at first, and the search steps around one that stays unknown.

use std::time::Instant;

use soundwood_envs::Property;
use soundwood_trees::Tree;
use soundwood_verifier::{self as verifier, Budget, Meter, Options, Reason, Verdict};

use super::SystemModel;
use super::scaled::Claim;
use crate::results::{Bracket, Obstacle, Ranges};
use crate::words::rounded;

/// The search ends once `refuted` is at most this many times `proved`.
const CLOSED: f64 = 1.01;
/// How near it comes to an unknown factor, so that one which is the truth itself still leaves a closed bracket.
const BESIDE_UNKNOWN: f64 = 1.004;
const DIGITS: usize = 4;
/// While one side is open, the factor moves by this ratio, as far as [`MAX_FACTOR`] or its inverse.
const GROWTH: f64 = 4.0;
const MAX_FACTOR: f64 = 1e6;
/// The work for each factor in the first round is a tenth of a second. Each further round has [`MORE_WORK`] times more.
const FIRST_WORK: u64 = 100_000;
const MORE_WORK: u64 = 8;

/// What is known of the factors.
#[derive(Default)]
struct Known {
    proved: Option<f64>,
    refuted: Option<f64>,
    /// Those between the two that stayed unknown in this round.
    open: Vec<(f64, Reason)>,
}

impl Known {
    fn is_closed(&self) -> bool {
        self.refuted
            .is_some_and(|refuted| refuted <= CLOSED * self.proved.unwrap_or(0.0))
    }

    fn next(&self) -> Option<f64> {
        let open = self.open.iter().map(|&(factor, _)| factor);
        let (first, last) = (open.clone().reduce(f64::min), open.reduce(f64::max));
        match first {
            _ if self.is_closed() => None,
            None => between(self.proved, self.refuted, CLOSED),
            Some(_) => between(self.proved, first, BESIDE_UNKNOWN)
                .or_else(|| between(last, self.refuted, BESIDE_UNKNOWN)),
        }
    }

    fn learn(&mut self, factor: f64, verdict: &Verdict) {
        match verdict {
            Verdict::Proved(_) => self.proved = Some(factor),
            Verdict::Refuted(_) => self.refuted = Some(factor),
            Verdict::Unknown(unknown) => self.open.push((factor, unknown.reason)),
        }
        let (proved, refuted) = (self.proved, self.refuted);
        self.open.retain(|&(open, _)| {
            proved.is_none_or(|low| low < open) && refuted.is_none_or(|high| open < high)
        });
    }
}

/// The factor to try between two that were tried, unless they are within the ratio `near`.
fn between(low: Option<f64>, high: Option<f64>, near: f64) -> Option<f64> {
    let next = match (low, high) {
        (None, None) => 1.0,
        (None, Some(high)) => return (high > 0.0).then_some(0.0),
        (Some(0.0), None) => 1.0,
        (Some(low), None) => low * GROWTH,
        (Some(0.0), Some(high)) => high / GROWTH,
        (Some(low), Some(high)) => (high > near * low).then(|| (low * high).sqrt())?,
    };
    (1.0 / MAX_FACTOR..=MAX_FACTOR)
        .contains(&next)
        .then(|| rounded(next, DIGITS))
}

impl SystemModel {
    /// The options' budget is for the whole search.
    pub(crate) fn largest(
        &self,
        property: &Property,
        policy: Option<&Tree>,
        of: Ranges,
        options: &Options,
    ) -> Bracket {
        let (claim, budget) = (Claim::new(&self.system, property), &options.budget);
        let (start, mut meter) = (Instant::now(), Meter::start(budget));
        let (mut known, mut attempts, mut work) = (Known::default(), 0, FIRST_WORK);
        let stopped_by = loop {
            if !claim.has(of) {
                break Some(Obstacle::NoRanges);
            }
            if known.is_closed() {
                break None;
            }
            if let Err(reason) = meter.afford(0) {
                break Some(Obstacle::Unknown { reason });
            }
            let Some(factor) = known.next() else {
                match known.open.last() {
                    None => break Some(Obstacle::EndOfScale),
                    Some(_) if known.open.iter().any(|open| open.1 == Reason::WorkLimit) => {}
                    Some(&(_, reason)) => break Some(Obstacle::Unknown { reason }),
                }
                known.open.clear();
                work = work.saturating_mul(MORE_WORK);
                continue;
            };
            let Some(Claim { system, property }) = claim.clone().scaled(of, factor) else {
                break Some(Obstacle::TooManyDigits);
            };
            let options = Options {
                budget: Budget {
                    time: budget.time.map(|time| time.saturating_sub(start.elapsed())),
                    work: Some(budget.work.map_or(work, |all| work.min(all - meter.work()))),
                    ..budget.clone()
                },
                method: options.method,
                ..Options::default()
            };
            let outcome = verifier::verify(&system, policy, &property, &options);
            known.learn(factor, &outcome.verdict);
            attempts += 1;
            _ = meter.spend(outcome.work);
        };
        Bracket {
            of,
            proved: known.proved,
            refuted: known.refuted,
            stopped_by,
            attempts,
            work: meter.work(),
            seconds: start.elapsed().as_secs_f64(),
        }
    }
}
