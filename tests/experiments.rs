//! Experiment files: what they may look like, and what is said about those that are wrong.

use std::path::{Path, PathBuf};

use soundwood::model::Model;
use soundwood::{Experiment, Source};

use crate::support::{Lab, WALK, WALK_TREE, root};

fn read(text: &str, sets: &[&str]) -> Experiment {
    let mut source = Source::text("test", text).with(sets.iter().copied());
    source.folder = root().join("experiments");
    Experiment::read(source).unwrap_or_else(|error| panic!("{error}"))
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| {
        if path.is_dir() {
            files(&path, extension)
        } else {
            vec![path]
        }
    });
    found
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

#[test]
fn every_shipped_experiment_reads_and_its_resolved_form_is_the_same_experiment() {
    let paths = files(&root().join("experiments"), "toml");
    assert!(paths.len() >= 10);
    for path in paths {
        let experiment = Source::find(&path)
            .and_then(Experiment::read)
            .unwrap_or_else(|error| panic!("{error}"));
        let resolved = experiment.given(None, None).to_toml();
        assert_eq!(read(&resolved, &[]).to_toml(), resolved);
    }
}

#[test]
fn numbers_keep_digits_that_a_double_would_lose() {
    let text = "[system]\nstate = ['x']\nnext = { x = 'x' }\nreset = { x = [0.100_000_000_000_000_000_001, 1e1] }";
    for experiment in [read(text, &[]), read(&read(text, &[]).to_toml(), &[])] {
        let Model::System(model) = experiment.model else {
            panic!("not a system")
        };
        assert_eq!(
            model.system.reset.ranges[0].low.to_string(),
            "0.100000000000000000001"
        );
    }
}

#[test]
fn a_file_as_people_save_and_type_it_means_the_same() {
    let clean = "seed = 1\n[env]\nname = 'cart-pole'\n[train]\nsteps = 50000\ngamma = 1.0\n[distill]\nlearner = 'cart'\n";
    let typed = "\u{feff}Seed = 1.0\r\n[Env]\r\nName = ' CartPole-v1 '\r\n[TRAIN]\r\ntotal_timesteps = 5e4\r\ngamma = 1\r\n\
                 [distill]\r\nlearner = 'CART'";
    let (clean, typed) = (read(clean, &[]), read(typed, &[]));
    assert_eq!(typed.model.spec(), clean.model.spec());
    assert_eq!(
        (typed.seed, typed.settings.train),
        (clean.seed, clean.settings.train)
    );
    assert_eq!(typed.settings.distill, clean.settings.distill);
}

#[test]
fn set_reaches_any_key_and_a_built_in_brings_its_defaults_and_task() {
    let sets = [
        "property.task.within=77",
        "env.constants.goal_position = 0.45",
        "train.net_arch=[8, 8]",
        "env.name=mountain-car",
    ];
    let experiment = read("[env]\nname = 'acrobot'", &sets);
    let defaults = Experiment::read(Source::find("mountain-car".as_ref()).unwrap()).unwrap();
    assert_eq!(experiment.settings.distill, defaults.settings.distill);
    assert_eq!(experiment.settings.train.net_arch, [8, 8]);
    let Model::System(model) = experiment.model else {
        panic!("not a system")
    };
    assert_eq!(model.properties[0].horizon.end(), 77);
    assert!(
        model.properties[0]
            .eventually
            .as_ref()
            .unwrap()
            .text
            .contains("goal_position")
    );
}

#[test]
fn a_fault_is_named_with_its_file_line_and_cause() {
    let lab = Lab::new();
    for (old, new, place, cause) in [
        ("max_steps", "max_step", ":9:1", "did you mean `max_steps`"),
        ("x + u", "x + uu", ":6:19", "unknown name `uu`"),
        ("x + u", "x +", ":6:18", "found the end"),
        (r#"["x"]"#, r#"["x", "y"]"#, ":6:8", "`y` has no equation"),
        (r#"["x"]"#, r#"["x", "x"]"#, ":4:16", "already the name"),
        (
            "max_steps = 20",
            "define = { a = 'b', b = '2 * a' }",
            ":9:30",
            "cycle: a -> b -> a",
        ),
        (
            "max_steps = 20",
            "observe = ['u']",
            ":9:13",
            "reads the action",
        ),
        ("max_steps = 20", "noise = { x = -1 }", ":9:15", "negative"),
        ("[-1, 1]", "[1, -1]", ":7:15", "reversed"),
        ("[-1, 1]", "[nan, 1]", ":7:16", "not a finite number"),
        (", u = 0.1", "", ":5:51", "no value to `u`"),
        ("next =", "flow =", ":6:8", "needs `period`"),
        ("reset = { x = [-1, 1] }", "", ":11:1", "`x` has no start"),
        ("within = 20", "within = 2.5", ":14:10", "whole number"),
        (
            "within = 20",
            "eventually = 'x > 0'",
            ":14:15",
            "needs `within`",
        ),
        ("within = 20", "time = 'continuous'", ":14:9", "no ODE"),
        ("abs(x) <= 1.05", "abs(x)", ":13:11", "expected a condition"),
        ("within = 20", "within = [", ":14:", "unclosed array"),
        (
            "within = 20",
            "[train]\ngama = 0.9",
            ":15:1",
            "did you mean `gamma`",
        ),
        ("within = 20", "[train]\ngamma = 9", ":15:9", "from 0 to 1"),
        ("policy =", "format = 2\npolicy =", ":1:10", "newer"),
    ] {
        lab.write("bad.toml", WALK.replace(old, new));
        lab.refuses("verify bad.toml", &[&format!("bad.toml{place}"), cause]);
    }
    lab.refuses("run cartpol", &["did you mean `cart-pole`"]);
    lab.refuses(
        "run cart-pole --set train.step=5",
        &["--set", "did you mean `steps`"],
    );
    lab.refuses(
        "run cart-pole --set env.constants.gravty=5",
        &["did you mean `gravity`"],
    );
    lab.refuses("verify cart-pole", &["--policy"]);
    assert!(!lab.path("results").exists(), "bad input makes no folder");
}

#[test]
fn a_wrong_or_broken_tree_is_refused() {
    let lab = Lab::new();
    lab.refuses(
        "verify cart-pole --policy walk.tree.json",
        &["walk.tree.json", "another environment"],
    );
    lab.write("cut.json", &WALK_TREE[..90]);
    lab.refuses(
        "verify walk.toml --policy cut.json",
        &["cut.json", "line 2"],
    );
    lab.refuses("verify walk.toml --policy gone.json", &["gone.json"]);
    lab.refuses(
        "distill tank.toml --teacher cut.json",
        &["cut.json", "teacher"],
    );
}

#[test]
fn long_chains_of_definitions_need_no_deep_stack() {
    let chain: String = (0..20_000)
        .map(|i| format!("d{i} = 'd{} + 1'\n", i + 1))
        .collect();
    let text = format!(
        "[system]\nstate = ['x']\nnext = {{ x = 'd0' }}\n[system.define]\n{chain}d20000 = 'x'"
    );
    let Model::System(model) = read(&text, &[]).model else {
        panic!("not a system")
    };
    let mut simulator = soundwood_envs::Simulator::<f64>::new(&model.system);
    simulator.step(0.0);
    assert_eq!(simulator.state(), [20_000.0]);
}
