//! The three ways to move a piece on by one period: a map, an affine flow's tile, and integration.

use soundwood_envs::Action;

use super::{Period, Progress};
use crate::arithmetic::Interval;
use crate::pieces::check::{Arrived, Watch};
use crate::pieces::piece::{Fork, Piece, Site};
use crate::step::Failure;

impl Period<'_> {
    pub(super) fn map(&mut self, action: Action) -> Result<Progress, Failure> {
        let stage = self.stage.clone();
        let map = stage.dynamics(self.problem, action);
        self.load();
        let site = Site {
            period: self.piece.period,
            program: 1 + action.0,
            guard: 0,
        };
        let mut fork = Fork {
            runs: &mut self.piece.runs,
            aside: Vec::new(),
            site,
            empty: false,
        };
        map.run(
            &mut self.stepper.models,
            &mut self.stepper.ranges,
            &mut fork,
            false,
        );
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        if empty {
            return Ok(Progress::Empty);
        }
        self.stepper
            .finish(&mut self.piece.state, |variable| map.outputs[variable])?;
        if self.plan.is_linear && self.piece.runs.region.was_cut() {
            self.loaded = false;
            self.tighten();
        }
        Ok(Progress::Moved)
    }

    /// Moves on by a tile's map, if the flow is affine and a box around the period settles the conditions.
    pub(super) fn affine(&mut self, action: Action) -> Result<bool, Failure> {
        let (problem, stage, carried) = (self.problem, self.stage.clone(), self.problem.carried);
        if !stage.dynamics(problem, action).is_affine() || self.piece.effort.level > 0 {
            return Ok(false);
        }
        self.load();
        let binds = self.binds();
        let Some(tiles) = self.tiles else {
            return Ok(false);
        };
        let Piece { state, runs, .. } = self.piece;
        let Ok(tile) = tiles.tile(problem, &stage, Some(action), &state.hull[..carried]) else {
            return Ok(false);
        };
        let (variables, models) = (state.hull.len(), &mut self.stepper.models);
        models.reserve(2 * variables);
        self.stepper.ranges.extend_from_slice(&state.hull);
        let mut tube: smallvec::SmallVec<[Interval; 8]> = state.hull[..carried]
            .iter()
            .chain(&problem.passing)
            .copied()
            .collect();
        for (variable, (constant, terms)) in tile.sums.iter().enumerate() {
            models.linear(variables + variable, *constant, 0, terms);
            let range = runs.region.range_of_row(models, variables + variable);
            self.stepper.ranges[variables + variable] = range;
            tube[variable] = tube[variable].hull(range) + tile.bows[variable];
        }
        if (binds && !self.safe.holds(&stage, &tube[..carried], &problem.passing))
            || stage
                .conditions
                .goal
                .as_ref()
                .is_some_and(|goal| goal.truth(&tube, self.values) != Some(false))
        {
            return Ok(false);
        }
        self.stepper.finish(state, |variable| {
            if variable < carried {
                variables + variable
            } else {
                variable
            }
        })?;
        self.visit(Some(&tube), 1);
        Ok(true)
    }

    pub(super) fn integrate(&mut self, action: Action) -> Result<Progress, Failure> {
        let (stage, level) = (self.stage.clone(), self.piece.effort.level as u32);
        let rates = stage.dynamics(self.problem, action);
        let mut conditions = stage.conditions.as_ref();
        conditions.always = conditions.always.filter(|_| self.binds());
        let spare = stage
            .conditions
            .iter()
            .map(|condition| condition.slots())
            .max()
            .unwrap_or(0);

        self.flow.begin_period(self.piece.stride);
        let mut arrived = false;
        while !(arrived || self.flow.period_is_over()) {
            self.flow
                .stride(rates, self.stepper, &self.piece.state, spare)?;
            if self.flow.stride.start > 0.0 && self.meter.check().is_err() {
                return Err(Failure::Coarse);
            }
            let tube: smallvec::SmallVec<[Interval; 8]> = self.flow.stride.tube[..].into();
            self.visit(Some(&tube), 1);
            let stride = &self.flow.stride;
            let mut watch = Watch {
                conditions,
                stride,
                stepper: self.stepper,
                region: &mut self.piece.runs.region,
                goal_depth: 2 + 4 * level,
                spans: 100 << level,
                values: self.values,
                arrived: Arrived::None,
            };
            let result = watch.run();
            if watch.arrived > Arrived::None {
                self.arrival = Some(self.piece.period + 1);
            }
            arrived = result?;
            self.flow.land(self.stepper, &mut self.piece.state)?;
        }
        self.piece.stride = self.flow.hint;

        Ok(if arrived {
            Progress::Done
        } else {
            Progress::Moved
        })
    }
}
