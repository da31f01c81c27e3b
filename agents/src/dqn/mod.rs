//! Deep Q-learning (Mnih et al., 2015), with double Q (van Hasselt et al., 2016) and n-step
//! returns as options. Its schedule is Stable-Baselines3's.

mod explore;
mod replay;
mod select;
mod update;

use std::ops::ControlFlow;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use soundwood_envs::{ResetOptions, World};

use crate::classic::{self, HillClimbing, QLearning, Reinforce};
use crate::network::{Mlp, Native, QNetwork};
use crate::rollout::{check_spaces, fresh_seeds, test_seeds};
use crate::{AgentKind, Backend, LearnError, Teacher, TrainSettings, evaluate};
pub(crate) use explore::Explorer;
use replay::Replay;
pub use select::CurvePoint;
pub(crate) use select::Selector;
use update::Agent;

/// Fewer random steps than this say too little about the scales of features and rewards.
const SCALING_STEPS: u64 = 100;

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
    observer: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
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
    backend: impl FnOnce(&Mlp) -> Result<N, LearnError>,
    world: &dyn World,
    settings: &TrainSettings,
    seed: u64,
    observer: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Trained, LearnError> {
    let spec = world.spec();
    settings.validate()?;
    check_spaces(spec)?;
    let rng = &mut Pcg64::seed_from_u64(seed);
    let widths = [
        &[spec.features.len()],
        &settings.net_arch[..],
        &[spec.actions.len()],
    ]
    .concat();
    let mut network = backend(&Mlp::random(&widths, settings.activation_fn, rng))?;
    match settings.agent {
        AgentKind::Dqn => dqn(&mut network, world, settings, rng, observer),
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
            Reinforce::new(network, spec, settings),
            world,
            settings,
            rng,
            observer,
        ),
    }
}

fn dqn(
    network: &mut dyn QNetwork,
    world: &dyn World,
    settings: &TrainSettings,
    rng: &mut Pcg64,
    observer: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<Trained, LearnError> {
    let spec = world.spec();
    let mut agent = Agent::new(network, spec, settings);
    let mut replay = Replay::new(spec, settings);
    let mut explorer = Explorer::new(spec, settings);
    let mut selector = Selector::new(world, settings, rng);
    let warm_up = match settings.normalize_observations || settings.reward_scale.is_none() {
        true => settings.learning_starts.max(SCALING_STEPS),
        false => settings.learning_starts,
    };
    let burst = u64::try_from(settings.gradient_steps).unwrap_or(settings.train_freq);

    let mut env = world.practice()?;
    env.reset(Some(fresh_seeds(rng, 1).start), &ResetOptions::new())?;
    let (mut step, mut gradient_steps) = (0, 0);
    while step < settings.steps {
        let elapsed = step as f64 / settings.steps as f64;
        let action = explorer
            .random_action(step < warm_up, elapsed, rng)
            .unwrap_or_else(|| agent.act(env.observation()));
        if replay.record(env.as_mut(), action)? {
            env.reset(None, &ResetOptions::new())?;
        }
        step += 1;

        if step == warm_up {
            agent.calibrate(&replay, step, spec);
        }
        if step.is_multiple_of(settings.target_update_interval) {
            agent.update_target(&mut replay);
        }
        if step > warm_up && step.is_multiple_of(settings.train_freq) && replay.len() > 0 {
            let rate = settings.learning_rate * (1.0 - settings.learning_rate_decay * elapsed);
            for _ in 0..burst {
                if !agent.learn(&mut replay, rate as f32, rng).is_finite() {
                    return Err(LearnError::Diverged { step });
                }
            }
            gradient_steps += burst;
        }

        let due = step.is_multiple_of(settings.eval_freq) && step > warm_up;
        let solved = due && selector.consider(agent.teacher(spec, step)?, step)?;
        let progress = Progress {
            step,
            gradient_steps,
            curve: selector.curve(),
            snapshot: &|| agent.teacher(spec, step),
        };
        if observer(&progress).is_break() || solved {
            break;
        }
    }

    let (teacher, curve) = selector.finish(agent.teacher(spec, step)?, step)?;
    Ok(Trained {
        mean_return: evaluate(world, &teacher, test_seeds())?.mean_return(),
        teacher,
        steps: step,
        gradient_steps,
        curve,
    })
}
