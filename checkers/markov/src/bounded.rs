//! Measures over a bounded number of steps, by one backward pass for each step.
//!
//! The passes are one long formula in non-negative numbers, so `round` bounds them all at once. A positive value is
//! lifted to [`FLOOR`], so that nothing underflows and a computed 0 is a true 0. Lifting only raises a value, by at most
//! `FLOOR` a step, since a pass makes no difference larger.

use crate::prism::{Extreme, LEAST_PROBABILITY};

use super::round::{above, below, error};
use super::space::{Earned, Space};
use soundwood_verdict::{Bounds, Meter, Reason};

/// Its product with any probability, even one that a DTMC has divided among 10¹⁰ commands, is a normal number.
const FLOOR: f64 = 1e3 * LEAST_PROBABILITY;

impl Space {
    /// The probability of being in a `success` state after `steps` steps, where a run halts once it is not `open`.
    pub(super) fn probability_within(
        &self,
        open: &[bool],
        success: &[bool],
        steps: u64,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Vec<Bounds>, Reason> {
        let start = |wanted: bool| {
            success
                .iter()
                .map(|&truth| f64::from(truth == wanted))
                .collect()
        };
        let mut bounds = self.passes(open, start(true), None, steps, extreme, meter)?;
        for state in (0..self.len()).filter(|&state| !open[state] || steps == 0) {
            bounds[state] = [f64::from(success[state]); 2];
        }
        // Success is sure exactly where failure has probability 0.
        if self
            .starts()
            .any(|start| bounds[start][0] < 1.0 && bounds[start][1] >= 1.0)
        {
            let failure =
                self.passes(open, start(false), None, steps, extreme.opposite(), meter)?;
            for (bounds, _) in bounds
                .iter_mut()
                .zip(failure)
                .filter(|(_, failure)| failure[1] == 0.0)
            {
                *bounds = [1.0; 2];
            }
        }
        bounds
            .iter_mut()
            .for_each(|bounds| bounds[1] = bounds[1].min(1.0));
        Ok(bounds)
    }

    pub(super) fn reward_within(
        &self,
        earned: &Earned,
        steps: u64,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Vec<Bounds>, Reason> {
        self.passes(
            &vec![true; self.len()],
            vec![0.0; self.len()],
            Some(earned),
            steps,
            extreme,
            meter,
        )
    }

    fn passes(
        &self,
        open: &[bool],
        mut values: Vec<f64>,
        earned: Option<&Earned>,
        steps: u64,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Vec<Bounds>, Reason> {
        let (matrix, mut next) = (&self.matrix, values.clone());
        let reward = |choice: usize| earned.map_or(0.0, |earned| earned.rewards[choice]);
        for _ in 0..steps {
            matrix.spend(1, meter)?;
            for (state, next) in next
                .iter_mut()
                .enumerate()
                .filter(|(state, _)| open[*state])
            {
                let (value, _) = matrix.best(state, extreme, reward, &values);
                *next = if value > 0.0 { value.max(FLOOR) } else { 0.0 };
            }
            // Every later pass would compute the same numbers; the error below still counts them all.
            if next == values {
                break;
            }
            std::mem::swap(&mut values, &mut next);
        }
        let per_step = self.roundings + matrix.longest + 1;
        let error = error(
            steps as f64 * per_step as f64 + earned.map_or(0, |earned| earned.roundings + 1) as f64,
        );
        let bounds = |&value: &f64| match value == 0.0 {
            true => [0.0; 2],
            false => [
                (below(value, error) - 4.0 * FLOOR * steps as f64)
                    .next_down()
                    .max(0.0),
                above(value, error),
            ],
        };
        Ok(values.iter().map(bounds).collect())
    }
}
