//! Growing one paving, for the search and for a certificate's replay alike.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Axes, Ball, Interval, Map, Terms, dot};
use soundwood_kernel::problem::Stage;
use soundwood_kernel::rules::Sketch;
use soundwood_kernel::rules::paving::{self, Ends, Key, Leap, Paving, Task, Transfer};
use soundwood_kernel::{Failure, Lemma, Problem, Tag};

use crate::Meter;
use crate::certificate::are_scales;
use crate::linear::{Cache, Lineariser, Store, WHOLE, curved_variables};
use crate::pace::{Precision, Tools};
use crate::picture::Canvas;
use crate::strategy::{Pool, Stop};

/// Tasks are handed out this many at a time, whatever the number of threads, against the same shared boxes.
const BATCH: usize = 16;

/// So many boxes make a task where they are moved by linearisations.
const TASK_BOXES: usize = 256;

/// A task that has taken this many nanoseconds goes on in the next batch, so that other searches need not wait for it.
const TASK_EFFORT: u64 = 2_000_000;

/// The nanoseconds that a box takes, for each pair of variables; those that each of its parts takes; and more for
/// each slot of the features, if those are curved.
const BOX_EFFORT: u64 = 15;
const PART_EFFORT: u64 = 30;
const SLOT_EFFORT: u64 = 15;
/// And those of storing a new box.
const STORE_EFFORT: u64 = 200;

/// Each size of linearisation that is tried is this many times narrower than the one before, down to a cell's width.
const NARROWING: f64 = 3.0;

/// A linearisation will do if its own error is under this share of what boxing an image costs in a period.
const FINE: f64 = 0.2;

/// Each landing adds far more than an integration step may.
const MODELS: Precision = Precision {
    tolerance: 1e-7,
    negligible: 1e-7,
    rough: 1.0 / 16.0,
    signal: 0.1,
};

/// A paving's grid, and how its boxes are followed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub scales: Vec<f64>,
    /// A state's coordinates are `forward · (x - origin)`.
    pub origin: Vec<f64>,
    pub forward: Vec<f64>,
    /// No run is followed beyond this coordinate. An oblique test is known only to a ten-millionth of it.
    pub limit: f64,
    /// For each axis, where its cells meet; and the width of a usual one.
    pub grid: Vec<Vec<f32>>,
    pub widths: Vec<f64>,
    /// From this period on, boxes are shared.
    pub settled: u64,
    pub widening: f64,
    /// Whether a box is moved by a cached linearisation where that is enough.
    pub linearises: bool,
    /// Otherwise it is followed in Taylor models, which may have a parameter for each axis.
    pub has_parameters: bool,
    pub leap: Leap,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    setup: Setup,
    /// The shared boxes, if they came to rest before the horizon. One round then checks them.
    keys: Vec<([u8; 8], u32)>,
    ends: Vec<Ends>,
}

/// Axes, and the linearisations along them. They outlive a grid.
#[derive(Clone)]
pub struct Frame(Arc<Axes>, Store);

impl Frame {
    pub fn new(origin: &[f64], forward: &[f64], limit: f64) -> Option<Self> {
        Some(Self(
            Arc::new(Axes::new(origin, forward, limit)?),
            Store::default(),
        ))
    }
}

pub struct Growth<'a> {
    problem: &'a Problem<'a>,
    pub setup: Setup,
    frame: Frame,
    pub proof: Paving<'a>,
    curved: Vec<bool>,
    /// For each size of linearisation, from the widest, its floor in each variable.
    floors: Vec<Vec<f64>>,
    followers: Pool<(Guide<'a>, Tools<'a>)>,
    unfinished: Vec<Task>,
    /// How many times a shared box has been followed.
    pub followed: u64,
    pub canvas: Canvas,
}

