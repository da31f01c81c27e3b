//! Exploring one grid, for the search and for a certificate's replay alike.

use std::array::from_fn;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Interval, Terms};
use soundwood_kernel::problem::Stage;
use soundwood_kernel::rules::Sketch;
use soundwood_kernel::rules::cells::{self, Cells, Fixed, Task};
use soundwood_kernel::step::Linearisation;
use soundwood_kernel::{Failure, Lemma, Problem};

use crate::Meter;
use crate::certificate::are_scales;
use crate::linear::{Cache, Lineariser, Store, WHOLE, curved_variables};
use crate::pace::{Precision, Tools};
use crate::picture::Canvas;
use crate::strategy::{Pool, Stop};

/// Blocks of cells are explored this many at a time, whatever the number of threads, against the same marks.
const BATCH: usize = 64;

/// So many small boxes of starts make a task.
const STARTS: usize = 8;

/// Once a cell has taken this many steps, its pieces go back onto the grid at once, which caps its work.
const MAX_STEPS: u64 = 5_000;

/// Integrating pieces one by one, near the safe set's edge, may take a task this many nanoseconds.
const MAX_INTEGRATION: u64 = 300_000_000;

/// Into how many spans such an integration step may be cut.
const SPANS: u32 = 100;

/// A linearisation is at least this many cells wide. Smaller ones would be many more, for an error that is already far
/// below a cell.
const FLOOR_CELLS: f64 = 2.0;

const INTEGRATION: Precision = Precision {
    tolerance: 1e-9,
    negligible: 1e-12,
    rough: 1.0 / 16.0,
    signal: 0.1,
};

/// A grid, and how it is explored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub scales: Vec<f64>,
    /// A state's coordinates are `forward · (x - origin)`.
    pub origin: Vec<f64>,
    pub forward: Vec<f64>,
    /// From this period on, pieces are dropped in marked cells.
    pub settled: u64,
    /// How many periods pieces are followed for.
    pub leap: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    setup: Setup,
    /// With no horizon, every marked block's key and cells. Pieces are dropped sooner when all are known.
    marks: Vec<(u64, [u8; 8])>,
}

pub struct Exploration<'a> {
    problem: &'a Problem<'a>,
    pub setup: Setup,
    pub proof: Cells<'a>,
    /// For the features and for the dynamics: the curved variables, and the narrowest linearisation in each variable.
    curved: [Vec<bool>; 2],
    floors: [Vec<f64>; 2],
    store: Store,
    explorers: Pool<Box<dyn Explore<'a> + 'a>>,
    is_begun: bool,
    most_integration: u64,
    pub canvas: Canvas,
}

impl<'a> Exploration<'a> {
    /// The `store` may have served other grids of the same problem.
    pub fn new(
        problem: &'a Problem<'a>,
        setup: Setup,
        store: &Store,
        canvas: Canvas,
    ) -> Option<Self> {
        are_scales(problem, &setup.scales).ok()?;
        let proof = Cells::new(problem, &setup.origin, &setup.forward, setup.settled)?;
        let curved = curved_variables(problem, &problem.stage_from(setup.settled));
        let floor = |(variable, &is_curved): (usize, &bool)| match is_curved {
            true => {
                FLOOR_CELLS
                    * 0.5
                    * proof
                        .axes()
                        .to_state()
                        .row(variable)
                        .iter()
                        .map(|entry| entry.abs())
                        .sum::<f64>()
            }
            false => WHOLE * setup.scales[variable],
        };
        let floors = [0, 1].map(|which| curved[which].iter().enumerate().map(floor).collect());
        let fits = setup.leap > 0 && Lineariser::fits(problem);
        fits.then(|| Self {
            problem,
            setup,
            proof,
            curved,
            floors,
            store: store.clone(),
            explorers: Pool::default(),
            is_begun: false,
            most_integration: MAX_INTEGRATION,
            canvas,
        })
    }

    /// Explores the next tasks. Returns the lemma once there are none.
    pub fn batch(&mut self, meter: &mut Meter) -> Result<Option<Lemma>, Stop> {
        // A hopeless grid mostly fails on its first box.
        let tasks = match std::mem::replace(&mut self.is_begun, true) {
            false => self.proof.take(1, 1),
            true => self.proof.take(BATCH, STARTS),
        };
        if tasks.is_empty() {
            return Ok(Some(self.proof.conclude().ok_or(Failure::Misapplied)?));
        }
        let explorer = || match self.problem.carried {
            1 => Explorer::<1>::boxed(self, meter),
            2 => Explorer::<2>::boxed(self, meter),
            3 => Explorer::<3>::boxed(self, meter),
            4 => Explorer::<4>::boxed(self, meter),
            5 => Explorer::<5>::boxed(self, meter),
            _ => Explorer::<6>::boxed(self, meter),
        };
        let explore = |explorer: &mut Box<dyn Explore<'a> + 'a>, mut task| {
            meter
                .check()
                .map(|()| (explorer.explore(self, &mut task, meter), task))
        };
        let (mut result, mut effort) = (Ok(None), 0);
        for report in self.explorers.map(tasks, meter, explorer, explore) {
            let ((outcome, spent, canvas), task) = report?;
            (result, effort) = (
                result.and_then(|none| outcome.map(|()| none)),
                effort + spent,
            );
            self.canvas.absorb(canvas);
            self.proof.absorb(task);
        }
        meter.spend(10 + (effort + self.store.take_effort()) / 1000)?;
        meter.hold(self.proof.bytes())?;
        Ok(result?)
    }

