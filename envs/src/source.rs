//! Places in a user's text, and faults that point at them.

use std::fmt::Display;
use std::ops::Range;

/// A range of bytes in a user's text.
pub type Span = Range<usize>;

/// A value, and where the user wrote it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Located<T> {
    pub value: T,
    pub span: Span,
}

/// A name or an expression, as written.
pub type Text = Located<String>;

impl Text {
    /// Text that stands alone, so that its places count from its own start.
    pub fn alone(text: &str) -> Self {
        Self {
            value: text.to_owned(),
            span: 0..text.len(),
        }
    }

    /// The place of `part`, a range of this text. Where escapes make the text differ in length from what was
    /// written, it is the place of the whole.
    pub fn place_of(&self, part: Span) -> Span {
        if self.span.len() == self.value.len() {
            self.span.start + part.start..self.span.start + part.end
        } else {
            self.span.clone()
        }
    }
}

/// A fault in a user's text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    pub span: Span,
    pub message: String,
}

impl SourceError {
    pub fn new(span: &Span, message: impl Into<String>) -> Self {
        Self {
            span: span.clone(),
            message: message.into(),
        }
    }

    /// The fault of a `name` that is none of the `known` ones of its `kind`.
    pub fn unknown<S: AsRef<str>>(
        span: &Span,
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::new(span, unknown_name(kind, name, known))
    }
}

/// The lines of a model's or a table's file. Every fault in such a file reads `FILE: line N: CAUSE`.
#[derive(Clone, Debug)]
pub struct Lines {
    ends: Vec<usize>,
}

impl Lines {
    pub fn new(text: &str) -> Self {
        Self {
            ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        }
    }

    /// The line on which `span` begins, from 1.
    pub fn of(&self, span: &Span) -> usize {
        1 + self.ends.partition_point(|&end| end < span.start)
    }

    /// The fault, after its line.
    pub fn locate(&self, error: &SourceError) -> String {
        on_line(self.of(&error.span), error)
    }
}

/// A fault's cause, after its line.
pub fn on_line(line: usize, cause: impl Display) -> String {
    format!("line {line}: {cause}")
}

/// More names than this are not listed in a message.
const LISTED_NAMES: usize = 24;

/// Names are compared, and an unknown one is shown, up to this many bytes: comparing takes quadratic time.
const COMPARED_BYTES: usize = 100;

fn head(name: &str) -> &str {
    &name[..name.floor_char_boundary(COMPARED_BYTES)]
}

/// Says that `name` is not a known `kind` of thing, and suggests the nearest that is.
pub fn unknown_name<S: AsRef<str>>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let name = head(name);
    let typed = name.to_lowercase();
    let likeness = |other: &str| {
        let other = head(other).to_lowercase();
        strsim::jaro_winkler(&typed, &other)
            .max(strsim::normalized_damerau_levenshtein(&typed, &other))
    };
    let nearest = known
        .iter()
        .map(|other| (likeness(other), other))
        .reduce(|best, next| if next.0 > best.0 { next } else { best });
    let hint = match nearest {
        Some((likeness, other)) if likeness >= 0.8 || known.len() > LISTED_NAMES => {
            format!("did you mean `{other}`?")
        }
        Some(_) => format!("expected one of `{}`", known.join("`, `")),
        None => "there are none here".to_owned(),
    };
    format!("unknown {kind} `{name}`; {hint}")
}

/// A message of serde's, with users' words in place of Rust's.
pub fn plain_words(message: impl ToString) -> String {
    const WORDS: [(&str, &str); 7] = [
        ("value", "a JSON value"),
        ("f64", "a number"),
        ("u32", "a whole number"),
        ("u64", "a whole number"),
        ("usize", "a whole number"),
        ("a sequence", "a list in `[ ]`"),
        ("a boolean", "`true` or `false`"),
    ];
    let message = message.to_string().replace("invalid type: ", "found ");
    WORDS.iter().fold(message, |message, (rust, plain)| {
        message.replace(&format!("expected {rust}"), &format!("expected {plain}"))
    })
}
