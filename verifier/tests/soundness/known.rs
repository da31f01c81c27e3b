//! Small systems whose answers follow from a closed form. Each stands for a way in which a proof could be false.

use soundwood_verifier::{Method, Reason, Verdict};

use crate::case::Case;
use crate::claims::oblique;
use crate::expect::{WORK, bounds_hold, not_proved, proved, refuted};

#[test]
fn the_remainder_in_space_is_carried() {
    // No polynomial of a low degree comes near exp(5).
    let case = Case::map(&["exp(x)", "y + x"], &[[-5.0, 5.0], [0.0, 0.0]]);
    bounds_hold(case.always("y < 1e9").within(2), 1, [-4.9, 153.4]);
}

#[test]
fn the_remainder_in_time_is_carried() {
    // x(t) = 1 / (1 - t), whose series has only positive terms, so that each truncation falls short.
    let case = Case::flow(0.25, &["x^2"], &[[1.0, 1.0]]).within(3);
    bounds_hold(
        Case {
            after: Some(3),
            ..case.always("x < 5")
        },
        0,
        [4.0, 4.0],
    );
    proved(case.always("x <= 4.00000001"));
    refuted(case.always("x <= 3.99999999"));
    not_proved(case.always("x > 0").within(5));
}

#[test]
fn the_time_between_instants_counts() {
    let arc = Case::flow(1.0, &["y", "-8"], &[[0.0, 0.0], [4.0, 4.0]]).within(1);
    refuted(arc.always("x <= 0.999999"));
    proved(arc.always("x <= 1.000001"));
    proved(arc.eventually("x >= 0.9999"));
    proved(Case {
        stepped: true,
        ..arc.always("x <= 0.001")
    });
    // Each period is nearly a whole turn, so the instants see nothing of the swing.
    let turn = Case::flow(
        1.0,
        &["-0.5 * x + 6.28 * y", "-6.28 * x - 0.5 * y"],
        &[[0.0, 0.0], [0.9, 1.0]],
    );
    bounds_hold(turn.always("x <= 5"), 0, [-0.68, 0.88]);
    refuted(turn.always("x <= 0.88"));
}

#[test]
fn the_policy_sees_float32() {
    let case = |x: f64| {
        Case::map(&["x + u"], &[[x, x]])
            .switch(0.1, -1.0, 1.0)
            .within(1)
    };
    // The double 0.1 rounds up, to above the threshold; the cut is at 0.09999999776...
    for (x, goes_up) in [(0.1, true), (0.099999998, true), (0.099999997, false)] {
        proved(case(x).at_end(if goes_up { "x > 1" } else { "x < 0" }));
        refuted(case(x).at_end(if goes_up { "x < 0" } else { "x > 1" }));
    }
}

#[test]
fn stepped_time_covers_the_simulators_rounding() {
    // In real arithmetic x stays 0.3; in doubles it becomes 0.25.
    let case = Case::map(&["(x + 1e15) - 1e15"], &[[0.3, 0.3]]).within(1);
    not_proved(case.at_end("x > 0.29"));
    not_proved(case.always("x > 0.29"));
}

#[test]
fn a_guard_on_a_rounded_value_says_little_of_its_operand() {
    // In the simulator the sum absorbs an x of 0.5, and the product underflows for one of 1e-200.
    let absorbed = ["x", "if(x + 1e16 <= 1e16, 1, 0)", "if(x + 1e16 <= 0, 1, 0)"];
    let case = Case::map(&absorbed, &[[-2e16, 1e16], [0.0; 2], [0.0; 2]]).within(1);
    not_proved(case.always("y < 0.5 or z > 0.5 or x <= 0"));
    let case = |guard: &str| {
        let next = format!("if({guard} <= 0, 1, 0)");
        Case::map(&["x", &next], &[[-1.0, 1.0], [0.0; 2]]).within(1)
    };
    not_proved(case("x * 1e-200").always("y < 0.5 or x <= 0"));
    proved(case("x * 3").always("y < 0.5 or x <= 0"));
}

