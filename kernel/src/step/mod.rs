//! Moving a set of states on by one period, which every rule but the exact one does with these parts.

mod flow;
mod linearise;
mod safe;
mod signal;
mod state;

pub(crate) use flow::{Flow, series};
pub use flow::{MAX_ORDER, OpenGuard, Pace, Step, TICK, Trial};
pub use linearise::{Linearisation, Linearised, linearise};
pub(crate) use safe::SafeBox;
pub use signal::Deviation;
pub use state::State;
pub(crate) use state::{MAX_MAGNITUDE, Stepper};

use crate::Problem;
use crate::arithmetic::{Basis, Interval, Terms};
use crate::problem::Stages;

/// One thread's working memory for one problem and one kind of Taylor model, and whoever chooses its integration steps.
pub struct Workspace<'a, P: ?Sized = dyn Pace + 'a> {
    pub(crate) problem: &'a Problem<'a>,
    pub(crate) stepper: Stepper,
    pub(crate) flow: Flow,
    pub(crate) stages: Stages,
    pub(crate) safe: SafeBox,
    pub(crate) values: Vec<Interval>,
    pub pace: P,
}

impl<'a, P> Workspace<'a, P> {
    /// An error below a variable's `negligible` is boxed at each step. `None` if the models would have too many terms.
    pub fn new(
        problem: &'a Problem<'a>,
        terms: Terms,
        negligible: Vec<f64>,
        pace: P,
    ) -> Option<Self> {
        let basis = Basis::new(terms, problem.variables.len())?;
        (negligible.len() == basis.symbols).then(|| Self {
            problem,
            stepper: Stepper::new(basis, negligible),
            flow: Flow::default(),
            stages: Stages::default(),
            safe: SafeBox::default(),
            values: Vec::new(),
            pace,
        })
    }
}

impl<P: ?Sized> Workspace<'_, P> {
    /// Keeps up to so many generators of the error for each variable.
    pub fn set_order(&mut self, order: usize) {
        self.stepper.order = order;
    }

    pub fn basis(&self) -> &Basis {
        self.stepper.basis()
    }

    pub fn terms(&self) -> Terms {
        self.basis().terms
    }

    /// Roughly the nanoseconds that were spent since the last call, counted and not timed.
    pub fn take_effort(&mut self) -> u64 {
        std::mem::take(&mut self.stepper.models.effort)
    }

    /// What the last step added to each variable's error.
    pub fn remainders(&self) -> &[f64] {
        self.stepper.remainders()
    }
}
