//! How a system's period is stepped: the `[system]` keys `substeps` and `hold_disturbances`.

use soundwood_envs::{MAX_SUBSTEPS, Range, Text, Time};

use super::value::{Entry, Read, Table};
use crate::model::SystemModel;

/// Settles both keys for a model whose properties have been read, and writes them into `root` for the run's record.
///
/// A file that states `format = 1` is a run's own, in which a missing key means one step and held disturbances.
/// `is_changed` says that `--set` has changed its equations, so that its number of steps is chosen again.
pub fn settle(root: &mut Table, model: &mut SystemModel, is_changed: bool) -> Read<()> {
    let is_saved = root.get("format").is_some();
    let (system, properties) = (&mut model.system, &model.properties);
    if !is_saved {
        system.check_clocks()?;
    }
    if system.flow.is_none() {
        return Ok(());
    }
    // With no starts at all, a run is still simulated from the command line.
    let unit = properties.is_empty().then(|| Range::around_zero(1.into()));
    let reset: Option<Vec<Range>> = model.reset.iter().map(|range| range.or(unit)).collect();
    let has_time = |time| properties.iter().any(|property| property.time == time);
    let Some(table) = root.get("system").map(Entry::table).transpose()? else {
        // A built-in keeps its own step.
        if has_time(Time::Continuous) {
            system.flow_substeps = system.accurate_substeps(None, properties);
        }
        return Ok(());
    };
    system.flow_substeps = system.accurate_substeps(reset.as_deref(), properties);

    let given = table.read("substeps", |entry| match entry.count(1) {
        Ok(count) if count <= MAX_SUBSTEPS as u64 => Ok(count as usize),
        _ if entry.word("word", &[("auto", ())]).is_ok() => Ok(system.flow_substeps),
        _ => Err(entry.expected(&format!(
            "`auto`, or a whole number from 1 to {MAX_SUBSTEPS}"
        ))),
    })?;
    let substeps = match (given, is_saved) {
        (Some(_), true) if is_changed => system.flow_substeps,
        (Some(given), _) => given,
        (None, true) => 1,
        (None, false) => system.flow_substeps,
    };
    system.set_substeps(substeps);
    if has_time(Time::Stepped) && !system.unroll() {
        return Err(table.require("flow")?.error(format!(
            "a period of this flow takes {substeps} steps, which are too many to prove in stepped time: \
             use continuous time, or a shorter `period`"
        )));
    }
    let holds = table.read("hold_disturbances", Entry::flag)?;
    system.hold_disturbances = holds.unwrap_or(is_saved);

    let settled = [
        ("substeps", given.is_some(), serde_json::json!(substeps)),
        (
            "hold_disturbances",
            holds.is_some(),
            system.hold_disturbances.into(),
        ),
    ];
    for (key, is_given, value) in settled {
        if is_given || !is_saved {
            root.set(&["system", key].map(Text::alone), value.into())?;
        }
    }
    Ok(())
}

/// Whether assignments change a system or its properties, and leave its `substeps` open.
pub fn changes_system(sets: &[String]) -> bool {
    let keys = || sets.iter().map(|set| set.replace(' ', "").to_lowercase());
    keys().any(|key| {
        key.starts_with("system.") || key.starts_with("property") && key.contains("initial")
    }) && !keys().any(|key| key.starts_with("system.substeps="))
}
