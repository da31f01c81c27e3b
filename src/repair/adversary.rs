//! The attacks on all of an experiment's properties, sized from the teacher's own runs.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use soundwood_agents::Teacher;
use soundwood_envs::{Policy, Probe, Property, System, Time};
use soundwood_trees::{LaneTree, Tree};
use soundwood_verifier::grid_axes;

use super::Random;
use super::arena::Arena;
use super::beam::{Beam, Cell, Force, SEGMENT};
use super::practice::{Practice, Run};
use super::volley::Volley;
use crate::Error;
use crate::model::SystemModel;

pub const ATTACKS: usize = 16;

/// The jumps grow, so that a tree which is already sturdy still has something to gain.
const TUNING: Force = Force {
    segments: 64,
    from: 1.0,
    to: 2.5,
};

/// About what a proof does to a tree.
const TRIAL: Force = Force {
    segments: 200,
    from: 1.05,
    to: 1.05,
};

/// A cell is this share of how far the teacher moves in a segment.
const CELL: f32 = 0.2;

/// A jostle is this share of how far the teacher moves in a period.
const JOSTLE: f32 = 0.01;

/// The teacher's episodes that sizes are taken from, and their most periods after `after`.
const EPISODES: usize = 60;
const PERIODS: u64 = 100;

/// A grid with more variables than this makes a proof take seconds.
const FEW_VARIABLES: usize = 2;

#[derive(Clone)]
enum Attack {
    Beam(Beam),
    Volley(Volley),
}

#[derive(Clone)]
pub struct Adversary {
    /// Each with the properties that it stands for.
    arenas: Vec<(Arena, Vec<usize>)>,
    /// Attack i is in arena `i % arenas`.
    attacks: Vec<Attack>,
    /// For each state variable, whether a property can depend on it under a fixed action.
    matters: Vec<bool>,
    /// The arena of a built-in's own task, if its failures are to be kept rare.
    task: Option<usize>,
}

impl Adversary {
    /// Also returns the observations that the teacher met.
    pub fn new(
        model: &SystemModel,
        with_task: bool,
        practice: &Practice,
        teacher: &Teacher,
        tree: &Tree,
        random: &mut Random,
    ) -> Result<(Self, Vec<f32>), Error> {
        let system = &model.system;
        let task = model
            .builtin
            .as_ref()
            .map(|builtin| &builtin.1)
            .filter(|_| with_task);
        let mut properties: Vec<(&Property, Vec<usize>)> = Vec::new();
        for (index, property) in model.properties.iter().chain(task).enumerate() {
            // Of two that differ only in their kind of time, the simulator's is the cheaper to attack.
            match properties
                .iter_mut()
                .find(|(other, _)| other.is_like(property))
            {
                Some(twin) if property.time == Time::Stepped => {
                    *twin = (property, [&twin.1[..], &[index]].concat())
                }
                Some(twin) => twin.1.push(index),
                None => properties.push((property, vec![index])),
            }
        }
        let matters = system.variables_under(
            properties
                .iter()
                .flat_map(|(property, _)| property.conditions()),
        );
        let after = properties
            .iter()
            .map(|(property, _)| property.after)
            .max()
            .unwrap_or(0);
        let (runs, observations) = practice.runs(
            teacher as &dyn Policy,
            EPISODES,
            after.min(10_000) + PERIODS,
            random.random(),
        )?;

        let mut attack = |index: usize| {
            let property = properties[index % properties.len()].0;
            let best_margins = best_margins(system, property, &runs);
            let is_long = property.horizon.end() > 5 * SEGMENT
                && property.eventually.is_none()
                && property.at_end.is_none();
            let variables = system
                .variables_under(property.conditions())
                .into_iter()
                .filter(|&matters| matters)
                .count();
            match is_long && property.after == 0 && variables > FEW_VARIABLES {
                true => Attack::Beam(Beam::new(
                    Arc::new(cell(system, property, tree, &runs, best_margins[0])),
                    index / properties.len() % 2 == 1,
                    random,
                )),
                false => {
                    let along =
                        |variable: usize| JOSTLE * movement(&runs, 1, |state| state[variable]);
                    Attack::Volley(Volley::new(
                        property,
                        (0..system.state.len()).map(along).collect(),
                        best_margins,
                    ))
                }
            }
        };
        let adversary = Self {
            attacks: (0..ATTACKS.next_multiple_of(2 * properties.len()))
                .map(&mut attack)
                .collect(),
            task: task.and(
                properties
                    .iter()
                    .position(|(_, indices)| indices.contains(&model.properties.len())),
            ),
            arenas: properties
                .into_iter()
                .map(|(property, indices)| (Arena::new(system, property), indices))
                .collect(),
            matters,
        };
        Ok((adversary, observations))
    }

