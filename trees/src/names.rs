//! Matching a tree's features and actions to an environment's, by name.

use std::collections::HashMap;

use soundwood_envs::{Action, Spec};

use crate::{Node, Tree, TreeError};

impl Tree {
    /// The same policy with `spec`'s features and actions, in `spec`'s order.
    ///
    /// The tree may list fewer names than the environment, but none that the environment lacks.
    pub fn for_spec(&self, spec: &Spec) -> Result<Tree, TreeError> {
        let features = positions("feature", self.features(), &spec.features, &spec.name)?;
        let actions = positions("action", self.actions(), &spec.actions, &spec.name)?;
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

/// Where each of `names` stands in `known`. Case and outer spaces count only where they must.
fn positions(
    kind: &'static str,
    names: &[String],
    known: &[String],
    environment: &str,
) -> Result<Vec<usize>, TreeError> {
    let plain = |name: &str| name.trim().to_lowercase();
    let exact: HashMap<&String, usize> = known.iter().zip(0..).collect();
    let position = |name: &String| {
        exact.get(name).copied().or_else(|| {
            let mut alike = (0..known.len()).filter(|&at| plain(&known[at]) == plain(name));
            alike.next().filter(|_| alike.next().is_none())
        })
    };
    let unknown = |name: &String| TreeError::UnknownName {
        kind,
        name: name.clone(),
        environment: environment.into(),
        known: known.to_vec(),
    };
    names
        .iter()
        .map(|name| position(name).ok_or_else(|| unknown(name)))
        .collect()
}
