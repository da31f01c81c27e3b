//! Matching a tree's features and actions to an environment's. A number that can be read in two ways is refused, and
//! every match that is not by name is handed back, to be shown.

use std::collections::HashMap;
use std::fmt::{self, Display};

use soundwood_envs::{Action, Affine, Control, Law, Spec};

use crate::{Node, Sum, Tree, TreeError};

/// More pairs than this are counted and not spelt out.
const SHOWN_PAIRS: usize = 16;

/// The names of features or actions that have only a number: `x_0`, `action_2`.
#[derive(Clone, Copy, Debug)]
pub struct Numbered(&'static str);

impl Numbered {
    pub const FEATURE: Self = Self("x_");
    pub const ACTION: Self = Self("action_");
    pub const CONTROL: Self = Self("control_");
    /// Another tool's label, which may be an action's name, the value that it sets, or its index.
    pub const LABEL: Self = Self("label_");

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
}

/// What a number could stand for in an environment, besides a place in its [`Spec`].
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    /// The features and the actions in the order of the model's file, where the spec has another.
    pub declared: Option<[Vec<String>; 2]>,
    /// Each name that the actions set to constants, with every action's value.
    pub values: Vec<(String, Vec<f64>)>,
}

/// A way to read a tree's names.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Name,
    /// The value that an action gives this name.
    Value(String),
    Position,
    /// The position in the model's file.
    Declaration,
}

/// The tree's names that some node uses, each with the environment's name that a rule gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub kind: &'static str,
    pub rule: Rule,
    pub pairs: Vec<(String, String)>,
}

impl Display for Match {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.rule {
            Rule::Name => write!(out, "by name"),
            Rule::Value(name) => write!(out, "by the value of `{name}`"),
            Rule::Position => write!(out, "by position"),
            Rule::Declaration => write!(out, "by the order of declaration"),
        }?;
        for (own, known) in self.pairs.iter().take(SHOWN_PAIRS) {
            write!(out, ", `{own}` is `{known}`")?;
        }
        match self.pairs.len().saturating_sub(SHOWN_PAIRS) {
            0 => Ok(()),
            more => write!(out, ", and so on for {more} more"),
        }
    }
}

/// A rule, and the place in the environment's list that it gives each used name.
type Reading = (Rule, Vec<usize>);

/// One kind of name, in a tree and in an environment.
struct Matcher<'a> {
    kind: &'static str,
    numbered: Numbered,
    names: &'a [String],
    /// The indices of the names that some node uses.
    used: Vec<usize>,
    known: &'a [String],
    declared: Option<&'a [String]>,
    values: &'a [(String, Vec<f64>)],
}

