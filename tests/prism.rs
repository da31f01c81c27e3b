//! PRISM models through the commands.

use serde_json::{Value, json};

use crate::support::{Lab, csv_rows, list, timeless};

/// `safe` always moves on. `risky` pays more, and falls with probability `slip`.
const BRIDGE: &str = r#"mdp
const double slip;
module walker
    x : [0..3];
    fallen : bool;
    [risky] x<3 & !fallen -> 1-slip : (x'=x+1) + slip : (fallen'=true);
    [safe]  x<2 & !fallen -> (x'=x+1);
endmodule
rewards [safe] true : 1; [risky] true : 0.5; endrewards
label "across" = x=3;
"#;

const EXPERIMENT: &str = r#"[env]
file = "bridge.prism"
constants = { slip = 0.25 }

[train]
agent = "q-learning"
steps = 4000

[[property]]
name = "across"
pctl = 'P=? [F "across"]'
"#;

/// Risky at x = 0 only, so that it picks the disabled `safe` at x = 2.
const TREE: &str = r#"{"format": 1, "features": ["x"], "actions": ["safe", "risky"],
 "root": {"feature": 0, "threshold": 0.5, "le": {"action": 1}, "gt": {"action": 0}}}"#;

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("bridge.prism", BRIDGE);
    lab.write("bridge.toml", EXPERIMENT);
    lab.write("bridge.json", TREE);
    lab
}

#[track_caller]
fn assert_value(property: &Value, [least, most]: [f64; 2]) {
    let [low, high] = [0, 1].map(|side| property["value"][side].as_f64().unwrap());
    assert!(
        low <= least && least - low <= 1e-6 && most <= high && high - most <= 1e-6,
        "{property}"
    );
}

#[test]
fn a_model_is_checked_alone_under_a_tree_and_through_both_transformations() {
    let lab = lab();
    let across = |options: &str| {
        lab.result(&format!("verify bridge.toml {options}"))["properties"][0].clone()
    };
    let alone = across("");
    assert_value(&alone, [0.421875, 0.75]);
    assert_eq!(
        (&alone["verdict"], &alone["states"]),
        (&json!("computed"), &json!(7))
    );

    let tree = across("--policy bridge.json");
    assert_value(&tree, [0.5625; 2]);
    assert_eq!([&tree["states"], &tree["fallback_states"]], [6, 1]);
    assert_value(
        &across("--policy bridge.json --set property.across.permissive.x=[0,1]"),
        [0.421875, 0.75],
    );
    assert_value(
        &across("--policy bridge.json --set property.across.remap.x=[1,1,1,1]"),
        [0.75; 2],
    );
    assert_value(
        &across("--policy bridge.json --set property.across.remap.x=min(x,0)"),
        [0.421875; 2],
    );
    assert_eq!(
        across("--set 'property.across.pctl=Tmin=? [F x=3]'")["value"],
        json!(["inf", "inf"])
    );
}

#[test]
fn a_refutation_has_its_exit_status_and_a_path_that_simulate_prints() {
    let lab = lab();
    let line = "verify bridge.toml --policy bridge.json --set 'property.across.pctl=P<=0.1 [F fallen]' --out out";
    assert_eq!(lab.run(line).status, 1);
    let path = csv_rows(&lab.run("simulate out --from out/result.json").out);
    assert_eq!(path, [["0", "0", "0", "risky"], ["1", "1", "0", ""]]);
    let episode = csv_rows(&lab.run("simulate out --from x=1").out);
    assert_eq!(episode[0], ["0", "0", "1", "safe", "1"]);
    // It falls with probability 7/16: five standard deviations either way.
    let failures = lab.result("eval out --episodes 10000")["failures"]
        .as_i64()
        .unwrap();
    assert!((failures - 4375).abs() < 250, "{failures}");
}

#[test]
fn a_run_learns_the_safe_way_and_its_folder_needs_no_other_file() {
    let lab = lab();
    let run = |out: &str, threads| {
        lab.result(&format!(
            "run bridge.toml --set train.verify_every=2000 --out {out} --threads {threads}"
        ))
    };
    let result = run("one", 1);
    assert_value(&result["properties"][0], [0.75; 2]);
    assert_value(&result["checkpoints"][1]["properties"][0], [0.75; 2]);
    assert_eq!(timeless(result), timeless(run("three", 3)));
    assert!(lab.text("one/figures/across-map.svg").contains("0.75"));

    let teacher =
        &lab.result("verify bridge.toml --policy one/teacher.safetensors")["properties"][0];
    assert_value(teacher, [0.75; 2]);
    assert!(
        teacher["sentence"]
            .as_str()
            .unwrap()
            .starts_with("Under the teacher")
    );
    std::fs::remove_file(lab.path("bridge.prism")).unwrap();
    assert_value(
        &lab.result("verify one --set env.constants.slip=0.5")["properties"][0],
        [0.5; 2],
    );
    assert_eq!(lab.run("report one").status, 0);
}

