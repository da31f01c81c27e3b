//! A grid of experiments in one folder, which is all that shards and resumed sweeps share.
//!
//! `grid.json` says what the sweep is. `teachers/N` holds each teacher, and `cells/NAME` each cell, laid out as a
//! run. In both, `result.json` is written last, and marks the folder as finished.

mod estimate;
mod grid;
mod slurm;
pub(crate) mod summary;
mod table;
mod work;

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use soundwood_agents::Teacher;

pub use crate::files::MANIFEST;
pub use estimate::Estimate;
pub use grid::{Axis, DEPTH, Grid, SEED, Shard};
pub use slurm::Slurm;
pub use summary::Setting;
pub use table::{Cell, SweepResult};

use crate::error::{Fault, Occupant};
use crate::experiment::Subject;
use crate::experiment::{Stage, names_a_file};
use crate::files::{self, EXPERIMENT, FIGURES, Lock, REPORT, RESULT, TEACHER, TREE};
use crate::{Control, Error, Experiment, FORMAT, Out, Run, Source, VERSION, report};

pub(crate) const CELLS: &str = "cells";
const TEACHERS: &str = "teachers";
const CSV: &str = "sweep.csv";
const SUMMARY_CSV: &str = "summary.csv";
const SUMMARY_TEX: &str = "summary.tex";
const JSON: &str = "sweep.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The release that began the sweep. Another might learn other trees.
    release: String,
    name: String,
    /// The depth limit, where no axis sets it.
    depth: usize,
    grid: Grid,
    /// The experiment with every setting resolved, which is what two sweeps must agree on.
    resolved: String,
    source: Source,
}

impl Manifest {
    /// The source, with the copies in `folder` of the tree or the teacher that it was given.
    fn source_in(&self, folder: &Path) -> Source {
        let copy = |name| Some(folder.join(name)).filter(|path| path.exists());
        let mut source = Source {
            policy: copy(TREE),
            teacher: copy(TEACHER),
            ..self.source.clone()
        };
        if source.policy.is_some() || source.teacher.is_some() {
            source.sets.retain(|set| !names_a_file(set));
        }
        // A flow that was resolved without `substeps` means what `format = 1` says of it.
        if self.resolved.contains("\nflow = ") && !self.resolved.contains("\nsubsteps = ") {
            source.sets.push("format=1".to_owned());
        }
        source
    }
}

/// A sweep whose folder is ready.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub folder: PathBuf,
    grid: Grid,
    source: Source,
    /// For each cell, the number of its teacher, if one is trained for it.
    teachers: Vec<Option<usize>>,
    /// A teacher that its source cannot name.
    function: Option<Teacher>,
}

impl Sweep {
    /// Checks every cell's settings, and takes a new folder or one that the same sweep began.
    pub fn open(
        experiment: &Experiment,
        grid: Grid,
        out: Out,
        control: &Control,
    ) -> Result<Self, Error> {
        let learns = experiment.policy.is_none() && experiment.model.needs_policy();
        let unused = |key: &str| {
            key.starts_with("distill.") && !learns
                || key.starts_with("train.") && !(learns && experiment.teacher.is_none())
        };
        if let Some(Axis { key, .. }) = grid.axes().iter().find(|axis| unused(&axis.key)) {
            return Err(Error::from(Fault::VariedInVain(key.clone())));
        }
        let mut sweep = Self {
            folder: PathBuf::new(),
            source: experiment.source.clone(),
            teachers: Vec::new(),
            function: (experiment.teacher.clone())
                .filter(|teacher| teacher.check_is_data().is_err()),
            grid,
        };
        let mut bases = IndexSet::new();
        for cell in 0..sweep.grid.cells() {
            control.check()?;
            let experiment = sweep.experiment(cell)?;
            if learns {
                experiment.check_learnable()?;
            }
            let trains = learns && experiment.teacher.is_none();
            sweep
                .teachers
                .push(trains.then(|| bases.insert_full(experiment.basis(Stage::Train)).0));
        }
        let folder = out.path(&format!("{}-sweep", experiment.name))?;
        sweep.folder = folder.ok_or_else(|| Error::from(Fault::SweepWithoutFolder))?;
        sweep.claim(experiment, control)?;
        Ok(sweep)
    }

