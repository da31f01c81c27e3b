//! A mean over seeds, with Student's 95% interval.

use std::f64::consts::FRAC_PI_2;

use serde::Serialize;
use soundwood_verifier::Bounds;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// One value gives none.
    pub interval: Option<Bounds>,
    /// How many values there were.
    pub count: usize,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().collect();
        let (first, count) = (*values.first()?, values.len());
        // Taken about the first value, so that equal values have exactly that mean.
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count as f64;
        let interval = (count > 1).then(|| {
            let variance = values
                .iter()
                .map(|value| (value - mean).powi(2))
                .sum::<f64>()
                / (count - 1) as f64;
            let radius = quantile(count - 1) * (variance / count as f64).sqrt();
            [mean - radius, mean + radius]
        });
        Some(Self {
            mean,
            interval,
            count,
        })
    }
}

/// The `t` that Student's distribution stays within 95% of the time.
fn quantile(freedom: usize) -> f64 {
    // That probability at t = √freedom · tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4.
    let within = |angle: f64| {
        let (is_odd, (sin, cos)) = (freedom % 2 == 1, angle.sin_cos());
        let (mut term, mut sum) = (if is_odd { cos } else { 1.0 }, 0.0);
        for power in (freedom % 2..freedom).step_by(2) {
            sum += term;
            term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
        }
        if is_odd {
            (angle + sin * sum) / FRAC_PI_2
        } else {
            sin * sum
        }
    };
    let halve = |(low, high): (f64, f64), _| match f64::midpoint(low, high) {
        middle if within(middle) < 0.95 => (middle, high),
        middle => (low, middle),
    };
    (freedom as f64).sqrt() * (0..60).fold((0.0, FRAC_PI_2), halve).1.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_the_printed_tables() {
        for (freedom, t) in [
            (1, 12.7062),
            (2, 4.3027),
            (3, 3.1824),
            (4, 2.7764),
            (9, 2.2622),
            (1000, 1.9623),
        ] {
            assert!((quantile(freedom) - t).abs() < 1e-4, "{freedom}");
        }
        let [low, high] = Estimate::of([1.0, 2.0, 3.0]).unwrap().interval.unwrap();
        assert!((low + 0.4841).abs() < 1e-4 && (high - 4.4841).abs() < 1e-4);
        assert_eq!(Estimate::of([5.0]).unwrap().interval, None);
    }
}
