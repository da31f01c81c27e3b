//! Trees of continuous controls. Each distinct leaf is a law, and stands where a tree of actions has an action.

use std::collections::HashMap;
use std::sync::Arc;

use soundwood_envs::{Action, Affine, Control, Law, Network, Policy, Spec};

use crate::print::exact;
use crate::tree::{NOT_FINITE, distinct};
use crate::{Node, Sum, Tree, TreeError};

pub(crate) const LONE_NETWORK: &str = "a network must be the only leaf";

/// A proof compares each pair of the actions that a network scores.
const MAX_SCORED: usize = 128;

impl Tree {
    /// A tree whose leaves index `laws`. Laws that no leaf takes go, and equal ones become one. Its controls have no
    /// bounds until it is [matched](Self::matched) to an environment.
    pub fn of_controls(
        features: Vec<String>,
        controls: Vec<String>,
        laws: &[Law],
        sums: &[Sum],
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        distinct("control", &controls)?;
        let order = (0..features.len()).collect();
        let control = |name| Control {
            name,
            low: f64::NEG_INFINITY,
            high: f64::INFINITY,
        };
        Self::with_laws(
            features,
            (controls.into_iter().map(control).collect(), laws),
            sums,
            order,
            nodes,
        )
    }

    /// The same with an environment's features, and its controls with their ranges.
    pub fn for_controls(
        spec: &Spec,
        laws: &[Law],
        sums: &[Sum],
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        let order = (0..spec.features.len()).collect();
        Self::with_laws(
            spec.features.clone(),
            (spec.controls.clone(), laws),
            sums,
            order,
            nodes,
        )
    }

    /// A tree with the same names and ranges, and other parts. A tree of actions has no `laws`.
    pub fn with_parts(
        &self,
        laws: &[Law],
        sums: &[Sum],
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        let (features, order) = (self.features.clone(), (0..self.features.len()).collect());
        match self.controls[..] {
            [] => Self::ordered(features, self.actions.clone(), sums, order, nodes),
            _ => Self::with_laws(features, (self.controls.clone(), laws), sums, order, nodes),
        }
    }

    /// `order` lists every feature that a sum or a law reads.
    pub(crate) fn with_laws(
        features: Vec<String>,
        (controls, laws): (Vec<Control>, &[Law]),
        sums: &[Sum],
        order: Vec<usize>,
        nodes: &[Node],
    ) -> Result<Self, TreeError> {
        let numbers = (0..laws.len()).map(|at| at.to_string()).collect();
        let mut tree = Self::ordered(features, numbers, sums, order.clone(), nodes)?;
        let ranks: HashMap<usize, usize> = order.iter().copied().zip(0..).collect();
        let (mut known, mut names) = (HashMap::new(), Vec::new());
        for node in &mut tree.nodes {
            let Node::Leaf(action) = node else { continue };
            let mut law = laws[action.index()].clone();
            if let Law::Network(network) = &law {
                network
                    .check(tree.features.len(), (controls.len(), "controls"))
                    .map_err(TreeError::Invalid)?;
                if nodes.len() > 1 {
                    return Err(TreeError::Invalid(LONE_NETWORK.into()));
                }
            }
            let Law::Affine(functions) = &mut law else {
                names.push(written(&law, &controls, &tree.features));
                tree.laws.push(law);
                *action = Action(0);
                break;
            };
            if functions.len() != controls.len() || controls.is_empty() {
                return Err(TreeError::Invalid(
                    "a leaf needs an offset for each control, and a tree at least one control"
                        .into(),
                ));
            }
            for Affine { terms, offset } in functions {
                terms.sort_by_key(|term| ranks.get(&term.0));
                let is_sound =
                    |term: &(usize, f64)| ranks.contains_key(&term.0) && term.1.is_finite();
                if !(offset.is_finite()
                    && terms.iter().all(is_sound)
                    && terms.windows(2).all(|pair| pair[0].0 != pair[1].0))
                {
                    return Err(TreeError::Invalid(NOT_FINITE.into()));
                }
            }
            *action = *known.entry(format!("{law:?}")).or_insert_with(|| {
                names.push(written(&law, &controls, &tree.features));
                tree.laws.push(law);
                Action::at(names.len() - 1)
            });
        }
        let mut is_read = vec![false; tree.features.len()];
        tree.order
            .iter()
            .copied()
            .chain(tree.features_of_laws())
            .for_each(|feature| is_read[feature] = true);
        tree.order = order
            .into_iter()
            .filter(|&feature| is_read[feature])
            .collect();
        Ok(Self {
            actions: names,
            controls,
            ..tree
        })
    }

    /// What its laws set. A tree of actions has none.
    pub fn controls(&self) -> &[Control] {
        &self.controls
    }

    pub(crate) fn features_of_laws(&self) -> impl Iterator<Item = usize> {
        let scored = self.scores.iter().flat_map(|network| 0..network.inputs());
        self.laws.iter().flat_map(Law::features).chain(scored)
    }

    /// The policy that takes the action for which `network` gives the largest output.
    pub fn of_scores(
        features: Vec<String>,
        actions: Vec<String>,
        network: Arc<Network>,
    ) -> Result<Self, TreeError> {
        (network.check(features.len(), (actions.len(), "actions"))).map_err(TreeError::Invalid)?;
        if actions.len() > MAX_SCORED {
            let cause = format!("a network chooses among at most {MAX_SCORED} actions");
            return Err(TreeError::Invalid(cause));
        }
        let tree = Self::new(features, actions, &[Node::Leaf(Action(0))])?;
        Ok(Self {
            scores: Some(network),
            ..tree
        })
    }

    /// The network that is its one leaf, if it is such a policy.
    pub fn network(&self) -> Option<&Arc<Network>> {
        (self.scores.as_ref()).or_else(|| self.laws.first()?.network())
    }

    /// The controls that are held after this observation.
    pub fn control(&self, observation: &[f32]) -> Vec<f32> {
        let mut controls = vec![0.0; self.controls.len()];
        if let Some(law) = self.laws.get(self.act(observation).index()) {
            law.apply(
                &self.controls,
                |at| observation[at],
                |at, value| controls[at] = value,
            );
        }
        controls
    }
}

/// A formula for one control. `term` writes a product, given its feature and the weight's magnitude.
pub(crate) fn formula(
    affine: &Affine,
    term: impl Fn(usize, f64) -> String,
    number: impl Fn(f64) -> String,
) -> String {
    let sum = Sum(affine.terms.clone()).written(term);
    match affine.offset {
        offset if sum.is_empty() => number(offset),
        0.0 => sum,
        offset => format!(
            "{sum} {} {}",
            if offset < 0.0 { '-' } else { '+' },
            number(offset.abs())
        ),
    }
}

pub(crate) fn described(network: &Network) -> String {
    let (layers, parameters) = (network.layers.len(), network.parameters());
    format!("a network of {layers} layers and {parameters} parameters")
}

/// As `torque = -8 sin_theta - 2.151 theta_dot`.
fn written(law: &Law, controls: &[Control], features: &[String]) -> String {
    if let Law::Network(network) = law {
        let names = Vec::from_iter(controls.iter().map(|control| control.name.as_str()));
        return format!("{} = {}", names.join(", "), described(network));
    }
    let term = |at: usize, weight| match weight {
        1.0 => features[at].clone(),
        _ => format!("{} {}", exact(weight), features[at]),
    };
    let equation = |(affine, control): (&Affine, &Control)| {
        format!("{} = {}", control.name, formula(affine, term, exact))
    };
    Vec::from_iter(law.affine().iter().zip(controls).map(equation)).join(", ")
}
