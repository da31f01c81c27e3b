//! The three ways to move a piece on by one period: a map, a linearisation of the flow, and integration.

use smallvec::SmallVec;
use soundwood_envs::{Action, Moment};

use super::Piece;
use super::period::{Period, Phase, Progress};
use super::piece::{Fork, Site};
use crate::Failure;
use crate::arithmetic::Interval;
use crate::rules::watch::{Arrived, Watch};
use crate::step::{Linearisation, Workspace};

impl Period<'_, '_> {
    /// Moves the piece to the next control instant, and checks the conditions on the way.
    pub fn advance(&mut self) -> Result<Progress, Failure> {
        let Phase::Decided(action) = std::mem::replace(&mut self.phase, Phase::Over) else {
            return Err(Failure::Misapplied);
        };
        if !self.hold(action)? {
            Ok(self.close(false))
        } else if self.problem.is_continuous() {
            self.integrate(action)
        } else {
            self.map(action)
        }
    }

    /// Sets the controls, if there are any, and parts the piece where one saturates. Returns whether it has runs left.
    fn hold(&mut self, action: Action) -> Result<bool, Failure> {
        let (problem, stage) = (self.problem, self.stage.clone());
        let Some(law) = stage.law(problem, action) else {
            return Ok(true);
        };
        let program = 1 + problem.actions() as u32 + action.0;
        let site = Site {
            period: self.piece.period,
            program,
            guard: 0,
        };
        let mut fork = Fork::new(&mut self.piece.runs, site, self.care.trim);
        problem.run_law(
            law,
            &mut self.workspace.stepper,
            &mut self.piece.state,
            &mut fork,
        );
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        self.loaded = false;
        if !empty {
            problem.hold(law, &mut self.workspace.stepper, &mut self.piece.state)?;
        }
        Ok(!empty)
    }

    fn map(&mut self, action: Action) -> Result<Progress, Failure> {
        let stage = self.stage.clone();
        let map = stage.dynamics(self.problem, action);
        self.load();
        let site = Site {
            period: self.piece.period,
            program: 1 + action.0,
            guard: 0,
        };
        let mut fork = Fork::new(&mut self.piece.runs, site, self.care.trim);
        let stepper = &mut self.workspace.stepper;
        map.run(&mut stepper.models, &mut stepper.ranges, &mut fork, false);
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        if empty {
            return Ok(self.close(false));
        }
        (self.workspace.stepper).finish(&mut self.piece.state, |variable| map.outputs[variable])?;
        Ok(self.moved())
    }

    /// As [`Self::advance`], by a linearisation of the flow. Unless a box around the period settles the conditions, it
    /// returns `None` and leaves the piece as it was.
    pub fn advance_by(&mut self, linear: &Linearisation) -> Result<Option<Progress>, Failure> {
        let (problem, stage, carried) = (self.problem, self.stage.clone(), self.problem.carried);
        let Phase::Decided(action) = self.phase else {
            return Err(Failure::Misapplied);
        };
        if !problem.is_continuous() || !linear.serves(&stage, Some(action), &self.piece.state.hull)
        {
            return Ok(None);
        }
        self.load();
        let Piece {
            state,
            runs,
            period,
            ..
        } = self.piece;
        let Workspace {
            stepper,
            safe,
            values,
            ..
        } = self.workspace;
        let variables = state.hull.len();
        stepper.project(
            variables,
            &linear.map,
            &(0..carried).collect::<SmallVec<[_; 8]>>(),
        );
        let mut tube: SmallVec<[Interval; 8]> = state.hull[..carried]
            .iter()
            .chain(&problem.passing)
            .copied()
            .collect();
        for variable in 0..carried {
            let range = runs
                .region
                .range_of_row(&stepper.models, variables + variable);
            stepper.ranges.push(range);
            tube[variable] = tube[variable].hull(range) + linear.chord_deviations[variable];
        }
        let moment = Moment::Within(*period);
        let truths = safe.truths(problem, &stage, moment, &tube[..carried], values);
        // Where some run may arrive, integration tells which.
        if !problem
            .judge(moment, truths)
            .is_ok_and(|outlook| !outlook.may_succeed)
        {
            return Ok(None);
        }
        self.phase = Phase::Over;
        stepper.finish(state, |variable| {
            if variable < carried {
                variables + variable
            } else {
                variable
            }
        })?;
        self.visit(Some(&tube), 1);
        Ok(Some(self.moved()))
    }

    fn integrate(&mut self, action: Action) -> Result<Progress, Failure> {
        let (problem, stage, period) = (self.problem, self.stage.clone(), self.piece.period);
        let rates = (stage.dynamics(problem, action), &problem.signals[..]);
        (self.workspace.flow.done, self.loaded) = (0.0, false);
        while self.workspace.flow.done < 1.0 {
            let Workspace {
                stepper,
                flow,
                pace,
                ..
            } = self.workspace;
            flow.step(
                rates,
                (stepper, pace),
                &mut self.piece.state,
                1.0,
                stage.spare(),
            )?;
            let carried = problem.carried;
            (self.piece.summary).visit(problem, period, &flow.step.tube[..carried]);
            self.sketch.sweep(period, &flow.step, carried);
            let mut watch = Watch::new(
                self.workspace,
                &stage,
                period,
                &mut self.piece.runs.region,
                self.care,
            );
            let result = watch.run();
            let arrived = watch.arrived;
            if arrived > Arrived::None {
                self.release(period + 1);
            }
            result?;
            if arrived == Arrived::All {
                return Ok(self.close(true));
            }
            let Workspace { stepper, flow, .. } = self.workspace;
            flow.land(stepper, &mut self.piece.state)?;
        }
        Ok(self.moved())
    }
}
