//! A set of grid cells to which every run returns.
//!
//! Every run from the starts, and from each marked cell, is followed and checked until it is in marked cells again, at
//! least one period later. Where a piece of runs *lands*, the cells that it touches are marked too.
//!
//! **Theorem.** If no marked cell is left unexplored, the claim holds: each run is in an explored cell at ever later
//! instants, and all that lies between has been checked. With a horizon, cells are explored in the order of time, so a
//! marked cell has at least as long to go as any piece that is dropped in it. Before the period `settled`, each period
//! has marks of its own, no piece is dropped, and the grid only merges pieces.

mod decide;
mod explore;
mod grid;
mod touch;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use explore::{Explorer, Fixed, Guide};
pub use grid::MAX_VARIABLES;
use grid::Marks;

use crate::arithmetic::{Axes, Interval};
use crate::problem::{Problem, Stage};
use crate::statement::Summary;
use crate::{Lemma, Method, Tag};

/// A proof in progress. The cell with index i has coordinates from i to i + 1.
pub struct Cells<'a> {
    tag: Tag,
    problem: &'a Problem<'a>,
    axes: Axes,
    settled: u64,
    /// Serves every period from `settled` on.
    late_stage: Arc<Stage>,
    /// The cells that are explored, or will be, from some period between `settled` and `period`.
    marks: Marks,
    /// The period in which the cells now being explored were reached.
    period: u64,
    /// The next small box of starts: its box, and its index there.
    next_start: (usize, u64),
    blocks: Vec<(u64, u64)>,
    later: BTreeMap<u64, Marks>,
    /// How many tasks have been handed out and not brought back.
    out: usize,
    cells: u64,
    summary: Summary,
}

/// Some cells or small boxes of starts to explore, and what exploring the others has brought.
pub struct Task {
    proof: Tag,
    period: u64,
    starts: Vec<Vec<Interval>>,
    /// A block's key, and some of its cells.
    block: (u64, u64),
    has_failed: bool,
    /// The cells on which pieces landed, by the period in which they did.
    landed: BTreeMap<u64, Marks>,
    summary: Summary,
}

impl Task {
    pub fn is_done(&self) -> bool {
        self.starts.is_empty() && self.block.1 == 0
    }
}

impl<'a> Cells<'a> {
    /// A grid whose coordinates are `forward · (x - origin)`. `None` if there are too many variables, if the axes are
    /// nearly dependent, or if the claim still changes after `settled`.
    pub fn new(
        problem: &'a Problem<'a>,
        origin: &[f64],
        forward: &[f64],
        settled: u64,
    ) -> Option<Self> {
        let fits = origin.len() == problem.carried && problem.carried <= MAX_VARIABLES;
        (fits && (settled == u64::MAX || problem.monitor.is_steady_from(settled))).then_some(())?;
        Some(Self {
            tag: Tag::new(),
            problem,
            axes: Axes::new(origin, forward, grid::limit(origin.len()).into())?,
            settled,
            late_stage: problem.stage_from(settled),
            marks: Marks::default(),
            period: 0,
            next_start: (0, 0),
            blocks: Vec::new(),
            later: BTreeMap::new(),
            out: 0,
            cells: 0,
            summary: Summary::new(problem),
        })
    }

    pub fn axes(&self) -> &Axes {
        &self.axes
    }

    /// The period of the tasks now being handed out.
    pub fn period(&self) -> u64 {
        self.period
    }

    /// How many cells have come up to be explored.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// Contains each variable in the runs that have been followed.
    pub fn visited(&self) -> Vec<Interval> {
        self.summary.visited()
    }

    pub fn bytes(&self) -> usize {
        let waiting: usize = self.later.values().map(Marks::capacity).sum();
        20 * (self.marks.capacity() + waiting + self.blocks.capacity())
    }

