//! The tree itself, and how it decides.

use std::collections::{HashMap, HashSet};
use std::hint::select_unpredictable;
use std::sync::Arc;

use soundwood_envs::{Action, Control, Law, Network, Policy};

use crate::{Match, Sum};

/// The most splits on one path. Code may recurse this deep on an ordinary thread's stack.
pub const MAX_DEPTH: usize = 1000;

/// The most nodes in a tree.
pub const MAX_NODES: usize = 10_000_000;

/// One node. `le` and `gt` are indices into [`Tree::nodes`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Leaf(Action),
    /// Goes to `le` if the feature's [value](Tree::value) is at most `threshold`, and otherwise to `gt`.
    Split {
        /// An index into the tree's features and then, for an oblique test, on into its [sums](Tree::sums).
        feature: usize,
        threshold: f64,
        le: usize,
        gt: usize,
    },
}

/// Why a tree could not be built, read or used in an environment.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TreeError {
    #[error("line {line}, column {column}: {cause}")]
    File {
        line: usize,
        column: usize,
        cause: String,
    },
    #[error("{0}")]
    Invalid(String),
    #[error("the tree is deeper than the limit of {MAX_DEPTH} splits")]
    TooDeep,
    #[error("the tree has more than the limit of {MAX_NODES} nodes")]
    TooLarge,
    #[error(
        "the tree's {kind} `{name}` is not one of {environment}'s ({}): is it a tree for another environment?",
        known.join(", ")
    )]
    UnknownName {
        kind: &'static str,
        name: String,
        environment: String,
        known: Vec<String>,
    },
    #[error(
        "among the tree's labels {labels:?} is one that is not one of {environment}'s actions ({}), be they read as names, as the values that actions set, or as indices: write the actions' names in their place",
        known.join(", ")
    )]
    UnknownLabel {
        labels: Vec<f64>,
        environment: String,
        known: Vec<String>,
    },
    #[error(
        "the tree's {kind}s can be read in two ways: {first}; and {second}. Name the {kind}s in the tree's file, as the model does and in its order",
        kind = .0[0].kind, first = .0[0], second = .0[1]
    )]
    Ambiguous(Box<[Match; 2]>),
    #[error(
        "the tree has {found}, and {environment} takes {wanted}: is it a tree for another environment?"
    )]
    OtherKind {
        found: String,
        environment: String,
        wanted: String,
    },
}

/// A decision tree over named features, and actions or controls.
///
/// Its nodes lie in pre-order: the root is at index 0, and children follow their parent.
/// Every index is in range and every threshold and weight is finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub(crate) features: Vec<String>,
    /// With controls, each law as it is printed.
    pub(crate) actions: Vec<String>,
    pub(crate) controls: Vec<Control>,
    pub(crate) laws: Vec<Law>,
    /// If there is one, it picks the action in place of the nodes, which are a single leaf.
    pub(crate) scores: Option<Arc<Network>>,
    pub(crate) nodes: Vec<Node>,
    /// Distinct, and each in use.
    pub(crate) sums: Vec<Sum>,
    /// The features that sums and laws read, in the order in which each adds them.
    pub(crate) order: Vec<usize>,
}

impl Tree {
    /// The tree that hangs from `nodes[0]`. Nodes may lie in any order; unreachable ones go.
    pub fn new(
        features: Vec<String>,
        actions: Vec<String>,
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        Self::oblique(features, actions, &[], nodes)
    }

    /// The same with oblique tests: a split's `feature` counts on into `sums`, whose terms are added in the features' order.
    pub fn oblique(
        features: Vec<String>,
        actions: Vec<String>,
        sums: &[Sum],
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        let order = (0..features.len()).collect();
        Self::ordered(features, actions, sums, order, nodes)
    }

    /// `order` lists every feature that a sum reads.
    pub(crate) fn ordered(
        features: Vec<String>,
        actions: Vec<String>,
        sums: &[Sum],
        order: Vec<usize>,
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        distinct("feature", &features)?;
        distinct("action", &actions)?;
        let mut tree = Self {
            features,
            actions,
            nodes: Vec::with_capacity(nodes.len()),
            sums: Vec::new(),
            controls: Vec::new(),
            laws: Vec::new(),
            scores: None,
            order,
        };
        tree.copy(nodes, sums, 0, 0)?;
        tree.gather(sums)?;
        Ok(tree)
    }

