//! The sums and products of rows, in vector registers. Every processor adds in the same order, so results are the same.

use std::array::from_fn;

use multiversion::multiversion;

use super::{Convolution, Models, PADDING, Sizes};
use crate::arithmetic::basis::{Classes, LONG_LANES, MAX_TERMS, MAX_TILED, SHORT_LANES};
use crate::arithmetic::{Ball, Basis, rounding, up};

/// A long row is worked on in blocks of this many terms, each of which stays in registers.
const BLOCK: usize = 4 * LONG_LANES;

#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Scratch {
    /// The row being computed.
    pub result: [f64; MAX_TERMS],
    /// The products of monomials, tile after tile.
    products: [f64; MAX_TILED],
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            result: [0.0; MAX_TERMS],
            products: [0.0; MAX_TILED],
        }
    }
}

/// Calls `$operation::<LANES>` with a row's length, which is a constant if the row is short, so that loops unroll.
macro_rules! by_length {
    ($operation:ident($models:ident $(, $argument:expr)*)) => {
        match $models.basis.stride {
            4 => $operation::<SHORT_LANES>($models, 4 $(, $argument)*),
            8 => $operation::<SHORT_LANES>($models, 8 $(, $argument)*),
            12 => $operation::<SHORT_LANES>($models, 12 $(, $argument)*),
            16 => $operation::<SHORT_LANES>($models, 16 $(, $argument)*),
            20 => $operation::<SHORT_LANES>($models, 20 $(, $argument)*),
            stride => $operation::<LONG_LANES>($models, stride $(, $argument)*),
        }
    };
}

