//! Twin delayed deep deterministic policy gradients (Fujimoto, van Hoof and Meger, 2018), with n-step returns, and
//! with DQN's random actions, which may be held. Its schedule is Stable-Baselines3's.

mod update;

use rand_pcg::Pcg64;
use soundwood_envs::{ResetOptions, World};

use crate::explore::Explorer;
use crate::network::{Mlp, QNetwork};
use crate::replay::Replay;
use crate::rollout::{Choice, fresh_seeds};
use crate::train::{Observer, Selector};
use crate::{LearnError, TrainSettings, Trained};
use update::Agent;

pub(crate) fn train<N: QNetwork>(
    backend: impl Fn(&Mlp) -> Result<N, LearnError>,
    world: &dyn World,
    settings: &TrainSettings,
    rng: &mut Pcg64,
    observer: Observer,
) -> Result<Trained, LearnError> {
    let spec = world.spec();
    let mut agent = Agent::new(backend, spec, settings, rng)?;
    let mut replay = Replay::new(spec, settings);
    let mut explorer = Explorer::new(spec, settings);
    let mut selector = Selector::new(world, settings, observer, rng);
    let (warm_up, burst) = (settings.warm_up(), settings.burst());

    let mut env = world.practice()?;
    env.reset(Some(fresh_seeds(rng, 1).start), &ResetOptions::new())?;
    let (mut step, mut gradient_steps) = (0, 0);
    while step < settings.steps {
        let elapsed = step as f64 / settings.steps as f64;
        let controls = match explorer.random_controls(step < warm_up, elapsed, rng) {
            Some(controls) => controls,
            None => agent.act(env.observation(), rng),
        };
        if controls.iter().any(|control| control.is_nan()) {
            return Err(LearnError::Diverged { step });
        }
        if replay.record(env.as_mut(), Choice::Controls(controls))? {
            env.reset(None, &ResetOptions::new())?;
        }
        step += 1;

        if step == warm_up {
            agent.calibrate(&replay, step);
        }
        if step > warm_up && step.is_multiple_of(settings.train_freq) && replay.len() > 0 {
            let rate = settings.learning_rate_at(elapsed);
            for _ in 0..burst {
                gradient_steps += 1;
                agent.learn(&replay, gradient_steps, rate, rng);
            }
        }

        if selector.ends_at(step, gradient_steps, step > warm_up, &|| {
            agent.teacher(step)
        })? {
            break;
        }
    }
    selector.finish(agent.teacher(step)?, step, gradient_steps)
}
