//! Reads the tables that describe a system and its properties.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;
use soundwood_envs::describe::{ActionText, Equations, Named, PropertyText, SystemText};
use soundwood_envs::{Builtin, Decimal, SourceError, Text, Time};

use super::numbers::{Numbers, is_expression};
use super::value::{Entry, Read, Table};
use crate::model::SystemModel;

/// The length of an episode of a system that does not state one.
pub const MAX_STEPS: u64 = 200;

/// The most ranges in all boxes of starts, where each box has one for each state variable.
const MAX_RANGES: usize = 2_000_000;

/// The built-in that `name` stands for: its own name or Gymnasium's, however capitals and dashes fall.
pub fn find_builtin(name: &str) -> Option<Builtin> {
    Builtin::ALL.into_iter().find(|builtin| {
        let mut names = builtin.gymnasium_id().into_iter().chain([builtin.name()]);
        names.any(|known| same_name(known, name))
    })
}

pub fn same_name(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    plain(one) == plain(other)
}

/// The `[env]` table: a built-in, and its task as a `[[property]]` table.
pub fn env(table: &Table) -> Read<(SystemModel, Entry)> {
    table.check_keys(&["name", "file", "constants"])?;
    let name = table.require("name")?.name()?;
    let builtin = find_builtin(&name.value).ok_or_else(|| {
        let ids = Builtin::ALL.into_iter().filter_map(Builtin::gymnasium_id);
        let known = Builtin::ALL.map(Builtin::name).into_iter().chain(ids);
        SourceError::unknown(&name.span, "environment", &name.value, known)
    })?;

    let known: Vec<&str> = builtin.constants().iter().map(|(name, _)| *name).collect();
    let mut constants = BTreeMap::new();
    let none = Named::new();
    let mut numbers = Numbers::among(&none, &[]);
    for (key, range) in named(table, "constants", |entry| numbers.range(entry))? {
        let name = key.value.to_lowercase();
        if !known.contains(&name.as_str()) {
            return Err(SourceError::unknown(
                &key.span, "constant", &key.value, known,
            ));
        }
        constants.insert(name, range);
    }
    let place = table
        .get("constants")
        .map_or(&table.span, |entry| &entry.span);
    let (mut system, task) =
        (builtin.build(&constants)).map_err(|e| SourceError::new(place, e.0))?;

    let task = Entry::from(json!({
        "name": "task",
        "always": task.always,
        "eventually": task.eventually,
        "at_end": task.at_end,
        "within": task.within,
        "after": task.after,
        "time": builtin.time(),
    }));
    let reset: Vec<_> = system.reset.hull().into_iter().map(Some).collect();
    let own =
        property("task".to_owned(), task.table()?, &mut numbers)?.build(&mut system, &reset)?;
    let model = SystemModel {
        system,
        reset,
        builtin: Some((builtin, own)),
        has_reward: true,
        properties: Vec::new(),
    };
    Ok((model, task))
}

