//! Rates that depend on the action alone (Schilling et al., 2023, section 3.3), decided exactly.
//!
//! A period then only shifts the state, so a set of runs is a rational polyhedron of starts and one shift. Nothing is
//! rounded, and a run may land right on a threshold or on the property's boundary.

mod cases;
mod follow;
mod polyhedron;
mod witness;

use std::collections::VecDeque;

use dashu_ratio::RBig;
use rustc_hash::FxHashSet;
use soundwood_envs::{Action, Decimal, Id, Input};

use polyhedron::{Form, Polyhedron, limited};

use crate::arithmetic::Interval;
use crate::picture::Canvas;
use crate::problem::Problem;
use crate::schedule::{Context, Finding, Strategy};
use crate::{Clause, Meter, Method, Reason};

/// Elimination can take exponential time in the number of variables.
const MAX_VARIABLES: usize = 12;

/// A period of one set that makes more faces than this, which takes about a tenth of a second, ends the method.
const MAX_FACES: usize = 50_000;

/// A set is compared with this many of the first ones for containment, and with all for equality.
const COMPARED: usize = 8;

#[derive(Clone)]
struct Runs {
    /// Which box they start in.
    start: usize,
    /// The variables are the carried ones at time 0, the share of the period that has passed, and a spare one.
    starts: Polyhedron,
    shift: Vec<RBig>,
    period: u64,
    /// The last entry of their actions in the log.
    last: Option<usize>,
}

enum Stop {
    /// Something is undefined, or not piecewise affine.
    Inexact,
    /// These runs fail; within the period if the polyhedron bounds its time.
    Fails(Clause, Runs),
}

pub struct Exact<'a> {
    problem: &'a Problem<'a>,
    waiting: VecDeque<Runs>,
    /// Each action that runs took, and the entry of the one before.
    log: Vec<(Action, Option<usize>)>,
    first: Vec<Polyhedron>,
    seen: FxHashSet<Polyhedron>,
    count: u64,
    steps: u64,
    bounds: Vec<Interval>,
    canvas: Canvas,
}

impl<'a> Exact<'a> {
    pub fn new(context: &Context<'a>) -> Option<Self> {
        let problem = context.problem;
        let is_plain = |input: &Input| matches!(input, Input::Action | Input::Period);
        let applies = problem.is_continuous()
            && problem.system.period.is_some_and(Decimal::is_exact)
            && problem.carried <= MAX_VARIABLES
            && problem.tape.inputs(&problem.dynamics).iter().all(is_plain)
            && (!problem.rules.has_tests()
                || problem
                    .system
                    .noise
                    .iter()
                    .all(|&noise| noise == Decimal::ZERO));
        applies.then_some(())?;
        let dimension = problem.carried + 2;
        let runs = |(start, ranges): (usize, &Vec<_>)| {
            let faces = (0..problem.carried).map(|variable| {
                let (range, x) = (
                    problem.range(ranges, variable),
                    Form::variable(dimension, variable),
                );
                let end = |end: Decimal| Some(Form::constant(dimension, end.ratio()?));
                Some([
                    end(range.low)?.minus(&x).below_zero(false),
                    x.minus(&end(range.high)?).below_zero(false),
                ])
            });
            let faces: Vec<_> = faces.collect::<Option<_>>()?;
            let starts = Polyhedron::default().and(faces.into_iter().flatten())?;
            Some(Runs {
                start,
                starts,
                shift: vec![RBig::ZERO; problem.carried],
                period: 0,
                last: None,
            })
        };
        Some(Self {
            problem,
            waiting: problem
                .property
                .initial
                .iter()
                .enumerate()
                .map(runs)
                .collect::<Option<_>>()?,
            log: Vec::new(),
            first: Vec::new(),
            seen: FxHashSet::default(),
            count: 0,
            steps: 0,
            bounds: vec![Interval::EMPTY; problem.carried],
            canvas: context.canvas.blank(),
        })
    }

    fn time(&self) -> Form {
        Form::variable(self.problem.carried + 2, self.problem.carried)
    }

    fn number(&self, value: RBig) -> Form {
        Form::constant(self.problem.carried + 2, value)
    }

