//! Text in PRISM's language, in tables and in graphs that has two readings, or was refused for a false reason.

use super::says;
use crate::support::Lab;

/// A lab whose `m.toml` asks `pctl` of a chain that leaves `n = 4` by `branches`.
fn chain(branches: &str, pctl: &str) -> Lab {
    let lab = Lab::empty();
    let model = format!("dtmc\nmodule m\nn : [0..9] init 4;\n[] n=4 -> {branches};\nendmodule\n");
    lab.write("m.prism", model);
    lab.write(
        "m.toml",
        format!("env.file = 'm.prism'\n[[property]]\npctl = '{pctl}'"),
    );
    lab
}

const FORK: &str = "0.6 : (n'=1) + 0.4 : (n'=2)";

#[track_caller]
fn holds(result: &serde_json::Value, value: f64) {
    let [low, high] = [0, 1].map(|end| result["value"][end].as_f64().unwrap());
    assert!(
        low <= value && value <= high && high - low < 1e-6,
        "{result}"
    );
}

#[test]
fn what_prism_and_storm_read_differently_is_refused() {
    chain("(n'=2^1^2)", "P=? [F n=4]").refuses("verify m.toml", &["line 4", "(a ^ b) ^ c"]);
    chain(FORK, "P=? [F n=0 => n=1 | n=3 => n=2]").refuses("verify m.toml", &["a => (b => c)"]);
    holds(
        &chain(FORK, "P=? [X (n^1)^2 = 2^(1^2) + 2]").only("verify m.toml"),
        0.4,
    );
    let lab = chain(FORK, "P=? [F n=1]");
    lab.write("m.prism", lab.text("m.prism") + "mdp");
    lab.refuses("verify m.toml", &["line 6", "both"]);
}

#[test]
fn probabilities_that_nearly_sum_to_one_are_scaled_and_the_verdict_says_so() {
    for third in ["0.33333333333333337", "0.333333", "n/12.00001"] {
        let branches = [1, 2, 3]
            .map(|to| format!("{third} : (n'={to})"))
            .join(" + ");
        let result = chain(&branches, "P=? [F n=1]").only("verify m.toml");
        holds(&result, 1.0 / 3.0);
        says(&result, "computed", "scaled to 1");
    }
    chain("0.333 : true + 0.666 : true", "P=? [F n=1]").refuses("verify m.toml", &["sum to 0.999"]);
}

#[test]
fn rational_roots_and_brackets_are_read_and_conditions_named() {
    for (pctl, value) in [
        ("P=? [F pow(n, 0.5) = 2]", 1.0),
        ("P=? [ (n=4 U n=2) ]", 0.4),
        ("P=? [ ((F<=2 (n=2))) ]", 0.4),
        ("P=? [ (n=4) U (n=1) ]", 0.6),
    ] {
        let branches = if pctl.contains("pow") { "true" } else { FORK };
        holds(&chain(branches, pctl).only("verify m.toml"), value);
    }
    chain(FORK, "P=? [F n=2 || F n=1]").refuses("verify m.toml", &["conditional probability"]);
}

#[test]
fn the_rewards_that_are_counted_unasked_are_named() {
    let lab = chain(FORK, "R=? [F n<4]");
    let rewards = "rewards \"time\" true : 1; endrewards rewards \"cost\" true : 7; endrewards";
    lab.write("m.prism", lab.text("m.prism") + rewards);
    says(&lab.only("verify m.toml"), "computed", "the first, `time`");
}

#[test]
fn a_cell_that_may_hold_two_actions_is_never_read_as_one() {
    let lab = Lab::empty();
    lab.write(
        "t.toml",
        "policy = 't.csv'\n[[property]]\nltl = 'G (key = up -> !stop)'",
    );
    let table = |cell: &str| {
        lab.write(
            "t.csv",
            format!("key,actions\nup,\"{cell}\"\ndown,stop\nleft,beep\n"),
        )
    };
    for cell in [
        "stop+horn",
        "stop&beep",
        "horn/stop",
        "stop-beep",
        "['stop', 'beep']",
        "[stop]",
        "(stop beep)",
        "{stop}",
        "stop.",
        "“stop”",
        "stop、horn",
        "beep or stop",
    ] {
        table(cell);
        lab.refuses("verify t.toml", &["t.csv: line 2", "two ways"]);
    }
    for (cell, status) in [
        ("beep, stop", 1),
        ("stop\u{200b}", 1),
        ("stop-soon", 0),
        ("+-+ x+1", 0),
    ] {
        table(cell);
        assert_eq!(lab.run("verify t.toml").status, status, "{cell}");
    }
}

#[test]
fn a_verdict_on_cones_says_what_carries_over_to_their_ode() {
    let lab = Lab::empty();
    let drift = "[system]\nstate = ['x', 'y']\nperiod = 1\nflow = { x = '1', y = '0' }\nreset = { x = [0, 1], y = [0, 1] }";
    lab.write("drift.toml", drift);
    assert_eq!(
        lab.run("hybridize drift.toml --cells 1 --out g.graph")
            .status,
        0
    );
    for (from, to, verdict, words) in [
        (0, 1, "refuted", "no solution of the ODE need"),
        (1, 0, "proved", "leaves the box"),
    ] {
        let edge = |i| format!("{{ edge = ['{i}_0', '{i}_1'], at = [0.4, 0.6] }}");
        lab.write(
            "g.toml",
            format!(
                "env.file = 'g.graph'\n[[property]]\nfrom = {}\nto = {}",
                edge(from),
                edge(to)
            ),
        );
        says(&lab.only("verify g.toml"), verdict, words);
    }
}
