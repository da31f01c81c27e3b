//! Train a policy, distil it into a small decision tree, and prove what the tree does.
//!
//! Every command is a plain function from an [`Experiment`] to result data. Only [`cli`] prints.
//! `docs/architecture.md` has an example.

pub mod cli;
mod control;
pub mod error;
pub mod experiment;
pub mod files;
pub mod model;
mod pipeline;
pub mod report;
pub mod reproduce;
pub mod results;
pub mod sweep;
mod words;

pub use control::{Control, Event, on_threads};
pub use error::Error;
pub use experiment::{Experiment, Source};
pub use pipeline::{
    Foreign, Learnt, Out, Run, check, distill, evaluate, largest, run, train, verify, verify_saved,
};

/// The version of every file that the runner writes.
pub const FORMAT: u32 = 1;

/// This release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/architecture.md")]
struct Manual;
