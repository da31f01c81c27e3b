//! What a verification ends in. Failing to prove is a value here, not an error.

use soundwood_envs::Clause;
use soundwood_kernel::Proof;
use soundwood_kernel::rules::counterexample::Counterexample;
use soundwood_verdict::{Bounds, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The work done, in the units of [`Budget::work`](crate::Budget::work).
    pub work: u64,
    /// Empty unless [`Options::draw`](crate::Options::draw) was set.
    pub picture: Picture,
    /// What [`check`](crate::check) takes. There is none for an unknown verdict, or unless
    /// [`Options::certify`](crate::Options::certify) was set, or past [`MAX_CERTIFICATE_BYTES`](crate::MAX_CERTIFICATE_BYTES).
    pub certificate: Option<Vec<u8>>,
}

/// The default evidence is that of a system.
pub type Verdict<P = Proof, C = Counterexample, U = Unknown> = soundwood_verdict::Verdict<P, C, U>;

#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub reason: Reason,
    /// At least this share of the starts, by volume, satisfies the property.
    pub proved_share: f64,
    /// No run from any start breaks the claim before this period.
    pub period: u64,
    pub blocked_by: Option<Blocked>,
}

/// Where the enclosure of the proof that had most work last failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// The clause that it broke; none if it became undefined or outgrew its method first.
    pub clause: Option<Clause>,
    pub period: u64,
    /// The index of the state variable that had grown most.
    pub variable: Option<usize>,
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
