//! Narrowing a box to the points at which a condition has a given truth value (HC4, Benhamou et al., 1999).

use super::{Instruction, Program, Side, Slot};
use crate::arithmetic::{Enclosure, Interval, Smooth};

impl Program {
    /// A part of the box that holds all its points where the truth value in `slot` is `wanted`: each operation, from
    /// the last back, narrows its operands to the values that give an allowed result.
    pub(crate) fn contracted(
        &self,
        ranges: &[Interval],
        slot: Slot,
        wanted: bool,
    ) -> Vec<Interval> {
        let mut values = Vec::new();
        self.evaluate(ranges, &mut values);
        // Only what the slot is computed from is narrowed, and never through a branch that may not be taken.
        let mut is_narrowed = vec![false; self.slots()];
        let narrow =
            |values: &mut Vec<Interval>, is_narrowed: &mut [bool], slot: Slot, to: Interval| {
                (values[slot], is_narrowed[slot]) = (values[slot].narrowed(to), true);
            };
        narrow(
            &mut values,
            &mut is_narrowed,
            slot,
            Interval::point(wanted.into()),
        );
        for slot in (self.variables..=slot).rev() {
            let (value, mut implied) = (values[slot], Vec::new());
            match (&self.instructions[slot], value.truth()) {
                _ if !is_narrowed[slot] => {}
                (&Instruction::And(a, b), Some(true)) | (&Instruction::Or(a, b), Some(false)) => {
                    implied.extend([(a, value), (b, value)]);
                }
                (&(Instruction::And(a, b) | Instruction::Or(a, b)), Some(truth)) => {
                    let decides = |other: Slot| values[other].truth() == Some(!truth);
                    implied.extend(
                        [(a, b), (b, a)]
                            .into_iter()
                            .filter(|pair| decides(pair.1))
                            .map(|pair| (pair.0, value)),
                    );
                }
                (&Instruction::Below { gap, .. }, Some(truth)) => {
                    let side = if truth { Side::Low } else { Side::High };
                    implied.push((gap, side.of(Interval::ZERO)));
                }
                (&Instruction::Max { a, b, .. }, _) => {
                    implied.extend([a, b].map(|x| (x, Side::Low.of(value))))
                }
                (&Instruction::Product(a, b), _) if a == b => {
                    implied.push((a, Interval::around_zero(value.apply(Smooth::Sqrt).hi)));
                }
                (Instruction::Linear(sum), _) => {
                    for (factor, operand) in sum.terms() {
                        let others = sum.terms().filter(|term| term.1 != operand);
                        let rest = others.fold(value - sum.constant, |rest, (&factor, x)| {
                            rest - factor * values[x]
                        });
                        implied.push((operand, rest * factor.recip()));
                    }
                }
                _ => {}
            }
            for (operand, range) in implied {
                narrow(&mut values, &mut is_narrowed, operand, range);
            }
        }
        values.truncate(ranges.len());
        values
    }
}

impl Program {
    /// As [`Self::image`], with each branch of an open `if` evaluated on the states that can take it.
    pub(crate) fn image_by_cases(&self, ranges: &[Interval]) -> Vec<Interval> {
        let (mut values, mut branch) = (ranges[..self.variables].to_vec(), Vec::new());
        for instruction in &self.instructions[self.variables..] {
            let mut value = instruction.value(&values);
            if let Instruction::Select(truth, a, b) = *instruction
                && values[truth] == Interval::EITHER
            {
                let [yes, no] = [(true, a), (false, b)].map(|(wanted, slot)| {
                    self.evaluate(&self.contracted(ranges, truth, wanted), &mut branch);
                    branch[slot].narrowed(values[slot])
                });
                value = value.narrowed(yes.hull(no));
            }
            values.push(value);
        }
        self.outputs.iter().map(|&slot| values[slot]).collect()
    }

    /// Each guard that compares one variable with a constant: the variable, and roughly the constant.
    pub fn switches(&self) -> Vec<(usize, f64)> {
        let switch = |instruction: &Instruction<Interval>| {
            let (Instruction::Below { gap, .. } | Instruction::Max { gap, .. }) = *instruction
            else {
                return None;
            };
            match &self.instructions[gap] {
                Instruction::Variable => Some((gap, 0.0)),
                Instruction::Linear(sum) => match sum.terms[..] {
                    [(factor, slot)] if slot < self.variables => {
                        Some((slot, -sum.offset.middle / factor.middle))
                    }
                    _ => None,
                },
                _ => None,
            }
        };
        self.instructions
            .iter()
            .filter_map(switch)
            .filter(|switch| switch.1.is_finite())
            .collect()
    }
}