    /// Takes each of `sums` that a node uses, once, and numbers them anew. One feature with a weight of 1 is no sum.
    fn gather(&mut self, sums: &[Sum]) -> Result<(), TreeError> {
        let ranks: HashMap<usize, usize> = self.order.iter().copied().zip(0..).collect();
        let (width, mut known) = (self.features.len(), HashMap::new());
        for node in &mut self.nodes {
            let Node::Split { feature, .. } = node else {
                continue;
            };
            let Some(at) = feature.checked_sub(width) else {
                continue;
            };
            let mut terms = sums[at].0.clone();
            terms.sort_by_key(|term| ranks.get(&term.0));
            if !(terms.iter()).all(|term| ranks.contains_key(&term.0) && term.1.is_normal())
                || terms.windows(2).any(|pair| pair[0].0 == pair[1].0)
            {
                let cause =
                    "a sum takes each feature once, with a finite weight from 2.3e-308 up in size";
                return Err(TreeError::Invalid(cause.into()));
            }
            let key: Vec<_> = terms
                .iter()
                .map(|term| (term.0, term.1.to_bits()))
                .collect();
            *feature = match terms[..] {
                [(only, 1.0)] => only,
                _ => *known.entry(key).or_insert_with(|| {
                    self.sums.push(Sum(terms));
                    width + self.sums.len() - 1
                }),
            };
        }
        let read: HashSet<usize> = (self.sums.iter().flat_map(|sum| &sum.0))
            .map(|term| term.0)
            .collect();
        self.order.retain(|feature| read.contains(feature));
        Ok(())
    }

    /// Appends the subtree at `source[at]`, checking it, and returns its new index.
    fn copy(
        &mut self,
        source: &[Node],
        sums: &[Sum],
        at: usize,
        depth: usize,
    ) -> Result<usize, TreeError> {
        let missing = |kind, index| TreeError::Invalid(format!("there is no {kind} {index}"));
        if depth > MAX_DEPTH {
            return Err(TreeError::TooDeep);
        }
        let index = self.nodes.len();
        if index == MAX_NODES {
            return Err(TreeError::TooLarge);
        }
        let node = *source.get(at).ok_or_else(|| missing("node", at))?;
        self.nodes.push(node);
        match node {
            Node::Leaf(action) if action.index() >= self.actions.len() => {
                return Err(missing("action", action.index()));
            }
            Node::Leaf(_) => {}
            Node::Split { feature, .. } if feature >= self.features.len() + sums.len() => {
                return Err(missing("feature", feature));
            }
            Node::Split { threshold, .. } if !threshold.is_finite() => {
                return Err(TreeError::Invalid(NOT_FINITE.into()));
            }
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                let sum = feature.checked_sub(self.features.len()).map(|at| &sums[at]);
                if sum.is_some_and(|sum| sum.0.is_empty()) {
                    self.nodes.pop();
                    return self.copy(
                        source,
                        sums,
                        if threshold >= 0.0 { le } else { gt },
                        depth + 1,
                    );
                }
                self.nodes[index] = Node::Split {
                    feature,
                    threshold,
                    le: self.copy(source, sums, le, depth + 1)?,
                    gt: self.copy(source, sums, gt, depth + 1)?,
                };
            }
        }
        Ok(index)
    }

    /// A tree with the same names and sums, and other nodes.
    pub fn with_nodes(&self, nodes: &[Node]) -> Result<Self, TreeError> {
        let (features, actions) = (self.features.clone(), self.actions.clone());
        match self.controls[..] {
            [] => Self::ordered(features, actions, &self.sums, self.order.clone(), nodes),
            _ => Self::with_laws(
                features,
                (self.controls.clone(), &self.laws),
                &self.sums,
                self.order.clone(),
                nodes,
            ),
        }
    }

    pub fn features(&self) -> &[String] {
        &self.features
    }

    pub fn actions(&self) -> &[String] {
        &self.actions
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The left sides of the oblique tests. An axis-aligned tree has none.
    pub fn sums(&self) -> &[Sum] {
        &self.sums
    }

    /// The sum that a split's `feature` stands for, if the test is oblique.
    #[inline]
    pub fn sum(&self, feature: usize) -> Option<&Sum> {
        self.sums.get(feature.checked_sub(self.features.len())?)
    }

    /// The features that a split's `feature` reads, with their weights, in the order in which they are added.
    pub fn terms(&self, feature: usize) -> impl Iterator<Item = (usize, f64)> {
        let sum = self.sum(feature);
        let terms = sum.into_iter().flat_map(|sum| sum.0.iter().copied());
        terms.chain(sum.is_none().then_some((feature, 1.0)))
    }

    pub(crate) fn order(&self) -> &[usize] {
        &self.order
    }

    /// What a split on `feature` compares with its threshold.
    #[inline]
    pub fn value(&self, feature: usize, observation: &[f32]) -> f64 {
        match self.sum(feature) {
            None => observation[feature].into(),
            Some(sum) => sum.value(observation),
        }
    }

    /// Each feature that a split or a law reads, once for each.
    pub fn features_read(&self) -> impl Iterator<Item = usize> {
        let terms = self.splits().flat_map(|(feature, _)| self.terms(feature));
        terms.map(|term| term.0).chain(self.features_of_laws())
    }

    /// The `feature` and the threshold of each split.
    pub fn splits(&self) -> impl Iterator<Item = (usize, f64)> {
        self.nodes.iter().filter_map(|node| match *node {
            Node::Split {
                feature, threshold, ..
            } => Some((feature, threshold)),
            Node::Leaf(_) => None,
        })
    }

    pub fn leaves(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }

    /// The most splits on a path from the root to a leaf.
    pub fn depth(&self) -> usize {
        let mut heights = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Node::Split { le, gt, .. } = *node {
                heights[index] = 1 + heights[le].max(heights[gt]);
            }
        }
        heights[0]
    }
}

