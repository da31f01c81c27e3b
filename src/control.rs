//! How a caller watches long work, and stops it.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use soundwood_envs::{Action, Env, EnvError, ResetOptions, Spec, Step, World};
use soundwood_repair::Audited;
use soundwood_trees::Tree;

use crate::Error;
use crate::error::Fault;
use crate::results::{Checkpoint, DistillResult, PropertyResult, TrainResult};

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Files go to this folder from now on.
    Folder(&'a Path),
    /// A piece of work began, which counts up to `total` if it counts.
    Began {
        task: &'a str,
        total: Option<u64>,
    },
    /// The count of the latest piece of work.
    Reached(u64),
    Checkpoint(&'a Checkpoint),
    /// Repair has a better tree.
    Improved(&'a Audited),
    Trained(&'a TrainResult),
    /// The tree that will be verified, and how it was distilled unless it was given.
    Tree(&'a Tree, Option<&'a DistillResult>),
    Verified(&'a PropertyResult),
}

#[derive(Clone)]
pub struct Control<'a> {
    /// Any thread sets this to end the work with [`Error::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
    /// Called from any thread.
    pub observer: &'a (dyn Fn(Event) + Sync),
    /// When the work began, and how long it may take. Each stage then ends early, with the best that it has.
    pub deadline: Option<(Instant, Duration)>,
}

/// The stages among which a deadline is shared, each with the percentage of it by which it must end.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Training = 40,
    Distilling = 50,
    Repair = 80,
    Proofs = 95,
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self {
            interrupt: Arc::default(),
            observer: &|_| {},
            deadline: None,
        }
    }
}

impl Control<'_> {
    pub(crate) fn tell(&self, event: Event) {
        (self.observer)(event);
    }

    pub(crate) fn begin(&self, task: &str, total: Option<u64>) {
        self.tell(Event::Began { task, total });
    }

    /// The same control for inner work, which no one watches.
    pub(crate) fn quiet(&self) -> Control<'static> {
        Control {
            interrupt: self.interrupt.clone(),
            deadline: self.deadline,
            ..Control::default()
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.interrupt.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// `world`, with steps that fail once the work is interrupted, since an episode may be very long.
    pub(crate) fn stopping<'a>(&self, world: &'a dyn World) -> impl World + use<'a> {
        Stopping(world, self.interrupt.clone())
    }

    pub(crate) fn end_of(&self, phase: Phase) -> Option<Instant> {
        let (start, length) = self.deadline?;
        start.checked_add(length / 100 * phase as u32)
    }

    /// Whether a learner is to go on: not once the work is interrupted, or its share of the deadline is spent.
    pub(crate) fn flow(&self, phase: Phase) -> ControlFlow<()> {
        match self.check().is_err() || self.end_of(phase).is_some_and(|end| Instant::now() >= end) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}

/// A world or an environment, and the flag that stops it.
struct Stopping<T>(T, Arc<AtomicBool>);

impl<T> Stopping<T> {
    fn check(&self) -> Result<(), EnvError> {
        match self.1.load(Ordering::Relaxed) {
            true => Err(EnvError(Error::Interrupted.to_string())),
            false => Ok(()),
        }
    }
}

impl World for Stopping<&dyn World> {
    fn spec(&self) -> &Spec {
        self.0.spec()
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(Stopping(self.0.make()?, self.1.clone())))
    }

    // A learner looks at its observer after each step of practice.
    fn practice(&self) -> Result<Box<dyn Env>, EnvError> {
        self.0.practice()
    }

    fn has_reward(&self) -> bool {
        self.0.has_reward()
    }
}

impl Env for Stopping<Box<dyn Env>> {
    fn spec(&self) -> &Spec {
        self.0.spec()
    }

    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        self.0.reset(seed, options)
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        self.check().and_then(|()| self.0.step(action))
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        self.check().and_then(|()| self.0.drive(controls))
    }

    fn observation(&self) -> &[f32] {
        self.0.observation()
    }
}

/// Runs `work` with a pool of its own, so that it neither waits for other work's tasks nor holds them up.
pub fn on_threads<T: Send>(
    threads: usize,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    /// Trees are walked by recursion, down to their limit of depth.
    const STACK_BYTES: usize = 16 << 20;
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .build();
    pool.map_err(|error| Error::from(Fault::NoThreads(threads, error)))?
        .install(work)
}
