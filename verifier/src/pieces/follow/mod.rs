//! Following one piece through one period.

mod advance;
mod decide;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::check::{Arrived, arrive, holds, is_defined};
use super::piece::{Piece, substitute};
use super::plan::Plan;
use super::refine::Standing;
use crate::Meter;
use crate::arithmetic::Interval;
use crate::picture::Canvas;
use crate::problem::{Problem, Stage, Stages};
use crate::step::{Failure, Flow, SafeBox, State, Stepper, Tiles};

/// What became of a piece's runs in a period.
pub enum Progress {
    /// They go on.
    Moved,
    /// They satisfy the claim.
    Done,
    /// There are none.
    Empty,
}

/// One thread's working memory. Nothing in it affects a result.
pub struct Follower {
    tools: FxHashMap<(usize, usize), (Stepper, Flow)>,
    tiles: Option<Tiles>,
    stages: Stages,
    safe: SafeBox,
    values: Vec<Interval>,
}

/// One period of one piece.
pub struct Period<'a> {
    problem: &'a Problem<'a>,
    plan: &'a Plan,
    meter: &'a Meter,
    stage: Arc<Stage>,
    pub stepper: &'a mut Stepper,
    flow: &'a mut Flow,
    tiles: &'a mut Option<Tiles>,
    safe: &'a mut SafeBox,
    values: &'a mut Vec<Interval>,
    piece: &'a mut Piece,
    /// Whether the stepper's first rows hold the piece's state.
    loaded: bool,
    /// How the piece stood once it was ready to move.
    pub standing: Option<Standing>,
    /// If any runs have met the goal, even in a period that then fails: the control instant by which they have.
    pub arrival: Option<u64>,
    /// Receives the pieces that part from this one.
    others: &'a mut Vec<Box<Piece>>,
    canvas: &'a mut Canvas,
}

impl Follower {
    pub fn new(problem: &Problem, plan: &Plan) -> Self {
        Self {
            tools: FxHashMap::default(),
            tiles: Tiles::new(problem, &plan.scales, 1)
                .filter(|_| plan.is_linear && problem.is_continuous()),
            stages: Stages::default(),
            safe: SafeBox::default(),
            values: Vec::new(),
        }
    }

    pub fn period<'a>(
        &'a mut self,
        (problem, plan, meter): (&'a Problem<'a>, &'a Plan, &'a Meter),
        piece: &'a mut Piece,
        others: &'a mut Vec<Box<Piece>>,
        canvas: &'a mut Canvas,
    ) -> Period<'a> {
        let key = (piece.runs.region.polytope.dimension(), piece.effort.level);
        let (stepper, flow) = self
            .tools
            .entry(key)
            .or_insert_with(|| plan.tools(key.0, key.1));
        let stage = self.stages.at(problem, piece.period);
        let (tiles, safe, values) = (&mut self.tiles, &mut self.safe, &mut self.values);
        Period {
            problem,
            plan,
            meter,
            stage,
            stepper,
            flow,
            tiles,
            safe,
            values,
            piece,
            loaded: false,
            standing: None,
            arrival: None,
            others,
            canvas,
        }
    }
}

