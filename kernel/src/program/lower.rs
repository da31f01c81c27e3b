//! From a tape to a program: constants are folded, and branches that they decide are taken.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use soundwood_envs::{Decimal, Function, Id, Op, Operator, Tape};

use super::{Instruction, Linear, Program, Slot, below, floor};
use crate::arithmetic::{Enclosure, Interval, Smooth};

/// Longer sums are broken up, which keeps lowering linear and rounding bounds valid.
const MAX_TERMS: usize = 32;

/// What a node of the tape stands for.
#[derive(Clone, Copy, Debug)]
pub enum Binding {
    Variable(usize),
    /// Some fixed number in this range.
    Fixed(Interval),
}

/// Which values a program must enclose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// The real ones and the simulator's: each operation stays an instruction of its own.
    Simulated,
    /// The real ones: sums and constant factors are merged.
    Real,
    /// As `Real`, with what time series need.
    Flow,
}

/// `constant + Σ factor · slot`. A slot stays even if its factor is 0, since it may be undefined.
#[derive(Clone)]
struct Sum<S> {
    constant: S,
    terms: SmallVec<[(S, Slot); 2]>,
}

impl<S: Enclosure> Sum<S> {
    fn constant(constant: S) -> Self {
        Self {
            constant,
            terms: SmallVec::new(),
        }
    }

    fn slot(slot: Slot) -> Self {
        Self {
            constant: S::exactly(0.0),
            terms: smallvec![(S::exactly(1.0), slot)],
        }
    }

    fn as_constant(&self) -> Option<&S> {
        self.terms.is_empty().then_some(&self.constant)
    }

    fn as_multiple(&self) -> Option<(S, Slot)> {
        (self.terms.len() == 1 && self.constant.bounds() == Interval::ZERO)
            .then(|| self.terms[0].clone())
    }

    fn scaled(&self, factor: &S) -> Self {
        Self {
            constant: self.constant.times(factor),
            terms: self
                .terms
                .iter()
                .map(|(own, slot)| (own.times(factor), *slot))
                .collect(),
        }
    }

    fn negated(&self) -> Self {
        self.scaled(&S::exactly(-1.0))
    }

    fn plus(&self, other: &Self) -> Self {
        let mut terms = self.terms.clone();
        for (factor, slot) in &other.terms {
            match terms.iter_mut().find(|term| term.1 == *slot) {
                Some(term) => term.0 = term.0.plus(factor),
                None => terms.push((factor.clone(), *slot)),
            }
        }
        Self {
            constant: self.constant.plus(&other.constant),
            terms,
        }
    }
}

struct Lowering<S> {
    arithmetic: Arithmetic,
    instructions: Vec<Instruction<S>>,
    /// The value of each node so far.
    sums: FxHashMap<Id, Sum<S>>,
    /// The nodes whose sums have been given a slot.
    slots: FxHashMap<Id, Slot>,
    products: FxHashMap<(Slot, Slot), Slot>,
    functions: FxHashMap<(Smooth, Slot), Slot>,
}

impl<S: Enclosure> Program<S> {
    /// The program for `outputs`. `bind` must answer for every input, and may for other nodes.
    pub fn lower(
        tape: &Tape,
        outputs: &[Id],
        variables: usize,
        bind: impl Fn(Id) -> Option<Binding>,
        arithmetic: Arithmetic,
    ) -> Self {
        let needed = tape.needed(outputs);
        let mut lowering = Lowering {
            arithmetic,
            instructions: vec![Instruction::Variable; variables],
            sums: FxHashMap::with_capacity_and_hasher(needed.len(), Default::default()),
            slots: FxHashMap::default(),
            products: FxHashMap::default(),
            functions: FxHashMap::default(),
        };
        for id in needed {
            let mut sum = match (bind(id), tape[id]) {
                (Some(Binding::Variable(variable)), _) => Sum::slot(variable),
                (Some(Binding::Fixed(range)), _) => Sum::constant(S::containing(range)),
                (_, Op::Input(_)) => Sum::constant(S::containing(Interval::UNDEFINED)),
                (_, Op::Literal(value)) => Sum::constant(S::decimal(value)),
                (_, Op::Pi) => Sum::constant(S::pi()),
                (_, Op::Neg(x)) => lowering.sums[&x].negated(),
                (_, Op::Apply(function, x)) => lowering.apply(function, x),
                (_, Op::Combine(operator, a, b)) => lowering.combine(operator, a, b),
                (_, Op::Select(c, a, b)) => lowering.select(c, a, b),
            };
            // A change of sign is exact, so it can join the next operation.
            let signed = sum.as_multiple().is_some_and(|(factor, _)| {
                [Interval::ONE, -Interval::ONE].contains(&factor.bounds())
            });
            let rounds = arithmetic == Arithmetic::Simulated && !sum.terms.is_empty() && !signed;
            if rounds || sum.terms.len() > MAX_TERMS {
                sum = Sum::slot(lowering.place(&sum));
            }
            lowering.sums.insert(id, sum);
        }
        let outputs = outputs.iter().map(|&id| lowering.slot(id)).collect();
        Self {
            instructions: lowering.instructions,
            variables,
            outputs,
            is_number: Vec::new(),
            head: None,
        }
        .pruned()
    }

