//! What every search for a proof or a counterexample is given, and what it answers.

use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use soundwood_envs::Clause;
use soundwood_kernel::arithmetic::Interval;
use soundwood_kernel::rules::counterexample::Counterexample;
use soundwood_kernel::{Failure, Lemma, Problem};

use crate::certificate::{Derivation, Witness};
use crate::picture::Canvas;
use crate::refute::Survey;
use crate::{Meter, Reason};

/// Waking threads costs more than they save until this much work has been done.
const ALONE: u64 = 2_000;

/// A thorough survey follows up to 32 runs, from corners of the starts, for this many periods.
const THOROUGH_LENGTH: u64 = 1000;

pub struct Context<'a> {
    pub problem: &'a Problem<'a>,
    pub survey: Survey,
    thorough: OnceLock<Survey>,
    /// Stays blank.
    pub canvas: Canvas,
    /// Whether a proof's derivation is wanted.
    pub certifies: bool,
}

impl<'a> Context<'a> {
    pub fn new(problem: &'a Problem<'a>, draws: bool, certifies: bool) -> Self {
        let survey = Survey::brief(problem);
        Self {
            problem,
            canvas: Canvas::new(draws.then(|| survey.scales.clone())),
            survey,
            thorough: OnceLock::new(),
            certifies,
        }
    }

    /// Shows where the runs go well enough to lay a grid over them. An easy proof is over before it is needed.
    pub fn thorough_survey(&self) -> &Survey {
        let runs = 1 << (self.problem.carried + 1).min(5);
        (self.thorough).get_or_init(|| Survey::new(self.problem, runs, THOROUGH_LENGTH))
    }
}

pub enum Finding {
    Pending,
    /// The derivation is left out if it was not wanted, or grew too large.
    Proved(Lemma, Canvas, Option<Derivation>),
    Refuted(Counterexample, Witness),
    GaveUp(Reason),
}

/// A search that can stop and go on.
pub trait Strategy {
    /// Does about `work`. Fails if the budget ends.
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason>;

    /// Whether it shows the claim for more of the starts at a pace that will see it through.
    fn is_on_course(&self) -> bool {
        false
    }

    /// What stopped its last try at a proof.
    fn obstacle(&self) -> Option<Obstacle> {
        None
    }
}

/// Where an enclosure failed.
#[derive(Clone, Copy, Debug)]
pub struct Obstacle {
    /// The clause that it broke; none if it became undefined or outgrew its method first.
    pub clause: Option<Clause>,
    pub period: u64,
    /// The carried variable that had grown most.
    pub variable: usize,
}

impl Obstacle {
    /// `widths` has how far each variable had spread, and `scales` its typical size.
    pub fn new(
        failure: Failure,
        period: u64,
        widths: impl Iterator<Item = f64>,
        scales: &[f64],
    ) -> Self {
        let growths = widths
            .zip(scales)
            .map(|(width, scale)| width / scale)
            .enumerate();
        Self {
            clause: match failure {
                Failure::Breaks(clause) => Some(clause),
                _ => None,
            },
            period,
            variable: growths
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .map_or(0, |most| most.0),
        }
    }

    pub fn in_box(failure: Failure, period: u64, visited: &[Interval], scales: &[f64]) -> Self {
        Self::new(
            failure,
            period,
            visited.iter().map(|range| range.width()),
            scales,
        )
    }
}

/// Why a sequence of rules ended without a lemma.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Rule(Failure),
    Limit(Reason),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Rule(failure)
    }
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Limit(reason)
    }
}

/// A start from which a proof has failed.
pub struct Suspect {
    /// Its box.
    pub start: usize,
    /// Its carried variables.
    pub values: Vec<f64>,
    /// The period in which the proof failed.
    pub period: u64,
}

/// Working memory that threads borrow, and leave for the next.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send> Pool<T> {
    /// Runs `job` on each task, on all threads, and returns the results in order.
    pub fn map<I: Send, O: Send>(
        &self,
        tasks: Vec<I>,
        meter: &Meter,
        new: impl Fn() -> T + Sync,
        job: impl Fn(&mut T, I) -> O + Sync,
    ) -> Vec<O> {
        let idle = || {
            self.0
                .lock()
                .expect("no thread panics while it holds the pool")
        };
        let run = |task: I| {
            let spare = idle().pop();
            let mut memory = spare.unwrap_or_else(&new);
            let result = job(&mut memory, task);
            idle().push(memory);
            result
        };
        match tasks.len() > 1 && meter.work() >= ALONE {
            true => tasks.into_par_iter().with_max_len(1).map(run).collect(),
            false => tasks.into_iter().map(run).collect(),
        }
    }
}