/// The `[system]` table.
pub fn system(table: &Table) -> Read<SystemModel> {
    table.check_keys(&[
        "state",
        "period",
        "constants",
        "actions",
        "controls",
        "define",
        "flow",
        "next",
        "observe",
        "noise",
        "disturbances",
        "reset",
        "reward",
        "terminate",
        "max_steps",
        "reward_threshold",
        "substeps",
        "hold_disturbances",
    ])?;
    let names = |entry: &Entry| match entry.items() {
        [] => Err(entry.error("expected at least one name")),
        items => items.iter().map(Entry::name).collect::<Read<Vec<_>>>(),
    };
    let state = names(table.require("state")?)?;
    let actions = table.get("actions").map_or(&[][..], Entry::items);
    let actions: Vec<ActionText> = actions.iter().map(action).collect::<Read<_>>()?;
    let entries = |key| named(table, key, |entry| Ok(entry.clone()));

    // A constant that is one expression is a definition, which keeps it exact.
    let (formulas, constants): (Named<Entry>, Named<Entry>) =
        (entries("constants")?.into_iter()).partition(|(_, entry)| is_expression(entry));
    let texts = |entries: &Named<Entry>| -> Read<Named<Text>> {
        let text = |(name, entry): &(Text, Entry)| Ok((name.clone(), entry.text()?));
        entries.iter().map(text).collect()
    };
    let define = [texts(&formulas)?, texts(&entries("define")?)?].concat();
    let (mut known, mut varying) = (define.clone(), state.clone());
    for (name, entry) in constants.iter().cloned().chain(entries("disturbances")?) {
        match entry.decimal() {
            Ok(value) => known.push((name, entry.locate(value.to_string()))),
            Err(_) => varying.push(name),
        }
    }
    let set = actions.iter().take(1).flat_map(|action| &action.parameters);
    varying.extend(set.map(|(name, _)| name.clone()));
    let controls = entries("controls")?;
    if let Some((_, entry)) = controls.first().filter(|_| !actions.is_empty()) {
        return Err(entry.error("give `actions` or `controls`, not both"));
    }
    varying.extend(controls.iter().map(|(name, _)| name.clone()));
    let mut numbers = Numbers::among(&known, &varying);
    for (_, formula) in &formulas {
        numbers.number(formula)?;
    }
    let range = |(name, entry)| Ok((name, numbers.range(&entry)?));
    let constants = constants.into_iter().map(range).collect::<Read<_>>()?;

    let mut of_a_flow = ["substeps", "hold_disturbances"]
        .into_iter()
        .filter_map(|key| table.get(key));
    if let Some(entry) = of_a_flow.next().filter(|_| table.get("flow").is_none()) {
        return Err(entry.error("this is only for a `flow`: a `next` map takes one step a period"));
    }
    let (kind, equations) = match (table.get("flow"), table.get("next"), table.get("period")) {
        (Some(_), Some(next), _) => return Err(next.error("give `flow` or `next`, not both")),
        (Some(flow), None, Some(period)) => (
            Equations::Flow {
                period: numbers.size(period, false)?,
            },
            flow,
        ),
        (Some(flow), None, None) => {
            return Err(flow.error("a `flow` needs `period`, the time between control instants"));
        }
        (None, Some(_), Some(period)) => {
            return Err(period.error("`period` is only for a `flow`: a `next` map counts steps"));
        }
        (None, Some(next), None) => (Equations::Next, next),
        (None, None, _) => {
            let message = "a system needs `flow` (an ODE) or `next` (a map)";
            return Err(SourceError::new(&table.span, message));
        }
    };
    let text = SystemText {
        name: "the system".to_owned(),
        state,
        constants,
        disturbances: named(table, "disturbances", |entry| numbers.range(entry))?,
        actions,
        controls: named(table, "controls", |entry| numbers.bounds(entry))?,
        define,
        equations: equations.locate(equations.named(Entry::text)?),
        kind,
        observe: table.read("observe", names)?,
        noise: named(table, "noise", |entry| numbers.size(entry, true))?,
        reset: named(table, "reset", |entry| numbers.range(entry))?,
        reward: table.read("reward", Entry::text)?,
        terminate: table.read("terminate", Entry::text)?,
        max_steps: table
            .read("max_steps", |e| e.count(1))?
            .unwrap_or(MAX_STEPS),
        reward_threshold: table
            .read("reward_threshold", |entry| numbers.number(entry))?
            .map(Decimal::nearest),
    };
    let (mut system, reset) = text.build()?;
    if let Some(constants) = numbers.constants {
        constants.note(&mut system.notes);
    }
    Ok(SystemModel {
        system,
        reset,
        builtin: None,
        has_reward: text.reward.is_some(),
        properties: Vec::new(),
    })
}

pub fn named<T>(table: &Table, key: &str, read: impl FnMut(&Entry) -> Read<T>) -> Read<Named<T>> {
    Ok(table
        .read(key, |entry| entry.named(read))?
        .unwrap_or_default())
}

