//! The settings of learning alone, for an environment that no experiment describes.

use serde_json::json;
use soundwood_envs::Spec;

use super::Settings;
use super::document::Document;
use super::value::Table;
use crate::Error;

impl Settings {
    /// The defaults and the seed, after assignments such as `train.steps=20000`.
    pub(crate) fn of_learning(spec: &Spec, sets: &[String]) -> Result<(Self, u64), Error> {
        let mut document = Document::new("settings", "")?;
        for set in sets {
            document.set(set)?;
        }
        let root = &document.root;
        let read = || {
            root.check_keys(&["seed", "train", "distill"])?;
            // The runner's own keys, such as those of checkpoints, need a model, and are refused here.
            let mut settings = Self::for_spec(spec);
            if let Some(entry) = root.get("train") {
                settings.train = entry.table()?.settings(settings.train, &[])?;
            }
            if let Some(entry) = root.get("distill") {
                settings.distill = entry.table()?.settings(settings.distill, &[])?;
            }
            let seed = root.read("seed", |entry| entry.count(0))?;
            Ok((settings, seed.unwrap_or(0)))
        };
        let (settings, seed) = read().map_err(|error| document.explain(&error))?;
        settings.distill.validate()?;
        Ok((settings, seed))
    }

    pub(crate) fn learning_toml(&self, seed: u64) -> String {
        let mut root = Table::default();
        root.fill("seed", seed);
        root.fill("train", json!(self.train));
        root.fill("distill", json!(self.distill));
        root.to_toml()
    }
}
