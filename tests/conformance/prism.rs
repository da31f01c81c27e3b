//! Storm's sizes and values for the COOL-MC models and six of the PRISM benchmark suite, and the
//! reference results of the Quantitative Verification Benchmark Set.

use serde_json::{Value, json};

use super::{quoted, read, shared};
use crate::support::{Lab, list};

/// The references are good to this share of their value.
const TOLERANCE: f64 = 1e-8;

fn verify(case: &Value, properties: &[&Value]) -> Value {
    let file = |key: &str| {
        case[key]
            .as_str()
            .map(|name| shared(&format!("prism/{name}")))
    };
    let feature = |view: &Value| view["feature"].as_str().unwrap().to_owned();
    let property = |pctl: &&Value| {
        let mut property = json!({"pctl": pctl});
        if let Some(view) = case.get("permissive") {
            property["permissive"] = json!({feature(view): [view["from"], view["to"]]});
        }
        if let Some(view) = case.get("remap") {
            property["remap"] = json!({feature(view): view["map"]});
        }
        property
    };
    let properties: Vec<Value> = properties.iter().map(property).collect();
    let mut experiment = json!({"env": {"file": file("model"), "constants": case["constants"]}, "property": properties});
    if let Some(policy) = file("policy") {
        experiment["policy"] = json!(policy);
    }
    let lab = Lab::new();
    lab.write("case.toml", toml::to_string(&experiment).unwrap());
    lab.result("verify case.toml")
}

fn number(value: &Value) -> f64 {
    if value == "inf" {
        f64::INFINITY
    } else {
        value.as_f64().unwrap()
    }
}

/// `found` must reach down to `least` and up to `most`, and no further than the precision allows.
#[track_caller]
fn assert_encloses(found: &Value, [least, most]: [f64; 2], case: &Value) {
    let [low, high] = [0, 1].map(|side| number(&found["value"][side]));
    let holds = low <= least * (1.0 + TOLERANCE) && high >= most * (1.0 - TOLERANCE);
    let is_narrow = low >= least * (1.0 - 1e-6) && high <= most * (1.0 + 1e-6);
    assert!(
        found["verdict"] == "computed" && holds && is_narrow,
        "{}: expected {least} to {most}: {found}",
        case["id"]
    );
}

#[test]
#[ignore = "reads ../shared"]
fn sizes_and_values_are_storms() {
    for case in list(&read("prism/expected.json")["cases"]) {
        let expected = list(&case["properties"]);
        let result = verify(
            case,
            &expected.iter().map(|p| &p["property"]).collect::<Vec<_>>(),
        );
        assert_eq!(list(&result["properties"]).len(), expected.len());
        for (found, expected) in list(&result["properties"]).iter().zip(expected) {
            for key in [
                "states",
                "choices",
                "transitions",
                "initial_states",
                "deadlock_states",
                "fallback_states",
            ] {
                assert!(
                    case.get(key).is_none_or(|size| *size == found[key]),
                    "{}: {key}: {found}",
                    case["id"]
                );
            }
            match expected.get("value") {
                Some(Value::Bool(holds)) => {
                    assert_eq!(found["verdict"], if *holds { "proved" } else { "refuted" })
                }
                Some(value) => assert_encloses(found, [number(value); 2], case),
                None => assert_encloses(
                    found,
                    ["min_over_initial", "max_over_initial"].map(|key| number(&expected[key])),
                    case,
                ),
            }
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn large_grids_have_the_reference_expected_times() {
    for case in list(&read("prism/expected.json")["timed"]) {
        let found = &verify(case, &[&case["property"]])["properties"][0];
        assert_eq!(
            [&found["states"], &found["transitions"]],
            [&case["states"], &case["transitions"]]
        );
        assert_encloses(found, [number(&case["value"]); 2], case);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn benchmarks_with_their_own_files_of_properties_have_the_reference_results() {
    let mut count = 0;
    for case in list(&read("qvbs/expected.json")) {
        let [model, file] = ["model", "properties"]
            .map(|key| quoted(&format!("qvbs/{}", case[key].as_str().unwrap())));
        let constants = case["constants"].as_object().unwrap().iter();
        let sets: String = (constants
            .map(|(name, value)| format!(" --set env.constants.{name}={value}")))
        .collect();
        let line = format!("verify {model} --properties {file}{sets}");
        // It has 536,870,912 initial states, which only a symbolic engine can hold.
        if case["model"] == "bluetooth.prism" {
            Lab::empty().refuses(&line, &["`init` leaves more than"]);
            continue;
        }
        let result = Lab::empty().result(&line);
        for found in list(&result["properties"]) {
            let expected = &case["expected"][found["name"].as_str().unwrap()];
            count += usize::from(!expected.is_null());
            match expected {
                Value::Null => assert_eq!(found["feature"], "a reward bound on a path"),
                Value::Bool(holds) => {
                    assert_eq!(found["verdict"], if *holds { "proved" } else { "refuted" })
                }
                // The set gives this one to six digits only.
                _ if found["name"] == "expgold" => {
                    assert!((number(&found["value"][0]) / number(&expected[0]) - 1.0).abs() < 1e-6)
                }
                _ => assert_encloses(found, [0, 1].map(|end| number(&expected[end])), case),
            }
        }
    }
    assert_eq!(count, 55);
}
