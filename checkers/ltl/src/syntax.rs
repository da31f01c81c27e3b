//! Expressions and formulas of LTL and CTL as written.

use soundwood_envs::{SourceError, Span};

use super::term::Operator;

pub type Read<T> = Result<T, SourceError>;

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Name(String),
    /// `a.b[i]`. Flattening leaves none.
    Path(String, Vec<Step>),
    /// What flattening makes of `a[i]`: the index, and this many elements from `low` on.
    Element {
        low: i64,
        count: usize,
    },
    /// With this many arguments.
    Call(Function, usize),
    /// CTL's `E` or, with `all`, `A`, before `X`, `F`, `G` or `U`.
    Quantified {
        all: bool,
        operator: u8,
    },
    Truth(bool),
    Integer(i64),
    Real(f64),
    Not,
    Negative,
    /// SMV's `next(..)`.
    Primed,
    Next,
    Eventually,
    Always,
    Binary(Operator),
    Greater,
    AtLeast,
    Unequal,
    Implies,
    Iff,
    Xor,
    Until,
    Release,
    WeakUntil,
    In,
    Range,
    /// The union of this many sets or values.
    Set(usize),
    /// This many pairs of a condition and a result.
    Case(usize),
    Conditional,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Member(String),
    Index(Expression),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// `count` and `toint`: how many conditions hold, or an integer itself.
    Count,
    Bool,
    Abs,
    Min,
    Max,
}

impl Form {
    /// How many operands come before it.
    pub fn arity(&self) -> usize {
        match *self {
            Self::Name(_) | Self::Path(..) | Self::Truth(_) | Self::Integer(_) | Self::Real(_) => 0,
            Self::Not | Self::Negative | Self::Primed => 1,
            Self::Next | Self::Eventually | Self::Always => 1,
            Self::Quantified { operator, .. } => 1 + usize::from(operator == b'U'),
            Self::Set(count) | Self::Call(_, count) => count,
            Self::Element { count, .. } => 1 + count,
            Self::Case(count) => 2 * count,
            Self::Conditional => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub form: Form,
    /// Of the whole expression that ends in this node.
    pub span: Span,
    /// How many nodes that expression has.
    pub size: usize,
    pub bracketed: bool,
}

/// An expression in postfix order, so that no chain of operators is too long to walk.
pub type Expression = Vec<Node>;

/// The two sides of an expression that ends in a binary operator.
pub fn sides(expression: &[Node]) -> (&[Node], &[Node]) {
    let operands = &expression[..expression.len() - 1];
    operands.split_at(operands.len() - top(operands).size)
}

pub fn top(expression: &[Node]) -> &Node {
    expression.last().expect("an expression has a node")
}
