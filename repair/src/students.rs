//! The trees that tuning starts from: a few rounds of DAgger, with a student of each shape in each round.

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use soundwood_agents::{Demonstrations, LearnError, Samples, Shape};
use soundwood_envs::{Action, Spec};
use soundwood_trees::{LaneTree, Node, Sum, Tree, short_cut};

use crate::levels::Rounded;
use crate::{Random, Repair, edit};

const ROUNDS: usize = 5;
/// The states that a round fits to, and that each of its students adds to those it may draw.
const SAMPLES: usize = 1500;
const VISITS: usize = 200;
/// Every level of a ladder gets at least this share of the states at first.
const LEAST_LEVEL: f64 = 0.05;
/// The counted work of fitting, for each leaf and feature.
const FITTING_WORK: u64 = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Student {
    /// For each input that the actions set, one direction with the input's levels in order along it. Each reads at most so
    /// many features.
    Ladder(usize),
    /// Grown to so many leaves, with at most so many directions.
    Grown(usize, usize),
}

impl Repair<'_> {
    /// The fittest tree of each kind, of those that keep to the limits on size.
    pub fn students(&mut self, kinds: &[Student]) -> Result<Vec<Option<Tree>>, LearnError> {
        let (spec, teacher) = (&self.task.system.spec, self.task.teacher);
        let sizes @ [width, _] = [spec.features.len(), self.choices().actions.len()];
        let mut seen = self
            .measures
            .visit(&mut self.task.taught(), SAMPLES, &mut self.random);
        let mut demonstrations = (self.is_affine)
            .then(|| Demonstrations::new(spec, &std::mem::take(&mut seen), teacher))
            .transpose()?;
        let mut fittest: Vec<Option<(f64, Tree)>> = vec![None; kinds.len()];
        for _ in 0..ROUNDS {
            if self.is_over() {
                break;
            }
            let samples = match &mut demonstrations {
                Some(known) => known
                    .add(&std::mem::take(&mut seen), SAMPLES, teacher)
                    .map(|()| None)?,
                None => {
                    let rows = (0..SAMPLES).map(|_| {
                        &seen[self.random.random_range(0..seen.len() / width) * width..][..width]
                    });
                    let rows = rows.flatten().copied().collect();
                    Some(match &self.measures.features.levels {
                        Some(levels) => Samples::label(rows, sizes, &Rounded(teacher, levels))?,
                        None => Samples::label(rows, sizes, teacher)?,
                    })
                }
            };
            let seed: u64 = self.random.random();
            let learn = |(at, &kind): (usize, &Student)| {
                let tree = match &samples {
                    Some(samples) => self.fit(samples, kind),
                    None => self.fit_laws(demonstrations.as_ref()?, kind),
                };
                let tree = tree.filter(|tree| self.fits(tree))?;
                self.measures
                    .runs
                    .spend(FITTING_WORK * (tree.leaves() * width) as u64);
                let random = &mut Random::seed_from_u64(seed ^ at as u64);
                let visited = self
                    .measures
                    .visit(&mut LaneTree::new(&tree), VISITS, random);
                Some((self.measures.fitness(&tree), tree, visited))
            };
            let round: Vec<_> = kinds.par_iter().enumerate().map(learn).collect();
            for (best, student) in fittest.iter_mut().zip(round) {
                let Some((fitness, tree, visited)) = student else {
                    continue;
                };
                seen.extend(visited);
                if best.as_ref().is_none_or(|best| fitness > best.0) {
                    *best = Some((fitness, tree));
                }
            }
        }
        Ok(fittest
            .into_iter()
            .map(|best| best.map(|best| best.1))
            .collect())
    }

    /// The system's spaces, with actions even where it has controls.
    fn choices(&self) -> &Spec {
        (self.measures.features.levels.as_ref())
            .map_or(&self.task.system.spec, |levels| &levels.spec)
    }

    /// A tree of those actions as the system takes it.
    fn realised(&self, tree: Tree) -> Option<Tree> {
        match &self.measures.features.levels {
            Some(levels) => levels.realised(&tree),
            None => Some(tree),
        }
    }

    fn fit(&self, samples: &Samples, kind: Student) -> Option<Tree> {
        let (settings, is_oblique) = (self.task.settings, self.is_oblique);
        match kind {
            Student::Ladder(features) => {
                self.ladder(samples, if is_oblique { features } else { 1 })
            }
            Student::Grown(leaves, directions) => {
                let usable = &self.measures.features.usable;
                let shape = Shape {
                    leaves: leaves.min(settings.leaves.unwrap_or(usize::MAX)),
                    depth: settings.depth,
                    directions: directions.min(usable.len()),
                    is_oblique,
                };
                self.realised(samples.grow(self.choices(), usable, shape).ok()?)
            }
        }
    }

    /// With affine leaves, a ladder is one law. A tree with one direction has tests of single features.
    fn fit_laws(&self, demonstrations: &Demonstrations, kind: Student) -> Option<Tree> {
        let (settings, (leaves, directions)) = (
            self.task.settings,
            match kind {
                Student::Ladder(_) => (1, 0),
                Student::Grown(leaves, directions) => (leaves, directions),
            },
        );
        let shape = Shape {
            leaves: leaves.min(settings.leaves.unwrap_or(usize::MAX)),
            depth: settings.depth,
            directions,
            is_oblique: self.is_oblique && directions > 1,
        };
        demonstrations
            .grow(&self.measures.features.usable, shape)
            .ok()
    }

    fn ladder(&self, samples: &Samples, most: usize) -> Option<Tree> {
        let (features, all) = (&self.measures.features, samples.all());
        let (mut sums, mut rungs) = (Vec::new(), Vec::new());
        for levels in &features.inputs {
            let count = levels.iter().max()? + 1;
            // Each level's total regret over the actions that have it. All levels have equally many.
            let regrets = |sample: usize| {
                let mut totals = vec![0.0; count];
                (samples.regrets(sample).iter().zip(levels))
                    .for_each(|(&lost, &level)| totals[level] += f64::from(lost));
                totals
            };
            let regrets: Vec<Vec<f64>> = all.iter().copied().map(regrets).collect();
            let gains: Vec<f64> = regrets
                .iter()
                .map(|lost| lost[0] - lost[count - 1])
                .collect();
            let sum = Sum::of_weights(&samples.direction(&all, &gains, &features.usable, most));
            let mut places: Vec<f64> = all
                .iter()
                .map(|&at| sum.value(samples.observation(at)))
                .collect();
            places.sort_by(f64::total_cmp);
            let quantile = |share: f64| places[(share * (places.len() - 1) as f64) as usize];
            let best = |lost: &&Vec<f64>| (0..count).min_by(|&a, &b| lost[a].total_cmp(&lost[b]));
            let rung = |level: usize| {
                let share = regrets
                    .iter()
                    .filter(|lost| best(lost) < Some(level))
                    .count() as f64
                    / all.len() as f64;
                let least = LEAST_LEVEL.min(0.5 / count as f64);
                let share = least * level as f64 + share * (1.0 - least * count as f64);
                short_cut(quantile(share), (quantile(0.84) - quantile(0.16)) / 2.0)
            };
            rungs.push((1..count).map(rung).collect());
            sums.push(sum);
        }
        self.ladder_of(&sums, rungs)
    }

    /// The ladder with a sum for each input, and these thresholds between its levels.
    pub fn ladder_of(&self, sums: &[Sum], rungs: Vec<Vec<f64>>) -> Option<Tree> {
        let features = &self.measures.features;
        let mut ladder = Ladder {
            inputs: &features.inputs,
            rungs,
            features: features.len(),
            nodes: Vec::new(),
        };
        ladder.build(&mut Vec::new(), None);
        let spec = self.choices();
        let tree = Tree::oblique(
            spec.features.clone(),
            spec.actions.clone(),
            sums,
            &ladder.nodes,
        )
        .ok()?;
        self.realised(
            edit::with_tests(&tree, |feature, threshold| {
                (Sum(tree.terms(feature).collect()), threshold)
            })
            .simplified(),
        )
    }
}