    /// The sweep that `folder` holds.
    pub fn resume(folder: &Path, control: &Control) -> Result<Self, Error> {
        let manifest: Manifest = files::read_json(&files::inside(folder, MANIFEST)?)?;
        Self::open(
            &Experiment::read(manifest.source_in(folder))?,
            manifest.grid,
            Out::At(folder),
            control,
        )
    }

    fn claim(&self, experiment: &Experiment, control: &Control) -> Result<(), Error> {
        let folder = &self.folder;
        let _lock = Lock::wait(folder, control)?;
        let refuse = |cause| Err(files::taken(folder, cause));
        let mut plain = experiment.clone();
        plain.settings = plain.settings.without_auto_repair();
        let ours = Manifest {
            format: FORMAT,
            release: VERSION.to_owned(),
            name: experiment.name.clone(),
            depth: experiment.settings.distill.depth,
            grid: self.grid.clone(),
            resolved: plain.to_toml(),
            source: self.source.clone(),
        };
        let path = folder.join(MANIFEST);
        let names = [
            EXPERIMENT,
            RESULT,
            TREE,
            TEACHER,
            REPORT,
            FIGURES,
            CSV,
            SUMMARY_CSV,
            SUMMARY_TEX,
            JSON,
            CELLS,
            TEACHERS,
        ];
        if !path.exists() {
            files::check_free(folder, names)?;
        }
        files::write_once(&path, files::to_json(&ours))?;
        let theirs: Manifest = files::read_json(&path)?;
        if theirs.release != ours.release {
            return refuse(Occupant::OtherRelease(theirs.release));
        }
        let same = theirs.grid == ours.grid
            && theirs.resolved == ours.resolved
            && match (&experiment.policy, &experiment.teacher) {
                (Some(tree), _) => files::write_once(&folder.join(TREE), tree.to_json())?,
                (None, Some(teacher)) => {
                    files::write_once(&folder.join(TEACHER), teacher.to_safetensors())?
                }
                (None, None) => true,
            };
        match same {
            true => Ok(()),
            false => refuse(Occupant::OtherSweep),
        }
    }

    fn experiment(&self, cell: usize) -> Result<Experiment, Error> {
        let source = self.source.with(self.grid.sets(cell));
        let mut experiment = match &self.function {
            Some(function) => {
                let own = Experiment::read_without_files(source)?.0;
                own.given(None, Some(function.for_spec(own.model.spec())?))
            }
            None => Experiment::read(source)?,
        };
        if experiment.settings.verify.subject == Some(Subject::Both) {
            return Err(Fault::SweepOfBoth.into());
        }
        experiment.settings = experiment.settings.without_auto_repair();
        let checkpoints = &mut experiment.settings.checkpoints;
        // Checkpoints matter to a cell only where they choose its teacher.
        checkpoints.save_every = None;
        checkpoints.verify_every = checkpoints.until.and(checkpoints.verify_every);
        Ok(experiment)
    }

    fn cell_folder(&self, cell: usize) -> PathBuf {
        self.folder.join(CELLS).join(self.grid.name(cell))
    }

    /// The cells of `shard` that have not finished.
    fn unfinished(&self, shard: Shard) -> Result<Vec<usize>, Error> {
        let mut cells = Vec::new();
        for cell in shard.cells(&self.grid) {
            let folder = self.cell_folder(cell);
            if !folder.join(RESULT).exists() {
                cells.push(cell);
            } else if Run::load(&folder)?
                .resumed_by(&self.experiment(cell)?)
                .is_none()
            {
                return Err(files::taken(&folder, Occupant::OtherCell));
            }
        }
        Ok(cells)
    }
}

/// Gathers the cells that have finished, and writes the table and the report.
pub fn merge(folder: &Path, control: &Control) -> Result<SweepResult, Error> {
    let manifest = files::read_json(&folder.join(MANIFEST))?;
    // Without the lock, a shard that read early could write last.
    let _lock = Lock::wait(folder, control)?;
    let result = SweepResult::gather(folder, &manifest)?;
    files::write(&folder.join(JSON), files::to_json(&result))?;
    files::write(&folder.join(CSV), files::to_csv(result.rows(false)))?;
    files::write(
        &folder.join(SUMMARY_CSV),
        files::to_csv(summary::for_programs(&result.summary)),
    )?;
    files::write(&folder.join(SUMMARY_TEX), summary::latex(&result.summary))?;
    report::write_sweep(&result, folder)?;
    Ok(result)
}
