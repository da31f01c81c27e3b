//! The stage in which the properties improve a distilled tree, and its files.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use soundwood_agents::{DistillSettings, Distiller, Teacher};
use soundwood_envs::World;
use soundwood_repair::{Audited, Ending, Outcomes, Task};
use soundwood_trees::Tree;
use soundwood_verifier::{Options, Verdict};

use super::stages;
use crate::control::Phase;
use crate::experiment::KEEP_RETURN;
use crate::files::{self, BEST_TREE, PLAIN_TREE, SAFE_TREE};
use crate::results::{DistillResult, PlainTree, RepairResult, TrainResult};
use crate::{Control, Error, Event, Experiment};

/// A teacher that is trained anew for `distill.repair_steps`, if this one has not learned and that one earns more.
pub fn retrain(
    experiment: &Experiment,
    teacher: &Teacher,
    trained: &TrainResult,
    control: &Control,
) -> Result<Option<(Teacher, TrainResult)>, Error> {
    let (settings, mut longer) = (&experiment.settings, experiment.clone());
    let has_properties =
        (experiment.model.system()).is_some_and(|model| !model.properties.is_empty());
    let steps = settings
        .repair
        .repair_steps
        .filter(|&steps| has_properties && steps > trained.steps);
    let Some(steps) = steps else {
        return Ok(None);
    };
    let has_learned =
        soundwood_repair::has_learned(&control.stopping(experiment.model.world()?), teacher);
    control.check()?;
    if has_learned? {
        return Ok(None);
    }
    longer.settings.train.steps = steps;
    let (teacher, mut result) = stages::train(&longer, control, |_| Ok(ControlFlow::Continue(())))?;
    result.seconds += trained.seconds;
    Ok((result.mean_return > trained.mean_return).then_some((teacher, result)))
}

/// Repairs VIPER's tree with at most about `work`, if the experiment has a system with properties and does not forbid it.
/// Unless it asks for repair, a plain tree that is proved and useful stays as it is. Also gives the tree's proofs, made with
/// `options`, if it has them.
pub fn repair(
    experiment: &Experiment,
    teacher: &Teacher,
    (plain, plain_result): (Tree, DistillResult),
    options: &Options,
    work: u64,
    folder: Option<&Path>,
    control: &Control,
) -> Result<(Tree, DistillResult, Outcomes), Error> {
    let (start, settings) = (Instant::now(), &experiment.settings);
    let model = (experiment.model.system()).filter(|model| !model.properties.is_empty());
    let Some(model) = model.filter(|_| settings.repair.repair != Some(false)) else {
        return Ok((plain, plain_result, Vec::new()));
    };
    let path = |name: &str| folder.map(|folder| folder.join(name));
    let save = |name: &str, tree: &Tree| {
        path(name).map_or(Ok(()), |path| files::write(&path, tree.to_json()))
    };
    let remove = |name: &str| _ = path(name).map(std::fs::remove_file);
    let earlier = path(BEST_TREE).filter(|path| path.exists());
    let earlier = earlier
        .map(|path| {
            (files::read_any_tree(&path)?.for_spec(&model.system.spec))
                .map_err(Error::within(&path))
        })
        .transpose()?;
    save(PLAIN_TREE, &plain)?;

    let work = work.min(settings.repair.repair_work);
    control.begin("repairing", Some(work));
    let saved = Mutex::new(Ok(()));
    let observer = |work: u64, best: Option<&Audited>| {
        control.tell(Event::Reached(work));
        if let Some(best) = best {
            control.tell(Event::Improved(best));
            *saved.lock().expect("no holder panics") = save(BEST_TREE, &best.tree);
        }
    };
    let taught = experiment.model.taught_world()?;
    let world = control.stopping(&*taught);
    let usual = if world.has_reward() { KEEP_RETURN } else { 0.0 };
    let repaired = soundwood_repair::repair(Task {
        system: &model.system,
        world: &world,
        properties: &model.properties,
        rare_failures: (model.builtin.as_ref().map(|builtin| &builtin.1))
            .zip(settings.repair.failure_rate),
        teacher,
        plain: &plain,
        earlier: earlier.as_ref(),
        settings: &DistillSettings {
            depth: settings
                .repair
                .repair_depth
                .unwrap_or(settings.distill.depth),
            ..settings.distill.clone()
        },
        keep_return: settings.repair.keep_return.unwrap_or(usual),
        shrinks: settings.repair.repair.is_some(),
        seed: experiment.seed,
        work,
        usual_proof: settings.verify.quick_work,
        deadline: control.end_of(Phase::Repair),
        options,
        observer: &observer,
    });
    control.check()?;
    let repaired = repaired?;
    saved.into_inner().expect("no holder panics")?;
    if repaired.ending != Ending::Deadline {
        remove(BEST_TREE);
    }
    match &repaired.safe {
        Some((safe, _)) => save(SAFE_TREE, safe)?,
        None => remove(SAFE_TREE),
    }
    let is_proved =
        (repaired.plain.iter()).all(|(outcome, _)| matches!(outcome.verdict, Verdict::Proved(_)));
    let is_useful = plain_result.mean_return >= repaired.returns.floor;
    if settings.repair.repair.is_none() && repaired.tree == plain && is_proved && is_useful {
        remove(PLAIN_TREE);
        return Ok((plain, plain_result, repaired.proofs));
    }

    let digests = experiment.digests(Some(&plain), None);
    let named = |(property, outcome)| {
        let (mut verdict, _) = model.recall(property, Some(&plain), outcome, &options.budget);
        verdict.conclude(digests.of(&verdict.name));
        verdict
    };
    let tree = repaired.tree;
    let tested = Distiller::new(&world, teacher, &settings.distill, experiment.seed)?.test(&tree);
    control.check()?;
    let (seconds, figures) = (start.elapsed().as_secs_f64(), tested?);
    let whole = DistillResult::new(&tree, figures, &world, plain_result.seconds + seconds);
    let result = DistillResult {
        teacher_return: plain_result.teacher_return,
        repair: Some(Box::new(RepairResult {
            seconds,
            work: repaired.work,
            proved: repaired.ending == Ending::Proved,
            ending: Some(repaired.ending),
            returns: world.has_reward().then_some(repaired.returns),
            safe_return: repaired.safe.map(|safe| safe.1),
            plain: PlainTree {
                distill: plain_result,
                properties: model
                    .properties
                    .iter()
                    .zip(repaired.plain)
                    .map(named)
                    .collect(),
            },
        })),
        ..whole
    };
    Ok((tree, result, repaired.proofs))
}
