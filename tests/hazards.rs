//! A full disk, a folder that cannot be written, a reader that leaves, Ctrl-C, and two commands in one folder.
#![cfg(unix)]

use std::io::Read;

use soundwood::files::Lock;

use crate::support::{Done, Lab, QUICK, list, timeless};

fn names(lab: &Lab, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(lab.path(folder)).unwrap();
    let mut names: Vec<String> = (entries.map(|entry| entry.unwrap().file_name()))
        .map(|name| name.into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_write_that_fails_leaves_whole_files_and_a_run_that_resumes() {
    let lab = Lab::new();
    let run = format!("run tank.toml {QUICK} --set train.net_arch=[64,64]");
    let program = env!("CARGO_BIN_EXE_soundwood");
    let line = format!(r#"-c 'ulimit -f 8; exec "$0" "$@"' '{program}' {run} --out full"#);
    let done = Done::of(lab.command("sh", &line).spawn().unwrap());
    assert_eq!(done.status, 2, "{}", done.err);
    assert!(
        done.err
            .contains("full/teacher.safetensors: File too large")
    );
    assert_eq!(names(&lab, "full"), ["experiment.toml", "result.json"]);
    assert_eq!(
        timeless(lab.result("run --resume full")),
        timeless(lab.result(&run))
    );
}

#[test]
fn a_start_that_was_cut_short_is_taken_up_again() {
    let lab = Lab::new();
    let whole = timeless(lab.result("verify walk.toml --out whole"));
    std::fs::create_dir(lab.path("cut")).unwrap();
    for name in ["tree.json", "experiment.toml"] {
        lab.write(&format!("cut/{name}"), lab.bytes(&format!("whole/{name}")));
    }
    lab.refuses(
        "verify walk.toml --seed 1 --out cut",
        &["would be overwritten"],
    );
    assert_eq!(timeless(lab.result("run --resume cut")), whole);
}

#[cfg(target_os = "linux")]
#[test]
fn ltl_claims_are_checked_under_a_cap_on_address_space() {
    let (lab, program) = (Lab::new(), env!("CARGO_BIN_EXE_soundwood"));
    let line =
        format!(r#"-c 'ulimit -v 1000000; exec "$0" "$@"' '{program}' verify drone --threads 1"#);
    assert!(lab.tool("sh", &line).contains("proved"));
}

#[test]
fn a_run_that_diverges_has_a_report_and_a_damaged_folder_a_message() {
    let lab = Lab::new();
    lab.result("run walk.toml --set system.next.x=x*1e100 --set property.0.always=abs(x)<=1e300 --timeout 0.2 --out far");
    let file = lab
        .path("far/reach")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let file = format!("far/reach/{}", file.file_name().display());
    let mut sets = lab.json(&file);
    sets["properties"][0]["open_starts"] = serde_json::json!([[]]);
    lab.write(&file, sets.to_string());
    lab.refuses("report far", &[&file, "another system"]);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_is_an_error() {
    let lab = Lab::new();
    for line in [
        "--help",
        "verify walk.toml",
        "simulate walk.toml --steps 1e15",
    ] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let mut command = lab.command(env!("CARGO_BIN_EXE_soundwood"), line);
        assert_eq!(
            Done::of(command.stdout(full).spawn().unwrap()).status,
            2,
            "{line}"
        );
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named_before_any_work() {
    let lab = Lab::new();
    lab.write("results", "a file");
    for line in [
        "run tank.toml",
        "sweep tank.toml --out walk.toml",
        "reproduce",
    ] {
        lab.refuses(line, &["cannot be made", "`--out`"]);
    }
}

#[test]
fn a_trajectory_is_printed_as_it_goes_and_ends_with_its_reader() {
    let lab = Lab::new();
    let rows = lab.result("simulate walk.toml --steps 2048")["rows"].clone();
    assert!(
        list(&rows)
            .iter()
            .map(|row| row[0].as_u64().unwrap())
            .eq(0..=2048)
    );

    let mut child = lab.start("simulate walk.toml --set system.max_steps=1e18");
    let mut first = [0; 6];
    child.stdout.take().unwrap().read_exact(&mut first).unwrap();
    assert_eq!((&first, Done::of(child).status), (b"period", 0));
}

#[test]
fn one_ctrl_c_ends_even_an_endless_episode() {
    let lab = Lab::new();
    let child = lab.start("eval walk.toml --set system.max_steps=1e18 --out 'a b'");
    lab.wait_for("a b/result.json");
    lab.tool("sh", &format!("-c 'kill -INT {}'", child.id()));
    let done = Done::of(child);
    assert_eq!(done.status, 130);
    assert!(done.err.contains("--resume 'a b'`"), "{}", done.err);
}

#[test]
fn a_folder_in_use_is_left_alone() {
    let lab = Lab::new();
    let _held = Lock::take(&lab.path("busy")).unwrap().unwrap();
    for command in ["run walk.toml", "reproduce"] {
        lab.refuses(
            &format!("{command} --out busy"),
            &["another command is writing"],
        );
    }
    assert!(names(&lab, "busy").is_empty());

    // A sweep holds no lock while its cells run, and has written nothing else yet.
    for name in ["grid.json", "plain.tree.json", "result.json"] {
        let (folder, path) = (format!("with-{name}"), format!("with-{name}/{name}"));
        std::fs::create_dir(lab.path(&folder)).unwrap();
        lab.write(&path, "{}");
        lab.refuses(
            &format!("run walk.toml --out {folder}"),
            &["another `--out`"],
        );
        assert_eq!(names(&lab, &folder), [name]);
    }
}

#[test]
fn two_sweeps_in_one_folder_both_end_with_the_whole_table() {
    let lab = Lab::new();
    let sweep = format!("sweep tank.toml {QUICK} --depths 1..2 --seeds 0..1");
    let alone = timeless(lab.result(&sweep));
    let both = [0, 1].map(|_| lab.start(&format!("{sweep} --json --out shared")));
    for done in both.map(Done::of) {
        assert_eq!(timeless(serde_json::from_str(&done.out).unwrap()), alone);
    }

    let mut grid = lab.json("shared/grid.json");
    grid["grid"][0]["values"] = serde_json::json!([]);
    lab.write("shared/grid.json", grid.to_string());
    lab.refuses("report shared", &["grid.json", "has no values"]);
}
