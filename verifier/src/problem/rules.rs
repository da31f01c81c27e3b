//! The policy as deployed: where each of its thresholds lies before sensor noise and the cast to `f32`.

use soundwood_envs::{Action, Id, System};
use soundwood_trees::{Node, Tree, largest_f32_at_most};

use crate::arithmetic::{Enclosure, Interval};
use crate::program::Side;

#[derive(Clone, Copy, Debug)]
pub struct Test {
    /// The node's index in the simplified tree.
    pub node: usize,
    /// An index into the problem's features.
    pub feature: usize,
    /// The same feature's index in the system.
    pub sensor: usize,
    /// A reading below this goes to the low side, and one above it to the high side.
    pub cut: f64,
    /// Where a reading goes that is exactly the cut.
    pub tie: Side,
    /// A feature in this range may give a reading on either side.
    pub level: Interval,
    children: [usize; 2],
}

impl Test {
    pub fn child(&self, side: Side) -> usize {
        self.children[side as usize]
    }

    /// The side to which every feature in `range` goes, under any sensor noise.
    #[inline(always)]
    pub fn side_of(&self, range: Interval) -> Option<Side> {
        self.side(range, self.level)
    }

    #[inline(always)]
    fn side(&self, range: Interval, level: Interval) -> Option<Side> {
        if range.hi < level.lo || (range.hi == level.lo && self.tie == Side::Low) {
            Some(Side::Low)
        } else if range.lo > level.hi || (range.lo == level.hi && self.tie == Side::High) {
            Some(Side::High)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Act(Action),
    Test(Test),
}

#[derive(Clone, Copy, Debug)]
pub enum Decision<'a> {
    Act(Action),
    /// The first test that may go either way, where that matters.
    Open(&'a Test),
}

/// A tree's nodes; the root is at 0.
#[derive(Debug)]
pub struct Rules(Vec<Rule>);

impl Rules {
    /// Without a tree, the action is always the first.
    pub(super) fn new(tree: Option<&Tree>, system: &System, features: &[Id]) -> Self {
        let noise: Vec<Interval> = system
            .noise
            .iter()
            .map(|&noise| Interval::decimal(noise))
            .collect();
        let rule = |(node, rule): (usize, &Node)| match *rule {
            Node::Leaf(action) => Rule::Act(action),
            Node::Split {
                feature: sensor,
                threshold,
                le,
                gt,
            } => {
                let (cut, tie) = rounding_boundary(largest_f32_at_most(threshold));
                let level = match noise[sensor].hi {
                    0.0 => Interval::point(cut),
                    // The simulator rounds the noisy sum to a double first.
                    noise => {
                        Interval::new(cut.next_down(), cut.next_up()) + Interval::around_zero(noise)
                    }
                };
                let feature = features.iter().position(|&id| id == system.observe[sensor]);
                let feature = feature.expect("the slice keeps every feature that the tree reads");
                Rule::Test(Test {
                    node,
                    feature,
                    sensor,
                    cut,
                    tie,
                    level,
                    children: [le, gt],
                })
            }
        };
        Self(tree.map_or(vec![Rule::Act(Action(0))], |tree| {
            tree.nodes().iter().enumerate().map(rule).collect()
        }))
    }

    pub fn has_tests(&self) -> bool {
        self.0.len() > 1
    }

    /// What the subtree at `node` does with features in these ranges, under any sensor noise.
    #[inline(always)]
    pub fn decide(&self, node: usize, features: &[Interval]) -> Decision<'_> {
        self.decide_by(node, &|test: &Test| test.side_of(features[test.feature]))
    }

    /// What the tree does with readings in these ranges, by the system's feature.
    pub fn decide_readings(&self, reading: impl Fn(&Test) -> Interval) -> Decision<'_> {
        self.decide_by(0, &|test: &Test| {
            test.side(reading(test), Interval::point(test.cut))
        })
    }

    /// The first node from `node` down that `side` leaves open.
    #[inline(always)]
    pub fn first_open(
        &self,
        mut node: usize,
        side: &impl Fn(&Test) -> Option<Side>,
    ) -> Decision<'_> {
        loop {
            match &self.0[node] {
                Rule::Act(action) => return Decision::Act(*action),
                Rule::Test(test) => match side(test) {
                    Some(side) => node = test.child(side),
                    None => return Decision::Open(test),
                },
            }
        }
    }

    /// What the subtree at `node` does, given the side to which each test surely goes.
    #[inline(always)]
    pub fn decide_by(&self, node: usize, side: &impl Fn(&Test) -> Option<Side>) -> Decision<'_> {
        match self.first_open(node, side) {
            Decision::Open(test) => self
                .agreed(test, side)
                .map_or(Decision::Open(test), Decision::Act),
            act => act,
        }
    }

    /// The action of every leaf that can be reached through an open test, if they all have the same.
    fn agreed(&self, test: &Test, side: &impl Fn(&Test) -> Option<Side>) -> Option<Action> {
        let action = |child: usize| match self.first_open(child, side) {
            Decision::Act(action) => Some(action),
            Decision::Open(test) => self.agreed(test, side),
        };
        action(test.children[0]).filter(|&low| action(test.children[1]) == Some(low))
    }
}

/// The number up to which rounding to `f32` gives at most `largest`, and to which side it rounds itself.
fn rounding_boundary(largest: f32) -> (f64, Side) {
    // Rounding treats infinity as if it were the next power of two.
    let value = |x: f32| f64::from(x).clamp(-2f64.powi(128), 2f64.powi(128));
    let cut = 0.5 * (value(largest) + value(largest.next_up()));
    (
        cut,
        if cut as f32 <= largest {
            Side::Low
        } else {
            Side::High
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_parts_doubles_as_the_cast_does() {
        for threshold in [
            0.0, -0.0, 0.1, -0.1, 0.3000001, 21.0, 1e-45, -1e-50, 1e300, -1e300, 16777217.0,
        ] {
            let (cut, tie) = rounding_boundary(largest_f32_at_most(threshold));
            let goes_low = |x: f64| f64::from(x as f32) <= threshold;
            assert!(
                goes_low(cut.next_down()) && !goes_low(cut.next_up()),
                "{threshold}"
            );
            assert_eq!(goes_low(cut), tie == Side::Low);
        }
    }
}
