//! SMV's functions and an array's elements, as the terms that they stand for.

use soundwood_envs::Span;

use super::{Item, Kind, Lowering, Operand, of_kind, one};
use crate::syntax::{Function, Read};
use crate::term::{Operator, Term, Value};

impl Lowering<'_> {
    /// The element at the first operand, of those that follow it from `low` on.
    pub(super) fn element(&mut self, low: i64, operands: &[Operand], span: &Span) -> Read<Item> {
        let (index, terms) = (
            of_kind(&operands[0], Kind::Integer)?,
            &mut self.machine.terms,
        );
        let arm = |(element, at): (_, i64)| {
            let at = terms.constant(Value::Integer(low + at));
            (terms.binary(Operator::Equal, index, at), element)
        };
        let arms = operands[1..].iter().zip(0..).map(arm).collect();
        self.case(
            arms,
            span,
            "in some state this index lies outside its array",
        )
    }

    pub(super) fn call(&mut self, function: Function, operands: &[Operand]) -> Read<Item> {
        let terms = &mut self.machine.terms;
        let [zero, unit] = [0, 1].map(|number| terms.constant(Value::Integer(number)));
        let integer = |at: usize| of_kind(&operands[at], Kind::Integer);
        let value = match function {
            Function::Count => {
                let mut sum = zero;
                for (at, operand) in operands.iter().enumerate() {
                    let part = match one(operand)? {
                        (truth, Kind::Truth) => terms.push(Term::If(truth, unit, zero)),
                        _ => integer(at)?,
                    };
                    sum = terms.binary(Operator::Plus, sum, part);
                }
                sum
            }
            Function::Bool if one(&operands[0])?.1 == Kind::Truth => {
                return Ok(operands[0].0.clone());
            }
            Function::Bool => {
                let is_zero = terms.binary(Operator::Equal, integer(0)?, zero);
                return Ok(Item::One(terms.not(is_zero), Kind::Truth));
            }
            Function::Abs | Function::Min | Function::Max => {
                let a = integer(0)?;
                let b = match function {
                    Function::Abs => terms.binary(Operator::Minus, zero, a),
                    _ => integer(1)?,
                };
                let is_less = terms.binary(Operator::Less, a, b);
                terms.push(match function {
                    Function::Min => Term::If(is_less, a, b),
                    _ => Term::If(is_less, b, a),
                })
            }
        };
        Ok(Item::One(value, Kind::Integer))
    }
}
