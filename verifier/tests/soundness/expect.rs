//! Assertions about a case's verdict.

use soundwood_verifier::{Method, Verdict};

use crate::case::Case;

pub const WORK: u64 = 600_000;

#[track_caller]
pub fn proved(case: Case) -> Method {
    match case.verify(WORK).verdict {
        Verdict::Proved(proof) => proof.method,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn refuted(case: Case) -> u64 {
    match case.verify(WORK).verdict {
        Verdict::Refuted(counterexample) => counterexample.period,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn not_proved(case: Case) {
    let verdict = case.verify(WORK / 6).verdict;
    assert!(!matches!(verdict, Verdict::Proved(_)), "{verdict:?}");
}

/// Checks that the bounds of a proof hold a closed form, which no search for a counterexample can help with.
#[track_caller]
pub fn bounds_hold(case: Case, variable: usize, [low, high]: [f64; 2]) {
    let Verdict::Proved(proof) = case.verify(WORK).verdict else {
        panic!("not proved")
    };
    let bounds = proof.bounds[variable].unwrap();
    assert!(bounds[0] <= low && high <= bounds[1], "{bounds:?}");
}