#[test]
fn a_literal_is_an_exact_decimal() {
    // The double nearest to 0.1 is above it, and the one nearest to 0.3 below.
    not_proved(
        Case::map(&["x"], &[[0.1, 0.1]])
            .always("x > 0.100000000000000001")
            .within(1),
    );
    not_proved(
        Case::map(&["x"], &[[0.3, 0.3]])
            .always("x < 0.299999999999999999")
            .within(1),
    );
}

#[test]
fn an_undefined_step_is_never_proved() {
    for equation in [
        "1 / x^2",
        "0 * ln(x)",
        "sqrt(x)",
        "min(1, exp(1000 * x))",
        "1 / x - 1 / x",
        "if(1 / x > 0 or x < 5, 0, 0)",
    ] {
        not_proved(
            Case::map(&[equation], &[[-1.0, 1.0]])
                .always("x >= -2")
                .within(1),
        );
        // Nor if nothing reads the variable.
        not_proved(Case::map(&[equation, "y / 2"], &[[-1.0, 1.0], [0.0, 1.0]]).always("y <= 2"));
    }
    proved(
        Case::map(&["if(x >= 0, sqrt(x), 0)"], &[[-1.0, 1.0]])
            .always("x <= 1.01")
            .within(1),
    );
    not_proved(
        Case::flow(1.0, &["-1", "sqrt(x)"], &[[0.5, 0.5], [0.0, 0.0]])
            .always("x < 1")
            .within(1),
    );
}

#[test]
fn only_harmless_variables_are_dropped() {
    let start = [[1.0, 1.0], [0.0, 1.0]];
    proved(Case::flow(0.1, &["x + y", "-y"], &start).always("y <= 2"));
    proved(Case::map(&["x + y + 1", "y / 2"], &start).always("y <= 2"));
    not_proved(Case::flow(0.1, &["x^2", "-y"], &start).always("y <= 2"));
    not_proved(Case::map(&["2 * x", "y / 2"], &start).always("y <= 2"));
    // Here x matters through the policy alone.
    let drift = Case::map(&["x + 0.01", "0.5 * y + u"], &start).switch(5.0, 0.0, 3.0);
    assert!(refuted(drift.always("y <= 2")) > 390);
}

#[test]
fn forever_accounts_for_time() {
    let start = [[0.0, 0.1]];
    not_proved(Case::map(&["0.5 * x + if(k > 1e9, 5, 0)"], &start).always("x <= 1"));
    not_proved(Case::flow(0.1, &["-x + 1e-12 * t"], &start).always("x <= 1"));
    not_proved(Case::flow(0.1, &["-x"], &start).always("x <= 1 and t < 1e200"));
    // Where a condition held before says nothing of a later period.
    refuted(
        Case::map(&["x"], &start)
            .always("x >= 1 or k < 3")
            .within(5)
            .by(Method::Pieces),
    );
    proved(Case::flow(0.1, &["-x + 0.3 * sin(t)"], &start).always("abs(x) <= 0.4"));
    proved(Case::map(&["0.5 * x + if(k < 3, 0.3, -0.1)"], &start).always("x <= 0.6"));
}

#[test]
fn a_slow_drift_is_no_invariant() {
    not_proved(Case::map(&["x + 1e-13"], &[[0.0, 0.5]]).always("x <= 1"));
    not_proved(Case::flow(0.1, &["1e-13 * x"], &[[0.1, 0.5]]).always("x <= 1"));
}

#[test]
fn neutral_and_chaotic_maps_are_proved_with_no_room_to_spare() {
    assert_eq!(
        proved(Case::map(&["y", "-x"], &[[0.0, 1.0], [0.0, 0.5]]).always("abs(x) <= 1")),
        Method::Boxes
    );
    assert_eq!(
        proved(Case::map(&["3.9 * x * (1 - x)"], &[[0.2, 0.3]]).always("x >= 0 and x <= 1")),
        Method::Boxes
    );
    not_proved(Case::map(&["4.001 * x * (1 - x)"], &[[0.2, 0.3]]).always("x >= 0 and x <= 1"));
}

#[test]
fn a_failure_after_doubles_have_lost_the_run_is_confirmed() {
    // The logistic map loses half a bit a step, and at period 300 is below 0.5 about four times in ten.
    let case = Case::map(&["3.9 * x * (1 - x)"], &[[0.2, 0.3]]).within(300);
    assert_eq!(refuted(case.at_end("x >= 0.5")), 300);
}

