//! Matching a tree's features and actions to an environment's, by name.

use std::collections::HashMap;

use soundwood_envs::{Action, Spec};

use crate::{Node, Tree, TreeError};

impl Tree {
    /// The same policy with `spec`'s features and actions, in `spec`'s order.
    ///
    /// The tree may list fewer names than the environment, but none that the environment lacks.
    pub fn for_spec(&self, spec: &Spec) -> Result<Tree, TreeError> {
        let matched = |kind, names: &[String], known: &[String]| {
            positions(names, known).map_err(|name| TreeError::UnknownName {
                kind,
                name: name.clone(),
                environment: spec.name.clone(),
                known: known.to_vec(),
            })
        };
        let features = matched("feature", self.features(), &spec.features)?;
        let actions = matched("action", self.actions(), &spec.actions)?;
        let mut nodes = self.nodes().to_vec();
        for node in &mut nodes {
            match node {
                Node::Leaf(action) => *action = Action::at(actions[action.index()]),
                Node::Split { feature, .. } => *feature = features[*feature],
            }
        }
        Tree::new(spec.features.clone(), spec.actions.clone(), &nodes)
    }
}

/// Where each of `names` stands in `known`, or else the first name that is not there.
/// Case and outer spaces count only where they must.
pub fn positions<'a>(names: &'a [String], known: &[String]) -> Result<Vec<usize>, &'a String> {
    let plain = |name: &str| name.trim().to_lowercase();
    let exact: HashMap<&String, usize> = known.iter().zip(0..).collect();
    let position = |name: &'a String| {
        let loose = || {
            let mut alike = (0..known.len()).filter(|&at| plain(&known[at]) == plain(name));
            alike.next().filter(|_| alike.next().is_none())
        };
        exact.get(name).copied().or_else(loose).ok_or(name)
    };
    names.iter().map(position).collect()
}
