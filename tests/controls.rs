//! Continuous controls and affine leaves, from the files to a verdict and an exported program.

use serde_json::json;
use soundwood_envs::Random;
use soundwood_trees::Tree;

use crate::support::Lab;

/// The control is held, so x runs in a straight line through each period of 1.5.
const PLANT: &str = r#"policy = "law.json"
[system]
state = ["x", "y"]
period = 1.5
controls = { u = [-0.5, 0.5], v = [-inf, inf] }
flow = { x = "u", y = "v" }
reset = { x = [0.9, 1], y = [0.9, 1] }
reward = "-abs(x)"
[[property]]
always = "x >= -0.2 and y >= -0.6"
within = 6
"#;

/// The controls and the features stand in another order than the system's.
const LAW: &str = r#"{"format": 2, "features": ["y", "x"], "controls": ["v", "u"],
 "root": {"weights": [0.1, 1], "threshold": 5, "le": {"gain": [[-1, 0], [0, -1]], "offset": [0, 0]}, "gt": {"offset": [0.3, -7]}}}"#;

fn lab() -> Lab {
    let lab = Lab::empty();
    lab.write("plant.toml", PLANT);
    lab.write("law.json", LAW);
    lab
}

/// From 1, x goes to 0.25 under the saturated control and then to -0.125; y goes to -0.5.
#[test]
fn a_control_is_clipped_and_held_for_the_period() {
    let lab = lab();
    for time in ["continuous", "stepped"] {
        for (always, verdict) in [
            ("x >= -0.126 and y >= -0.501", "proved"),
            ("x >= -0.124", "refuted"),
            ("y >= -0.499", "refuted"),
        ] {
            lab.write(
                "claim.toml",
                PLANT.replace(
                    "x >= -0.2 and y >= -0.6\"",
                    &format!("{always}\"\ntime = '{time}'"),
                ),
            );
            let out = format!("{time}-{}", always.replace([' ', '>', '='], ""));
            let result = lab.result(&format!("verify claim.toml --out {out}"));
            assert_eq!(result["properties"][0]["verdict"], verdict, "{always}");
            assert_eq!(
                lab.result(&format!("check {out}"))["properties"][0]["verdict"],
                verdict
            );
        }
    }
}

#[test]
fn a_law_reads_the_sensors_noise() {
    let lab = lab();
    let verdict = |noise: f64| {
        lab.write(
            "noisy.toml",
            PLANT
                .replace("reward", &format!("noise = {{ y = {noise} }}\nreward"))
                .replace("within = 6", "within = 1"),
        );
        lab.result("verify noisy.toml")["properties"][0]["verdict"].clone()
    };
    assert_eq!([verdict(0.06), verdict(0.07)], ["proved", "refuted"]);
}

#[test]
fn runs_show_their_controls() {
    let rows = lab().run("simulate plant.toml --from x=1,y=1").out;
    assert!(
        rows.starts_with("period,time,x,y,u,v,reward\n0,0,1.0,1.0,-0.5,-1.0,-0.25\n"),
        "{rows}"
    );
    assert!(lab().result("eval plant.toml --episodes 3").is_object());
}

#[test]
fn a_tree_of_controls_is_printed_and_saved_whole() {
    let tree = Tree::from_json(LAW).unwrap();
    assert_eq!(
        tree.to_string(),
        "if 0.1 y + x <= 5: v = -y, u = -x\nelse: v = 0.3, u = -7"
    );
    assert_eq!(Tree::from_json(&tree.to_json()).unwrap(), tree);
}

#[test]
fn a_tree_that_does_not_fit_is_refused() {
    let lab = lab();
    for (from, to, cause) in [
        ("[0.3, -7]", "[0.3]", "`offset` needs a number for each"),
        ("[0, -1]", "[0]", "`gain` needs a row"),
        ("\"u\"", "\"w\"", "control `w`"),
        ("\"format\": 2", "\"format\": 1", "format"),
        ("{\"offset\": [0.3, -7]}", "{\"action\": 0}", "no action 0"),
    ] {
        lab.write("law.json", LAW.replace(from, to));
        lab.refuses("verify plant.toml", &[cause]);
    }
    lab.write("law.json", LAW);
    lab.refuses(
        "verify cart-pole --policy law.json",
        &["the controls v, u", "discrete actions"],
    );
    lab.write("reversed.toml", PLANT.replace("[-0.5, 0.5]", "[0.5, -0.5]"));
    lab.refuses("verify reversed.toml", &["lower end first"]);
}

