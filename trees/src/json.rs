//! The tree file.
//!
//! It is read in two passes, the names and then the nodes, so that a bad index is reported at its
//! own line whatever the order of the keys.

use std::fmt::{self, Formatter, Write};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::{error::Category, json};
use soundwood_envs::{Action, Affine, Law, plain_words};

use crate::tree::NOT_FINITE;
use crate::{MAX_DEPTH, MAX_NODES, Node, Sum, Tree, TreeError, dtcontrol};

/// The format that brought oblique tests and controls. A tree with neither is written in format 1.
const OBLIQUE: u32 = 2;

/// Deeper nodes are indented no further, so that a file's size is linear in its nodes.
const MAX_INDENT: usize = 40;

impl Tree {
    /// Reads a tree file's text, ours or dtControl's. Thresholds come back bit for bit.
    pub fn from_json(text: &str) -> Result<Tree, TreeError> {
        let text = text.trim_start_matches('\u{feff}');
        let located = |error| locate(text, &error);
        let header: Header = match serde_json::from_str(text) {
            Err(_) if dtcontrol::is_dtcontrol(text) => return dtcontrol::read(text),
            header => header.map_err(located)?,
        };
        if header.actions.is_empty() == header.controls.is_empty() {
            return Err(TreeError::Invalid(
                "a tree lists either `actions` or `controls`".into(),
            ));
        } else if !header.controls.is_empty() && header.format < OBLIQUE {
            return Err(TreeError::Invalid(format!(
                "`controls` needs `\"format\": {OBLIQUE}`"
            )));
        }
        let (mut nodes, mut sums, mut laws) = (Vec::new(), Vec::new(), Vec::new());
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        let root = Subtree {
            header: &header,
            nodes: &mut nodes,
            sums: &mut sums,
            laws: &mut laws,
            depth: 0,
        };
        reader.deserialize_map(Root(root)).map_err(located)?;
        match (&header.controls[..], laws.first().and_then(Law::network)) {
            ([], Some(network)) if nodes.len() == 1 => {
                Tree::of_scores(header.features, header.actions, network.clone())
            }
            ([], Some(_)) => Err(TreeError::Invalid(crate::laws::LONE_NETWORK.into())),
            ([], None) => Tree::oblique(header.features, header.actions, &sums, &nodes),
            _ => Tree::of_controls(header.features, header.controls, &laws, &sums, &nodes),
        }
    }

    /// The text of this tree's file.
    pub fn to_json(&self) -> String {
        // A file's sums are added in the order of its features.
        let mut listed: Vec<usize> = (0..self.features().len()).collect();
        let mut slots = self.order().to_vec();
        slots.sort_unstable();
        (slots.iter().zip(self.order())).for_each(|(&slot, &feature)| listed[slot] = feature);
        let mut places = listed.clone();
        (listed.iter().zip(0..)).for_each(|(&feature, place)| places[feature] = place);
        let features: Vec<&String> = listed.iter().map(|&at| &self.features()[at]).collect();
        let controls = Vec::from_iter(self.controls.iter().map(|control| &control.name));
        let format = if self.sums().is_empty() && controls.is_empty() && self.network().is_none() {
            1
        } else {
            OBLIQUE
        };
        let (features, (key, actions)) = (
            json!(features),
            match controls[..] {
                [] => ("actions", json!(self.actions())),
                _ => ("controls", json!(controls)),
            },
        );
        let mut text = format!(
            "{{\"format\": {format},\n \"features\": {features},\n \"{key}\": {actions},\n \"root\": "
        );
        self.write_json(&mut text, &places, 0, 2)
            .expect("a string takes any text");
        text + "}\n"
    }

