//! What a run brings, as plain data. The terminal's text, `result.json` and the report are three views of it.

mod advice;
mod certificate;
mod comparison;
mod counterexample;
mod digest;
mod finding;
mod largest;
mod property;
mod repair;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use soundwood_agents::{CurvePoint, Likeness};
use soundwood_envs::World;
use soundwood_trees::Tree;

pub use advice::{Advice, Easier, Weaker};
pub use certificate::{Cause, Certificate};
pub use comparison::TeacherResult;
pub use counterexample::{Counterexample, FailingRun, Lasso, LikelyPath, Route, Stop, Waypoint};
pub use digest::{Currency, Digest};
pub use finding::{
    BlockedBy, Cover, EdgeRange, Finding, Interval, MarkovFinding, PlanarFinding, TemporalFinding,
    ValueMap,
};
pub use largest::{Bracket, LargestResult, NamedBracket, Obstacle, Ranges};
pub use property::{Limits, PropertyResult, Standing, Statistics};
pub use repair::{PlainTree, RepairResult};

use crate::experiment::Experiment;
use crate::words::{counted, duration, earned, listed, percent, short};
use crate::{FORMAT, VERSION};

const OUTDATED: &str = "The model or the policy was changed after it was learnt: the figures of training and \
    distillation are of the earlier files.";

pub(crate) const AS_SAVED: &str = "The verdicts are as saved by another release, and may be of other files than \
    these. `soundwood verify` on a run's folder proves them again.";

/// Values by name, in the model's order.
pub type Values = IndexMap<String, f64>;

/// `result.json`. A stage that has not run has no part in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunResult {
    pub format: u32,
    /// The release that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub experiment: String,
    pub seed: u64,
    /// What the figures of `train`, `distill` and `eval` are about. Each verdict has its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Whether the model or the policy was changed after `train` and `distill` were measured.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// Whether some verdict is [as it was saved](Currency::AsSaved).
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    pub as_saved: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub train: Option<TrainResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distill: Option<DistillResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval: Option<EvalResult>,
    pub properties: Vec<PropertyResult>,
    /// The teacher's own verdicts, where both it and the tree are verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub teacher: Option<TeacherResult>,
    /// The properties that have no verdict yet, once verifying has begun.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
    /// Why a sweep's cell did not get further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunResult {
    pub fn new(experiment: &Experiment) -> Self {
        Self {
            format: FORMAT,
            version: Some(VERSION.to_owned()),
            experiment: experiment.name.clone(),
            seed: experiment.seed,
            ..Self::default()
        }
    }

    /// The lines that tell of every stage but the verdicts.
    pub fn summary(&self) -> Vec<String> {
        let stages = [
            self.train.as_ref().map(TrainResult::summary),
            self.distill.as_ref().map(DistillResult::summary),
            self.eval.as_ref().map(EvalResult::summary),
            self.error.clone(),
        ];
        let lines = stages.iter().flatten().flat_map(|text| text.lines());
        lines.map(String::from).collect()
    }

    /// What a reader must know not to take it for more than it is.
    pub fn cautions(&self) -> Vec<String> {
        let pending = listed(self.pending.iter().map(|name| format!("`{name}`")));
        let cautions = [
            self.outdated.then(|| OUTDATED.to_owned()),
            self.as_saved.then(|| AS_SAVED.to_owned()),
            (!pending.is_empty())
                .then(|| format!("Not yet verified: {pending}. `soundwood run --resume` goes on.")),
        ];
        cautions.into_iter().flatten().collect()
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
    /// The root mean square of the differences between its controls and the teacher's there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance: Option<f64>,
    /// The system has no reward, so every return is 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrewarded: bool,
    /// The return of a teacher that was given and not trained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teacher_return: Option<f64>,
    /// If there is one, the other fields are about the repaired tree, and `seconds` includes the repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair: Option<Box<RepairResult>>,
}

/// What became of the teacher at one step of training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format: u32,
    pub step: u64,
    /// Of the model and the teacher that was distilled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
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

impl TrainResult {
    pub fn summary(&self) -> String {
        let (steps, time) = (counted(self.steps, "step"), duration(self.seconds));
        format!(
            "teacher: return {} after {steps} ({time})",
            earned(self.mean_return)
        )
    }
}

impl DistillResult {
    pub(crate) fn new(
        tree: &Tree,
        (mean_return, likeness): (f64, Likeness),
        world: &dyn World,
        seconds: f64,
    ) -> Self {
        Self {
            seconds,
            depth: tree.depth(),
            nodes: tree.nodes().len(),
            leaves: tree.leaves(),
            mean_return,
            agreement: likeness.agreement,
            distance: likeness.distance,
            unrewarded: !world.has_reward(),
            teacher_return: None,
            repair: None,
        }
    }

    /// A line, or with a repair a line for each tree.
    pub fn summary(&self) -> String {
        let given = self.teacher_return.map_or(String::new(), |given| {
            format!("teacher: return {}; ", earned(given))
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
            .map(|result| format!("; {} {}", result.name, result.word()))
            .collect();
        let remarks = repair.remarks(self.mean_return, self.teacher_return.is_some());
        let advice: String = remarks.iter().map(|remark| format!("\n{remark}")).collect();
        format!(
            "{given}plain tree: {} ({}){verdicts}\nrepaired tree: {} ({}){advice}",
            plain.description(),
            duration(plain.seconds),
            self.description(),
            duration(repair.seconds)
        )
    }

    fn description(&self) -> String {
        let earnings = match self.unrewarded {
            true => String::new(),
            false => format!("return {} with ", earned(self.mean_return)),
        };
        let distance = self.distance.map_or(String::new(), |distance| {
            format!(
                ", at a distance of {} from its controls",
                short(distance, 2)
            )
        });
        format!(
            "{earnings}{} and depth {}, acting as the teacher in {} of its states{distance}",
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
