//! Expressions: text, then tokens, then a syntax tree with places, then nodes of a tape.

mod derived;
mod lower;
mod parse;
pub mod syntax;
pub mod token;

pub(crate) use lower::Scope;
pub(crate) use parse::{KEYWORDS, MAX_OPERATIONS};
pub use parse::{MAX_NESTING, parse};
