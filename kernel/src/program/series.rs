//! The time series of an ODE's solution, by automatic differentiation (Moore, 1966).
//!
//! The coefficient of order k of slot s is row `k · stride + s`.

use super::{Instruction, Linear, Program, Slot};
use crate::arithmetic::{Ball, Convolution, Enclosure, Interval, Models, Precise, Smooth};

/// A table of enclosures that can be added and multiplied.
pub trait Rows<S> {
    /// `Σ factor · row(first + slot)`, without the constant; 0 if there is no sum.
    fn linear(&mut self, row: usize, sum: Option<&Linear<S>>, first: usize);
    fn convolve(&mut self, row: usize, sum: Convolution);
    fn divide(&mut self, row: usize, from: usize, divisor: i64);
}

impl<S> Rows<S> for Models {
    #[inline]
    fn linear(&mut self, row: usize, sum: Option<&Linear<S>>, first: usize) {
        Models::linear(
            self,
            row,
            Ball::default(),
            first,
            sum.map_or(&[], |sum| &sum.terms),
        );
    }

    #[inline]
    fn convolve(&mut self, row: usize, sum: Convolution) {
        Models::convolve(self, row, sum);
    }

    #[inline]
    fn divide(&mut self, row: usize, from: usize, divisor: i64) {
        let factor = Ball::near(1.0 / divisor as f64, 1);
        Models::linear(self, row, Ball::default(), 0, &[(factor, from)]);
    }
}

impl<S> Rows<S> for [Ball] {
    #[inline(always)]
    fn linear(&mut self, row: usize, sum: Option<&Linear<S>>, first: usize) {
        let terms = sum.map_or(&[][..], |sum| &sum.terms);
        self[row] = Ball::sum_of_products(
            terms
                .iter()
                .map(|&(factor, slot)| (factor, self[first + slot])),
        );
    }

    #[inline(always)]
    fn convolve(&mut self, row: usize, sum: Convolution) {
        let pairs = sum.terms();
        self[row] = match sum.ramp {
            true => {
                Ball::sum_of_products(pairs.map(|(weight, a, b)| (self[a].scaled(weight), self[b])))
            }
            false => Ball::sum_of_products(pairs.map(|(_, a, b)| (self[a], self[b]))),
        };
        if sum.divisor != 1 {
            Rows::<S>::divide(self, row, row, sum.divisor);
        }
    }

    #[inline(always)]
    fn divide(&mut self, row: usize, from: usize, divisor: i64) {
        self[row] = self[from].scaled(1.0 / divisor as f64);
    }
}

impl Rows<Precise> for [Precise] {
    fn linear(&mut self, row: usize, sum: Option<&Linear<Precise>>, first: usize) {
        let terms = sum
            .into_iter()
            .flat_map(Linear::terms)
            .map(|(factor, slot)| factor.times(&self[first + slot]));
        self[row] = terms.fold(Precise::whole(0), |sum, term| sum.plus(&term));
    }

    fn convolve(&mut self, row: usize, sum: Convolution) {
        let terms = sum.terms().map(|(weight, a, b)| {
            self[a]
                .times(&self[b])
                .times(&Precise::whole(weight as i64))
        });
        self[row] = terms
            .fold(Precise::whole(0), |sum, term| sum.plus(&term))
            .over(sum.divisor);
    }

    fn divide(&mut self, row: usize, from: usize, divisor: i64) {
        self[row] = self[from].over(divisor);
    }
}

/// Marks a guard that may go either way.
const OPEN: Slot = Slot::MAX;

impl<S: Enclosure> Program<S> {
    /// How each guard goes throughout `values`: the slot that a `Max` or `Select` equals, or a truth value.
    ///
    /// Returns whether that makes the rates one formula with no guard, and a defined one.
    pub fn branches(&self, values: &[S], branches: &mut Vec<Slot>) -> bool {
        branches.clear();
        branches.resize(self.slots(), 0);
        let defined = self
            .outputs
            .iter()
            .all(|&slot| values[slot].bounds().is_defined());
        if !self.has_guards() {
            return defined;
        }
        // Walks back from the rates. A guard that only feeds a decided one, or a branch not taken, does not matter.
        let mut matters = vec![false; self.slots()];
        self.outputs.iter().for_each(|&slot| matters[slot] = true);
        for (slot, instruction) in self.instructions.iter().enumerate().rev() {
            match *instruction {
                _ if !matters[slot] => {}
                Instruction::Variable => {}
                Instruction::Linear(ref sum) => {
                    sum.terms.iter().for_each(|term| matters[term.1] = true)
                }
                Instruction::Product(a, b) => (matters[a], matters[b]) = (true, true),
                Instruction::Smooth { argument, .. } => matters[argument] = true,
                Instruction::Max { .. } | Instruction::Select(..) => {
                    match instruction.branch(values) {
                        Some(taken) => (branches[slot], matters[taken]) = (taken, true),
                        None => branches[slot] = OPEN,
                    }
                }
                Instruction::Below { .. } | Instruction::And(..) | Instruction::Or(..) => {
                    branches[slot] = values[slot].bounds().truth().map_or(OPEN, Slot::from);
                }
                Instruction::Wrap(_) | Instruction::Output => branches[slot] = OPEN,
                Instruction::Floor { .. } if values[slot].bounds().width() == 0.0 => {}
                Instruction::Floor { .. } => branches[slot] = OPEN,
            }
        }
        defined && !branches.contains(&OPEN)
    }

