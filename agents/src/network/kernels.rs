//! The inner loops of the default back end.
//!
//! Most of a ReLU layer's outputs are zero, and so are the gradients behind them. Every matrix
//! product here therefore takes its left factor as a list of nonzero entries. The right factor
//! lies in panels of 64 columns, so that one row of the result stays in registers and nothing
//! needs packing. Sums have a fixed order: every processor gives the same bits.

use multiversion::multiversion;
use ndarray::{Array2, ArrayView2};

/// Columns in a panel: eight AVX2 registers, which is enough to hide an FMA's latency.
pub const WIDTH: usize = 64;

/// Partial sums in a dot product: one AVX-512 register.
const LANES: usize = 16;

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
}

/// The nonzero entries of a matrix, row by row, as (column, value).
#[derive(Clone, Debug, Default)]
pub struct Sparse {
    entries: Vec<(u32, f32)>,
    /// Row `r` is `entries[starts[r]..starts[r + 1]]`.
    starts: Vec<usize>,
    /// After `set_from_panels`, a bit for each column that has an entry.
    used: Vec<u64>,
}

impl Sparse {
    fn reset(&mut self, rows: usize, entries: usize) {
        if self.entries.len() < entries {
            self.entries.resize(entries, (0, 0.0));
        }
        self.starts.clear();
        self.starts.resize(rows + 1, 0);
    }

    fn rows(&self) -> impl Iterator<Item = &[(u32, f32)]> {
        let bounds = self.starts.windows(2);
        bounds.map(|pair| &self.entries[pair[0]..pair[1]])
    }

    pub fn set_from_matrix(&mut self, matrix: ArrayView2<f32>) {
        let (rows, columns) = matrix.dim();
        self.reset(rows, rows * columns);
        for (row, values) in matrix.outer_iter().enumerate() {
            let entries = self.entries[row * columns..].iter_mut();
            for (entry, (column, &value)) in entries.zip((0..).zip(values)) {
                *entry = (column, value);
            }
            self.starts[row + 1] = (row + 1) * columns;
        }
    }

    pub fn set_from_panels(&mut self, matrix: &Panels, rows: usize) {
        self.reset(rows, rows * matrix.count() * WIDTH);
        self.used.clear();
        self.used.resize(matrix.count(), 0);
        compress(matrix, &mut self.entries, &mut self.starts, &mut self.used);
    }

    /// Becomes the transpose of `other`, which has `columns` columns.
    pub fn set_transposed(&mut self, other: &Sparse, columns: usize) {
        let used = other.starts[other.starts.len() - 1];
        self.reset(columns + 1, used);
        // A counting sort: `starts[c + 1]` is column c's cursor, and ends as its end.
        let (entries, starts) = (&mut self.entries[..], &mut self.starts[..]);
        for &(column, _) in &other.entries[..used] {
            starts[column as usize + 2] += 1;
        }
        for column in 2..columns + 2 {
            starts[column] += starts[column - 1];
        }
        for (row, values) in (0..).zip(other.rows()) {
            for &(column, value) in values {
                let cursor = &mut starts[column as usize + 1];
                entries[*cursor] = (row, value);
                *cursor += 1;
            }
        }
        self.starts.pop();
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
fn compress(matrix: &Panels, entries: &mut [(u32, f32)], starts: &mut [usize], used: &mut [u64]) {
    let mut end = 0;
    for (row, start) in starts[1..].iter_mut().enumerate() {
        for (panel, used) in used.iter_mut().enumerate() {
            let block = &matrix.panel(panel)[row].0;
            let mut mask = nonzero_mask(block);
            *used |= mask;
            let count = mask.count_ones() as usize;
            for entry in &mut entries[end..end + count] {
                let column = mask.trailing_zeros() as usize % WIDTH;
                *entry = ((panel * WIDTH + column) as u32, block[column]);
                mask &= mask.wrapping_sub(1);
            }
            end += count;
        }
        *start = end;
    }
}

/// `out = max(left · right + bias, floor)`, where `bias` is one row.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn product(left: &Sparse, right: &Panels, bias: Option<&Panels>, floor: f32, out: &mut Panels) {
    for panel in 0..right.count() {
        let start = bias.map_or(&ZERO, |bias| &bias.all()[panel]);
        let right = right.panel(panel);
        for (entries, out) in left.rows().zip(out.panel_mut(panel)) {
            let mut sum = start.0;
            for &(column, value) in entries {
                add_scaled(&mut sum, value, &right[column as usize].0);
            }
            for (out, sum) in out.0.iter_mut().zip(sum) {
                *out = if sum < floor { floor } else { sum };
            }
        }
    }
}

/// `out = left · rightᵀ + bias`, row by row, for a `right` with few rows.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn narrow_product(left: &Panels, right: &Panels, bias: &Panels, out: &mut [f32]) {
    for (row, out) in out.chunks_exact_mut(right.rows()).enumerate() {
        for (column, out) in out.iter_mut().enumerate() {
            let mut sum = [0.0; LANES];
            for panel in 0..right.count() {
                add_products(
                    &mut sum,
                    &left.panel(panel)[row],
                    &right.panel(panel)[column],
                );
            }
            *out = total(sum) + bias.get(0, column);
        }
    }
}

