//! The learning agent: its greedy action, and one gradient step.

use rand::{Rng, RngExt};
use soundwood_envs::{Action, Spec};

use crate::network::{Batch, QNetwork, Role};
use crate::replay::Replay;
use crate::rollout::rows;
use crate::scaling::Scaling;
use crate::{LearnError, Teacher, TrainSettings};

pub struct Agent<'a> {
    network: &'a mut dyn QNetwork,
    settings: &'a TrainSettings,
    action_count: usize,
    scaling: Scaling,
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
            scaling: Scaling::identity(spec.features.len()),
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
        let (scaling, reward_scale) = replay.scales(steps, spec);
        (self.scaling, self.reward_scale) = (scaling, reward_scale as f32);
    }

    pub fn teacher(&self, spec: &Spec, step: u64) -> Result<Teacher, LearnError> {
        let mlp = self.scaling.folded_into(self.network.weights());
        Teacher::new(spec.features.clone(), spec.actions.clone(), &mlp)
            .map_err(|_| LearnError::Diverged { step })
    }

    pub fn act(&mut self, observation: &[f32]) -> Action {
        self.evaluate(Role::Online, [observation]);
        Action::greedy(&self.values)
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
                true => Action::greedy(&self.values[row * count..][..count]),
                false => Action::greedy(next_values),
            };
            let future = transition.discount * next_values[next_action.index()];
            self.actions.push(transition.action);
            self.targets
                .push(self.reward_scale * transition.reward + future);
        }
        let seen = slots.iter().map(|&slot| replay.observation(slot));
        self.scaling.load(seen, &mut self.inputs);
        self.slots = slots;
        let batch = Batch {
            observations: rows(&self.inputs, self.scaling.width()),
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
        self.scaling.load(observations, &mut self.inputs);
        let inputs = rows(&self.inputs, self.scaling.width());
        self.values.resize(inputs.nrows() * self.action_count, 0.0);
        self.network.values(role, inputs, &mut self.values);
    }
}
