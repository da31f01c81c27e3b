//! What release 0.1.0 saved still opens. `data/format-1` is its output, less the reports: never write it again.
//! `data/format-2` pins what has come since, in the same way.

use std::path::Path;

use serde_json::Value;
use soundwood::files::{read_json, to_json};
use soundwood::results::RunResult;

use crate::support::{Lab, csv_rows, list, root, timeless};

/// Each saved run, and its verdicts.
const RUNS: [(&str, &str); 9] = [
    ("system", "proved refuted"),
    ("repaired", "proved refuted"),
    ("markov", "computed computed proved refuted unknown"),
    ("temporal", "proved refuted"),
    ("planar", "refuted proved"),
    ("system-unknown", "unknown unknown"),
    ("markov-unknown", "unknown unknown unknown unknown unknown"),
    ("temporal-unknown", "unknown unknown"),
    ("planar-unknown", "unknown unknown"),
];

fn lab() -> Lab {
    let lab = Lab::new();
    lab.copy(&root().join("tests/data/format-1"), Path::new(""));
    lab
}

fn verdicts(result: &Value) -> String {
    let words = list(&result["properties"]).iter();
    let words: Vec<_> = words.map(|p| p["verdict"].as_str().unwrap()).collect();
    words.join(" ")
}

/// Whether `new` has every key of `old`, with its value.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(key, old)| keeps(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// Each run in `data/format-2`, and its verdicts.
const LATER_RUNS: [(&str, &str); 5] = [
    ("oblique", "proved refuted"),
    ("laws", "proved refuted"),
    ("network", "proved refuted"),
    ("both", "proved"),
    ("both/teacher-proofs", "proved"),
];

#[test]
fn runs_of_oblique_trees_laws_and_networks_open_check_and_are_proved_again() {
    let lab = Lab::empty();
    lab.copy(&root().join("tests/data/format-2"), Path::new(""));
    for (run, expected) in LATER_RUNS {
        let saved = lab.json(&format!("{run}/result.json"));
        assert_eq!(verdicts(&saved), expected);
        assert!(
            keeps(&lab.result(&format!("report {run}")), &saved),
            "{run}"
        );
        // If `check` fails here, a choice that certificates only parametrise has changed: raise their version, and save these anew.
        for command in ["check", "verify"] {
            assert_eq!(
                verdicts(&lab.result(&format!("{command} {run}"))),
                expected,
                "{command} {run}"
            );
        }
    }
}

#[test]
fn every_kind_of_result_is_read_whole_and_reported() {
    let lab = lab();
    for (run, expected) in RUNS {
        let file = format!("{run}/result.json");
        let (saved, read) = (lab.json(&file), read_json::<RunResult>(&lab.path(&file)));
        let written: Value = serde_json::from_str(&to_json(&read.unwrap())).unwrap();
        assert!(keeps(&written, &saved), "{run}: {written}");
        assert_eq!(verdicts(&saved), expected);
        assert!(keeps(&lab.result(&format!("report {run}")), &saved));
        let page = lab.text(&format!("{run}/report.html"));
        assert!(page.contains("as saved"), "{run}");
        assert_eq!(
            page.matches("<section class=\"verdict").count(),
            list(&saved["properties"]).len()
        );
    }
}

#[test]
fn saved_experiments_and_trees_get_the_same_verdicts_with_the_same_keys() {
    let lab = lab();
    for (run, expected) in &RUNS[..5] {
        let again = lab.result(&format!("verify {run} --out {run}-again"));
        assert_eq!(verdicts(&again), *expected, "{run}");
        let saved = lab.json(&format!("{run}/result.json"));
        for (new, old) in list(&again["properties"])
            .iter()
            .zip(list(&saved["properties"]))
        {
            for key in old.as_object().unwrap().keys() {
                assert!(new.get(key).is_some(), "{run} lacks `{key}`");
            }
        }
    }
}

#[test]
fn resuming_proves_each_verdict_afresh_and_keeps_what_was_learnt() {
    let lab = lab();
    for (at, (run, expected)) in RUNS.into_iter().enumerate() {
        let saved = lab.json(&format!("{run}/result.json"));
        let resumed = lab.result(&format!("run --resume {run}"));
        assert_eq!(verdicts(&resumed), expected, "{run}");
        assert!(
            list(&resumed["properties"])
                .iter()
                .all(|p| p["digest"].is_object())
        );
        assert!(
            keeps(&resumed["train"], &saved["train"])
                && keeps(&resumed["distill"], &saved["distill"])
        );
        assert!(!lab.run(&format!("report {run}")).out.contains("as saved"));
        if at >= 5 {
            let patient = lab.result(&format!("run --resume {run} --timeout 600"));
            let known = RUNS.iter().find(|(name, _)| run.starts_with(name)).unwrap();
            assert_eq!(verdicts(&patient), known.1, "{run}");
        }
    }
}

#[test]
fn no_exit_status_rests_on_a_verdict_that_has_no_digest() {
    let lab = lab();
    let saved = lab.text("temporal/result.json");
    lab.write(
        "temporal/result.json",
        saved.replace("\"refuted\"", "\"proved\""),
    );
    assert_eq!(lab.run("verify temporal --out temporal").status, 1);
}

#[test]
fn saved_counterexamples_replay() {
    let lab = lab();
    for (run, rows, first) in [
        ("system", 3, "0,0,-0.8514999922516202,up"),
        ("markov", 2, "0,0,fair"),
        ("temporal", 1, "0,down,off,switch_on,0"),
        ("planar", 10, "o to e,0.2,0.2,0"),
    ] {
        let replayed = csv_rows(&lab.run(&format!("simulate {run} --from {run}")).out);
        assert_eq!(replayed.len(), rows, "{run}");
        assert!(replayed[0].join(",").starts_with(first), "{replayed:?}");
    }
}

#[test]
fn a_saved_teacher_earns_its_saved_return_and_is_distilled() {
    let lab = lab();
    let earned = lab.result("eval system --policy system/teacher.safetensors");
    let saved = lab.json("system/result.json");
    let [now, then] = [&earned, &saved["train"]].map(|part| part["return"].as_f64().unwrap());
    assert!((now - then).abs() < 1e-9, "{now} against {then}");
    assert_eq!(lab.result("distill system")["distill"]["leaves"], 2);
}

#[test]
fn a_saved_sweep_is_merged_and_resumed() {
    let lab = lab();
    let saved = lab.json("sweep/sweep.json");
    assert!(keeps(&lab.result("report sweep"), &saved));
    std::fs::remove_dir_all(lab.path("sweep/cells/1-depth-2")).unwrap();
    let resumed = lab.result("sweep --resume sweep");
    assert!(keeps(
        &resumed["cells"][0],
        &timeless(saved["cells"][0].clone())
    ));
    assert_eq!(verdicts(&resumed["cells"][1]), "proved refuted");
}