impl Policy for Tree {
    #[inline]
    fn act(&self, observation: &[f32]) -> Action {
        if let Some(network) = &self.scores {
            return network.choose(observation);
        }
        let mut at = 0;
        loop {
            match self.nodes[at] {
                Node::Leaf(action) => return action,
                Node::Split {
                    feature,
                    threshold,
                    le,
                    gt,
                } => {
                    let below = self.value(feature, observation) <= threshold;
                    at = if below { le } else { gt };
                }
            }
        }
    }

    fn laws(&self) -> &[Law] {
        &self.laws
    }

    fn effort(&self) -> usize {
        self.network().map_or(0, |network| network.effort())
    }

    /// Takes all observations down a level at a time, so that their reads of a large tree overlap.
    fn act_all(&self, observations: &[f32], actions: &mut [Action]) {
        const TOGETHER: usize = 32;
        let width = self.features.len();
        if let Some(network) = &self.scores {
            let rows = observations.chunks(width).zip(actions);
            return rows.for_each(|(row, action)| *action = network.choose(row));
        }
        for (group, actions) in actions.chunks_mut(TOGETHER).enumerate() {
            let (mut places, mut moved) = ([0; TOGETHER], true);
            while std::mem::take(&mut moved) {
                for (row, (at, action)) in places.iter_mut().zip(&mut *actions).enumerate() {
                    match self.nodes[*at] {
                        Node::Leaf(chosen) => *action = chosen,
                        Node::Split {
                            feature,
                            threshold,
                            le,
                            gt,
                        } => {
                            let seen = self
                                .value(feature, &observations[(group * TOGETHER + row) * width..]);
                            (*at, moved) = (select_unpredictable(seen <= threshold, le, gt), true);
                        }
                    }
                }
            }
        }
    }
}

pub(crate) const NOT_FINITE: &str =
    "a threshold, a weight or an offset must be a finite number, not NaN or infinity";

pub(crate) fn distinct(kind: &str, names: &[String]) -> Result<(), TreeError> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(TreeError::Invalid(format!(
            "the {kind} `{name}` is listed twice"
        ))),
        None => Ok(()),
    }
}
