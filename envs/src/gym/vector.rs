//! Several environments stepped together, as Gymnasium's `SyncVectorEnv` with its `NextStep` autoreset.

use super::lane_envs::LaneEnvs;
use crate::{Action, Env, EnvError, ResetOptions, Step, System, World};

/// What the step that resets an environment reports.
pub(super) const RESET_STEP: Step = Step {
    reward: 0.0,
    terminated: false,
    truncated: false,
};

/// Fewer environments gain little from lanes, and so keep the reference arithmetic.
const MIN_FOR_LANES: usize = 128;

pub struct VectorEnv {
    envs: Envs,
    /// Empty before the first reset.
    observations: Vec<f32>,
    steps: Vec<Step>,
}

enum Envs {
    Each(Vec<Box<dyn Env>>),
    Lanes(Box<LaneEnvs>),
}

impl VectorEnv {
    pub fn new(world: &dyn World, count: usize) -> Result<Self, EnvError> {
        let envs = (0..count).map(|_| world.make()).collect::<Result<_, _>>()?;
        Ok(Self::of(Envs::Each(envs), count))
    }

    /// [`Self::new`], but 128 or more of a built-in run in vector lanes. Their starts are the same, and a step's
    /// doubles may differ in the last bits.
    pub fn fastest(system: &System, count: usize) -> Result<Self, EnvError> {
        let lanes = (count >= MIN_FOR_LANES).then(|| LaneEnvs::new(system, count));
        match lanes.flatten() {
            Some(lanes) => Ok(Self::of(Envs::Lanes(Box::new(lanes)), count)),
            None => Self::new(system, count),
        }
    }

    fn of(envs: Envs, count: usize) -> Self {
        Self {
            envs,
            observations: Vec::new(),
            steps: vec![RESET_STEP; count],
        }
    }

    /// Starts every episode. Environment `i` takes the seed `seed + i`.
    pub fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        self.steps.fill(RESET_STEP);
        self.observations.clear();
        let mut observations = Vec::new();
        for at in 0..self.steps.len() {
            let seed = seed.map(|seed| seed.wrapping_add(at as u64));
            observations.extend_from_slice(match &mut self.envs {
                Envs::Each(envs) => {
                    envs[at].reset(seed, options)?;
                    envs[at].observation()
                }
                Envs::Lanes(lanes) => lanes.reset(at, seed, options)?,
            });
        }
        self.observations = observations;
        Ok(())
    }

    /// Steps each environment. One whose episode ended on the step before ignores its action and is reset.
    pub fn step(&mut self, actions: &[Action]) -> Result<&[Step], EnvError> {
        if actions.len() != self.steps.len() {
            let (expected, found) = (self.steps.len(), actions.len());
            return Err(EnvError(format!(
                "expected {expected} actions, found {found}"
            )));
        }
        if self.observations.is_empty() {
            return Err(EnvError("call `reset` before `step`".into()));
        }
        match &mut self.envs {
            Envs::Lanes(lanes) => lanes.step(actions, &mut self.steps, &mut self.observations)?,
            Envs::Each(envs) => {
                let width = self.observations.len() / envs.len();
                let rows = self.observations.chunks_exact_mut(width).zip(actions);
                for ((env, step), (row, &action)) in envs.iter_mut().zip(&mut self.steps).zip(rows)
                {
                    *step = match step.terminated || step.truncated {
                        true => env.reset(None, &ResetOptions::new()).map(|()| RESET_STEP)?,
                        false => env.step(action)?,
                    };
                    row.copy_from_slice(env.observation());
                }
            }
        }
        Ok(&self.steps)
    }

    /// The environments' observations, one after another.
    pub fn observations(&self) -> &[f32] {
        &self.observations
    }
}
