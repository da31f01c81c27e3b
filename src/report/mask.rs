//! A region of a plot as cells of a grid. However many boxes go in, what comes out is small and encloses them.

use std::fmt::Write;
use std::ops::Range;

use soundwood_verifier::Bounds;

/// A box in the plane of a plot.
pub type Patch = [Bounds; 2];

pub struct Mask {
    /// What the whole grid covers.
    frame: Patch,
    /// The columns and rows.
    pub size: [usize; 2],
    /// Column after column, each from the bottom up.
    cells: Vec<bool>,
}

impl Mask {
    /// Every cell that one of `patches` touches.
    pub fn covering(frame: Patch, size: [usize; 2], patches: &[Patch]) -> Self {
        let mut cells = vec![false; size[0] * size[1]];
        for patch in patches {
            let [columns, rows] = [0, 1].map(|axis| touched(patch[axis], frame[axis], size[axis]));
            for column in columns {
                cells[column * size[1]..][rows.clone()].fill(true);
            }
        }
        Self { frame, size, cells }
    }

    /// Every cell whose centre is `inside`.
    pub fn sampling(frame: Patch, size: [usize; 2], inside: impl FnMut([f64; 2]) -> bool) -> Self {
        let cells = vec![true; size[0] * size[1]];
        Self { frame, size, cells }.within(inside)
    }

    /// Whether the cell at this column and row is in the grid and the region.
    pub fn has(&self, cell: [i32; 2]) -> bool {
        let [column, row] = cell.map(|at| at as usize);
        column < self.size[0] && row < self.size[1] && self.cells[column * self.size[1] + row]
    }

    /// Only those of its cells whose centre is `inside`.
    pub fn within(mut self, mut inside: impl FnMut([f64; 2]) -> bool) -> Self {
        for at in 0..self.cells.len() {
            let centre = [
                (at / self.size[1]) as f64 + 0.5,
                (at % self.size[1]) as f64 + 0.5,
            ];
            self.cells[at] = self.cells[at] && inside(self.point(centre));
        }
        self
    }

    /// SVG path data of diagonal lines across the region, `gap` cells apart. The rest is as for [`Self::path`].
    pub fn hatching(&self, origin: (i32, i32), cell: usize, gap: usize) -> String {
        let ([columns, rows], cell) = (self.size.map(|count| count as i32), cell as i32);
        let mut path = String::new();
        for offset in (-rows..columns).step_by(gap) {
            let (along, mut row): (Vec<bool>, _) = (
                (0..rows).map(|row| self.has([offset + row, row])).collect(),
                0,
            );
            for run in along.chunk_by(|a, b| a == b) {
                if run[0] {
                    let (x, y) = (origin.0 + (offset + row) * cell, origin.1 - row * cell);
                    _ = write!(path, "M{x} {y}l{0} -{0}", run.len() as i32 * cell);
                }
                row += run.len() as i32;
            }
        }
        path
    }

    /// The point at a position that is counted in cells.
    pub fn point(&self, position: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| {
            let [low, high] = self.frame[axis];
            low + (high - low) * position[axis] / self.size[axis] as f64
        })
    }

    /// The columns and rows of rectangles that make up the region.
    fn rectangles(&self) -> Vec<[Range<usize>; 2]> {
        let columns: Vec<&[bool]> = self.cells.chunks(self.size[1]).collect();
        let (mut rectangles, mut left) = (Vec::new(), 0);
        for alike in columns.chunk_by(|a, b| a == b) {
            let mut bottom = 0;
            for run in alike[0].chunk_by(|a, b| a == b) {
                if run[0] {
                    rectangles.push([left..left + alike.len(), bottom..bottom + run.len()]);
                }
                bottom += run.len();
            }
            left += alike.len();
        }
        rectangles
    }

    /// SVG path data, with the grid's lower left corner at `origin` and cells of side `cell`.
    pub fn path(&self, origin: (i32, i32), cell: usize) -> String {
        let mut path = String::new();
        for [columns, rows] in self.rectangles() {
            let x = origin.0 + (columns.start * cell) as i32;
            let y = origin.1 - (rows.end * cell) as i32;
            let (width, height) = (columns.len() * cell, rows.len() * cell);
            _ = write!(path, "M{x} {y}h{width}v{height}h-{width}z");
        }
        path
    }
}

/// The cells that a range touches, out of `count` that divide `frame`. An end that is NaN is unbounded.
fn touched([low, high]: Bounds, frame: Bounds, count: usize) -> Range<usize> {
    let position = |x: f64| ((x - frame[0]) / (frame[1] - frame[0]) * count as f64).floor();
    let first = position(low).max(0.0).min(count as f64) as usize;
    let end = (position(high) + 1.0).min(count as f64) as usize;
    first..end.max(first)
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Random;

    use super::*;

    #[test]
    fn the_rectangles_hold_every_corner_of_every_box_and_little_else() {
        let mut random = Random::new(1);
        let mut range = |width| {
            let low = random.uniform(-3.0, 4.0);
            [low, low + random.uniform(0.0, width)]
        };
        let patches: Vec<Patch> = (0..300)
            .map(|i| [range(0.3), range(f64::from(i % 2))])
            .collect();
        let mask = Mask::covering([[-3.0, 5.0]; 2], [84, 56], &patches);
        let rectangles = mask.rectangles();
        let holds = |point: [f64; 2]| {
            rectangles.iter().any(|[columns, rows]| {
                let low = mask.point([columns.start as f64, rows.start as f64]);
                let high = mask.point([columns.end as f64, rows.end as f64]);
                (0..2).all(|axis| low[axis] <= point[axis] && point[axis] <= high[axis])
            })
        };
        for [x, y] in patches {
            assert!(
                [[x[0], y[0]], [x[0], y[1]], [x[1], y[0]], [x[1], y[1]]]
                    .into_iter()
                    .all(holds)
            );
        }
        assert!(!holds([4.9, 0.0]));
    }
}
