//! The actor and its critics: the controls that it sets, and one gradient step. Within, each control runs from -1 to 1.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use soundwood_envs::Spec;

use crate::network::{Mlp, QNetwork, Role};
use crate::replay::Replay;
use crate::rollout::rows;
use crate::scaling::Scaling;
use crate::settings::Td3;
use crate::teacher::{Squash, middle_and_half};
use crate::{LearnError, Teacher, TrainSettings};

/// No reward is learnt as more than this, since one rare prize would swamp a squared loss.
const GREATEST_REWARD: f64 = 10.0;
/// Beyond this output tanh passes almost no gradient, so the actor is pulled back, with this weight.
const SATURATED: f32 = 2.5;
const PULL: f32 = 0.01;

pub struct Agent<'a, N> {
    actor: N,
    /// One, or with `double_q` two.
    critics: Vec<N>,
    spec: &'a Spec,
    settings: &'a TrainSettings,
    own: Td3,
    scaling: Scaling,
    /// Each control's middle, and half of its range.
    ranges: Vec<[f32; 2]>,
    reward_scale: f32,
    // Buffers, kept so that a step allocates nothing.
    slots: Vec<usize>,
    observations: Vec<f32>,
    controls: Vec<f32>,
    /// A critic's inputs: each observation with its controls.
    pairs: Vec<f32>,
    values: Vec<f32>,
    targets: Vec<f32>,
}

fn pair(observations: &[f32], controls: &[f32], count: usize, pairs: &mut Vec<f32>) {
    let width = observations.len() / (controls.len() / count);
    pairs.clear();
    for (observation, controls) in observations.chunks(width).zip(controls.chunks(count)) {
        pairs.extend(observation.iter().chain(controls));
    }
}

impl<'a, N: QNetwork> Agent<'a, N> {
    pub fn new(
        backend: impl Fn(&Mlp) -> Result<N, LearnError>,
        spec: &'a Spec,
        settings: &'a TrainSettings,
        rng: &mut impl Rng,
    ) -> Result<Self, LearnError> {
        let (features, count) = (spec.features.len(), spec.controls.len());
        let mut network = |inputs, outputs| backend(&settings.random_network(inputs, outputs, rng));
        Ok(Self {
            actor: network(features, count)?,
            critics: (0..=usize::from(settings.double_q))
                .map(|_| network(features + count, 1))
                .collect::<Result<_, _>>()?,
            spec,
            settings,
            own: settings.td3(),
            scaling: Scaling::identity(features),
            ranges: spec.controls.iter().map(middle_and_half).collect(),
            reward_scale: settings.reward_scale.unwrap_or(1.0) as f32,
            slots: Vec::new(),
            observations: Vec::new(),
            controls: Vec::new(),
            pairs: Vec::new(),
            values: Vec::new(),
            targets: Vec::new(),
        })
    }

    /// Chooses the scales that the settings leave open, from the first `steps` random steps.
    pub fn calibrate(&mut self, replay: &Replay, steps: u64) {
        let reward_scale;
        (self.scaling, reward_scale) = replay.scales(steps, self.spec);
        let most = GREATEST_REWARD / replay.greatest_reward();
        self.reward_scale = self.settings.reward_scale.unwrap_or(reward_scale.min(most)) as f32;
    }

    pub fn teacher(&self, step: u64) -> Result<Teacher, LearnError> {
        let [actor, critic] = [&self.actor, &self.critics[0]]
            .map(|network| self.scaling.folded_into(network.weights()));
        let (spec, squash) = (self.spec, Some(Squash::default()));
        Teacher::of_actor(
            &spec.features,
            &spec.controls,
            &actor,
            squash,
            Some(&critic),
        )
        .map_err(|_| LearnError::Diverged { step })
    }

    /// The actor's controls, with the noise of exploration, in the environment's units.
    pub fn act(&mut self, observation: &[f32], rng: &mut impl Rng) -> &[f32] {
        self.scaling.load([observation], &mut self.observations);
        self.noisy_controls(Role::Online, self.own.action_noise, f32::MAX, rng);
        for (control, [middle, half]) in self.controls.iter_mut().zip(&self.ranges) {
            *control = middle + half * *control;
        }
        &self.controls
    }