    /// About how many periods the runs have been followed for.
    pub fn periods(&self) -> u64 {
        let (period, Setup { settled, leap, .. }) = (self.proof.period(), &self.setup);
        match self.problem.is_forever() && period > *settled {
            true => settled.saturating_add((period - settled).saturating_mul(*leap)),
            false => period,
        }
    }

    pub fn record(&self) -> Record {
        let marks = self.proof.marks().filter(|_| self.problem.is_forever());
        let mut marks: Vec<_> = marks.map(|(key, bits)| (key, bits.to_le_bytes())).collect();
        marks.sort_unstable();
        Record {
            setup: self.setup.clone(),
            marks,
        }
    }
}

impl Record {
    pub fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        let exploration = Exploration::new(
            problem,
            self.setup.clone(),
            &Store::default(),
            canvas.blank(),
        );
        let mut exploration = exploration.ok_or(Failure::Misapplied)?;
        // Its tasks are whole blocks, where the search's were parts of them.
        exploration.most_integration *= 64;
        let marks = self
            .marks
            .iter()
            .map(|&(key, bits)| (key, u64::from_le_bytes(bits)));
        if !self.marks.is_empty() {
            exploration.proof.enlarge(self.setup.settled, marks);
        }
        loop {
            if let Some(lemma) = exploration.batch(meter)? {
                *canvas = exploration.canvas;
                return Ok(lemma);
            }
        }
    }
}

/// One thread's working memory for one grid. Nothing in it affects a result.
trait Explore<'a>: Send {
    /// Also returns the effort, and what was drawn.
    fn explore(
        &mut self,
        exploration: &Exploration<'a>,
        task: &mut Task,
        meter: &Meter,
    ) -> (Result<(), Failure>, u64, Canvas);
}

struct Explorer<'a, const N: usize> {
    rule: cells::Explorer<N>,
    guide: Guide<'a, N>,
    tools: Tools<'a>,
}

struct Guide<'a, const N: usize> {
    features: Cache<'a, Arc<Linearisation>>,
    dynamics: Cache<'a, Fixed<N>>,
    floors: [[f64; N]; 2],
    /// The period in which the present task's pieces go back onto the grid.
    landing: u64,
    canvas: Canvas,
}

impl<'a, const N: usize> Explorer<'a, N> {
    fn boxed(exploration: &Exploration<'a>, meter: &Meter) -> Box<dyn Explore<'a> + 'a> {
        let (problem, scales) = (exploration.problem, &exploration.setup.scales);
        let lineariser = |which: usize| {
            Lineariser::new(problem, scales, &exploration.curved[which], 2, meter)
                .expect("the variables fit")
        };
        Box::new(Self {
            rule: cells::Explorer::new(&exploration.proof).expect("the grid has N variables"),
            guide: Guide {
                features: Cache::new(lineariser(0), None, &exploration.store, meter),
                dynamics: Cache::new(lineariser(1), None, &exploration.store, meter),
                floors: [0, 1].map(|which| from_fn(|variable| exploration.floors[which][variable])),
                landing: 0,
                canvas: exploration.canvas.blank(),
            },
            tools: INTEGRATION
                .tools(problem, Terms::NONE, scales, meter)
                .expect("the variables fit"),
        })
    }
}

impl<'a, const N: usize> Explore<'a> for Explorer<'a, N> {
    fn explore(
        &mut self,
        exploration: &Exploration<'a>,
        task: &mut Task,
        meter: &Meter,
    ) -> (Result<(), Failure>, u64, Canvas) {
        let (period, Setup { settled, leap, .. }) =
            (exploration.proof.period(), &exploration.setup);
        // Landings fall on the same periods for all pieces, so that they merge.
        self.guide.landing = match period < *settled {
            true => (period / leap + 1).saturating_mul(*leap).min(*settled),
            false => period.saturating_add(*leap),
        };
        let (mut result, mut integration) = (Ok(()), 0);
        while result.is_ok() && !task.is_done() {
            self.tools.pace.hint = 1.0;
            result = self
                .rule
                .explore(&exploration.proof, task, &mut self.guide, &mut self.tools);
            integration += self.tools.take_effort();
            // The work is only counted after the batch, which a grid that is far too fine would make last for hours.
            let is_late = meter.afford(self.rule.effort / 1000).is_err();
            if is_late || integration > exploration.most_integration {
                result = Err(Failure::Coarse);
            }
        }
        let canvas = std::mem::replace(&mut self.guide.canvas, exploration.canvas.blank());
        (
            result,
            integration + std::mem::take(&mut self.rule.effort),
            canvas,
        )
    }
}

impl<const N: usize> Sketch for Guide<'_, N> {
    #[inline(always)]
    fn add(&mut self, from: u64, to: u64, tube: &[Interval]) {
        self.canvas.add(from, to, tube);
    }
}

impl<const N: usize> cells::Guide<N> for Guide<'_, N> {
    #[inline(always)]
    fn dynamics(
        &mut self,
        stage: &Stage,
        action: Action,
        hull: &[Interval; N],
    ) -> Result<&Fixed<N>, Failure> {
        self.dynamics
            .get(stage, Some(action), hull, &self.floors[1], |linear| {
                Fixed::new(&linear)
            })
    }

    #[inline(always)]
    fn features(&mut self, stage: &Stage, hull: &[Interval; N]) -> Result<&Linearisation, Failure> {
        self.features
            .get(stage, None, hull, &self.floors[0], Some)
            .map(|linear| &**linear)
    }

    /// A piece also lands once its error is as wide as a cell.
    #[inline(always)]
    fn lands(&self, period: u64, steps: u64, errors: &[f64; N]) -> bool {
        period >= self.landing || steps > MAX_STEPS || errors.iter().any(|&error| error > 1.0)
    }

    fn spans(&self) -> u32 {
        SPANS
    }
}
