//! Reads the tables that describe a PRISM model and its properties.

use std::collections::HashSet;
use std::sync::Arc;

use soundwood_envs::{Decimal, SourceError, Text};
use soundwood_markov::prism::{Episodes, Listed, PrismWorld, Program, PropertyFile};
use soundwood_markov::{PRECISION, Remap, View};

use super::model_file::ModelFile;
use super::tables::{MAX_STEPS, named, named_properties};
use super::value::{Entry, Read, Table, Value};
use crate::model::{MarkovModel, MarkovProperty, Unsupported, names};

/// A permissive policy is asked about no more values than this in one state.
const MAX_LUMPED: u64 = 100_000;

/// The `[env]` table, given the model and the file of properties that it names.
pub fn env(table: &Table, file: &ModelFile, listed: Option<&ModelFile>) -> Read<MarkovModel> {
    table.check_keys(&[
        "file",
        "text",
        "properties",
        "properties_text",
        "constants",
        "reward",
        "minimize",
        "terminate",
        "max_steps",
        "reward_threshold",
    ])?;
    let constants = named(table, "constants", Entry::text)?;
    let mut own = listed
        .map(|listed| PropertyFile::read(&listed.text).map_err(|error| listed.explain(&error)))
        .transpose()?;
    let mut of_model = Vec::new();
    for (name, value) in constants {
        let is_set = own
            .as_mut()
            .map(|own| own.set(&name.value, &value.value))
            .transpose();
        if is_set.map_err(|error| SourceError::new(&value.span, error.message))? != Some(true) {
            of_model.push((name.value, value.value));
        }
    }
    let mut program = Program::compile(&file.name.value, &file.text, &of_model)
        .map_err(|error| SourceError::new(&file.name.span, error.0))?;
    let properties = match listed.zip(own) {
        Some((listed, own)) => own
            .compile(&mut program)
            .and_then(of_file)
            .map_err(|error| listed.explain(&error))?,
        None => Vec::new(),
    };
    let episodes = Episodes {
        rewards: table
            .read("reward", |entry| program.rewards_named(&entry.name()?))?
            .or((!program.rewards.is_empty()).then_some(0)),
        minimize: table.read("minimize", Entry::flag)?.unwrap_or(false),
        terminate: table.read("terminate", |entry| program.condition(&entry.text()?))?,
        max_steps: table
            .read("max_steps", |entry| entry.count(1))?
            .unwrap_or(MAX_STEPS),
        reward_threshold: table
            .read("reward_threshold", Entry::decimal)?
            .map(Decimal::nearest),
    };
    Ok(MarkovModel {
        world: PrismWorld::new(Arc::new(program), episodes),
        properties,
        stands_alone: false,
    })
}

/// A file's properties. One with no name is called after its place there.
fn of_file(listed: Vec<Listed>) -> Read<Vec<Result<MarkovProperty, Unsupported>>> {
    let mut names = HashSet::new();
    let property = |(at, listed): (usize, Listed)| {
        let Text { value: name, span } = listed
            .name
            .unwrap_or_else(|| Text::alone(&format!("property-{}", at + 1)));
        if !names.insert(name.clone()) {
            return Err(SourceError::new(
                &span,
                format!("an earlier property is named `{name}` too"),
            ));
        }
        Ok(match listed.query {
            Ok(query) => Ok(MarkovProperty {
                name,
                query,
                view: View::default(),
                seen: Vec::new(),
                precision: PRECISION,
                map: None,
            }),
            Err(feature) => Err(Unsupported {
                name,
                formula: listed.text,
                feature: feature.to_owned(),
            }),
        })
    };
    listed.into_iter().enumerate().map(property).collect()
}

/// Puts the `[[property]]` tables before the properties of `model`'s file.
pub fn properties(entries: &[Entry], model: &mut MarkovModel) -> Read<()> {
    let (program, listed) = (&model.world.program, std::mem::take(&mut model.properties));
    let keys = ["name", "pctl", "permissive", "remap", "precision", "map"];
    for (name, table) in named_properties(entries, &keys)? {
        if names(&listed, |property| &property.name).contains(&name.as_str()) {
            let message = format!(
                "the file of properties has one named `{name}` too: give this another `name`"
            );
            return Err(SourceError::new(&table.span, message));
        }
        let precision = |entry: &Entry| match entry.positive()?.nearest() {
            precision @ ..1.0 => Ok(precision),
            _ => Err(entry.error("a precision is a share of the value, below 1")),
        };
        let map = |entry: &Entry| match entry.items() {
            [x, y] => Ok([
                variable(program, &x.name()?)?,
                variable(program, &y.name()?)?,
            ]),
            _ => Err(entry.error("expected two variables, such as `[\"x\", \"y\"]`")),
        };
        let (view, seen) = view(table, program)?;
        model.properties.push(Ok(MarkovProperty {
            name,
            query: program.query(&table.require("pctl")?.text()?)?,
            view,
            seen,
            precision: table.read("precision", precision)?.unwrap_or(PRECISION),
            map: table.read("map", map)?,
        }));
    }
    model.properties.extend(listed);
    Ok(())
}

fn variable(program: &Program, name: &Text) -> Read<usize> {
    program
        .variable(&name.value)
        .map_err(|message| SourceError::new(&name.span, message))
}

fn whole(entry: &Entry) -> Read<i32> {
    match entry.value {
        Value::Flag(flag) => Ok(flag.into()),
        _ => entry
            .decimal()?
            .whole()
            .ok_or_else(|| entry.error("expected a whole number")),
    }
}

/// `permissive` and `remap`, and the same in words.
fn view(table: &Table, program: &Program) -> Read<(View, Vec<String>)> {
    let (mut view, mut words, mut lumped) = (View::default(), Vec::new(), 1_u64);
    for (name, entry) in named(table, "permissive", |entry| Ok(entry.clone()))? {
        let (low, high) = match entry.items() {
            [low, high] if whole(low)? <= whole(high)? => (whole(low)?, whole(high)?),
            _ => return Err(entry.error("expected `[low, high]`, the lower first")),
        };
        lumped = lumped.saturating_mul(u64::from(high.abs_diff(low)) + 1);
        if lumped > MAX_LUMPED {
            return Err(entry.error(format!(
                "this lumps more than the limit of {MAX_LUMPED} values"
            )));
        }
        view.permissive
            .push((variable(program, &name)?, low..=high));
        words.push(format!(
            "cannot tell {} = {low} to {high} apart",
            name.value
        ));
    }
    for (name, entry) in named(table, "remap", |entry| Ok(entry.clone()))? {
        let at = variable(program, &name)?;
        let (low, high) = (program.variables[at].low, program.variables[at].high);
        let (remap, shown) = match &entry.value {
            Value::List(items) if low < 0 || items.len() <= high as usize => {
                let message = format!(
                    "`{}` runs from {low} to {high}: list what is seen for each value from 0 on, or write a formula such as \"min({0}, 4)\"",
                    name.value
                );
                return Err(entry.error(message));
            }
            Value::List(items) => {
                let list = items.iter().map(whole).collect::<Read<Vec<_>>>()?;
                (Remap::List(list.clone()), format!("{list:?}"))
            }
            _ => (
                Remap::Formula(program.integer(&entry.text()?)?),
                entry.text()?.value,
            ),
        };
        view.remap.push((at, remap));
        words.push(format!("sees {} as `{shown}`", name.value));
    }
    Ok((view, words))
}
