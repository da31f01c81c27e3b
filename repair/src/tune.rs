//! Improves a tree by simulation alone, without the teacher.

use rand::RngExt;
use rayon::prelude::*;
use soundwood_agents::Spread;
use soundwood_envs::{Action, Law, Policy};
use soundwood_trees::{LaneTree, Node, Sum, Tree, short_cut, short_weights};

use crate::laws::{self, LawCoordinates};
use crate::measure::Audited;
use crate::{Repair, cma, edit};

/// The states from which a tree's units are taken.
const STATES: usize = 1000;
/// A weight this close to zero, in a direction of length 1, is zero. Dense directions give trees that are hard to prove.
const DEAD_ZONE: f64 = 0.1;
/// The first deviation of CMA-ES in each round of polishing.
const STEPS: [f64; 6] = [0.3, 0.3, 0.15, 0.15, 0.15, 0.15];
/// A round must raise the rating by this much to count, and this many in a row that do not end the polishing. One
/// is enough for a tree that holds.
const PROGRESS: f64 = 0.02;
const PATIENCE: usize = 2;
/// A tree whose margin is still below this after a round is given up.
const HOPELESS: f64 = -0.55;
/// The random splits from which a new leaf is chosen.
const SPLITS: usize = 300;

/// `value`, with about as many digits as a threshold near `like` has.
pub fn short(value: f64, like: f64) -> f64 {
    short_cut(value, 0.1 * value.abs().max(like.abs()))
}

/// A tree's weights and thresholds as a point, in units of the spread of the states that it visits.
struct Coordinates<'a> {
    tree: &'a Tree,
    spread: Spread,
    /// Each direction's `feature` in the tree, its weights at length 1, and the features whose weights may move.
    directions: Vec<(usize, Vec<f64>, Vec<usize>)>,
    /// The distinct tests. The point has their thresholds first, and then the weights that may move.
    tests: Vec<(usize, f64)>,
    origin: Vec<f64>,
}

fn length(weights: &[f64]) -> f64 {
    weights
        .iter()
        .map(|weight| weight * weight)
        .sum::<f64>()
        .sqrt()
}

impl<'a> Coordinates<'a> {
    /// `may_move` says of a direction's weight, given its feature and whether it is in use, whether it is to be tuned.
    fn new(tree: &'a Tree, spread: Spread, may_move: impl Fn(usize, bool) -> bool) -> Self {
        let mut tests: Vec<(usize, f64)> = tree.splits().collect();
        tests.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        tests.dedup();
        let standard = |direction: usize| {
            let mut weights = vec![0.0; spread.means.len()];
            tree.terms(direction)
                .for_each(|(i, weight)| weights[i] = weight * spread.deviations[i]);
            weights
        };
        let place = |&(direction, threshold): &(usize, f64)| {
            let mean: f64 = tree
                .terms(direction)
                .map(|(i, weight)| weight * spread.means[i])
                .sum();
            (threshold - mean) / length(&standard(direction))
        };
        let mut origin: Vec<f64> = tests.iter().map(place).collect();
        let direction = |direction: usize| {
            let weights = standard(direction);
            let weights: Vec<f64> = weights
                .iter()
                .map(|weight| weight / length(&weights))
                .collect();
            let mut moving: Vec<usize> = (0..weights.len())
                .filter(|&i| may_move(i, weights[i] != 0.0))
                .collect();
            moving.truncate(if moving.len() > 1 { usize::MAX } else { 0 });
            origin.extend(moving.iter().map(|&i| {
                weights[i] + DEAD_ZONE.copysign(weights[i]) * f64::from(weights[i] != 0.0)
            }));
            (direction, weights, moving)
        };
        let directions = edit::directions(tree).into_iter().map(direction).collect();
        Self {
            tree,
            spread,
            directions,
            tests,
            origin,
        }
    }

    /// The tree with these laws at a point, in short decimals.
    fn tree(&self, laws: &[Law], point: &[f64]) -> Tree {
        let Spread { means, deviations } = &self.spread;
        let mut moved = point[self.tests.len()..].iter();
        let sum = |(_, first, moving): &(usize, Vec<f64>, Vec<usize>)| {
            let mut weights = first.clone();
            for (&i, x) in moving.iter().zip(&mut moved) {
                weights[i] = (x.abs() - DEAD_ZONE).max(0.0).copysign(*x);
            }
            Sum::of_weights(&short_weights(
                if length(&weights) > 0.0 {
                    &weights
                } else {
                    first
                },
                deviations,
            ))
        };
        let sums: Vec<Sum> = self.directions.iter().map(sum).collect();
        edit::with_laws_and_tests(self.tree, laws, |direction, threshold| {
            let sum = &sums[self.directions.partition_point(|other| other.0 < direction)];
            let place = point[self
                .tests
                .partition_point(|&other| other < (direction, threshold))];
            let mean: f64 = sum.0.iter().map(|&(i, weight)| weight * means[i]).sum();
            let unit = length(
                &sum.0
                    .iter()
                    .map(|&(i, weight)| weight * deviations[i])
                    .collect::<Vec<_>>(),
            );
            (sum.clone(), short_cut(mean + unit * place, unit))
        })
    }
}

