//! Simulated runs, scored by their robustness: how close they come to failing. Nothing here is rigorous.

use soundwood_envs::{ClosedLoop, Detail, LANES, Lanes, Policy, Robustness, Scenario, Simulated};
use soundwood_kernel::rules::counterexample::Run;
use soundwood_trees::LaneTree;

use super::trial::Trial;
use crate::Meter;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::Interval;

/// The clock is read once in about so many nanoseconds.
const BETWEEN_CHECKS: u64 = 1_000_000;

/// Disturbances that may vary within a period do so in at least and at most this many parts of it.
const PARTS: [usize; 2] = [4, 64];

#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// Larger is nearer to failing, and failing is about 0.
    pub badness: f64,
    /// The period in which the run failed.
    pub failure: Option<u64>,
    /// Whether it seemed to fail only because its state was no longer a number.
    pub undefined: bool,
}

/// The problem's closed loop, whose noise and disturbances keep to doubles inside their ranges.
pub fn closed_loop<N: Simulated>(problem: &Problem, detail: Detail, parts: usize) -> ClosedLoop<N> {
    let (system, time) = (problem.system, problem.property.time);
    let mut closed_loop = ClosedLoop::new(system, time, [problem.monitor], detail, parts)
        .under(problem.tree.as_ref());
    let inside = system.uncertainties().into_iter().map(Interval::inside);
    closed_loop.ranges = inside.map(|range| [range.lo, range.hi]).collect();
    closed_loop
}

/// The index of the policy's action for one run's readings.
pub fn act(problem: &Problem, readings: &[f64], observation: &mut Vec<f32>) -> f64 {
    observation.clear();
    observation.extend(readings.iter().map(|&reading| reading as f32));
    (problem.tree.as_ref()).map_or(0.0, |tree| tree.act(observation).0.into())
}

#[derive(Clone)]
pub struct Bench {
    /// Holds the disturbances through each period.
    held: ClosedLoop<Lanes<f64>>,
    /// Changes them in [`Self::parts`] parts of it, where the claim covers that.
    varied: Option<ClosedLoop<Lanes<f64>>>,
    pub parts: usize,
    tree: Option<LaneTree>,
}

impl Bench {
    pub fn new(problem: &Problem) -> Self {
        let system = problem.system;
        let may_vary = !problem.signals.is_empty();
        // The simulator's steps are short against the system's fastest swing, which is the one to excite.
        let parts = system
            .flow_substeps
            .next_power_of_two()
            .clamp(PARTS[0], PARTS[1]);
        Self {
            held: closed_loop(problem, Detail::Margins, 1),
            varied: may_vary.then(|| closed_loop(problem, Detail::Margins, parts)),
            parts: if may_vary { parts } else { 1 },
            tree: problem.tree.as_ref().map(LaneTree::new),
        }
    }

    /// Runs [`LANES`] trials, all with the same parts, for at most `length` periods after `after` and about `work`.
    /// Returns their scores and the work that they took.
    pub fn run(
        &mut self,
        problem: &Problem,
        trials: &[Trial],
        (length, work): (u64, u64),
        meter: &Meter,
    ) -> (Vec<Score>, u64) {
        let varied = self.varied.as_mut().filter(|_| trials[0].parts > 1);
        let closed_loop = varied.unwrap_or(&mut self.held);
        let effort = closed_loop.effort();
        let last = (problem
            .end()
            .min(problem.property.after.saturating_add(length)))
        .min((1000 * work / effort).max(1));
        let scenarios: Vec<Scenario> = trials.iter().map(|trial| trial.scenario(problem)).collect();
        closed_loop.start(&scenarios);
        let mut period = 0;
        // The earliest failure is the easiest to confirm, and a search needs no other.
        let has_failure = |closed_loop: &ClosedLoop<_>| {
            let mut failures = closed_loop.watch.failures.iter().flatten();
            failures.any(|failure| !failure.is_undefined)
        };
        while period < last && !closed_loop.watch.is_over() && !has_failure(closed_loop) {
            closed_loop.follow(|readings| LaneTree::act_or_first(&mut self.tree, readings));
            period += 1;
            if (period * effort) % BETWEEN_CHECKS < effort && meter.check().is_err() {
                break;
            }
        }

        let (watch, claim) = (&closed_loop.watch, problem.monitor.conditions);
        let Robustness {
            safety,
            nearness,
            arrival,
            ending,
        } = watch.robustness(0);
        // The later a run arrives, the nearer it is to failing.
        let lateness = |period: f64| (period + 1.0) / (problem.end() as f64 + 1.0) - 1.0;
        let score = |lane: usize| {
            let goal = match arrival.0[lane] {
                f64::INFINITY => (period == last).then(|| lateness(last as f64) - nearness.0[lane]),
                arrival => Some(lateness(arrival)),
            };
            let badnesses = [
                claim.always.map(|_| -safety.0[lane]),
                claim.goal.and(goal),
                claim
                    .at_end
                    .filter(|_| period == problem.end())
                    .map(|_| -ending.0[lane]),
            ];
            let failure = watch.failures[lane];
            Score {
                badness: badnesses
                    .into_iter()
                    .flatten()
                    .fold(f64::NEG_INFINITY, f64::max),
                failure: failure.filter(|f| !f.is_undefined).map(|f| f.period),
                undefined: failure.is_some_and(|failure| failure.is_undefined),
            }
        };
        ((0..LANES).map(score).collect(), 10 + period * effort / 1000)
    }

    /// A trial, with all that it meets up to the period `latest`.
    pub fn run_of(&self, problem: &Problem, trial: &Trial, latest: u64) -> Run {
        let latest = latest.min(problem.end());
        let (mut noise, mut disturbances, observation) = (Vec::new(), Vec::new(), &mut Vec::new());
        if !self.held.ranges.is_empty() {
            let mut run = closed_loop::<f64>(problem, Detail::Failures, trial.parts);
            run.start([&trial.scenario(problem)]);
            for _ in 0..=latest {
                let rows = run.record(|readings| act(problem, readings, observation));
                disturbances.extend(rows.into_iter().filter(|row| !row.is_empty()));
                noise.extend((!run.errors.is_empty()).then(|| run.errors.clone()));
            }
        }
        Run {
            start: trial.start,
            values: trial.values.clone(),
            latest,
            noise,
            disturbances,
            parts: trial.parts,
        }
    }
}
