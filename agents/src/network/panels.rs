//! Matrices in the layout that the kernels read.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

/// Columns in a panel: eight AVX2 registers, which is enough to hide an FMA's latency.
pub const WIDTH: usize = 64;

/// Weights of this many blocks, which is 512 by 512, repay the waking of threads.
pub const SHARED: usize = 4096;

/// One row of a panel.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Block(pub [f32; WIDTH]);

pub const ZERO: Block = Block([0.0; WIDTH]);

/// A matrix whose columns are padded with zeros to whole panels.
#[derive(Clone, Debug, Default)]
pub struct Panels {
    /// Indexed by panel, then row.
    blocks: Array2<Block>,
}

impl Default for Block {
    fn default() -> Self {
        ZERO
    }
}

impl Panels {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let blocks = Array2::default((columns.div_ceil(WIDTH), rows));
        Self { blocks }
    }

    pub fn from_matrix(matrix: ArrayView2<f32>) -> Self {
        let mut panels = Self::zeros(matrix.nrows(), matrix.ncols());
        for ((row, column), &value) in matrix.indexed_iter() {
            panels.blocks[[column / WIDTH, row]].0[column % WIDTH] = value;
        }
        panels
    }

    pub fn get(&self, row: usize, column: usize) -> f32 {
        self.blocks[[column / WIDTH, row]].0[column % WIDTH]
    }

    pub fn rows(&self) -> usize {
        self.blocks.ncols()
    }

    /// The number of panels.
    pub fn count(&self) -> usize {
        self.blocks.nrows()
    }

    /// Makes room for at least `rows` rows of `panels` panels; the contents may be lost.
    pub fn reserve(&mut self, rows: usize, panels: usize) {
        if self.rows() < rows || self.count() != panels {
            *self = Self::zeros(rows, panels * WIDTH);
        }
    }

    #[inline]
    pub fn all(&self) -> &[Block] {
        self.blocks.as_slice().expect("panels are contiguous")
    }

    #[inline]
    pub fn all_mut(&mut self) -> &mut [Block] {
        self.blocks.as_slice_mut().expect("panels are contiguous")
    }

    #[inline]
    pub fn panel(&self, panel: usize) -> &[Block] {
        &self.all()[panel * self.rows()..][..self.rows()]
    }

    #[inline]
    pub fn panel_mut(&mut self, panel: usize) -> &mut [Block] {
        let rows = self.rows();
        &mut self.all_mut()[panel * rows..][..rows]
    }

    /// Has `fill` write each panel: on all threads, if that takes many blocks of `weights`.
    pub fn share(&mut self, weights: usize, fill: impl Fn(usize, &mut [Block]) + Sync) {
        let (rows, fill) = (self.rows(), |(panel, blocks)| fill(panel, blocks));
        match weights < SHARED {
            true => self.all_mut().chunks_mut(rows).enumerate().for_each(fill),
            false => self
                .all_mut()
                .par_chunks_mut(rows)
                .enumerate()
                .for_each(fill),
        }
    }
}

/// A batch of rows, with a bit for each entry that may be nonzero.
#[derive(Clone, Debug, Default)]
pub struct Sparse {
    /// May have spare rows from a larger batch.
    pub values: Panels,
    /// Indexed by panel, then row.
    pub masks: Vec<u64>,
    pub rows: usize,
}

impl Sparse {
    /// Takes a new shape; the contents are lost.
    pub fn reshape(&mut self, rows: usize, panels: usize) {
        self.values.reserve(rows, panels);
        self.masks.resize(rows * panels, 0);
        self.rows = rows;
    }

    pub fn set_from(&mut self, matrix: ArrayView2<f32>) {
        let (rows, columns) = matrix.dim();
        self.reshape(rows, columns.div_ceil(WIDTH));
        let matrix = matrix.as_standard_layout();
        let matrix = matrix.as_slice().expect("the layout is standard");
        for (panel, first) in (0..columns).step_by(WIDTH).enumerate() {
            let width = WIDTH.min(columns - first);
            self.masks[panel * rows..][..rows].fill(u64::MAX >> (WIDTH - width));
            for (block, row) in self
                .values
                .panel_mut(panel)
                .iter_mut()
                .zip(matrix.chunks(columns))
            {
                block.0[..width].copy_from_slice(&row[first..][..width]);
            }
        }
    }

    #[inline]
    pub fn masks(&self, panel: usize) -> &[u64] {
        &self.masks[panel * self.rows..][..self.rows]
    }
}
