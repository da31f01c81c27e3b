//! The attack on a long `always`. It imitates the proof by cells, in which a run may be moved anywhere in its cell
//! every few periods: two beams of runs jump by about a cell, and keep the run that has gone furthest their way.

use std::sync::Arc;

use rand::RngExt;
use soundwood_envs::LANES;
use soundwood_trees::LaneTree;

use super::Random;
use super::arena::{Arena, least};

/// Periods between two jumps, as in the proof.
pub const SEGMENT: u64 = 20;

/// The margin changes little in this many periods, and costs as much as a step.
const LOOK_EVERY: u64 = 4;

const BEAM: usize = LANES / 2;

/// A run that gets this many cells from its start has lost half its grade. The margin alone would hide a growing swing
/// in one variable behind another that is nearer to its limit; and the further runs go, the more cells a proof takes.
const REACH: f32 = 40.0;

/// Jumps are drawn once, and each segment takes a run of them.
const JUMPS: usize = 128;

/// The grid that a proof would have. Both matrices have a row for each axis, over the state variables.
#[derive(Debug)]
pub struct Cell {
    /// From a state to its coordinates, in cells.
    pub coordinates: Vec<Vec<f32>>,
    /// A cell's edges.
    pub edges: Vec<Vec<f32>>,
    /// The largest margin that a run can hope for.
    pub best_margin: f32,
}

/// How long an attack lasts, and how large its first and last jumps are, in cells.
#[derive(Clone, Copy)]
pub struct Force {
    pub segments: u32,
    pub from: f32,
    pub to: f32,
}

#[derive(Clone, Debug)]
pub struct Beam {
    cell: Arc<Cell>,
    /// The direction in which one beam pushes; the other pushes the opposite way.
    heading: Vec<f32>,
    /// Which way the jumps lean.
    bias: Vec<f32>,
    /// If there is one, each beam pushes to whichever side of this direction it is on, which feeds an oscillation.
    feedback: Option<Vec<f32>>,
    /// For each state variable: the heading's and the feedback's weight on it, and its jumps.
    pushes: Arc<Vec<(f32, f32, [f32; JUMPS])>>,
}

/// Roughly normal, with a deviation of 1.
pub fn bell(random: &mut Random) -> f32 {
    (0..3).map(|_| random.random_range(-1.0..1.0f32)).sum()
}

impl Beam {
    pub fn new(cell: Arc<Cell>, feeds_back: bool, random: &mut Random) -> Self {
        let mut direction = || -> Vec<f32> {
            cell.edges
                .iter()
                .map(|_| bell(random) * 0.03f32.powf(random.random()))
                .collect()
        };
        let (heading, other) = (direction(), direction());
        let bias = heading
            .iter()
            .map(|x| x.signum() * 2.5 * random.random::<f32>())
            .collect();
        let feedback = feeds_back.then(|| {
            if random.random() {
                heading.clone()
            } else {
                other
            }
        });
        Self::with(cell, heading, bias, feedback, random)
    }

    fn with(
        cell: Arc<Cell>,
        heading: Vec<f32>,
        bias: Vec<f32>,
        feedback: Option<Vec<f32>>,
        random: &mut Random,
    ) -> Self {
        let unit = |direction: Vec<f32>| -> Vec<f32> {
            direction
                .iter()
                .map(|x| x / direction.iter().map(|x| x.abs()).sum::<f32>())
                .collect()
        };
        let (heading, feedback) = (unit(heading), feedback.map(unit));
        let jumps: Vec<Vec<f32>> = (0..JUMPS)
            .map(|_| {
                bias.iter()
                    .map(|bias| (bias + random.random_range(-1.5..1.5)).clamp(-1.0, 1.0))
                    .collect()
            })
            .collect();
        let push = |variable: usize| {
            let of = |weights: &[f32], rows: &[Vec<f32>]| {
                weights
                    .iter()
                    .zip(rows)
                    .map(|(weight, row)| weight * row[variable])
                    .sum()
            };
            let feedback = feedback
                .as_ref()
                .map_or(0.0, |feedback| of(feedback, &cell.coordinates));
            (
                of(&heading, &cell.coordinates),
                feedback,
                std::array::from_fn(|jump| of(&jumps[jump], &cell.edges)),
            )
        };
        let pushes = Arc::new((0..cell.edges[0].len()).map(push).collect());
        Self {
            cell,
            heading,
            bias,
            feedback,
            pushes,
        }
    }

