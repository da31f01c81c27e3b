//! The settings of the stages: the learners' own, and those that the runner adds.

use std::time::Duration;

use serde::Serialize;
use soundwood_agents::{DistillSettings, LearnError, TrainSettings};
use soundwood_envs::{SourceError, Spec};
pub use soundwood_repair::{PracticeSettings, Reward};
use soundwood_verifier::{Budget, Method};

use super::Stage;
use super::source::assigned_key;
use super::value::{Entry, Read, Table};
use crate::results::Ranges;

/// With `until` but no `verify_every`, training is cut into this many checkpoints.
const CHECKPOINTS: u64 = 20;

/// At this effort a checkpoint costs about a sixth of a full distillation, and the mountain car's trees are proved
/// nearly as often.
const CHECKPOINT_EFFORT: f64 = 0.25;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub train: TrainSettings,
    pub checkpoints: CheckpointSettings,
    pub practice: PracticeSettings,
    pub distill: DistillSettings,
    pub repair: RepairSettings,
    pub verify: VerifySettings,
}

/// The keys of `[distill]` that let the properties guide it.
#[derive(Clone, Debug, Serialize)]
pub struct RepairSettings {
    /// `None` is `auto`: `run` repairs a plain tree that is not proved, and nothing else repairs.
    #[serde(serialize_with = "or_auto")]
    pub repair: Option<bool>,
    /// In the units of [`VerifySettings::quick_work`].
    pub repair_work: u64,
    /// How deep a repaired tree may be, in place of `depth`.
    pub repair_depth: Option<usize>,
    /// The steps for which a teacher is trained anew, if it earns no more than a constant action.
    pub repair_steps: Option<u64>,
    /// Repair goes on until a built-in's own task fails in at most this share of sampled episodes too.
    pub failure_rate: Option<f64>,
    /// A tree is useful if its return gets this share of the way from the best constant action's to the teacher's.
    /// Left out, it is [`KEEP_RETURN`].
    pub keep_return: Option<f64>,
}

pub const KEEP_RETURN: f64 = 0.8;

/// Where they are left to their defaults, repair may take this depth, and for a user's system this many times the steps.
const REPAIR_DEPTH: usize = 8;
const REPAIR_STEPS: u64 = 5;

fn or_auto<S: serde::Serializer>(flag: &Option<bool>, writer: S) -> Result<S::Ok, S::Error> {
    match flag {
        Some(flag) => writer.serialize_bool(*flag),
        None => writer.serialize_str("auto"),
    }
}

impl Default for RepairSettings {
    fn default() -> Self {
        Self {
            repair: None,
            keep_return: None,
            repair_work: 150_000_000,
            repair_depth: None,
            repair_steps: None,
            failure_rate: None,
        }
    }
}

/// The keys of `[train]` that never change what is learnt up to a given step.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CheckpointSettings {
    /// Steps between teachers that are saved, for `verify DIR` to judge later.
    pub save_every: Option<u64>,
    /// Steps between teachers that are saved, distilled and verified while training goes on.
    pub verify_every: Option<u64>,
    pub until: Option<Until>,
    /// The share of `distill.rounds` and `distill.final_episodes` that a checkpoint gets.
    pub checkpoint_effort: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The first checkpoint whose tree is proved.
    Proved,
}

/// What the properties are checked of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Tree,
    /// The network or the table itself.
    Teacher,
    /// The tree, and then the teacher for comparison.
    Both,
    /// A PRISM model, with its actions left open.
    Model,
}

/// The `[verify]` table. Each limit is for one property.
#[derive(Clone, Debug, Serialize)]
pub struct VerifySettings {
    /// Seconds. Left out, a final verdict has the verifier's default, and a quick one reads no clock.
    pub timeout: Option<f64>,
    pub memory_mb: u64,
    /// The work that a checkpoint or a sweep's cell may take; a unit is about a microsecond.
    pub quick_work: u64,
    /// Left out, it is the tree.
    pub subject: Option<Subject>,
    /// Only this method may prove a system's properties.
    pub method: Option<Method>,
    /// Each verdict on a system also says how far these ranges can grow.
    pub largest: Option<Ranges>,
}

