//! Rids a tree of controls of a fixed point, by a leaf for a small box around it.

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use soundwood_agents::Spread;
use soundwood_envs::{Action, Policy};
use soundwood_trees::{Node, Tree, short_cut};

use crate::measure::Audited;
use crate::{Random, Repair, edit, laws};

/// How many pockets are drawn, the counted work of each, and how many of those that help are then simulated.
const DRAWN: u64 = 6000;
const DRAWING_WORK: u64 = 20;
const SIMULATED: usize = 400;
const MAX_TESTS: usize = 3;
/// A side lies this far from the fixed point, in deviations of its feature: between these powers of two.
const REACHES: [f64; 2] = [-5.0, -0.5];
/// A pocket helps if the tree has this many fixed points fewer.
const RELIEF: f64 = 0.4;

impl Repair<'_> {
    /// The fittest of some random pockets around the equilibria that the tree holds still.
    pub fn with_pocket(&mut self, audited: &Audited) -> Option<Tree> {
        self.measures.focus(audited);
        let (tree, spread, seed) = (
            &audited.tree,
            self.spread(&audited.tree),
            self.random.random::<u64>(),
        );
        let equilibria = &self.measures.equilibria;
        let (most, centres) = (equilibria.count(tree) - RELIEF, equilibria.held_by(tree));
        let draw = |at: u64| {
            let random = &mut Random::seed_from_u64(seed ^ at);
            let centre = centres.get(random.random_range(0..centres.len().max(1)))?;
            let new = Some(pocketed(tree, centre, &spread, random)).filter(|new| self.fits(new))?;
            Some((equilibria.count(&new), new)).filter(|new| new.0 <= most)
        };
        let mut helpful: Vec<(f64, Tree)> =
            (0..DRAWN).into_par_iter().flat_map_iter(draw).collect();
        helpful.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.measures.runs.spend(DRAWN * DRAWING_WORK);
        let helpful = helpful.into_iter().take(SIMULATED).map(|pair| pair.1);
        Some(self.by_fitness(helpful.collect()).next()?.1)
    }
}

/// The tree with another law in a random box around an observation. Most of the box's sides are open.
fn pocketed(tree: &Tree, centre: &[f32], spread: &Spread, random: &mut Random) -> Tree {
    let (own, mut at) = (tree.act(centre), edit::leaf_of(tree, centre));
    let other = &tree.laws()[random.random_range(0..tree.laws().len())];
    let law = laws::variation([&tree.laws()[own.index()], other], tree.controls(), random);
    let mut nodes = tree.nodes().to_vec();
    for _ in 0..random.random_range(1..=MAX_TESTS) {
        let (feature, is_above) = (
            random.random_range(0..centre.len()),
            random.random::<bool>(),
        );
        let reach =
            spread.deviations[feature] * pxfm::f_exp2(random.random_range(REACHES[0]..REACHES[1]));
        let (inside, outside) = (nodes.len(), nodes.len() + 1);
        let (le, gt, side) = if is_above {
            (inside, outside, reach)
        } else {
            (outside, inside, -reach)
        };
        let threshold = short_cut(f64::from(centre[feature]) + side, 10.0 * reach);
        nodes[at] = Node::Split {
            feature,
            threshold,
            le,
            gt,
        };
        nodes.extend([Node::Leaf(Action::at(tree.laws().len())), Node::Leaf(own)]);
        at = inside;
    }
    edit::rebuilt(tree, &[tree.laws(), &[law]].concat(), &nodes)
}
