//! `largest` on systems whose largest factor has a closed form, and what an unknown verdict finds to help.

use crate::support::{Lab, csv_rows};

/// A system in `x`, the rest of its property, the ranges, and the largest factor.
fn closed_forms() -> [(&'static str, &'static str, &'static str, f64); 5] {
    [
        // 1.1^10 (2 + f) = 10
        (
            "next = { x = '1.1 * x' }\nreset = { x = [1, 3] }",
            "always = 'x <= 10'\nwithin = 10",
            "initial",
            10.0 / 1.1f64.powi(10) - 2.0,
        ),
        // 0.1 f (1 - 0.5^20) / (1 - 0.5) = 0.7
        (
            "next = { x = '0.5 * x + w' }\ndisturbances = { w = [-0.1, 0.1] }\nreset = { x = 0 }",
            "always = 'abs(x) <= 0.7'\nwithin = 20",
            "disturbances",
            3.5 / (1.0 - 0.5f64.powi(20)),
        ),
        // exp(-(1 - 0.1 f)) = 0.5
        (
            "flow = { x = '-a * x' }\nperiod = 0.1\nconstants = { a = [0.9, 1.1] }\nreset = { x = 1 }",
            "at_end = 'x <= 0.5'\nwithin = 10",
            "constants",
            10.0 * (1.0 - 2f64.ln()),
        ),
        // f (1 - exp(-2)) = 0.2, so the claim as written is false.
        (
            "flow = { x = '-x + w' }\nperiod = 0.1\ndisturbances = { w = [-1, 1] }\nhold_disturbances = true\nreset = { x = 0 }",
            "always = 'x <= 0.2'\nwithin = 20",
            "disturbances",
            0.2 / (1.0 - (-2f64).exp()),
        ),
        // From 0.25, the first step goes up only if the error can be -0.25.
        (
            "next = { x = 'x + u' }\nactions = [{ name = 'down', u = -0.1 }, { name = 'up', u = 0.1 }]\nnoise = { x = 0.1 }\nreset = { x = 0.25 }",
            "always = 'x <= 0.3'\nwithin = 1",
            "noise",
            2.5,
        ),
    ]
}

#[test]
fn the_truth_lies_in_each_bracket_and_the_bracket_is_one_percent_wide() {
    let lab = Lab::new();
    for (system, property, of, truth) in closed_forms() {
        lab.write(
            "e.toml",
            format!("[system]\nstate = ['x']\n{system}\n[[property]]\n{property}"),
        );
        let policy = if of == "noise" {
            "--policy walk.tree.json"
        } else {
            ""
        };
        let found = &lab.result(&format!("largest e.toml {policy} --of {of}"))["properties"][0];
        let [proved, refuted] = ["proved", "refuted"].map(|key| found[key].as_f64().unwrap());
        assert!(
            proved <= truth && truth <= refuted && refuted <= 1.01 * proved,
            "{truth}: {found}"
        );
    }
}

#[test]
fn a_search_that_cannot_close_says_what_stopped_it() {
    let lab = Lab::new();
    let first = |line: &str| lab.result(line)["properties"][0].clone();
    let free = first("largest walk.toml --of initial --set property.0.always=x<1e9");
    assert!(free["refuted"].is_null() && free["stopped_by"]["kind"] == "end-of-scale");
    let hopeless = first("largest walk.toml --of initial --set property.0.always=x>5");
    assert!(hopeless["proved"].is_null() && hopeless["refuted"] == 0.0);
    lab.refuses("largest walk.toml --of noise", &["no range to scale"]);
    lab.refuses("largest drone --of initial", &["another kind"]);
}

#[test]
fn a_sweep_records_the_bracket_of_each_cell() {
    let lab = Lab::new();
    lab.result("sweep walk.toml --vary 'property.0.always=abs(x)<2,abs(x)<3' --set verify.largest=initial --out grid");
    let table = lab.text("grid/sweep.csv");
    let column = table
        .split(',')
        .position(|name| name == "bounded_largest_proved")
        .unwrap();
    for (row, limit) in csv_rows(&table).iter().zip([2.0, 3.0]) {
        assert!(
            (limit / 1.01..limit).contains(&row[column].parse::<f64>().unwrap()),
            "{row:?}"
        );
    }
}

#[test]
fn an_unknown_names_the_weaker_claims_that_are_proved_before_any_other_advice() {
    let lab = Lab::new();
    // Pieces follow runs to a horizon, so they cannot show anything forever.
    let system = "[system]\nstate = ['x']\nnext = { x = '0.5 * x' }\nreset = { x = [-1, 1] }\n";
    lab.write(
        "e.toml",
        format!("{system}[[property]]\nalways = 'x < 2'\n[verify]\nmethod = 'pieces'"),
    );
    let done = lab.run("verify e.toml --json");
    let result: serde_json::Value = serde_json::from_str(&done.out).expect(&done.err);
    let advice = &result["properties"][0]["advice"];
    assert_eq!(
        (done.status, &advice[0]["kind"], &advice[1]["kind"]),
        (3, &"weaken".into(), &"any-method".into())
    );
    assert!(
        advice[0]["proved"]
            .as_array()
            .unwrap()
            .contains(&serde_json::json!({"kind": "within", "periods": 100}))
    );
}
