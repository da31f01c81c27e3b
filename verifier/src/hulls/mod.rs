//! Many variables, with no horizon or under a chattering policy: one box for each leaf of the tree.
//!
//! A box is followed as a zonotope for as long as the policy does one thing with it. Then it *lands*: it is cut by the
//! tree, and each part joins the box of its leaf. Up to some period, each period has boxes of its own. From then on all
//! share one set of boxes, which grow until everything that leaves one of them returns to them, at least a period later.
//! Those boxes then hold every run at ever later instants, and all that lies between has been checked.
//!
//! Where a grid's cost is exponential in the variables, this one's is polynomial; but a box forgets how they depend on
//! each other. So it suits systems that settle. A failed attempt shows nothing, and the next is finer and waits longer.

mod follow;
mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use follow::{Follower, Report};
use parts::{Key, Ranges};

use crate::arithmetic::{Basis, Interval};
use crate::picture::Canvas;
use crate::problem::Stage;
use crate::schedule::{Context, Finding, Pool, Strategy};
use crate::{Meter, Method, Reason};

/// With fewer variables than this, a grid of cells does better.
const FEWEST_VARIABLES: usize = 5;

/// Boxes are followed this many at a time, whatever the number of threads, against the same shared boxes.
const BATCH: usize = 16;

/// For each attempt, the periods after `after` in which the starts may settle before boxes are shared.
const WAITS: [u64; 6] = [0, 16, 64, 256, 1024, 4096];

/// Shared boxes that have been followed this often, each on average, are growing for good. Each attempt doubles it.
const FIRST_PATIENCE: u64 = 250;

/// What stays the same while a batch is followed.
struct Attempt<'a> {
    context: &'a Context<'a>,
    /// From this period on, boxes are shared.
    settled: u64,
    /// Serves every period from `settled` on.
    late_stage: Arc<Stage>,
    /// The variables along which a leaf has several boxes, each with the width of one.
    grid: Vec<(usize, f64)>,
    /// Whether a set that the policy parts goes on whole, under every action at once. An oscillation survives that
    /// better than a landing in every period.
    blurs: bool,
    /// A shared box is followed for at most this many periods before it lands.
    leap: u64,
    /// A shared box that must grow does so by this share of its width or its scale more, so that it comes to rest.
    slack: f64,
    shared: BTreeMap<Key, Ranges>,
}

/// An attempt's work that is still to do, and what it has found.
struct Progress {
    /// The boxes of each period before `settled`.
    early: BTreeMap<(u64, Key), Ranges>,
    /// The shared boxes that have not been followed since they last grew, and the last one that was.
    grown: BTreeSet<Key>,
    last: Key,
    boxes: u64,
    /// How many times a shared box has been followed, and how often each may be.
    followed: u64,
    patience: u64,
    steps: u64,
    bounds: Ranges,
    canvas: Canvas,
}

pub struct Hulls<'a> {
    context: &'a Context<'a>,
    attempts: usize,
    followers: Pool<Follower>,
    current: Option<(Attempt<'a>, Progress)>,
}

impl<'a> Hulls<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        Basis::new(0, 1, problem.variables.len(), false)?;
        (problem.carried >= FEWEST_VARIABLES).then(|| Self {
            context,
            attempts: 0,
            followers: Pool::default(),
            current: None,
        })
    }

    /// The next attempt, unless its starts cannot land.
    fn begin(&self, turn: usize, blurs: bool) -> Option<(Attempt<'a>, Progress)> {
        let (context, problem) = (self.context, self.context.problem);
        let waited = problem.property.after.saturating_add(WAITS[turn]);
        // Shared boxes do not know the period, so they cannot tell whether a goal is met in time.
        let settled = match problem.conditions.goal.is_some() || waited >= problem.end() {
            true => u64::MAX,
            false => waited,
        };
        let mut attempt = Attempt {
            context,
            settled,
            late_stage: problem.stage_from(settled),
            grid: parts::grid(context, if blurs { 0 } else { turn }),
            blurs,
            leap: 128 << turn,
            slack: 0.01 / 3f64.powi(turn as i32),
            shared: BTreeMap::new(),
        };
        let mut progress = Progress {
            early: BTreeMap::new(),
            grown: BTreeSet::new(),
            last: Key::default(),
            boxes: 0,
            followed: 0,
            patience: FIRST_PATIENCE << turn,
            steps: 0,
            bounds: vec![Interval::EMPTY; problem.carried],
            canvas: context.canvas.blank(),
        };
        for start in &problem.starts {
            let parts = attempt.parts(0, &[start, &problem.fresh[..]].concat());
            progress.land(&mut attempt, 0, parts.ok()?);
        }
        Some((attempt, progress))
    }
}

