//! Best-first growth with oblique tests. A leaf is cut along a feature, along a direction that the tree has already, or
//! along a regression between two of the actions that are commonest in it: whichever saves the most regret.

use soundwood_envs::{Action, Spec};
use soundwood_trees::{Node, Sum, Tree, TreeError, short_cut};

use super::regret::least;
use super::samples::Samples;

/// What a cut's saving counts for, where its direction is new: a feature, or a sum. Few directions are easier to read, and
/// to prove.
const NEW_FEATURE: f64 = 0.9;
const NEW_SUM: f64 = 0.8;
/// Regressions are made between this many of a leaf's actions.
const COMMON_ACTIONS: usize = 3;
/// A leaf with fewer samples, or a cut that saves less of the root's regret, is left alone.
const LEAST_SAMPLES: usize = 20;
const NEGLIGIBLE: f64 = 1e-4;

/// The limits on a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub leaves: usize,
    pub depth: usize,
    pub directions: usize,
    pub is_oblique: bool,
}

#[derive(Clone)]
struct Cut {
    direction: Sum,
    saving: f64,
    threshold: f64,
}

struct Leaf {
    node: usize,
    depth: usize,
    samples: Vec<usize>,
    /// The best cut along each direction that has been tried.
    cuts: Vec<Cut>,
}

impl Samples {
    /// A tree that loses little value on these samples, and tests only the `usable` features.
    pub fn grow(&self, spec: &Spec, usable: &[usize], shape: Shape) -> Result<Tree, TreeError> {
        let (mut nodes, mut directions) = (Vec::new(), Vec::<Sum>::new());
        let leaf =
            |nodes: &mut Vec<Node>, samples: Vec<usize>, depth: usize, directions: &[Sum]| {
                nodes.push(Node::Leaf(Action::at(least(&self.totals(&samples)).0)));
                let may_split = depth < shape.depth && samples.len() >= LEAST_SAMPLES;
                let mut tried = directions.to_vec();
                if may_split && directions.len() < shape.directions {
                    tried.extend(self.new_directions(&samples, usable, shape.is_oblique));
                }
                let tried = tried.into_iter().filter(|_| may_split);
                Leaf {
                    node: nodes.len() - 1,
                    depth,
                    cuts: tried
                        .map(|direction| self.cut(&samples, direction))
                        .collect(),
                    samples,
                }
            };
        let negligible = NEGLIGIBLE * least(&self.totals(&self.all())).1;
        let mut leaves = vec![leaf(&mut nodes, self.all(), 0, &[])];
        while leaves.len() < shape.leaves {
            let worth =
                |cut: &Cut| match (directions.contains(&cut.direction), cut.direction.0.len()) {
                    (true, _) => cut.saving,
                    _ if directions.len() >= shape.directions => 0.0,
                    (false, 1) => NEW_FEATURE * cut.saving,
                    (false, _) => NEW_SUM * cut.saving,
                };
            let cuts = (leaves.iter().enumerate())
                .flat_map(|(at, leaf)| leaf.cuts.iter().map(move |cut| (at, cut)));
            let best = cuts.max_by(|a, b| worth(a.1).total_cmp(&worth(b.1)));
            let Some((at, cut)) = best.filter(|best| worth(best.1) > negligible) else {
                break;
            };
            let (cut, parent) = (cut.clone(), leaves.remove(at));
            let index = directions.iter().position(|known| *known == cut.direction);
            let index = index.unwrap_or_else(|| {
                for leaf in leaves.iter_mut().filter(|leaf| !leaf.cuts.is_empty()) {
                    leaf.cuts
                        .push(self.cut(&leaf.samples, cut.direction.clone()));
                }
                directions.push(cut.direction.clone());
                directions.len() - 1
            });
            nodes[parent.node] = Node::Split {
                feature: self.features + index,
                threshold: cut.threshold,
                le: nodes.len(),
                gt: nodes.len() + 1,
            };
            let is_low = |&at: &usize| cut.direction.value(self.observation(at)) <= cut.threshold;
            let (low, high) = parent.samples.into_iter().partition(is_low);
            // The last leaves need no cuts of their own.
            let depth = if leaves.len() + 2 < shape.leaves {
                parent.depth + 1
            } else {
                shape.depth
            };
            leaves.extend([low, high].map(|side| leaf(&mut nodes, side, depth, &directions)));
        }
        let tree = Tree::oblique(
            spec.features.clone(),
            spec.actions.clone(),
            &directions,
            &nodes,
        )?;
        Ok(tree.simplified())
    }

    fn new_directions(&self, samples: &[usize], usable: &[usize], is_oblique: bool) -> Vec<Sum> {
        let mut directions: Vec<Sum> = usable.iter().map(|&i| Sum(vec![(i, 1.0)])).collect();
        let mut counts = vec![0; self.actions];
        for &at in samples {
            counts[self
                .regrets(at)
                .iter()
                .position(|&lost| lost == 0.0)
                .unwrap_or(0)] += 1;
        }
        let mut common: Vec<usize> = (0..self.actions)
            .filter(|&a| is_oblique && counts[a] > 0)
            .collect();
        common.sort_by_key(|&action| std::cmp::Reverse(counts[action]));
        common.truncate(COMMON_ACTIONS);
        for (place, &a) in common.iter().enumerate() {
            for &b in &common[..place] {
                let gain = |&at: &usize| f64::from(self.regrets(at)[a] - self.regrets(at)[b]);
                let gains: Vec<f64> = samples.iter().map(gain).collect();
                let weights = self.direction(samples, &gains, usable, usize::MAX);
                directions.push(Sum::of_weights(&weights).upright().0);
            }
        }
        directions
    }

    /// Each action's total regret.
    fn totals(&self, samples: &[usize]) -> Vec<f64> {
        let total = |action: usize| {
            samples
                .iter()
                .map(|&at| f64::from(self.regrets(at)[action]))
                .sum()
        };
        (0..self.actions).map(total).collect()
    }

    /// The threshold along a direction that saves the most regret.
    fn cut(&self, samples: &[usize], direction: Sum) -> Cut {
        let place = |&at: &usize| (direction.value(self.observation(at)), at);
        let mut places: Vec<(f64, usize)> = samples.iter().map(place).collect();
        places.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (mut below, mut above) = (vec![0.0; self.actions], self.totals(samples));
        let (whole, mut saving, mut threshold) = (least(&above).1, 0.0, 0.0);
        for pair in places.windows(2) {
            for (action, &regret) in self.regrets(pair[0].1).iter().enumerate() {
                below[action] += f64::from(regret);
                above[action] -= f64::from(regret);
            }
            let saved = whole - least(&below).1 - least(&above).1;
            if saved > saving && pair[0].0 < pair[1].0 {
                (saving, threshold) = (saved, pair[0].0.midpoint(pair[1].0));
            }
        }
        let spread = places[places.len() * 5 / 6].0 - places[places.len() / 6].0;
        Cut {
            direction,
            saving,
            threshold: short_cut(threshold, spread / 2.0),
        }
    }
}