impl Default for VerifySettings {
    fn default() -> Self {
        Self {
            timeout: None,
            memory_mb: Budget::default().memory as u64 >> 20,
            quick_work: 1_000_000,
            subject: None,
            method: None,
            largest: None,
        }
    }
}

impl VerifySettings {
    pub(crate) fn is_of_teacher(&self) -> bool {
        self.subject == Some(Subject::Teacher)
    }

    /// The budget of a final verdict.
    pub(crate) fn full(&self) -> Budget {
        let quick = self.quick();
        Budget {
            time: quick.time.or(Budget::default().time),
            work: None,
            ..quick
        }
    }

    /// The budget of a checkpoint or a sweep's cell.
    pub(crate) fn quick(&self) -> Budget {
        let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Budget {
            time: self.timeout.map(duration),
            memory: usize::try_from(self.memory_mb.saturating_mul(1 << 20)).unwrap_or(usize::MAX),
            ..Budget::of_work(self.quick_work)
        }
    }
}

impl Settings {
    /// The defaults for an environment.
    pub(crate) fn for_spec(spec: &Spec) -> Self {
        Self {
            train: TrainSettings::for_spec(spec),
            ..Self::default()
        }
    }

    /// With repair only where it is asked for.
    pub(crate) fn without_auto_repair(mut self) -> Self {
        self.repair.repair.get_or_insert(false);
        self
    }

    /// Lets repair go beyond a depth and a number of steps that the document `root` does not choose. One that an assignment
    /// among `sets` chooses is a limit, even where a saved file let repair go beyond the one before.
    pub(super) fn let_repair_grow(&mut self, root: &Table, sets: &[String], may_retrain: bool) {
        let has = |table: &str, key: &str| {
            (root.get(table))
                .is_some_and(|entry| entry.table().is_ok_and(|table| table.get(key).is_some()))
        };
        let assigns = |key: &str| sets.iter().any(|set| assigned_key(set).eq(key.split('.')));
        let repair = &mut self.repair;
        if !has("distill", "depth") {
            repair.repair_depth.get_or_insert(REPAIR_DEPTH);
        } else if assigns("distill.depth") && !assigns("distill.repair_depth") {
            repair.repair_depth = None;
        }
        if may_retrain && !has("train", "steps") && !has("train", "total_timesteps") {
            repair
                .repair_steps
                .get_or_insert(REPAIR_STEPS * self.train.steps);
        } else if (assigns("train.steps") || assigns("train.total_timesteps"))
            && !assigns("distill.repair_steps")
        {
            repair.repair_steps = None;
        }
    }

    /// Whether the properties have a part in what the stages up to `stage` bring.
    pub(crate) fn is_guided(&self, stage: Stage) -> bool {
        (stage >= Stage::Train && self.practice != PracticeSettings::default())
            || (stage >= Stage::Distill && self.repair.repair == Some(true))
    }

    /// The settings of a checkpoint's distillation, which has to keep up with training.
    pub(crate) fn of_checkpoint(&self) -> DistillSettings {
        let effort = self
            .checkpoints
            .checkpoint_effort
            .unwrap_or(CHECKPOINT_EFFORT);
        let share = |count: usize| (count as f64 * effort).ceil() as usize;
        let mut distill = self.distill.clone();
        (distill.rounds, distill.final_episodes) =
            (share(distill.rounds), share(distill.final_episodes));
        distill
    }

