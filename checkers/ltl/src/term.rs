//! Checked expressions, each stored once. A term's operands come before it, so nothing that walks them recurses.

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Truth(bool),
    Integer(i64),
    /// An index into the machine's symbols.
    Symbol(usize),
    /// The result of a faulty operation, as an index into the machine's faults.
    Undefined(usize),
}

pub const TRUE: Value = Value::Truth(true);
pub const FALSE: Value = Value::Truth(false);
/// The first of every machine's faults.
pub const ARITHMETIC_FAULT: &str = "an expression can divide by zero or overflow";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    And,
    Or,
    Equal,
    Less,
    AtMost,
    Plus,
    Minus,
    Times,
    Quotient,
    Remainder,
}

impl Operator {
    /// Division rounds towards zero, as in NuSMV. `FALSE &` and `TRUE |` guard an undefined operand.
    pub fn apply(self, a: Value, b: Value) -> Value {
        let integer = |result: Option<i64>| result.map_or(Value::Undefined(0), Value::Integer);
        match (self, a, b) {
            (Self::And, FALSE, _) | (Self::And, _, FALSE) => FALSE,
            (Self::Or, TRUE, _) | (Self::Or, _, TRUE) => TRUE,
            (_, fault @ Value::Undefined(_), _) | (_, _, fault @ Value::Undefined(_)) => fault,
            (Self::And, ..) => TRUE,
            (Self::Or, ..) => FALSE,
            (Self::Equal, ..) => Value::Truth(a == b),
            (_, Value::Integer(a), Value::Integer(b)) => match self {
                Self::Less => Value::Truth(a < b),
                Self::AtMost => Value::Truth(a <= b),
                Self::Plus => integer(a.checked_add(b)),
                Self::Minus => integer(a.checked_sub(b)),
                Self::Times => integer(a.checked_mul(b)),
                Self::Quotient => integer(a.checked_div(b)),
                _ => integer(a.checked_rem(b)),
            },
            _ => unreachable!("terms are type-checked"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Constant(Value),
    Variable(usize),
    Not(Id),
    Binary(Operator, Id, Id),
    If(Id, Id, Id),
    /// `value` if `variable` can take it, and otherwise the fault.
    Fitted {
        value: Id,
        variable: usize,
        fault: usize,
    },
    /// The operand's value in the next state.
    Next(Id),
    Until(Id, Id),
    /// CTL's `EX`, `EU` and `EG`, over fair runs. They are conditions on one state.
    SomeNext(Id),
    SomeUntil(Id, Id),
    SomeAlways(Id),
}

impl Term {
    pub fn is_quantified(self) -> bool {
        matches!(
            self,
            Self::SomeNext(_) | Self::SomeUntil(..) | Self::SomeAlways(_)
        )
    }

    pub fn operands(self) -> impl Iterator<Item = Id> {
        let operands = match self {
            Self::Constant(_) | Self::Variable(_) => [None; 3],
            Self::Not(a)
            | Self::Next(a)
            | Self::SomeNext(a)
            | Self::SomeAlways(a)
            | Self::Fitted { value: a, .. } => [Some(a), None, None],
            Self::Binary(_, a, b) | Self::Until(a, b) | Self::SomeUntil(a, b) => {
                [Some(a), Some(b), None]
            }
            Self::If(c, a, b) => [Some(c), Some(a), Some(b)],
        };
        operands.into_iter().flatten()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Terms {
    terms: IndexSet<Term, FxBuildHasher>,
    /// Whether each term reads a later state.
    temporal: Vec<bool>,
    /// Whether each term reads an input.
    inputs: Vec<bool>,
    /// The last variable that each term reads, or 0.
    last: Vec<usize>,
}

impl Index<Id> for Terms {
    type Output = Term;

    fn index(&self, id: Id) -> &Term {
        &self.terms[id]
    }
}

impl Terms {
    pub fn push(&mut self, term: Term) -> Id {
        if let Term::Not(negated) = term
            && let Term::Not(plain) = self[negated]
        {
            return plain;
        }
        let (id, is_new) = self.terms.insert_full(term);
        if is_new {
            let temporal = matches!(term, Term::Next(_) | Term::Until(..))
                || term.operands().any(|operand| self.temporal[operand]);
            let last = match term {
                Term::Variable(variable) => Some(variable),
                _ => term.operands().map(|operand| self.last[operand]).max(),
            };
            self.inputs
                .push(term.operands().any(|operand| self.inputs[operand]));
            self.temporal.push(temporal);
            self.last.push(last.unwrap_or(0));
        }
        id
    }

    pub fn is_temporal(&self, id: Id) -> bool {
        self.temporal[id]
    }

    /// Notes that a variable, which nothing reads yet, is an input.
    pub fn mark_input(&mut self, variable: Id) {
        self.inputs[variable] = true;
    }

    pub fn reads_input(&self, id: Id) -> bool {
        self.inputs[id]
    }

    pub fn last_variable(&self, id: Id) -> usize {
        self.last[id]
    }

    pub fn constant(&mut self, value: Value) -> Id {
        self.push(Term::Constant(value))
    }

    pub fn not(&mut self, a: Id) -> Id {
        self.push(Term::Not(a))
    }

    pub fn binary(&mut self, operator: Operator, a: Id, b: Id) -> Id {
        match (operator, self[a]) {
            (Operator::And, Term::Constant(TRUE)) | (Operator::Or, Term::Constant(FALSE)) => b,
            _ => self.push(Term::Binary(operator, a, b)),
        }
    }

    pub fn eventually(&mut self, a: Id) -> Id {
        let truth = self.constant(TRUE);
        self.push(Term::Until(truth, a))
    }

    pub fn always(&mut self, a: Id) -> Id {
        let failure = self.not(a);
        let fails = self.eventually(failure);
        self.not(fails)
    }

    /// `a`, if the term is `F a`.
    pub fn as_eventually(&self, id: Id) -> Option<Id> {
        match self[id] {
            Term::Until(before, a) if self[before] == Term::Constant(TRUE) => Some(a),
            _ => None,
        }
    }

    /// The terms that `roots` are made of, in order.
    pub fn needed(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let mut needed = vec![false; self.terms.len()];
        roots.into_iter().for_each(|root| needed[root] = true);
        for id in (0..needed.len()).rev() {
            if needed[id] {
                self[id].operands().for_each(|at| needed[at] = true);
            }
        }
        (0..needed.len()).filter(|&id| needed[id]).collect()
    }
}
