//! One thread's task: following a piece, and those that come from it, depth first.

use soundwood_kernel::Failure;
use soundwood_kernel::arithmetic::Vector;
use soundwood_kernel::rules::pieces::Progress;

use super::crossings::Crossing;
use super::follow::{Follower, Move};
use super::refine::{Review, Tracked, error};
use super::slices::Remedy;
use super::{Harvest, Pieces, SUSPECTS};
use crate::Meter;
use crate::strategy::Obstacle;

/// The nanoseconds that a retry takes to set up.
const RETRY_EFFORT: u64 = 3000;

struct Task<'t, 'a> {
    search: &'t Pieces<'a>,
    follower: &'t mut Follower<'a>,
    meter: &'t Meter,
    may_rehearse: bool,
    stack: Vec<Box<Tracked>>,
    harvest: Harvest,
}

impl<'a> Pieces<'a> {
    /// Works for about `effort`. Returns the pieces that are left.
    pub(super) fn follow(
        &self,
        follower: &mut Follower<'a>,
        (piece, may_rehearse): (Box<Tracked>, bool),
        effort: u64,
        meter: &Meter,
    ) -> (Harvest, Vec<Box<Tracked>>) {
        let mut task = Task {
            search: self,
            follower,
            meter,
            may_rehearse,
            stack: vec![piece],
            harvest: Harvest::new(self.total.canvas.blank()),
        };
        for count in 1u32.. {
            if task.harvest.effort >= effort || (count % 64 == 0 && meter.check().is_err()) {
                break;
            }
            let Some(mut tracked) = task.stack.pop() else {
                break;
            };
            if !self.settle(&mut tracked, &mut task.harvest) {
                task.advance(tracked);
                task.harvest.effort += std::mem::take(&mut task.follower.effort);
            }
        }
        (task.harvest, task.stack)
    }
}

impl Task<'_, '_> {
    /// Makes a piece's next move, and stacks what is to be followed after it.
    fn advance(&mut self, mut tracked: Box<Tracked>) {
        let plan = &self.search.plan;
        let (first, before) = (tracked.piece.period(), error(&tracked.piece, plan));
        let slicing = tracked.notes.slicing.take();
        let (result, remedy) = match slicing {
            Some(_) => self.cross(&mut tracked),
            None => (self.period(&mut tracked), Remedy::ThinnerSlices),
        };
        let Tracked { piece, notes, .. } = &mut *tracked;
        notes.shown = notes.shown.max(piece.period());
        let (met, now) = (self.follower.crossing, error(piece, plan));
        let direction = slicing.or(met.and_then(|met| met.direction));
        if result == Ok(Progress::Closed) {
            return self.search.finish(&tracked, &mut self.harvest);
        } else if let Some(direction) = self.follower.too_wide.filter(|_| result.is_ok()) {
            notes.is_box = false;
            return self.halve(tracked, direction);
        } else if remedy == Remedy::None {
            (notes.slicings, notes.slides) = (0, true);
            return self.stack.push(tracked);
        } else if slicing.is_none() && direction.is_some() && notes.slicings > 0 {
            tracked.go_back_to(first);
            tracked.notes.slicing = direction;
            return self.stack.push(tracked);
        }
        if plan.has_switches {
            let direction = direction.filter(|_| remedy != Remedy::Earlier);
            let share = match (direction, slicing.is_some() || met.is_some()) {
                (Some(_), _) if slicing.is_some() && result.is_err() => 1.0,
                (Some(_), _) => 1.0 - before / now,
                // A guard that the error holds open only amplifies it.
                (None, true) => 0.0,
                (None, false) => self.follower.added.0 / now,
            };
            let end = piece.period();
            let crossing = |direction| Crossing {
                first,
                end,
                direction,
                remedy,
            };
            notes.crossings.note(direction.map(crossing), share);
        }
        let is_sharp = now <= plan.max_error.max(notes.allowance);
        match result {
            Ok(_) if is_sharp => {
                tracked.remember(plan);
                match tracked.too_wide(plan, self.follower.added.0) {
                    Some(direction) => self.halve(tracked, direction),
                    None => self.stack.push(tracked),
                }
            }
            Ok(_) if self.look(&mut tracked) => self.search.finish(&tracked, &mut self.harvest),
            _ => self.retry(tracked, result.err()),
        }
    }

