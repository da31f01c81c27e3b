//! The model file that `[env] file` names, and likewise a file of properties.
//!
//! Its text goes into the experiment as `[env] text`, and into the [`Source`]. So a run's or a sweep's folder is whole
//! by itself, and a later change to the file cannot change what its results are about.

use std::path::Path;

use soundwood_envs::{Lines, SourceError, Spec, Text};

use super::Source;
use super::value::{Entry, Read, Table};
use crate::files::read_text;

pub struct ModelFile {
    pub name: Text,
    /// In lower case.
    pub extension: String,
    pub text: String,
}

impl ModelFile {
    /// The file that the `[env]` table names under `key`, if it names one. Its text is kept under `text_key`.
    pub fn read(
        env: &mut Table,
        [key, text_key]: [&str; 2],
        source: &mut Source,
    ) -> Read<Option<Self>> {
        let Some(name) = env.read(key, Entry::name)? else {
            return Ok(None);
        };
        let is_set = name.span.start > source.text.len();
        let given = env
            .read(text_key, Entry::text)?
            .filter(|_| !is_set)
            .map(|text| text.value);
        if let Some(given) = &given {
            check_alike(env, text_key, &name, given, source)?;
        }
        let text = match given.or_else(|| source.models.get(&name.value).cloned()) {
            Some(text) => text,
            None => {
                let folder = if is_set {
                    Path::new("")
                } else {
                    &source.folder
                };
                let text = read_text(&folder.join(&name.value))
                    .map_err(|error| SourceError::new(&name.span, error.to_string()))?;
                source.models.insert(name.value.clone(), text.clone());
                text
            }
        };
        env.set(
            &[Text::alone(text_key)],
            serde_json::Value::from(text.as_str()).into(),
        )?;
        let extension = extension(name.value.as_ref());
        Ok(Some(Self {
            name,
            extension,
            text,
        }))
    }

    /// A fault in this file's text, as a fault of the experiment that names it.
    pub fn explain(&self, error: &SourceError) -> SourceError {
        let cause = Lines::new(&self.text).locate(error);
        SourceError::new(&self.name.span, format!("{}: {cause}", self.name.value))
    }

    /// The spec of a model that has no episodes.
    pub fn bare_spec(&self) -> Spec {
        Spec {
            name: self.name.value.clone(),
            features: Vec::new(),
            low: Vec::new(),
            high: Vec::new(),
            actions: Vec::new(),
            controls: Vec::new(),
            max_steps: 0,
            reward_threshold: None,
        }
    }
}

/// Refuses an experiment file that holds one model's text, and names another that lies beside it.
fn check_alike(env: &Table, key: &str, name: &Text, given: &str, source: &Source) -> Read<()> {
    let path = Path::new(&name.value);
    let is_beside = path.components().count() == 1 && Path::new(&source.origin).is_file();
    let is_written =
        (env.get(key)).is_some_and(|text| (1..source.text.len()).contains(&text.span.start));
    let beside = (is_beside && is_written).then(|| read_text(&source.folder.join(path)));
    match beside {
        Some(Ok(beside)) if !beside.lines().eq(given.lines()) => Err(SourceError::new(
            &name.span,
            format!(
                "this file differs from what `{key}` holds: remove `{key}` to read the file, or move the file away"
            ),
        )),
        _ => Ok(()),
    }
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}
