//! A saved verdict is shown only beside the files that it is about, and finished work is kept.

use super::stump;
use crate::support::{Done, Lab, QUICK, WALK, list};

/// With `r`, a run in which the walk is proved, and `away.json`, a tree under which it is false.
fn proved() -> Lab {
    let lab = Lab::new();
    lab.write("away.json", stump("x", 0.0, ["down", "up"]));
    assert_eq!(lab.run("verify walk.toml --out r").status, 0);
    lab
}

fn edit(lab: &Lab, file: &str, old: &str, new: &str) {
    assert!(lab.text(file).contains(old), "{file} has no `{old}`");
    lab.write(file, lab.text(file).replace(old, new));
}

#[test]
fn a_policy_that_is_set_takes_the_place_of_a_runs_own() {
    let lab = proved();
    for command in ["verify", "run"] {
        assert_eq!(
            lab.run(&format!("{command} r --set Policy=away.json"))
                .status,
            1
        );
    }
    assert!(lab.result("eval r --set policy=away.json")["failures"].as_u64() > Some(90));
    let steps = lab.run("simulate r --set policy=away.json --from x=1 --steps 1");
    assert!(steps.out.contains("up"), "{}", steps.out);
    lab.refuses(
        "verify r --set policy=away.json --policy walk.tree.json",
        &["both given"],
    );
    lab.refuses(
        "verify r --set policy=away.json --out r",
        &["another `--out`"],
    );
    lab.refuses(
        "run --resume r --set policy=away.json",
        &["another experiment"],
    );
}

#[test]
fn an_edited_run_is_proved_again_or_refused() {
    let edits: [fn(&Lab); 3] = [
        |lab| lab.write("r/tree.json", lab.bytes("away.json")),
        |lab| edit(lab, "r/experiment.toml", "<= 1.05", "<= 0.5"),
        |lab| edit(lab, "r/experiment.toml", "x + u", "x - u"),
    ];
    for change in edits {
        for command in ["verify r --out r", "run --resume r"] {
            let lab = proved();
            change(&lab);
            lab.refuses("report r", &["has changed", "verify r --out r"]);
            assert_eq!(lab.run(command).status, 1);
            assert_eq!(lab.only("report r")["verdict"], "refuted");
        }
    }
}

#[test]
fn a_property_that_was_added_is_pending_and_the_others_are_kept() {
    let lab = proved();
    let before = lab.json("r/result.json");
    assert_eq!(before["version"], soundwood::VERSION);
    let more = "[[property]]\nname = 'new'\nalways = 'x <= 0'\n";
    lab.write("r/experiment.toml", lab.text("r/experiment.toml") + more);
    assert!(lab.run("report r").out.contains("Not yet verified: `new`"));
    let after = lab.result("run --resume r");
    assert_eq!(after["properties"][0], before["properties"][0]);
    assert_eq!(after["properties"][1]["verdict"], "refuted");
}

#[test]
fn a_folder_that_names_two_policies_or_two_models_is_refused() {
    let lab = proved();
    edit(&lab, "r/experiment.toml", "tree.json", "../away.json");
    lab.refuses("run --resume r", &["another tree"]);

    lab.result(
        "verify taxi --set verify.subject=model --set \"property=[{pctl='P=?[X(true)]'}]\" --out t",
    );
    lab.write("t/taxi.prism", "dtmc");
    lab.refuses("report t", &["differs from what `text` holds"]);
}

#[test]
fn a_learnt_tree_that_was_replaced_loses_its_figures_and_a_checkpoint_its_verdict() {
    let lab = Lab::new();
    lab.write(
        "learn.toml",
        WALK.replace("policy = ", "# ").replace("1.05", "5"),
    );
    lab.write("away.json", stump("x", 0.0, ["down", "up"]));
    let run = lab.result(&format!(
        "run learn.toml {QUICK} --set train.verify_every=2400 --out r"
    ));
    assert_eq!(run["checkpoints"][0]["properties"][0]["verdict"], "proved");

    edit(&lab, "r/experiment.toml", "<= 5", "<= 0.5");
    let again = lab.result("run --resume r");
    assert_eq!(
        again["checkpoints"][0]["properties"][0]["verdict"],
        "refuted"
    );
    assert!(again.get("outdated").is_none());

    lab.write("r/tree.json", lab.bytes("away.json"));
    for command in ["verify r", "run --resume r"] {
        assert_eq!(lab.result(command)["outdated"], true);
    }
    lab.write("r/checkpoints/2400/tree.json", lab.bytes("away.json"));
    lab.refuses("report r", &["has changed"]);
    lab.refuses("verify r --out r", &["2400/tree.json", "remove it"]);
}

