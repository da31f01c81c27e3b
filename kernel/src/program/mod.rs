//! A part of a tape, specialised to one action and period, in the few operations that enclosures need.

mod contract;
mod head;
mod lower;
mod on_models;
mod relax;
mod series;
#[cfg(test)]
mod tests;

pub(crate) use head::Wiring;
pub use lower::{Arithmetic, Binding};
pub use on_models::{BothBranches, Side, Splitter};
pub(crate) use relax::Relaxed;

use smallvec::{SmallVec, smallvec};

use crate::arithmetic::{Ball, Enclosure, Interval, Smooth};

/// Where a value is kept: the variables come first, then one slot for each instruction.
pub type Slot = usize;

/// A wrapped angle that needs more turns than this is only known to be within ±π.
const MAX_TURNS: usize = 8;

/// The simulator gives up on wrapping an angle somewhat beyond this.
const MAX_ANGLE: f64 = 1e6;

/// `constant + Σ factor · slot`.
#[derive(Clone, Debug)]
pub struct Linear<S> {
    pub constant: S,
    pub factors: Vec<S>,
    /// Contains the constant.
    pub offset: Ball,
    /// For each factor, a ball that contains it, and its slot.
    pub terms: Vec<(Ball, Slot)>,
}

impl<S: Enclosure> Linear<S> {
    /// Each factor and its slot.
    #[inline(always)]
    pub fn terms(&self) -> impl Iterator<Item = (&S, Slot)> {
        self.factors
            .iter()
            .zip(self.terms.iter().map(|term| term.1))
    }

    #[inline(always)]
    fn value(&self, values: &[S]) -> S {
        let mut sum = (self.offset != Ball::default()).then(|| self.constant.clone());
        for (factor, &(ball, slot)) in self.factors.iter().zip(&self.terms) {
            let term = match (ball.middle, ball.radius) {
                (1.0, 0.0) => values[slot].clone(),
                (-1.0, 0.0) => values[slot].negated(),
                _ => factor.times(&values[slot]),
            };
            sum = Some(match sum {
                Some(sum) => sum.plus(&term),
                None => term,
            });
        }
        sum.unwrap_or_else(|| self.constant.clone())
    }
}

#[derive(Clone, Debug)]
pub enum Instruction<S> {
    Variable,
    Linear(Linear<S>),
    Product(Slot, Slot),
    /// In a flow, `slope` holds the function's derivative at the argument (for cosine, its negative).
    Smooth {
        function: Smooth,
        argument: Slot,
        slope: Slot,
    },
    /// The larger of `a` and `b`, which is known to be at least `floor`. `gap` holds `a - b`.
    Max {
        a: Slot,
        b: Slot,
        gap: Slot,
        floor: f64,
    },
    Wrap(Slot),
    /// The largest whole number that is at most `quotient`, which holds `dividend / divisor`.
    Floor {
        quotient: Slot,
        dividend: Slot,
        divisor: Slot,
    },
    /// The truth of `gap <= 0`, or if `strict` of `gap < 0`.
    Below {
        gap: Slot,
        strict: bool,
    },
    And(Slot, Slot),
    Or(Slot, Slot),
    Select(Slot, Slot, Slot),
    /// One of the network's, which is undefined until that has been run.
    Output,
}

#[derive(Clone, Debug)]
pub struct Program<S = Interval> {
    pub instructions: Vec<Instruction<S>>,
    pub variables: usize,
    pub outputs: Vec<Slot>,
    /// For each slot, whether more than its sign or truth is ever needed.
    is_number: Vec<bool>,
    head: Option<head::Head>,
}

impl<S: Enclosure> Instruction<S> {
    /// The slots that the value is computed from.
    pub fn operands(&mut self) -> SmallVec<[&mut Slot; 4]> {
        match self {
            Self::Variable | Self::Output => smallvec![],
            Self::Linear(sum) => sum.terms.iter_mut().map(|term| &mut term.1).collect(),
            Self::Product(a, b) | Self::And(a, b) | Self::Or(a, b) => smallvec![a, b],
            Self::Smooth {
                argument, slope, ..
            } => smallvec![argument, slope],
            Self::Max { a, b, gap, .. } => smallvec![a, b, gap],
            Self::Floor {
                quotient,
                dividend,
                divisor,
            } => smallvec![quotient, dividend, divisor],
            Self::Wrap(x) | Self::Below { gap: x, .. } => smallvec![x],
            Self::Select(c, a, b) => smallvec![c, a, b],
        }
    }

    /// The slot that a `Max` or `Select` equals throughout `values`, if there is one.
    #[inline]
    fn branch(&self, values: &[S]) -> Option<Slot> {
        match *self {
            Self::Max { a, gap, .. } if values[gap].bounds().lo >= 0.0 => Some(a),
            Self::Max { b, gap, .. } if values[gap].bounds().hi <= 0.0 => Some(b),
            Self::Select(c, a, b) => values[c]
                .bounds()
                .truth()
                .map(|holds| if holds { a } else { b }),
            _ => None,
        }
    }

