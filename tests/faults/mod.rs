//! Ordinary slips that must never end in a verdict that misleads, or in lost work.

mod languages;
mod names;
mod saved;

use serde_json::Value;

use crate::support::{Lab, list};

/// A tree of one test, `feature <= threshold`, that takes the first action there and the second beyond.
fn stump(feature: &str, threshold: f64, actions: [&str; 2]) -> String {
    serde_json::json!({
        "format": 1, "features": [feature], "actions": actions,
        "root": {"feature": 0, "threshold": threshold, "le": {"action": 0}, "gt": {"action": 1}},
    })
    .to_string()
}

impl Lab {
    /// The result of the one property that `line` verifies.
    #[track_caller]
    fn only(&self, line: &str) -> Value {
        let result = self.result(line);
        let [only] = list(&result["properties"]) else {
            panic!("{result}")
        };
        only.clone()
    }
}

#[track_caller]
fn says(result: &Value, verdict: &str, words: &str) {
    assert_eq!(result["verdict"], verdict, "{result}");
    assert!(
        result["sentence"].as_str().unwrap().contains(words),
        "{result}"
    );
}
