//! What a run brings, as plain data. The terminal's text, `result.json` and the report are three views of it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use soundwood_agents::CurvePoint;
use soundwood_envs::Time;
use soundwood_verifier::{Bounds, Clause, Method, Reason, Sampled};

use crate::FORMAT;
use crate::experiment::Experiment;
use crate::model::{MarkovFinding, MarkovVerdict, PlanarFinding, TemporalFinding, short};
use crate::words::{counted, duration, percent};

/// Values by name, in the model's order.
pub type Values = IndexMap<String, f64>;

/// `result.json`. A stage that has not run has no part in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunResult {
    pub format: u32,
    pub experiment: String,
    pub seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub train: Option<TrainResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distill: Option<DistillResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval: Option<EvalResult>,
    pub properties: Vec<PropertyResult>,
    /// Why a sweep's cell did not get further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunResult {
    pub fn new(experiment: &Experiment) -> Self {
        Self {
            format: FORMAT,
            experiment: experiment.name.clone(),
            seed: experiment.seed,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainResult {
    pub seconds: f64,
    pub steps: u64,
    pub gradient_steps: u64,
    #[serde(rename = "return")]
    pub mean_return: f64,
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DistillResult {
    pub seconds: f64,
    pub depth: usize,
    pub nodes: usize,
    pub leaves: usize,
    #[serde(rename = "return")]
    pub mean_return: f64,
    /// The share of the tree's own states in which the teacher acts alike.
    pub agreement: f64,
    /// The return of a teacher that was given and not trained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teacher_return: Option<f64>,
    /// If there is one, the other fields are about the repaired tree, and `seconds` includes the repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<Box<RepairResult>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepairResult {
    pub seconds: f64,
    pub work: u64,
    /// Whether it ended with a proof, and not with its budget. The verdicts that count are the run's own.
    pub proved: bool,
    pub plain: PlainTree,
}

/// The tree that VIPER gave before repair, with its verdicts under a small budget.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlainTree {
    #[serde(flatten)]
    pub distill: DistillResult,
    pub properties: Vec<PropertyResult>,
}

/// What is known of a property that is not proved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistics {
    /// This much is proved: at least this share of the starts satisfies the property.
    pub proved_share: f64,
    /// This is statistics, and no proof.
    pub sampled: Sampled,
}

/// What became of the teacher at one step of training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format: u32,
    pub step: u64,
    pub distill: DistillResult,
    pub properties: Vec<PropertyResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvalResult {
    pub format: u32,
    #[serde(rename = "return")]
    pub mean_return: f64,
    pub worst_return: f64,
    pub episodes: u64,
    /// The episodes that broke a built-in's own task, or any property of a user's system.
    pub failures: u64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PropertyResult {
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
    pub time: Time,
    pub seconds: f64,
    pub work: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statistics: Option<Statistics>,
    /// What was shown, from which starts, for how long and in which kind of time.
    pub sentence: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Finding {
    Proved {
        /// No run needs more periods to meet the goal.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        steps: Option<u64>,
        bounds: IndexMap<String, Bounds>,
        method: Method,
        pieces: u64,
    },
    Refuted {
        counterexample: Counterexample,
    },
    Unknown {
        reason: Reason,
        proved_share: f64,
        /// The latest period that the proof reached.
        period: u64,
    },
    /// These have a `verdict` of their own.
    #[serde(untagged)]
    Markov(Box<MarkovFinding>),
    #[serde(untagged)]
    Temporal(Box<TemporalFinding>),
    #[serde(untagged)]
    Planar(Box<PlanarFinding>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counterexample {
    pub initial: Values,
    /// The unknown constants.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub constants: Values,
    pub violated: Clause,
    /// The run fails at this period's first instant, or `elapsed` later.
    pub period: u64,
    pub elapsed: f64,
    pub actions: Vec<String>,
    /// For each period, the sensor errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<Values>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<Values>,
}

impl TrainResult {
    pub fn summary(&self) -> String {
        let (steps, time) = (counted(self.steps, "step"), duration(self.seconds));
        format!(
            "teacher: return {:.1} after {steps} ({time})",
            self.mean_return
        )
    }
}

impl DistillResult {
    /// A line, or with a repair a line for each tree.
    pub fn summary(&self) -> String {
        let given = self.teacher_return.map_or(String::new(), |given| {
            format!("teacher: return {given:.1}; ")
        });
        let Some(repair) = &self.repair else {
            return format!(
                "{given}tree: {} ({})",
                self.description(),
                duration(self.seconds)
            );
        };
        let (plain, verdicts) = (&repair.plain.distill, repair.plain.properties.iter());
        let verdicts: String = verdicts
            .map(|verdict| format!("; {} {}", verdict.name, verdict.word()))
            .collect();
        let advice = match repair.proved {
            true => "",
            false => {
                "\nRepair ran out of work before a tree was proved, and this is its best. Try a larger `distill.repair_work` or `distill.depth`, another seed, or a better teacher (`train.steps`, `train.reward = \"margin\"`, `train.wide_starts`)."
            }
        };
        format!(
            "{given}plain tree: {} ({}){verdicts}\nrepaired tree: {} ({}){advice}",
            plain.description(),
            duration(plain.seconds),
            self.description(),
            duration(repair.seconds)
        )
    }

    fn description(&self) -> String {
        format!(
            "return {:.1} with {} and depth {}, acting as the teacher in {} of its states",
            self.mean_return,
            counted(self.leaves as u64, "leaf"),
            self.depth,
            percent(self.agreement)
        )
    }
}

impl EvalResult {
    pub fn summary(&self) -> String {
        format!(
            "return {:.2} (the worst {:.2}) over {}, of which {} failed ({})",
            self.mean_return,
            self.worst_return,
            counted(self.episodes, "episode"),
            self.failures,
            duration(self.seconds)
        )
    }
}

/// A verdict without its details. The worse is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Proved,
    Unknown,
    Refuted,
}

impl Standing {
    /// The worst verdict, if there is any.
    pub fn of<'a>(properties: impl IntoIterator<Item = &'a PropertyResult>) -> Option<Self> {
        properties.into_iter().map(PropertyResult::standing).max()
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Unknown => "unknown",
            Self::Refuted => "refuted",
        }
    }
}

impl PropertyResult {
    pub fn standing(&self) -> Standing {
        match self.finding {
            Finding::Proved { .. } => Standing::Proved,
            Finding::Refuted { .. } => Standing::Refuted,
            Finding::Unknown { .. } => Standing::Unknown,
            Finding::Temporal(ref finding) => finding.verdict,
            Finding::Planar(ref finding) => finding.verdict,
            Finding::Markov(ref finding) => match finding.verdict {
                MarkovVerdict::Computed | MarkovVerdict::Proved => Standing::Proved,
                MarkovVerdict::Refuted => Standing::Refuted,
                MarkovVerdict::Unknown => Standing::Unknown,
            },
        }
    }

    /// The verdict, as `result.json` has it.
    pub fn word(&self) -> &'static str {
        match self.markov() {
            Some(finding) if finding.verdict == MarkovVerdict::Computed => "computed",
            _ => self.standing().word(),
        }
    }

    pub fn temporal(&self) -> Option<&TemporalFinding> {
        match &self.finding {
            Finding::Temporal(finding) => Some(finding),
            _ => None,
        }
    }

    pub fn planar(&self) -> Option<&PlanarFinding> {
        match &self.finding {
            Finding::Planar(finding) => Some(finding),
            _ => None,
        }
    }

    /// A lasso or a planar trajectory as a table for people, with its header, and a note if it was cut to `most` rows.
    pub fn steps(&self, most: usize) -> Option<(Vec<Vec<String>>, Option<String>)> {
        let mut rows = match &self.finding {
            Finding::Temporal(finding) => finding.counterexample.as_ref()?.changes(),
            Finding::Planar(finding) => finding.counterexample.as_ref()?.rows(|x| short(x, 6)),
            _ => return None,
        };
        let further = rows.len().saturating_sub(most + 1) as u64;
        rows.truncate(most + 1);
        let note = (further > 0)
            .then(|| format!("The JSON result has {}.", counted(further, "further row")));
        Some((rows, note))
    }

    pub fn markov(&self) -> Option<&MarkovFinding> {
        match &self.finding {
            Finding::Markov(finding) => Some(finding),
            _ => None,
        }
    }

    /// The share of the starts that is proved.
    pub fn proved_share(&self) -> Option<f64> {
        match self.finding {
            Finding::Proved { .. } => Some(1.0),
            Finding::Refuted { .. } => self.statistics.as_ref().map(|known| known.proved_share),
            Finding::Unknown { proved_share, .. } => Some(proved_share),
            _ => None,
        }
    }

    pub fn counterexample(&self) -> Option<&Counterexample> {
        match &self.finding {
            Finding::Refuted { counterexample } => Some(counterexample),
            _ => None,
        }
    }
}
