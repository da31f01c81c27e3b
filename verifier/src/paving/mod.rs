//! Search for a paving to which every run returns. A failed one shows nothing, and the next is finer.
//!
//! There are two ladders. With few variables, a grid on the tree's own axes has a tight box in each cell, moved one period
//! at a time; that suits disturbances, which no cut shrinks. With many, there is about one box for each leaf (`hulls`),
//! followed as a zonotope for as long as the policy does one thing with it; that suits systems that settle.

mod axes;
mod run;
mod walls;

use soundwood_kernel::Failure;
use soundwood_kernel::arithmetic::matrix;
use soundwood_kernel::rules::paving::Leap;

use axes::Coordinates;
pub use run::Record;
use run::Setup;
use run::{Frame, Growth};

use crate::certificate::Derivation;
use crate::linear::Lineariser;
use crate::settling::settled;
use crate::strategy::{Context, Finding, Obstacle, Stop, Strategy};
use crate::{Meter, Reason};

/// A grid in more variables has too many cells; with fewer than the second, it does better than one box a leaf.
const MOST_FOR_GRID: usize = 8;
const FEWEST_FOR_HULLS: usize = 5;

/// A grid is not tried if it would have more cells than this across the surveyed runs, or than this along one axis.
const MAX_CELLS: f64 = 2e8;
const MAX_COUNT: f64 = 1e4;

/// How many times the surveyed runs' extent a grid reaches; and boxes with no grid, which the survey does not size.
const GRID_LIMIT: f64 = 64.0;
const FREE_LIMIT: f64 = 1e4;

/// Axes that got further have at most this many times the work of others.
const MAX_FAVOUR: u64 = 3;

/// A shared box that must grow does so by this share of a cell more.
const WIDENING: f64 = 1.0 / 64.0;

/// An unknown constant has one cell for so many of another axis.
const FROZEN_COARSENESS: f64 = 5.0;

/// With this many times the cells that the surveyed runs span, the boxes have left the region that runs visit.
const ESCAPE: f64 = 200.0;

/// For each turn of `hulls`, the periods after `after` in which the starts may settle before boxes are shared.
const WAITS: [u64; 6] = [0, 16, 64, 256, 1024, 4096];

/// Shared boxes that have been followed this often, each on average, are growing for good. Each turn of `hulls` doubles it.
const PATIENCE: u64 = 250;

/// In the first turn of `hulls`, the longest leap and the widening. Each turn doubles the one and thirds the other.
const FIRST_LEAP: u64 = 128;
const FIRST_WIDENING: f64 = 0.005;

/// `hulls` cuts at most this many of the variables that the tree reads.
const HULL_AXES: usize = 2;

/// Into how many spans an integration step may be cut.
const SPANS: u32 = 100;

/// The work of setting a paving up.
const SETUP_WORK: u64 = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ladder {
    Grid,
    Hulls,
}

/// One choice of axes, and how far up its ladder the search is.
struct Climb<'a> {
    coordinates: Coordinates,
    frame: Frame,
    turn: usize,
    current: Option<Growth<'a>>,
    spent: u64,
    /// The period in which its last paving failed.
    reached: u64,
}

pub struct Pavings<'a> {
    context: &'a Context<'a>,
    ladder: Ladder,
    /// They race. `None` before the first turn.
    climbs: Option<Vec<Climb<'a>>>,
    obstacle: Option<Obstacle>,
}

/// The cells along each axis in a turn: 1, 2, 3, 4, 6, 8, 12 and so on.
fn count(turn: usize) -> f64 {
    match turn {
        0 => 1.0,
        _ => (2 + (turn - 1) % 2) as f64 * 2f64.powi((turn as i32 - 1) / 2),
    }
}

impl<'a> Pavings<'a> {
    pub fn new(context: &'a Context<'a>, ladder: Ladder) -> Option<Self> {
        let problem = context.problem;
        let fits = match ladder {
            Ladder::Grid => problem.carried <= MOST_FOR_GRID && Lineariser::fits(problem),
            Ladder::Hulls => problem.carried >= FEWEST_FOR_HULLS && problem.variables.len() < 255,
        };
        fits.then_some(Self {
            context,
            ladder,
            climbs: None,
            obstacle: None,
        })
    }

    fn climbs(&self, meter: &Meter) -> Vec<Climb<'a>> {
        let (problem, context) = (self.context.problem, self.context);
        let choices = match self.ladder {
            Ladder::Grid => axes::choices(problem, context.thorough_survey(), meter),
            Ladder::Hulls => Vec::from_iter(axes::scaled(
                problem,
                &matrix::identity(problem.carried),
                &context.survey,
            )),
        };
        let climb = |coordinates: Coordinates| {
            let frame = Frame::new(
                &coordinates.origin,
                &coordinates.forward,
                if self.ladder == Ladder::Grid {
                    GRID_LIMIT
                } else {
                    FREE_LIMIT
                },
            )?;
            Some(Climb {
                coordinates,
                frame,
                turn: 0,
                current: None,
                spent: 0,
                reached: 0,
            })
        };
        choices.into_iter().filter_map(climb).collect()
    }
}

