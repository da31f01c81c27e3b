//! The inner loops of the forward and backward passes.
//!
//! Most of a ReLU layer's outputs are zero, and so are the gradients behind them. A matrix
//! product here therefore visits only the marked entries of its left factor. It takes the right
//! factor in tiles of 64 by 64, which stay in the first-level cache, while one row of the result
//! stays in registers; nothing needs packing. Sums have a fixed order, whatever the vector unit.

use std::slice::Chunks;

use multiversion::multiversion;

use super::Activation;
use super::panels::{Block, Panels, Sparse, WIDTH, ZERO};

/// Partial sums in a dot product: one AVX-512 register.
const LANES: usize = 16;

/// `out = left · right + bias`, where `bias` is one row.
pub fn product(left: &Sparse, right: &Panels, bias: Option<&Panels>, out: &mut Panels) {
    out.share(right.all().len(), |panel, out| {
        let bias = bias.map_or(&ZERO, |bias| &bias.all()[panel]);
        product_panel(left, right.panel(panel), bias, &mut out[..left.rows]);
    });
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
fn product_panel(left: &Sparse, right: &[Block], bias: &Block, out: &mut [Block]) {
    for (chunk, tile) in right.chunks(WIDTH).enumerate() {
        let rows = left.values.panel(chunk).iter().zip(left.masks(chunk));
        for (out, (row, &mask)) in out.iter_mut().zip(rows) {
            let start = if chunk == 0 { bias } else { &*out };
            *out = add_rows(start, tile, mask, |at| row.0[at]);
        }
    }
}

/// `out = leftᵀ · right`. `columns` is working memory.
pub fn transposed_product(
    left: &Sparse,
    right: &Panels,
    columns: &mut Vec<[u64; WIDTH]>,
    out: &mut Panels,
) {
    columns.clear();
    let squares = (0..left.values.count()).flat_map(|side| left.masks(side).chunks(WIDTH));
    columns.extend(squares.map(transpose_bits));
    out.share(out.all().len(), |panel, out| {
        transposed_panel(left, columns, right.panel(panel), out)
    });
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
fn transposed_panel(left: &Sparse, columns: &[[u64; WIDTH]], right: &[Block], out: &mut [Block]) {
    let sides = out
        .chunks_mut(WIDTH)
        .zip(columns.chunks(left.rows.div_ceil(WIDTH)));
    for (side, (out, columns)) in sides.enumerate() {
        for (chunk, masks) in columns.iter().enumerate() {
            let (rows, tile) = (
                &left.values.panel(side)[chunk * WIDTH..],
                &right[chunk * WIDTH..],
            );
            for (column, out) in (0..WIDTH).zip(&mut *out) {
                let start = if chunk == 0 { &ZERO } else { &*out };
                *out = add_rows(start, tile, masks[column], |at| rows[at].0[column]);
            }
        }
    }
}

/// `out = left · rightᵀ + bias`, row by row, for the few rows of `right` from `first` on.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn narrow_product(
    left: &Panels,
    right: &Panels,
    first: usize,
    bias: Option<&Panels>,
    out: &mut [f32],
) {
    let (lefts, rights) = (left.all(), right.all());
    let (rows, columns, panels) = (left.rows(), right.rows(), right.count());
    for column in first..columns {
        let bias = bias.map_or(0.0, |bias| bias.get(0, column));
        for (row, out) in out.chunks_exact_mut(columns - first).enumerate() {
            let mut sum = [0.0; LANES];
            for panel in 0..panels {
                add_products(
                    &mut sum,
                    &lefts[panel * rows + row],
                    &rights[panel * columns + column],
                );
            }
            out[column - first] = total(sum) + bias;
        }
    }
}

/// Backs `errors`, some outputs' for each row, through a `narrow_product` of `inputs`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn narrow_backward(
    errors: Chunks<(usize, f32)>,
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
        for (errors, (input, behind)) in errors.clone().zip(rows) {
            let mut sum = ZERO;
            for &(output, error) in errors {
                add_scaled(&mut gradient[output].0, error, &input.0);
                add_scaled(&mut sum.0, error, &weights[output].0);
            }
            *behind = sum;
        }
    }
}

