//! How well a tree brings its runs to a target, for a proof by pieces that the small-gain rule then settles. That proof follows
//! brisk switches exactly. It bounds chatter by a linear law, which holds only near the rest, and clear of limits and other tests.

use std::array::from_fn;

use soundwood_envs::{LANES, Lanes, Probe, Simulator};
use soundwood_trees::{LaneTree, Tree};

use crate::batch::{Batch, Kind, Row};
use crate::grazing::Grazing;
use crate::runs::Runs;
use crate::target::Target;
use crate::{Random, Task};

/// Distances are squared, and in the radii of the target's region. Runs have arrived within the first, and are on their way
/// beyond the second.
const ARRIVED: f32 = 1.0;
const ON_THE_WAY: f32 = 4.0;
/// A run that has used this share of a limit's margin begins to count as further away, and by this distance at the limit.
const SNUG: f32 = 0.5;
const AT_LIMIT: f32 = 64.0;
/// Only this share of that counts while a run is followed exactly.
const EXACT_SHARE: f32 = 0.2;
/// The worst runs of so many fresh batches take the place of so many in a batch.
const FRESH_BATCHES: usize = 32;
const ADOPTED: usize = 6;

pub struct Remoteness<'a> {
    runs: &'a Runs<'a>,
    target: &'a Target,
    /// For each feature, the region's radius and its mean change in a period.
    radii: Vec<f32>,
    changes: Vec<f32>,
    /// The margins of the limits that hold from the start, and what each is at the rest.
    limits: Probe<Row>,
    at_rest: Vec<f32>,
}

fn mean(values: [f32; LANES]) -> f32 {
    values.iter().sum::<f32>() / LANES as f32
}

impl<'a> Remoteness<'a> {
    pub fn new(task: Task, runs: &'a Runs<'a>, target: &'a Target) -> Self {
        let [mut radii, mut changes] = [0; 2].map(|_| vec![0.0; task.system.observe.len()]);
        for (&(i, feature), &radius) in target.plant.seen.iter().zip(&target.radii) {
            (radii[feature], changes[feature]) = (radius as f32, runs.changes[i]);
        }
        let mut system = task.system.clone();
        let early = task.properties.iter().filter(|claim| claim.after == 0);
        let truths = early.filter_map(|claim| Some(claim.always.as_ref()?.truth));
        let margins = Vec::from_iter(truths.map(|truth| system.tape.margin(truth)));
        let mut limits = Probe::<Row>::new(&system, &margins);
        let mut rest = vec![Row::default(); system.layout().inputs()];
        (rest.iter_mut().zip(&target.plant.middle)).for_each(|(row, &x)| row.0.fill(x as f32));
        Self {
            at_rest: limits.read(&rest).iter().map(|row| row.0[0]).collect(),
            runs,
            target,
            radii,
            changes,
            limits,
        }
    }

    /// The logarithm of a distance, which blends the runs' closest approach with the furthest that they chatter or end.
    pub fn of(&self, tree: &Tree, batch: &Batch) -> f64 {
        let (closest, furthest) = self.follow(tree, batch);
        // The mean of fourth powers is close to the worst run's, and still feels the others.
        let worst = mean(furthest.map(|distance| distance.powi(4)))
            .sqrt()
            .sqrt();
        let logarithm = |distance: f32| f64::from(pxfm::f_logf(distance.max(ARRIVED)));
        logarithm(closest).midpoint(logarithm(worst))
    }

    /// Puts the furthest of many fresh runs in place of a batch's nearest.
    pub fn harden(&self, tree: &Tree, batch: &mut Batch, random: &mut Random) {
        let draw = |_| self.runs.draw(batch.group, Kind::Hard, random);
        let batches = Vec::from_iter((0..FRESH_BATCHES).map(draw));
        let far = |(at, batch): (usize, &Batch)| {
            let furthest = self.follow(tree, batch).1;
            (0..LANES).map(move |lane| (furthest[lane], at, lane))
        };
        let mut fresh = Vec::from_iter(batches.iter().enumerate().flat_map(far));
        let mut own = Vec::from_iter(far((0, batch)));
        fresh.sort_by(|a, b| b.0.total_cmp(&a.0));
        own.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Many runs start from the same corner.
        fresh.dedup_by_key(|run| run.0);
        for (own, fresh) in own.iter().zip(&fresh).take(ADOPTED) {
            batch.adopt(own.2, &batches[fresh.1], fresh.2);
        }
    }

    /// The states of a tree's runs on their way.
    pub fn way(&self, tree: &Tree, batch: &Batch) -> Vec<Vec<f64>> {
        let mut states = self.runs.states(batch, &mut LaneTree::new(tree));
        states.truncate((self.target.after as usize).saturating_mul(LANES));
        states.retain(|state| {
            let rows = Vec::from_iter(state.iter().map(|&x| Lanes([x as f32; LANES])));
            self.distances(&rows)[0] > ON_THE_WAY
        });
        states
    }

    /// The least mean distance, and each run's furthest. None counts as further than the starts.
    fn follow(&self, tree: &Tree, batch: &Batch) -> (f32, [f32; LANES]) {
        let (mut first, mut last) = (None, [0.0; LANES]);
        let (mut closest, mut furthest) = (f32::MAX, [0.0f32; LANES]);
        let mut grazing = Grazing::new(tree, &self.changes, &self.radii);
        let (mut period, mut has_ended, mut limits) = (0, false, self.limits.clone());
        let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
            if has_ended {
                return Runs::end(simulator);
            }
            last = self.distances(simulator.state());
            first.get_or_insert(mean(last));
            let mut snug = [0.0f32; LANES];
            for (margins, at_rest) in limits.read(&simulator.inputs).iter().zip(&self.at_rest) {
                for (snug, margin) in snug.iter_mut().zip(margins.0) {
                    *snug += AT_LIMIT * (1.0 - margin / (SNUG * at_rest)).max(0.0).powi(2);
                }
            }
            let [grazes, crowds] = grazing.look(simulator.observe());
            for (lane, furthest) in furthest.iter_mut().enumerate() {
                let joined = last[lane] + crowds.0[lane] + (1.0 - EXACT_SHARE) * snug[lane];
                *furthest = furthest.max(grazes.0[lane] * joined + EXACT_SHARE * snug[lane]);
            }
            (closest, period) = (closest.min(mean(last)), period + 1);
            has_ended = period > self.target.after
                || last.iter().all(|&distance| distance < ARRIVED)
                || going.iter().filter(|&&goes| goes).count() < LANES / 2;
        };
        (self.runs).follow(batch, &mut LaneTree::new(tree), 0.0, 1, Some(&mut observer));
        let most = first.unwrap_or(f32::MAX);
        (
            closest,
            from_fn(|lane| furthest[lane].max(last[lane]).min(most)),
        )
    }

    fn distances(&self, state: &[Row]) -> [f32; LANES] {
        let plant = &self.target.plant;
        let square = |&(i, feature): &(usize, usize)| {
            let offset = state[i] - Lanes([plant.middle[i] as f32; LANES]);
            offset * offset * Lanes([self.radii[feature].powi(-2); LANES])
        };
        let squares = plant.seen.iter().map(square);
        squares.fold(Row::default(), |sum, square| sum + square).0
    }
}
