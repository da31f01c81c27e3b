//! Students that need no teacher: ladders along the gains of linear-quadratic regulators, about the middle of the starts.
//! A teacher's episodes are often too short to teach it the slow variables that a claim about forever turns on.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use soundwood_agents::ndarray::{Array1, Array2, ArrayView1};
use soundwood_agents::{LearnError, Spread};
use soundwood_envs::{Action, Control, Law, Range};
use soundwood_trees::{Node, Sum, Tree, short_cut, short_weights};
use soundwood_verifier::Method;

use crate::plant::Plant;
use crate::{Random, Repair, cma, edit};

/// How many weightings of the cost are tried, and the deviation of the logarithm of each weight.
const WEIGHTINGS: usize = 48;
const SCATTER: f64 = 1.5;
/// The states from which the variables' units are taken.
const STATES: usize = 1000;
/// So many regulators are each given this work, for the one method that suits them and fails fast.
const REGULATORS: usize = 12;
const QUICK_PROOF: u64 = 40_000;
/// The generations of CMA-ES in a round of lowering the small-gain score, and the most rounds.
const GENERATIONS: usize = 20;
const ROUNDS: usize = 8;
/// The first rounds move the weights of the cost, and the others the gain itself, with these deviations of the logarithms.
const WEIGHT_ROUNDS: usize = 3;
const STEPS: [f64; 2] = [1.0, 0.15];
/// A round that leaves more than this share of the score ends the rounds of its kind.
const STALLED: f64 = 0.98;
/// A gain whose score is below this goes to the verifier, with this work for each variable.
const PROMISING: f64 = 1.1;
const PROOF_PER_VARIABLE: u64 = 100_000;

/// The gain for the logarithms of a weight for each variable, and then of the inputs' weight.
pub fn weighted(plant: &Plant, logarithms: &[f64]) -> Array2<f64> {
    let weights = Array1::from_iter(logarithms.iter().map(|&x| pxfm::f_exp(x)));
    let (costs, effort) = weights
        .view()
        .split_at(soundwood_agents::ndarray::Axis(0), plant.seen.len());
    plant.regulator(&costs.to_owned(), effort[0])
}

