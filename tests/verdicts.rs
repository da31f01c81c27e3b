//! From an experiment to its verdicts and exit status.

use crate::support::{Lab, QUICK, csv_rows, list, timeless};
use crate::sweeps::sweep;

#[test]
fn run_mountain_car_learns_a_tree_and_proves_it() {
    let done = Lab::new().run("run mountain-car");
    assert_eq!(done.status, 0, "{}", done.out);
    let words = done.out.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "if velocity <=",
        "task: proved",
        "position in [-0.6, -0.4]",
        "within 200 periods, in stepped time",
    ] {
        assert!(words.contains(part), "{words}");
    }
}

#[test]
fn the_starter_is_proved_as_it_stands() {
    let done = Lab::new().run("run tank.toml");
    assert_eq!(done.status, 0, "{}", done.out);
}

#[test]
fn a_counterexample_fails_in_simulate_too() {
    let lab = Lab::new();
    assert_eq!(lab.run("verify walk.toml").status, 0);
    let noisy = "walk.toml --set system.noise.x=1.5";
    assert_eq!(lab.run(&format!("verify {noisy} --out false")).status, 1);
    let rows = csv_rows(
        &lab.run(&format!("simulate {noisy} --from false/result.json"))
            .out,
    );
    assert!(rows.last().unwrap()[2].parse::<f64>().unwrap().abs() > 1.05);
    assert!(lab.text("false/report.html").contains("it fails here"));
}

#[test]
fn a_failure_between_control_instants_is_the_last_row_of_its_trajectory() {
    let lab = Lab::new();
    lab.write(
        "throw.toml",
        "[system]\nstate = ['x', 'v']\nperiod = 1\nflow = { x = 'v', v = -8 }\nreset = { x = 0, v = 4 }\n\
         [[property]]\nalways = 'x <= 0.9'\nwithin = 1",
    );
    assert_eq!(lab.run("verify throw.toml --out false").status, 1);
    let rows = csv_rows(&lab.run("simulate throw.toml --from false").out);
    assert!(rows.last().unwrap()[2].parse::<f64>().unwrap() > 0.9);
}

#[test]
fn a_time_limit_ends_in_unknown() {
    let long =
        "--set property.0.within=1e15 --set 'system.next.x=x + u * (1.5 + sin(k * k) / 2) / 2'";
    let done = Lab::new().run(&format!("verify walk.toml {long} --timeout 1e-9 --json"));
    assert_eq!(done.status, 3, "{}", done.out);
    assert!(done.out.contains("time-limit"));
}

#[test]
fn training_until_proved_stops_at_the_first_proved_checkpoint() {
    let lab = Lab::new();
    let run = format!(
        "run tank.toml {QUICK} --set train.steps=8000 --set train.verify_every=400 --set train.checkpoint_effort=1"
    );
    let all = timeless(lab.result(&run));
    let is_proved = |at: &serde_json::Value| {
        list(&at["properties"])
            .iter()
            .all(|p| p["verdict"] == "proved")
    };
    let first = list(&all["checkpoints"])
        .iter()
        .position(is_proved)
        .unwrap();

    let [one, two] = [1, 4].map(|threads| {
        timeless(lab.result(&format!(
            "{run} --set train.until=proved --threads {threads}"
        )))
    });
    assert_eq!(one, two);
    assert_eq!(
        list(&one["checkpoints"]),
        &list(&all["checkpoints"])[..=first]
    );
    assert_eq!(one["train"]["steps"], all["checkpoints"][first]["step"]);
    assert!(is_proved(&one));
}

#[test]
fn a_sweep_ends_by_naming_the_smallest_proved_tree() {
    let done = Lab::new().run(&sweep("--set train.steps=8000"));
    assert_eq!(done.status, 0);
    assert!(
        done.out.contains("refuted") && done.out.contains("smallest proved tree has 2 leaves"),
        "{}",
        done.out
    );
}

#[test]
fn the_papers_table_is_proved_and_its_figures_are_drawn() {
    let lab = Lab::new();
    let table = lab.result("reproduce --out paper");
    let verdicts: Vec<_> = list(&table["properties"])
        .iter()
        .map(|row| &row["verdict"])
        .collect();
    assert_eq!(verdicts, ["proved"; 5]);
    for figure in ["4", "5a", "5b", "6a", "6b"] {
        assert!(
            lab.text(&format!("paper/figures/figure-{figure}.svg"))
                .contains("reachable")
        );
    }
}

/// Their relays chatter under disturbances. The crane's and the beam's starts lie outside every region that holds for good.
#[test]
fn disturbed_plants_with_a_margin_are_proved_and_check() {
    let lab = Lab::empty();
    lab.copy(
        &crate::support::root().join("benches/disturbed"),
        "".as_ref(),
    );
    for name in [
        "ball-beam",
        "crane",
        "motor",
        "pitch",
        "rooms",
        "ship",
        "suspension",
    ] {
        for command in [
            format!("verify {name}.toml --out {name}"),
            format!("check {name}"),
        ] {
            assert_eq!(
                lab.result(&command)["properties"][0]["verdict"],
                "proved",
                "{command}"
            );
        }
    }
}
