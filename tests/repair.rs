//! Repair, practice episodes, and the statistics of a property that is not proved.

use serde_json::Value;

use crate::support::{Lab, QUICK, csv_rows, list, timeless};

/// The reward asks for a level of 1.3, which the property forbids; so plain VIPER's tree is refuted.
const AT_ODDS: &str = r#"[system]
state = ["level", "idle"]
actions = [{ name = "rest", inflow = 0 }, { name = "pump", inflow = 0.1 }]
next = { level = "0.95 * level + inflow", idle = "0.5 * idle" }
reset = { level = [0.9, 1.1], idle = [-1, 1] }
reward = "-abs(level - 1.3)"
max_steps = 30

[train]
steps = 4000
gamma = 0.8
net_arch = [16]

[distill]
repair = true
repair_work = 3_000_000
keep_return = 0.3
rounds = 4

[[property]]
name = "band"
always = "level >= 0.7 and level <= 1.2"
"#;

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("odds.toml", AT_ODDS);
    lab
}

fn verdict(properties: &Value) -> &str {
    properties[0]["verdict"].as_str().unwrap()
}

#[test]
fn a_refuted_tree_is_repaired_and_both_trees_are_kept() {
    let lab = lab();
    let run = lab.result("run odds.toml --out run --threads 2");
    let plain = &run["distill"]["repair"]["plain"];
    assert_eq!(
        (verdict(&plain["properties"]), verdict(&run["properties"])),
        ("refuted", "proved")
    );
    assert!(plain["return"].as_f64() > run["distill"]["return"].as_f64());
    assert!(plain["agreement"].as_f64() > run["distill"]["agreement"].as_f64());
    assert_eq!(run["distill"]["leaves"], 2);
    for (file, expected) in [("plain.tree.json", "refuted"), ("tree.json", "proved")] {
        assert_eq!(
            verdict(&lab.result(&format!("verify odds.toml --policy run/{file}"))["properties"]),
            expected
        );
    }
    assert_eq!(
        timeless(lab.result("run run/experiment.toml --out again --threads 1")),
        timeless(run)
    );
}

#[test]
fn repair_serves_a_goal_with_a_limit_on_the_way() {
    let sets = "--set 'property.band.eventually=abs(level - 0.6) <= 0.06' --set 'property.band.always=level <= 1.25' --set property.band.within=20 --set distill.keep_return=0";
    let run = lab().result(&format!("run odds.toml {sets}"));
    assert_eq!(
        verdict(&run["distill"]["repair"]["plain"]["properties"]),
        "refuted"
    );
    assert_eq!(verdict(&run["properties"]), "proved");
}

#[test]
fn a_useless_proved_tree_is_saved_aside_and_the_useful_one_keeps_its_true_verdict() {
    let lab = lab();
    let done = lab.run("run odds.toml --set distill.keep_return=0.95 --out run");
    assert_eq!(done.status, 1, "{}", done.out);
    assert!(done.out.contains("safe.tree.json"), "{}", done.out);
    let distill = &lab.json("run/result.json")["distill"];
    let number = |value: &Value| value.as_f64().unwrap();
    let floor = number(&distill["repair"]["returns"]["floor"]);
    assert!(
        number(&distill["repair"]["safe_return"]) < floor && floor <= number(&distill["return"])
    );
    let safe = lab.result("verify odds.toml --policy run/safe.tree.json");
    assert_eq!(verdict(&safe["properties"]), "proved");
}

#[test]
fn a_run_repairs_by_default_and_only_where_the_plain_tree_is_not_proved() {
    let lab = lab();
    lab.write("auto.toml", AT_ODDS.replace("repair = true\n", ""));
    assert_eq!(
        verdict(&lab.result("run auto.toml")["properties"]),
        "proved"
    );
    let off = lab.result("run auto.toml --set distill.repair=false");
    assert_eq!(verdict(&off["properties"]), "refuted");
    let easy = lab.result("run auto.toml --set 'property.band.always=level <= 3' --out easy");
    assert!(easy["distill"]["repair"].is_null() && !lab.path("easy/plain.tree.json").exists());
    assert_eq!(verdict(&easy["properties"]), "proved");
    assert!(lab.result("distill auto.toml")["distill"]["repair"].is_null());
    let cells = &lab.result("sweep auto.toml --depths 1..1 --seeds 0..0")["cells"];
    assert_eq!(verdict(&cells[0]["properties"]), "refuted");
}

