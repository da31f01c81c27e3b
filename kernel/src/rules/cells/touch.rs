//! Which cells a piece touches.

use std::array::from_fn;

use super::grid::{Lattice, Marks};
use crate::arithmetic::{Affine, Interval, Polytope, dot, matrix, rounding, up};

/// A polytope in a cell, and the normals of the cuts that made it.
#[derive(Clone, Default)]
pub struct Shape<const N: usize> {
    pub polytope: Polytope,
    /// Each with its facet's number.
    pub normals: Vec<(usize, [f64; N])>,
}

/// A cell whose centre c has `normal · c` outside `reach` does not touch the piece.
#[derive(Clone, Copy)]
pub struct Plane<const N: usize> {
    normal: [f64; N],
    reach: Interval,
}

/// A piece in the coordinates of the grid.
pub struct Footprint<'a, const N: usize> {
    lattice: &'a Lattice<N>,
    shape: &'a Shape<N>,
    map: Affine<N>,
    /// The planes that have been needed so far.
    planes: &'a mut Vec<Plane<N>>,
    /// Roughly, from the grid's coordinates back to ξ.
    inverse: Option<[[f64; N]; N]>,
    /// Roughly the nanoseconds spent, counted and not timed.
    pub effort: u64,
}

impl<'a, const N: usize> Footprint<'a, N> {
    #[inline(always)]
    pub fn new(
        lattice: &'a Lattice<N>,
        shape: &'a Shape<N>,
        state: &Affine<N>,
        planes: &'a mut Vec<Plane<N>>,
    ) -> Self {
        planes.clear();
        Self {
            lattice,
            shape,
            map: state.then(&lattice.to_grid),
            planes,
            inverse: None,
            effort: 0,
        }
    }

    /// Its error along each axis, in cells.
    #[inline(always)]
    pub fn errors(&self) -> &[f64; N] {
        &self.map.errors
    }

    /// The first and last index of the cells in its bounding box; `None` beyond the grid's edge.
    #[inline(always)]
    pub fn span(&self) -> Option<([i32; N], [i32; N])> {
        let (mut first, mut last) = ([0; N], [0; N]);
        for axis in 0..N {
            let range = self.map.range(axis, &self.shape.polytope);
            (first[axis], last[axis]) = (
                self.lattice.index(axis, range.lo)?,
                self.lattice.index(axis, range.hi)?,
            );
        }
        Some((first, last))
    }

    /// Whether every cell that it touches is marked.
    #[inline(always)]
    pub fn is_within(&mut self, marks: &Marks) -> bool {
        // Most pieces that are not within show it at a vertex.
        let (polytope, mut cell) = (&self.shape.polytope, [0; N]);
        for vertex in [0, polytope.vertices() - 1].map(|vertex| polytope.point::<N>(vertex)) {
            for axis in 0..N {
                let coordinate = self.map.centre[axis] + dot(&self.map.slopes[axis], &vertex);
                let Some(index) = self.lattice.index(axis, coordinate) else {
                    return false;
                };
                cell[axis] = index;
            }
            let (key, bit) = Lattice::locate(cell);
            if marks.get(&key).is_none_or(|bits| bits >> bit & 1 == 0) {
                return false;
            }
        }
        let Some((first, last)) = self.span() else {
            return false;
        };
        self.lattice.all_blocks(
            first,
            last,
            #[inline(always)]
            |key, bits| self.touched(key, bits & !marks.get(&key).unwrap_or(&0), true) == 0,
        )
    }

    /// Adds to `new` each cell of a span that it touches, unless it is marked already.
    #[inline(always)]
    pub fn mark(
        &mut self,
        (first, last): ([i32; N], [i32; N]),
        marks: Option<&Marks>,
        new: &mut Marks,
    ) {
        self.lattice.all_blocks(
            first,
            last,
            #[inline(always)]
            |key, bits| {
                let unmarked = bits & !marks.and_then(|marks| marks.get(&key)).unwrap_or(&0);
                if unmarked != 0 {
                    let touched = self.touched(key, unmarked & !new.get(&key).unwrap_or(&0), false);
                    if touched != 0 {
                        *new.entry(key).or_default() |= touched;
                    }
                }
                true
            },
        );
    }

    /// Those of a block's `cells` that no plane separates from the piece; or, if `any` will do, the first of them.
    #[inline(always)]
    fn touched(&mut self, key: u64, mut cells: u64, any: bool) -> u64 {
        self.effort += 8;
        let mut touched = 0;
        while cells != 0 && !(any && touched != 0) {
            let bit = cells.trailing_zeros();
            cells &= cells - 1;
            let (corner, place) = (Lattice::<N>::corner(key), Lattice::<N>::place(bit));
            let centre: [f64; N] = from_fn(|axis| corner[axis] + f64::from(place[axis]));
            let separates = |plane: &Plane<N>| {
                let height = dot(&plane.normal, &centre);
                (height < plane.reach.lo) | (height > plane.reach.hi)
            };
            let mut apart = self.planes.iter().any(separates);
            while !apart && let Some(plane) = self.next_plane() {
                apart = separates(&plane);
            }
            touched |= u64::from(!apart) << bit;
            self.effort += 10;
        }
        touched
    }

    /// The next plane that may separate: along a facet of the piece. Any normal would be sound.
    #[inline(always)]
    fn next_plane(&mut self) -> Option<Plane<N>> {
        let index = self.planes.len();
        let facet = match index.checked_sub(self.shape.normals.len()) {
            None => self.shape.normals[self.shape.normals.len() - 1 - index].1,
            Some(axis) if axis < N => from_fn(|i| f64::from(i == axis)),
            Some(_) => return None,
        };
        let inverse = self.inverse.get_or_insert_with(
            #[inline(always)]
            || {
                let (mut slopes, mut inverse) =
                    (self.map.slopes, from_fn(|i| from_fn(|j| f64::from(i == j))));
                // A piece with no volume still has planes along its sides.
                (0..N).for_each(|i| slopes[i][i] += 1e-9);
                matrix::solve(slopes.as_flattened_mut(), inverse.as_flattened_mut(), N);
                inverse
            },
        );
        let mut normal = [0.0; N];
        for (weight, row) in facet.iter().zip(&*inverse) {
            normal
                .iter_mut()
                .zip(row)
                .for_each(|(entry, row)| *entry += weight * row);
        }
        let length: f64 = normal.iter().map(|entry| entry.abs()).sum();
        let margin = up(0.5 * length + rounding(N, length * f64::from(1 << 21)));
        // If anything here is not finite, no comparison with the reach holds, and the plane separates nothing.
        let reach =
            self.map.range_along(&normal, &self.shape.polytope) + Interval::around_zero(margin);
        self.planes.push(Plane { normal, reach });
        self.effort += 10 * N as u64;
        Some(Plane { normal, reach })
    }
}