#[test]
fn a_sweep_shows_no_verdict_of_a_tree_that_is_gone() {
    for file in ["s/tree.json", "s/cells/0-seed-0/tree.json"] {
        let lab = proved();
        lab.result("sweep walk.toml --seeds 0,1 --out s");
        lab.write(file, lab.bytes("away.json"));
        for command in ["report s", "sweep --resume s"] {
            assert_eq!(lab.run(command).status, 2, "{command} after {file}");
        }
    }
}

#[test]
fn each_verdict_is_kept_as_it_arrives() {
    let lab = Lab::new();
    let model = "dtmc module m x : [0..9]; [] true -> 1/3 : (x'=mod(x+1, 10)) + 2/3 : (x'=0); endmodule \
        rewards true : x; endrewards";
    lab.write("m.prism", model);
    let property = |pctl| format!("[[property]]\npctl = '{pctl}'\n");
    let properties = ["P=? [X x=1]", "R=? [C<=1000000000000]"].map(property);
    lab.write(
        "m.toml",
        format!("env.file = 'm.prism'\n{}", properties.concat()),
    );
    let mut child = lab.start("verify m.toml --out r --timeout 600");
    let mut first = [0; 1];
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut first).unwrap();
    child.kill().unwrap();
    Done::of(child);
    let saved = lab.json("r/result.json");
    assert_eq!(list(&saved["pending"]), ["property-2"]);
    let resumed = lab.result("run --resume r --timeout 0.05");
    assert_eq!(resumed["properties"][0], saved["properties"][0]);
    assert_eq!(resumed["properties"][1]["reason"], "time-limit");
}

#[test]
fn an_unknown_verdict_is_tried_again_with_a_larger_budget() {
    for command in [
        "run --resume r",
        "verify r --out r",
        "verify walk.toml --out r",
    ] {
        let lab = Lab::new();
        let open = lab.only("verify walk.toml --timeout 1e-9 --out r");
        assert_eq!(open["verdict"], "unknown");
        assert_eq!(
            lab.only("run --resume r"),
            open,
            "the same budget is not spent twice"
        );
        let line = format!("{command} --timeout 600 --set verify.memory_mb=4096");
        assert_eq!(lab.only(&line)["verdict"], "proved");
    }
}

#[test]
fn a_finished_propertys_sets_are_in_its_file_and_not_in_memory() {
    let lab = Lab::new();
    let source = soundwood::Source::find(&lab.path("walk.toml")).unwrap();
    let (experiment, out) = (soundwood::Experiment::read(source).unwrap(), lab.path("r"));
    let run = soundwood::verify(&experiment, soundwood::Out::At(&out), &Default::default());
    assert!(run.unwrap().pictures.is_empty());
    assert!(
        lab.text("r/report.html")
            .contains("The reachable set holds every run")
    );
}

#[test]
fn an_interrupt_ends_an_episode_that_would_take_days() {
    use soundwood::{Control, Error, Event, Experiment, Out, Source};
    let sets = ["system.max_steps=1e14", "train.steps=256"];
    let (mut experiment, _) =
        Experiment::read_without_files(Source::text("walk", WALK).with(sets)).unwrap();
    experiment.settings.train.eval_freq = 0;
    let interrupt = Control::default().interrupt;
    let observer = |event: Event| {
        if let Event::Reached(256) = event {
            let flag = interrupt.clone();
            std::thread::spawn(move || flag.store(true, std::sync::atomic::Ordering::Relaxed));
        }
    };
    let control = Control {
        interrupt: interrupt.clone(),
        observer: &observer,
        deadline: None,
    };
    let ended = soundwood::train(&experiment, Out::Nowhere, &control);
    assert!(matches!(ended, Err(Error::Interrupted)));
}

#[test]
fn a_run_of_a_finite_policy_is_exported() {
    let lab = Lab::new();
    lab.write("claim.toml", "[[property]]\nltl = 'G (up | down)'");
    lab.write("table.csv", "side,actions\nlow,up\nhigh,down\n");
    lab.result("verify claim.toml --policy table.csv --out table");
    assert!(lab.run("export table --to dnf").out.contains("side = low"));
    lab.refuses("export table --to c", &["--to dnf"]);
    lab.result("verify claim.toml --policy walk.tree.json --out tree");
    for to in ["dnf", "c"] {
        let [saved, own] =
            ["tree", "walk.tree.json"].map(|f| lab.run(&format!("export {f} --to {to}")));
        assert_eq!((saved.status, saved.out), (0, own.out));
    }
    lab.write("up.csv", "side,actions\nlow,up down\nhigh,\n");
    assert_eq!(lab.run("verify table --set policy=up.csv").status, 1);
}
