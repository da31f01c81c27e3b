//! Claims in LTL and CTL about a finite policy, where the world may do anything that some assumptions allow.
//!
//! The method is that of Dinh and Holvoet (IRC 2020). An LTL claim is proved when no run obeys the machine, the assumptions
//! and the guarantee's negation together: `encode` turns each into rules without adding or losing a run, and `search`
//! decides exactly whether some run obeys them. A counterexample is confirmed in `trace`, which uses neither.

mod check;
mod cluster;
mod ctl;
mod dnf;
mod encode;
mod layout;
mod lower;
mod machine;
mod parser;
mod search;
mod smv;
mod space;
mod syntax;
mod table;
mod term;
#[cfg(test)]
mod tests;
mod token;
mod trace;
mod tree;

pub use check::Checker;
pub use dnf::Dnf;
pub use machine::{Assumption, Claim, Logic, Machine, Variable};
pub use smv::{Specification, Unsupported};
pub use table::Table;
pub use trace::Trace;

use soundwood_verdict::Reason;

/// Only a refutation in CTL may lack a trace.
pub type Verdict = soundwood_verdict::Verdict<Proof, Option<Trace>, Reason>;

#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    /// The indices of assumptions that suffice.
    pub needed: Vec<usize>,
    /// Whether none of those can be left out. It is false only if the budget ran out after the proof.
    pub is_minimal: bool,
    /// Whether the machine can come to a state with no successor. LTL and CTL say nothing of runs that do.
    pub has_dead_end: bool,
}