    /// Each block's key, and its marked cells.
    pub fn marks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.marks.iter().map(|(&key, &bits)| (key, bits))
    }

    /// Marks more cells, as if runs had landed on them in `period`.
    pub fn enlarge(&mut self, period: u64, cells: impl IntoIterator<Item = (u64, u64)>) {
        // No run goes on from the last instant.
        if period >= self.problem.end() {
            return;
        }
        // With no horizon, it no longer matters when a cell was reached. Its marks count at once, so it must not be
        // dated so late that its runs seem to end.
        let is_timeless = period >= self.settled && self.problem.is_forever();
        let period = match is_timeless {
            true => self.settled.max(self.period.saturating_add(1)),
            false => period,
        };
        let later = self.later.entry(period).or_default();
        for (key, bits) in cells {
            let new = if is_timeless {
                mark(&mut self.marks, key, bits)
            } else {
                bits
            };
            mark(later, key, new);
        }
    }

    /// Up to `count` tasks, each of one block or up to `boxes` small boxes of starts. Later periods wait until every start
    /// has been handed out, and every task has come back.
    pub fn take(&mut self, count: usize, boxes: usize) -> Vec<Task> {
        let mut roots = Vec::new();
        while roots.len() < count && self.next_start.0 < self.problem.starts.len() {
            let starts = std::iter::from_fn(|| self.next_small_box()).take(boxes.max(1));
            roots.push((starts.collect(), (0, 0)));
        }
        while self.next_start.0 == self.problem.starts.len()
            && self.out + roots.len() + self.blocks.len() == 0
            && let Some((period, cells)) = self.later.pop_first()
        {
            self.period = period;
            self.blocks.extend(cells);
            if period >= self.settled && !self.problem.is_forever() {
                for (key, bits) in &mut self.blocks {
                    *bits = mark(&mut self.marks, *key, *bits);
                }
            }
            self.blocks.retain(|block| block.1 != 0);
            self.blocks.sort_unstable();
            self.cells += self
                .blocks
                .iter()
                .map(|block| u64::from(block.1.count_ones()))
                .sum::<u64>();
        }
        let rest = self.blocks.len().saturating_sub(count);
        roots.extend(self.blocks.drain(rest..).map(|block| (Vec::new(), block)));
        self.out += roots.len();
        let task = |(starts, block)| Task {
            proof: self.tag,
            period: self.period,
            starts,
            block,
            has_failed: false,
            landed: BTreeMap::new(),
            summary: Summary::new(self.problem),
        };
        roots.into_iter().map(task).collect()
    }

    /// Takes back a task. Unless it has been done, the proof can never be concluded.
    pub fn absorb(&mut self, task: Task) {
        if task.proof == self.tag && task.is_done() && !task.has_failed {
            self.out -= 1;
            self.summary.absorb(&task.summary);
            for (period, cells) in task.landed {
                self.enlarge(period, cells);
            }
        }
    }

    pub fn conclude(&self) -> Option<Lemma> {
        let is_done = self.next_start.0 == self.problem.starts.len()
            && self.out + self.blocks.len() + self.later.len() == 0;
        is_done.then(|| {
            self.summary
                .clone()
                .into_lemma(self.problem, Method::Cells, self.cells.max(1))
        })
    }

    /// The boxes of starts are cut into boxes of about a cell's size, which this gives in turn.
    fn next_small_box(&mut self) -> Option<Vec<Interval>> {
        let start = self.problem.starts.get(self.next_start.0)?;
        let (mut index, mut is_last) = (self.next_start.1, true);
        let part = |(variable, range): (usize, &Interval)| {
            let slopes = self
                .axes
                .to_axes
                .slopes
                .iter()
                .skip(variable)
                .step_by(start.len());
            let steepest = slopes.fold(0.0, |most: f64, entry| most.max(entry.abs()));
            let parts = (range.width() * steepest - 1e-6).ceil().max(1.0) as u64;
            // Neighbours compute their common end alike, so no start falls between them.
            let end = |part: u64| match part == parts {
                true => range.hi,
                false => range
                    .hi
                    .min(range.lo + range.width() * (part as f64 / parts as f64)),
            };
            let part = index % parts;
            (index, is_last) = (index / parts, is_last && part + 1 == parts);
            Interval::new(end(part), end(part + 1))
        };
        let small = start.iter().enumerate().map(part).collect();
        self.next_start = match is_last {
            true => (self.next_start.0 + 1, 0),
            false => (self.next_start.0, self.next_start.1 + 1),
        };
        Some(small)
    }
}

/// Adds cells to a set, and returns those that are new to it.
fn mark(marks: &mut Marks, key: u64, bits: u64) -> u64 {
    let marked = marks.entry(key).or_default();
    bits & !std::mem::replace(marked, *marked | bits)
}
