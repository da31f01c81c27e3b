//! A table in JSON. Rows go into the table as they are read, since a file may have millions of names.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use soundwood_envs::{plain_words, unknown_name};

use super::{MAX_ACTIONS, Set, Table, intern, is_actions, normal, too_many};

#[derive(Default)]
struct Declared {
    states: IndexMap<String, IndexMap<String, IgnoredAny>>,
    actions: Vec<String>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// What is being read, and where it goes.
enum Part<'a> {
    File(&'a mut Table, &'a mut Declared),
    Rows(&'a mut Table),
    Row(&'a mut Table),
    /// A row's value of this variable.
    Cell(&'a mut Table, &'a str),
}

impl Table {
    /// The format of Dinh and Holvoet: `States` and `Actions` declare the names, and `Policy` lists the rows.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let mut table = Self::default();
        let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let mut declared = Declared::default();
        let read = Part::File(&mut table, &mut declared).deserialize(&mut json);
        read.and_then(|()| json.end()).map_err(plain_words)?;
        if declared.actions.len() > MAX_ACTIONS {
            return Err(too_many(MAX_ACTIONS, "actions"));
        }

        for (name, values) in &declared.states {
            let values: Set<String> = values.keys().map(|value| normal(value).into()).collect();
            let Some((seen, cells)) = table.columns.get_mut(name) else {
                return Err(format!("no row gives a value for `{name}`"));
            };
            let mut renumbered = Vec::new();
            for (index, value) in seen.iter().enumerate() {
                let found = values
                    .get_index_of(value)
                    .and_then(|at| u16::try_from(at).ok());
                renumbered.push(found.ok_or_else(|| {
                    let row = cells
                        .iter()
                        .take_while(|&&cell| usize::from(cell) != index)
                        .count();
                    format!(
                        "row {}: {}",
                        row + 1,
                        unknown_name(&format!("value of `{name}`:"), value, &values)
                    )
                })?);
            }
            cells
                .iter_mut()
                .for_each(|cell| *cell = renumbered[usize::from(*cell)]);
            *seen = values;
        }
        if let Some(name) = table
            .columns
            .keys()
            .find(|name| !declared.states.contains_key(*name))
        {
            return Err(unknown_name("variable", name, declared.states.keys()) + " (see `States`)");
        }
        if let Some(action) = table
            .actions
            .iter()
            .position(|name| !declared.actions.contains(name))
        {
            let row = table
                .rows
                .iter()
                .take_while(|&&choice| !table.choices[choice].contains(&action))
                .count();
            return Err(format!(
                "row {}: {}",
                row + 1,
                unknown_name("action", &table.actions[action], &declared.actions)
            ));
        }
        let actions: Set<String> = declared.actions.into_iter().collect();
        let renumber = |action: &usize| actions.get_index_of(&table.actions[*action]);
        table.choices = table
            .choices
            .iter()
            .map(|choice| choice.iter().filter_map(renumber).collect())
            .collect();
        Ok(Self { actions, ..table })
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::File(..) => "an object with `States`, `Actions` and `Policy`",
            Self::Rows(_) => "a list of rows",
            Self::Row(_) => "a row",
            Self::Cell(..) => "a variable's value",
        })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        match self {
            Self::Cell(table, name) => table.add_cell(name, value).map_err(E::custom),
            _ => Err(E::invalid_type(de::Unexpected::Other(value), &self)),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.visit_str(&value.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        let Self::Rows(table) = self else {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        };
        while rows.next_element_seed(Part::Row(table))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        match self {
            Self::File(table, declared) => {
                while let Some(Name(key)) = map.next_key()? {
                    match key.to_lowercase().as_str() {
                        "states" => declared.states = map.next_value()?,
                        "actions" => declared.actions = map.next_value()?,
                        "policy" => map.next_value_seed(Part::Rows(table))?,
                        _ => _ = map.next_value::<IgnoredAny>()?,
                    }
                }
                Ok(())
            }
            Self::Row(table) => {
                let mut choice = None;
                while let Some(Name(key)) = map.next_key()? {
                    if !is_actions(&key) {
                        map.next_value_seed(Part::Cell(table, &key))?;
                    } else if choice.replace(map.next_value::<Vec<Name>>()?).is_some() {
                        return Err(de::Error::duplicate_field("Actions"));
                    }
                }
                let names = choice.ok_or_else(|| de::Error::missing_field("Actions"))?;
                let choice = names
                    .iter()
                    .map(|name| intern(&mut table.actions, &name.0))
                    .collect();
                table.end_row(choice).map_err(de::Error::custom)
            }
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}