#[test]
fn noise_disturbances_and_unknown_constants_are_covered() {
    let heater = Case::flow(0.5, &["0.1 * (u - x)"], &[[20.5, 21.0]]).switch(21.0, 30.0, 10.0);
    // Staying on at 21.2 reaches 30 - 8.8 exp(-0.05).
    bounds_hold(
        Case {
            noise: 0.2,
            ..heater.always("x <= 21.64")
        },
        0,
        [20.3, 21.629],
    );
    refuted(Case {
        noise: 0.2,
        ..heater.always("x <= 21.6")
    });
    let pushed = Case {
        disturbance: Some([-0.1, 0.1]),
        ..Case::map(&["-0.5 * x + w"], &[[0.0, 0.0]])
    };
    // Only a disturbance that changes its sign each period gets near 0.2.
    bounds_hold(pushed.always("x <= 0.25"), 0, [-0.1999, 0.1999]);
    refuted(pushed.always("x <= 0.18").within(20));
    let decay = Case {
        constant: Some([1.0, 2.0]),
        ..Case::flow(0.1, &["-c * x"], &[[1.0, 1.0]]).within(10)
    };
    proved(decay.at_end("x >= 0.1353 and x <= 0.3679"));
    refuted(decay.at_end("x <= 0.3678"));
    proved(Case {
        within: None,
        ..decay.always("x > -0.1")
    });
}

#[test]
fn safety_binds_up_to_and_at_the_goal() {
    for rate in ["1", "1 + 0 * sin(x)"] {
        let climb = Case::flow(1.0, &[rate], &[[0.0, 0.25]]).within(3);
        proved(climb.eventually("x >= 1.5").always("x <= 1.6"));
        refuted(climb.eventually("x >= 1.5").always("x <= 1.4"));
        not_proved(climb.eventually("x > 1.5").always("x <= 1.5"));
        refuted(climb.eventually("x >= 1.5").at_end("x <= 3.2"));
        // At the end of period 0, k is already 1.
        not_proved(
            Case::flow(1.0, &[rate], &[[0.0, 0.0]])
                .within(3)
                .eventually("x >= 1 and k == 0"),
        );
    }
}

#[test]
fn a_guard_may_flip_inside_a_period() {
    // It rises to 1 by t = 1 and then at a rate of 3.
    let case = Case::flow(2.0, &["if(x < 1, 1, 3)"], &[[0.0, 0.0]]).within(1);
    proved(case.at_end("abs(x - 4) <= 0.001"));
    refuted(case.always("x <= 3.9"));
    proved(
        Case::flow(0.5, &["-abs(x) - 1"], &[[0.4, 0.5]])
            .within(2)
            .at_end("x >= -0.95 and x <= -0.8"),
    );
}

#[test]
fn constant_rates_land_exactly_on_boundaries() {
    let drain = Case::flow(0.1, &["u", "-3 * u"], &[[0.7, 0.7], [0.0, 0.0]]).switch(0.0, 0.0, -1.0);
    assert_eq!(proved(drain.always("x >= 0 and y <= 2.1")), Method::Exact);
    assert_eq!(
        proved(drain.at_end("x == 0 and y == 2.1").within(9)),
        Method::Exact
    );
    assert_eq!(refuted(drain.always("y < 2.1")), 7);
    assert_eq!(
        proved(
            Case::flow(1.0, &["1"], &[[0.0, 0.5]])
                .eventually("x == 0.75")
                .within(1)
        ),
        Method::Exact
    );
}

#[test]
fn a_needle_is_found_with_or_without_a_horizon() {
    let needle = Case::map(
        &["0.5 * x + if(x > 0.3 and x < 0.3000001, 5, 0)"],
        &[[0.0, 1.0]],
    )
    .always("x <= 2");
    refuted(needle.clone().within(3));
    refuted(needle);
}

