//! LTL claims about tables, trees and SMV files, through the binary.

use serde_json::json;

use crate::support::{Lab, csv_rows, list};

const LIGHT: &str =
    "button,lamp,actions\r\nup,off,\r\nup,on,switch_off\r\ndown,off,switch_on beep\r\ndown,on,\r\n";

const CLAIM: &str = r#"policy = "light.csv"
[[property]]
name = "lights"
ltl = "G F lamp = on"
assume = ["G F button = down", "G (switch_on -> X lamp = on)", "G (beep -> X button = up)"]
"#;

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("light.csv", LIGHT);
    lab.write("light.toml", CLAIM);
    lab
}

#[test]
fn a_proof_lists_the_assumptions_that_it_needs() {
    let lab = lab();
    let proof = &lab.result("verify light.toml --out run")["properties"][0];
    assert_eq!(proof["verdict"], "proved");
    assert_eq!(
        proof["needed"],
        json!(["G F button = down", "G (switch_on -> X lamp = on)"])
    );
    // The folder is whole by itself.
    lab.write("light.csv", "");
    assert_eq!(
        lab.result("verify run")["properties"][0]["needed"],
        proof["needed"]
    );
    assert!(lab.run("report run").out.contains("lights: proved"));
}

#[test]
fn a_counterexample_is_the_shortest_lasso_here_and_is_shown_as_a_table() {
    let lab = lab();
    let line = "verify light.toml --set 'property.lights.assume=G F button = down' --out run";
    let done = lab.run(line);
    assert_eq!(done.status, 1);
    assert!(
        done.out.contains("#0, loop  button    down     switch_on"),
        "{}",
        done.out
    );
    assert_eq!(
        lab.json("run/result.json")["properties"][0]["counterexample"],
        json!({"states": [{"button": "down", "lamp": "off"}], "actions": [["switch_on", "beep"]], "loops_to": 0})
    );
    assert!(lab.text("run/report.html").contains("<td>switch_on</td>"));
    assert_eq!(
        csv_rows(&lab.run("simulate run --from run").out),
        [["0", "down", "off", "switch_on beep", "0"]]
    );
}

#[test]
fn contradictions_and_slips_are_errors() {
    let lab = lab();
    let assuming = |list: &str| format!("verify light.toml --set 'property.lights.assume={list}'");
    lab.refuses(
        &assuming(r#"["G F beep", "F button = up", "G !switch_on"]"#),
        &["contradict", "`G F beep` and `G !switch_on`"],
    );
    lab.refuses(
        &assuming("G lamp = down"),
        &["value of `lamp`", "`off`, `on`"],
    );
    lab.refuses(&assuming("G swich_on"), &["did you mean `switch_on`"]);
    lab.refuses("eval light.toml", &["no episodes"]);
    lab.write("light.csv", LIGHT.replace("down,on,\r\n", ""));
    lab.refuses(
        "verify light.toml",
        &["light.csv", "button = down, lamp = on is missing"],
    );
    lab.write(
        "bad.smv",
        "MODULE main\nVAR a : boolean;\nCOMPASSION (a, a)",
    );
    lab.refuses(
        "verify bad.smv",
        &["bad.smv: line 3", "`COMPASSION` is not supported"],
    );
}

#[test]
fn a_tree_is_checked_with_no_dynamics() {
    let lab = lab();
    lab.write(
        "tree.toml",
        "[[property]]\nltl = 'G (x > 0.5 -> down)'\n[[property]]\nltl = 'G (x < 0.5 -> up)'",
    );
    let result = lab.result("verify tree.toml --policy walk.tree.json --out run");
    assert_eq!(result["properties"][0]["verdict"], "proved");
    assert_eq!(
        result["properties"][1]["counterexample"]["states"],
        json!([{"x": "> 0.0 & < 0.5"}])
    );
    assert!(
        lab.run("export walk.tree.json --to dnf")
            .out
            .contains("up :=\n    (x <= 0.0);")
    );
}

#[test]
fn a_minimised_table_is_a_model_with_the_same_actions() {
    let lab = lab();
    let specifications = "-- same\nLTLSPEC G (beep <-> button = down & lamp = off)\nINVARSPEC NAME idle := !switch_off";
    lab.write(
        "light.smv",
        lab.run("export light.csv --to dnf").out + specifications,
    );
    let result = lab.result("verify light.smv");
    let verdicts: Vec<_> = list(&result["properties"])
        .iter()
        .map(|p| json!([p["name"], p["verdict"]]))
        .collect();
    assert_eq!(
        verdicts,
        [json!(["same", "proved"]), json!(["idle", "refuted"])]
    );
}

#[test]
fn the_drone_example_is_proved_without_its_last_assumption() {
    let result = lab().result("run drone --out run");
    assert!(
        list(&result["properties"])
            .iter()
            .all(|p| p["verdict"] == "proved")
    );
    let delivers = &result["properties"][1];
    assert_eq!(
        list(&delivers["needed"]),
        &list(&delivers["assumptions"])[..8]
    );
}

#[test]
fn a_policy_and_its_world_are_two_modules_and_one_specification_spoils_no_other() {
    let lab = Lab::empty();
    let model = "MODULE main ()\r\nVAR agent : policy(tank.level); tank : world(agent.pump);\r\n\
        SPEC NAME refills := AG AF tank.level = 2\r\nLTLSPEC G (agent.pump -> Y TRUE)\r\nSPEC EF tank.level = 3\r\n\
        SPEC AG tank.level > 0\r\n\
        MODULE policy(level) DEFINE pump := level < 2;\r\n\
        MODULE world(pump) VAR level : 0..3; ASSIGN init(level) := 1; \
        next(level) := pump ? level + 1 : {level - 2, level}; SPEC NAME low := AG level < 3";
    lab.write("tank.smv", model);
    let result = lab.result("verify tank.smv --out r");
    let found = list(&result["properties"]);
    let summary =
        |p: &serde_json::Value| format!("{} {}", p["name"], p["verdict"]).replace('"', "");
    let expected = [
        "tank.low proved",
        "refills proved",
        "spec-3 unknown",
        "spec-4 refuted",
        "spec-5 refuted",
    ];
    assert_eq!(found.iter().map(summary).collect::<Vec<_>>(), expected);
    assert_eq!(
        [&found[2]["reason"], &found[2]["feature"]],
        ["unsupported", "the past operator `Y`"]
    );
    assert!(found[3].get("counterexample").is_none());
    let levels = list(&found[4]["counterexample"]["states"]).iter();
    assert!(levels.map(|state| &state["tank.level"]).eq(["1", "2", "0"]));
    assert_eq!(lab.result("report r"), result);
    assert!(
        lab.run("simulate r --from r --property spec-5")
            .out
            .contains("agent.pump")
    );

    lab.write("own.toml", "policy = 'tank.smv'\n[[property]]\nctl = 'AG EF tank.level = 0'\n[[property]]\nltl = 'G F !agent.pump'");
    assert_eq!(lab.run("verify own.toml").status, 0);
}
