//! Tabular Q-learning (Watkins and Dayan, 1992), with DQN's ε-greedy exploration.

use rand_pcg::Pcg64;
use soundwood_envs::{Action, Spec, Step};

use super::{Classic, Scaling};
use crate::explore::Explorer;
use crate::table::Table;
use crate::{LearnError, Teacher, TrainSettings};

/// The n-th update of an entry moves it by n to this power, and at least by `learning_rate`. Powers between -1 and
/// -1/2 converge, and those near -1/2 forget early errors soonest (Even-Dar and Mansour, 2003).
const STEP_POWER: f32 = -0.55;

pub struct QLearning<'a> {
    spec: &'a Spec,
    settings: &'a TrainSettings,
    explorer: Explorer<'a>,
    table: Table,
    /// For each entry of the table, its updates so far.
    visits: Vec<f32>,
    /// The entry of the latest action.
    entry: usize,
}

impl<'a> QLearning<'a> {
    pub fn new(spec: &'a Spec, settings: &'a TrainSettings) -> Self {
        Self {
            spec,
            settings,
            explorer: Explorer::new(spec, settings),
            table: Table::new(spec.actions.len()),
            visits: Vec::new(),
            entry: 0,
        }
    }
}

impl Classic for QLearning<'_> {
    const SCALES: bool = false;

    fn act(
        &mut self,
        observation: &[f32],
        elapsed: f64,
        rng: &mut Pcg64,
    ) -> Result<Action, LearnError> {
        if let Some(at) = observation.iter().position(|x| x.fract() != 0.0) {
            let expected = format!(
                "another agent: a table needs whole-number features, and `{}` is {}",
                self.spec.features[at], observation[at]
            );
            return Err(LearnError::Setting {
                key: "train.agent",
                expected,
            });
        }
        let row = self.table.row(observation);
        let action = (self.explorer.random_action(false, elapsed, rng))
            .unwrap_or_else(|| Action::greedy(&self.table.values[row.clone()]));
        self.entry = row.start + action.index();
        Ok(action)
    }

    fn learn(&mut self, step: Step, next: &[f32], _: f64) -> Result<bool, LearnError> {
        let future = match self.table.get(next) {
            Some(values) if !step.terminated => values[Action::greedy(values).index()],
            _ => 0.0,
        };
        let target = (step.reward * self.settings.reward_scale.unwrap_or(1.0)
            + self.settings.gamma * f64::from(future)) as f32;
        self.visits.resize(self.table.values.len(), 0.0);
        self.visits[self.entry] += 1.0;
        let rate = self.visits[self.entry]
            .powf(STEP_POWER)
            .max(self.settings.learning_rate as f32)
            .min(1.0);
        let value = &mut self.table.values[self.entry];
        *value += rate * (target - *value);
        Ok(true)
    }

    fn teacher(&self, _: &Scaling) -> Result<Teacher, LearnError> {
        Teacher::of_table(
            self.spec.features.clone(),
            self.spec.actions.clone(),
            self.table.clone(),
        )
    }
}
