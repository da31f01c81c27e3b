//! Runs each page's experiments and shell blocks, in a folder of its own and under small budgets.

use crate::manual::Page;
use crate::support::{Done, Lab, root};

/// Goes before each block. A verdict is no failure, and a command's own options override these budgets.
const PRELUDE: &str = r#"
set -euo pipefail
soundwood() {
  local budgets=()
  case "$*" in
    *--resume* | "verify "* | "eval "* | "simulate "* | "report "* | "export "*) ;;
    "run "* | "train "* | "distill "* | "sweep "* | reproduce*)
      budgets=(--set train.steps=3000 --set distill.rounds=2 --set distill.final_episodes=5
        --set distill.repair_work=20000 --set verify.quick_work=10000 --set verify.timeout=0.5) ;;
  esac
  "$SOUNDWOOD" "$1" "${budgets[@]}" "${@:2}" || [[ $? == [13] ]]
}
cargo() {
  [[ "${*:1:3}" == "run --release --" ]] && "$SOUNDWOOD" "${@:4}"
}
"#;

/// What a page tells its reader to bring, and the shell line that makes it.
const BROUGHT: [(&str, &str); 6] = [
    (
        "mine.tree.json",
        "soundwood distill CartPole-v1 --out mine && cp mine/tree.json mine.tree.json",
    ),
    (
        "taxi.tree.json",
        "soundwood distill taxi --out taxi-run && cp taxi-run/tree.json taxi.tree.json",
    ),
    (
        "theirs.json",
        "cp experiments/paper/quadrotor.tree.json theirs.json",
    ),
    // Stable-Baselines3 2.9 saved this DQN, which has hardly learnt. Its optimiser and its pickled classes are left out.
    ("model.zip", r#"cp "$ROOT/tests/data/sb3/model.zip" ."#),
    ("mine.toml", "soundwood new mine.toml"),
    // `tools::slurm` has a real cluster. This one takes the job, and runs nothing.
    (
        "--slurm",
        "printf '#!/bin/sh\\necho 1\\n' >sbatch && chmod +x sbatch",
    ),
];

/// Lines that build or install: how each begins, and the file that does the same in CI, with its words for it.
const ELSEWHERE: [(&str, &str, &str); 7] = [
    (
        "cargo test --workspace",
        ".ci/run",
        "cargo test --workspace\n",
    ),
    ("cargo install --path .", ".ci/builds", "cargo install"),
    ("pip install ./python", ".ci/python", "pip wheel"),
    (
        "pip install 'git+URL#subdirectory=python'",
        ".ci/python",
        "#subdirectory=python",
    ),
    (
        "pip install torch==2.16.0",
        ".ci/requirements.txt",
        "torch==2.16.0",
    ),
    (
        "LIBTORCH_USE_PYTORCH=1 cargo install",
        ".ci/builds",
        "--features torch",
    ),
    (
        "soundwood train CartPole-v1 --set train.backend=torch",
        "tests/torch.rs",
        "train.backend=torch",
    ),
];

fn runs_elsewhere(line: &str) -> bool {
    let found = ELSEWHERE.iter().find(|(start, ..)| line.starts_with(start));
    let check = |(_, file, words): &&(&str, &str, &str)| {
        let text = std::fs::read_to_string(root().join(file)).unwrap();
        assert!(text.contains(words), "{file} no longer stands for `{line}`");
    };
    // A benchmark takes minutes and needs its peers, so it only has to be there.
    let benchmark = line
        .strip_prefix("python benches/")
        .and_then(|rest| rest.split(' ').next());
    found.inspect(check).is_some()
        || benchmark.is_some_and(|name| root().join("benches").join(name).exists())
}

#[track_caller]
fn shell(lab: &Lab, page: &Page, script: &str) -> String {
    let mut command = lab.command("bash", "-c");
    command
        .arg(format!("{PRELUDE}PATH=$PWD:$PATH\n{script}"))
        .env("SOUNDWOOD", env!("CARGO_BIN_EXE_soundwood"))
        .env("ROOT", root());
    let done = Done::of(command.spawn().unwrap());
    assert_eq!(done.status, 0, "{}:\n{script}\n{}", page.path, done.err);
    done.out
}

/// The words of some output, less its times.
fn timeless(output: &str) -> String {
    let lines = output.lines().map(|line| match line.ends_with("s)") {
        true => line.rsplit_once('(').map_or(line, |(before, _)| before),
        false => line,
    });
    lines
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

fn run(page: &Page) {
    let (lab, mut printed) = (page.lab(), String::new());
    let scripts = || page.blocks.iter().filter(|block| block.language == "sh");
    for (name, line) in BROUGHT {
        if !lab.path(name).exists() && scripts().any(|block| block.text.contains(name)) {
            shell(&lab, page, line);
        }
    }
    for (name, _) in page.files().filter(|(_, block)| block.language == "toml") {
        if !scripts().any(|block| block.text.contains(&name)) {
            shell(
                &lab,
                page,
                &format!("soundwood run {name} --out run-of-{name}"),
            );
        }
    }
    for block in &page.blocks {
        if block.language == "sh" {
            let lines = block.text.lines().filter(|line| !runs_elsewhere(line));
            // `set -e` overlooks a failure before `&&`.
            let script = lines.collect::<Vec<_>>().join("\n").replace(" && ", "\n");
            assert!(
                !script.contains(" /"),
                "{}: an example must stay in its folder",
                page.path
            );
            printed = shell(&lab, page, &script);
        } else if block.name.as_deref() == Some("output") {
            assert!(
                timeless(&printed).contains(&timeless(&block.text)),
                "{}:\n{printed}",
                page.path
            );
        }
    }
}

#[test]
#[ignore = "needs Bash and Graphviz"]
fn every_example_runs_and_prints_what_the_manual_shows() {
    std::thread::scope(|scope| {
        for page in Page::all() {
            scope.spawn(move || run(&page));
        }
    });
}
