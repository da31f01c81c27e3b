//! The `[train]` and `[distill]` tables of an experiment. Every setting is named here, once.

use std::fmt::Display;
use std::ops::RangeInclusive;

use rand::Rng;
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};
use soundwood_envs::{Control, Spec, unknown_name};
use soundwood_trees::{MAX_DEPTH, MAX_NODES};

use crate::LearnError;
use crate::network::{Activation, Mlp};

/// Fewer random steps than this say too little about the scales of features and rewards.
const SCALING_STEPS: u64 = 100;

/// What learns the teacher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum AgentKind {
    #[default]
    Dqn,
    /// The one for controls.
    Td3,
    QLearning,
    HillClimbing,
    Reinforce,
}

impl TryFrom<String> for AgentKind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
            "dqn" => Ok(Self::Dqn),
            "td3" => Ok(Self::Td3),
            "qlearning" => Ok(Self::QLearning),
            "hillclimbing" => Ok(Self::HillClimbing),
            "reinforce" => Ok(Self::Reinforce),
            _ => Err(unknown_name(
                "agent",
                &name,
                ["dqn", "td3", "q-learning", "hill-climbing", "reinforce"],
            )),
        }
    }
}

/// What computes the network's values and gradients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    #[serde(alias = "Native", alias = "NATIVE")]
    Native,
    /// Needs a build with the feature `torch`.
    #[serde(alias = "Torch", alias = "TORCH")]
    Torch,
}

/// The agent's settings. Those that Stable-Baselines3 has keep its names and meanings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainSettings {
    pub agent: AgentKind,
    pub backend: Backend,
    /// Where the torch back end computes: `cpu`, `cuda`, `cuda:N` or `auto`.
    pub device: String,
    /// The most environment steps to train for.
    #[serde(deserialize_with = "whole", alias = "total_timesteps")]
    pub steps: u64,
    /// The widths of the hidden layers.
    pub net_arch: Vec<usize>,
    pub activation_fn: Activation,
    pub learning_rate: f64,
    /// The share of the learning rate that is gone by the last step; it falls linearly.
    pub learning_rate_decay: f64,
    #[serde(deserialize_with = "whole")]
    pub batch_size: usize,
    #[serde(deserialize_with = "whole")]
    pub buffer_size: usize,
    /// Steps of random actions before the first gradient step.
    #[serde(deserialize_with = "whole")]
    pub learning_starts: u64,
    pub gamma: f64,
    /// The rewards that a target sums before it bootstraps.
    #[serde(deserialize_with = "whole")]
    pub n_steps: usize,
    /// The online network picks the next action, and the target network values it. TD3 has two critics.
    pub double_q: bool,
    /// Environment steps between bursts of gradient steps.
    #[serde(deserialize_with = "whole")]
    pub train_freq: u64,
    /// Gradient steps in a burst; -1 is as many as `train_freq`.
    #[serde(deserialize_with = "whole")]
    pub gradient_steps: i64,
    /// Environment steps between updates of the target network; for TD3, the actor's gradient steps.
    #[serde(deserialize_with = "whole")]
    pub target_update_interval: u64,
    /// How far an update moves the target network towards the online one.
    pub tau: f64,
    pub max_grad_norm: f64,
    /// The share of `steps` over which ε falls from its initial to its final value.
    pub exploration_fraction: f64,
    pub exploration_initial_eps: f64,
    pub exploration_final_eps: f64,
    /// A random action is held for up to this many steps. ε stays the share of random steps.
    #[serde(deserialize_with = "whole")]
    pub exploration_repeat: u32,
    /// Standardises the features by the random steps before `learning_starts` (at least 100).
    /// The scaling is folded into the teacher, which takes raw observations.
    pub normalize_observations: bool,
    /// Multiplies the rewards that the network learns from, never the returns that are reported.
    /// Left out, it is chosen from the same first random steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_scale: Option<f64>,
    /// Steps between evaluations, of which the best teacher is kept; 0 keeps the last teacher.
    #[serde(deserialize_with = "whole")]
    pub eval_freq: u64,
    #[serde(deserialize_with = "whole")]
    pub n_eval_episodes: usize,
    /// Ends training once a teacher reaches `target_return`, confirmed on 100 further episodes.
    pub early_stop: bool,
    /// The mean return that solves the task; left out, the environment's own threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_return: Option<f64>,
    /// TD3's gradient steps of the critics for each of the actor.
    #[serde(deserialize_with = "some_whole")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_delay: Option<usize>,
    /// The deviation of the normal noise on TD3's controls, where a range runs from -1 to 1: as it explores, and in its targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_noise: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_policy_noise: Option<f64>,
    /// The most noise in a target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_noise_clip: Option<f64>,
}

