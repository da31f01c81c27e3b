//! An experiment: a model, the settings of each stage, and the properties to verify.

mod catalogue;
mod digest;
mod document;
mod learning;
mod markov;
mod model_file;
mod numbers;
mod planar;
mod policy;
mod saved;
mod settings;
mod source;
mod stepping;
mod tables;
mod temporal;
mod value;
mod write;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use soundwood_agents::{ActionValues, Teacher};
use soundwood_envs::{Builtin, SourceError, Text};
use soundwood_trees::{Match, Tree};

pub use catalogue::{PACKAGED, Packaged, STARTER};
pub(crate) use document::plain_key;
pub(crate) use policy::as_policy;
pub use settings::{
    CheckpointSettings, KEEP_RETURN, PracticeSettings, RepairSettings, Reward, Settings, Subject,
    Until, VerifySettings,
};
pub use source::Source;
pub(crate) use source::names_a_file;
pub(crate) use temporal::{read_machine, saved_policy};

use crate::model::Model;
use crate::{Error, FORMAT};
use document::Document;
use model_file::ModelFile;
use value::{Entry, Read, Table, Value};

const KEYS: [&str; 11] = [
    "format", "name", "seed", "policy", "teacher", "env", "system", "train", "distill", "verify",
    "property",
];

#[derive(Clone, Debug)]
pub struct Experiment {
    pub source: Source,
    pub name: String,
    pub seed: u64,
    pub model: Model,
    pub settings: Settings,
    /// A tree to use, in place of training and distilling.
    pub policy: Option<Tree>,
    /// A teacher to use, in place of training.
    pub teacher: Option<Teacher>,
    /// How the policy's features and actions were matched, where that was not by name.
    pub matches: Vec<Match>,
    /// The tables that describe the model and its properties, with their numbers as written.
    described: Table,
}

/// How far a run has got. Each stage depends on more of the experiment than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Model,
    Train,
    Distill,
    Verify,
}

impl Experiment {
    pub fn read(source: Source) -> Result<Self, Error> {
        let (mut experiment, [policy, teacher]) = Self::read_without_files(source)?;
        if let Some(statistics) = &experiment.source.normalize
            && ![&policy, &teacher]
                .into_iter()
                .flatten()
                .any(|path| crate::files::is_sb3(path))
        {
            return Err(Error::within(statistics)(
                crate::error::Fault::NothingToNormalize,
            ));
        }
        experiment.policy = policy.map(|path| experiment.read_tree(&path)).transpose()?;
        experiment.teacher = (teacher.map(|path| experiment.read_teacher(&path))).transpose()?;
        Ok(experiment)
    }

    /// The model alone. The policy and the teacher that the source names need not exist.
    pub fn read_model(source: Source) -> Result<Model, Error> {
        Ok(Self::read_without_files(source)?.0.model)
    }

