//! Limits on a verification, and the count of what it has used.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::{Halt, Reason};

/// How long a supervised job has to notice a limit itself, and hand in what it has. People do not notice it.
const GRACE: Duration = Duration::from_millis(100);

/// Whichever limit is met first ends the verification as unknown.
#[derive(Clone, Debug)]
pub struct Budget {
    pub time: Option<Duration>,
    /// Unlike time, work is the same on every run and at any thread count. A unit is roughly a microsecond.
    pub work: Option<u64>,
    /// Bytes held in pieces, cells, states or diagrams.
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
    #[inline]
    pub fn memory(&self) -> usize {
        self.budget.memory
    }

    /// Counts `work`, and checks every limit.
    #[inline]
    pub fn spend(&mut self, work: u64) -> Result<(), Reason> {
        self.work += work;
        self.afford(0)
    }

    /// Checks every limit as if `work` more had been counted, for a thread whose work is counted when it ends.
    #[inline]
    pub fn afford(&self, work: u64) -> Result<(), Reason> {
        match self
            .budget
            .work
            .is_some_and(|limit| self.work + work >= limit)
        {
            true => Err(Reason::WorkLimit),
            false => self.check(),
        }
    }

    /// Checks the limits that need no count, so that threads can share it.
    #[inline]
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
    #[inline]
    pub fn hold(&self, bytes: usize) -> Result<(), Reason> {
        match bytes > self.budget.memory {
            true => Err(Reason::MemoryLimit),
            false => Ok(()),
        }
    }

    /// Does a `job` that may be unable to look at its meter for long, on a thread with a stack of this many bytes.
    /// If it overstays a limit it is left behind, and ends at its next look.
    pub fn supervise<T: Send + 'static>(
        &mut self,
        stack: usize,
        job: impl FnOnce(&mut Self) -> Result<T, Halt> + Send + 'static,
    ) -> Result<T, Halt> {
        let ((sender, receiver), mut meter) = (mpsc::channel(), self.clone());
        let worker = std::thread::Builder::new()
            .stack_size(stack)
            .spawn(move || _ = sender.send((job(&mut meter), meter)))
            .map_err(|_| Reason::MemoryLimit)?;
        loop {
            let in_time = self.check();
            match receiver.recv_timeout(GRACE) {
                Ok((result, meter)) => {
                    *self = meter;
                    return result;
                }
                Err(RecvTimeoutError::Timeout) => in_time?,
                Err(RecvTimeoutError::Disconnected) => {
                    resume_unwind(worker.join().expect_err("only a panic sends nothing"))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_never_looks_at_its_meter_is_left_behind_when_time_is_up() {
        let budget = Budget {
            time: Some(Duration::from_millis(1)),
            ..Budget::default()
        };
        let (_held, never) = mpsc::channel::<()>();
        let stuck = Meter::start(&budget).supervise(1 << 20, move |_| Ok(never.recv()));
        assert_eq!(stuck, Err(Halt::Limit(Reason::TimeLimit)));

        let mut meter = Meter::start(&Budget::of_work(10));
        assert_eq!(meter.supervise(1 << 20, |own| Ok(own.spend(7)?)), Ok(()));
        assert_eq!(meter.spend(3), Err(Reason::WorkLimit));
    }
}
