//! COOL-MC's other agents, which learn as they go and keep no replay buffer. One loop runs them all, with DQN's
//! evaluations, early stop and checkpoints.

mod hill_climbing;
mod q_learning;
mod reinforce;

use ndarray::{Array1, Axis};
use rand::RngExt;
use rand_pcg::Pcg64;
use soundwood_envs::{Action, ResetOptions, Step, World};

pub use hill_climbing::HillClimbing;
pub use q_learning::QLearning;
pub use reinforce::Reinforce;

use crate::rollout::{fresh_seeds, rows};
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

/// An agent sees `(observation - mean) * scale`.
pub struct Scaling {
    mean: Vec<f32>,
    scale: Vec<f32>,
}

impl Scaling {
    fn of(observations: &[f32], width: usize) -> Self {
        let observations = rows(observations, width).mapv(f64::from);
        let mean = observations
            .mean_axis(Axis(0))
            .unwrap_or_else(|| Array1::zeros(width));
        let inverse = |deviation: f64| {
            if deviation > 1e-9 {
                deviation.recip() as f32
            } else {
                1.0
            }
        };
        Self {
            mean: mean.mapv(|mean| mean as f32).to_vec(),
            scale: observations.std_axis(Axis(0), 0.0).mapv(inverse).to_vec(),
        }
    }

    fn apply(&self, observation: &[f32], scaled: &mut Vec<f32>) {
        scaled.clear();
        scaled.extend(
            observation
                .iter()
                .zip(&self.mean)
                .zip(&self.scale)
                .map(|((x, mean), scale)| (x - mean) * scale),
        );
    }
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
    let mut scaling = Scaling {
        mean: vec![0.0; width],
        scale: vec![1.0; width],
    };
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
            scaling.apply(env.observation(), &mut seen);
            let outcome = env.step(agent.act(&seen, elapsed, rng)?)?;
            if !(outcome.reward.is_finite() && env.observation().iter().all(|x| x.is_finite())) {
                return Err(LearnError::NotFinite("a reward or an observation"));
            }
            scaling.apply(env.observation(), &mut seen);
            updates += u64::from(agent.learn(outcome, &seen, elapsed)?);
            outcome
        };
        step += 1;
        is_over = outcome.terminated || outcome.truncated || step == warm_up;
        if step == warm_up {
            scaling = Scaling::of(&seen, width);
        }

        if selector.ends_at(step, updates, step > warm_up, &|| agent.teacher(&scaling))? {
            break;
        }
    }
    selector.finish(agent.teacher(&scaling)?, step, updates)
}
