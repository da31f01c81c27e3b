//! The trees of the paper's artifact.

use super::{quoted, read};
use crate::support::{Lab, list, root};

#[test]
#[ignore = "reads ../shared"]
fn the_shipped_trees_are_the_published_ones() {
    for name in [
        "cart-pole",
        "mountain-car",
        "acrobot-depth2",
        "acrobot-depth3",
    ] {
        let ours =
            std::fs::read(root().join(format!("experiments/paper/{name}.tree.json"))).unwrap();
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&ours).unwrap(),
            read(&format!("table-1/{name}.tree.json"))
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn all_five_published_trees_are_proved() {
    let table = Lab::new().result(&format!(
        "reproduce --quadrotor-tree {}",
        quoted("table-1/quadrotor.tree.json")
    ));
    let verdicts: Vec<_> = list(&table["properties"])
        .iter()
        .map(|row| &row["verdict"])
        .collect();
    assert_eq!(verdicts, ["proved"; 5]);
    assert_eq!(table["properties"][0]["nodes"], 171);
}

#[test]
#[ignore = "reads ../shared"]
fn the_mountain_car_tree_is_false_on_the_whole_reset_range() {
    let result = Lab::new().result(&format!(
        "verify mountain-car --policy {}",
        quoted("table-1/mountain-car.tree.json")
    ));
    let start = result["properties"][0]["counterexample"]["initial"]["position"]
        .as_f64()
        .unwrap();
    assert!((-0.43419..=-0.4).contains(&start));
}
