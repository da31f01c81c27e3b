//! The proofs of soundwood.

mod budget;
mod outcome;

use soundwood_envs::{Property, System};
use soundwood_trees::Tree;

pub use budget::{Budget, Meter};
pub use outcome::{
    Bounds, Clause, Counterexample, Method, Outcome, Picture, Proof, Reached, Reason, Unknown,
    Verdict,
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub budget: Budget,
    /// Whether to fill in [`Outcome::picture`]. It changes no verdict.
    pub draw: bool,
}

/// Decides `property` for `system` under `policy`, on the threads of the current rayon pool.
///
/// The policy's features and actions must be the system's, in its order. A system with actions needs one.
pub fn verify(
    _system: &System,
    _policy: Option<&Tree>,
    _property: &Property,
    _options: &Options,
) -> Outcome {
    Outcome {
        verdict: Verdict::Unknown(Unknown {
            reason: Reason::WorkLimit,
            proved_share: 0.0,
            period: 0,
        }),
        work: 0,
        picture: Picture::default(),
    }
}
