//! What a verification ends in. Failing to prove is a value here, not an error.

use soundwood_envs::Action;
use soundwood_verdict::{Bounds, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The work done, in the units of [`Budget::work`](crate::Budget::work).
    pub work: u64,
    /// Empty unless [`Options::draw`](crate::Options::draw) was set.
    pub picture: Picture,
}

/// The default evidence is that of a system.
pub type Verdict<P = Proof, C = Counterexample, U = Unknown> = soundwood_verdict::Verdict<P, C, U>;

#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    pub method: Method,
    /// How many pieces of the starts, or cells, the proof took.
    pub pieces: u64,
    /// With `eventually`: no run needs more periods than this to meet the goal.
    pub steps: Option<u64>,
    /// For each state variable that the proof bounds: its range at every instant that the property is about
    /// (from `after` on, and up to the goal).
    pub bounds: Vec<Option<Bounds>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Pieces of the starts were followed to the horizon or the goal.
    Pieces,
    /// Every run stays in, or keeps returning to, a set of grid cells.
    Cells,
    /// Every run stays in, or keeps returning to, some boxes for each leaf of the tree.
    Hulls,
    /// Boxes were followed until they repeated.
    Boxes,
    /// Rational polyhedra were followed, with no error at all.
    Exact,
}

/// One run that fails, confirmed in enclosing arithmetic.
#[derive(Clone, Debug, PartialEq)]
pub struct Counterexample {
    pub initial: Vec<f64>,
    /// The value of each unknown constant.
    pub unknowns: Vec<f64>,
    pub violated: Clause,
    /// The run fails at this period's first instant, or `elapsed` later.
    pub period: u64,
    pub elapsed: f64,
    /// The action of each period up to the failure.
    pub actions: Vec<Action>,
    /// For each such period, the sensor error of each feature. Empty if the system has no noise.
    pub noise: Vec<Vec<f64>>,
    /// For each such period, the value of each disturbance. Empty if the system has none.
    pub disturbances: Vec<Vec<f64>>,
}

/// One of a property's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clause {
    Always,
    Eventually,
    AtEnd,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub reason: Reason,
    /// At least this share of the starts, by volume, satisfies the property.
    pub proved_share: f64,
    /// The latest period that any piece of the starts reached.
    pub period: u64,
}

/// What a report draws.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Picture {
    /// At most a few thousand boxes. With a proof, every run is inside one of them at every instant up to its
    /// goal or horizon. Without one, they hold what was explored.
    pub reach: Vec<Reached>,
    /// Boxes, with a range for each state variable, that hold every start that is not proved.
    pub open_starts: Vec<Vec<Bounds>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reached {
    /// The box serves from this control instant...
    pub from: u64,
    /// ...to this one; `u64::MAX` is forever.
    pub to: u64,
    /// A range for each state variable; infinite for one that the proof did not need.
    pub state: Vec<Bounds>,
}
