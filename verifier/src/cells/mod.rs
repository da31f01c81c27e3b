//! Unbounded horizons, and long chattering ones: a set of grid cells to which every run returns.
//!
//! Every run from a marked cell is followed, and checked, until it is in marked cells again, at least one period
//! later; a piece that is not back after a few periods has its cells marked too. If no marked cell is left unexplored,
//! every run is safe for ever. With a horizon, cells are explored in the order of time, so a marked cell has at least as
//! long to go as any piece that is dropped in it. Wherever the period matters (before `after`, with a goal, or while the
//! equations change) nothing is dropped, and the grid only merges pieces.
//!
//! A failed attempt shows nothing. The next one has a finer grid.

mod axes;
mod explore;
mod grid;
mod touch;

use std::collections::BTreeMap;
use std::sync::Arc;

use soundwood_envs::Action;

pub use axes::grid_axes;

use explore::Explore;
use grid::{Grid, MAX_VARIABLES, Marks};

use crate::arithmetic::Interval;
use crate::picture::Canvas;
use crate::problem::{Problem, Stage};
use crate::refute::Survey;
use crate::schedule::{Context, Finding, Pool, Strategy};
use crate::step::TileStore;
use crate::{Meter, Method, Reason, matrix};

/// Blocks of cells are explored this many at a time, whatever the number of threads, against the same marks.
const BATCH: usize = 64;

/// An attempt is not made if its grid would have more cells than this across the surveyed runs.
const MAX_CELLS: f64 = 3e8;

/// Nor if it would have more than this along one axis.
const MAX_COUNT: f64 = 3e4;

/// What one task explores.
enum Root {
    /// Small boxes of starts.
    Starts(Vec<Vec<Interval>>),
    /// A block's key, and some of its cells.
    Block(u64, u64),
}

struct Attempt {
    grid: Grid,
    /// For each variable, whether a tile must be narrow in it.
    nonlinear: Vec<bool>,
    is_forever: bool,
    /// From this period on, the claim and `late_stage` are the same in every period, so pieces may be dropped.
    settled: u64,
    late_stage: Arc<Stage>,
    /// The cells that are explored, or will be, from some period between `settled` and `period`.
    marks: Marks,
    /// The period in which the cells now being explored were reached.
    period: u64,
    /// The period in which their pieces go back onto the grid.
    landing: u64,
    /// How many periods pieces are followed for.
    leap: u64,
    canvas: Canvas,
}

/// An attempt's work that is still to do, and what it has found.
struct Progress {
    /// The next small box of starts: its box, and its index there.
    next_start: (usize, u64),
    blocks: Vec<(u64, u64)>,
    later: BTreeMap<u64, Marks>,
    cells: u64,
    /// An attempt with more cells than this has left the region that runs visit.
    most_cells: f64,
    steps: u64,
    bounds: Vec<Interval>,
    explorers: Pool<Box<dyn Explore>>,
}

pub struct Cells<'a> {
    context: &'a Context<'a>,
    /// Each choice of axes, with the surveyed runs' extent along them.
    frames: Vec<(Vec<f64>, Vec<Interval>)>,
    attempts: usize,
    /// Outlives the attempts, since many of their tiles are the same.
    tiles: TileStore,
    current: Option<(Attempt, Progress)>,
}

