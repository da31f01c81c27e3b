//! Convex regions, each with a cone of directions, and the edges between them.

use dashu_ratio::RBig;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use soundwood_envs::{Decimal, Range, SourceError, Text};

use super::geometry::{Vector, dot, lies_on, minus};

#[derive(Clone, Debug, Default)]
pub struct Plane {
    pub points: Vec<Point>,
    pub regions: Vec<Region>,
    pub edges: Vec<Edge>,
    /// The points' coordinates, all times one power of ten.
    pub(super) exact: Vec<Vector>,
    pub(super) names: IndexMap<String, usize, FxBuildHasher>,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub name: String,
    pub at: [f64; 2],
    pub(super) edges: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Region {
    pub name: String,
    /// Counter-clockwise.
    pub corners: Vec<usize>,
    pub(super) edges: Vec<usize>,
    /// The second vector is to the left of the first, or along it. `None` allows every direction.
    pub(super) cone: Option<[Vector; 2]>,
}

/// A part of a region's side with no corner inside it, so that two regions meet only in whole edges and in points.
#[derive(Clone, Debug)]
pub struct Edge {
    /// The points at the positions 0 and 1.
    pub ends: [usize; 2],
    pub(super) regions: SmallVec<[usize; 2]>,
}

/// Closed ranges of positions on edges: a source or a target.
#[derive(Clone, Debug)]
pub struct Stretch {
    /// Where it begins and ends.
    pub ends: [[f64; 2]; 2],
    pub(super) parts: Vec<(usize, [RBig; 2])>,
}

impl Region {
    /// The angles of the cone's two sides, the second no less than the first.
    pub fn angles(&self) -> Option<[f64; 2]> {
        let angle = |[x, y]: &Vector| y.to_f64().value().atan2(x.to_f64().value());
        let [a, b] = self.cone.as_ref()?.each_ref().map(angle);
        Some([
            a,
            if b < a - 1e-9 {
                b + std::f64::consts::TAU
            } else {
                b
            },
        ])
    }
}

fn between(a: [f64; 2], b: [f64; 2], share: f64) -> [f64; 2] {
    [0, 1].map(|axis| a[axis] + share * (b[axis] - a[axis]))
}

impl Plane {
    /// The place at a position on an edge.
    pub fn place(&self, edge: usize, position: f64) -> [f64; 2] {
        let [a, b] = self.edges[edge].ends.map(|end| self.points[end].at);
        between(a, b, position)
    }

    /// The positions `at` on the way from one named point to another, which must run along edges.
    pub fn stretch(&self, names: &[Text; 2], at: Range) -> Result<Stretch, SourceError> {
        let find = |name: &Text| {
            let unknown =
                || SourceError::unknown(&name.span, "point", &name.value, self.names.keys());
            self.names.get(&name.value).copied().ok_or_else(unknown)
        };
        let (first, last) = (find(&names[0])?, find(&names[1])?);
        let no_edge = || {
            let message = format!(
                "no region has an edge from `{}` to `{}`",
                names[0].value, names[1].value
            );
            SourceError::new(&names[1].span, message)
        };
        if first == last {
            return Err(no_edge());
        }
        let way = minus(&self.exact[last], &self.exact[first]);
        let share = |point: usize| {
            RBig::from_parts_signed(
                dot(&minus(&self.exact[point], &self.exact[first]), &way),
                dot(&way, &way),
            )
        };
        let ratio = |end: Decimal| {
            let inexact = || SourceError::new(&names[0].span, "a place on an edge is a decimal");
            end.ratio().ok_or_else(inexact)
        };
        let (mut parts, mut here) = (Vec::new(), first);
        while here != last {
            let onward = self.points[here].edges.iter().find_map(|&edge| {
                let [a, b] = self.edges[edge].ends;
                let next = if a == here { b } else { a };
                lies_on(&self.exact[here], &self.exact[last], &self.exact[next])
                    .then_some((edge, next))
            });
            let (edge, next) = onward.ok_or_else(no_edge)?;
            let (low, high) = (
                ratio(at.low)?.max(share(here)),
                ratio(at.high)?.min(share(next)),
            );
            if low <= high {
                let [zero, one] = self.edges[edge].ends.map(share);
                let mut range = [low, high].map(|end| (end - &zero) / (&one - &zero));
                range.sort();
                parts.push((edge, range));
            }
            here = next;
        }
        let ends = [at.low, at.high]
            .map(|end| between(self.points[first].at, self.points[last].at, end.nearest()));
        Ok(Stretch { ends, parts })
    }
}
