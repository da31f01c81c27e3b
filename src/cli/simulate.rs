//! `simulate`.

use std::path::Path;

use soundwood_envs::{Decimal, Time, unknown_name};

use super::Shell;
use super::arguments::{Simulate, TimeKind};
use crate::files::{self, RESULT};
use crate::model::{Model, Start};
use crate::results::{RunResult, Values};
use crate::{Error, FORMAT, Run};

impl Shell<'_> {
    pub(super) fn simulate(&self, arguments: Simulate) -> Result<(), Error> {
        let run = Run::new(&self.controlled(arguments.what)?);
        run.check_learnt()?;
        let seed = run.experiment.seed;
        let mut start = match &arguments.from {
            None => Start::at(Values::new(), seed),
            Some(list) if list.contains('=') && !Path::new(list).exists() => {
                Start::at(values(list)?, seed)
            }
            Some(path) => counterexample(path.as_ref(), arguments.property.as_deref())?,
        };
        start.end = arguments.steps.map(|steps| (steps, 0.0)).or(start.end);
        start.time = arguments.time.map_or(start.time, |time| match time {
            TimeKind::Continuous => Time::Continuous,
            TimeKind::Stepped => Time::Stepped,
        });
        let Model::System(model) = &run.experiment.model;
        let trajectory = model.simulate(run.policy(), &start)?;
        let mut rows = trajectory.rows(&model.system);
        if !self.common.json {
            self.terminal.write(&files::to_csv(rows));
            return Ok(());
        }
        let field = |text: String| match text.parse::<serde_json::Number>() {
            Ok(number) => serde_json::Value::Number(number),
            Err(_) => Some(text).filter(|text| !text.is_empty()).into(),
        };
        let columns = rows.next();
        let rows: Vec<Vec<_>> = rows
            .map(|row| row.into_iter().map(field).collect())
            .collect();
        self.terminal
            .json(&serde_json::json!({"format": FORMAT, "columns": columns, "rows": rows}));
        Ok(())
    }
}

/// Reads `x=0.1,y=0`.
fn values(list: &str) -> Result<Values, Error> {
    let mut values = Values::new();
    for item in list
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let fault =
            |cause: &dyn std::fmt::Display| Error::Invalid(format!("--from: `{item}`: {cause}"));
        let (name, value) = item
            .split_once('=')
            .ok_or_else(|| fault(&"expected `name=number`"))?;
        let value: Decimal = value.trim().parse().map_err(|error| fault(&error))?;
        if values
            .insert(name.trim().to_owned(), value.nearest())
            .is_some()
        {
            return Err(fault(&"this variable is given twice"));
        }
    }
    Ok(values)
}

/// The counterexample in a saved result: that of the property `name`, or else the first.
fn counterexample(path: &Path, name: Option<&str>) -> Result<Start, Error> {
    let file = if path.is_dir() {
        &path.join(RESULT)
    } else {
        path
    };
    let result: RunResult = files::read_json(file)?;
    let refuted = result
        .properties
        .iter()
        .filter_map(|p| Some((p, p.counterexample()?)));
    let found = refuted
        .clone()
        .find(|(property, _)| name.is_none_or(|name| name == property.name));
    let (property, run) = found.ok_or_else(|| {
        Error::within(file)(match name {
            Some(name) => unknown_name("refuted property", name, refuted.map(|(p, _)| &p.name)),
            None => "no property here is refuted, so there is no counterexample".to_owned(),
        })
    })?;
    Ok(Start::of(run, property.time))
}