    /// The gap, or a floor's quotient, that the last open one of the `branches` turns on, where the slots have these `values`.
    pub(crate) fn open_gap(&self, values: &[S], branches: &[Slot]) -> Option<Slot> {
        let mut slot = branches.iter().rposition(|&branch| branch == OPEN)?;
        loop {
            slot = match self.instructions[slot] {
                Instruction::Max { gap, .. } | Instruction::Below { gap, .. } => return Some(gap),
                Instruction::Floor { quotient, .. } => return Some(quotient),
                Instruction::And(a, b) | Instruction::Or(a, b) => {
                    if values[a].bounds().truth().is_none() {
                        a
                    } else {
                        b
                    }
                }
                Instruction::Select(truth, ..) => truth,
                _ => return None,
            };
        }
    }

    /// Computes the variables' rows of `order` from the rows below it. The outputs are the variables' rates.
    #[inline]
    pub(crate) fn variables_of_order<R: Rows<S> + ?Sized>(
        &self,
        rows: &mut R,
        stride: usize,
        order: usize,
    ) {
        for (variable, rate) in self.outputs.iter().enumerate() {
            rows.divide(
                order * stride + variable,
                (order - 1) * stride + rate,
                order as i64,
            );
        }
    }

    /// Computes the other slots' rows of `order`, with the guards going as [`Self::branches`] found.
    #[inline]
    pub(crate) fn others_of_order<R: Rows<S> + ?Sized>(
        &self,
        rows: &mut R,
        stride: usize,
        branches: &[Slot],
        order: usize,
    ) {
        for slot in self.variables..self.slots() {
            self.slot_of_order(rows, stride, branches, order, slot);
        }
    }

    #[inline(always)]
    pub(super) fn slot_of_order<R: Rows<S> + ?Sized>(
        &self,
        rows: &mut R,
        stride: usize,
        branches: &[Slot],
        order: usize,
        slot: Slot,
    ) {
        let first = order * stride;
        let row = first + slot;
        let sum = |a, b, count, ramp, divisor| Convolution {
            a,
            b,
            stride,
            count,
            ramp,
            divisor,
        };
        match self.instructions[slot] {
            Instruction::Linear(ref sum) => rows.linear(row, Some(sum), first),
            Instruction::Product(a, b) => {
                rows.convolve(row, sum(a, first + b, order + 1, false, 1))
            }
            // From u y = 1: yₖ = -y₀ Σ uⱼ yₖ₋ⱼ, over j from 1.
            Instruction::Smooth {
                function: Smooth::Recip,
                argument,
                ..
            } => {
                rows.convolve(row, sum(stride + argument, row - stride, order, false, 1));
                rows.convolve(row, sum(row, slot, 1, false, -1));
            }
            // From y' = g u': yₖ = Σ j uⱼ gₖ₋ⱼ / k.
            Instruction::Smooth {
                function,
                argument,
                slope,
            } => {
                let divisor = if function == Smooth::Cos {
                    -(order as i64)
                } else {
                    order as i64
                };
                rows.convolve(
                    row,
                    sum(
                        stride + argument,
                        first - stride + slope,
                        order,
                        true,
                        divisor,
                    ),
                );
            }
            Instruction::Max { .. } | Instruction::Select(..) => {
                rows.divide(row, first + branches[slot], 1)
            }
            // A decided truth value or floor does not change with time.
            _ => rows.linear(row, None, first),
        }
    }
}

impl Program {
    /// Contains the outputs' derivatives throughout `values`, with the guards going as `branches` say: for each variable,
    /// a column. They are the first order of a series in which that variable alone moves.
    pub(crate) fn jacobian(&self, values: &[Interval], branches: &[Slot]) -> Vec<Ball> {
        let slots = self.slots();
        let mut rows: Vec<Ball> = values.iter().map(|&value| value.into()).collect();
        rows.resize(2 * slots, Ball::default());
        let mut columns = Vec::with_capacity(self.variables * self.outputs.len());
        for variable in 0..self.variables {
            rows[slots + variable] = Ball::ONE;
            self.others_of_order(&mut rows[..], slots, branches, 1);
            columns.extend(self.outputs.iter().map(|&output| rows[slots + output]));
            rows[slots + variable] = Ball::default();
        }
        columns
    }
}
