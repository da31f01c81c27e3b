//! What a user's expressions say beyond their values, so that verdicts can speak of them in the user's words.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::source::{SourceError, Span, Text};
use crate::{Id, System};

#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// Each name that an expression reads, and the first place where it does. `k` and `t` are here in any meaning.
    pub read: BTreeMap<String, Span>,
    /// The values that the actions set which change within a period, since they read the state or the time.
    pub feedbacks: Vec<String>,
    /// In the order of their nodes.
    pub(crate) operations: Vec<Operation>,
}

/// A quotient, a power or a call, as written.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    /// The indices of the nodes that it added to the tape.
    pub nodes: Range<usize>,
    pub span: Span,
    /// The whole expression, and what that is: "the equation of `x`".
    pub within: Arc<(Text, String)>,
}

impl Notes {
    /// The operation that first needed a node, and where it stands: "`sqrt(h)` in the equation of `h`".
    pub fn operation(&self, id: Id) -> Option<String> {
        /// A longer operation is shown up to this many bytes.
        const SHOWN: usize = 80;
        let at = (self.operations).partition_point(|operation| operation.nodes.end <= id.index());
        let Operation {
            nodes,
            span,
            within,
        } = self.operations.get(at)?;
        let (whole, role) = &**within;
        let part = span.start - whole.span.start..span.end - whole.span.start;
        let text = whole.value.get(part).filter(|_| *span != whole.span);
        let text = text.unwrap_or(&whole.value);
        let (text, rest) = text.split_at(text.floor_char_boundary(SHOWN));
        let cut = if rest.is_empty() { "" } else { "…" };
        (nodes.contains(&id.index())).then(|| format!("`{text}{cut}` in {role}"))
    }
}

impl System {
    /// Whether an expression reads `name`, which is `k` or `t`, in its standard meaning.
    pub fn reads_clock(&self, name: &str) -> bool {
        self.notes.read.contains_key(name) && !self.names.contains_key(name)
    }

    /// Refuses `k` or `t` beside a name of the user's that looks like it and that nothing reads: it was probably meant.
    pub fn check_clocks(&self) -> Result<(), SourceError> {
        for (clock, meaning) in [("k", "the period's index"), ("t", "the time")] {
            // Constants are called `K`, `k1` and `k_spring`. Many other words begin with a `t`.
            let is_like = |name: &&String| match name.to_lowercase() {
                name if clock == "k" => name.starts_with(clock),
                name => name == clock,
            };
            let mut unread =
                (self.names.keys()).filter(|name| !self.notes.read.contains_key(*name));
            if let Some(name) = unread.find(is_like).filter(|_| self.reads_clock(clock)) {
                let message = format!(
                    "`{clock}` is {meaning} here, and `{name}` is never used: write `{name}` if that is meant, or else remove or rename `{name}`"
                );
                return Err(SourceError::new(&self.notes.read[clock], message));
            }
        }
        Ok(())
    }
}
