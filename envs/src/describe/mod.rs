//! Systems and properties as users write them, and how they become a [`System`](crate::System) and a
//! [`Property`](crate::Property). Every fault points at its place in the user's file.

mod constants;
mod names;
mod notes;
mod property;
mod system;

pub use constants::{Constants, Enclose};
pub use notes::Notes;
pub(crate) use notes::Operation;
pub use property::PropertyText;
pub use system::{ActionText, Equations, SystemText};

use crate::source::{SourceError, Text};
use crate::{Id, Input, Tape};

/// A table as written: its keys keep their order and their places.
pub type Named<T> = Vec<(Text, T)>;

/// The value that `table` gives each of `names`, if any. Every key must be one of them.
fn by_name<'a, T>(
    table: &'a Named<T>,
    kind: &str,
    names: &[String],
) -> Result<Vec<Option<&'a T>>, SourceError> {
    let positions: rustc_hash::FxHashMap<&String, usize> = names.iter().zip(0..).collect();
    let mut values = vec![None; names.len()];
    for (key, value) in table {
        let unknown = || SourceError::unknown(&key.span, kind, &key.value, names);
        values[*positions.get(&key.value).ok_or_else(unknown)?] = Some(value);
    }
    Ok(values)
}

/// Refuses an expression that has no value at a control instant, before the period's action is chosen.
fn check_reads_state_only(tape: &Tape, id: Id, text: &Text, role: &str) -> Result<(), SourceError> {
    for input in tape.inputs(&[id]) {
        let source = match input {
            Input::Action => "the action",
            Input::Control(_) => "a control",
            Input::Disturbance(_) => "a disturbance",
            _ => continue,
        };
        let message =
            format!("{role} may read the state, constants and time, but this reads {source}");
        return Err(SourceError::new(&text.span, message));
    }
    Ok(())
}
