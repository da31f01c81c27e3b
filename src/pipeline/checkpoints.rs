//! Verifying teachers while training goes on.
//!
//! Training hands over copies of its network and never waits, so it is the same with or without checkpoints.
//! They are judged under a budget of work, so no verdict depends on the threads' timing. With `until`, they are
//! judged in order, and whatever training did after the first proved one is thrown away.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Instant;

use rayon::prelude::*;
use soundwood_agents::{CurvePoint, Teacher};
use soundwood_trees::Tree;

use super::stages;
use crate::error::Fault;
use crate::files::{self, CHECKPOINTS, RESULT, TEACHER, TREE};
use crate::results::{Checkpoint, Currency, Digest, Limits, Standing, TrainResult};
use crate::{Control, Error, Event, Experiment, FORMAT, on_threads};

/// Training as it stood at one step.
struct Snapshot {
    step: u64,
    gradient_steps: u64,
    teacher: Teacher,
}

struct Judge<'a> {
    experiment: &'a Experiment,
    /// The run's folder.
    folder: Option<&'a Path>,
    control: &'a Control<'a>,
}

/// Trains a teacher, with the checkpoints that the experiment asks for.
pub fn train(
    experiment: &Experiment,
    folder: Option<&Path>,
    control: &Control,
) -> Result<(Teacher, TrainResult, Vec<Checkpoint>), Error> {
    let start = Instant::now();
    let settings = &experiment.settings.checkpoints;
    let judge = Judge {
        experiment,
        folder,
        control,
    };
    let (sender, receiver) = mpsc::channel();
    let (receiver, judged) = (Mutex::new(receiver), Mutex::new(Vec::new()));
    let stop = AtomicBool::new(false);

    // Judges what arrives. Returns the snapshot that ends the training, if one does.
    let work = || loop {
        let next = receiver.lock().expect("no holder panics").recv();
        let Ok(snapshot @ Snapshot { step, .. }) = next else {
            return Ok(None);
        };
        let checkpoint = judge.judge(step, &snapshot.teacher)?;
        let proved = Standing::of(&checkpoint.properties) == Some(Standing::Proved);
        judged.lock().expect("no holder panics").push(checkpoint);
        if proved && settings.until.is_some() {
            return Ok(Some(snapshot));
        }
    };

    let mut curve: Vec<CurvePoint> = Vec::new();
    let helpers = rayon::current_num_threads().saturating_sub(1).max(1);
    let (trained, chosen) = std::thread::scope(|scope| {
        let worker = settings.verify_every.map(|_| {
            scope.spawn(|| {
                let chosen = on_threads(helpers, work);
                stop.store(true, Ordering::Relaxed);
                chosen
            })
        });
        let trained = stages::train(experiment, control, |progress| {
            let step = progress.step;
            let due = |every: Option<u64>| every.is_some_and(|every| step.is_multiple_of(every));
            if due(settings.verify_every) {
                curve.extend(&progress.curve[curve.len()..]);
                let (teacher, gradient_steps) = (progress.teacher()?, progress.gradient_steps);
                _ = sender.send(Snapshot {
                    step,
                    gradient_steps,
                    teacher,
                });
            } else if due(settings.save_every) {
                judge.save(step, TEACHER, progress.teacher()?.to_safetensors())?;
            }
            Ok(match stop.load(Ordering::Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })
        });
        drop(sender);
        let Some(worker) = worker else {
            return (trained, Ok(None));
        };
        control.begin("verifying checkpoints", None);
        let helped = match trained.is_ok() && settings.until.is_none() {
            true => work(),
            false => Ok(None),
        };
        let chosen = worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (trained, helped.and(chosen))
    });

    let (teacher, result) = match chosen? {
        None => trained?,
        Some(Snapshot {
            step,
            gradient_steps,
            teacher,
        }) => {
            curve.retain(|point| point.step <= step);
            let result = TrainResult {
                mean_return: stages::test(experiment.model.world()?, &teacher, control)?,
                seconds: start.elapsed().as_secs_f64(),
                steps: step,
                gradient_steps,
                curve,
            };
            (teacher, result)
        }
    };
    let mut judged = judged.into_inner().expect("no holder panics");
    judged.sort_by_key(|checkpoint| checkpoint.step);
    Ok((teacher, result, judged))
}

