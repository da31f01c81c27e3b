//! Follows every run from some cells for a few periods, in affine pieces.

mod advance;
mod decide;

use std::array::from_fn;
use std::collections::BTreeMap;
use std::sync::Arc;

use multiversion::multiversion;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use soundwood_envs::Action;

use super::grid::{Lattice, Marks};
use super::touch::{Footprint, Plane, Shape};
use super::{Attempt, Root};
use crate::arithmetic::{Affine, Ball, Basis, Interval, Linear, Polytope};
use crate::picture::Canvas;
use crate::problem::{Problem, Stage, Stages};
use crate::step::{Failure, Flow, SafeBox, Stepper, Tile, TileStore, Tiles};

/// Once a cell has taken this many steps, its pieces go back onto the grid at once, which caps its work.
const MAX_STEPS: u64 = 5_000;

/// A piece whose bounding box has more cells than this has outgrown the grid.
const MAX_SPAN: f64 = 1e6;

/// What exploring some cells has brought.
pub struct Report {
    /// The cells on which pieces landed, by the period in which they did.
    pub landed: BTreeMap<u64, Marks>,
    pub bounds: Vec<Interval>,
    /// The latest period in which a piece met the goal.
    pub steps: u64,
    /// In nanoseconds.
    pub effort: u64,
    pub canvas: Canvas,
    pub failed: bool,
}

/// One thread's working memory for one attempt. Nothing in it affects a result.
pub trait Explore: Send {
    fn explore(&mut self, problem: &Problem, attempt: &Attempt, root: &Root) -> Report;
}

pub fn explorer(
    problem: &Problem,
    attempt: &Attempt,
    scales: &[f64],
    store: &TileStore,
) -> Box<dyn Explore> {
    match problem.carried {
        1 => Box::new(Explorer::<1>::new(problem, attempt, scales, store)),
        2 => Box::new(Explorer::<2>::new(problem, attempt, scales, store)),
        3 => Box::new(Explorer::<3>::new(problem, attempt, scales, store)),
        4 => Box::new(Explorer::<4>::new(problem, attempt, scales, store)),
        5 => Box::new(Explorer::<5>::new(problem, attempt, scales, store)),
        _ => Box::new(Explorer::<6>::new(problem, attempt, scales, store)),
    }
}

struct Piece<const N: usize> {
    shape: Box<Shape<N>>,
    state: Affine<N>,
    hull: [Interval; N],
    /// The node of the tree from which this period's decision goes on.
    node: usize,
    period: u64,
}

/// A tile of the dynamics, at a size that the compiler knows.
struct Move<const N: usize> {
    domain: [Interval; N],
    map: Linear<N>,
    bows: [Interval; N],
}

struct Explorer<const N: usize> {
    lattice: Lattice<N>,
    tiles: Tiles,
    floors: [f64; N],
    /// By stage, action and a hash of the tile.
    moves: FxHashMap<(u64, Action, u64), Move<N>>,
    stages: Stages,
    /// The variable that each feature is, if they all are variables.
    plain_features: Option<Vec<usize>>,
    safe: SafeBox,
    integrator: (Stepper, Flow),
    cube: Polytope,
    stack: Vec<Piece<N>>,
    spare: Vec<Box<Shape<N>>>,
    planes: Vec<Plane<N>>,
    values: Vec<Interval>,
}

impl<const N: usize> Explore for Explorer<N> {
    fn explore(&mut self, problem: &Problem, attempt: &Attempt, root: &Root) -> Report {
        let mut report = Report {
            landed: BTreeMap::new(),
            bounds: vec![Interval::EMPTY; N],
            steps: 0,
            effort: 0,
            canvas: attempt.canvas.blank(),
            failed: false,
        };
        let states: Vec<Affine<N>> = match *root {
            Root::Block(key, bits) => (0..64)
                .filter(|bit| bits >> bit & 1 == 1)
                .map(|bit| self.lattice.cell(key, bit))
                .collect(),
            Root::Starts(ref boxes) => {
                let state = |ranges: &Vec<Interval>| {
                    let balls: [Ball; N] = from_fn(|i| ranges[i].into());
                    Affine::of_box(balls.map(|ball| ball.middle), balls.map(|ball| ball.radius))
                };
                boxes.iter().map(state).collect()
            }
        };
        let starts = if let Root::Starts(boxes) = root {
            &boxes[..]
        } else {
            &[]
        };
        report.failed = states.iter().enumerate().any(|(i, state)| {
            follow(self, problem, attempt, state, starts.get(i), &mut report).is_err()
        });
        self.spare
            .extend(self.stack.drain(..).map(|piece| piece.shape));
        report
    }
}

