//! Small changes to a tree. None adds a test, so every test of a repaired tree descends from one of VIPER's.

use rand::RngExt;
use soundwood_envs::Action;
use soundwood_trees::{Node, Tree};

use super::Random;
use super::beam::bell;

const MAX_DRAWS: usize = 32;

/// The root mean square deviation of each feature in some observations that lie one after another.
pub fn spreads(observations: &[f32], features: usize) -> Vec<f64> {
    let spread = |feature: usize| {
        let values = observations
            .iter()
            .skip(feature)
            .step_by(features)
            .map(|&value| f64::from(value));
        let count = values.len().max(1) as f64;
        let mean = values.clone().sum::<f64>() / count;
        (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count)
            .sqrt()
            .max(1e-9)
    };
    (0..features).map(spread).collect()
}

/// The tree with one or a few changes: a threshold shifts, a test gives way to a child, or a leaf takes another action.
pub fn changed(tree: &Tree, spreads: &[f64], random: &mut Random) -> Tree {
    let (mut nodes, actions) = (tree.nodes().to_vec(), tree.actions().len());
    // Most draws of a leaf change nothing, and pruning may leave only leaves.
    for _ in 0..MAX_DRAWS {
        let at = random.random_range(0..nodes.len());
        match (nodes[at], random.random::<f64>()) {
            // With two actions, pruning does the same. Otherwise it is seldom what a tree needs.
            (Node::Leaf(_), chance) if nodes.len() > 1 && (actions <= 2 || chance > 0.2) => {
                continue;
            }
            (Node::Leaf(_), _) => {
                nodes[at] = Node::Leaf(Action::at(random.random_range(0..actions)))
            }
            (Node::Split { le, gt, .. }, ..0.25) => {
                nodes[at] = nodes[if random.random() { le } else { gt }]
            }
            (
                Node::Split {
                    feature,
                    threshold,
                    le,
                    gt,
                },
                _,
            ) => {
                let shift =
                    spreads[feature] * f64::from(bell(random)) * 0.03f64.powf(random.random());
                // A short decimal, a few hundred times finer than the feature's spread.
                let places = (2.5 - spreads[feature].log10()).ceil().max(0.0) as usize;
                let threshold = format!("{:.places$}", threshold + shift)
                    .parse::<f64>()
                    .map_or(threshold, |short| short + 0.0);
                nodes[at] = Node::Split {
                    feature,
                    threshold,
                    le,
                    gt,
                };
            }
        }
        if random.random_bool(0.6) {
            break;
        }
    }
    rebuilt(tree, &nodes)
}

/// Every tree in which one test has given way to a child.
pub fn prunings(tree: &Tree) -> impl Iterator<Item = Tree> {
    let children = |(at, node): (usize, &Node)| match *node {
        Node::Split { le, gt, .. } => vec![(at, le), (at, gt)],
        Node::Leaf(_) => Vec::new(),
    };
    tree.nodes()
        .iter()
        .enumerate()
        .flat_map(children)
        .map(|(at, child)| {
            let mut nodes = tree.nodes().to_vec();
            nodes[at] = nodes[child];
            rebuilt(tree, &nodes)
        })
}

fn rebuilt(tree: &Tree, nodes: &[Node]) -> Tree {
    tree.with_nodes(nodes)
        .map_or_else(|_| tree.clone(), |tree| tree.simplified())
}
