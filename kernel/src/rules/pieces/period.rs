//! Following one piece through one period: its control instant, its action, and its move, in that order.

use std::sync::Arc;

use soundwood_envs::{Action, Conditions, Moment};

use super::piece::substitute;
use super::{Frame, Piece, Pieces, Status};
use crate::arithmetic::{Ball, Interval, Vector};
use crate::problem::{Problem, Stage};
use crate::program::Program;
use crate::rules::Sketch;
use crate::rules::watch::{Arrived, arrive, truth_on};
use crate::statement::Summary;
use crate::step::{State, Workspace};
use crate::{Failure, require};

/// How much trouble a period takes.
#[derive(Clone, Copy, Debug)]
pub struct Care {
    /// A cut that was made with a coarser model is made again if that takes this share of the quantity's range off.
    pub trim: f64,
    /// Starts that are at the goal are cut off if that leaves less than this share of the piece.
    pub arrival: f64,
    /// How often an integration step may be halved in search of the goal, and into how many spans in all.
    pub goal_depth: u32,
    pub spans: u32,
}

/// What became of a piece's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// They take this action, and are yet to move.
    Decided(Action),
    /// They are at the next control instant.
    Moved,
    /// They satisfy the claim, if there are any.
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Instant,
    /// The control instant has been checked.
    Looked,
    Decided(Action),
    Over,
}

/// Unless it ends in [`Progress::Moved`] or [`Progress::Closed`], the piece can only go back.
pub struct Period<'p, 'a> {
    proof: &'p Pieces<'a>,
    pub(super) problem: &'a Problem<'a>,
    pub(super) stage: Arc<Stage>,
    pub(super) workspace: &'p mut Workspace<'a>,
    pub(super) piece: &'p mut Piece,
    pub(super) care: Care,
    pub(super) phase: Phase,
    /// Whether the stepper's first rows hold the piece's state.
    pub(super) loaded: bool,
    /// Receives the pieces that part from this one. They begin the period again.
    others: &'p mut Vec<Box<Piece>>,
    pub(super) sketch: &'p mut dyn Sketch,
}

impl<'a> Pieces<'a> {
    /// Begins a piece's next period.
    pub fn period<'p>(
        &'p self,
        piece: &'p mut Piece,
        workspace: &'p mut Workspace<'a>,
        care: Care,
        others: &'p mut Vec<Box<Piece>>,
        sketch: &'p mut dyn Sketch,
    ) -> Result<Period<'p, 'a>, Failure> {
        let (problem, terms) = (self.problem, workspace.terms());
        require(
            piece.proof == self.tag
                && workspace.problem.tag == problem.tag
                && terms.parameters == piece.runs.region.polytope.dimension()
                && [Status::Waiting, Status::At(terms)].contains(&piece.status),
            Failure::Misapplied,
        )?;
        if std::mem::replace(&mut piece.status, Status::Stuck) == Status::Waiting {
            let ranges = &problem.starts[piece.runs.start];
            piece.state = State::new(workspace.stepper.basis(), ranges.iter().copied());
            piece.summary = Summary::new(problem);
            for (parameter, &variable) in self.parameters[piece.runs.start].iter().enumerate() {
                piece
                    .state
                    .tie(variable, parameter, ranges[variable].into());
            }
        }
        piece.state.refresh(&problem.fresh);
        Ok(Period {
            proof: self,
            problem,
            stage: workspace.stages.at(problem, piece.period),
            workspace,
            piece,
            care,
            phase: Phase::Instant,
            loaded: false,
            others,
            sketch,
        })
    }
}

