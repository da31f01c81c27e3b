//! What a reader asks first about a run: which tree this is, when it was first proved, and how to repeat and check it.

use crate::Run;
use crate::results::{Certificate, Standing};
use crate::words::counted;

/// Each is a line of prose.
pub fn facts(run: &Run) -> Vec<String> {
    let result = &run.result;
    let mut facts = Vec::new();
    if run.experiment.settings.verify.is_of_teacher() {
        facts.push("The verdicts are of the teacher itself.".to_owned());
    } else if run
        .tree
        .as_ref()
        .is_some_and(|tree| tree.network().is_some())
    {
        facts.push(
            "This page is about the network that was given, which `tree.json` holds.".to_owned(),
        );
    } else if let Some(tree) = &run.tree {
        let origin = match &result.distill {
            _ if result.outdated => "in the folder",
            Some(distill) if distill.repair.is_some() => "that repair ended with",
            Some(_) if !result.checkpoints.is_empty() => {
                "distilled from the teacher that training ended with"
            }
            Some(_) => "distilled from the teacher",
            None => "that was given",
        };
        let (leaves, depth) = (counted(tree.leaves() as u64, "leaf"), tree.depth());
        facts.push(format!("This page is about the tree {origin}, `tree.json`, which has {leaves} and depth {depth}."));
    }
    let mut checkpoints = result.checkpoints.iter();
    match checkpoints.find(|at| Standing::of(&at.properties) == Some(Standing::Proved)) {
        Some(at) => facts.push(format!(
            "A checkpoint's tree was first proved at step {0}: `checkpoints/{0}`.",
            at.step
        )),
        None if !result.checkpoints.is_empty() => {
            facts.push("No checkpoint's tree was proved.".to_owned())
        }
        None => {}
    }
    let stages = result.summary();
    let has_returns = !stages.is_empty() && result.error.is_none();
    facts.extend(stages);
    facts.extend(
        has_returns
            .then(|| "Returns are means over sampled episodes: statistics, not proof.".to_owned()),
    );

    let command = match (
        result.properties.is_empty(),
        result.train.is_some() || result.distill.is_some(),
    ) {
        (false, true) => "run",
        (false, false) => "verify",
        (true, true) if result.distill.is_some() => "distill",
        (true, true) => "train",
        (true, false) => return facts,
    };
    let mut verdicts = result.properties.iter();
    let check = match verdicts
        .any(|verdict| matches!(verdict.certificate, Some(Certificate::Saved { .. })))
    {
        true => ", and `soundwood check .` checks its certificates",
        false => "",
    };
    facts.extend(run.folder.as_ref().map(|_| format!("In this folder, `soundwood {command} experiment.toml --out again` repeats the run{check}.")));
    facts
}
