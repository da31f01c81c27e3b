//! Compiled expressions and their exact values. A `double` is a rational number or else is enclosed, and a truth is 0 or 1.

use std::cmp::Ordering;
use std::sync::Arc;

use dashu_int::UBig;
use dashu_int::ops::{BitTest, NthRoot};
use dashu_ratio::RBig;

use super::enclose::{self, Enclosure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Real,
}

/// An operation without a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undefined {
    #[error("a division by zero")]
    Division,
    #[error("a number that is too large")]
    Overflow,
    #[error("`mod` by a number that is not positive")]
    Modulus,
    #[error("an integer to a negative power")]
    NegativePower,
    #[error("a root or a logarithm of a number that is not positive")]
    Domain,
    #[error("a power or logarithm that is not a rational number, where an exact one is needed")]
    Irrational,
    #[error("an irrational power or logarithm in a tie that 150 bits cannot settle")]
    TooClose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    /// On integers, the floor of the quotient.
    Divide,
    Power,
    Modulo,
    Min,
    Max,
    Log,
}

/// The outcomes of a comparison for which it holds, as bits: less, equal, greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orders(pub u8);

impl Orders {
    #[inline]
    fn admit(self, order: Ordering) -> i64 {
        i64::from(self.0 >> (order as i8 + 1) & 1)
    }
}

/// Formulas are shared, not copied.
#[derive(Clone, Debug)]
pub enum Expr {
    Int(i64),
    Variable(usize),
    /// A variable against a constant, which most guards consist of.
    Test(usize, Orders, i64),
    Not(Arc<Expr>),
    All(Arc<Vec<Expr>>),
    Any(Arc<Vec<Expr>>),
    If(Arc<[Expr; 3]>),
    Compare(Orders, Arc<[Expr; 2]>),
    Apply(Op, Arc<[Expr; 2]>),
    Real(Arc<RBig>),
    /// A constant that is made of an irrational power or logarithm.
    Between(Arc<Enclosure>),
    CompareReals(Orders, Arc<[Expr; 2]>),
    ApplyToReals(Op, Arc<[Expr; 2]>),
    Floor(Arc<Expr>),
}

/// No number has more bits than this, so that no short text takes long.
const MAX_BITS: u64 = 1 << 16;

impl Expr {
    #[inline]
    pub(super) fn holds(&self, state: &[i32]) -> Result<bool, Undefined> {
        Ok(self.int(state)? != 0)
    }

    /// The value of a truth or an integer. Leaves are answered without a call.
    #[inline(always)]
    pub(super) fn int(&self, state: &[i32]) -> Result<i64, Undefined> {
        match *self {
            Self::Int(value) => Ok(value),
            Self::Variable(at) => Ok(state[at].into()),
            Self::Test(at, orders, value) => Ok(orders.admit(i64::from(state[at]).cmp(&value))),
            _ => self.compound(state),
        }
    }

