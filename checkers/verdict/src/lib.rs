//! What every kind of proof spends, and what it ends in. Failing to prove is a value here, not an error.

mod budget;

use soundwood_envs::EnvError;

pub use budget::{Budget, Meter};

/// The lower and upper end of a range.
pub type Bounds = [f64; 2];

/// What every kind of proof ends in, each with its own evidence.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict<P, C, U> {
    Proved(P),
    Refuted(C),
    Unknown(U),
}

/// Why the work on a model was not finished.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// The budget ran out, so the verdict is unknown.
    Limit(Reason),
    /// The model or the claim makes no sense, so there is no verdict. This names the line, where there is one.
    Fault(String),
}

impl From<Reason> for Halt {
    fn from(reason: Reason) -> Self {
        Self::Limit(reason)
    }
}

impl From<EnvError> for Halt {
    fn from(error: EnvError) -> Self {
        Self::Fault(error.0)
    }
}

/// Why a verdict is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    TimeLimit,
    MemoryLimit,
    WorkLimit,
    Interrupted,
    /// The truth lies closer to the property's boundary, or a run to a threshold, than rounding can tell.
    TooClose,
    /// Some run may meet an undefined operation, or grow past every bound.
    Undefined,
    /// A run seems to fail, but the independent check could not confirm it.
    Unconfirmed,
    /// The finest grid did not show that the runs stay in a bounded, safe set.
    NoInvariant,
    /// No method applies: the horizon is unbounded, and the system has too many variables for a grid.
    TooManyVariables,
    /// The property, which came in a file of several, has a feature that no method covers.
    Unsupported,
    /// A certificate was to be checked, and it is missing or shows nothing.
    Uncertified,
}
