//! Hill climbing on one tree, in which each change must win a race against it.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::{RngExt, SeedableRng};
use soundwood_trees::{LaneTree, Tree};

use super::adversary::Adversary;
use super::{Random, moves};

/// The attacks adapt to the tree after this many changes have been tried.
const EVOLVE_EVERY: u64 = 100;

/// What a leaf costs, as a share of the fitness. Where the proof is by cells, each test multiplies its pieces.
const LEAF_COST: [f64; 2] = [0.002, 0.012];

#[derive(Clone)]
pub struct Candidate {
    pub tree: Tree,
    pub adversary: Adversary,
    random: Random,
    /// The tree's mean grade in each attack.
    grades: Vec<f64>,
    /// The deviation of the difference between two runs of one attack.
    noise: f64,
}

impl Candidate {
    pub fn new(tree: Tree, adversary: &Adversary, seed: u64) -> Self {
        Self {
            tree,
            adversary: adversary.clone(),
            random: Random::seed_from_u64(seed),
            grades: Vec::new(),
            noise: 0.0,
        }
    }

    /// A copy that goes its own way.
    pub fn twin(&self, seed: u64) -> Self {
        Self {
            random: Random::seed_from_u64(seed),
            ..self.clone()
        }
    }

    fn bonus(&self, tree: &Tree) -> f64 {
        let cost = LEAF_COST[usize::from(self.adversary.expects_a_long_proof())];
        (1.0 - cost * tree.leaves() as f64)
            .max(1.0 / (1.0 + 4.0 * cost * tree.leaves() as f64).powi(2))
    }

    pub fn fitness(&self) -> f64 {
        self.bonus(&self.tree) * self.grades.iter().sum::<f64>() / self.grades.len() as f64
    }

    /// Grades the tree afresh, since the runs with which it won were probably lucky. Returns how many that took.
    fn grade(&mut self) -> u64 {
        let (lanes, count) = (&mut LaneTree::new(&self.tree), self.adversary.attacks());
        let mut run = |index| self.adversary.attack(index, lanes, &mut self.random);
        let pairs: Vec<[f64; 2]> = (0..count).map(|index| [run(index), run(index)]).collect();
        self.grades = pairs.iter().map(|[a, b]| 0.5 * (a + b)).collect();
        let squares: f64 = pairs.iter().map(|[a, b]| (a - b).powi(2)).sum();
        self.noise =
            (squares / count as f64).sqrt() + 0.01 * self.grades.iter().sum::<f64>() / count as f64;
        2 * count as u64
    }

    /// Whether `rival` is fitter, and how many runs that took. It drops out once it is clearly behind.
    fn loses_to(&mut self, rival: &Tree) -> (bool, u64) {
        let (lanes, count) = (&mut LaneTree::new(rival), self.grades.len());
        let (first, handicap) = (
            self.random.random_range(0..count),
            self.bonus(&self.tree) / self.bonus(rival),
        );
        let (length, mut lead) = (2 * count, 0.0);
        for runs in 1..=length {
            lead += self.adversary.attack(first + runs, lanes, &mut self.random)
                - handicap * self.grades[(first + runs) % count];
            if lead / (runs as f64) < -self.noise * (1.0 / runs as f64 - 1.0 / length as f64).sqrt()
            {
                return (false, runs as u64);
            }
        }
        (true, length as u64)
    }

    /// Tries changes for about `runs` runs of an attack, or `most` work. Returns the work.
    pub fn tune(&mut self, runs: u64, most: u64, interrupt: &AtomicBool) -> u64 {
        let (mut done, mut work, mut spreads) = (0, 0, Vec::new());
        for change in 0u64.. {
            work += self.adversary.take_work();
            if done >= runs || work >= most || interrupt.load(Ordering::Relaxed) {
                break;
            }
            if change.is_multiple_of(EVOLVE_EVERY) {
                self.adversary
                    .evolve(&mut LaneTree::new(&self.tree), false, &mut self.random);
                spreads = moves::spreads(
                    &self.adversary.states(&self.tree, 1000, &mut self.random),
                    self.tree.features().len(),
                );
                done += self.grade();
            }
            let rival = moves::changed(&self.tree, &spreads, &mut self.random);
            let (wins, took) = if rival == self.tree {
                (false, 1)
            } else {
                self.loses_to(&rival)
            };
            (done, work) = (done + took, work + 2 + self.tree.leaves() as u64 / 2);
            if wins {
                self.tree = rival;
                done += self.grade();
            }
        }
        if runs > 0 {
            self.adversary
                .evolve(&mut LaneTree::new(&self.tree), false, &mut self.random);
        }
        self.grade();
        work + self.adversary.take_work()
    }

    /// Whether the tree is worth the verifier's time.
    pub fn is_sturdy(&mut self) -> bool {
        self.adversary
            .is_withstood(&mut LaneTree::new(&self.tree), &mut self.random)
    }

    /// Makes up to `most` prunings that cost no fitness, with about `work`, and none that gives one of the `failed` trees.
    /// Returns how many.
    pub fn prune(&mut self, most: usize, work: u64, failed: &[Tree]) -> usize {
        self.grade();
        for pruned in 0..most {
            let mut rivals: Vec<Tree> = moves::prunings(&self.tree)
                .filter(|rival| !failed.contains(rival))
                .collect();
            rivals.sort_by_key(Tree::leaves);
            let Some(winner) = rivals
                .into_iter()
                .find(|rival| self.adversary.work() < work && self.loses_to(rival).0)
            else {
                return pruned;
            };
            self.tree = winner;
            self.grade();
        }
        most
    }
}
