//! Tests that need other programs. `.ci/run` installs those, and runs them with `--ignored`.

mod browser;
mod completions;
mod export;
mod manual;
mod slurm;
