//! The starts, noise, disturbances and perturbations of runs that go side by side. They are drawn once, so that many trees
//! can be compared on the same runs.

use std::array::from_fn;

use rand::RngExt;
use soundwood_envs::{LANES, Lanes};

use crate::Random;

pub type Row = Lanes<f32>;

/// The periods that are drawn. A longer run meets them again.
const PERIODS: usize = 512;
/// In hard runs: the lanes in which every input changes sides together, and those in which each does at random. In the
/// others, all are stuck.
const SQUARE_LANES: u32 = 0x4924_9249;
const RANDOM_LANES: u32 = 0x1041_0410;
/// A square wave's half lasts up to 2 to this power of periods.
const SQUARE_SCALES: f32 = 6.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// From anywhere in the boxes, with inputs that change at random every period.
    Ordinary,
    /// Half are from corners, and inputs are stuck at one end of their ranges, or swing between both.
    Hard,
}

#[derive(Clone, Debug)]
pub struct Batch {
    /// Which group of claims it is for.
    pub group: usize,
    pub kind: Kind,
    /// The state, and then the unknown constants.
    pub starts: Vec<Row>,
    /// For each period and input, a bit for each lane: whether that input is at its high side.
    sides: Vec<u32>,
    inputs: usize,
}

impl Batch {
    /// `boxes` have a range for each value of a start.
    pub fn draw(
        group: usize,
        kind: Kind,
        boxes: &[Vec<[f32; 2]>],
        inputs: usize,
        random: &mut Random,
    ) -> Self {
        let mut starts = vec![Row::default(); boxes[0].len()];
        for lane in 0..LANES {
            let ranges = &boxes[random.random_range(0..boxes.len())];
            for (row, [low, high]) in starts.iter_mut().zip(ranges) {
                let (share, at_corner) = (
                    random.random::<f32>(),
                    kind == Kind::Hard && lane < LANES / 2,
                );
                row.0[lane] = low + (high - low) * if at_corner { share.round() } else { share };
            }
        }
        let mut flips = [0; PERIODS];
        for lane in (0..LANES).filter(|lane| kind == Kind::Hard && SQUARE_LANES >> lane & 1 == 1) {
            let half = pxfm::f_exp2f(random.random_range(0.0..SQUARE_SCALES));
            let times = (1..).map(|turn| (turn as f32 * half) as usize);
            times
                .take_while(|&at| at < PERIODS)
                .for_each(|at| flips[at] |= 1 << lane);
        }
        let mut sides: Vec<u32> = (0..inputs).map(|_| random.random()).collect();
        for at in inputs..PERIODS * inputs {
            let [a, b] = random.random::<[u32; 2]>();
            sides.push(match kind {
                Kind::Ordinary => a,
                Kind::Hard => {
                    sides[at - inputs]
                        ^ flips[at / inputs]
                        ^ (a & b & a.rotate_left(1) & RANDOM_LANES)
                }
            });
        }
        Self {
            group,
            kind,
            starts,
            sides,
            inputs,
        }
    }

    /// An input's value in a period: one of two in each lane.
    #[inline(always)]
    pub fn side(&self, period: u64, input: usize, [low, high]: [f32; 2]) -> Row {
        let bits = self.sides[period as usize % PERIODS * self.inputs + input];
        Lanes(from_fn(
            |lane| if bits & (1 << lane) != 0 { high } else { low },
        ))
    }

    /// Puts another batch's run `from` in place of this one's in `lane`.
    pub fn adopt(&mut self, lane: usize, other: &Self, from: usize) {
        for (own, other) in self.starts.iter_mut().zip(&other.starts) {
            own.0[lane] = other.0[from];
        }
        // An ordinary run has no perturbations, which come last in each period.
        let periods = self
            .sides
            .chunks_mut(self.inputs.max(1))
            .zip(other.sides.chunks(other.inputs.max(1)));
        for (own, other) in periods.flat_map(|(own, other)| own.iter_mut().zip(other)) {
            *own = *own & !(1 << lane) | (other >> from & 1) << lane;
        }
    }
}
