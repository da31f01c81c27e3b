//! Bounded horizons: follow pieces of the starts in Taylor models.
//!
//! A piece that grows too wide is halved. One that fails is halved, or given more precision, and goes back to an
//! earlier state. If its error is from crossing a guard of the flow, it crosses again in thinner slices.

mod compare;
mod crossings;
mod follow;
mod frame;
mod plan;
mod record;
mod refine;
mod rehearse;
mod settle;
mod slices;
mod task;

use std::sync::OnceLock;

use soundwood_envs::Starts;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Ball, Interval};
use soundwood_kernel::rules::Sketch;
use soundwood_kernel::rules::pieces::{self, Piece};

use compare::Chatter;
use follow::Follower;
use plan::Plan;
pub use record::Record;
use refine::Tracked;
use settle::Terminal;

use crate::certificate::{Derivation, MAX_CERTIFICATE_BYTES};
use crate::picture::Canvas;
use crate::small_gain::Tuner;
use crate::strategy::{Context, Finding, Obstacle, Pool, Strategy, Suspect};
use crate::{Meter, Reason};

/// Pieces are handed out this many at a time, whatever the number of threads, so that results do not depend on it.
const BATCH: usize = 32;

/// With more pieces waiting than this, or more than half of the memory in them, the smallest go first.
const CROWD: usize = 20_000;

/// Rehearsals get one part in so many of the effort.
const REHEARSAL_DIVISOR: u64 = 5;

/// Under a policy that chatters, at least one piece in so many has parted from another.
const PARTED: usize = 8;

/// Pieces are on course if their recent pace would finish them within this many times their effort so far. Under chatter the
/// last of the starts may shrink for good, so then the pieces must grow fewer too.
const COURSE: f64 = 30.0;
const LAST_STARTS: f64 = 0.05;

/// How many starts one turn passes on to the search for a counterexample.
const SUSPECTS: usize = 32;

/// The nanoseconds that a task lasts at least and at most.
const TASK_EFFORT: [u64; 2] = [200_000, 2_000_000];

pub struct Pieces<'a> {
    problem: &'a Problem<'a>,
    proof: pieces::Pieces<'a>,
    plan: Plan,
    followers: Pool<Follower<'a>>,
    waiting: Vec<Box<Tracked>>,
    total: Harvest,
    /// How things stood at the last two times that the effort had doubled.
    milestones: [Milestone; 2],
    /// Whether the scripts are wanted, and still fit a certificate.
    records: bool,
    volumes: OnceLock<Starts>,
    chatter: Option<Chatter>,
    terminals: Vec<Terminal>,
    /// What finds more terminals, and the work that it has had.
    tuner: Option<(Tuner<'a>, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Milestone {
    effort: u64,
    progress: f64,
    waiting: usize,
}

/// What following some pieces has brought.
struct Harvest {
    /// In nanoseconds.
    effort: u64,
    /// The part of that which went into rehearsals.
    rehearsed: u64,
    /// How many pieces have parted from others at a test or a guard.
    partings: usize,
    /// The finished pieces' share of the starts. They may overlap, so it can pass 1.
    progress: f64,
    suspects: Vec<Suspect>,
    /// The pieces on which nothing more can be tried.
    abandoned: Vec<Box<Tracked>>,
    undefined: bool,
    obstacle: Option<Obstacle>,
    scripts: Vec<u8>,
    canvas: Canvas,
}

impl Harvest {
    fn new(canvas: Canvas) -> Self {
        Self {
            effort: 0,
            rehearsed: 0,
            partings: 0,
            progress: 0.0,
            suspects: Vec::new(),
            abandoned: Vec::new(),
            undefined: false,
            obstacle: None,
            scripts: Vec::new(),
            canvas,
        }
    }

    fn absorb(&mut self, other: Self) {
        self.effort += other.effort;
        self.rehearsed += other.rehearsed;
        self.partings += other.partings;
        self.progress += other.progress;
        self.suspects.extend(other.suspects);
        self.abandoned.extend(other.abandoned);
        self.undefined |= other.undefined;
        self.obstacle = other.obstacle.or(self.obstacle);
        self.scripts.extend(other.scripts);
        self.canvas.absorb(other.canvas);
    }
}

