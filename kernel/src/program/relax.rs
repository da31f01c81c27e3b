//! A smooth stand-in for a flow whose guards are open, and a bound on how far the true rates lie from it.
//!
//! Each guard's slot becomes a fixed mixture of its branches, or a constant; a steep function becomes a line. The true program is the stand-in with a
//! *defect* added at each such slot, so by the mean value theorem the rates differ by the defects times the stand-in's
//! derivatives, taken anywhere between the two.

use super::{Instruction, Linear, Program, Slot};
use crate::arithmetic::{Ball, Enclosure, Interval, Models, Smooth};

/// On a wider range, a series says less of a function that saturates than a line does.
const STEEP: f64 = 1.2;

/// What a line leaves of such a function is bounded on so many parts of the range.
const PARTS: usize = 24;

/// Whether a function is more like a switch than like a polynomial on this range.
pub(super) fn is_steep(function: Smooth, range: Interval) -> bool {
    matches!(function, Smooth::Tanh | Smooth::Atan) && range.is_bounded() && range.width() > STEEP
}

/// Roughly the slope of its chord.
pub(super) fn chord(function: Smooth, range: Interval) -> f64 {
    range.apply(function).width() / range.width()
}

/// Contains `function(x) - slope · x` on a range.
pub(super) fn beside_line(function: Smooth, slope: f64, range: Interval) -> Interval {
    let wall = |at: usize| match at {
        0 => range.lo,
        PARTS => range.hi,
        _ => (range.lo + range.width() * (at as f64 / PARTS as f64)).min(range.hi),
    };
    let rest = |part: Interval| part.apply(function) - Interval::point(slope) * part;
    match range.is_bounded() {
        true => (0..PARTS).fold(Interval::EMPTY, |all, at| {
            all.hull(rest(Interval::new(wall(at), wall(at + 1))))
        }),
        false => Interval::UNDEFINED,
    }
}

pub struct Relaxed {
    pub program: Program,
    /// For each guard: its slot, the weight of its first branch, and its constant.
    guards: Vec<(Slot, f64, f64)>,
}

impl Program {
    /// Whether a stand-in would replace a smooth function, where the slots have these `values`.
    pub(crate) fn is_steep(&self, values: &[Interval]) -> bool {
        self.instructions.iter().any(|instruction| {
            matches!(*instruction, Instruction::Smooth { function, argument, .. } if is_steep(function, values[argument]))
        })
    }

    /// The stand-in that fits best where the slots have these `values`. `None` if an angle is wrapped.
    pub(crate) fn relaxed(&self, values: &[Interval]) -> Option<Relaxed> {
        let mut relaxed = Relaxed {
            program: self.clone(),
            guards: Vec::new(),
        };
        for (slot, instruction) in self.instructions.iter().enumerate() {
            let (weight, terms) = match *instruction {
                Instruction::Max { b, gap, .. } => {
                    let Interval { lo, hi } = values[gap];
                    let weight = if lo >= 0.0 {
                        1.0
                    } else {
                        (hi / (hi - lo)).max(0.0)
                    };
                    (weight, vec![(1.0, b), (weight, gap)])
                }
                Instruction::Select(truth, a, b) => {
                    let weight = values[truth].truth().map_or(0.5, f64::from);
                    (weight, vec![(weight, a), (1.0 - weight, b)])
                }
                Instruction::Below { .. }
                | Instruction::And(..)
                | Instruction::Or(..)
                | Instruction::Floor { .. } => (0.0, Vec::new()),
                Instruction::Smooth {
                    function, argument, ..
                } if is_steep(function, values[argument]) => {
                    let weight = chord(function, values[argument]);
                    (weight, vec![(weight, argument)])
                }
                Instruction::Wrap(_) => return None,
                _ => continue,
            };
            let constant = match instruction {
                Instruction::Select(..) => 0.0,
                _ => (self.excess(slot, weight, values, |a, b| values[a] - values[b])).middle(),
            };
            // A branch with no weight need not be defined.
            let terms = terms.into_iter().filter(|term| term.0 != 0.0);
            relaxed.program.instructions[slot] = Instruction::Linear(Linear {
                constant: Interval::point(constant),
                factors: terms.clone().map(|term| Interval::point(term.0)).collect(),
                offset: Ball::exact(constant),
                terms: terms
                    .map(|(factor, slot)| (Ball::exact(factor), slot))
                    .collect(),
            });
            relaxed.guards.push((slot, weight, constant));
        }
        relaxed.program.is_number.fill(true);
        Some(relaxed)
    }

