//! Affine enclosures of a period's dynamics, computed once for each tile of a family of overlapping boxes.

use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use soundwood_envs::Action;

use super::{Failure, Flow, State, Stepper};
use crate::arithmetic::{Ball, Basis, Enclosure, Interval, MAX_DIMENSION, rounding, up};
use crate::problem::{Problem, Stage};
use crate::program::{Hull, Program};

/// Past this many tiles the cache starts again, which bounds its memory.
const MAX_TILES: usize = 1 << 17;

/// A tile that needs more strides than this in a period is too wide to be of use.
const MAX_STRIDES: usize = 200;

/// For every x in the tile, output i is within `errors[i]` of `values[i] + slopes[i] · (x - centre)`.
#[derive(Debug, Default)]
pub struct Tile {
    pub domain: Vec<Interval>,
    pub centre: Vec<f64>,
    pub values: Vec<f64>,
    /// A row for each output.
    pub slopes: Vec<f64>,
    pub errors: Vec<f64>,
    /// The same as `constant + Σ factor · x[variable]` for each output.
    pub sums: Vec<(Ball, Vec<(Ball, usize)>)>,
    /// During the period, each variable is within its `bow` of the range between its first and last value.
    pub bows: Vec<Interval>,
}

/// A stage, an action (none for the features), and each variable's radius and centre.
type Key = (u64, Option<Action>, SmallVec<[u64; 2 * MAX_DIMENSION]>);

type Known = FxHashMap<Key, Result<Arc<Tile>, Failure>>;

/// Tiles that threads share, so that each is computed once.
#[derive(Clone, Default)]
pub struct TileStore(Arc<Mutex<(Known, u64)>>);

impl TileStore {
    fn lock(&self) -> MutexGuard<'_, (Known, u64)> {
        self.0
            .lock()
            .expect("no thread panics while it holds the tiles")
    }

    /// The nanoseconds that the tiles since the last call took, each counted once however many threads computed it.
    pub fn take_effort(&self) -> u64 {
        std::mem::take(&mut self.lock().1)
    }

    fn insert(&self, key: Key, tile: Result<Arc<Tile>, Failure>, effort: u64) {
        let (known, total) = &mut *self.lock();
        if known.len() >= MAX_TILES {
            known.clear();
        }
        *total += if known.insert(key, tile).is_none() {
            effort
        } else {
            0
        };
    }
}

pub struct Tiles {
    stepper: Stepper,
    flow: Flow,
    /// The radius below which a smaller tile gains nothing.
    pub floors: Vec<f64>,
    known: Known,
    pub store: TileStore,
}

/// The radius and centre of a tile that contains `range`. Radii are 1 or 1.5 times a power of two.
#[inline(always)]
pub fn covering(range: Interval, floor: f64) -> Ball {
    /// Adding and subtracting this rounds to a whole number.
    const SHIFT: f64 = (3u64 << 51) as f64;
    const HALF_OCTAVE: u64 = 1 << 51;
    // The centre moves by at most a sixth of the radius. The last term keeps its rounding far below that.
    let needed = (0.61 * range.width())
        .max(floor)
        .max(1e-9 * range.magnitude());
    let radius = f64::from_bits((needed.to_bits() + HALF_OCTAVE - 1) & !(HALF_OCTAVE - 1));
    let spacing = radius * (1.0 / 3.0);
    Ball::new((range.middle() / spacing + SHIFT - SHIFT) * spacing, radius)
}

impl Tiles {
    /// `None` if there are too many variables. `scales` has each variable's typical size.
    pub fn new(problem: &Problem, scales: &[f64], degree: usize) -> Option<Self> {
        (problem.carried <= MAX_DIMENSION).then_some(())?;
        let basis = Basis::new(problem.carried, degree, problem.variables.len(), false)?;
        let times = |share: f64| scales.iter().map(|scale| share * scale).collect();
        Some(Self {
            stepper: Stepper::new(basis, times(1e-12)),
            flow: Flow::new(times(if degree == 1 { 1e-14 } else { 1e-6 }), 1.0 / 16.0),
            floors: times(4.0),
            known: Known::default(),
            store: TileStore::default(),
        })
    }

