//! A first look at a system, which tells the methods how large its variables get.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use soundwood_envs::{Detail, Input};

use super::simulate::{act, closed_loop};
use super::trial::Trial;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::Interval;

/// However late `after` is, all the runs together take no more nanoseconds than about this.
const MAX_EFFORT: u64 = 100_000_000;

#[derive(Debug)]
pub struct Survey {
    /// Each variable's typical size: about half the width of its range.
    pub scales: Vec<f64>,
    /// The carried variables' values, run by run.
    pub runs: Vec<Vec<Vec<f64>>>,
    /// Whether one of them broke the claim.
    pub has_failure: bool,
}

impl Survey {
    /// Enough for the variables' scales, and too short to delay a quick proof.
    pub fn brief(problem: &Problem) -> Self {
        Self::new(problem, 2, 500)
    }

    /// Follows some runs from corners of the starts for up to `length` periods after `after`. A run ends sooner once
    /// it has failed, met its goal, or long been nowhere new.
    pub fn new(problem: &Problem, runs: usize, length: u64) -> Self {
        let mut closed_loop = closed_loop::<f64>(problem, Detail::Failures, 1);
        let mut random = Pcg64Mcg::seed_from_u64(0);
        let places: Vec<usize> = problem.variables[..problem.carried]
            .iter()
            .map(|&input| problem.system.layout().position(input))
            .collect();
        let mut ranges: Vec<Interval> = (0..problem.carried)
            .map(|variable| problem.start_range(variable))
            .collect();
        // A control's own range may be far wider than what runs use of it.
        let mut passing = problem.passing.clone();
        problem
            .controls()
            .for_each(|(variable, _)| passing[variable - problem.carried] = Interval::ZERO);
        let (after, mut observation) = (problem.property.after, Vec::new());
        let affordable = MAX_EFFORT / (runs as u64 * closed_loop.effort());
        let mut has_failure = false;
        let run = |_| {
            let trial = Trial::drawn(problem, true, &mut random);
            closed_loop.start([&trial.scenario(problem)]);
            let (mut samples, mut seen, mut last_new) =
                (Vec::new(), vec![Interval::EMPTY; places.len()], 0);
            for period in 0..=problem
                .end()
                .min(after.saturating_add(length))
                .min(affordable)
            {
                let sample: Vec<f64> = places
                    .iter()
                    .map(|&place| closed_loop.simulator.inputs[place])
                    .collect();
                if !sample.iter().all(|value| value.abs() < 1e100) {
                    break;
                }
                for ((range, seen), &value) in ranges.iter_mut().zip(&mut seen).zip(&sample) {
                    *range = range.hull(Interval::point(value));
                    if !seen.contains(Interval::point(value)) {
                        (*seen, last_new) = (
                            seen.hull(
                                Interval::point(value)
                                    + Interval::around_zero(0.02 * range.width()),
                            ),
                            period,
                        );
                    }
                }
                samples.push(sample);
                if closed_loop.watch.is_over() || period > after.saturating_add(20 + 2 * last_new) {
                    break;
                }
                closed_loop.advance(|readings| act(problem, readings, &mut observation));
                for (variable, index) in problem.controls() {
                    let (range, value) = (
                        &mut passing[variable - problem.carried],
                        *closed_loop.simulator.input(Input::Control(index)),
                    );
                    *range =
                        range.hull(Interval::point(if value.is_finite() { value } else { 0.0 }));
                }
                closed_loop.watch.look(&closed_loop.simulator.inputs);
            }
            has_failure |= closed_loop.watch.failures.iter().flatten().next().is_some();
            samples
        };
        let runs = (0..runs).map(run).collect();
        let scale = |range: Interval| match (0.5 * range.width()).max(1e-3 * range.magnitude()) {
            scale if scale > 1e-100 => scale,
            _ => 1.0,
        };
        Self {
            scales: ranges.iter().chain(&passing).copied().map(scale).collect(),
            runs,
            has_failure,
        }
    }
}