/// Follows every run from `state`. A box of starts is given as `start` too, and is checked at time 0.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn follow<const N: usize>(
    explorer: &mut Explorer<N>,
    problem: &Problem,
    attempt: &Attempt,
    state: &Affine<N>,
    start: Option<&Vec<Interval>>,
    report: &mut Report,
) -> Result<(), Failure> {
    let mut shape = explorer.spare.pop().unwrap_or_default();
    shape.polytope.copy_from(&explorer.cube);
    shape.normals.clear();
    let hull = from_fn(|i| start.map_or_else(|| state.range(i, &shape.polytope), |start| start[i]));
    let mut piece = Piece {
        shape,
        state: *state,
        hull,
        node: 0,
        period: attempt.period,
    };
    let mut goes_on = start.is_none() || explorer.arrive(problem, attempt, &piece, report)?;
    let mut steps = 0;
    loop {
        while goes_on {
            let stage = explorer.stages.of(problem, attempt, piece.period);
            let Some(action) = explorer.decide(problem, &stage, &mut piece, report)? else {
                break;
            };
            explorer.step(problem, attempt, &stage, action, &mut piece, report)?;
            steps += 1;
            goes_on = explorer.arrive(problem, attempt, &piece, report)?
                && explorer.land(attempt, &piece, steps, report)?;
        }
        let Some(next) = explorer.stack.pop() else {
            explorer.spare.push(piece.shape);
            return Ok(());
        };
        explorer
            .spare
            .push(std::mem::replace(&mut piece, next).shape);
        goes_on = true;
    }
}

/// A stage that is borrowed where that is possible, since counting references costs threads dearly.
enum Staged<'a> {
    Shared(&'a Stage),
    Own(Arc<Stage>),
}

impl std::ops::Deref for Staged<'_> {
    type Target = Stage;

    #[inline(always)]
    fn deref(&self) -> &Stage {
        match self {
            Self::Shared(stage) => stage,
            Self::Own(stage) => stage,
        }
    }
}

impl Stages {
    #[inline(always)]
    fn of<'a>(&mut self, problem: &Problem, attempt: &'a Attempt, period: u64) -> Staged<'a> {
        match period < attempt.settled && problem.is_time_varying() {
            true => Staged::Own(self.at(problem, period)),
            false => Staged::Shared(&attempt.late_stage),
        }
    }
}

