//! Shows that one run fails, with every truncation and rounding error enclosed.

use soundwood_envs::{Action, Input};

use super::anchor::Anchor;
use super::simulate::Bench;
use super::trial::Trial;
use crate::arithmetic::{Basis, Interval, Precise};
use crate::problem::{Conditions, Decision, Problem, Stages, Test};
use crate::program::{Hull, Program};
use crate::step::{Flow, State, Stepper, Stride};
use crate::{Clause, Counterexample, Meter, Reason};

/// The precisions at which a run is followed again once doubles have lost it. A flow's cost grows much faster.
const MAP_BITS: [usize; 3] = [192, 768, 3072];
const FLOW_BITS: [usize; 1] = [160];

/// How many spans of one stride are looked at, and how often one is halved.
const MAX_SPANS: u32 = 2_000;
const MAX_HALVINGS: u32 = 40;

pub enum Miss {
    /// The run does not fail in time.
    Holds,
    /// The enclosure is too wide to tell what the run does.
    Lost,
    Limit(Reason),
}

/// Which clause fails, in which period, and how far into it.
pub type Failing = (Clause, u64, f64);

/// Confirms that the trial fails by period `latest`, at up to `insistence` higher precisions too.
pub fn confirm(
    problem: &Problem,
    bench: &Bench,
    trial: &Trial,
    scales: &[f64],
    latest: u64,
    insistence: usize,
    meter: &mut Meter,
) -> Result<Counterexample, Miss> {
    meter.spend(20).map_err(Miss::Limit)?;
    let simulated = match problem.is_continuous() {
        true => None,
        false => Some(
            bench
                .replay(problem, trial, latest, None)
                .ok_or(Miss::Holds)?,
        ),
    };
    let mut follow =
        |bits: Option<usize>| Run::new(problem, bench, trial, scales, bits)?.follow(latest, meter);
    let mut result = follow(None);
    let precisions = if problem.is_continuous() {
        &FLOW_BITS[..]
    } else {
        &MAP_BITS
    };
    for &bits in precisions.iter().take(insistence) {
        if let Err(Miss::Lost) = result {
            result = Precise::with_bits(bits, || follow(Some(bits)));
        }
    }
    let (failing, actions) = result?;
    simulated
        .or_else(|| bench.describe(problem, trial, failing, actions))
        .ok_or(Miss::Lost)
}

struct Run<'a> {
    problem: &'a Problem<'a>,
    bench: &'a Bench,
    trial: &'a Trial,
    stepper: Stepper,
    flow: Flow,
    state: State,
    /// If there is one, the state is taken from it at each control instant.
    anchor: Option<Anchor>,
    values: Vec<Interval>,
}

impl<'a> Run<'a> {
    fn new(
        problem: &'a Problem<'a>,
        bench: &'a Bench,
        trial: &'a Trial,
        scales: &[f64],
        bits: Option<usize>,
    ) -> Result<Self, Miss> {
        let basis = Basis::new(0, 1, scales.len(), false).ok_or(Miss::Lost)?;
        let start = (0..problem.carried).map(|variable| match trial.inexact(problem, variable) {
            Some(range) => Interval::of_range(range),
            None => Interval::point(trial.value(problem.system, problem.variables[variable])),
        });
        let times = |share: f64| scales.iter().map(|scale| share * scale).collect();
        Ok(Self {
            problem,
            bench,
            trial,
            state: State::new(&basis, start),
            stepper: Stepper::new(basis, times(0.0)),
            flow: Flow::new(times(1e-15), 1.0 / 256.0),
            anchor: bits.map(|bits| Anchor::new(problem, trial, bits)),
            values: Vec::new(),
        })
    }

