//! Sampling episodes on all threads. This is statistics, never a proof.

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;
use soundwood_agents::TEST_SEED;

use crate::error::Fault;
use crate::results::EvalResult;
use crate::{Control, Error, Event, FORMAT};

/// Episodes in one task of the thread pool.
const BATCH: u64 = 32;
/// Batches between two reports of progress, and at most in memory.
const ROUND: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct Episodes<'a> {
    pub count: u64,
    pub seed: u64,
    pub control: &'a Control<'a>,
}

impl Episodes<'_> {
    /// `batch` runs an episode from each seed, in what `make` gave, and tells its return and whether it failed.
    /// Sums are taken in the order of the seeds, so no thread count changes them.
    pub fn sample<E>(
        self,
        make: impl Fn() -> E + Sync,
        batch: impl Fn(&mut E, Range<u64>) -> Result<Vec<(f64, bool)>, Error> + Sync,
    ) -> Result<EvalResult, Error> {
        let (
            start,
            Self {
                count,
                seed,
                control,
            },
        ) = (Instant::now(), self);
        // Learners draw their seeds from 2^62 up.
        let first_seed = TEST_SEED + ((seed % (1 << 29)) << 32);
        let batch = |env: &mut E, index: u64| {
            control.check()?;
            batch(
                env,
                first_seed + index * BATCH..first_seed + count.min((index + 1) * BATCH),
            )
        };

        control.begin("evaluating", Some(count));
        let (mut total, mut worst, mut failures) = (0.0, f64::INFINITY, 0);
        let batches = count.div_ceil(BATCH);
        for first in (0..batches).step_by(ROUND as usize) {
            control.tell(Event::Reached(first * BATCH));
            let round = (first..batches.min(first + ROUND)).into_par_iter();
            for outcomes in round.map_init(&make, batch).collect::<Vec<_>>() {
                for (earned, failed) in outcomes? {
                    (total, worst) = (total + earned, worst.min(earned));
                    failures += u64::from(failed);
                }
            }
        }
        if !f64::is_finite(total) {
            return Err(Fault::ReturnNotFinite.into());
        }
        Ok(EvalResult {
            format: FORMAT,
            mean_return: total / count as f64,
            worst_return: worst,
            episodes: count,
            failures,
            seconds: start.elapsed().as_secs_f64(),
        })
    }
}
