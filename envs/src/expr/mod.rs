//! Expressions: text, then tokens, then a syntax tree with places, then nodes of a tape.

mod derived;
mod lower;
mod parse;
pub(crate) mod syntax;
pub(crate) mod token;

pub(crate) use lower::Scope;
pub use parse::parse;
pub(crate) use parse::{KEYWORDS, MAX_NESTING, MAX_OPERATIONS};
