//! The ways across a region from one of its edges to another, or along one.
//!
//! A region and its cone are convex. So a trajectory leads from `p` to `q` within the closed region exactly when `q - p`
//! is in the cone, however it wavers or bounces on the way. With `p` at position `s` of one edge and `q` at position `t`
//! of another, that is a few linear inequalities in `s` and `t`, and eliminating `s` (Fourier and Motzkin) gives the
//! exact image of a span.

use std::cmp::Ordering;

use dashu_int::IBig;
use smallvec::{SmallVec, smallvec};

use super::geometry::{Vector, cross, dot, minus, sign};
use super::line::Line;
use super::number::{End, LineId, Numbers, ONE, Origin, Span, ZERO, closed};
use super::plane::Plane;

/// `[α, β, γ]` for `α s + β t + γ >= 0`.
type Inequality = [IBig; 3];

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// The line of `s` is a lower (0) or an upper (1) bound of `t`.
    Bound(usize, LineId),
    /// The line of `s` is not negative.
    Gate(LineId),
}

pub struct Passage {
    pub region: usize,
    pub from: usize,
    pub to: usize,
    pub limits: SmallVec<[Limit; 3]>,
}

impl Passage {
    /// `None` if it leads nowhere, or only from a point to itself. If `is_reversed`, time runs backwards.
    pub fn new(
        plane: &Plane,
        numbers: &mut Numbers,
        [region, from, to]: [usize; 3],
        is_reversed: bool,
    ) -> Option<Self> {
        let (start, end) = (plane.edges[from].ends, plane.edges[to].ends);
        let point = |at: usize| &plane.exact[at];
        // `q - p` is the sum of these, times `s`, `t` and 1.
        let mut parts = [
            minus(point(start[0]), point(start[1])),
            minus(point(end[1]), point(end[0])),
            minus(point(end[0]), point(start[0])),
        ];
        if is_reversed {
            parts = parts.map(|part| part.map(|x| -x));
        }
        let along = |measure: &dyn Fn(&Vector) -> IBig| parts.each_ref().map(measure);
        let mut inequalities: SmallVec<[Inequality; 4]> = smallvec![];
        if let Some([a, b]) = &plane.regions[region].cone {
            inequalities.extend([along(&|way| cross(a, way)), along(&|way| cross(way, b))]);
            if cross(a, b).is_zero() {
                inequalities.push(along(&|way| dot(a, way)));
            }
        }

        // Each inequality is at its greatest and least at corners of the square of positions.
        let extreme = |[s, t, c]: &Inequality, order: Ordering| {
            let growing = [s, t].into_iter().filter(|factor| sign(factor) == order);
            sign(&growing.fold(c.clone(), |sum, factor| sum + factor))
        };
        inequalities.retain(|inequality| extreme(inequality, Ordering::Less).is_lt());
        let trends = |at: usize| {
            inequalities
                .iter()
                .map(move |inequality| sign(&inequality[at]))
        };
        if from == to && trends(0).any(Ordering::is_lt) && trends(0).any(Ordering::is_gt) {
            return None;
        }
        for inequality @ [s, t, _] in &inequalities {
            let stands_still = !s.is_zero()
                && !t.is_zero()
                && start[usize::from(sign(s).is_gt())] == end[usize::from(sign(t).is_gt())];
            match extreme(inequality, Ordering::Greater) {
                Ordering::Less => return None,
                Ordering::Equal if stands_still => return None,
                _ => {}
            }
        }
        let count = inequalities.len();
        for (i, j) in (0..count).flat_map(|i| (0..count).map(move |j| (i, j))) {
            let (up, down) = (&inequalities[i], &inequalities[j]);
            if sign(&up[0]).is_gt() && sign(&down[0]).is_lt() {
                let sum = [0, 1, 2].map(|at| &down[at] * &up[0] - &up[at] * &down[0]);
                if extreme(&sum, Ordering::Less).is_lt() {
                    inequalities.push(sum);
                }
            }
        }
        let limit = |[s, t, c]: Inequality| match sign(&t) {
            Ordering::Equal => Limit::Gate(numbers.line(Line::new(s, c, IBig::ONE))),
            order => Limit::Bound(order.is_lt().into(), numbers.line(Line::new(s, c, -t))),
        };
        Some(Self {
            region,
            from,
            to,
            limits: inequalities.into_iter().map(limit).collect(),
        })
    }

    /// Exactly the positions that can be reached from `span`. Their origins call this passage `id`.
    pub fn image(&self, id: usize, span: Span, numbers: &mut Numbers) -> Option<Span> {
        // The least (0) or greatest (1) value of a line on the span, which is attained unless it is open.
        let extreme = |numbers: &mut Numbers, line: LineId, side: usize| {
            let end = match numbers.lines[line].exact.trend() {
                Ordering::Greater => span[side],
                Ordering::Less => span[1 - side],
                Ordering::Equal => closed(ZERO),
            };
            End {
                at: numbers.derived(Origin {
                    parent: end.at,
                    line,
                    passage: id,
                }),
                ..end
            }
        };
        let mut image = [closed(ZERO), closed(ONE)];
        for limit in &self.limits {
            match *limit {
                Limit::Bound(side, line) => {
                    let end = extreme(numbers, line, side);
                    if numbers.exceeds(side, image[side], end) {
                        image[side] = end;
                    }
                }
                Limit::Gate(line) => {
                    let greatest = extreme(numbers, line, 1);
                    if numbers.is_empty([closed(ZERO), greatest]) {
                        return None;
                    }
                }
            }
        }
        (!numbers.is_empty(image)).then_some(image)
    }
}
