//! Best-first growth of a tree with affine leaves. A leaf is cut along a feature, along its own law, or where the laws of
//! its two halves meet (Breiman's hinges): whichever saves the most squared error after clipping.

use soundwood_envs::{Action, Law};
use soundwood_trees::{Node, Sum, Tree, TreeError, short_cut, short_weights};

use super::demonstrations::{Demonstrations, Point, RIDGE};
use super::{Shape, Spread};
use crate::matrix::Symmetric;

/// The samples that a tree is fitted to.
const SAMPLES: usize = 2000;
/// A regression takes cubic time in its features, so it reads only this many: those that tell most alone.
const MAX_FEATURES: usize = 24;
/// Thresholds are tried between this many equal parts of a leaf's samples.
const PARTS: usize = 16;
/// So many of a leaf's cuts, the best before clipping, are fitted with it.
const SHORTLIST: usize = 3;
/// What a saving counts for where the test is oblique, and so harder to read.
const OBLIQUE: f64 = 0.9;
/// A leaf with fewer samples for each input, or a cut that saves less of the root's error, is left alone.
const LEAST_SAMPLES: usize = 8;
const NEGLIGIBLE: f64 = 1e-3;
/// A weight of a direction below this share of the largest is dropped.
const FAINT: f64 = 0.1;

/// Some samples, and each control's weights for them.
struct Fit<'a> {
    points: Vec<&'a Point<'a>>,
    laws: Vec<Vec<f64>>,
    error: f64,
}

struct Cut<'a> {
    direction: Sum,
    threshold: f64,
    sides: [Fit<'a>; 2],
    saving: f64,
}

struct Leaf<'a> {
    node: usize,
    depth: usize,
    fit: Fit<'a>,
    cut: Option<Cut<'a>>,
}

struct Grower<'a> {
    data: &'a Demonstrations,
    used: Vec<usize>,
    spread: Spread,
    is_oblique: bool,
}

impl Demonstrations {
    /// A tree that reads only the `usable` features. The number of its directions is not limited.
    pub fn grow(&self, usable: &[usize], shape: Shape) -> Result<Tree, TreeError> {
        let (spread, mut used) = (self.spread(), usable.to_vec());
        if used.len() > MAX_FEATURES {
            used.sort_by_cached_key(|&feature| {
                let points = self.points(SAMPLES, &[feature], &spread);
                let points = Vec::from_iter(&points);
                let errors = (0..self.units.len()).map(|at| self.regress(&points, at, 2).1);
                errors.sum::<f64>().to_bits()
            });
            used.truncate(MAX_FEATURES);
        }
        let points = self.points(SAMPLES, &used, &spread);
        let grower = Grower {
            data: self,
            used,
            spread,
            is_oblique: shape.is_oblique,
        };
        let leaf = |node, depth, fit, count: usize| Leaf {
            cut: (depth < shape.depth && count < shape.leaves)
                .then(|| grower.best_cut(&fit))
                .flatten(),
            node,
            depth,
            fit,
        };
        let mut leaves = vec![leaf(0, 0, grower.fit(points.iter().collect()), 1)];
        let (negligible, mut nodes, mut sums) = (
            NEGLIGIBLE * leaves[0].fit.error,
            vec![Node::Leaf(Action(0))],
            Vec::new(),
        );
        while leaves.len() < shape.leaves {
            let saving = |&at: &usize| leaves[at].cut.as_ref().map_or(0.0, |cut| cut.saving);
            let best = (0..leaves.len()).max_by(|a, b| saving(a).total_cmp(&saving(b)));
            let Some(at) = best.filter(|best| saving(best) > negligible) else {
                break;
            };
            let parent = leaves.remove(at);
            let (cut, count) = (parent.cut.expect("only a cut saves"), leaves.len() + 2);
            nodes[parent.node] = Node::Split {
                feature: self.spec.features.len() + sums.len(),
                threshold: cut.threshold,
                le: nodes.len(),
                gt: nodes.len() + 1,
            };
            sums.push(cut.direction);
            for side in cut.sides {
                leaves.push(leaf(nodes.len(), parent.depth + 1, side, count));
                nodes.push(Node::Leaf(Action(0)));
            }
        }
        for (at, leaf) in leaves.iter().enumerate() {
            nodes[leaf.node] = Node::Leaf(Action::at(at));
        }
        let laws = Vec::from_iter(leaves.iter().map(|leaf| grower.law(&leaf.fit)));
        Ok(Tree::for_controls(&self.spec, &laws, &sums, &nodes)?.simplified())
    }
}

