//! From expressions to terms: names are resolved, and types are checked.

mod functions;
mod sets;

use soundwood_envs::{Lines, SourceError, Span, unknown_name};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::machine::{Cut, Machine};
use super::syntax::{Form, Node, Read, top};
use super::term::{Id, Operator, TRUE, Term, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Truth,
    Integer,
    /// Symbols, perhaps mixed with integers.
    Symbol,
}

/// What an expression may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    State,
    /// A state and, through `next(..)`, the next.
    Step,
    /// A whole run, through LTL's operators.
    Run,
}

/// Where `guard` holds, a set has the value `low`, or all from there to `high`.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    guard: Id,
    low: Id,
    high: Option<Id>,
}

/// What an expression stands for.
#[derive(Clone, Debug)]
pub enum Item {
    One(Id, Kind),
    Set(Vec<Member>, Kind),
    /// A tree's feature, and a fraction: all that they can do is be compared with each other.
    Feature(usize),
    Real(f64),
}

type Operand = (Item, Span);

pub struct Lowering<'a> {
    pub machine: &'a mut Machine,
    /// Of the model's file. A property from elsewhere has none.
    pub lines: Option<Lines>,
    /// The members of all sets so far, each use counted.
    pub members: usize,
}

fn refuse<T>(span: &Span, message: &str) -> Read<T> {
    Err(SourceError::new(span, message))
}

/// The kind that has values of both.
fn common(a: Kind, b: Kind, span: &Span) -> Read<Kind> {
    match (a, b) {
        _ if a == b => Ok(a),
        (Kind::Truth, _) | (_, Kind::Truth) => refuse(
            span,
            "this mixes a truth value (`TRUE` or `FALSE`) with a number or a symbol",
        ),
        _ => Ok(Kind::Symbol),
    }
}

fn one((item, span): &Operand) -> Read<(Id, Kind)> {
    match *item {
        Item::One(id, kind) => Ok((id, kind)),
        Item::Set(..) => refuse(span, "a set can only be assigned, or follow `in`"),
        Item::Feature(_) => refuse(span, "a tree's feature can only be compared with a number"),
        Item::Real(_) => refuse(
            span,
            "a fraction can only be compared with a tree's feature",
        ),
    }
}

fn of_kind(operand: &Operand, kind: Kind) -> Read<Id> {
    match (one(operand)?, kind) {
        ((id, found), _) if found == kind => Ok(id),
        (_, Kind::Truth) => refuse(
            &operand.1,
            "expected a condition; note that `!x = a` means `(!x) = a`",
        ),
        _ => refuse(&operand.1, "expected an integer"),
    }
}

impl<'a> Lowering<'a> {
    pub fn of_property(machine: &'a mut Machine) -> Self {
        let lines = None;
        Self {
            machine,
            lines,
            members: 0,
        }
    }

    pub fn condition(&mut self, expression: &[Node], place: Place) -> Read<Id> {
        let item = self.item(expression, place)?;
        of_kind(&(item, top(expression).span.clone()), Kind::Truth)
    }

    pub fn item(&mut self, expression: &[Node], place: Place) -> Read<Item> {
        let mut stack: Vec<Operand> = Vec::new();
        for node in expression {
            let first = stack.len() - node.form.arity();
            let item = self.node(node, &stack[first..], place)?;
            self.count_members(&item, &node.span)?;
            stack.truncate(first);
            stack.push((item, node.span.clone()));
        }
        Ok(stack.pop().expect("an expression has a value").0)
    }

    pub fn check_no_input(&self, id: Id, span: &Span) -> Read<()> {
        match self.machine.terms.reads_input(id) {
            true => refuse(
                span,
                "an input (`IVAR`) belongs to a step, and cannot be read here",
            ),
            false => Ok(()),
        }
    }

    fn fault(&mut self, span: &Span, cause: &str) -> usize {
        let located = self
            .lines
            .as_ref()
            .map(|lines| lines.locate(&SourceError::new(span, cause)));
        self.machine
            .faults
            .push(located.unwrap_or_else(|| cause.to_owned()));
        self.machine.faults.len() - 1
    }

