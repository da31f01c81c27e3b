//! Irrational powers and logarithms, and what is made of them, between two rational numbers.
//!
//! `ln` and `exp` come from `dashu-float` at [`BITS`] bits, and are widened by far more than their error. All else is
//! exact on the ends. A comparison or a floor that the ends leave open is a fault, and never a guess.

use std::cmp::Ordering;

use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use dashu_int::{IBig, UBig};
use dashu_ratio::RBig;

use super::expr::{Expr, Op, Undefined, on_reals};

/// The lower and the upper end.
pub type Enclosure = [RBig; 2];

const BITS: usize = 192;
/// Only so many of those are believed.
const TRUSTED_BITS: usize = 150;
/// A probability or a reward is known to this share of itself, beside which a double's rounding is vast.
const NEEDED_BITS: usize = 80;
/// The exponential of more is not a double.
const MAX_EXPONENT: i32 = 700;

fn two_to_minus(bits: usize) -> RBig {
    RBig::from_parts(IBig::ONE, UBig::ONE << bits)
}

/// `function` of `x`, with an error that is small beside the result plus `floor`.
fn rounded(x: &RBig, function: fn(&FBig<HalfEven>) -> FBig<HalfEven>, floor: RBig) -> Enclosure {
    let float = |whole: IBig| FBig::<HalfEven>::from(whole).with_precision(BITS).value();
    let x = float(x.numerator().clone()) / float(x.denominator().clone().into());
    let (digits, exponent) = function(&x).into_repr().into_parts();
    let value = match usize::try_from(exponent) {
        Ok(up) => RBig::from(digits << up),
        Err(_) => RBig::from(digits) * two_to_minus(exponent.unsigned_abs()),
    };
    let error = (value.clone().max(-value.clone()) + floor) * two_to_minus(TRUSTED_BITS);
    [&value - &error, value + error]
}

/// Both functions rise, so the ends' images enclose all between.
fn rising([low, high]: &Enclosure, of: impl Fn(&RBig) -> Enclosure) -> Enclosure {
    let [least, most] = of(low);
    [
        least,
        if low == high {
            most
        } else {
            of(high)[1].clone()
        },
    ]
}

fn ln(x: &Enclosure) -> Result<Enclosure, Undefined> {
    match x.each_ref().map(|end| *end > RBig::ZERO) {
        [true, _] => Ok(rising(x, |x| rounded(x, FBig::ln, RBig::ONE))),
        [_, true] => Err(Undefined::TooClose),
        _ => Err(Undefined::Domain),
    }
}

fn exp(x: &Enclosure) -> Result<Enclosure, Undefined> {
    match x[0] < RBig::from(-MAX_EXPONENT) || x[1] > RBig::from(MAX_EXPONENT) {
        true => Err(Undefined::Overflow),
        false => Ok(rising(x, |x| rounded(x, FBig::exp, RBig::ZERO))),
    }
}

fn has_zero([low, high]: &Enclosure) -> bool {
    *low <= RBig::ZERO && RBig::ZERO <= *high
}

fn apply(op: Op, a: Enclosure, b: Enclosure) -> Result<Enclosure, Undefined> {
    if a[0] == a[1] && b[0] == b[1] {
        match on_reals(op, a[0].clone(), b[0].clone()) {
            Err(Undefined::Irrational) => {}
            exact => return exact.map(|value| [value.clone(), value]),
        }
    }
    let is_whole = b[0] == b[1] && b[0].is_int();
    let mut extremes = Vec::new();
    match op {
        Op::Log => return apply(Op::Divide, ln(&a)?, ln(&b)?),
        Op::Power if !is_whole => return exp(&apply(Op::Multiply, b, ln(&a)?)?),
        Op::Divide if has_zero(&b) && b[0] != b[1] => return Err(Undefined::TooClose),
        Op::Power if has_zero(&a) => extremes.push(on_reals(op, RBig::ZERO, b[0].clone())?),
        _ => {}
    }
    // What is left is monotone in each operand, on either side of 0, so its extremes are at the corners.
    for (a, b) in a.iter().flat_map(|a| b.iter().map(move |b| (a, b))) {
        extremes.push(on_reals(op, a.clone(), b.clone())?);
    }
    extremes.sort();
    Ok([extremes[0].clone(), extremes[extremes.len() - 1].clone()])
}

impl Expr {
    pub(super) fn enclosed(&self, state: &[i32]) -> Result<Enclosure, Undefined> {
        match self {
            Self::Between(ends) => Ok(Enclosure::clone(ends)),
            Self::If(parts) => parts[2 - parts[0].int(state)? as usize].enclosed(state),
            Self::ApplyToReals(op, pair) => {
                apply(*op, pair[0].enclosed(state)?, pair[1].enclosed(state)?)
            }
            _ => self.real(state).map(|value| [value.clone(), value]),
        }
    }

    /// The value, and whether it is exact. If not, it differs from the truth by far less than one rounding.
    pub(super) fn nearly(&self, state: &[i32]) -> Result<(RBig, bool), Undefined> {
        let [low, high] = match self.real(state) {
            Err(Undefined::Irrational) => self.enclosed(state)?,
            exact => return Ok((exact?, true)),
        };
        let size = low.clone().max(-high.clone());
        match &high - &low <= size * two_to_minus(NEEDED_BITS) {
            true => Ok((low, false)),
            false => Err(Undefined::TooClose),
        }
    }
}

pub fn order([a, b]: [Enclosure; 2]) -> Result<Ordering, Undefined> {
    let (least, most) = (a[0].cmp(&b[1]), a[1].cmp(&b[0]));
    (least == most).then_some(least).ok_or(Undefined::TooClose)
}

pub fn floor([low, high]: Enclosure) -> Result<IBig, Undefined> {
    Some(low.floor())
        .filter(|whole| *whole == high.floor())
        .ok_or(Undefined::TooClose)
}
