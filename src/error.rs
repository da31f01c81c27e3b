//! Why a command could not be carried out. A property that is false or undecided is a result, not an error.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use soundwood_agents::LearnError;
use soundwood_envs::EnvError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad input. The message names the file and the place, where there is one.
    #[error("{0}")]
    Invalid(String),
    #[error("{}: {cause}", path.display())]
    File {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error(transparent)]
    Learn(#[from] LearnError),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    /// For `map_err`: a fault in the contents of the file at `path`.
    pub(crate) fn within<E: Display>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::Invalid(format!("{}: {cause}", path.display()))
    }

    /// For `map_err`: a failure to read or write `path`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File {
            path: path.to_owned(),
            cause,
        }
    }
}
