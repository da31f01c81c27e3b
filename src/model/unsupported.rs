//! A property that no method covers. It came in a file with others, so it is unknown, and they are still checked.

use soundwood_envs::Time;
use soundwood_verifier::{Budget, Reason, Verdict};

use super::advice::Case;
use super::attempt::Attempt;
use crate::results::{Finding, PropertyResult};

#[derive(Clone, Debug)]
pub struct Unsupported {
    pub name: String,
    pub formula: String,
    pub feature: String,
}

impl Unsupported {
    pub(super) fn result(&self, budget: &Budget) -> PropertyResult {
        let Self {
            name,
            formula,
            feature,
        } = self.clone();
        let sentence = format!("`{formula}` was not checked: {feature} is not supported.");
        let (verdict, finding) = (
            Verdict::Unknown(Reason::Unsupported),
            Finding::Unsupported { formula, feature },
        );
        Attempt::begin(&name, Time::Stepped, budget).end(
            verdict,
            finding,
            sentence,
            Case::Unsupported,
        )
    }
}
