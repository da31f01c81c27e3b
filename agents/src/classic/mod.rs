//! COOL-MC's other agents, which learn as they go and keep no replay buffer. One loop runs them all, with DQN's
//! evaluations, early stop and checkpoints.

mod hill_climbing;
mod q_learning;
mod reinforce;

use rand::RngExt;
use rand_pcg::Pcg64;
use soundwood_envs::{Action, ResetOptions, Step, World};

pub use hill_climbing::HillClimbing;
pub use q_learning::QLearning;
pub use reinforce::Reinforce;

use crate::rollout::{fresh_seeds, rows};
use crate::scaling::Scaling;
use crate::train::{Observer, Selector};
use crate::{LearnError, Teacher, TrainSettings, Trained};

pub trait Classic {
    /// Whether it learns from features that are standardised by some random steps.
    const SCALES: bool = true;

    /// The seed of the episode that starts now.
    fn begin(&mut self, rng: &mut Pcg64) -> u64 {
        fresh_seeds(rng, 1).start
    }

    /// `elapsed` is the share of training done.
    fn act(
        &mut self,
        observation: &[f32],
        elapsed: f64,
        rng: &mut Pcg64,
    ) -> Result<Action, LearnError>;

    /// Takes in what the latest action brought. Returns whether it made an update.
    fn learn(&mut self, step: Step, next: &[f32], elapsed: f64) -> Result<bool, LearnError>;

    fn teacher(&self, scaling: &Scaling) -> Result<Teacher, LearnError>;
}

pub fn train<A: Classic>(
    mut agent: A,
    world: &dyn World,
    settings: &TrainSettings,
    rng: &mut Pcg64,
    observer: Observer,
) -> Result<Trained, LearnError> {
    let (spec, options) = (world.spec(), ResetOptions::new());
    let width = spec.features.len();
    let mut selector = Selector::new(world, settings, observer, rng);
    let mut scaling = Scaling::identity(width);
    let warm_up = if A::SCALES && settings.normalize_observations {
        settings.learning_starts
    } else {
        0
    };

    let (mut env, mut seen, mut is_over) = (world.practice()?, Vec::new(), true);
    let (mut step, mut updates) = (0, 0);
    while step < settings.steps {
        let (is_random, elapsed) = (step < warm_up, step as f64 / settings.steps as f64);
        if is_over {
            let seed = if is_random {
                fresh_seeds(rng, 1).start
            } else {
                agent.begin(rng)
            };
            env.reset(Some(seed), &options)?;
        }
        let outcome = if is_random {
            seen.extend_from_slice(env.observation());
            env.step(Action::at(rng.random_range(0..spec.actions.len())))?
        } else {
            scaling.load([env.observation()], &mut seen);
            let outcome = env.step(agent.act(&seen, elapsed, rng)?)?;
            if !(outcome.reward.is_finite() && env.observation().iter().all(|x| x.is_finite())) {
                return Err(LearnError::NotFinite("a reward or an observation"));
            }
            scaling.load([env.observation()], &mut seen);
            updates += u64::from(agent.learn(outcome, &seen, elapsed)?);
            outcome
        };
        step += 1;
        is_over = outcome.terminated || outcome.truncated || step == warm_up;
        if step == warm_up {
            scaling = Scaling::of(rows(&seen, width));
        }

        if selector.ends_at(step, updates, step > warm_up, &|| agent.teacher(&scaling))? {
            break;
        }
    }
    selector.finish(agent.teacher(&scaling)?, step, updates)
}
