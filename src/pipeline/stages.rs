//! The stages themselves. Runs, checkpoints and sweeps are made of them.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use soundwood_agents::{
    self as agents, ActionValues, DistillSettings, Progress, Teacher, TrainSettings,
};
use soundwood_envs::World;
use soundwood_repair::{Outcomes, Practice};
use soundwood_trees::Tree;
use soundwood_verifier::{Budget, Options, Picture};

use super::certificates;
use crate::control::Phase;
use crate::results::{Advice, DistillResult, PropertyResult, Standing, TrainResult};
use crate::{Control, Error, Event, Experiment};

/// Steps between two reports of progress.
const REPORT_EVERY: u64 = 256;

/// A checkpoint has to keep up with training, so its statistics get this many times less work than those of a sweep's cell.
const CHECKPOINT_DIVISOR: u64 = 5;

/// Past a deadline, a proof still has this long.
const LEAST_TIME: Duration = Duration::from_millis(20);

/// Trains a teacher. `watch` sees every step, and may end the training there.
pub fn train(
    experiment: &Experiment,
    control: &Control,
    watch: impl FnMut(&Progress) -> Result<ControlFlow<()>, Error>,
) -> Result<(Teacher, TrainResult), Error> {
    let (world, settings) = (experiment.model.world()?, &experiment.settings.train);
    let practice = experiment.model.system().and_then(|model| {
        Practice::new(
            &model.system,
            model.properties.first(),
            &experiment.settings.practice,
        )
    });
    let world = practice.as_ref().map_or(world, |practice| practice);
    train_in(world, settings, experiment.seed, control, watch)
}

pub fn train_in(
    world: &dyn World,
    settings: &TrainSettings,
    seed: u64,
    control: &Control,
    mut watch: impl FnMut(&Progress) -> Result<ControlFlow<()>, Error>,
) -> Result<(Teacher, TrainResult), Error> {
    let start = Instant::now();
    control.begin("training", Some(settings.steps));
    let mut failure = Ok(());
    let trained = agents::train(&control.stopping(world), settings, seed, &mut |progress| {
        if progress.step.is_multiple_of(REPORT_EVERY) {
            control.tell(Event::Reached(progress.step));
        }
        control.flow(Phase::Training)?;
        watch(progress).unwrap_or_else(|error| {
            failure = Err(error);
            ControlFlow::Break(())
        })
    });
    let trained = failure
        .and(control.check())
        .and(trained.map_err(Error::from))?;
    let result = TrainResult {
        seconds: start.elapsed().as_secs_f64(),
        steps: trained.steps,
        gradient_steps: trained.gradient_steps,
        mean_return: trained.mean_return,
        curve: trained.curve,
    };
    Ok((trained.teacher, result))
}

/// A teacher's mean return on the episodes whose return is reported.
pub fn test(
    world: &dyn World,
    teacher: &dyn ActionValues,
    control: &Control,
) -> Result<f64, Error> {
    let mean = agents::test_return(&control.stopping(world), teacher);
    control.check()?;
    Ok(mean?)
}

/// Distils `teacher` by plain VIPER.
pub fn distill(
    experiment: &Experiment,
    teacher: &Teacher,
    control: &Control,
) -> Result<(Tree, DistillResult), Error> {
    let (world, settings) = (
        &*experiment.model.taught_world()?,
        &experiment.settings.distill,
    );
    let (tree, mut result) = distill_in(world, teacher, settings, experiment.seed, control)?;
    let given = experiment.teacher.as_ref().filter(|_| world.has_reward());
    result.teacher_return = given
        .map(|teacher| test(world, teacher, control))
        .transpose()?;
    Ok((tree, result))
}

pub fn distill_in(
    world: &dyn World,
    teacher: &dyn ActionValues,
    settings: &DistillSettings,
    seed: u64,
    control: &Control,
) -> Result<(Tree, DistillResult), Error> {
    let start = Instant::now();
    control.begin("distilling", Some(settings.rounds as u64));
    let distilled = agents::distill(
        &control.stopping(world),
        teacher,
        settings,
        seed,
        &mut |round| {
            control.tell(Event::Reached(round.student.round as u64));
            control.flow(Phase::Distilling)
        },
    );
    control.check()?;
    let distilled = distilled?;
    let figures = (distilled.mean_return, distilled.likeness);
    let result = DistillResult::new(
        &distilled.tree,
        figures,
        world,
        start.elapsed().as_secs_f64(),
    );
    Ok((distilled.tree, result))
}