/// The settings that only TD3 has.
pub(crate) struct Td3 {
    pub policy_delay: u64,
    pub action_noise: f32,
    pub target_policy_noise: f32,
    pub target_noise_clip: f32,
}

const POLICY_DELAY: usize = 2;
const ACTION_NOISE: f64 = 0.1;
const TARGET_POLICY_NOISE: f64 = 0.2;
const TARGET_NOISE_CLIP: f64 = 0.5;

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            agent: AgentKind::Dqn,
            backend: Backend::Native,
            device: "cpu".to_owned(),
            steps: 100_000,
            net_arch: vec![64, 64],
            activation_fn: Activation::Relu,
            learning_rate: 1e-3,
            learning_rate_decay: 0.9,
            batch_size: 64,
            buffer_size: 100_000,
            learning_starts: 1000,
            gamma: 0.99,
            n_steps: 3,
            double_q: true,
            train_freq: 2,
            gradient_steps: 1,
            target_update_interval: 200,
            tau: 1.0,
            max_grad_norm: 10.0,
            exploration_fraction: 0.2,
            exploration_initial_eps: 1.0,
            exploration_final_eps: 0.05,
            exploration_repeat: 1,
            normalize_observations: true,
            reward_scale: None,
            eval_freq: 2000,
            n_eval_episodes: 10,
            early_stop: true,
            target_return: None,
            policy_delay: None,
            action_noise: None,
            target_policy_noise: None,
            target_noise_clip: None,
        }
    }
}

impl TrainSettings {
    /// The defaults for an environment: DQN's, or where it has controls TD3's.
    pub fn for_spec(spec: &Spec) -> Self {
        if spec.controls.is_empty() {
            return Self::default();
        }
        Self {
            agent: AgentKind::Td3,
            steps: 30_000,
            learning_rate: 2e-3,
            // Long episodes are of slow systems, which only long pushes and many steps explore.
            learning_starts: spec.max_steps.saturating_mul(5).clamp(1000, 5000),
            exploration_repeat: (spec.max_steps / 25).clamp(1, 40) as u32,
            exploration_initial_eps: 0.5,
            train_freq: 1,
            target_update_interval: 1,
            tau: 0.02,
            policy_delay: Some(POLICY_DELAY),
            action_noise: Some(ACTION_NOISE),
            target_policy_noise: Some(TARGET_POLICY_NOISE),
            target_noise_clip: Some(TARGET_NOISE_CLIP),
            ..Self::default()
        }
    }

    pub(crate) fn td3(&self) -> Td3 {
        Td3 {
            policy_delay: self.policy_delay.unwrap_or(POLICY_DELAY) as u64,
            action_noise: self.action_noise.unwrap_or(ACTION_NOISE) as f32,
            target_policy_noise: self.target_policy_noise.unwrap_or(TARGET_POLICY_NOISE) as f32,
            target_noise_clip: self.target_noise_clip.unwrap_or(TARGET_NOISE_CLIP) as f32,
        }
    }

    /// The random steps before the first gradient step.
    pub(crate) fn warm_up(&self) -> u64 {
        match self.normalize_observations || self.reward_scale.is_none() {
            true => self.learning_starts.max(SCALING_STEPS),
            false => self.learning_starts,
        }
    }

    /// The gradient steps in a burst.
    pub(crate) fn burst(&self) -> u64 {
        u64::try_from(self.gradient_steps).unwrap_or(self.train_freq)
    }

    /// When the share `elapsed` of training is done.
    pub(crate) fn learning_rate_at(&self, elapsed: f64) -> f32 {
        (self.learning_rate * (1.0 - self.learning_rate_decay * elapsed)) as f32
    }

