//! The kinds of model that an experiment can be about. The pipeline asks a [`Model`] and never looks inside.

mod evaluate;
mod sentence;
mod system;
mod trajectory;

use soundwood_envs::{Policy, Spec, World};
use soundwood_trees::Tree;
use soundwood_verifier::{Options, Picture};

pub(crate) use evaluate::Monitor;
pub use system::SystemModel;
pub use trajectory::{Instant, Start, Trajectory};

use crate::results::{EvalResult, PropertyResult};
use crate::{Control, Error};

/// A world, with the properties claimed of it.
#[derive(Clone, Debug)]
pub enum Model {
    /// Equations over a continuous state: a built-in, or a user's `[system]`.
    System(SystemModel),
}

impl Model {
    pub fn spec(&self) -> &Spec {
        match self {
            Self::System(model) => &model.system.spec,
        }
    }

    /// Whether nothing can be said of it without a policy.
    pub fn needs_policy(&self) -> bool {
        !self.spec().actions.is_empty()
    }

    /// The model as something to learn in, or what it lacks for that.
    pub fn world(&self) -> Result<&dyn World, Error> {
        match self {
            Self::System(model) => model.world(),
        }
    }

    pub fn property_names(&self) -> Vec<&str> {
        match self {
            Self::System(model) => model.properties.iter().map(|p| p.name.as_str()).collect(),
        }
    }

    /// Decides the property at `index`.
    pub fn verify(
        &self,
        index: usize,
        policy: Option<&Tree>,
        options: &Options,
    ) -> (PropertyResult, Picture) {
        match self {
            Self::System(model) => model.verify(&model.properties[index], policy, options),
        }
    }

    /// Samples episodes that no learner has seen. Seed 0 gives those whose return a run reports.
    pub fn evaluate(
        &self,
        policy: Option<&dyn Policy>,
        episodes: u64,
        seed: u64,
        control: &Control,
    ) -> Result<EvalResult, Error> {
        match self {
            Self::System(model) => model.evaluate(policy, episodes, seed, control),
        }
    }
}