    /// Contains the instruction's value, given that each earlier slot's value is in `values`.
    #[inline(always)]
    fn value(&self, values: &[S]) -> S {
        let range = |slot: Slot| values[slot].bounds();
        match *self {
            Self::Variable => unreachable!("variables are given, not computed"),
            Self::Output => S::containing(Interval::UNDEFINED),
            Self::Linear(ref sum) => sum.value(values),
            Self::Product(a, b) if a == b => values[a].squared(),
            Self::Product(a, b) => values[a].times(&values[b]),
            Self::Smooth {
                function, argument, ..
            } => values[argument].apply(function),
            Self::Max { a, b, floor, .. } => match self.branch(values) {
                Some(slot) => values[slot].clone(),
                None => S::containing(range(a).max(range(b)).max(Interval::point(floor))),
            },
            Self::Wrap(angle) => wrapped(&values[angle]),
            Self::Floor {
                quotient,
                dividend,
                divisor,
            } => S::containing(floor(range(quotient), range(dividend), range(divisor))),
            Self::Below { gap, strict } => S::containing(below(range(gap), strict)),
            Self::And(a, b) => S::containing(range(a).min(range(b))),
            Self::Or(a, b) => S::containing(range(a).max(range(b))),
            Self::Select(c, a, b) => match self.branch(values) {
                Some(slot) => values[slot].clone(),
                None if range(c).is_defined() => S::containing(range(a).hull(range(b))),
                None => values[c].clone(),
            },
        }
    }
}

/// The truth of `gap <= 0`, or if `strict` of `gap < 0`.
#[inline(always)]
fn below(gap: Interval, strict: bool) -> Interval {
    let holds = |gap: f64| f64::from(if strict { gap < 0.0 } else { gap <= 0.0 });
    match gap.is_defined() {
        true => Interval {
            lo: holds(gap.hi),
            hi: holds(gap.lo),
        },
        false => gap,
    }
}

/// Contains the floor of `dividend / divisor`, given an enclosure of that quotient. The enclosure of a whole quotient
/// reaches below it, so the low end rises where an exact product shows that it may; the simulator's division is monotone.
fn floor(quotient: Interval, dividend: Interval, divisor: Interval) -> Interval {
    let (lo, hi) = (quotient.lo.floor(), quotient.hi.floor());
    let excess = (dividend - Interval::point(hi) * divisor) * divisor;
    let reaches = hi.is_finite() && excess.lo >= 0.0;
    Interval::new(if reaches { hi } else { lo }, hi)
}

fn wrapped<S: Enclosure>(angle: &S) -> S {
    if !Interval::around_zero(MAX_ANGLE).contains(angle.bounds()) {
        return S::containing(Interval::UNDEFINED);
    }
    let mut angle = angle.clone();
    for _ in 0..MAX_TURNS {
        let range = angle.bounds();
        let turn = match range {
            _ if range.magnitude() <= Interval::PI.lo => return angle,
            _ if range.lo > Interval::PI.hi => -2.0,
            _ if range.hi < -Interval::PI.hi => 2.0,
            _ => break,
        };
        angle = angle.plus(&S::pi().times(&S::exactly(turn)));
    }
    S::containing(Interval::around_zero(Interval::PI.hi))
}

impl<S: Enclosure> Program<S> {
    pub fn slots(&self) -> usize {
        self.instructions.len()
    }

    /// Fills `values` with an enclosure of every slot, given one of each variable.
    pub fn evaluate(&self, variables: &[S], values: &mut Vec<S>) {
        values.clear();
        values.extend_from_slice(&variables[..self.variables]);
        for instruction in &self.instructions[self.variables..] {
            values.push(instruction.value(values));
        }
        if let Some(head) = &self.head {
            head.evaluate(values);
        }
    }

    /// An enclosure of each output.
    pub fn image(&self, variables: &[S]) -> Vec<S> {
        let mut values = Vec::with_capacity(self.slots());
        self.evaluate(variables, &mut values);
        self.outputs
            .iter()
            .map(|&slot| values[slot].clone())
            .collect()
    }

    /// For each variable, whether anything but sums and constant factors is applied to it.
    pub fn nonlinear_variables(&self) -> Vec<bool> {
        let mut nonlinear = vec![false; self.slots()];
        let read = self.head.iter().flat_map(|head| &head.inputs);
        read.for_each(|&slot| nonlinear[slot] = true);
        for (slot, instruction) in self.instructions.iter().enumerate().rev() {
            if nonlinear[slot] || !matches!(instruction, Instruction::Linear(..)) {
                instruction
                    .clone()
                    .operands()
                    .into_iter()
                    .for_each(|operand| nonlinear[*operand] = true);
            }
        }
        nonlinear.truncate(self.variables);
        nonlinear
    }

    pub fn has_guards(&self) -> bool {
        use Instruction::{Linear, Product, Smooth, Variable};
        let smooth = |instruction: &_| {
            matches!(
                instruction,
                Variable | Linear(..) | Product(..) | Smooth { .. }
            )
        };
        !self.instructions.iter().all(smooth)
    }

    pub fn is_affine(&self) -> bool {
        let affine = |instruction| {
            matches!(
                instruction,
                &Instruction::Variable | &Instruction::Linear(..)
            )
        };
        self.instructions.iter().all(affine)
    }
}

impl Program {
    /// Contains the first output throughout the box `variables`.
    #[inline]
    pub fn value(&self, variables: &[Interval], values: &mut Vec<Interval>) -> Interval {
        self.evaluate(variables, values);
        values[self.outputs[0]]
    }

    /// The truth value of the first output throughout the box `variables`.
    #[inline]
    pub fn truth(&self, variables: &[Interval], values: &mut Vec<Interval>) -> Option<bool> {
        self.value(variables, values).truth()
    }
}
