//! Evaluating piecewise affine expressions exactly, case by case.

use dashu_ratio::RBig;
use rustc_hash::FxHashMap;
use soundwood_envs::{Function, Id, Input, Op, Operator, Tape};

use super::polyhedron::{Face, Form, Polyhedron};

/// An expression with more cases than this is left to the other methods.
const MAX_CASES: usize = 256;

/// Disjoint parts of `domain` that fill it, and the expression's value in each.
///
/// `None` if somewhere it is undefined, or not affine with rational coefficients.
pub fn cases(
    tape: &Tape,
    output: Id,
    domain: &Polyhedron,
    dimension: usize,
    input: impl Fn(Input) -> Option<Form>,
) -> Option<Vec<(Polyhedron, Form)>> {
    let number = |value: RBig| Some(Form::constant(dimension, value));
    // In each case, the nodes that have a value.
    let mut cases: Vec<(Polyhedron, FxHashMap<Id, Form>)> =
        vec![(domain.clone(), FxHashMap::default())];
    for id in tape.needed(&[output]) {
        let mut next = Vec::new();
        for (domain, mut values) in cases {
            // A face, the value where it holds, and the value elsewhere; or else one value.
            let choice = |values: &FxHashMap<Id, Form>| -> Option<(Option<(Face, Form)>, Form)> {
                let at = |id: Id| values.get(&id);
                let truth = |id: Id| at(id)?.as_constant().map(|truth| !truth.is_zero());
                let value = match tape[id] {
                    Op::Literal(value) => number(value.ratio()?)?,
                    Op::Input(which) => input(which)?,
                    Op::Neg(x) => at(x)?.negated(),
                    Op::Select(c, a, b) => at(if truth(c)? { a } else { b })?.clone(),
                    Op::Apply(Function::Abs, x) => {
                        return Some((
                            Some((at(x)?.clone().below_zero(false), at(x)?.negated())),
                            at(x)?.clone(),
                        ));
                    }
                    Op::Pi | Op::Apply(..) => return None,
                    Op::Combine(operator, left, right) => {
                        let (a, b) = (at(left)?, at(right)?);
                        let (low, high) = match operator {
                            Operator::Min | Operator::And => (a.clone(), b.clone()),
                            Operator::Max | Operator::Or => (b.clone(), a.clone()),
                            Operator::Less | Operator::AtMost => {
                                (number(RBig::ONE)?, number(RBig::ZERO)?)
                            }
                            Operator::Add => return Some((None, a.plus(b))),
                            Operator::Sub => return Some((None, a.minus(b))),
                            Operator::Mul => {
                                let product = a
                                    .as_constant()
                                    .map(|a| b.scaled(a))
                                    .or_else(|| Some(a.scaled(b.as_constant()?)));
                                return Some((None, product?));
                            }
                            Operator::FloorDiv => {
                                let divisor = b.as_constant().filter(|b| !b.is_zero())?;
                                let whole = (a.as_constant()? / divisor).floor();
                                return Some((None, number(whole.into())?));
                            }
                            Operator::Div => {
                                return Some((
                                    None,
                                    a.scaled(
                                        &(RBig::ONE / b.as_constant().filter(|b| !b.is_zero())?),
                                    ),
                                ));
                            }
                        };
                        return Some((
                            Some((a.minus(b).below_zero(operator == Operator::Less), low)),
                            high,
                        ));
                    }
                };
                Some((None, value))
            };
            match choice(&values) {
                None => next.push((domain, values)),
                Some((None, value)) => {
                    values.insert(id, value);
                    next.push((domain, values));
                }
                Some((Some((face, low)), high)) => {
                    for (face, value) in [(face.complement(), high), (face, low)] {
                        next.extend(domain.and([face]).map(|part| {
                            (
                                part,
                                values.clone().into_iter().chain([(id, value)]).collect(),
                            )
                        }));
                    }
                }
            }
        }
        cases = (next.len() <= MAX_CASES).then_some(next)?;
    }
    cases
        .into_iter()
        .map(|(part, mut values)| Some((part, values.remove(&output)?)))
        .collect()
}
