//! A grid in state space, and sets of its cells.

use std::array::from_fn;

use rustc_hash::FxHashMap;

use crate::arithmetic::{Affine, Interval, Linear, dot, up};
use crate::matrix;
use crate::problem::Problem;

/// A grid in more dimensions has too many cells.
pub const MAX_VARIABLES: usize = 6;

/// For each block of 64 neighbouring cells, a bit for each of them that is in the set.
pub type Marks = FxHashMap<u64, u64>;

/// The coordinates of a state x are exactly `z = forward · (x - origin)`. The cell with index i has z in [i, i + 1].
#[derive(Clone, Debug)]
pub struct Grid {
    pub origin: Vec<f64>,
    pub forward: Vec<f64>,
    /// For every state in a cell, x is within `slack` of `origin + backward · z`.
    backward: Vec<f64>,
    slack: Vec<f64>,
    /// For a frozen variable, which never leaves its first range: the last cell of that range.
    last: Vec<Option<i32>>,
}

/// No index reaches this magnitude, so that a block's fits its share of a key.
const fn limit(variables: usize) -> i32 {
    1 << if 64 / variables > 20 {
        20
    } else {
        64 / variables - 1
    }
}

impl Grid {
    /// About `count` cells across each of the `extents` along `axes`. `None` if the axes are nearly dependent.
    pub fn new(
        problem: &Problem,
        axes: &[f64],
        extents: &[Interval],
        scales: &[f64],
        count: f64,
    ) -> Option<Self> {
        let size = problem.carried;
        let middles: Vec<f64> = extents.iter().map(|extent| extent.middle()).collect();
        let mut origin: Vec<f64> = matrix::inverse(axes, size)?
            .chunks_exact(size)
            .map(|row| dot(row, &middles))
            .collect();
        let (mut forward, mut last) = (Vec::new(), Vec::new());
        for (variable, (axis, extent)) in axes.chunks_exact(size).zip(extents).enumerate() {
            let scale: f64 = axis
                .iter()
                .zip(scales)
                .map(|(entry, scale)| entry.abs() * scale)
                .sum();
            let mut width = extent.width().max(1e-3 * scale) / count;
            last.push(None);
            if problem.is_frozen(variable) {
                // Its axis is its own, and its cells tile its range with nothing to spare.
                let range = problem
                    .starts
                    .iter()
                    .fold(Interval::EMPTY, |range, start| range.hull(start[variable]));
                let cells = if range.width() > 1e-9 * scale {
                    (count / 16.0).ceil()
                } else {
                    1.0
                };
                width = range.width().max(1e-9 * scale) * (1.0 + 1e-9) / cells;
                (origin[variable], last[variable]) = (range.lo, Some(cells as i32 - 1));
            }
            forward.extend(axis.iter().map(|entry| entry / width));
        }
        let backward = matrix::inverse(&forward, size)?;

        // x - origin = backward z + R (x - origin), where R = I - backward forward. Measured in units of `spans`,
        // R is at most `excess`, so x - origin is at most twice `limit`.
        let spans: Vec<f64> = backward
            .chunks_exact(size)
            .map(|row| up(row.iter().map(|entry| entry.abs()).sum()))
            .collect();
        let residual = |i: usize, j: usize| {
            let term = |k: usize| {
                Interval::point(backward[i * size + k]) * Interval::point(forward[k * size + j])
            };
            (0..size)
                .fold(Interval::point(f64::from(i == j)), |residual, k| {
                    residual - term(k)
                })
                .magnitude()
        };
        let excess: Vec<f64> = (0..size)
            .map(|i| up((0..size).map(|j| residual(i, j) * spans[j]).sum()))
            .collect();
        excess
            .iter()
            .zip(&spans)
            .all(|(excess, span)| *excess < 1e-9 * span)
            .then_some(())?;
        let slack = excess
            .iter()
            .map(|excess| up(2.0 * f64::from(limit(size)) * excess))
            .collect();
        origin
            .iter()
            .all(|entry| entry.is_finite())
            .then_some(Self {
                origin,
                forward,
                backward,
                slack,
                last,
            })
    }

    /// Roughly each variable's half-width over a cell.
    pub fn radii(&self) -> impl Iterator<Item = f64> {
        self.backward
            .chunks_exact(self.origin.len())
            .map(|row| 0.5 * row.iter().map(|entry| entry.abs()).sum::<f64>())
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

    pub fn new(grid: &Grid) -> Self {
        let columns = |rows: &[f64]| from_fn(|j| from_fn(|i| rows[i * N + j]));
        let (origin, zero) = (from_fn(|i| grid.origin[i]), [0.0; N]);
        let under = |axis: usize, place: usize| {
            (0..64)
                .filter(|&bit| Self::place(bit)[axis] < place as i32)
                .map(|bit| 1 << bit)
                .sum()
        };
        Self {
            to_grid: Linear {
                origin,
                values: zero,
                columns: columns(&grid.forward),
                errors: zero,
            },
            to_state: Linear {
                origin: zero,
                values: origin,
                columns: columns(&grid.backward),
                errors: from_fn(|i| grid.slack[i]),
            },
            clamps: from_fn(|axis| grid.last[axis].map_or([i32::MIN, i32::MAX], |last| [0, last])),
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
