//! Intervals with outward rounding.
//!
//! The ends are doubles and rounding is monotone, so a result that contains an operation's real value also contains
//! the simulator's rounded one.

use std::cmp::Ordering;
use std::f64::consts::PI;
use std::ops::{Add, Mul, Neg, Sub};

use dashu_ratio::RBig;
use soundwood_envs::{Decimal, Range};

use super::round::{add_down, add_up, mul_down, mul_up, recip_up};
use super::{Enclosure, Smooth};

/// The real numbers from `lo` to `hi`. With NaN for both it is undefined, and so is all that is computed from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub lo: f64,
    pub hi: f64,
}

impl Interval {
    pub const UNDEFINED: Self = Self::point(f64::NAN);
    pub const ENTIRE: Self = Self::around_zero(f64::INFINITY);
    pub const ZERO: Self = Self::point(0.0);
    pub const ONE: Self = Self::point(1.0);
    /// A truth value that may be either.
    pub const EITHER: Self = Self { lo: 0.0, hi: 1.0 };
    pub const PI: Self = Self {
        lo: PI,
        hi: PI.next_up(),
    };
    /// What a hull starts from. It is no operand for arithmetic.
    pub const EMPTY: Self = Self::around_zero(f64::NEG_INFINITY);

    #[inline(always)]
    pub fn new(lo: f64, hi: f64) -> Self {
        if lo <= hi {
            Self { lo, hi }
        } else {
            Self::UNDEFINED
        }
    }

    pub const fn point(x: f64) -> Self {
        Self { lo: x, hi: x }
    }

    pub const fn around_zero(radius: f64) -> Self {
        Self {
            lo: -radius,
            hi: radius,
        }
    }

    /// Contains the exact range.
    pub fn of_range(range: Range) -> Self {
        Self::new(Self::decimal(range.low).lo, Self::decimal(range.high).hi)
    }

    pub fn of_ratio(value: &RBig) -> Self {
        Self::beside(value.to_f64().value(), value)
    }

    /// The double nearest to `value`, and its neighbour on the side of `value`.
    fn beside(nearest: f64, value: &RBig) -> Self {
        match RBig::try_from(nearest).map(|double| value.cmp(&double)) {
            Ok(Ordering::Less) => Self::new(nearest.next_down(), nearest),
            Ok(Ordering::Equal) => Self::point(nearest),
            Ok(Ordering::Greater) => Self::new(nearest, nearest.next_up()),
            Err(_) => Self::ENTIRE,
        }
    }

    /// Doubles that are surely inside the exact range, if there are any.
    pub fn doubles_in(range: Range) -> Option<Self> {
        let (lo, hi) = (Self::decimal(range.low).hi, Self::decimal(range.high).lo);
        (lo <= hi).then_some(Self { lo, hi })
    }

    /// The doubles that a simulation may take from the range: if it has none, the one nearest to its low end.
    pub fn inside(range: Range) -> Self {
        Self::doubles_in(range).unwrap_or(Self::point(range.low.nearest()))
    }

    #[inline(always)]
    pub fn is_defined(self) -> bool {
        self.lo <= self.hi
    }

    #[inline(always)]
    pub fn is_bounded(self) -> bool {
        self.lo.is_finite() && self.hi.is_finite()
    }

    #[inline(always)]
    pub fn contains(self, other: Self) -> bool {
        (self.lo <= other.lo) & (other.hi <= self.hi)
    }

    /// Which truth value this surely is.
    #[inline(always)]
    pub fn truth(self) -> Option<bool> {
        (self.lo == self.hi).then_some(self.lo != 0.0)
    }

    /// Roughly the middle.
    #[inline(always)]
    pub fn middle(self) -> f64 {
        0.5 * self.lo + 0.5 * self.hi
    }

    /// Roughly the width.
    #[inline(always)]
    pub fn width(self) -> f64 {
        self.hi - self.lo
    }

    /// The largest absolute value.
    #[inline(always)]
    pub fn magnitude(self) -> f64 {
        self.hi.max(-self.lo)
    }

