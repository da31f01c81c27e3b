//! Bounded horizons: follow pieces of the starts.
//!
//! A piece is a polytope of starts and a Taylor model from it to the present state. A threshold cuts the polytope, and
//! the model lives on; Schilling et al. (2023) box the state there instead. A piece that fails is halved, or given more
//! precision, and followed again from time 0.

mod check;
mod follow;
mod piece;
mod plan;
mod refine;
mod region;

pub use check::{holds_during, holds_throughout, watch_period};

use std::sync::OnceLock;

use soundwood_envs::Starts;

use follow::{Follower, Progress};
use piece::Piece;
use plan::Plan;

use crate::arithmetic::{Ball, Interval};
use crate::picture::Canvas;
use crate::problem::Problem;
use crate::schedule::{Context, Finding, Pool, Strategy, Suspect};
use crate::step::Failure;
use crate::{Meter, Method, Reason};

/// Pieces are handed out this many at a time, whatever the number of threads, so that results do not depend on it.
const BATCH: usize = 32;

/// With more pieces waiting than this, the smallest go first, which bounds the memory.
const CROWD: usize = 20_000;

/// How many starts one turn passes on to the search for a counterexample.
const SUSPECTS: usize = 32;

pub struct Pieces<'a> {
    problem: &'a Problem<'a>,
    plan: Plan,
    followers: Pool<Follower>,
    waiting: Vec<Box<Piece>>,
    total: Harvest,
    volumes: OnceLock<Starts>,
}

/// What following some pieces has brought.
struct Harvest {
    /// In nanoseconds.
    effort: u64,
    done: u64,
    /// The sum of the finished pieces' weights.
    progress: f64,
    steps: u64,
    latest: u64,
    bounds: Vec<Interval>,
    suspects: Vec<Suspect>,
    /// The pieces on which nothing more can be tried.
    abandoned: Vec<Box<Piece>>,
    undefined: bool,
    canvas: Canvas,
}

impl Harvest {
    fn new(problem: &Problem, canvas: Canvas) -> Self {
        Self {
            effort: 0,
            done: 0,
            progress: 0.0,
            steps: 0,
            latest: 0,
            bounds: vec![Interval::EMPTY; problem.carried],
            suspects: Vec::new(),
            abandoned: Vec::new(),
            undefined: false,
            canvas,
        }
    }

    fn cover(&mut self, bounds: &[Interval]) {
        self.bounds
            .iter_mut()
            .zip(bounds)
            .for_each(|(all, bounds)| *all = all.hull(*bounds));
    }

    fn absorb(&mut self, other: Self) {
        self.cover(&other.bounds);
        self.effort += other.effort;
        self.done += other.done;
        self.progress += other.progress;
        (self.steps, self.latest) = (self.steps.max(other.steps), self.latest.max(other.latest));
        self.suspects.extend(other.suspects);
        self.abandoned.extend(other.abandoned);
        self.undefined |= other.undefined;
        self.canvas.absorb(other.canvas);
    }
}

impl<'a> Pieces<'a> {
    pub fn new(context: &Context<'a>) -> Option<Self> {
        let problem = context.problem;
        let plan = Plan::new(problem, &context.survey.scales)?;
        let weight = 1.0 / problem.starts.len() as f64;
        let whole = |(start, parameters): (usize, &Vec<usize>)| {
            Piece::new(start, parameters.len(), problem.carried, weight)
        };
        Some(Self {
            problem,
            waiting: plan
                .parameters
                .iter()
                .enumerate()
                .map(whole)
                .map(Box::new)
                .collect(),
            plan,
            followers: Pool::default(),
            volumes: OnceLock::new(),
            total: Harvest::new(problem, context.canvas.blank()),
        })
    }

    /// Follows a piece and those that part from it, depth first, for about `effort`. Returns those that are left.
    fn follow(
        &self,
        follower: &mut Follower,
        piece: Box<Piece>,
        effort: u64,
        meter: &Meter,
    ) -> (Harvest, Vec<Box<Piece>>) {
        let mut harvest = Harvest::new(self.problem, self.total.canvas.blank());
        let mut stack = vec![piece];
        for count in 1u32.. {
            if harvest.effort >= effort || (count % 64 == 0 && meter.check().is_err()) {
                break;
            }
            let Some(mut piece) = stack.pop() else { break };

            let mut period = follower.period(
                (self.problem, &self.plan, meter),
                &mut piece,
                &mut stack,
                &mut harvest.canvas,
            );
            let result = period.run();
            let (before, arrival) = (period.standing.take(), period.arrival);
            let (degree, added) = (
                period.stepper.basis().degree,
                self.plan.largest(period.stepper.remainders()),
            );
            harvest.effort += std::mem::take(&mut period.stepper.models.effort);
            harvest.latest = harvest.latest.max(piece.period);
            // Runs that leave the piece here are not followed again, whatever becomes of the others.
            if arrival.is_some() || matches!(result, Ok(Progress::Done | Progress::Empty)) {
                harvest.steps = harvest.steps.max(arrival.unwrap_or(0));
                harvest.cover(&piece.bounds);
            }
            match result {
                Ok(Progress::Moved)
                    if piece.error(&self.plan)
                        <= self.plan.max_error.max(piece.effort.allowance) =>
                {
                    if let Some(before) = before {
                        piece.review(&self.plan, &before, degree);
                    }
                    match piece.too_wide(&self.plan, added) {
                        Some(direction) => stack.extend(piece.halves(direction).map(Box::new)),
                        None => stack.push(piece),
                    }
                }
                Ok(end @ (Progress::Done | Progress::Empty)) => {
                    harvest.done += u64::from(matches!(end, Progress::Done));
                    harvest.progress += piece.weight;
                }
                Ok(Progress::Moved) | Err(_) => {
                    if result.is_err() && harvest.suspects.len() < SUSPECTS {
                        harvest.suspects.push(self.suspect(&piece));
                    }
                    let retries = piece.clone().retries(&self.plan);
                    if retries.is_empty() {
                        harvest.undefined |= matches!(result, Err(Failure::Undefined));
                        harvest.abandoned.push(piece);
                    }
                    stack.extend(retries.into_iter().map(Box::new));
                    harvest.effort += 3000;
                }
            }
        }
        (harvest, stack)
    }

