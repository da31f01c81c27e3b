//! Deciding for many runs side by side.

use std::sync::Arc;

use multiversion::multiversion;
use soundwood_envs::{Action, Affine, Float, LANES, Lanes, Policy};

use crate::{Node, Sum, Tree, largest_f32_at_most};

/// Up to here, making every test in every lane is faster than walking the tree for each.
const MAX_BRANCH_FREE: usize = 255;

/// A tree made ready for the lane simulator. It decides as the tree does, after the cast to `f32`.
#[derive(Clone, Debug)]
pub struct LaneTree {
    /// The tree itself, if it is a network or too large for `steps`.
    large: Option<Arc<Tree>>,
    /// The tests, children first.
    steps: Vec<Step>,
    /// The oblique tests, with their thresholds.
    sums: Vec<(Sum, f64)>,
    /// The features, and then for each oblique test 0 where it holds and 1 elsewhere.
    readings: Vec<Lanes<f32>>,
    registers: Vec<Lanes<f32>>,
    /// The register that ends up with the action.
    root: usize,
    /// For each control, its range and its function in each affine law.
    controls: Vec<([f32; 2], Vec<Affine>)>,
}

/// One test.
#[derive(Clone, Copy, Debug)]
struct Step {
    feature: usize,
    limit: f32,
    /// The registers that hold the action on each side.
    le: usize,
    gt: usize,
    result: usize,
}

