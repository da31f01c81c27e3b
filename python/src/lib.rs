//! `soundwood._native`: the library's types and functions, for the Python package to wrap.

mod callback;
mod commands;
mod env;
mod policy;
mod source;
mod wait;

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use soundwood::Error;

fn invalid(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

fn raised(error: Error) -> PyErr {
    match &error {
        Error::File { cause, .. } => io::Error::new(cause.kind(), error.to_string()).into(),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => invalid(error),
    }
}

/// Carries out the command line of a script, and returns the exit status.
#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    let script = words.first().map(PathBuf::from);
    py.detach(|| soundwood::cli::main(words, script.as_deref()))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        callback::Foreign,
        commands::{Outcome, carry_out, check, convert_figures, largest, learn, sweep},
        env::{Env, VectorEnv, builtins},
        main,
        policy::{Teacher, Tree},
        source::{Source, is_packaged},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
