//! Running a policy for whole episodes.

use std::ops::Range;

use ndarray::ArrayView2;
use rand::{Rng, RngExt};
use rayon::prelude::*;
use soundwood_envs::{Action, Env, EnvError, Policy, ResetOptions, Spec, Step, World};

use crate::teacher::unusable;
use crate::{ActionValues, LearnError};

/// Reported returns are means over this many episodes, seeded from [`TEST_SEED`] up.
pub const TEST_EPISODES: u64 = 100;

/// The first seed of the episodes that are reported. Learners draw their own from above 2^62.
pub const TEST_SEED: u64 = 2_000_000;

/// Episodes that run side by side on one thread, so that a network is asked in batches.
const GROUP: u64 = 8;

/// `count` fresh seeds, none of which is a test seed.
pub(crate) fn fresh_seeds(rng: &mut impl Rng, count: usize) -> Range<u64> {
    let first = rng.random_range(1 << 62..3 << 61);
    first..first + count as u64
}

pub(crate) fn test_seeds() -> Range<u64> {
    TEST_SEED..TEST_SEED + TEST_EPISODES
}

/// Observations that lie one after another, as a matrix.
pub(crate) fn rows(observations: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((observations.len() / width, width), observations)
        .expect("observations are whole rows")
}

/// Refuses a world in which there is nothing to see or to choose.
pub(crate) fn check_spaces(spec: &Spec) -> Result<(), EnvError> {
    if spec.features.is_empty() || !spec.takes_policy() {
        let name = &spec.name;
        return Err(EnvError(format!(
            "{name} needs features and actions to learn from"
        )));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Episode {
    pub seed: u64,
    /// The undiscounted return.
    pub total_reward: f64,
    pub steps: u64,
    /// It reached an end of its own, be it a goal or a fall.
    pub terminated: bool,
}

/// Episodes in the order of their seeds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation {
    pub episodes: Vec<Episode>,
}

impl Evaluation {
    pub fn mean_return(&self) -> f64 {
        self.returns().sum::<f64>() / self.episodes.len() as f64
    }

    pub fn worst_return(&self) -> f64 {
        self.returns().fold(f64::INFINITY, f64::min)
    }

    fn returns(&self) -> impl Iterator<Item = f64> {
        self.episodes.iter().map(|episode| episode.total_reward)
    }
}

/// Runs one episode for each seed, on all threads.
pub fn evaluate(
    world: &dyn World,
    policy: &dyn Policy,
    seeds: Range<u64>,
) -> Result<Evaluation, LearnError> {
    Ok(roll_out(world, &acting(policy, world.spec()), seeds, false)?.0)
}

/// A teacher's mean return on the episodes whose return is reported.
pub fn test_return(world: &dyn World, teacher: &dyn ActionValues) -> Result<f64, LearnError> {
    let actor = greedily(teacher, world.spec());
    Ok(roll_out(world, &actor, test_seeds(), false)?
        .0
        .mean_return())
}

/// The same for any policy.
pub fn test_return_of(world: &dyn World, policy: &dyn Policy) -> Result<f64, LearnError> {
    Ok(evaluate(world, policy, test_seeds())?.mean_return())
}

/// What a policy does in one step.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    Action(Action),
    Controls(&'a [f32]),
}

impl Choice<'_> {
    pub fn take(self, env: &mut dyn Env) -> Result<Step, EnvError> {
        match self {
            Self::Action(action) => env.step(action),
            Self::Controls(controls) => env.drive(controls),
        }
    }
}

/// What it does for each of a batch of observations. Only one of the lists is filled.
#[derive(Default)]
pub(crate) struct Choices {
    pub actions: Vec<Action>,
    pub controls: Vec<f32>,
    width: usize,
}

impl Choices {
    pub fn resize(&mut self, rows: usize, spec: &Spec) {
        self.width = spec.controls.len();
        self.controls.resize(rows * self.width, 0.0);
        (self.actions).resize(if self.width == 0 { rows } else { 0 }, Action(0));
    }

    fn of(&self, row: usize) -> Choice<'_> {
        match self.width {
            0 => Choice::Action(self.actions[row]),
            width => Choice::Controls(&self.controls[row * width..][..width]),
        }
    }
}

/// A batched policy that may fail.
pub(crate) trait Actor: Fn(&[f32], &mut Choices) -> Result<(), LearnError> + Sync {}