    /// An expression's cases over `domain`: at the control instant or, given the `rates`, within the period.
    fn cases(
        &self,
        output: Id,
        runs: &Runs,
        domain: &Polyhedron,
        action: Action,
        rates: Option<&[RBig]>,
    ) -> Result<Vec<(Polyhedron, Form)>, Stop> {
        let (problem, dimension) = (self.problem, self.problem.carried + 2);
        let input = |input: Input| match input {
            Input::Action => Some(self.number(action.0.into())),
            Input::Period => Some(self.number(runs.period.into())),
            Input::Elapsed => Some(
                self.time().scaled(
                    &rates
                        .and(problem.system.period)
                        .map_or(Some(RBig::ZERO), Decimal::ratio)?,
                ),
            ),
            _ => {
                let variable = problem.variables[..problem.carried]
                    .iter()
                    .position(|&variable| variable == input)?;
                let moved = self
                    .time()
                    .scaled(rates.map_or(&RBig::ZERO, |rates| &rates[variable]));
                Some(
                    Form::variable(dimension, variable)
                        .plus(&self.number(runs.shift[variable].clone()))
                        .plus(&moved),
                )
            }
        };
        cases::cases(&problem.tape, output, domain, dimension, input).ok_or(Stop::Inexact)
    }

    /// The parts of `domain` in which a condition, if there is one, has the truth value `wanted`.
    fn parts(
        &self,
        condition: Option<Id>,
        wanted: bool,
        runs: &Runs,
        domain: &Polyhedron,
        rates: Option<&[RBig]>,
    ) -> Result<Vec<Polyhedron>, Stop> {
        let cases = condition.map_or(Ok(Vec::new()), |condition| {
            self.cases(condition, runs, domain, Action(0), rates)
        })?;
        Ok(cases
            .into_iter()
            .filter(|case| case.1.constant.is_zero() != wanted)
            .map(|case| case.0)
            .collect())
    }

    fn always(&self, runs: &Runs) -> Option<Id> {
        self.problem
            .conditions
            .always
            .filter(|_| runs.period >= self.problem.property.after)
    }

    /// Whether the runs are where others were before. Sets come in the order of time, so those had as long to go.
    fn repeats(&mut self, runs: &Runs) -> bool {
        let problem = self.problem;
        if self.always(runs).is_none()
            || problem.conditions.iter().count() > 1
            || problem.is_time_varying()
        {
            return false;
        }
        let states = runs.starts.mapped(|form| {
            form.constant -= form
                .slopes
                .iter()
                .zip(&runs.shift)
                .fold(RBig::ZERO, |sum, (a, b)| sum + a * b)
        });
        let repeats =
            states.clone().outside(&self.first).is_empty() || !self.seen.insert(states.clone());
        self.first
            .extend((!repeats && self.first.len() < COMPARED).then_some(states));
        repeats
    }

    /// Notes where the runs are, from the instant until they have moved by `rates`.
    fn visit(&mut self, runs: &Runs, rates: Option<&[RBig]>) {
        let range = |variable: usize| {
            let ends = runs
                .starts
                .range(variable)
                .into_iter()
                .flatten()
                .map(|end| end.0 + &runs.shift[variable]);
            let ends = ends
                .flat_map(|end| [rates.map(|rates| &end + &rates[variable]), Some(end)])
                .flatten();
            ends.fold(Interval::EMPTY, |range, end| {
                range.hull(Interval::of_ratio(&end))
            })
        };
        let tube: Vec<Interval> = (0..self.problem.carried).map(range).collect();
        if runs.period >= self.problem.property.after {
            self.bounds
                .iter_mut()
                .zip(&tube)
                .for_each(|(bounds, range)| *bounds = bounds.hull(*range));
        }
        let until = if self.seen.is_empty() {
            runs.period + u64::from(rates.is_some())
        } else {
            self.problem.end()
        };
        self.canvas.add(runs.period, until, &tube);
    }
}

impl Strategy for Exact<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work;
        while meter.work() < until {
            let Some(runs) = self.waiting.pop_front() else {
                let (pieces, steps, bounds, canvas) = (
                    self.count,
                    self.steps,
                    self.bounds.clone(),
                    self.canvas.clone(),
                );
                return Ok(Finding::Proved {
                    method: Method::Exact,
                    pieces,
                    steps,
                    bounds,
                    canvas,
                });
            };
            let before = self.waiting.len();
            let Some((result, made)) = limited(MAX_FACES, || self.follow(&runs)) else {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            };
            match result {
                Ok(()) => self.count += u64::from(self.waiting.len() == before),
                Err(Stop::Inexact) => return Ok(Finding::GaveUp(Reason::NoInvariant)),
                Err(Stop::Fails(clause, runs)) => {
                    let witness = limited(MAX_FACES, || self.witness(clause, &runs))
                        .and_then(|found| found.0);
                    return Ok(witness.unwrap_or(Finding::GaveUp(Reason::Unconfirmed)));
                }
            }
            let faces = runs.starts.faces().len();
            meter.spend(10 + made as u64)?;
            meter.hold(faces * (faces + 4) * 32 * (self.waiting.len() + self.seen.len()))?;
        }
        Ok(Finding::Pending)
    }
}
