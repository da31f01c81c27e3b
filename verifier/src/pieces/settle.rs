//! Closing pieces for good, by *terminals*: comparison systems that bound their runs from some period on.

use soundwood_kernel::arithmetic::Interval;
use soundwood_kernel::rules::pieces::{self, Piece};
use soundwood_kernel::{Failure, Problem};

use super::follow::Move;
use super::plan::Plan;
use super::refine::Tracked;
use super::{Harvest, Pieces};
use crate::picture::Canvas;
use crate::small_gain::{self, Enclosed, Tuner};
use crate::strategy::Stop;
use crate::{Meter, Reason};

/// Tuning terminals gets one part in so many beside following pieces, and a piece tries so many of them.
const TUNING_DIVISOR: u64 = 2;
const TERMINALS: usize = 3;

pub struct Terminal {
    pub record: small_gain::Record,
    enclosed: Enclosed,
}

impl Terminal {
    pub fn new<'a>(
        problem: &'a Problem<'a>,
        record: small_gain::Record,
        meter: &mut Meter,
    ) -> Result<Self, Stop> {
        let enclosed = record.enclose(problem, meter)?;
        Ok(Self { record, enclosed })
    }

    /// Whether a piece is near enough to be worth a try.
    pub fn is_about(&self, piece: &Piece) -> bool {
        let mut spans = self.record.place.spans.iter().zip(&piece.state().hull);
        spans.all(|(&[middle, radius], range)| {
            (*range - Interval::point(middle)).magnitude() <= radius
        })
    }

    /// Closes the piece if it can. Adds to `effort`.
    pub fn settle(
        &self,
        (problem, proof): (&Problem, &pieces::Pieces),
        piece: &mut Piece,
        canvas: &mut Canvas,
        effort: &mut u64,
    ) -> Result<(), Failure> {
        let front = proof.front(piece).ok_or(Failure::Misapplied)?;
        *effort += 1000 * small_gain::work(problem, &front, &self.record.system);
        proof.settle(piece, &self.enclosed.region(), &self.record.system, canvas)
    }
}

impl<'a> Pieces<'a> {
    /// Pieces that are moved by comparison systems. Given one that bounds the runs `at_rest`, they may be settled by such.
    pub fn comparing(
        tuner: Tuner<'a>,
        at_rest: Option<small_gain::Record>,
        meter: &mut Meter,
    ) -> Result<Option<Self>, Reason> {
        let (context, problem) = (tuner.context, tuner.context.problem);
        let plan = Plan::new(problem, &context.survey.scales);
        let plan = plan.map(|plan| plan.comparing(problem, &tuner.local.centre, &tuner.forward));
        let mut pieces = plan.and_then(|plan| Self::planned(context, plan));
        if let Some((pieces, record)) = pieces.as_mut().zip(at_rest) {
            pieces.tuner = Some((tuner, 0));
            pieces.adopt(record, meter)?;
        }
        Ok(pieces)
    }

    fn adopt(&mut self, record: small_gain::Record, meter: &mut Meter) -> Result<(), Reason> {
        match Terminal::new(self.problem, record, meter) {
            Err(Stop::Limit(reason)) => return Err(reason),
            terminal => self.terminals.extend(terminal.ok()),
        }
        Ok(())
    }

    /// Seeks a terminal for the piece that has come furthest, unless that has had its share of the work.
    pub(super) fn tune(&mut self, meter: &mut Meter) -> Result<(), Reason> {
        let is_due = |tuner: &&mut (_, u64)| TUNING_DIVISOR * tuner.1 <= self.total.effort / 1000;
        let furthest = self
            .waiting
            .iter_mut()
            .max_by_key(|tracked| tracked.piece.period());
        let Some(((tuner, spent), tracked)) = self.tuner.as_mut().filter(is_due).zip(furthest)
        else {
            return Ok(());
        };
        let (before, front) = (meter.work(), self.proof.front(&tracked.piece));
        let record = front
            .map(|front| tuner.tune(&front, meter))
            .transpose()?
            .flatten();
        *spent += meter.work() - before;
        record.map_or(Ok(()), |record| {
            self.waiting
                .iter_mut()
                .for_each(|tracked| tracked.notes.next_try = 0);
            self.adopt(record, meter)
        })
    }

    /// Closes a piece by one of the latest terminals, if it is time for a try. Returns whether it did.
    pub(super) fn settle(&self, tracked: &mut Tracked, harvest: &mut Harvest) -> bool {
        let Tracked {
            piece,
            script,
            notes,
        } = tracked;
        if self.terminals.is_empty() || piece.period() < notes.next_try.max(1) {
            return false;
        }
        notes.next_try = piece.period() + piece.period() / 4 + 4;
        let near = self
            .terminals
            .iter()
            .enumerate()
            .rev()
            .filter(|terminal| terminal.1.is_about(piece));
        for (index, terminal) in Vec::from_iter(near.take(TERMINALS)) {
            let (canvas, effort) = (&mut harvest.canvas, &mut harvest.effort);
            if terminal
                .settle((self.problem, &self.proof), piece, canvas, effort)
                .is_ok()
            {
                script.push(&Move::Settle(index));
                self.finish(tracked, harvest);
                return true;
            }
        }
        false
    }
}
