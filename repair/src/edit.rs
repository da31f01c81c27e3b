//! Changed copies of a tree.

use soundwood_envs::{Action, Law, Policy, Spec};
use soundwood_trees::{Node, Sum, Tree};

use crate::laws;

/// The distinct `feature`s of its splits.
pub fn directions(tree: &Tree) -> Vec<usize> {
    let mut directions: Vec<usize> = tree.splits().map(|split| split.0).collect();
    directions.sort_unstable();
    directions.dedup();
    directions
}

pub fn is_oblique(tree: &Tree) -> bool {
    !tree.sums().is_empty()
}

pub fn has_gains(tree: &Tree) -> bool {
    tree.laws()
        .iter()
        .any(|law| law.features().next().is_some())
}

/// The trees that always take one action; or that hold every control at the same share of its range, or
/// one at an end and the others in the middle.
pub fn constants(spec: &Spec) -> Vec<Tree> {
    let (controls, leaf) = (&spec.controls, |action| [Node::Leaf(Action::at(action))]);
    if controls.is_empty() {
        let constant =
            |action| Tree::new(spec.features.clone(), spec.actions.clone(), &leaf(action));
        return (0..spec.actions.len()).flat_map(constant).collect();
    }
    let together = [0.5, 0.0, 0.25, 0.75, 1.0].map(|share| laws::constant(controls, |_| share));
    let alone = |at: usize| {
        laws::constant(
            controls,
            |own| if own == at / 2 { (at % 2) as f64 } else { 0.5 },
        )
    };
    let all = together.into_iter().chain(
        (0..2 * controls.len())
            .filter(|_| controls.len() > 1)
            .map(alone),
    );
    all.flat_map(|law| Tree::for_controls(spec, &[law], &[], &leaf(0)))
        .collect()
}

/// How many weights, thresholds and offsets a reader has to take in.
pub fn numbers(tree: &Tree) -> usize {
    let functions = tree.laws().iter().flat_map(Law::affine);
    tree.splits().count()
        + tree.sums().iter().map(|sum| sum.0.len() - 1).sum::<usize>()
        + functions
            .map(|function| function.terms.len() + 1)
            .sum::<usize>()
}

/// The tree with the same sums, and other laws and nodes.
pub fn rebuilt(tree: &Tree, laws: &[Law], nodes: &[Node]) -> Tree {
    (tree.with_parts(laws, tree.sums(), nodes))
        .map_or_else(|_| tree.clone(), |tree| tree.simplified())
}

/// The tree with each test replaced by the sum and the threshold that `test` gives for it.
pub fn with_tests(tree: &Tree, test: impl Fn(usize, f64) -> (Sum, f64)) -> Tree {
    with_laws_and_tests(tree, tree.laws(), test)
}

pub fn with_laws_and_tests(
    tree: &Tree,
    laws: &[Law],
    test: impl Fn(usize, f64) -> (Sum, f64),
) -> Tree {
    let (mut nodes, mut sums) = (tree.nodes().to_vec(), Vec::new());
    for node in &mut nodes {
        if let Node::Split {
            feature,
            threshold,
            le,
            gt,
        } = node
        {
            let (sum, cut) = test(*feature, *threshold);
            let (sum, is_flipped) = sum.upright();
            (*feature, *threshold) = (
                tree.features().len() + sums.len(),
                if is_flipped { 0.0 - cut } else { cut },
            );
            if is_flipped {
                std::mem::swap(le, gt);
            }
            sums.push(sum);
        }
    }
    tree.with_parts(laws, &sums, &nodes)
        .unwrap_or_else(|_| tree.clone())
}

