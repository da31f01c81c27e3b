//! Systems with too many variables for a grid, whose answers follow from a closed form.

use soundwood_verifier::{Method, Verdict};

use crate::case::{Case, NAMES};
use crate::expect::{WORK, bounds_hold, not_proved, proved, refuted};

/// Eight lags in a row, from `input` through `x` to `s`, which start at about 0. None can overshoot.
fn lags(period: Option<f64>, input: &str) -> Case {
    let names = || NAMES.into_iter().take(8);
    let inputs = [input].into_iter().chain(names());
    let lag = |(name, input)| match period {
        Some(_) => format!("{input} - {name}"),
        None => format!("0.5 * ({input}) + 0.5 * {name}"),
    };
    Case {
        period,
        equations: names().zip(inputs).map(lag).collect(),
        start: vec![[0.0, 0.01]; 8],
        ..Case::default()
    }
    .by(Method::Hulls)
}

#[test]
fn a_chain_that_settles_is_proved_forever_and_no_closer_than_its_limit() {
    for period in [None, Some(0.5)] {
        let chain = lags(period, "1");
        assert_eq!(proved(chain.always("s <= 1.1")), Method::Hulls);
        bounds_hold(chain.always("s <= 1.1"), 7, [0.0, 1.0]);
        refuted(chain.always("s <= 0.999"));
        let settled = Case {
            after: Some(80),
            ..chain.always("s >= 0.95")
        };
        bounds_hold(settled, 7, [0.9999, 1.0]);
    }
}

#[test]
fn shared_boxes_serve_every_later_period() {
    not_proved(lags(None, "if(k > 1e9, 5, 0)").always("s <= 1"));
    not_proved(lags(Some(0.5), "1e-12 * t").always("s <= 1"));
    not_proved(lags(None, "s + 1e-13").always("s <= 1"));
    not_proved(
        lags(None, "if(k > 1e9, 5, 0)")
            .at_end("s <= 1")
            .within(2_000_000_000),
    );
    bounds_hold(
        lags(None, "if(k > 1e9, 1, 0)").always("s <= 1.5"),
        7,
        [0.0, 1.0],
    );
}

#[test]
fn a_chattering_policy_is_covered_at_and_between_instants() {
    let heater = lags(Some(0.5), "u").switch(0.5, 1.0, 0.0);
    // From just under 0.5, a period of heating ends at 1 - 0.5 exp(-0.5); one without, at 0.5 exp(-0.5).
    let near = Case {
        start: [vec![[0.4, 0.6]], vec![[0.5, 0.5]; 7]].concat(),
        ..heater.always("s <= 0.8 and x >= 0.25")
    };
    assert_eq!(proved(near.clone()), Method::Hulls);
    bounds_hold(near, 0, [0.3033, 0.6967]);
    // Each period is nearly a whole turn, so the instants see nothing of the swing.
    let mut turn = lags(Some(1.0), "0");
    turn.equations[0] = "-0.5 * x + 6.28 * y".into();
    turn.equations[1] = "-6.28 * x - 0.5 * y".into();
    turn.start[1] = [0.9, 1.0];
    bounds_hold(turn.always("s <= 5"), 0, [-0.68, 0.88]);
}

#[test]
fn an_oscillation_that_the_policy_drives_is_covered() {
    let mut spring = lags(Some(0.25), "0").switch(0.0, -0.1, 0.1);
    spring.equations[0] = "-y - 0.3 * x + u".into();
    spring.equations[1] = "x".into();
    // Pushing along with the motion builds up a swing of about 4 · 0.1 / (0.3 π) = 0.42.
    bounds_hold(spring.always("abs(s) <= 1"), 0, [-0.38, 0.38]);
}

#[test]
fn a_period_of_hundreds_of_time_constants_keeps_its_order_and_its_steps() {
    let case = Case::flow(
        1.0,
        &["-400 * x + 0.1 * y", "400 * x - 0.1 * y"],
        &[[0.99, 1.01], [3990.0, 4010.0]],
    );
    proved(case.always("0.9 <= x <= 1.1").within(1).by(Method::Pieces));
}

/// Only x is curved, though the others are wider. Halving the widest takes hundreds of pieces.
#[test]
fn a_wide_box_is_halved_where_that_helps() {
    let lags = [
        "0.5 * y + 0.1 * x",
        "0.5 * z + 0.1 * y",
        "0.5 * v + 0.1 * z",
    ];
    let wide = [-5.0, 5.0];
    let case = Case::map(
        &["x + 0.3 * sin(3 * x)", lags[0], lags[1], lags[2]],
        &[[0.02, 2.07], wide, wide, wide],
    );
    let case = case
        .at_end("abs(v - 0.0084) <= 0.002")
        .within(30)
        .by(Method::Pieces);
    let Verdict::Proved(proof) = case.verify(WORK).verdict else {
        panic!("not proved")
    };
    assert!(proof.pieces <= 40, "{}", proof.pieces);
}