#[test]
fn a_sweep_tabulates_and_draws_values_against_a_constant() {
    let lab = lab();
    let sweep = lab.result(
        "sweep bridge.toml --set verify.subject=model --vary env.constants.slip=0,0.5 --out grid",
    );
    assert_value(&list(&sweep["cells"])[0]["properties"][0], [1.0; 2]);
    assert_value(&list(&sweep["cells"])[1]["properties"][0], [0.125, 0.5]);
    assert!(
        lab.text("grid/sweep.csv")
            .contains("across_verdict,across_low,across_high")
    );
    assert!(lab.text("grid/report.html").contains("at least"));
    std::fs::remove_file(lab.path("bridge.prism")).unwrap();
    assert_eq!(timeless(lab.result("sweep --resume grid")), timeless(sweep));
}

#[test]
fn limits_give_unknown_and_faults_give_errors() {
    let lab = lab();
    lab.write("big.pm", "dtmc module m x : int; y : int; [] true -> 0.5 : (x'=x+1) + 0.5 : (y'=y+1); endmodule label \"across\" = x<0;");
    let big = lab.result(
        "verify bridge.toml --set env.file=big.pm --set env.constants={} --set verify.memory_mb=4",
    );
    assert_eq!(
        [
            &big["properties"][0]["verdict"],
            &big["properties"][0]["reason"]
        ],
        ["unknown", "memory-limit"]
    );

    lab.refuses(
        "verify bridge.toml --set env.constants={}",
        &["bridge.prism: line 2", "`slip` has no value"],
    );
    lab.refuses(
        "verify bridge.toml --set env.constants.slip=2",
        &["bridge.prism: line 6", "negative", "fallen=false, x=0"],
    );
    lab.refuses(
        "verify bridge.toml --set env.constants.slop=0",
        &["did you mean `slip`"],
    );
    lab.refuses(
        "verify bridge.toml --set property.across.permissive.x=[0,1]",
        &["need a policy"],
    );
    lab.refuses(
        "verify bridge.toml --set property.across.remap.x=[0,1]",
        &["from 0 to 3"],
    );
    lab.refuses(
        "verify bridge.toml --set 'property.across.pctl=P=? [F \"acros\"]'",
        &["did you mean `across`"],
    );
}

#[test]
fn the_built_in_lake_is_crossed_as_often_as_any_policy_can() {
    let result = Lab::new().result("run frozen-lake");
    assert_value(&result["properties"][0], [14.0 / 17.0; 2]);
}

#[test]
fn a_file_of_properties_is_checked_as_it_is_written() {
    let lab = Lab::empty();
    let ruin = "dtmc const N; module m x : [0..N] init 1; [] x>0 & x<N -> 0.5 : (x'=x-1) + 0.5 : (x'=x+1); endmodule";
    lab.write("ruin.pm", ruin);
    let properties = "\u{feff}// Gambler's ruin\r\nconst int k; const unused;\r\nlabel \"rich\" = x=N;\r\n\
        \"wins\": P=? [ F \"rich\" ]; // 1/N\r\nS=? [ \"rich\" ]\r\nP>0.4 [ F<=k\r\n  x=0 ]\r\n\
        \"best\" :\r\n filter(max, P=? [ F \"rich\" ], x<N)\r\n\"loses\": 1 - \"wins\"\r\n";
    lab.write("ruin.props", properties);
    let line = "verify ruin.pm --properties ruin.props --set env.constants.N=4";
    lab.refuses(line, &["ruin.props: line 6", "`k` has no value"]);
    let result = lab.result(&format!("{line} --set env.constants.k=1 --out r"));
    let found = list(&result["properties"]);
    let summary =
        |p: &serde_json::Value| format!("{} {}", p["name"], p["verdict"]).replace('"', "");
    let expected = [
        "wins computed",
        "property-2 unknown",
        "property-3 proved",
        "best computed",
        "loses unknown",
    ];
    assert_eq!(found.iter().map(summary).collect::<Vec<_>>(), expected);
    for (at, value) in [(0, 0.25), (3, 0.75)] {
        assert!((found[at]["value"][0].as_f64().unwrap() - value).abs() < 1e-6);
    }
    assert!(
        found[1]["sentence"]
            .as_str()
            .unwrap()
            .contains("steady-state")
    );

    lab.write("ruin.props", "P=? [ F y=1 ]");
    assert_eq!(lab.result("run --resume r"), result);
    lab.refuses(line, &["ruin.props: line 1", "unknown name `y`"]);
    lab.refuses("verify ruin.pm --set env.constants.N=4", &["--properties"]);
}
