//! A model as an environment. It is simulated state by state, and its state space is never built.
//!
//! - **Actions:** the commands' labels, by name. A disabled one gives way to the first that is enabled. Where choices
//!   remain (several commands with that label, or unlabelled ones), each is as likely as another.
//! - **Observations:** the variables, by name; false is 0 and true is 1.
//! - **Reward:** that of the state that is left, and of the action that is taken.
//! - **Start:** any initial state, each as likely as another.
//! - **End:** a state that cannot be left and earns nothing, or one that meets [`Episodes::terminate`].

use std::sync::Arc;

use super::{Expr, Program, Stepper};
use soundwood_envs::{Action, Env, EnvError, Random, ResetOptions, Spec, Step, World};

/// What an episode needs beyond the model.
#[derive(Clone, Debug)]
pub struct Episodes {
    /// The index of the rewards to earn.
    pub rewards: Option<usize>,
    /// Whether those are costs, of which an agent gets the negative.
    pub minimize: bool,
    pub terminate: Option<Expr>,
    pub max_steps: u64,
    pub reward_threshold: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct PrismWorld {
    pub program: Arc<Program>,
    pub episodes: Episodes,
    spec: Arc<Spec>,
}

impl PrismWorld {
    pub fn new(program: Arc<Program>, episodes: Episodes) -> Self {
        let variables = program.variables.iter();
        let spec = Spec {
            controls: Vec::new(),
            name: program.name.clone(),
            features: variables
                .clone()
                .map(|variable| variable.name.clone())
                .collect(),
            low: variables
                .clone()
                .map(|variable| variable.low as f32)
                .collect(),
            high: variables.map(|variable| variable.high as f32).collect(),
            actions: program.actions().to_vec(),
            max_steps: episodes.max_steps,
            reward_threshold: episodes.reward_threshold,
        };
        Self {
            program,
            episodes,
            spec: spec.into(),
        }
    }

    pub fn env(&self) -> PrismEnv {
        PrismEnv {
            world: self.clone(),
            stepper: Stepper::new(&self.program),
            random: Random::new(0),
            observation: self.spec.low.clone(),
            steps: None,
            taken: None,
        }
    }
}

impl World for PrismWorld {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(self.env()))
    }
}

#[derive(Clone, Debug)]
pub struct PrismEnv {
    world: PrismWorld,
    stepper: Stepper,
    random: Random,
    observation: Vec<f32>,
    /// The steps of this episode, once there is one.
    steps: Option<u64>,
    taken: Option<Action>,
}

impl PrismEnv {
    pub fn stepper(&self) -> &Stepper {
        &self.stepper
    }

    /// The label of the latest step, if it had one.
    pub fn taken(&self) -> Option<&str> {
        self.world
            .program
            .labels
            .get(self.taken?.index())
            .map(String::as_str)
    }

    fn observe(&mut self) {
        let pairs = self.observation.iter_mut().zip(self.stepper.state());
        pairs.for_each(|(seen, &value)| *seen = value as f32);
    }

    fn reward(&self, label: Option<Action>) -> Result<f64, EnvError> {
        let Episodes {
            rewards, minimize, ..
        } = self.world.episodes;
        let reward = rewards.map_or(Ok(0.0), |at| {
            self.stepper
                .reward(&self.world.program.rewards[at], label, true)
        })?;
        Ok(if minimize { 0.0 - reward } else { reward })
    }

    /// Draws the label of the next step, by its share of the choices that remain.
    fn choose(&mut self, action: Action) -> Result<Option<Action>, EnvError> {
        let (actions, unlabelled) = (
            self.world.spec.actions.len(),
            self.world.program.unlabelled(),
        );
        if action.index() >= actions.max(1) {
            return Err(EnvError(format!("there is no action {}", action.0)));
        }
        let labels = match actions {
            0 => 0..unlabelled.0,
            _ => self
                .stepper
                .resolve(action)?
                .map_or(0..0, |taken| taken.0..taken.0 + 1),
        };
        let (mut chosen, mut total) = (None, 0.0);
        for label in labels.map(Action).chain([unlabelled]) {
            let count = self.stepper.count(label)? as f64;
            total += count;
            if count > 0.0 && (chosen.is_none() || self.random.uniform(0.0, total) < count) {
                chosen = Some(label);
            }
        }
        Ok(chosen)
    }

    fn has_ended(&mut self) -> Result<bool, EnvError> {
        if let Some(condition) = &self.world.episodes.terminate
            && self.stepper.satisfies(condition)?
        {
            return Ok(true);
        }
        for label in (0..=self.world.program.unlabelled().0).map(Action) {
            // A faulty update is reported if it is ever taken.
            let enabled = self.stepper.prepare(label).map(|choices| choices > 0);
            if enabled.is_err()
                || (enabled? && !(self.stepper.stays() && self.reward(Some(label))? == 0.0))
            {
                return Ok(false);
            }
        }
        Ok(self.reward(None)? == 0.0)
    }
}

impl Env for PrismEnv {
    fn spec(&self) -> &Spec {
        &self.world.spec
    }

    /// `options` set variables of the start.
    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        if let Some(seed) = seed {
            self.random = Random::new(seed);
        }
        let program = &self.world.program;
        let (starts, words) = (program.starts()?, program.words());
        self.stepper
            .enter(&starts[self.random.index(starts.len() / words) * words..][..words]);
        if !options.is_empty() {
            let (mut state, mut code) = (self.stepper.state().to_vec(), Vec::new());
            for (name, &value) in options {
                let at = program.variable(name).map_err(EnvError)?;
                let (low, high) = (program.variables[at].low, program.variables[at].high);
                if value.fract() != 0.0 || value < low.into() || value > high.into() {
                    return Err(EnvError(format!(
                        "the start {name}={value} is not in [{low}..{high}]"
                    )));
                }
                state[at] = value as i32;
            }
            program.encode(&state, &mut code);
            self.stepper.enter(&code);
        }
        (self.steps, self.taken) = (Some(0), None);
        self.observe();
        Ok(())
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        let steps = 1 + self
            .steps
            .ok_or_else(|| EnvError("call `reset` before `step`".to_owned()))?;
        self.taken = self.choose(action)?;
        let reward = self.reward(self.taken)?;
        if let Some(label) = self.taken {
            self.stepper.prepare(label)?;
            self.stepper.draw(&mut self.random);
            self.observe();
        }
        self.steps = Some(steps);
        Ok(Step {
            reward,
            terminated: self.has_ended()?,
            truncated: steps >= self.world.spec.max_steps,
        })
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }
}
