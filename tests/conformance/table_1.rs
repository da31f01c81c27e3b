//! The trees of the paper's artifact.

use super::read;
use crate::support::root;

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