impl Repair<'_> {
    fn states(&mut self, tree: &Tree) -> Vec<f32> {
        (self.measures).visit(&mut LaneTree::new(tree), STATES, &mut self.random)
    }

    pub fn spread(&mut self, tree: &Tree) -> Spread {
        let width = tree.features().len();
        Spread::of(width, self.states(tree).chunks(width))
    }

    /// Tunes, audits, and raises the perturbation to what the tree now survives, for as long as that gains. With
    /// `may_add_weights`, weights that are zero move too.
    pub fn polish(&mut self, mut best: Audited, may_add_weights: bool) -> Audited {
        self.measures.focus(&best);
        let (mut tree, mut idle) = (best.tree.clone(), 0);
        for step in STEPS {
            if self.is_over()
                || idle >= if best.margin > 0.0 { 1 } else { PATIENCE }
                || (tree.leaves() == 1 && !self.is_affine)
            {
                break;
            }
            tree = self.tune(&tree, step, may_add_weights);
            let last = self.measures.audit(tree.simplified(), &mut self.random);
            let gain = self.measures.rating(&last) - self.measures.rating(&best);
            idle = if gain > PROGRESS { 0 } else { idle + 1 };
            best = if gain > 0.0 { last } else { best };
            if best.margin < HOPELESS {
                break;
            }
        }
        self.simplify(best)
    }

    fn tune(&mut self, tree: &Tree, step: f64, may_add_weights: bool) -> Tree {
        let (states, width) = (self.states(tree), tree.features().len());
        let usable = &self.measures.features.usable;
        let may_move = |feature, is_used| is_used || may_add_weights && usable.contains(&feature);
        let tests = Coordinates::new(
            tree,
            Spread::of(width, states.chunks(width)),
            |feature, is_used| self.is_oblique && may_move(feature, is_used),
        );
        let laws = (self.is_affine)
            .then(|| LawCoordinates::new(tree, &states, &self.measures.units, may_move));
        let tree_at = |point: &[f64]| match &laws {
            Some(laws) => tests.tree(&laws.laws(&point[tests.origin.len()..]), point),
            None => tests.tree(tree.laws(), point),
        };
        let fitness = |point: &[f64]| self.measures.fitness(&tree_at(point));
        let (origin, mut random) = (
            [
                &tests.origin[..],
                laws.as_ref().map_or(&[], |laws| &laws.origin),
            ]
            .concat(),
            self.random.clone(),
        );
        let generations = 15 + 2 * origin.len().min(20);
        let best = cma::maximise(
            fitness,
            origin,
            step,
            generations,
            || self.is_over(),
            &mut random,
        );
        self.random = random;
        tree_at(&best)
    }

    /// The trees with their fitness, the fittest first.
    pub fn by_fitness(&self, trees: Vec<Tree>) -> impl Iterator<Item = (f64, Tree)> + use<> {
        let rate = |tree: Tree| (self.measures.fitness(&tree), tree);
        let mut rated: Vec<(f64, Tree)> = trees.into_par_iter().map(rate).collect();
        rated.sort_by(|a, b| b.0.total_cmp(&a.0));
        rated.into_iter()
    }

    /// Drops leaves and weights, and changes leaves' actions, for as long as that makes the tree fitter.
    pub fn simplify(&mut self, audited: Audited) -> Audited {
        self.measures.focus(&audited);
        let (means, mut tree) = (self.spread(&audited.tree).means, audited.tree.clone());
        let mut fitness = self.measures.fitness(&tree);
        while !self.is_over()
            && let Some(fitter) = self.by_fitness(edit::simplifications(&tree, &means)).next()
            && fitter.0 > fitness + PROGRESS / 10.0
        {
            (fitness, tree) = fitter;
        }
        if tree == audited.tree {
            return audited;
        }
        let simpler = self.measures.audit(tree, &mut self.random);
        match self.measures.rating(&simpler) >= self.measures.rating(&audited) {
            true => simpler,
            false => audited,
        }
    }

    /// The fittest of some random splits of a leaf, along a direction in use or a single feature.
    pub fn with_another_leaf(&mut self, audited: &Audited) -> Option<Tree> {
        self.measures.focus(audited);
        let (tree, states) = (&audited.tree, self.states(&audited.tree));
        let states: Vec<&[f32]> = states.chunks(tree.features().len()).collect();
        let directions = [
            edit::directions(tree),
            self.measures.features.usable.clone(),
        ]
        .concat();
        let random = &mut self.random;
        let split = |_| {
            let (state, feature) = (
                states[random.random_range(0..states.len())],
                directions[random.random_range(0..directions.len())],
            );
            let (at, place) = (edit::leaf_of(tree, state), tree.value(feature, state));
            let (mut laws, mut action) = (
                tree.laws().to_vec(),
                Action::at(random.random_range(0..tree.actions().len())),
            );
            if !laws.is_empty() {
                let (own, other) = (&laws[tree.act(state).index()], &laws[action.index()]);
                let new = laws::variation([own, other], tree.controls(), random);
                action = Action::at(laws.len());
                laws.push(new);
            }
            let mut leaves = [tree.nodes()[at], Node::Leaf(action)];
            leaves.rotate_left(random.random_range(0..2));
            let (le, other) = (tree.nodes().len(), tree.value(feature, states[0]));
            let node = Node::Split {
                feature,
                threshold: short_cut(place, (place - other).abs()),
                le,
                gt: le + 1,
            };
            let mut nodes = [tree.nodes(), &leaves].concat();
            nodes[at] = node;
            edit::rebuilt(tree, &laws, &nodes)
        };
        let trees: Vec<Tree> = (0..SPLITS).map(split).collect();
        let trees = trees
            .into_iter()
            .filter(|new| new != tree && self.fits(new));
        Some(self.by_fitness(trees.collect()).next()?.1)
    }
}
