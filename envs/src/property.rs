//! A claim about every run of a system.

use crate::{Id, Range};

/// Which runs a claim is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Time {
    /// The ODE's, between control instants too.
    Continuous,
    /// The simulator's, at control instants.
    Stepped,
}

/// How long a claim is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Horizon {
    /// This many control periods; the state after the last one counts.
    Periods(u64),
    Forever,
}

impl Horizon {
    /// The last period's end, which for `Forever` no count reaches.
    pub fn end(self) -> u64 {
        match self {
            Self::Periods(periods) => periods,
            Self::Forever => u64::MAX,
        }
    }
}

/// A truth value on the system's tape. It reads neither the action nor a disturbance.
#[derive(Clone, Debug)]
pub struct Condition {
    /// As the user wrote it.
    pub text: String,
    pub truth: Id,
}

/// The keys combine as "and", except that beside `eventually`, `always` binds only until the goal is met.
#[derive(Clone, Debug)]
pub struct Property {
    pub name: String,
    /// One or more boxes of starts, each with a range for every state variable.
    pub initial: Vec<Vec<Range>>,
    /// Holds at every instant from period `after` on.
    pub always: Option<Condition>,
    /// Holds at some instant. Needs a bounded horizon.
    pub eventually: Option<Condition>,
    /// Holds at the horizon, which must be bounded.
    pub at_end: Option<Condition>,
    pub horizon: Horizon,
    pub after: u64,
    /// `Continuous` only for a system that has a flow.
    pub time: Time,
}

impl Property {
    /// The truth value of each of its conditions.
    pub fn conditions(&self) -> impl Iterator<Item = Id> + use<> {
        self.truths().into_iter().flatten()
    }

    /// Those of `always`, `eventually` and `at_end`.
    pub fn truths(&self) -> [Option<Id>; 3] {
        [&self.always, &self.eventually, &self.at_end]
            .map(|condition| condition.as_ref().map(|condition| condition.truth))
    }

    /// Whether it claims the same as `other`, but maybe in another kind of time.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.truths(), self.horizon, self.after, &self.initial)
            == (other.truths(), other.horizon, other.after, &other.initial)
    }
}
