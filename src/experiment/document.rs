//! A TOML document that remembers where each value was written, and the exact digits of its numbers.
//!
//! A document may be put together from several sources: a file, the defaults beneath it, and `--set` options above it.
//! Their places are counted as if the sources stood one after another.

use soundwood_envs::{SourceError, Span, Text};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::value::{Entry, Table, Value};
use crate::Error;
use crate::error::{Fault, Place};

/// Each takes a few hundred bytes while the document is read. A model's text inside it is one.
const MAX_TOKENS: usize = 4_000_000;

/// As deep as TOML's own tables may nest.
const MAX_KEYS: usize = 80;

/// The parts of a dotted key. Our own may come in any letter case, and users' names lie below them.
pub fn plain_key(path: &str) -> impl Iterator<Item = String> {
    let ours = match path.trim_start().to_lowercase().starts_with("property") {
        true => 1,
        false => 2,
    };
    (path.split('.').map(str::trim).enumerate()).map(move |(at, key)| match at < ours {
        true => key.to_lowercase(),
        false => key.to_owned(),
    })
}

/// What to write in place of the text at which TOML fails, where that is a slip that people often make.
fn mend(rest: &str) -> &'static str {
    let line = rest.lines().next().unwrap_or_default();
    let mut word = line
        .chars()
        .take_while(|&c| c.is_alphanumeric() || c == '_');
    match rest.chars().next() {
        _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
        _ if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            "; this line has a no-break space: type a plain one"
        }
        _ if line.starts_with("```") => "; leave out the lines of backticks",
        _ if word.any(|letter| !letter.is_ascii()) => {
            "; a key with such a letter needs quotes, as in `\"θ\" = ...`"
        }
        Some('.') => "; a decimal has a digit on each side of its point",
        Some('−' | '–') => "; type a plain `-`",
        _ => "",
    }
}

#[derive(Clone, Debug)]
struct Source {
    name: String,
    text: String,
    /// The place of the text's first byte.
    start: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Document {
    sources: Vec<Source>,
    pub root: Table,
}

impl Document {
    /// Reads `text`, which messages call `name`.
    pub fn new(name: &str, text: &str) -> Result<Self, Error> {
        let mut document = Self::default();
        document.root = document.parse(name, text)?;
        Ok(document)
    }

    /// Reads a further source, whose values may then be put into this document.
    pub fn parse(&mut self, name: &str, text: &str) -> Result<Table, Error> {
        let source = self.add(name, text.trim_start_matches('\u{feff}'));
        let mut tokens = toml_parser::Source::new(&source.text).lex();
        if tokens.nth(MAX_TOKENS).is_some() {
            return Err(Error::placed(
                Place::File(name.into()),
                Fault::TooManyTokens(MAX_TOKENS),
            ));
        }
        DeTable::parse(&source.text)
            .map_err(|error| {
                let span = error.span().unwrap_or_default();
                let mend = mend(source.text.get(span.start..).unwrap_or_default());
                SourceError::new(&source.shift(span), format!("{}{mend}", error.message()))
            })
            .and_then(|table| source.table(table.get_ref(), source.start..source.start))
            .map_err(|error| self.explain(&error))
    }

    /// Applies `key.path=value`. A value that is not TOML is a string, so that shells need no second pair of quotes.
    pub fn set(&mut self, assignment: &str) -> Result<(), Error> {
        let source = self.add("--set", assignment);
        let whole = source.shift(0..assignment.len());
        let Some((path, value)) = assignment.split_once('=') else {
            let message = "expected `key=value`, such as `train.steps=20000`";
            return Err(self.explain(&SourceError::new(&whole, message)));
        };
        let value = Source {
            name: String::new(),
            start: whole.end - value.trim_start().len(),
            text: value.trim().to_owned(),
        };
        let entry = DeValue::parse(&value.text)
            .ok()
            .and_then(|parsed| value.entry(&parsed).ok())
            .unwrap_or_else(|| Entry {
                span: value.shift(0..value.text.len()),
                value: Value::Text(value.text.clone()),
            });
        let mut start = whole.start;
        let keys = path.split('.').zip(plain_key(path)).map(|(typed, value)| {
            let span = start..start + typed.len();
            start = span.end + 1;
            Text { value, span }
        });
        let keys: Vec<Text> = keys.collect();
        if let Some(key) = keys.get(MAX_KEYS) {
            let message = format!("a key has at most {MAX_KEYS} parts");
            return Err(self.explain(&SourceError::new(&key.span, message)));
        }
        self.root
            .set(&keys, entry)
            .map_err(|error| self.explain(&error))
    }

    /// The error as users see it: the cause, the file, the line, and a mark under the place.
    pub fn explain(&self, error: &SourceError) -> Error {
        let source = self.sources.iter().rfind(|s| s.start <= error.span.start);
        let Some(source) = source else {
            return Fault::from(error.clone()).into();
        };
        let local = |at: usize| source.text.floor_char_boundary(at - source.start);
        let place = Place::Text {
            name: source.name.clone(),
            text: source.text.clone(),
            span: local(error.span.start)..local(error.span.end),
        };
        Error::placed(place, error.clone())
    }

    fn add(&mut self, name: &str, text: &str) -> Source {
        let last = self.sources.last();
        let source = Source {
            name: name.to_owned(),
            text: text.to_owned(),
            start: last.map_or(0, |last| last.start + last.text.len() + 1),
        };
        self.sources.push(source.clone());
        source
    }
}

impl Source {
    fn shift(&self, span: Span) -> Span {
        self.start + span.start..self.start + span.end
    }

    fn table(&self, table: &DeTable, span: Span) -> Result<Table, SourceError> {
        let entries = table
            .iter()
            .map(|(key, value)| Ok((self.string(key.get_ref(), key.span()), self.entry(value)?)));
        Ok(Table {
            entries: entries.collect::<Result<_, _>>()?,
            span,
        })
    }

    /// A string, placed inside its quotes where it is written without escapes.
    fn string(&self, value: &str, span: Span) -> Text {
        let span = match self.text[span.clone()].find(value) {
            Some(at) if !value.is_empty() => span.start + at..span.start + at + value.len(),
            _ => span,
        };
        Text {
            value: value.to_owned(),
            span: self.shift(span),
        }
    }

    fn entry(&self, entry: &Spanned<DeValue>) -> Result<Entry, SourceError> {
        let mut span = self.shift(entry.span());
        let value = match entry.get_ref() {
            DeValue::String(text) => {
                let text = self.string(text, entry.span());
                span = text.span;
                Value::Text(text.value)
            }
            DeValue::Integer(number) if number.radix() == 10 => Value::Number(number.to_string()),
            DeValue::Integer(number) => {
                match u64::from_str_radix(number.as_str(), number.radix()) {
                    Ok(number) => Value::Number(number.to_string()),
                    Err(error) => return Err(SourceError::new(&span, error.to_string())),
                }
            }
            DeValue::Float(number) => Value::Number(number.to_string()),
            DeValue::Boolean(flag) => Value::Flag(*flag),
            DeValue::Datetime(_) => return Err(SourceError::new(&span, "no setting takes a date")),
            DeValue::Array(items) => {
                Value::List((items.iter().map(|item| self.entry(item))).collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => Value::Table(self.table(table, span.clone())?),
        };
        Ok(Entry { value, span })
    }
}