#[test]
fn a_property_that_every_sequence_of_actions_breaks_ends_repair_at_once() {
    let lab = lab();
    // False at the start; after a period, whatever is done; and of a variable that no action reaches.
    for always in [
        "level <= 1",
        "k < 1 or abs(level - 1) <= 0.01",
        "k < 9 or idle >= 0",
    ] {
        let run = lab.result(&format!(
            "run odds.toml --set 'property.band.always={always}'"
        ));
        let repair = &run["distill"]["repair"];
        assert_eq!(repair["ending"]["unavoidable"], "band", "{always}");
        assert!(repair["work"].as_u64() < Some(300_000));
    }
}

#[test]
fn a_deadline_keeps_the_best_tree_so_far_and_a_resumed_run_goes_on() {
    let lab = lab();
    lab.result("train odds.toml --out teacher");
    let cut = lab.result("run odds.toml --teacher teacher --deadline 1e-6 --out run");
    assert_eq!(cut["distill"]["repair"]["ending"], "deadline");
    let truth = lab.result("verify odds.toml --policy run/tree.json");
    assert!(["unknown", verdict(&truth["properties"])].contains(&verdict(&cut["properties"])));

    // A tree that no search would come to shows where the resumed one starts.
    let odd = r#"{"format": 1, "features": ["level"], "actions": ["rest", "pump"],
        "root": {"feature": 0, "threshold": 1.1434567, "le": {"action": 1}, "gt": {"action": 0}}}"#;
    lab.write("run/best.tree.json", odd);
    assert_eq!(
        verdict(&lab.result("run --resume run")["properties"]),
        "proved"
    );
    assert!(
        lab.text("run/tree.json").contains("1.1434567") && !lab.path("run/best.tree.json").exists()
    );
}

/// Three weakly coupled masses, each with a thruster that is never off. A teacher of so few steps knows nothing.
const MASSES: &str = r#"[system]
state = ["x", "y", "z", "u", "v", "w"]
period = 0.05
actions = [
    { name = "lll", a = -1, b = -1, c = -1 }, { name = "llh", a = -1, b = -1, c = 1 },
    { name = "lhl", a = -1, b = 1, c = -1 }, { name = "lhh", a = -1, b = 1, c = 1 },
    { name = "hll", a = 1, b = -1, c = -1 }, { name = "hlh", a = 1, b = -1, c = 1 },
    { name = "hhl", a = 1, b = 1, c = -1 }, { name = "hhh", a = 1, b = 1, c = 1 },
]
flow = { x = "u", y = "v", z = "w", u = "a + sin(y)", v = "b + sin(z)", w = "c + sin(x)" }
reset = { x = [-0.05, 0.05], y = [-0.05, 0.05], z = [-0.05, 0.05], u = 0, v = 0, w = 0 }
reward = "1 - abs(x) - abs(y) - abs(z)"
terminate = "abs(x) + abs(y) + abs(z) > 1"
max_steps = 50

[train]
steps = 1500

[distill]
rounds = 2
repair_work = 5_000_000

[[property]]
always = "abs(x) <= 0.15 and abs(y) <= 0.15 and abs(z) <= 0.15"
"#;

#[test]
fn relays_in_many_variables_are_tuned_for_the_small_gain_rule_as_deep_as_they_may_be() {
    let lab = Lab::empty();
    lab.write("masses.toml", MASSES);
    let run = lab.result("run masses.toml --out deep");
    assert_eq!(run["properties"][0]["method"], "small-gain");
    assert_eq!(run["distill"]["depth"], 3);

    // The saved experiment lets repair go deeper than `depth`, until that is set.
    let shallow = "run deep/experiment.toml --set distill.depth=2 --set distill.repair_work=100000 --timeout 0.1";
    assert!(lab.result(shallow)["distill"]["depth"].as_u64() <= Some(2));
    let run = lab.result("run masses.toml --set distill.depth=1 --set distill.repair_depth=3");
    assert_eq!(run["distill"]["repair"]["plain"]["depth"], 1);
    assert_eq!(verdict(&run["properties"]), "proved");
}

#[test]
fn a_teacher_that_has_not_learned_is_trained_for_longer_or_else_named() {
    let (lab, line) = (lab(), "run odds.toml --set train.steps=1");
    assert!(lab.run(line).out.contains("The teacher has not learned"));
    let run = lab.result(&format!("{line} --set distill.repair_steps=4000"));
    assert_eq!(run["train"]["steps"], 4000);
    let returns = &run["distill"]["repair"]["returns"];
    assert!(returns["teacher"].as_f64() > returns["constant"].as_f64());
}