/// Judges the teachers that the run in `saved` kept, and writes what comes of them into `folder`.
pub fn judge_saved(
    experiment: &Experiment,
    saved: &Path,
    folder: Option<&Path>,
    control: &Control,
) -> Result<Vec<Checkpoint>, Error> {
    let entries = std::fs::read_dir(saved.join(CHECKPOINTS))
        .into_iter()
        .flatten()
        .flatten();
    let mut steps: Vec<u64> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    steps.retain(|&step| place(saved, step).join(TEACHER).exists());
    steps.sort_unstable();
    control.begin("verifying checkpoints", None);
    let judge = Judge {
        experiment,
        folder,
        control,
    };
    let one = |&step: &u64| {
        judge.judge(
            step,
            &files::read_teacher(&place(saved, step), experiment.model.spec())?,
        )
    };
    steps.par_iter().map(one).collect()
}

fn place(folder: &Path, step: u64) -> PathBuf {
    folder.join(CHECKPOINTS).join(step.to_string())
}

/// How a checkpoint of the run in `folder` stands to `experiment`, and to its own files where they are still there.
pub fn currency(
    experiment: &Experiment,
    folder: &Path,
    saved: &Checkpoint,
) -> Result<Currency, Error> {
    let place = place(folder, saved.step);
    let tree = (place.join(TREE).exists()).then(|| files::read_any_tree(&place.join(TREE)));
    let teacher = (place.join(TEACHER).exists())
        .then(|| files::read_teacher(&place, experiment.model.spec()));
    let (tree, teacher) = (tree.transpose()?, teacher.transpose()?);
    let of_verdicts =
        (experiment.digests(tree.as_ref(), teacher.as_ref())).worst(&saved.properties);
    let of_teacher = (experiment.digest(None, teacher.as_ref())).judge(saved.digest.as_ref());
    Ok(match of_verdicts.max(of_teacher) {
        Currency::OtherPolicy if tree.is_none() || teacher.is_none() => Currency::Current,
        worst => worst,
    })
}

impl Judge<'_> {
    /// Distils and verifies the teacher of `step`, as far as the folder does not hold that already.
    fn judge(&self, step: u64, teacher: &Teacher) -> Result<Checkpoint, Error> {
        let (experiment, quiet) = (self.experiment, self.control.quiet());
        quiet.check()?;
        let digest = experiment.digest(None, Some(teacher));
        let (tree, mut checkpoint) = match self.saved(step, &digest)? {
            Some(saved) => saved,
            None => {
                self.save(step, TEACHER, teacher.to_safetensors())?;
                let mut light = experiment.clone();
                light.settings.distill = light.settings.of_checkpoint();
                let (tree, distill) = stages::distill(&light, teacher, &quiet)?;
                self.save(step, TREE, tree.to_json())?;
                let checkpoint = Checkpoint {
                    format: FORMAT,
                    step,
                    digest: None,
                    distill,
                    properties: Vec::new(),
                };
                (tree, checkpoint)
            }
        };
        let currency =
            (experiment.digests(Some(&tree), Some(teacher))).worst(&checkpoint.properties);
        if let (Currency::OtherPolicy, Some(folder)) = (currency, self.folder) {
            return Err(Error::within(&place(folder, step).join(TREE))(
                Fault::EditedCheckpoint,
            ));
        }
        let limits = Limits::from(&experiment.settings.verify.quick());
        let mut verdicts = checkpoint.properties.iter();
        let is_settled = currency == Currency::Current
            && verdicts.len() == experiment.model.property_names().len()
            && verdicts.all(|verdict| verdict.limits.is_none_or(|met| met == limits));
        if !is_settled || checkpoint.digest.as_ref() != Some(&digest) {
            checkpoint.digest = Some(digest);
            checkpoint.properties = stages::verify_quickly(
                experiment,
                Some(&tree),
                Some(teacher),
                None,
                Vec::new(),
                &quiet,
            )?;
            self.save(step, RESULT, files::to_json(&checkpoint))?;
        }
        self.control.tell(Event::Checkpoint(&checkpoint));
        Ok(checkpoint)
    }

    /// The tree and the result of `step`, if the folder has them for the model and the teacher of `digest`.
    fn saved(&self, step: u64, digest: &Digest) -> Result<Option<(Tree, Checkpoint)>, Error> {
        let is_whole = |place: &PathBuf| place.join(RESULT).exists() && place.join(TREE).exists();
        let Some(place) = self
            .folder
            .map(|folder| place(folder, step))
            .filter(is_whole)
        else {
            return Ok(None);
        };
        let saved: Checkpoint = files::read_json(&place.join(RESULT))?;
        if digest.judge(saved.digest.as_ref()).is_stale() {
            return Ok(None);
        }
        let tree = files::read_any_tree(&place)?.for_spec(self.experiment.model.spec());
        Ok(Some((tree.map_err(Error::within(&place))?, saved)))
    }

    fn save(&self, step: u64, name: &str, contents: impl AsRef<[u8]>) -> Result<(), Error> {
        self.folder.map_or(Ok(()), |folder| {
            files::write(&place(folder, step).join(name), contents)
        })
    }
}