/// Makes a row of the scratch result.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub(super) fn store(models: &mut Models, row: usize, remainder: f64) {
    by_length!(finish(models, row, remainder));
    models.effort += 20 + models.basis.stride as u64 / 2;
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub(super) fn linear(
    models: &mut Models,
    row: usize,
    constant: Ball,
    first: usize,
    terms: &[(Ball, usize)],
) {
    by_length!(linear_of(models, row, constant, (first, terms)));
    models.effort += (12 + (2 + terms.len()) * (2 + models.basis.stride / 8)) as u64;
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
pub(super) fn convolve(models: &mut Models, row: usize, sum: &Convolution) {
    by_length!(convolve_of(models, row, sum));
    let Basis {
        stride,
        tiles,
        pairs,
        ..
    } = &models.basis;
    models.effort +=
        (20 + stride / 2 + pairs.len() / 2 + sum.count * (6 + stride / 4 + tiles.len())) as u64;
}

#[inline(always)]
fn total<const LANES: usize>(mut lanes: [f64; LANES]) -> f64 {
    if LANES == LONG_LANES {
        (0..4).for_each(|lane| lanes[lane] += lanes[lane + 4]);
    }
    (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
}

/// Writes the scratch result into a row and measures it.
#[inline(always)]
fn finish<const LANES: usize>(models: &mut Models, stride: usize, row: usize, remainder: f64) {
    let (basis, result) = (&models.basis, &models.scratch.result[..stride]);
    let chunks = result.as_chunks::<LANES>().0;
    let target = models.coefficients[row * stride..][..stride].as_chunks_mut::<LANES>();
    let mut spread: [f64; LANES] = from_fn(|lane| {
        if lane == 0 {
            0.0
        } else {
            chunks[0][lane].abs()
        }
    });
    target.0[0] = chunks[0];
    for (chunk, target) in chunks[1..].iter().zip(&mut target.0[1..]) {
        *target = *chunk;
        spread = from_fn(|lane| spread[lane] + chunk[lane].abs());
    }
    let spread = total(spread) + remainder;
    let mut sizes = Sizes {
        remainder,
        spread,
        total: spread + result[0].abs(),
        ..Sizes::default()
    };
    if basis.has_products {
        for (size, (first, masks)) in sizes.classes.iter_mut().zip(&basis.classes) {
            let mut sum = [0.0; LANES];
            for (chunk, mask) in chunks[*first..].iter().zip(masks.as_chunks::<LANES>().0) {
                sum = from_fn(|lane| sum[lane] + mask[lane] * chunk[lane].abs());
            }
            *size = total(sum);
        }
        let kept = |other: usize| basis.kept[other].map(|is_kept| is_kept * sizes.classes[other]);
        let kept: [Classes; 4] = from_fn(kept);
        sizes.partners = from_fn(|class| total(kept.map(|kept| kept[class])));
    }
    models.sizes[row] = sizes;
    models.powers_of.take_if(|argument| *argument == row);
}

/// Fills a row block by block. `add` is given zeros, and the term that they begin at.
#[inline(always)]
fn in_blocks<const LANES: usize>(
    result: &mut [f64],
    stride: usize,
    add: impl Fn(&mut [f64], usize),
) {
    let length = if LANES == SHORT_LANES { stride } else { BLOCK };
    // The last block may reach into the next row, or the padding. What it makes of that is not read.
    for at in (0..stride).step_by(length) {
        let sums = &mut [0.0; BLOCK][..length];
        add(sums, at);
        result[at..][..length].copy_from_slice(sums);
    }
}

#[inline(always)]
fn linear_of<const LANES: usize>(
    models: &mut Models,
    stride: usize,
    row: usize,
    constant: Ball,
    (first, terms): (usize, &[(Ball, usize)]),
) {
    let (mut remainder, mut size) = (constant.radius, constant.magnitude());
    for &(factor, offset) in terms {
        let sizes = &models.sizes[first + offset];
        remainder += factor.middle.abs() * sizes.remainder + factor.radius * sizes.total;
        size += factor.magnitude() * sizes.total;
    }
    let coefficients = &models.coefficients[..];
    in_blocks::<LANES>(
        &mut models.scratch.result,
        stride,
        #[inline(always)]
        |sums, at| {
            sums[0] = if at == 0 { constant.middle } else { 0.0 };
            for &(factor, offset) in terms {
                let row = &coefficients[(first + offset) * stride + at..][..sums.len()];
                (0..sums.len()).for_each(|k| sums[k] += factor.middle * row[k]);
            }
        },
    );
    let remainder = up(remainder + rounding(terms.len() + 2, size));
    finish::<LANES>(models, stride, row, remainder);
}

#[inline(always)]
fn convolve_of<const LANES: usize>(
    models: &mut Models,
    stride: usize,
    row: usize,
    sum: &Convolution,
) {
    let scale = match sum.divisor {
        1 => 1.0,
        divisor => 1.0 / divisor as f64,
    };
    let terms = sum.terms().map(|(weight, a, b)| (weight * scale, a, b));
    let coefficients = &models.coefficients[..];
    let constants =
        |(weight, a, b): (f64, usize, usize)| [a, b].map(|row| weight * coefficients[row * stride]);
    let (mut kept, mut remainder, mut spread, mut size) = ([0.0; 4], 0.0, 0.0, 0.0);
    for term @ (weight, a, b) in terms.clone() {
        let (weight, a, b) = (weight.abs(), &models.sizes[a], &models.sizes[b]);
        let [a_constant, b_constant] = constants(term);
        kept = from_fn(|class| kept[class] + weight * a.classes[class] * b.partners[class]);
        remainder += a_constant.abs() * b.remainder + b_constant.abs() * a.remainder;
        spread += weight * a.spread * b.spread;
        size += weight * a.total * b.total;
    }
    let (basis, Scratch { result, products }) = (&models.basis, &mut *models.scratch);
    in_blocks::<LANES>(
        &mut result[..],
        stride,
        #[inline(always)]
        |sums, at| {
            for term @ (_, a, b) in terms.clone() {
                let [a_constant, b_constant] = constants(term);
                let [a, b] = [a, b].map(|row| &coefficients[row * stride + at..][..sums.len()]);
                (0..sums.len()).for_each(|k| sums[k] += a_constant * b[k] + b_constant * a[k]);
            }
            // The product of the two constants was counted twice.
            sums[0] *= if at == 0 { 0.5 } else { 1.0 };
        },
    );
    if basis.has_products {
        let tiles = products.as_chunks_mut::<LANES>().0;
        for (index, (weight, a, b)) in terms.enumerate() {
            let [a, b] = [a, b].map(|row| -> &[f64; PADDING] {
                (coefficients[row * stride..].first_chunk()).expect("the table is padded")
            });
            for (tile, &[i, j]) in tiles.iter_mut().zip(&basis.tiles) {
                let (i, j) = (usize::from(i), usize::from(j));
                let (a_own, b_own) = (weight * a[i], weight * b[i]);
                let before = if index == 0 { [0.0; LANES] } else { *tile };
                *tile = from_fn(|k| before[k] + (a_own * b[j + k] + b_own * a[j + k]));
            }
        }
        for &(place, term) in &basis.doubles {
            result[usize::from(term)] += 0.5 * products[usize::from(place) % MAX_TILED];
        }
        for &(place, term) in &basis.pairs {
            result[usize::from(term)] += products[usize::from(place) % MAX_TILED];
        }
    }
    // What is dropped is the product of all that varies, less what is kept of it.
    let dropped = spread - total(kept) + rounding(4 * stride + 2 * sum.count + 16, spread);
    // Each divisor of a monomial gives one product, and a cross term has four.
    let roundings = sum.count * (1 << basis.terms.degree).max(4) + 5;
    let remainder = up(remainder + dropped + rounding(roundings, size));
    finish::<LANES>(models, stride, row, remainder);
}