    pub(crate) fn random_network(&self, inputs: usize, outputs: usize, rng: &mut impl Rng) -> Mlp {
        let widths = [&[inputs], &self.net_arch[..], &[outputs]].concat();
        Mlp::random(&widths, self.activation_fn, rng)
    }

    /// Refuses an agent that cannot learn in an environment.
    pub(crate) fn check_agent(&self, spec: &Spec) -> Result<(), LearnError> {
        let expected = match spec.controls[..] {
            [] => "another than \"td3\" where there are `actions`",
            _ => "\"td3\" where there are `controls`",
        };
        require(
            "train.agent",
            (self.agent == AgentKind::Td3) != spec.controls.is_empty(),
            expected,
        )?;
        let is_bounded = |control: &&Control| ((control.high - control.low) as f32).is_normal();
        match spec.controls.iter().find(|control| !is_bounded(control)) {
            Some(control) => Err(LearnError::Unbounded(control.name.clone())),
            None => Ok(()),
        }
    }

    /// Refuses values that make no sense, or that are far past what memory holds.
    pub fn validate(&self) -> Result<(), LearnError> {
        within("train.steps", self.steps, 1..=MAX_STEPS)?;
        let is = |name| self.device.trim().eq_ignore_ascii_case(name);
        require(
            "train.device",
            is("cpu") || is("auto") || self.backend == Backend::Torch,
            "\"cpu\", unless `train.backend` is \"torch\"",
        )?;
        let widths = self.net_arch.iter().all(|width| (1..=4096).contains(width));
        require(
            "train.net_arch",
            widths && (1..=16).contains(&self.net_arch.len()),
            "a list of 1 to 16 widths, each from 1 to 4096",
        )?;
        within("train.batch_size", self.batch_size, 1..=65_536)?;
        within("train.buffer_size", self.buffer_size, 1..=1_000_000_000)?;
        within("train.n_steps", self.n_steps, 1..=1000)?;
        within("train.train_freq", self.train_freq, 1..=MAX_STEPS)?;
        require(
            "train.gradient_steps",
            self.gradient_steps == -1 || self.gradient_steps > 0,
            "at least 1, or -1 for as many as `train_freq`",
        )?;
        let interval = self.target_update_interval;
        within("train.target_update_interval", interval, 1..=MAX_STEPS)?;
        let repeat = self.exploration_repeat;
        within("train.exploration_repeat", repeat, 1..=1_000_000)?;
        let episodes = self.n_eval_episodes;
        within("train.n_eval_episodes", episodes, 1..=MAX_EPISODES)?;
        for (key, value) in [
            ("train.learning_rate", self.learning_rate),
            ("train.max_grad_norm", self.max_grad_norm),
            ("train.reward_scale", self.reward_scale.unwrap_or(1.0)),
            ("train.tau", self.tau),
        ] {
            require(key, value > 0.0 && value.is_finite(), "a number above 0")?;
        }
        for (key, share) in [
            ("train.learning_rate_decay", self.learning_rate_decay),
            ("train.gamma", self.gamma),
            ("train.tau", self.tau),
            ("train.exploration_fraction", self.exploration_fraction),
            (
                "train.exploration_initial_eps",
                self.exploration_initial_eps,
            ),
            ("train.exploration_final_eps", self.exploration_final_eps),
        ] {
            within(key, share, 0.0..=1.0)?;
        }
        for (key, value, least) in [
            (
                "train.policy_delay",
                self.policy_delay.map(|delay| delay as f64),
                1.0,
            ),
            ("train.action_noise", self.action_noise, 0.0),
            ("train.target_policy_noise", self.target_policy_noise, 0.0),
            ("train.target_noise_clip", self.target_noise_clip, 0.0),
        ] {
            within(key, value.unwrap_or(least), least..=1000.0)?;
            let is_read = value.is_none() || self.agent == AgentKind::Td3;
            require(
                key,
                is_read,
                "left out, unless `train.agent` is \"td3\", which is the one for `controls`",
            )?;
        }
        let finite = self.target_return.is_none_or(f64::is_finite);
        require("train.target_return", finite, "a finite number")
    }
}

/// How a tree is fitted to the teacher's labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Learner {
    /// Best-first growth on the action value that the tree loses.
    #[default]
    #[serde(alias = "Regret", alias = "REGRET")]
    Regret,
    /// The paper's: CART on the teacher's actions, weighted by the gap between action values.
    #[serde(alias = "Cart", alias = "CART")]
    Cart,
}

