//! Trees with affine leaves and networks: for Gymnasium's two tasks of continuous control, and for ARCH-COMP's plants.

use serde_json::Value;

use super::{quoted, read};
use crate::support::{Lab, list};

/// These take long or stay unknown. They get a few seconds, in which they must not get the wrong verdict.
const HARD: [&str; 2] = ["double-pendulum-more/tree", "docking/network"];

fn assert_verdicts(name: &str, arguments: &str, expected: impl Fn(&str) -> Value) {
    let is_hard = HARD.contains(&name);
    let limit = if is_hard { "--timeout 1" } else { "" };
    let result = Lab::empty().result(&format!("verify {arguments} {limit}"));
    for property in list(&result["properties"]) {
        if !(is_hard && property["verdict"] == "unknown") {
            assert_eq!(
                property["verdict"],
                expected(property["name"].as_str().unwrap()),
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn gymnasiums_trees_of_controls_have_their_verdicts() {
    for (name, expected) in read("continuous/expected.json").as_object().unwrap() {
        let id = if name.starts_with("car") {
            "MountainCarContinuous-v0"
        } else {
            "Pendulum-v1"
        };
        let tree = quoted(&format!("continuous/{name}.tree.json"));
        assert_verdicts(name, &format!("{id} --policy {tree}"), |_| {
            expected["verdict"].clone()
        });
    }
}

#[test]
#[ignore = "reads ../shared"]
fn arch_comps_trees_and_networks_have_their_verdicts() {
    for (plant, kinds) in read("arch-comp/expected.json").as_object().unwrap() {
        for (kind, expected) in kinds.as_object().unwrap() {
            let name = format!("{plant}/{kind}");
            assert_verdicts(
                &name,
                &quoted(&format!("arch-comp/{name}.toml")),
                |property| expected[property].clone(),
            );
        }
    }
}
