//! Deciding for many runs side by side.

use multiversion::multiversion;
use soundwood_envs::{Float, LANES, Lanes, Policy};

use crate::{Node, Tree, largest_f32_at_most};

/// Up to here, making every test in every lane is faster than walking the tree for each.
const MAX_BRANCH_FREE: usize = 255;

/// A tree made ready for the lane simulator. It decides as the tree does, after the cast to `f32`.
#[derive(Clone, Debug)]
pub struct LaneTree {
    tree: Tree,
    /// The nodes in post-order, for a stack machine. Empty for a large tree.
    steps: Vec<Step>,
    readings: Vec<Lanes<f32>>,
    stack: Vec<Lanes<f32>>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Push(f32),
    /// Keeps the top of the stack where the feature is at most the limit, and else the entry under it.
    Choose {
        feature: usize,
        limit: f32,
    },
}

impl LaneTree {
    pub fn new(tree: &Tree) -> Self {
        let step = |node: &Node| match *node {
            Node::Leaf(action) => Step::Push(action.0 as f32),
            Node::Split {
                feature, threshold, ..
            } => Step::Choose {
                feature,
                limit: largest_f32_at_most(threshold),
            },
        };
        let is_small = tree.nodes().len() <= MAX_BRANCH_FREE;
        Self {
            steps: tree
                .nodes()
                .iter()
                .rev()
                .filter(|_| is_small)
                .map(step)
                .collect(),
            readings: vec![Lanes::default(); tree.features().len()],
            stack: vec![Lanes::default(); tree.depth() + 1],
            tree: tree.clone(),
        }
    }

    /// The index of each lane's action.
    #[inline]
    pub fn act<F: Float>(&mut self, features: &[Lanes<F>]) -> Lanes<F> {
        act(self, features)
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn act<F: Float>(tree: &mut LaneTree, features: &[Lanes<F>]) -> Lanes<F> {
    for (reading, feature) in tree.readings.iter_mut().zip(features) {
        for lane in 0..LANES {
            reading.0[lane] = feature.0[lane].widen() as f32;
        }
    }
    if tree.steps.is_empty() {
        let mut observation = vec![0.0; features.len()];
        for lane in 0..LANES {
            observation
                .iter_mut()
                .zip(&tree.readings)
                .for_each(|(value, reading)| *value = reading.0[lane]);
            tree.stack[0].0[lane] = tree.tree.act(&observation).0 as f32;
        }
    }
    let mut height = 0;
    for &step in &tree.steps {
        match step {
            Step::Push(action) => {
                tree.stack[height] = Lanes([action; LANES]);
                height += 1;
            }
            Step::Choose { feature, limit } => {
                height -= 1;
                let (low, reading) = (tree.stack[height], &tree.readings[feature]);
                let high = &mut tree.stack[height - 1];
                for lane in 0..LANES {
                    high.0[lane] = if reading.0[lane] <= limit {
                        low.0[lane]
                    } else {
                        high.0[lane]
                    };
                }
            }
        }
    }
    let mut actions = Lanes::default();
    for lane in 0..LANES {
        actions.0[lane] = F::narrow(tree.stack[0].0[lane].into());
    }
    actions
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Action;

    use super::*;

    #[test]
    fn lanes_decide_as_the_tree_does_at_every_size() {
        for depth in [0, 1, 3, 9] {
            let splits = (1usize << depth) - 1;
            let node = |i: usize| match i < splits {
                true => Node::Split {
                    feature: i % 2,
                    threshold: (i * 7 % 11) as f64 / 10.0,
                    le: 2 * i + 1,
                    gt: 2 * i + 2,
                },
                false => Node::Leaf(Action::at(i % 3)),
            };
            let nodes: Vec<Node> = (0..=2 * splits).map(node).collect();
            let names = |names: &str| names.split(' ').map(String::from).collect();
            let tree = Tree::new(names("x y"), names("a b c"), &nodes).unwrap();
            let features = [3, 5]
                .map(|step| Lanes(std::array::from_fn(|lane| (lane * step % 13) as f64 / 10.0)));
            let actions = LaneTree::new(&tree).act(&features);
            for lane in 0..LANES {
                let expected = tree.act(&features.map(|feature| feature.0[lane] as f32));
                assert_eq!(actions.0[lane], f64::from(expected.0));
            }
        }
    }
}
