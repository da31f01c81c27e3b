//! Boxes that only grow, and remember that they have.

use rustc_hash::FxHashMap;

use crate::arithmetic::Interval;

/// A side of a box. Single precision is plenty for a place in a cell, and halves a certificate.
pub type Ends = [f32; 2];

/// Which box a part joins. Only the leaf matters to the theorem, so a cell's name may be a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Key {
    pub cell: u64,
    pub leaf: u32,
}

impl std::hash::Hash for Key {
    #[inline(always)]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.cell ^ u64::from(self.leaf) << 32);
    }
}

/// Contains a range, whose ends must be far below the largest `f32`.
#[inline(always)]
pub fn outward(range: Interval) -> Ends {
    let (lo, hi) = (range.lo as f32, range.hi as f32);
    // Rounding is within half a place, which this step is more than. It needs no branch.
    let step = |end: f32, is_off: bool| {
        f32::from(u8::from(is_off)) * (end.abs() * f32::EPSILON + f32::MIN_POSITIVE)
    };
    [
        lo - step(lo, f64::from(lo) > range.lo),
        hi + step(hi, f64::from(hi) < range.hi),
    ]
}

#[derive(Default)]
pub struct Family {
    indices: FxHashMap<Key, u32>,
    /// Each box's key, and whether it has grown since it was last handed out.
    boxes: Vec<(Key, bool)>,
    ends: Vec<Ends>,
    sides: usize,
    /// The boxes that have grown, but for those that a round has taken.
    queue: Vec<u32>,
}

#[inline(always)]
fn contains(outer: &[Ends], inner: &[Ends]) -> bool {
    let all = |outer: &[Ends], inner: &[Ends]| {
        (outer.iter().zip(inner)).fold(true, |all, (outer, inner)| {
            all & (outer[0] <= inner[0]) & (inner[1] <= outer[1])
        })
    };
    // The loop unrolls where the size is known.
    match inner.len() {
        3 => all(&outer[..3], &inner[..3]),
        4 => all(&outer[..4], &inner[..4]),
        5 => all(&outer[..5], &inner[..5]),
        _ => all(outer, inner),
    }
}

impl Family {
    pub fn len(&self) -> usize {
        self.boxes.len()
    }

    pub fn bytes(&self) -> usize {
        28 * self.indices.capacity() + 24 * self.boxes.capacity() + 8 * self.ends.capacity()
    }

    #[inline(always)]
    pub fn at(&self, index: u32) -> (Key, &[Ends]) {
        let index = index as usize;
        (
            self.boxes[index].0,
            &self.ends[index * self.sides..][..self.sides],
        )
    }

    #[inline(always)]
    pub fn holds(&self, key: Key, part: &[Ends]) -> bool {
        (self.indices.get(&key)).is_some_and(|&index| contains(self.at(index).1, part))
    }

    /// Makes the box with this key hold `part`. A side that grows goes on by a share of its cell's width, up to the
    /// cell's wall; where the cell has no end, by that share of 1 or of its own radius.
    #[inline]
    pub fn join(&mut self, key: Key, part: &[Ends], widening: Option<(f64, &[Vec<f32>])>) {
        self.sides = part.len();
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.boxes.push((key, false));
            self.ends
                .extend(part.iter().map(|_| [f32::INFINITY, f32::NEG_INFINITY]));
            self.boxes.len() as u32 - 1
        });
        let known = &mut self.ends[index as usize * part.len()..][..part.len()];
        if contains(known, part) {
            return;
        }
        for (axis, (known, &[lo, hi])) in known.iter_mut().zip(part).enumerate() {
            let [far_lo, far_hi] = widening.map_or([lo, hi], |(share, grid)| {
                let (share, walls) = (share as f32, &grid[axis]);
                let cell = walls.partition_point(|&wall| wall <= lo);
                match (
                    cell.checked_sub(1).map(|before| walls[before]),
                    walls.get(cell),
                ) {
                    (Some(from), Some(&to)) => [
                        (lo - share * (to - from)).max(from),
                        (hi + share * (to - from)).min(to),
                    ],
                    (from, to) => {
                        let more = share * (0.5 * (hi.max(known[1]) - lo.min(known[0]))).max(1.0);
                        [
                            (lo - more).max(from.unwrap_or(f32::MIN)),
                            (hi + more).min(to.copied().unwrap_or(f32::MAX)),
                        ]
                    }
                }
            });
            if lo < known[0] {
                known[0] = lo.min(far_lo);
            }
            if hi > known[1] {
                known[1] = hi.max(far_hi);
            }
        }
        if !std::mem::replace(&mut self.boxes[index as usize].1, true) {
            self.queue.push(index);
        }
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The boxes that have grown. Each must then be [dequeued](Self::dequeue).
    pub fn take_queue(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.queue)
    }

    /// A box as it is now. If it grows again, it is queued again.
    pub fn dequeue(&mut self, index: u32) -> (Key, &[Ends]) {
        self.boxes[index as usize].1 = false;
        self.at(index)
    }
}
