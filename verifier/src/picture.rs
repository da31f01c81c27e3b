//! Collects the boxes that a proof visits, and merges neighbours so that there are never many.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::Interval;
use soundwood_kernel::rules::Sketch;
use soundwood_kernel::step::Step;

use crate::{Bounds, Reached};

/// Enough for a smooth picture, and few enough for a small report.
const MAX_BOXES: usize = 3000;

/// Boxes merge if their centres share a cell that is at first this share of each variable's scale.
const FIRST_CELL: f64 = 1.0 / 64.0;

/// A step of the flow that moves further than a cell is drawn in slices of time, at most this many.
const MAX_SLICES: f64 = 64.0;

#[derive(Clone, Debug)]
struct Patch {
    from: u64,
    to: u64,
    ranges: SmallVec<[Interval; 4]>,
}

#[derive(Clone, Debug)]
pub struct Canvas {
    /// One over a cell's width in each variable; `None` if nothing is to be drawn.
    densities: Option<Vec<f64>>,
    /// Whether an affine flow is to be drawn within each period, and not as one box.
    pub is_fine: bool,
    /// How often the cells have grown.
    coarseness: u32,
    /// Each box is the hull of those that were added with its key.
    patches: FxHashMap<u64, Patch>,
}

impl Sketch for Canvas {
    #[inline]
    fn add(&mut self, from: u64, to: u64, ranges: &[Interval]) {
        if self.densities.is_some() {
            self.insert(from, to, ranges);
        }
    }

    fn sweep(&mut self, period: u64, step: &Step, carried: usize) {
        let Some(densities) = &self.densities else {
            return;
        };
        // A slice that is much shorter than the set is wide would not make it smaller.
        let slices = |(i, density): (usize, &f64)| {
            let moved = step.rates[i].middle().abs() * step.length;
            moved / f64::max(1.0 / density, (step.tube[i].width() - moved) / 2.0)
        };
        let slices = densities
            .iter()
            .take(carried)
            .enumerate()
            .map(slices)
            .fold(1.0, f64::max)
            .min(MAX_SLICES) as u32;
        if slices == 1 {
            return self.insert(period, period + 1, &step.tube[..carried]);
        }
        for slice in 0..slices {
            let [lo, hi] =
                [slice, slice + 1].map(|at| step.length * (f64::from(at) / f64::from(slices)));
            let range = |i: usize| step.range(i, Interval::new(lo, hi)).narrowed(step.tube[i]);
            self.insert(
                period,
                period + 1,
                &(0..carried).map(range).collect::<SmallVec<[_; 8]>>(),
            );
        }
    }
}

impl Canvas {
    pub fn new(scales: Option<Vec<f64>>) -> Self {
        let densities = scales.map(|scales| {
            scales
                .iter()
                .map(|scale| 1.0 / (FIRST_CELL * scale))
                .collect()
        });
        Self {
            densities,
            is_fine: false,
            coarseness: 0,
            patches: FxHashMap::default(),
        }
    }

    /// An empty canvas that merges as this one does.
    pub fn blank(&self) -> Self {
        Self {
            densities: self.densities.clone(),
            is_fine: self.is_fine,
            coarseness: self.coarseness,
            patches: FxHashMap::default(),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other
            .patches
            .into_values()
            .for_each(|patch| self.insert(patch.from, patch.to, &patch.ranges));
    }

    fn insert(&mut self, from: u64, to: u64, ranges: &[Interval]) {
        let Some(densities) = &mut self.densities else {
            return;
        };
        let mut key = FxHasher::default();
        // Cells grow in space first; periods merge only once there are too many for that to help.
        key.write_u64(
            from.checked_shr(self.coarseness.saturating_sub(6) / 2)
                .unwrap_or(0),
        );
        ranges
            .iter()
            .zip(&*densities)
            .for_each(|(range, density)| key.write_i64((range.middle() * density + 1e9) as i64));
        let patch = self.patches.entry(key.finish()).or_insert_with(|| Patch {
            from,
            to,
            ranges: ranges.into(),
        });
        (patch.from, patch.to) = (patch.from.min(from), patch.to.max(to));
        patch
            .ranges
            .iter_mut()
            .zip(ranges)
            .for_each(|(merged, range)| *merged = merged.hull(*range));
        if self.patches.len() > MAX_BOXES {
            self.coarseness += 1;
            densities.iter_mut().for_each(|density| *density /= 1.5);
            let finer = std::mem::replace(self, self.blank());
            self.absorb(finer);
        }
    }

    /// The boxes over the system's state, in the order of time.
    pub fn boxes(&self, problem: &Problem) -> Vec<Reached> {
        let mut patches: Vec<_> = self.patches.iter().collect();
        patches.sort_by_key(|(key, patch)| (patch.from, *key));
        let ends = |range: Interval| -> Bounds { [range.lo, range.hi] };
        let reached = |(_, patch): (_, &Patch)| Reached {
            from: patch.from,
            to: patch.to,
            state: problem
                .state_box(&patch.ranges)
                .into_iter()
                .map(ends)
                .collect(),
        };
        patches.into_iter().map(reached).collect()
    }
}
