//! A finite-state policy in its world, and the claims made of it.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use soundwood_envs::{SourceError, Span, Text};

use super::lower::{Item, Kind, Lowering, Place};
use super::parser::Parser;
use super::smv::{Entities, Names, Size};
use super::syntax::{Expression, Form, Node, Read, sides, top};
use super::term::{ARITHMETIC_FAULT, Id, Operator, Terms, Value};
use super::token::label_before;

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub(super) values: IndexSet<Value>,
    pub(super) kind: Kind,
    /// An `IVAR`: its value in a state is that on the step from there.
    pub(super) is_input: bool,
    /// For a tree's feature: value `i` stands for the observations above cut `i - 1`, up to cut `i`.
    pub(super) cuts: Option<Vec<Cut>>,
}

/// A place at which a feature's observations are divided.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    /// The largest observation on the lower side.
    pub last: f32,
    /// The lower side as it was written: below `bound`, or unless `strict` equal to it.
    pub bound: f64,
    pub strict: bool,
}

/// Variables, conditions on them, and what is known of how they change. With nothing known, any state can follow any.
#[derive(Clone, Debug)]
pub struct Machine {
    pub variables: Vec<Variable>,
    pub(super) terms: Terms,
    pub(super) symbols: IndexSet<String>,
    /// What each undefined value means.
    pub(super) faults: Vec<String>,
    /// The variables and definitions.
    pub(super) names: IndexMap<String, Item>,
    /// What the paths in a property from outside the model's text lead to.
    pub(super) entities: Arc<Entities>,
    /// The definitions that are conditions on one state: a policy's actions.
    pub(super) actions: Vec<(String, Id)>,
    pub(super) initial: Vec<Id>,
    pub(super) invariants: Vec<Id>,
    /// Conditions on a state and the next.
    pub(super) steps: Vec<Id>,
    /// Conditions that hold again and again on every run that counts.
    pub(super) fairness: Vec<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    Ltl,
    /// An `INVARSPEC`: the guarantee is a condition on every reachable state, fair or not.
    Invariant,
    Ctl,
}

#[derive(Clone, Debug)]
pub struct Claim {
    /// The guarantee as written, without comments.
    pub text: String,
    pub assumptions: Vec<Assumption>,
    pub logic: Logic,
    pub(super) guarantee: Id,
}

#[derive(Clone, Debug)]
pub struct Assumption {
    /// The one-word comment before it, or else its text.
    pub name: String,
    pub(super) formula: Id,
}

impl Machine {
    pub(super) fn empty() -> Self {
        Self {
            variables: Vec::new(),
            terms: Terms::default(),
            symbols: IndexSet::new(),
            faults: vec![ARITHMETIC_FAULT.to_owned()],
            names: IndexMap::new(),
            entities: Arc::default(),
            actions: Vec::new(),
            initial: Vec::new(),
            invariants: Vec::new(),
            steps: Vec::new(),
            fairness: Vec::new(),
        }
    }

    /// The claim that `ltl` holds on every run that satisfies all of `assume`.
    pub fn claim(&mut self, ltl: &Text, assume: &[Text]) -> Read<Claim> {
        let mut assumptions = Vec::new();
        for text in assume {
            let mut read = || {
                let formula = self.read(text, Logic::Ltl)?;
                Ok(Assumption {
                    name: name_of(&text.value, &formula),
                    formula: Lowering::of_property(self).condition(&formula, Place::Run)?,
                })
            };
            assumptions.push(read().map_err(|error| placed(text, error))?);
        }
        let mut claim = self.claim_in(Logic::Ltl, ltl)?;
        assumptions.append(&mut claim.assumptions);
        Ok(Claim {
            assumptions,
            ..claim
        })
    }

    /// The claim that `formula` holds, with no assumptions but its own.
    pub fn claim_in(&mut self, logic: Logic, formula: &Text) -> Read<Claim> {
        let read = self.read(formula, logic);
        read.and_then(|read| Lowering::of_property(self).claim(&formula.value, &read, logic))
            .map_err(|error| placed(formula, error))
    }

    fn read(&self, formula: &Text, logic: Logic) -> Read<Expression> {
        let written = Parser::whole(&formula.value, logic == Logic::Ctl)?;
        Names::new(&self.entities, &self.symbols, &Size::default()).flattened(&written, "")
    }