impl<'a> Growth<'a> {
    /// The `frame` must have the setup's axes.
    pub fn new(
        problem: &'a Problem<'a>,
        setup: Setup,
        frame: &Frame,
        canvas: Canvas,
        meter: &Meter,
    ) -> Result<Self, Failure> {
        are_scales(problem, &setup.scales)?;
        (setup.widths.len() == problem.carried)
            .then_some(())
            .ok_or(Failure::Misapplied)?;
        let proof = Paving::new(problem, frame.0.clone(), &setup.grid, setup.settled)?;
        let tools = MODELS
            .tools(problem, setup.terms(), &setup.scales, meter)
            .ok_or(Failure::Coarse)?;
        let (mut curved, mut floors) = (Vec::new(), Vec::new());
        if setup.linearises {
            Lineariser::fits(problem)
                .then_some(())
                .ok_or(Failure::Coarse)?;
            [_, curved] = curved_variables(
                problem,
                &problem.stage_from(setup.settled.min(problem.monitor.after)),
            );
            let radius = |variable: usize, widths: &mut dyn Iterator<Item = f64>| -> f64 {
                let row = frame.0.to_state().row(variable).iter();
                0.5 * row
                    .zip(widths)
                    .map(|(slope, width)| slope.abs() * width.min(1.0))
                    .sum::<f64>()
            };
            for share in std::iter::successors(Some(1.0), |share| Some(share / NARROWING)).take(8) {
                let floor = |variable: usize| match curved[variable] {
                    true => radius(variable, &mut std::iter::repeat(share)),
                    false => WHOLE * radius(variable, &mut std::iter::repeat(1.0)),
                };
                floors.push((0..problem.carried).map(floor).collect::<Vec<f64>>());
                let is_finest = |variable: usize| {
                    !curved[variable]
                        || floor(variable)
                            <= 2.0 * NARROWING * radius(variable, &mut setup.widths.iter().copied())
                };
                if (0..problem.carried).all(is_finest) {
                    break;
                }
            }
        }
        drop(tools);
        Ok(Self {
            problem,
            setup,
            frame: frame.clone(),
            proof,
            curved,
            floors,
            followers: Pool::default(),
            unfinished: Vec::new(),
            followed: 0,
            canvas,
        })
    }

    fn follower(&self, meter: &Meter) -> (Guide<'a>, Tools<'a>) {
        let (problem, Frame(axes, store), scales) = (self.problem, &self.frame, &self.setup.scales);
        let lineariser =
            || Lineariser::new(problem, scales, &self.curved, 2, meter).expect("the variables fit");
        let guide = Guide {
            cache: (self.setup.linearises).then(|| {
                (
                    Cache::new(lineariser(), Some(axes.clone()), store, meter),
                    Baseline {
                        lineariser: lineariser(),
                        known: FxHashMap::default(),
                    },
                )
            }),
            axes: axes.clone(),
            floors: self.floors.clone(),
            widths: self.setup.widths.clone(),
            canvas: self.canvas.blank(),
            meter: meter.clone(),
        };
        (
            guide,
            MODELS
                .tools(problem, self.setup.terms(), scales, meter)
                .expect("the variables fit"),
        )
    }

    /// Follows the next tasks. Returns whether there were any.
    pub fn batch(&mut self, meter: &mut Meter) -> Result<bool, Stop> {
        let boxes = if self.setup.linearises { TASK_BOXES } else { 1 };
        let mut tasks = std::mem::take(&mut self.unfinished);
        tasks.extend(self.proof.take(BATCH - tasks.len(), boxes));
        let (has_tasks, size) = (!tasks.is_empty(), self.problem.carried as u64);
        let stage = self.problem.stage_from(0);
        // Curved features are evaluated on each part.
        let slots = u64::from(!stage.features().is_affine()) * stage.features().slots() as u64;
        let part_effort = PART_EFFORT + SLOT_EFFORT * slots + self.problem.scores_effort();
        let follow = |(guide, tools): &mut (Guide<'a>, Tools<'a>), mut task: Task| {
            let (mut result, mut count, mut effort) = (Ok(0), 0, 0);
            while result.is_ok() && !task.is_done() && effort < TASK_EFFORT {
                if guide.meter.check().is_err() || task.bytes() > guide.meter.memory() / BATCH {
                    result = Err(Failure::Coarse);
                    break;
                }
                tools.pace.hint = 1.0;
                result = self.proof.follow(&mut task, self.setup.leap, guide, tools);
                count += 1;
                effort += BOX_EFFORT * size * (size + 2) + part_effort * result.unwrap_or(0);
            }
            let canvas = std::mem::replace(&mut guide.canvas, self.canvas.blank());
            (task, result, count, effort + tools.take_effort(), canvas)
        };
        let reports = self
            .followers
            .map(tasks, meter, || self.follower(meter), follow);
        let (mut outcome, mut effort, known) = (Ok(has_tasks), 0, self.proof.boxes().0);
        for (task, result, count, spent, canvas) in reports {
            (outcome, effort) = (outcome.and_then(|any| result.map(|_| any)), effort + spent);
            self.followed += if self.proof.period() >= self.setup.settled {
                count
            } else {
                0
            };
            self.canvas.absorb(canvas);
            match task.is_done() {
                true => self.proof.absorb(task, self.setup.widening),
                false => self.unfinished.push(task),
            }
        }
        effort += self.frame.1.take_effort() + STORE_EFFORT * (self.proof.boxes().0 - known);
        meter.spend(1 + effort / 1000)?;
        meter.hold(self.proof.bytes())?;
        Ok(outcome?)
    }