    pub fn attacks(&self) -> usize {
        self.attacks.len()
    }

    pub fn expects_a_long_proof(&self) -> bool {
        self.attacks
            .iter()
            .any(|attack| matches!(attack, Attack::Beam(_)))
    }

    /// The features that depend on a variable on which no property does. A tree that reads one is only harder to prove.
    pub fn irrelevant_features(&self, system: &System) -> Vec<usize> {
        let is_irrelevant = |&feature: &usize| {
            let read = system.variables_read(&[system.observe[feature]]);
            read.iter()
                .zip(&self.matters)
                .any(|(&read, &matters)| read && !matters)
        };
        let irrelevant: Vec<usize> = (0..system.observe.len()).filter(is_irrelevant).collect();
        if irrelevant.len() < system.observe.len() {
            irrelevant
        } else {
            Vec::new()
        }
    }

    /// The work that has not yet been taken.
    pub fn work(&self) -> u64 {
        self.arenas
            .iter()
            .map(|(arena, _)| arena.effort)
            .sum::<u64>()
            / 1000
    }

    /// The work done since the last call.
    pub fn take_work(&mut self) -> u64 {
        self.arenas
            .iter_mut()
            .map(|(arena, _)| std::mem::take(&mut arena.effort))
            .sum::<u64>()
            / 1000
    }

    /// Makes a counterexample's start one of its property's starts.
    pub fn remember(&mut self, property: usize, start: impl Iterator<Item = f64>) {
        if let Some((arena, _)) = self
            .arenas
            .iter_mut()
            .find(|(_, properties)| properties.contains(&property))
        {
            arena
                .counterexamples
                .push(start.map(|value| value as f32).collect());
        }
    }

    pub fn share_starts(&mut self, other: &Self) {
        for ((arena, _), (other, _)) in self.arenas.iter_mut().zip(&other.arenas) {
            arena.counterexamples.clone_from(&other.counterexamples);
        }
    }

    fn run(
        &mut self,
        index: usize,
        tree: &mut LaneTree,
        is_trial: bool,
        random: &mut Random,
    ) -> (f64, bool) {
        let (attack, arenas) = (index % self.attacks.len(), self.arenas.len());
        let arena = &mut self.arenas[attack % arenas].0;
        match &self.attacks[attack] {
            Attack::Beam(beam) => {
                beam.run(arena, tree, if is_trial { TRIAL } else { TUNING }, random)
            }
            Attack::Volley(volley) => {
                volley.run(arena, tree, if is_trial { 0.0 } else { 1.0 }, random)
            }
        }
    }

    /// How well a tree stands up to an attack, from 0 to 1. The index wraps round.
    pub fn attack(&mut self, index: usize, tree: &mut LaneTree, random: &mut Random) -> f64 {
        self.run(index, tree, false, random).0
    }

    /// Lets each beam meet a challenger, and keeps whichever does the tree more harm.
    pub fn evolve(&mut self, tree: &mut LaneTree, is_trial: bool, random: &mut Random) {
        for index in 0..self.attacks.len() {
            let Attack::Beam(beam) = &self.attacks[index] else {
                continue;
            };
            let challenger = Attack::Beam(beam.varied(random));
            let mut twice = |this: &mut Self| {
                this.run(index, tree, is_trial, random).0
                    + this.run(index, tree, is_trial, random).0
            };
            let before = twice(self);
            let holder = std::mem::replace(&mut self.attacks[index], challenger);
            if before < twice(self) {
                self.attacks[index] = holder;
            }
        }
    }

    /// Whether the tree comes through every attack at the force of a real proof.
    pub fn is_withstood(&mut self, tree: &mut LaneTree, random: &mut Random) -> bool {
        let (count, task, arenas) = (self.attacks.len(), self.task, self.arenas.len());
        // The task's rare failures are counted apart, unless it is one of the properties.
        let is_own = task.is_some_and(|task| self.arenas[task].1.len() == 1);
        // Attacks that adapt to a trial are poorer ones for tuning, so they are put back.
        let attacks = self.attacks.clone();
        let is_withstood = (0..2).all(|round| {
            if round > 0 {
                self.evolve(tree, true, random);
            }
            (0..2 * count).all(|index| {
                (is_own && task == Some(index % arenas)) || self.run(index, tree, true, random).1
            })
        });
        self.attacks = attacks;
        is_withstood
    }

