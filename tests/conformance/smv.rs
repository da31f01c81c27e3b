//! NuSMV's own examples, unchanged, against its verdicts.

use super::{quoted, read};
use crate::support::{Lab, list};

#[test]
#[ignore = "reads ../shared"]
fn every_specification_has_nusmvs_verdict() {
    let mut count = 0;
    for (file, expected) in read("smv/expected.json").as_object().unwrap() {
        let result = Lab::empty().result(&format!("verify {}", quoted(&format!("smv/{file}"))));
        let (found, expected) = (
            list(&result["properties"]),
            list(&expected["specifications"]),
        );
        assert_eq!(found.len(), expected.len(), "{file}");
        for (found, expected) in found.iter().zip(expected) {
            let logic = expected["kind"].as_str().unwrap().to_lowercase();
            let instance = |text: &serde_json::Value| {
                text.as_str()
                    .unwrap()
                    .split(" IN ")
                    .nth(1)
                    .map(String::from)
            };
            assert_eq!(instance(&found[logic]), instance(&expected["formula"]));
            let verdict = if expected["holds"] == true {
                "proved"
            } else {
                "refuted"
            };
            assert_eq!(found["verdict"], verdict, "{file}: {found}");
            count += 1;
        }
    }
    assert_eq!(count, 46);
}
