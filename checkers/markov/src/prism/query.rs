//! What a property asks.

use dashu_ratio::RBig;

use super::expr::Expr;

/// Which way the choices that remain are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

impl Extreme {
    pub fn opposite(self) -> Self {
        if self == Self::Min {
            Self::Max
        } else {
            Self::Min
        }
    }
}

/// A number for each state. `rewards` indexes the program's; without it, each step earns 1.
#[derive(Clone, Debug)]
pub enum Measure {
    /// The probability that the next state satisfies this.
    Next(Expr),
    /// The probability of meeting `goal` through states that satisfy `stay`, after one of `steps`; or, if
    /// `negated`, of not doing so. `G a` is the negation of `true U !a`, and only it is negated.
    Until {
        stay: Expr,
        goal: Expr,
        steps: Steps,
        negated: bool,
    },
    /// The expected reward before `goal` is met. It is infinite if the goal may be missed.
    RewardUntil { rewards: Option<usize>, goal: Expr },
    /// The expected reward of the first `steps` steps.
    RewardWithin { rewards: Option<usize>, steps: u64 },
    /// The expected reward of the whole run.
    TotalReward { rewards: Option<usize> },
    /// The expected reward of the state after `steps` steps.
    RewardAt { rewards: Option<usize>, steps: u64 },
}

/// From `first` steps to `last`, or without end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steps {
    pub first: u64,
    pub last: Option<u64>,
}

/// What is made of the values in the states that a query is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// A threshold holds in each; a value's bounds hold all.
    ForAll,
    /// A threshold holds in some.
    Exists,
    Extreme(Extreme),
    /// There is just one.
    State,
}

impl Measure {
    /// The index of the program's rewards that it counts.
    pub fn rewards(&self) -> Option<usize> {
        match self {
            Self::RewardUntil { rewards, .. }
            | Self::RewardWithin { rewards, .. }
            | Self::TotalReward { rewards }
            | Self::RewardAt { rewards, .. } => *rewards,
            _ => None,
        }
    }

    pub fn is_probability(&self) -> bool {
        matches!(self, Self::Next(_) | Self::Until { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    AtLeast,
    Greater,
}

#[derive(Clone, Debug)]
pub struct Threshold {
    pub comparison: Comparison,
    pub value: RBig,
}

impl Threshold {
    pub fn is_lower_limit(&self) -> bool {
        matches!(self.comparison, Comparison::AtLeast | Comparison::Greater)
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub text: String,
    pub measure: Measure,
    /// Left out, the query is about every way to make the choices.
    pub extreme: Option<Extreme>,
    /// Left out, the value is asked for.
    pub threshold: Option<Threshold>,
    /// Left out, the query is about all initial states. With it, about the reachable states that meet the condition.
    pub filter: Option<(Filter, Expr)>,
}