/// Backs `errors`, one output's for each row, through a `narrow_product` of `inputs`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn narrow_backward(
    errors: &[(usize, f32)],
    inputs: &Panels,
    weights: &Panels,
    weight_gradient: &mut Panels,
    input_gradient: &mut Panels,
) {
    weight_gradient.all_mut().fill(ZERO);
    for panel in 0..weights.count() {
        let (weights, gradient) = (weights.panel(panel), weight_gradient.panel_mut(panel));
        let rows = inputs
            .panel(panel)
            .iter()
            .zip(input_gradient.panel_mut(panel));
        for (&(output, error), (input, behind)) in errors.iter().zip(rows) {
            add_scaled(&mut gradient[output].0, error, &input.0);
            for (behind, weight) in behind.0.iter_mut().zip(&weights[output].0) {
                *behind = error * weight;
            }
        }
    }
}

/// Multiplies the first `rows` of `gradient` by the activation's slope at its `outputs`, and sums
/// them into the one row of `sums`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn through_activation(
    relu: bool,
    outputs: &Panels,
    rows: usize,
    gradient: &mut Panels,
    sums: &mut Panels,
) {
    for (panel, sum) in sums.all_mut().iter_mut().enumerate() {
        *sum = ZERO;
        for (gradient, output) in gradient.panel_mut(panel)[..rows]
            .iter_mut()
            .zip(outputs.panel(panel))
        {
            for ((gradient, &output), sum) in gradient.0.iter_mut().zip(&output.0).zip(&mut sum.0) {
                let step = if output > 0.0 { 1.0 } else { 0.0 };
                *gradient *= if relu { step } else { 1.0 - output * output };
                *sum += *gradient;
            }
        }
    }
}

/// Writes those rows of `matrix`'s transpose that `left` will read in a `product`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn transpose_for(left: &Sparse, matrix: &Panels, out: &mut Panels) {
    for (panel, used) in left.used.iter().enumerate() {
        for (to, rows) in matrix.panel(panel).chunks(WIDTH).enumerate() {
            let out = &mut out.panel_mut(to)[panel * WIDTH..][..WIDTH];
            for (column, out) in out
                .iter_mut()
                .enumerate()
                .filter(|(at, _)| used >> at & 1 == 1)
            {
                for (out, row) in out.0.iter_mut().zip(rows) {
                    *out = row.0[column];
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn sum_of_squares(blocks: &[Block]) -> f32 {
    let mut sums = ZERO;
    for block in blocks {
        for (sum, &value) in sums.0.iter_mut().zip(&block.0) {
            *sum = value.mul_add(value, *sum);
        }
    }
    sums.0.iter().sum()
}

/// One fused step of Adam (Kingma and Ba, 2015) with PyTorch's constants.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn adam(step: AdamStep, gradient: &[Block], moments: &mut [[Block; 2]], weights: &mut [Block]) {
    // Moments of dead units decay into subnormal numbers, which are slow on many processors.
    let flush = |moment: f32| if moment.abs() < 1e-30 { 0.0 } else { moment };
    for ((gradient, [mean, square]), weights) in gradient.iter().zip(moments).zip(weights) {
        for at in 0..WIDTH {
            let gradient = gradient.0[at] * step.clip;
            mean.0[at] = flush(BETA_1.mul_add(mean.0[at], (1.0 - BETA_1) * gradient));
            square.0[at] =
                flush(BETA_2.mul_add(square.0[at], (1.0 - BETA_2) * gradient * gradient));
            weights.0[at] -= step.size * mean.0[at] / (square.0[at].sqrt() + step.epsilon);
        }
    }
}

/// Moves `target` the share `tau` of the way to `source`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn blend(tau: f32, source: &[Block], target: &mut [Block]) {
    for (source, target) in source.iter().zip(target) {
        for (source, target) in source.0.iter().zip(&mut target.0) {
            *target = tau.mul_add(*source, (1.0 - tau) * *target);
        }
    }
}

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;

/// The constants of one Adam step, with the bias corrections folded in.
#[derive(Clone, Copy)]
pub struct AdamStep {
    size: f32,
    epsilon: f32,
    clip: f32,
}

impl AdamStep {
    /// Step number `count`, from 1, on a gradient that is first multiplied by `clip`.
    pub fn new(count: i32, learning_rate: f32, clip: f32) -> Self {
        let root = (1.0 - BETA_2.powi(count)).sqrt();
        Self {
            size: learning_rate * root / (1.0 - BETA_1.powi(count)),
            epsilon: 1e-8 * root,
            clip,
        }
    }
}

#[inline(always)]
fn nonzero_mask(block: &[f32; WIDTH]) -> u64 {
    let mut flags = [0u8; WIDTH];
    for (flag, &value) in flags.iter_mut().zip(block) {
        *flag = u8::from(value != 0.0);
    }
    let mut mask = 0;
    for (at, &eight) in flags.as_chunks().0.iter().enumerate() {
        // The product gathers the low bits of eight bytes in its top byte.
        mask |= (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * at);
    }
    mask
}

#[inline(always)]
fn add_scaled(sum: &mut [f32; WIDTH], scale: f32, values: &[f32; WIDTH]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum = scale.mul_add(*value, *sum);
    }
}

#[inline(always)]
fn add_products(sum: &mut [f32; LANES], left: &Block, right: &Block) {
    for chunk in (0..WIDTH).step_by(LANES) {
        for (lane, sum) in sum.iter_mut().enumerate() {
            *sum = left.0[chunk + lane].mul_add(right.0[chunk + lane], *sum);
        }
    }
}

#[inline(always)]
fn total(sums: [f32; LANES]) -> f32 {
    let half: [f32; 8] = std::array::from_fn(|at| sums[at] + sums[at + 8]);
    let quarter: [f32; 4] = std::array::from_fn(|at| half[at] + half[at + 4]);
    (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
}
