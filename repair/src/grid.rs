//! What a proof by cells would make of a tree. That proof may move a run anywhere in its cell every few periods, so it
//! feeds any swing that the tree damps weakly, and finds any way of chattering in which the slowest variable drifts off.
//! Pushes that are blind to the state find neither.

use std::array::from_fn;
use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use soundwood_agents::ndarray::{Array1, Array2};
use soundwood_envs::{LANES, Lanes, Simulator};
use soundwood_verifier::{GRID_CELLS, GRID_LEAP};

use crate::Random;
use crate::batch::{Batch, Kind, Row};
use crate::plant::Plant;
use crate::runs::{Policy, Runs};

/// With so many variables, a proof by cells can afford only coarse ones.
const VARIABLES: std::ops::RangeInclusive<usize> = 3..=6;
/// The periods of the survey, and the least of the whole search.
const SURVEY: u64 = 300;
const PERIODS: u64 = 8000;
/// A jump, in cells. The proof follows every run, and this search only a few.
const JUMP: f32 = 1.9;
/// The niches across the surveyed runs, in each coordinate but the first.
const NICHES: f32 = 5.0;
/// A lane goes on from the furthest of so many niches' runs.
const TOURNAMENT: usize = 4;
/// The swelling of runs that fail at the very end of the search, and at once.
pub const BURST: [f64; 2] = [7.0, 12.0];

pub struct Grid {
    variables: Vec<usize>,
    /// A row for each coordinate, the slowest first; and the inverse.
    axes: Array2<f32>,
    edges: Array2<f32>,
    batch: Batch,
    stretch: u64,
    /// Trees are compared on the same jumps until this changes.
    pub seed: u64,
}

/// A run at a landing: its first coordinate, and the simulator's inputs.
#[derive(Clone)]
struct Landed(f32, Vec<f32>);

/// For each niche, the runs that have got furthest down and up the first coordinate, as in MAP-Elites (Mouret and Clune, 2015).
#[derive(Default)]
struct Archive {
    niches: HashMap<u64, usize>,
    furthest: Vec<[Landed; 2]>,
}

impl Archive {
    fn add(&mut self, niche: u64, height: f32, inputs: impl Fn() -> Vec<f32>) {
        let at = *self.niches.entry(niche).or_insert(self.furthest.len());
        match self.furthest.get_mut(at) {
            None => self.furthest.push(from_fn(|_| Landed(height, inputs()))),
            Some([lowest, _]) if height < lowest.0 => *lowest = Landed(height, inputs()),
            Some([_, highest]) if height > highest.0 => *highest = Landed(height, inputs()),
            Some(_) => {}
        }
    }

    /// The inputs of a run that has got far to the side with this `sign`.
    fn pick(&self, sign: f32, random: &mut Random) -> &[f32] {
        let draw = |_| {
            &self.furthest[random.random_range(0..self.furthest.len())][usize::from(sign > 0.0)]
        };
        let drawn = (0..TOURNAMENT).map(draw);
        let best = drawn.max_by(|a, b| (sign * a.0).total_cmp(&(sign * b.0)));
        best.map_or(&[], |landed| &landed.1)
    }
}

impl Grid {
    /// `None` unless the first claim is long, and the plant's one input reaches all of its few variables. Uncertain runs
    /// are left to a paving, which loses its precision in another way.
    pub fn new(plant: &Plant, runs: &Runs, random: &mut Random) -> Option<Self> {
        let stretch = PERIODS.div_ceil(runs.periods(0, 1).max(1));
        let applies = runs.periods(0, stretch) >= PERIODS && !runs.are_uncertain();
        (applies && plant.inputs() == 1 && VARIABLES.contains(&plant.seen.len())).then_some(())?;
        let [axes, edges] = plant.canonical()?.map(|matrix| matrix.mapv(|x| x as f32));
        Some(Self {
            variables: plant.seen.iter().map(|pair| pair.0).collect(),
            axes,
            edges,
            batch: runs.draw(0, Kind::Hard, random),
            stretch,
            seed: random.random(),
        })
    }

