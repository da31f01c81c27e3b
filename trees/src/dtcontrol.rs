//! The JSON trees of dtControl (Ashok et al., 2020), with axis-aligned predicates and one action in each leaf.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use soundwood_envs::Action;

use crate::names::Numbered;
use crate::{MAX_DEPTH, Node, Tree, TreeError};

#[derive(Deserialize)]
struct Branch {
    actual_label: Option<Vec<Value>>,
    children: Vec<Branch>,
    split: Option<Split>,
    /// Whether the parent's predicate is "true" or "false" here.
    #[serde(default)]
    edge_label: Value,
}

#[derive(Deserialize)]
struct Split {
    lhs: Value,
    op: String,
    rhs: Value,
}

/// By a key that each of its nodes has, so that a broken file is still known for what it is.
pub(crate) fn is_dtcontrol(text: &str) -> bool {
    text.contains("\"children\"")
}

pub(crate) fn read(text: &str) -> Result<Tree, TreeError> {
    // Each split opens an object and a list, and the last adds its predicate.
    if nesting(text) > 2 * MAX_DEPTH + 4 {
        return Err(TreeError::TooDeep);
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let root = Branch::deserialize(&mut reader).map_err(|e| crate::json::locate(text, &e))?;
    reader.end().map_err(|e| crate::json::locate(text, &e))?;
    let mut builder = Builder::default();
    builder.add(&root).map_err(TreeError::Invalid)?;
    let (features, feature_at) = builder.features.listed(Numbered::FEATURE);
    let (actions, action_at) = builder.actions.listed(Numbered::LABEL);
    for node in &mut builder.nodes {
        match node {
            Node::Leaf(action) => *action = Action::at(action_at[action.index()]),
            Node::Split { feature, .. } => *feature = feature_at[*feature],
        }
    }
    Tree::new(features, actions, &builder.nodes)
}

/// How deep the brackets of a JSON text go.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest, mut quoted) = (0usize, 0, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'"', _) => quoted = !quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Each name, and how many others were met before it.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    fn meet(&mut self, name: String) -> usize {
        let count = self.0.len();
        *self.0.entry(name).or_insert(count)
    }

    /// The tree's list, in which numbered names stand at their numbers, and where each name that was met is in it.
    fn listed(self, kind: Numbered) -> (Vec<String>, Vec<usize>) {
        let mut names = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(name, at)| names[at] = name);
        match kind.positions(&names) {
            Some(numbers) => {
                let count = numbers.iter().max().map_or(0, |last| last + 1);
                ((0..count).map(|at| kind.name(at)).collect(), numbers)
            }
            None => {
                let order = (0..names.len()).collect();
                (names, order)
            }
        }
    }
}

#[derive(Default)]
struct Builder {
    features: Names,
    actions: Names,
    nodes: Vec<Node>,
}

impl Builder {
    /// Appends a subtree, and returns its index.
    fn add(&mut self, branch: &Branch) -> Result<usize, String> {
        let at = self.nodes.len();
        self.nodes.push(Node::Leaf(Action(0)));
        self.nodes[at] = match &branch.split {
            None => Node::Leaf(Action::at(self.actions.meet(action(branch)?))),
            Some(split) => {
                let (name, threshold) = predicate(split)?;
                let child = |label: &str| {
                    let found = (branch.children.iter())
                        .find(|child| text(&child.edge_label).eq_ignore_ascii_case(label));
                    (found.filter(|_| branch.children.len() == 2))
                        .ok_or("a split needs a \"true\" and a \"false\" child, and no other")
                };
                Node::Split {
                    feature: self.features.meet(name),
                    threshold,
                    le: self.add(child("true")?)?,
                    gt: self.add(child("false")?)?,
                }
            }
        };
        Ok(at)
    }
}

/// A string without its quotes, or any other value as it is written.
fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

fn action(leaf: &Branch) -> Result<String, String> {
    let name = |label: &String| match label.trim().parse::<f64>() {
        // Adding 0 turns -0 into 0.
        Ok(number) if number.is_finite() => Numbered::LABEL.name(number + 0.0),
        _ => label.clone(),
    };
    let labels: Vec<String> = leaf.actual_label.iter().flatten().map(text).collect();
    match labels.first().map(name) {
        None => Err("a leaf has no action".to_owned()),
        Some(first) if labels.iter().all(|label| name(label) == first) => Ok(first),
        Some(_) => Err(format!(
            "a leaf allows the actions {labels:?}, and a policy takes one: have dtControl determinise fully, with its preset `minnorm`"
        )),
    }
}

fn predicate(Split { lhs, op, rhs }: &Split) -> Result<(String, f64), String> {
    if ["multi", "==", "in"].contains(&op.as_str()) {
        return Err(format!(
            "the split on `{}` is categorical (`{op}`), and so not axis-aligned: only `variable <= number` is read. Have dtControl take the variable as numeric",
            text(&lhs["var"])
        ));
    }
    let name = match &lhs["var"] {
        Value::String(name) => Some(name.clone()),
        index => index.as_u64().map(|index| Numbered::FEATURE.name(index)),
    };
    if !rhs.is_number() {
        return Err(format!("the threshold `{rhs}` is not a number"));
    }
    let is_plain = op == "<=" && lhs["coeff"].as_f64() == Some(1.0);
    name.zip(rhs.as_f64()).filter(|_| is_plain).ok_or_else(|| {
        format!(
            "the predicate `{lhs} {op} {rhs}` is not axis-aligned: only `variable <= number` is read"
        )
    })
}
