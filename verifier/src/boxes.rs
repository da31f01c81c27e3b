//! Maps that leave no room for rounding: first follow the boxes of starts until they repeat, and then try the safe set
//! itself as an invariant.

use serde::{Deserialize, Serialize};
use soundwood_kernel::rules::boxes;
use soundwood_kernel::{Failure, Lemma, Problem};

use crate::certificate::Derivation;
use crate::picture::Canvas;
use crate::strategy::{Context, Finding, Stop, Strategy};
use crate::{Meter, Reason};

/// Each of the two tries ends after this many boxes.
const MAX_BOXES: u64 = 100_000;

/// A part of the safe set is halved at most this often.
const MAX_HALVINGS: u64 = 40;

/// A turn is no longer than this, since the method settles what it can very quickly.
const MAX_TURN: u64 = 2_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    is_inductive: bool,
    /// In turn, the variable across which each box that fails is halved.
    halvings: Vec<usize>,
}

pub struct Boxes<'a> {
    context: &'a Context<'a>,
    rule: boxes::Boxes<'a>,
    record: Record,
    canvas: Canvas,
}

impl<'a> Boxes<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        Some(Self {
            context,
            rule: boxes::Boxes::orbit(context.problem)?,
            record: Record::default(),
            canvas: context.canvas.blank(),
        })
    }

    /// Halves the next box across its widest side.
    fn halve(&mut self) -> Option<()> {
        let (_, ranges) = self.rule.next().filter(|next| next.0 < MAX_HALVINGS)?;
        let width =
            |variable: usize| ranges[variable].width() / self.context.survey.scales[variable];
        let widest = (0..ranges.len()).max_by(|&a, &b| width(a).total_cmp(&width(b)))?;
        self.rule.halve(widest)?;
        self.record.halvings.push(widest);
        Some(())
    }
}

/// Counts the work of a step before which so many boxes `waited`.
fn spend(
    rule: &boxes::Boxes,
    waited: usize,
    problem: &Problem,
    meter: &mut Meter,
) -> Result<(), Reason> {
    let (count, waiting) = rule.counts();
    meter.spend(2 + (waiting + 1).saturating_sub(waited) as u64)?;
    meter.hold(count as usize * (48 + 16 * problem.variables.len()))
}

impl Strategy for Boxes<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (problem, until) = (self.context.problem, meter.work() + work.min(MAX_TURN));
        while meter.work() < until {
            if let Some(lemma) = self.rule.conclude() {
                return Ok(Finding::Proved(
                    lemma,
                    self.canvas.clone(),
                    Some(Derivation::Boxes(self.record.clone())),
                ));
            }
            let waited = self.rule.counts().1;
            let goes_on = self
                .rule
                .step(&mut self.canvas)
                .or_else(|| self.halve())
                .is_some();
            spend(&self.rule, waited, problem, meter)?;
            if !goes_on || self.rule.counts().0 > MAX_BOXES {
                let Some(rule) =
                    boxes::Boxes::induction(problem).filter(|_| !self.record.is_inductive)
                else {
                    return Ok(Finding::GaveUp(Reason::NoInvariant));
                };
                (self.rule, self.record.is_inductive, self.canvas) =
                    (rule, true, self.canvas.blank());
            }
        }
        Ok(Finding::Pending)
    }
}

impl Record {
    pub fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        let begin = if self.is_inductive {
            boxes::Boxes::induction
        } else {
            boxes::Boxes::orbit
        };
        let (mut rule, mut halvings) = (
            begin(problem).ok_or(Failure::Misapplied)?,
            self.halvings.iter(),
        );
        loop {
            if let Some(lemma) = rule.conclude() {
                return Ok(lemma);
            }
            let waited = rule.counts().1;
            let step = rule.step(canvas).or_else(|| rule.halve(*halvings.next()?));
            step.filter(|()| rule.counts().0 <= MAX_BOXES)
                .ok_or(Failure::Coarse)?;
            spend(&rule, waited, problem, meter)?;
        }
    }
}
