//! Sets of values, `case` and assignments. A set is a list of guarded members, and being in it is a condition.

use soundwood_envs::Span;

use super::{Item, Kind, Lowering, Member, Operand, Place, common, one, refuse};
use crate::syntax::{Node, Read, top};
use crate::term::{FALSE, Id, Operator, TRUE, Term, Value};

/// Sets that are made of each other could otherwise double at every line.
const MAX_MEMBERS: usize = 1 << 23;

impl Lowering<'_> {
    /// The condition that `variable`, in the next state if `primed`, has a value of `expression`; and the terms
    /// that the expression is made of.
    pub fn assignment(
        &mut self,
        variable: usize,
        primed: bool,
        expression: &[Node],
    ) -> Read<(Id, Vec<Id>)> {
        let place = if primed { Place::Step } else { Place::State };
        let span = top(expression).span.clone();
        let item = self.item(expression, place)?;
        let (mut members, kind) = self.members(&(item, span.clone()))?;
        let name = &self.machine.variables[variable].name;
        let fault = self.fault(
            &span,
            &format!("`{name}` can be given a value outside its type"),
        );
        let terms = &mut self.machine.terms;
        let mut fitted = |value| {
            terms.push(Term::Fitted {
                value,
                variable,
                fault,
            })
        };
        for member in &mut members {
            (member.low, member.high) = (fitted(member.low), member.high.map(&mut fitted));
        }
        let now = terms.push(Term::Variable(variable));
        let target = if primed {
            terms.push(Term::Next(now))
        } else {
            now
        };
        let target = (target, self.machine.variables[variable].kind);
        let parts = members
            .iter()
            .flat_map(|member| [member.guard, member.low].into_iter().chain(member.high));
        let parts = parts.collect();
        Ok((self.contains((members, kind), target, &span)?, parts))
    }

    pub(super) fn members(&mut self, operand: &Operand) -> Read<(Vec<Member>, Kind)> {
        if let Item::Set(members, kind) = &operand.0 {
            return Ok((members.clone(), *kind));
        }
        let ((low, kind), guard) = (one(operand)?, self.machine.terms.constant(TRUE));
        Ok((
            vec![Member {
                guard,
                low,
                high: None,
            }],
            kind,
        ))
    }

    pub(super) fn count_members(&mut self, item: &Item, span: &Span) -> Read<()> {
        if let Item::Set(members, _) = item {
            self.members += members.len();
        }
        match self.members > MAX_MEMBERS {
            true => refuse(
                span,
                &format!("here the sets, written out, pass the limit of {MAX_MEMBERS} parts"),
            ),
            false => Ok(()),
        }
    }

    /// The union of those sets whose guards hold.
    pub(super) fn union(&mut self, sets: Vec<(Id, &Operand)>) -> Read<Item> {
        let (mut all, mut kind) = (Vec::new(), self.members(sets[0].1)?.1);
        for (guard, operand) in sets {
            let (members, own) = self.members(operand)?;
            kind = common(kind, own, &operand.1)?;
            all.extend(members.into_iter().map(|member| {
                Member {
                    guard: self
                        .machine
                        .terms
                        .binary(Operator::And, guard, member.guard),
                    ..member
                }
            }));
        }
        Ok(Item::Set(all, kind))
    }

    /// The first arm whose condition holds. `cause` says what it means if none does.
    pub(super) fn case(
        &mut self,
        arms: Vec<(Id, &Operand)>,
        span: &Span,
        cause: &str,
    ) -> Read<Item> {
        let fault = self.fault(span, cause);
        let mut kind = self.members(arms[0].1)?.1;
        let terms = &mut self.machine.terms;
        let mut result = terms.constant(Value::Undefined(fault));
        if arms.iter().any(|(_, arm)| matches!(arm.0, Item::Set(..))) {
            let (mut sets, mut none_yet) = (Vec::new(), terms.constant(TRUE));
            for (condition, arm) in arms {
                sets.push((terms.binary(Operator::And, none_yet, condition), arm));
                let fails = terms.not(condition);
                none_yet = terms.binary(Operator::And, none_yet, fails);
            }
            let undefined = (Item::One(result, kind), span.clone());
            return self.union(sets.into_iter().chain([(none_yet, &undefined)]).collect());
        }
        for (condition, arm) in arms.into_iter().rev() {
            let (value, own) = one(arm)?;
            kind = common(kind, own, &arm.1)?;
            result = match terms[condition] {
                Term::Constant(TRUE) => value,
                _ => terms.push(Term::If(condition, value, result)),
            };
        }
        Ok(Item::One(result, kind))
    }

    pub(super) fn contains(
        &mut self,
        set: (Vec<Member>, Kind),
        (value, kind): (Id, Kind),
        span: &Span,
    ) -> Read<Id> {
        let kind = common(kind, set.1, span)?;
        let terms = &mut self.machine.terms;
        let mut found = terms.constant(FALSE);
        for Member { guard, low, high } in set.0 {
            let matches = match high {
                None => terms.binary(Operator::Equal, value, low),
                Some(_) if kind != Kind::Integer => {
                    return refuse(span, "a range cannot be mixed with symbols");
                }
                Some(high) => {
                    let from = terms.binary(Operator::AtMost, low, value);
                    let to = terms.binary(Operator::AtMost, value, high);
                    terms.binary(Operator::And, from, to)
                }
            };
            let matches = terms.binary(Operator::And, guard, matches);
            found = terms.binary(Operator::Or, found, matches);
        }
        Ok(found)
    }
}
