//! Several environments stepped together, as Gymnasium's `SyncVectorEnv` with its `NextStep` autoreset.

use crate::{Action, Env, EnvError, ResetOptions, Step, World};

/// What the step that resets an environment reports.
const RESET_STEP: Step = Step {
    reward: 0.0,
    terminated: false,
    truncated: false,
};

pub struct VectorEnv {
    envs: Vec<Box<dyn Env>>,
    observations: Vec<f32>,
    steps: Vec<Step>,
}

impl VectorEnv {
    pub fn new(world: &dyn World, count: usize) -> Result<Self, EnvError> {
        Ok(Self {
            envs: (0..count).map(|_| world.make()).collect::<Result<_, _>>()?,
            observations: Vec::new(),
            steps: vec![RESET_STEP; count],
        })
    }

    /// Starts every episode. Environment `i` takes the seed `seed + i`.
    pub fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        self.steps.fill(RESET_STEP);
        self.observations.clear();
        for (env, i) in self.envs.iter_mut().zip(0..) {
            env.reset(seed.map(|seed| seed.wrapping_add(i)), options)?;
            self.observations.extend_from_slice(env.observation());
        }
        Ok(())
    }

    /// Steps each environment. One whose episode ended on the step before ignores its action and is reset.
    pub fn step(&mut self, actions: &[Action]) -> Result<&[Step], EnvError> {
        if actions.len() != self.envs.len() {
            let (expected, found) = (self.envs.len(), actions.len());
            return Err(EnvError(format!(
                "expected {expected} actions, found {found}"
            )));
        }
        self.observations.clear();
        for ((env, step), &action) in self.envs.iter_mut().zip(&mut self.steps).zip(actions) {
            *step = match step.terminated || step.truncated {
                true => env.reset(None, &ResetOptions::new()).map(|()| RESET_STEP)?,
                false => env.step(action)?,
            };
            self.observations.extend_from_slice(env.observation());
        }
        Ok(&self.steps)
    }

    /// The environments' observations, one after another.
    pub fn observations(&self) -> &[f32] {
        &self.observations
    }
}