#[test]
fn an_unknown_gives_a_share_that_is_at_most_the_truth() {
    // The root is undefined for a quarter of the starts.
    let case = Case::map(&["sqrt(x)", "y"], &[[-1.0, 3.0], [0.0, 1.0]])
        .always("x + y < 9")
        .within(1);
    let Verdict::Unknown(unknown) = case.verify(50_000).verdict else {
        panic!("decided")
    };
    assert!((0.6..=0.75).contains(&unknown.proved_share), "{unknown:?}");
    assert_eq!(unknown.reason, Reason::Undefined);
}

#[test]
fn the_outcome_is_the_same_on_any_number_of_threads() {
    let swing = Case::flow(
        0.2,
        &["y", "-sin(x) - 0.2 * y + u"],
        &[[0.5, 1.5], [-0.5, 0.5]],
    )
    .switch(0.0, 0.3, -0.3);
    for case in [
        swing.always("abs(y) <= 2").within(40),
        swing.always("abs(y) <= 2"),
        swing.always("abs(y) <= 1.6"),
    ] {
        let on = |threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| case.verify(200_000))
        };
        assert_eq!(on(1), on(3));
    }
}

#[test]
fn a_goal_must_be_defined_on_the_way() {
    not_proved(
        Case::map(&["x + 1"], &[[-5.0, -5.0]])
            .eventually("sqrt(x) >= 2")
            .within(12),
    );
    not_proved(
        Case::map(&["x + 1"], &[[0.0, 0.0]])
            .eventually("1 / x <= 0.3")
            .within(12),
    );
    not_proved(
        Case::flow(1.0, &["1"], &[[-0.5, -0.4]])
            .eventually("ln(x^2) >= 1")
            .within(5),
    );
    proved(
        Case::flow(1.0, &["1"], &[[0.4, 0.5]])
            .eventually("ln(x^2) >= 1")
            .within(5),
    );
}

#[test]
fn the_first_periods_disturbance_counts() {
    not_proved(Case {
        disturbance: Some([-1.0, 1.0]),
        ..Case::map(&["0.5 * x + w"], &[[0.0, 0.1]])
            .always("abs(x) <= 0.5")
            .within(1)
    });
}

#[test]
fn steps_and_bounds_count_the_runs_that_arrived_before_their_piece_was_retried() {
    // The identity is too wiggly for a wide piece, which fails after some of its runs have left it.
    let wiggle = "sin(40 * x)^2 + cos(40 * x)^2 <= 1.1";
    let goal = format!("(k == 2 and x >= 0.4 and {wiggle}) or (k == 5 and x <= 0.5)");
    let case = Case::map(&["x"], &[[0.0, 1.0]]).eventually(&goal).within(8);
    bounds_hold(case.clone(), 0, [0.0, 1.0]);
    assert!(matches!(case.verify(WORK).verdict, Verdict::Proved(proof) if proof.steps == Some(5)));
}

#[test]
fn every_box_of_starts_counts() {
    for within in [Some(3), None] {
        let case = Case {
            other_start: Some(vec![[0.8, 0.9]]),
            within,
            ..Case::flow(0.5, &["-sin(x)"], &[[0.1, 0.2]])
        };
        bounds_hold(case.always("x <= 1"), 0, [0.1, 0.9]);
        refuted(case.always("x <= 0.85"));
    }
}

#[test]
fn an_overflow_in_a_late_period_is_never_proved() {
    // A state of 1e110 counts as one. Under a disturbance, its error is no reason to fail.
    not_proved(Case {
        disturbance: Some([0.0, 1e-20]),
        ..Case::map(&["1e55 * x + w"], &[[1.0, 1.0]])
            .at_end("x > 0")
            .within(2)
    });
    not_proved(
        Case::map(&["x + 1e307", "y / 2"], &[[0.0, 0.1]; 2])
            .always("y <= 1")
            .within(100),
    );
    // The simulator's `exp` overflows in period 710, and its sine is then NaN.
    for term in ["sin(exp(k))", "sin(exp(k + x))", "sin(k^30)"] {
        let chirp = format!("0.5 * x + 0.1 * {term}");
        let case = Case::map(&[&chirp], &[[-0.1, 0.1]]).always("abs(x) <= 1");
        not_proved(case.clone());
        not_proved(case.clone().within(100_000_000_000));
        proved(case.within(20));
        // Nor if nothing reads the variable.
        not_proved(Case::map(&[&chirp, "y / 2"], &[[0.0, 0.1]; 2]).always("y <= 1"));
    }
    proved(Case::map(&["0.5 * x + 0.1 * sin(k^2) * exp(-k)"], &[[0.0, 0.1]]).always("abs(x) <= 1"));
}

