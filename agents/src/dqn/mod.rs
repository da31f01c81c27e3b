//! Deep Q-learning (Mnih et al., 2015), with double Q (van Hasselt et al., 2016) and n-step
//! returns as options. Its schedule is Stable-Baselines3's.

mod update;

use rand_pcg::Pcg64;
use soundwood_envs::{ResetOptions, World};

use crate::explore::Explorer;
use crate::network::QNetwork;
use crate::replay::Replay;
use crate::rollout::{Choice, fresh_seeds};
use crate::train::{Observer, Selector};
use crate::{LearnError, TrainSettings, Trained};
use update::Agent;

pub(crate) fn train(
    network: &mut dyn QNetwork,
    world: &dyn World,
    settings: &TrainSettings,
    rng: &mut Pcg64,
    observer: Observer,
) -> Result<Trained, LearnError> {
    let spec = world.spec();
    let mut agent = Agent::new(network, spec, settings);
    let mut replay = Replay::new(spec, settings);
    let mut explorer = Explorer::new(spec, settings);
    let mut selector = Selector::new(world, settings, observer, rng);
    let (warm_up, burst) = (settings.warm_up(), settings.burst());

    let mut env = world.practice()?;
    env.reset(Some(fresh_seeds(rng, 1).start), &ResetOptions::new())?;
    let (mut step, mut gradient_steps) = (0, 0);
    while step < settings.steps {
        let elapsed = step as f64 / settings.steps as f64;
        let action = explorer
            .random_action(step < warm_up, elapsed, rng)
            .unwrap_or_else(|| agent.act(env.observation()));
        if replay.record(env.as_mut(), Choice::Action(action))? {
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
            let rate = settings.learning_rate_at(elapsed);
            for _ in 0..burst {
                if !agent.learn(&mut replay, rate, rng).is_finite() {
                    return Err(LearnError::Diverged { step });
                }
            }
            gradient_steps += burst;
        }

        if selector.ends_at(step, gradient_steps, step > warm_up, &|| {
            agent.teacher(spec, step)
        })? {
            break;
        }
    }
    selector.finish(agent.teacher(spec, step)?, step, gradient_steps)
}
