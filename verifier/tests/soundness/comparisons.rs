//! Pieces that are moved and settled by comparison systems, which no search has chosen.

use std::sync::Arc;

use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Axes, Ball, Interval, Terms};
use soundwood_kernel::problem::Stage;
use soundwood_kernel::rules::pieces::{Period, Piece, Pieces, Progress};
use soundwood_kernel::rules::small_gain::{Comparison, Front, Region, small_gain};
use soundwood_kernel::{Failure, Problem};

use crate::case::Case;
use crate::misuse::{Blind, CARELESS, OneStep, linear, with_problem, workspace};

/// A region of one variable, and a comparison system on it.
#[derive(Clone, Copy)]
struct Choice {
    first: u64,
    span: Ball,
    /// Whose dynamics stand for each action's.
    actions: [u32; 2],
    matrix: f64,
    gain: f64,
}

const FAIR: Choice = Choice {
    first: 0,
    span: Ball::new(0.0, 8.0),
    actions: [0, 1],
    matrix: 0.5,
    gain: 0.0,
};

impl Choice {
    fn with<'a, T>(
        self,
        problem: &'a Problem<'a>,
        stage: &Stage,
        body: impl FnOnce(&Region, &Comparison) -> T,
    ) -> T {
        let axes = &Axes::new(&[self.span.middle], &[1.0], 1e3).unwrap();
        let linear = |action, axes| linear(problem, (stage, action), self.span, axes).unwrap();
        let region = Region {
            first: self.first,
            axes,
            dynamics: &(self.actions)
                .map(|action| Some(Arc::new(linear(Some(Action(action)), Some(axes))))),
            features: &linear(None, None),
        };
        let system = Comparison {
            matrix: vec![self.matrix],
            gains: vec![vec![self.gain]],
            ranges: vec![[-8.0, 8.0]],
            periods: 30,
        };
        body(&region, &system)
    }

    /// Takes a piece through a period, and passes over its control instant unless it `looks`.
    fn advance<'a>(
        self,
        (problem, proof): (&'a Problem<'a>, &Pieces<'a>),
        piece: &mut Piece,
        looks: bool,
    ) -> Result<Progress, Failure> {
        in_period((problem, proof), piece, |period| {
            if looks && period.look()?.is_none() {
                return Ok(Progress::Closed);
            }
            let stage = problem.stage(Interval::point(period.piece().period() as f64));
            self.with(problem, &stage, |region, system| {
                period.advance_beside(region, system)
            })
        })
    }

    fn settle<'a>(
        self,
        (problem, proof): (&'a Problem<'a>, &Pieces<'a>),
        piece: &mut Piece,
    ) -> bool {
        self.with(
            problem,
            &problem.stage_from(self.first),
            |region, system| proof.settle(piece, region, system, &mut Blind).is_ok(),
        )
    }
}

fn in_period<'a, T>(
    (problem, proof): (&'a Problem<'a>, &Pieces<'a>),
    piece: &mut Piece,
    body: impl FnOnce(&mut Period) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let tools = &mut workspace(problem, Terms::affine(1), OneStep(1e-6, 0.0));
    body(&mut proof.period(piece, tools, CARELESS, &mut Vec::new(), &mut Blind)?)
}

fn open<'a>(problem: &'a Problem<'a>) -> (Pieces<'a>, Vec<Piece>) {
    let (proof, pieces) = Pieces::open(problem, &vec![vec![0]; problem.starts.len()]).unwrap();
    (proof, pieces.into_iter().map(|piece| *piece).collect())
}

/// Whether the claim is concluded after so many periods and then, if there is one, a `last` choice that serves for good.
fn concludes(case: &Case, (choice, periods): (Choice, u64), last: Option<Choice>) -> bool {
    with_problem(case, |problem| {
        let (proof, mut pieces) = open(problem);
        for _ in 0..periods {
            _ = choice.advance((problem, &proof), &mut pieces[0], true);
        }
        last.map(|last| last.settle((problem, &proof), &mut pieces[0]));
        proof.conclude().is_some()
    })
}

/// After one period x is between -1 and 2.5, and it then chatters between -1 and 1.
fn relay(start: [f64; 2]) -> Case {
    Case::map(&["0.5 * x + u"], &[start]).switch(0.0, 1.0, -1.0)
}

#[test]
fn a_piece_holds_its_runs_beside_any_linear_law() {
    let case = Case::map(&["0.5 * x + 0.05 * x^2 + u"], &[[0.0, 1.0]]).switch(0.25, 0.3, -0.2);
    let step = |x: f64| 0.5 * x + 0.05 * x * x + if x <= 0.25 { 0.3 } else { -0.2 };
    with_problem(&case.always("x <= 100").within(9), |problem| {
        for (matrix, gain) in [
            (0.5, 0.0),
            (0.0, -0.5),
            (0.1, 0.0),
            (0.9, 0.3),
            (-0.3, -1.0),
        ] {
            let choice = Choice {
                span: Ball::new(-1.0, 6.0),
                matrix,
                gain,
                ..FAIR
            };
            let (proof, mut pieces) = open(problem);
            let mut runs = [0.0, 0.249, 0.251, 1.0];
            for _ in 0..2 {
                let moved = choice.advance((problem, &proof), &mut pieces[0], true);
                assert_eq!(moved, Ok(Progress::Moved), "{matrix}, {gain}");
                runs = runs.map(step);
                let hull = pieces[0].state().hull[0];
                assert!(runs.iter().all(|&x| hull.contains(Interval::point(x))));
            }
        }
    });
}