impl Grower<'_> {
    fn size(&self) -> usize {
        self.used.len() + 1
    }

    fn fit<'p>(&self, points: Vec<&'p Point<'p>>) -> Fit<'p> {
        let fits = (0..self.data.units.len()).map(|at| self.data.regress(&points, at, self.size()));
        let (laws, errors): (Vec<_>, Vec<f64>) = fits.unzip();
        Fit {
            points,
            laws,
            error: errors.iter().sum(),
        }
    }

    /// With a weight for every feature, used or not.
    fn spread_out(&self, weights: &[f64]) -> Vec<f64> {
        let mut all = vec![0.0; self.spread.means.len()];
        (self.used.iter().zip(weights)).for_each(|(&feature, &weight)| all[feature] = weight);
        all
    }

    fn law(&self, fit: &Fit) -> Law {
        let short = |(weights, &unit): (&Vec<f64>, &f64)| {
            (self.spread).short_law(&self.spread_out(weights), weights[self.used.len()], unit)
        };
        Law::Affine(fit.laws.iter().zip(&self.data.units).map(short).collect())
    }

    /// The direction in which a function with these weights rises, if that is oblique.
    fn along(&self, weights: &[f64]) -> Option<Sum> {
        let mut weights = self.spread_out(weights);
        let faint = FAINT * weights.iter().fold(0.0, |top: f64, x| top.max(x.abs()));
        weights
            .iter_mut()
            .filter(|x| x.abs() < faint)
            .for_each(|x| *x = 0.0);
        let sum = || {
            Sum::of_weights(&short_weights(&weights, &self.spread.deviations))
                .upright()
                .0
        };
        (self.is_oblique && faint.is_normal())
            .then(sum)
            .filter(|sum| sum.0.len() > 1)
    }

    fn best_cut<'p>(&self, whole: &Fit<'p>) -> Option<Cut<'p>> {
        if whole.points.len() < PARTS.max(LEAST_SAMPLES * self.size()) {
            return None;
        }
        let best = |cuts: &mut dyn Iterator<Item = Cut<'p>>| {
            cuts.max_by(|a, b| a.saving.total_cmp(&b.saving))
        };
        let axes = self.used.iter().map(|&feature| Sum(vec![(feature, 1.0)]));
        let directions = axes.chain(whole.laws.iter().filter_map(|law| self.along(law)));
        let mut places = Vec::from_iter(directions.map(|direction| self.place(whole, direction)));
        places.sort_by(|a, b| a.2.total_cmp(&b.2));
        let first = best(
            &mut places
                .into_iter()
                .take(SHORTLIST)
                .filter_map(|place| self.cut(whole, place)),
        )?;
        let hinge = |(low, high): (&Vec<f64>, &Vec<f64>)| {
            let bend = Vec::from_iter(low.iter().zip(high).map(|(low, high)| high - low));
            self.cut(whole, self.place(whole, self.along(&bend)?))
        };
        let hinges = Vec::from_iter(
            first.sides[0]
                .laws
                .iter()
                .zip(&first.sides[1].laws)
                .filter_map(hinge),
        );
        best(&mut hinges.into_iter().chain([first]))
    }

    fn cut<'p>(
        &self,
        whole: &Fit<'p>,
        (direction, threshold, _): (Sum, f64, f64),
    ) -> Option<Cut<'p>> {
        let is_low = |point: &&Point| direction.value(point.observation) <= threshold;
        let (low, high): (Vec<_>, Vec<_>) = whole.points.iter().copied().partition(is_low);
        let sides = (low.len().min(high.len()) > self.size())
            .then(|| [low, high].map(|side| self.fit(side)))?;
        let worth = if direction.0.len() > 1 { OBLIQUE } else { 1.0 };
        Some(Cut {
            saving: worth * (whole.error - sides[0].error - sides[1].error),
            direction,
            threshold,
            sides,
        })
    }

    /// The threshold along a direction whose sides' laws leave the least error before clipping, and that error less a constant.
    fn place(&self, whole: &Fit, direction: Sum) -> (Sum, f64, f64) {
        let mut sorted = Vec::from_iter(
            whole
                .points
                .iter()
                .map(|&point| (direction.value(point.observation), point)),
        );
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let parts = Vec::from_iter(sorted.chunks(sorted.len().div_ceil(PARTS)));
        let (below, above) = (
            self.explained(parts.iter()),
            self.explained(parts.iter().rev()),
        );
        let error = |at: usize| -below[at - 1] - above[parts.len() - at - 1];
        let at = (1..parts.len())
            .min_by(|&a, &b| error(a).total_cmp(&error(b)))
            .unwrap_or(1);
        let spread = (sorted[sorted.len() * 5 / 6].0 - sorted[sorted.len() / 6].0) / 2.0;
        (direction, short_cut(parts[at][0].0, spread), error(at))
    }

    /// For the first part, the first two and so on: the squares of the targets that least squares accounts for.
    fn explained<'p>(
        &self,
        parts: impl Iterator<Item = &'p &'p [(f64, &'p Point<'p>)]>,
    ) -> Vec<f64> {
        let mut square = Symmetric::diagonal(self.size(), RIDGE * SAMPLES as f64);
        let mut pulls = vec![vec![0.0; self.size()]; self.data.units.len()];
        let add = |part: &&[(f64, &Point)]| {
            for (_, point) in *part {
                square.add_square(point.weight, &point.inputs);
                for (pull, target) in pulls.iter_mut().zip(&point.targets) {
                    (pull.iter_mut().zip(&point.inputs))
                        .for_each(|(sum, x)| *sum += point.weight * target * x);
                }
            }
            let factor = square.cholesky();
            let gain = |pull: &Vec<f64>| {
                factor
                    .solve(pull.clone())
                    .iter()
                    .zip(pull)
                    .map(|(w, p)| w * p)
                    .sum::<f64>()
            };
            pulls.iter().map(gain).sum()
        };
        parts.map(add).collect()
    }
}