    /// A tile that contains the box `carried`: of the dynamics under `action` or, without one, of the features.
    pub fn tile(
        &mut self,
        problem: &Problem,
        stage: &Stage,
        action: Option<Action>,
        carried: &[Interval],
    ) -> Result<&Arc<Tile>, Failure> {
        let spans = carried
            .iter()
            .zip(&self.floors)
            .map(|(&range, &floor)| covering(range, floor));
        let spans: SmallVec<[Ball; MAX_DIMENSION]> = spans.collect();
        let key = (
            stage.id,
            action,
            spans
                .iter()
                .flat_map(|span| [span.middle.to_bits(), span.radius.to_bits()])
                .collect(),
        );
        if self.known.len() >= MAX_TILES {
            self.known.clear();
        }
        let tile = self.known.entry(key).or_insert_with_key(|key| {
            if let Some(tile) = self.store.lock().0.get(key) {
                return tile.clone();
            }
            let program = action.map_or(&stage.features, |action| stage.dynamics(problem, action));
            let flow = (action.is_some() && problem.is_continuous()).then_some(&mut self.flow);
            let outputs = if action.is_some() {
                problem.carried
            } else {
                program.outputs.len()
            };
            let tile = enclose(
                program,
                outputs,
                &spans,
                &problem.fresh,
                &mut self.stepper,
                flow,
            )
            .map(Arc::new);
            self.store.insert(
                key.clone(),
                tile.clone(),
                3000 + std::mem::take(&mut self.stepper.models.effort),
            );
            tile
        });
        let tile = tile.as_ref().map_err(|failure| *failure)?;
        let fits = tile
            .domain
            .iter()
            .zip(carried)
            .all(|(domain, range)| domain.contains(*range));
        fits.then_some(tile).ok_or(Failure::Undefined)
    }
}

/// Doubles that are surely in the ball.
fn inside(span: Ball) -> Interval {
    let (middle, radius) = (Interval::point(span.middle), Interval::point(span.radius));
    Interval::new((middle - radius).hi, (middle + radius).lo)
}

fn enclose(
    program: &Program,
    outputs: usize,
    spans: &[Ball],
    fresh: &[Interval],
    stepper: &mut Stepper,
    flow: Option<&mut Flow>,
) -> Result<Tile, Failure> {
    let ranges = spans
        .iter()
        .map(|span| span.bounds())
        .chain(fresh.iter().copied());
    let mut state = State::new(stepper.basis(), ranges);
    spans
        .iter()
        .enumerate()
        .for_each(|(variable, &span)| state.tie(variable, variable, span));
    let mut tile = Tile {
        domain: spans.iter().map(|span| inside(*span)).collect(),
        centre: spans.iter().map(|span| span.middle).collect(),
        bows: vec![Interval::ZERO; outputs],
        ..Tile::default()
    };
    let mut rows = program.outputs.clone();
    if let Some(flow) = flow {
        let mut derivatives = vec![[Interval::EMPTY; 2]; outputs];
        flow.begin_period(1.0);
        while !flow.period_is_over() {
            flow.stride(program, stepper, &state, 0)?;
            if flow.strides > MAX_STRIDES {
                return Err(Failure::Coarse);
            }
            for (variable, [rate, acceleration]) in derivatives.iter_mut().enumerate() {
                *rate = rate.hull(flow.stride.rates[variable]);
                *acceleration = acceleration.hull(flow.stride.accelerations[variable]);
            }
            flow.land(stepper, &mut state)?;
        }
        tile.bows = derivatives
            .into_iter()
            .map(|[rate, acceleration]| bow(rate, acceleration))
            .collect();
        stepper.load(&state);
        rows = (0..outputs).collect();
    } else {
        stepper.load(&state);
        program.run(&mut stepper.models, &mut stepper.ranges, &mut Hull, false);
    }
    for &row in &rows[..outputs] {
        let (slope, curve) = (stepper.models.slope(row), stepper.models.curve(row));
        let size: f64 = slope.iter().map(|entry| entry.abs()).sum();
        tile.values.push(curve.middle);
        tile.slopes.extend(
            slope
                .iter()
                .zip(spans)
                .map(|(slope, span)| slope / span.radius),
        );
        tile.errors.push(up(curve.radius + rounding(1, size)));
        if !(stepper.ranges[row].is_bounded() && (curve.magnitude() + size).is_finite()) {
            return Err(Failure::Undefined);
        }
    }
    for (output, slopes) in tile.slopes.chunks_exact(spans.len()).enumerate() {
        let terms: Vec<(Ball, usize)> = slopes
            .iter()
            .copied()
            .map(Ball::exact)
            .zip(0..)
            .filter(|term| term.0.middle != 0.0)
            .collect();
        let shift = Ball::sum_of_products(
            terms
                .iter()
                .map(|&(slope, j)| (slope, Ball::exact(-tile.centre[j]))),
        );
        tile.sums.push((
            shift + Ball::new(tile.values[output], tile.errors[output]),
            terms,
        ));
    }
    Ok(tile)
}

/// How far a function on [0, 1] with these derivatives can leave the range between its ends.
fn bow(rate: Interval, acceleration: Interval) -> Interval {
    if rate.lo >= 0.0 || rate.hi <= 0.0 {
        return Interval::ZERO;
    }
    // Its distance from the chord is at most a quarter of the rates' spread, and is -x'' τ (1 - τ) / 2.
    let by_rate = (rate + -rate) * Interval::exactly(0.25);
    by_rate.narrowed(-acceleration * Interval::new(0.0, 0.125))
}