fn action(entry: &Entry) -> Read<ActionText> {
    let name = entry.table().ok().and_then(|table| table.get("name"));
    let example = r#"each action is a table with a `name` and the values that it sets, as in `actions = [{ name = "left", u = -1 }, { name = "right", u = 1 }]`"#;
    let name = name.ok_or_else(|| entry.error(example))?.name()?;
    let mut parameters = entry.named(Entry::text)?;
    parameters.retain(|(key, _)| key.value != "name");
    Ok(ActionText { name, parameters })
}

/// Adds the `[[property]]` tables to `model`.
pub fn properties(entries: &[Entry], model: &mut SystemModel) -> Read<()> {
    let mut numbers = Numbers::of(&model.system);
    let tables = named_properties(entries, &PROPERTY_KEYS)?.into_iter();
    let texts = tables.map(|(name, table)| property(name, table, &mut numbers));
    let texts: Vec<PropertyText> = texts.collect::<Read<_>>()?;
    let constants = numbers.constants.take();
    drop(numbers);
    if let Some(constants) = constants {
        constants.note(&mut model.system.notes);
    }
    let mut ranges = 0;
    for text in texts {
        ranges += text.initial.len().max(1) * model.system.state.len();
        if ranges > MAX_RANGES {
            let message = format!(
                "here the boxes of starts, times the state variables, pass the limit of {MAX_RANGES}"
            );
            return Err(SourceError::new(&text.span, message));
        }
        model
            .properties
            .push(text.build(&mut model.system, &model.reset)?);
    }
    Ok(())
}

fn property_name(table: &Table, index: usize) -> Read<String> {
    let name = table.read("name", Entry::name)?;
    Ok(name.map_or_else(|| format!("property-{}", index + 1), |name| name.value))
}

const PROPERTY_KEYS: [&str; 8] = [
    "name",
    "initial",
    "always",
    "eventually",
    "at_end",
    "within",
    "after",
    "time",
];

fn property(name: String, table: &Table, numbers: &mut Numbers) -> Read<PropertyText> {
    const TIMES: [(&str, Time); 2] = [("continuous", Time::Continuous), ("stepped", Time::Stepped)];
    let periods = |entry: &Entry, note: &str| {
        let wanted = format!("a whole number of control periods below 2^64{note}");
        entry.count(0).map_err(|_| entry.expected(&wanted))
    };
    let boxes = |entry: &Entry| match entry.items() {
        [] => Err(entry.error("expected at least one box of starts")),
        items => (items
            .iter()
            .map(|item| Ok(item.locate(item.named(|entry| numbers.range(entry))?))))
        .collect(),
    };
    Ok(PropertyText {
        name,
        span: table.span.clone(),
        initial: table.read("initial", boxes)?.unwrap_or_default(),
        always: table.read("always", Entry::text)?,
        eventually: table.read("eventually", Entry::text)?,
        at_end: table.read("at_end", Entry::text)?,
        within: table.read("within", |entry| {
            periods(entry, " (leave it out for forever)")
        })?,
        after: table.read("after", |entry| Ok(entry.locate(periods(entry, "")?)))?,
        time: table.read("time", |e| Ok(e.locate(e.word("kind of time", &TIMES)?)))?,
    })
}

/// Each `[[property]]` table with its name, once its keys are known and no name is used twice.
pub fn named_properties<'a>(entries: &'a [Entry], keys: &[&str]) -> Read<Vec<(String, &'a Table)>> {
    let mut names = HashSet::new();
    let named = entries.iter().enumerate().map(|(index, entry)| {
        let table = entry.table()?;
        table.check_keys(keys)?;
        match property_name(table, index)? {
            name if names.insert(name.clone()) => Ok((name, table)),
            name => Err((table.get("name").unwrap_or(entry))
                .error(format!("an earlier property is named `{name}` too"))),
        }
    });
    named.collect()
}