    fn follow(mut self, latest: u64, meter: &mut Meter) -> Result<(Failing, Vec<Action>), Miss> {
        let problem = self.problem;
        let (mut stages, mut actions) = (Stages::default(), Vec::new());
        let (noises, disturbances) =
            self.bench
                .record(problem, self.trial, latest.min(problem.end()) + 1);
        // Where a range holds no double, the trial's value lies outside it, so the whole range is followed.
        let ranges = problem.system.disturbances.iter().map(|entry| entry.1);
        let whole = |range| {
            Interval::doubles_in(range)
                .is_none()
                .then(|| Interval::of_range(range))
        };
        let inexact: Vec<Option<Interval>> = ranges.map(whole).collect();
        // Whether a condition was left open, so that more precision might yet show a failure.
        let mut blurred = false;
        for period in 0..=latest.min(problem.end()) {
            let stage = stages.at(problem, period);
            let [noise, disturbances] = [&noises, &disturbances]
                .map(|rows| rows.get(period as usize).map_or(&[][..], Vec::as_slice));
            let fresh = problem.variables[problem.carried..]
                .iter()
                .map(|&input| match input {
                    Input::Disturbance(i) => inexact[i].unwrap_or(Interval::point(disturbances[i])),
                    _ => Interval::ZERO,
                });
            let fresh: Vec<Interval> = fresh.collect();
            self.state.refresh(&fresh);
            if let Some(anchor) = &mut self.anchor {
                self.state = State::new(self.stepper.basis(), anchor.begin_period(&fresh));
            }

            let mut conditions = stage.conditions.as_ref();
            conditions.always = conditions
                .always
                .filter(|_| period >= problem.property.after);
            conditions.at_end = conditions.at_end.filter(|_| period == problem.end());
            let truths =
                conditions.map(|condition| condition.truth(&self.state.hull, &mut self.values));
            blurred |= truths.iter().any(Option::is_none);
            match (truths.always, truths.goal, truths.at_end) {
                (Some(Some(false)), ..) => return Ok(((Clause::Always, period, 0.0), actions)),
                (_, Some(Some(true)), _) => return Err(Miss::Holds),
                (_, Some(None), _) => return Err(Miss::Lost),
                (_, Some(_), _) if period == problem.end() => {
                    return Ok(((Clause::Eventually, period, 0.0), actions));
                }
                (.., Some(Some(false))) => return Ok(((Clause::AtEnd, period, 0.0), actions)),
                _ if period == problem.end() => break,
                _ => {}
            }

            let features = stage.features.image(&self.state.hull);
            let reading = |test: &Test| {
                features[test.feature]
                    + Interval::point(noise.get(test.sensor).copied().unwrap_or(0.0))
            };
            let Decision::Act(action) = problem.rules.decide_readings(reading) else {
                return Err(Miss::Lost);
            };
            features
                .iter()
                .all(|range| range.is_defined())
                .then_some(())
                .ok_or(Miss::Lost)?;
            actions.push(action);
            let dynamics = stage.dynamics(problem, action);
            if let Some(anchor) = &mut self.anchor {
                anchor.choose(problem, period, action);
            }
            if problem.is_continuous() {
                if let Some(share) = self.integrate(dynamics, conditions, meter)? {
                    let elapsed =
                        share * problem.system.period.map_or(0.0, |period| period.nearest());
                    return Ok(((Clause::Always, period, elapsed), actions));
                }
            } else if let Some(anchor) = &mut self.anchor {
                meter.spend(anchor.map()).map_err(Miss::Limit)?;
            } else {
                self.stepper.load(&self.state);
                self.stepper
                    .map(dynamics, &mut self.state, &mut Hull)
                    .map_err(|_| Miss::Lost)?;
                meter
                    .spend(1 + std::mem::take(&mut self.stepper.models.effort) / 1000)
                    .map_err(Miss::Limit)?;
            }
        }
        Err(if blurred { Miss::Lost } else { Miss::Holds })
    }

    /// Goes through a period. Returns how far into it `always` is false, if it is.
    fn integrate(
        &mut self,
        rates: &Program,
        conditions: Conditions<&Program>,
        meter: &mut Meter,
    ) -> Result<Option<f64>, Miss> {
        self.flow.begin_period(if self.flow.hint > 0.0 {
            self.flow.hint
        } else {
            1.0
        });
        while !self.flow.period_is_over() {
            self.flow
                .stride(rates, &mut self.stepper, &self.state, 0)
                .map_err(|_| Miss::Lost)?;
            let stride = &self.flow.stride;
            let mut scan = Scan {
                conditions,
                stride,
                spans: MAX_SPANS,
                values: &mut self.values,
            };
            if let Some(time) = scan.span(Interval::new(0.0, stride.length), 0)? {
                return Ok(Some(stride.start + time));
            }
            let mut work = 1
                + u64::from(MAX_SPANS - scan.spans)
                + std::mem::take(&mut self.stepper.models.effort) / 1000;
            if let Some(anchor) = &mut self.anchor {
                work += anchor.stride(stride).ok_or(Miss::Lost)?;
            }
            meter.spend(work).map_err(Miss::Limit)?;
            self.flow
                .land(&mut self.stepper, &mut self.state)
                .map_err(|_| Miss::Lost)?;
        }
        Ok(None)
    }
}

/// Looks through a stride in the order of time.
struct Scan<'a> {
    conditions: Conditions<&'a Program>,
    stride: &'a Stride,
    spans: u32,
    values: &'a mut Vec<Interval>,
}

impl Scan<'_> {
    /// A time at which `always` is false, with the goal false at all earlier ones; or else the goal is false throughout.
    fn span(&mut self, times: Interval, depth: u32) -> Result<Option<f64>, Miss> {
        let tube = |times| -> Vec<Interval> {
            (0..self.stride.tube.len())
                .map(|variable| self.stride.range(variable, times))
                .collect()
        };
        let (whole, middle) = (tube(times), times.middle());
        let safe = self
            .conditions
            .always
            .map_or(Some(true), |always| always.truth(&whole, self.values));
        let met = self
            .conditions
            .goal
            .map_or(Some(false), |goal| goal.truth(&whole, self.values));
        let may_halve = depth < MAX_HALVINGS && self.spans > 0;
        match (safe, met, self.conditions.always) {
            (Some(false), ..) => return Ok(Some(times.lo)),
            (None, Some(false), Some(always))
                if always.truth(&tube(Interval::point(middle)), self.values) == Some(false) =>
            {
                return Ok(Some(middle));
            }
            (_, Some(true), _) => return Err(Miss::Holds),
            (_, None, _) if !may_halve => return Err(Miss::Lost),
            (_, Some(false), _) if safe.is_some() || !may_halve => return Ok(None),
            _ => self.spans -= 1,
        }
        match self.span(Interval::new(times.lo, middle), depth + 1)? {
            None => self.span(Interval::new(middle, times.hi), depth + 1),
            found => Ok(found),
        }
    }
}