impl Period<'_> {
    pub fn run(&mut self) -> Result<Progress, Failure> {
        if self.piece.state.hull.is_empty() {
            self.begin();
        }
        self.piece.state.refresh(&self.problem.fresh);
        self.loaded = false;
        self.stepper.models.effort += 400;
        if self.piece.runs.region.was_halved() {
            self.refit();
        }
        if let Some(progress) = self.instant()? {
            return Ok(progress);
        }
        let Some(action) = self.decide()? else {
            return Ok(Progress::Empty);
        };
        if self.piece.runs.region.was_cut() && !self.plan.is_linear {
            self.refit();
        }
        self.standing = (!self.plan.is_linear).then(|| self.piece.standing(self.plan));
        let progress = match self.problem.is_continuous() {
            false => self.map(action)?,
            true if self.affine(action)? => Progress::Moved,
            true => self.integrate(action)?,
        };
        self.piece.period += 1;
        Ok(progress)
    }

    /// Gives the piece its state at time 0.
    fn begin(&mut self) {
        let start = self.piece.runs.start;
        let ranges = self.problem.starts[start].iter().copied();
        let mut state = State::new(self.stepper.basis(), ranges);
        for (parameter, &variable) in self.plan.parameters[start].iter().enumerate() {
            state.tie(
                variable,
                parameter,
                self.problem.starts[start][variable].into(),
            );
        }
        self.piece.state = state;
        // The errors of variables that are no parameters are there from the start.
        self.piece.effort.allowance = self
            .piece
            .effort
            .allowance
            .max(10.0 * self.piece.error(self.plan));
    }

    fn load(&mut self) {
        if !std::mem::replace(&mut self.loaded, true) {
            self.stepper.load(&self.piece.state);
        }
        self.stepper.ranges.clone_from(&self.piece.state.hull);
    }

    /// Narrows the state's hull to what the region allows.
    fn tighten(&mut self) {
        self.load();
        for (variable, hull) in self.piece.state.hull.iter_mut().enumerate() {
            *hull = hull.narrowed(
                self.piece
                    .runs
                    .region
                    .range_of_row(&self.stepper.models, variable),
            );
        }
    }

    fn binds(&self) -> bool {
        self.piece.period >= self.problem.property.after
    }

    /// Notes that the runs are in `tube` for `length` periods from now.
    fn visit(&mut self, tube: Option<&[Interval]>, length: u64) {
        let binds = self.binds();
        let tube = tube.unwrap_or(&self.piece.state.hull);
        if binds {
            self.piece
                .bounds
                .iter_mut()
                .zip(tube)
                .for_each(|(bounds, range)| *bounds = bounds.hull(*range));
        }
        self.canvas.add(
            self.piece.period,
            self.piece.period + length,
            &tube[..self.problem.carried],
        );
    }

    /// Checks the conditions at the control instant. Returns `None` if some runs must go on.
    fn instant(&mut self) -> Result<Option<Progress>, Failure> {
        let (stage, period) = (self.stage.clone(), self.piece.period);
        let last = period == self.problem.end();
        let (always, at_end) = (
            stage.conditions.always.as_ref(),
            stage.conditions.at_end.as_ref(),
        );
        let is_safe = !self.binds()
            || self.safe.holds(
                &stage,
                &self.piece.state.hull[..self.problem.carried],
                &self.problem.passing,
            );
        for condition in always
            .filter(|_| !is_safe)
            .into_iter()
            .chain(at_end.filter(|_| last))
        {
            if condition.truth(&self.piece.state.hull, self.values) != Some(true) {
                self.load();
                holds(condition, self.stepper, &self.piece.runs.region)
                    .then_some(())
                    .ok_or(Failure::Coarse)?;
            }
        }
        self.visit(None, 0);
        let arrived = match stage
            .conditions
            .goal
            .as_ref()
            .map(|goal| (goal, goal.truth(&self.piece.state.hull, self.values)))
        {
            None if last => return Ok(Some(Progress::Done)),
            None | Some((_, Some(false))) => Arrived::None,
            Some((_, Some(true))) => Arrived::All,
            Some((goal, None)) => {
                self.load();
                let region = &mut self.piece.runs.region;
                is_defined(goal, self.stepper, region, self.values)
                    .then_some(())
                    .ok_or(Failure::Undefined)?;
                arrive(goal, self.stepper, region)
            }
        };
        self.arrival = (arrived > Arrived::None).then_some(period);
        match (arrived, last) {
            (Arrived::All, _) => Ok(Some(Progress::Done)),
            (_, true) => Err(Failure::Coarse),
            (_, false) => Ok(None),
        }
    }

    /// Fits the frame to the region, so that the models' higher terms shrink with it.
    fn refit(&mut self) {
        let slopes = self.piece.slopes(&self.plan.scales);
        if let Some(old) = self.piece.runs.region.refit(&slopes) {
            substitute(&mut self.piece.state, self.stepper, &old);
            let blame = |j: usize| {
                old.iter()
                    .zip(self.piece.blame)
                    .map(|((slope, _), blame)| blame * slope[j].powi(2))
                    .sum()
            };
            self.piece.blame = std::array::from_fn(blame);
        }
        self.stepper.models.effort += 500 * self.stepper.basis().parameters.pow(2) as u64;
        self.loaded = false;
        self.tighten();
    }
}
