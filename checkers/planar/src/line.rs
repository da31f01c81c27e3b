//! Exact affine maps of one position to another, and their powers.

use std::cmp::Ordering;

use dashu_int::ops::{BitTest, Gcd, UnsignedAbs};
use dashu_int::{IBig, UBig};
use dashu_ratio::Relaxed;

use super::geometry::sign;

/// A power with more bits than this is enclosed, to [`PRECISION`] bits after the point, in place of being written out.
const EXACT_BITS: u64 = 8192;
const PRECISION: usize = 512;

/// `x ↦ (slope · x + offset) / scale`, with a positive scale. Fractions are not reduced: that costs more than it saves.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub slope: IBig,
    pub offset: IBig,
    pub scale: UBig,
}

/// A rational number, or two that have a number between them.
#[derive(Clone, Debug)]
pub struct Bracket {
    pub low: Relaxed,
    high: Option<Relaxed>,
}

impl Bracket {
    pub fn exactly(value: Relaxed) -> Self {
        Self {
            low: value,
            high: None,
        }
    }

    pub fn high(&self) -> &Relaxed {
        self.high.as_ref().unwrap_or(&self.low)
    }

    fn ends(&self) -> impl Iterator<Item = &Relaxed> {
        [&self.low].into_iter().chain(&self.high)
    }

    fn around(values: impl Iterator<Item = Relaxed>) -> Self {
        let mut values: Vec<Relaxed> = values.collect();
        values.sort();
        let high = values.pop().expect("there is a value");
        match values.into_iter().next() {
            Some(low) if low != high => Self {
                low,
                high: Some(high),
            },
            _ => Self::exactly(high),
        }
    }

    /// The order of the two numbers, if the brackets show it.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        if self.high.is_none() && other.high.is_none() {
            return Some(self.low.cmp(&other.low));
        }
        let less = (*self.high() < other.low).then_some(Ordering::Less);
        less.or((self.low > *other.high()).then_some(Ordering::Greater))
    }

    pub fn bytes(&self) -> usize {
        self.ends()
            .map(|end| size_of::<Self>() + end.denominator().bit_len() / 4)
            .sum()
    }
}

impl Line {
    /// `scale` must not be zero.
    pub fn new(slope: IBig, offset: IBig, scale: IBig) -> Self {
        let (sign, scale) = scale.into_parts();
        Self {
            slope: sign * slope,
            offset: sign * offset,
            scale,
        }
    }

    pub fn identity() -> Self {
        Self::new(IBig::ONE, IBig::ZERO, IBig::ONE)
    }

    /// Whether it falls, is constant or rises.
    pub fn trend(&self) -> Ordering {
        sign(&self.slope)
    }

    /// It must not be constant.
    pub fn inverse(&self) -> Self {
        Self::new(self.scale.clone().into(), -&self.offset, self.slope.clone())
    }

    /// This map, and then `next`.
    pub fn then(&self, next: &Self) -> Self {
        Self {
            slope: &next.slope * &self.slope,
            offset: &next.slope * &self.offset + &next.offset * &self.scale,
            scale: &next.scale * &self.scale,
        }
    }

    pub fn minus(&self, other: &Self) -> Self {
        Self {
            slope: &self.slope * &other.scale - &other.slope * &self.scale,
            offset: &self.offset * &other.scale - &other.offset * &self.scale,
            scale: &self.scale * &other.scale,
        }
    }

    pub fn reduced(self) -> Self {
        let common = (&self.scale)
            .gcd((&self.slope).unsigned_abs())
            .gcd((&self.offset).unsigned_abs());
        Self {
            slope: self.slope / &common,
            offset: self.offset / &common,
            scale: self.scale / &common,
        }
    }

    /// Where it is zero. It must not be constant.
    pub fn root(&self) -> Relaxed {
        Relaxed::from_parts_signed(-&self.offset, self.slope.clone())
    }

    /// The point to which repeating a rising map leads, if it leads to one.
    pub fn limit(&self) -> Option<Relaxed> {
        let step = self.minus(&Self::identity());
        step.trend().is_lt().then(|| step.root())
    }

    pub fn apply(&self, x: &Bracket) -> Bracket {
        let image = |x: &Relaxed| {
            let numerator = &self.slope * x.numerator() + &self.offset * x.denominator();
            Relaxed::from_parts(numerator, &self.scale * x.denominator())
        };
        match (&x.high, self.trend()) {
            (None, _) | (_, Ordering::Equal) => Bracket::exactly(image(&x.low)),
            (Some(high), Ordering::Greater) => Bracket {
                low: image(&x.low),
                high: Some(image(high)),
            },
            (Some(high), Ordering::Less) => Bracket {
                low: image(high),
                high: Some(image(&x.low)),
            },
        }
    }

    /// Holds the result of applying a rising map `count` times: `x + count · offset` if its slope is 1, and otherwise
    /// `p + slope^count · (x - p)` with `p` its fixed point. Both are monotone in `x` and in the power.
    pub fn repeat(&self, count: u64, x: &Bracket) -> Bracket {
        let step = self.minus(&Self::identity());
        if step.trend().is_eq() {
            return Self {
                offset: &self.offset * count,
                ..self.clone()
            }
            .apply(x);
        }
        let (fixed, power) = (step.root(), self.slope_power(count));
        let pairs = x
            .ends()
            .flat_map(|x| power.ends().map(move |power| (x, power)));
        Bracket::around(pairs.map(|(x, power)| &fixed + power * (x - &fixed)))
    }

    fn slope_power(&self, count: u64) -> Bracket {
        let slope = (&self.slope).unsigned_abs();
        if count.saturating_mul(slope.bit_len().max(self.scale.bit_len()) as u64) <= EXACT_BITS
            || count == 1
        {
            let count = count as usize;
            return Bracket::exactly(Relaxed::from_parts(
                slope.pow(count).into(),
                self.scale.pow(count),
            ));
        }
        // All factors are positive, so rounding each product down, or each up, bounds the power.
        let bound = |up: u8| {
            let base = (&slope << PRECISION) / &self.scale + up;
            let product = |a: &UBig, b: &UBig| ((a * b) >> PRECISION) + up;
            let power = (0..count.ilog2()).rev().fold(base.clone(), |power, bit| {
                let square = product(&power, &power);
                if count >> bit & 1 == 1 {
                    product(&square, &base)
                } else {
                    square
                }
            });
            Relaxed::from_parts(power.into(), UBig::ONE << PRECISION)
        };
        Bracket {
            low: bound(0),
            high: Some(bound(1)),
        }
    }
}
