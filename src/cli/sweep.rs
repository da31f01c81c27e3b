//! `sweep`.

use std::path::Path;

use super::{Shell, arguments, quoted};

use crate::error::Fault;
use crate::sweep::{Grid, Shard, Slurm, Sweep, SweepResult, merge, summary};
use crate::words::counted;
use crate::{Error, Out, Source};

impl Shell<'_> {
    pub(super) fn sweep(&self, arguments: arguments::Sweep) -> Result<(), Error> {
        let Self {
            common,
            terminal,
            control,
            script,
        } = *self;
        let sweep = match (&arguments.what.resume, &arguments.what.experiment) {
            (Some(_), _) if common.sets().next().is_some() => {
                return Err(Fault::SweepChanged.into());
            }
            (Some(folder), _) => Sweep::resume(folder, control)?,
            (None, _) if arguments.shard.is_some() && common.out.is_none() => {
                return Err(Fault::ShardWithoutFolder.into());
            }
            (None, place) => {
                let source = common.source(&place.clone().unwrap_or_default())?;
                let experiment = self.taught(Source {
                    teacher: arguments.teacher,
                    ..source
                })?;
                let axes = arguments
                    .seeds
                    .into_iter()
                    .chain(arguments.vary)
                    .chain(arguments.depths);
                Sweep::open(
                    &experiment,
                    Grid::new(axes.collect())?,
                    common.out_or(Out::New),
                    control,
                )?
            }
        };
        let folder = &sweep.folder;
        if !arguments.slurm {
            return self.show_sweep(
                &sweep.run(arguments.shard.unwrap_or(Shard::WHOLE), control)?,
                folder,
            );
        }

        let options = [
            arguments
                .partition
                .map(|name| format!("--partition={name}")),
            arguments.time.map(|limit| format!("--time={limit}")),
            common
                .threads
                .map(|threads| format!("--cpus-per-task={threads}")),
            arguments.wait.then(|| "--wait".to_owned()),
        ];
        let slurm = Slurm {
            program: script
                .map_or_else(std::env::current_exe, std::path::absolute)
                .map_err(Error::at("soundwood".as_ref()))?,
            tasks: arguments.tasks,
            options: options
                .into_iter()
                .flatten()
                .chain(arguments.sbatch)
                .collect(),
        };
        control.begin("waiting for Slurm", None);
        match sweep.submit(&slurm)? {
            Some(job) if !arguments.wait => {
                terminal.say(format!(
                    "Submitted job {job}. `soundwood report {}` shows what has finished.",
                    quoted(folder)
                ));
                terminal.json(&serde_json::json!({"format": crate::FORMAT, "job": job, "folder": folder.to_string_lossy()}));
                Ok(())
            }
            _ => {
                let result = merge(folder, control)?;
                self.show_sweep(&result, folder)?;
                match result.missing.is_empty() {
                    true => Ok(()),
                    false => Err(Fault::TasksLeft.into()),
                }
            }
        }
    }

    pub(super) fn show_sweep(&self, result: &SweepResult, folder: &Path) -> Result<(), Error> {
        let terminal = self.terminal;
        terminal.json(result);
        terminal.table(&result.rows(true));
        if result.summary.len() < result.cells.len() {
            terminal.say(format!("\n{}", summary::LEGEND));
            terminal.table(&summary::for_people(&result.summary));
        }
        if !result.missing.is_empty() {
            let count = counted(result.missing.len() as u64, "cell");
            terminal.say(format!(
                "\n{count} not finished:\n  {}",
                result.missing.join("\n  ")
            ));
        }
        self.point_to(Some(folder));
        terminal.say(result.summary());
        if let Some(best) = result.best() {
            best.tree(folder)?
                .iter()
                .for_each(|tree| terminal.tree(tree));
            if result.smallest().is_none() {
                terminal.say(format!("The verdicts of {}:", best.name));
                best.properties
                    .iter()
                    .for_each(|verdict| terminal.verdict(verdict));
            }
        }
        Ok(())
    }
}
