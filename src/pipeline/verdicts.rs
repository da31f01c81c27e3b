//! A run's verdicts: each is saved as it arrives, and a saved one counts only while it is about the run's files.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use soundwood_repair::Outcomes;

use super::{Run, certificates, checkpoints, pictures, stages};
use crate::error::Fault;
use crate::files::{self, ALL_PICTURES, PLAIN_TREE, RESULT};
use crate::results::{Currency, Finding, Limits, PropertyResult, RunResult};
use crate::{Control, Error, Event};

/// A larger `result.json` is not written after every verdict, since that takes quadratic time...
const ALWAYS_SAVED_BYTES: usize = 1 << 18;
/// ...but whenever this much work would be lost.
const UNSAVED_TIME: Duration = Duration::from_secs(1);

impl Run {
    /// Notes that the figures are about the model and the policy as they are now.
    pub(crate) fn stamp(&mut self) {
        self.result.digest =
            Some((self.experiment).digest(self.tree.as_ref(), self.teacher.as_ref()));
    }

    /// Refuses a verdict about other files than those in `folder`, and notes what a reader must know of the rest.
    pub(super) fn check_current(&mut self, folder: &Path) -> Result<(), Error> {
        let digests = (self.experiment).digests(self.tree.as_ref(), self.teacher.as_ref());
        let worst = (digests.worst(&self.result.properties)).max(self.currency_of_checkpoints()?);
        let changed = match worst {
            Currency::OtherExperiment => "the experiment",
            Currency::OtherPolicy => "a tree or the teacher",
            Currency::Current | Currency::AsSaved => {
                self.drop_stale()?;
                self.result.as_saved = worst == Currency::AsSaved;
                return Ok(());
            }
        };
        Err(Error::within(folder)(Fault::Stale {
            changed,
            folder: folder.into(),
        }))
    }

    pub(super) fn currency_of_checkpoints(&self) -> Result<Currency, Error> {
        let Some(folder) = &self.folder else {
            return Ok(Currency::Current);
        };
        let mut all = self.result.checkpoints.iter();
        all.try_fold(Currency::Current, |worst, saved| {
            Ok(worst.max(checkpoints::currency(&self.experiment, folder, saved)?))
        })
    }

    /// Drops the verdicts and the evaluation that are about other files, and marks the figures of learning that are.
    pub(super) fn drop_stale(&mut self) -> Result<(), Error> {
        self.drop_stale_comparison();
        let saved = self.result.digest.take();
        self.stamp();
        let (experiment, result) = (&self.experiment, &mut self.result);
        let now = result.digest.as_ref().expect("it was just stamped");
        if now.judge(saved.as_ref()).is_stale() {
            result.outdated |= result.train.is_some() || result.distill.is_some();
            result.eval = None;
        }
        if let Some(repair) = result.distill.as_mut().and_then(|d| d.repair.as_mut()) {
            let file = self.folder.as_ref().map(|folder| folder.join(PLAIN_TREE));
            let plain = file.filter(|path| path.exists());
            let plain = plain.map(|path| files::read_any_tree(&path)).transpose()?;
            let digests = experiment.digests(plain.as_ref(), None);
            repair
                .plain
                .properties
                .retain(|verdict| match digests.currency(verdict) {
                    Currency::OtherPolicy => plain.is_none(),
                    currency => !currency.is_stale(),
                });
        }
        let has_begun = !(result.properties.is_empty() && result.pending.is_empty());
        let digests = experiment.digests(self.tree.as_ref(), self.teacher.as_ref());
        (result.properties).retain(|verdict| !digests.currency(verdict).is_stale());
        result.as_saved = digests.worst(&result.properties) == Currency::AsSaved;
        if has_begun {
            result.pending = pending(&experiment.model.property_names(), &result.properties);
        }
        Ok(())
    }

    /// Whether it is a run of a PRISM model by itself, whatever its actions.
    pub(super) fn stands_alone(&self) -> bool {
        let has_begun = !(self.result.properties.is_empty() && self.result.pending.is_empty());
        has_begun && self.policy().is_none() && self.experiment.model.takes_any_policy()
    }

    /// Decides each property that has no current verdict, or stayed unknown under other limits. `proofs` are those that
    /// repair has just made of the tree, if any.
    pub(super) fn verify(&mut self, proofs: Outcomes, control: &Control) -> Result<(), Error> {
        let (experiment, result, folder) = (&self.experiment, &mut self.result, &self.folder);
        let (tree, teacher) = (self.tree.as_ref(), self.teacher.as_ref());
        let (names, budget) = (
            experiment.model.property_names(),
            experiment.settings.verify.full(),
        );
        let (digests, asked) = (
            experiment.digests(tree, teacher),
            &experiment.settings.verify,
        );
        let limits = Limits {
            method: asked.method,
            ..Limits::from(&budget)
        };
        let is_as_asked = |kept: &PropertyResult| {
            let is_barred = matches!(kept.finding, Finding::Proof { method, .. } if asked.method.is_some_and(|only| only != method));
            kept.limits.is_none_or(|met| met == limits)
                && kept.largest.as_ref().map(|bracket| bracket.of) == asked.largest
                && !is_barred
                && !folder
                    .as_ref()
                    .is_some_and(|folder| certificates::is_lost(folder, kept))
        };
        let mut prove = stages::prover(
            experiment,
            tree,
            teacher,
            budget,
            folder.is_some(),
            folder.as_deref(),
            proofs,
            control,
        );

        let order: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let index = |verdict: &PropertyResult| order.get(verdict.name.as_str()).copied();
        (result.properties).retain(|verdict| index(verdict).is_some());
        result.properties.sort_by_key(index);
        result.properties.dedup_by_key(|verdict| index(verdict));
        result.as_saved = false;
        let (mut bytes, mut saved_at) = (0, Instant::now());
        let mut save = |result: &mut RunResult| match folder {
            Some(folder) if bytes < ALWAYS_SAVED_BYTES || saved_at.elapsed() > UNSAVED_TIME => {
                result.pending = pending(&names, &result.properties);
                let text = files::to_json(result);
                (bytes, saved_at) = (text.len(), Instant::now());
                files::write(&folder.join(RESULT), text)
            }
            _ => Ok(()),
        };
        save(result)?;
        for at in 0..names.len() {
            let place = result.properties.binary_search_by_key(&Some(at), index);
            if let Ok(kept) = place.map(|place| &result.properties[place])
                && digests.currency(kept) == Currency::Current
                && is_as_asked(kept)
            {
                control.tell(Event::Verified(kept));
                continue;
            }
            let (verdict, picture) = prove(at)?;
            if let Some(folder) = folder {
                pictures::save(folder, &verdict, picture)?;
            }
            match place {
                Ok(place) => result.properties[place] = verdict,
                Err(place) => result.properties.insert(place, verdict),
            }
            save(result)?;
            control.tell(Event::Verified(&result.properties[at]));
        }
        result.pending.clear();
        self.pictures.clear();
        if let Some(folder) = folder {
            _ = std::fs::remove_file(folder.join(ALL_PICTURES));
        }
        Ok(())
    }
}

fn pending(names: &[&str], verdicts: &[PropertyResult]) -> Vec<String> {
    let decided: HashSet<&str> = verdicts.iter().map(|p| p.name.as_str()).collect();
    let left = names.iter().filter(|name| !decided.contains(*name));
    left.map(|&name| name.to_owned()).collect()
}
