//! Unbounded horizons, and long chattering ones: search for a grid on which every run returns to marked cells.
//!
//! A failed grid shows nothing. The next one is finer.

mod axes;
mod explore;

use soundwood_kernel::arithmetic::{Interval, dot, matrix};
use soundwood_kernel::rules::cells::MAX_VARIABLES;

pub use axes::{canonical_form, extents};
pub use explore::Record;
use explore::{Exploration, Setup};

use crate::certificate::Derivation;
use crate::linear::Store;
use crate::settling::settled;
use crate::strategy::{Context, Finding, Obstacle, Stop, Strategy};
use crate::{Meter, Reason};

/// A grid is not tried if it would have more cells than this across the surveyed runs, or than this along one axis.
const MAX_CELLS: f64 = 3e8;
const MAX_COUNT: f64 = 3e4;

/// The cells along each axis of the first grid. With few variables a fine grid is cheap, and waiting for `after` needs one.
pub const FIRST_COUNT: f64 = 20.0;
const FIRST_COUNT_WITH_WAIT: f64 = 80.0;

/// Each grid has this many times the cells of the one before.
const REFINEMENT: f64 = 3.0;

/// An unknown constant has one cell for so many of another axis.
const FROZEN_COARSENESS: f64 = 16.0;

/// With this many times the cells that the surveyed runs span, the marks have left the region that runs visit.
const ESCAPE: f64 = 100.0;

/// Where canonical axes are to be had they are the better bet, but not a sure one: one grid in so many has plain axes.
const PLAIN_TURNS: usize = 5;

/// The leaps that grids take in turn. Each landing costs a cell's width, so without a policy they are long; each period
/// under a chattering one multiplies the pieces, and more so in more variables.
const FREE_LEAPS: &[u64] = &[64, 16, 256];
const PLANAR_LEAPS: &[u64] = &[12, 24, 12, 48];
pub const SPATIAL_LEAP: u64 = 20;

/// Linearising under more disturbances than this takes too long.
const MAX_INPUTS: usize = 100;

/// In a plane, a finer grid joins the race once each other has had this much work, until there are so many.
const PATIENCE: u64 = 100_000;
const RIVALS: usize = 3;

/// The work of setting a grid up.
const SETUP_WORK: u64 = 200;

pub struct Cells<'a> {
    context: &'a Context<'a>,
    /// Each choice of axes, with the surveyed runs' extent along them.
    frames: Vec<(Vec<f64>, Vec<Interval>)>,
    turn: usize,
    /// Outlives the grids, since many of their linearisations are the same.
    store: Store,
    /// The grids that race, the coarsest first.
    grids: Vec<Grid<'a>>,
    obstacle: Option<Obstacle>,
}

struct Grid<'a> {
    exploration: Exploration<'a>,
    /// The most cells that it may have in one period.
    most_cells: f64,
    spent: u64,
}

