//! Policies as tables: a row for each state, with the set of actions taken there.
//!
//! A table becomes SMV in which equal parts of it are written once, so that the rest of this folder reads one thing.

mod csv;
mod json;

use std::borrow::Cow;
use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::smv::{HELPER, MAX_VALUES, MAX_VARIABLES};
use super::token::written;

type Set<T> = IndexSet<T, FxBuildHasher>;

/// Each action takes a pass over the table.
const MAX_ACTIONS: usize = 4096;

/// A table whose rows have been read, and not yet checked.
#[derive(Debug, Default)]
pub struct Table {
    /// Each variable's values, and the index of its value in each row.
    columns: IndexMap<String, (Set<String>, Vec<u16>), FxBuildHasher>,
    actions: Set<String>,
    /// The sets of actions that occur, and the index of each row's.
    choices: Set<Vec<usize>>,
    rows: Vec<usize>,
    /// In a CSV file, each row's line.
    lines: Vec<u64>,
}

fn intern(set: &mut Set<String>, name: &str) -> usize {
    set.get_index_of(name)
        .unwrap_or_else(|| set.insert_full(name.to_owned()).0)
}

/// One spelling for each truth value and each integer.
fn normal(value: &str) -> Cow<'_, str> {
    let value = value.trim();
    let whole = value
        .parse::<f64>()
        .ok()
        .filter(|x| x.fract() == 0.0 && x.abs() < 1e15);
    match value.parse().ok().or(whole.map(|whole| whole as i64)) {
        Some(whole) => whole.to_string().into(),
        None if value.eq_ignore_ascii_case("true") => "TRUE".into(),
        None if value.eq_ignore_ascii_case("false") => "FALSE".into(),
        None => value.into(),
    }
}

fn is_boolean(values: &Set<String>) -> bool {
    values.len() == 2 && values.contains("TRUE") && values.contains("FALSE")
}

fn too_many(limit: usize, kind: &str) -> String {
    format!("there are more than the limit of {limit} {kind}")
}

fn is_actions(key: &str) -> bool {
    key.eq_ignore_ascii_case("actions") || key.eq_ignore_ascii_case("action")
}

impl Table {
    fn add_cell(&mut self, name: &str, value: &str) -> Result<(), String> {
        let column = (self.columns.get_index_of(name)).unwrap_or_else(|| {
            self.columns
                .insert_full(name.to_owned(), Default::default())
                .0
        });
        let (values, cells) = &mut self.columns[column];
        let index = values
            .get_index_of(value)
            .unwrap_or_else(|| intern(values, &normal(value)));
        match u16::try_from(index) {
            _ if column == MAX_VARIABLES => Err(too_many(MAX_VARIABLES, "variables")),
            _ if value.trim().is_empty() => Err(format!("`{name}` has no value")),
            _ if cells.len() > self.rows.len() => Err(format!("`{name}` is given twice")),
            _ if cells.len() < self.rows.len() => {
                Err(format!("`{name}` is missing from the first row"))
            }
            Err(_) => Err(format!(
                "`{name}` has more than the limit of {MAX_VALUES} values"
            )),
            Ok(index) => {
                cells.push(index);
                Ok(())
            }
        }
    }

    fn end_row(&mut self, mut choice: Vec<usize>) -> Result<(), String> {
        if self.actions.len() > MAX_ACTIONS {
            return Err(too_many(MAX_ACTIONS, "actions"));
        }
        choice.sort_unstable();
        choice.dedup();
        self.rows.push(self.choices.insert_full(choice).0);
        match self
            .columns
            .iter()
            .find(|(_, (_, cells))| cells.len() < self.rows.len())
        {
            Some((name, _)) => Err(format!("`{name}` has no value")),
            None => Ok(()),
        }
    }

    fn place(&self, row: usize) -> String {
        self.lines
            .get(row)
            .map_or(format!("row {}", row + 1), |line| format!("line {line}"))
    }

    /// The state at an index, where the last variable changes fastest.
    fn state(&self, mut index: u128) -> String {
        let mut parts = Vec::new();
        for (name, (values, _)) in self.columns.iter().rev() {
            parts.push(format!(
                "{name} = {}",
                values[(index % values.len() as u128) as usize]
            ));
            index /= values.len() as u128;
        }
        parts.reverse();
        parts.join(", ")
    }

    /// Points at a value that only one row has while the others are common: a slip makes many rows seem missing.
    fn slip(&self) -> Option<String> {
        self.columns.iter().find_map(|(name, (values, cells))| {
            let mut counts = vec![0; values.len()];
            cells
                .iter()
                .for_each(|&cell| counts[usize::from(cell)] += 1);
            let row = cells
                .iter()
                .position(|&cell| counts[usize::from(cell)] == 1)?;
            let (place, value) = (self.place(row), &values[usize::from(cells[row])]);
            counts
                .iter()
                .any(|&count| count > 2)
                .then(|| format!("; only {place} has {name} = {value}"))
        })
    }