impl Progress {
    /// Makes the boxes of `period` hold these parts.
    fn land(&mut self, attempt: &mut Attempt, period: u64, parts: Vec<(Key, Ranges)>) {
        let scales = &attempt.context.survey.scales;
        for (key, part) in parts {
            let is_shared = period >= attempt.settled;
            let blank = || {
                self.boxes += 1;
                vec![Interval::EMPTY; part.len()]
            };
            let (known, slack) = match is_shared {
                true => (
                    attempt.shared.entry(key).or_insert_with(blank),
                    attempt.slack,
                ),
                false => (self.early.entry((period, key)).or_insert_with(blank), 0.0),
            };
            if is_shared && !parts::holds(known, &part) {
                self.grown.insert(key);
            }
            for ((known, range), scale) in known.iter_mut().zip(part).zip(scales) {
                let more = slack * scale.max(0.5 * known.hull(range).width());
                if range.lo < known.lo {
                    known.lo = range.lo - more;
                }
                if range.hi > known.hi {
                    known.hi = range.hi + more;
                }
            }
        }
    }

    /// The next boxes to follow, with their periods; none once all have been.
    fn batch(&mut self, attempt: &Attempt) -> Vec<(u64, Key, Ranges)> {
        let mut batch = Vec::new();
        // A period's boxes are whole once those of all earlier periods have been followed.
        if let Some(&(first, _)) = self.early.keys().next() {
            while let Some(entry) = self.early.first_entry()
                && entry.key().0 == first
                && batch.len() < BATCH
            {
                batch.push((first, entry.key().1, entry.remove()));
            }
            return batch;
        }
        // Each takes its turn, so that none grows in many small steps while the others wait.
        let keys = (self.grown.range(self.last..)).chain(self.grown.range(..self.last));
        for key in keys.take(BATCH).copied().collect::<Vec<_>>() {
            self.grown.remove(&key);
            (self.last, self.followed) = (key, self.followed + 1);
            batch.push((attempt.settled, key, attempt.shared[&key].clone()));
        }
        batch
    }

    fn absorb(&mut self, attempt: &mut Attempt, report: Report) {
        self.steps = self.steps.max(report.arrival);
        for (all, bounds) in self.bounds.iter_mut().zip(report.bounds) {
            *all = all.hull(bounds);
        }
        self.canvas.absorb(report.canvas);
        self.land(attempt, report.period, report.parts);
    }
}

impl Strategy for Hulls<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (context, until) = (self.context, meter.work() + work);
        while meter.work() < until {
            let Some((mut attempt, mut progress)) = self.current.take() else {
                // Under a policy, each turn has an attempt that blurs and one that does not.
                let kinds = 1 + usize::from(context.problem.rules.has_tests());
                if self.attempts == kinds * WAITS.len() {
                    return Ok(Finding::GaveUp(Reason::NoInvariant));
                }
                self.current = self.begin(self.attempts / kinds, self.attempts % kinds == 1);
                self.attempts += 1;
                meter.spend(50 + context.problem.starts.len() as u64)?;
                continue;
            };
            let batch = progress.batch(&attempt);
            if batch.is_empty() {
                return Ok(Finding::Proved {
                    method: Method::Hulls,
                    pieces: progress.boxes,
                    steps: progress.steps,
                    bounds: progress.bounds,
                    canvas: progress.canvas,
                });
            }
            let follow = |follower: &mut Follower, (period, key, ranges): (u64, Key, Ranges)| {
                follower.follow(&attempt, period, key.action, &ranges, meter)
            };
            let follower = || Follower::new(context);
            let (mut failed, mut effort) = (false, 0);
            for (report, spent) in self.followers.map(batch, meter, follower, follow) {
                effort += spent;
                match report {
                    Ok(report) => progress.absorb(&mut attempt, report),
                    Err(_) => failed = true,
                }
            }
            meter.spend(1 + effort / 1000)?;
            let count = attempt.shared.len() + progress.early.len();
            meter.hold(count * (80 + 16 * context.problem.variables.len()))?;
            if !failed && progress.followed <= progress.patience * attempt.shared.len() as u64 {
                self.current = Some((attempt, progress));
            }
        }
        Ok(Finding::Pending)
    }
}
