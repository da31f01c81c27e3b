//! The most likely path that shows why a threshold fails, by Dijkstra's search (Han and Katoen, 2007).
//! It illustrates a refutation, and is no part of its proof.

use std::collections::BinaryHeap;

use crate::prism::{Extreme, Measure};
use soundwood_envs::Action;

use super::graph::complement;
use super::{Halt, Space};
use soundwood_verdict::{Bounds, Meter, Reason};

/// The search gives up after this many partial paths.
const MAX_NODES: usize = 20_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// The variables' values, from a state that the query is about.
    pub states: Vec<Vec<i32>>,
    /// The label of each step, if it has one.
    pub labels: Vec<Option<Action>>,
    /// Of this path alone, given its choices.
    pub probability: f64,
}

/// A path through `open` states that ends in an `end` state within `steps`; or, if it `lasts`, that takes all the steps
/// and is still open.
struct Wanted {
    open: Vec<bool>,
    end: Vec<bool>,
    steps: Option<u64>,
    lasts: bool,
}

/// A path, by its last step.
struct Node {
    before: u32,
    choice: u32,
    state: u32,
    steps: u32,
}

impl Space {
    /// A probability that is too high is shown by a path that satisfies the formula, and one that is `too_low` by a path
    /// that breaks it. A reward is shown by a path to its goal, or to where the goal is out of reach.
    pub(super) fn witness(
        &self,
        measure: &Measure,
        too_low: bool,
        start: usize,
        values: &[Bounds],
        meter: &mut Meter,
    ) -> Result<Option<Path>, Halt> {
        let everywhere = |truth| vec![truth; self.len()];
        let wanted = match measure {
            Measure::Next(goal) => {
                let goal = self.satisfying(goal)?;
                let steps = self.matrix.choices_of(start).flat_map(|choice| {
                    self.matrix
                        .entries(choice)
                        .map(move |entry| (choice, entry))
                });
                let best = steps
                    .filter(|(_, (target, _))| goal[*target] != too_low)
                    .max_by(|a, b| a.1.1.total_cmp(&b.1.1));
                return Ok(best.map(|(choice, (target, probability))| {
                    self.path(start, [(choice, target)], probability)
                }));
            }
            // No one path says much of these.
            Measure::TotalReward { .. } | Measure::RewardAt { .. } => return Ok(None),
            Measure::Until { steps, .. } if steps.first > 0 => return Ok(None),
            Measure::Until {
                stay,
                goal,
                steps,
                negated,
            } => {
                let (open, goal) = self.open_and_goal(stay, goal)?;
                let misses = too_low != *negated;
                let end = match (misses, steps.last) {
                    (false, _) => goal,
                    (true, Some(_)) => (0..self.len())
                        .map(|state| !open[state] && !goal[state])
                        .collect(),
                    (true, None) => self.lost(&open, &goal, start, meter)?,
                };
                Wanted {
                    open,
                    end,
                    steps: steps.last,
                    lasts: misses,
                }
            }
            Measure::RewardUntil { goal, .. } => {
                let mut end = self.satisfying(goal)?;
                let open = complement(&end);
                if values[start][0] == f64::INFINITY {
                    end = self.lost(&open, &end, start, meter)?;
                }
                Wanted {
                    open,
                    end,
                    steps: None,
                    lasts: false,
                }
            }
            Measure::RewardWithin { steps, .. } => Wanted {
                open: everywhere(true),
                end: everywhere(false),
                steps: Some(*steps),
                lasts: true,
            },
        };
        Ok(self.search(start, &wanted, meter))
    }

    /// Where the goal is out of reach. If `start` leads to no such state, it is where some choices avoid the goal forever.
    fn lost(
        &self,
        open: &[bool],
        goal: &[bool],
        start: usize,
        meter: &mut Meter,
    ) -> Result<Vec<bool>, Reason> {
        let hopeless = complement(&self.possibly(open, goal, Extreme::Max, |_| true, meter)?);
        match self.possibly(open, &hopeless, Extreme::Max, |_| true, meter)?[start] {
            true => Ok(hopeless),
            false => Ok(complement(&self.possibly(
                open,
                goal,
                Extreme::Min,
                |_| true,
                meter,
            )?)),
        }
    }

    fn search(&self, start: usize, wanted: &Wanted, meter: &Meter) -> Option<Path> {
        // A less likely path to a state is of use only if its number of steps is better: its rank is higher.
        let rank = |steps: u32| match (wanted.steps, wanted.lasts) {
            (None, _) => 1,
            (_, true) => steps + 1,
            (_, false) => u32::MAX - steps,
        };
        // For each state: the best rank that has been followed, and the cost and rank of the cheapest path in the queue.
        let (mut followed, mut cheapest) =
            (vec![0; self.len()], vec![(f64::INFINITY, 0); self.len()]);
        let mut nodes = vec![Node {
            before: 0,
            choice: 0,
            state: start as u32,
            steps: 0,
        }];
        // Costs are -ln p, which are not negative and so are ordered as their bits are.
        let mut queue = BinaryHeap::from([std::cmp::Reverse((0_u64, 0_u32))]);
        while let Some(std::cmp::Reverse((cost, mut at))) = queue.pop() {
            let Node { state, steps, .. } = nodes[at as usize];
            let (state, cost, is_over) = (
                state as usize,
                f64::from_bits(cost),
                wanted.steps == Some(steps.into()),
            );
            if wanted.end[state] || (wanted.lasts && is_over && wanted.open[state]) {
                let mut moves = Vec::new();
                while at > 0 {
                    let node = &nodes[at as usize];
                    moves.push((node.choice as usize, node.state as usize));
                    at = node.before;
                }
                return Some(self.path(start, moves.into_iter().rev(), (-cost).exp()));
            }
            if is_over || !wanted.open[state] || followed[state] >= rank(steps) {
                continue;
            }
            followed[state] = rank(steps);
            for choice in self.matrix.choices_of(state) {
                for (target, probability) in self.matrix.entries(choice) {
                    let (cost, rank) = (cost + probability.min(1.0).ln().abs(), rank(steps + 1));
                    if rank > followed[target]
                        && (cost < cheapest[target].0 || rank > cheapest[target].1)
                    {
                        cheapest[target] = if cost <= cheapest[target].0 {
                            (cost, rank)
                        } else {
                            cheapest[target]
                        };
                        queue.push(std::cmp::Reverse((cost.to_bits(), nodes.len() as u32)));
                        nodes.push(Node {
                            before: at,
                            choice: choice as u32,
                            state: target as u32,
                            steps: steps + 1,
                        });
                    }
                }
            }
            if nodes.len() > MAX_NODES || meter.check().is_err() {
                break;
            }
        }
        None
    }

    fn path(
        &self,
        start: usize,
        moves: impl IntoIterator<Item = (usize, usize)>,
        probability: f64,
    ) -> Path {
        let values = |state| {
            let mut values = vec![0; self.program.variables.len()];
            self.state(state, &mut values);
            values
        };
        let mut path = Path {
            states: vec![values(start)],
            labels: Vec::new(),
            probability,
        };
        for (choice, target) in moves {
            path.labels
                .push(self.labels[choice].filter(|&label| label != self.program.unlabelled()));
            path.states.push(values(target));
        }
        path
    }
}
