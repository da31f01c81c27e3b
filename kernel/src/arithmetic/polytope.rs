//! A convex part of the cube [-1, 1]ᵖ, kept as its vertices and cut by the double description method.
//!
//! Rounding may put vertices on the wrong side of a cut, so that they are no longer those of any polytope.
//! Their hull still contains the *true set*, the cube's points that satisfy every cut exactly. Here is why.
//!
//! Each vertex names p facets `aᵢ·ξ <= bᵢ`, and is within `fuzz` of an ideal point v with `aᵢ·v >= bᵢ` for each of them.
//! A new ideal point lies between two that share its old facets, and each cut is loosened enough to make this true
//! of the new facet as well. So if x is in the true set, `c·v >= c·x` for each c in the cone of v's facets' normals.
//!
//! It remains to see that these cones cover every direction. At first they cover almost every one once. Modulo 2, a cut
//! with normal a adds, for each vertex that it removes, the boundary of the simplex on a and that vertex's normals.
//! Such a boundary covers almost every direction an even number of times unless the simplex holds 0, that is,
//! unless -a is in the vertex's cone; and then `a·v <= a·x <= b`, so the vertex would not have been removed.
//! Almost every direction is therefore covered an odd number of times, and the cones are closed.

use super::round::UNIT;
use super::{Interval, dot, rounding};

/// The cube of more dimensions has too many vertices.
pub const MAX_DIMENSION: usize = 8;

/// A cut that would leave more vertices than this is not made.
const MAX_VERTICES: usize = 2048;

/// Vertices lie side by side in blocks of one vector register.
const BLOCK: usize = 4;

/// A point or a direction; entries past the dimension are 0.
pub type Vector = [f64; MAX_DIMENSION];

#[derive(Clone, Debug, Default)]
pub struct Polytope {
    dimension: usize,
    /// For each block, each coordinate of its vertices. The last block is filled up with copies of a vertex.
    blocks: Vec<[f64; BLOCK]>,
    /// For each vertex, a bit for each of its facets.
    facets: Vec<u64>,
    fuzz: f64,
}

impl Polytope {
    pub fn cube(dimension: usize) -> Self {
        let mut cube = Self {
            dimension,
            ..Self::default()
        };
        for corner in 0..1usize << dimension {
            let side = |axis: usize| corner >> axis & 1;
            let facets = (0..dimension)
                .map(|axis| 1 << (2 * axis + side(axis)))
                .sum();
            cube.push(dimension, facets, |axis| 2.0 * side(axis) as f64 - 1.0);
        }
        cube
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn vertices(&self) -> usize {
        self.facets.len()
    }

    pub fn bytes(&self) -> usize {
        32 * self.blocks.capacity() + 8 * self.facets.capacity()
    }

    #[inline(always)]
    fn coordinate(&self, dimension: usize, vertex: usize, axis: usize) -> f64 {
        self.blocks[vertex / BLOCK * dimension + axis][vertex % BLOCK]
    }

    /// Becomes a copy, in the memory that it has.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &Self) {
        self.blocks.clone_from(&other.blocks);
        self.facets.clone_from(&other.facets);
        (self.dimension, self.fuzz) = (other.dimension, other.fuzz);
    }

    /// A vertex of a polytope of dimension N.
    #[inline(always)]
    pub fn point<const N: usize>(&self, vertex: usize) -> [f64; N] {
        std::array::from_fn(|axis| self.coordinate(N, vertex, axis))
    }

    fn vertex(&self, vertex: usize) -> Vector {
        let at = |axis| self.coordinate(self.dimension, vertex, axis);
        std::array::from_fn(|axis| if axis < self.dimension { at(axis) } else { 0.0 })
    }

    /// The mean of the vertices.
    pub fn centre(&self) -> Vector {
        let mut centre = Vector::default();
        for vertex in (0..self.vertices()).map(|vertex| self.vertex(vertex)) {
            centre
                .iter_mut()
                .zip(vertex)
                .for_each(|(sum, x)| *sum += x / self.vertices() as f64);
        }
        centre
    }

