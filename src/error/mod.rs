//! Why a command could not be carried out. A property that is false or undecided is a result, not an error.

mod fault;

use std::fmt;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use soundwood_agents::LearnError;
use soundwood_envs::{EnvError, Span};

pub use fault::{Fault, Occupant, Unknown};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(Box<BadInput>),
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

#[derive(Debug, thiserror::Error)]
pub struct BadInput {
    pub place: Option<Place>,
    pub fault: Fault,
}

#[derive(Debug)]
pub enum Place {
    File(PathBuf),
    /// A part of an experiment's file, or of an assignment.
    Text {
        name: String,
        text: String,
        span: Span,
    },
    Option(&'static str),
    Property(String),
}

impl fmt::Display for BadInput {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fault = self.fault.to_string();
        match &self.place {
            None => write!(out, "{fault}"),
            Some(Place::File(path)) => write!(out, "{}: {fault}", path.display()),
            Some(Place::Option(option)) => write!(out, "{option}: {fault}"),
            Some(Place::Property(name)) => write!(out, "property `{name}`: {fault}"),
            Some(Place::Text { name, text, span }) => {
                let mark = AnnotationKind::Primary.span(span.clone());
                let snippet = Snippet::source(text).path(name).annotation(mark);
                let title = Level::ERROR.no_name().primary_title(&fault);
                out.write_str(&Renderer::plain().render(&[title.element(snippet)]))
            }
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Input(Box::new(BadInput { place: None, fault }))
    }
}

impl Error {
    pub(crate) fn placed(place: Place, fault: impl Into<Fault>) -> Self {
        let (place, fault) = (Some(place), fault.into());
        Self::Input(Box::new(BadInput { place, fault }))
    }

    /// For `map_err`: a fault in the contents of the file at `path`.
    pub(crate) fn within<E: Into<Fault>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |fault| Self::placed(Place::File(path.to_owned()), fault)
    }

    /// For `map_err`: a failure to read or write `path`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File {
            path: path.to_owned(),
            cause,
        }
    }
}