    fn node(&mut self, node: &Node, operands: &[Operand], place: Place) -> Read<Item> {
        let span = &node.span;
        let truth = |at: usize| of_kind(&operands[at], Kind::Truth);
        let integer = |at: usize| of_kind(&operands[at], Kind::Integer);
        let terms = &mut self.machine.terms;
        let condition = match node.form {
            Form::Name(ref name) => return self.name(name, span, place),
            Form::Path(..) => unreachable!("expressions are flattened first"),
            Form::Element { low, .. } => return self.element(low, operands, span),
            Form::Call(function, _) => return self.call(function, operands),
            Form::Quantified { all, operator } => {
                terms.quantified(all, operator, truth(0)?, truth(operands.len() - 1)?)
            }
            Form::Real(real) => return Ok(Item::Real(real)),
            Form::Integer(n) => {
                return Ok(Item::One(terms.constant(Value::Integer(n)), Kind::Integer));
            }
            Form::Truth(value) => terms.constant(Value::Truth(value)),
            Form::Not => terms.not(truth(0)?),
            Form::Negative => {
                let zero = terms.constant(Value::Integer(0));
                let negative = terms.binary(Operator::Minus, zero, integer(0)?);
                return Ok(Item::One(negative, Kind::Integer));
            }
            Form::Primed => {
                let (now, kind) = one(&operands[0])?;
                return match place {
                    Place::Step if terms.reads_input(now) => {
                        refuse(span, "an input (`IVAR`) has no `next`")
                    }
                    Place::Step if !terms.is_temporal(now) => {
                        Ok(Item::One(terms.push(Term::Next(now)), kind))
                    }
                    Place::Run => refuse(span, "`next` is not supported in LTL: write `X`"),
                    _ => refuse(span, "`next` cannot stand here"),
                };
            }
            Form::Next
            | Form::Eventually
            | Form::Always
            | Form::Until
            | Form::Release
            | Form::WeakUntil
                if place != Place::Run =>
            {
                return refuse(
                    span,
                    "a temporal operator such as this can only stand in an LTL formula; CTL's are `AG`, `EF` and so on",
                );
            }
            Form::Next => terms.push(Term::Next(truth(0)?)),
            Form::Eventually => terms.eventually(truth(0)?),
            Form::Always => terms.always(truth(0)?),
            Form::Until => terms.push(Term::Until(truth(0)?, truth(1)?)),
            // a V b = !(!a U !b), and a W b = !(!b U (!a & !b)).
            Form::Release | Form::WeakUntil => {
                let (a, b) = (terms.not(truth(0)?), terms.not(truth(1)?));
                let failure = match node.form {
                    Form::Release => Term::Until(a, b),
                    _ => Term::Until(b, terms.binary(Operator::And, a, b)),
                };
                let failure = terms.push(failure);
                terms.not(failure)
            }
            Form::Implies => {
                let unless = terms.not(truth(0)?);
                terms.binary(Operator::Or, unless, truth(1)?)
            }
            Form::Iff => terms.binary(Operator::Equal, truth(0)?, truth(1)?),
            Form::Xor => {
                let same = terms.binary(Operator::Equal, truth(0)?, truth(1)?);
                terms.not(same)
            }
            Form::Binary(operator @ (Operator::And | Operator::Or)) => {
                terms.binary(operator, truth(0)?, truth(1)?)
            }
            Form::Binary(operator @ (Operator::Equal | Operator::Less | Operator::AtMost)) => {
                self.comparison(operator, &operands[0], &operands[1])?
            }
            Form::Greater => self.comparison(Operator::Less, &operands[1], &operands[0])?,
            Form::AtLeast => self.comparison(Operator::AtMost, &operands[1], &operands[0])?,
            Form::Unequal => {
                let same = self.comparison(Operator::Equal, &operands[0], &operands[1])?;
                self.machine.terms.not(same)
            }
            Form::Binary(operator) => {
                return Ok(Item::One(
                    terms.binary(operator, integer(0)?, integer(1)?),
                    Kind::Integer,
                ));
            }
            Form::In => {
                let set = self.members(&operands[1])?;
                self.contains(set, one(&operands[0])?, span)?
            }
            Form::Range => {
                let (guard, low, high) = (terms.constant(TRUE), integer(0)?, Some(integer(1)?));
                return Ok(Item::Set(vec![Member { guard, low, high }], Kind::Integer));
            }
            Form::Set(_) => {
                let guard = terms.constant(TRUE);
                return self.union(operands.iter().map(|operand| (guard, operand)).collect());
            }
            Form::Case(_) => {
                let arm = |pair: usize| Ok((truth(2 * pair)?, &operands[2 * pair + 1]));
                let arms = (0..operands.len() / 2).map(arm).collect::<Read<_>>()?;
                return self.case(arms, span, "in some state no branch of this `case` applies");
            }
            Form::Conditional => {
                let arms = vec![
                    (truth(0)?, &operands[1]),
                    (terms.constant(TRUE), &operands[2]),
                ];
                return self.case(arms, span, "");
            }
        };
        Ok(Item::One(condition, Kind::Truth))
    }

