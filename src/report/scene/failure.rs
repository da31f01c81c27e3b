//! Which limit a counterexample breaks, and in what state.

use soundwood_envs::{Id, Input, Probe};

use super::Scene;
use crate::model::condition;
use crate::results::PropertyResult;
use crate::words::{listed, short};

/// Of a larger state, only the first variables are named.
const MAX_NAMED: usize = 12;

impl Scene<'_> {
    /// Those of a condition's `parts` that are false where the simulated counterexample ends.
    pub(super) fn broken(&self, parts: &[Id]) -> Vec<Id> {
        let Some(last) = self.counterexample.as_ref().and_then(|run| run.last()) else {
            return Vec::new();
        };
        let mut probe = Probe::<f64>::new(self.system(), parts);
        let truths = parts.iter().zip(probe.read(&last.inputs));
        truths
            .filter(|(_, truth)| **truth == 0.0)
            .map(|(&id, _)| id)
            .collect()
    }

    pub(super) fn failure(&self, verdict: &PropertyResult) -> Option<String> {
        let (system, last) = (self.system(), self.counterexample.as_ref()?.last()?);
        let condition = condition(self.property, verdict.failing_run()?.violated)?;
        let parts = self.parts(condition);
        let broken = self.broken(&parts);
        let read = system.tape.inputs(&broken);
        let variables = self.variables().into_iter().take(MAX_NAMED);
        let at_fault: Vec<_> = (variables
            .clone()
            .filter(|&i| read.contains(&Input::State(i))))
        .map(|i| format!("`{}`", system.state[i]))
        .collect();
        let part = match broken.len() < parts.len() && !at_fault.is_empty() {
            true => format!(", in its part on {}", listed(at_fault)),
            false => String::new(),
        };
        let state = listed(
            variables.map(|i| format!("{} = {}", system.state[i], short(last.inputs[i], 6))),
        );
        Some(format!(
            "It fails `{}`{part}. Simulated, it is then at {state}.",
            condition.text
        ))
    }
}