    /// The logarithm of how many times the jumps enlarge the volume that the runs span. A proof's work grows as that volume.
    pub fn swelling(&self, runs: &Runs, policy: &mut dyn Policy) -> f64 {
        let (size, random) = (self.variables.len(), &mut Random::seed_from_u64(self.seed));
        let (mut ranges, mut archive) = (vec![[f32::MAX, f32::MIN]; size], Archive::default());
        let widths = |ranges: &[[f32; 2]]| {
            let width = |[low, high]: &[f32; 2]| (high - low).max(f32::MIN_POSITIVE);
            Array1::from_iter(ranges.iter().map(width))
        };
        let (mut surveyed, mut period) = (None, 0u64);
        let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
            if going != [true; LANES] {
                // One failure settles it.
                return Runs::end(simulator);
            }
            if period < SURVEY || period.is_multiple_of(GRID_LEAP) {
                let places = self.locate(simulator.state());
                for ([low, high], place) in ranges.iter_mut().zip(&places) {
                    *low = place.0.iter().copied().fold(*low, f32::min);
                    *high = place.0.iter().copied().fold(*high, f32::max);
                }
                if period >= SURVEY {
                    let surveyed = surveyed.get_or_insert_with(|| widths(&ranges));
                    self.land(simulator, &places, surveyed, &mut archive, random);
                }
            }
            period += 1;
        };
        let margins = runs.follow(&self.batch, policy, 0.0, self.stretch, Some(&mut observer));
        runs.spend(period * size as u64 / GRID_LEAP);
        match surveyed.filter(|_| margins.0.iter().all(|&margin| margin > 0.0)) {
            Some(surveyed) => {
                pxfm::f_log((widths(&ranges) / surveyed).product().into()).min(BURST[0])
            }
            None => {
                let share = period as f64 / runs.periods(0, self.stretch) as f64;
                BURST[1] + share * (BURST[0] - BURST[1])
            }
        }
    }

    fn locate(&self, state: &[Row]) -> Vec<Row> {
        let term = |(&weight, &i): (&f32, &usize)| state[i] * Lanes([weight; LANES]);
        let axes = self.axes.rows().into_iter();
        axes.map(|axis| {
            let terms = axis.iter().zip(&self.variables).map(term);
            terms.fold(Row::default(), |sum, term| sum + term)
        })
        .collect()
    }

    /// Archives the runs. Each lane then takes over one from the archive, which jumps outwards in the first coordinate and
    /// either way in the others.
    fn land(
        &self,
        simulator: &mut Simulator<Row>,
        places: &[Row],
        widths: &Array1<f32>,
        archive: &mut Archive,
        random: &mut Random,
    ) {
        for lane in 0..LANES {
            let others = places.iter().zip(widths).skip(1);
            let niche = others.fold(0, |niche: u64, (place, width)| {
                niche << 8 | u64::from((place.0[lane] * NICHES / width).floor() as i64 as u8)
            });
            let inputs = || simulator.inputs.iter().map(|row| row.0[lane]).collect();
            archive.add(niche, places[0].0[lane], inputs);
        }
        for (coordinate, (edge, width)) in self.edges.columns().into_iter().zip(widths).enumerate()
        {
            let sides: u32 = random.random();
            let signs: [f32; LANES] = from_fn(|lane| 1.0 - 2.0 * (sides >> lane & 1) as f32);
            if coordinate == 0 {
                for (lane, &sign) in signs.iter().enumerate() {
                    let inputs = simulator.inputs.iter_mut().zip(archive.pick(sign, random));
                    inputs.for_each(|(row, &value)| row.0[lane] = value);
                }
            }
            for (&i, length) in self.variables.iter().zip(edge) {
                let row = &mut simulator.state_mut()[i];
                *row =
                    *row + Lanes(signs) * Lanes([JUMP * length * width / GRID_CELLS as f32; LANES]);
            }
        }
    }
}
