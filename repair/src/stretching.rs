//! What a proof by pieces would make of a tree, for a claim to reach a goal. That proof halves a piece of the starts whenever
//! the runs have stretched it, and follows each piece until it arrives. So its work grows with both.

use std::array::from_fn;

use soundwood_envs::{LANES, Lanes, Property, Simulator, System};
use soundwood_trees::{LaneTree, Tree};

use crate::batch::{Batch, Row};
use crate::runs::{Policy, Runs};

/// Starts that are wide in fewer variables make few pieces, however they are stretched.
const WIDE_VARIABLES: usize = 3;
/// A twin starts this share of each variable's mean change in a period away, which single precision can still tell.
const OFFSET: f32 = 3e-4;
/// Pieces multiply as this power of the stretching: the runs stretch in about so many directions.
const DIRECTIONS: i32 = 2;
/// Further apart than this many mean changes, twins no longer stretch as a linear map would have them.
const PARTED: f32 = 1.0;

/// Each odd lane takes the action of the lane before it.
struct Twins(LaneTree);

impl Policy for Twins {
    fn act(&mut self, readings: &[Row]) -> Row {
        let actions = self.0.act(readings);
        Lanes(from_fn(|lane| actions.0[lane & !1]))
    }

    fn steer(&mut self, readings: &[Row], controls: &mut [Row]) {
        self.0.steer(readings, controls);
    }

    fn effort(&self) -> u64 {
        Policy::effort(&self.0)
    }
}

/// Whether pieces are the likely proof of a claim, and stretching is what limits them.
pub fn limits(system: &System, claim: &Property) -> bool {
    let is_wide = |ranges: &Vec<soundwood_envs::Range>| {
        ranges.iter().filter(|range| !range.is_point()).count() >= WIDE_VARIABLES
    };
    claim.eventually.is_some()
        && system.spec.controls.is_empty()
        && system.uncertainties().is_empty()
        && claim.initial.iter().any(is_wide)
}

/// The mean over the even lanes of a batch of their periods times a power of their stretching, which is at least 1.
pub fn load(runs: &Runs, batch: &Batch, tree: &Tree) -> f64 {
    let mut twins = batch.clone();
    for (i, (row, change)) in twins.starts.iter_mut().zip(&runs.changes).enumerate() {
        // The pairs' directions are the corners of a cube.
        let side = |lane: usize| (lane % 2) as f32 * (1.0 - 2.0 * (lane >> (1 + i % 4) & 1) as f32);
        *row = Lanes(from_fn(|lane| {
            row.0[lane & !1] + side(lane) * OFFSET * change
        }));
    }
    let (mut widest, mut loads) = ([0.0f32; LANES / 2], [0.0; LANES / 2]);
    let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
        for pair in (0..LANES / 2).filter(|pair| going[2 * pair]) {
            let rows = simulator.state().iter().zip(&runs.changes);
            let gaps =
                rows.map(|(row, change)| (row.0[2 * pair] - row.0[2 * pair + 1]).abs() / change);
            // An angle that wraps parts the twins for a moment.
            widest[pair] = gaps
                .filter(|&gap| gap < PARTED)
                .fold(widest[pair], f32::max);
            loads[pair] += (widest[pair] / OFFSET).powi(DIRECTIONS);
        }
    };
    runs.follow(
        &twins,
        &mut Twins(LaneTree::new(tree)),
        0.0,
        1,
        Some(&mut observer),
    );
    (f64::from(loads.iter().sum::<f32>()) / loads.len() as f64).max(1.0)
}
