//! Reads a finite policy, be it SMV, a table or a tree, and its LTL properties.

use std::path::{Path, PathBuf};

use serde_json::json;
use soundwood_envs::{EnvError, SourceError, Text};
use soundwood_ltl::{Logic, Machine, Specification, Table as PolicyTable};
use soundwood_trees::Tree;

use super::Source;
use super::document::Document;
use super::model_file::{ModelFile, extension};
use super::tables::named_properties;
use super::value::{Entry, Read, Table};
use crate::Error;
use crate::error::{Fault, Place};
use crate::files::{TREE, inside, read_text};
use crate::model::{TemporalModel, Unsupported};

/// The name and text of a policy's file. A table comes as SMV, which is far shorter.
fn load(path: &Path) -> Result<(String, String), Error> {
    let path = match path.is_dir() {
        true if let Some(saved) = saved_policy(path) => return Ok(saved),
        true => &inside(path, TREE)?,
        false => path,
    };
    let (name, text) = (path.display().to_string(), read_text(path)?);
    let table = match extension(path).as_str() {
        "smv" => return Ok((name, text)),
        "json" if text.contains("\"features\"") && text.contains("\"root\"") => {
            return Ok((name, text));
        }
        "json" => PolicyTable::from_json(&text),
        "csv" | "tsv" => PolicyTable::from_csv(&text),
        _ => Err("a finite policy's file ends in `.smv`, `.json` or `.csv`".to_owned()),
    };
    let smv = table
        .and_then(|table| table.to_smv())
        .map_err(|cause| Error::within(path)(EnvError(cause)))?;
    Ok((name + ".smv", smv))
}

/// The name and text of the finite policy that the run in `folder` is about, if it is about one.
pub fn saved_policy(folder: &Path) -> Option<(String, String)> {
    let source = Source::saved(folder).ok()?;
    let document = Document::new(&source.origin, &source.text).ok()?;
    let env = document.root.get("env")?.table().ok()?;
    let [name, text] = ["file", "text"].map(|key| Some(env.get(key)?.text().ok()?.value));
    name.filter(|name| ["smv", "json"].contains(&extension(name.as_ref()).as_str()))
        .zip(text)
}

/// The finite policy in a file, or in a run's folder.
pub fn read_machine(path: &Path) -> Result<Machine, Error> {
    let (name, text) = load(path)?;
    let file = ModelFile {
        extension: extension(name.as_ref()),
        name: Text::alone(&name),
        text,
    };
    Ok(model(&file).map_err(Fault::from)?.machine)
}

/// Where an experiment is about a finite policy, makes that policy its `[env]`, with its text.
pub fn adopt_policy(root: &mut Table, source: &mut Source) -> Result<(), Error> {
    let path = |entry: &Entry| {
        let folder = if entry.span.start <= source.text.len() {
            &source.folder
        } else {
            Path::new("")
        };
        Some(folder.join(entry.name().ok()?.value))
    };
    let is_one_of = |path: &PathBuf, known: &[&str]| known.contains(&extension(path).as_str());
    let env = root.get("env").and_then(|env| env.table().ok());
    let file = env.and_then(|env| path(env.get("file")?));
    let properties = root.get("property").map_or(&[][..], Entry::items);
    let is_ltl = properties.iter().any(|entry| {
        entry
            .table()
            .is_ok_and(|table| table.get("ltl").or(table.get("ctl")).is_some())
    });
    let policy = source.policy.clone().or_else(|| path(root.get("policy")?));
    let is_chosen = source.is_given();
    let path = match (policy, file) {
        (Some(policy), Some(file))
            if !is_chosen && is_one_of(&file, &["smv", "json", "csv", "tsv"]) =>
        {
            return Err(Error::within(&policy)(Fault::TwoPolicies));
        }
        (Some(policy), _) if is_ltl || is_one_of(&policy, &["smv", "csv", "tsv"]) => policy,
        (None, Some(file))
            if is_one_of(&file, &["json", "csv", "tsv"])
                && env.is_some_and(|env| env.entries.len() == 1) =>
        {
            file
        }
        (None, None) if is_ltl => {
            return Err(Error::placed(
                Place::File(source.origin.clone().into()),
                Fault::NoFinitePolicy,
            ));
        }
        _ => return Ok(()),
    };
    if let Err(twice) = super::policy::paths(root, source) {
        return Err(Error::within(&path)(twice));
    }
    let (file, text) = load(&path)?;
    source.policy = None;
    root.entries
        .retain(|(key, _)| !["policy", "env", "system"].contains(&key.value.as_str()));
    root.fill("env", json!({"file": file, "text": text}));
    Ok(())
}