#[test]
fn splits_says_which_tests_viper_and_repair_may_use() {
    let lab = Lab::new();
    let format = |line: &str, out: &str| {
        let run = lab.result(&format!("{line} --out {out}"));
        (
            lab.json(&format!("{out}/tree.json"))["format"]
                .as_u64()
                .unwrap(),
            run,
        )
    };
    lab.result("train pendulum --out teacher");
    let distill =
        "distill pendulum --teacher teacher --set distill.repair=false --set distill.depth=1";
    let (axis, oblique) = (
        format(distill, "a"),
        format(&format!("{distill} --set distill.splits=oblique"), "b"),
    );
    assert_eq!((axis.0, oblique.0), (1, 2));
    assert!(oblique.1["distill"]["agreement"].as_f64() > axis.1["distill"]["agreement"].as_f64());
    let (held, run) = format(
        "run pendulum --teacher teacher --set distill.splits=axis",
        "c",
    );
    assert_eq!((held, verdict(&run["properties"])), (1, "proved"));
}

#[test]
fn tests_of_single_features_keep_the_cart_pole_up_forever() {
    let run = Lab::new().result("run cart-pole --seed 41 --set distill.splits=axis");
    assert_eq!(run["distill"]["repair"]["ending"], "proved");
}

#[test]
fn when_the_work_runs_out_the_verdict_is_the_true_one_and_says_what_to_try() {
    let done = lab().run("run odds.toml --set distill.repair_work=1");
    assert_eq!(done.status, 1);
    for part in [
        "plain tree:",
        "repaired tree:",
        "distill.repair_work",
        "band: refuted",
        "Statistics, not proof",
    ] {
        assert!(
            done.out
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .contains(part),
            "{part} in {}",
            done.out
        );
    }
}

#[test]
fn a_teacher_trained_on_the_margin_is_still_scored_on_the_environments_reward() {
    let lab = lab();
    let own = lab.result("train odds.toml --out own");
    let margin = lab.result(
        "train odds.toml --set train.reward=margin --set train.wide_starts=0.5 --out margin",
    );
    // The margin is positive, and the environment's reward never is. It is worse for keeping to the band.
    assert!(
        margin["train"]["return"].as_f64().unwrap()
            < own["train"]["return"].as_f64().unwrap() - 3.0
    );
    assert!(
        list(&margin["train"]["curve"])
            .iter()
            .all(|point| point["return"].as_f64().unwrap() < 0.0)
    );
}

#[test]
fn a_system_with_no_reward_learns_from_its_property_when_told_to() {
    let lab = Lab::empty();
    lab.write("bare.toml", AT_ODDS.replace("reward =", "# reward ="));
    lab.refuses("run bare.toml", &["train.reward=margin"]);
    let run = lab.result("run bare.toml --set train.reward=margin --out run");
    assert_eq!(verdict(&run["properties"]), "proved");
    assert_eq!(verdict(&lab.result("check run")["properties"]), "proved");
}

#[test]
fn a_sweep_shows_each_cell_before_and_after_repair() {
    let lab = lab();
    lab.result("sweep odds.toml --depths 1..2 --seeds 0..0 --out grid");
    let table = lab.text("grid/sweep.csv");
    let column = |name: &str| {
        table
            .lines()
            .next()
            .unwrap()
            .split(',')
            .position(|heading| heading == name)
            .unwrap()
    };
    for row in csv_rows(&table) {
        assert_eq!(
            [&row[column("plain_verdict")], &row[column("band_verdict")]],
            ["refuted", "proved"]
        );
    }
}

#[test]
fn the_sampled_rate_and_the_proved_share_agree_with_the_truth() {
    // Exactly the quarter of the starts above 0.5 fails.
    let result = Lab::new().result("verify walk.toml --set 'property.bounded.always=x <= 0.5'");
    let known = &result["properties"][0]["statistics"];
    let [low, high] = [0, 1].map(|end| known["sampled"]["interval"][end].as_f64().unwrap());
    assert!(low < 0.25 && 0.25 < high && high - low < 0.03, "{known}");
    assert!(
        (0.74..=0.75).contains(&known["proved_share"].as_f64().unwrap()),
        "{known}"
    );
}

#[test]
fn the_example_systems_are_trained_and_proved() {
    let lab = Lab::new();
    for name in [
        "pendulum",
        "thermostat",
        "boost-converter",
        "quadrotor",
        "cart-pole",
    ] {
        assert_eq!(
            verdict(&lab.result(&format!("run {name}"))["properties"]),
            "proved",
            "{name}"
        );
    }
}

#[test]
fn repair_needs_a_system_with_a_property() {
    let lab = Lab::new();
    lab.refuses(
        "run frozen-lake --set distill.repair=true",
        &["`repair` needs"],
    );
    lab.refuses(
        &format!("run tank.toml {QUICK} --set train.wide_starts=2"),
        &["a share"],
    );
}
