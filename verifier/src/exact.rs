//! Rates that depend on the action alone. The kernel's rule makes no choice, so this only counts its work.

use soundwood_kernel::rules::counterexample::Counterexample;
use soundwood_kernel::rules::exact::{self, Outcome};
use soundwood_kernel::{Failure, Lemma, Problem};

use crate::certificate::{Derivation, Witness};
use crate::picture::Canvas;
use crate::strategy::{Context, Finding, Stop, Strategy};
use crate::{Meter, Reason};

pub struct Exact<'a> {
    rule: exact::Exact<'a>,
    canvas: Canvas,
}

impl<'a> Exact<'a> {
    pub fn new(context: &Context<'a>) -> Option<Self> {
        Some(Self {
            rule: exact::Exact::new(context.problem)?,
            canvas: context.canvas.blank(),
        })
    }
}

/// Takes the next set through a period. Making a face is about a unit of work.
fn step(
    rule: &mut exact::Exact,
    canvas: &mut Canvas,
    meter: &mut Meter,
) -> Result<Outcome, Reason> {
    let outcome = rule.step(canvas);
    if let Outcome::Followed(faces) = outcome {
        meter.spend(10 + faces as u64)?;
        meter.hold(rule.bytes())?;
    }
    Ok(outcome)
}

impl Strategy for Exact<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work;
        while meter.work() < until {
            return Ok(match step(&mut self.rule, &mut self.canvas, meter)? {
                Outcome::Followed(_) => continue,
                Outcome::Proved(lemma) => {
                    Finding::Proved(lemma, self.canvas.clone(), Some(Derivation::Exact))
                }
                Outcome::Refuted(Some(run)) => Finding::Refuted(run, Witness::Exact),
                Outcome::Refuted(None) => Finding::GaveUp(Reason::Unconfirmed),
                Outcome::Inexact => Finding::GaveUp(Reason::NoInvariant),
            });
        }
        Ok(Finding::Pending)
    }
}

pub fn replay<'a>(
    problem: &'a Problem<'a>,
    canvas: &mut Canvas,
    meter: &mut Meter,
) -> Result<Result<Lemma, Counterexample>, Stop> {
    let mut rule = exact::Exact::new(problem).ok_or(Failure::Misapplied)?;
    loop {
        match step(&mut rule, canvas, meter)? {
            Outcome::Followed(_) => {}
            Outcome::Proved(lemma) => return Ok(Ok(lemma)),
            Outcome::Refuted(Some(run)) => return Ok(Err(run)),
            Outcome::Refuted(None) | Outcome::Inexact => return Err(Failure::Coarse.into()),
        }
    }
}
