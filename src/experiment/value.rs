//! The values of a [`Document`](super::document::Document), and reading them as what they should be.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use soundwood_envs::describe::Named;
use soundwood_envs::{Decimal, Located, Range, SourceError, Span, Text, plain_words};

pub type Read<T> = Result<T, SourceError>;

/// Words that people reach for, and the keys that they mean.
const SYNONYMS: [(&[&str], &str); 8] = [
    (&["dt", "timestep", "sample_time"], "period"),
    (&["dynamics", "equations", "ode"], "flow"),
    (&["variables", "vars"], "state"),
    (&["params", "parameters"], "constants"),
    (&["initial", "init", "start"], "reset"),
    (&["done"], "terminate"),
    (&["horizon", "steps"], "within"),
    (&["invariant", "safe", "safety"], "always"),
];

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    /// The digits as written.
    Number(String),
    Flag(bool),
    List(Vec<Entry>),
    Table(Table),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub entries: Named<Entry>,
    pub span: Span,
}

impl From<Json> for Entry {
    /// A value that no user wrote, and that so has no place.
    fn from(json: Json) -> Self {
        let value = match json {
            Json::String(text) => Value::Text(text),
            Json::Number(number) => Value::Number(number.to_string()),
            Json::Bool(flag) => Value::Flag(flag),
            Json::Array(items) => Value::List(items.into_iter().map(Self::from).collect()),
            Json::Null => Value::Table(Table::default()),
            Json::Object(map) => Value::Table(Table {
                entries: (map.into_iter().filter(|(_, value)| !value.is_null()))
                    .map(|(key, value)| (Text::alone(&key), value.into()))
                    .collect(),
                span: 0..0,
            }),
        };
        Self { value, span: 0..0 }
    }
}

impl Entry {
    pub fn error(&self, message: impl Into<String>) -> SourceError {
        SourceError::new(&self.span, message)
    }

    pub fn expected(&self, what: &str) -> SourceError {
        let found = match &self.value {
            Value::Text(text) => format!("the text {text:?}"),
            Value::Number(digits) => digits.clone(),
            Value::Flag(flag) => flag.to_string(),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Table(_) => "a table".to_owned(),
        };
        self.error(format!("expected {what}, found {found}"))
    }

    pub fn locate<T>(&self, value: T) -> Located<T> {
        let span = self.span.clone();
        Located { value, span }
    }

    pub fn table(&self) -> Read<&Table> {
        match &self.value {
            Value::Table(table) => Ok(table),
            _ => Err(self.expected("a table")),
        }
    }