    /// Without the instructions that no output needs.
    fn pruned(mut self) -> Self {
        let mut needed: Vec<bool> = (0..self.slots())
            .map(|slot| slot < self.variables)
            .collect();
        let mut open = self.outputs.clone();
        while let Some(slot) = open.pop() {
            if !std::mem::replace(&mut needed[slot], true) {
                open.extend(
                    self.instructions[slot]
                        .operands()
                        .into_iter()
                        .map(|operand| *operand),
                );
            }
        }
        let before = |count: &mut Slot, &needed: &bool| {
            Some(std::mem::replace(count, *count + usize::from(needed)))
        };
        let moved: Vec<Slot> = needed.iter().scan(0, before).collect();
        let mut needed = needed.into_iter();
        self.instructions.retain(|_| needed.next() == Some(true));
        let operands = self.instructions.iter_mut().flat_map(Instruction::operands);
        operands
            .chain(&mut self.outputs)
            .for_each(|slot| *slot = moved[*slot]);

        self.is_number = vec![false; self.slots()];
        self.outputs
            .iter()
            .for_each(|&slot| self.is_number[slot] = true);
        for instruction in &mut self.instructions {
            let numbers = match instruction {
                Instruction::Max { a, b, .. } | Instruction::Select(_, a, b) => smallvec![a, b],
                Instruction::Below { .. } | Instruction::And(..) | Instruction::Or(..) => {
                    smallvec![]
                }
                _ => instruction.operands(),
            };
            numbers
                .into_iter()
                .for_each(|slot| self.is_number[*slot] = true);
        }
        self
    }
}

