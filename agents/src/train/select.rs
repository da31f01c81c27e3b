//! Evaluating teachers during training, and keeping the best.

use std::ops::Range;

use rand::Rng;
use serde::{Deserialize, Serialize};
use soundwood_envs::World;

use super::{Observer, Progress, Trained};
use crate::rollout::{fresh_seeds, test_seeds};
use crate::{LearnError, Teacher, TrainSettings, evaluate};

/// A few lucky episodes must not end training: this many more have to agree.
const CONFIRMING_EPISODES: usize = 100;

/// One point of the learning curve: the greedy policy's mean return on the selection episodes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    pub step: u64,
    #[serde(rename = "return")]
    pub mean_return: f64,
}

pub struct Selector<'a> {
    world: &'a dyn World,
    observer: Observer<'a>,
    eval_freq: u64,
    seeds: Range<u64>,
    confirming_seeds: Range<u64>,
    /// The return that ends training, if any does.
    target: Option<f64>,
    best: Option<(f64, Teacher)>,
    curve: Vec<CurvePoint>,
}

impl<'a> Selector<'a> {
    pub fn new(
        world: &'a dyn World,
        settings: &TrainSettings,
        observer: Observer<'a>,
        rng: &mut impl Rng,
    ) -> Self {
        let target = settings.target_return.or(world.spec().reward_threshold);
        Self {
            world,
            observer,
            eval_freq: settings.eval_freq,
            seeds: fresh_seeds(rng, settings.n_eval_episodes),
            confirming_seeds: fresh_seeds(rng, CONFIRMING_EPISODES),
            target: target.filter(|_| settings.early_stop),
            best: None,
            curve: Vec::new(),
        }
    }

    /// After a step: evaluates the teacher if it `has_learnt` and that is due, and tells the observer. Returns whether to stop.
    pub(crate) fn ends_at(
        &mut self,
        step: u64,
        gradient_steps: u64,
        has_learnt: bool,
        snapshot: &dyn Fn() -> Result<Teacher, LearnError>,
    ) -> Result<bool, LearnError> {
        let is_due = has_learnt && step.is_multiple_of(self.eval_freq);
        let solved = is_due && self.consider(snapshot()?, step)?;
        let progress = Progress {
            step,
            gradient_steps,
            curve: &self.curve,
            snapshot,
        };
        Ok((self.observer)(&progress).is_break() || solved)
    }

    /// Scores a teacher, and keeps it unless an earlier one was better. Returns whether to stop.
    fn consider(&mut self, teacher: Teacher, step: u64) -> Result<bool, LearnError> {
        let mean = |seeds: &Range<u64>| {
            evaluate(self.world, &teacher, seeds.clone()).map(|episodes| episodes.mean_return())
        };
        let solves = |score| self.target.is_some_and(|target| score >= target);
        let mean_return = mean(&self.seeds)?;
        let score = match solves(mean_return) {
            true => mean(&self.confirming_seeds)?,
            false => mean_return,
        };
        let solved = solves(score);
        self.curve.push(CurvePoint { step, mean_return });
        if self.best.as_ref().is_none_or(|(best, _)| score >= *best) {
            self.best = Some((score, teacher));
        }
        Ok(solved)
    }

    /// What training brought. Its teacher is the best, the `last` one included.
    pub fn finish(
        mut self,
        last: Teacher,
        step: u64,
        gradient_steps: u64,
    ) -> Result<Trained, LearnError> {
        if self.curve.last().is_none_or(|point| point.step < step) {
            self.consider(last, step)?;
        }
        let (_, teacher) = self.best.expect("a teacher was considered");
        Ok(Trained {
            mean_return: evaluate(self.world, &teacher, test_seeds())?.mean_return(),
            teacher,
            steps: step,
            gradient_steps,
            curve: self.curve,
        })
    }
}