    /// These settings, with those of the document `root` in their place.
    pub(super) fn overlaid(mut self, root: &Table) -> Read<Self> {
        let positive = |entry: &Entry| entry.count(1);
        if let Some(table) = root.read("train", Entry::table)? {
            let own = [
                "save_every",
                "verify_every",
                "until",
                "checkpoint_effort",
                "total_timesteps",
                "reward",
                "wide_starts",
            ];
            self.train = table.settings(self.train, &own)?;
            // Stable-Baselines3's name for `steps`. The later counts, so that `--set` overrides either.
            let spellings = ["steps", "total_timesteps"].map(|key| table.get(key));
            if let Some(latest) = spellings
                .into_iter()
                .flatten()
                .max_by_key(|entry| entry.span.start)
            {
                self.train.steps = positive(latest)?;
            }
            self.train
                .validate()
                .map_err(|error| misset(table, &error))?;
            let rewards = [("own", Reward::Own), ("margin", Reward::Margin)];
            let practice = &mut self.practice;
            practice.reward = table
                .read("reward", |entry| entry.word("reward", &rewards))?
                .unwrap_or(practice.reward);
            practice.wide_starts = table
                .read("wide_starts", |entry| share(entry, 0.0))?
                .unwrap_or(practice.wide_starts);
            let every = |key| Ok(table.read(key, |e| e.count(0))?.filter(|&steps| steps > 0));
            self.checkpoints = CheckpointSettings {
                save_every: every("save_every")?,
                verify_every: every("verify_every")?,
                until: table.read("until", |e| e.word("end", &[("proved", Until::Proved)]))?,
                checkpoint_effort: table.read("checkpoint_effort", |entry| share(entry, 1e-9))?,
            };
            if self.checkpoints.until.is_some() {
                self.train.early_stop = false;
                // The tree that ends the training must be the one that the run then distils.
                self.checkpoints.checkpoint_effort = Some(1.0);
                let default = self.train.steps.div_ceil(CHECKPOINTS);
                self.checkpoints.verify_every.get_or_insert(default);
            }
        }
        if let Some(table) = root.read("distill", Entry::table)? {
            self.distill = table.settings(
                self.distill,
                &[
                    "repair",
                    "repair_work",
                    "repair_depth",
                    "repair_steps",
                    "failure_rate",
                    "keep_return",
                ],
            )?;
            let repair = &mut self.repair;
            let words = [("true", Some(true)), ("false", Some(false)), ("auto", None)];
            repair.repair = (table.read("repair", |entry| entry.word("value", &words))?)
                .unwrap_or(repair.repair);
            repair.keep_return =
                (table.read("keep_return", |entry| share(entry, 0.0))?).or(repair.keep_return);
            repair.repair_work = table
                .read("repair_work", positive)?
                .unwrap_or(repair.repair_work);
            repair.repair_depth =
                table.read("repair_depth", |entry| Ok(positive(entry)? as usize))?;
            repair.repair_steps = table.read("repair_steps", positive)?;
            repair.failure_rate = table
                .read("failure_rate", |entry| share(entry, 1e-7))?
                .or(repair.failure_rate);
            self.distill
                .validate()
                .map_err(|error| misset(table, &error))?;
        }
        if let Some(table) = root.read("verify", Entry::table)? {
            table.check_keys(&[
                "timeout",
                "memory_mb",
                "quick_work",
                "subject",
                "method",
                "largest",
            ])?;
            let verify = &mut self.verify;
            let subjects = [
                ("tree", Subject::Tree),
                ("teacher", Subject::Teacher),
                ("both", Subject::Both),
                ("model", Subject::Model),
            ];
            verify.subject = table.read("subject", |entry| entry.word("subject", &subjects))?;
            let methods = [
                ("pieces", Method::Pieces),
                ("cells", Method::Cells),
                ("paving", Method::Paving),
                ("hulls", Method::Hulls),
                ("boxes", Method::Boxes),
                ("exact", Method::Exact),
                ("small-gain", Method::SmallGain),
            ];
            verify.method = table.read("method", |entry| entry.word("method", &methods))?;
            verify.largest = table.read("largest", |entry| {
                entry.word("kind of range", &Ranges::NAMED)
            })?;
            verify.timeout = table.read("timeout", |entry| Ok(entry.positive()?.nearest()))?;
            verify.memory_mb = table
                .read("memory_mb", positive)?
                .unwrap_or(verify.memory_mb);
            verify.quick_work = table
                .read("quick_work", positive)?
                .unwrap_or(verify.quick_work);
        }
        Ok(self)
    }
}

fn share(entry: &Entry, least: f64) -> Read<f64> {
    let share = entry.decimal()?.nearest();
    match (least..=1.0).contains(&share) {
        true => Ok(share),
        false => Err(entry.error(format!("expected a share, from {least} to 1"))),
    }
}

/// Points at the setting that a learner refused.
fn misset(table: &Table, error: &LearnError) -> SourceError {
    let entry = match error {
        LearnError::Setting { key, .. } => key.rsplit('.').next().and_then(|key| table.get(key)),
        _ => None,
    };
    SourceError::new(
        entry.map_or(&table.span, |entry| &entry.span),
        error.to_string(),
    )
}