    fn name(&mut self, name: &str, span: &Span, place: Place) -> Read<Item> {
        let Machine {
            terms,
            names,
            symbols,
            ..
        } = &mut *self.machine;
        if let Some(item) = names.get(name) {
            let ahead = |id: Id| terms.is_temporal(id);
            let looks_ahead = match item {
                Item::One(id, _) => ahead(*id),
                Item::Set(members, _) => (members.iter())
                    .any(|m| ahead(m.guard) || ahead(m.low) || m.high.is_some_and(ahead)),
                _ => false,
            };
            return match looks_ahead && place != Place::Step {
                true => refuse(span, "this definition uses `next`, which cannot stand here"),
                false => Ok(item.clone()),
            };
        }
        match (symbols.get_index_of(name), name.to_lowercase().parse()) {
            (Some(symbol), _) => Ok(Item::One(
                terms.constant(Value::Symbol(symbol)),
                Kind::Symbol,
            )),
            (None, Ok(truth)) => Ok(Item::One(terms.constant(Value::Truth(truth)), Kind::Truth)),
            // A table's names have their accents composed.
            _ if !is_nfc(name) => self.name(&name.nfc().collect::<String>(), span, place),
            _ if name.contains('-')
                && names.contains_key(name.split('-').next().unwrap_or(name)) =>
            {
                refuse(
                    span,
                    "a dash inside a name is part of it: to subtract, write spaces around `-`",
                )
            }
            _ => refuse(
                span,
                &unknown_name("name", name, names.keys().chain(&*symbols)),
            ),
        }
    }

    fn comparison(&mut self, operator: Operator, a: &Operand, b: &Operand) -> Read<Id> {
        let number = |item: &Item| match *item {
            Item::Real(real) => Some(real),
            Item::One(id, _) => match self.machine.terms[id] {
                Term::Constant(Value::Integer(integer)) => Some(integer as f64),
                _ => None,
            },
            _ => None,
        };
        match (&a.0, number(&b.0), &b.0, number(&a.0)) {
            (&Item::Feature(feature), Some(bound), ..) => {
                return self.bounded(feature, operator, bound, &b.1);
            }
            (.., &Item::Feature(feature), Some(bound)) => {
                // c < x is !(x <= c), and c <= x is !(x < c).
                let opposite = match operator {
                    Operator::Less => Operator::AtMost,
                    Operator::AtMost => Operator::Less,
                    _ => return self.bounded(feature, operator, bound, &a.1),
                };
                let opposite = self.bounded(feature, opposite, bound, &a.1)?;
                return Ok(self.machine.terms.not(opposite));
            }
            _ => {}
        }
        if operator != Operator::Equal {
            let (a, b) = (of_kind(a, Kind::Integer)?, of_kind(b, Kind::Integer)?);
            return Ok(self.machine.terms.binary(operator, a, b));
        }
        let ((left, left_kind), (right, right_kind)) = (one(a)?, one(b)?);
        common(left_kind, right_kind, &(a.1.start..b.1.end))?;
        // A slip such as `battery = lost` would silently make a guarantee's premise false.
        let machine = &*self.machine;
        if let (Term::Variable(at), Term::Constant(value @ Value::Symbol(symbol))) =
            (machine.terms[left], machine.terms[right])
            && self.lines.is_none()
            && !machine.variables[at].values.contains(&value)
        {
            let known =
                (0..machine.variables[at].values.len()).map(|index| machine.show(at, index));
            let kind = format!("value of `{}`:", machine.variables[at].name);
            return refuse(&b.1, &unknown_name(&kind, &machine.symbols[symbol], known));
        }
        Ok(self.machine.terms.binary(operator, left, right))
    }

    /// `feature <operator> bound`, as a condition on the feature's cell.
    pub fn bounded(
        &mut self,
        feature: usize,
        operator: Operator,
        bound: f64,
        span: &Span,
    ) -> Read<Id> {
        if operator == Operator::Equal {
            let below = self.bounded(feature, Operator::Less, bound, span)?;
            let up_to = self.bounded(feature, Operator::AtMost, bound, span)?;
            let from = self.machine.terms.not(below);
            return Ok(self.machine.terms.binary(Operator::And, from, up_to));
        }
        let last = Cut::new(bound, operator == Operator::Less).last;
        let cuts = self.machine.variables[feature]
            .cuts
            .as_deref()
            .unwrap_or_default();
        let at = cuts.partition_point(|cut| cut.last < last);
        if cuts.get(at).is_none_or(|cut| cut.last != last) {
            return refuse(
                span,
                "a tree's feature can only be compared with a plain number",
            );
        }
        let terms = &mut self.machine.terms;
        let (cell, at) = (
            terms.push(Term::Variable(feature)),
            terms.constant(Value::Integer(at as i64)),
        );
        Ok(terms.binary(Operator::AtMost, cell, at))
    }
}
