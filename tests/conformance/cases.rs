//! Small systems whose answers are known in closed form.

use super::{quoted, read};
use crate::support::{Lab, list};

#[test]
#[ignore = "reads ../shared"]
fn every_case_has_its_known_verdicts() {
    let (lab, mut wrong) = (Lab::new(), Vec::new());
    for (case, expected) in read("cases/expected.json").as_object().unwrap() {
        let result = lab.result(&format!(
            "verify {} --timeout 20",
            quoted(&format!("cases/{case}.toml"))
        ));
        assert_eq!(
            list(&result["properties"]).len(),
            expected.as_object().unwrap().len()
        );
        for property in list(&result["properties"]) {
            let (name, verdict) = (property["name"].as_str().unwrap(), &property["verdict"]);
            if !list(&expected[name]).contains(verdict) {
                wrong.push(format!("{case}, {name}: {verdict}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
