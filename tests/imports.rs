//! Other tools' files. `data/dtcontrol` is what dtControl 2.1.15 wrote for a controller of the mountain car that
//! pushes right if `velocity > 0`, or if `position < -1` and `velocity > -0.015`, and otherwise left.
//! Stable-Baselines3's files are tested in `conformance` and in `python/tests`.

use soundwood_envs::{Action, Builtin, Policy};
use soundwood_trees::{Tree, TreeError};

use crate::support::Lab;

const DTCONTROL: &str = include_str!("data/dtcontrol/mountain-car.json");

#[test]
fn a_dtcontrol_tree_acts_as_its_controller_by_number_or_by_name() {
    let named = (DTCONTROL
        .replace("x_0", "Position")
        .replace("x_1", "velocity"))
    .replace("\"0.0\"", "\"left\"")
    .replace("\"2.0\"", "\"right\"");
    let indexed = DTCONTROL.replace("\"x_0\"", "0").replace("\"x_1\"", "1");
    let spec = Builtin::MountainCar.system().spec;
    for text in [DTCONTROL, &named, &format!("\u{feff}{indexed}")] {
        let tree = Tree::from_json(text).unwrap().for_spec(&spec).unwrap();
        for position in [-1.1, -0.9, -0.5, 0.0] {
            for velocity in [-0.02, -0.01, -0.0001, 0.0001, 0.02] {
                let right = velocity > 0.0 || (position < -1.0 && velocity > -0.015);
                let expected = Action(if right { 2 } else { 0 });
                assert_eq!(tree.act(&[position, velocity]), expected);
            }
        }
    }
}

#[test]
fn a_dtcontrol_tree_is_verified_or_refused_with_its_cause() {
    let lab = Lab::new();
    lab.write("car.json", DTCONTROL);
    let result = lab.result("verify mountain-car --policy car.json");
    assert_eq!(result["properties"][0]["verdict"], "refuted");
    let sampled = lab.result("eval mountain-car --policy car.json");
    assert_eq!(sampled["failures"], 0, "the start that fails is rare");
    lab.refuses(
        "verify cart-pole --policy car.json",
        &["labels", "left, right"],
    );
    for (old, new, cause) in [
        ("\"<=\"", "\"==\"", "not axis-aligned"),
        ("\"coeff\": 1", "\"coeff\": 2", "not axis-aligned"),
        ("\"2.0\"", "\"2.0\", \"1.0\"", "determinise"),
        ("\"2.0\"", "\"-1.0\"", "is not one of"),
        ("\"false\"", "\"true\"", "child"),
    ] {
        lab.write("bad.json", DTCONTROL.replace(old, new));
        lab.refuses("verify mountain-car --policy bad.json", &[cause]);
    }
    let deep = "{\"children\": [".repeat(5000) + &"]}".repeat(5000);
    assert_eq!(Tree::from_json(&deep), Err(TreeError::TooDeep));
}

#[test]
fn numbered_names_are_not_guessed_among_other_numbers() {
    let (tree, mut spec) = (
        Tree::from_json(DTCONTROL),
        Builtin::MountainCar.system().spec,
    );
    spec.features = vec!["x_1".into(), "x_2".into()];
    assert!(tree.unwrap().for_spec(&spec).is_err());
}

#[test]
fn a_zip_that_is_no_model_is_refused() {
    let lab = Lab::new();
    lab.write("model.zip", "PK");
    let parts = ["model.zip", "no Stable-Baselines3 model"];
    lab.refuses("distill cart-pole --teacher model.zip", &parts);
}
