//! Trees and teachers as policies for a batch of runs.

use std::array::from_fn;

use soundwood_agents::Teacher;
use soundwood_envs::{Action, Control, LANES, Lanes};
use soundwood_trees::LaneTree;

use crate::batch::Row;
use crate::runs::Policy;

/// The counted nanoseconds of one test or term in all lanes, and of a teacher's choice in all.
const TEST_EFFORT: u64 = 5;
const TEACHER_EFFORT: u64 = 15_000;

impl Policy for LaneTree {
    #[inline]
    fn act(&mut self, readings: &[Row]) -> Row {
        LaneTree::act(self, readings)
    }

    #[inline]
    fn steer(&mut self, readings: &[Row], controls: &mut [Row]) {
        LaneTree::steer(self, readings, controls);
    }

    fn effort(&self) -> u64 {
        TEST_EFFORT * (self.splits() + self.terms()) as u64
    }
}

/// A teacher, and the ranges of its system's controls.
#[derive(Clone, Copy)]
pub struct Taught<'a>(pub &'a Teacher, pub &'a [Control]);

fn observations(readings: &[Row]) -> Vec<f32> {
    let observation = |lane: usize| readings.iter().map(move |row| row.0[lane]);
    // A run that has blown up is of no interest, and a user's function may refuse it.
    let finite = |x: f32| if x.is_finite() { x } else { 0.0 };
    (0..LANES).flat_map(observation).map(finite).collect()
}

impl Policy for Taught<'_> {
    fn act(&mut self, readings: &[Row]) -> Row {
        let mut actions = [Action(0); LANES];
        soundwood_envs::Policy::act_all(self.0, &observations(readings), &mut actions);
        Lanes(actions.map(|action| action.0 as f32))
    }

    fn steer(&mut self, readings: &[Row], controls: &mut [Row]) {
        let mut set = vec![0.0; LANES * controls.len()];
        soundwood_envs::Policy::control_all(self.0, self.1, &observations(readings), &mut set);
        for (at, row) in controls.iter_mut().enumerate() {
            *row = Lanes(from_fn(|lane| set[lane * self.1.len() + at]));
        }
    }

    fn effort(&self) -> u64 {
        TEACHER_EFFORT
    }
}
