//! A run's folder. `result.json` is written after the files of each stage, so it says which stages are done.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use soundwood_agents::Teacher;
use soundwood_trees::Tree;
use soundwood_verifier::Picture;

use crate::error::{Fault, Occupant};
use crate::experiment::Stage;
use crate::files::{
    self, ALL_PICTURES, CERTIFICATES, CHECKPOINTS, EXPERIMENT, FIGURES, Lock, PICTURES, PLAIN_TREE,
    REPORT, RESULT, TEACHER, TREE,
};
use crate::results::RunResult;
use crate::{Error, Experiment, Source, VERSION};

/// Where a command's files go.
#[derive(Clone, Copy, Debug)]
pub enum Out<'a> {
    Nowhere,
    /// A new folder under `results/runs`.
    New,
    /// This folder, which may hold the run's earlier stages.
    At(&'a Path),
    /// The folder of a run of the same experiment, whose budgets may differ.
    Resume(&'a Path),
}

impl Out<'_> {
    /// The folder's path. A new one is made here, and named after `name`.
    pub(crate) fn path(self, name: &str) -> Result<Option<PathBuf>, Error> {
        let runs = match self {
            Self::Nowhere => return Ok(None),
            Self::At(path) | Self::Resume(path) => return Ok(Some(path.to_owned())),
            Self::New => Path::new("results").join("runs"),
        };
        std::fs::create_dir_all(&runs).map_err(files::unmade(&runs))?;
        for number in 1.. {
            let path = runs.join(format!("{}-{number}", files::slug(name)));
            match std::fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    return made
                        .map_err(files::unmade(&path.clone()))
                        .map(|()| Some(path));
                }
            }
        }
        unreachable!("some number is free")
    }
}

/// All that a run has brought so far.
#[derive(Clone, Debug)]
pub struct Run {
    pub experiment: Experiment,
    pub result: RunResult,
    pub teacher: Option<Teacher>,
    pub tree: Option<Tree>,
    /// For each verdict, unless the folder has a file for its sets.
    pub pictures: Vec<Picture>,
    pub folder: Option<PathBuf>,
}

impl Run {
    pub(crate) fn new(experiment: &Experiment) -> Self {
        Self {
            result: RunResult::new(experiment),
            teacher: experiment.teacher.clone(),
            tree: experiment.policy.clone(),
            experiment: experiment.clone(),
            pictures: Vec::new(),
            folder: None,
        }
    }