impl<const N: usize> Explorer<N> {
    fn new(problem: &Problem, attempt: &Attempt, scales: &[f64], store: &TileStore) -> Self {
        let degree = 1 + usize::from(attempt.nonlinear.contains(&true));
        let mut tiles = Tiles::new(problem, scales, degree).expect("a grid has few variables");
        tiles.store = store.clone();
        for (variable, radius) in attempt
            .grid
            .radii()
            .enumerate()
            .filter(|&(variable, _)| attempt.nonlinear[variable])
        {
            // Smaller tiles would be many more, for an error that is already far below a cell.
            tiles.floors[variable] = 2.0 * radius;
        }
        let features = &attempt.late_stage.features;
        let times = |share: f64| scales.iter().map(|scale| share * scale).collect();
        let basis = Basis::new(0, 1, scales.len(), false).expect("the tiles' basis is larger");
        Self {
            lattice: Lattice::new(&attempt.grid),
            floors: from_fn(|variable| tiles.floors[variable]),
            tiles,
            moves: FxHashMap::default(),
            stages: Stages::default(),
            plain_features: (!problem.is_time_varying()
                && features.outputs.iter().all(|&slot| slot < N))
            .then(|| features.outputs.clone()),
            safe: SafeBox::default(),
            integrator: (
                Stepper::new(basis, times(1e-12)),
                Flow::new(times(1e-9), 1.0 / 16.0),
            ),
            cube: Polytope::cube(N),
            stack: Vec::new(),
            spare: Vec::new(),
            planes: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Checks the conditions at a control instant. Returns whether the piece must go on.
    #[inline(always)]
    fn arrive(
        &mut self,
        problem: &Problem,
        attempt: &Attempt,
        piece: &Piece<N>,
        report: &mut Report,
    ) -> Result<bool, Failure> {
        let stage = self.stages.of(problem, attempt, piece.period);
        let is_finite = piece
            .hull
            .iter()
            .all(|&range| Interval::around_zero(1e100).contains(range));
        if !is_finite
            || (piece.period >= problem.property.after
                && !self.safe.holds(&stage, &piece.hull, &problem.passing))
        {
            return Err(Failure::Coarse);
        }
        report.visit(problem, attempt, piece.period, 0, &piece.hull);
        let last = piece.period == problem.end();
        let Some(condition) = stage.conditions.goal.as_ref().or(stage
            .conditions
            .at_end
            .as_ref()
            .filter(|_| last))
        else {
            return Ok(!last);
        };
        let variables: SmallVec<[Interval; 8]> =
            piece.hull.iter().chain(&problem.fresh).copied().collect();
        report.effort += 10 * condition.slots() as u64;
        match (condition.truth(&variables, &mut self.values), last) {
            (Some(true), _) => {
                report.steps = report.steps.max(piece.period);
                Ok(false)
            }
            (None, _) if !condition.is_defined(&variables, &mut self.values) => {
                Err(Failure::Undefined)
            }
            (_, true) => Err(Failure::Coarse),
            (_, false) => Ok(true),
        }
    }

    /// Drops the piece if it is in marked cells, or marks its cells if it has gone far enough. Returns whether it goes on.
    #[inline(always)]
    fn land(
        &mut self,
        attempt: &Attempt,
        piece: &Piece<N>,
        steps: u64,
        report: &mut Report,
    ) -> Result<bool, Failure> {
        let mut footprint =
            Footprint::new(&self.lattice, &piece.shape, &piece.state, &mut self.planes);
        let marks = (piece.period >= attempt.settled).then_some(&attempt.marks);
        let goes_on =
            if piece.period >= attempt.landing || steps > MAX_STEPS || footprint.is_blurred() {
                let (first, last) = footprint.span().ok_or(Failure::Coarse)?;
                let cells: f64 = (0..N)
                    .map(|axis| f64::from(last[axis] - first[axis] + 1))
                    .product();
                (cells <= MAX_SPAN).then_some(()).ok_or(Failure::Coarse)?;
                // With no horizon, it no longer matters when a cell was reached.
                let period = if marks.is_some() && attempt.is_forever {
                    attempt.landing
                } else {
                    piece.period
                };
                footprint.mark(
                    (first, last),
                    marks,
                    report.landed.entry(period).or_default(),
                );
                false
            } else {
                marks.is_none_or(
                    #[inline(always)]
                    |marks| !footprint.is_within(marks),
                )
            };
        report.effort += footprint.effort;
        Ok(goes_on)
    }
}

impl Report {
    /// Notes that runs are in `tube` for `length` periods from `period`, and maybe again at any later time.
    #[inline(always)]
    fn visit<const N: usize>(
        &mut self,
        problem: &Problem,
        attempt: &Attempt,
        period: u64,
        length: u64,
        tube: &[Interval; N],
    ) {
        if period >= problem.property.after {
            self.bounds[..N]
                .iter_mut()
                .zip(tube)
                .for_each(|(bounds, range)| *bounds = bounds.hull(*range));
        }
        match period >= attempt.settled {
            true => self.canvas.add(attempt.settled, problem.end(), tube),
            false => self.canvas.add(period, period + length, tube),
        }
    }
}

/// The function whose output i is the tile's output `output(i)`.
fn linear<const N: usize>(tile: &Tile, output: impl Fn(usize) -> usize) -> Linear<N> {
    Linear {
        origin: from_fn(|j| tile.centre[j]),
        values: from_fn(|i| tile.values[output(i)]),
        columns: from_fn(|j| from_fn(|i| tile.slopes[output(i) * N + j])),
        errors: from_fn(|i| tile.errors[output(i)]),
    }
}