impl Repair<'_> {
    /// Tries the fittest of some random regulators as they are, and then those that suit the small-gain rule best.
    pub fn regulate(&mut self) -> Result<(), LearnError> {
        let cascades = !self.is_oblique && self.task.system.spec.controls.is_empty();
        let applies = !self.is_over() && (cascades || self.is_oblique || self.is_affine);
        let Some(plant) = applies.then(|| self.plant()).flatten() else {
            return Ok(());
        };
        let mut draw = |_| SCATTER * self.random.sample::<f64, _>(StandardNormal);
        let weightings: Vec<Vec<f64>> = (0..WEIGHTINGS)
            .map(|_| (0..=plant.seen.len()).map(&mut draw).collect())
            .collect();
        if cascades {
            let gains = Vec::from_iter(weightings.iter().map(|weights| weighted(&plant, weights)));
            let single = gains.iter().filter(|gain| gain.nrows() == 1);
            return self.cascade(&plant, single.map(|gain| gain.row(0)));
        }
        let trees = weightings
            .iter()
            .flat_map(|weights| self.rounding(&plant, &weighted(&plant, weights), &plant.units));
        let fittest: Vec<(f64, Tree)> = self.by_fitness(trees.collect()).take(REGULATORS).collect();
        // The fittest affine laws are steep, and their clips defeat the rule.
        for (fitness, tree) in fittest.iter().filter(|fit| !edit::has_gains(&fit.1)) {
            if *fitness > 0.0 && !self.is_over() {
                self.prove(tree, QUICK_PROOF, Some(Method::SmallGain), false)?;
            }
        }
        // Where no regulator holds, the plant is not linear enough.
        let holds = fittest.first().is_some_and(|first| first.0 > 0.0);
        if holds && !self.is_over() {
            self.lower_score(&plant, weightings)?;
        }
        if let Some((_, tree)) = fittest.into_iter().next().filter(|_| !self.is_over()) {
            self.consider(tree);
        }
        Ok(())
    }

    /// About the middle of the starts, if the first property only keeps the state within limits.
    fn plant(&mut self) -> Option<Plant> {
        let (task, measures) = (self.task, &self.measures);
        let deviations = |random: &mut Random| {
            let (width, states) = (
                measures.features.len(),
                measures.visit(&mut task.taught(), STATES, random),
            );
            Spread::of(width, states.chunks(width)).deviations
        };
        let first = task.properties.first()?;
        (first.monitors().all(|monitor| monitor.is_steady_from(0))).then_some(())?;
        let ends = |range: &Range| [0.0, 1.0].map(|end| range.at(end));
        let starts = (first.initial.iter()).map(|ranges| ranges.iter().map(ends).collect());
        Plant::new(
            task.system,
            task.properties,
            &Vec::from_iter(starts),
            &measures.features,
            self.is_affine,
            deviations,
            &mut self.random,
        )
    }

    /// With many variables, a proof is lost long before a simulated run is. So this climbs the proof's own score.
    fn lower_score(&mut self, plant: &Plant, weightings: Vec<Vec<f64>>) -> Result<(), LearnError> {
        let rated = weightings
            .into_par_iter()
            .map(|weights| (self.excess_of(plant, &weighted(plant, &weights)), weights));
        let Some((mut score, mut weights)) = rated.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(());
        };
        let (mut gain, mut round) = (weighted(plant, &weights), 0);
        while round < ROUNDS && !self.is_over() {
            let moves_weights = round < WEIGHT_ROUNDS;
            if moves_weights {
                weights =
                    self.descend(plant, weights, STEPS[0], |weights| weighted(plant, weights));
                gain = weighted(plant, &weights);
            } else {
                // Entries that are zero but for rounding stay so: the inputs of a decoupled plant read few variables each.
                let least = 1e-4 * gain.fold(0.0, |most: f64, entry| most.max(entry.abs()));
                let used: Vec<_> = gain
                    .indexed_iter()
                    .filter(|entry| entry.1.abs() > least)
                    .map(|entry| entry.0)
                    .collect();
                let scaled = |logarithms: &[f64]| {
                    let mut scaled = gain.clone();
                    (used.iter().zip(logarithms))
                        .for_each(|(&at, &x)| scaled[at] *= pxfm::f_exp(x));
                    scaled
                };
                let best = self.descend(plant, vec![0.0; used.len()], STEPS[1], scaled);
                gain = scaled(&best);
            }
            let now = plant.score(&gain);
            let is_stalled = now.excess > STALLED * score;
            if let Some(tree) = self.rounding(plant, &gain, &now.radii)
                && now.excess < PROMISING
                && !(self.is_over() || self.has_tried(&tree, QUICK_PROOF + 1))
            {
                let work = PROOF_PER_VARIABLE * plant.seen.len() as u64;
                self.prove(&tree, work, Some(Method::SmallGain), false)?;
                if !self.is_over() {
                    self.consider(tree);
                }
            }
            score = now.excess;
            round = match (is_stalled, moves_weights) {
                (false, _) => round + 1,
                (true, true) => WEIGHT_ROUNDS,
                (true, false) => ROUNDS,
            };
        }
        Ok(())
    }

    pub fn excess_of(&self, plant: &Plant, gain: &Array2<f64>) -> f64 {
        let score = plant.score(gain);
        self.measures.runs.spend(score.work);
        score.excess
    }

    /// The point near `origin` whose gain has the least score.
    fn descend(
        &mut self,
        plant: &Plant,
        origin: Vec<f64>,
        step: f64,
        gain: impl Fn(&[f64]) -> Array2<f64> + Sync,
    ) -> Vec<f64> {
        let mut random = self.random.clone();
        let value = |point: &[f64]| -self.excess_of(plant, &gain(point));
        let best = cma::maximise(
            value,
            origin,
            step,
            GENERATIONS,
            || self.is_over(),
            &mut random,
        );
        self.random = random;
        best
    }

    /// The ladders that round u = -`gain` x to each input's levels. Their numbers are as short as variables of these `sizes` allow.
    pub fn rounding(&self, plant: &Plant, gain: &Array2<f64>, sizes: &Array1<f64>) -> Option<Tree> {
        if self.is_affine {
            return self.law(plant, gain, sizes);
        }
        let features = &self.measures.features;
        let input = |(row, levels): (ArrayView1<f64>, &Vec<usize>)| {
            let [mut standard, mut units, mut middle] =
                [0.0, 1.0, 0.0].map(|value| vec![value; features.len()]);
            for (at, &(i, feature)) in plant.seen.iter().enumerate() {
                standard[feature] = -row[at] * sizes[at] / plant.units[at];
                (units[feature], middle[feature]) = (sizes[at], plant.middle[i]);
            }
            let sum = Sum::of_weights(&short_weights(&standard, &units));
            let tops = sum
                .0
                .iter()
                .filter(|term| term.1.abs() == 1.0)
                .map(|term| term.0);
            let top = tops.max_by(|&a, &b| standard[a].abs().total_cmp(&standard[b].abs()))?;
            let centre: f64 = sum.0.iter().map(|&(i, weight)| weight * middle[i]).sum();
            // Each level serves where the regulator asks for about that.
            let (steps, unit) = (*levels.iter().max()?, units[top] / standard[top].abs());
            let rung = |level: usize| {
                short_cut(
                    centre + unit * ((2 * level + 1) as f64 / steps as f64 - 1.0),
                    units[top],
                )
            };
            Some((sum, (0..steps).map(rung).collect()))
        };
        let ladder: Option<(Vec<Sum>, Vec<Vec<f64>>)> = gain
            .rows()
            .into_iter()
            .zip(&features.inputs)
            .map(input)
            .collect();
        let (sums, rungs) = ladder?;
        self.ladder_of(&sums, rungs).filter(|tree| self.fits(tree))
    }

    /// The same as one affine leaf.
    fn law(&self, plant: &Plant, gain: &Array2<f64>, sizes: &Array1<f64>) -> Option<Tree> {
        let (spec, width) = (&self.task.system.spec, self.measures.features.len());
        let mut spread = Spread {
            means: vec![0.0; width],
            deviations: vec![1.0; width],
        };
        for (&(i, feature), &size) in plant.seen.iter().zip(sizes) {
            (spread.means[feature], spread.deviations[feature]) = (plant.middle[i], size);
        }
        let function = |(input, Control { low, high, .. }): (usize, &Control)| {
            let (mut gains, half) = (vec![0.0; width], (high - low) / 2.0);
            for (at, &(_, feature)) in plant.seen.iter().enumerate() {
                gains[feature] = -gain[[input, at]] * sizes[at] / plant.units[at];
            }
            spread.short_law(&gains, low.midpoint(*high) / half + plant.trim[input], half)
        };
        let law = Law::Affine(spec.controls.iter().enumerate().map(function).collect());
        Tree::for_controls(spec, &[law], &[], &[Node::Leaf(Action(0))]).ok()
    }
}
