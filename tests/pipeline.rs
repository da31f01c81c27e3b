//! The stages, the run's folder, and ends that come early.

use crate::support::{Done, Lab, QUICK, timeless};

#[test]
fn a_run_writes_its_files_and_repeats_from_them_at_any_thread_count() {
    let lab = Lab::new();
    let printed = lab.result(&format!("run tank.toml {QUICK} --seed 3 --threads 1"));
    assert_eq!(printed, lab.json("results/runs/tank-1/result.json"));
    assert_eq!(printed["train"]["steps"], 2400);
    assert!(
        lab.text("results/runs/tank-1/report.html")
            .contains("in-band")
    );

    let again = lab.result("run results/runs/tank-1/experiment.toml --threads 3");
    assert_eq!(timeless(again), timeless(printed));
    for file in ["experiment.toml", "teacher.safetensors", "tree.json"] {
        let [first, second] =
            [1, 2].map(|run| lab.bytes(&format!("results/runs/tank-{run}/{file}")));
        assert_eq!(first, second, "{file}");
    }
}

#[test]
fn the_stages_one_by_one_equal_a_run() {
    let lab = Lab::new();
    let whole = lab.result(&format!("run tank.toml {QUICK} --out whole"));
    assert!(
        lab.result(&format!("train tank.toml {QUICK} --out parts"))
            .get("distill")
            .is_none()
    );
    lab.result(&format!(
        "distill tank.toml {QUICK} --teacher parts/teacher.safetensors --out parts"
    ));
    let parts = lab.result("verify tank.toml --out parts");
    assert_eq!(timeless(parts), timeless(whole.clone()));
    assert_eq!(
        lab.result("eval whole")["return"],
        whole["distill"]["return"]
    );
    let teacher = lab.result("eval tank.toml --policy whole/teacher.safetensors");
    let [found, reported] =
        [&teacher["return"], &whole["train"]["return"]].map(|x| x.as_f64().unwrap());
    assert!((found - reported).abs() < 1e-9);
}

#[test]
fn nothing_is_overwritten() {
    let lab = Lab::new();
    lab.result("verify walk.toml");
    lab.result("eval walk.toml");
    assert!(!lab.path("results").exists());

    lab.result("run walk.toml --out one");
    let saved = lab.bytes("one/result.json");
    for command in [
        "run walk.toml",
        "verify walk.toml",
        "train tank.toml",
        "sweep tank.toml",
        "reproduce",
    ] {
        lab.refuses(&format!("{command} --out one"), &["another `--out`"]);
    }
    assert_eq!(lab.bytes("one/result.json"), saved);

    lab.write("experiment.toml", "# mine");
    lab.refuses(
        "run walk.toml --out .",
        &["experiment.toml here would be overwritten"],
    );
    lab.refuses("new experiment.toml", &["never overwritten"]);
    assert_eq!(lab.text("experiment.toml"), "# mine");

    lab.result(&format!("train tank.toml {QUICK} --out two"));
    lab.refuses(
        "distill tank.toml --set system.constants.drain=0.2 --out two",
        &["another system"],
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_whole_files_and_resuming_gives_the_unbroken_result() {
    let lab = Lab::new();
    let run =
        format!("run tank.toml {QUICK} --set train.steps=200000 --set train.verify_every=40000");
    let unbroken = lab.result(&format!("{run} --out unbroken"));

    let child = lab.start(&format!("{run} --out broken"));
    lab.wait_for("broken/checkpoints/40000/teacher.safetensors");
    lab.tool("sh", &format!("-c 'kill -INT {}'", child.id()));
    let done = Done::of(child);
    assert_eq!(done.status, 130);
    assert!(done.err.contains("run --resume broken"), "{}", done.err);
    assert!(lab.json("broken/result.json").get("distill").is_none());

    assert_eq!(
        timeless(lab.result("run --resume broken")),
        timeless(unbroken)
    );
    assert_eq!(
        lab.bytes("broken/tree.json"),
        lab.bytes("unbroken/tree.json")
    );
}

#[test]
fn a_closed_pipe_does_not_stop_a_run() {
    let lab = Lab::new();
    let mut child = lab.start(&format!("distill tank.toml {QUICK} --out piped"));
    drop(child.stdout.take());
    let done = Done::of(child);
    assert_eq!((done.status, done.err.as_str()), (0, ""));
    assert!(lab.path("piped/tree.json").exists());
}

#[test]
fn new_prints_the_starter_and_list_names_the_built_ins() {
    let lab = Lab::new();
    assert_eq!(lab.run("new").out, lab.text("tank.toml"));
    assert_eq!(
        lab.result("list")["environments"][0]["gymnasium_id"],
        "CartPole-v1"
    );
}
