//! Trees with affine leaves: for Gymnasium's two tasks of continuous control, and for ARCH-COMP's plants.

use super::{quoted, read};
use crate::support::{Lab, list};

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
        let result = Lab::empty().result(&format!("verify {id} --policy {tree}"));
        assert_eq!(
            result["properties"][0]["verdict"], expected["verdict"],
            "{name}"
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn arch_comps_trees_have_their_verdicts() {
    for (name, expected) in read("arch-comp/expected.json").as_object().unwrap() {
        let Some(expected) = expected.get("tree") else {
            continue;
        };
        let result = Lab::empty().result(&format!(
            "verify {}",
            quoted(&format!("arch-comp/{name}/tree.toml"))
        ));
        for property in list(&result["properties"]) {
            assert_eq!(
                property["verdict"],
                expected[property["name"].as_str().unwrap()],
                "{name}"
            );
        }
    }
}