    /// Follows a piece through one period.
    fn period(&mut self, tracked: &mut Tracked) -> Result<Progress, Failure> {
        let (
            Pieces { proof, plan, .. },
            Tracked {
                piece,
                script,
                notes,
            },
        ) = (self.search, &mut *tracked);
        let (cuts, is_new, mut course) =
            (piece.cuts(), piece.state().hull.is_empty(), notes.course);
        let mut review = Review {
            plan,
            growth: &mut notes.growth,
            before: None,
        };
        let canvas = &mut self.harvest.canvas;
        let result =
            (self.follower).follow((proof, plan), (piece, &mut course), &mut review, canvas);
        let before = review.before;
        script.push(&Move::Follow);
        if piece.cuts() > cuts || !self.follower.parted.is_empty() {
            script.keep_all();
            notes.is_box = false;
        }
        // The errors of variables that are no parameters are there from the start.
        if let Some(first) = before.filter(|_| is_new) {
            notes.allowance = notes.allowance.max(10.0 * first);
        }
        self.harvest.partings += self.follower.parted.len();
        for other in self.follower.parted.drain(..) {
            notes.weight /= 2.0;
            self.stack.push(Box::new(notes.child(other)));
        }
        notes.course.step = course.step;
        let is_sharp = error(piece, plan) <= plan.max_error.max(notes.allowance);
        let has_moved = result == Ok(Progress::Moved) && self.follower.too_wide.is_none();
        if let Some(before) = before.filter(|_| has_moved && is_sharp && !plan.is_linear) {
            let (added, degree) = self.follower.added;
            tracked.review(
                plan,
                before,
                (added, if plan.is_relaxed { 1 } else { degree }),
            );
        }
        result
    }

    /// Takes a piece across a guard, in slices.
    fn cross(&mut self, tracked: &mut Tracked) -> (Result<Progress, Failure>, Remedy) {
        let (
            Pieces { proof, plan, .. },
            Tracked {
                piece,
                script,
                notes,
            },
        ) = (self.search, tracked);
        let (piece, canvas) = ((&mut **piece, notes.course), &mut self.harvest.canvas);
        let crossed = (self.follower).cross((proof, plan), piece, notes.slicings, canvas);
        if crossed.0.is_ok() {
            script.push(&Move::Cross(notes.slicings));
        }
        crossed
    }

    /// Whether a piece that is too coarse to go on has no need to.
    fn look(
        &mut self,
        Tracked {
            piece,
            script,
            notes,
        }: &mut Tracked,
    ) -> bool {
        let (Pieces { proof, plan, .. }, cuts) = (self.search, piece.cuts());
        let canvas = &mut self.harvest.canvas;
        let is_closed = (self.follower).look((proof, plan), (piece, notes.course.grade), canvas);
        script.push(&Move::Look);
        if piece.cuts() > cuts {
            script.keep_all();
            notes.is_box = false;
        }
        is_closed
    }

    fn halve(&mut self, tracked: Box<Tracked>, direction: Vector) {
        let halves = tracked.halves(&self.search.proof, direction, &mut self.harvest.scripts);
        self.stack.extend(halves.into_iter().map(Box::new));
    }

    /// Sends back a piece that has failed, or else is too coarse.
    fn retry(&mut self, tracked: Box<Tracked>, failure: Option<Failure>) {
        let (search, harvest, piece) = (self.search, &mut self.harvest, &tracked.piece);
        let Pieces {
            proof,
            plan,
            problem,
            ..
        } = search;
        let errors = piece.state().errors.radii().iter().take(problem.carried);
        let why = failure.unwrap_or(Failure::Coarse);
        harvest.obstacle = Some(Obstacle::new(
            why,
            piece.period(),
            errors.copied(),
            &plan.scales,
        ));
        if failure.is_some() && harvest.suspects.len() < SUSPECTS {
            harvest.suspects.push(search.suspect(piece));
        }
        harvest.effort += RETRY_EFFORT;
        let retries = tracked
            .recross(proof, &mut harvest.scripts)
            .or_else(|mut tracked| {
                if tracked.wants_rehearsal(plan) && std::mem::take(&mut self.may_rehearse) {
                    let findings =
                        search.rehearse(&tracked.piece, tracked.notes.course, self.meter);
                    harvest.effort += findings.effort;
                    harvest.rehearsed += findings.effort;
                    tracked.notes.learn(&findings);
                }
                tracked.retries(proof, plan, &mut harvest.scripts)
            });
        match retries {
            Ok(retries) => self.stack.extend(retries.into_iter().map(Box::new)),
            Err(hopeless) => {
                harvest.undefined |= why == Failure::Undefined;
                harvest.abandoned.push(hopeless);
            }
        }
    }
}
