//! An experiment as a run's folder saves it, and the parts of that on which each stage depends.

use serde_json::json;

use super::value::Table;
use super::{Experiment, KEYS, Settings, Stage, VerifySettings};
use crate::FORMAT;
use crate::files::{TEACHER, TREE};

impl Experiment {
    /// Whether `other` differs in nothing but its budgets, and what it is given.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let mut other = other.given(self.policy.clone(), self.teacher.clone());
        other.settings.verify = VerifySettings {
            subject: other.settings.verify.subject,
            ..self.settings.verify.clone()
        };
        other.to_toml() == self.to_toml()
    }

    /// A file that repeats this experiment from a run's folder, with every setting resolved.
    pub fn to_toml(&self) -> String {
        let mut root = Table::default();
        root.fill("format", FORMAT);
        root.fill("name", self.name.as_str());
        if self.policy.is_some() {
            root.fill("policy", TREE);
        } else if self.teacher.is_some() {
            root.fill("teacher", TEACHER);
        }
        root.to_toml() + &self.tables(Stage::Verify, &self.settings)
    }

    /// The part of the experiment that decides what every stage up to `stage` brings, as TOML.
    /// A tree that `repair = "auto"` gave can stand where a plain one does.
    pub fn basis(&self, stage: Stage) -> String {
        self.tables(stage, &self.settings.clone().without_auto_repair())
    }

    fn tables(&self, stage: Stage, settings: &Settings) -> String {
        let stage = match stage {
            Stage::Train | Stage::Distill if settings.checkpoints.verify_every.is_some() => {
                Stage::Verify
            }
            stage => stage,
        };
        let mut root = self.described.clone();
        let learns = self.policy.is_none() && self.model.needs_policy();
        if stage >= Stage::Train {
            root.fill("seed", self.seed);
        }
        if stage >= Stage::Train && learns && self.teacher.is_none() {
            root.fill(
                "train",
                merged([
                    json!(settings.train),
                    json!(settings.practice),
                    json!(settings.checkpoints),
                ]),
            );
        }
        if stage >= Stage::Distill && learns {
            root.fill(
                "distill",
                merged([json!(settings.distill), json!(settings.repair)]),
            );
        }
        if stage == Stage::Verify {
            root.fill("verify", json!(settings.verify));
        } else if !(learns && settings.is_guided(stage)) {
            root.entries.retain(|(key, _)| key.value != "property");
        }
        root.entries
            .sort_by_key(|(key, _)| KEYS.iter().position(|known| *known == key.value));
        root.to_toml()
    }
}

/// One table with the keys of all these.
fn merged<const N: usize>(tables: [serde_json::Value; N]) -> serde_json::Value {
    tables
        .iter()
        .filter_map(|table| table.as_object())
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
