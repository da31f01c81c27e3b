//! A paving: boxes to which every run returns, one for each leaf of the tree and each cell of a grid.
//!
//! A box stands for those of its states in which the policy may come to its leaf. It is followed for a period or more.
//! Then it *lands*: it is cut by the grid and the tree, and each part joins a box, which grows to hold it. Before the
//! period `settled` each period has boxes of its own; from then on all share one family.
//!
//! **Theorem.** If every box has been followed since it last grew, the claim holds: each run is in a box at ever later
//! instants, and all that lies between has been checked. Shared boxes are followed in rounds, and a run that is in one by
//! round r is at least r periods past `settled`; so with a horizon, the round that reaches it is the last.

mod cut;
mod family;
mod follow;
mod switch;

use std::collections::BTreeMap;
use std::sync::Arc;

use cut::Cutter;
use family::Family;
pub use family::{Ends, Key};
pub use follow::{Guide, Leap, Transfer};

use crate::arithmetic::{Axes, Interval};
use crate::problem::{Problem, Stage};
use crate::statement::Summary;
use crate::{Failure, Lemma, Method, Tag, require};

/// A proof in progress. Its boxes are in the coordinates of its axes.
pub struct Paving<'a> {
    tag: Tag,
    problem: &'a Problem<'a>,
    cutter: Cutter<'a>,
    settled: u64,
    /// Serves every period from `settled` on.
    late_stage: Arc<Stage>,
    /// The boxes of each period before `settled` that is still to come, and those of the present one.
    early: BTreeMap<u64, Family>,
    present: Family,
    shared: Family,
    /// The period of this round, and its boxes that have not been handed out. There is none before the first.
    period: Option<u64>,
    round: Vec<u32>,
    /// How many tasks have been handed out and not brought back.
    out: usize,
    boxes: u64,
    summary: Summary,
}

/// Some boxes to follow, and what following the others has brought.
pub struct Task {
    proof: Tag,
    period: u64,
    leaves: Vec<u32>,
    ends: Vec<Ends>,
    has_failed: bool,
    /// By the period in which they landed, or by `settled`.
    landed: BTreeMap<u64, Family>,
    summary: Summary,
}

impl Task {
    pub fn is_done(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.landed.values().map(Family::bytes).sum()
    }
}

impl<'a> Paving<'a> {
    /// Lands the starts. `grid` has, for each axis, where its cells meet. Boxes can only be
    /// shared if the claim has no goal and `always` binds.
    pub fn new(
        problem: &'a Problem<'a>,
        axes: Arc<Axes>,
        grid: &[Vec<f32>],
        settled: u64,
    ) -> Result<Self, Failure> {
        let may_share = problem.monitor.conditions.goal.is_none();
        let fits = [grid.len(), axes.to_axes.origin.len()] == [problem.carried; 2];
        require(
            fits && (settled == u64::MAX || may_share),
            Failure::Misapplied,
        )?;
        let mut paving = Self {
            tag: Tag::new(),
            problem,
            cutter: Cutter::new(problem, axes, grid)?,
            settled,
            late_stage: problem.stage_from(settled),
            early: BTreeMap::new(),
            present: Family::default(),
            shared: Family::default(),
            period: None,
            round: Vec::new(),
            out: 0,
            boxes: 0,
            summary: Summary::new(problem),
        };
        let (mut starts, stage) = (Family::default(), problem.stage(Interval::ZERO));
        for start in &problem.starts {
            (paving.cutter)
                .cut_states(&stage, start, &mut |key, ends| starts.join(key, ends, None))?;
        }
        paving.join(0, starts, 0.0);
        Ok(paving)
    }

    /// The period of the tasks now being handed out.
    pub fn period(&self) -> u64 {
        self.period.unwrap_or(0)
    }

    /// How many boxes have been made, and how many of them are shared.
    pub fn boxes(&self) -> (u64, usize) {
        (self.boxes, self.shared.len())
    }

    /// Contains each variable in the runs that have been followed.
    pub fn visited(&self) -> Vec<Interval> {
        self.summary.visited()
    }

