//! Many environments of one built-in, stepped [`LANES`] at a time in vector instructions.

use super::Random;
use super::vector::RESET_STEP;
use crate::{
    Action, Env, EnvError, Input, LANES, Lanes, ResetOptions, Simulator, Step, System, SystemEnv,
};

pub(super) struct LaneEnvs {
    /// Draws every start, from the stream of the environment that needs it.
    starter: SystemEnv,
    streams: Vec<Random>,
    blocks: Vec<Simulator<Lanes<f64>>>,
}

impl LaneEnvs {
    /// `None` unless the system's step is compiled and draws nothing.
    pub fn new(system: &System, count: usize) -> Option<Self> {
        let draws = !system.disturbances.is_empty()
            || system.noise.iter().any(|error| error.nearest() != 0.0);
        (system.native.is_some() && !draws).then(|| Self {
            starter: SystemEnv::new(system),
            streams: (0..count).map(|_| Random::arbitrary()).collect(),
            blocks: vec![Simulator::new(system); count.div_ceil(LANES)],
        })
    }

    /// Starts an episode of the environment `at`, and returns its observation.
    pub fn reset(
        &mut self,
        at: usize,
        seed: Option<u64>,
        options: &ResetOptions,
    ) -> Result<&[f32], EnvError> {
        let starter = &mut self.starter;
        starter.random.clone_from(&self.streams[at]);
        starter.reset(seed, options)?;
        self.streams[at].clone_from(&starter.random);
        let inputs = self.blocks[at / LANES].inputs.iter_mut();
        for (lanes, &value) in inputs.zip(&starter.simulator().inputs) {
            lanes.0[at % LANES] = value;
        }
        Ok(starter.observation())
    }

    /// Steps each environment, but resets those whose entry in `steps` ended an episode.
    pub fn step(
        &mut self,
        actions: &[Action],
        steps: &mut [Step],
        observations: &mut [f32],
    ) -> Result<(), EnvError> {
        let spec = self.starter.spec();
        let (width, limit) = (spec.features.len(), spec.max_steps as f64);
        if let Some(Action(action)) = actions.iter().find(|a| a.index() >= spec.actions.len()) {
            return Err(EnvError(format!("{} has no action {action}", spec.name)));
        }
        let (options, mut finite) = (ResetOptions::new(), true);
        for (block, actions) in actions.chunks(LANES).enumerate() {
            let (first, simulator) = (block * LANES, &mut self.blocks[block]);
            let mut chosen = Lanes::default();
            for (lane, action) in chosen.0.iter_mut().zip(actions) {
                *lane = action.0.into();
            }
            let (rewards, ends) = simulator.step(chosen);
            let periods = *simulator.input(Input::Period);
            let seen = &mut observations[first * width..][..actions.len() * width];
            for (feature, lanes) in simulator.observe().iter().enumerate() {
                for (row, &value) in seen.chunks_exact_mut(width).zip(&lanes.0) {
                    row[feature] = value as f32;
                }
            }
            for (lane, step) in steps[first..][..actions.len()].iter_mut().enumerate() {
                *step = if step.terminated || step.truncated {
                    let start = self.reset(first + lane, None, &options)?;
                    seen[lane * width..][..width].copy_from_slice(start);
                    RESET_STEP
                } else {
                    Step {
                        reward: rewards.0[lane],
                        terminated: ends.0[lane] != 0.0,
                        truncated: periods.0[lane] >= limit,
                    }
                };
            }
            finite &= seen.iter().fold(true, |all, x| all & x.is_finite());
        }
        match finite {
            true => Ok(()),
            false => Err(EnvError("an observation is NaN or infinite".into())),
        }
    }
}