impl<'a> Pieces<'a> {
    pub fn new(context: &Context<'a>) -> Option<Self> {
        Self::planned(context, Plan::new(context.problem, &context.survey.scales)?)
    }

    fn follower(&self, meter: &Meter) -> Follower<'a> {
        Follower::new(self.problem, &self.plan, self.chatter.as_ref(), meter)
    }

    fn planned(context: &Context<'a>, plan: Plan) -> Option<Self> {
        let problem = context.problem;
        let (proof, pieces) = plan.open(problem)?;
        Some(Self {
            chatter: Chatter::new(problem, &plan),
            terminals: Vec::new(),
            tuner: None,
            problem,
            proof,
            waiting: pieces
                .into_iter()
                .map(|piece| Box::new(Tracked::new(piece, &plan)))
                .collect(),
            plan,
            followers: Pool::default(),
            total: Harvest::new(context.canvas.blank()),
            milestones: Default::default(),
            records: context.certifies,
            volumes: OnceLock::new(),
        })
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
        let centre = piece.region().polytope.centre();
        let start = self.starts_at(piece.start(), |parameter| {
            Interval::point(centre[parameter])
        });
        Suspect {
            start: piece.start(),
            values: start.iter().map(|range| range.middle()).collect(),
            period: piece.period(),
        }
    }

    /// Takes a piece that the kernel has closed.
    fn finish(
        &self,
        Tracked {
            piece,
            script,
            notes,
        }: &Tracked,
        harvest: &mut Harvest,
    ) {
        // A parting halves the weight, though it mostly takes off a sliver. But a goal cuts away volume that is finished.
        harvest.progress += match notes.is_box || self.problem.monitor.conditions.goal.is_some() {
            true => notes.weight,
            false => piece.region().polytope.share() / self.problem.starts.len() as f64,
        };
        script.file(notes.course.name, &mut harvest.scripts);
    }

    fn open(&self) -> impl Iterator<Item = &Piece> {
        self.waiting
            .iter()
            .chain(&self.total.abandoned)
            .map(|tracked| &*tracked.piece)
    }

    /// A lower bound on the share of the starts that is proved, and boxes that hold the others.
    pub fn remains(&self) -> (f64, Canvas) {
        /// For the rounding of the volumes. It also keeps the share below 1 while a box without volume is open.
        const MARGIN: f64 = 1e-9;
        let mut open = vec![0.0; self.problem.starts.len()];
        let mut canvas = self.total.canvas.blank();
        for piece in self.open() {
            if open[piece.start()] < 1.0 {
                open[piece.start()] += piece.region().polytope.share();
            }
            canvas.add(
                0,
                0,
                &self.starts_at(piece.start(), |parameter| {
                    frame::extent(piece.region(), parameter)
                }),
            );
        }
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

    /// No run breaks the claim before this period.
    pub fn shown_period(&self) -> u64 {
        let open = self.waiting.iter().chain(&self.total.abandoned);
        open.map(|tracked| tracked.notes.shown)
            .min()
            .unwrap_or(self.problem.end())
    }

    pub fn canvas(&self) -> &Canvas {
        &self.total.canvas
    }

    pub fn take_suspects(&mut self) -> Vec<Suspect> {
        std::mem::take(&mut self.total.suspects)
    }

    /// Whether pieces multiply much faster than they are finished, as they do under a chattering policy.
    pub fn is_swamped(&self) -> bool {
        let is_many = self.waiting.len() > 2 * BATCH + self.problem.starts.len();
        // Merging does not spare the pieces that come of halving.
        let is_parting =
            PARTED * self.total.partings > self.waiting.len() || !self.problem.policy.has_tests();
        // Those that part again and again overlap, and only seem to get somewhere.
        let is_chatter =
            (self.milestones[0].waiting..self.total.partings).contains(&self.waiting.len());
        !self.total.abandoned.is_empty()
            || (is_many && is_parting && (is_chatter || !self.is_on_course()))
    }

    fn bytes(&self) -> usize {
        let bytes = self.waiting.last().map_or(0, |piece| piece.bytes());
        bytes * (self.waiting.len() + self.total.abandoned.len())
    }
}

