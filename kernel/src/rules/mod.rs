//! The proof rules. The first lines of each give its theorem.

pub mod boxes;
pub mod cells;
pub mod counterexample;
pub mod exact;
pub mod paving;
pub mod pieces;
pub mod small_gain;
mod watch;

use crate::arithmetic::Interval;
use crate::step::Step;

/// Is shown the boxes in which a rule finds runs: from one control instant, to another, the carried variables' ranges.
/// No verdict depends on it.
pub trait Sketch {
    fn add(&mut self, from: u64, to: u64, tube: &[Interval]);

    /// The runs' first `carried` variables take this step of the flow in `period`.
    fn sweep(&mut self, period: u64, step: &Step, carried: usize) {
        self.add(period, period + 1, &step.tube[..carried]);
    }
}

/// Whether one box holds another.
#[inline(always)]
fn contains(outer: &[Interval], inner: &[Interval]) -> bool {
    let pairs = outer.iter().zip(inner);
    pairs.fold(true, |all, (outer, &inner)| all & outer.contains(inner))
}
