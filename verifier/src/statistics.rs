//! How often simulated runs fail a property, from uniform starts and under uniform noise and disturbances. This is
//! statistics, and no proof.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use soundwood_envs::{
    ClosedLoop, Detail, LANES, Lanes, Pattern, Property, Scenario, Starts, System,
};
use soundwood_trees::{LaneTree, Tree};

/// More runs than this would add little to what the interval says.
const MAX_RUNS: u64 = 100_000;
/// With this many failures, the rate is known to within a twentieth of itself.
const ENOUGH_FAILURES: u64 = 1600;
/// Fewer batches than this to a thread are not worth its own copy of the simulator.
const BATCHES_PER_THREAD: usize = 16;
/// A claim that nothing but its horizon ends is sampled for this many periods after `after`.
const PERIODS: u64 = 2_000;
/// No batch takes more work than this, however long its runs should be.
const MAX_BATCH_WORK: u64 = 400_000;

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

/// One sampled run.
#[derive(Clone, Debug)]
pub struct SampledRun {
    pub scenario: Scenario,
    /// The period in which the property was settled, or the run was cut short.
    pub period: u64,
    pub fails: bool,
}

/// Draws runs of one property, a batch at a time.
#[derive(Clone)]
pub struct Sampler<'a> {
    system: &'a System,
    starts: Starts,
    closed_loop: ClosedLoop<Lanes<f64>>,
    tree: Option<LaneTree>,
    /// The last period that is simulated.
    last: u64,
}

impl<'a> Sampler<'a> {
    /// Runs last for at most `periods`. The other arguments are as for [`verify`](crate::verify).
    pub fn new(
        system: &'a System,
        policy: Option<&Tree>,
        property: &Property,
        periods: u64,
    ) -> Self {
        let has_end = property.eventually.is_some() || property.at_end.is_some();
        let length = if has_end { u64::MAX } else { PERIODS };
        let last = (property.horizon.end().min(periods)).min(property.after.saturating_add(length));
        let monitors = property.monitors();
        let closed_loop =
            ClosedLoop::new(system, property.time, monitors, Detail::Thorough, 1).under(policy);
        let affordable = 1000 * MAX_BATCH_WORK / closed_loop.effort();
        Self {
            system,
            starts: Starts::new(&property.initial),
            closed_loop,
            tree: policy.map(LaneTree::new),
            last: last.min(affordable.max(1)),
        }
    }

    /// The runs of the batch with this index, and the work that they took.
    pub fn batch(&mut self, index: u64) -> (Vec<SampledRun>, u64) {
        let (system, random) = (self.system, &mut Pcg64Mcg::seed_from_u64(index));
        let scenario = |lane: usize| {
            let (_, part) = self.starts.part(random.random());
            let start = |&[low, high]: &[f64; 2]| match low < high {
                true => system.reset.rounded(random.random_range(low..high)),
                false => low,
            };
            let mut values: Vec<f64> = part.iter().map(start).collect();
            values.extend(
                system
                    .unknowns
                    .iter()
                    .map(|(_, range)| range.at(random.random())),
            );
            Scenario {
                values,
                seed: index.wrapping_mul(LANES as u64) + lane as u64,
                pattern: Pattern::Uniform,
            }
        };
        let scenarios: Vec<Scenario> = (0..LANES).map(scenario).collect();
        let (closed_loop, mut period) = (&mut self.closed_loop, 0);
        closed_loop.start(&scenarios);
        while period < self.last && !closed_loop.watch.is_over() {
            closed_loop.follow(|readings| LaneTree::act_or_first(&mut self.tree, readings));
            period += 1;
        }
        let (watch, state) = (&closed_loop.watch, closed_loop.simulator.state());
        let run = |(lane, scenario)| match watch.is_open(lane) {
            true => SampledRun {
                scenario,
                period,
                fails: !state.iter().all(|x| x.0[lane].is_finite()),
            },
            false => SampledRun {
                scenario,
                period: watch.settled[lane],
                fails: watch.failures[lane].is_some(),
            },
        };
        let runs = scenarios.into_iter().enumerate().map(run).collect();
        (runs, 10 + period * closed_loop.effort() / 1000)
    }
}

/// Samples runs for about `work`. The arguments are as for [`verify`](crate::verify).
pub fn sample(system: &System, policy: Option<&Tree>, property: &Property, work: u64) -> Sampled {
    let mut sampler = Sampler::new(system, policy, property, u64::MAX);
    let count = |runs: Vec<SampledRun>| runs.iter().filter(|run| run.fails).count() as u64;
    // The number of runs is fixed by a batch that does not count, so that it cannot depend on their outcomes.
    let (pilot, cost) = sampler.batch(u64::MAX);
    let needed = ENOUGH_FAILURES
        .checked_div(count(pilot))
        .unwrap_or(u64::MAX);
    let batches = (work / cost).min(needed).clamp(1, MAX_RUNS / LANES as u64);
    let failures = (0..batches as usize)
        .into_par_iter()
        .with_min_len(BATCHES_PER_THREAD)
        .map_init(
            || sampler.clone(),
            |sampler, index| count(sampler.batch(index as u64).0),
        );
    let (runs, failures) = (batches * LANES as u64, failures.sum());
    Sampled {
        runs,
        failures,
        periods: sampler.last,
        rate: failures as f64 / runs as f64,
        // By symmetry, the lower bound on failures comes from the upper bound on successes.
        interval: [
            1.0 - upper_bound(runs - failures, runs),
            upper_bound(failures, runs),
        ],
    }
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
