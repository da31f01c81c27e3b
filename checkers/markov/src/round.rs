//! Bounds on a formula in `+`, `*`, `/`, `min` and `max` of non-negative numbers.
//!
//! Nothing cancels in such a formula, so if no operand goes through more than `n` roundings to nearest (counting those
//! of a divisor too), the computed and the true value differ by a factor within (1 - u)^±n, with u = 2⁻⁵³. For
//! nu <= 1/4 that is within 1 ± 2nu, and two spare roundings cover the bounds' own arithmetic.

use soundwood_verdict::Bounds;

/// Covers the products that underflow in one sum, each by at most 2⁻¹⁰⁷⁵.
const UNDERFLOW: f64 = 1e-305;

/// Values below this are told only from 0, and not to any precision.
const NEGLIGIBLE: f64 = 1e-130;

/// The relative error of `roundings`; infinite where the argument above fails.
pub fn error(roundings: f64) -> f64 {
    Some((roundings + 2.0) * f64::EPSILON)
        .filter(|&error| error <= 0.5)
        .unwrap_or(f64::INFINITY)
}

/// At least the true value, given the [`error`] of its roundings.
#[inline]
pub fn above(computed: f64, error: f64) -> f64 {
    (computed + UNDERFLOW) * (1.0 + error)
}

/// At most the true value, unless that overflowed.
#[inline]
pub fn below(computed: f64, error: f64) -> f64 {
    (computed * (1.0 - error) - UNDERFLOW).max(0.0)
}

/// The width of `bounds`, as a share of the value.
pub fn width([low, high]: Bounds) -> f64 {
    if low == high || high < NEGLIGIBLE {
        0.0
    } else {
        (high - low) / low
    }
}
