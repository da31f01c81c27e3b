//! Where an experiment comes from, and what is changed in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::catalogue::{PACKAGED, Packaged};
use super::model_file::extension;
use super::plain_key;
use super::tables::same_name;
use crate::Error;
use crate::error::{Fault, Unknown};
use crate::files::{EXPERIMENT, TEACHER, TREE, check_whole, inside, is_teacher, read_text};

/// All that [`Experiment::read`](super::Experiment::read) needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// What messages call the text.
    pub origin: String,
    /// What results and folders are named after.
    pub name: String,
    /// An experiment file's TOML.
    pub text: String,
    /// Assignments such as `train.steps=20000`, applied in order.
    pub sets: Vec<String>,
    /// The texts of the model files that have been read, by the names that the experiment gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, String>,
    /// Whether it is a built-in that was asked for by its Gymnasium id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_gymnasium_id: bool,
    /// The folder that paths in the text start from.
    #[serde(skip)]
    pub folder: PathBuf,
    /// A tree, or failing that a teacher, in place of those that the text names.
    #[serde(skip)]
    pub policy: Option<PathBuf>,
    #[serde(skip)]
    pub teacher: Option<PathBuf>,
    /// The file of `VecNormalize.save`, for a teacher from Stable-Baselines3.
    #[serde(skip)]
    pub normalize: Option<PathBuf>,
}

impl Source {
    /// An experiment file, a run's folder, the name of a built-in experiment, or an SMV or PRISM model.
    pub fn find(place: &Path) -> Result<Self, Error> {
        let typed = place.to_string_lossy();
        if let Some(saved) = Self::saved_run(place) {
            return Self::saved(saved);
        }
        if let Some(packaged) = Packaged::find(&typed).filter(|_| !place.is_file()) {
            return Ok(Self {
                models: packaged.models(),
                by_gymnasium_id: !same_name(packaged.name, &typed),
                ..Self::text(packaged.name, packaged.text)
            });
        }
        if place.is_dir() {
            return Self::saved(place);
        }
        if !place.exists() && place.extension().is_none() {
            let hint = Unknown::new("experiment", &typed, PACKAGED.iter().map(|p| p.name));
            return Err(Error::from(Fault::NoSuchExperiment(hint)));
        }
        check_whole(place)?;
        let mend = match extension(place).as_str() {
            "smv" | "prism" | "nm" | "pm" => {
                let text = format!("[env]\nfile = {}\n", toml::Value::from(&*typed));
                let name = place.file_stem().unwrap_or_default().to_string_lossy();
                return Ok(Self::text(&name, &text));
            }
            "json" | "csv" | "tsv" => Some("give a tree or a table as `--policy`"),
            "zip" | "safetensors" => Some("give a network as `--teacher`"),
            "props" | "pctl" | "prctl" => Some("give a PRISM model, and this as `--properties`"),
            "graph" => Some("write one that has this model as `[env] file`, and a `[[property]]`"),
            _ => None,
        };
        if let Some(mend) = mend {
            return Err(Error::within(place)(Fault::NoExperiment { mend }));
        }
        Self::file(place, place)
    }

    /// `place`, if it is the folder of a run. A built-in's name is one only when written as a path, like `./acrobot`.
    pub fn saved_run(place: &Path) -> Option<&Path> {
        let is_name = Packaged::find(&place.to_string_lossy()).is_some();
        (!is_name && place.join(EXPERIMENT).is_file()).then_some(place)
    }

    /// A file of the run at `place`, if that is a run's folder and has it.
    fn saved_file(place: &Path, name: &str) -> Option<PathBuf> {
        Some(Self::saved_run(place)?.join(name)).filter(|path| path.exists())
    }

    /// The source with the tree or the teacher that is to act in it: `policy`, or that of the run at `place`.
    pub fn acted_by(mut self, place: &Path, policy: Option<PathBuf>) -> Self {
        let is_given = self.is_given();
        let saved = |name| Self::saved_file(place, name).filter(|_| !is_given);
        match policy.or_else(|| saved(TREE)).or_else(|| saved(TEACHER)) {
            Some(path) if is_teacher(&path) => (self.policy, self.teacher) = (None, Some(path)),
            path => self.policy = path,
        }
        self
    }

    /// The source with the teacher of the run at `place`, unless it is given one.
    pub fn taught_by(mut self, place: &Path) -> Self {
        if !self.is_given() {
            self.teacher = Self::saved_file(place, TEACHER);
        }
        self
    }

    /// Whether an option or an assignment names the policy or the teacher, so that a run's own is not meant.
    pub fn is_given(&self) -> bool {
        self.policy.is_some()
            || self.teacher.is_some()
            || self.sets.iter().any(|set| names_a_file(set))
    }

    /// The experiment of the run in `folder`.
    pub fn saved(folder: &Path) -> Result<Self, Error> {
        Self::file(&inside(folder, EXPERIMENT)?, folder)
    }

    pub fn text(name: &str, text: &str) -> Self {
        Self {
            origin: name.to_owned(),
            name: name.to_owned(),
            text: text.to_owned(),
            ..Self::default()
        }
    }

    fn file(path: &Path, namesake: &Path) -> Result<Self, Error> {
        let name = namesake
            .file_stem()
            .unwrap_or("run".as_ref())
            .to_string_lossy();
        Ok(Self {
            origin: path.display().to_string(),
            folder: path.parent().unwrap_or(path).to_owned(),
            ..Self::text(&name, &read_text(path)?)
        })
    }

    /// The same source with further assignments.
    pub fn with(&self, sets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut source = self.clone();
        source.sets.extend(sets.into_iter().map(Into::into));
        source
    }
}

/// The parts of the key that an assignment is to.
pub(super) fn assigned_key(set: &str) -> impl Iterator<Item = String> {
    plain_key(set.split_once('=').map_or(set, |(key, _)| key))
}

/// Whether an assignment is to `policy` or `teacher`.
pub(crate) fn names_a_file(set: &str) -> bool {
    assigned_key(set)
        .next()
        .is_some_and(|key| key == "policy" || key == "teacher")
}
