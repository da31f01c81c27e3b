//! Moving a piece by a [comparison system](crate::rules::small_gain), so that a policy which chatters does not part it: for
//! one period, or for good.

use super::decide::Features;
use super::period::{Period, Phase, Progress};
use super::{Piece, Pieces, Status};
use crate::arithmetic::{Ball, Interval, Map, rounding, up};
use crate::rules::Sketch;
use crate::rules::small_gain::{Comparison, Front, Region, inputs, respond_to};
use crate::{Failure, require};

impl Period<'_, '_> {
    /// Checks the conditions at the control instant. `None` if that closes the piece.
    pub fn look(&mut self) -> Result<Option<Features>, Failure> {
        if !self.begin()? {
            return Ok(None);
        }
        let features = self.features()?;
        self.phase = Phase::Looked;
        Ok(Some(features))
    }

    /// Leaves the piece at its control instant, to begin the period again.
    pub fn stay(&mut self) -> Result<(), Failure> {
        require(
            std::mem::replace(&mut self.phase, Phase::Over) == Phase::Looked,
            Failure::Misapplied,
        )?;
        self.piece.status = Status::At(self.workspace.terms());
        Ok(())
    }

    /// Moves the piece to the next control instant, under every leaf that it reaches. The system's ranges are not read.
    pub fn advance_beside(
        &mut self,
        region: &Region,
        system: &Comparison,
    ) -> Result<Progress, Failure> {
        require(
            std::mem::replace(&mut self.phase, Phase::Over) == Phase::Looked,
            Failure::Misapplied,
        )?;
        let (problem, stage, size) = (self.problem, self.stage.clone(), self.problem.carried);
        let before = self.piece.state.hull[..size].to_vec();
        require(
            region.serves(problem, &stage, &before, system),
            Failure::Misapplied,
        )?;
        let (ranges, _) = self.features()?;
        let (origin, axes) = (&region.features.map.origin, region.axes);
        let offset =
            |(&range, &middle): (&Interval, &f64)| Ball::from(range - Interval::point(middle));
        let offsets = Vec::from_iter(before.iter().zip(origin).map(offset));
        let (inputs, deviations) = inputs(problem, region, system, &offsets, &ranges)?;
        let inputs = Vec::from_iter(inputs.into_iter().map(Ball::from));
        let mut along = Map {
            origin: origin.clone(),
            values: inputs.iter().map(|input| input.middle).collect(),
            slopes: system.matrix.clone(),
            errors: inputs.iter().map(|input| input.radius).collect(),
        };
        let mut coordinates = before.clone();
        along.image(&before, &mut coordinates);
        let limit = Interval::around_zero(axes.limit);
        require(
            coordinates.iter().all(|&range| limit.contains(range)),
            Failure::Coarse,
        )?;

        // Each input keeps its direction, as a generator of the error.
        along.errors.fill(0.0);
        let reach = offsets
            .iter()
            .fold(0.0, |most: f64, offset| most.max(offset.magnitude()));
        let mut map = axes.to_state.after(&along, up(reach));
        let mut columns = vec![0.0; size * problem.variables.len()];
        for (column, (axis, input)) in columns
            .chunks_exact_mut(problem.variables.len())
            .zip(inputs.iter().enumerate())
        {
            for (variable, error) in map.errors.iter_mut().enumerate() {
                column[variable] = axes.to_state.row(variable)[axis] * input.radius;
                *error = up(*error + rounding(1, column[variable].abs()));
            }
        }
        self.load();
        let (stepper, state) = (&mut self.workspace.stepper, &mut self.piece.state);
        let variables = state.hull.len();
        stepper.project(variables, &map, &Vec::from_iter(0..size));
        stepper.store(state, |variable| {
            if variable < size {
                variables + variable
            } else {
                variable
            }
        });
        stepper.add_errors(state, &columns);
        stepper.load(state);
        for variable in 0..size {
            state.hull[variable] = self
                .piece
                .runs
                .region
                .range_of_row(&stepper.models, variable);
        }
        state.check()?;

        if problem.is_continuous() {
            let passed = |variable: usize| {
                before[variable].hull(state.hull[variable]) + deviations[variable]
            };
            let (tube, moment) = (
                Vec::from_iter((0..size).map(passed)),
                soundwood_envs::Moment::Within(self.piece.period),
            );
            let values = &mut self.workspace.values;
            problem.judge(
                moment,
                self.workspace
                    .safe
                    .truths(problem, &stage, moment, &tube, values),
            )?;
            self.visit(Some(&tube), 1);
        }
        Ok(self.moved())
    }
}

impl Pieces<'_> {
    /// Where a piece's runs are at its control instant.
    pub fn front(&self, piece: &Piece) -> Option<Front> {
        (piece.proof == self.tag && matches!(piece.status, Status::At(_))).then_some(())?;
        let (state, size) = (&piece.state, self.problem.carried);
        let terms = (1..state.polynomial(0).len()).map(|term| {
            (0..size)
                .map(|variable| state.polynomial(variable)[term])
                .collect()
        });
        let columns = terms.chain(state.errors.columns().map(|column| column[..size].to_vec()));
        let centre = (0..size)
            .map(|variable| state.polynomial(variable)[0])
            .collect();
        Some(Front::of_zonotope(
            self.problem,
            piece.period,
            centre,
            columns,
        ))
    }

    /// Closes a piece whose runs the system bounds from now on. Otherwise the piece stays as it is.
    pub fn settle(
        &self,
        piece: &mut Piece,
        region: &Region,
        system: &Comparison,
        sketch: &mut dyn Sketch,
    ) -> Result<(), Failure> {
        let front = self.front(piece).ok_or(Failure::Misapplied)?;
        piece
            .summary
            .absorb(&respond_to(self.problem, &front, region, system, sketch)?.1?);
        self.close(piece, true);
        Ok(())
    }
}