struct Ladder<'a> {
    inputs: &'a [Vec<usize>],
    /// For each input, the thresholds between its levels.
    rungs: Vec<Vec<f64>>,
    features: usize,
    nodes: Vec<Node>,
}

impl Ladder<'_> {
    /// Adds the subtree for states in which the first inputs have the `chosen` levels, and the next has one of `levels`, or
    /// any. Returns its index.
    fn build(&mut self, chosen: &mut Vec<usize>, levels: Option<[usize; 2]>) -> usize {
        let (at, input) = (self.nodes.len(), chosen.len());
        let Some(rungs) = self.rungs.get(input) else {
            let has_them = |&action: &usize| {
                self.inputs
                    .iter()
                    .zip(&*chosen)
                    .all(|(levels, &level)| levels[action] == level)
            };
            let action = (0..self.inputs[0].len()).find(has_them).unwrap_or(0);
            self.nodes.push(Node::Leaf(Action::at(action)));
            return at;
        };
        let [low, high] = levels.unwrap_or([0, rungs.len()]);
        if low == high {
            chosen.push(low);
            self.build(chosen, None);
            chosen.pop();
            return at;
        }
        let (middle, threshold) = (low.midpoint(high), rungs[low.midpoint(high)]);
        self.nodes.push(Node::Leaf(Action(0)));
        self.nodes[at] = Node::Split {
            feature: self.features + input,
            threshold,
            le: self.build(chosen, Some([low, middle])),
            gt: self.build(chosen, Some([middle + 1, high])),
        };
        at
    }
}
