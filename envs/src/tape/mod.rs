//! The expression tape: every equation of a system, as one list of operations in which each is written once.

mod kernel;
mod symbol;

use std::collections::BinaryHeap;
use std::ops::Index;

use rustc_hash::FxHashMap;

pub(crate) use kernel::run_lanes;
pub use kernel::{Kernel, Layout};
pub use symbol::Symbol;

use crate::{Decimal, Function, Operator};

/// A node of a tape. Its operands come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What an expression can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    State(usize),
    /// An unknown constant.
    Unknown(usize),
    Disturbance(usize),
    /// The value that a control has for the period.
    Control(usize),
    /// The index of the period's action.
    Action,
    /// The index `k` of the period.
    Period,
    /// The time since the period began: 0 at a control instant.
    Elapsed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Literal(Decimal),
    Pi,
    Input(Input),
    Neg(Id),
    Apply(Function, Id),
    Combine(Operator, Id, Id),
    /// A truth value, then the result if it is 1, then the result if it is 0.
    Select(Id, Id, Id),
}

impl Op {
    pub fn operands(self) -> impl DoubleEndedIterator<Item = Id> {
        let operands = match self {
            Self::Literal(_) | Self::Pi | Self::Input(_) => [None; 3],
            Self::Neg(x) | Self::Apply(_, x) => [Some(x), None, None],
            Self::Combine(_, a, b) => [Some(a), Some(b), None],
            Self::Select(c, a, b) => [Some(c), Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }

    /// The same operation on other operands.
    pub fn map(self, new: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Literal(_) | Self::Pi | Self::Input(_) => self,
            Self::Neg(x) => Self::Neg(new(x)),
            Self::Apply(function, x) => Self::Apply(function, new(x)),
            Self::Combine(operator, a, b) => Self::Combine(operator, new(a), new(b)),
            Self::Select(c, a, b) => Self::Select(new(c), new(a), new(b)),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tape {
    ops: Vec<Op>,
    known: FxHashMap<Op, Id>,
}

impl Index<Id> for Tape {
    type Output = Op;

    fn index(&self, id: Id) -> &Op {
        &self.ops[id.index()]
    }
}

impl Tape {
    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// The node for `op`, which is added unless the tape has it.
    pub fn push(&mut self, op: Op) -> Id {
        if let Op::Neg(x) = op
            && let Op::Literal(value) = self[x]
        {
            return self.literal(-value);
        }
        *self.known.entry(op).or_insert_with(|| {
            self.ops.push(op);
            Id(self.ops.len() as u32 - 1)
        })
    }

    pub fn literal(&mut self, value: impl Into<Decimal>) -> Id {
        self.push(Op::Literal(value.into()))
    }

    pub fn input(&mut self, input: Input) -> Id {
        self.push(Op::Input(input))
    }

    pub fn combine(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        self.push(Op::Combine(operator, a, b))
    }

    /// The opposite of a truth value.
    pub fn not(&mut self, truth: Id) -> Id {
        let (no, yes) = (self.literal(0), self.literal(1));
        self.push(Op::Select(truth, no, yes))
    }

    /// The truth value of which `id` is the [opposite](Self::not), if it is one.
    pub fn opposite(&self, id: Id) -> Option<Id> {
        let is = |id: Id, value| matches!(self[id], Op::Literal(x) if x.whole() == Some(value));
        match self[id] {
            Op::Select(truth, no, yes) if is(no, 0) && is(yes, 1) => Some(truth),
            _ => None,
        }
    }

    /// The truth value of `a == b`.
    pub fn equal(&mut self, a: Id, b: Id) -> Id {
        let below = self.combine(Operator::AtMost, a, b);
        let above = self.combine(Operator::AtMost, b, a);
        self.combine(Operator::And, below, above)
    }

    /// `base ^ exponent`. Unless the exponent is a literal whole or half number, the base must be positive.
    pub fn power(&mut self, base: Id, exponent: Id) -> Id {
        if let Op::Literal(value) = self[exponent]
            && value.is_exact()
        {
            if let Some(whole) = value.whole() {
                return self.whole_power(base, whole);
            }
            if value.exponent() == -1
                && value.digits() % 5 == 0
                && let Ok(halves) = i32::try_from(value.digits() / 5)
            {
                let root = self.push(Op::Apply(Function::Sqrt, base));
                return self.whole_power(root, halves);
            }
        }
        let logarithm = self.push(Op::Apply(Function::Ln, base));
        let product = self.combine(Operator::Mul, exponent, logarithm);
        self.push(Op::Apply(Function::Exp, product))
    }

    fn whole_power(&mut self, base: Id, exponent: i32) -> Id {
        let one = self.literal(1);
        let Some(top) = exponent.unsigned_abs().checked_ilog2() else {
            // The base must still be defined.
            let zero = self.literal(0);
            let nothing = self.combine(Operator::Mul, zero, base);
            return self.combine(Operator::Add, nothing, one);
        };
        let mut power = base;
        for bit in (0..top).rev() {
            power = self.combine(Operator::Mul, power, power);
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                power = self.combine(Operator::Mul, power, base);
            }
        }
        match exponent < 0 {
            true => self.combine(Operator::Div, one, power),
            false => power,
        }
    }

    /// The entry of `values` at the index of the period's action; there must be at least one.
    pub(crate) fn by_action(&mut self, values: &[Id]) -> Id {
        let action = self.input(Input::Action);
        let (&last, others) = values.split_last().expect("there is an action");
        let mut value = last;
        for (index, &then) in others.iter().enumerate().rev() {
            if then != value {
                let index = self.literal(index as i32);
                let chosen = self.combine(Operator::AtMost, action, index);
                value = self.push(Op::Select(chosen, then, value));
            }
        }
        value
    }

    /// The time `t`. A map without a control period counts one unit for each step.
    pub fn time(&mut self, period: Option<Decimal>) -> Id {
        let index = self.input(Input::Period);
        let Some(period) = period else { return index };
        let (period, elapsed) = (self.literal(period), self.input(Input::Elapsed));
        let instant = self.combine(Operator::Mul, index, period);
        self.combine(Operator::Add, instant, elapsed)
    }

    /// Every node that `outputs` depend on, themselves included, operands first.
    pub fn needed(&self, outputs: &[Id]) -> Vec<Id> {
        // The latest first, so that a node's repeats come together, and the rest of the tape costs nothing.
        let (mut pending, mut needed) = (BinaryHeap::from(outputs.to_vec()), Vec::new());
        while let Some(id) = pending.pop() {
            if needed.last() != Some(&id) {
                needed.push(id);
                pending.extend(self[id].operands());
            }
        }
        needed.reverse();
        needed
    }

    /// The inputs that `outputs` depend on.
    pub fn inputs(&self, outputs: &[Id]) -> Vec<Input> {
        let input = |id| match self[id] {
            Op::Input(input) => Some(input),
            _ => None,
        };
        self.needed(outputs).into_iter().filter_map(input).collect()
    }

    /// `outputs` with each input replaced by what `replacement` gives for it, if anything.
    pub fn substitute(
        &mut self,
        outputs: &[Id],
        replacement: impl Fn(Input) -> Option<Id>,
    ) -> Vec<Id> {
        let needed = self.needed(outputs);
        let mut new = vec![Id(0); needed.last().map_or(0, |last| last.index() + 1)];
        for id in needed {
            new[id.index()] = match self[id] {
                Op::Input(input) => replacement(input).unwrap_or(id),
                op => self.push(op.map(|operand| new[operand.index()])),
            };
        }
        outputs.iter().map(|id| new[id.index()]).collect()
    }

    /// By how much a truth value holds: positive where it does, and negative where it does not.
    ///
    /// A comparison with a constant counts in units of that constant, so `abs(x) <= 2.4` gives
    /// `1 - abs(x) / 2.4`. Margins guide searches; no proof rests on one.
    pub fn margin(&mut self, truth: Id) -> Id {
        let mut margins: FxHashMap<Id, Id> = FxHashMap::default();
        for id in self.needed(&[truth]) {
            let of = |id| margins.get(&id).copied();
            let margin = match (self[id], self.opposite(id).and_then(of)) {
                (_, Some(opposite)) => self.push(Op::Neg(opposite)),
                (Op::Combine(Operator::Less | Operator::AtMost, a, b), _) => self.gap(a, b),
                (Op::Combine(logic @ (Operator::And | Operator::Or), a, b), _) => {
                    let Some((a, b)) = of(a).zip(of(b)) else {
                        continue;
                    };
                    let and = logic == Operator::And;
                    self.combine(if and { Operator::Min } else { Operator::Max }, a, b)
                }
                _ => continue,
            };
            margins.insert(id, margin);
        }
        margins.get(&truth).copied().unwrap_or_else(|| {
            let (yes, no) = (self.literal(1), self.literal(-1));
            self.push(Op::Select(truth, yes, no))
        })
    }

    /// `b - a`, over the magnitude of whichever is a constant other than 0.
    fn gap(&mut self, a: Id, b: Id) -> Id {
        let gap = self.combine(Operator::Sub, b, a);
        let constants = [a, b].into_iter().filter_map(|id| self.constant(id));
        match constants
            .filter_map(|x| Decimal::shortest(1.0 / x.abs()).ok())
            .min()
        {
            Some(scale) => {
                let scale = self.literal(scale);
                self.combine(Operator::Mul, gap, scale)
            }
            None => gap,
        }
    }

    /// The simulator's value of a node that reads no input.
    pub fn constant(&self, id: Id) -> Option<f64> {
        if let Op::Literal(value) = self[id] {
            return Some(value.nearest());
        }
        self.inputs(&[id]).is_empty().then(|| {
            let kernel = Kernel::new(self, Layout::default(), &[id]);
            let mut value = [0.0];
            kernel.run(&[], &mut kernel.registers(), &mut value);
            value[0]
        })
    }
}