    /// The value at an index of a variable's values, in words.
    pub fn show(&self, variable: usize, index: usize) -> String {
        let variable = &self.variables[variable];
        match (&variable.cuts, variable.values[index]) {
            (Some(_), _) => variable.stretch(index, index).join(" & "),
            (_, Value::Truth(truth)) => truth.to_string().to_uppercase(),
            (_, Value::Integer(integer)) => integer.to_string(),
            (_, Value::Symbol(symbol)) => self.symbols[symbol].clone(),
            (_, Value::Undefined(_)) => unreachable!("no variable takes this"),
        }
    }
}

impl Variable {
    /// `value` if this variable can take it, and otherwise undefined.
    pub(super) fn fitted(&self, value: Value, fault: usize) -> Value {
        match self.values.contains(&value) || matches!(value, Value::Undefined(_)) {
            true => value,
            false => Value::Undefined(fault),
        }
    }

    /// The comparisons that keep a feature within its values `first..=last`, without its name.
    pub(super) fn stretch(&self, first: usize, last: usize) -> Vec<String> {
        let cuts = self.cuts.as_deref().unwrap_or_default();
        let side = |cut: &Cut, signs: [&str; 2]| {
            format!("{} {:?}", signs[usize::from(cut.strict)], cut.bound)
        };
        let above = first.checked_sub(1).map(|at| side(&cuts[at], [">", ">="]));
        let below = cuts.get(last).map(|cut| side(cut, ["<=", "<"]));
        above.into_iter().chain(below).collect()
    }
}

pub(super) fn placed(text: &Text, error: SourceError) -> SourceError {
    SourceError::new(&text.place_of(error.span), error.message)
}

/// An expression's text on one line.
pub(super) fn plain(text: &str, span: &Span) -> String {
    let lines = text[span.clone()].split(['\n', '\r']);
    let code = lines.map(|line| {
        let outside_quotes = |at: &usize| line[..*at].matches('"').count().is_multiple_of(2);
        let comment = line
            .match_indices("--")
            .map(|(at, _)| at)
            .find(outside_quotes);
        &line[..comment.unwrap_or(line.len())]
    });
    let words: Vec<&str> = code.flat_map(str::split_whitespace).collect();
    words.join(" ").replace("( ", "(").replace(" )", ")")
}

fn name_of(text: &str, expression: &[Node]) -> String {
    label_before(text, top(expression).span.start)
        .map_or_else(|| plain(text, &top(expression).span), str::to_owned)
}

impl Lowering<'_> {
    /// Reads `A & B -> C` as the guarantee `C` under the assumptions `A` and `B`, if these speak of time.
    /// A conjunct with no label belongs to the labelled one before it.
    pub(super) fn claim(&mut self, text: &str, formula: &[Node], logic: Logic) -> Read<Claim> {
        let place = if logic == Logic::Ltl {
            Place::Run
        } else {
            Place::State
        };
        let mut claim = Claim {
            text: plain(text, &top(formula).span),
            assumptions: Vec::new(),
            logic,
            guarantee: self.condition(formula, place)?,
        };
        if logic == Logic::Ctl {
            self.check_no_input(claim.guarantee, &top(formula).span)?;
        }
        if logic != Logic::Ltl || top(formula).form != Form::Implies {
            return Ok(claim);
        }
        let (mut premise, guarantee) = sides(formula);
        let whole = self.condition(premise, Place::Run)?;
        if !self.machine.terms.is_temporal(whole) {
            return Ok(claim);
        }
        let mut conjuncts = Vec::new();
        while top(premise).form == Form::Binary(Operator::And)
            && (conjuncts.is_empty() || !top(premise).bracketed)
        {
            let (rest, last) = sides(premise);
            conjuncts.push(last);
            premise = rest;
        }
        let mut in_group = false;
        for conjunct in [premise].into_iter().chain(conjuncts.into_iter().rev()) {
            let formula = self.condition(conjunct, Place::Run)?;
            let is_labelled = label_before(text, top(conjunct).span.start).is_some();
            match claim.assumptions.last_mut() {
                Some(group) if in_group && !is_labelled => {
                    group.formula =
                        (self.machine.terms).binary(Operator::And, group.formula, formula);
                }
                _ => claim.assumptions.push(Assumption {
                    name: name_of(text, conjunct),
                    formula,
                }),
            }
            in_group |= is_labelled;
        }
        claim.text = plain(text, &top(guarantee).span);
        claim.guarantee = self.condition(guarantee, Place::Run)?;
        Ok(claim)
    }
}