fn model(file: &ModelFile) -> Read<TemporalModel> {
    let read_tree = |_| {
        let fault =
            |cause| SourceError::new(&file.name.span, format!("{}: {cause}", file.name.value));
        let tree = Tree::from_json(&file.text).map_err(|cause| fault(cause.to_string()))?;
        match tree.sums() {
            _ if tree.network().is_some() => {
                Err(fault("LTL takes a tree, and this is a network".into()))
            }
            [] => Ok(tree),
            _ => Err(fault(format!(
                "LTL takes no oblique test, and this tree tests `{}`: each test must read one feature",
                tree.label(tree.features().len())
            ))),
        }
    };
    let tree = (file.extension == "json")
        .then_some(())
        .map(read_tree)
        .transpose()?;
    let (machine, properties) = match &tree {
        Some(tree) => (Machine::from_tree(tree, [])?, Vec::new()),
        None => Machine::from_smv(&file.text).map_err(|error| file.explain(&error))?,
    };
    let property = |Specification { name, claim }| match claim {
        Ok(claim) => Ok((name, claim)),
        Err(lack) => Err(Unsupported {
            name,
            formula: lack.text,
            feature: lack.feature,
        }),
    };
    Ok(TemporalModel {
        spec: file.bare_spec(),
        machine,
        tree,
        properties: properties.into_iter().map(property).collect(),
    })
}

/// The `[env]` table, given the file that it names.
pub fn env(table: &Table, file: &ModelFile) -> Read<TemporalModel> {
    table.check_keys(&["file", "text"])?;
    model(file)
}

/// Puts the `[[property]]` tables, if there are any, in place of the file's own specifications.
pub fn properties(entries: &[Entry], model: &mut TemporalModel) -> Read<()> {
    let mut claims = Vec::new();
    for (name, table) in named_properties(entries, &["name", "ltl", "ctl", "assume"])? {
        let assume = table.get("assume").map_or(&[][..], Entry::items).iter();
        let formula = match (table.get("ctl"), table.get("ltl").or(table.get("assume"))) {
            (Some(_), Some(other)) => {
                return Err(other.error("a `ctl` property has no `ltl` and no `assume`"));
            }
            (Some(ctl), None) => (Logic::Ctl, ctl.text()?),
            (None, _) => (Logic::Ltl, table.require("ltl")?.text()?),
        };
        claims.push((
            name,
            formula,
            assume.map(Entry::text).collect::<Read<Vec<_>>>()?,
        ));
    }
    if let Some(tree) = &model.tree {
        let formulas = claims
            .iter()
            .flat_map(|(_, (_, formula), assume)| assume.iter().chain([formula]));
        model.machine = Machine::from_tree(tree, formulas)?;
    }
    if !claims.is_empty() {
        let claims = claims.into_iter().map(|(name, (logic, formula), assume)| {
            let claim = match logic {
                Logic::Ltl => model.machine.claim(&formula, &assume),
                _ => model.machine.claim_in(logic, &formula),
            };
            Ok(Ok((name, claim?)))
        });
        model.properties = claims.collect::<Read<_>>()?;
    }
    Ok(())
}