impl<'a> Cells<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        let fits = problem.carried <= MAX_VARIABLES && problem.variables.len() <= 100;
        fits.then(|| Self {
            context,
            frames: Vec::new(),
            attempts: 0,
            tiles: TileStore::default(),
            current: None,
        })
    }

    /// The next attempt; `None` if there is none left.
    fn begin(&mut self) -> Option<(Attempt, Progress)> {
        let Context {
            problem,
            survey,
            canvas,
        } = self.context;
        if self.frames.is_empty() {
            let survey = &Survey::new(problem, 1 << (problem.carried + 1).min(5), 1000);
            let choices = axes::canonical(problem, survey)
                .into_iter()
                .chain([matrix::identity(problem.carried)]);
            self.frames = choices
                .map(|axes| (axes.clone(), axes::extents(&axes, problem, survey)))
                .collect();
        }
        let moving = (0..problem.carried)
            .filter(|&variable| !problem.is_frozen(variable))
            .count()
            .max(1) as f64;
        let (grid, count, turn) = loop {
            let turn = self.attempts;
            self.attempts += 1;
            // With few variables a fine grid is cheap, and one too coarse wastes more. Waiting for `after` needs a finer one.
            let first = if moving <= 2.0 && problem.property.after > 0 {
                80.0
            } else {
                20.0
            };
            // Each grid has about three times the cells of the one before.
            let count = first * 3f64.powf(turn as f64 / moving);
            if count > MAX_COUNT || count.powf(moving) > MAX_CELLS {
                return None;
            }
            // Where both are to be had, canonical axes are the better bet, but not a sure one.
            let (axes, extents) = &self.frames[if turn % 5 == 4 && moving < 4.0 {
                self.frames.len() - 1
            } else {
                0
            }];
            if let Some(grid) = Grid::new(problem, axes, extents, &survey.scales, count) {
                break (grid, count, turn);
            }
        };
        // Each landing costs a cell's width, and each period under a chattering policy multiplies the pieces.
        let leap = match (problem.rules.has_tests(), moving > 2.0) {
            (false, _) => [64, 16, 256][turn % 3],
            (true, true) => 20,
            (true, false) => [12, 24, 12, 48][turn % 4],
        };

        let after = problem.property.after;
        let settled = match (
            problem.conditions.goal.or(problem.conditions.at_end),
            problem.is_time_varying(),
        ) {
            (Some(_), _) => u64::MAX,
            (None, false) => after,
            (None, true) => {
                let waits = [0, 4, 16, 64, 256, 1024].map(|wait| after.saturating_add(wait));
                let never = if problem.is_forever() {
                    after
                } else {
                    u64::MAX
                };
                waits
                    .into_iter()
                    .find(|&period| problem.stage_from(period).is_sharp())
                    .unwrap_or(never)
            }
        };
        let late_stage = problem.stage_from(settled);
        let mut nonlinear = late_stage.features.nonlinear_variables();
        for action in (0..problem.system.spec.actions.len().max(1)).map(Action::at) {
            let variables = late_stage.dynamics(problem, action).nonlinear_variables();
            nonlinear
                .iter_mut()
                .zip(variables)
                .for_each(|(nonlinear, here)| *nonlinear |= here);
        }
        let mut attempt = Attempt {
            grid,
            nonlinear,
            is_forever: problem.is_forever(),
            settled,
            late_stage,
            marks: Marks::default(),
            period: 0,
            landing: 0,
            leap,
            canvas: canvas.blank(),
        };
        attempt.go_to(0);
        let progress = Progress {
            next_start: (0, 0),
            blocks: Vec::new(),
            later: BTreeMap::new(),
            cells: 0,
            most_cells: 100.0
                * count.powf(moving)
                * (count / 16.0)
                    .ceil()
                    .powf(problem.carried as f64 - moving)
                    .max(1.0),
            steps: 0,
            bounds: vec![Interval::EMPTY; problem.carried],
            explorers: Pool::default(),
        };
        Some((attempt, progress))
    }
}

impl Attempt {
    fn go_to(&mut self, period: u64) {
        // Landings fall on the same periods for all pieces, so that they merge.
        let next = (period / self.leap + 1) * self.leap;
        (self.period, self.landing) = (
            period,
            if period < self.settled {
                next.min(self.settled)
            } else {
                period + self.leap
            },
        );
    }

    /// A box of starts is cut into boxes of about a cell's size. Returns the one with this index, if there are so many.
    fn small_box(&self, start: &[Interval], mut index: u64) -> Option<Vec<Interval>> {
        let part = |(variable, range): (usize, &Interval)| {
            let steepest = self
                .grid
                .forward
                .iter()
                .skip(variable)
                .step_by(start.len())
                .fold(0.0, |most: f64, entry| most.max(entry.abs()));
            let parts = (range.width() * steepest - 1e-6).ceil().max(1.0) as u64;
            // Neighbours compute their common end alike, so no start falls between them.
            let end = |part: u64| {
                if part == parts {
                    range.hi
                } else {
                    range
                        .hi
                        .min(range.lo + range.width() * (part as f64 / parts as f64))
                }
            };
            let part = index % parts;
            index /= parts;
            Interval::new(end(part), end(part + 1))
        };
        let small = start.iter().enumerate().map(part).collect();
        (index == 0).then_some(small)
    }
}

