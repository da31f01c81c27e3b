//! A midpoint with a radius: looser than an interval, and much cheaper to multiply.

use std::ops::{Add, Mul};

use super::{Interval, rounding, up};

/// The numbers within `radius` of `middle`. If either is not finite, it says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ball {
    pub middle: f64,
    pub radius: f64,
}

impl Ball {
    pub const ONE: Self = Self::exact(1.0);

    pub const fn new(middle: f64, radius: f64) -> Self {
        Self { middle, radius }
    }

    pub const fn exact(middle: f64) -> Self {
        Self::new(middle, 0.0)
    }

    /// Contains the true value of a product or quotient that came out as `computed` after `count` roundings.
    #[inline(always)]
    pub fn near(computed: f64, count: usize) -> Self {
        Self::new(computed, rounding(count, computed.abs()))
    }

    #[inline(always)]
    pub fn widened(self, by: f64) -> Self {
        Self::new(self.middle, up(self.radius + by))
    }

    /// Contains the product with a factor that went through at most one rounding.
    #[inline(always)]
    pub fn scaled(self, factor: f64) -> Self {
        Self::near(self.middle * factor, 1).widened(self.radius * factor.abs())
    }

    /// Roughly the largest absolute value.
    #[inline(always)]
    pub fn magnitude(self) -> f64 {
        self.middle.abs() + self.radius
    }

    /// Contains the ball; undefined if the ball says nothing.
    #[inline(always)]
    pub fn bounds(self) -> Interval {
        let reach = self.radius + rounding(2, self.magnitude());
        match self.magnitude() < f64::MAX / 2.0 {
            true => Interval {
                lo: self.middle - reach,
                hi: self.middle + reach,
            },
            false => Interval::UNDEFINED,
        }
    }

    /// Contains the sum of the pairs' products, of which there may be up to 1,000.
    #[inline(always)]
    pub fn sum_of_products(pairs: impl Iterator<Item = (Self, Self)>) -> Self {
        let (mut middle, mut radius, mut size, mut count) = (0.0, 0.0, 0.0, 0);
        for (a, b) in pairs {
            let product = a.middle * b.middle;
            middle += product;
            size += product.abs();
            radius += a.middle.abs() * b.radius + a.radius * b.magnitude();
            count += 1;
        }
        Self::new(middle, up(radius + rounding(count, size)))
    }
}

impl From<Interval> for Ball {
    #[inline(always)]
    fn from(x: Interval) -> Self {
        if x.lo == x.hi {
            return Self::exact(x.lo);
        }
        let middle = x.middle();
        Self::new(middle, up((x.hi - middle).max(middle - x.lo)))
    }
}

impl Add for Ball {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::near(self.middle + other.middle, 0).widened(self.radius + other.radius)
    }
}

impl Mul for Ball {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self::sum_of_products([(self, other)].into_iter())
    }
}