    /// A bit for each facet that has a vertex. The cube's are the first `2 · dimension`.
    #[inline(always)]
    pub fn facets(&self) -> u64 {
        self.facets.iter().fold(0, |all, facets| all | facets)
    }

    #[inline(always)]
    fn push(&mut self, dimension: usize, facets: u64, coordinate: impl Fn(usize) -> f64) {
        let vertex = self.facets.len();
        self.facets.push(facets);
        if vertex.is_multiple_of(BLOCK) {
            self.blocks
                .extend((0..dimension).map(|axis| [coordinate(axis); BLOCK]));
        } else {
            for (axis, block) in self.blocks[vertex / BLOCK * dimension..][..dimension]
                .iter_mut()
                .enumerate()
            {
                block[vertex % BLOCK] = coordinate(axis);
            }
        }
    }

    /// `direction · vertex` for each block of vertices.
    #[inline(always)]
    fn heights<'a>(&'a self, direction: &'a [f64]) -> impl Iterator<Item = [f64; BLOCK]> + 'a {
        self.blocks.chunks_exact(direction.len()).map(|block| {
            let mut heights = block[0].map(|x| direction[0] * x);
            for axis in 1..direction.len() {
                for lane in 0..BLOCK {
                    heights[lane] += direction[axis] * block[axis][lane];
                }
            }
            heights
        })
    }

    /// Contains `direction · ξ` for every ξ in the true set. `direction` has one entry for each dimension.
    #[inline(always)]
    pub fn range(&self, direction: &[f64]) -> Interval {
        if direction.is_empty() {
            return Interval::ZERO;
        }
        let (mut lo, mut hi) = ([f64::INFINITY; BLOCK], [f64::NEG_INFINITY; BLOCK]);
        let (min, max) = (
            |a: f64, b: f64| if a < b { a } else { b },
            |a: f64, b: f64| if a > b { a } else { b },
        );
        for heights in self.heights(direction) {
            for lane in 0..BLOCK {
                (lo[lane], hi[lane]) = (min(lo[lane], heights[lane]), max(hi[lane], heights[lane]));
            }
        }
        // A direction that is not finite makes this NaN or infinite, and so the result.
        let error = self.error(direction, 1);
        Interval::new(
            min(min(lo[0], lo[2]), min(lo[1], lo[3])) - error,
            max(max(hi[0], hi[2]), max(hi[1], hi[3])) + error,
        )
    }

    /// A bound on the error of a vertex's height, after `further` roundings of numbers of that size.
    #[inline(always)]
    fn error(&self, direction: &[f64], further: usize) -> f64 {
        let length: f64 = direction.iter().map(|entry| entry.abs()).sum();
        length * self.fuzz + rounding(direction.len() + further + 1, length)
    }

