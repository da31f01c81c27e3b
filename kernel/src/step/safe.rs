//! Remembers where a condition holds, since most boxes are nowhere near its boundary.

use smallvec::SmallVec;
use soundwood_envs::{Conditions, Moment};

use crate::Tag;
use crate::arithmetic::Interval;
use crate::problem::{Problem, Stage};

/// A box in which one stage's `always` is known to hold. It grows with each box that it is asked about.
#[derive(Default)]
pub struct SafeBox {
    stage: Option<Tag>,
    ranges: SmallVec<[Interval; 8]>,
    values: Vec<Interval>,
}

impl SafeBox {
    /// Contains each due condition's truth value on a box of the carried variables.
    #[inline(always)]
    pub fn truths(
        &mut self,
        problem: &Problem,
        stage: &Stage,
        moment: Moment,
        carried: &[Interval],
        values: &mut Vec<Interval>,
    ) -> Conditions<Interval> {
        let due = problem.monitor.due(moment, stage.conditions.as_ref());
        let others = match moment {
            Moment::Instant(_) => &problem.fresh,
            Moment::Within(_) => &problem.passing,
        };
        let mut value = |condition: &crate::program::Program| {
            let variables: SmallVec<[Interval; 8]> =
                carried.iter().chain(others).copied().collect();
            condition.value(&variables, values)
        };
        Conditions {
            always: due.always.map(
                |always| match self.holds(stage, carried, &problem.passing) {
                    true => Interval::ONE,
                    false => value(always),
                },
            ),
            goal: due.goal.map(&mut value),
            at_end: due.at_end.map(value),
        }
    }

    /// Whether `always` holds throughout a box, whose variables are `first` and then `others`.
    /// The `others` must be the same at each call.
    #[inline(always)]
    pub fn holds(&mut self, stage: &Stage, first: &[Interval], others: &[Interval]) -> bool {
        let known = self
            .ranges
            .iter()
            .zip(first)
            .fold(self.stage == Some(stage.tag), |inside, (known, range)| {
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
        if self.stage == Some(stage.tag) {
            grown
                .iter_mut()
                .zip(&self.ranges)
                .for_each(|(grown, known)| *grown = grown.hull(*known));
        }
        let has_grown = holds(&grown);
        if has_grown {
            (self.stage, self.ranges) = (Some(stage.tag), grown);
        }
        has_grown || holds(&ranges)
    }
}
