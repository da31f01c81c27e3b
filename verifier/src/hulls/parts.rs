//! Cutting a box by the tree's leaves and by a grid.

use soundwood_envs::Action;

use super::Attempt;
use crate::arithmetic::Interval;
use crate::schedule::Context;
use crate::step::Failure;

/// A box with more parts than this has outgrown its attempt.
const MAX_PARTS: usize = 4096;

/// The grid is over at most this many of the variables that the tree reads.
const MAX_AXES: usize = 2;

/// A range for every variable, or for every carried one.
pub type Ranges = Vec<Interval>;

/// Which box a part joins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    cell: [i64; MAX_AXES],
    leaf: usize,
    pub action: Action,
}

pub fn holds(outer: &[Interval], inner: &[Interval]) -> bool {
    (outer.iter().zip(inner)).all(|(outer, &inner)| outer.contains(inner))
}

/// The axes of an attempt's grid and their cells' widths. The first attempt has none, and each later one twice the cells.
pub fn grid(context: &Context, turn: usize) -> Vec<(usize, f64)> {
    let problem = context.problem;
    let features = &problem.stage(Interval::ZERO).features;
    let read = (features.outputs.iter()).filter(|&&slot| slot < problem.carried);
    let is_cut = turn > 0 && problem.rules.has_tests();
    let axes: Vec<_> = read.take(MAX_AXES).filter(|_| is_cut).collect();
    let count = 2f64.powf((turn + 1) as f64 / axes.len() as f64);
    let width = |&variable: &usize| (variable, 2.0 * context.survey.scales[variable] / count);
    axes.into_iter().map(width).collect()
}

impl Attempt<'_> {
    /// Boxes over the carried variables. Whatever the policy does in a state of `ranges`, one with that action holds it.
    pub fn parts(&self, period: u64, ranges: &[Interval]) -> Result<Vec<(Key, Ranges)>, Failure> {
        let problem = self.context.problem;
        let stage = match period < self.settled {
            true => &problem.stage(Interval::point(period as f64)),
            false => &self.late_stage,
        };
        let leaves = stage.parts(ranges, |node, _| problem.rules.first_open(node, &|_| None));
        let mut parts = Vec::new();
        for mut leaf in leaves.ok_or(Failure::Undefined)? {
            leaf.ranges.truncate(problem.carried);
            let key = Key {
                leaf: leaf.node,
                action: leaf.action,
                ..Key::default()
            };
            parts.push((key, leaf.ranges));
        }
        for (axis, &(variable, width)) in self.grid.iter().enumerate() {
            for (mut key, mut part) in std::mem::take(&mut parts) {
                let Interval { lo, hi } = part[variable];
                let [first, last] = [lo, hi].map(|end| (end / width).floor() as i64);
                if last.abs_diff(first) >= MAX_PARTS.saturating_sub(parts.len()) as u64 {
                    return Err(Failure::Coarse);
                }
                // Each part begins where the one before it ends, so no state falls between them.
                let mut from = lo;
                for cell in first..=last {
                    let to = match cell == last {
                        true => hi,
                        false => ((cell + 1) as f64 * width).clamp(from, hi),
                    };
                    (key.cell[axis], part[variable]) = (cell, Interval::new(from, to));
                    parts.push((key, part.clone()));
                    from = to;
                }
            }
        }
        Ok(parts)
    }
}