#[test]
fn exported_programs_give_the_same_controls_bit_for_bit() {
    let (lab, mut random) = (lab(), Random::new(1));
    let leaf = json!({"gain": [[-0.7, 0.3], [0.1, -0.9]], "offset": [0.01, -0.02]});
    let root = json!({"feature": 0, "threshold": 0.5, "le": leaf, "gt": {"offset": [0.1, 3]}});
    lab.write(
        "law.json",
        json!({"format": 2, "features": ["x", "y"], "controls": ["u", "v"], "root": root})
            .to_string(),
    );
    lab.result("verify plant.toml --out run");
    let tree = Tree::from_json(&lab.text("law.json")).unwrap();
    let inputs: Vec<[f32; 2]> = (0..200)
        .map(|_| [(); 2].map(|()| random.uniform(-1.2, 1.2) as f32))
        .collect();
    let line = |input: &[f32; 2]| {
        let controls = tree.control(input);
        format!(
            "{} {}\n",
            controls[0].clamp(-0.5, 0.5).to_bits(),
            controls[1].to_bits()
        )
    };
    let expected: String = inputs.iter().map(line).collect();

    lab.write("tree.rs", lab.run("export run --to rust").out);
    lab.write("main.rs", format!("#[allow(dead_code)] mod tree; fn main() {{ for x in {inputs:?} {{ let [u, v] = tree::act(&x); println!(\"{{}} {{}}\", u.to_bits(), v.to_bits()); }} }}"));
    lab.tool("rustc", "--edition 2021 -D warnings main.rs -o program");
    assert_eq!(lab.tool(lab.path("program"), ""), expected);

    lab.write("tree.c", lab.run("export run --to c").out);
    let rows = Vec::from_iter(inputs.iter().map(|[x, y]| format!("{{{x:?}f, {y:?}f}}"))).join(", ");
    lab.write("main.c", format!("#include <stdio.h>\n#include \"tree.c\"\nint main(void) {{ float x[][2] = {{{rows}}}; union {{ float f[2]; unsigned bits[2]; }} out; for (int i = 0; i < 200; i++) {{ act(x[i], out.f); printf(\"%u %u\\n\", out.bits[0], out.bits[1]); }} }}\n"));
    lab.tool("cc", "-std=c99 -O2 -march=native -ffp-contract=fast -Wall -Wextra -Werror -pedantic main.c -o program");
    assert_eq!(lab.tool(lab.path("program"), ""), expected);
}

#[test]
fn a_network_is_verified_checked_and_refused_where_it_does_not_fit() {
    let (lab, folder) = (Lab::empty(), crate::support::root().join("experiments"));
    let (text, bytes) = (
        std::fs::read_to_string(folder.join("network.toml")).unwrap(),
        std::fs::read(folder.join("network.onnx")).unwrap(),
    );
    lab.write("network.onnx", &bytes);
    for (name, limit, verdict) in [("wide", "0.2", "proved"), ("narrow", "0.1005", "refuted")] {
        lab.write("claim.toml", text.replace("<= 0.2", &format!("<= {limit}")));
        assert_eq!(
            lab.result(&format!("verify claim.toml --out {name}"))["properties"][0]["verdict"],
            verdict
        );
        assert_eq!(
            lab.result(&format!("check {name}"))["properties"][0]["verdict"],
            verdict
        );
    }
    lab.refuses("train claim.toml", &["`reward`"]);
    lab.refuses(
        "run mountain-car --teacher network.onnx",
        &["gives 1 numbers, for 3 actions"],
    );
    lab.refuses(
        "verify mountain-car --policy network.onnx",
        &["gives 1 numbers, for 3 actions"],
    );
    lab.refuses("export wide --to c", &["only a tree"]);
    lab.write(
        "blind.toml",
        text.replace("period =", "observe = ['theta']\nperiod ="),
    );
    lab.refuses("verify blind.toml", &["takes 2 numbers, and is given 1"]);
    lab.write(
        "vast.toml",
        text.replace("[-5, 5]", "[2e37, 3e37]")
            .replace("abs(theta) <= 0.2\"", "omega <= 7e35\"\nwithin = 1"),
    );
    assert_ne!(
        lab.result("verify vast.toml --timeout 1")["properties"][0]["verdict"],
        "proved"
    );
    // The input is declared with five numbers, where it had two.
    let at = bytes
        .windows(8)
        .position(|shape| shape == [10, 2, 8, 1, 10, 2, 8, 2])
        .unwrap();
    lab.write(
        "network.onnx",
        [&bytes[..at + 7], &[5], &bytes[at + 8..]].concat(),
    );
    lab.refuses("verify claim.toml", &["takes 2 numbers", "not declared so"]);
    let at = bytes.windows(4).position(|name| name == b"Tanh").unwrap();
    lab.write(
        "network.onnx",
        [&bytes[..at], b"Selu", &bytes[at + 4..]].concat(),
    );
    lab.refuses("verify claim.toml", &["`Selu`"]);
    for length in [0, 40, bytes.len() / 2] {
        lab.write("network.onnx", &bytes[..length]);
        lab.refuses("verify claim.toml", &["network.onnx", "ONNX file"]);
    }
}

