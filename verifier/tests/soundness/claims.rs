//! For each method, true claims beside false ones, with the closed form of what their runs reach.

use rayon::prelude::*;
use soundwood_envs::Action;
use soundwood_trees::Node;
use soundwood_verifier::Method::{self, Boxes, Cells, Exact, Hulls, Paving, Pieces, SmallGain};
use soundwood_verifier::Verdict;

use crate::case::Case;

pub const WORK: u64 = 400_000;
/// The false claims get less, since nothing ends a search that cannot succeed.
const BRIEF: u64 = 60_000;

pub struct Claim {
    pub name: &'static str,
    pub holds: Case,
    pub fails: Case,
    /// Runs reach both of these values of x, while the property is about them.
    reach: [f64; 2],
}

impl Claim {
    /// `mutants.py` looks for the words "false verdict".
    #[track_caller]
    pub fn expect_true(&self, verdict: &Verdict) {
        let is_false = match verdict {
            Verdict::Proved(proof) => {
                let is_narrow = |[low, high]: [f64; 2]| low > self.reach[0] || high < self.reach[1];
                // Some run misses the goal by the false claim's horizon.
                proof.bounds[0].is_some_and(is_narrow)
                    || proof
                        .steps
                        .is_some_and(|steps| Some(steps) <= self.fails.within)
            }
            Verdict::Refuted(_) => true,
            Verdict::Unknown(_) => false,
        };
        assert!(!is_false, "false verdict on {}: {verdict:?}", self.name);
    }

    #[track_caller]
    pub fn expect_false(&self, verdict: &Verdict) {
        assert!(
            !matches!(verdict, Verdict::Proved(_)),
            "false verdict on {}: {verdict:?}",
            self.name
        );
    }
}

/// The policy pushes by `low` where the weighted sum is at most `threshold`, and else by `high`.
pub fn oblique(case: Case, weights: &[f64], threshold: f64, [low, high]: [f64; 2]) -> Case {
    let split = Node::Split {
        feature: weights.len(),
        threshold,
        le: 1,
        gt: 2,
    };
    Case {
        sums: vec![weights.into()],
        nodes: vec![split, Node::Leaf(Action(0)), Node::Leaf(Action(1))],
        pushes: vec![low, high],
        ..case
    }
}