    /// The run that is saved in `folder`. It is refused if a verdict there is about other files than the folder's.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let mut run = Self::read(folder)?;
        run.check_current(folder)?;
        if (run.result.properties.iter()).any(|verdict| verdict.digest.is_none()) {
            run.pictures = run.read_pictures(&folder.join(ALL_PICTURES))?;
        }
        Ok(run)
    }

    /// What `folder` holds, with results that are not yet checked against its files.
    pub(crate) fn read(folder: &Path) -> Result<Self, Error> {
        let result = files::read_json(&files::inside(folder, RESULT)?)?;
        let mut run = Self {
            result,
            folder: Some(folder.to_owned()),
            ..Self::new(&Experiment::read(Source::saved(folder)?)?)
        };
        let experiment = &run.experiment;
        let is_trained = run.result.train.is_some() && folder.join(TEACHER).exists();
        if is_trained && run.teacher.is_none() {
            run.teacher = Some(files::read_teacher(folder, experiment.model.spec())?);
        }
        let is_given = run.tree.is_some() && folder.join(TREE).exists();
        if is_given || (run.result.distill.is_some() && run.tree.is_none()) {
            run.read_own_tree(folder)?;
        }
        Ok(run)
    }

    /// Takes the tree in `folder`, which must be the experiment's if that names one.
    pub(super) fn read_own_tree(&mut self, folder: &Path) -> Result<(), Error> {
        let own = self.experiment.read_tree(folder)?;
        match *self.tree.get_or_insert_with(|| own.clone()) == own {
            true => Ok(()),
            false => Err(Error::within(&folder.join(EXPERIMENT))(Fault::OtherTree)),
        }
    }

    /// The last stage that has left something in the folder.
    fn stage(&self) -> Option<Stage> {
        let began = self
            .folder
            .as_ref()
            .is_some_and(|folder| folder.join(CHECKPOINTS).exists());
        [
            (Stage::Verify, !self.result.properties.is_empty()),
            (Stage::Distill, self.result.distill.is_some()),
            (Stage::Train, self.result.train.is_some() || began),
            (Stage::Model, self.result.eval.is_some()),
        ]
        .into_iter()
        .find_map(|(stage, done)| done.then_some(stage))
    }

    /// Takes the folder that `out` names, with the stages that it holds. A command that begins with `first` must
    /// not find that stage there.
    pub(super) fn open(
        experiment: &Experiment,
        out: Out,
        first: Option<Stage>,
    ) -> Result<(Self, Option<Lock>), Error> {
        let mut run = Self::new(experiment);
        let Some(folder) = out.path(&experiment.name)? else {
            run.stamp();
            return Ok((run, None));
        };
        let refuse = |cause| files::taken(&folder, cause);
        let lock = Lock::sole(&folder)?;

        let is_run = folder.join(RESULT).exists() && folder.join(EXPERIMENT).exists();
        let saved = is_run.then(|| Self::read(&folder)).transpose()?;
        let written = saved.as_ref().map(Self::inputs).unwrap_or_default();
        match (saved.map(|saved| (saved.stage(), saved)), out) {
            (Some((_, saved)), Out::Resume(_)) => {
                run = saved
                    .resumed_by(experiment)
                    .ok_or_else(|| refuse(Occupant::OtherExperiment))?;
            }
            (Some((Some(done), saved)), _) if first.is_some_and(|first| done >= first) => {
                let is_open = |saved: &Self| {
                    let mut verdicts = saved.result.properties.iter();
                    !saved.result.pending.is_empty() || verdicts.any(|p| p.reason.is_some())
                };
                run = saved
                    .resumed_by(experiment)
                    .filter(is_open)
                    .ok_or_else(|| refuse(Occupant::Run))?;
            }
            (Some((Some(done), saved)), _) => {
                run = (saved.continued_by(experiment, done))
                    .ok_or_else(|| refuse(Occupant::OtherStages))?;
            }
            (Some((None, _)), _) => {}
            (None, _) => {
                let ours = [
                    EXPERIMENT,
                    TEACHER,
                    TREE,
                    PLAIN_TREE,
                    files::SAFE_TREE,
                    files::BEST_TREE,
                    RESULT,
                    files::TEACHER_PROOFS,
                    CERTIFICATES,
                    PICTURES,
                    ALL_PICTURES,
                    REPORT,
                    FIGURES,
                    CHECKPOINTS,
                ];
                // A start that a full disk cut short left some of these very files.
                let is_written = |&name: &&'static str| {
                    files::read_bytes(&folder.join(name))
                        .is_ok_and(|found| run.inputs().contains(&(name, found)))
                };
                files::check_free(&folder, ours.into_iter().filter(|name| !is_written(name)))?;
            }
        }
        run.folder = Some(folder);
        for (name, bytes) in run.inputs().iter().filter(|input| !written.contains(input)) {
            run.save(name, bytes)?;
        }
        run.result.version = Some(VERSION.to_owned());
        run.drop_stale()?;
        run.save_result()?;
        Ok((run, Some(lock)))
    }

    /// This run under `experiment`'s budgets, if that differs in nothing else.
    pub(crate) fn resumed_by(mut self, experiment: &Experiment) -> Option<Self> {
        self.adopted(experiment)
            .filter(|next| self.experiment.is_like(next))?;
        self.experiment.settings.verify = experiment.settings.verify.clone();
        if !experiment.matches.is_empty() {
            self.experiment.matches.clone_from(&experiment.matches);
        }
        Some(self)
    }

    /// `experiment`, with a given teacher or tree counted as this run's own. `None` if it is another.
    fn adopted(&self, experiment: &Experiment) -> Option<Experiment> {
        let bytes = |teacher: &Option<Teacher>| teacher.as_ref().map(Teacher::to_safetensors);
        let same_teacher =
            experiment.teacher.is_none() || bytes(&experiment.teacher) == bytes(&self.teacher);
        let same_tree = experiment.policy.is_none() || experiment.policy == self.tree;
        (same_teacher && same_tree).then(|| {
            experiment.given(
                self.experiment.policy.clone(),
                self.experiment.teacher.clone(),
            )
        })
    }

    /// This run, with `experiment`'s settings for the stages after `done`.
    fn continued_by(mut self, experiment: &Experiment, done: Stage) -> Option<Self> {
        let (mut next, own) = (self.adopted(experiment)?, &self.experiment);
        if next.basis(Stage::Model) != own.basis(Stage::Model)
            || ![0, own.seed].contains(&next.seed)
        {
            return None;
        }
        next.seed = own.seed;
        next.settings.train = own.settings.train.clone();
        next.settings.checkpoints = own.settings.checkpoints.clone();
        if done >= Stage::Distill {
            next.settings.distill = own.settings.distill.clone();
        }
        if done < Stage::Verify {
            self.experiment = next;
        }
        Some(self)
    }

    /// The files that say what the run is.
    fn inputs(&self) -> Vec<(&'static str, Vec<u8>)> {
        let given = match (&self.experiment.policy, &self.experiment.teacher) {
            (Some(tree), _) => Some((TREE, tree.to_json().into())),
            (None, teacher) => {
                (teacher.as_ref()).map(|teacher| (TEACHER, teacher.to_safetensors()))
            }
        };
        let experiment = (EXPERIMENT, self.experiment.to_toml().into());
        given.into_iter().chain([experiment]).collect()
    }

    pub(super) fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<(), Error> {
        self.folder
            .as_ref()
            .map_or(Ok(()), |folder| files::write(&folder.join(name), contents))
    }

    pub(super) fn save_result(&self) -> Result<(), Error> {
        self.save(RESULT, files::to_json(&self.result))
    }
}
