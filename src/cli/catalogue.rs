//! `list` and `new`.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;
use soundwood_envs::Builtin;

use super::{Shell, quoted};
use crate::error::Fault;
use crate::experiment::{PACKAGED, STARTER};
use crate::{Error, FORMAT, files};

impl Shell<'_> {
    pub(super) fn list(&self) {
        let terminal = self.terminal;
        terminal.say("Experiments, for `soundwood run NAME`:");
        let rows: Vec<_> = PACKAGED
            .iter()
            .map(|p| vec![format!("  {}", p.name), p.summary().to_owned()])
            .collect();
        terminal.table(&rows);

        terminal.say("\nEnvironments, for `[env] name = \"NAME\"`:");
        let environments = Builtin::ALL.map(|builtin| {
            let (system, id) = (builtin.system(), builtin.gymnasium_id());
            let constants = builtin
                .constants()
                .iter()
                .map(|(name, value)| format!("{name} = {value}"));
            terminal.say(format!(
                "  {}{}",
                builtin.name(),
                id.map(|id| format!(" (or {id})")).unwrap_or_default()
            ));
            terminal.say(format!("    state      {}", system.state.join(", ")));
            if system.spec.features != system.state {
                terminal.say(format!(
                    "    features   {}",
                    system.spec.features.join(", ")
                ));
            }
            let controls = system.spec.controls.iter();
            terminal.say(match &system.spec.controls[..] {
                [] => format!("    actions    {}", system.spec.actions.join(", ")),
                _ => format!("    controls   {}", Vec::from_iter(controls.clone().map(|c| format!("{} in [{}, {}]", c.name, c.low, c.high))).join(", ")),
            });
            terminal.say(format!(
                "    constants  {}",
                constants.collect::<Vec<_>>().join(", ")
            ));
            json!({
                "name": builtin.name(),
                "gymnasium_id": id,
                "state": system.state,
                "features": system.spec.features,
                "actions": system.spec.actions,
                "controls": controls.map(|c| (&c.name, [c.low, c.high])).collect::<IndexMap<_, _>>(),
                "constants": builtin.constants().iter().copied().collect::<IndexMap<_, _>>(),
            })
        });
        let experiments: Vec<_> = PACKAGED
            .iter()
            .map(|p| json!({"name": p.name, "summary": p.summary()}))
            .collect();
        terminal.json(
            &json!({"format": FORMAT, "experiments": experiments, "environments": environments}),
        );
    }

    pub(super) fn write_starter(&self, file: Option<&Path>) -> Result<(), Error> {
        match file.or(self.common.out.as_deref()) {
            None => self.terminal.write(STARTER),
            Some(file) if file.exists() || !files::write_once(file, STARTER)? => {
                return Err(Error::within(file)(Fault::Exists));
            }
            Some(file) => self
                .terminal
                .say(format!("Now try `soundwood run {}`.", quoted(file))),
        }
        Ok(())
    }
}
