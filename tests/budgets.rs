//! Every kind of proof ends at its limits, and then says what to try.

use std::fmt::Write;

use crate::support::{Lab, list, root};

/// The reason and the sentence of each property, all of which must be unknown.
#[track_caller]
fn unknowns(lab: &Lab, line: &str) -> Vec<(String, String)> {
    let result = lab.result(line);
    let unknown = |property: &serde_json::Value| {
        assert_eq!(property["verdict"], "unknown", "{line}");
        let [reason, sentence] =
            ["reason", "sentence"].map(|key| property[key].as_str().unwrap().to_owned());
        (reason, sentence)
    };
    list(&result["properties"]).iter().map(unknown).collect()
}

#[test]
fn every_kind_names_the_limit_to_raise_and_only_steps_that_apply() {
    let lab = Lab::new();
    lab.copy(&root().join("tests/data/format-1"), "".as_ref());
    for (run, named, unnamed) in [
        (
            "system",
            "a shorter `within`, a narrower `initial`, a smaller tree",
            "horizon",
        ),
        ("van-der-pol", "`initial`", "tree"),
        ("markov", "`--policy`", "permissive"),
        ("temporal", "side by side", "tree"),
        ("planar", "fewer regions", "tree"),
    ] {
        for (reason, sentence) in unknowns(&lab, &format!("verify {run} --timeout 1e-9")) {
            assert_eq!(reason, "time-limit");
            assert!(
                sentence.contains("Try `--timeout 1`") && sentence.contains(named),
                "{sentence}"
            );
            assert!(!sentence.contains(unnamed), "{sentence}");
        }
    }
}

#[test]
fn a_proof_that_the_deadline_ends_does_not_blame_the_timeout() {
    let lab = Lab::new();
    lab.write(
        "chaos.toml",
        "[system]\nstate = ['x']\nnext = { x = '3.9 * x * (1 - x)' }\nreset = { x = [0.2, 0.3] }\n\
         [[property]]\nat_end = 'x != 0.5'\nwithin = 1000",
    );
    let (reason, sentence) = &unknowns(&lab, "run chaos.toml --deadline 1e-6 --out run")[0];
    assert_eq!(reason, "time-limit");
    assert!(
        sentence.contains("deadline came first") && !sentence.contains("--timeout"),
        "{sentence}"
    );
}

#[test]
fn the_failing_run_that_an_unknown_verdict_names_does_fail() {
    let lab = Lab::new();
    lab.write(
        "root.toml",
        "[system]\nstate = ['x']\nnext = { x = 'sqrt(x - 0.5) + 1' }\nreset = { x = [0, 1] }\n\
         [[property]]\nalways = 'x <= 9'\nwithin = 3",
    );
    let (reason, sentence) = &unknowns(&lab, "verify root.toml --timeout 0.5")[0];
    assert_eq!(reason, "undefined");
    let options = sentence.rsplit('`').nth(1).unwrap();
    assert!(
        lab.run(&format!("simulate root.toml {options}"))
            .out
            .contains("NaN"),
        "{sentence}"
    );
}

#[test]
fn the_precision_that_is_advised_is_reached() {
    let lab = Lab::new();
    lab.copy(&root().join("tests/data/format-1/markov"), "coin".as_ref());
    let heads = |precision: &str| {
        let line = format!("verify coin --set property.heads.precision={precision}");
        lab.result(&line)["properties"][0].clone()
    };
    let too_fine = heads("1e-15");
    assert_eq!(too_fine["reason"], "too-close");
    let advised = too_fine["sentence"]
        .as_str()
        .unwrap()
        .rsplit('`')
        .nth(1)
        .unwrap();
    assert_eq!(
        heads(advised.strip_prefix("precision = ").unwrap())["verdict"],
        "computed"
    );
}

/// Each half of `INIT` is a small diagram, and their conjunction, which is one operation, has 2³⁰ nodes.
#[test]
fn a_timeout_ends_one_endless_operation_on_diagrams() {
    let (lab, mut text) = (Lab::new(), "MODULE main\nVAR\n".to_owned());
    for (name, at) in "acbd"
        .chars()
        .flat_map(|name| (0..15).map(move |at| (name, at)))
    {
        _ = writeln!(text, "{name}{at} : boolean;");
    }
    let equal = |a, b| {
        (0..15)
            .map(|at| format!("{a}{at} = {b}{at}"))
            .collect::<Vec<_>>()
            .join(" & ")
    };
    _ = write!(
        text,
        "INIT ({}) & ({})\nINVARSPEC a0 = b0",
        equal('a', 'b'),
        equal('c', 'd')
    );
    lab.write("wide.smv", text);
    assert_eq!(
        unknowns(&lab, "verify wide.smv --timeout 0.5")[0].0,
        "time-limit"
    );
    let (reason, sentence) = &unknowns(&lab, "verify wide.smv --set verify.memory_mb=8")[0];
    assert!(
        reason == "memory-limit" && sentence.contains("verify.memory_mb=32"),
        "{sentence}"
    );
}

/// The target is exactly where the trajectory ends, and the rationals that show it grow with every region.
#[test]
fn the_memory_limit_ends_one_comparison_in_the_plane() {
    const REGIONS: usize = 3000;
    let (lab, mut text) = (Lab::new(), "V right 1 0\n".to_owned());
    for at in 0..=REGIONS {
        let (next, top) = (
            at + 1,
            if at % REGIONS == 0 {
                0
            } else {
                100_000_007 + at
            },
        );
        _ = writeln!(text, "P a{at} {at} 0\nP b{at} {at} 1.{top}");
        if at < REGIONS {
            _ = writeln!(text, "R r{at} right right a{at} a{next} b{next} b{at}");
        }
    }
    lab.write("strip.graph", text);
    lab.write(
        "strip.toml",
        format!(
            "[env]\nfile = 'strip.graph'\n[[property]]\nfrom = {{ edge = ['a0', 'b0'], at = 0.5 }}\n\
             to = {{ edge = ['a{REGIONS}', 'b{REGIONS}'], at = 0.5 }}"
        ),
    );
    assert_eq!(lab.run("verify strip.toml").status, 1);
    assert_eq!(
        unknowns(&lab, "verify strip.toml --set verify.memory_mb=16")[0].0,
        "memory-limit"
    );
}
