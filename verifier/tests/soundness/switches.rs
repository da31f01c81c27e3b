//! Flows whose guards flip within a period, followed by smooth stand-ins.

use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Ball, Interval, Terms};
use soundwood_kernel::step::{Pace, Trial, Workspace, linearise};
use soundwood_kernel::{Failure, Statement};

use crate::case::Case;

/// Takes this many equal steps in a period, each by a stand-in.
struct StandIns(f64);

impl Pace for StandIns {
    fn choose(&mut self, trial: &mut Trial) -> Result<(), Failure> {
        let (variables, length) = (trial.start().len(), 1.0 / self.0);
        trial.relax().ok_or(Failure::Coarse)?;
        for _ in 0..4 {
            trial.raise_order();
        }
        let (room, mut margin) = (vec![0.05 * length; variables], vec![0.0; variables]);
        for _ in 0..20 {
            trial.try_series(length, &room, &margin);
            if trial.is_valid() {
                break;
            }
            let during = &trial.deviation().unwrap().during;
            margin = during.iter().map(|far| 1.1 * far + 1e-6).collect();
        }
        Ok(())
    }
}

/// Checks a linearisation of `x' = rate` against a run that begins and ends a period at `ends`, and passes `peak`.
#[track_caller]
fn encloses(rate: &str, span: Ball, [start, end]: [f64; 2], peak: f64) {
    let case = Case::flow(1.0, &[rate], &[[start, start]]);
    let (system, _, property) = case.always("x <= 100").within(1).build();
    let statement = Statement::new(&system, None, &property, true);
    let problem = &statement.problems()[0];
    for steps in [4.0, 16.0, 64.0] {
        let (negligible, stage) = (
            vec![0.0; problem.variables.len()],
            problem.stage(Interval::ZERO),
        );
        let tools =
            &mut Workspace::new(problem, Terms::affine(1), negligible, StandIns(steps)).unwrap();
        let linear = linearise(tools, (&stage, Some(Action(0))), &[span], &[0], None);
        let linear =
            linear.unwrap_or_else(|failure| panic!("{rate} in {steps} steps: {failure:?}"));
        let mut after = [Interval::ZERO];
        linear.map.image(&[Interval::point(start)], &mut after);
        assert!(
            after[0].contains(Interval::point(end)),
            "{rate}: {steps} steps end in {after:?}"
        );
        let during = Interval::point(start).hull(Interval::point(end)) + linear.chord_deviations[0];
        assert!(
            during.contains(Interval::point(peak)),
            "{rate}: {steps} steps pass {during:?}"
        );
    }
}

const NARROW: Ball = Ball::new(0.0, 1e-6);

#[test]
fn a_run_leaves_its_chord_by_all_of_its_switches_together() {
    encloses(
        "if(t < 0.4, 2, 0) + if(t < 0.6, 0, -2)",
        NARROW,
        [0.0, 0.0],
        0.8,
    );
    // Ten stairs, from 4.5 down to -4.5.
    encloses("4.5 - floor(10 * t)", NARROW, [0.0, 0.0], 1.25);
}

#[test]
fn a_stand_in_is_off_by_its_defect_on_either_side_of_a_guard() {
    let wide = Ball::new(0.0, 1.0);
    let e = 1f64.exp();
    for (rate, start, end) in [
        ("abs(x)", 0.9, 0.9 * e),
        ("abs(x)", -0.9, -0.9 / e),
        ("max(x, 0)", 0.0, 0.0),
        ("if(x > 0, 1, -1)", 0.5, 1.5),
        ("if(x > 0, 1, -1)", -0.5, -1.5),
        // The mixture of the branches is 0, and their difference depends on the state.
        ("if(x > 0, x, -x)", 0.9, 0.9 * e),
        ("if(x > 0, x, -x)", -0.9, -0.9 / e),
        // The defect passes through a product and a function.
        (
            "3 * sin(if(x > 0, 0.5, -0.5))",
            0.5,
            0.5 + 3.0 * 0.5f64.sin(),
        ),
        ("exp(if(x > 0, 1, -1))", 0.5, 0.5 + e),
    ] {
        encloses(rate, wide, [start, end], end);
    }
    // The guard is decided when the step begins, and flips within it.
    let end = 0.9f64.exp() - 0.9;
    encloses("1 + max(x - 0.1, 0)", NARROW, [0.0, end], end);
    encloses("-1 - max(0, -0.1 - x)", NARROW, [0.0, -end], -end);
    encloses("-1 + min(0, 0.1 + x)", NARROW, [0.0, -end], -end);
}

#[test]
fn a_run_meets_a_guard_that_its_stand_in_stays_clear_of() {
    // The stand-in rests at 0.
    let (rate, start) = ("if(x > 0, 1, -1) + if(x > 0.01, 10, 0)", 5e-7);
    let end = 0.01 + 11.0 * (0.99 + start);
    encloses(rate, NARROW, [start, end], end);
}

#[test]
fn a_steep_function_is_off_its_line_by_a_defect() {
    // sinh(5 x) grows by e^5 in a period, or shrinks by as much.
    for (rate, growth) in [("tanh(5 * x)", 5f64), ("-tanh(5 * x)", -5.0)] {
        for start in [-0.3, 0.3f64] {
            let end = ((5.0 * start).sinh() * growth.exp()).asinh() / 5.0;
            encloses(rate, Ball::new(0.0, 2.0), [start, end], end);
        }
    }
}
