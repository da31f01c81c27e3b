//! The searches for proofs and counterexamples about a system. Nothing here is trusted: each search calls the rules of
//! `soundwood_kernel` and chooses their arguments, and only those rules can conclude.
//!
//! The `schedule` runs these in turn, each behind the one trait in `strategy`:
//!
//! | Module | Searches for |
//! |---|---|
//! | `pieces` | Taylor models over polytopes of starts, for bounded claims |
//! | `cells` | a grid of cells to which every run returns, for long and chattering ones |
//! | `paving` | a tight box for each cell and leaf, under disturbances; or about one for each leaf, with many variables |
//! | `small_gain` | a linear law that stands in for the policy, with many variables |
//! | `boxes` | invariants of maps that leave no room for rounding |
//! | `exact` | nothing: with constant rates, rational polyhedra decide the claim |
//! | `refute` | one run that fails |
//!
//! Each also keeps the record of its choices, which [`check`] replays.

// Numeric loops read best with their indices, and pieces are boxed because they move between lists so often.
#![allow(clippy::needless_range_loop, clippy::vec_box)]

mod boxes;
mod cells;
mod certificate;
mod decide;
mod exact;
mod linear;
mod local;
mod measure;
mod outcome;
mod pace;
mod paving;
mod picture;
mod pieces;
mod refute;
mod schedule;
mod settling;
mod small_gain;
mod statistics;
mod strategy;

pub use cells::{FIRST_COUNT as GRID_CELLS, SPATIAL_LEAP as GRID_LEAP, canonical_form};
pub use certificate::{CERTIFICATE_VERSION, MAX_CERTIFICATE_BYTES, Rejection, check};
pub use decide::{Options, verify};
pub use measure::proved_share;
pub use outcome::{Blocked, Outcome, Picture, Reached, Unknown, Verdict};
pub use soundwood_envs::Clause;
pub use soundwood_kernel::rules::counterexample::Counterexample;
pub use soundwood_kernel::{Failure, Method, Proof, constant};
pub use soundwood_verdict::{Bounds, Budget, Halt, Meter, Reason};
pub use statistics::{Sampled, SampledRun, Sampler, sample};
