//! `check`: what a run's certificates show, and that nothing else passes for one.

use serde_json::Value;

use crate::support::{Lab, WALK, list};

const FALSE_CLAIM: &str =
    "\n[[property]]\nname = \"Bounded\"\nalways = \"abs(x) <= 0.9\"\nwithin = 20\n";
const FILE: &str = "run/certificates/bounded.cert";

/// The exit status, and the first property.
fn check(lab: &Lab) -> (i32, Value) {
    let done = lab.run("check run --json");
    let result: Value = serde_json::from_str(&done.out).expect(&done.err);
    (done.status, result["properties"][0].clone())
}

fn assert_cause(lab: &Lab, cause: &str) {
    let (status, property) = check(lab);
    assert_eq!(
        (status, &property["verdict"], &property["cause"]),
        (3, &"unknown".into(), &cause.into())
    );
}

#[test]
fn proofs_and_refutations_are_checked_without_their_saved_verdicts() {
    let lab = Lab::new();
    lab.write("two.toml", format!("{WALK}{FALSE_CLAIM}"));
    lab.run("verify two.toml --out run");
    let saved = lab.json("run/result.json");
    lab.write("run/result.json", "lost");
    let done = lab.run("check run --json");
    let checked: Value = serde_json::from_str(&done.out).unwrap();
    assert_eq!(done.status, 1);
    for (at, verdict) in ["proved", "refuted"].into_iter().enumerate() {
        let (saved, checked) = (&saved["properties"][at], &list(&checked["properties"])[at]);
        assert_eq!(checked["verdict"], verdict);
        assert_eq!(
            (&checked["bounds"], &checked["counterexample"]),
            (&saved["bounds"], &saved["counterexample"])
        );
        let file = format!("run/{}", saved["certificate"]["file"].as_str().unwrap());
        assert_eq!(saved["certificate"]["bytes"], lab.bytes(&file).len());
    }
}

#[test]
fn a_file_that_is_not_the_whole_certificate_is_unknown_with_its_cause() {
    let lab = Lab::new();
    lab.result("verify walk.toml --out run");
    let whole = lab.bytes(FILE);
    let changed = |at: usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 2;
        bytes
    };
    let version = whole.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    for (bytes, cause) in [
        (Vec::new(), "not-a-certificate"),
        (changed(version + 3), "other-version"),
        (changed(whole.len() - 1), "damaged"),
        (whole[..whole.len() - 1].to_vec(), "damaged"),
    ] {
        lab.write(FILE, bytes);
        assert_cause(&lab, cause);
    }
    std::fs::File::create(lab.path(FILE))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    assert_cause(&lab, "too-large");
    std::fs::remove_file(lab.path(FILE)).unwrap();
    assert_cause(&lab, "missing");
    lab.result("run --resume run");
    assert_eq!(check(&lab).0, 0);
}

#[test]
fn a_certificate_is_checked_against_the_files_as_they_now_are() {
    let lab = Lab::new();
    lab.result("verify walk.toml --out run");
    let (tree, experiment) = (lab.text("run/tree.json"), lab.text("run/experiment.toml"));
    lab.write(
        "run/tree.json",
        r#"{"format": 1, "features": ["x"], "actions": ["down", "up"], "root": {"action": 1}}"#,
    );
    assert_cause(&lab, "other-policy");
    lab.write("run/tree.json", tree);
    lab.write("run/experiment.toml", experiment.replace("1.05", "0.95"));
    assert_cause(&lab, "other-experiment");
    lab.write("run/experiment.toml", experiment.replace("1.05", "2"));
    let (status, property) = check(&lab);
    assert!(status == 0 && property["sentence"].as_str().unwrap().contains("<= 2`"));
}

#[test]
fn only_the_chosen_method_proves_and_other_kinds_of_model_have_no_certificate() {
    let lab = Lab::new();
    for method in ["pieces", "cells"] {
        let result = lab.result(&format!(
            "verify walk.toml --set property.0.always=x<2 --set verify.method={method}"
        ));
        assert_eq!(result["properties"][0]["method"], method);
    }
    lab.refuses("verify drone --set verify.method=cells", &["only a system"]);
    lab.run("verify drone --out run");
    assert_cause(&lab, "no-system");
}
