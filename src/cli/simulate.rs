//! `simulate`.

use std::path::Path;

use soundwood_envs::{Decimal, Time};

use super::Shell;
use super::arguments::{Simulate, TimeKind};
use super::rows::Printer;
use crate::error::{Fault, Place, Unknown};
use crate::files::{self, RESULT};
use crate::model::{Instant, Model, Start};
use crate::results::{PropertyResult, RunResult, Standing, Values};
use crate::{Error, Run};

impl Shell<'_> {
    pub(super) fn simulate(&self, arguments: Simulate) -> Result<(), Error> {
        let run = Run::new(&self.controlled(arguments.what)?);
        let seed = run.experiment.seed;
        let from = arguments.from.as_deref().unwrap_or_default();
        let is_list = from.is_empty() || (from.contains('=') && !Path::new(from).exists());
        let saved = || refuted(from.as_ref(), arguments.property.as_deref());
        match &run.experiment.model {
            Model::System(model) => {
                run.check_learnt()?;
                let mut start = match is_list {
                    true => Start::at(values(from)?, seed),
                    false => saved().and_then(|saved| {
                        Ok(Start::of(
                            saved.failing_run().ok_or_else(another_model)?,
                            saved.time,
                        ))
                    })?,
                };
                start.end = arguments.steps.map(|steps| (steps, 0.0)).or(start.end);
                start.time = arguments.time.map_or(start.time, |time| match time {
                    TimeKind::Continuous => Time::Continuous,
                    TimeKind::Stepped => Time::Stepped,
                });
                let mut printer = Printer::new(self, Instant::header(&model.system));
                model.follow(run.policy(), &start, |instant| {
                    printer.push(instant.row(&model.system)) && self.control.check().is_ok()
                })?;
                self.control.check()?;
                printer.finish();
            }
            Model::Markov(model) if is_list => {
                run.check_learnt()?;
                let start = values(from)?.into_iter().collect();
                self.print_rows(
                    model
                        .simulate(run.policy(), &start, seed, arguments.steps)?
                        .into_iter(),
                );
            }
            Model::Temporal(_) | Model::Planar(_) if is_list => {
                return Err(Fault::NoSimulator.into());
            }
            _ => {
                let rows = saved()?.counterexample.and_then(|run| run.rows());
                self.print_rows(rows.ok_or_else(another_model)?.into_iter());
            }
        }
        Ok(())
    }

    /// The first row is the header.
    fn print_rows(&self, mut rows: impl Iterator<Item = Vec<String>>) {
        let mut printer = Printer::new(self, rows.next().unwrap_or_default());
        rows.for_each(|row| _ = printer.push(row));
        printer.finish();
    }
}

/// Reads `x=0.1,y=0`, or `x = 0.1 and y = 0` as a verdict prints it.
fn values(list: &str) -> Result<Values, Error> {
    let mut values = Values::new();
    for item in (list.split([',', ';']))
        .flat_map(|part| part.split(" and "))
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let fault = |cause: &dyn std::fmt::Display| {
            Error::placed(
                Place::Option("--from"),
                Fault::BadStart {
                    item: item.to_owned(),
                    cause: cause.to_string(),
                },
            )
        };
        let (name, value) = item
            .split_once('=')
            .ok_or_else(|| fault(&"expected `name=number`; a decimal is written with a point"))?;
        let value = match value.trim().to_lowercase().parse::<bool>() {
            Ok(truth) => Decimal::from(i32::from(truth)),
            Err(_) => value.trim().parse().map_err(|error| fault(&error))?,
        };
        if values
            .insert(name.trim().to_owned(), value.nearest())
            .is_some()
        {
            return Err(fault(&"this variable is given twice"));
        }
    }
    Ok(values)
}

fn another_model() -> Error {
    Error::placed(Place::Option("--from"), Fault::OtherCounterexample)
}

/// A refuted property of a saved result: the one called `name`, or else the first.
fn refuted(path: &Path, name: Option<&str>) -> Result<PropertyResult, Error> {
    let file = if path.is_dir() {
        &files::inside(path, RESULT)?
    } else {
        path
    };
    let result: RunResult = files::read_json(file)?;
    let refuted = result
        .properties
        .iter()
        .filter(|p| p.standing() == Standing::Refuted);
    let found = refuted
        .clone()
        .find(|property| name.is_none_or(|name| name == property.name));
    found.cloned().ok_or_else(|| {
        Error::within(file)(match name {
            Some(name) => Unknown::new("refuted property", name, refuted.map(|p| &p.name)).into(),
            None => Fault::NothingRefuted,
        })
    })
}