impl Matcher<'_> {
    /// The reading by `rule`, if `place` finds every used name.
    fn reading(&self, rule: Rule, place: impl Fn(&str) -> Option<usize>) -> Option<Reading> {
        let places = self.used.iter().map(|&at| place(&self.names[at]));
        Some((rule, places.collect::<Option<_>>()?))
    }

    /// The readings of `numbered` names as places: in the environment's list, and in the model's file.
    fn by_position(&self, numbered: Numbered) -> Vec<Reading> {
        let number = |name: &str| usize::try_from(numbered.number(name)?).ok();
        let ours = |name: &str| number(name).filter(|&at| at < self.known.len());
        let declared = |name: &str| {
            let name = self.declared?.get(number(name)?)?;
            self.known.iter().position(|known| known == name)
        };
        let readings = [
            self.reading(Rule::Position, ours),
            self.reading(Rule::Declaration, declared),
        ];
        readings.into_iter().flatten().collect()
    }

    /// The readings of labels as `numbers`, one for each action. Actions that share a number give two.
    fn by_number(&self, rule: Rule, numbers: &[f64]) -> Vec<Reading> {
        // Tools that keep their data in `float32` print its digits.
        let places = |name: &str| {
            let label = label(name).unwrap_or(f64::NAN) as f32;
            (0..numbers.len()).filter(move |&at| numbers[at] as f32 == label)
        };
        let first = self.reading(rule.clone(), |name| places(name).next());
        let last = self.reading(rule, |name| places(name).next_back());
        first.into_iter().chain(last).collect()
    }

    /// A label is a name, or else the one value that each action sets, or else an index.
    fn of_labels(&self) -> Vec<Reading> {
        let number = |name: &String| name.trim().parse().unwrap_or(f64::NAN);
        let names: Vec<f64> = self.known.iter().map(number).collect();
        let mut readings = self.by_number(Rule::Name, &names);
        let is_named = !readings.is_empty();
        for (name, values) in self.values {
            readings.extend(self.by_number(Rule::Value(name.clone()), values));
        }
        let is_settled = is_named || (self.values.len() == 1 && !readings.is_empty());
        if !is_settled && names.iter().all(|number| number.is_nan()) {
            readings.extend(self.by_position(Numbered::LABEL));
        }
        readings
    }

    /// Every reading that gives all the used names a meaning. The error is a name that has none.
    fn readings(&self) -> Result<Vec<Reading>, &String> {
        let (names, numbers) = (self.names, self.numbered.positions(self.names));
        let stranger = match positions(names, self.known) {
            Ok(places) => {
                let by_name = (Rule::Name, self.used.iter().map(|&at| places[at]).collect());
                // `x_0, x_1, ...` is what tools write that know no names.
                let is_counted = numbers.is_some_and(|all| all.into_iter().eq(0..names.len()));
                let mut rivals = self.by_position(self.numbered);
                if !is_counted || rivals.iter().any(|(_, places)| *places == by_name.1) {
                    rivals.clear();
                }
                return Ok([by_name].into_iter().chain(rivals).collect());
            }
            Err(name) => name,
        };
        let is_number =
            |name: &String| self.numbered.number(name).is_some() || name.parse::<f64>().is_ok();
        let readings = match numbers {
            _ if names.iter().all(|name| label(name).is_some()) => self.of_labels(),
            Some(numbers)
                if numbers.iter().all(|&at| at < self.known.len())
                    && !self.known.iter().any(is_number) =>
            {
                let alike = |name: &str| {
                    let joined = name.replace('_', "");
                    (self.known.iter()).position(|known| known.eq_ignore_ascii_case(&joined))
                };
                let mut readings = self.by_position(self.numbered);
                readings.extend(self.reading(Rule::Name, alike));
                readings
            }
            _ => Vec::new(),
        };
        match readings.is_empty() {
            true => Err(stranger),
            false => Ok(readings),
        }
    }

    /// The place of each name that is used, and the match unless it is by the very names.
    fn places(&self, spec: &Spec) -> Result<(Vec<usize>, Option<Match>), TreeError> {
        let (kind, environment, known) = (self.kind, spec.name.clone(), self.known.to_vec());
        let readings = self.readings().map_err(|name| match label(name) {
            Some(_) => TreeError::UnknownLabel {
                labels: (self.used.iter())
                    .filter_map(|&at| label(&self.names[at]))
                    .collect(),
                environment,
                known,
            },
            None => TreeError::UnknownName {
                kind,
                name: name.clone(),
                environment,
                known,
            },
        })?;
        let shown = |(rule, places): &Reading| {
            let pair = |(&own, &at): (&usize, &usize)| {
                let name = &self.names[own];
                let name = label(name).map_or(name.clone(), |label| label.to_string());
                (name, self.known[at].clone())
            };
            Match {
                kind,
                rule: rule.clone(),
                pairs: self.used.iter().zip(places).map(pair).collect(),
            }
        };
        let taken = &readings[0];
        if let Some(rival) = readings.iter().find(|(_, places)| *places != taken.1) {
            return Err(TreeError::Ambiguous([taken, rival].map(shown).into()));
        }
        let mut places = vec![0; self.names.len()];
        (self.used.iter().zip(&taken.1)).for_each(|(&own, &at)| places[own] = at);
        let is_plain = self.used.is_empty() || positions(self.names, self.known).is_ok();
        Ok((places, (!is_plain).then(|| shown(taken))))
    }
}

fn label(name: &str) -> Option<f64> {
    name.strip_prefix(Numbered::LABEL.0)?.parse().ok()
}

impl Tree {
    /// The same policy with `spec`'s features and actions, in `spec`'s order.
    ///
    /// The tree may list fewer names than the environment, but none that the environment lacks. [`Numbered`] names
    /// are matched by position.
    pub fn for_spec(&self, spec: &Spec) -> Result<Tree, TreeError> {
        Ok(self.matched(spec, &Conventions::default())?.0)
    }

