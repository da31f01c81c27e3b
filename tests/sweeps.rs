//! Sweeps: their table, shards, and being killed.

use crate::support::{Lab, QUICK, csv_rows, list, timeless};

pub fn sweep(options: &str) -> String {
    format!("sweep tank.toml {QUICK} --depths 0..2 --seeds 0..1 {options}")
}

#[test]
fn each_cell_equals_a_run_and_depths_share_a_teacher() {
    let lab = Lab::new();
    let table = lab.result(&sweep("--vary distill.learner=regret,cart --out grid"));
    assert_eq!(table, lab.json("grid/sweep.json"));
    assert_eq!(csv_rows(&lab.text("grid/sweep.csv")).len(), 12);
    assert_eq!(
        std::fs::read_dir(lab.path("grid/teachers"))
            .unwrap()
            .count(),
        2
    );

    let run = lab.result(&format!(
        "distill tank.toml {QUICK} --seed 1 --set distill.learner=cart --out one"
    ));
    let cell = &table["cells"][11];
    assert_eq!((&cell["seed"], &cell["depth"]), (&1.into(), &2.into()));
    assert_eq!(cell["return"], run["distill"]["return"]);
    let tree = format!("grid/cells/{}/tree.json", cell["name"].as_str().unwrap());
    assert_eq!(lab.bytes(&tree), lab.bytes("one/tree.json"));
}

#[test]
fn a_killed_sweep_and_its_shards_end_as_an_unbroken_one() {
    let lab = Lab::new();
    let unbroken = timeless(lab.result(&sweep("--out unbroken --threads 1")));

    for moment in [
        "grid.json",
        "teachers/0/result.json",
        "cells/1-seed-0-depth-1",
    ] {
        let mut child = lab.start(&sweep("--out killed"));
        lab.wait_for(&format!("killed/{moment}"));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(timeless(lab.result("sweep --resume killed")), unbroken);

    lab.result(&sweep("--out shards --shard 2/3"));
    let partial = lab.result("report shards");
    assert_eq!(
        (
            list(&partial["cells"]).len(),
            list(&partial["missing"]).len()
        ),
        (2, 4)
    );
    let others =
        ["1/3", "3/3"].map(|shard| lab.start(&sweep(&format!("--out shards --shard {shard}"))));
    assert!(
        others
            .into_iter()
            .all(|mut child| child.wait().unwrap().success())
    );
    assert_eq!(timeless(lab.json("shards/sweep.json")), unbroken);
}

#[test]
fn cells_of_another_experiment_are_never_reused() {
    let lab = Lab::new();
    lab.result(&sweep("--out grid --shard 1/6"));
    lab.refuses(
        &sweep("--out grid --set train.gamma=0.5"),
        &["another experiment"],
    );
    lab.result(&sweep("--out other --shard 6/6 --set train.gamma=0.5"));
    std::fs::rename(
        lab.path("grid/cells/0-seed-0-depth-0"),
        lab.path("other/cells/0-seed-0-depth-0"),
    )
    .unwrap();
    lab.refuses("sweep --resume other", &["another experiment"]);

    let given = "sweep walk.toml --vary property.0.within=1,2 --out given";
    lab.result(given);
    lab.write(
        "walk.tree.json",
        lab.text("walk.tree.json")
            .replace(r#""threshold": 0"#, r#""threshold": 1"#),
    );
    lab.refuses(given, &["another experiment"]);
}

#[test]
fn a_cell_that_fails_does_not_stop_the_rest_and_its_text_stays_text() {
    let lab = Lab::new();
    let done = lab.run(&format!(
        "sweep tank.toml {QUICK} --vary system.reward=-ln(-level),level --out grid"
    ));
    assert_eq!(done.status, 0, "{}", done.err);
    let cells = &lab.json("grid/sweep.json")["cells"];
    assert!(cells[0]["error"].as_str().unwrap().contains("NaN"));
    assert!(cells[1]["error"].is_null() && cells[1]["leaves"].is_u64());
    assert_eq!(csv_rows(&lab.text("grid/sweep.csv"))[0][1], "'-ln(-level)");
    lab.refuses("sweep tank.toml --depths 3..1", &["reversed"]);
    lab.refuses(
        "sweep tank.toml --vary train.gama=1",
        &["did you mean `gamma`"],
    );
}

#[test]
fn the_summary_has_each_setting_over_its_seeds_and_each_varied_key_has_figures() {
    let lab = Lab::new();
    let result = lab.result(&sweep("--vary distill.rounds=1,2 --out grid"));
    let text = lab.text("grid/summary.csv");
    assert!(text.starts_with(
        "distill.rounds,depth_limit,seeds,proved,return_mean,return_low,return_high,leaves_mean,"
    ));
    let rows = csv_rows(&text);
    assert_eq!(rows.len(), 6);
    for row in rows {
        let is_own = |cell: &&serde_json::Value| {
            cell["settings"]["distill.rounds"] == *row[0]
                && cell["depth"].as_u64() == row[1].parse().ok()
        };
        let returns: Vec<f64> = (list(&result["cells"]).iter().filter(is_own))
            .map(|cell| cell["return"].as_f64().unwrap())
            .collect();
        let [mean, high] = [4, 6].map(|at| row[at].parse::<f64>().unwrap());
        // With two seeds the interval's radius is tan(0.475 π) times half their distance.
        let radius = (0.475 * std::f64::consts::PI).tan() * (returns[0] - returns[1]).abs() / 2.0;
        assert!(
            (mean - returns[0].midpoint(returns[1])).abs() < 1e-9
                && (high - mean - radius).abs() < 1e-6,
            "{row:?}"
        );
    }
    for figure in [
        "return-by-depth-distill.rounds-1",
        "leaves-by-distill.rounds-depth-limit-2",
    ] {
        assert!(
            lab.path(&format!("grid/figures/{figure}.svg")).exists(),
            "{figure}"
        );
    }
    let page = lab.text("grid/report.html");
    let links: Vec<_> = page
        .split("<a href=\"")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    assert!(
        links.len() == 12
            && links
                .iter()
                .all(|link| lab.text(&format!("grid/{link}")).contains("<svg"))
    );
}

#[test]
fn a_sweep_with_nothing_proved_states_its_claims_and_shows_its_best_tree() {
    let lab = Lab::new();
    let done = lab.run("sweep walk.toml --vary 'property.0.always=x<0.1,x<0.9' --out grid");
    for text in [done.out, lab.text("grid/report.html")] {
        assert!(
            text.contains("It is false that")
                && text.contains("down")
                && text.contains("0.9")
                && !text.contains("depth limit"),
            "{text}"
        );
    }
}
