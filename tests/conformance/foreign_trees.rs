//! Trees from Stable-Baselines3 and scikit-learn, whose failures were counted in NumPy.

use serde_json::Value;

use super::{quoted, read};
use crate::support::Lab;

/// Each tree's facts, and the arguments that name it and its environment.
fn trees() -> Vec<(String, Value)> {
    let trees = read("foreign-trees/expected.json")["trees"]
        .as_object()
        .unwrap()
        .clone();
    let arguments = |(file, facts): (String, Value)| {
        (
            format!(
                "{} --policy {}",
                facts["env"],
                quoted(&format!("foreign-trees/{file}"))
            ),
            facts,
        )
    };
    trees.into_iter().map(arguments).collect()
}

#[test]
#[ignore = "reads ../shared"]
fn failure_rates_match_numpys() {
    const EPISODES: f64 = 5000.0;
    for (tree, facts) in trees() {
        let found = Lab::new().result(&format!("eval {tree} --episodes {EPISODES}"))["failures"]
            .as_f64()
            .unwrap();
        // The cart-pole's task counts a fall on the last step too.
        let late = if facts["env"] == "CartPole-v1" {
            facts["terminated_on_last_step"].as_f64().unwrap()
        } else {
            0.0
        };
        let share = (facts["failures"].as_f64().unwrap() + late) / 200_000.0;
        let deviation = (EPISODES * share * (1.0 - share)).sqrt();
        assert!(
            (found - EPISODES * share).abs() <= 4.0 * deviation + 2.0,
            "{tree}: {found}"
        );
    }
}