    /// A challenger: a variation or, one time in five, a new attack of the same kind.
    pub fn varied(&self, random: &mut Random) -> Self {
        if random.random_bool(0.2) {
            return Self::new(self.cell.clone(), self.feedback.is_some(), random);
        }
        let reach = 0.15 * 0.1f32.powf(random.random());
        let mut turned = |direction: &Vec<f32>| {
            direction
                .iter()
                .map(|x| x * (0.4 * bell(random)).exp() + reach * bell(random))
                .collect()
        };
        let (heading, feedback) = (turned(&self.heading), self.feedback.as_ref().map(turned));
        let bias = self
            .bias
            .iter()
            .map(|bias| (bias + 0.7 * bell(random)).clamp(-2.5, 2.5))
            .collect();
        Self::with(self.cell.clone(), heading, bias, feedback, random)
    }

    /// Returns the mean over the segments of how much margin is left, from 0 to 1, and whether some always was.
    pub fn run(
        &self,
        arena: &mut Arena,
        tree: &mut LaneTree,
        force: Force,
        random: &mut Random,
    ) -> (f64, bool) {
        arena.begin(LANES, random);
        let origin: Vec<f32> = arena
            .simulator
            .state()
            .iter()
            .map(|row| row.0.iter().sum::<f32>() / LANES as f32)
            .collect();

        let (mut area, mut used, mut spread) = (0.0, 0.0f32, 0.0f32);
        for segment in 0..force.segments {
            let size =
                force.from + (force.to - force.from) * segment as f32 / force.segments as f32;
            let state = arena.simulator.state_mut();
            let signs = [0, 1].map(|beam| match (&self.feedback, segment) {
                (None, _) | (_, 0) => 1.0 - 2.0 * beam as f32,
                _ => (0..state.len())
                    .map(|i| self.pushes[i].1 * (state[i].0[beam * BEAM] - origin[i]))
                    .sum::<f32>()
                    .signum(),
            });
            let first = random.random_range(0..JUMPS - LANES);
            for (row, (.., jumps)) in state.iter_mut().zip(&*self.pushes) {
                for (lane, (x, jump)) in row.0.iter_mut().zip(&jumps[first..]).enumerate() {
                    *x += size * signs[lane / BEAM] * jump;
                }
            }

            arena.change_weather(random);
            for _ in 0..SEGMENT / LOOK_EVERY {
                (0..LOOK_EVERY).for_each(|_| arena.step(tree));
                used = used.max(1.0 - least(arena.margins().always) / self.cell.best_margin);
                if used >= 1.0 {
                    return (
                        (area + 0.01 / f64::from(used)) / f64::from(force.segments),
                        false,
                    );
                }
            }

            let mut heights = [0.0; LANES];
            for (row, push) in arena.simulator.state().iter().zip(&*self.pushes) {
                heights
                    .iter_mut()
                    .zip(&row.0)
                    .for_each(|(height, x)| *height += push.0 * x);
            }
            for (beam, sign) in signs.into_iter().enumerate() {
                let lanes = beam * BEAM..(beam + 1) * BEAM;
                let leader = lanes.clone().fold(lanes.start, |best, lane| {
                    if sign * heights[lane] > sign * heights[best] {
                        lane
                    } else {
                        best
                    }
                });
                let state = arena.simulator.state();
                let along = |axis: &Vec<f32>| {
                    (0..state.len())
                        .map(|i| axis[i] * (state[i].0[leader] - origin[i]))
                        .sum::<f32>()
                };
                spread = spread.max(
                    self.cell
                        .coordinates
                        .iter()
                        .map(|axis| along(axis).powi(2))
                        .sum(),
                );
                for row in &mut arena.simulator.inputs {
                    let value = row.0[leader];
                    row.0[lanes.clone()].fill(value);
                }
            }
            area += f64::from((1.0 - 0.9 * used * used) / (1.0 + spread / (REACH * REACH)));
            arena.effort += 300;
        }
        (area / f64::from(force.segments), true)
    }
}
