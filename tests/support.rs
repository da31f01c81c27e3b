//! Running the binary in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use soundwood::experiment::STARTER;

/// A map that a one-split tree keeps near 0: `x` moves by 0.1 towards it.
pub const WALK: &str = r#"policy = "walk.tree.json"

[system]
state = ["x"]
actions = [{ name = "down", u = -0.1 }, { name = "up", u = 0.1 }]
next = { x = "x + u" }
reset = { x = [-1, 1] }
reward = "-abs(x)"
max_steps = 20

[[property]]
name = "bounded"
always = "abs(x) <= 1.05"
within = 20
"#;

pub const WALK_TREE: &str = r#"{"format": 1, "features": ["x"], "actions": ["down", "up"],
 "root": {"feature": 0, "threshold": 0, "le": {"action": 1}, "gt": {"action": 0}}}"#;

/// Settings under which `tank.toml` trains and distils in a blink.
pub const QUICK: &str = "--set train.steps=2400 --set train.eval_freq=400 --set train.net_arch=[16] \
    --set distill.rounds=3 --set distill.final_episodes=10 --set verify.quick_work=50000";

pub struct Lab(tempfile::TempDir);

pub struct Done {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

impl Lab {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder that holds the starter as `tank.toml`, and `walk.toml` with its tree.
    pub fn new() -> Self {
        let lab = Self::empty();
        lab.write("tank.toml", STARTER);
        lab.write("walk.toml", WALK);
        lab.write("walk.tree.json", WALK_TREE);
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Copies a folder, with all that is in it, to `name`.
    pub fn copy(&self, folder: &Path, name: &Path) {
        std::fs::create_dir_all(self.0.path().join(name)).unwrap();
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), name.join(entry.file_name()));
            match from.is_dir() {
                true => self.copy(&from, &to),
                false => _ = std::fs::copy(from, self.0.path().join(to)).unwrap(),
            }
        }
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// `program` with `line`, which is split as a shell would.
    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.0.path());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Runs another program, which must succeed, and returns its output.
    #[track_caller]
    pub fn tool(&self, program: impl AsRef<Path>, line: &str) -> String {
        let started = self.command(&program, line).spawn();
        let done =
            Done::of(started.unwrap_or_else(|error| panic!("{:?}: {error}", program.as_ref())));
        assert_eq!(done.status, 0, "{line}: {}", done.err);
        done.out
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(env!("CARGO_BIN_EXE_soundwood"), line)
            .spawn()
            .unwrap()
    }

    pub fn run(&self, line: &str) -> Done {
        Done::of(self.start(line))
    }

    /// Runs a command that must reach its end, whatever the verdicts, and returns what `--json` prints.
    #[track_caller]
    pub fn result(&self, line: &str) -> Value {
        let done = self.run(&format!("--json {line}"));
        assert!([0, 1, 3].contains(&done.status), "{line}: {}", done.err);
        assert_eq!(done.err, "", "progress is only for terminals");
        serde_json::from_str(&done.out).unwrap()
    }

    /// Runs a command that must fail with a message that holds each of `parts`.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let Done { status, err, .. } = self.run(line);
        assert_eq!(status, 2, "{line}: {err}");
        assert!(
            parts.iter().all(|part| err.contains(part)),
            "{line}: expected {parts:?} in\n{err}"
        );
    }

    /// Waits until a file exists.
    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.path(name).exists() {
            assert!(Instant::now() < deadline, "{name} never came");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Done {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// A result without its times and the place of its certificates, which is all that may differ between two runs.
pub fn timeless(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(timeless).collect(),
        Value::Object(map) => (map
            .into_iter()
            .filter(|(key, _)| !key.ends_with("seconds") && key != "certificate"))
        .map(|(key, value)| (key, timeless(value)))
        .collect(),
        value => value,
    }
}

pub fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not a list"))
}

/// The rows of a CSV text after its header.
pub fn csv_rows(text: &str) -> Vec<Vec<String>> {
    let rows = csv::Reader::from_reader(text.as_bytes()).into_records();
    rows.map(|row| row.unwrap().iter().map(String::from).collect())
        .collect()
}
