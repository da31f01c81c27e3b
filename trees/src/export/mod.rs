//! A tree as a program that needs no library, or as a picture.
//!
//! Every program rounds its input to `float32` and compares it with the thresholds as doubles, so it decides as the
//! verified tree does, at the boundary too. An oblique test is summed in doubles, in order, with each product rounded. A NaN goes to the `gt` side. A
//! control is summed likewise, clipped, and then cast to `float32`.

mod dot;
mod latex;
mod program;

pub use latex::latex_text;

use crate::Tree;

/// What a tree can be written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Rust,
    Python,
    Dot,
    Latex,
}

impl Tree {
    /// This tree's source text in `language`.
    pub fn export(&self, language: Language) -> String {
        match language {
            Language::C => program::c(self),
            Language::Rust => program::rust(self),
            Language::Python => program::python(self),
            Language::Dot => dot::graph(self),
            Language::Latex => latex::picture(self),
        }
    }
}
