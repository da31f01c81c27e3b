//! The number type that records a tape in place of computing.

use std::cell::RefCell;
use std::ops::Neg;

use super::{Id, Input, Op, Tape};
use crate::number::operators;
use crate::{Decimal, Function, Number, Operator};

thread_local! {
    /// The tape being recorded: [`Number::of`] has no argument that could carry it.
    static RECORDING: RefCell<Tape> = RefCell::default();
}

/// A node of the tape that [`Tape::record`] is recording.
#[derive(Clone, Copy, Debug)]
pub struct Symbol(pub Id);

impl Tape {
    /// Adds to this tape every operation that `body` does on [`Symbol`]s.
    pub fn record<T>(&mut self, body: impl FnOnce() -> T) -> T {
        let outer = RECORDING.replace(std::mem::take(self));
        let result = body();
        *self = RECORDING.replace(outer);
        result
    }
}

impl Symbol {
    pub fn input(input: Input) -> Self {
        Self::push(Op::Input(input))
    }

    /// [`Tape::substitute`] on the tape being recorded.
    pub fn substitute(outputs: &[Id], replacement: impl Fn(Input) -> Option<Id>) -> Vec<Self> {
        let ids = RECORDING.with_borrow_mut(|tape| tape.substitute(outputs, replacement));
        ids.into_iter().map(Self).collect()
    }

    fn push(op: Op) -> Self {
        Self(RECORDING.with_borrow_mut(|tape| tape.push(op)))
    }
}

operators!(Symbol);

impl Neg for Symbol {
    type Output = Self;

    fn neg(self) -> Self {
        Self::push(Op::Neg(self.0))
    }
}

impl Number for Symbol {
    fn of(value: f64) -> Self {
        Self::literal(Decimal::shortest(value).expect("dynamics hold only finite literals"))
    }

    fn literal(value: Decimal) -> Self {
        Self::push(Op::Literal(value))
    }

    fn pi() -> Self {
        Self::push(Op::Pi)
    }

    fn apply(self, function: Function) -> Self {
        Self::push(Op::Apply(function, self.0))
    }

    fn combine(self, operator: Operator, other: Self) -> Self {
        Self::push(Op::Combine(operator, self.0, other.0))
    }

    fn select(self, then: Self, otherwise: Self) -> Self {
        Self::push(Op::Select(self.0, then.0, otherwise.0))
    }
}