    /// The variables' ranges for a box of ξ.
    fn starts_at(&self, start: usize, place: impl Fn(usize) -> Interval) -> Vec<Interval> {
        let mut ranges = self.problem.starts[start].clone();
        for (parameter, &variable) in self.plan.parameters[start].iter().enumerate() {
            let span = Ball::from(ranges[variable]);
            let part =
                Interval::point(span.middle) + Interval::point(span.radius) * place(parameter);
            ranges[variable] = ranges[variable].narrowed(part);
        }
        ranges
    }

    fn suspect(&self, piece: &Piece) -> Suspect {
        let centre = piece.runs.region.polytope.centre();
        let start = self.starts_at(piece.runs.start, |parameter| {
            Interval::point(centre[parameter])
        });
        Suspect {
            start: piece.runs.start,
            values: start.iter().map(|range| range.middle()).collect(),
            period: piece.period,
        }
    }

    fn open(&self) -> impl Iterator<Item = &Piece> {
        self.waiting
            .iter()
            .chain(&self.total.abandoned)
            .map(|piece| &**piece)
    }

    /// A lower bound on the share of the starts that is proved, and boxes that hold the others.
    pub fn remains(&self) -> (f64, Canvas) {
        let mut open = vec![0.0; self.problem.starts.len()];
        let mut canvas = self.total.canvas.blank();
        for Piece { runs, .. } in self.open() {
            if open[runs.start] < 1.0 {
                open[runs.start] += runs.region.polytope.share();
            }
            canvas.add(
                0,
                0,
                &self.starts_at(runs.start, |parameter| runs.region.extent(parameter)),
            );
        }
        /// For the rounding of the volumes. It also keeps the share below 1 while a box without volume is open.
        const MARGIN: f64 = 1e-9;
        if self.open().next().is_none() {
            return (1.0, canvas);
        }
        let Starts {
            volumes, shares, ..
        } = self
            .volumes
            .get_or_init(|| Starts::new(&self.problem.property.initial));
        let proved = open
            .iter()
            .enumerate()
            .map(|(start, &open)| (shares[start] - (open + MARGIN) * volumes[start]).max(0.0));
        (proved.sum(), canvas)
    }

    pub fn latest_period(&self) -> u64 {
        self.total.latest
    }

    pub fn canvas(&self) -> &Canvas {
        &self.total.canvas
    }

    pub fn take_suspects(&mut self) -> Vec<Suspect> {
        let mut suspects = std::mem::take(&mut self.total.suspects);
        suspects.truncate(SUSPECTS);
        suspects
    }

    /// Whether pieces multiply much faster than they are finished, as they do under a chattering policy.
    pub fn is_swamped(&self) -> bool {
        !self.total.abandoned.is_empty()
            || (self.total.progress < 0.01
                && self.waiting.len() > 2 * BATCH + self.problem.starts.len())
    }
}

impl Strategy for Pieces<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work;
        while !self.waiting.is_empty() && meter.work() < until {
            let count = self.waiting.len().min(BATCH);
            let (crowded, rest) = (self.waiting.len() > CROWD, self.waiting.len() - count);
            // Large pieces that have failed least prove the largest share first. With no horizon, early ones first find what fails early.
            let urgency = |piece: &Piece| match (crowded, self.problem.is_forever()) {
                (true, _) => -piece.weight.ln(),
                (false, true) => -(piece.period as f64),
                (false, false) => piece.weight - f64::from(piece.effort.failures),
            };
            self.waiting
                .select_nth_unstable_by(rest, |a, b| urgency(a).total_cmp(&urgency(b)));
            let batch = self.waiting.split_off(rest);
            let effort = (self.total.effort / (4 * BATCH as u64)).clamp(200_000, 2_000_000);
            let follower = || Follower::new(self.problem, &self.plan);
            let results = self
                .followers
                .map(batch, meter, follower, |follower, piece| {
                    self.follow(follower, piece, effort, meter)
                });
            let before = self.total.effort;
            for (harvest, left) in results {
                self.total.absorb(harvest);
                self.waiting.extend(left);
            }
            self.total.suspects.truncate(SUSPECTS);
            let spent = meter.spend(1 + (self.total.effort - before) / 1000);
            if !self.waiting.is_empty() {
                spent?;
                let bytes = self.waiting.last().map_or(0, |piece| piece.bytes());
                meter.hold(bytes * (self.waiting.len() + self.total.abandoned.len()))?;
            }
        }
        Ok(
            match (self.waiting.is_empty(), self.total.abandoned.is_empty()) {
                (false, _) => Finding::Pending,
                (true, false) => {
                    // A stride that the clock cuts short looks like a failure.
                    meter.check()?;
                    Finding::GaveUp(if self.total.undefined {
                        Reason::Undefined
                    } else {
                        Reason::TooClose
                    })
                }
                (true, true) => Finding::Proved {
                    method: Method::Pieces,
                    pieces: self.total.done,
                    steps: self.total.steps,
                    bounds: self.total.bounds.clone(),
                    canvas: self.total.canvas.clone(),
                },
            },
        )
    }
}
