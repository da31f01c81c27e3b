//! Episodes of a system that has no reward, in which a tree can only follow its teacher.

use std::ops::Deref;

use soundwood_envs::{
    Action, Env, EnvError, Horizon, ResetOptions, Spec, Step, System, SystemEnv, World,
};

use super::SystemModel;
use crate::Error;

/// Larger observations are of a run that has blown up.
const SANE: f32 = 1e9;

/// A model's own world, or one that is made for it.
pub enum Taught<'a> {
    Rewarded(&'a dyn World),
    Unrewarded(Box<dyn World>),
}

impl<'a> Deref for Taught<'a> {
    type Target = dyn World + 'a;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Rewarded(world) => *world,
            Self::Unrewarded(world) => &**world,
        }
    }
}

/// A world or an environment whose episodes last as long as the properties look, or until they blow up: a teacher need not
/// be stable past its claims' horizon, and nor is a first student.
pub(super) struct Unrewarded<T>(T);

impl Unrewarded<System> {
    /// A system with no reset of its own starts where its first property does.
    pub fn of(model: &SystemModel) -> Result<Self, Error> {
        let mut system = model.system.clone();
        if let Err(error) = model.check_reset() {
            system.reset.ranges = model.properties.first().ok_or(error)?.initial[0].clone();
        }
        let ends = model
            .properties
            .iter()
            .map(|property| match property.horizon {
                Horizon::Periods(periods) => periods.clamp(1, super::MAX_PERIODS),
                Horizon::Forever => system.spec.max_steps,
            });
        system.spec.max_steps = ends.max().unwrap_or(system.spec.max_steps);
        Ok(Self(system))
    }
}

impl World for Unrewarded<System> {
    fn spec(&self) -> &Spec {
        &self.0.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(Unrewarded(SystemEnv::new(&self.0))))
    }

    fn has_reward(&self) -> bool {
        false
    }
}

impl Env for Unrewarded<SystemEnv> {
    fn spec(&self) -> &Spec {
        self.0.spec()
    }

    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        self.0.reset(seed, options)
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        let mut step = self.0.advance(action, None);
        step.terminated |= !self.observation().iter().all(|x| x.abs() < SANE);
        Ok(step)
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        self.0.set_controls(controls);
        self.step(Action(0))
    }

    fn observation(&self) -> &[f32] {
        self.0.observation()
    }
}
