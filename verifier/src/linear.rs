//! Cached linearisations: each is computed once, for one of a family of overlapping boxes.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Axes, Ball, Basis, Interval, MAX_DIMENSION, Terms};
use soundwood_kernel::problem::Stage;
use soundwood_kernel::step::{Linearisation, linearise};
use soundwood_kernel::{Failure, Problem};

use crate::Meter;
use crate::pace::{Precision, Tools};

/// A cache starts again past this many entries, or past this share of the memory limit.
const MAX_KEPT: usize = 1 << 17;
const MEMORY_SHARE: usize = 8;

/// A curved linearisation that needs more integration steps than this is too wide to be of use.
const MAX_CURVED_STEPS: usize = 200;

/// So many generators for each variable keep what a disturbance does in the many steps of an affine linearisation.
const AFFINE_ORDER: usize = 100;

/// The nanoseconds that one takes apart from its arithmetic.
const OVERHEAD: u64 = 3000;

/// A box this many scales wide holds all that runs visit, so one linearisation serves a variable that enters linearly.
pub const WHOLE: f64 = 4.0;

type Known<T> = FxHashMap<u64, Result<T, Failure>>;

/// Linearisations that threads share, and the nanoseconds that the new ones took.
#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<(Known<Arc<Linearisation>>, u64)>>);

impl Store {
    fn lock(&self) -> MutexGuard<'_, (Known<Arc<Linearisation>>, u64)> {
        self.0
            .lock()
            .expect("no thread panics while it holds the store")
    }

    /// Each is counted once, however many threads computed it.
    pub fn take_effort(&self) -> u64 {
        std::mem::take(&mut self.lock().1)
    }
}

/// For each carried variable, whether the features, and whether the dynamics, apply more than sums and factors to it.
pub fn curved_variables(problem: &Problem, stage: &Stage) -> [Vec<bool>; 2] {
    let mut dynamics = vec![false; problem.carried];
    for action in crate::local::taken_actions(problem) {
        let mut here = stage.dynamics(problem, action).nonlinear_variables();
        if let Some(law) = stage.law(problem, action) {
            // What a law reads is curved if the dynamics curve its control.
            let is_curved = problem.network().is_some()
                || problem.controls().any(|(variable, _)| here[variable]);
            here.iter_mut()
                .zip(law.nonlinear_variables())
                .for_each(|(here, in_law)| *here |= in_law || is_curved);
        }
        dynamics
            .iter_mut()
            .zip(here)
            .for_each(|(curved, here)| *curved |= here);
    }
    [
        stage.features().nonlinear_variables()[..problem.carried].to_vec(),
        dynamics,
    ]
}

/// Computes linearisations.
pub struct Lineariser<'a> {
    tools: Tools<'a>,
    /// The variable of each parameter: the curved ones come first.
    order: Vec<usize>,
}

impl<'a> Lineariser<'a> {
    /// Whether a problem has few enough variables for one.
    pub fn fits(problem: &Problem) -> bool {
        Basis::new(Terms::affine(problem.carried), problem.variables.len()).is_some()
    }

    /// Its models have up to this `degree` in the `curved` variables. `None` if there are too many variables.
    pub fn new(
        problem: &'a Problem<'a>,
        scales: &[f64],
        curved: &[bool],
        degree: usize,
        meter: &Meter,
    ) -> Option<Self> {
        let mut order: Vec<usize> = (0..problem.carried).collect();
        order.sort_by_key(|&variable| !curved[variable]);
        let count = curved.iter().filter(|&&curved| curved).count();
        let precision = Precision {
            tolerance: if count == 0 { 1e-14 } else { 1e-6 },
            negligible: 1e-12,
            rough: 1.0 / 16.0,
            // Few linearisations serve affine dynamics, and few are made to a high degree.
            signal: if count == 0 {
                0.01
            } else if degree > 2 {
                0.03
            } else {
                0.1
            },
        };
        let tools = |degree: usize| {
            let terms = Terms {
                curved: count.min(MAX_DIMENSION),
                degree,
                ..Terms::affine(problem.carried)
            };
            precision.tools(problem, terms, scales, meter)
        };
        let mut tools = (1..=if count == 0 { 1 } else { degree })
            .rev()
            .find_map(tools)?;
        if count == 0 {
            tools.set_order(AFFINE_ORDER);
        } else {
            tools.pace.most_steps = MAX_CURVED_STEPS * problem.system.flow_substeps.max(1);
        }
        Some(Self { tools, order })
    }