    fn compound(&self, state: &[i32]) -> Result<i64, Undefined> {
        match self {
            Self::Not(operand) => Ok(1 - operand.int(state)?),
            Self::All(operands) | Self::Any(operands) => {
                let decisive = i64::from(matches!(self, Self::Any(_)));
                for operand in operands.iter() {
                    if operand.int(state)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(1 - decisive)
            }
            Self::If(parts) => parts[2 - parts[0].int(state)? as usize].int(state),
            Self::Compare(orders, pair) => {
                Ok(orders.admit(pair[0].int(state)?.cmp(&pair[1].int(state)?)))
            }
            Self::Apply(op, pair) => on_ints(*op, pair[0].int(state)?, pair[1].int(state)?),
            _ => self.of_reals(state),
        }
    }

    #[inline(never)]
    fn of_reals(&self, state: &[i32]) -> Result<i64, Undefined> {
        match self {
            Self::CompareReals(orders, pair) => {
                let exact = || Ok(pair[0].real(state)?.cmp(&pair[1].real(state)?));
                Ok(orders.admit(match exact() {
                    Err(Undefined::Irrational) => {
                        enclose::order([pair[0].enclosed(state)?, pair[1].enclosed(state)?])?
                    }
                    exact => exact?,
                }))
            }
            Self::Floor(operand) => {
                let whole = match operand.real(state) {
                    Err(Undefined::Irrational) => enclose::floor(operand.enclosed(state)?)?,
                    exact => exact?.floor(),
                };
                whole.try_into().map_err(|_| Undefined::Overflow)
            }
            _ => unreachable!("types are checked when the model is compiled"),
        }
    }

    /// The value of any number that is rational at every step.
    pub(super) fn real(&self, state: &[i32]) -> Result<RBig, Undefined> {
        match self {
            Self::Real(value) => Ok(RBig::clone(value)),
            Self::Between(_) => Err(Undefined::Irrational),
            Self::If(parts) => parts[2 - parts[0].int(state)? as usize].real(state),
            Self::ApplyToReals(op, pair) => {
                on_reals(*op, pair[0].real(state)?, pair[1].real(state)?)
            }
            _ => self.int(state).map(RBig::from),
        }
    }

    /// The last variable that it reads.
    pub(super) fn last_variable(&self) -> Option<usize> {
        let last = |parts: &[Self]| parts.iter().filter_map(Self::last_variable).max();
        match self {
            Self::Int(_) | Self::Real(_) | Self::Between(_) => None,
            Self::Variable(at) | Self::Test(at, ..) => Some(*at),
            Self::Not(operand) | Self::Floor(operand) => operand.last_variable(),
            Self::All(parts) | Self::Any(parts) => last(parts),
            Self::If(parts) => last(&parts[..]),
            Self::Compare(_, pair)
            | Self::Apply(_, pair)
            | Self::CompareReals(_, pair)
            | Self::ApplyToReals(_, pair) => last(&pair[..]),
        }
    }

    /// The opposite truth.
    pub fn negated(self) -> Self {
        match self {
            Self::Int(truth) => Self::Int(1 - truth),
            Self::Test(at, Orders(bits), value) => Self::Test(at, Orders(bits ^ 0b111), value),
            Self::Not(operand) => Arc::unwrap_or_clone(operand),
            other => Self::Not(Arc::new(other)),
        }
    }
}

#[inline]
fn on_ints(op: Op, a: i64, b: i64) -> Result<i64, Undefined> {
    match op {
        Op::Add => a.checked_add(b),
        Op::Subtract => a.checked_sub(b),
        Op::Multiply => a.checked_mul(b),
        Op::Divide if b == 0 => return Err(Undefined::Division),
        Op::Divide => a
            .checked_div(b)
            .map(|q| q - i64::from(a % b != 0 && (a < 0) != (b < 0))),
        Op::Power if b < 0 => return Err(Undefined::NegativePower),
        Op::Power => u32::try_from(b).ok().and_then(|b| a.checked_pow(b)),
        Op::Modulo if b <= 0 => return Err(Undefined::Modulus),
        Op::Modulo => Some(a.rem_euclid(b)),
        Op::Min => Some(a.min(b)),
        Op::Max => Some(a.max(b)),
        Op::Log => unreachable!("a logarithm is a double"),
    }
    .ok_or(Undefined::Overflow)
}

fn bits(value: &RBig) -> u64 {
    (value.numerator().bit_len() + value.denominator().bit_len()) as u64
}

fn bounded(value: RBig) -> Result<RBig, Undefined> {
    match bits(&value) > MAX_BITS {
        true => Err(Undefined::Overflow),
        false => Ok(value),
    }
}

pub(super) fn on_reals(op: Op, a: RBig, b: RBig) -> Result<RBig, Undefined> {
    bounded(match op {
        Op::Add => a + b,
        Op::Subtract => a - b,
        Op::Multiply => a * b,
        Op::Divide if b.is_zero() => return Err(Undefined::Division),
        Op::Divide => a / b,
        Op::Power if !b.is_int() => {
            let base = root(&a, b.denominator()).ok_or(Undefined::Irrational)?;
            on_reals(Op::Power, base, b.numerator().clone().into())?
        }
        Op::Power => {
            let exponent = i64::try_from(b.floor()).map_err(|_| Undefined::Overflow)?;
            if exponent.unsigned_abs().saturating_mul(bits(&a)) > MAX_BITS {
                return Err(Undefined::Overflow);
            }
            let power = a.pow(exponent.unsigned_abs() as _);
            if exponent < 0 {
                on_reals(Op::Divide, RBig::ONE, power)?
            } else {
                power
            }
        }
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Log => rational_logarithm(a, b)?,
        Op::Modulo => unreachable!("`mod` takes integers"),
    })
}

/// The root of this degree, if it is rational and not negative.
fn root(value: &RBig, degree: &UBig) -> Option<RBig> {
    if value.is_zero() || value.is_one() {
        return Some(value.clone());
    }
    let degree = usize::try_from(degree)
        .ok()
        .filter(|&n| n as u64 <= bits(value))?;
    let exact = |whole: &UBig| {
        Some(NthRoot::nth_root(whole, degree)).filter(|root| root.pow(degree) == *whole)
    };
    let above = exact(&value.numerator().clone().try_into().ok()?)?;
    Some(RBig::from_parts(above.into(), exact(value.denominator())?))
}

/// A logarithm by its continued fraction. If that ends, both numbers are powers of one, and each remainder is shorter.
fn rational_logarithm(value: RBig, base: RBig) -> Result<RBig, Undefined> {
    if base > RBig::ZERO && base < RBig::ONE {
        return Ok(-rational_logarithm(value, RBig::ONE / base)?);
    }
    let (whole, rest) = logarithm(value, &base)?;
    match rest.is_one() {
        true => Ok(whole.into()),
        false if rest.numerator() >= base.numerator() => Err(Undefined::Irrational),
        false => Ok(RBig::from(whole) + RBig::ONE / rational_logarithm(base, rest)?),
    }
}

/// The floor of a logarithm, and the value over that power of the base.
fn logarithm(mut value: RBig, base: &RBig) -> Result<(i64, RBig), Undefined> {
    const MAX_LOGARITHM: i64 = 2000;
    if value <= RBig::ZERO || *base <= RBig::ONE {
        return Err(Undefined::Domain);
    }
    let mut whole = 0_i64;
    while whole.abs() < MAX_LOGARITHM {
        (value, whole) = match (value < RBig::ONE, value >= *base) {
            (true, _) => (bounded(value * base)?, whole - 1),
            (_, true) => (bounded(value / base)?, whole + 1),
            _ => return Ok((whole, value)),
        };
    }
    // A base so near 1 is left to an enclosure.
    Err(Undefined::Irrational)
}