#[test]
fn a_piece_moves_only_in_its_region_and_under_each_leafs_own_dynamics() {
    let limited = |case: Case, limit: f64| case.always(&format!("x <= {limit}")).within(1);
    let low = relay([-2.0, -1.0]);
    assert!(concludes(&limited(low.clone(), 0.51), (FAIR, 2), None));
    assert!(!concludes(&limited(low.clone(), 0.49), (FAIR, 2), None));
    let swapped = Choice {
        actions: [1, 1],
        ..FAIR
    };
    assert!(!concludes(&limited(low, 0.49), (swapped, 2), None));
    // It goes to 3, which a narrow region does not show.
    let square = Case::map(&["x^2 + u"], &[[2.0, 2.0]]).switch(0.0, 1.0, -1.0);
    let narrow = Choice {
        span: Ball::new(0.0, 0.1),
        matrix: 0.0,
        ..FAIR
    };
    assert!(!concludes(&limited(square, 2.5), (narrow, 2), None));
    // What the matrix leaves out counts at the piece's own distance from the centre, by its states or by its feature.
    for gain in [0.0, 0.5] {
        let flat = Choice {
            matrix: 0.0,
            gain,
            ..FAIR
        };
        let ends =
            |limit: &str| concludes(&relay([6.0, 7.0]).at_end(limit).within(1), (flat, 2), None);
        assert!(ends("x <= 2.6") && !ends("x <= 2.4"));
    }
}

#[test]
fn a_piece_is_checked_at_its_instants_and_between_them() {
    // It rises by a quarter, and comes back.
    let arch = Case::flow(1.0, &["1 - 2 * t + u"], &[[0.0, 0.01]]).switch(0.005, 0.0, -0.01);
    let whole = Choice {
        matrix: 1.0,
        ..FAIR
    };
    assert!(concludes(
        &arch.always("x <= 0.3").within(1),
        (whole, 2),
        None
    ));
    assert!(!concludes(
        &arch.always("x <= 0.2").within(1),
        (whole, 2),
        None
    ));
    with_problem(&relay([6.0, 7.0]).always("x <= 5").within(1), |problem| {
        let (proof, mut pieces) = open(problem);
        for looks in [false, true] {
            _ = FAIR.advance((problem, &proof), &mut pieces[0], looks);
        }
        assert!(proof.conclude().is_none());
    });
}

#[test]
fn a_piece_is_settled_from_all_of_its_states_and_from_its_own_period() {
    let from = |case: Case, after: u64, limit: f64| Case {
        after: Some(after),
        ..case.always(&format!("x <= {limit}"))
    };
    let settles = |case: &Case, last: Choice| concludes(case, (FAIR, 1), Some(last));
    // The starts' width, and then the chatter's, is all that takes x past the limit in period 1.
    let slow = |start| Case::map(&["0.5 * x + u"], &[start]).switch(0.0, 0.1, -0.1);
    assert!(settles(&from(slow([1.0, 7.0]), 1, 3.41), FAIR));
    assert!(!settles(&from(slow([1.0, 7.0]), 1, 3.39), FAIR));
    let kick = Case::map(&["0.5 * x + u * max(1 - k, 0)"], &[[-0.01, 0.01]]).switch(0.0, 1.0, -1.0);
    let late = Choice { first: 1, ..FAIR };
    assert!(settles(&from(kick.clone(), 1, 1.01), late));
    assert!(!settles(&from(kick.clone(), 1, 0.99), late));
    // Later periods' equations say nothing of the kick that is still to come.
    let later = Case {
        equations: vec!["0.5 * x + u * min(k, 1) * max(2 - k, 0)".into()],
        ..kick
    };
    assert!(!settles(&from(later, 0, 0.9), Choice { first: 2, ..FAIR }));
    // In period 2, x is up to 1.6.
    assert!(settles(&from(slow([1.0, 7.0]), 3, 1.5), FAIR));
    assert!(!settles(&from(slow([1.0, 7.0]), 2, 1.5), FAIR));
    assert!(!settles(
        &slow([1.0, 7.0]).at_end("x <= 1.5").within(2),
        FAIR
    ));
    // The system does not say when the goal is met.
    assert!(!settles(
        &slow([1.0, 7.0]).eventually("x <= 1").within(9),
        FAIR
    ));
}

#[test]
fn no_piece_is_closed_twice_or_for_another_proof() {
    let case = Case {
        other_start: Some(vec![[6.0, 7.0]]),
        ..relay([0.0, 1.0]).always("x <= 5").within(1)
    };
    with_problem(&case, |problem| {
        let (proof, mut pieces) = open(problem);
        let (rehearsal, own) = (proof.rehearsal(), (problem, &proof));
        let mut copy = rehearsal.copy(&pieces[0]).unwrap();
        FAIR.advance((problem, &rehearsal), &mut copy, true)
            .unwrap();
        assert!(!FAIR.settle(own, &mut copy));
        assert!(FAIR.settle((problem, &rehearsal), &mut copy));
        assert!(rehearsal.conclude().is_none());

        FAIR.advance(own, &mut pieces[0], true).unwrap();
        let stays = in_period(own, &mut pieces[0], |period| {
            assert!(period.look()?.is_none());
            period.stay()
        });
        assert!(stays.is_err() && !FAIR.settle(own, &mut pieces[0]));
        assert!(proof.conclude().is_none());

        // Nor does a front that a search has made up stand for the starts.
        let front = Front::of_zonotope(problem, 0, vec![0.0], std::iter::empty());
        let response = FAIR.with(problem, &problem.stage_from(0), |region, system| {
            small_gain(problem, &front, region, system, &mut Blind).unwrap()
        });
        assert!(response.closes.is_ok() && response.lemma.is_none());
    });
}
