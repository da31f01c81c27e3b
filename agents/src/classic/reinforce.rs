//! REINFORCE (Williams, 1992): after each episode, one step up the gradient of its log-probability, weighted by its
//! returns. The network's outputs are a softmax's logits; they serve VIPER as action values, and the teacher is greedy.

use rand::RngExt;
use rand_pcg::Pcg64;
use soundwood_envs::{Action, Spec, Step};

use super::{Classic, Scaling};
use crate::network::{Batch, QNetwork, Role};
use crate::rollout::rows;
use crate::{LearnError, Teacher, TrainSettings};

/// The weight of the latest episode in the baseline.
const MEMORY: f64 = 0.05;

pub struct Reinforce<'a, N> {
    network: N,
    spec: &'a Spec,
    settings: &'a TrainSettings,
    /// The episode so far. Each observation stands once for each action, since a row of a batch moves one output.
    observations: Vec<f32>,
    logits: Vec<f32>,
    /// For each logit, the slope of -ln π(the action taken).
    slopes: Vec<f32>,
    rewards: Vec<f64>,
    /// The usual return from each step of an episode on.
    baseline: Vec<f64>,
    /// Advantages are divided by the largest so far; Adam does not mind their scale.
    largest: f64,
}

impl<'a, N: QNetwork> Reinforce<'a, N> {
    pub fn new(network: N, spec: &'a Spec, settings: &'a TrainSettings) -> Self {
        let (observations, logits, slopes) = Default::default();
        Self {
            network,
            spec,
            settings,
            observations,
            logits,
            slopes,
            rewards: Vec::new(),
            baseline: Vec::new(),
            largest: f64::MIN_POSITIVE,
        }
    }

    /// Turns the episode's rewards into advantages between -1 and 1.
    fn advantages(&mut self) -> Vec<f64> {
        let (mut advantages, mut later) = (std::mem::take(&mut self.rewards), 0.0);
        self.baseline
            .resize(self.baseline.len().max(advantages.len()), f64::NAN);
        for (reward, usual) in advantages.iter_mut().zip(&mut self.baseline).rev() {
            later = *reward + self.settings.gamma * later;
            *usual = if usual.is_nan() { later } else { *usual };
            *reward = later - *usual;
            *usual += MEMORY * *reward;
        }
        // The network averages over an episode's steps and the gradient is their sum, so the length is multiplied in.
        let length = advantages.len() as f64;
        self.largest = advantages.iter().fold(self.largest, |largest, advantage| {
            largest.max(advantage.abs() * length)
        });
        advantages
            .iter()
            .map(|advantage| advantage * length / self.largest)
            .collect()
    }
}

impl<N: QNetwork> Classic for Reinforce<'_, N> {
    fn act(&mut self, observation: &[f32], _: f64, rng: &mut Pcg64) -> Result<Action, LearnError> {
        let (first, count) = (self.logits.len(), self.spec.actions.len());
        self.logits.resize(first + count, 0.0);
        let logits = &mut self.logits[first..];
        self.network
            .values(Role::Online, rows(observation, observation.len()), logits);
        let greatest = logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = logits.iter().map(|logit| (logit - greatest).exp()).sum();
        self.slopes
            .extend(logits.iter().map(|logit| (logit - greatest).exp() / total));
        let mut share: f32 = rng.random();
        let drawn = self.slopes[first..].iter().position(|probability| {
            share -= probability;
            share < 0.0
        });
        let action = drawn.unwrap_or(count - 1);
        self.slopes[first + action] -= 1.0;
        (0..count).for_each(|_| self.observations.extend_from_slice(observation));
        Ok(Action::at(action))
    }

    fn learn(&mut self, step: Step, _: &[f32], elapsed: f64) -> Result<bool, LearnError> {
        self.rewards.push(step.reward);
        if !(step.terminated || step.truncated) {
            return Ok(false);
        }
        let (count, advantages, settings) =
            (self.spec.actions.len(), self.advantages(), self.settings);
        // Within 1 of its target, the Huber loss's slope is the distance: so a target below a logit by the policy
        // gradient makes the network's own step a step of REINFORCE.
        let target = |at: usize| self.logits[at] - self.slopes[at] * advantages[at / count] as f32;
        let targets: Vec<f32> = (0..self.logits.len()).map(target).collect();
        let actions: Vec<Action> = (0..targets.len())
            .map(|at| Action::at(at % count))
            .collect();
        let batch = Batch {
            observations: rows(&self.observations, self.spec.features.len()),
            actions: &actions,
            targets: &targets,
        };
        let rate = settings.learning_rate_at(elapsed);
        self.network
            .learn(batch, rate, settings.max_grad_norm as f32);
        [&mut self.observations, &mut self.logits, &mut self.slopes]
            .into_iter()
            .for_each(Vec::clear);
        Ok(true)
    }

    fn teacher(&self, scaling: &Scaling) -> Result<Teacher, LearnError> {
        let mlp = scaling.folded_into(self.network.weights());
        Teacher::new(self.spec.features.clone(), self.spec.actions.clone(), &mlp)
    }
}