/// A grid with `count` cells across the surveyed runs; `None` if that is too many.
fn grid(
    context: &Context,
    Coordinates {
        origin,
        forward,
        aspects,
    }: Coordinates,
    count: f64,
) -> Option<Setup> {
    let problem = context.problem;
    let cells = |axis: usize| match problem.is_frozen(axis) {
        true => (count * aspects[axis] / FROZEN_COARSENESS).ceil(),
        false => count * aspects[axis],
    };
    let widths: Vec<f64> = (0..problem.carried).map(|axis| 1.0 / cells(axis)).collect();
    let walls = |axis: usize| match problem.is_frozen(axis) {
        true => walls::even(cells(axis)),
        false => walls::graded(cells(axis), GRID_LIMIT),
    };
    (count <= MAX_COUNT && widths.iter().product::<f64>() * MAX_CELLS >= 1.0).then(|| Setup {
        scales: context.survey.scales.clone(),
        origin,
        forward,
        limit: GRID_LIMIT,
        grid: (0..problem.carried).map(walls).collect(),
        widths,
        settled: settled(problem),
        widening: WIDENING,
        linearises: true,
        has_parameters: true,
        leap: Leap {
            periods: 1,
            joins_actions: false,
            spans: SPANS,
        },
    })
}

/// Under a policy, each wait is tried with and without the join of the actions. An oscillation survives the join better
/// than a landing in every period. `None` after the last.
fn hulls(
    context: &Context,
    Coordinates {
        origin, forward, ..
    }: Coordinates,
    turn: usize,
) -> Option<Setup> {
    let problem = context.problem;
    let kinds = 1 + usize::from(problem.policy.has_tests());
    let (turn, joins_actions) = (turn / kinds, turn % kinds == 1);
    let waited = problem.monitor.after.saturating_add(*WAITS.get(turn)?);
    let stage = problem.stage_from(0);
    let read = stage
        .features()
        .outputs
        .iter()
        .filter(|&&slot| slot < problem.carried && turn > 0 && kinds > 1 && !joins_actions);
    let (cut, mut grid) = (
        Vec::from_iter(read.take(HULL_AXES)),
        vec![Vec::new(); problem.carried],
    );
    let cells = 2f64.powf((turn + 1) as f64 / cut.len() as f64);
    cut.iter()
        .for_each(|&&variable| grid[variable] = walls::graded(cells, FREE_LIMIT));
    Some(Setup {
        scales: context.survey.scales.clone(),
        origin,
        forward,
        limit: FREE_LIMIT,
        grid,
        widths: vec![1.0; problem.carried],
        // Shared boxes do not know the period, so they cannot tell whether a goal is met in time.
        settled: if problem.monitor.conditions.goal.is_some() || waited >= problem.end() {
            u64::MAX
        } else {
            waited
        },
        widening: FIRST_WIDENING / 3f64.powi(turn as i32),
        linearises: false,
        has_parameters: false,
        leap: Leap {
            periods: FIRST_LEAP << turn,
            joins_actions,
            spans: SPANS,
        },
    })
}

impl Climb<'_> {
    /// Whether the boxes are growing for good.
    fn has_escaped(&self, growth: &Growth, ladder: Ladder) -> bool {
        let shared = growth.proof.boxes().1 as u64;
        match ladder {
            Ladder::Grid => {
                growth.followed > PATIENCE * shared
                    || shared as f64 * growth.setup.widths.iter().product::<f64>()
                        > ESCAPE * 2f64.powi(growth.setup.widths.len() as i32)
            }
            Ladder::Hulls => growth.followed > (PATIENCE << (self.turn / 2)) * shared,
        }
    }
}

impl Strategy for Pavings<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (context, until) = (self.context, meter.work() + work);
        let mut climbs = self.climbs.take().unwrap_or_else(|| self.climbs(meter));
        while meter.work() < until {
            // Axes get more of the work the further their last paving got.
            let furthest = climbs.iter().map(|climb| climb.reached).max().unwrap_or(0);
            let due = |index: &usize| {
                let Climb { spent, reached, .. } = climbs[*index];
                (spent << index) * ((1 + furthest) / (1 + reached)).min(MAX_FAVOUR)
            };
            let Some(next) = (0..climbs.len()).min_by_key(due) else {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            };
            let (climb, before) = (&mut climbs[next], meter.work());
            if let Some(mut growth) = climb.current.take() {
                let failure = match growth.batch(meter) {
                    Ok(true) if climb.has_escaped(&growth, self.ladder) => Some(Failure::Coarse),
                    Ok(true) => None,
                    Ok(false) => match growth.proof.conclude() {
                        Some(lemma) => {
                            let record = context
                                .certifies
                                .then(|| Derivation::Paving(growth.record()));
                            return Ok(Finding::Proved(lemma, growth.canvas, record));
                        }
                        None => Some(Failure::Misapplied),
                    },
                    Err(Stop::Rule(failure)) => Some(failure),
                    Err(Stop::Limit(reason)) => return Err(reason),
                };
                match failure {
                    Some(failure) => {
                        climb.reached = growth.proof.period();
                        self.obstacle = Some(Obstacle::in_box(
                            failure,
                            growth.proof.period(),
                            &growth.proof.visited(),
                            &context.survey.scales,
                        ))
                    }
                    None => climb.current = Some(growth),
                }
            } else {
                let setup = match self.ladder {
                    Ladder::Grid => grid(context, climb.coordinates.clone(), count(climb.turn)),
                    Ladder::Hulls => hulls(context, climb.coordinates.clone(), climb.turn),
                };
                let Some(setup) = setup else {
                    climbs.remove(next);
                    continue;
                };
                climb.current = Growth::new(
                    context.problem,
                    setup,
                    &climb.frame,
                    context.canvas.blank(),
                    meter,
                )
                .ok();
                climb.turn += 1;
                let boxes = climb
                    .current
                    .as_ref()
                    .map_or(0, |growth| growth.proof.boxes().0);
                meter.spend(SETUP_WORK + context.problem.starts.len() as u64 + boxes / 3)?;
            }
            climb.spent += meter.work() - before;
        }
        self.climbs = Some(climbs);
        Ok(Finding::Pending)
    }

    fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle
    }
}
