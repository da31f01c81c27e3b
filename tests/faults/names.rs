//! A name, a label or a position with two readings is refused, and one that is matched otherwise than by name is shown.

use serde_json::{Value, json};

use super::{says, stump};
use crate::support::Lab;

/// dtControl's file for `x_0 <= 0`, with these labels below and above.
fn dtcontrol(labels: [&[&str]; 2]) -> Value {
    let leaf = |labels, edge| json!({"actual_label": labels, "children": [], "split": null, "edge_label": edge});
    json!({
        "actual_label": null,
        "children": [leaf(labels[0], "true"), leaf(labels[1], "false")],
        "split": {"lhs": {"coeff": 1, "var": "x_0"}, "op": "<=", "rhs": 0.0},
    })
}

/// A lab in which `verify line.toml` holds just if the tree takes `u = 1` below 0, and a lesser `u` above.
fn line(actions: &str, labels: [&[&str]; 2]) -> Lab {
    let lab = Lab::empty();
    lab.write(
        "line.toml",
        format!(
            "policy = 'dt.json'\n[system]\nstate = ['x']\nconstants = {{ one = 1 }}\nactions = [{actions}]\n\
             next = {{ x = 'x + u - 0.5' }}\nreset = {{ x = 0 }}\n[[property]]\nalways = 'abs(x) <= 2'\nwithin = 9"
        ),
    );
    lab.write("dt.json", dtcontrol(labels).to_string());
    lab
}

#[test]
fn a_label_is_a_name_or_else_a_value_or_else_an_index() {
    let on_off = "{ name = 'on', u = 'one' }, { name = 'off', u = 0 }";
    let numeric = "{ name = '-1', u = -1 }, { name = '0', u = 0 }, { name = '1', u = 1 }";
    let signed = "{ name = 'down', u = -1 }, { name = 'stay', u = 0 }, { name = 'up', u = 1 }";
    for (actions, labels, verdict, words) in [
        (
            on_off,
            ["1.0", "0.0"],
            "proved",
            "by the value of `u`, `0` is `off`, `1` is `on`",
        ),
        (
            on_off,
            ["0.0", "1.0"],
            "refuted",
            "by position, `x_0` is `x`",
        ),
        (numeric, ["1", "0"], "proved", "by name"),
        (numeric, ["-1.0", "1"], "refuted", "`-1` is `-1`"),
        (signed, ["1", "-1"], "proved", "`-1` is `down`"),
        (
            signed,
            ["2", "0"],
            "proved",
            "by position, `0` is `down`, `2` is `up`",
        ),
    ] {
        let lab = line(actions, [&labels[..1], &labels[1..]]);
        says(&lab.only("verify line.toml"), verdict, words);
        assert!(lab.run("eval line.toml").out.contains(words));
    }
}

#[test]
fn a_label_with_two_readings_is_refused() {
    for (actions, words) in [
        ("{ name = '0', u = 1 }, { name = '1', u = 0 }", "by name"),
        (
            "{ name = 'a', u = 1, v = 5 }, { name = 'b', u = 0, v = 6 }",
            "by position",
        ),
        (
            "{ name = 'a', u = 1 }, { name = 'b', u = 0 }, { name = 'c', u = 0 }",
            "`0` is `c`",
        ),
    ] {
        let parts = ["two ways", "by the value of `u`", words];
        line(actions, [&["1"], &["0"]]).refuses("verify line.toml", &parts);
    }
}

#[test]
fn other_tools_files_are_read_or_refused_for_the_true_reason() {
    let lab = line(
        "{ name = 'on', u = 1 }, { name = 'off', u = 0 }",
        [&["1", "1.0"], &["0"]],
    );
    assert_eq!(lab.only("verify line.toml")["verdict"], "proved");
    assert!(
        lab.run("export dt.json --to python")
            .out
            .contains("return 1")
    );

    lab.write("dt.json", dtcontrol([&["1", "0"], &["0"]]).to_string());
    lab.refuses("verify line.toml", &["`minnorm`"]);
    let mut categorical = dtcontrol([&["1"], &["0"]]);
    (categorical["split"]["op"], categorical["split"]["rhs"]) = ("multi".into(), "".into());
    lab.write("dt.json", categorical.to_string());
    lab.refuses("verify line.toml", &["categorical"]);
    lab.write("policy.pth", "PK");
    for command in [
        "distill cart-pole --teacher",
        "eval cart-pole --policy",
        "run",
    ] {
        lab.refuses(&format!("{command} policy.pth"), &["whole zip"]);
    }
}

#[test]
fn positions_are_refused_where_a_model_declares_another_order() {
    let lab = Lab::empty();
    lab.write(
        "m.toml",
        "policy = 't.json'\nenv.file = 'm.prism'\n[[property]]\npctl = 'P<=0 [F b=1]'",
    );
    let model = |variables: [&str; 2], labels: [&str; 2]| {
        let variables = variables.map(|name| format!("{name} : [0..1];"));
        let commands =
            labels.map(|label| format!("[{label}] true -> (b'={});", u8::from(label == "go")));
        lab.write(
            "m.prism",
            format!(
                "mdp module m {} {} endmodule",
                variables.concat(),
                commands.concat()
            ),
        );
    };
    lab.write("t.json", stump("x_0", 0.5, ["action_1", "action_0"]));
    model(["a", "b"], ["go", "stop"]);
    says(&lab.only("verify m.toml"), "proved", "`x_0` is `a`");
    model(["b", "a"], ["go", "stop"]);
    lab.refuses(
        "verify m.toml",
        &["two ways", "`x_0` is `a`", "`x_0` is `b`"],
    );
    model(["a", "b"], ["stop", "go"]);
    lab.refuses(
        "verify m.toml",
        &["two ways", "`action_0` is `go`", "`action_0` is `stop`"],
    );
}

#[test]
fn a_numbered_feature_that_is_also_a_name_is_refused() {
    let lab = Lab::empty();
    for (state, feature) in [(["y", "x_0"], "x_0"), (["x1", "x2"], "x_1")] {
        let [a, b] = state;
        let text = format!(
            "[system]\nstate = {state:?}\nactions = [{{ name = 'l' }}, {{ name = 'r' }}]\nnext = {{ {a} = '0', {b} = '0' }}\n\
             reset = {{ {a} = 0, {b} = 0 }}\n[[property]]\nalways = '{a} <= 1'"
        );
        lab.write("s.toml", text);
        lab.write("t.json", stump(feature, 0.0, ["l", "r"]));
        lab.refuses(
            "verify s.toml --policy t.json",
            &["two ways", "by name", "by position"],
        );
    }
}

#[test]
fn under_a_gymnasium_id_a_claim_is_about_gymnasiums_step() {
    let lab = Lab::empty();
    lab.write("lean.json", stump("theta", 0.0, ["left", "right"]));
    let claim = "{ initial = { x = 0, x_dot = 0, theta = [0.03, 0.05], theta_dot = 0 }, always = 'abs(theta) <= pi / 15', within = 35 }";
    lab.write(
        "own.toml",
        format!("property = [{claim}]\nenv.name = 'cartpole-V1'"),
    );
    let by_name = format!("CartPole-v1 --set \"property=[{claim}]\"");
    for experiment in ["own.toml", &by_name] {
        says(
            &lab.only(&format!("verify {experiment} --policy lean.json")),
            "refuted",
            "stepped",
        );
    }
    let ode = lab.only("verify own.toml --policy lean.json --set property.0.time=continuous");
    says(&ode, "proved", "continuous");
}
