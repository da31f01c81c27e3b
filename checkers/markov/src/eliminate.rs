//! Solving a chain by eliminating its states, with no subtraction (Grassmann, Taksar and Heyman, 1985).
//!
//! Write row i as (eᵢ + Σⱼ pᵢⱼ) xᵢ = cᵢ + Σⱼ pᵢⱼ xⱼ, where e is the exit. By Cramer's rule and the matrix-tree theorem,
//! each x is a quotient of two sums of products, and every product has exactly one factor from each row. So if a row's
//! entries are each off by k roundings, every x is off by at most 2k (O'Cinneide, 1993), however slowly the chain
//! mixes. Each step below is an exact step, which keeps the solution, followed by such a change to one row; the
//! roundings of all steps add up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::round::{above, below, error};
use super::solve::Equations;
use soundwood_verdict::{Bounds, Meter, Reason};

/// One step of elimination takes about as long as this many entries of a pass over the matrix.
pub const ELIMINATION_COST: usize = 16;
/// About this many steps are a unit of work, and the meter is read after some hundreds of units.
const STEPS_PER_WORK: u64 = 128;
const UNPAID_STEPS: usize = 1 << 16;
/// Any chain is tried for this many steps, which is under a millisecond.
const LEAST_TRIAL: usize = 50_000;
/// A chain is thin with at most this many transitions for each state, as a walk on a line has.
const THIN: usize = 3;

/// A row that mentions later unknowns only. Its entries and exit sum to 1, within a rounding for each and one more.
struct Row {
    entries: std::ops::Range<usize>,
    exit: f64,
    constant: f64,
}

/// A product, and a note in `lost` if it underflowed or overflowed, which the count of roundings does not cover.
#[inline]
fn times(a: f64, b: f64, lost: &mut bool) -> f64 {
    *lost |= b != 0.0 && !(a * b).is_normal();
    a * b
}

impl Equations {
    /// The steps that elimination may take on trial. It does not care how slowly a chain mixes, and a thin or small
    /// one rarely fills in.
    pub fn trial_steps(&self) -> usize {
        let (choices, transitions) = (self.matrix.choices(), self.matrix.transitions());
        (4 * transitions * usize::from(transitions <= THIN * choices)).max(LEAST_TRIAL)
    }

    /// Narrows `bounds`, unless choices remain or [`Self::eliminated`] gives nothing sure. Returns whether it did.
    pub fn eliminate(
        &self,
        limit: usize,
        bounds: &mut [Bounds],
        meter: &mut Meter,
    ) -> Result<bool, Reason> {
        if !self.matrix.is_chain() {
            return Ok(false);
        }
        let Some((values, error)) =
            self.eliminated(|unknown| (unknown, self.constants[unknown]), limit, meter)?
        else {
            return Ok(false);
        };
        for ([low, high], value) in bounds.iter_mut().zip(values).filter(|_| error.is_finite()) {
            (*low, *high) = (low.max(below(value, error)), high.min(above(value, error)));
        }
        Ok(error.is_finite())
    }

    /// The solution where `pick` gives each unknown's choice and constant, and its relative [`error`] if no constant
    /// is negative. There is none past `limit` steps or the memory, or if some run never exits.
    pub fn eliminated(
        &self,
        pick: impl Fn(usize) -> (usize, f64),
        limit: usize,
        meter: &mut Meter,
    ) -> Result<Option<(Vec<f64>, f64)>, Reason> {
        let count = self.matrix.states();
        if self.matrix.transitions() > limit {
            return Ok(None);
        }
        self.matrix.spend(ELIMINATION_COST, meter)?;
        let (mut rows, mut entries) =
            (Vec::<Row>::with_capacity(count), Vec::<(usize, f64)>::new());
        // The row at hand: its entries, and the places of those before and after its own.
        let (mut dense, mut earlier, mut later) = (vec![0.0; count], BinaryHeap::new(), Vec::new());
        let (mut roundings, mut steps, mut paid, mut lost) = (0, 0, 0, false);
        for unknown in 0..count {
            let mut add =
                |target: usize, amount: f64, dense: &mut [f64], earlier: &mut BinaryHeap<_>| {
                    // A loop stands on both sides of the row, and so is left out.
                    if target != unknown && amount > 0.0 {
                        match (dense[target] == 0.0, target < unknown) {
                            (true, true) => earlier.push(Reverse(target)),
                            (true, false) => later.push(target),
                            _ => {}
                        }
                        dense[target] += amount;
                    }
                };
            let (choice, mut constant) = pick(unknown);
            self.matrix
                .entries(choice)
                .for_each(|(target, probability)| {
                    add(target, probability, &mut dense, &mut earlier)
                });
            let mut exit = self.exits[choice];
            roundings += self.roundings + self.matrix.targets(choice).len();
            while let Some(Reverse(pivot)) = earlier.pop() {
                let (row, weight) = (&rows[pivot], std::mem::take(&mut dense[pivot]));
                for &(target, probability) in &entries[row.entries.clone()] {
                    add(
                        target,
                        times(weight, probability, &mut lost),
                        &mut dense,
                        &mut earlier,
                    );
                }
                exit += times(weight, row.exit, &mut lost);
                constant += times(weight, row.constant, &mut lost);
                // The pivot's sum is taken for 1; then a product and a sum.
                roundings += row.entries.len() + 4;
                steps += row.entries.len() + 2;
            }
            let (first, inverse) = (
                entries.len(),
                later
                    .iter()
                    .fold(exit, |sum, &target| sum + dense[target])
                    .recip(),
            );
            entries.extend(later.drain(..).map(|target| {
                (
                    target,
                    times(inverse, std::mem::take(&mut dense[target]), &mut lost),
                )
            }));
            rows.push(Row {
                entries: first..entries.len(),
                exit: times(inverse, exit, &mut lost),
                constant: times(inverse, constant, &mut lost),
            });
            roundings += 1;
            if steps > paid + UNPAID_STEPS {
                meter
                    .spend((steps - std::mem::replace(&mut paid, steps)) as u64 / STEPS_PER_WORK)?;
            }
            if !inverse.is_normal()
                || steps > limit
                || meter.hold(4 * size_of_val(&entries[..])).is_err()
            {
                return Ok(None);
            }
        }

        let mut values = dense;
        for (unknown, row) in rows.iter().enumerate().rev() {
            let terms = entries[row.entries.clone()]
                .iter()
                .map(|&(target, probability)| times(probability, values[target], &mut lost));
            values[unknown] = terms.fold(row.constant, |sum, term| sum + term);
            // The row's sum is taken for 1, and the mean is rounded. These count once, and so fit in the doubled total.
            roundings += row.entries.len() + 2;
        }
        let error = if lost {
            f64::INFINITY
        } else {
            error(2.0 * roundings as f64)
        };
        Ok(values
            .iter()
            .all(|value| value.is_finite())
            .then_some((values, error)))
    }
}