    /// The experiment with no policy and no teacher, and the paths that it gives for them.
    pub fn read_without_files(mut source: Source) -> Result<(Self, [Option<PathBuf>; 2]), Error> {
        let mut document = Document::new(&source.origin, &source.text)?;
        lower_keys(&mut document.root, 2).map_err(|error| document.explain(&error))?;

        // A built-in's task depends on its constants, and `--set property.task.within=100` on the task.
        let on_property = |set: &&String| set.trim_start().to_lowercase().starts_with("property");
        for set in source.sets.iter().filter(|set| !on_property(set)) {
            document.set(set)?;
        }
        temporal::adopt_policy(&mut document.root, &mut source)?;
        let mut model = read_model(&mut document.root, &mut source)
            .map_err(|error| document.explain(&error))?;
        for set in source.sets.iter().filter(on_property) {
            document.set(set)?;
        }

        if is_gymnasiums(&document.root, &source) {
            let tables = document.root.get_mut("property").into_iter();
            (tables.flat_map(tables_in)).for_each(|table| table.fill("time", "stepped"));
        }

        let builtin = match &model {
            Model::System(model) => model.builtin.as_ref(),
            _ => None,
        };
        let name = builtin.map_or("", |(builtin, _)| builtin.name());
        let mut parse = |packaged: Option<Packaged>| {
            Ok::<_, Error>(
                packaged
                    .map(|p| document.parse(p.name, p.text))
                    .transpose()?
                    .unwrap_or_default(),
            )
        };
        let (defaults, for_repair) = (
            parse(Packaged::defaults(name))?,
            parse(Packaged::find(name))?,
        );
        let mut root = std::mem::take(&mut document.root);
        let read = || {
            let properties = root.get("property").map_or(&[][..], Entry::items);
            match &mut model {
                Model::System(model) => tables::properties(properties, model)?,
                Model::Markov(model) => markov::properties(properties, model)?,
                Model::Temporal(model) => temporal::properties(properties, model)?,
                Model::Planar(model) => planar::properties(properties, model)?,
            }
            if let Model::System(model) = &mut model {
                stepping::settle(&mut root, model, stepping::changes_system(&source.sets))?;
            }
            let root = &root;
            let defaults = Settings::for_spec(model.spec()).overlaid(&defaults)?;
            let mut settings = defaults.clone().overlaid(root)?;
            if settings.repair.repair == Some(true) {
                settings = defaults.overlaid(&for_repair)?.overlaid(root)?;
            }
            check_guidance(root, &settings, &model)?;
            if let Some(model) = model.system() {
                settings.let_repair_grow(root, &source.sets, model.builtin.is_none());
            }
            // With no reward of its own, a system's returns are those of the margin too.
            if let Model::System(model) = &mut model
                && !model.has_reward
                && settings.practice.reward == Reward::Margin
            {
                soundwood_repair::reward_by_margin(&mut model.system, &model.properties[0]);
                model.has_reward = true;
            }
            let mut files = policy::paths(root, &source)?;
            policy::settle_subject(root, &mut model, &mut files, &mut settings.verify.subject)?;
            let of_system = settings.verify.method.is_some() || settings.verify.largest.is_some();
            if let Some(verify) = root
                .get("verify")
                .filter(|_| of_system && model.system().is_none())
            {
                return Err(verify.error("only a system takes a `method` or `largest`"));
            }
            let experiment = Self {
                name: root
                    .read("name", Entry::name)?
                    .map_or(source.name.clone(), |name| name.value),
                seed: root.read("seed", |entry| entry.count(0))?.unwrap_or(0),
                settings,
                described: described(root, &model),
                model,
                policy: None,
                teacher: None,
                matches: Vec::new(),
                source,
            };
            Ok((experiment, files))
        };
        read().map_err(|error| document.explain(&error))
    }

    /// The same experiment with any code as its teacher, and no tree.
    pub fn taught_by(&self, code: Arc<dyn ActionValues + Send>) -> Result<Self, Error> {
        let teacher = Teacher::of_function(code, &*self.model.taught_world()?)?;
        Ok(self.given(None, Some(teacher)))
    }

    /// Refuses a model in which nothing can be learnt, from this experiment's teacher or from a new one.
    pub(crate) fn check_learnable(&self) -> Result<(), Error> {
        match self.teacher {
            Some(_) => self.model.taught_world().map(drop),
            None => self.model.world().map(drop),
        }
    }

    /// The same experiment with this tree and teacher given, and no others.
    pub fn given(&self, policy: Option<Tree>, teacher: Option<Teacher>) -> Self {
        Self {
            policy,
            teacher,
            ..self.clone()
        }
    }
}

/// Whether the environment is named by its Gymnasium id, so that claims are about Gymnasium's own step.
fn is_gymnasiums(root: &Table, source: &Source) -> bool {
    let name = || root.get("env")?.table().ok()?.get("name")?.name().ok();
    name().is_some_and(|name| {
        let id = tables::find_builtin(&name.value).and_then(Builtin::gymnasium_id);
        id.is_some_and(|id| source.by_gymnasium_id || tables::same_name(id, &name.value))
    })
}

