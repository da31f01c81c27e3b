//! What can be said of a property that is not proved: for how many starts it is, and how often sampled runs fail.

use soundwood_envs::{Property, System};
use soundwood_trees::Tree;

use crate::picture::Canvas;
use crate::pieces::Pieces;
use crate::problem::{Conditions, Problem};
use crate::refute::{self, Survey};
use crate::schedule::{Context, Finding, Strategy};
use crate::{Budget, Meter};

/// Simulated runs from uniform starts, under uniform noise and disturbances. This is statistics, and no proof.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Sampled {
    pub runs: u64,
    pub failures: u64,
    /// How many periods each run was followed for, at most.
    pub periods: u64,
    pub rate: f64,
    /// Clopper and Pearson's exact interval for the rate, at a confidence of 95%.
    pub interval: [f64; 2],
}

/// Samples runs for about `work`. The arguments are as for [`verify`](crate::verify).
pub fn sample(system: &System, policy: Option<&Tree>, property: &Property, work: u64) -> Sampled {
    let (runs, failures, periods) = refute::sample(
        &Problem::new(system, policy, property, Conditions::of(property)),
        work,
    );
    // By symmetry, the lower bound on failures comes from the upper bound on successes.
    let interval = [
        1.0 - upper_bound(runs - failures, runs),
        upper_bound(failures, runs),
    ];
    Sampled {
        runs,
        failures,
        periods,
        rate: failures as f64 / runs as f64,
        interval,
    }
}

/// A lower bound on the share of the starts for which the property holds. It is raised until it is `enough`, or as far
/// as `budget` allows.
pub fn proved_share(
    system: &System,
    policy: Option<&Tree>,
    property: &Property,
    budget: &Budget,
    enough: f64,
) -> f64 {
    let open = |conditions| {
        let problem = Problem::new(system, policy, property, conditions);
        let context = Context {
            problem: &problem,
            survey: &Survey::brief(&problem),
            canvas: Canvas::new(None),
        };
        let pieces = Pieces::new(&context).filter(|_| !problem.is_forever());
        pieces.map_or(1.0, |mut pieces| {
            let meter = &mut Meter::start(budget);
            // However it ends, what it has proved stands.
            while (meter.work() == 0 || pieces.remains().0 < enough)
                && matches!(
                    pieces.advance(1000 + meter.work() / 2, meter),
                    Ok(Finding::Pending)
                )
            {}
            1.0 - pieces.remains().0
        })
    };
    (1.0 - Conditions::of(property).claims().map(open).sum::<f64>()).max(0.0)
}

/// The rate at which at most `count` of `runs` happen with a probability of 2.5%.
fn upper_bound(count: u64, runs: u64) -> f64 {
    let ratio = |k: u64| (runs - k) as f64 / (k + 1) as f64;
    let ways: f64 = (0..count).map(|k| ratio(k).ln()).sum();
    // Above the observed rate, the binomial's terms shrink from `count` down.
    let at_most = |rate: f64| {
        let last = ways + count as f64 * rate.ln() + (runs - count) as f64 * (-rate).ln_1p();
        let earlier = (0..count).rev().scan(last.exp(), |term, k| {
            *term *= (1.0 - rate) / (rate * ratio(k));
            (*term > 1e-20).then_some(*term)
        });
        last.exp() + earlier.sum::<f64>()
    };
    let halve = |(low, high): (f64, f64), _| match f64::midpoint(low, high) {
        middle if at_most(middle) > 0.025 => (middle, high),
        middle => (low, middle),
    };
    match count == runs {
        true => 1.0,
        false => (0..40).fold((count as f64 / runs as f64, 1.0), halve).1,
    }
}

#[cfg(test)]
mod tests {
    use super::upper_bound;

    #[test]
    fn the_interval_matches_closed_forms() {
        // With no failure, (1 - p)^n = 0.025; with all but one, p^n = 0.975.
        assert!((upper_bound(0, 10_000) - (1.0 - 0.025f64.powf(1e-4))).abs() < 1e-9);
        assert!((upper_bound(999, 1000) - 0.975f64.powf(1e-3)).abs() < 1e-9);
        assert!((upper_bound(5, 10) - 0.812914).abs() < 1e-6);
    }
}
