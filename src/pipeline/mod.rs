//! The commands that take an experiment through its stages: teacher, tree, verdicts, report.
//!
//! A stage whose product is already there, be it given or found in the folder, is passed over.

mod certificates;
pub(crate) mod checkpoints;
mod comparison;
mod folder;
mod foreign;
mod pictures;
pub(crate) mod repair;
pub(crate) mod stages;
mod verdicts;

use std::path::Path;

use soundwood_envs::Policy;
use soundwood_repair::{Ending, Outcomes};
use soundwood_verifier::Options;

pub use certificates::check;
pub use folder::{Out, Run};
pub use foreign::{Foreign, Learnt};

use crate::error::{Fault, Occupant, Place};
use crate::experiment::{Stage, Subject};
use crate::files::{self, RESULT, TEACHER, TREE};
use crate::results::{Currency, LargestResult, NamedBracket, Obstacle, Ranges};
use crate::{Control, Error, Event, Experiment, FORMAT, VERSION, report};

/// Trains, distils and verifies.
pub fn run(experiment: &Experiment, out: Out, control: &Control) -> Result<Run, Error> {
    let is_alone =
        matches!(out, Out::Resume(folder) if Run::read(folder).is_ok_and(|run| run.stands_alone()));
    if experiment.model.needs_policy() && experiment.policy.is_none() && !is_alone {
        experiment.check_learnable()?;
    } else {
        check_properties(experiment)?;
    }
    session(experiment, out, Some(Stage::Model), control, |run| {
        let repair = run
            .result
            .distill
            .as_ref()
            .and_then(|distill| distill.repair.as_ref());
        if repair.is_some_and(|repair| repair.ending == Some(Ending::Deadline))
            && run.teacher.is_some()
            && !run.result.outdated
        {
            run.tree = None;
        }
        let proofs = (!is_alone).then(|| run.learn(true, control)).transpose()?;
        run.verify(proofs.unwrap_or_default(), control)?;
        run.compare(run.teacher.clone(), control)
    })
}

/// Trains a teacher, even where the experiment names a policy.
pub fn train(experiment: &Experiment, out: Out, control: &Control) -> Result<Run, Error> {
    experiment.model.world()?;
    let experiment = experiment.given(None, None);
    session(&experiment, out, Some(Stage::Model), control, |run| {
        run.train(control)
    })
}

/// Distils the experiment's teacher, or the folder's, or else a new one.
pub fn distill(experiment: &Experiment, out: Out, control: &Control) -> Result<Run, Error> {
    experiment.check_learnable()?;
    let experiment = experiment.given(None, experiment.teacher.clone());
    session(&experiment, out, Some(Stage::Distill), control, |run| {
        run.distill(false, control).map(drop)
    })
}

/// Verifies the experiment's policy, or the folder's. With neither, a PRISM model is checked by itself.
pub fn verify(experiment: &Experiment, out: Out, control: &Control) -> Result<Run, Error> {
    check_properties(experiment)?;
    let may_stand_alone =
        experiment.model.takes_any_policy() && experiment.settings.verify.subject.is_none();
    if !may_stand_alone {
        check_policy(experiment, out)?;
    }
    session(experiment, out, Some(Stage::Verify), control, |run| {
        if !(may_stand_alone && run.policy().is_none()) {
            run.check_learnt()?;
            run.learn(false, control)?;
        }
        run.verify(Vec::new(), control)?;
        run.compare(run.teacher.clone(), control)
    })
}

