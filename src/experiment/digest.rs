//! Ties a result to what it is about. Budgets and the settings of learning are no part of that.

use std::collections::HashMap;

use sha2::{Digest as _, Sha256};
use soundwood_agents::Teacher;
use soundwood_trees::Tree;

use super::value::Entry;
use super::{Experiment, Subject};
use crate::VERSION;
use crate::results::{Currency, Digest, PropertyResult};

/// The digests that results about one experiment and one policy have.
#[derive(Clone, Debug)]
pub(crate) struct Digests {
    model: String,
    /// Of the model with each property, by the property's name.
    claims: HashMap<String, String>,
    policy: Option<String>,
}

/// SHA-256 in hexadecimal. Each part comes after its length, so that no two lists of parts are confused.
fn hash(parts: &[&[u8]]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let bytes = hasher.finalize();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn of_tree(tree: &Tree) -> String {
    hash(&[tree.to_json().as_bytes()])
}

fn of_teacher(teacher: &Teacher) -> String {
    hash(&[&teacher.to_safetensors()])
}

impl Experiment {
    fn model_hash(&self) -> String {
        let mut model = self.described.clone();
        model.entries.retain(|(key, _)| key.value != "property");
        hash(&[model.to_toml().as_bytes()])
    }

    /// For verdicts about whichever of `tree` and `teacher` is the experiment's subject.
    pub(crate) fn digests(&self, tree: Option<&Tree>, teacher: Option<&Teacher>) -> Digests {
        let model = self.model_hash();
        let tables = (self.described.get("property")).map_or(&[][..], Entry::items);
        // A property with no table is in the model's own text.
        let claim = |(at, name): (usize, &str)| {
            let table = tables.get(at).map(Entry::inline).unwrap_or_default();
            let parts = [&model, name, &table].map(str::as_bytes);
            (name.to_owned(), hash(&parts))
        };
        let names = self.model.property_names().into_iter();
        Digests {
            claims: names.enumerate().map(claim).collect(),
            policy: match (self.settings.verify.subject, teacher) {
                (Some(Subject::Model), _) => None,
                (Some(Subject::Teacher), Some(teacher)) => Some(of_teacher(teacher)),
                _ => tree.map(of_tree),
            },
            model,
        }
    }

    /// For returns and sizes, which are about the model and the tree, or failing that the teacher.
    pub(crate) fn digest(&self, tree: Option<&Tree>, teacher: Option<&Teacher>) -> Digest {
        Digest {
            version: VERSION.to_owned(),
            experiment: self.model_hash(),
            policy: tree.map(of_tree).or_else(|| teacher.map(of_teacher)),
        }
    }
}

impl Digests {
    /// Of a verdict on the property `name`.
    pub fn of(&self, name: &str) -> Digest {
        Digest {
            version: VERSION.to_owned(),
            experiment: self.claims.get(name).unwrap_or(&self.model).clone(),
            policy: self.policy.clone(),
        }
    }

    pub fn currency(&self, result: &PropertyResult) -> Currency {
        self.of(&result.name).judge(result.digest.as_ref())
    }

    /// The worst among `results`.
    pub fn worst<'a>(&self, results: impl IntoIterator<Item = &'a PropertyResult>) -> Currency {
        let all = results.into_iter().map(|result| self.currency(result));
        all.max().unwrap_or(Currency::Current)
    }
}
