//! Constant expressions, which may stand for any number of a system or a box.

use dashu_int::ops::BitTest;
use dashu_ratio::RBig;
use rustc_hash::FxHashMap;

use super::names::{Definition, Names};
use super::{Named, Notes};
use crate::expr::parse;
use crate::source::{SourceError, Text};
use crate::{Decimal, Id, Input, Op, Operator, System, Tape};

/// A fraction with more bits than this is enclosed like any other number.
const MAX_BITS: usize = 4096;

/// Encloses the value of a node that reads no input, if it is defined.
pub type Enclose = fn(&Tape, Id) -> Option<Decimal>;

/// The names that a constant expression may read.
pub struct Constants {
    names: Names,
    enclose: Enclose,
}

impl Constants {
    /// `known` has the names that stand for an expression, in any order, and `varying` all others.
    pub fn new(
        known: &Named<Text>,
        varying: &[Text],
        enclose: Enclose,
    ) -> Result<Self, SourceError> {
        let mut names = Names::default();
        let input = names.tape.input(Input::Period);
        names
            .ids
            .extend(varying.iter().map(|name| (name.value.clone(), input)));
        let mut definitions = Vec::new();
        for (name, body) in known {
            let bodies = vec![parse(body)?];
            definitions.push(Definition { name, bodies });
        }
        names.define(&definitions)?;
        Ok(Self { names, enclose })
    }

    /// Those of a system: its constants, and any definition that reads nothing else.
    pub fn of(system: &System, enclose: Enclose) -> Self {
        let mut names = Names::default();
        (names.tape, names.ids) = (system.tape.clone(), system.names.clone());
        Self { names, enclose }
    }

    /// The number that `text` stands for. It is exact if it is a decimal, or a fraction that equals a short one.
    pub fn value(&mut self, text: &Text) -> Result<Decimal, SourceError> {
        let mut scope = self.names.scope();
        let id = scope.value(&parse(text)?, "a number")?;
        let (id, tape) = (scope.number(id), &self.names.tape);
        let fault = |cause| SourceError::new(&text.span, format!("`{}` {cause}", text.value));
        match (tape[id], tape.constant(id)) {
            (Op::Literal(value), _) => Ok(value),
            (_, None) => Err(fault(
                "is not one number: it may read only `pi` and constants that have no range",
            )),
            (_, Some(near)) => {
                let short = format!("{near:.14e}").parse::<Decimal>().ok();
                let exact = short.filter(|short| short.ratio() == ratio(tape, id));
                (exact.or_else(|| (self.enclose)(tape, id)))
                    .ok_or_else(|| fault("is not a finite number"))
            }
        }
    }

    /// Adds to `notes` the names that the expressions have read.
    pub fn note(self, notes: &mut Notes) {
        for (name, span) in self.names.notes.read {
            notes.read.entry(name).or_insert(span);
        }
    }
}

/// The value of a node that takes only the four basic operations.
fn ratio(tape: &Tape, id: Id) -> Option<RBig> {
    let mut values: FxHashMap<Id, RBig> = FxHashMap::default();
    for id in tape.needed(&[id]) {
        let value = match tape[id] {
            Op::Literal(value) => value.ratio()?,
            Op::Neg(x) => -&values[&x],
            Op::Combine(Operator::Add, a, b) => &values[&a] + &values[&b],
            Op::Combine(Operator::Sub, a, b) => &values[&a] - &values[&b],
            Op::Combine(Operator::Mul, a, b) => &values[&a] * &values[&b],
            Op::Combine(Operator::Div, a, b) if !values[&b].is_zero() => &values[&a] / &values[&b],
            _ => return None,
        };
        (value.numerator().bit_len() + value.denominator().bit_len() <= MAX_BITS).then_some(())?;
        values.insert(id, value);
    }
    values.remove(&id)
}
