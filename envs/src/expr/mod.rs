//! Expressions: text, then tokens, then a syntax tree with places, then nodes of a tape.

mod lower;
mod parse;
pub mod syntax;
pub mod token;

pub use lower::Scope;
pub use parse::{KEYWORDS, MAX_NESTING, MAX_OPERATIONS, parse};