    /// Contains a guard's value less the mixture of its branches, where the slots have these `values`, and two of them
    /// this `difference`.
    fn excess(
        &self,
        slot: Slot,
        weight: f64,
        values: &[Interval],
        difference: impl FnOnce(Slot, Slot) -> Interval,
    ) -> Interval {
        let weight = Interval::point(weight);
        match self.instructions[slot] {
            // max(gap, 0) - weight · gap is convex and not negative, and 0 at 0.
            Instruction::Max { gap, .. } => {
                let at = |gap: f64| {
                    Interval::point(gap)
                        * if gap > 0.0 {
                            Interval::ONE - weight
                        } else {
                            -weight
                        }
                };
                Interval::ZERO
                    .hull(at(values[gap].lo))
                    .hull(at(values[gap].hi))
            }
            Instruction::Select(truth, a, b) => {
                let difference = difference(a, b);
                let off = |share: Interval| {
                    if share == Interval::ZERO {
                        share
                    } else {
                        share * difference
                    }
                };
                let (yes, no) = (off(Interval::ONE - weight), off(-weight));
                match values[truth].truth() {
                    Some(holds) => {
                        if holds {
                            yes
                        } else {
                            no
                        }
                    }
                    None => yes.hull(no) + values[truth] * Interval::ZERO,
                }
            }
            Instruction::Smooth {
                function, argument, ..
            } => beside_line(function, weight.lo, values[argument]),
            _ => values[slot],
        }
    }
}

impl Relaxed {
    /// Given the rows and the `true_values` of the original's slots in some states, fills `values` with enclosures of the
    /// stand-in's slots there under any share of the defects. Returns a bound on how far each true output lies from the
    /// stand-in's. It overwrites the `spare` row.
    pub fn evaluate(
        &self,
        original: &Program,
        (models, spare): (&mut Models, usize),
        true_values: &[Interval],
        values: &mut Vec<Interval>,
    ) -> Vec<f64> {
        let (program, slots) = (&self.program, self.program.slots());
        let mut defects = vec![Interval::ZERO; slots];
        for &(slot, weight, constant) in &self.guards {
            let difference = |a: Slot, b: Slot| {
                let terms = [(Ball::ONE, a), (Ball::exact(-1.0), b)];
                models.linear(spare, Ball::default(), 0, &terms);
                (true_values[a] - true_values[b]).narrowed(models.ball(spare).bounds())
            };
            let excess = original.excess(slot, weight, true_values, difference);
            defects[slot] = Interval::ZERO.hull(excess - Interval::point(constant));
        }
        values.clear();
        values.extend_from_slice(&true_values[..program.variables]);
        for (instruction, &defect) in program
            .instructions
            .iter()
            .zip(&defects)
            .skip(program.variables)
        {
            values.push(instruction.value(values) + defect);
        }
        // The first order of a series in which only the defects move.
        let mut rows: Vec<Ball> = values.iter().map(|&value| value.into()).collect();
        rows.resize(2 * slots, Ball::default());
        for slot in program.variables..slots {
            program.slot_of_order(&mut rows[..], slots, &[], 1, slot);
            rows[slots + slot] = rows[slots + slot] + defects[slot].into();
        }
        program
            .outputs
            .iter()
            .map(|&slot| rows[slots + slot].bounds().magnitude())
            .collect()
    }
}
