//! Controls from nothing, or from a network, to a proved tree.

use serde_json::Value;

use crate::support::{Lab, list, root};

/// A double integrator that is to stop at the origin without passing a wall.
const CART: &str = r#"
[system]
state = ["x", "v"]
period = 0.2
controls = { force = [-1, 1] }
flow = { x = "v", v = "force" }
reset = { x = [0.5, 1], v = [-0.1, 0.1] }
reward = "-abs(x) - 0.1 * force^2"
max_steps = 30
[train]
steps = 3000
eval_freq = 500
[[property]]
always = "x >= -0.3"
at_end = "abs(x) <= 0.1"
within = 30
"#;

fn is_proved(run: &Value) -> bool {
    (list(&run["properties"]).iter()).all(|result| result["verdict"] == "proved")
}

fn with_network() -> Lab {
    let lab = Lab::empty();
    for name in ["network.toml", "network.onnx"] {
        lab.write(
            name,
            std::fs::read(root().join("experiments").join(name)).unwrap(),
        );
    }
    lab
}

#[test]
fn the_continuous_car_is_proved_alike_at_any_thread_count() {
    let lab = Lab::empty();
    for threads in [1, 2] {
        let run = lab.result(&format!(
            "run MountainCarContinuous-v0 --threads {threads} --out on{threads}"
        ));
        assert!(
            is_proved(&run) && run["distill"]["return"].as_f64() >= Some(90.0),
            "{run}"
        );
    }
    assert_eq!(lab.text("on1/tree.json"), lab.text("on2/tree.json"));
    assert!(is_proved(&lab.result("check on1")));
}

#[test]
fn an_actor_is_saved_sampled_verified_swept_and_checkpointed() {
    let lab = Lab::empty();
    lab.write("cart.toml", CART);
    let trained = lab.result("train cart.toml --out actor --set train.verify_every=1500");
    assert_eq!(list(&trained["checkpoints"]).len(), 2);
    let (teacher, earned) = (
        "actor/teacher.safetensors",
        trained["train"]["return"].as_f64().unwrap(),
    );
    // Standing still earns -22.5.
    assert!(earned > -8.0, "{earned}");
    let sampled = lab.result(&format!("eval cart.toml --policy {teacher}"));
    assert!((sampled["return"].as_f64().unwrap() - earned).abs() < 1e-9);
    let verified = lab.result(&format!(
        "verify cart.toml --policy {teacher} --set property.0.within=2"
    ));
    assert_eq!(verified["properties"][0]["verdict"], "refuted");

    assert!(is_proved(
        &lab.result(&format!("run cart.toml --teacher {teacher}"))
    ));
    let swept = lab.result(&format!("sweep cart.toml --teacher {teacher} --depths 0,2"));
    assert_eq!(swept["cells"][0]["leaves"], 1);
    assert!(
        list(&swept["cells"])
            .iter()
            .all(|cell| cell["return"].as_f64() > Some(-9.0))
    );
}

#[test]
fn settings_that_do_not_fit_controls_are_refused() {
    let lab = Lab::empty();
    lab.write("cart.toml", CART);
    lab.write("free.toml", CART.replace("[-1, 1]", "[-1, inf]"));
    lab.refuses("train free.toml", &["`force`", "finite range"]);
    lab.refuses("train cart.toml --set train.agent=reinforce", &["td3"]);
    lab.refuses("train mountain-car --set train.agent=td3", &["`actions`"]);
    lab.refuses(
        "train mountain-car --set train.policy_delay=3",
        &["policy_delay", "td3"],
    );
    lab.refuses("distill cart.toml --set distill.learner=cart", &["affine"]);
}

#[test]
fn with_no_reward_a_tree_keeps_as_close_to_a_network_as_its_property_allows() {
    let lab = with_network();
    let close = lab.result("run network.toml --teacher network.onnx --out close");
    let distance = |run: &Value| run["distill"]["distance"].as_f64().unwrap();
    assert!(is_proved(&close) && close["distill"]["unrewarded"] == true);
    assert!(distance(&close) < 0.1, "{close}");
    assert!(is_proved(&lab.result("run --resume close")));

    // The network holds the pendulum upright, and this asks for a lean.
    let lean = "at_end = \"0.1 <= theta <= 0.3\"\nwithin = 40";
    lab.write(
        "lean.toml",
        lab.text("network.toml")
            .replace("always = \"abs(theta) <= 0.2\"", lean),
    );
    let far = lab.result("run lean.toml --teacher network.onnx");
    assert_eq!(
        far["distill"]["repair"]["plain"]["properties"][0]["verdict"],
        "refuted"
    );
    assert!(
        is_proved(&far) && distance(&far) > 2.0 * distance(&close),
        "{far}"
    );
}
