//! The paper's learner: CART with the Gini index, from linfa-trees.
//!
//! linfa sees each feature's ranks and not its values, since it merges values that are closer
//! than 1e-5. Its tree is then copied with real thresholds; its own `predict` is never used.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{Hash, Hasher};

use linfa::Label;
use linfa::traits::Fit;
use linfa_trees::{DecisionTree, TreeNode};
use ndarray::{Array1, Array2, Ix1};
use soundwood_envs::Action;
use soundwood_trees::{Node, short_threshold};

use super::data::Dataset;
use crate::LearnError;

/// Weights are whole numbers with this sum, so that linfa's `f32` running totals are exact.
const TOTAL_WEIGHT: f64 = (1 << 23) as f64;

/// An action as linfa's label.
///
/// linfa sums impurities and breaks ties in the order of randomly keyed hash maps. This label
/// feeds the hasher until the hash's low bits are its own index, which fixes that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    action: Action,
    /// The buckets of a map that holds every action: a power of two.
    buckets: u64,
}

impl Label for Class {}

impl Hash for Class {
    fn hash<H: Hasher>(&self, state: &mut H) {
        while state.finish() & self.buckets.saturating_sub(1) != u64::from(self.action.0) {
            state.write_u8(0);
        }
    }
}

/// The samples that have any weight, as linfa takes them.
struct Table {
    samples: linfa::Dataset<f64, Class, Ix1>,
    /// For each feature, the value of each rank.
    values: Vec<Vec<f32>>,
    actions: usize,
}

pub fn fit(data: &Dataset, max_depth: usize, max_leaves: usize) -> Result<Vec<Node>, LearnError> {
    let table = Table::new(data);
    if table.samples.weights.is_empty() {
        // The teacher values all actions alike, everywhere.
        return Ok(vec![Node::Leaf(Action(0))]);
    }
    let model = DecisionTree::params()
        .max_depth(Some(max_depth))
        .fit(&table.samples)
        .map_err(|error| LearnError::Fit(error.to_string()))?;
    Ok(table.copy(model.root_node(), max_leaves))
}

impl Table {
    fn new(data: &Dataset) -> Self {
        // VIPER's weight is the gap between the best and the worst action.
        let gap = |sample| f64::from(data.regrets(sample).iter().copied().fold(0.0, f32::max));
        let unit = (0..data.len() as u32).map(gap).sum::<f64>() / TOTAL_WEIGHT;
        let buckets = (data.actions() as u64 * 8 / 7 + 1)
            .next_power_of_two()
            .max(4);
        let (mut rows, mut classes, mut weights) = (vec![None; data.len()], Vec::new(), Vec::new());
        let mut carried = 0.0;
        for (sample, row) in (0..).zip(&mut rows) {
            carried += gap(sample) / unit;
            if carried >= 1.0 {
                let best = data.regrets(sample).iter().position(|&lost| lost == 0.0);
                let action = Action::at(best.expect("the best action loses nothing"));
                *row = Some(classes.len());
                classes.push(Class { action, buckets });
                weights.push(carried.trunc() as f32);
                carried = carried.fract();
            }
        }
        let mut ranks = Array2::zeros((classes.len(), data.features()));
        let mut values = vec![Vec::new(); data.features()];
        for (feature, (column, values)) in data.columns().iter().zip(&mut values).enumerate() {
            for entry in column {
                if let Some(row) = rows[entry.sample as usize] {
                    if values.last() != Some(&entry.value) {
                        values.push(entry.value);
                    }
                    ranks[[row, feature]] = (values.len() - 1) as f64;
                }
            }
        }
        Self {
            samples: linfa::Dataset::new(ranks, Array1::from(classes)).with_weights(weights.into()),
            values,
            actions: data.actions(),
        }
    }

    /// Copies linfa's splits, those that remove the most impurity first, up to `max_leaves`.
    fn copy(&self, root: &TreeNode<f64, Class>, max_leaves: usize) -> Vec<Node> {
        let (mut nodes, mut sources, mut queue) = (Vec::new(), Vec::new(), BinaryHeap::new());
        let mut fresh = vec![(root, Vec::from_iter(0..self.samples.weights.len()))];
        loop {
            for (source, rows) in fresh.drain(..) {
                let (action, weight) = self.majority(&rows);
                if !source.is_leaf() {
                    // Non-negative doubles order as their bits do.
                    queue.push(((weight * source.split().2).to_bits(), Reverse(nodes.len())));
                }
                nodes.push(Node::Leaf(action));
                sources.push((source, rows));
            }
            let room = nodes.len().div_ceil(2) < max_leaves;
            let Some((_, Reverse(at))) = queue.pop().filter(|_| room) else {
                return nodes;
            };
            let (source, rows) = (sources[at].0, std::mem::take(&mut sources[at].1));
            let (feature, cut, _) = source.split();
            let rank = |&row: &usize| self.samples.records[[row, feature]] as usize;
            let (le, gt): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| rank(row) as f64 <= cut);
            let value = |rank: Option<usize>| self.values[feature][rank.expect("a side has rows")];
            nodes[at] = Node::Split {
                feature,
                threshold: short_threshold(
                    value(le.iter().map(rank).max()),
                    value(gt.iter().map(rank).min()),
                ),
                le: nodes.len(),
                gt: nodes.len() + 1,
            };
            let children = source.children().into_iter().flatten();
            fresh.extend(children.map(Box::as_ref).zip([le, gt]));
        }
    }

    /// The first action with the most weight among `rows`, and the weight of them all.
    fn majority(&self, rows: &[usize]) -> (Action, f64) {
        let mut weights = vec![0.0; self.actions];
        for &row in rows {
            weights[self.samples.targets[row].action.index()] += self.samples.weights[row];
        }
        (
            Action::greedy(&weights),
            f64::from(weights.iter().sum::<f32>()),
        )
    }
}