    /// About `count` observations from attacks on a tree, one after another.
    pub fn states(&mut self, tree: &Tree, count: usize, random: &mut Random) -> Vec<f32> {
        let (mut lanes, mut states) = (LaneTree::new(tree), Vec::new());
        // An attack that ends at once logs nothing, so their number is limited too.
        for _ in 0..count {
            let index = random.random_range(0..self.attacks.len());
            let arena = index % self.arenas.len();
            self.arenas[arena].0.log = Some((states, Random::seed_from_u64(random.random())));
            self.attack(index, &mut lanes, random);
            states = self.arenas[arena]
                .0
                .log
                .take()
                .map_or(Vec::new(), |log| log.0);
            if states.len() >= count * tree.features().len() {
                break;
            }
        }
        states
    }

    /// The share of sampled episodes in which a tree fails the task, from enough of them to tell it from `allowed`.
    pub fn task_failure_rate(&mut self, tree: &Tree, allowed: f64, seed: u64) -> f64 {
        /// The episodes are this many over the allowed rate, in as many tasks; none goes on past a few failures.
        const EXPECTED: u64 = 6;
        let Some(task) = self.task else { return 0.0 };
        let Attack::Volley(volley) = &self.attacks[task] else {
            return 0.0;
        };
        let sample = |part: u64| {
            let (mut arena, random) = (
                self.arenas[task].0.clone(),
                &mut Random::seed_from_u64(seed ^ part),
            );
            arena.effort = 0;
            (
                volley.failure_rate(
                    &mut arena,
                    &mut LaneTree::new(tree),
                    allowed.recip() as u64,
                    3,
                    random,
                ),
                arena.effort,
            )
        };
        let parts: Vec<(f64, u64)> = (0..EXPECTED).into_par_iter().map(sample).collect();
        self.arenas[task].0.effort += parts.iter().map(|part| part.1).sum::<u64>();
        // Twice the estimate, since a tree is taken as soon as one sample of it comes out low.
        2.0 * parts.iter().map(|part| part.0).sum::<f64>() / EXPECTED as f64
    }
}

/// The root mean square of how much a quantity changes in so many periods.
fn movement(runs: &[Run], periods: usize, quantity: impl Fn(&[f64]) -> f64) -> f32 {
    let pairs = runs
        .iter()
        .flat_map(|run| run.windows(periods.min(run.len() - 1) + 1).step_by(periods));
    let (sum, count) = pairs.fold((0.0, 0.0), |(sum, count), pair| {
        (
            sum + (quantity(&pair[pair.len() - 1]) - quantity(&pair[0])).powi(2),
            count + 1.0,
        )
    });
    (sum / f64::max(count, 1.0)).sqrt() as f32
}

/// The largest margins of `always` and `at_end` in the teacher's runs; 1 where there is none above 0.
fn best_margins(system: &System, property: &Property, runs: &[Run]) -> [f32; 2] {
    [&property.always, &property.at_end].map(|condition| {
        let Some(condition) = condition else {
            return 1.0;
        };
        let mut system = system.clone();
        let margin = system.tape.margin(condition.truth);
        let mut probe = Probe::<f64>::new(&system, &[margin]);
        let best = runs
            .iter()
            .flatten()
            .map(|inputs| probe.read(inputs)[0])
            .fold(0.0, f64::max);
        if best > 0.0 { best as f32 } else { 1.0 }
    })
}

fn cell(system: &System, property: &Property, tree: &Tree, runs: &[Run], best_margin: f32) -> Cell {
    let mut cell = Cell {
        coordinates: Vec::new(),
        edges: Vec::new(),
        best_margin,
    };
    for (axis, edge) in grid_axes(system, tree, property) {
        let along = |state: &[f64]| axis.iter().zip(state).map(|(weight, x)| weight * x).sum();
        let width = (CELL * movement(runs, SEGMENT as usize, along)).max(f32::MIN_POSITIVE.sqrt());
        cell.coordinates
            .push(axis.iter().map(|&weight| weight as f32 / width).collect());
        cell.edges
            .push(edge.iter().map(|&length| length as f32 * width).collect());
    }

    cell
}
