//! A grid in state space, and sets of its cells.

use std::array::from_fn;

use rustc_hash::FxHashMap;

use crate::arithmetic::{Affine, Axes, Interval, Linear};
use crate::problem::Problem;

/// A grid in more dimensions has too many cells.
pub const MAX_VARIABLES: usize = 6;

/// For each block of 64 neighbouring cells, a bit for each of them that is in the set.
pub type Marks = FxHashMap<u64, u64>;

/// No index reaches this magnitude, so that a block's fits its share of a key.
pub const fn limit(variables: usize) -> i32 {
    1 << if 64 / variables > 20 {
        20
    } else {
        64 / variables - 1
    }
}

/// A grid whose dimension is known when compiling.
pub struct Lattice<const N: usize> {
    pub to_grid: Linear<N>,
    pub to_state: Linear<N>,
    /// The first and last index that a state can have along each axis, if there are such.
    clamps: [[i32; 2]; N],
    /// `below[axis][i]` has the bits of a block's cells whose place along the axis is under i.
    below: [[u64; 65]; N],
}

impl<const N: usize> Lattice<N> {
    /// A block is 2 to this power cells long along each axis.
    const BITS: [u32; N] = {
        let (mut bits, mut given) = ([0; N], 0);
        while given < 6 {
            bits[N - 1 - given % N] += 1;
            given += 1;
        }
        bits
    };
    const LIMIT: i32 = limit(N);
    const FIELD: u32 = Self::LIMIT.ilog2() + 1;

    pub fn new(problem: &Problem, axes: &Axes) -> Self {
        // A frozen variable never leaves its first range, so along an axis of its own no run leaves these cells.
        let clamps = |axis: usize| {
            let (origin, slope) = (axes.to_axes.origin[axis], axes.to_axes.row(axis)[axis]);
            let range =
                (problem.start_range(axis) - Interval::point(origin)) * Interval::point(slope);
            match problem.is_frozen(axis)
                && axes.is_own(axis)
                && range.magnitude() < f64::from(Self::LIMIT - 1)
            {
                true => [range.lo.floor() as i32, range.hi.floor() as i32],
                false => [i32::MIN, i32::MAX],
            }
        };
        let under = |axis: usize, place: usize| {
            (0..64)
                .filter(|&bit| Self::place(bit)[axis] < place as i32)
                .map(|bit| 1 << bit)
                .sum()
        };
        Self {
            to_grid: (&axes.to_axes).into(),
            to_state: (&axes.to_state).into(),
            clamps: from_fn(clamps),
            below: from_fn(|axis| {
                from_fn(|place| {
                    if place <= 1 << Self::BITS[axis] {
                        under(axis, place)
                    } else {
                        0
                    }
                })
            }),
        }
    }

    /// Where a bit's cell lies in its block.
    #[inline(always)]
    pub fn place(mut bit: u32) -> [i32; N] {
        from_fn(|axis| {
            let place = bit & ((1 << Self::BITS[axis]) - 1);
            bit >>= Self::BITS[axis];
            place as i32
        })
    }

    /// The key of a cell's block, and its bit there.
    #[inline(always)]
    pub fn locate(cell: [i32; N]) -> (u64, u32) {
        let (mut key, mut bit) = (0, 0);
        for axis in (0..N).rev() {
            key = key << Self::FIELD | ((cell[axis] + Self::LIMIT) >> Self::BITS[axis]) as u64;
            bit = bit << Self::BITS[axis] | (cell[axis] & ((1 << Self::BITS[axis]) - 1)) as u32;
        }
        (key, bit)
    }

    /// The coordinates of the centre of a block's first cell.
    #[inline(always)]
    pub fn corner(key: u64) -> [f64; N] {
        from_fn(|axis| {
            let block = (key >> (Self::FIELD * axis as u32)) as i32 & ((1 << Self::FIELD) - 1);
            f64::from((block << Self::BITS[axis]) - Self::LIMIT) + 0.5
        })
    }

    /// Encloses the states of a cell.
    #[inline(always)]
    pub fn cell(&self, key: u64, bit: u32) -> Affine<N> {
        let (corner, place) = (Self::corner(key), Self::place(bit));
        Affine::of_box(
            from_fn(|axis| corner[axis] + f64::from(place[axis])),
            [0.5; N],
        )
        .then(&self.to_state)
    }

    /// The index of the cell at a coordinate; `None` beyond the grid's edge.
    #[inline(always)]
    pub fn index(&self, axis: usize, coordinate: f64) -> Option<i32> {
        let [first, last] = self.clamps[axis];
        (coordinate.abs() < f64::from(Self::LIMIT - 1))
            .then(|| (coordinate.floor() as i32).max(first).min(last))
    }

    /// Calls `visit` with the key of each block that has cells from `first` to `last`, and their bits, while it says so.
    /// Returns whether it always did.
    #[inline(always)]
    pub fn all_blocks(
        &self,
        first: [i32; N],
        last: [i32; N],
        mut visit: impl FnMut(u64, u64) -> bool,
    ) -> bool {
        let mut cell = first;
        loop {
            let mut bits = u64::MAX;
            for axis in 0..N {
                let inner = (1 << Self::BITS[axis]) - 1;
                let (from, to) = (
                    cell[axis] & inner,
                    last[axis].min(cell[axis] | inner) & inner,
                );
                bits &= self.below[axis][to as usize + 1] & !self.below[axis][from as usize];
            }
            if !visit(Self::locate(cell).0, bits) {
                return false;
            }
            let mut carry = true;
            for axis in 0..N {
                if carry {
                    let next = (cell[axis] | ((1 << Self::BITS[axis]) - 1)) + 1;
                    carry = next > last[axis];
                    cell[axis] = if carry { first[axis] } else { next };
                }
            }
            if carry {
                return true;
            }
        }
    }
}
