//! The graphs of GSPeeDI and ParaPlan, against answers from brute-force iteration.

use serde_json::{Value, json};

use super::{read, shared};
use crate::support::{Lab, list};

#[test]
#[ignore = "reads ../shared"]
fn every_query_has_its_expected_answer() {
    let lab = Lab::new();
    for query in list(&read("planar/expected.json")["queries"]) {
        let file = json!(shared("planar").join(query["graph"].as_str().unwrap()));
        let (from, to) = (&query["from"], &query["to"]);
        let property = |at: &Value| {
            format!(
                "[[property]]\nfrom = {{ edge = {}, at = {} }}\nto = {{ edge = {}, at = {at} }}\n",
                from["edge"], from["interval"], to["edge"]
            )
        };
        let properties = property(&to["interval"]) + &property(&json!([0, 1]));
        lab.write("query.toml", format!("[env]\nfile = {file}\n{properties}"));
        let result = lab.result("verify query.toml");
        for (at, key) in ["reachable", "edge_reached"].into_iter().enumerate() {
            let verdict = if query[key] == true {
                "refuted"
            } else {
                "proved"
            };
            assert_eq!(
                result["properties"][at]["verdict"], verdict,
                "{} {key}",
                query["id"]
            );
        }
    }
}