impl Strategy for Pieces<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work;
        while !self.waiting.is_empty() && meter.work() < until {
            let crowded = self.waiting.len() > CROWD || 2 * self.bytes() > meter.memory();
            let rest = self.waiting.len().saturating_sub(BATCH);
            // Large pieces that have failed least prove the largest share first. With no horizon, early ones first find what fails early.
            let urgency =
                |Tracked { piece, notes, .. }: &Tracked| match (crowded, self.problem.is_forever())
                {
                    (true, _) => -notes.weight.ln(),
                    (false, true) => -(piece.period() as f64),
                    (false, false) => notes.weight - f64::from(notes.failures),
                };
            self.waiting
                .select_nth_unstable_by(rest, |a, b| urgency(a).total_cmp(&urgency(b)));
            let mut batch = self.waiting.split_off(rest);
            // The largest piece may be rehearsed, unless that has had its share.
            let largest =
                (0..batch.len()).max_by(|&a, &b| urgency(&batch[a]).total_cmp(&urgency(&batch[b])));
            let has_share = self.total.rehearsed <= self.total.effort / REHEARSAL_DIVISOR;
            let is_allowed = |(index, piece): (usize, Box<Tracked>)| {
                let is_first = piece.notes.blame.is_none()
                    && piece.notes.weight > 0.9 / self.problem.starts.len() as f64
                    && piece.notes.failures < 3;
                (piece, Some(index) == largest && (has_share || is_first))
            };
            let batch = Vec::from_iter(batch.drain(..).enumerate().map(is_allowed));
            let effort =
                (self.total.effort / (4 * BATCH as u64)).clamp(TASK_EFFORT[0], TASK_EFFORT[1]);
            let follower = || self.follower(meter);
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
            self.records &=
                self.total.scripts.len() <= MAX_CERTIFICATE_BYTES.min(meter.memory() / 4);
            if !self.records {
                self.total.scripts = Vec::new();
            }
            self.total.effort += self
                .chatter
                .as_ref()
                .map_or(0, |chatter| chatter.1.take_effort());
            if self.total.effort >= 2 * self.milestones[1].effort {
                let now = Milestone {
                    effort: self.total.effort,
                    progress: self.total.progress,
                    waiting: self.waiting.len(),
                };
                self.milestones = [self.milestones[1], now];
            }
            let spent = meter.spend(1 + (self.total.effort - before) / 1000);
            if !self.waiting.is_empty() {
                spent?;
                meter.hold(self.bytes())?;
                self.tune(meter)?;
            }
        }
        if !self.waiting.is_empty() {
            return Ok(Finding::Pending);
        }
        let Some(lemma) = self.proof.conclude() else {
            // A step that the clock cuts short looks like a failure.
            meter.check()?;
            return Ok(Finding::GaveUp(if self.total.undefined {
                Reason::Undefined
            } else {
                Reason::TooClose
            }));
        };
        let record = self.records.then(|| Record {
            plan: self.plan.clone(),
            terminals: self
                .terminals
                .iter()
                .map(|terminal| terminal.record.clone())
                .collect(),
            scripts: std::mem::take(&mut self.total.scripts),
        });
        Ok(Finding::Proved(
            lemma,
            self.total.canvas.clone(),
            record.map(Derivation::Pieces),
        ))
    }

    fn is_on_course(&self) -> bool {
        let (then, total, left) = (self.milestones[0], &self.total, 1.0 - self.total.progress);
        let pace = (total.progress - then.progress) / (total.effort - then.effort) as f64;
        total.abandoned.is_empty()
            && left < COURSE * pace * total.effort as f64
            && (left > LAST_STARTS || self.waiting.len() <= then.waiting)
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.total.obstacle
    }
}
