//! Exact decimal numbers, which is what a literal means.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Neg;
use std::str::FromStr;

use dashu_int::{IBig, UBig};
use dashu_ratio::RBig;

/// The most significant digits that always fit an `i128`.
const MAX_DIGITS: usize = 38;

/// The number `digits · 10^exponent`, and the double nearest to it; or else a number that lies within `error` of that,
/// such as `pi / 4`.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    /// Has no trailing zero, so that equal numbers have equal fields.
    digits: i128,
    exponent: i32,
    nearest: f64,
    error: f64,
}

/// Why a text is not a [`Decimal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecimalError {
    #[error("not a number")]
    Syntax,
    #[error("not a finite number")]
    NotFinite,
    #[error("too close to zero: the smallest magnitude is 2.3e-308")]
    TooSmall,
    #[error("more than {MAX_DIGITS} significant digits")]
    TooLong,
}

impl Decimal {
    pub const ZERO: Self = Self {
        digits: 0,
        exponent: 0,
        nearest: 0.0,
        error: 0.0,
    };

    /// The shortest decimal that rounds to `value`: `0.1` gives one tenth.
    pub fn shortest(value: f64) -> Result<Self, DecimalError> {
        format!("{value:e}").parse()
    }

    /// Stands for one number, of which all that is known is that it lies within `error` of this decimal.
    pub fn within(self, error: f64) -> Self {
        Self { error, ..self }
    }

    /// How far the number may lie from its digits. It is 0 for every literal.
    pub fn error(self) -> f64 {
        self.error
    }

    pub fn is_exact(self) -> bool {
        self.error == 0.0
    }

    /// The value, if it is exact.
    pub fn ratio(self) -> Option<RBig> {
        let scale = UBig::from(10u8).pow(self.exponent.unsigned_abs() as usize);
        self.is_exact().then(|| match self.exponent < 0 {
            true => RBig::from_parts(self.digits.into(), scale),
            false => RBig::from(IBig::from(self.digits) * scale),
        })
    }

    pub fn digits(self) -> i128 {
        self.digits
    }

    pub fn exponent(self) -> i32 {
        self.exponent
    }

    /// The double that the simulator uses.
    pub fn nearest(self) -> f64 {
        self.nearest
    }

    /// The value, if it is a whole number that fits.
    pub fn whole(self) -> Option<i32> {
        self.integer()
    }

    /// The value, if it counts something.
    pub fn count(self) -> Option<u64> {
        self.integer()
    }

    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        self.is_exact().then_some(())?;
        let scale = 10i128.checked_pow(self.exponent.try_into().ok()?)?;
        self.digits.checked_mul(scale)?.try_into().ok()
    }

    /// The digits of the magnitude, padded with zeros to [`MAX_DIGITS`], after its order of magnitude.
    fn magnitude(self) -> Option<(i32, u128)> {
        let digits = self.digits.unsigned_abs();
        let order = digits.checked_ilog10()?;
        let padding = 10u128.pow(MAX_DIGITS as u32 - 1 - order);
        Some((self.exponent + order as i32, digits * padding))
    }
}

impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self, DecimalError> {
        // The minus sign, as pasted from a paper.
        if text.contains(['−', '–']) {
            return text.replace(['−', '–'], "-").parse();
        }
        let nearest: f64 = text.parse().map_err(|_| DecimalError::Syntax)?;
        if !nearest.is_finite() {
            return Err(DecimalError::NotFinite);
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let mantissa = mantissa.trim_start_matches(['+', '-']);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let kept = all.trim_end_matches('0');
        let significant = kept.trim_start_matches('0');
        if significant.is_empty() {
            return Ok(Self::ZERO);
        }
        if !nearest.is_normal() {
            return Err(DecimalError::TooSmall);
        }
        if significant.len() > MAX_DIGITS {
            return Err(DecimalError::TooLong);
        }
        let digits: i128 = significant.parse().map_err(|_| DecimalError::Syntax)?;
        let exponent: i64 = exponent.parse().map_err(|_| DecimalError::Syntax)?;
        Ok(Self {
            digits: if nearest < 0.0 { -digits } else { digits },
            exponent: (exponent + whole.len() as i64 - kept.len() as i64) as i32,
            nearest,
            error: 0.0,
        })
    }
}

impl From<i32> for Decimal {
    fn from(value: i32) -> Self {
        Self::shortest(value.into()).expect("a whole number is a decimal")
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            digits: -self.digits,
            nearest: 0.0 - self.nearest,
            ..self
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_magnitude = self.magnitude().cmp(&other.magnitude());
        let by_sign = self.digits.signum().cmp(&other.digits.signum());
        let by_digits = by_sign.then(match self.digits < 0 {
            true => by_magnitude.reverse(),
            false => by_magnitude,
        });
        by_digits.then(self.error.total_cmp(&other.error))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        (self.digits, self.exponent, self.error) == (other.digits, other.exponent, other.error)
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.digits, self.exponent).hash(state);
    }
}

/// Prints the exact value, or else the digits after `about`.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_exact() {
            write!(f, "about ")?;
        }
        let sign = if self.digits < 0 { "-" } else { "" };
        let digits = self.digits.unsigned_abs().to_string();
        let point = digits.len() as i32 + self.exponent;
        let zeros = |count: i32| "0".repeat(count as usize);
        match point {
            1..=15 if self.exponent >= 0 => write!(f, "{sign}{digits}{}", zeros(self.exponent)),
            1..=15 => {
                let (whole, fraction) = digits.split_at(point as usize);
                write!(f, "{sign}{whole}.{fraction}")
            }
            -5..=0 => write!(f, "{sign}0.{}{digits}", zeros(-point)),
            _ => write!(f, "{sign}{digits}e{}", self.exponent),
        }
    }
}

/// A closed range of exact numbers; `low <= high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: Decimal,
    pub high: Decimal,
}

impl Range {
    pub fn point(value: Decimal) -> Self {
        Self {
            low: value,
            high: value,
        }
    }

    /// From `-radius` to `radius`.
    pub fn around_zero(radius: Decimal) -> Self {
        Self {
            low: -radius,
            high: radius,
        }
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    /// The double a `share` of the way from `low` to `high`, as NumPy's `uniform` computes it.
    pub fn at(self, share: f64) -> f64 {
        let (low, high) = (self.low.nearest, self.high.nearest);
        (low + (high - low) * share).min(high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_number_are_equal() {
        for text in ["1.50", "+15e-1", "0.015E2", "001.5"] {
            assert_eq!(decimal(text), decimal("1.5"));
        }
        assert_eq!(decimal("-0.0"), Decimal::ZERO);
        assert_eq!(decimal("−1e−3"), decimal("-0.001"));
    }

    #[test]
    fn order_sees_digits_that_a_double_loses() {
        let sorted = [
            "-2",
            "-0.100000000000000000001",
            "-0.1",
            "0",
            "0.1",
            "0.100000000000000000001",
            "1e30",
        ];
        assert!(sorted.windows(2).all(|w| decimal(w[0]) < decimal(w[1])));
    }

    #[test]
    fn printing_is_exact() {
        for text in ["0", "-0.05", "1200", "2.4", "1e-9", "15e30", "0.000001"] {
            assert_eq!(decimal(text).to_string(), text);
        }
    }

    #[test]
    fn what_no_double_can_stand_for_is_refused() {
        assert_eq!("nan".parse::<Decimal>(), Err(DecimalError::NotFinite));
        assert_eq!("1e999".parse::<Decimal>(), Err(DecimalError::NotFinite));
        assert_eq!("1e-999".parse::<Decimal>(), Err(DecimalError::TooSmall));
    }
}
