//! Measures over a bounded number of steps, by one backward pass for each step.
//!
//! The passes are one long formula in non-negative numbers, so `round` bounds them all at once. A positive value is
//! lifted to [`FLOOR`], so that nothing underflows and a computed 0 is a true 0. Lifting only raises a value, by at most
//! `FLOOR` a step, since a pass makes no difference larger.

use crate::prism::{Extreme, LEAST_PROBABILITY};

use super::matrix::Matrix;
use super::round::{above, below, error};
use super::space::{Earned, Space};
use soundwood_verdict::{Bounds, Meter, Reason};

/// Its product with any probability, even one that a DTMC has divided among 10¹⁰ commands, is a normal number.
const FLOOR: f64 = 1e3 * LEAST_PROBABILITY;

/// A matrix of at most so many transitions stays in the cache, even [`Unrolled`].
const UNROLLED_TRANSITIONS: usize = 1 << 14;
/// The meter of such a one is read after this many passes, since reading the clock can cost as much as a pass.
const UNWATCHED_PASSES: u64 = 32;

/// The open states' choices as flat lists. In a small model, finding each short row costs more than summing it.
struct Unrolled {
    /// Each choice's reward, and its first probability and target.
    firsts: Vec<(f64, f64, u32)>,
    /// Each further probability and target, with its choice.
    others: Vec<(f64, u32, u32)>,
    /// Each state, and how many choices it has.
    states: Vec<(u32, u32)>,
    sums: Vec<f64>,
}

impl Unrolled {
    fn new(matrix: &Matrix, open: &[bool], reward: impl Fn(usize) -> f64) -> Self {
        let (mut firsts, mut others, mut states) = (Vec::new(), Vec::new(), Vec::new());
        for state in (0..open.len()).filter(|&state| open[state]) {
            states.push((state as u32, matrix.choices_of(state).len() as u32));
            for choice in matrix.choices_of(state) {
                let (mut entries, at) = (matrix.entries(choice), firsts.len() as u32);
                let (target, probability) = entries.next().expect("a choice has a target");
                firsts.push((reward(choice), probability, target as u32));
                others
                    .extend(entries.map(|(target, probability)| (probability, target as u32, at)));
            }
        }
        let sums = vec![0.0; firsts.len()];
        Self {
            firsts,
            others,
            states,
            sums,
        }
    }

    /// No term goes through more roundings than one more than its choice has targets.
    fn pass(
        &mut self,
        values: &[f64],
        next: &mut [f64],
        better: impl Fn(f64, f64) -> f64,
        finish: impl Fn(f64) -> f64,
    ) {
        for (sum, &(reward, probability, target)) in self.sums.iter_mut().zip(&self.firsts) {
            *sum = reward + probability * values[target as usize];
        }
        for &(probability, target, choice) in &self.others {
            self.sums[choice as usize] += probability * values[target as usize];
        }
        let mut rest = &self.sums[..];
        for &(state, count) in &self.states {
            let own;
            (own, rest) = rest.split_at(count as usize);
            next[state as usize] = finish(own[1..].iter().copied().fold(own[0], &better));
        }
    }
}

impl Space {
    /// The probability of being in a `success` state after `steps` steps, where a run halts once it is not `open`.
    pub(super) fn probability_within(
        &self,
        open: &[bool],
        success: &[bool],
        steps: u64,
        extreme: Extreme,
        roots: &[usize],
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
        if (roots.iter()).any(|&root| bounds[root][0] < 1.0 && bounds[root][1] >= 1.0) {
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

    /// The expectation of the values `later` after `steps` steps, where a run that leaves `stay` before then counts 0.
    ///
    /// A pass is monotone, so each side's bounds go through it by themselves. The result is the point 0, or for a
    /// probability the point 1, exactly where that is its value, if that is so of `later`.
    pub(super) fn delayed(
        &self,
        later: &[Bounds],
        (stay, steps): (&[bool], u64),
        is_probability: bool,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Vec<Bounds>, Reason> {
        let mut carry = |values: Vec<f64>, side: usize, halted: f64, extreme| {
            // The states that halt a run have their own values only at the last step, which so comes first.
            let once = self.passes(stay, values, None, steps.min(1), extreme, meter)?;
            let value = |(bounds, &stays): (&Bounds, &bool)| {
                if stays || steps == 0 {
                    bounds[side]
                } else {
                    halted
                }
            };
            let values = once.iter().zip(stay).map(value).collect();
            self.passes(stay, values, None, steps.saturating_sub(1), extreme, meter)
        };
        let lifted = |&[_, high]: &Bounds| if high > 0.0 { high.max(FLOOR) } else { 0.0 };
        let lows = carry(
            later.iter().map(|bounds| bounds[0]).collect(),
            0,
            0.0,
            extreme,
        )?;
        let highs = carry(later.iter().map(lifted).collect(), 1, 0.0, extreme)?;
        let mut bounds: Vec<Bounds> = (lows.iter().zip(highs))
            .map(|(low, high)| [low[0], high[1]])
            .collect();
        if is_probability {
            let unsure = later.iter().map(|bounds| f64::from(bounds[0] < 1.0));
            let unsure = carry(unsure.collect(), 1, 1.0, extreme.opposite())?;
            for (bounds, unsure) in bounds.iter_mut().zip(unsure) {
                *bounds = if unsure[1] == 0.0 {
                    [1.0; 2]
                } else {
                    [bounds[0], bounds[1].min(1.0)]
                };
            }
        }
        Ok(bounds)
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
        let lifted = |value: f64| if value > 0.0 { value.max(FLOOR) } else { 0.0 };
        let is_small = matrix.transitions() <= UNROLLED_TRANSITIONS;
        let mut unrolled = is_small.then(|| Unrolled::new(matrix, open, reward));
        for step in 0..steps {
            if !is_small {
                matrix.spend(1, meter)?;
            } else if step.is_multiple_of(UNWATCHED_PASSES) {
                matrix.spend((steps - step).min(UNWATCHED_PASSES) as usize, meter)?;
            }
            match &mut unrolled {
                Some(unrolled) if extreme == Extreme::Min => {
                    unrolled.pass(&values, &mut next, |a, b| if b < a { b } else { a }, lifted)
                }
                Some(unrolled) => {
                    unrolled.pass(&values, &mut next, |a, b| if b > a { b } else { a }, lifted)
                }
                None => {
                    for state in (0..open.len()).filter(|&state| open[state]) {
                        next[state] = lifted(matrix.best(state, extreme, reward, &values).0);
                    }
                }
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
