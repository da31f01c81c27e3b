//! Gymnasium's interface: an environment with discrete actions or continuous controls, and a policy for it.

use std::collections::BTreeMap;

use crate::{Control, Law};

/// The index of an action in its environment's list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Action(pub u32);

impl Action {
    /// The action at `index` in the list.
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    /// The first action of the greatest value.
    pub fn greedy<T: PartialOrd>(values: &[T]) -> Self {
        let better = |best: usize, at: usize| if values[at] > values[best] { at } else { best };
        Self::at((1..values.len()).fold(0, better))
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An environment's spaces and limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    /// The names of an observation's entries.
    pub features: Vec<String>,
    /// The observation space's lower corner; an entry may be infinite.
    pub low: Vec<f32>,
    /// The observation space's upper corner.
    pub high: Vec<f32>,
    pub actions: Vec<String>,
    /// An environment has these or actions, and never both.
    pub controls: Vec<Control>,
    /// An episode is truncated after this many steps.
    pub max_steps: u64,
    /// The mean return at which the task counts as solved.
    pub reward_threshold: Option<f64>,
}

impl Spec {
    /// Whether a policy has anything to choose.
    pub fn takes_policy(&self) -> bool {
        !(self.actions.is_empty() && self.controls.is_empty())
    }
}

/// What one step brought, apart from the new observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub reward: f64,
    /// The episode reached an end of its own: nothing follows the new state.
    pub terminated: bool,
    /// The episode ran out of steps.
    pub truncated: bool,
}

/// Gymnasium's `options` argument of `reset`.
pub type ResetOptions = BTreeMap<String, f64>;

/// Why an environment could not be reset or stepped.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct EnvError(pub String);

/// One running environment.
pub trait Env: Send {
    fn spec(&self) -> &Spec;

    /// Starts an episode. Without a seed, the random stream goes on.
    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError>;

    fn step(&mut self, action: Action) -> Result<Step, EnvError>;

    /// A step of an environment with controls. Each is clipped to its range.
    fn drive(&mut self, _controls: &[f32]) -> Result<Step, EnvError> {
        Err(EnvError(format!("{} has no controls", self.spec().name)))
    }

    /// What the policy sees after the latest `reset` or `step`.
    fn observation(&self) -> &[f32];
}

/// Something that makes environments, all alike.
pub trait World: Send + Sync {
    fn spec(&self) -> &Spec;

    fn make(&self) -> Result<Box<dyn Env>, EnvError>;

    /// An environment to learn from, with the same spaces. Returns are always measured on [`Self::make`]'s.
    fn practice(&self) -> Result<Box<dyn Env>, EnvError> {
        self.make()
    }

    /// Without one, a student is judged by how closely it follows its teacher.
    fn has_reward(&self) -> bool {
        true
    }
}

/// A deterministic choice of action for each observation.
pub trait Policy: Sync {
    fn act(&self, observation: &[f32]) -> Action;

    /// What its actions stand for, if it sets controls.
    fn laws(&self) -> &[Law] {
        &[]
    }

    /// Roughly the nanoseconds that a decision takes, where that is far more than a tree's.
    fn effort(&self) -> usize {
        0
    }

    /// Writes the controls that are held, within `ranges`, for observations that lie one after another.
    fn control_all(&self, ranges: &[Control], observations: &[f32], controls: &mut [f32]) {
        let width = observations.len() / (controls.len() / ranges.len()).max(1);
        for (row, controls) in controls.chunks_mut(ranges.len()).enumerate() {
            let seen = &observations[row * width..][..width];
            let law = &self.laws()[self.act(seen).index()];
            law.apply(ranges, |at| seen[at], |at, value| controls[at] = value);
        }
    }

    /// Acts on `actions.len()` observations that lie one after another.
    fn act_all(&self, observations: &[f32], actions: &mut [Action]) {
        let width = observations.len() / actions.len().max(1);
        for (row, action) in actions.iter_mut().enumerate() {
            *action = self.act(&observations[row * width..][..width]);
        }
    }
}
