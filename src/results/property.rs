//! The result of one property, whatever the kind of model.

use serde::{Deserialize, Serialize};
use soundwood_envs::Time;
use soundwood_verifier::{Budget, Method, Reason, Sampled};

use super::{
    Advice, Bracket, Certificate, Counterexample, Digest, FailingRun, Finding, Interval,
    MarkovFinding,
};
use crate::words::short;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PropertyResult {
    pub name: String,
    pub verdict: Standing,
    /// Why it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(flatten)]
    pub finding: Finding,
    /// Every refutation has one, except that of a probability or a reward which no one path can show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterexample: Option<Counterexample>,
    pub time: Time,
    pub seconds: f64,
    pub work: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<Statistics>,
    /// With `verify.largest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub largest: Option<Bracket>,
    /// Of a system's proof or refutation, in a run that has a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Certificate>,
    /// For people: what was shown, and once it is [concluded](Self::conclude), the advice on a line of its own.
    pub sentence: String,
    /// What to try. Every unknown verdict has some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
    /// The limits under which it stayed unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// What it is about. The pipeline gives one to every verdict that it hands out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Option<f64>,
    pub memory_mb: usize,
    pub work: Option<u64>,
    /// The only method that was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
}

impl From<&Budget> for Limits {
    fn from(budget: &Budget) -> Self {
        Self {
            timeout: budget.time.map(|time| time.as_secs_f64()),
            memory_mb: budget.memory >> 20,
            work: budget.work,
            method: None,
        }
    }
}

/// What is known of a system's property that is not proved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistics {
    /// This much is proved: at least this share of the starts satisfies the property.
    pub proved_share: f64,
    /// This is statistics, and no proof.
    pub sampled: Sampled,
}

/// A verdict without its evidence. The worse is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// A query for a number, with bounds that are proved.
    Computed,
    Proved,
    Unknown,
    Refuted,
}

impl Standing {
    pub(crate) const ALL: [Self; 4] = [Self::Proved, Self::Computed, Self::Refuted, Self::Unknown];

    /// The worst [standing](PropertyResult::standing), if there is any.
    pub fn of<'a>(properties: impl IntoIterator<Item = &'a PropertyResult>) -> Option<Self> {
        properties.into_iter().map(PropertyResult::standing).max()
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Computed => "computed",
            Self::Proved => "proved",
            Self::Unknown => "unknown",
            Self::Refuted => "refuted",
        }
    }
}

impl PropertyResult {
    /// Makes it ready to be handed out: nothing is added to it after this.
    pub(crate) fn conclude(&mut self, digest: Digest) {
        for (at, advice) in self.advice.iter().enumerate() {
            self.sentence += &format!("{}{advice}", if at == 0 { '\n' } else { ' ' });
        }
        self.digest = Some(digest);
    }

    /// The verdict, with a computed value counted as proved.
    pub fn standing(&self) -> Standing {
        self.verdict.max(Standing::Proved)
    }

    /// The verdict, as `result.json` has it.
    pub fn word(&self) -> &'static str {
        self.verdict.word()
    }

    /// The verdict or, of a question that has been computed, its answer.
    pub fn in_brief(&self) -> String {
        match self.markov().and_then(|finding| finding.value) {
            Some(Interval([low, high])) if self.verdict == Standing::Computed => {
                short(low.midpoint(high), 4)
            }
            _ => self.word().to_owned(),
        }
    }

    pub fn markov(&self) -> Option<&MarkovFinding> {
        match &self.finding {
            Finding::Markov(finding) => Some(finding),
            _ => None,
        }
    }

    /// The counterexample of a system.
    pub fn failing_run(&self) -> Option<&FailingRun> {
        match &self.counterexample {
            Some(Counterexample::Run(run)) => Some(run),
            _ => None,
        }
    }

    /// The share of a system's starts that is proved.
    pub fn proved_share(&self) -> Option<f64> {
        match self.finding {
            Finding::Proof { .. } => Some(1.0),
            Finding::Progress { proved_share, .. } => Some(proved_share),
            _ => self.statistics.as_ref().map(|known| known.proved_share),
        }
    }
}