impl<F: Fn(&[f32], &mut Choices) -> Result<(), LearnError> + Sync> Actor for F {}

pub(crate) fn acting(policy: &dyn Policy, spec: &Spec) -> impl Actor {
    |observations: &[f32], choices: &mut Choices| {
        match spec.controls[..] {
            [] => policy.act_all(observations, &mut choices.actions),
            _ => policy.control_all(&spec.controls, observations, &mut choices.controls),
        }
        Ok(())
    }
}

pub(crate) fn greedily(teacher: &dyn ActionValues, spec: &Spec) -> impl Actor {
    let (width, count) = (spec.features.len(), spec.actions.len());
    move |observations: &[f32], choices: &mut Choices| {
        if count == 0 {
            teacher.action_values(rows(observations, width), &mut choices.controls)?;
            for (value, control) in choices
                .controls
                .iter_mut()
                .zip(spec.controls.iter().cycle())
            {
                *value = control.held((*value).into());
            }
            return match choices.controls.iter().all(|value| value.is_finite()) {
                true => Ok(()),
                false => Err(unusable("it gave a control that is NaN or infinite")),
            };
        }
        let mut values = vec![0.0; choices.actions.len() * count];
        teacher.action_values(rows(observations, width), &mut values)?;
        for (action, values) in choices.actions.iter_mut().zip(values.chunks(count)) {
            *action = Action::greedy(values);
        }
        Ok(())
    }
}

/// The episodes and, if `record` is set, every observation that was acted on.
pub(crate) fn roll_out(
    world: &dyn World,
    actor: &impl Actor,
    seeds: Range<u64>,
    record: bool,
) -> Result<(Evaluation, Vec<f32>), LearnError> {
    let firsts: Vec<u64> = seeds.clone().step_by(GROUP as usize).collect();
    let group = |idle: &mut Vec<Box<dyn Env>>, &first: &u64| {
        let seeds = first..seeds.end.min(first.saturating_add(GROUP));
        side_by_side(world, idle, actor, seeds, record)
    };
    let groups: Vec<_> = firsts.par_iter().map_init(Vec::new, group).collect();
    let (mut episodes, mut seen) = (Vec::new(), Vec::new());
    for group in groups {
        let group = group?;
        episodes.extend(group.0);
        seen.extend(group.1);
    }
    Ok((Evaluation { episodes }, seen))
}

/// Making an environment costs as much as a short episode, so they are taken from `idle`, and left there.
fn side_by_side(
    world: &dyn World,
    idle: &mut Vec<Box<dyn Env>>,
    actor: &impl Actor,
    seeds: Range<u64>,
    record: bool,
) -> Result<(Vec<Episode>, Vec<f32>), LearnError> {
    let (mut episodes, mut running) = (Vec::new(), Vec::new());
    for seed in seeds {
        let mut env = idle.pop().map_or_else(|| world.make(), Ok)?;
        env.reset(Some(seed), &ResetOptions::new())?;
        running.push((episodes.len(), env));
        episodes.push(Episode {
            seed,
            ..Episode::default()
        });
    }
    let (mut seen, mut choices) = (Vec::new(), Choices::default());
    let width = world.spec().features.len();
    while !running.is_empty() {
        let start = if record { seen.len() } else { 0 };
        seen.resize(start + running.len() * width, 0.0);
        for (row, (_, env)) in seen[start..].chunks_exact_mut(width.max(1)).zip(&running) {
            // For a few numbers that were just stored, a call of `memcpy` would cost as much as the step.
            for (seen, &value) in row.iter_mut().zip(env.observation()) {
                *seen = value;
            }
        }
        choices.resize(running.len(), world.spec());
        actor(&seen[start..], &mut choices)?;
        for at in (0..running.len()).rev() {
            let (index, env) = &mut running[at];
            let (step, episode) = (choices.of(at).take(env.as_mut())?, &mut episodes[*index]);
            if !step.reward.is_finite() {
                return Err(LearnError::NotFinite("a reward"));
            }
            episode.total_reward += step.reward;
            episode.steps += 1;
            episode.terminated = step.terminated;
            if step.terminated || step.truncated {
                idle.push(running.swap_remove(at).1);
            }
        }
    }
    Ok((episodes, if record { seen } else { Vec::new() }))
}