    /// `places` has each feature's index in the file.
    fn write_json(
        &self,
        out: &mut String,
        places: &[usize],
        at: usize,
        indent: usize,
    ) -> fmt::Result {
        let weights = |terms: &[(usize, f64)]| {
            let mut weights = vec![0.0; places.len()];
            (terms.iter()).for_each(|&(at, weight)| weights[places[at]] = weight);
            weights
        };
        if let Some(network) = self.network() {
            return write!(out, "{{\"network\": {}}}", json!(**network));
        }
        match self.nodes()[at] {
            Node::Leaf(action) if !self.laws.is_empty() => {
                let law = self.laws[action.index()].affine();
                write!(out, "{{")?;
                if law.iter().any(|affine| !affine.terms.is_empty()) {
                    write!(
                        out,
                        "\"gain\": {:?}, ",
                        Vec::from_iter(law.iter().map(|affine| weights(&affine.terms)))
                    )?;
                }
                write!(
                    out,
                    "\"offset\": {:?}}}",
                    Vec::from_iter(law.iter().map(|affine| affine.offset))
                )
            }
            Node::Leaf(action) => write!(out, "{{\"action\": {}}}", action.index()),
            Node::Split {
                feature,
                threshold,
                le,
                gt,
            } => {
                match self.sum(feature) {
                    None => write!(out, "{{\"feature\": {}", places[feature])?,
                    Some(Sum(terms)) => write!(out, "{{\"weights\": {:?}", weights(terms))?,
                }
                write!(out, ", \"threshold\": {threshold:?}")?;
                for (key, child) in [("le", le), ("gt", gt)] {
                    write!(out, ",\n{:indent$}\"{key}\": ", "")?;
                    self.write_json(out, places, child, MAX_INDENT.min(indent + 1))?;
                }
                write!(out, "}}")
            }
        }
    }
}

pub(crate) fn locate(text: &str, error: &serde_json::Error) -> TreeError {
    let (line, column) = (error.line(), error.column());
    let rest = text
        .lines()
        .nth(line.saturating_sub(1))
        .and_then(|line| line.get(column.saturating_sub(1)..))
        .unwrap_or_default();
    let opens_with = |word| rest.get(..3).is_some_and(|s| s.eq_ignore_ascii_case(word));
    let cause = match error.classify() {
        Category::Eof => "the file ends before the tree does: is it truncated?".into(),
        Category::Syntax if opens_with("nan") || opens_with("inf") => NOT_FINITE.into(),
        _ => plain_words(error).replace(&format!(" at line {line} column {column}"), ""),
    };
    TreeError::File {
        line,
        column,
        cause,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a tree file's object")]
struct Header {
    #[serde(deserialize_with = "known_format")]
    format: u32,
    features: Vec<String>,
    #[serde(default)]
    actions: Vec<String>,
    #[serde(default)]
    controls: Vec<String>,
    #[serde(rename = "root")]
    _root: IgnoredAny,
}

fn known_format<'de, D: Deserializer<'de>>(reader: D) -> Result<u32, D::Error> {
    match f64::deserialize(reader)? {
        format if format == 1.0 || format == f64::from(OBLIQUE) => Ok(format as u32),
        format => Err(Error::custom(format!(
            "the file has format {format}, and this release reads formats 1 and {OBLIQUE}"
        ))),
    }
}

/// Finds `root` in the file's outer object.
struct Root<'a>(Subtree<'a>);

impl<'de> Visitor<'de> for Root<'_> {
    type Value = ();

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("a tree file's object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "root" {
                map.next_value_seed(self.0.at_depth(0))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Action,
    Network,
    Gain,
    Offset,
    Feature,
    Weights,
    Threshold,
    Le,
    Gt,
}

/// Appends one subtree to `nodes`, and yields its index.
struct Subtree<'a> {
    header: &'a Header,
    nodes: &'a mut Vec<Node>,
    sums: &'a mut Vec<Sum>,
    laws: &'a mut Vec<Law>,
    depth: usize,
}

