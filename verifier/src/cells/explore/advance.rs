//! Moving an affine piece on by one period, through the tile that it lies in.

use std::array::from_fn;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use soundwood_envs::Action;

use super::{Explorer, Move, Piece, Report, linear};
use crate::arithmetic::Interval;
use crate::cells::Attempt;
use crate::pieces::holds_during;
use crate::problem::{Problem, Stage};
use crate::step::{Failure, covering};

/// A task that has taken this many nanoseconds integrates no more pieces one by one, so that the clock is read in time.
const MAX_EFFORT: u64 = 300_000_000;

impl<const N: usize> Explorer<N> {
    /// Moves the piece on by one period, and checks `always` between the instants.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        problem: &Problem,
        attempt: &Attempt,
        stage: &Stage,
        action: Action,
        piece: &mut Piece<N>,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let mut hash = 0u64;
        for variable in 0..N {
            let span = covering(piece.hull[variable], self.floors[variable]);
            hash = FxBuildHasher.hash_one((
                hash,
                span.middle.to_bits().rotate_left(20),
                span.radius.to_bits() >> 51,
            ));
        }
        let key = (stage.id, action, hash);
        let fits = |known: &Move<N>| {
            (0..N).fold(true, |fits, variable| {
                fits & known.domain[variable].contains(piece.hull[variable])
            })
        };
        let tile = match self.moves.get(&key).filter(|known| fits(known)) {
            Some(known) => known,
            None => self.learn(problem, stage, key, &piece.hull)?,
        };
        let before = piece.hull;
        piece.state = piece.state.then(&tile.map);
        for variable in 0..N {
            piece.hull[variable] = piece.state.range(variable, &piece.shape.polytope);
        }
        report.effort += 150 + (N * (N * N + 2 * piece.shape.polytope.vertices())) as u64;
        if problem.is_continuous() {
            let mut tube = before;
            for variable in 0..N {
                tube[variable] = before[variable].hull(piece.hull[variable]) + tile.bows[variable];
            }
            let binds = piece.period >= problem.property.after;
            if let Some(always) = stage.conditions.always.as_ref().filter(|_| binds)
                && !self.safe.holds(stage, &tube, &problem.passing)
            {
                (report.effort < MAX_EFFORT)
                    .then_some(())
                    .ok_or(Failure::Coarse)?;
                let from = [&before[..], &problem.fresh].concat();
                let rates = stage.dynamics(problem, action);
                let holds = holds_during(always, rates, &mut self.integrator, &from);
                // Taken even on failure, or it would be counted or not as threads happen to get their tasks.
                report.effort += std::mem::take(&mut self.integrator.0.models.effort);
                holds.then_some(()).ok_or(Failure::Coarse)?;
            }
            if let Some(goal) = &stage.conditions.goal {
                let variables: SmallVec<[Interval; 8]> =
                    tube.iter().chain(&problem.passing).copied().collect();
                goal.is_defined(&variables, &mut self.values)
                    .then_some(())
                    .ok_or(Failure::Undefined)?;
            }
            report.visit(problem, attempt, piece.period, 1, &tube);
        }
        (piece.period, piece.node) = (piece.period + 1, 0);
        Ok(())
    }

    #[cold]
    fn learn(
        &mut self,
        problem: &Problem,
        stage: &Stage,
        key: (u64, Action, u64),
        hull: &[Interval; N],
    ) -> Result<&Move<N>, Failure> {
        /// Past this many, the cache starts again.
        const MAX_MOVES: usize = 1 << 17;
        let tile = self.tiles.tile(problem, stage, Some(key.1), hull)?;
        let known = Move {
            domain: from_fn(|i| tile.domain[i]),
            map: linear(tile, |row| row),
            bows: from_fn(|i| tile.bows[i]),
        };
        if self.moves.len() >= MAX_MOVES {
            self.moves.clear();
        }
        Ok(self.moves.entry(key).insert_entry(known).into_mut())
    }
}
