//! The number trait that dynamics are written over, once.
//!
//! With `f64` the dynamics are the simulator, with [`Lanes`] they run many episodes side by side,
//! and with a [`Symbol`](crate::Symbol) they record the tape that the verifier reads.

mod double;
mod lanes;
mod quick;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use lanes::{LANES, Lanes};
pub use quick::Float;
pub(crate) use quick::Quick;

use crate::Decimal;

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Sin,
    Cos,
    Tan,
    Atan,
    Tanh,
    Exp,
    Ln,
    Sqrt,
    Abs,
    /// Subtracts 2π while the number is above π, and adds 2π while it is below -π.
    Wrap,
    /// The nearest `f32`, for a number in their range.
    Float32,
}

/// A function of two numbers. A truth value is the number 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    /// The largest whole number that is at most the quotient.
    FloorDiv,
    Min,
    Max,
    Less,
    AtMost,
    /// Of two truth values.
    And,
    /// Of two truth values.
    Or,
}

/// A real number, or something that stands for one.
pub trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The shortest decimal that rounds to `value`.
    fn of(value: f64) -> Self;

    fn pi() -> Self;

    fn apply(self, function: Function) -> Self;

    fn combine(self, operator: Operator, other: Self) -> Self;

    /// `then` if this truth value is 1, else `otherwise`. Only the one taken must be defined.
    fn select(self, then: Self, otherwise: Self) -> Self;

    #[inline(always)]
    fn literal(value: Decimal) -> Self {
        Self::of(value.nearest())
    }

    #[inline(always)]
    fn sin(self) -> Self {
        self.apply(Function::Sin)
    }

    #[inline(always)]
    fn cos(self) -> Self {
        self.apply(Function::Cos)
    }

    #[inline(always)]
    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.apply(Function::Abs)
    }

    #[inline(always)]
    fn float32(self) -> Self {
        self.apply(Function::Float32)
    }

    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    #[inline(always)]
    fn clip(self, low: Self, high: Self) -> Self {
        self.combine(Operator::Max, low)
            .combine(Operator::Min, high)
    }

    #[inline(always)]
    fn less(self, other: Self) -> Self {
        self.combine(Operator::Less, other)
    }

    #[inline(always)]
    fn at_most(self, other: Self) -> Self {
        self.combine(Operator::AtMost, other)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.combine(Operator::And, other)
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        self.combine(Operator::Or, other)
    }
}

/// Writes `+ - * /` for a type in terms of its [`Number::combine`].
macro_rules! operators {
    ($type:ty $(, $parameter:ident: $bound:path)?) => {
        operators!(@one Add add, $type $(, $parameter: $bound)?);
        operators!(@one Sub sub, $type $(, $parameter: $bound)?);
        operators!(@one Mul mul, $type $(, $parameter: $bound)?);
        operators!(@one Div div, $type $(, $parameter: $bound)?);
    };
    (@one $trait:ident $method:ident, $type:ty $(, $parameter:ident: $bound:path)?) => {
        impl$(<$parameter: $bound>)? std::ops::$trait for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.combine(Operator::$trait, other)
            }
        }
    };
}
pub(crate) use operators;

/// One classical Runge-Kutta step, with Gymnasium's order of operations.
///
/// `rate` takes the time since the step began, and a state.
#[inline(always)]
pub fn runge_kutta<N: Number, S>(state: &S, step: N, mut rate: impl FnMut(N, &S) -> S) -> S
where
    S: Clone + AsRef<[N]> + AsMut<[N]>,
{
    #[inline(always)]
    fn moved<N: Number, S: Clone + AsRef<[N]> + AsMut<[N]>>(state: &S, by: N, rate: &S) -> S {
        let mut moved = state.clone();
        for (x, &rate) in moved.as_mut().iter_mut().zip(rate.as_ref()) {
            *x = *x + by * rate;
        }
        moved
    }
    let two = N::of(2.0);
    let half = step / two;
    let k1 = rate(N::of(0.0), state);
    let k2 = rate(half, &moved(state, half, &k1));
    let k3 = rate(half, &moved(state, half, &k2));
    let k4 = rate(step, &moved(state, step, &k3));
    let mut sum = k1;
    for (i, sum) in sum.as_mut().iter_mut().enumerate() {
        *sum = *sum + two * k2.as_ref()[i] + two * k3.as_ref()[i] + k4.as_ref()[i];
    }
    moved(state, step / N::of(6.0), &sum)
}