impl<S: Enclosure> Lowering<S> {
    fn emit(&mut self, instruction: Instruction<S>) -> Slot {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    /// A slot that holds `sum`.
    fn place(&mut self, sum: &Sum<S>) -> Slot {
        match sum.as_multiple() {
            Some((factor, slot)) if factor.bounds() == Interval::ONE => slot,
            _ => self.emit(Instruction::Linear(Linear {
                constant: sum.constant.clone(),
                factors: sum.terms.iter().map(|term| term.0.clone()).collect(),
                offset: sum.constant.bounds().into(),
                terms: sum
                    .terms
                    .iter()
                    .map(|(factor, slot)| (factor.bounds().into(), *slot))
                    .collect(),
            })),
        }
    }

    fn slot(&mut self, id: Id) -> Slot {
        if let Some(&slot) = self.slots.get(&id) {
            return slot;
        }
        let slot = self.place(&self.sums[&id].clone());
        self.slots.insert(id, slot);
        slot
    }

    /// The node as a constant factor and a slot.
    fn factored(&mut self, id: Id) -> (S, Slot) {
        self.sums[&id]
            .as_multiple()
            .unwrap_or_else(|| (S::exactly(1.0), self.slot(id)))
    }

    fn product(&mut self, a: Slot, b: Slot) -> Slot {
        let key = (a.min(b), a.max(b));
        if !self.products.contains_key(&key) {
            let slot = self.emit(Instruction::Product(a, b));
            self.products.insert(key, slot);
        }
        self.products[&key]
    }

    fn smooth(&mut self, function: Smooth, argument: Slot) -> Slot {
        if let Some(&slot) = self.functions.get(&(function, argument)) {
            return slot;
        }
        let slot = self.emit(Instruction::Smooth {
            function,
            argument,
            slope: argument,
        });
        self.functions.insert((function, argument), slot);
        if self.arithmetic == Arithmetic::Flow {
            let slope = self.slope(function, argument, slot);
            self.instructions[slot] = Instruction::Smooth {
                function,
                argument,
                slope,
            };
        }
        slot
    }

    /// A slot with the derivative of `function` at `argument`, where the function's value is in `value`.
    fn slope(&mut self, function: Smooth, argument: Slot, value: Slot) -> Slot {
        let mut one_and_square = |sign: f64, slot: Slot| {
            let square = Sum::slot(self.product(slot, slot)).scaled(&S::exactly(sign));
            self.place(&square.plus(&Sum::constant(S::exactly(1.0))))
        };
        match function {
            // A reciprocal's series needs no slope.
            Smooth::Recip | Smooth::Exp => value,
            Smooth::Tan => one_and_square(1.0, value),
            Smooth::Tanh => one_and_square(-1.0, value),
            Smooth::Atan => {
                let divisor = one_and_square(1.0, argument);
                self.smooth(Smooth::Recip, divisor)
            }
            Smooth::Sin => self.smooth(Smooth::Cos, argument),
            Smooth::Cos => self.smooth(Smooth::Sin, argument),
            Smooth::Ln => self.smooth(Smooth::Recip, argument),
            Smooth::Sqrt => {
                let twice = self.place(&Sum::slot(value).scaled(&S::exactly(2.0)));
                self.smooth(Smooth::Recip, twice)
            }
        }
    }

    fn apply(&mut self, function: Function, x: Id) -> Sum<S> {
        let sum = self.sums[&x].clone();
        let smooth = match function {
            Function::Sin => Smooth::Sin,
            Function::Cos => Smooth::Cos,
            Function::Tan => Smooth::Tan,
            Function::Atan => Smooth::Atan,
            Function::Tanh => Smooth::Tanh,
            Function::Exp => Smooth::Exp,
            Function::Ln => Smooth::Ln,
            Function::Sqrt => Smooth::Sqrt,
            Function::Abs => return self.max(&sum, &sum.negated(), 0.0),
            Function::Float32 => return self.cast(&sum),
            Function::Wrap => {
                let angle = self.slot(x);
                return Sum::slot(self.emit(Instruction::Wrap(angle)));
            }
        };
        if let Some(constant) = sum.as_constant() {
            return Sum::constant(constant.apply(smooth));
        }
        let argument = self.slot(x);
        Sum::slot(self.smooth(smooth, argument))
    }

    /// The cast to `f32`, which is undefined where it may overflow.
    fn cast(&mut self, sum: &Sum<S>) -> Sum<S> {
        let about = |value: i32, error: f32| S::decimal(Decimal::from(value).within(error.into()));
        let cast = sum
            .scaled(&about(1, 0.5 * f32::EPSILON))
            .plus(&Sum::constant(about(0, f32::MIN_POSITIVE)));
        match sum.as_constant().map(S::bounds) {
            Some(range) if range.magnitude() > f32::MAX.into() => {
                Sum::constant(S::containing(Interval::UNDEFINED))
            }
            Some(Interval { lo, hi }) if lo as f32 == hi as f32 => {
                Sum::constant(S::exactly((lo as f32).into()))
            }
            Some(_) => cast,
            // This multiple overflows before the cast does. It joins the sum with a factor of 0.
            None => {
                let factor = 2f64.powi(S::MAX_EXPONENT + 1 - f32::MAX_EXP);
                let multiple = self.place(&sum.scaled(&S::exactly(factor)));
                cast.plus(&Sum::slot(multiple).scaled(&S::exactly(0.0)))
            }
        }
    }

    fn max(&mut self, a: &Sum<S>, b: &Sum<S>, floor: f64) -> Sum<S> {
        let gap = a.plus(&b.negated());
        match gap.as_constant().map(S::bounds) {
            Some(gap) if gap.lo >= 0.0 => a.clone(),
            Some(gap) if gap.hi <= 0.0 => b.clone(),
            _ => {
                let [a, b, gap] = [a, b, &gap].map(|sum| self.place(sum));
                Sum::slot(self.emit(Instruction::Max { a, b, gap, floor }))
            }
        }
    }

    fn combine(&mut self, operator: Operator, a: Id, b: Id) -> Sum<S> {
        let (left, right) = (self.sums[&a].clone(), self.sums[&b].clone());
        let constants = (left.as_constant(), right.as_constant());
        match (operator, constants) {
            (Operator::Add, _) => left.plus(&right),
            (Operator::Sub, _) => left.plus(&right.negated()),
            (Operator::Mul, (Some(factor), _)) => right.scaled(factor),
            (Operator::Mul, (_, Some(factor))) => left.scaled(factor),
            (Operator::Mul, _) => {
                let ((a_factor, a), (b_factor, b)) = (self.factored(a), self.factored(b));
                Sum::slot(self.product(a, b)).scaled(&a_factor.times(&b_factor))
            }
            (Operator::Div, (_, Some(divisor))) => left.scaled(&divisor.apply(Smooth::Recip)),
            (Operator::Div, (dividend, None)) => {
                let divisor = self.slot(b);
                let recip = self.smooth(Smooth::Recip, divisor);
                let (factor, slot) = match dividend {
                    Some(factor) => (factor.clone(), recip),
                    None => {
                        let (factor, a) = self.factored(a);
                        (factor, self.product(a, recip))
                    }
                };
                Sum::slot(slot).scaled(&factor)
            }
            (Operator::FloorDiv, _) => {
                let quotient = self.combine(Operator::Div, a, b);
                if let (Some(quotient), (Some(a), Some(b))) = (quotient.as_constant(), constants) {
                    let whole = floor(quotient.bounds(), a.bounds(), b.bounds());
                    return Sum::constant(S::containing(whole));
                }
                let instruction = Instruction::Floor {
                    quotient: self.place(&quotient),
                    dividend: self.slot(a),
                    divisor: self.slot(b),
                };
                Sum::slot(self.emit(instruction))
            }
            (Operator::Max, _) => self.max(&left, &right, f64::NEG_INFINITY),
            (Operator::Min, _) => self
                .max(&left.negated(), &right.negated(), f64::NEG_INFINITY)
                .negated(),
            (Operator::Less | Operator::AtMost, _) => {
                let (gap, strict) = (left.plus(&right.negated()), operator == Operator::Less);
                if let Some(gap) = gap.as_constant() {
                    return Sum::constant(S::containing(below(gap.bounds(), strict)));
                }
                let gap = self.place(&gap);
                Sum::slot(self.emit(Instruction::Below { gap, strict }))
            }
            (Operator::And, (Some(a), Some(b))) => {
                Sum::constant(S::containing(a.bounds().min(b.bounds())))
            }
            (Operator::Or, (Some(a), Some(b))) => {
                Sum::constant(S::containing(a.bounds().max(b.bounds())))
            }
            (Operator::And | Operator::Or, _) => {
                let logic = if operator == Operator::And {
                    Instruction::And
                } else {
                    Instruction::Or
                };
                let instruction = logic(self.slot(a), self.slot(b));
                Sum::slot(self.emit(instruction))
            }
        }
    }

    fn select(&mut self, c: Id, a: Id, b: Id) -> Sum<S> {
        let [truth, yes, no] = [c, a, b].map(|id| self.sums[&id].as_constant().map(S::bounds));
        match (truth.and_then(Interval::truth), yes.zip(no)) {
            (Some(holds), _) => self.sums[&if holds { a } else { b }].clone(),
            // Which of two constants it is does not change within a period, so it is no guard.
            (None, Some((yes, no))) if truth == Some(Interval::EITHER) => {
                Sum::constant(S::containing(yes.hull(no)))
            }
            _ => {
                let instruction = Instruction::Select(self.slot(c), self.slot(a), self.slot(b));
                Sum::slot(self.emit(instruction))
            }
        }
    }
}