    /// Each state's set of actions, if the table gives exactly one.
    fn complete(&self) -> Result<Vec<usize>, String> {
        if self.rows.is_empty() || self.columns.is_empty() {
            return Err("the table has no rows, or no variables".into());
        }
        let (mut keyed, mut states): (Vec<_>, _) =
            ((0..self.rows.len()).map(|row| (0, row)).collect(), 1u128);
        for (values, cells) in self.columns.values() {
            states = (states.checked_mul(values.len() as u128))
                .ok_or("the table has far fewer rows than states")?;
            for ((key, _), &cell) in keyed.iter_mut().zip(cells) {
                *key = *key * values.len() as u128 + u128::from(cell);
            }
        }
        keyed.sort_unstable();
        for pair in keyed.windows(2) {
            if let [(key, first), (same, second)] = *pair
                && key == same
                && self.rows[first] != self.rows[second]
            {
                let (first, second) = (self.place(first), self.place(second));
                return Err(format!(
                    "{second} contradicts {first}: they give different actions for {}",
                    self.state(key)
                ));
            }
        }
        keyed.dedup_by_key(|(key, _)| *key);
        if (keyed.len() as u128) < states {
            let present = (0..)
                .zip(&keyed)
                .take_while(|(index, (key, _))| index == key)
                .count();
            let missing = states - keyed.len() as u128;
            let (state, hint) = (self.state(present as u128), self.slip().unwrap_or_default());
            return Err(format!(
                "the row for {state} is missing ({missing} of {states} are){hint}"
            ));
        }
        Ok(keyed.into_iter().map(|(_, row)| self.rows[row]).collect())
    }

    /// A module that defines each action as the table does, or the row that is missing or contradicts another.
    pub fn to_smv(&self) -> Result<String, String> {
        let mut parts = self.complete()?;
        let values = self.columns.values().flat_map(|(values, _)| values);
        let mut names = self.columns.keys().chain(&self.actions).chain(values);
        if let Some(name) = names.find(|name| name.contains('"') || name.starts_with(HELPER)) {
            return Err(format!(
                "`{name}`: a name cannot begin with `{HELPER}` or hold a double quote"
            ));
        }
        if let Some(name) = self.actions.iter().find(|name| name.starts_with('_')) {
            return Err(format!("`{name}`: an action's name cannot begin with `_`"));
        }
        // Said here, since the lines of the module mean nothing to the table's author.
        let mut roles = rustc_hash::FxHashMap::default();
        let variables = self.columns.keys().map(|name| (name, "a variable"));
        let actions = self.actions.iter().map(|name| (name, "an action"));
        let columns = self.columns.values().map(|(values, _)| values);
        let symbols = (columns.filter(|values| !is_boolean(values)).flatten())
            .filter(|value| value.parse::<i64>().is_err());
        for (name, role) in variables
            .chain(actions)
            .chain(symbols.map(|name| (name, "a value")))
        {
            if let Some(other) = roles.insert(name, role).filter(|&other| other != role) {
                return Err(format!(
                    "`{name}` is both {other} and {role}: rename one of them"
                ));
            }
        }
        let mut smv = "MODULE main\nVAR\n".to_owned();
        let mut tests = Vec::new();
        for (name, (values, _)) in &self.columns {
            let is_boolean = is_boolean(values);
            let spelt = |value: &String| {
                if is_boolean || value.parse::<i64>().is_ok() {
                    value.clone()
                } else {
                    written(value)
                }
            };
            let (name, values) = (written(name), values.iter().map(spelt).collect::<Vec<_>>());
            _ = match is_boolean {
                true => writeln!(smv, "  {name} : boolean;"),
                false => writeln!(smv, "  {name} : {{{}}};", values.join(", ")),
            };
            tests.push(
                values
                    .iter()
                    .map(|value| format!("{name} = {value}"))
                    .collect::<Vec<_>>(),
            );
        }

        // From the last variable up: the distinct sub-tables, each as its parts for that variable's values.
        let mut levels = Vec::new();
        for tests in tests.iter().rev() {
            let mut distinct = Set::default();
            let above = parts
                .chunks(tests.len())
                .map(|chunk| distinct.insert_full(chunk).0)
                .collect();
            levels.push((
                tests,
                distinct
                    .into_iter()
                    .map(<[usize]>::to_vec)
                    .collect::<Vec<_>>(),
            ));
            parts = above;
        }
        smv += "DEFINE\n";
        let mut helpers: Set<(usize, Vec<(usize, usize)>)> = Set::default();
        let helper = |id: usize| {
            ["FALSE", "TRUE"]
                .get(id)
                .map_or(format!("\"{HELPER}{id}\""), |truth| (*truth).to_owned())
        };
        for (action, name) in self.actions.iter().enumerate() {
            let mut ids: Vec<usize> = self
                .choices
                .iter()
                .map(|choice| choice.contains(&action).into())
                .collect();
            for (level, (tests, tables)) in levels.iter().enumerate() {
                let define = |table: &Vec<usize>| {
                    let arms: Vec<usize> = table.iter().map(|&part| ids[part]).collect();
                    if arms.iter().all(|&arm| arm == arms[0]) {
                        return arms[0];
                    }
                    let arms = arms.into_iter().enumerate();
                    let arms = arms.filter(|&(_, arm)| arm != 0).collect();
                    let (index, is_new) = helpers.insert_full((level, arms));
                    if is_new {
                        let arms: Vec<_> = (helpers[index].1.iter())
                            .map(|&(value, arm)| format!("{} & {}", tests[value], helper(arm)))
                            .collect();
                        _ = writeln!(smv, "  {} := {};", helper(index + 2), arms.join(" | "));
                    }
                    index + 2
                };
                ids = tables.iter().map(define).collect();
            }
            _ = writeln!(smv, "  {} := {};", written(name), helper(ids[0]));
        }
        Ok(smv)
    }
}
