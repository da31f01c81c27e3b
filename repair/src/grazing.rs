//! Where runs move slowly near a test's threshold. A proof tells runs that cross briskly apart, once and exactly. It must join
//! the actions of those that graze or chatter.

use std::array::from_fn;

use soundwood_envs::{LANES, Lanes};
use soundwood_trees::{Node, Tree};

use crate::batch::Row;

/// A run grazes within this height and this speed, in units of what the test's terms change in a period.
const NEAR: f32 = 1.5;
const SLOW: f32 = 0.8;
/// A test crowds a run by at most this much.
const MOST_CROWDING: f32 = 100.0;

struct Test {
    node: usize,
    children: [usize; 2],
    terms: Vec<(usize, f32)>,
    threshold: f32,
    /// How far from a run the enclosure of its chatter reaches across this test.
    reach: f32,
    /// How far each run was above the threshold a period ago.
    height: Row,
}

pub struct Grazing {
    /// Parents first.
    tests: Vec<Test>,
    /// For each node, 1 in the lanes that reach it.
    reached: Vec<Row>,
}

impl Grazing {
    /// For each feature, `changes` has its mean change in a period, and `radii` how far an enclosure of chatter reaches.
    pub fn new(tree: &Tree, changes: &[f32], radii: &[f32]) -> Self {
        let test = |(node, split): (usize, &Node)| {
            let Node::Split {
                feature,
                threshold,
                le,
                gt,
            } = *split
            else {
                return None;
            };
            let terms = || tree.terms(feature).map(|(i, weight)| (i, weight as f32));
            let unit: f32 = terms().map(|(i, weight)| weight.abs() * changes[i]).sum();
            let squares = terms().map(|(i, weight)| (weight * radii[i]).powi(2));
            Some(Test {
                node,
                children: [le, gt],
                terms: terms().map(|(i, weight)| (i, weight / unit)).collect(),
                threshold: threshold as f32 / unit,
                reach: squares.sum::<f32>().sqrt() / unit,
                height: Lanes([f32::INFINITY; LANES]),
            })
        };
        Self {
            tests: tree.nodes().iter().enumerate().filter_map(test).collect(),
            reached: vec![Lanes([1.0; LANES]); tree.nodes().len()],
        }
    }

    /// How much each run grazes a test on its path, from 0 to 1; and how much the second nearest test crowds it, which is the
    /// square of that test's reach over its height. It is to be called in every period.
    pub fn look(&mut self, readings: &[Row]) -> [Row; 2] {
        let [mut grazes, mut nearest, mut second] = [Row::default(); 3];
        for test in &mut self.tests {
            let terms =
                (test.terms.iter()).map(|&(i, weight)| readings[i] * Lanes([weight; LANES]));
            let height = terms.fold(Lanes([-test.threshold; LANES]), |sum, term| sum + term);
            let (reached, speed) = (self.reached[test.node], height - test.height);
            for lane in 0..LANES {
                let away = (height.0[lane] / NEAR).powi(2) + (speed.0[lane] / SLOW).powi(2);
                let graze = (2.0 - 2.0 * away).clamp(0.0, 1.0);
                grazes.0[lane] = grazes.0[lane].max(reached.0[lane] * graze);
                let crowding =
                    reached.0[lane] * (test.reach / height.0[lane]).powi(2).min(MOST_CROWDING);
                second.0[lane] = second.0[lane].max(crowding.min(nearest.0[lane]));
                nearest.0[lane] = nearest.0[lane].max(crowding);
            }
            let above = reached * Lanes(from_fn(|lane| f32::from(height.0[lane] > 0.0)));
            self.reached[test.children[0]] = reached - above;
            (self.reached[test.children[1]], test.height) = (above, height);
        }
        [grazes, second]
    }
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Action;

    use super::*;

    #[test]
    fn only_a_run_that_is_both_near_and_slow_grazes() {
        let split = Node::Split {
            feature: 0,
            threshold: 10.0,
            le: 1,
            gt: 2,
        };
        let nodes = [split, Node::Leaf(Action(0)), Node::Leaf(Action(1))];
        let tree = Tree::new(vec!["x".into()], vec!["a".into(), "b".into()], &nodes).unwrap();
        for (from, to, graze) in [(9.9, 10.1, 1.0), (8.0, 10.1, 0.0), (3.9, 4.1, 0.0)] {
            let mut grazing = Grazing::new(&tree, &[2.0], &[1.0]);
            grazing.look(&[Lanes([from; LANES])]);
            assert_eq!(grazing.look(&[Lanes([to; LANES])])[0].0, [graze; LANES]);
        }
    }
}
