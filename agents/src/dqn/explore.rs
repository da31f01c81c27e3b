//! ε-greedy exploration whose random actions may last several steps (Dabney et al., 2021).

use rand::{Rng, RngExt};
use soundwood_envs::{Action, Spec};

use crate::TrainSettings;

pub struct Explorer<'a> {
    settings: &'a TrainSettings,
    actions: usize,
    held: Action,
    /// The steps for which `held` is still taken.
    remaining: u32,
}

impl<'a> Explorer<'a> {
    pub fn new(spec: &Spec, settings: &'a TrainSettings) -> Self {
        Self {
            settings,
            actions: spec.actions.len(),
            held: Action(0),
            remaining: 0,
        }
    }

    /// A random action, or none if the greedy one is due. `elapsed` is the share of training done.
    pub fn random_action(
        &mut self,
        always: bool,
        elapsed: f64,
        rng: &mut impl Rng,
    ) -> Option<Action> {
        if self.remaining == 0 {
            let epsilon = if always { 1.0 } else { self.epsilon(elapsed) };
            let longest = self.settings.exploration_repeat;
            // Runs start just so often that they fill the share ε of all steps.
            let mean_length = f64::from(longest + 1) / 2.0;
            if rng.random::<f64>() >= epsilon / (epsilon + mean_length * (1.0 - epsilon)) {
                return None;
            }
            self.held = Action::at(rng.random_range(0..self.actions));
            self.remaining = rng.random_range(1..=longest);
        }
        self.remaining -= 1;
        Some(self.held)
    }

    fn epsilon(&self, elapsed: f64) -> f64 {
        let settings = self.settings;
        let (first, last) = (
            settings.exploration_initial_eps,
            settings.exploration_final_eps,
        );
        match elapsed < settings.exploration_fraction {
            true => first + (last - first) * elapsed / settings.exploration_fraction,
            false => last,
        }
    }
}