/// Applies the activation, and marks what is not zero.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn activate(activation: Activation, batch: &mut Sparse) {
    for (panel, masks) in batch.masks.chunks_mut(batch.rows).enumerate() {
        for (block, mask) in batch.values.panel_mut(panel).iter_mut().zip(masks) {
            let values = block.0.iter_mut();
            match activation {
                Activation::Relu => values.for_each(|x| *x = x.max(0.0)),
                Activation::Tanh => values.for_each(|x| *x = x.tanh()),
            }
            *mask = nonzero_mask(&block.0);
        }
    }
}

/// Multiplies `gradient` by the activation's slope at its `outputs`, and sums its rows into `sums`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn through_activation(
    activation: Activation,
    outputs: &Sparse,
    gradient: &mut Sparse,
    sums: &mut Panels,
) {
    let relu = activation == Activation::Relu;
    for (panel, sum) in sums.all_mut().iter_mut().enumerate() {
        *sum = ZERO;
        let gradient = &mut gradient.values.panel_mut(panel)[..outputs.rows];
        for (gradient, output) in gradient.iter_mut().zip(outputs.values.panel(panel)) {
            for ((gradient, &output), sum) in gradient.0.iter_mut().zip(&output.0).zip(&mut sum.0) {
                let step = if output > 0.0 { 1.0 } else { 0.0 };
                *gradient *= if relu { step } else { 1.0 - output * output };
                *sum += *gradient;
            }
        }
    }
    // Where an output is zero, ReLU passes no gradient, but tanh does.
    match activation {
        Activation::Relu => gradient.masks.copy_from_slice(&outputs.masks),
        Activation::Tanh => gradient.masks.fill(u64::MAX),
    }
}

/// Writes those rows of `matrix`'s transpose that `left` will read in a `product`.
pub fn transpose_for(left: &Sparse, matrix: &Panels, out: &mut Panels) {
    out.share(matrix.all().len(), |to, out| {
        transpose_panel(left, matrix, to, out)
    });
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
fn transpose_panel(left: &Sparse, matrix: &Panels, to: usize, out: &mut [Block]) {
    for (panel, out) in (0..matrix.count()).zip(out.chunks_mut(WIDTH)) {
        let used = left.masks(panel).iter().fold(0, |used, mask| used | mask);
        let rows = &matrix.panel(panel)[to * WIDTH..matrix.rows().min((to + 1) * WIDTH)];
        for (column, out) in out
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| used >> at & 1 == 1)
        {
            out.0[rows.len()..].fill(0.0);
            for (out, row) in out.0.iter_mut().zip(rows) {
                *out = row.0[column];
            }
        }
    }
}

/// `start`, plus `scale(at) · tile[at]` for each bit `at` of `mask`.
#[inline(always)]
fn add_rows(start: &Block, tile: &[Block], mut mask: u64, scale: impl Fn(usize) -> f32) -> Block {
    let mut sum = *start;
    while mask != 0 {
        let at = mask.trailing_zeros() as usize;
        add_scaled(&mut sum.0, scale(at), &tile[at].0);
        mask &= mask - 1;
    }
    sum
}

/// Transposes a square of bits by swapping ever smaller quarters. Missing rows are zero.
#[inline(always)]
fn transpose_bits(rows: &[u64]) -> [u64; WIDTH] {
    let mut bits = [0; WIDTH];
    bits[..rows.len()].copy_from_slice(rows);
    for size in [32, 16, 8, 4, 2, 1] {
        let low_halves = u64::MAX / ((1 << size) + 1);
        for group in bits.chunks_exact_mut(2 * size) {
            let (upper, lower) = group.split_at_mut(size);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let swap = (*upper >> size ^ *lower) & low_halves;
                *upper ^= swap << size;
                *lower ^= swap;
            }
        }
    }
    bits
}

#[inline(always)]
fn nonzero_mask(block: &[f32; WIDTH]) -> u64 {
    let (mut low, mut high) = (0u32, 0u32);
    for at in 0..WIDTH / 2 {
        low |= u32::from(block[at] != 0.0) << at;
        high |= u32::from(block[WIDTH / 2 + at] != 0.0) << at;
    }
    u64::from(high) << 32 | u64::from(low)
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
