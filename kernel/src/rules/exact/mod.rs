//! Rates that depend on the action alone (Schilling et al., 2023, section 3.3), decided exactly.
//!
//! A period then only shifts the state, so a set of runs is a rational polyhedron of starts and one shift. Nothing is
//! rounded, and a run may land right on a threshold or on the property's boundary.
//!
//! **Theorem.** The waiting sets hold every run that has neither satisfied the claim nor come to where an earlier set
//! was, with as long to go. So once none waits, the claim holds. The rule makes no choice.

mod cases;
mod follow;
mod polyhedron;
mod witness;

use std::collections::VecDeque;

use dashu_ratio::RBig;
use rustc_hash::FxHashSet;
use soundwood_envs::{Action, Clause, Decimal, Id, Input};

use polyhedron::{Form, Polyhedron, limited};

use crate::arithmetic::Interval;
use crate::problem::Problem;
use crate::rules::Sketch;
use crate::rules::counterexample::Counterexample;
use crate::statement::Summary;
use crate::{Lemma, Method};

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
    summary: Summary,
    /// Once a set has been lost, nothing can be concluded.
    has_stopped: bool,
}

/// What one more set has brought.
pub enum Outcome {
    /// So many faces were made.
    Followed(usize),
    Proved(Lemma),
    /// Some runs fail; this is one, if one can be written down.
    Refuted(Option<Counterexample>),
    /// Something is undefined or not piecewise affine, or there are too many faces.
    Inexact,
}

impl<'a> Exact<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Option<Self> {
        let is_plain = |input: &Input| matches!(input, Input::Action | Input::Period);
        let applies = problem.is_continuous()
            && problem.system.period.is_some_and(Decimal::is_exact)
            && problem.carried <= MAX_VARIABLES
            && problem.tape.inputs(&problem.dynamics).iter().all(is_plain)
            && problem.policy.tests().all(|test| test.cut.is_some())
            && (!problem.policy.has_tests() || !problem.is_noisy());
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
            summary: Summary::new(problem),
            has_stopped: false,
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

    /// Whether the runs are where others were before. Sets come in the order of time, so those had as long to go.
    fn repeats(&mut self, runs: &Runs) -> bool {
        let problem = self.problem;
        if !problem.monitor.is_steady_from(runs.period) || problem.is_time_varying() {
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
    fn visit(&mut self, runs: &Runs, rates: Option<&[RBig]>, sketch: &mut dyn Sketch) {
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
        self.summary.visit(self.problem, runs.period, &tube);
        let until = if self.seen.is_empty() {
            runs.period + u64::from(rates.is_some())
        } else {
            self.problem.end()
        };
        sketch.add(runs.period, until, &tube);
    }

    /// Takes the next set through a period.
    pub fn step(&mut self, sketch: &mut dyn Sketch) -> Outcome {
        if std::mem::replace(&mut self.has_stopped, true) {
            return Outcome::Inexact;
        }
        let Some(runs) = self.waiting.pop_front() else {
            return Outcome::Proved(self.summary.clone().into_lemma(
                self.problem,
                Method::Exact,
                self.count,
            ));
        };
        let before = self.waiting.len();
        match limited(MAX_FACES, || self.follow(&runs, sketch)) {
            Some((Ok(()), made)) => {
                self.count += u64::from(self.waiting.len() == before);
                self.has_stopped = false;
                Outcome::Followed(made)
            }
            Some((Err(Stop::Fails(clause, runs)), _)) => Outcome::Refuted(
                limited(MAX_FACES, || self.witness(clause, &runs)).and_then(|found| found.0),
            ),
            _ => Outcome::Inexact,
        }
    }

    pub fn bytes(&self) -> usize {
        let faces = self
            .waiting
            .back()
            .map_or(0, |runs| runs.starts.faces().len());
        faces * (faces + 4) * 32 * (self.waiting.len() + self.seen.len()) + 24 * self.log.len()
    }
}
