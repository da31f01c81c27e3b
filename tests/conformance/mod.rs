//! Checks against reference data that is not in the repository. They read `../shared`, and run with
//! `cargo test --test end_to_end -- --ignored conformance`.

mod gymnasium;

use std::path::{Path, PathBuf};

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../shared")
        .join(path)
}
