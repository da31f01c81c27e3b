//! `hybridize`: an ODE in two variables as a `.graph` file.

use soundwood_envs::{EnvError, Range};
use soundwood_planar::hybridize;

use super::Shell;
use super::arguments::Hybridize;
use crate::error::{Fault, Occupant, Place, Unknown};
use crate::model::Model;
use crate::{Error, Experiment, FORMAT, files};

impl Shell<'_> {
    pub(super) fn hybridize(&self, arguments: Hybridize) -> Result<(), Error> {
        let experiment = Experiment::read(self.common.source(&arguments.experiment)?)?;
        let system = match &experiment.model {
            Model::System(model) if model.system.flow.is_some() && model.reset.len() == 2 => model,
            _ => {
                return Err(Fault::NotPlanar.into());
            }
        };
        let (state, mut ranges) = (&system.system.state, system.reset.clone());
        for (name, range) in &arguments.frame {
            let at = state.iter().position(|known| known == name);
            ranges[at.ok_or_else(|| {
                Error::placed(
                    Place::Option("--box"),
                    Unknown::new("variable", name, state),
                )
            })?] = Some(*range);
        }
        let range = |at: usize| {
            let missing = || Error::from(Fault::NoRange(state[at].clone()));
            ranges[at]
                .filter(|range: &Range| !range.is_point())
                .ok_or_else(missing)
        };
        let graph =
            hybridize(&system.system, [range(0)?, range(1)?], arguments.cells).map_err(EnvError)?;

        let (terminal, cells) = (self.terminal, arguments.cells);
        let Some(out) = &self.common.out else {
            match self.common.json {
                true => terminal
                    .json(&serde_json::json!({"format": FORMAT, "cells": cells, "graph": graph})),
                false => terminal.write(&graph),
            }
            return Ok(());
        };
        let path = match out
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("graph"))
        {
            true => out.clone(),
            false => out.join(files::slug(&experiment.name) + ".graph"),
        };
        if !files::write_once(&path, graph)? {
            return Err(files::taken(&path, Occupant::File("file".to_owned())));
        }
        terminal.json(
            &serde_json::json!({"format": FORMAT, "cells": cells, "file": path.to_string_lossy()}),
        );
        terminal.say(format!(
            "{} by {} cells: {}",
            cells[0],
            cells[1],
            path.display()
        ));
        Ok(())
    }
}
