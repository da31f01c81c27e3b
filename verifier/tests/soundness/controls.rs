//! Trees and networks of controls, at the edges of what their laws mean.

use soundwood_envs::{Action, Activation, Affine, Function, Op, Policy, Tape};
use soundwood_trees::Node;
use soundwood_verifier::{Method, Verdict, constant};

use crate::case::Case;
use crate::expect::{WORK, bounds_hold, not_proved, proved, refuted};

const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// In its one period, y becomes the control.
fn copied(x: f64, (weight, offset): (f64, f64), range: [f64; 2]) -> Case {
    Case::map(&["x", "u"], &[[x, x], [0.0, 0.0]])
        .control(&[weight, 0.0], offset, range)
        .within(1)
}

#[test]
fn a_reading_a_control_and_its_bounds_are_cast_to_float32() {
    // Each of these rounds up, by nearly half a place.
    let (near, other) = (1.0 + 6.0e-8, 1.0 + 1.9e-7);
    let cast = |x: f64| f64::from(x as f32);
    let twice = (1.0 + 6.0e-8) / cast(near) * (1.0 + 1.2e-7);
    for (case, held) in [
        (copied(near, (1.0, 0.0), UNBOUNDED), cast(near)),
        (
            copied(near, (twice, 0.0), UNBOUNDED),
            cast(twice * cast(near)),
        ),
        (copied(0.0, (0.0, near), UNBOUNDED), cast(near)),
        (copied(9.0, (1.0, 0.0), [0.0, other]), cast(other)),
        (copied(-9.0, (1.0, 0.0), [near, 2.0]), cast(near)),
    ] {
        for method in [Method::Pieces, Method::Boxes] {
            bounds_hold(case.always("y <= 2").by(method), 1, [0.0, held]);
        }
        assert_eq!(refuted(case.always(&format!("y <= {}", held - 1e-12))), 1);
    }
}

#[test]
fn a_law_that_overflows_is_undefined_even_where_it_saturates() {
    proved(copied(1e30, (1.0, 0.0), [-1.0, 1.0]).always("y <= 2"));
    // The reading is infinite, though a small weight would bring its real value back.
    for method in [Method::Pieces, Method::Boxes] {
        let case = copied(1e39, (1e-39, 0.0), [-5.0, 5.0]);
        not_proved(case.always("y <= 2").by(method));
    }
    // The noise alone takes the product beyond every double.
    let noisy = Case {
        noise: 1e10,
        ..copied(0.0, (1e300, 0.0), [-1.0, 1.0])
    };
    not_proved(noisy.always("y <= 2").by(Method::Boxes));
}

#[test]
fn a_constant_beyond_float32_has_no_cast() {
    let cast = |value: &str| {
        let mut tape = Tape::default();
        let number = tape.literal(value.parse::<soundwood_envs::Decimal>().unwrap());
        let cast = tape.push(Op::Apply(Function::Float32, number));
        let bent = tape.push(Op::Apply(Function::Atan, cast));
        constant(&tape, bent)
    };
    assert!(cast("1e38").is_some() && cast("1e39").is_none());
}

#[test]
fn a_counterexample_names_the_leaves_of_the_tree_as_it_was_given() {
    let split = |threshold, le| Node::Split {
        feature: 0,
        threshold,
        le,
        gt: le + 1,
    };
    let leaf = |law| Node::Leaf(Action(law));
    let case = Case {
        controls: vec![UNBOUNDED],
        laws: Vec::from(
            [-1.0, -2.0, 1.0]
                .map(|offset| soundwood_envs::Law::Affine(vec![Affine::of_weights(&[], offset)])),
        ),
        // No reading is at most -5 and above 0, so the second law is never taken.
        nodes: vec![split(-5.0, 1), split(0.0, 3), leaf(2), leaf(0), leaf(1)],
        ..Case::map(&["x + u"], &[[0.0, 0.0]])
            .always("x <= 0.5")
            .within(1)
    };
    let Verdict::Refuted(run) = case.verify(WORK).verdict else {
        panic!("not refuted")
    };
    assert_eq!(run.actions, [case.build().1.unwrap().act(&[0.0])]);
}

#[test]
fn a_networks_curvature_is_in_the_bounds() {
    // The line is the tangent at 0, so y is nearly a parabola in x.
    let case = Case::map(&["x", "u - 0.6 - 0.64 * x"], &[[-0.2, 0.2], [0.0, 0.0]])
        .neurons(&[], &[[1.0, 2f64.ln()]], Activation::Tanh)
        .within(1);
    let lowest = (2f64.ln() - 0.2).tanh() - 0.6 + 0.128;
    bounds_hold(
        case.always("y <= 0.002").by(Method::Pieces),
        1,
        [lowest, 0.0],
    );
}
