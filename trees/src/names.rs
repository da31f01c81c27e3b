//! Matching a tree's features and actions to an environment's, by name.

use std::collections::HashMap;
use std::fmt::Display;

use soundwood_envs::{Action, Spec};

use crate::{Node, Tree, TreeError};

/// The names of features or actions that have only a number: `x_0`, `action_2`.
#[derive(Clone, Copy, Debug)]
pub struct Numbered(&'static str);

impl Numbered {
    pub const FEATURE: Self = Self("x_");
    pub const ACTION: Self = Self("action_");

    pub fn name(self, number: impl Display) -> String {
        format!("{}{number}", self.0)
    }

    pub fn number(self, name: &str) -> Option<i64> {
        name.strip_prefix(self.0)?.parse().ok()
    }

    /// The names' numbers, if each has one that could be a place in a list.
    pub(crate) fn positions(self, names: &[String]) -> Option<Vec<usize>> {
        let position = |name: &String| Some(u16::try_from(self.number(name)?).ok()?.into());
        names.iter().map(position).collect()
    }

    /// Where numbered `names` stand in `known`. Numbers among the known names would make that a guess.
    fn places(self, names: &[String], known: &[String]) -> Option<Vec<usize>> {
        let has_number = |name: &String| self.number(name).is_some() || name.parse::<f64>().is_ok();
        let places = self.positions(names)?;
        let fits = places.iter().all(|&at| at < known.len());
        (fits && !known.iter().any(has_number)).then_some(places)
    }
}

impl Tree {
    /// The same policy with `spec`'s features and actions, in `spec`'s order.
    ///
    /// The tree may list fewer names than the environment, but none that the environment lacks. [`Numbered`] names
    /// are matched by position.
    pub fn for_spec(&self, spec: &Spec) -> Result<Tree, TreeError> {
        let matched = |kind, numbered: Numbered, names: &[String], known: &[String]| {
            let by_place = |name| numbered.places(names, known).ok_or(name);
            positions(names, known)
                .or_else(by_place)
                .map_err(|name| TreeError::UnknownName {
                    kind,
                    name: name.clone(),
                    environment: spec.name.clone(),
                    known: known.to_vec(),
                })
        };
        let features = matched(
            "feature",
            Numbered::FEATURE,
            self.features(),
            &spec.features,
        )?;
        let actions = matched("action", Numbered::ACTION, self.actions(), &spec.actions)?;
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
