//! The replay buffer of n-step transitions.

use std::collections::VecDeque;

use soundwood_envs::{Action, Env, Spec};

use crate::rollout::{Choice, rows};
use crate::scaling::Scaling;
use crate::{LearnError, TrainSettings};

/// The size of discounted return that a fresh network reaches soon, and the Huber loss suits.
const EASY_RETURN: f64 = 10.0;

/// The target for `action`, or for the slot's controls, is `reward + discount · value(next observation)`.
#[derive(Clone, Copy, Default)]
pub struct Transition {
    pub action: Action,
    pub reward: f32,
    /// γⁿ, or 0 after termination. Truncation still bootstraps.
    pub discount: f32,
    /// The target network that the slot's remembered values came from; 0 is none.
    generation: u64,
}

/// A ring of transitions. Each slot remembers the target network's values of its next
/// observation, which hold until that network changes.
pub struct Replay<'a> {
    settings: &'a TrainSettings,
    features: usize,
    actions: usize,
    /// The length of an observation with its controls.
    width: usize,
    transitions: Vec<Transition>,
    /// Each is followed by the controls that were set.
    observations: Vec<f32>,
    next_observations: Vec<f32>,
    next_values: Vec<f32>,
    generation: u64,
    cursor: usize,
    /// The sum and the greatest of all rewards' sizes.
    reward_sizes: (f64, f64),
    /// The episode's latest steps, which do not yet have n rewards, and their observations.
    pending: VecDeque<(Action, f64)>,
    pending_observations: Vec<f32>,
}

impl<'a> Replay<'a> {
    pub fn new(spec: &Spec, settings: &'a TrainSettings) -> Self {
        Self {
            settings,
            features: spec.features.len(),
            actions: spec.actions.len(),
            width: spec.features.len() + spec.controls.len(),
            transitions: Vec::new(),
            observations: Vec::new(),
            next_observations: Vec::new(),
            next_values: Vec::new(),
            generation: 1,
            cursor: 0,
            reward_sizes: (0.0, 0.0),
            pending: VecDeque::new(),
            pending_observations: Vec::new(),
        }
    }

    /// Steps `env` and keeps what happened. Returns whether the episode is over.
    pub fn record(&mut self, env: &mut dyn Env, choice: Choice) -> Result<bool, LearnError> {
        self.pending_observations.extend(env.observation());
        let action = match choice {
            Choice::Action(action) => action,
            Choice::Controls(controls) => {
                self.pending_observations.extend(controls);
                Action(0)
            }
        };
        let step = choice.take(env)?;
        if !step.reward.is_finite() {
            return Err(LearnError::NotFinite("a reward"));
        }
        if !env.observation().iter().all(|value| value.is_finite()) {
            return Err(LearnError::NotFinite("an observation"));
        }
        let ((sum, greatest), size) = (self.reward_sizes, step.reward.abs());
        self.reward_sizes = (sum + size, greatest.max(size));
        self.pending.push_back((action, step.reward));
        let over = step.terminated || step.truncated;
        let waiting = if over { 0 } else { self.settings.n_steps - 1 };
        while self.pending.len() > waiting {
            self.store_oldest(env.observation(), step.terminated);
        }
        Ok(over)
    }

    fn store_oldest(&mut self, next: &[f32], terminated: bool) {
        let (mut total, mut discount) = (0.0, 1.0);
        for (_, reward) in &self.pending {
            total += discount * reward;
            discount *= self.settings.gamma;
        }
        let (slot, features, width) = (self.cursor, self.features, self.width);
        if slot == self.len() {
            self.transitions.push(Transition::default());
            self.observations.resize((slot + 1) * width, 0.0);
            self.next_observations.resize((slot + 1) * features, 0.0);
            self.next_values.resize((slot + 1) * self.actions, 0.0);
        }
        self.transitions[slot] = Transition {
            action: self.pending[0].0,
            reward: total as f32,
            discount: if terminated { 0.0 } else { discount as f32 },
            generation: 0,
        };
        self.observations[slot * width..][..width]
            .copy_from_slice(&self.pending_observations[..width]);
        self.next_observations[slot * features..][..features].copy_from_slice(next);
        self.pending.pop_front();
        self.pending_observations.drain(..width);
        self.cursor = (slot + 1) % self.settings.buffer_size;
    }

    pub fn len(&self) -> usize {
        self.transitions.len()
    }

    pub fn transition(&self, slot: usize) -> Transition {
        self.transitions[slot]
    }

    /// The scales of features and of rewards. Those that the settings leave open come from the first `steps`.
    pub fn scales(&self, steps: u64, spec: &Spec) -> (Scaling, f64) {
        let seen = rows(&self.observations, self.width);
        let scaling = match self.settings.normalize_observations {
            true => Scaling::of(seen.slice(ndarray::s![.., ..self.features])),
            false => Scaling::identity(self.features),
        };
        let (sum, greatest) = self.reward_sizes;
        let horizon = (1.0 - self.settings.gamma)
            .recip()
            .min(spec.max_steps as f64);
        let typical_return = horizon * sum / steps as f64;
        // Rare rewards make the typical return tiny, so no reward is raised past 1.
        let most = greatest.recip().max(1.0);
        let chosen = (greatest > 0.0).then(|| (EASY_RETURN / typical_return).min(most));
        (
            scaling,
            self.settings.reward_scale.or(chosen).unwrap_or(1.0),
        )
    }

    /// In magnitude.
    pub fn greatest_reward(&self) -> f64 {
        self.reward_sizes.1
    }

    pub fn observation(&self, slot: usize) -> &[f32] {
        &self.observations[slot * self.width..][..self.features]
    }

    pub fn controls(&self, slot: usize) -> &[f32] {
        &self.observations[slot * self.width..][self.features..self.width]
    }

    pub fn next_observation(&self, slot: usize) -> &[f32] {
        &self.next_observations[slot * self.features..][..self.features]
    }

    pub fn knows_next_values(&self, slot: usize) -> bool {
        self.transitions[slot].generation == self.generation
    }

    pub fn next_values(&self, slot: usize) -> &[f32] {
        &self.next_values[slot * self.actions..][..self.actions]
    }

    pub fn remember_next_values(&mut self, slot: usize, values: &[f32]) {
        self.next_values[slot * self.actions..][..self.actions].copy_from_slice(values);
        self.transitions[slot].generation = self.generation;
    }

    pub fn forget_next_values(&mut self) {
        self.generation += 1;
    }
}
