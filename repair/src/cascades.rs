//! A regulator in tests of single features: the fastest variable decides wherever it is outside a band, and within that the
//! next one does. It is the nested saturation of Teel (1992), for a relay.

use rand::RngExt;
use rand_distr::StandardNormal;
use soundwood_agents::LearnError;
use soundwood_agents::ndarray::ArrayView1;
use soundwood_envs::Action;
use soundwood_trees::{Node, Tree, short_cut};

use crate::Repair;
use crate::grid::{BURST, Grid};
use crate::plant::Plant;

/// How many bands are drawn for each gain, and the deviation of the logarithm of their widths.
const DRAWS: usize = 16;
const SCATTER: f64 = 0.7;
/// So many of the fittest are tuned, of which at most half have the same order.
const TUNED: usize = 4;
/// Where swelling is measured, they are the best of so many in an audit, in any order.
const AUDITED: usize = 12;

impl Repair<'_> {
    /// Tunes the fittest of some cascades that follow these gains of a single input.
    pub fn cascade<'g>(
        &mut self,
        plant: &Plant,
        gains: impl Iterator<Item = ArrayView1<'g, f64>>,
    ) -> Result<(), LearnError> {
        let grid = Grid::new(plant, &self.measures.runs, &mut self.random);
        let draws = gains.flat_map(|gain| [gain; DRAWS]);
        let trees: Vec<Tree> = draws
            .filter_map(|gain| self.draw_cascade(plant, gain))
            .collect();
        if let Some(grid) = grid {
            self.suit_cells(grid, trees.clone())?;
            if self.is_over() {
                return Ok(());
            }
        }
        let mut orders: Vec<Vec<usize>> = Vec::new();
        for (_, tree) in self.by_fitness(trees) {
            let order = Vec::from_iter(tree.splits().map(|split| split.0));
            let alike = orders.iter().filter(|other| **other == order).count();
            if orders.len() < TUNED && alike < TUNED / 2 && !self.is_over() {
                orders.push(order);
                let cascade = self.consider(tree);
                self.improve(cascade, false)?;
            }
        }
        self.prove_best(self.full_proof())
    }

    /// Tunes the trees that swell least on a grid, and tries a proof after each.
    fn suit_cells(&mut self, grid: Grid, trees: Vec<Tree>) -> Result<(), LearnError> {
        self.measures.grid = Some(grid);
        let fittest = self.by_fitness(trees).take(AUDITED);
        let mut cascades = Vec::from_iter(fittest.map(|(_, tree)| self.consider(tree)));
        cascades.retain(|cascade| cascade.swelling.is_some_and(|swelling| swelling < BURST[0]));
        cascades.sort_by(|a, b| self.measures.rating(b).total_cmp(&self.measures.rating(a)));
        // Swelling is only an estimate, so another tree is a better bet than more work on the same one.
        let work = self.full_proof();
        for cascade in cascades.into_iter().take(TUNED) {
            self.improve(cascade, false)?;
            self.prove_best(work)?;
        }
        self.measures.grid = None;
        Ok(())
    }

    fn draw_cascade(&mut self, plant: &Plant, gain: ArrayView1<f64>) -> Option<Tree> {
        let (levels, changes) = (
            &self.measures.features.inputs[0],
            &self.measures.runs.changes,
        );
        let [least, most] = [levels.iter().min(), levels.iter().max()].map(|level| {
            levels
                .iter()
                .position(|own| Some(own) == level)
                .map(Action::at)
        });
        let pace =
            |at: usize| (gain[at] / plant.units[at] * f64::from(changes[plant.seen[at].0])).abs();
        let mut order = Vec::from_iter(0..plant.seen.len());
        order.sort_by(|&a, &b| pace(b).total_cmp(&pace(a)));
        // A variable that changes little in a period may still be the one that runs away, so neighbours change places.
        for at in 2..order.len().saturating_sub(1) {
            order.swap(at, at - self.random.random_range(0..2));
        }

        let mut nodes = Vec::new();
        for (place, &at) in order.iter().enumerate() {
            let ((i, feature), unit) = (plant.seen[at], plant.units[at]);
            let [below, above] = if gain[at] > 0.0 {
                [most?, least?]
            } else {
                [least?, most?]
            };
            let width = unit * pxfm::f_exp(SCATTER * self.random.sample::<f64, _>(StandardNormal));
            let test = |offset: f64, le: usize, gt: usize| Node::Split {
                feature,
                threshold: short_cut(plant.middle[i] + offset, unit),
                le,
                gt,
            };
            let (first, [below, above]) = (nodes.len(), [below, above].map(Node::Leaf));
            match place + 1 < order.len() {
                true => nodes.extend([
                    test(-width, first + 1, first + 2),
                    below,
                    test(width, first + 4, first + 3),
                    above,
                ]),
                false => nodes.extend([test(0.0, first + 1, first + 2), below, above]),
            }
        }
        let spec = &self.task.system.spec;
        let tree = Tree::new(spec.features.clone(), spec.actions.clone(), &nodes).ok();
        tree.filter(|tree| self.fits(tree))
    }
}