impl<'a> Cells<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        (problem.carried <= MAX_VARIABLES && problem.variables.len() <= MAX_INPUTS).then(|| Self {
            context,
            frames: Vec::new(),
            turn: 0,
            store: Store::default(),
            grids: Vec::new(),
            obstacle: None,
        })
    }

    /// The next grid; `None` if there is none left.
    fn begin(&mut self, meter: &Meter) -> Option<Grid<'a>> {
        let (context, problem) = (self.context, self.context.problem);
        if self.frames.is_empty() {
            let survey = context.thorough_survey();
            let choices = axes::canonical(problem, survey, meter)
                .into_iter()
                .chain([matrix::identity(problem.carried)]);
            self.frames = choices
                .map(|axes| (axes.clone(), extents(&axes, problem, survey)))
                .collect();
        }
        let moving = (0..problem.carried)
            .filter(|&variable| !problem.is_frozen(variable))
            .count()
            .max(1) as f64;
        let first = if moving <= 2.0 && problem.monitor.after > 0 {
            FIRST_COUNT_WITH_WAIT
        } else {
            FIRST_COUNT
        };
        let leaps = match (problem.policy.has_tests(), moving > 2.0) {
            (false, _) => FREE_LEAPS,
            (true, true) => &[SPATIAL_LEAP],
            (true, false) => PLANAR_LEAPS,
        };
        loop {
            let turn = self.turn;
            self.turn += 1;
            let count = first * REFINEMENT.powf(turn as f64 / moving);
            if count > MAX_COUNT || count.powf(moving) > MAX_CELLS {
                return None;
            }
            let is_plain = (turn + 1).is_multiple_of(PLAIN_TURNS) && moving < 4.0;
            let (axes, extents) = &self.frames[if is_plain { self.frames.len() - 1 } else { 0 }];
            let Some(setup) = self.grid(axes, extents, count, leaps[turn % leaps.len()]) else {
                continue;
            };
            if let Some(exploration) =
                Exploration::new(problem, setup, &self.store, context.canvas.blank())
            {
                let frozen = (count / FROZEN_COARSENESS)
                    .ceil()
                    .powf(problem.carried as f64 - moving);
                return Some(Grid {
                    exploration,
                    most_cells: ESCAPE * count.powf(moving) * frozen.max(1.0),
                    spent: 0,
                });
            }
        }
    }

    /// About `count` cells across each of the `extents` along `axes`.
    fn grid(&self, axes: &[f64], extents: &[Interval], count: f64, leap: u64) -> Option<Setup> {
        let (problem, scales) = (self.context.problem, &self.context.survey.scales);
        let middles: Vec<f64> = extents.iter().map(|extent| extent.middle()).collect();
        let inverse = matrix::inverse(axes, problem.carried)?;
        let mut origin: Vec<f64> = inverse
            .chunks_exact(problem.carried)
            .map(|row| dot(row, &middles))
            .collect();
        let mut forward = Vec::new();
        for (variable, (axis, extent)) in
            axes.chunks_exact(problem.carried).zip(extents).enumerate()
        {
            let scale: f64 = axis
                .iter()
                .zip(scales)
                .map(|(entry, scale)| entry.abs() * scale)
                .sum();
            let mut width = extent.width().max(1e-3 * scale) / count;
            if problem.is_frozen(variable) {
                // Its axis is its own, and its cells tile its range with nothing to spare.
                let range = problem.start_range(variable);
                let cells = if range.width() > 1e-9 * scale {
                    (count / FROZEN_COARSENESS).ceil()
                } else {
                    1.0
                };
                width = range.width().max(1e-9 * scale) * (1.0 + 1e-9) / cells;
                origin[variable] = range.lo;
            }
            forward.extend(axis.iter().map(|entry| entry / width));
        }
        Some(Setup {
            scales: scales.clone(),
            origin,
            forward,
            settled: settled(problem),
            leap,
        })
    }
}

impl Strategy for Cells<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work;
        while meter.work() < until {
            // A coarse grid on which the runs never contract may take long to reach the period in which that matters.
            let is_slow = |grid: &Grid| {
                grid.spent > PATIENCE
                    && grid.exploration.proof.period() < self.context.problem.monitor.after
            };
            if self.grids.is_empty()
                || (self.context.problem.carried <= 2
                    && self.grids.len() < RIVALS
                    && self.grids.iter().all(is_slow))
            {
                let grid = self.begin(meter);
                self.grids.extend(grid);
            }
            let Some(next) = (0..self.grids.len()).min_by_key(|&at| self.grids[at].spent >> at)
            else {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            };
            let (
                Grid {
                    exploration,
                    most_cells,
                    spent,
                },
                before,
            ) = (&mut self.grids[next], meter.work());
            let outcome = exploration.batch(meter);
            *spent += meter.work() - before;
            let (proof, setup) = (&exploration.proof, &exploration.setup);
            let generations = 1 + proof.period().min(setup.settled) / setup.leap;
            let failure = match outcome {
                Ok(Some(lemma)) => {
                    let record = self
                        .context
                        .certifies
                        .then(|| Derivation::Cells(exploration.record()));
                    return Ok(Finding::Proved(
                        lemma,
                        self.grids.remove(next).exploration.canvas,
                        record,
                    ));
                }
                Ok(None) if proof.cells() as f64 <= *most_cells * generations as f64 => continue,
                Ok(None) => soundwood_kernel::Failure::Coarse,
                Err(Stop::Rule(failure)) => failure,
                Err(Stop::Limit(reason)) => return Err(reason),
            };
            self.obstacle = Some(Obstacle::in_box(
                failure,
                exploration.periods(),
                &proof.visited(),
                &setup.scales,
            ));
            self.grids.remove(next);
            meter.spend(SETUP_WORK)?;
        }
        Ok(Finding::Pending)
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle
    }
}