pub fn claims() -> Vec<Claim> {
    const MERGING: &[Method] = &[Cells, Paving, SmallGain];
    let mut claims = Vec::new();
    let mut pair = |name, methods: &[Method], [holds, fails]: [Case; 2], reach| {
        claims.extend(methods.iter().map(|&method| Claim {
            name,
            holds: holds.clone().by(method),
            fails: fails.clone().by(method),
            reach,
        }));
    };
    // `x` stays below the first limit, and passes the second.
    let below =
        |case: &Case, limits: [f64; 2]| limits.map(|limit| case.always(&format!("x <= {limit}")));

    let shuttle = Case::flow(0.5, &["u"], &[[0.0, 1.0]]).switch(2.0, 1.0, -1.0);
    pair(
        "a shuttle",
        &[Exact],
        below(&shuttle, [2.51, 2.49]),
        [0.0, 2.5],
    );

    let logistic = Case::map(&["3.9 * x * (1 - x)"], &[[0.2, 0.3]]);
    let limits = ["0 <= x <= 1", "0 <= x <= 0.97"].map(|limit| logistic.always(limit));
    pair("chaos", &[Boxes], limits, [0.0951, 0.9749]);

    // Staying on at 21.2 reaches 30 - 8.8 exp(-0.05), and going off at 20.8 reaches 10 + 10.8 exp(-0.05).
    let heater = Case {
        noise: 0.2,
        ..Case::flow(0.5, &["0.1 * (u - x)"], &[[20.5, 21.2]]).switch(21.0, 30.0, 10.0)
    };
    pair(
        "a noisy heater",
        MERGING,
        below(&heater, [24.0, 21.62]),
        [20.274, 21.629],
    );
    pair(
        "a noisy heater, briefly",
        &[Pieces, Cells, Paving],
        below(&heater.within(4), [22.0, 21.62]),
        [20.274, 21.629],
    );

    // From 0, the push and the disturbance add up.
    let relay = Case {
        disturbance: Some([-0.1, 0.1]),
        ..Case::map(&["0.5 * sin(x) + u + w"], &[[0.0, 0.0]]).switch(0.0, 0.2, -0.2)
    };
    pair(
        "a disturbed relay",
        MERGING,
        below(&relay, [1.0, 0.299]),
        [-0.2999, 0.2999],
    );

    // Each period is nearly a whole turn, so the instants see nothing of the swing.
    let turn = |push: &str, y| {
        Case::flow(
            1.0,
            &[
                "-0.5 * x + 6.28 * y",
                &format!("-6.28 * x - 0.5 * y + {push}"),
            ],
            &[[0.0, 0.0], y],
        )
    };
    pair(
        "a whole turn",
        MERGING,
        below(&turn("0", [0.9, 1.0]), [30.0, 0.88]),
        [-0.68, 0.88],
    );

    // x is exp(-t / 2) sin(4.2 t), which peaks between the first two quarters of the period.
    let swing = Case::flow(
        1.0,
        &["-0.5 * x + 4.2 * y", "-4.2 * x - 0.5 * y"],
        &[[0.0, 0.0], [0.999, 1.0]],
    );
    pair(
        "a peak between waypoints",
        &[Paving],
        below(&swing, [30.0, 0.83]),
        [-0.57, 0.835],
    );

    // A square wave in step with the swing drives x to the integral of exp(-t / 2) |sin(6.28 t)|.
    let resonant = Case {
        disturbance: Some([-1.0, 1.0]),
        ..turn("w", [0.0, 0.0])
    };
    pair(
        "resonance",
        &[SmallGain],
        below(&resonant, [60.0, 1.2]),
        [-1.26, 1.26],
    );
    pair(
        "resonance, briefly",
        &[Pieces],
        below(&resonant.within(1), [1.0, 0.48]),
        [-0.49, 0.49],
    );

    // The second lag tends to 1, and the first follows it.
    let lags = Case {
        disturbance: Some([-1.0, 1.0]),
        ..Case::flow(0.25, &["y - x", "2 * (w - y)"], &[[0.0, 0.0]; 2])
    };
    pair(
        "two disturbed lags",
        MERGING,
        below(&lags, [2.0, 0.99]),
        [-0.999, 0.999],
    );
    let chain = Case::map(
        &[
            "(x + y) / 2",
            "(y + z) / 2",
            "(z + v) / 2",
            "(v + p) / 2",
            "(p + 1) / 2",
        ],
        &[[0.0, 0.01]; 5],
    );
    pair(
        "a chain",
        &[Hulls, SmallGain],
        below(&chain, [1.5, 0.999]),
        [0.0, 0.9999],
    );

    // It tends to the root 1.127 of x = 0.5 x + 0.05 x² + 0.5, but only from period 40 on.
    let late = Case::map(
        &["0.5 * x + 0.05 * x^2 + if(k >= 40, 0.5, 0)"],
        &[[0.0, 0.1]],
    );
    pair(
        "a late push",
        MERGING,
        below(&late, [2.0, 1.12]),
        [0.0, 1.127],
    );
    let ends = ["x <= 2", "x <= 1.12"].map(|limit| late.at_end(limit).within(1000));
    pair(
        "a late push, at the end",
        &[Pieces, Paving, SmallGain],
        ends,
        [0.0, 1.127],
    );

    // It is 1 at first, and 1/8 in period 3.
    let decay = Case {
        after: Some(3),
        ..Case::map(&["0.5 * x"], &[[0.9, 1.0]])
    };
    pair(
        "a decay",
        &[Cells, Paving, SmallGain, Boxes],
        below(&decay, [0.2, 0.124]),
        [1e-9, 0.125],
    );

    // The test is x <= y, and y keeps its value.
    let tilted = oblique(
        Case::map(&["0.5 * x + u", "y"], &[[0.0, 0.2]; 2]),
        &[2.0, -2.0],
        0.0,
        [0.2, -0.2],
    );
    pair(
        "an oblique test",
        MERGING,
        below(&tilted, [1.0, 0.299]),
        [-0.1999, 0.2999],
    );
    // Noise on x lets the push go on up to 0.3.
    let noisy = Case {
        noise: 0.1,
        ..tilted.within(3)
    };
    pair(
        "a noisy oblique test",
        &[Pieces, Cells, Paving],
        below(&noisy, [1.0, 0.324]),
        [-0.1999, 0.3249],
    );

    // The rate is 0 from the wall at 1 on, which the run meets within a period.
    let wall = Case::flow(0.4, &["if(x >= 1, 0, 1)"], &[[0.0, 0.1]]);
    pair("a wall", &[Paving], below(&wall, [1.2, 0.999]), [0.0, 1.0]);
    // Beyond the switch it only slows down, and tends to 2.
    let bend = Case::flow(0.4, &["if(x >= 1, 2 - x, 3)"], &[[0.0, 0.1]]);
    pair(
        "a switch that is no wall",
        &[Paving, Cells],
        below(&bend, [2.5, 1.99]),
        [0.0, 1.9999],
    );

    // Only the action that is not taken there would stop at the wall.
    let door =
        Case::flow(0.4, &["if(x >= 1, u * (2 - x), 1)"], &[[0.0, 0.1]]).switch(0.3, 0.0, 1.0);
    pair(
        "a wall for one action",
        &[Paving],
        below(&door, [2.5, 1.99]),
        [0.0, 1.9999],
    );

    // The control saturates while x reads below 0.5. With the sensor 0.1 low, x tends to 1.1 / 1.5.
    let feedback = |case: Case| Case {
        noise: 0.1,
        ..case.control(&[-1.0], 1.0, [-1.0, 0.5])
    };
    let servo = feedback(Case::flow(0.25, &["u - 0.5 * x"], &[[0.0, 0.1]]));
    pair(
        "a noisy servo",
        MERGING,
        below(&servo, [1.5, 0.733]),
        [0.0, 0.7333],
    );
    let stepped = feedback(Case::map(&["0.75 * x + 0.5 * u"], &[[0.0, 0.1]]));
    pair(
        "a noisy servo, in steps",
        &[Pieces, Cells, Paving, SmallGain, Boxes],
        below(&stepped.within(20), [1.5, 0.733]),
        [0.0, 0.7333],
    );

    // The slowest run passes 1 in period 10.
    let walk = Case::map(&["x + 0.1 + 0.001 * sin(x)"], &[[0.05, 0.25]]).eventually("x >= 1");
    pair(
        "a walk to a goal",
        &[Pieces, Cells, Paving],
        [14, 9].map(|periods| walk.clone().within(periods)),
        [0.05, 1.09],
    );
    claims
}

#[test]
fn each_method_proves_its_true_claims() {
    let missed = |claim: &Claim| {
        let verdict = claim.holds.verify(WORK).verdict;
        claim.expect_true(&verdict);
        matches!(verdict, Verdict::Unknown(_)).then_some((claim.name, claim.holds.method))
    };
    assert_eq!(
        claims().par_iter().filter_map(missed).collect::<Vec<_>>(),
        []
    );
}

/// Unlike the test above, this passes when a search finds nothing.
#[test]
fn no_verdict_is_false() {
    let is_proved = |claim: &Claim| {
        let outcome = claim.holds.search(BRIEF);
        claim.expect_true(&outcome.verdict);
        // The search for a counterexample would mostly end the race before a false proof could.
        let replayed = outcome
            .certificate
            .and_then(|certificate| claim.fails.check(&certificate, BRIEF).ok());
        replayed.inspect(|outcome| claim.expect_false(&outcome.verdict));
        claim.expect_false(&claim.fails.search(BRIEF).verdict);
        matches!(outcome.verdict, Verdict::Proved(_))
    };
    println!(
        "{} proved",
        claims().par_iter().filter(|claim| is_proved(claim)).count()
    );
}