    /// [`Self::for_spec`] under an environment's `conventions`, with the matches that are not by name.
    pub fn matched(
        &self,
        spec: &Spec,
        conventions: &Conventions,
    ) -> Result<(Tree, Vec<Match>), TreeError> {
        let names = |controls: &[Control]| {
            Vec::from_iter(controls.iter().map(|control| control.name.clone()))
        };
        let (own, known) = (names(&self.controls), names(&spec.controls));
        if let Some(network) = self.network() {
            // A file that does not name its outputs does not say of which kind they are.
            if known.is_empty() && own.first() == Some(&Numbered::CONTROL.name(0)) {
                let actions = (0..own.len()).map(|at| Numbered::ACTION.name(at)).collect();
                let tree = Tree::of_scores(self.features().to_vec(), actions, network.clone())?;
                return tree.matched(spec, conventions);
            }
            let outputs = match known.len() {
                0 => (spec.actions.len(), "actions"),
                count => (count, "controls"),
            };
            (network.check(spec.features.len(), outputs)).map_err(TreeError::Invalid)?;
        }
        if own.len() != known.len() {
            let kind = |controls: &[String]| match controls {
                [] => "discrete actions".to_owned(),
                _ => format!("the controls {}", controls.join(", ")),
            };
            return Err(TreeError::OtherKind {
                found: kind(&own),
                environment: spec.name.clone(),
                wanted: kind(&known),
            });
        }
        let mut is_used = [self.features(), self.actions()].map(|names| vec![false; names.len()]);
        self.features_read().for_each(|at| is_used[0][at] = true);
        for node in self.nodes() {
            if let Node::Leaf(action) = node {
                is_used[1][action.index()] = true;
            }
        }
        if self.scores.is_some() {
            is_used[1].fill(true);
        }
        let matcher = |side: usize| Matcher {
            kind: ["feature", "action"][side],
            numbered: [Numbered::FEATURE, Numbered::ACTION][side],
            names: [self.features(), self.actions()][side],
            used: (0..is_used[side].len())
                .filter(|&at| is_used[side][at])
                .collect(),
            known: [&spec.features, &spec.actions][side],
            declared: conventions.declared.as_ref().map(|both| &both[side][..]),
            values: [&[][..], &conventions.values][side],
        };
        let (features, of_features) = matcher(0).places(spec)?;
        let (actions, of_actions) = match own[..] {
            [] => matcher(1),
            _ => Matcher {
                kind: "control",
                numbered: Numbered::CONTROL,
                names: &own,
                used: (0..own.len()).collect(),
                known: &known,
                declared: None,
                values: &[],
            },
        }
        .places(spec)?;
        if self.network().is_some() && !(features.is_sorted() && actions.is_sorted()) {
            return Err(TreeError::Invalid(
                "a network's inputs and outputs must be in the environment's order".into(),
            ));
        } else if let Some(network) = self.scores.clone() {
            let tree = Tree::of_scores(spec.features.clone(), spec.actions.clone(), network)?;
            return Ok((tree, of_features.into_iter().chain(of_actions).collect()));
        }
        let mut nodes = self.nodes().to_vec();
        for node in &mut nodes {
            match node {
                Node::Leaf(_) if !own.is_empty() => {}
                Node::Leaf(action) => *action = Action::at(actions[action.index()]),
                Node::Split { feature, .. } => {
                    let sum = || *feature - features.len() + spec.features.len();
                    *feature = features.get(*feature).copied().unwrap_or_else(sum);
                }
            }
        }
        // Sums keep their order of addition, on which their rounding depends.
        let moved = |sum: &Sum| {
            Sum(sum
                .0
                .iter()
                .map(|&(at, weight)| (features[at], weight))
                .collect())
        };
        let sums: Vec<Sum> = self.sums().iter().map(moved).collect();
        let order = self.order().iter().map(|&at| features[at]).collect();
        let law = |law: &Law| -> Law {
            if law.network().is_some() {
                return law.clone();
            }
            let affine = |control| {
                law.affine()
                    .get(actions.iter().position(|&at| at == control)?)
            };
            let moved = |affine: &Affine| Affine {
                terms: moved(&Sum(affine.terms.clone())).0,
                offset: affine.offset,
            };
            Law::Affine((0..known.len()).filter_map(affine).map(moved).collect())
        };
        let (names, laws) = (
            spec.features.clone(),
            Vec::from_iter(self.laws.iter().map(law)),
        );
        let tree = match own[..] {
            [] => Tree::ordered(names, spec.actions.clone(), &sums, order, &nodes),
            _ => Tree::with_laws(names, (spec.controls.clone(), &laws), &sums, order, &nodes),
        }?;
        Ok((tree, of_features.into_iter().chain(of_actions).collect()))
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
