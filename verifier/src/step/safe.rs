//! Remembers where a condition holds, since most boxes are nowhere near its boundary.

use smallvec::SmallVec;

use crate::arithmetic::Interval;
use crate::problem::Stage;

/// A box in which one stage's `always` is known to hold. It grows with each box that it is asked about.
#[derive(Default)]
pub struct SafeBox {
    stage: Option<u64>,
    ranges: SmallVec<[Interval; 8]>,
    values: Vec<Interval>,
}

impl SafeBox {
    /// Whether `always` holds throughout a box, whose variables are `first` and then `others`.
    /// The `others` must be the same at each call.
    #[inline(always)]
    pub fn holds(&mut self, stage: &Stage, first: &[Interval], others: &[Interval]) -> bool {
        let known = self
            .ranges
            .iter()
            .zip(first)
            .fold(self.stage == Some(stage.id), |inside, (known, range)| {
                inside & known.contains(*range)
            });
        known || self.prove(stage, first.iter().chain(others).copied().collect())
    }

    #[cold]
    fn prove(&mut self, stage: &Stage, ranges: SmallVec<[Interval; 8]>) -> bool {
        let Some(always) = &stage.conditions.always else {
            return true;
        };
        let mut holds = |ranges: &[Interval]| {
            ranges.iter().all(|range| range.is_defined())
                && always.truth(ranges, &mut self.values) == Some(true)
        };
        let mut grown = ranges.clone();
        if self.stage == Some(stage.id) {
            grown
                .iter_mut()
                .zip(&self.ranges)
                .for_each(|(grown, known)| *grown = grown.hull(*known));
        }
        let has_grown = holds(&grown);
        if has_grown {
            (self.stage, self.ranges) = (Some(stage.id), grown);
        }
        has_grown || holds(&ranges)
    }
}