/// Full torque balances gravity at an angle whose sine is 0.4. Only runs that come to rest there stay near it.
#[test]
fn a_start_at_which_the_loop_rests_is_found() {
    let lab = Lab::empty();
    lab.write("brake.json", r#"{"format": 2, "features": ["theta_dot"], "controls": ["torque"], "root": {"offset": [-2]}}"#);
    let claim = "initial = { theta = [0.3, 0.5], theta_dot = [-0.1, 0.1] }\neventually = 'abs(theta - 0.41) >= 0.3'\nwithin = 140";
    lab.write(
        "rest.toml",
        format!("policy = 'brake.json'\n[env]\nname = 'Pendulum-v1'\n[[property]]\n{claim}"),
    );
    let result = &lab.result("verify rest.toml")["properties"][0];
    assert_eq!(result["verdict"], "refuted");
    assert!(
        (result["counterexample"]["initial"]["theta"]
            .as_f64()
            .unwrap()
            .sin()
            - 0.4)
            .abs()
            < 0.05
    );
}

/// The first action scores x and the second -x, so the network pushes back towards 0. At 0 it may do either.
#[test]
fn a_network_picks_its_best_action_and_a_tie_may_go_either_way() {
    let lab = Lab::empty();
    let layer = json!({"weights": [1, -1], "bias": [0, 0], "activation": "identity"});
    let root = json!({"network": {"precision": "float32", "layers": [layer]}});
    let file = json!({"format": 2, "features": ["x"], "actions": ["down", "up"], "root": root});
    lab.write("scores.json", file.to_string());
    let system = "policy = 'scores.json'\n[system]\nstate = ['x']\nnext = { x = 'x + u' }\n\
        actions = [{ name = 'down', u = -0.25 }, { name = 'up', u = 0.5 }]\n[[property]]";
    for (name, claim, verdict) in [
        (
            "wide",
            "initial = { x = [-1, 1] }\nalways = 'abs(x) <= 1.01'",
            "proved",
        ),
        (
            "low",
            "initial = { x = [-0.2, 0.2] }\nalways = 'x <= 0.45'",
            "refuted",
        ),
        // The simulator takes the first action, and another evaluation may take the second.
        (
            "tie",
            "initial = { x = 0 }\nalways = 'x <= 0.25'\nwithin = 1",
            "unknown",
        ),
    ] {
        lab.write("claim.toml", format!("{system}\n{claim}"));
        for command in [
            format!("verify claim.toml --timeout 2 --out {name}"),
            format!("check {name}"),
        ] {
            assert_eq!(
                lab.result(&command)["properties"][0]["verdict"],
                verdict,
                "{command}"
            );
        }
    }
    lab.refuses("export wide --to c", &["only a tree"]);
}

#[test]
fn a_teacher_is_verified_as_a_policy() {
    let lab = Lab::empty();
    lab.result("train cart-pole --set train.steps=300 --set train.net_arch=[8] --out trained");
    for command in [
        "verify cart-pole --policy trained/teacher.safetensors --out judged",
        "check judged",
    ] {
        assert_eq!(lab.result(command)["properties"][0]["verdict"], "refuted");
    }
}