#[test]
fn a_floor_parts_the_runs_at_each_whole_number() {
    let case = Case::map(
        &["mod(x + 0.75, 1)", "y + floor(4 * x)"],
        &[[0.1, 0.9], [0.0, 0.0]],
    );
    // Every run visits each quarter once.
    proved(case.at_end("0 <= x <= 1 and y <= 12").within(4));
    refuted(case.at_end("y >= 7").within(4));
    bounds_hold(
        case.always("y <= 5").within(1).by(Method::Pieces),
        1,
        [0.0, 3.0],
    );
    let count = Case::map(&["x + (mod(k, 49) == 0) + floor(k / 98)"], &[[0.0, 0.0]]);
    proved(count.at_end("3.5 < x < 4.5").within(99));
    // x(t) is the integral of the floor of t.
    let stairs = Case::flow(1.0, &["floor(y)", "1"], &[[0.0, 0.0], [0.5, 0.5]]).within(3);
    proved(stairs.at_end("4.49 < x < 4.51"));
    refuted(stairs.at_end("x < 4.49"));
}

#[test]
fn a_dropped_variable_may_not_overflow_the_simulator() {
    let start = [[0.0, 0.1], [0.0, 2.0]];
    // With y at 2, and once x has passed 6, the power is beyond the doubles.
    for equation in ["y^2000", "sin(y^2000)", "x + 1 + 0.1 * sin(x^400)"] {
        not_proved(
            Case::map(&[equation, "y / 2"], &start)
                .always("y <= 3")
                .within(20),
        );
    }
    proved(Case::map(&["x + y^20 + sin(x)", "y / 2"], &start).always("y <= 3"));
}

#[test]
fn an_oblique_test_sees_float32() {
    let case = |x: f64, y: f64, threshold: f64| {
        let case = Case::map(&["x", "y", "u"], &[[x, x], [y, y], [0.0, 0.0]]).within(1);
        oblique(case, &[1.0, -1.0, 0.0], threshold, [-1.0, 1.0])
    };
    // The first difference is 0.5, but reads as 0; the second is 0.2, but reads as 2.
    for (case, is_low) in [
        (case(16_777_216.5, 16_777_216.0, 0.25), true),
        (case(16_777_217.1, 16_777_216.9, 1.0), false),
    ] {
        let [right, wrong] = if is_low {
            ["z < 0", "z > 0"]
        } else {
            ["z > 0", "z < 0"]
        };
        refuted(case.at_end(wrong));
        for method in [
            Method::Pieces,
            Method::Cells,
            Method::Paving,
            Method::SmallGain,
        ] {
            not_proved(case.at_end(wrong).by(method));
        }
        assert!(!matches!(
            case.at_end(right).verify(WORK / 20).verdict,
            Verdict::Refuted(_)
        ));
    }
    proved(case(16_777_226.0, 16_777_216.0, 1.0).at_end("z > 0"));
}

#[test]
fn a_disturbance_varies_within_a_period_unless_it_is_held() {
    // Under a held disturbance y ends at 0. One that changes its sign halfway takes it to 1/4.
    let case = Case {
        disturbance: Some([-1.0, 1.0]),
        ..Case::flow(1.0, &["w", "x - w / 2"], &[[0.0, 0.0]; 2]).within(1)
    };
    proved(Case {
        is_held: true,
        ..case.at_end("y <= 0.001")
    });
    not_proved(case.at_end("y <= 0.249"));
    proved(case.at_end("y <= 0.5"));
    // Here the disturbance's gain changes its sign, so that only the spread of the gain shows its effect of 1/4.
    let gain = Case {
        equations: vec!["w * (y - 0.5)".into(), "1".into()],
        ..case
    };
    bounds_hold(gain.always("x <= 1"), 0, [-0.2499, 0.2499]);
}
