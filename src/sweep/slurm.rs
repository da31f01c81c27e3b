//! A sweep as a Slurm job array, in which each task runs one shard.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Shard, Sweep};
use crate::error::Fault;
use crate::{Error, files};

/// Slurm's default `MaxArraySize` allows no higher index.
const MAX_TASKS: usize = 1000;

/// The sweep's subfolder for the tasks' output.
const LOGS: &str = "slurm";

#[derive(Clone, Debug)]
pub struct Slurm {
    /// The `soundwood` command, at a path that the compute nodes have too.
    pub program: PathBuf,
    /// The size of the array. Left out, there is a task for each teacher.
    pub tasks: Option<usize>,
    /// Further options of `sbatch`, such as `--time=10`.
    pub options: Vec<String>,
}

impl Sweep {
    /// Submits the shards that have not finished. Returns the job's id, or `None` if there are none.
    pub fn submit(&self, slurm: &Slurm) -> Result<Option<String>, Error> {
        let teachers: HashSet<_> = self.teachers.iter().flatten().collect();
        let natural = if teachers.is_empty() {
            self.grid.cells()
        } else {
            teachers.len()
        };
        let count = slurm
            .tasks
            .unwrap_or(natural.min(MAX_TASKS))
            .clamp(1, self.grid.cells());
        let mut open = Vec::new();
        for index in 1..=count {
            if !self.unfinished(Shard { index, count })?.is_empty() {
                open.push(index.to_string());
            }
        }
        if open.is_empty() {
            return Ok(None);
        }

        let folder = std::path::absolute(&self.folder).map_err(Error::at(&self.folder))?;
        let script = folder.join(LOGS).join(format!("shard-of-{count}.sh"));
        let text = format!(
            "#!/bin/sh\nexec {} sweep --resume {} --shard \"$SLURM_ARRAY_TASK_ID/{count}\" --threads \"${{SLURM_CPUS_PER_TASK:-1}}\"\n",
            quoted(&slurm.program)?,
            quoted(&folder)?
        );
        files::write(&script, text)?;
        let output = Command::new("sbatch")
            .args(["--parsable", "--job-name=soundwood", "--chdir"])
            .arg(&folder)
            .arg(format!("--output={LOGS}/%A_%a.log"))
            .arg(format!("--array={}", open.join(",")))
            .args(&slurm.options)
            .arg(script)
            .output()
            .map_err(|error| Error::from(Fault::NoSlurm(error)))?;
        match output.status.success() {
            true => Ok(Some(
                String::from_utf8_lossy(&output.stdout).trim().to_owned(),
            )),
            false => Err(Error::from(Fault::JobFailed {
                status: output.status,
                logs: self.folder.join(LOGS),
                said: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            })),
        }
    }
}

fn quoted(path: &Path) -> Result<String, Error> {
    let quoted = path.to_str().and_then(|text| shlex::try_quote(text).ok());
    Ok(quoted
        .ok_or_else(|| Error::within(path)(Fault::UnquotablePath))?
        .into_owned())
}
