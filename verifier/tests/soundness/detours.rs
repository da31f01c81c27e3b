//! Pieces that are followed in parts and joined again, as they are to cross a guard.

use soundwood_kernel::arithmetic::{Ball, Interval, Terms};
use soundwood_kernel::rules::pieces::{Frame, Piece, Pieces, Progress};
use soundwood_kernel::step::Workspace;
use soundwood_kernel::{Failure, Method, Statement};
use soundwood_verifier::Verdict;

use crate::case::Case;
use crate::expect::{WORK, bounds_hold, not_proved};
use crate::misuse::{Blind, CARELESS, OneStep, with_problem, workspace};

const TERMS: Terms = Terms {
    parameters: 1,
    curved: 1,
    degree: 2,
    cross: false,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slip {
    None,
    LosesPart,
    /// The lost part is made up for by a piece of the main proof.
    Stranger,
    OneLags,
    OneIsStuck,
}

/// One period, in a frame that fits the half of the starts at `centre`, if there is one.
fn follow<'a>(
    proof: &Pieces<'a>,
    piece: &mut Piece,
    tools: &mut Workspace<'a>,
    centre: Option<f64>,
) -> Result<Progress, Failure> {
    let (others, sketch) = (&mut Vec::new(), &mut Blind);
    let mut period = proof.period(piece, tools, CARELESS, others, sketch)?;
    if let Some(centre) = centre {
        let (mut rows, mut centres) = ([[0.0; 8]; 8], [0.0; 8]);
        (rows[0][0], centres[0]) = (1.99, centre);
        period
            .refit(Some((Frame::new(rows, centres), vec![1.0 / 1.99])))
            .unwrap();
    }
    match period.decide()? {
        Progress::Decided(_) => period.advance(),
        progress => Ok(progress),
    }
}

/// Follows x from [0, 1] in two halves, which are joined by `shape`. At each quarter of the starts, it returns what
/// the model and the hull say of x.
fn joined(case: &Case, shape: [f64; 2], slip: Slip) -> Result<Vec<[Interval; 2]>, Failure> {
    with_problem(case, |problem| {
        let (proof, mut open) = Pieces::open(problem, &[vec![0]]).unwrap();
        let tools = &mut workspace(problem, TERMS, OneStep(1e-6, 0.0));
        let mut piece = open.pop().unwrap();
        let mut stranger = proof.copy(&piece).unwrap();
        follow(&proof, &mut stranger, tools, None)?;
        let (detour, whole) = proof.detour(&mut piece)?;
        let mut parts = detour.proof().halve(whole, [1.0; 8]);
        for (part, centre) in parts.iter_mut().zip([-0.5, 0.5]) {
            follow(detour.proof(), part, tools, Some(centre))?;
        }
        match slip {
            Slip::None => {}
            Slip::LosesPart => drop(parts.pop()),
            Slip::Stranger => parts[1] = stranger,
            Slip::OneLags => drop(follow(detour.proof(), &mut parts[0], tools, None)),
            Slip::OneIsStuck => {
                drop(
                    detour
                        .proof()
                        .period(&mut parts[1], tools, CARELESS, &mut open, &mut Blind),
                )
            }
        }
        assert!(detour.proof().conclude().is_none());
        detour.join(
            &parts,
            &vec![shape.to_vec(); problem.variables.len()],
            tools,
        )?;
        let (state, places) = (piece.state(), [-1.0, -0.5, 0.0, 0.5, 1.0]);
        let (terms, radius) = (state.polynomial(0), state.errors.radii()[0]);
        let at = |place: f64| {
            Ball::new(terms[0] + place * (terms[1] + place * terms[2]), radius).bounds()
        };
        Ok(places.map(|place| [at(place), state.hull[0]]).into())
    })
}

fn curve() -> Case {
    Case::map(&["exp(2 * x)"], &[[0.0, 1.0]])
        .always("x <= 1e9")
        .within(3)
}

