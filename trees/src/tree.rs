//! The tree itself, and how it decides.

use std::collections::HashSet;
use std::hint::select_unpredictable;

use soundwood_envs::{Action, Policy};

use crate::Match;

/// The most splits on one path. Code may recurse this deep on an ordinary thread's stack.
pub const MAX_DEPTH: usize = 1000;

/// The most nodes in a tree.
pub const MAX_NODES: usize = 10_000_000;

/// One node. `le` and `gt` are indices into [`Tree::nodes`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Leaf(Action),
    /// Goes to `le` if `f64::from(observation[feature]) <= threshold`, and otherwise to `gt`.
    Split {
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
}

/// A decision tree over named features and actions.
///
/// Its nodes lie in pre-order: the root is at index 0, and children follow their parent.
/// Every index is in range and every threshold is finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    features: Vec<String>,
    actions: Vec<String>,
    nodes: Vec<Node>,
}

impl Tree {
    /// The tree that hangs from `nodes[0]`. Nodes may lie in any order; unreachable ones go.
    pub fn new(
        features: Vec<String>,
        actions: Vec<String>,
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        distinct("feature", &features)?;
        distinct("action", &actions)?;
        let mut tree = Self {
            features,
            actions,
            nodes: Vec::with_capacity(nodes.len()),
        };
        tree.copy(nodes, 0, 0)?;
        Ok(tree)
    }

    /// Appends the subtree at `source[at]`, checking it, and returns its new index.
    fn copy(&mut self, source: &[Node], at: usize, depth: usize) -> Result<usize, TreeError> {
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
            Node::Split { feature, .. } if feature >= self.features.len() => {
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
                self.nodes[index] = Node::Split {
                    feature,
                    threshold,
                    le: self.copy(source, le, depth + 1)?,
                    gt: self.copy(source, gt, depth + 1)?,
                };
            }
        }
        Ok(index)
    }

    /// A tree with the same names and other nodes.
    pub fn with_nodes(&self, nodes: &[Node]) -> Result<Self, TreeError> {
        Self::new(self.features.clone(), self.actions.clone(), nodes)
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

    /// The feature and the threshold of each split.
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
                    let below = f64::from(observation[feature]) <= threshold;
                    at = if below { le } else { gt };
                }
            }
        }
    }

    /// Takes all observations down a level at a time, so that their reads of a large tree overlap.
    fn act_all(&self, observations: &[f32], actions: &mut [Action]) {
        const TOGETHER: usize = 32;
        let width = self.features.len();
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
                            let seen = observations[(group * TOGETHER + row) * width + feature];
                            (*at, moved) = (
                                select_unpredictable(f64::from(seen) <= threshold, le, gt),
                                true,
                            );
                        }
                    }
                }
            }
        }
    }
}

pub(crate) const NOT_FINITE: &str = "a threshold must be a finite number, not NaN or infinity";

fn distinct(kind: &str, names: &[String]) -> Result<(), TreeError> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(TreeError::Invalid(format!(
            "the {kind} `{name}` is listed twice"
        ))),
        None => Ok(()),
    }
}
