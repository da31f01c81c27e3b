//! A decision tree as a finite policy.
//!
//! The thresholds of the tree, and the numbers that formulas compare its features with, cut each feature into cells.
//! The tree and the formulas are constant on a cell, so a run of observations and its run of cells satisfy the same
//! formulas. Each cut is kept as the last `f32` below it, so every cell holds an observation.

use soundwood_envs::Text;
use soundwood_trees::{Node, Tree, largest_f32_at_most};

use super::lower::{Item, Kind, Lowering};
use super::machine::{Cut, Machine, Variable, placed};
use super::parser::Parser;
use super::syntax::{Form, Read};
use super::term::{Operator, Term, Value};

impl Cut {
    pub(super) fn new(bound: f64, strict: bool) -> Self {
        let last = largest_f32_at_most(bound);
        let last = if strict && f64::from(last) == bound {
            last.next_down()
        } else {
            last
        };
        Self {
            last,
            bound,
            strict,
        }
    }
}

impl Machine {
    /// The machine of which `formulas` can be claimed. Each action is a condition, and exactly one holds.
    pub fn from_tree<'a>(tree: &Tree, formulas: impl IntoIterator<Item = &'a Text>) -> Read<Self> {
        let mut cuts = vec![Vec::new(); tree.features().len()];
        for (feature, threshold) in tree.splits() {
            cuts[feature].push(Cut::new(threshold, false));
        }
        for text in formulas {
            let formula = Parser::whole(&text.value, false)
                .or_else(|error| Parser::whole(&text.value, true).map_err(|_| error))
                .map_err(|error| placed(text, error))?;
            for nodes in formula.windows(3) {
                let (name, number, is_swapped) = match (&nodes[0].form, &nodes[1].form) {
                    (Form::Name(name), number) => (name, number, false),
                    (number, Form::Name(name)) => (name, number, true),
                    _ => continue,
                };
                let bound = match *number {
                    Form::Integer(integer) => integer as f64,
                    Form::Real(real) => real,
                    _ => continue,
                };
                let strictness = match nodes[2].form {
                    Form::Binary(Operator::Less) | Form::AtLeast => &[!is_swapped][..],
                    Form::Binary(Operator::AtMost) | Form::Greater => &[is_swapped],
                    _ => &[true, false],
                };
                if let Some(feature) = tree.features().iter().position(|known| known == name) {
                    cuts[feature].extend(strictness.iter().map(|&strict| Cut::new(bound, strict)));
                }
            }
        }

        let mut machine = Self::empty();
        for (name, mut cuts) in tree.features().iter().zip(cuts) {
            cuts.sort_by(|a, b| a.last.total_cmp(&b.last));
            cuts.dedup_by_key(|cut| cut.last);
            machine
                .names
                .insert(name.clone(), Item::Feature(machine.variables.len()));
            machine.variables.push(Variable {
                name: name.clone(),
                values: (0..=cuts.len() as i64).map(Value::Integer).collect(),
                kind: Kind::Integer,
                is_input: false,
                cuts: Some(cuts),
            });
        }
        // The action's index under each node. Children follow their parent.
        let mut choices = vec![0; tree.nodes().len()];
        for (at, node) in tree.nodes().iter().enumerate().rev() {
            let term = match *node {
                Node::Leaf(action) => Term::Constant(Value::Integer(action.0.into())),
                Node::Split {
                    feature,
                    threshold,
                    le,
                    gt,
                } => {
                    let test = Lowering::of_property(&mut machine).bounded(
                        feature,
                        Operator::AtMost,
                        threshold,
                        &(0..0),
                    )?;
                    Term::If(test, choices[le], choices[gt])
                }
            };
            choices[at] = machine.terms.push(term);
        }
        for (index, name) in tree.actions().iter().enumerate() {
            let index = machine.terms.constant(Value::Integer(index as i64));
            let is_taken = machine.terms.binary(Operator::Equal, choices[0], index);
            // A feature keeps a name that an action shares.
            machine
                .names
                .entry(name.clone())
                .or_insert(Item::One(is_taken, Kind::Truth));
            machine.actions.push((name.clone(), is_taken));
        }
        Ok(machine)
    }
}
