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

    /// [`Self::new`], but 128 or more of a built-in with actions run in vector lanes. Their starts are the same,
    /// and a step's doubles may differ in the last bits.
    pub fn fastest(system: &System, count: usize) -> Result<Self, EnvError> {
        let suits_lanes = count >= MIN_FOR_LANES && system.spec.controls.is_empty();
        let lanes = suits_lanes.then(|| LaneEnvs::new(system, count));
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
        if let (Envs::Lanes(lanes), false) = (&mut self.envs, self.observations.is_empty()) {
            lanes.step(actions, &mut self.steps, &mut self.observations)?;
            return Ok(&self.steps);
        }
        self.step_each(|at, env| env.step(actions[at]))
    }

    /// [`Self::step`] for environments with controls, which lie one environment's after another's.
    pub fn drive(&mut self, controls: &[f32]) -> Result<&[Step], EnvError> {
        let width = match &self.envs {
            Envs::Each(envs) => envs.first().map_or(0, |env| env.spec().controls.len()),
            Envs::Lanes(_) => 0,
        };
        let (expected, found) = (width * self.steps.len(), controls.len());
        if found != expected || width == 0 {
            return Err(EnvError(format!(
                "expected {expected} controls, found {found}"
            )));
        }
        self.step_each(|at, env| env.drive(&controls[at * width..][..width]))
    }

    fn step_each(
        &mut self,
        take: impl Fn(usize, &mut dyn Env) -> Result<Step, EnvError>,
    ) -> Result<&[Step], EnvError> {
        let (Envs::Each(envs), false) = (&mut self.envs, self.observations.is_empty()) else {
            return Err(EnvError("call `reset` before `step`".into()));
        };
        let width = self.observations.len() / envs.len();
        let rows = self.observations.chunks_exact_mut(width).enumerate();
        for ((env, step), (at, row)) in envs.iter_mut().zip(&mut self.steps).zip(rows) {
            *step = match step.terminated || step.truncated {
                true => env.reset(None, &ResetOptions::new()).map(|()| RESET_STEP)?,
                false => take(at, env.as_mut())?,
            };
            row.copy_from_slice(env.observation());
        }
        Ok(&self.steps)
    }

    /// The environments' observations, one after another.
    pub fn observations(&self) -> &[f32] {
        &self.observations
    }
}
