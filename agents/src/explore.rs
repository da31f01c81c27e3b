//! ε-greedy exploration whose random actions may last several steps (Dabney et al., 2021).

use rand::{Rng, RngExt};
use soundwood_envs::{Action, Control, Spec};

use crate::TrainSettings;

/// A random control is drawn from a range this many times its own and then clipped, so that it often pushes fully.
const OVERREACH: f64 = 1.5;

pub struct Explorer<'a> {
    settings: &'a TrainSettings,
    actions: usize,
    ranges: Vec<Control>,
    held: Action,
    held_controls: Vec<f32>,
    /// The steps for which what is held is still taken.
    remaining: u32,
}

impl<'a> Explorer<'a> {
    pub fn new(spec: &Spec, settings: &'a TrainSettings) -> Self {
        Self {
            settings,
            actions: spec.actions.len(),
            ranges: spec.controls.clone(),
            held: Action(0),
            held_controls: vec![0.0; spec.controls.len()],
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
        self.explores(always, elapsed, rng).then_some(self.held)
    }

    /// The same for controls.
    pub fn random_controls(
        &mut self,
        always: bool,
        elapsed: f64,
        rng: &mut impl Rng,
    ) -> Option<&[f32]> {
        (self.explores(always, elapsed, rng)).then_some(&self.held_controls)
    }

    fn explores(&mut self, always: bool, elapsed: f64, rng: &mut impl Rng) -> bool {
        if self.remaining == 0 {
            let epsilon = if always { 1.0 } else { self.epsilon(elapsed) };
            let longest = self.settings.exploration_repeat;
            // Runs start just so often that they fill the share ε of all steps.
            let mean_length = f64::from(longest + 1) / 2.0;
            if rng.random::<f64>() >= epsilon / (epsilon + mean_length * (1.0 - epsilon)) {
                return false;
            }
            if self.actions > 0 {
                self.held = Action::at(rng.random_range(0..self.actions));
            }
            for (held, range) in self.held_controls.iter_mut().zip(&self.ranges) {
                let share = 0.5 + OVERREACH * (rng.random::<f64>() - 0.5);
                *held = range.held(range.low + share * (range.high - range.low));
            }
            self.remaining = rng.random_range(1..=longest);
        }
        self.remaining -= 1;
        true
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
