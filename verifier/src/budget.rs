//! Limits on a verification, and the count of what it has used.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::Reason;

/// Whichever limit is met first ends the verification as unknown.
#[derive(Clone, Debug)]
pub struct Budget {
    pub time: Option<Duration>,
    /// Unlike time, work is the same on every run and at any thread count. A unit is roughly a microsecond.
    pub work: Option<u64>,
    /// Bytes held in pieces and cells.
    pub memory: usize,
    /// Another thread sets this to stop the verification.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            time: Some(Duration::from_secs(60)),
            work: None,
            memory: 2 << 30,
            interrupt: None,
        }
    }
}

impl Budget {
    /// A budget that never reads the clock.
    pub fn of_work(work: u64) -> Self {
        Self {
            time: None,
            work: Some(work),
            ..Self::default()
        }
    }
}

/// A budget that is being spent.
#[derive(Clone, Debug)]
pub struct Meter {
    budget: Budget,
    start: Instant,
    work: u64,
}

impl Meter {
    pub fn start(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            start: Instant::now(),
            work: 0,
        }
    }

    pub fn work(&self) -> u64 {
        self.work
    }

    /// The bytes that may be held.
    pub fn memory(&self) -> usize {
        self.budget.memory
    }

    /// Counts `work`, and checks every limit.
    pub fn spend(&mut self, work: u64) -> Result<(), Reason> {
        self.work += work;
        match self.budget.work.is_some_and(|limit| self.work >= limit) {
            true => Err(Reason::WorkLimit),
            false => self.check(),
        }
    }

    /// Checks the limits that need no count, so that threads can share it.
    pub fn check(&self) -> Result<(), Reason> {
        if self
            .budget
            .interrupt
            .as_ref()
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
        {
            return Err(Reason::Interrupted);
        }
        match self
            .budget
            .time
            .is_some_and(|limit| self.start.elapsed() >= limit)
        {
            true => Err(Reason::TimeLimit),
            false => Ok(()),
        }
    }

    /// Checks that `bytes` may be held.
    pub fn hold(&self, bytes: usize) -> Result<(), Reason> {
        match bytes > self.budget.memory {
            true => Err(Reason::MemoryLimit),
            false => Ok(()),
        }
    }
}
