//! Training a teacher with the agent and the back end that the settings name.

mod select;

use std::ops::ControlFlow;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use soundwood_envs::World;

pub use select::CurvePoint;
pub(crate) use select::Selector;

use crate::classic::{self, HillClimbing, QLearning, Reinforce};
use crate::network::{Mlp, Native, QNetwork};
use crate::rollout::check_spaces;
use crate::{AgentKind, Backend, LearnError, Teacher, TrainSettings, dqn, td3};

/// Is called after every environment step, and may end training there.
pub type Observer<'a> = &'a mut dyn FnMut(&Progress) -> ControlFlow<()>;

/// What training brought.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The best teacher seen.
    pub teacher: Teacher,
    pub steps: u64,
    pub gradient_steps: u64,
    /// The teacher's mean return on the test episodes, which training and selection never see.
    pub mean_return: f64,
    pub curve: Vec<CurvePoint>,
}

/// What an observer sees after every environment step. Looking changes nothing.
pub struct Progress<'a> {
    /// The steps taken so far.
    pub step: u64,
    pub gradient_steps: u64,
    /// The evaluations so far.
    pub curve: &'a [CurvePoint],
    pub(crate) snapshot: &'a dyn Fn() -> Result<Teacher, LearnError>,
}

impl Progress<'_> {
    /// A checkpoint: the network as it is now.
    pub fn teacher(&self) -> Result<Teacher, LearnError> {
        (self.snapshot)()
    }
}

/// Trains a teacher on the back end that the settings name. If `observer` breaks, training ends there.
pub fn train(
    world: &dyn World,
    settings: &TrainSettings,
    seed: u64,
    observer: Observer,
) -> Result<Trained, LearnError> {
    match settings.backend {
        Backend::Native => train_on(|mlp| Ok(Native::new(mlp)), world, settings, seed, observer),
        #[cfg(feature = "torch")]
        Backend::Torch => {
            let torch = |mlp: &Mlp| crate::network::Torch::new(mlp, &settings.device);
            train_on(torch, world, settings, seed, observer)
        }
        #[cfg(not(feature = "torch"))]
        Backend::Torch => Err(LearnError::NoTorch),
    }
}

/// [`train`] on the back end that `backend` makes from the initial weights.
pub fn train_on<N: QNetwork>(
    backend: impl Fn(&Mlp) -> Result<N, LearnError>,
    world: &dyn World,
    settings: &TrainSettings,
    seed: u64,
    observer: Observer,
) -> Result<Trained, LearnError> {
    let spec = world.spec();
    check_spaces(spec)?;
    settings.check_agent(spec)?;
    settings.validate()?;
    let rng = &mut Pcg64::seed_from_u64(seed);
    let (features, actions) = (spec.features.len(), spec.actions.len());
    let first = |rng: &mut Pcg64| backend(&settings.random_network(features, actions, rng));
    match settings.agent {
        AgentKind::Td3 => td3::train(&backend, world, settings, rng, observer),
        AgentKind::Dqn => dqn::train(&mut first(rng)?, world, settings, rng, observer),
        AgentKind::QLearning => classic::train(
            QLearning::new(spec, settings),
            world,
            settings,
            rng,
            observer,
        ),
        AgentKind::HillClimbing => {
            classic::train(HillClimbing::new(spec), world, settings, rng, observer)
        }
        AgentKind::Reinforce => classic::train(
            Reinforce::new(first(rng)?, spec, settings),
            world,
            settings,
            rng,
            observer,
        ),
    }
}