impl Period<'_, '_> {
    pub fn piece(&self) -> &Piece {
        self.piece
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Checks the conditions at the control instant, and parts the piece until the policy has one action for it.
    pub fn decide(&mut self) -> Result<Progress, Failure> {
        if self.phase != Phase::Looked && !self.begin()? {
            return Ok(Progress::Closed);
        }
        self.phase = Phase::Over;
        let Some(action) = self.action()? else {
            return Ok(self.close(false));
        };
        self.phase = Phase::Decided(action);
        Ok(Progress::Decided(action))
    }

    /// Checks the control instant, and closes the piece unless some runs go on.
    pub fn begin(&mut self) -> Result<bool, Failure> {
        require(
            std::mem::replace(&mut self.phase, Phase::Over) == Phase::Instant,
            Failure::Misapplied,
        )?;
        let goes_on = self.instant()?;
        if !goes_on {
            self.close(true);
        }
        Ok(goes_on)
    }

    /// Rewrites the state in a frame that holds the region, so that the models' higher terms shrink with it. `axes` are
    /// roughly the inverse of its rows. Returns each old parameter as a slope in the new ones and a ball.
    pub fn refit(&mut self, fitted: Option<(Frame, Vec<f64>)>) -> Option<Vec<(Vector, Ball)>> {
        let old = self.piece.runs.region.refit(fitted)?;
        substitute(&mut self.piece.state, &mut self.workspace.stepper, &old);
        self.loaded = false;
        Some(old)
    }

    /// Narrows the state's hull to what the region allows.
    pub fn tighten(&mut self) {
        self.load();
        let (region, models) = (&self.piece.runs.region, &self.workspace.stepper.models);
        for (variable, hull) in self.piece.state.hull.iter_mut().enumerate() {
            *hull = hull.narrowed(region.range_of_row(models, variable));
        }
    }

    /// Whether some runs were told apart at a test or a guard of this period.
    pub fn has_parted(&self) -> bool {
        self.piece.runs.has_parted_in(self.piece.period)
    }

    pub(super) fn load(&mut self) {
        if !std::mem::replace(&mut self.loaded, true) {
            self.workspace.stepper.load(&self.piece.state);
        }
        self.workspace
            .stepper
            .ranges
            .clone_from(&self.piece.state.hull);
    }

    /// Makes a piece, at the start of this period, of each of the runs that parted from this one.
    pub(super) fn set_aside(&mut self, aside: Vec<super::Runs>) {
        for runs in aside {
            let mut other = self.proof.part(self.piece, runs);
            other.status = Status::At(self.workspace.terms());
            self.others.push(other);
        }
    }

    /// Notes that the runs are in `tube`, or else in their hull, for `length` periods from now.
    pub(super) fn visit(&mut self, tube: Option<&[Interval]>, length: u64) {
        let Piece {
            state,
            summary,
            period,
            ..
        } = self.piece;
        let tube = &tube.unwrap_or(&state.hull)[..self.problem.carried];
        summary.visit(self.problem, *period, tube);
        self.sketch.add(*period, *period + length, tube);
    }

    /// Notes that some runs have left the piece, having met the goal by this control instant.
    pub(super) fn release(&mut self, period: u64) {
        let summary = &mut self.proof.done().0;
        summary.absorb(&self.piece.summary);
        summary.steps = summary.steps.max(period);
    }

    pub(super) fn close(&mut self, has_runs: bool) -> Progress {
        self.proof.close(self.piece, has_runs);
        Progress::Closed
    }

    pub(super) fn moved(&mut self) -> Progress {
        (self.phase, self.loaded) = (Phase::Over, false);
        self.piece.status = Status::At(self.workspace.terms());
        self.piece.period += 1;
        Progress::Moved
    }

    fn truth(&mut self, condition: &Program) -> Interval {
        let truth = condition.value(&self.piece.state.hull, &mut self.workspace.values);
        if truth.truth().is_some() {
            return truth;
        }
        self.load();
        truth_on(
            condition,
            &mut self.workspace.stepper,
            &self.piece.runs.region,
            truth,
        )
    }

    /// Checks the conditions at the control instant, and cuts off starts that are at the goal. Returns whether any go on.
    fn instant(&mut self) -> Result<bool, Failure> {
        let (problem, stage, period) = (self.problem, self.stage.clone(), self.piece.period);
        let due = problem
            .monitor
            .due(Moment::Instant(period), stage.conditions.as_ref());
        let mut truths = Conditions {
            always: due.always.map(|always| {
                let hull = &self.piece.state.hull[..problem.carried];
                match self.workspace.safe.holds(&stage, hull, &problem.passing) {
                    true => Interval::ONE,
                    false => self.truth(always),
                }
            }),
            goal: due.goal.map(|goal| {
                match goal.value(&self.piece.state.hull, &mut self.workspace.values) {
                    met if met.is_defined() => met,
                    _ => self.truth(goal),
                }
            }),
            at_end: due.at_end.map(|at_end| self.truth(at_end)),
        };
        self.visit(None, 0);
        if let (Some(goal), Some(Interval::EITHER)) = (due.goal, truths.goal) {
            // Runs that arrive must be safe here, even if the others then miss the horizon.
            problem.judge(Moment::Within(period), truths)?;
            self.load();
            let (stepper, region) = (&mut self.workspace.stepper, &mut self.piece.runs.region);
            match arrive(goal, stepper, region, self.care.arrival) {
                Arrived::All => truths.goal = Some(Interval::ONE),
                Arrived::Some => self.release(period),
                Arrived::None => {}
            }
        }
        let goes_on = problem.judge(Moment::Instant(period), truths)?.may_go_on;
        if !goes_on {
            self.piece.summary.steps = period;
        }
        Ok(goes_on)
    }
}
