//! One vector lane: a float whose common functions have no branch, so that loops over it vectorise.
//!
//! Its quotients, sine and cosine may differ from the reference simulator's in the last bits. It serves searches and
//! statistics, never proofs.

use std::f64::consts::{FRAC_2_PI, PI, TAU};
use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Function, Number, Operator, operators};

/// `f32` or `f64`.
pub trait Float:
    Copy
    + Debug
    + Default
    + Send
    + Sync
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    /// Adding this rounds a small number to a whole one, which then stands in the lowest bits.
    const SHIFT: f64;
    /// π/2 as a sum whose first parts have few bits, so that their small multiples are exact.
    const QUARTER_TURN: [f64; 3];
    /// The terms of the series for sine and cosine that reach full precision on [-π/4, π/4].
    const TERMS: usize;

    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
    fn root(self) -> Self;
    fn magnitude(self) -> Self;
    fn has_bit(self, bit: u32) -> bool;

    #[inline(always)]
    fn operate(self, operator: Operator, other: Self) -> Self {
        let second_if = |second: bool| if second { other } else { self };
        let truth = |holds: bool| Self::narrow(if holds { 1.0 } else { 0.0 });
        match operator {
            Operator::Add => self + other,
            Operator::Sub => self - other,
            Operator::Mul => self * other,
            Operator::Div => self / other,
            Operator::FloorDiv => Self::narrow((self / other).widen().floor()),
            Operator::Min | Operator::And => second_if(other < self),
            Operator::Max | Operator::Or => second_if(other > self),
            Operator::Less => truth(self < other),
            Operator::AtMost => truth(self <= other),
        }
    }
}

macro_rules! float {
    ($type:ty, $shift:expr, $quarter_turn:expr, $terms:expr) => {
        impl Float for $type {
            const SHIFT: f64 = $shift;
            const QUARTER_TURN: [f64; 3] = $quarter_turn;
            const TERMS: usize = $terms;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn has_bit(self, bit: u32) -> bool {
                self.to_bits() & (1 << bit) != 0
            }
        }
    };
}

float!(
    f32,
    (3u64 << 22) as f64,
    [1.5703125, 4.837512969970703e-4, 7.549789954891882e-8],
    4
);
float!(
    f64,
    (3u64 << 51) as f64,
    [
        1.5707963267341256,
        6.077100506303966e-11,
        2.0222662487959506e-21
    ],
    8
);

#[derive(Clone, Copy)]
pub(crate) struct Quick<F>(pub F);

/// The series in x² of cosine for `first = 1`, and of sine over x for 2.
const fn series(first: usize) -> [f64; 9] {
    let (mut coefficients, mut term) = ([1.0; 9], 1);
    while term < coefficients.len() {
        let n = (first + 2 * term - 2) as f64;
        coefficients[term] = -coefficients[term - 1] / (n * (n + 1.0));
        term += 1;
    }
    coefficients
}

#[inline(always)]
fn horner<F: Float>(coefficients: [f64; 9], x: F) -> F {
    let mut sum = F::narrow(coefficients[F::TERMS]);
    for term in 0..F::TERMS {
        sum = sum * x + F::narrow(coefficients[F::TERMS - 1 - term]);
    }
    sum
}

operators!(Quick<F>, F: Float);

impl<F: Float> Neg for Quick<F> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<F: Float> Number for Quick<F> {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self(F::narrow(value))
    }

    #[inline(always)]
    fn pi() -> Self {
        Self::of(PI)
    }

    #[inline(always)]
    fn apply(self, function: Function) -> Self {
        match function {
            Function::Sin => self.sin_cos().0,
            Function::Cos => self.sin_cos().1,
            Function::Tan => {
                let (sin, cos) = self.sin_cos();
                sin / cos
            }
            Function::Sqrt => Self(self.0.root()),
            Function::Abs => Self(self.0.magnitude()),
            Function::Float32 => Self::of(self.0.widen().float32()),
            Function::Wrap => {
                let turns = self * Self::of(1.0 / TAU) + Self::of(F::SHIFT) - Self::of(F::SHIFT);
                self - turns * Self::of(TAU)
            }
            _ => Self::of(self.0.widen().apply(function)),
        }
    }

    #[inline(always)]
    fn combine(self, operator: Operator, other: Self) -> Self {
        match operator {
            // The reciprocal of a constant is then computed once for all lanes.
            Operator::Div => Self(self.0 * (F::narrow(1.0) / other.0)),
            _ => Self(self.0.operate(operator, other.0)),
        }
    }

    #[inline(always)]
    fn select(self, then: Self, otherwise: Self) -> Self {
        if self.0 != F::default() {
            then
        } else {
            otherwise
        }
    }

    #[inline(always)]
    fn sin_cos(self) -> (Self, Self) {
        let shifted = self.0 * F::narrow(FRAC_2_PI) + F::narrow(F::SHIFT);
        let quarters = shifted - F::narrow(F::SHIFT);
        let mut rest = self.0;
        for part in F::QUARTER_TURN {
            rest = rest - quarters * F::narrow(part);
        }
        let (sin, cos) = (
            rest * horner(const { series(2) }, rest * rest),
            horner(const { series(1) }, rest * rest),
        );
        let (sin, cos) = if shifted.has_bit(0) {
            (cos, -sin)
        } else {
            (sin, cos)
        };
        let (sin, cos) = if shifted.has_bit(1) {
            (-sin, -cos)
        } else {
            (sin, cos)
        };
        (Self(sin), Self(cos))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sine_and_cosine_match_the_standard_library() {
        for i in -20_000..20_000 {
            let x = f64::from(i as f32 * 0.003_71);
            let (wide, narrow) = (Quick(x).sin_cos(), Quick(x as f32).sin_cos());
            assert!((wide.0.0 - x.sin()).abs() < 4e-16 && (wide.1.0 - x.cos()).abs() < 4e-16);
            assert!((narrow.0.0.widen() - x.sin()).abs() < 3e-7);
            assert!((narrow.1.0.widen() - x.cos()).abs() < 3e-7);
        }
    }
}
