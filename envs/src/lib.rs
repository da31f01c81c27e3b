//! The worlds of soundwood: environments, expressions and systems.

mod env;

pub use env::{Action, Env, EnvError, Policy, ResetOptions, Spec, Step, World};