impl LaneTree {
    pub fn new(tree: &Tree) -> Self {
        // The first registers hold each action in every lane; one for each node follows.
        let (nodes, actions) = (tree.nodes(), tree.actions().len());
        let register = |node: usize| match nodes[node] {
            Node::Leaf(action) => action.index(),
            Node::Split { .. } => actions + node,
        };
        let (width, mut sums) = (tree.features().len(), Vec::new());
        let step = |(node, split): (usize, &Node)| match *split {
            Node::Leaf(_) => None,
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                sums.extend(tree.sum(feature).map(|sum| (sum.clone(), threshold)));
                let (feature, limit) = match feature < width {
                    true => (feature, largest_f32_at_most(threshold)),
                    false => (width + sums.len() - 1, 0.0),
                };
                Some(Step {
                    feature,
                    limit,
                    le: register(le),
                    gt: register(gt),
                    result: register(node),
                })
            }
        };
        let is_small = nodes.len() <= MAX_BRANCH_FREE && tree.scores.is_none();
        let steps: Vec<Step> = nodes
            .iter()
            .enumerate()
            .rev()
            .filter(|_| is_small)
            .filter_map(step)
            .collect();
        let registers = (0..actions + nodes.len().min(MAX_BRANCH_FREE))
            .map(|action| Lanes([action as f32; LANES]));
        let control = |(at, control): (usize, &soundwood_envs::Control)| {
            let functions = tree.laws().iter().flat_map(|law| law.affine().get(at));
            (
                [control.low as f32, control.high as f32],
                functions.cloned().collect(),
            )
        };
        Self {
            controls: tree.controls().iter().enumerate().map(control).collect(),
            large: (!is_small).then(|| tree.clone().into()),
            steps,
            readings: vec![Lanes::default(); width + sums.len()],
            sums,
            registers: registers.collect(),
            root: register(0),
        }
    }

    /// How many tests a decision takes, with each term of a sum as one more.
    pub fn splits(&self) -> usize {
        if self.large.is_some() {
            MAX_BRANCH_FREE
        } else {
            self.steps.len() + self.sums.iter().map(|(sum, _)| sum.0.len()).sum::<usize>()
        }
    }

    /// The index of each lane's action.
    #[inline]
    pub fn act<F: Float>(&mut self, features: &[Lanes<F>]) -> Lanes<F> {
        act(self, features)
    }

    /// Sets each lane's controls by its affine law. The sums are in single precision, which is enough to tune a tree by.
    /// Returns the index of each lane's law.
    #[inline]
    pub fn steer(&mut self, features: &[Lanes<f32>], controls: &mut [Lanes<f32>]) -> Lanes<f32> {
        let laws = match self.steps.is_empty() && self.large.is_none() {
            true => Lanes::default(),
            false => self.act(features),
        };
        steer(&self.controls, &laws, features, controls);
        laws
    }

    /// How many terms and offsets its laws have.
    pub fn terms(&self) -> usize {
        let functions = self.controls.iter().flat_map(|control| &control.1);
        functions.map(|function| function.terms.len() + 1).sum()
    }

    /// The same as [`Self::act`], where a system without a policy takes its first action.
    #[inline]
    pub fn act_or_first<F: Float>(tree: &mut Option<Self>, features: &[Lanes<F>]) -> Lanes<F> {
        tree.as_mut()
            .map_or_else(Lanes::default, |tree| tree.act(features))
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn act<F: Float>(tree: &mut LaneTree, features: &[Lanes<F>]) -> Lanes<F> {
    for (reading, feature) in tree.readings.iter_mut().zip(features) {
        for lane in 0..LANES {
            reading.0[lane] = feature.0[lane].widen() as f32;
        }
    }
    for (at, (Sum(terms), threshold)) in tree.sums.iter().enumerate() {
        let mut sum = [0.0; LANES];
        for &(feature, weight) in terms {
            for (sum, &reading) in sum.iter_mut().zip(&tree.readings[feature].0) {
                *sum += weight * f64::from(reading);
            }
        }
        for (side, sum) in tree.readings[features.len() + at].0.iter_mut().zip(sum) {
            *side = 1.0 - f32::from(sum <= *threshold);
        }
    }
    if let Some(large) = &tree.large {
        let row = |lane: usize| tree.readings.iter().map(move |reading| reading.0[lane]);
        let mut actions = [Action(0); LANES];
        large.act_all(&(0..LANES).flat_map(row).collect::<Vec<_>>(), &mut actions);
        tree.registers[tree.root] = Lanes(actions.map(|action| action.0 as f32));
    }
    test(&tree.steps, &tree.readings, &mut tree.registers);
    let mut actions = Lanes::default();
    for lane in 0..LANES {
        actions.0[lane] = F::narrow(tree.registers[tree.root].0[lane].into());
    }
    actions
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn test(steps: &[Step], readings: &[Lanes<f32>], registers: &mut [Lanes<f32>]) {
    for step in steps {
        let (reading, low, high) = (
            &readings[step.feature],
            &registers[step.le],
            &registers[step.gt],
        );
        let mut chosen = Lanes::default();
        for lane in 0..LANES {
            // Exact for whole numbers. The compiler would not turn an `if` here into vector instructions.
            let goes_low = f32::from(reading.0[lane] <= step.limit);
            chosen.0[lane] = high.0[lane] + goes_low * (low.0[lane] - high.0[lane]);
        }
        registers[step.result] = chosen;
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn steer(
    functions: &[([f32; 2], Vec<Affine>)],
    laws: &Lanes<f32>,
    features: &[Lanes<f32>],
    controls: &mut [Lanes<f32>],
) {
    for (([low, high], functions), control) in functions.iter().zip(controls) {
        let mut chosen = [0u32; LANES];
        for (law, Affine { terms, offset }) in functions.iter().enumerate() {
            let mut sum = [*offset as f32; LANES];
            for &(feature, weight) in terms {
                for (sum, reading) in sum.iter_mut().zip(&features[feature].0) {
                    *sum += weight as f32 * reading;
                }
            }
            for ((chosen, sum), &taken) in chosen.iter_mut().zip(sum).zip(&laws.0) {
                *chosen |= sum.to_bits() & u32::from(taken == law as f32).wrapping_neg();
            }
        }
        for (control, bits) in control.0.iter_mut().zip(chosen) {
            *control = f32::from_bits(bits).clamp(*low, *high);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_decide_as_the_tree_does_at_every_size() {
        for depth in [0, 1, 3, 9] {
            let splits = (1usize << depth) - 1;
            let node = |i: usize| match i < splits {
                true => Node::Split {
                    feature: i % 3,
                    threshold: (i * 7 % 11) as f64 / 10.0,
                    le: 2 * i + 1,
                    gt: 2 * i + 2,
                },
                false => Node::Leaf(Action::at(i % 3)),
            };
            let nodes: Vec<Node> = (0..=2 * splits).map(node).collect();
            let names = |names: &str| names.split(' ').map(String::from).collect();
            let tree = Tree::oblique(
                names("x y"),
                names("a b c"),
                &[Sum::of_weights(&[1.5, -0.5])],
                &nodes,
            )
            .unwrap();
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