/// Which tests a tree may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Splits {
    /// VIPER's are axis-aligned, and repair's may be either.
    #[default]
    Auto,
    /// Each reads one feature.
    Axis,
    /// Each may read a weighted sum.
    Oblique,
}

impl Splits {
    fn is_auto(&self) -> bool {
        *self == Self::Auto
    }
}

/// VIPER's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DistillSettings {
    pub learner: Learner,
    #[serde(skip_serializing_if = "Splits::is_auto")]
    pub splits: Splits,
    /// The most splits on a path of the tree.
    #[serde(deserialize_with = "whole")]
    pub depth: usize,
    /// The most leaves; left out, only `depth` limits the tree.
    #[serde(deserialize_with = "some_whole")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaves: Option<usize>,
    /// Students to fit. The first learns from the teacher's episodes alone.
    #[serde(deserialize_with = "whole")]
    pub rounds: usize,
    /// Episodes that each round adds to the data.
    #[serde(deserialize_with = "whole")]
    pub rollouts: usize,
    /// Behavioural cloning: one round, on exactly this many of the teacher's states.
    #[serde(deserialize_with = "some_whole")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<usize>,
    /// The common episodes on which every student is scored.
    #[serde(deserialize_with = "whole")]
    pub selection_episodes: usize,
    /// The further common episodes on which the best few are scored, to find rare bad starts.
    #[serde(deserialize_with = "whole")]
    pub final_episodes: usize,
    /// A student's score is this share of its worst return, and the rest its mean return.
    pub worst_weight: f64,
}

impl Default for DistillSettings {
    fn default() -> Self {
        Self {
            learner: Learner::Regret,
            splits: Splits::Auto,
            depth: 4,
            leaves: None,
            rounds: 20,
            rollouts: 10,
            samples: None,
            selection_episodes: 20,
            final_episodes: 100,
            worst_weight: 0.1,
        }
    }
}

impl DistillSettings {
    /// Refuses values that make no sense, or that are far past what memory holds.
    pub fn validate(&self) -> Result<(), LearnError> {
        let is_possible = (self.learner, self.splits) != (Learner::Cart, Splits::Oblique);
        require(
            "distill.splits",
            is_possible,
            "`axis` or `auto` for the learner `cart`",
        )?;
        within("distill.depth", self.depth, 0..=MAX_DEPTH)?;
        let leaves = self.leaves.unwrap_or(1);
        within("distill.leaves", leaves, 1..=MAX_NODES / 2)?;
        within("distill.rounds", self.rounds, 1..=100_000)?;
        within("distill.rollouts", self.rollouts, 1..=MAX_EPISODES)?;
        let samples = self.samples.unwrap_or(1);
        within("distill.samples", samples, 1..=100_000_000)?;
        let episodes = self.selection_episodes;
        within("distill.selection_episodes", episodes, 1..=MAX_EPISODES)?;
        let episodes = self.final_episodes;
        within("distill.final_episodes", episodes, 0..=MAX_EPISODES)?;
        within("distill.worst_weight", self.worst_weight, 0.0..=1.0)
    }
}

const MAX_STEPS: u64 = 1_000_000_000_000;
const MAX_EPISODES: usize = 1_000_000;

fn require(key: &'static str, holds: bool, expected: impl Display) -> Result<(), LearnError> {
    holds.then_some(()).ok_or_else(|| LearnError::Setting {
        key,
        expected: expected.to_string(),
    })
}

fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), LearnError> {
    let expected = format!("from {} to {}, not {value}", range.start(), range.end());
    require(key, range.contains(&value), expected)
}

/// Reads a count, which people also write as `5e4` or `64.0`.
fn whole<'de, D: Deserializer<'de>, T: TryFrom<i64>>(reader: D) -> Result<T, D::Error> {
    let number = f64::deserialize(reader)?;
    let count = T::try_from(number as i64).ok();
    count
        .filter(|_| number.fract() == 0.0)
        .ok_or_else(|| de::Error::custom(format!("expected a count (0, 1, 2, ...), not {number}")))
}

fn some_whole<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<usize>, D::Error> {
    whole(reader).map(Some)
}