#[test]
fn any_polynomial_joins_the_parts_with_an_error_that_holds_them() {
    let e = 1f64.exp();
    for shape in [[0.0, 0.0], [e, 0.5 * e], [3.2, 1.45], [-4.0, 9.0]] {
        let enclosures = joined(&curve(), shape, Slip::None).unwrap();
        for (quarter, enclosure) in enclosures.iter().enumerate() {
            let truth = Interval::point((0.5 * quarter as f64).exp());
            assert!(
                enclosure.iter().all(|range| range.contains(truth)),
                "{shape:?}: {enclosures:?}"
            );
        }
    }
    let fitting = joined(&curve(), [3.2, 1.45], Slip::None).unwrap();
    assert!(
        fitting.iter().all(|[model, _]| model.width() < 1.0),
        "{fitting:?}"
    );
}

#[test]
fn the_parts_that_are_joined_are_all_of_them_at_one_instant() {
    for slip in [
        Slip::LosesPart,
        Slip::Stranger,
        Slip::OneLags,
        Slip::OneIsStuck,
    ] {
        assert_eq!(
            joined(&curve(), [0.0; 2], slip),
            Err(Failure::Misapplied),
            "{slip:?}"
        );
    }
}

#[test]
fn the_bounds_of_a_proof_hold_what_only_a_detour_passed() {
    // x is 100 after one period, and 0 from then on.
    let case = Case::map(&["100 * (1 - min(k, 1))"], &[[0.0, 1.0]]);
    let (system, _, property) = case.always("x <= 1e9").within(4).build();
    let statement = Statement::new(&system, None, &property, true);
    let problem = &statement.problems()[0];
    let (proof, mut open) = Pieces::open(problem, &[vec![0]]).unwrap();
    let tools = &mut workspace(problem, TERMS, OneStep(1e-6, 0.0));
    let mut piece = open.pop().unwrap();
    let (detour, mut whole) = proof.detour(&mut piece).unwrap();
    for _ in 0..3 {
        follow(detour.proof(), &mut whole, tools, None).unwrap();
    }
    let shapes = vec![vec![0.0; 2]; problem.variables.len()];
    detour.join(&[whole], &shapes, tools).unwrap();
    while follow(&proof, &mut piece, tools, None).unwrap() != Progress::Closed {}
    let proved = statement.conclude(&[proof.conclude().unwrap()]).unwrap();
    let [low, high] = proved.bounds[0].unwrap();
    assert!(low <= 0.0 && 100.0 <= high, "{low}, {high}");
}

/// x speeds up at 0 and slows down at 3. y is the time spent between, which is 1; z is the time since x passed 0.
fn gears() -> Case {
    let rates = [
        "if(0 < x < 3, 3, 1)",
        "if(0 < x < 3, 1, 0)",
        "if(x > 0, 1, 0)",
    ];
    let case = Case::flow(0.5, &rates, &[[-2.0, -0.25], [0.0; 2], [0.0; 2]]);
    case.within(10).by(Method::Pieces)
}

#[test]
fn a_wide_piece_crosses_two_guards_and_is_still_one() {
    // At the end, x = 3 + (z - 1).
    let case = gears().at_end("abs(y - 1) <= 0.05 and abs(x - z - 2) <= 0.1");
    let Verdict::Proved(proof) = case.verify(WORK).verdict else {
        panic!("not proved")
    };
    assert!(proof.pieces <= 4, "{}", proof.pieces);
    bounds_hold(case.clone(), 0, [-2.0, 6.75]);
    bounds_hold(case, 2, [0.0, 4.75]);
    not_proved(gears().at_end("y <= 0.999"));
    not_proved(gears().at_end("x - z >= 2.001"));
}

#[test]
fn what_the_slices_pass_or_end_in_counts_for_the_piece() {
    // y = sin(8 t) peaks while the runs cross.
    let rates = ["1", "8 * cos(8 * t)", "if(x < 0, 0, 1)"];
    let case = Case::flow(0.125, &rates, &[[-0.5, -0.01], [0.0; 2], [0.0; 2]]).by(Method::Pieces);
    bounds_hold(
        case.at_end("abs(z - x) <= 0.03 and y <= 1").within(6),
        1,
        [-0.99, 1.0],
    );
    let arriving = case
        .always("z <= max(x, 0) + 0.03")
        .eventually("z >= 0.02 and y <= 2")
        .within(6);
    bounds_hold(arriving, 1, [0.0, 1.0]);
}
