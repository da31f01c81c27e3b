//! The drone of Dinh and Holvoet, against NuSMV's verdicts.

use serde_json::{Value, json};

use super::{quoted, read, shared};
use crate::support::{Lab, list};

/// Checks every specification of `model` against the policy in `file`.
fn check(lab: &Lab, model: &str, file: &str) {
    let expected = read("uav/expected.json");
    let specs: Vec<&Value> = list(&expected["specs"])
        .iter()
        .filter(|spec| spec["model"] == model)
        .collect();
    let properties = specs.iter().map(|spec| {
        format!(
            "[[property]]\nname = {}\nltl = {}\n",
            spec["id"], spec["ltl"]
        )
    });
    lab.write("specs.toml", properties.collect::<String>());
    let result = lab.result(&format!("verify specs.toml --policy {file}"));
    assert_eq!(list(&result["properties"]).len(), specs.len());
    for (spec, found) in specs.iter().zip(list(&result["properties"])) {
        let verdict = if spec["holds"] == true {
            "proved"
        } else {
            "refuted"
        };
        assert_eq!(found["verdict"], verdict, "{} of {file}", spec["id"]);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_verdict_is_nusmvs() {
    let lab = Lab::new();
    check(&lab, "sdw.smv", &quoted("uav/sdw.smv"));
    check(
        &lab,
        "sdw-simplified.smv",
        &quoted("uav/sdw-simplified.smv"),
    );
    check(
        &lab,
        "sdw-simplified.smv",
        &quoted("uav/simplified-policy.json"),
    );
}

#[test]
#[ignore = "reads ../shared"]
fn property_4_needs_every_assumption_but_the_third() {
    let result = Lab::new().result(&format!("verify {}", quoted("uav/sdw.smv")));
    let needed: Vec<String> = (1..=15)
        .filter(|&at| at != 3)
        .map(|at| format!("a4.{at}"))
        .collect();
    assert_eq!(result["properties"][3]["name"], "p4");
    assert_eq!(result["properties"][3]["needed"], json!(needed));
}

#[test]
#[ignore = "reads ../shared"]
fn the_complete_table_is_minimised_to_the_papers_conditions_in_fewer_terms() {
    let lab = Lab::new();
    lab.tool(
        "python3",
        &format!("-m zipfile -e {} .", quoted("uav/complete-policy.json.zip")),
    );
    check(&lab, "sdw.smv", "complete-policy.json");
    let ours = lab.run("export complete-policy.json --to dnf").out;
    let theirs = std::fs::read_to_string(shared("uav/sdw.smv")).unwrap();
    let theirs = theirs
        .split("DEFINE")
        .nth(1)
        .unwrap()
        .split("-- p1")
        .next()
        .unwrap();
    assert!(ours.matches('(').count() <= theirs.matches('(').count());

    let definitions = theirs
        .split(';')
        .filter_map(|definition| definition.split_once(":="));
    let equalities =
        definitions.map(|(action, condition)| format!("INVARSPEC {action} <-> ({condition})\n"));
    lab.write("both.smv", ours + &equalities.collect::<String>());
    let result = lab.result("verify both.smv");
    assert_eq!(
        list(&result["properties"])
            .iter()
            .filter(|p| p["verdict"] == "proved")
            .count(),
        17
    );
}
