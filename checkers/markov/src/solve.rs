//! Proved bounds on the solution of x = B(x), where B takes the extreme over choices of c + P x.
//!
//! B is monotone, and iterating it approaches the one solution from any start (see `reduce`). So if B(u) <= u, the
//! iterates from u only fall, and u lies above the solution; if B(l) >= l, then l lies below it. [`Equations::certify`]
//! checks these inequalities with every rounding enclosed, and nothing else here needs to be trusted.
//!
//! Such a u is found by roughly solving u = (1 + η) B(u), which leaves B(u) below u by the share η: room for what
//! is rough about it. With T steps to go on average, u exceeds the solution by about the share η T.

use crate::prism::Extreme;

use super::Values;
use super::eliminate::ELIMINATION_COST;
use super::guess::Guess;
use super::matrix::Matrix;
use super::round::{above, below, error, width};
use soundwood_verdict::{Bounds, Meter, Reason};

/// The first η is the precision over this, which serves runs of a few thousand steps.
const FIRST_STEPS: f64 = 1e4;

/// The passes over the matrix that the first guess may take before another way is tried.
const FIRST_EFFORT: usize = 1000;

pub struct Equations {
    pub matrix: Matrix,
    /// For each choice: its c, and its probability of leaving the unknowns.
    pub constants: Vec<f64>,
    pub exits: Vec<f64>,
    pub extreme: Extreme,
    /// No coefficient is further from the truth than this many roundings.
    pub roundings: usize,
    /// No value is greater.
    pub ceiling: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Lower,
    Upper,
}

impl Equations {
    /// What solving takes for each state.
    pub const BYTES: usize = 128;

    /// Bounds on each unknown, which for the `starts` are within `precision` unless there is a reason.
    pub fn solve(&self, starts: &[usize], precision: f64, meter: &mut Meter) -> Values {
        let mut bounds = vec![[0.0, self.ceiling]; self.matrix.states()];
        let shortfall = self.narrow(&mut bounds, starts, precision, meter).err();
        // With the starts settled, the other states are only drawn.
        Values {
            bounds,
            shortfall: shortfall.filter(|_| !starts.is_empty()),
        }
    }

    fn narrow(
        &self,
        bounds: &mut [Bounds],
        starts: &[usize],
        precision: f64,
        meter: &mut Meter,
    ) -> Result<(), Reason> {
        if starts.is_empty() {
            return Ok(());
        }
        let widest = |bounds: &[Bounds]| {
            starts
                .iter()
                .map(|&start| width(bounds[start]))
                .fold(0.0, f64::max)
        };
        let mut eliminated = self.eliminate(self.trial_steps(), bounds, meter)?;

        let finest = 4.0 * self.error();
        let (mut slack, mut effort) = (finest.max(precision / FIRST_STEPS), FIRST_EFFORT);
        let mut guess = Guess::new(self);
        while widest(bounds) > precision {
            let has_upper = guess.settle(slack, effort, meter)?
                && self.certify(&guess.values, Side::Upper, bounds, meter)?;
            // Where every step earns enough, the upper bound scaled down is a lower one.
            let has_lower = (has_upper
                && self.certify(
                    &guess.scaled(1.0 - precision / 2.0),
                    Side::Lower,
                    bounds,
                    meter,
                )?)
                || (guess.settle(-slack, effort, meter)?
                    && self.certify(&guess.values, Side::Lower, bounds, meter)?);
            let settled = has_upper && has_lower;
            let (reached, is_stuck) = (widest(bounds), slack == finest && (settled || eliminated));
            if reached > precision && !eliminated && (is_stuck || !settled) {
                let steps = if is_stuck {
                    usize::MAX
                } else {
                    effort.saturating_mul(self.matrix.transitions()) / ELIMINATION_COST
                };
                eliminated = self.eliminate(steps, bounds, meter)?;
            }
            if is_stuck && widest(bounds) > precision {
                return Err(Reason::TooClose);
            }
            // A guess that does not settle may have no solution to find: with η T > 1 there is none.
            let needed = if settled { precision / reached } else { 1.0 };
            slack = finest.max(slack * needed.clamp(1e-3, 1.0) / 4.0);
            effort = effort.saturating_mul(2);
        }
        Ok(())
    }

    /// The relative error of B: a coefficient's, a mean's, and one more sum.
    fn error(&self) -> f64 {
        error((self.roundings + self.matrix.longest + 1) as f64)
    }

    /// Whether `values`, which are not negative, surely lie on `side` of the solution. If so, `bounds` take them in.
    fn certify(
        &self,
        values: &[f64],
        side: Side,
        bounds: &mut [Bounds],
        meter: &mut Meter,
    ) -> Result<bool, Reason> {
        self.matrix.spend(1, meter)?;
        let error = self.error();
        let holds = values.iter().enumerate().all(|(unknown, &value)| {
            let (image, _) = self.matrix.best(
                unknown,
                self.extreme,
                |choice| self.constants[choice],
                values,
            );
            let is_number = (0.0..f64::INFINITY).contains(&value) && image.is_finite();
            is_number
                && if side == Side::Upper {
                    above(image, error) <= value
                } else {
                    below(image, error) >= value
                }
        });
        for ([low, high], &value) in bounds.iter_mut().zip(values).filter(|_| holds) {
            match side {
                Side::Lower => *low = low.max(value),
                Side::Upper => *high = high.min(value),
            }
        }
        Ok(holds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use soundwood_verdict::Budget;

    #[test]
    fn a_guess_on_the_wrong_side_is_not_certified() {
        // x = 1 + y / 2 and y = 1 + x / 2, so both are 2.
        let mut matrix = Matrix::new();
        for other in [1, 0] {
            matrix.push(&[other], &[0.5]).unwrap();
            matrix.end_state();
        }
        let equations = Equations {
            matrix,
            constants: vec![1.0; 2],
            exits: vec![0.5; 2],
            extreme: Extreme::Max,
            roundings: 0,
            ceiling: f64::INFINITY,
        };
        let (mut bounds, mut meter) = ([[0.0, f64::INFINITY]; 2], Meter::start(&Budget::default()));
        let mut certify = |values: [f64; 2], side| {
            equations
                .certify(&values, side, &mut bounds, &mut meter)
                .unwrap()
        };
        assert!(
            !certify([2.0_f64.next_down(); 2], Side::Upper)
                && !certify([2.0_f64.next_up(); 2], Side::Lower)
        );
        assert!(!certify([3.0, 1.9], Side::Upper) && !certify([f64::NAN; 2], Side::Upper));
        assert!(certify([2.001; 2], Side::Upper) && certify([1.999; 2], Side::Lower));
        assert_eq!(bounds, [[1.999, 2.001]; 2]);
    }
}
