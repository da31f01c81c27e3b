//! The proofs of soundwood. `docs/soundness.md` says what a verdict means and what it trusts.
//!
//! [`verify`] turns a property into a `problem`, and the `schedule` runs these on it in turn:
//!
//! | Folder | Shows |
//! |---|---|
//! | `pieces` | bounded claims, by following Taylor models over polytopes of starts |
//! | `cells` | unbounded and chattering ones, by a set of grid cells to which every run returns |
//! | `hulls` | the same with many variables, by one box for each leaf of the tree |
//! | `boxes` | invariants of maps that leave no room for rounding |
//! | `exact` | claims about constant rates, on rational polyhedra |
//! | `refute` | that a claim is false, by one confirmed run |

// Numeric loops read best with their indices, and pieces are boxed because they move between lists so often.
#![allow(clippy::needless_range_loop, clippy::vec_box)]

pub mod arithmetic;
mod boxes;
mod cells;
mod constant;
mod exact;
mod hulls;
mod matrix;
mod measure;
mod outcome;
mod picture;
mod pieces;
mod problem;
pub mod program;
mod refute;
mod schedule;
mod statistics;
mod step;

use soundwood_envs::{Property, System};
use soundwood_trees::Tree;

pub use cells::grid_axes;
pub use constant::constant;
pub use measure::proved_share;
pub use outcome::{
    Clause, Counterexample, Method, Outcome, Picture, Proof, Reached, Unknown, Verdict,
};
pub use soundwood_verdict::{Bounds, Budget, Halt, Meter, Reason};
pub use statistics::{Sampled, SampledRun, Sampler, sample};

use problem::{Conditions, Problem};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub budget: Budget,
    /// Whether to fill in [`Outcome::picture`]. It changes no verdict.
    pub draw: bool,
}

/// Decides `property` for `system` under `policy`, on the threads of the current rayon pool.
///
/// # Panics
///
/// If the system has actions and the policy is missing, or its features and actions are not the system's in its order
/// (see [`Tree::for_spec`]); or if the property has `eventually` or `at_end` and no horizon, or no box of starts.
pub fn verify(
    system: &System,
    policy: Option<&Tree>,
    property: &Property,
    options: &Options,
) -> Outcome {
    let spec = &system.spec;
    let fits = |tree: &Tree| tree.features() == spec.features && tree.actions() == spec.actions;
    assert!(
        policy.map_or(spec.actions.len() <= 1, fits),
        "the policy is not one for this system"
    );
    let conditions = Conditions::of(property);
    let is_bounded = property.horizon != soundwood_envs::Horizon::Forever;
    assert!(
        !property.initial.is_empty()
            && (is_bounded || conditions.goal.or(conditions.at_end).is_none()),
        "the property is not well formed"
    );

    let mut meter = Meter::start(&options.budget);
    let mut decide = |conditions| {
        let problem = Problem::new(system, policy, property, conditions);
        let outcome = schedule::decide(&problem, &mut meter, options.draw);
        let simulated = matches!(outcome.0, Verdict::Proved(_)).then(|| problem.simulated());
        (simulated.flatten())
            .map(|simulated| schedule::decide(&simulated, &mut meter, options.draw))
            .filter(|second| !matches!(second.0, Verdict::Proved(_)))
            .unwrap_or(outcome)
    };
    let mut claims = conditions.claims();
    let (mut verdict, mut picture) = decide(claims.next().expect("there is a claim"));
    if let Some(claim) = claims
        .next()
        .filter(|_| !matches!(verdict, Verdict::Refuted(_)))
    {
        let (second, second_picture) = decide(claim);
        match (&mut verdict, second) {
            (_, Verdict::Proved(_)) => {}
            (Verdict::Unknown(first), Verdict::Unknown(second)) => {
                first.proved_share = (first.proved_share + second.proved_share - 1.0).max(0.0);
                picture.open_starts.extend(second_picture.open_starts);
            }
            (_, second) => (verdict, picture) = (second, second_picture),
        }
    }
    Outcome {
        verdict,
        work: meter.work(),
        picture,
    }
}
