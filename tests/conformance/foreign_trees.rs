//! Trees from Stable-Baselines3 and scikit-learn, whose failures were counted in NumPy.

use serde_json::Value;

use super::{quoted, read};
use crate::support::{Lab, csv_rows};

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

#[test]
#[ignore = "reads ../shared"]
fn every_mountain_car_tree_is_proved() {
    for (tree, _) in trees()
        .into_iter()
        .filter(|(_, facts)| facts["env"] == "MountainCar-v0")
    {
        assert_eq!(
            Lab::new().run(&format!("verify {tree}")).status,
            0,
            "{tree}"
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_tree_with_a_failing_start_is_refuted_by_a_start_that_fails_in_the_simulator() {
    for (tree, facts) in trees()
        .into_iter()
        .filter(|(_, facts)| !facts["failing_start"].is_null())
    {
        let lab = Lab::new();
        assert_eq!(
            lab.run(&format!("verify {tree} --out false")).status,
            1,
            "{tree}"
        );
        let rows = csv_rows(&lab.run(&format!("simulate {tree} --from false")).out);
        let state = |row: &Vec<String>| [2, 3, 4].map(|at| row[at].parse::<f64>().unwrap());
        if facts["env"] == "CartPole-v1" {
            let [x, _, theta] = state(rows.last().unwrap());
            assert!(x.abs() > 2.4 || theta.abs() > 12f64.to_radians(), "{tree}");
        } else {
            assert_eq!(rows.len(), 501);
            assert!(
                rows.iter()
                    .map(state)
                    .all(|[a, b, _]| -a.cos() - (a + b).cos() <= 1.0),
                "{tree}"
            );
        }
    }
}