impl Progress {
    /// The next tasks; none once everything has been explored.
    fn batch(&mut self, problem: &Problem, attempt: &mut Attempt) -> Vec<Root> {
        let mut boxes = Vec::new();
        // A hopeless attempt mostly fails on its first box.
        let most = if self.next_start == (0, 0) {
            1
        } else {
            8 * BATCH
        };
        while boxes.len() < most
            && let Some(start) = problem.starts.get(self.next_start.0)
        {
            let small = attempt.small_box(start, self.next_start.1);
            self.next_start = if small.is_some() {
                (self.next_start.0, self.next_start.1 + 1)
            } else {
                (self.next_start.0 + 1, 0)
            };
            boxes.extend(small);
        }
        if !boxes.is_empty() {
            return boxes
                .chunks(8)
                .map(|boxes| Root::Starts(boxes.to_vec()))
                .collect();
        }
        while self.blocks.is_empty()
            && let Some((period, cells)) = self.later.pop_first()
        {
            attempt.go_to(period);
            self.blocks.extend(cells);
            if period >= attempt.settled && !attempt.is_forever {
                self.blocks
                    .iter_mut()
                    .for_each(|(key, bits)| *bits = mark(&mut attempt.marks, *key, *bits));
            }
            self.blocks.retain(|block| block.1 != 0);
            self.blocks.sort_unstable();
            self.cells += self
                .blocks
                .iter()
                .map(|block| u64::from(block.1.count_ones()))
                .sum::<u64>();
        }
        let rest = self.blocks.len().saturating_sub(BATCH);
        self.blocks
            .drain(rest..)
            .map(|(key, bits)| Root::Block(key, bits))
            .collect()
    }
}

/// Adds cells to a set, and returns those that are new to it.
fn mark(marks: &mut Marks, key: u64, bits: u64) -> u64 {
    let marked = marks.entry(key).or_default();
    bits & !std::mem::replace(marked, *marked | bits)
}

impl Strategy for Cells<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (problem, scales, until) = (
            self.context.problem,
            &self.context.survey.scales,
            meter.work() + work,
        );
        while meter.work() < until {
            let Some((mut attempt, mut progress)) = self.current.take().or_else(|| self.begin())
            else {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            };
            let roots = progress.batch(problem, &mut attempt);
            if roots.is_empty() {
                let Progress {
                    cells,
                    steps,
                    bounds,
                    ..
                } = progress;
                return Ok(Finding::Proved {
                    method: Method::Cells,
                    pieces: cells.max(1),
                    steps,
                    bounds,
                    canvas: attempt.canvas,
                });
            }
            let explorer = || explore::explorer(problem, &attempt, scales, &self.tiles);
            let reports = progress
                .explorers
                .map(roots, meter, explorer, |explorer, root| {
                    meter
                        .check()
                        .map(|()| explorer.explore(problem, &attempt, &root))
                });
            let (mut failed, mut effort) = (false, 0);
            for report in reports {
                let report = report?;
                (failed, effort, progress.steps) = (
                    failed | report.failed,
                    effort + report.effort,
                    progress.steps.max(report.steps),
                );
                progress
                    .bounds
                    .iter_mut()
                    .zip(report.bounds)
                    .for_each(|(all, bounds)| *all = all.hull(bounds));
                attempt.canvas.absorb(report.canvas);
                for (period, cells) in report.landed {
                    let later = progress.later.entry(period).or_default();
                    for (key, mut bits) in cells {
                        if period >= attempt.settled && attempt.is_forever {
                            bits = mark(&mut attempt.marks, key, bits);
                        }
                        mark(later, key, bits);
                    }
                }
            }
            meter.spend(10 + (effort + self.tiles.take_effort()) / 1000)?;
            let waiting =
                progress.later.values().map(Marks::len).sum::<usize>() + progress.blocks.len();
            meter.hold(32 * (attempt.marks.len() + waiting))?;
            let generations = 1 + attempt.period.min(attempt.settled) / attempt.leap;
            if !failed && progress.cells as f64 <= progress.most_cells * generations as f64 {
                self.current = Some((attempt, progress));
            } else {
                meter.spend(200)?;
            }
        }
        Ok(Finding::Pending)
    }
}
