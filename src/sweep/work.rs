//! Running a shard's cells, one on each thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexMap;
use soundwood_agents::Teacher;

use soundwood_verifier::Options;

use super::{Shard, Sweep, SweepResult, TEACHERS, merge};
use crate::files::{self, EXPERIMENT, Lock, RESULT, TEACHER, TREE};
use crate::pipeline::repair::repair;
use crate::pipeline::{checkpoints, stages};
use crate::results::RunResult;
use crate::{Control, Error, Event, Experiment, on_threads};

/// A cell's repair may take this many times the work of one of its verdicts.
const REPAIR_WORK: u64 = 10;

#[derive(Clone, Copy)]
enum Job {
    /// Trains the teacher of this cell.
    Teacher(usize),
    Cell(usize),
}

impl Sweep {
    /// Runs what is left of `shard`, and merges all that the folder then holds.
    pub fn run(&self, shard: Shard, control: &Control) -> Result<SweepResult, Error> {
        control.tell(Event::Folder(&self.folder));
        let cells = self.unfinished(shard)?;
        // Teachers come first, so that no thread waits for one while there are others to train.
        let teachers: IndexMap<usize, Job> = cells
            .iter()
            .filter_map(|&cell| Some((self.teachers[cell]?, Job::Teacher(cell))))
            .collect();
        let jobs: Vec<Job> = teachers
            .into_values()
            .chain(cells.into_iter().map(Job::Cell))
            .collect();
        control.begin("sweeping", Some(jobs.len() as u64));

        let threads = rayon::current_num_threads();
        let workers = threads.min(jobs.len());
        let (queue, done) = (Mutex::new(jobs.into_iter()), AtomicU64::new(0));
        let next = || queue.lock().expect("no holder panics").next();
        let work = || {
            let quiet = control.quiet();
            while let Some(job) = next() {
                match job {
                    Job::Teacher(cell) => {
                        _ = self.teacher(cell, &self.experiment(cell)?, &quiet)?
                    }
                    Job::Cell(cell) => self.cell(cell, &quiet)?,
                }
                control.tell(Event::Reached(done.fetch_add(1, Ordering::Relaxed) + 1));
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers)
                .map(|_| scope.spawn(|| on_threads(threads / workers, work)))
                .collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a job's panic is caught"))
        })?;
        control.begin("drawing the report", None);
        merge(&self.folder, control)
    }

    /// A cell's teacher, with its training's result or failure. Whoever first needs it trains it.
    fn teacher(
        &self,
        cell: usize,
        experiment: &Experiment,
        control: &Control,
    ) -> Result<(Option<Teacher>, RunResult), Error> {
        let mut result = RunResult::new(experiment);
        let Some(number) = self.teachers[cell] else {
            return Ok((experiment.teacher.clone(), result));
        };
        let folder = self.folder.join(TEACHERS).join(number.to_string());
        if !folder.join(RESULT).exists() {
            let _lock = Lock::wait(&folder, control)?;
            if !folder.join(RESULT).exists() {
                result.error = failure_of(|| {
                    let (teacher, trained, _) = checkpoints::train(experiment, None, control)?;
                    result.train = Some(trained);
                    files::write(&folder.join(TEACHER), teacher.to_safetensors())
                })?;
                files::write(&folder.join(RESULT), files::to_json(&result))?;
            }
        }
        let result: RunResult = files::read_json(&folder.join(RESULT))?;
        let teacher = result
            .error
            .is_none()
            .then(|| files::read_teacher(&folder, experiment.model.spec()));
        Ok((teacher.transpose()?, result))
    }

    fn cell(&self, cell: usize, control: &Control) -> Result<(), Error> {
        control.check()?;
        let (experiment, folder) = (self.experiment(cell)?, self.cell_folder(cell));
        let (teacher, mut result) = self.teacher(cell, &experiment, control)?;
        let is_needed = experiment.teacher.is_some() || experiment.settings.verify.is_of_teacher();
        let own_teacher = teacher.as_ref().filter(|_| is_needed);
        if let Some(teacher) = own_teacher {
            files::write(&folder.join(TEACHER), teacher.to_safetensors())?;
        }
        if result.error.is_none() {
            result.error = failure_of(|| {
                let (mut tree, mut proofs) = (experiment.policy.clone(), Vec::new());
                let save = |name: &str, text| files::write(&folder.join(name), text);
                if let Some(given) = &tree {
                    save(TREE, given.to_json())?;
                } else if let Some(teacher) = &teacher {
                    let work = experiment
                        .settings
                        .verify
                        .quick_work
                        .saturating_mul(REPAIR_WORK);
                    let plain = stages::distill(&experiment, teacher, control)?;
                    let options = Options {
                        certify: true,
                        ..stages::options(&experiment, experiment.settings.verify.quick(), control)
                    };
                    let (distilled, record);
                    (distilled, record, proofs) = repair(
                        &experiment,
                        teacher,
                        plain,
                        &options,
                        work,
                        Some(&folder),
                        control,
                    )?;
                    save(TREE, distilled.to_json())?;
                    (tree, result.distill) = (Some(distilled), Some(record));
                }
                result.digest = Some(experiment.digest(tree.as_ref(), own_teacher));
                result.properties = stages::verify_quickly(
                    &experiment,
                    tree.as_ref(),
                    teacher.as_ref(),
                    Some(&folder),
                    proofs,
                    control,
                )?;
                Ok(())
            })?;
        }
        files::write(&folder.join(EXPERIMENT), experiment.to_toml())?;
        files::write(&folder.join(RESULT), files::to_json(&result))
    }
}

/// Why `work` failed, if it did. An interrupt or a fault of the disk is not the cell's, and ends the sweep.
fn failure_of(work: impl FnOnce() -> Result<(), Error>) -> Result<Option<String>, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => Ok(None),
        Ok(Err(error @ (Error::Interrupted | Error::File { .. }))) => Err(error),
        Ok(Err(error)) => Ok(Some(error.to_string())),
        Err(_) => Ok(Some(
            "an internal error, which is a bug in soundwood".to_owned(),
        )),
    }
}
