//! The states that were built, their choices, and what holds and is earned in them.

use std::sync::{Arc, OnceLock};

use crate::prism::{Expr, Filter, Measure, Program, Query, Stepper};
use rayon::prelude::*;
use soundwood_envs::{Action, EnvError};

use super::graph::Predecessors;
use super::matrix::Matrix;
use super::round::{above, below, error};
use soundwood_verdict::{Bounds, Halt, Meter, Reason};

/// The states in one thread's task, when each is visited.
const STATES: usize = 1 << 14;
/// The rewards of about this many choices are found in a unit of work.
const REWARDS_PER_WORK: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub states: usize,
    pub choices: usize,
    pub transitions: usize,
    pub initial_states: usize,
    /// States with no enabled command. Each has a loop, which counts as a choice and a transition.
    pub deadlock_states: usize,
    /// States in which the policy picked a disabled action, and the first enabled one was taken.
    pub fallback_states: usize,
    /// The furthest from 1 that a command's probabilities summed. They were scaled to 1.
    #[serde(default)]
    pub probability_gap: f64,
}

pub struct Space {
    pub(super) program: Arc<Program>,
    pub(super) matrix: Matrix,
    pub(super) codes: Vec<u64>,
    /// Each choice's label. A loop that was added, and a DTMC's mix of commands, have none.
    pub(super) labels: Vec<Option<Action>>,
    /// No probability is further from the truth than this many roundings.
    pub(super) roundings: usize,
    pub(super) predecessors: OnceLock<Predecessors>,
    pub(super) size: Size,
}

/// What each choice earns, and the most roundings in one of those numbers.
pub(super) struct Earned {
    pub rewards: Vec<f64>,
    pub roundings: usize,
}

impl Space {
    pub fn size(&self) -> Size {
        self.size
    }

    /// Writes the variables' values in the state with this number.
    pub fn state(&self, number: usize, values: &mut [i32]) {
        self.program.decode(self.code(number), values);
    }

    fn code(&self, state: usize) -> &[u64] {
        &self.codes[state * self.program.words()..][..self.program.words()]
    }

    pub(super) fn len(&self) -> usize {
        self.size.states
    }

    /// The states that `query` is about.
    pub(super) fn roots(&self, query: &Query) -> Result<Vec<usize>, Halt> {
        let Some((filter, condition)) = &query.filter else {
            return Ok((0..self.size.initial_states).collect());
        };
        let meets = self.satisfying(condition)?;
        let roots: Vec<usize> = (0..self.len()).filter(|&state| meets[state]).collect();
        match (roots.len(), filter) {
            (0, _) => Err(Halt::Fault(
                "no reachable state passes the filter".to_owned(),
            )),
            (count @ 2.., Filter::State) => Err(Halt::Fault(format!(
                "the filter must name one state, and {count} pass it"
            ))),
            _ => Ok(roots),
        }
    }

    /// The states from which `query` is asked, and those at which it aims. `G` aims at none.
    pub fn starts_and_goals(&self, query: &Query) -> Result<[Vec<usize>; 2], Halt> {
        let meets = match &query.measure {
            Measure::Next(goal)
            | Measure::RewardUntil { goal, .. }
            | Measure::Until {
                goal,
                negated: false,
                ..
            } => self.satisfying(goal)?,
            _ => Vec::new(),
        };
        Ok([
            self.roots(query)?,
            (0..meets.len()).filter(|&state| meets[state]).collect(),
        ])
    }

    /// Bounds on each state's own reward.
    pub(super) fn state_rewards(&self, rewards: Option<usize>) -> Result<Vec<Bounds>, EnvError> {
        let Some(rewards) = rewards.map(|at| &self.program.rewards[at]) else {
            return Ok(vec![[1.0; 2]; self.len()]);
        };
        let error = error(rewards.roundings() as f64);
        self.gather(|_, stepper, all| {
            all.push(match stepper.reward(rewards, None, false)? {
                0.0 => [0.0; 2],
                reward => [below(reward, error), above(reward, error)],
            });
            Ok(())
        })
    }

    /// Checks that `more` bytes fit beside the space and its predecessors.
    pub(super) fn hold(&self, more: usize, meter: &Meter) -> Result<(), Reason> {
        let Size {
            states,
            choices,
            transitions,
            ..
        } = self.size;
        meter.hold(
            self.matrix.bytes()
                + 8 * self.codes.len()
                + 4 * (states + 3 * choices + transitions)
                + more,
        )
    }

    /// What `visit` appends for each state in turn. Of several faults, the first state's is reported.
    fn gather<T: Send>(
        &self,
        visit: impl Fn(usize, &mut Stepper, &mut Vec<T>) -> Result<(), EnvError> + Sync,
    ) -> Result<Vec<T>, EnvError> {
        let piece = |piece: usize| {
            let (mut stepper, mut found) = (Stepper::new(&self.program), Vec::new());
            for state in piece * STATES..self.len().min((piece + 1) * STATES) {
                stepper.enter(self.code(state));
                visit(state, &mut stepper, &mut found)?;
            }
            Ok(found)
        };
        let pieces: Vec<Result<Vec<T>, EnvError>> = (0..self.len().div_ceil(STATES))
            .into_par_iter()
            .map(piece)
            .collect();
        Ok(pieces
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    pub(super) fn satisfying(&self, condition: &Expr) -> Result<Vec<bool>, EnvError> {
        match condition {
            Expr::Int(truth) => Ok(vec![*truth != 0; self.len()]),
            _ => self.gather(|_, stepper, found| {
                stepper.satisfies(condition).map(|truth| found.push(truth))
            }),
        }
    }

    /// The states in which `stay U goal` is not yet settled, and those that meet the goal.
    pub(super) fn open_and_goal(
        &self,
        stay: &Expr,
        goal: &Expr,
    ) -> Result<(Vec<bool>, Vec<bool>), EnvError> {
        let (stay, goal) = (self.satisfying(stay)?, self.satisfying(goal)?);
        Ok((
            stay.iter()
                .zip(&goal)
                .map(|(&stay, &goal)| stay && !goal)
                .collect(),
            goal,
        ))
    }

    /// What each choice earns of the program's `rewards`. Without those, it is 1.
    pub(super) fn earned(&self, rewards: Option<usize>, meter: &mut Meter) -> Result<Earned, Halt> {
        let Some(rewards) = rewards.map(|at| &self.program.rewards[at]) else {
            return Ok(Earned {
                rewards: vec![1.0; self.size.choices],
                roundings: 0,
            });
        };
        meter.spend(self.size.choices as u64 / REWARDS_PER_WORK)?;
        let earned = self.gather(|state, stepper, earned| {
            for &label in &self.labels[self.matrix.choices_of(state)] {
                let (mut sum, mut count) = (0.0, 0.0);
                if self.program.is_chain && label.is_none() {
                    for label in (0..=self.program.unlabelled().0).map(Action) {
                        if let choices @ 1.. = stepper.count(label)? {
                            sum += choices as f64 * stepper.reward(rewards, Some(label), false)?;
                            count += choices as f64;
                        }
                    }
                }
                earned.push(if count > 0.0 {
                    sum / count
                } else {
                    stepper.reward(rewards, label, false)?
                });
            }
            Ok(())
        })?;
        let mixing = if self.program.is_chain {
            2 * self.program.labels.len() + 4
        } else {
            0
        };
        Ok(Earned {
            rewards: earned,
            roundings: rewards.roundings() + mixing,
        })
    }
}