    pub fn record(&self) -> Record {
        let (mut keys, mut ends) = (Vec::new(), Vec::new());
        for (key, sides) in self
            .proof
            .shared()
            .filter(|_| self.proof.period() < self.problem.end())
        {
            keys.push((key.cell.to_le_bytes(), key.leaf));
            ends.extend_from_slice(sides);
        }
        Record {
            setup: self.setup.clone(),
            keys,
            ends,
        }
    }
}

impl Setup {
    fn terms(&self) -> Terms {
        Terms::affine(if self.has_parameters {
            self.origin.len()
        } else {
            0
        })
    }

    pub fn begin<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: Canvas,
        meter: &Meter,
    ) -> Result<Growth<'a>, Failure> {
        let frame = (self.origin.len() == problem.carried)
            .then(|| Frame::new(&self.origin, &self.forward, self.limit));
        Growth::new(
            problem,
            self.clone(),
            &frame.flatten().ok_or(Failure::Misapplied)?,
            canvas,
            meter,
        )
    }
}

impl Record {
    pub fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        let mut growth = self.setup.begin(problem, canvas.blank(), meter)?;
        for (&(cell, leaf), ends) in self.keys.iter().zip(self.ends.chunks(problem.carried)) {
            growth.proof.enlarge(
                Key {
                    cell: u64::from_le_bytes(cell),
                    leaf,
                },
                ends,
            )?;
        }
        while growth.batch(meter)? {}
        *canvas = growth.canvas;
        Ok(growth.proof.conclude().ok_or(Failure::Misapplied)?)
    }
}

/// One thread's choices. Nothing that it has cached affects a result.
struct Guide<'a> {
    /// Each linearisation with whether it is fine.
    cache: Option<(Cache<'a, (Transfer, bool)>, Baseline<'a>)>,
    axes: Arc<Axes>,
    floors: Vec<Vec<f64>>,
    widths: Vec<f64>,
    canvas: Canvas,
    meter: Meter,
}

impl Sketch for Guide<'_> {
    #[inline(always)]
    fn add(&mut self, from: u64, to: u64, tube: &[Interval]) {
        self.canvas.add(from, to, tube);
    }
}

impl paving::Guide for Guide<'_> {
    /// The widest that is fine, or else the narrowest.
    #[inline]
    fn transfer(&mut self, stage: &Stage, action: Action, hull: &[Interval]) -> Option<&Transfer> {
        let ((cache, baseline), axes, widths) = (self.cache.as_mut()?, &self.axes, &self.widths);
        let (last, wider) = self.floors.split_last()?;
        let mut convert = |linear| {
            let transfer = Transfer::new(linear, axes)?;
            let is_fine = !wider.is_empty()
                && is_fine(transfer.map(), baseline.errors(stage, action, axes), widths);
            Some((transfer, is_fine))
        };
        let mut floors = wider.iter().filter(|floors| {
            cache
                .get(stage, Some(action), hull, floors, &mut convert)
                .is_ok_and(|known| known.1)
        });
        let floors = floors.next().unwrap_or(last);
        Some(
            &cache
                .get(stage, Some(action), hull, floors, convert)
                .ok()?
                .0,
        )
    }

    fn may_go_on(&mut self) -> bool {
        self.meter.check().is_ok()
    }
}

/// The errors that the disturbances alone cause along each axis, for each stage and action.
struct Baseline<'a> {
    lineariser: Lineariser<'a>,
    known: FxHashMap<(Tag, Action), Vec<f64>>,
}

impl Baseline<'_> {
    /// They are those of a linearisation over a point, at the axes' origin.
    fn errors(&mut self, stage: &Stage, action: Action, axes: &Axes) -> &[f64] {
        self.known.entry((stage.tag(), action)).or_insert_with(|| {
            let map = axes.to_state();
            let point = |variable: usize| {
                Ball::new(
                    map.values[variable],
                    1e-6 * dot(map.row(variable), map.row(variable)).sqrt(),
                )
            };
            let centre: Vec<Ball> = (0..map.values.len()).map(point).collect();
            let linear = self
                .lineariser
                .over(stage, Some(action), &centre, Some(axes))
                .ok();
            linear
                .and_then(|linear| Some(linear.along.as_ref()?.1.errors.clone()))
                .unwrap_or(vec![0.0; centre.len()])
        })
    }
}

/// Whether a map's errors are little more than the `least` that it can have.
fn is_fine(map: &Map, least: &[f64], widths: &[f64]) -> bool {
    let boxing = |axis: usize| -> f64 {
        let changes = map
            .row(axis)
            .iter()
            .enumerate()
            .map(|(j, slope)| (slope - f64::from(j == axis)).abs());
        0.5 * changes
            .zip(widths)
            .map(|(change, width)| change * width.min(1.0))
            .sum::<f64>()
    };
    (0..widths.len())
        .all(|axis| map.errors[axis] <= (1.0 + FINE) * least[axis] + FINE * boxing(axis) + 1e-9)
}