    pub fn bytes(&self) -> usize {
        let families = self.early.values().chain([&self.present, &self.shared]);
        families.map(Family::bytes).sum()
    }

    pub fn shared(&self) -> impl Iterator<Item = (Key, &[Ends])> {
        (0..self.shared.len() as u32).map(|index| self.shared.at(index))
    }

    /// Makes a shared box hold more states.
    pub fn enlarge(&mut self, key: Key, ends: &[Ends]) -> Result<(), Failure> {
        let is_box = ends.len() == self.problem.carried && ends.iter().all(|[lo, hi]| lo <= hi);
        let shares = self.settled < u64::MAX && self.settled <= self.problem.end();
        require(
            shares && is_box && self.cutter.is_leaf(key.leaf),
            Failure::Misapplied,
        )?;
        let before = self.shared.len();
        self.shared.join(key, ends, None);
        self.boxes += (self.shared.len() - before) as u64;
        Ok(())
    }

    fn join(&mut self, period: u64, parts: Family, widening: f64) {
        let (family, widening) = match period < self.settled {
            true => (self.early.entry(period).or_default(), None),
            false => (&mut self.shared, Some((widening, &self.cutter.grid[..]))),
        };
        let before = family.len();
        for index in 0..parts.len() as u32 {
            let (key, ends) = parts.at(index);
            family.join(key, ends, widening);
        }
        self.boxes += (family.len() - before) as u64;
    }

    fn is_between_rounds(&self) -> bool {
        self.out == 0 && self.round.is_empty()
    }

    /// Up to `count` tasks, each of up to `boxes` boxes. The next round waits until every task has come back. There are
    /// none for shared boxes unless `always` binds from `settled` on.
    pub fn take(&mut self, count: usize, boxes: usize) -> Vec<Task> {
        if self.is_between_rounds() {
            if let Some((period, family)) = self.early.pop_first() {
                (self.period, self.present) = (Some(period), family);
                self.round = self.present.take_queue();
            } else if self.shared.has_queue() && self.settled >= self.problem.monitor.after {
                self.period = Some(
                    self.period
                        .map_or(0, |period| period.saturating_add(1))
                        .max(self.settled),
                );
                (self.round, self.present) = (self.shared.take_queue(), Family::default());
            }
        }
        let period = self.period();
        let family = if period < self.settled {
            &mut self.present
        } else {
            &mut self.shared
        };
        let rest = self.round.len().saturating_sub(count.saturating_mul(boxes));
        let task = |indices: &[u32]| {
            let (mut leaves, mut ends) = (Vec::new(), Vec::new());
            for &index in indices {
                let (key, sides) = family.dequeue(index);
                leaves.push(key.leaf);
                ends.extend_from_slice(sides);
            }
            Task {
                proof: self.tag,
                period,
                leaves,
                ends,
                has_failed: false,
                landed: BTreeMap::new(),
                summary: Summary::new(self.problem),
            }
        };
        let tasks: Vec<Task> = self
            .round
            .split_off(rest)
            .chunks(boxes.max(1))
            .map(task)
            .collect();
        self.out += tasks.len();
        tasks
    }

    /// Takes back a task. Unless it has been done, the proof can never be concluded. A shared box that must grow does so
    /// by `widening` of a cell more, so that it comes to rest.
    pub fn absorb(&mut self, task: Task, widening: f64) {
        if task.proof == self.tag && task.is_done() && !task.has_failed {
            self.out -= 1;
            self.summary.absorb(&task.summary);
            for (period, parts) in task.landed {
                self.join(period, parts, widening);
            }
        }
    }

    pub fn conclude(&self) -> Option<Lemma> {
        let is_done = self.is_between_rounds() && self.early.is_empty() && !self.shared.has_queue();
        let is_grid = self.cutter.grid.iter().all(|walls| !walls.is_empty());
        let method = if is_grid {
            Method::Paving
        } else {
            Method::Hulls
        };
        is_done.then(|| {
            self.summary
                .clone()
                .into_lemma(self.problem, method, self.boxes)
        })
    }
}