/// The tree that is `le` where `sum` is at most `threshold`, and `gt` elsewhere.
pub fn joined(sum: Sum, threshold: f64, [le, gt]: [&Tree; 2]) -> Option<Tree> {
    let (width, (sum, is_flipped)) = (le.features().len(), sum.upright());
    let (mut laws, mut sums, mut nodes) = (Vec::new(), vec![sum], vec![Node::Leaf(Action(0))]);
    let [le, gt] = if is_flipped { [gt, le] } else { [le, gt] };
    let roots = [le, gt].map(|tree| {
        let first = nodes.len();
        nodes.extend(tree.nodes().iter().map(|&node| match node {
            Node::Leaf(action) => Node::Leaf(Action::at(laws.len() + action.index())),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => Node::Split {
                feature: feature + if feature < width { 0 } else { sums.len() },
                threshold,
                le: first + le,
                gt: first + gt,
            },
        }));
        laws.extend_from_slice(tree.laws());
        sums.extend_from_slice(tree.sums());
        first
    });
    nodes[0] = Node::Split {
        feature: width,
        threshold: if is_flipped {
            0.0 - threshold
        } else {
            threshold
        },
        le: roots[0],
        gt: roots[1],
    };
    le.with_parts(&laws, &sums, &nodes).ok()
}

/// The tree with another node at `at`, whose children may be among the nodes that are `added` after the tree's own.
fn with_node(tree: &Tree, at: usize, node: Node, added: &[Node]) -> Tree {
    let mut nodes = [tree.nodes(), added].concat();
    nodes[at] = node;
    tree.with_nodes(&nodes)
        .map_or_else(|_| tree.clone(), |tree| tree.simplified())
}

/// Every tree in which one leaf has another action, one test has given way to a child, or one sum or law has lost a term. That
/// term is taken at its feature's mean.
pub fn simplifications(tree: &Tree, means: &[f64]) -> Vec<Tree> {
    let mut trees = laws::simplifications(tree, means);
    for (at, &node) in tree.nodes().iter().enumerate() {
        let others: Vec<Node> = match node {
            Node::Split { le, gt, .. } => vec![tree.nodes()[le], tree.nodes()[gt]],
            Node::Leaf(_) => (0..tree.actions().len())
                .map(|action| Node::Leaf(Action::at(action)))
                .collect(),
        };
        trees.extend(
            others
                .into_iter()
                .filter(|other| *other != node)
                .map(|other| with_node(tree, at, other, &[])),
        );
    }
    for direction in directions(tree) {
        // The term whose weight is 1 stays, so that the others stay short.
        for (dropped, weight) in tree.terms(direction).filter(|term| term.1 != 1.0) {
            let test = |feature: usize, threshold: f64| match feature == direction {
                true => (
                    Sum(tree
                        .terms(feature)
                        .filter(|term| term.0 != dropped)
                        .collect()),
                    crate::tune::short(threshold - weight * means[dropped], threshold),
                ),
                false => (Sum(tree.terms(feature).collect()), threshold),
            };
            trees.push(with_tests(tree, test).simplified());
        }
    }
    trees
}

/// The index of the leaf that decides an observation.
pub fn leaf_of(tree: &Tree, observation: &[f32]) -> usize {
    let mut at = 0;
    while let Node::Split {
        feature,
        threshold,
        le,
        gt,
    } = tree.nodes()[at]
    {
        at = if tree.value(feature, observation) <= threshold {
            le
        } else {
            gt
        };
    }
    at
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Builtin;

    use super::*;

    #[test]
    fn a_joined_tree_acts_as_the_one_on_each_side_of_its_test() {
        let constants = constants(&Builtin::MountainCar.system().spec);
        let [left, none, right] = [0, 1, 2].map(|action| &constants[action]);
        let inner = joined(Sum(vec![(0, 1.0), (1, 2.0)]), 1.0, [left, none]).unwrap();
        let outer = joined(Sum(vec![(0, -1.0), (1, 0.5)]), 3.0, [&inner, right]).unwrap();
        for (observation, action) in [([0.0, 0.0], 0), ([0.0, 1.0], 1), ([-4.0, 0.0], 2)] {
            assert_eq!(outer.act(&observation), Action::at(action));
        }
    }
}
