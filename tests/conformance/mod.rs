//! Checks against reference data that is not in the repository. They read `../shared`, and run with
//! `cargo test --test end_to_end -- --ignored conformance`.

mod cases;
mod controls;
mod foreign_trees;
mod gymnasium;
mod planar;
mod prism;
mod provable_trees;
mod sb3;
mod smv;
mod table_1;
mod uav;

use std::path::PathBuf;

fn shared(path: &str) -> PathBuf {
    crate::support::root().join("../shared").join(path)
}

fn read(path: &str) -> serde_json::Value {
    serde_json::from_str(&std::fs::read_to_string(shared(path)).unwrap()).unwrap()
}

/// A reference file's path, quoted for a command line.
fn quoted(path: &str) -> String {
    shlex::try_quote(shared(path).to_str().unwrap())
        .unwrap()
        .into_owned()
}
