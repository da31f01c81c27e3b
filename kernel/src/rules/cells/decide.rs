//! Parting an affine piece by what the policy does.

use soundwood_envs::Action;

use super::explore::{Explorer, Guide, Piece};
use crate::arithmetic::{Ball, Cut, Interval};
use crate::problem::{Decision, Problem, Stage, Test};
use crate::program::Side;
use crate::{Failure, require};

impl<const N: usize> Explorer<N> {
    /// Cuts the piece until the policy has one action for it, and stacks the other parts. `None` if nothing is left.
    #[inline(always)]
    pub(super) fn decide(
        &mut self,
        problem: &Problem,
        stage: &Stage,
        guide: &mut impl Guide<N>,
        piece: &mut Piece<N>,
    ) -> Result<Option<Action>, Failure> {
        loop {
            let (test, (slope, rest), level) = if let Some(variables) = &self.plain_features {
                let range = |feature: usize| piece.hull[variables[feature]];
                match problem
                    .unclipped()
                    .decide_by(piece.node, &|test: &Test| test.side(range))
                {
                    Decision::Act(action) => return Ok(Some(action)),
                    Decision::Open(test) => (
                        test,
                        piece.state.entry(variables[test.quantity]),
                        test.level(range),
                    ),
                }
            } else {
                let linear = guide.features(stage, &piece.hull)?;
                require(linear.serves(stage, None, &piece.hull), Failure::Misapplied)?;
                let map = &linear.map;
                let form = |test: &Test| {
                    let (slope, rest) = piece.state.along(map.row(test.quantity), &map.origin);
                    (
                        slope,
                        rest + Ball::new(map.values[test.quantity], map.errors[test.quantity]),
                    )
                };
                let level = |test: &Test| test.level(|feature| linear.ranges[feature]);
                let side = |test: &Test| {
                    let (slope, rest) = form(test);
                    test.side_of(
                        piece.shape.polytope.range(&slope) + rest.bounds(),
                        level(test),
                    )
                };
                self.effort += 150;
                match problem.unclipped().decide_by(piece.node, &side) {
                    Decision::Act(action) => return Ok(Some(action)),
                    Decision::Open(test) => (test, form(test), level(test)),
                }
            };
            self.effort += 5 * (N * piece.shape.polytope.vertices()) as u64;
            let limit = level - rest.bounds();
            let high = self.part(
                piece,
                (test, level),
                Side::High,
                slope.map(|slope| -slope),
                -limit.lo,
            );
            let low = self.part(piece, (test, level), Side::Low, slope, limit.hi);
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
        (test, level): (&Test, Interval),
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
            hull[variables[test.quantity]] =
                hull[variables[test.quantity]].narrowed(side.of(level));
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
