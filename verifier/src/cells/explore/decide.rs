//! Parting an affine piece by what the policy does.

use smallvec::SmallVec;
use soundwood_envs::Action;

use super::{Explorer, Piece, Report, linear};
use crate::arithmetic::{Cut, Interval};
use crate::problem::{Decision, Problem, Stage, Test};
use crate::program::Side;
use crate::step::Failure;

impl<const N: usize> Explorer<N> {
    /// Cuts the piece until the policy has one action for it, and stacks the other parts. `None` if nothing is left.
    #[inline(always)]
    pub(super) fn decide(
        &mut self,
        problem: &Problem,
        stage: &Stage,
        piece: &mut Piece<N>,
        report: &mut Report,
    ) -> Result<Option<Action>, Failure> {
        loop {
            let (test, quantity, row) = if let Some(variables) = &self.plain_features {
                match problem.rules.decide_by(piece.node, &|test: &Test| {
                    test.side_of(piece.hull[variables[test.feature]])
                }) {
                    Decision::Act(action) => return Ok(Some(action)),
                    Decision::Open(test) => (test, piece.state, variables[test.feature]),
                }
            } else {
                let tile = self.tiles.tile(problem, stage, None, &piece.hull)?;
                let feature = |feature: usize| piece.state.then(&linear(tile, |_| feature));
                let ranges: SmallVec<[Interval; 8]> = (0..tile.values.len())
                    .map(|i| feature(i).range(0, &piece.shape.polytope))
                    .collect();
                report.effort += 100 * ranges.len() as u64;
                match problem.rules.decide(piece.node, &ranges) {
                    Decision::Act(action) => return Ok(Some(action)),
                    Decision::Open(test) => (test, feature(test.feature), 0),
                }
            };
            report.effort += 20 * (N * piece.shape.polytope.vertices()) as u64 / 4;
            let limit = test.level - quantity.rest(row);
            let high = self.part(
                piece,
                test,
                Side::High,
                quantity.slopes[row].map(|slope| -slope),
                -limit.lo,
            );
            let low = self.part(piece, test, Side::Low, quantity.slopes[row], limit.hi);
            let (first, second) = if low.is_some() {
                (low, high)
            } else {
                (high, None)
            };
            self.stack.extend(second);
            let Some(first) = first else { return Ok(None) };
            self.spare.push(std::mem::replace(piece, first).shape);
        }
    }

    /// The part of a piece with `normal · ξ <= offset`, which holds its runs on that side of the test.
    #[inline(always)]
    fn part(
        &mut self,
        piece: &Piece<N>,
        test: &Test,
        side: Side,
        normal: [f64; N],
        offset: f64,
    ) -> Option<Piece<N>> {
        let mut shape = self.spare.pop().unwrap_or_default();
        shape.normals.clone_from(&piece.shape.normals);
        let mut hull = piece.hull;
        match piece
            .shape
            .polytope
            .cut(&normal, offset, &mut shape.polytope)
        {
            Cut::Empty => {
                self.spare.push(shape);
                return None;
            }
            Cut::Whole => shape.polytope.copy_from(&piece.shape.polytope),
            Cut::Part(facet) => {
                let facets = shape.polytope.facets();
                shape
                    .normals
                    .retain(|normal| facets >> normal.0 & 1 == 1 && normal.0 != facet);
                shape.normals.push((facet, normal));
                for (variable, hull) in hull.iter_mut().enumerate() {
                    *hull = hull.narrowed(piece.state.range(variable, &shape.polytope));
                }
            }
        }
        if let Some(variables) = &self.plain_features {
            hull[variables[test.feature]] =
                hull[variables[test.feature]].narrowed(side.of(test.level));
        }
        Some(Piece {
            shape,
            state: piece.state,
            hull,
            node: test.child(side),
            period: piece.period,
        })
    }
}