    /// A list's items. Any other value is a list of one.
    pub fn items(&self) -> &[Entry] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A name or an expression, either of which may be written as a bare number.
    pub fn text(&self) -> Read<Text> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Ok(self.locate(text.clone())),
            Value::Flag(flag) => Ok(self.locate(flag.to_string())),
            _ => Err(self.expected("text in quotes")),
        }
    }

    /// A name without the spaces around it.
    pub fn name(&self) -> Read<Text> {
        let text = self.text()?;
        match text.value.trim() {
            "" => Err(self.error("this is empty")),
            name => Ok(self.locate(name.to_owned())),
        }
    }

    /// One of a few words, in any letter case.
    pub fn word<T: Copy>(&self, kind: &str, words: &[(&str, T)]) -> Read<T> {
        let name = self.name()?.value;
        let found = words
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&name));
        let known = words.iter().map(|(word, _)| word);
        let unknown = || SourceError::unknown(&self.span, kind, &name, known);
        found.map(|(_, value)| *value).ok_or_else(unknown)
    }

    pub fn flag(&self) -> Read<bool> {
        let flag = self
            .name()
            .ok()
            .and_then(|word| word.value.to_lowercase().parse().ok());
        flag.ok_or_else(|| self.error("expected `true` or `false`"))
    }

    pub fn decimal(&self) -> Read<Decimal> {
        match &self.value {
            Value::Number(digits) => {
                (digits.parse()).map_err(|error| self.error(format!("{digits} is {error}")))
            }
            Value::Text(text) => (text.trim().parse())
                .map_err(|_| self.expected("a number, written as a plain decimal such as 3.14")),
            _ => Err(self.expected("a number")),
        }
    }

    pub fn positive(&self) -> Read<Decimal> {
        let number = Some(self.decimal()?).filter(|&number| number > Decimal::ZERO);
        number.ok_or_else(|| self.expected("a number above 0"))
    }

    /// A whole number from `least` up, which people also write as `5e4` or `64.0`.
    pub fn count(&self, least: u64) -> Read<u64> {
        let count = self.decimal().ok().and_then(Decimal::count);
        let count = count.filter(|&count| count >= least);
        count.ok_or_else(|| self.expected(&format!("a whole number from {least} to 2^64 - 1")))
    }

    /// `[low, high]`, or a number as a point.
    pub fn range(&self) -> Read<Range> {
        self.range_of(Self::decimal)
    }

    /// The same, with each end as `number` reads it.
    pub fn range_of(&self, mut number: impl FnMut(&Self) -> Read<Decimal>) -> Read<Range> {
        let (low, high) = match self.items() {
            [point] => (number(point)?, number(point)?),
            [low, high] => (number(low)?, number(high)?),
            _ => return Err(self.expected("a number or a range `[low, high]`")),
        };
        if low > high {
            let [low, high] = [0, 1].map(|end| self.items()[end].inline());
            return Err(self.error(format!("this range is reversed: write `[{high}, {low}]`")));
        }
        match (high.nearest() - low.nearest()).is_finite() {
            true => Ok(Range { low, high }),
            false => Err(self.error("this range is wider than the largest double")),
        }
    }

    /// A table whose keys are the user's own names.
    pub fn named<T>(&self, mut read: impl FnMut(&Entry) -> Read<T>) -> Read<Named<T>> {
        let entries = self.table()?.entries.iter();
        entries
            .map(|(key, entry)| Ok((key.clone(), read(entry)?)))
            .collect()
    }

    /// As the value of a setting, where a word may come in any letter case.
    fn json(&self) -> Read<Json> {
        if let Ok(count) = self.count(0) {
            return Ok(count.into());
        }
        if let Ok(flag) = self.flag() {
            return Ok(flag.into());
        }
        Ok(match &self.value {
            Value::Number(_) => self.decimal()?.nearest().into(),
            Value::Text(text) => match self.decimal() {
                Ok(number) => number.nearest().into(),
                Err(_) => text.trim().to_lowercase().into(),
            },
            Value::Flag(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Self::json).collect::<Read<_>>()?,
            Value::Table(table) => table.json()?,
        })
    }

    /// Sets the value at `path` below this one. A list's item is picked by its index or its `name`.
    fn set(&mut self, path: &[Text], new: Entry) -> Read<()> {
        let Some((key, rest)) = path.split_first() else {
            *self = new;
            return Ok(());
        };
        match &mut self.value {
            Value::Table(table) => table.set(path, new),
            Value::List(items) => {
                let name = |item: &Entry| Some(item.table().ok()?.get("name")?.name().ok()?.value);
                let names: Vec<String> = (items.iter().enumerate())
                    .map(|(at, item)| name(item).unwrap_or_else(|| at.to_string()))
                    .collect();
                let at = names.iter().position(|name| *name == key.value);
                let item = at
                    .or(key.value.parse().ok())
                    .and_then(|at| items.get_mut(at));
                let unknown = || SourceError::unknown(&key.span, "item", &key.value, &names);
                item.ok_or_else(unknown)?.set(rest, new)
            }
            _ => Err(SourceError::new(
                &key.span,
                "the key before this one is not a table",
            )),
        }
    }
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Entry> {
        let found = self.entries.iter().find(|(name, _)| name.value == key);
        found.map(|(_, entry)| entry)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Entry> {
        let found = self.entries.iter_mut().find(|(name, _)| name.value == key);
        found.map(|(_, entry)| entry)
    }

    /// The value of `key`, if there is one, as `read` reads it.
    pub fn read<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Entry) -> Read<T>,
    ) -> Read<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(&self, key: &str) -> Read<&Entry> {
        let missing = || SourceError::new(&self.span, format!("this table needs `{key}`"));
        self.get(key).ok_or_else(missing)
    }

    /// Gives `key` a value, unless it has one.
    pub fn fill(&mut self, key: &str, value: impl Into<Json>) {
        if self.get(key).is_none() {
            self.entries.push((Text::alone(key), value.into().into()));
        }
    }

    /// Refuses a key that is not `known`, and suggests the nearest that is.
    pub fn check_keys(&self, known: &[&str]) -> Read<()> {
        let mut keys = self.entries.iter().map(|(key, _)| key);
        let Some(Text { value: key, span }) = keys.find(|key| !known.contains(&key.value.as_str()))
        else {
            return Ok(());
        };
        let meant = (SYNONYMS.iter())
            .find(|(words, meant)| words.contains(&key.as_str()) && known.contains(meant));
        Err(match meant {
            Some((_, meant)) => SourceError::new(
                span,
                format!("unknown key `{key}`; did you mean `{meant}`?"),
            ),
            None => SourceError::unknown(span, "key", key, known),
        })
    }

    /// Sets the value at `path`, which must not be empty, and makes the tables that lead to it.
    pub fn set(&mut self, path: &[Text], new: Entry) -> Read<()> {
        let (key, rest) = path.split_first().expect("a path has a key");
        if self.get(&key.value).is_none() {
            let table = Table {
                entries: Vec::new(),
                span: key.span.clone(),
            };
            let (value, span) = (Value::Table(table), key.span.clone());
            self.entries.push((key.clone(), Entry { value, span }));
        }
        let entry = self.get_mut(&key.value).expect("the key was just added");
        entry.set(rest, new)
    }

    fn json(&self) -> Read<Json> {
        let entries = self.entries.iter();
        entries
            .map(|(key, entry)| Ok((key.value.clone(), entry.json()?)))
            .collect()
    }

    /// `defaults` with this table's settings in their place. The keys in `others` are left to the caller.
    pub fn settings<T: Serialize + DeserializeOwned>(
        &self,
        defaults: T,
        others: &[&str],
    ) -> Read<T> {
        let mut settings = defaults;
        for (key, entry) in &self.entries {
            if others.contains(&key.value.as_str()) {
                continue;
            }
            let mut json = serde_json::json!(settings);
            json[&key.value] = entry.json()?;
            settings = serde_json::from_value(json).map_err(|error| {
                // Serde lists the fields between backticks, after the unknown one.
                match error
                    .to_string()
                    .strip_prefix(&format!("unknown field `{}`", key.value))
                {
                    Some(list) => {
                        let known = list
                            .split('`')
                            .skip(1)
                            .step_by(2)
                            .chain(others.iter().copied());
                        SourceError::unknown(&key.span, "key", &key.value, known)
                    }
                    None => entry.error(format!("`{}`: {}", key.value, plain_words(error))),
                }
            })?;
        }
        Ok(settings)
    }
}