    /// Keeps the true set's points with `normal · ξ <= offset`.
    #[inline(always)]
    pub fn cut(&self, normal: &[f64], offset: f64, part: &mut Self) -> Cut {
        let dimension = normal.len();
        if dimension == 0 {
            return if offset < 0.0 { Cut::Empty } else { Cut::Whole };
        }
        // Where the plane meets the cube, the offset and the heights are no longer than the normal.
        let plane = offset + self.error(normal, 16);
        let mut above = smallvec::SmallVec::<[f64; 128]>::new();
        for heights in self.heights(normal) {
            above.extend_from_slice(&heights.map(|height| height - plane));
        }
        let above = &above[..self.vertices()];
        let removed = above.iter().filter(|&&height| height > 0.0).count();
        let facet = (!(self.facets() | ((1 << (2 * dimension)) - 1))).trailing_zeros();
        if removed == 0 || facet == u64::BITS || !plane.is_finite() {
            return Cut::Whole;
        } else if removed == above.len() {
            return Cut::Empty;
        }

        part.blocks.clear();
        part.facets.clear();
        // A new vertex is off by three roundings of numbers up to 2.
        (part.dimension, part.fuzz) = (dimension, self.fuzz + 8.0 * UNIT);
        let mut kept = smallvec::SmallVec::<[u16; 128]>::new();
        for vertex in (0..above.len()).filter(|&vertex| above[vertex] <= 0.0) {
            kept.push(vertex as u16);
            part.push(dimension, self.facets[vertex], |axis| {
                self.coordinate(dimension, vertex, axis)
            });
        }
        for outer in (0..above.len()).filter(|&vertex| above[vertex] > 0.0) {
            for (index, &inner) in kept.iter().enumerate() {
                // Neighbours differ in one facet: what is left after clearing the lowest bit tells.
                let apart = self.facets[outer] & !part.facets[index];
                if apart & apart.wrapping_sub(1) != 0 {
                    continue;
                }
                if apart == 0 || part.vertices() == MAX_VERTICES {
                    return Cut::Whole;
                }
                let inner = usize::from(inner);
                let share = above[inner] / (above[inner] - above[outer]);
                part.push(
                    dimension,
                    self.facets[outer] & !apart | 1 << facet,
                    |axis| {
                        let from = self.coordinate(dimension, inner, axis);
                        from + share * (self.coordinate(dimension, outer, axis) - from)
                    },
                );
            }
        }
        Cut::Part(facet as usize)
    }

    /// The share of the cube that it fills, up to rounding; in many dimensions, its bounding box's.
    pub fn share(&self) -> f64 {
        /// A triangulation has about p! simplices.
        const MAX_TRIANGULATED: usize = 5;
        let dimension = self.dimension;
        if dimension > MAX_TRIANGULATED {
            let axis = |axis| {
                (0..dimension)
                    .map(|i| f64::from(i == axis))
                    .collect::<Vec<_>>()
            };
            return (0..dimension)
                .map(|i| self.range(&axis(i)).width() / 2.0)
                .product();
        }
        let vertices: Vec<usize> = (0..self.vertices()).collect();
        let simplex: f64 = (1..=dimension).map(|k| 2.0 * k as f64).product();
        self.cone_volumes(&vertices, &mut Vec::new()) / simplex
    }

    /// The sum of the determinants of the simplices on `apexes` and a triangulation of the face with these vertices.
    fn cone_volumes(&self, face: &[usize], apexes: &mut Vec<Vector>) -> f64 {
        apexes.push(self.vertex(face[0]));
        let sum = if apexes.len() > self.dimension {
            let origin = apexes[0];
            let edge = |apex: &Vector| std::array::from_fn(|axis| apex[axis] - origin[axis]);
            let mut edges: Vec<Vector> = apexes[1..].iter().map(edge).collect();
            // The product of the lengths that are left after Gram-Schmidt.
            (0..edges.len()).fold(1.0, |volume, i| {
                let (edge, square) = (edges[i], dot(&edges[i], &edges[i]).max(f64::MIN_POSITIVE));
                for later in &mut edges[i + 1..] {
                    let along = dot(later, &edge) / square;
                    later
                        .iter_mut()
                        .zip(edge)
                        .for_each(|(x, edge)| *x -= along * edge);
                }
                volume * square.sqrt()
            })
        } else {
            let opposite = face
                .iter()
                .fold(0, |all, &vertex| all | self.facets[vertex])
                & !self.facets[face[0]];
            let sides = (0..u64::BITS)
                .filter(|facet| opposite >> facet & 1 == 1)
                .map(|facet| {
                    let side: Vec<usize> = face
                        .iter()
                        .copied()
                        .filter(|&v| self.facets[v] >> facet & 1 == 1)
                        .collect();
                    self.cone_volumes(&side, apexes)
                });
            sides.sum()
        };
        apexes.pop();
        sum
    }
}

/// What a cut leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// No point of the true set.
    Empty,
    /// The polytope as it was: the cut missed it, or could not be made.
    Whole,
    /// The other polytope, whose new facet has this number.
    Part(usize),
}