    /// Gradient step number `count`, on a uniform sample of `replay`.
    pub fn learn(&mut self, replay: &Replay, count: u64, rate: f32, rng: &mut impl Rng) {
        let settings = self.settings;
        self.slots.clear();
        (self.slots).extend((0..settings.batch_size).map(|_| rng.random_range(0..replay.len())));
        self.set_targets(replay, rng);
        self.fit_critics(replay, rate);
        if count.is_multiple_of(self.own.policy_delay) {
            self.improve_actor(rate);
            if (count / self.own.policy_delay).is_multiple_of(settings.target_update_interval) {
                for network in self.critics.iter_mut().chain([&mut self.actor]) {
                    network.update_target(settings.tau as f32);
                }
            }
        }
    }

    /// The reward, and the least that any target critic expects of about the target actor's next controls.
    fn set_targets(&mut self, replay: &Replay, rng: &mut impl Rng) {
        let next = self.slots.iter().map(|&slot| replay.next_observation(slot));
        self.scaling.load(next, &mut self.observations);
        let (noise, clip) = (self.own.target_policy_noise, self.own.target_noise_clip);
        self.noisy_controls(Role::Target, noise, clip, rng);
        let count = self.ranges.len();
        pair(&self.observations, &self.controls, count, &mut self.pairs);
        self.values.resize(self.slots.len(), 0.0);
        self.targets.clear();
        self.targets.resize(self.slots.len(), f32::INFINITY);
        for critic in &mut self.critics {
            let pairs = rows(&self.pairs, self.scaling.width() + count);
            critic.values(Role::Target, pairs, &mut self.values);
            (self.targets.iter_mut().zip(&self.values))
                .for_each(|(least, &value)| *least = least.min(value));
        }
        for (target, &slot) in self.targets.iter_mut().zip(&self.slots) {
            let transition = replay.transition(slot);
            *target = self.reward_scale * transition.reward + transition.discount * *target;
        }
    }

    /// One step of each critic down its mean squared error.
    fn fit_critics(&mut self, replay: &Replay, rate: f32) {
        let seen = self.slots.iter().map(|&slot| replay.observation(slot));
        self.scaling.load(seen, &mut self.observations);
        self.controls.clear();
        for &slot in &self.slots {
            let unit = |(control, [middle, half]): (&f32, &[f32; 2])| (control - middle) / half;
            (self.controls).extend(replay.controls(slot).iter().zip(&self.ranges).map(unit));
        }
        let (count, share) = (self.ranges.len(), 2.0 / self.slots.len() as f32);
        pair(&self.observations, &self.controls, count, &mut self.pairs);
        for critic in &mut self.critics {
            let pairs = rows(&self.pairs, self.scaling.width() + count);
            critic.descend(
                pairs,
                rate,
                self.settings.max_grad_norm as f32,
                &mut |values| {
                    (values.iter_mut().zip(&self.targets))
                        .for_each(|(value, target)| *value = share * (*value - target));
                },
            );
        }
    }

    /// One step of the actor up the first critic's mean value, at the observations that the critics were fitted to.
    fn improve_actor(&mut self, rate: f32) {
        let (width, count) = (self.scaling.width(), self.ranges.len());
        let (observations, share) = (
            rows(&self.observations, width),
            1.0 / self.slots.len() as f32,
        );
        let max_norm = self.settings.max_grad_norm as f32;
        self.actor
            .descend(observations, rate, max_norm, &mut |outputs| {
                self.controls.clear();
                (self.controls).extend(outputs.iter().map(|&output| pxfm::f_tanhf(output)));
                pair(&self.observations, &self.controls, count, &mut self.pairs);
                self.values.resize(self.controls.len(), 0.0);
                self.critics[0].input_slopes(rows(&self.pairs, width + count), &mut self.values);
                for ((output, control), slope) in
                    outputs.iter_mut().zip(&self.controls).zip(&self.values)
                {
                    let excess = *output - output.clamp(-SATURATED, SATURATED);
                    *output = share * (PULL * excess - slope * (1.0 - control * control));
                }
            });
    }

    /// Fills `controls` with an actor's for `observations`, each with normal noise that is clipped to `clip`.
    fn noisy_controls(&mut self, role: Role, deviation: f32, clip: f32, rng: &mut impl Rng) {
        let observations = rows(&self.observations, self.scaling.width());
        (self.controls).resize(observations.nrows() * self.ranges.len(), 0.0);
        self.actor.values(role, observations, &mut self.controls);
        for control in &mut self.controls {
            let noise = deviation * rng.sample::<f32, _>(StandardNormal);
            *control = (pxfm::f_tanhf(*control) + noise.clamp(-clip, clip)).clamp(-1.0, 1.0);
        }
    }
}
