//! All that "proved" and "refuted" rest on, for a system with a continuous state. `docs/soundness.md` says what they mean.
//!
//! A [`Statement`] turns a property into [`Problem`]s. A [`Proof`] needs a [`Lemma`] for each, and only these rules make
//! one. A search calls them and chooses their arguments; each rule checks what it is given. So a mistake in a search, or
//! a forged certificate, can lose a proof and never make one.
//!
//! | Rule | Assumes | Concludes |
//! |---|---|---|
//! | [`Statement`] | nothing | the dropped variables cannot matter, and the lemmas together are the property |
//! | [`step::Trial`] | nothing | the ODE's solution exists and lies in a tube, for one integration step |
//! | [`step::Linearisation`] | a state lies in a box | a period later it is near an affine image |
//! | [`rules::pieces`] | pieces cover the starts | so do their parts; the claim holds once each has met its goal or horizon |
//! | [`rules::cells`] | every run from a marked cell is safe until it is in marked cells again | the claim |
//! | [`rules::paving`] | every run from a box is safe until it is in boxes again | the claim |
//! | [`rules::small_gain`] | a linear comparison system stays in the region where it bounds the runs | the claim |
//! | [`rules::boxes`] | a map's boxes repeat, or its safe set maps into itself | the claim |
//! | [`rules::exact`] | the rates depend on the action alone | the claim, or a failing run |
//! | [`rules::counterexample`] | one run is given | it breaks the claim |
//!
//! Nothing here reads a clock, starts a thread or tries again. Its constants are limits on size, past which a rule fails.

// Numeric loops read best with their indices, and pieces are boxed because they move between lists so often.
#![allow(clippy::needless_range_loop, clippy::vec_box)]

pub mod arithmetic;
mod constant;
pub mod problem;
pub mod program;
pub mod rules;
mod statement;
pub mod step;

use std::sync::atomic::{AtomicU64, Ordering};

pub use constant::constant;
pub use problem::Problem;
pub use statement::{Lemma, Method, Proof, Statement};

/// Something that a rule has shown. Anyone can read it; only the kernel can make or change it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown<T>(T);

impl<T> std::ops::Deref for Shown<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Tells one problem, stage, set of axes or proof in progress from every other, so that no fact is used for the wrong one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(u64);

impl Tag {
    fn new() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Why a rule does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An operation may be undefined, or a value beyond every bound.
    Undefined,
    /// The enclosure may break this clause of the claim.
    Breaks(soundwood_envs::Clause),
    /// The enclosure has outgrown the rule's limits.
    Coarse,
    /// An argument is not what the rule assumes.
    Misapplied,
}

/// Fails unless `holds`.
#[inline(always)]
fn require(holds: bool, otherwise: Failure) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(otherwise) }
}