/// Refuses settings that need a system's properties where there are none.
fn check_guidance(root: &Table, settings: &Settings, model: &Model) -> Read<()> {
    let (table, keys) = match model {
        Model::System(model) if !model.properties.is_empty() => return Ok(()),
        _ if settings.repair.repair == Some(true) => ("distill", "`repair` needs"),
        _ if settings.is_guided(Stage::Train) => {
            ("train", "`reward = \"margin\"` and `wide_starts` need")
        }
        _ => return Ok(()),
    };
    let span = root.get(table).map_or(&root.span, |entry| &entry.span);
    Err(SourceError::new(
        span,
        format!("{keys} a built-in or a `[system]`, with a `[[property]]`"),
    ))
}

/// Our own keys may come in any letter case. They lie in the first `levels` of tables, and users' names below.
fn lower_keys(table: &mut Table, levels: usize) -> Read<()> {
    let mut seen = HashSet::new();
    for (key, entry) in &mut table.entries {
        key.value = key.value.trim().to_lowercase();
        if !seen.insert(key.value.clone()) {
            return Err(SourceError::new(
                &key.span,
                format!("`{}` is given twice", key.value),
            ));
        }
        for table in tables_in(entry).filter(|_| levels > 1) {
            lower_keys(table, levels - 1)?;
        }
    }
    Ok(())
}

/// The table that `entry` is, or the tables that it lists.
fn tables_in(entry: &mut Entry) -> impl Iterator<Item = &mut Table> {
    let items = match entry {
        Entry {
            value: Value::List(items),
            ..
        } => &mut items[..],
        entry => std::slice::from_mut(entry),
    };
    items.iter_mut().filter_map(|item| match &mut item.value {
        Value::Table(table) => Some(table),
        _ => None,
    })
}

/// Reads the model, and lists its own properties in a document that has none.
fn read_model(root: &mut Table, source: &mut Source) -> Read<Model> {
    root.check_keys(&KEYS)?;
    if let Some(format) = root.get("format")
        && format.count(1)? > u64::from(FORMAT)
    {
        return Err(format.error("this format is newer than this release: upgrade soundwood"));
    }
    let mut file_under = |keys| {
        let env = root.get_mut("env").and_then(|env| tables_in(env).next());
        env.map_or(Ok(None), |env| ModelFile::read(env, keys, source))
    };
    let (file, listed) = (
        file_under(["file", "text"])?,
        file_under(["properties", "properties_text"])?,
    );
    match (root.get("env"), root.get("system")) {
        (Some(_), Some(system)) => Err(system.error("give `[env]` or `[system]`, not both")),
        (None, Some(system)) => tables::system(system.table()?).map(Model::System),
        (Some(env), None) if let Some(file) = file => match file.extension.as_str() {
            "prism" | "nm" | "pm" => {
                markov::env(env.table()?, &file, listed.as_ref()).map(Model::Markov)
            }
            "smv" | "json" => temporal::env(env.table()?, &file).map(Model::Temporal),
            "graph" => planar::env(env.table()?, &file).map(Model::Planar),
            _ => Err(SourceError::new(
                &file.name.span,
                "a model's file ends in `.prism`, `.nm`, `.pm`, `.smv` or `.graph`",
            )),
        },
        (Some(env), None) => {
            let (model, task) = tables::env(env.table()?)?;
            if root
                .get("property")
                .is_none_or(|listed| listed.items().is_empty())
            {
                let (value, span) = (Value::List(vec![task]), 0..0);
                root.set(&[Text::alone("property")], Entry { value, span })?;
            }
            Ok(Model::System(model))
        }
        (None, None) => Err(SourceError::new(
            &root.span,
            "an experiment needs an `[env]` or a `[system]` table; `soundwood new` writes one to start from",
        )),
    }
}

/// The model's and the properties' tables, with their defaults filled in.
fn described(root: &Table, model: &Model) -> Table {
    let mut root = root.clone();
    root.entries
        .retain(|(key, _)| ["env", "system", "property"].contains(&key.value.as_str()));
    for system in root.get_mut("system").into_iter().flat_map(tables_in) {
        system.fill("max_steps", model.spec().max_steps);
    }
    let tables = root.get_mut("property").into_iter().flat_map(tables_in);
    for (at, (table, name)) in tables.zip(model.property_names()).enumerate() {
        table.fill("name", name);
        if let Model::System(model) = model {
            table.fill("time", serde_json::json!(model.properties[at].time));
        }
    }
    root
}
