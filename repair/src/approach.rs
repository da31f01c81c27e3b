//! Students for a claim to arrive somewhere and stay: a regulator about a rest there, behind *gates*. A gate is a test with a
//! constant action beyond it, which throws the plant to within the regulator's reach. The teacher only shows where the rest is,
//! since its reward may know nothing of the other properties.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;
use soundwood_agents::LearnError;
use soundwood_trees::{Sum, Tree, short_cut, short_weights};
use soundwood_verifier::Method;

use crate::batch::{Batch, Kind};
use crate::remoteness::Remoteness;
use crate::target::Target;
use crate::{Random, Repair, cma, edit};

/// How often the search begins anew from the bare regulator, and the most gates that it then adds.
const RESTARTS: usize = 12;
const MOST_GATES: usize = 3;
/// It ends after so many, unless some student has been less remote than this.
const PATIENCE: usize = 3;
const HOPEFUL: f64 = 2.5;
/// How many new gates are drawn. One that changes the remoteness by less than this gives tuning nothing to go by.
const DRAWN: u64 = 4000;
const IDLE: f64 = 0.02;
/// How many students each round of tuning keeps, and the first deviation of its CMA-ES; and the generations of a round.
const ROUNDS: [(usize, f64); 6] = [
    (16, 0.1),
    (8, 0.07),
    (4, 0.05),
    (4, 0.05),
    (2, 0.03),
    (2, 0.02),
];
const GENERATIONS: usize = 30;
/// A gate's numbers are as short as those of variables this share of their units wide: a run's fate turns on a period or two.
const FINENESS: f64 = 0.3;
/// From further away than this, the enclosure of chatter seldom closes.
const NEAR: f64 = 1.4;
/// Pieces that the small-gain rule can settle take less work than this; others multiply without end.
const PROOF: u64 = 4_000_000;

#[derive(Clone)]
struct Gate {
    beyond: Tree,
    /// The state that it turns about, so that its direction and its place can be tuned apart.
    pivot: Vec<f64>,
}

#[derive(Clone)]
struct Gated {
    /// The innermost first.
    gates: Vec<Gate>,
    /// Each gate's direction and its distance from its pivot, in the plant's units.
    point: Vec<f64>,
    /// The runs that it is tuned on, and how remote they stay.
    runs: Batch,
    remoteness: f64,
}

struct Approach<'a> {
    repair: &'a Repair<'a>,
    target: &'a Target,
    remoteness: Remoteness<'a>,
}

impl Repair<'_> {
    /// Gives the regulator one gate after another, and hands the verifier the trees that bring every run near.
    pub fn approach(&mut self) -> Result<(), LearnError> {
        let (applies, random) = (self.is_oblique && !self.is_over(), &mut self.random.clone());
        let Some(target) = applies.then(|| self.target(random)).flatten() else {
            return Ok(());
        };
        let bare = Gated {
            gates: Vec::new(),
            point: Vec::new(),
            runs: self.measures.runs.draw(target.group, Kind::Hard, random),
            remoteness: f64::MAX,
        };
        self.random = random.clone();
        self.prove_gated(target.regulator.clone())?;
        let mut least = f64::MAX;
        for restart in 0..RESTARTS {
            if restart >= PATIENCE && least > HOPEFUL {
                break;
            }
            let mut students = vec![bare.clone()];
            for _ in 0..MOST_GATES {
                if self.is_over() {
                    return Ok(());
                }
                let seed = self.random.random();
                let approach = Approach {
                    repair: self,
                    target: &target,
                    remoteness: Remoteness::new(self.task, &self.measures.runs, &target),
                };
                students = approach.grow(&students, &mut Random::seed_from_u64(seed));
                least = students
                    .first()
                    .map_or(least, |best| least.min(best.remoteness));
                let best = students.first().filter(|best| best.remoteness < NEAR);
                if let Some(tree) = best.and_then(|best| approach.tree(&best.gates, &best.point)) {
                    self.prove_gated(tree)?;
                }
            }
        }
        Ok(())
    }

    fn prove_gated(&mut self, tree: Tree) -> Result<(), LearnError> {
        let audited = self.consider(tree);
        if audited.margin > 0.0 && self.seems_useful(&audited) && !self.is_over() {
            self.prove(&audited.tree, PROOF, Some(Method::SmallGain), false)?;
        }
        Ok(())
    }
}

fn ranked(students: impl ParallelIterator<Item = Gated>) -> Vec<Gated> {
    let mut students: Vec<Gated> = students.collect();
    students.sort_by(|a, b| a.remoteness.total_cmp(&b.remoteness));
    students
}