/// Verifies the run in `saved`, and each teacher that it kept, against `experiment`'s properties.
/// With `saved` as the output, what that folder lacks is added to it.
pub fn verify_saved(
    experiment: &Experiment,
    saved: &Path,
    out: Out,
    control: &Control,
) -> Result<Run, Error> {
    check_properties(experiment)?;
    let earlier = Run::read(saved)?;
    let out = match out {
        Out::At(path) if path.canonicalize().ok() == saved.canonicalize().ok() => Out::Resume(path),
        out => out,
    };
    if earlier.stands_alone() {
        return verify(experiment, out, control);
    }
    earlier.check_learnt()?;
    let spec = experiment.model.spec();
    let mut given = experiment.clone();
    given.matches = earlier.experiment.matches;
    let figures_of = earlier.tree.clone();
    let tree = earlier
        .tree
        .filter(|_| !experiment.settings.verify.is_of_teacher());
    let is_needed = tree.is_none() || experiment.settings.verify.subject == Some(Subject::Both);
    let teacher = earlier.teacher.filter(|_| is_needed);
    let teacher = teacher.map(|teacher| teacher.for_spec(spec)).transpose()?;
    match tree {
        Some(tree) => given.policy = Some(tree.for_spec(spec).map_err(Error::within(saved))?),
        None => given.teacher.clone_from(&teacher),
    }
    session(&given, out, Some(Stage::Model), control, |run| {
        run.result.train = earlier.result.train;
        run.result.distill = earlier.result.distill;
        if !matches!(out, Out::Resume(_)) {
            // The run may take only the teacher along, so the figures are judged by what the earlier one had.
            let now = experiment.digest(figures_of.as_ref(), run.teacher.as_ref());
            run.result.outdated =
                earlier.result.outdated || now.judge(earlier.result.digest.as_ref()).is_stale();
            run.result.outdated &= run.result.train.is_some() || run.result.distill.is_some();
            run.drop_stale()?;
        }
        run.result.checkpoints =
            checkpoints::judge_saved(experiment, saved, run.folder.as_deref(), control)?;
        let proofs = run.learn(false, control)?;
        run.verify(proofs, control)?;
        run.compare(teacher, control)
    })
}

/// Samples `episodes` of the experiment's policy or teacher, or the folder's.
pub fn evaluate(
    experiment: &Experiment,
    episodes: u64,
    out: Out,
    control: &Control,
) -> Result<Run, Error> {
    check_policy(experiment, out)?;
    session(experiment, out, None, control, |run| {
        run.check_learnt()?;
        if let (None, Some(teacher)) = (&run.tree, &run.teacher) {
            teacher.check_is_data()?;
        }
        if let (Some(_), Some(folder)) = (&run.result.eval, &run.folder) {
            return Err(files::taken(folder, Occupant::Evaluation));
        }
        let result =
            run.experiment
                .model
                .evaluate(run.policy(), episodes, run.experiment.seed, control)?;
        run.result.eval = Some(result);
        Ok(())
    })
}

/// For each property of the experiment's system and policy, how far the ranges `of` one kind can grow.
pub fn largest(
    experiment: &Experiment,
    of: Ranges,
    control: &Control,
) -> Result<LargestResult, Error> {
    check_properties(experiment)?;
    let model = experiment.model.system().ok_or(Fault::LargestOfNoSystem)?;
    let teacher = experiment
        .teacher
        .as_ref()
        .filter(|_| experiment.policy.is_none());
    let network = teacher
        .map(crate::experiment::as_policy)
        .transpose()
        .map_err(Fault::from)?;
    let tree = experiment.policy.as_ref().or(network.as_ref());
    if experiment.model.needs_policy() && tree.is_none() {
        return Err(Fault::NoPolicy.into());
    }
    let options = stages::options(experiment, experiment.settings.verify.full(), control);
    let mut properties = Vec::new();
    for property in &model.properties {
        control.begin(&format!("scaling {}", property.name), None);
        let bracket = model.largest(property, tree, of, &options);
        control.check()?;
        let (name, sentence) = (
            property.name.clone(),
            format!("{bracket}{}", experiment.matches_in_words()),
        );
        properties.push(NamedBracket {
            name,
            bracket,
            sentence,
        });
    }
    if properties
        .iter()
        .all(|p| p.bracket.stopped_by == Some(Obstacle::NoRanges))
    {
        return Err(Error::placed(
            Place::File(experiment.source.origin.clone().into()),
            Fault::NothingToScale(of),
        ));
    }
    Ok(LargestResult {
        format: FORMAT,
        version: VERSION,
        experiment: experiment.name.clone(),
        properties,
    })
}

/// Opens the folder, does `work`, and writes the result and the report.
fn session(
    experiment: &Experiment,
    out: Out,
    first: Option<Stage>,
    control: &Control,
    work: impl FnOnce(&mut Run) -> Result<(), Error>,
) -> Result<Run, Error> {
    let (mut run, _lock) = Run::open(experiment, out, first)?;
    if let Some(folder) = &run.folder {
        control.tell(Event::Folder(folder));
    }
    work(&mut run)?;
    if let Some(folder) = &run.folder
        && run.currency_of_checkpoints()? != Currency::Current
    {
        run.result.checkpoints =
            checkpoints::judge_saved(&run.experiment, folder, Some(folder), control)?;
    }
    run.save_result()?;
    if let Some(folder) = &run.folder {
        control.begin("drawing the report", None);
        report::write_run(&run, &report::Choices::default(), folder)?;
    }
    Ok(run)
}