    /// Contains both; undefined if either is.
    #[inline(always)]
    pub fn hull(self, other: Self) -> Self {
        if other.lo.is_nan() {
            return other;
        }
        Self {
            lo: if other.lo < self.lo {
                other.lo
            } else {
                self.lo
            },
            hi: if other.hi > self.hi {
                other.hi
            } else {
                self.hi
            },
        }
    }

    /// Contains what lies in both. It stays `self` if `other` is undefined or the two have nothing in common.
    #[inline(always)]
    pub fn narrowed(self, other: Self) -> Self {
        let lo = if other.lo > self.lo {
            other.lo
        } else {
            self.lo
        };
        let hi = if other.hi < self.hi {
            other.hi
        } else {
            self.hi
        };
        if lo <= hi { Self { lo, hi } } else { self }
    }

    /// The larger of two numbers.
    #[inline]
    pub fn max(self, other: Self) -> Self {
        match self.is_defined() && other.is_defined() {
            true => Self::new(self.lo.max(other.lo), self.hi.max(other.hi)),
            false => Self::UNDEFINED,
        }
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }

    /// Undefined if it may divide by zero.
    #[inline]
    pub fn recip(self) -> Self {
        match self.lo > 0.0 || self.hi < 0.0 {
            true => Self::new(-recip_up(-self.hi), recip_up(self.lo)),
            false => Self::UNDEFINED,
        }
    }

    #[inline]
    pub fn power(self, exponent: usize) -> Self {
        match exponent {
            0 => Self::ONE,
            1 => self,
            even if even % 2 == 0 => self.power(even / 2).squared(),
            odd => self.power(odd - 1) * self,
        }
    }
}

impl Neg for Interval {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self {
            lo: -self.hi,
            hi: -self.lo,
        }
    }
}

impl Add for Interval {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(add_down(self.lo, other.lo), add_up(self.hi, other.hi))
    }
}

impl Sub for Interval {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // With a >= 0, each end of the product comes from the same end of b.
        #[inline(always)]
        fn positive(a: Interval, b: Interval) -> Interval {
            let low = if b.lo >= 0.0 { a.lo } else { a.hi };
            let high = if b.hi >= 0.0 { a.hi } else { a.lo };
            Interval::new(mul_down(low, b.lo), mul_up(high, b.hi))
        }
        #[inline(never)]
        fn straddling(a: Interval, b: Interval) -> Interval {
            positive(Interval::new(0.0, a.hi), b).hull(positive(Interval::new(0.0, -a.lo), -b))
        }
        let (a, b) = match (
            self.lo >= 0.0,
            self.hi <= 0.0,
            other.lo >= 0.0,
            other.hi <= 0.0,
        ) {
            _ if !(self.is_defined() && other.is_defined()) => return Self::UNDEFINED,
            (true, ..) => (self, other),
            (_, true, ..) => (-self, -other),
            (.., true, _) => (other, self),
            (.., true) => (-other, -self),
            _ => return straddling(self, other),
        };
        positive(a, b)
    }
}

impl Enclosure for Interval {
    const MAX_EXPONENT: i32 = f64::MAX_EXP;

    #[inline(always)]
    fn containing(range: Interval) -> Self {
        range
    }

    fn decimal(value: Decimal) -> Self {
        if let Some(whole) = value.whole() {
            return Self::point(whole.into());
        }
        match value.ratio() {
            Some(ratio) => Self::beside(value.nearest(), &ratio),
            None => Self::decimal(value.within(0.0)) + Self::around_zero(value.error()),
        }
    }

    fn pi() -> Self {
        Self::PI
    }

    #[inline(always)]
    fn bounds(&self) -> Interval {
        *self
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        *self + *other
    }

    #[inline(always)]
    fn negated(&self) -> Self {
        -*self
    }

    #[inline(always)]
    fn times(&self, other: &Self) -> Self {
        *self * *other
    }

    #[inline]
    fn squared(&self) -> Self {
        let size = self.max(-*self).max(Self::ZERO);
        size * size
    }

    #[inline]
    fn apply(&self, function: Smooth) -> Self {
        function.image(*self)
    }
}
