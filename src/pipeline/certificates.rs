//! A run's certificates: saving them, and checking them against the folder's files as they now are.

use std::path::Path;

use sha2::{Digest, Sha256};
use soundwood_verifier::{Budget, MAX_CERTIFICATE_BYTES};

use super::{Run, check_properties};
use crate::files::{self, CERTIFICATES, RESULT};
use crate::results::{Cause, Certificate, Currency, PropertyResult, RunResult, Standing};
use crate::{Control, Error, Event, Experiment, Source};

/// The file of the property with this name, within a run's folder.
fn file(name: &str) -> String {
    let mut stem = files::slug(name).to_lowercase();
    // Names that differ only in case, or in characters that a file's name drops, must not share a file.
    if stem != name {
        stem += "+";
        stem.extend(
            Sha256::digest(name)[..8]
                .iter()
                .map(|byte| format!("{byte:02x}")),
        );
    }
    format!("{CERTIFICATES}/{stem}.cert")
}

/// Saves the certificate of a system's `verdict` in place of any earlier one, and notes that in the verdict.
pub(super) fn save(
    folder: &Path,
    verdict: &mut PropertyResult,
    bytes: Option<&[u8]>,
) -> Result<(), Error> {
    let file = file(&verdict.name);
    if let Some(bytes) = bytes {
        files::write(&folder.join(&file), bytes)?;
        verdict.certificate = Some(Certificate::Saved {
            file,
            bytes: bytes.len(),
        });
        return Ok(());
    }
    _ = std::fs::remove_file(folder.join(file));
    if verdict.verdict != Standing::Unknown {
        verdict.certificate = Some(Certificate::TooLarge);
        verdict.sentence += &format!(
            " Nothing was saved for `soundwood check`: {}.",
            Cause::TooLarge
        );
    }
    Ok(())
}

/// Whether the folder has lost the certificate that was saved with `verdict`.
pub(super) fn is_lost(folder: &Path, verdict: &PropertyResult) -> bool {
    let size = std::fs::metadata(folder.join(file(&verdict.name))).map(|found| found.len());
    matches!(verdict.certificate, Some(Certificate::Saved { bytes, .. }) if size.ok() != Some(bytes as u64))
}

fn read(folder: &Path, name: &str, saved: Option<&PropertyResult>) -> Result<Vec<u8>, Cause> {
    let path = folder.join(file(name));
    if !path.is_file() {
        return Err(match saved.and_then(|saved| saved.certificate.as_ref()) {
            Some(Certificate::TooLarge) => Cause::TooLarge,
            _ => Cause::Missing,
        });
    }
    let bytes = files::read_at_most(&path, MAX_CERTIFICATE_BYTES as u64);
    bytes.map_err(|_| Cause::Unreadable)?.ok_or(Cause::TooLarge)
}

/// Replays the certificates of the run in `folder`, with no search, and writes nothing. `sets` change its experiment.
/// No saved verdict is believed: `result.json` only serves to explain a rejection.
pub fn check(
    folder: &Path,
    sets: impl IntoIterator<Item = String>,
    control: &Control,
) -> Result<Run, Error> {
    let mut run = Run::new(&Experiment::read(Source::saved(folder)?.with(sets))?);
    check_properties(&run.experiment)?;
    if run.experiment.model.system().is_some() {
        if run.experiment.settings.verify.is_of_teacher() {
            run.teacher = Some(files::read_teacher(folder, run.experiment.model.spec())?);
        } else if run.experiment.model.needs_policy()
            && (run.tree.is_none() || folder.join(files::TREE).exists())
        {
            run.read_own_tree(folder)?;
        }
        run.check_learnt()?;
    }
    let saved: RunResult = files::read_json(&folder.join(RESULT)).unwrap_or_default();
    let network = run.experiment.network_of(run.teacher.as_ref())?;
    let (experiment, tree) = (&run.experiment, network.as_ref().or(run.tree.as_ref()));
    let (digests, matches) = (
        experiment.digests(tree, run.teacher.as_ref()),
        experiment.matches_in_words(),
    );
    let budget = Budget {
        interrupt: Some(control.interrupt.clone()),
        ..experiment.settings.verify.full()
    };
    for (index, name) in experiment.model.property_names().into_iter().enumerate() {
        control.begin(&format!("checking {name}"), None);
        let saved = saved.properties.iter().find(|saved| saved.name == name);
        let currency = saved.map_or(Currency::AsSaved, |saved| digests.currency(saved));
        let mut result =
            (experiment.model).check(index, tree, read(folder, name, saved), currency, &budget);
        control.check()?;
        result.sentence += &matches;
        result.conclude(digests.of(name));
        control.tell(Event::Verified(&result));
        run.result.properties.push(result);
    }
    Ok(run)
}