impl Approach<'_> {
    /// The least remote students that have one more gate than the `parents`, by successive halving.
    fn grow(&self, parents: &[Gated], random: &mut Random) -> Vec<Gated> {
        let way = |parent: &Gated| {
            let tree = self.tree(&parent.gates, &parent.point);
            tree.map_or(Vec::new(), |tree| self.remoteness.way(&tree, &parent.runs))
        };
        let (ways, seed) = (
            Vec::from_iter(parents.iter().map(way)),
            random.random::<u64>(),
        );
        let mut students = ranked((0..DRAWN).into_par_iter().flat_map_iter(|at| {
            let (which, random) = (
                (at as usize).checked_rem(parents.len())?,
                &mut Random::seed_from_u64(seed ^ at),
            );
            self.with_gate(&parents[which], &ways[which], random)
        }));
        for (kept, step) in ROUNDS {
            let seed: u64 = random.random();
            let best = students.into_par_iter().take(kept).enumerate();
            students = ranked(best.flat_map_iter(|(at, student)| {
                self.tuned(student, step, &mut Random::seed_from_u64(seed ^ at as u64))
            }));
        }
        students
    }

    /// The student with a random gate across its `way`.
    fn with_gate(&self, parent: &Gated, way: &[Vec<f64>], random: &mut Random) -> Option<Gated> {
        let pivot = way.get(random.random_range(0..way.len().max(1)))?.clone();
        let mut constants = edit::constants(&self.repair.task.system.spec);
        let beyond = constants.swap_remove(random.random_range(0..constants.len()));
        // Cubes, since one or two variables lead in most gates that help.
        let cube = |_| random.sample::<f64, _>(StandardNormal).powi(3);
        let direction = Vec::from_iter(self.target.plant.seen.iter().map(cube));
        let length = direction.iter().map(|x| x * x).sum::<f64>().sqrt();
        let (mut student, place) = (parent.clone(), random.random_range(0..=parent.gates.len()));
        let first = place * (direction.len() + 1);
        (student.point).splice(
            first..first,
            direction.iter().map(|x| x / length).chain([0.0]),
        );
        student.gates.insert(place, Gate { beyond, pivot });
        student.remoteness = self
            .remoteness
            .of(&self.tree(&student.gates, &student.point)?, &student.runs);
        ((student.remoteness - parent.remoteness).abs() > IDLE).then_some(student)
    }

    /// Tunes a student, and gives it the worst of many fresh runs.
    fn tuned(&self, mut student: Gated, step: f64, random: &mut Random) -> Option<Gated> {
        let nearness = |point: &[f64]| {
            let tree = self.tree(&student.gates, point);
            tree.map_or(f64::MIN, |tree| -self.remoteness.of(&tree, &student.runs))
        };
        let is_over = || self.repair.is_over();
        student.point = cma::maximise(nearness, student.point, step, GENERATIONS, is_over, random);
        let tree = self.tree(&student.gates, &student.point)?;
        self.remoteness.harden(&tree, &mut student.runs, random);
        student.remoteness = self.remoteness.of(&tree, &student.runs);
        Some(student)
    }

    /// The tree at a point, in short decimals. The rest is on the regulator's side of every gate.
    fn tree(&self, gates: &[Gate], point: &[f64]) -> Option<Tree> {
        let (plant, mut tree) = (&self.target.plant, self.target.regulator.clone());
        for (Gate { beyond, pivot }, part) in gates.iter().zip(point.chunks(plant.seen.len() + 1)) {
            let [mut standard, mut units] =
                [0.0, 1.0].map(|value| vec![value; tree.features().len()]);
            for (at, &(_, feature)) in plant.seen.iter().enumerate() {
                (standard[feature], units[feature]) = (part[at], plant.units[at]);
            }
            let weights = short_weights(&standard, &units);
            let at = |state: &[f64]| -> f64 {
                (plant
                    .seen
                    .iter()
                    .map(|&(i, feature)| weights[feature] * state[i]))
                .sum()
            };
            let squares =
                (weights.iter().zip(&units)).map(|(weight, unit)| (weight * unit).powi(2));
            let unit = squares.sum::<f64>().sqrt();
            let threshold = short_cut(at(pivot) + unit * part[plant.seen.len()], FINENESS * unit);
            let sides = match at(&plant.middle) <= threshold {
                true => [&tree, beyond],
                false => [beyond, &tree],
            };
            tree = edit::joined(Sum::of_weights(&weights), threshold, sides)?;
        }
        Some(tree).filter(|tree| self.repair.fits(tree))
    }
}