fn check_properties(experiment: &Experiment) -> Result<(), Error> {
    match experiment.model.property_names().is_empty() {
        true => Err(Error::placed(
            Place::File(experiment.source.origin.clone().into()),
            Fault::NoProperty,
        )),
        false => Ok(()),
    }
}

/// Refuses a missing policy before a folder is made, unless the folder may hold one.
fn check_policy(experiment: &Experiment, out: Out) -> Result<(), Error> {
    match out {
        Out::At(folder) | Out::Resume(folder) if folder.join(RESULT).exists() => Ok(()),
        _ => Run::new(experiment).check_learnt(),
    }
}

impl Run {
    /// The tree, or the teacher where that is the subject or there is no tree.
    pub fn policy(&self) -> Option<&dyn Policy> {
        let is_hidden = self.teacher.is_some() && self.experiment.settings.verify.is_of_teacher();
        let tree = self
            .tree
            .as_ref()
            .filter(|_| !is_hidden)
            .map(|tree| tree as &dyn Policy);
        tree.or(self.teacher.as_ref().map(|teacher| teacher as &dyn Policy))
    }

    /// Refuses a run that has actions to choose, and nothing that chooses them.
    pub(crate) fn check_learnt(&self) -> Result<(), Error> {
        match self.experiment.model.needs_policy() && self.policy().is_none() {
            true => Err(Fault::NoPolicy.into()),
            false => Ok(()),
        }
    }

    /// Learns the policy that is to be verified, unless it is there.
    fn learn(&mut self, is_run: bool, control: &Control) -> Result<Outcomes, Error> {
        match self.experiment.settings.verify.is_of_teacher() {
            true => self.train(control).map(|()| Vec::new()),
            false => self.distill(is_run, control),
        }
    }

    fn train(&mut self, control: &Control) -> Result<(), Error> {
        if self.teacher.is_none() {
            let (teacher, result, checkpoints) =
                checkpoints::train(&self.experiment, self.folder.as_deref(), control)?;
            self.save(TEACHER, teacher.to_safetensors())?;
            (self.teacher, self.result.train, self.result.checkpoints) =
                (Some(teacher), Some(result), checkpoints);
            self.stamp();
            self.save_result()?;
        }
        self.result
            .train
            .iter()
            .for_each(|result| control.tell(Event::Trained(result)));
        Ok(())
    }

    /// Replaces a teacher of the run's own that has not learned, unless checkpoints tell of its training.
    fn retrain(&mut self, control: &Control) -> Result<(), Error> {
        if let (Some(teacher), Some(trained), None) =
            (&self.teacher, &self.result.train, &self.experiment.teacher)
            && self.result.checkpoints.is_empty()
            && let Some((teacher, result)) =
                repair::retrain(&self.experiment, teacher, trained, control)?
        {
            self.save(TEACHER, teacher.to_safetensors())?;
            control.tell(Event::Trained(&result));
            (self.teacher, self.result.train) = (Some(teacher), Some(result));
            self.stamp();
            self.save_result()?;
        }
        Ok(())
    }

    /// Only a whole run repairs without being asked to. Gives the proofs that repair has made of the tree, if any.
    fn distill(&mut self, is_run: bool, control: &Control) -> Result<Outcomes, Error> {
        let mut proofs = Vec::new();
        if self.tree.is_none() && self.experiment.model.needs_policy() {
            self.train(control)?;
            let repairs = self.experiment.settings.repair.repair.unwrap_or(is_run);
            if repairs {
                self.retrain(control)?;
            }
            let teacher = self.teacher.as_ref().expect("training leaves a teacher");
            let (experiment, folder) = (&self.experiment, self.folder.as_deref());
            let (mut tree, mut result) = stages::distill(experiment, teacher, control)?;
            if repairs {
                let options = Options {
                    draw: folder.is_some(),
                    certify: folder.is_some(),
                    ..stages::options(experiment, experiment.settings.verify.full(), control)
                };
                (tree, result, proofs) = repair::repair(
                    experiment,
                    teacher,
                    (tree, result),
                    &options,
                    u64::MAX,
                    folder,
                    control,
                )?;
            }
            self.save(TREE, tree.to_json())?;
            (self.tree, self.result.distill) = (Some(tree), Some(result));
            self.stamp();
            self.save_result()?;
        }
        let figures = self
            .result
            .distill
            .as_ref()
            .filter(|_| !self.result.outdated);
        (self.tree.iter()).for_each(|tree| control.tell(Event::Tree(tree, figures)));
        Ok(proofs)
    }
}
