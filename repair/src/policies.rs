//! Trees and teachers as policies for a batch of runs.

use soundwood_agents::Teacher;
use soundwood_envs::{Action, LANES, Lanes};
use soundwood_trees::LaneTree;

use crate::batch::Row;
use crate::runs::Policy;

/// The counted nanoseconds of one test in all lanes, and of a teacher's choice in all.
const TEST_EFFORT: u64 = 5;
const TEACHER_EFFORT: u64 = 15_000;

impl Policy for LaneTree {
    #[inline]
    fn act(&mut self, readings: &[Row]) -> Row {
        LaneTree::act(self, readings)
    }

    fn effort(&self) -> u64 {
        TEST_EFFORT * self.splits() as u64
    }
}

impl Policy for &Teacher {
    fn act(&mut self, readings: &[Row]) -> Row {
        let observation = |lane: usize| readings.iter().map(move |row| row.0[lane]);
        let observations: Vec<f32> = (0..LANES).flat_map(observation).collect();
        let mut actions = [Action(0); LANES];
        soundwood_envs::Policy::act_all(*self, &observations, &mut actions);
        Lanes(actions.map(|action| action.0 as f32))
    }

    fn effort(&self) -> u64 {
        TEACHER_EFFORT
    }
}