    /// Of the dynamics under `action` or, without one, of the features.
    pub fn over(
        &mut self,
        stage: &Stage,
        action: Option<Action>,
        spans: &[Ball],
        axes: Option<&Axes>,
    ) -> Result<Linearisation, Failure> {
        self.tools.pace.hint = 1.0;
        linearise(&mut self.tools, (stage, action), spans, &self.order, axes)
    }

    /// The nanoseconds since the last call.
    pub fn take_effort(&mut self) -> u64 {
        OVERHEAD + self.tools.take_effort()
    }
}

/// One thread's linearisations, each in the form `T` that its rule takes.
pub struct Cache<'a, T> {
    lineariser: Lineariser<'a>,
    axes: Option<Arc<Axes>>,
    known: Known<T>,
    store: Store,
    capacity: usize,
}

/// The radius and centre of a span that contains `range`. Radii are 1 or 1.5 times a power of two.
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
    // A range that is narrow for its span leaves room for centres further apart, of which fewer are needed.
    let spacing = radius
        * if range.width() < 0.99 * radius {
            1.0
        } else {
            1.0 / 3.0
        };
    Ball::new((range.middle() / spacing + SHIFT - SHIFT) * spacing, radius)
}

impl<'a, T> Cache<'a, T> {
    /// Every cache of one `store` must have the same axes, and the same kind of lineariser.
    pub fn new(
        lineariser: Lineariser<'a>,
        axes: Option<Arc<Axes>>,
        store: &Store,
        meter: &Meter,
    ) -> Self {
        let size = lineariser.order.len();
        let bytes = 800 + 120 * size * (size + 6);
        Self {
            lineariser,
            axes,
            known: Known::default(),
            store: store.clone(),
            capacity: (meter.memory() / MEMORY_SHARE / bytes).clamp(16, MAX_KEPT),
        }
    }

    /// Names the linearisation that serves `hull`, and is no narrower than `floors`.
    #[inline(always)]
    fn key(stage: &Stage, action: Option<Action>, hull: &[Interval], floors: &[f64]) -> u64 {
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        let spans = hull
            .iter()
            .zip(floors)
            .map(|(&range, &floor)| covering(range, floor));
        let spans = spans.map(|span| mix(span.middle.to_bits(), mix(span.radius.to_bits(), 1)));
        spans.fold(FxBuildHasher.hash_one((stage.tag(), action)), mix)
    }

    /// That linearisation, in the form that `convert` gives it. It depends on nothing that was asked for before.
    #[inline(always)]
    pub fn get(
        &mut self,
        stage: &Stage,
        action: Option<Action>,
        hull: &[Interval],
        floors: &[f64],
        convert: impl FnOnce(Arc<Linearisation>) -> Option<T>,
    ) -> Result<&T, Failure> {
        if self.known.len() >= self.capacity {
            self.known.clear();
        }
        let key = Self::key(stage, action, hull, floors);
        let Self {
            lineariser,
            axes,
            store,
            capacity,
            ..
        } = self;
        let mut compute = || {
            if let Some(known) = store.lock().0.get(&key) {
                return known.clone();
            }
            let spans = hull
                .iter()
                .zip(floors)
                .map(|(&range, &floor)| covering(range, floor));
            let spans: SmallVec<[Ball; 8]> = spans.collect();
            let linear = lineariser
                .over(
                    stage,
                    action,
                    &spans,
                    axes.as_deref().filter(|_| action.is_some()),
                )
                .map(Arc::new);
            let (effort, (known, total)) = (lineariser.take_effort(), &mut *store.lock());
            if known.len() >= *capacity {
                known.clear();
            }
            *total += known.insert(key, linear.clone()).map_or(effort, |_| 0);
            linear
        };
        let entry = self
            .known
            .entry(key)
            .or_insert_with(|| convert(compute()?).ok_or(Failure::Misapplied));
        entry.as_ref().map_err(|failure| *failure)
    }
}
