//! The learning agent: its greedy action, and one gradient step.

use ndarray::{ArrayView2, Axis};
use rand::{Rng, RngExt};
use soundwood_envs::{Action, Spec};

use super::replay::Replay;
use crate::network::{Batch, QNetwork, Role};
use crate::rollout::rows;
use crate::teacher::greedy;
use crate::{LearnError, Teacher, TrainSettings};

/// The size of discounted return that a fresh network reaches soon, and the Huber loss suits.
const EASY_RETURN: f64 = 10.0;

pub struct Agent<'a> {
    network: &'a mut dyn QNetwork,
    settings: &'a TrainSettings,
    action_count: usize,
    /// The network sees `(observation - mean) * scale`.
    mean: Vec<f32>,
    scale: Vec<f32>,
    reward_scale: f32,
    // Buffers, kept so that a step allocates nothing.
    inputs: Vec<f32>,
    values: Vec<f32>,
    slots: Vec<usize>,
    stale: Vec<usize>,
    actions: Vec<Action>,
    targets: Vec<f32>,
}

impl<'a> Agent<'a> {
    pub fn new(network: &'a mut dyn QNetwork, spec: &Spec, settings: &'a TrainSettings) -> Self {
        Self {
            network,
            settings,
            action_count: spec.actions.len(),
            mean: vec![0.0; spec.features.len()],
            scale: vec![1.0; spec.features.len()],
            reward_scale: settings.reward_scale.unwrap_or(1.0) as f32,
            inputs: Vec::new(),
            values: Vec::new(),
            slots: Vec::new(),
            stale: Vec::new(),
            actions: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Chooses the scales that the settings leave open, from the first `steps` random steps.
    pub fn calibrate(&mut self, replay: &Replay, steps: u64, spec: &Spec) {
        if self.settings.normalize_observations {
            self.standardise(replay.observations());
        }
        let (sum, greatest) = replay.reward_sizes;
        if self.settings.reward_scale.is_none() && greatest > 0.0 {
            let horizon = (1.0 - self.settings.gamma)
                .recip()
                .min(spec.max_steps as f64);
            let typical_return = horizon * sum / steps as f64;
            // Rare rewards make the typical return tiny, so no reward is raised past 1.
            let most = greatest.recip().max(1.0);
            self.reward_scale = (EASY_RETURN / typical_return).min(most) as f32;
        }
    }

    /// From now on, scales features so that `observations` have mean 0 and deviation 1.
    fn standardise(&mut self, observations: ArrayView2<f32>) {
        let observations = observations.mapv(f64::from);
        let Some(mean) = observations.mean_axis(Axis(0)) else {
            return;
        };
        // A feature that has not moved yet keeps its own scale.
        let inverse = |deviation: f64| {
            if deviation > 1e-9 {
                deviation.recip() as f32
            } else {
                1.0
            }
        };
        self.mean = mean.mapv(|mean| mean as f32).to_vec();
        self.scale = observations.std_axis(Axis(0), 0.0).mapv(inverse).to_vec();
    }

    pub fn teacher(&self, spec: &Spec, step: u64) -> Result<Teacher, LearnError> {
        let mut mlp = self.network.weights();
        mlp.fold_scaling(&self.mean, &self.scale);
        Teacher::new(spec.features.clone(), spec.actions.clone(), &mlp)
            .map_err(|_| LearnError::Diverged { step })
    }

    pub fn act(&mut self, observation: &[f32]) -> Action {
        self.evaluate(Role::Online, [observation]);
        greedy(&self.values)
    }

    pub fn update_target(&mut self, replay: &mut Replay) {
        self.network.update_target(self.settings.tau as f32);
        replay.forget_next_values();
    }

    /// One gradient step on a uniform sample of `replay`. Returns the loss.
    pub fn learn(&mut self, replay: &mut Replay, learning_rate: f32, rng: &mut impl Rng) -> f32 {
        let (settings, count) = (self.settings, self.action_count);
        let mut slots = std::mem::take(&mut self.slots);
        slots.clear();
        slots.extend((0..settings.batch_size).map(|_| rng.random_range(0..replay.len())));
        self.refresh_next_values(replay, &slots);
        if settings.double_q {
            self.evaluate(
                Role::Online,
                slots.iter().map(|&slot| replay.next_observation(slot)),
            );
        }
        self.actions.clear();
        self.targets.clear();
        for (row, &slot) in slots.iter().enumerate() {
            let (transition, next_values) = (replay.transition(slot), replay.next_values(slot));
            let next_action = match settings.double_q {
                true => greedy(&self.values[row * count..][..count]),
                false => greedy(next_values),
            };
            let future = transition.discount * next_values[next_action.index()];
            self.actions.push(transition.action);
            self.targets
                .push(self.reward_scale * transition.reward + future);
        }
        self.load(slots.iter().map(|&slot| replay.observation(slot)));
        self.slots = slots;
        let batch = Batch {
            observations: rows(&self.inputs, self.mean.len()),
            actions: &self.actions,
            targets: &self.targets,
        };
        let max_norm = settings.max_grad_norm as f32;
        self.network.learn(batch, learning_rate, max_norm)
    }

    /// Asks the target network about those of `slots` that it has not yet valued.
    fn refresh_next_values(&mut self, replay: &mut Replay, slots: &[usize]) {
        let mut stale = std::mem::take(&mut self.stale);
        stale.clear();
        stale.extend(
            slots
                .iter()
                .filter(|&&slot| !replay.knows_next_values(slot)),
        );
        if !stale.is_empty() {
            self.evaluate(
                Role::Target,
                stale.iter().map(|&slot| replay.next_observation(slot)),
            );
            for (&slot, values) in stale.iter().zip(self.values.chunks(self.action_count)) {
                replay.remember_next_values(slot, values);
            }
        }
        self.stale = stale;
    }

    /// Fills `values` with one network's action values.
    fn evaluate<'o>(&mut self, role: Role, observations: impl IntoIterator<Item = &'o [f32]>) {
        self.load(observations);
        let inputs = rows(&self.inputs, self.mean.len());
        self.values.resize(inputs.nrows() * self.action_count, 0.0);
        self.network.values(role, inputs, &mut self.values);
    }

    /// Fills `inputs` with the scaled observations.
    fn load<'o>(&mut self, observations: impl IntoIterator<Item = &'o [f32]>) {
        self.inputs.clear();
        for observation in observations {
            let scaling = observation.iter().zip(&self.mean).zip(&self.scale);
            self.inputs
                .extend(scaling.map(|((value, mean), scale)| (value - mean) * scale));
        }
    }
}