pub fn options(experiment: &Experiment, budget: Budget, control: &Control) -> Options {
    Options {
        budget: Budget {
            interrupt: Some(control.interrupt.clone()),
            ..budget
        },
        method: experiment.settings.verify.method,
        ..Options::default()
    }
}

/// Decides the property at an index, of the tree or of the teacher if the settings say so, under `budget`.
/// The picture is empty unless `draw` is set. A system's certificates are saved in `folder`. `proofs` are those that repair
/// has made of the tree already, one for each property, or none.
#[expect(clippy::too_many_arguments, reason = "each caller gives other ones")]
pub fn prover<'a>(
    experiment: &'a Experiment,
    tree: Option<&'a Tree>,
    teacher: Option<&'a Teacher>,
    budget: Budget,
    draw: bool,
    folder: Option<&'a Path>,
    proofs: Outcomes,
    control: &'a Control,
) -> impl FnMut(usize) -> Result<(PropertyResult, Picture), Error> {
    let of_tree = |_: &_| !experiment.settings.verify.is_of_teacher();
    let mut proofs: Vec<_> = proofs.into_iter().filter(of_tree).map(Some).collect();
    let mut options = Options {
        draw,
        certify: folder.is_some(),
        ..options(experiment, budget, control)
    };
    let digests = experiment.digests(tree, teacher);
    let teacher = teacher.filter(|_| experiment.settings.verify.is_of_teacher());
    let mut judge = experiment.model.judge(tree, teacher);
    let timeout = options.budget.time;
    let is_final = options.budget.work.is_none();
    let is_distilled = tree.is_some() && experiment.policy.is_none() && teacher.is_none();
    let may_repair = is_final && is_distilled && experiment.settings.repair.repair == Some(false);
    let (names, matches) = (
        experiment.model.property_names(),
        experiment.matches_in_words(),
    );
    move |index| {
        teacher.map(Teacher::check_is_data).transpose()?;
        control.begin(&format!("verifying {}", names[index]), None);
        // The properties that are left share what is left of the deadline.
        let left = control
            .end_of(Phase::Proofs)
            .map(|end| end.saturating_duration_since(Instant::now()));
        let share = left.map(|left| (left / (names.len() - index) as u32).max(LEAST_TIME));
        options.budget.time = timeout.into_iter().chain(share).min();
        let proof = proofs.get_mut(index).and_then(Option::take);
        let network = experiment.network_of(teacher)?;
        let tree = network.as_ref().or(tree);
        let (mut result, mut evidence) = match (experiment.model.system(), proof) {
            (Some(model), Some(proof)) => {
                model.recall(&model.properties[index], tree, proof, &options.budget)
            }
            (Some(model), None) => model.verify(&model.properties[index], tree, &options),
            (None, _) => judge(index, &options)?,
        };
        if let Some(model) = experiment.model.system() {
            let property = &model.properties[index];
            let mut measuring = options.clone();
            if folder.is_none() {
                measuring.budget.work = (options.budget.work).map(|work| work / CHECKPOINT_DIVISOR);
            }
            model.measure(property, tree, &measuring, may_repair, &mut result);
            if options.draw && result.verdict == Standing::Proved {
                model.refine(property, tree, &options.budget, &mut evidence.picture);
            }
            if let Some(of) = experiment.settings.verify.largest {
                let bracket = model.largest(property, tree, of, &options);
                result.sentence += &format!(" {bracket}");
                result.largest = Some(bracket);
            }
            control.check()?;
            if let Some(folder) = folder {
                certificates::save(folder, &mut result, evidence.certificate.as_deref())?;
            }
        }
        let is_cut_short = options.budget.time != timeout;
        for advice in &mut result.advice {
            if is_cut_short && matches!(advice, Advice::MoreTime { .. }) {
                *advice = Advice::LaterDeadline;
            }
        }
        result
            .limits
            .iter_mut()
            .for_each(|limits| limits.method = options.method);
        control.check()?;
        result.sentence += &matches;
        result.conclude(digests.of(&result.name));
        Ok((result, evidence.picture))
    }
}

/// The verdicts under the small budget of a checkpoint or a sweep's cell.
pub fn verify_quickly(
    experiment: &Experiment,
    tree: Option<&Tree>,
    teacher: Option<&Teacher>,
    folder: Option<&Path>,
    proofs: Outcomes,
    control: &Control,
) -> Result<Vec<PropertyResult>, Error> {
    let budget = experiment.settings.verify.quick();
    let mut prove = prover(
        experiment, tree, teacher, budget, false, folder, proofs, control,
    );
    let all = 0..experiment.model.property_names().len();
    all.map(|index| Ok(prove(index)?.0)).collect()
}
