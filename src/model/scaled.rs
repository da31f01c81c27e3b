//! A claim with some of its ranges scaled about their centres. The ends are exact, so a verdict on it is a verdict on
//! that very factor.

use soundwood_envs::{Decimal, Property, Range, System};

use crate::results::Ranges;

#[derive(Clone)]
pub(super) struct Claim {
    pub system: System,
    pub property: Property,
}

impl Claim {
    pub fn new(system: &System, property: &Property) -> Self {
        let (system, property) = (system.clone(), property.clone());
        Self { system, property }
    }

    /// Whether any of those ranges is wider than a point.
    pub fn has(&self, of: Ranges) -> bool {
        let any_wide = |named: &[(String, Range)]| named.iter().any(|(_, range)| !range.is_point());
        match of {
            Ranges::Initial => self
                .property
                .initial
                .iter()
                .flatten()
                .any(|range| !range.is_point()),
            Ranges::Noise => self.system.noise.iter().any(|&error| error > Decimal::ZERO),
            Ranges::Disturbances => any_wide(&self.system.disturbances),
            Ranges::Constants => any_wide(&self.system.unknowns),
        }
    }

    /// `None` if an end would have too many digits.
    pub fn scaled(mut self, of: Ranges, factor: f64) -> Option<Self> {
        let factor = Decimal::shortest(factor).ok()?;
        let ranges: Vec<&mut Range> = match of {
            Ranges::Initial => self.property.initial.iter_mut().flatten().collect(),
            Ranges::Disturbances => self
                .system
                .disturbances
                .iter_mut()
                .map(|(_, range)| range)
                .collect(),
            Ranges::Constants => self
                .system
                .unknowns
                .iter_mut()
                .map(|(_, range)| range)
                .collect(),
            Ranges::Noise => {
                for error in &mut self.system.noise {
                    *error = scaled(Range::around_zero(*error), factor)?.high;
                }
                Vec::new()
            }
        };
        for range in ranges {
            *range = scaled(*range, factor)?;
        }
        Some(self)
    }
}

fn scaled(range: Range, factor: Decimal) -> Option<Range> {
    // (near + far + factor · (near - far)) / 2, as a sum of digits times powers of ten.
    let end = |near: Decimal, far: Decimal| {
        let one = Decimal::from(1);
        let terms = [(one, near), (one, far), (factor, near), (factor, -far)];
        let terms = terms
            .iter()
            .filter(|(a, b)| a.digits() != 0 && b.digits() != 0);
        let power = |(a, b): &(Decimal, Decimal)| a.exponent() + b.exponent();
        let least = terms.clone().map(power).min().unwrap_or(0);
        let mut sum = 0i128;
        for term in terms {
            let tens = 10i128.checked_pow(power(term).abs_diff(least))?;
            sum = sum.checked_add(
                term.0
                    .digits()
                    .checked_mul(term.1.digits())?
                    .checked_mul(tens)?,
            )?;
        }
        let half: Decimal = format!("{}e{}", sum.checked_mul(5)?, least - 1)
            .parse()
            .ok()?;
        // The two weights' sizes add up to the larger of 1 and the factor. Twice that covers this line's rounding.
        Some(half.within(2.0 * factor.nearest().max(1.0) * near.error().max(far.error())))
    };
    match range.is_point() {
        true => Some(range),
        false => Some(Range {
            low: end(range.low, range.high)?,
            high: end(range.high, range.low)?,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_scaled_about_its_centre_with_no_rounding() {
        let range = |[low, high]: [&str; 2]| Range {
            low: low.parse().unwrap(),
            high: high.parse().unwrap(),
        };
        for (given, factor, expected) in [
            (["0.1", "0.2"], "0", Some(["0.15", "0.15"])),
            (["0.1", "0.2"], "1", Some(["0.1", "0.2"])),
            (["-0.6", "-0.4"], "3.337", Some(["-0.8337", "-0.1663"])),
            (["0", "1e3"], "0.25", Some(["375", "625"])),
            (["1e-300", "1"], "2", None),
        ] {
            assert_eq!(
                scaled(range(given), factor.parse().unwrap()),
                expected.map(range)
            );
        }
    }
}