impl Subtree<'_> {
    fn at_depth(&mut self, depth: usize) -> Subtree<'_> {
        Subtree {
            header: self.header,
            nodes: self.nodes,
            sums: self.sums,
            laws: self.laws,
            depth,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Subtree<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<usize, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(Error::custom(TreeError::TooDeep));
        }
        if self.nodes.len() == MAX_NODES {
            return Err(Error::custom(TreeError::TooLarge));
        }
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Subtree<'_> {
    type Value = usize;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("a node's object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<usize, A::Error> {
        let (at, below, header) = (self.nodes.len(), self.depth + 1, self.header);
        self.nodes.push(Node::Leaf(Action(0)));
        let (mut action, mut feature, mut threshold) = (None, None, None);
        let (mut le, mut gt, mut gain, mut offset) = (None, None, None, None);
        while let Some(key) = map.next_key()? {
            let repeated = match key {
                Key::Action => {
                    let index = index("action", map.next_value()?, &header.actions)?;
                    action.replace(index).is_some()
                }
                Key::Feature => {
                    let index = index("feature", map.next_value()?, &header.features)?;
                    feature.replace(index).is_some()
                }
                Key::Weights => {
                    self.sums.push(sum(&map.next_value::<Vec<f64>>()?, header)?);
                    (feature.replace(header.features.len() + self.sums.len() - 1)).is_some()
                }
                Key::Network => {
                    self.laws
                        .push(Law::Network(std::sync::Arc::new(map.next_value()?)));
                    action.replace(self.laws.len() - 1).is_some()
                }
                Key::Gain => gain.replace(map.next_value()?).is_some(),
                Key::Offset => offset.replace(map.next_value()?).is_some(),
                Key::Threshold => threshold.replace(map.next_value()?).is_some(),
                Key::Le => (le.replace(map.next_value_seed(self.at_depth(below))?)).is_some(),
                Key::Gt => (gt.replace(map.next_value_seed(self.at_depth(below))?)).is_some(),
            };
            if repeated {
                return Err(Error::custom(
                    "this key stands twice in one node, or `feature` beside `weights`",
                ));
            }
        }
        if gain.is_some() || offset.is_some() {
            self.laws
                .push(law(gain, offset.unwrap_or_default(), header)?);
            if action.replace(self.laws.len() - 1).is_some() {
                return Err(Error::custom("a leaf has `offset` or `network`, not both"));
            }
        }
        self.nodes[at] = match (action, feature, threshold, le, gt) {
            (Some(action), None, None, None, None) => Node::Leaf(Action::at(action)),
            (None, Some(feature), Some(threshold), Some(le), Some(gt)) => Node::Split {
                feature,
                threshold,
                le,
                gt,
            },
            _ => {
                return Err(Error::custom(
                    "a node needs either `action`, or `offset` and perhaps `gain`, or all of `feature` or `weights`, `threshold`, `le` and `gt`",
                ));
            }
        };
        Ok(at)
    }
}

fn sum<E: Error>(weights: &[f64], header: &Header) -> Result<Sum, E> {
    let (found, count) = (weights.len(), header.features.len());
    if header.format < OBLIQUE {
        Err(E::custom(format!(
            "`weights` needs `\"format\": {OBLIQUE}`"
        )))
    } else if found != count {
        Err(E::custom(format!(
            "`weights` has {found} numbers, and needs one for each of the {count} features"
        )))
    } else {
        Ok(Sum::of_weights(weights))
    }
}

fn law<E: Error>(gain: Option<Vec<Vec<f64>>>, offset: Vec<f64>, header: &Header) -> Result<Law, E> {
    let (controls, features) = (header.controls.len(), header.features.len());
    if controls == 0 || offset.len() != controls {
        return Err(E::custom(format!(
            "a leaf's `offset` needs a number for each of the file's {controls} `controls`"
        )));
    }
    let fits = |gain: &Vec<Vec<f64>>| {
        gain.len() == controls && gain.iter().all(|row| row.len() == features)
    };
    if !gain.as_ref().is_none_or(fits) {
        return Err(E::custom(format!(
            "`gain` needs a row for each of the {controls} controls, with a number for each of the {features} features"
        )));
    }
    let row = |at: usize| gain.as_ref().map_or(&[][..], |gain| &gain[at]);
    Ok(Law::Affine(
        (0..controls)
            .map(|at| Affine::of_weights(row(at), offset[at]))
            .collect(),
    ))
}

fn index<E: Error>(kind: &str, number: f64, names: &[String]) -> Result<usize, E> {
    let count = names.len();
    if number.fract() == 0.0 && (0.0..count as f64).contains(&number) {
        Ok(number as usize)
    } else {
        Err(E::custom(format!(
            "there is no {kind} {number}: the file lists {count}, counted from 0"
        )))
    }
}
