//! Approximate linear algebra for choosing coordinates. Whoever uses a result measures its error.
//!
//! Matrices are square, with their rows one after another.

use super::dot;

pub fn identity(size: usize) -> Vec<f64> {
    (0..size * size)
        .map(|entry| f64::from(entry % (size + 1) == 0))
        .collect()
}

/// `None` if the result is not finite.
pub fn inverse(matrix: &[f64], size: usize) -> Option<Vec<f64>> {
    let mut inverse = identity(size);
    solve(&mut matrix.to_vec(), &mut inverse, size)?;
    Some(inverse)
}

/// Turns `right` into `left⁻¹ right`, by Gauss-Jordan elimination with partial pivoting; `None` if that is not finite.
#[inline(always)]
pub fn solve(left: &mut [f64], right: &mut [f64], size: usize) -> Option<()> {
    for column in 0..size {
        let magnitude = |row: usize| left[row * size + column].abs();
        let best = (column..size).max_by(|&a, &b| magnitude(a).total_cmp(&magnitude(b)))?;
        let pivot = 1.0 / left[best * size + column];
        for side in [&mut *left, &mut *right] {
            for j in 0..size {
                side.swap(column * size + j, best * size + j);
                side[column * size + j] *= pivot;
            }
        }
        for row in (0..size).filter(|&row| row != column) {
            let factor = left[row * size + column];
            if factor == 0.0 {
                continue;
            }
            for j in 0..size {
                left[row * size + j] -= factor * left[column * size + j];
                right[row * size + j] -= factor * right[column * size + j];
            }
        }
    }
    right.iter().all(|entry| entry.is_finite()).then_some(())
}

/// Nearly orthonormal axes, each along the longest part of `vectors` that the earlier axes leave (pivoted QR).
/// Every entry is finite and at most 2 in magnitude.
pub fn principal_axes(vectors: &[f64], size: usize) -> Vec<f64> {
    /// The coordinate axes, this much shorter than the longest entry, fill in the directions that no vector has.
    const FILLER: f64 = 1e-9;
    let longest = vectors
        .iter()
        .fold(f64::MIN_POSITIVE, |longest, entry| longest.max(entry.abs()));
    let mut left: Vec<f64> = vectors.iter().map(|entry| entry / longest).collect();
    left.extend(identity(size).iter().map(|entry| entry * FILLER));
    let remove = |vector: &mut [f64], axis: &[f64]| {
        let along = dot(vector, axis);
        vector
            .iter_mut()
            .zip(axis)
            .for_each(|(x, q)| *x -= along * q);
    };
    let mut axes = Vec::with_capacity(size * size);
    for _ in 0..size {
        let lengths = left
            .chunks_exact(size)
            .map(|vector| (dot(vector, vector), vector));
        let mut axis = lengths
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(Vec::new(), |best| best.1.to_vec());
        axes.chunks_exact(size)
            .for_each(|earlier| remove(&mut axis, earlier));
        let length = dot(&axis, &axis).sqrt();
        axis.iter_mut().for_each(|entry| *entry /= length);
        left.chunks_exact_mut(size)
            .for_each(|vector| remove(vector, &axis));
        axes.extend(axis);
    }
    match axes.iter().all(|entry| entry.abs() <= 2.0) {
        true => axes,
        false => identity(size),
    }
}

pub fn product(left: &[f64], right: &[f64], size: usize) -> Vec<f64> {
    let mut product = vec![0.0; size * size];
    for (sums, row) in product.chunks_exact_mut(size).zip(left.chunks_exact(size)) {
        for (factor, other) in row.iter().zip(right.chunks_exact(size)) {
            sums.iter_mut()
                .zip(other)
                .for_each(|(sum, entry)| *sum += factor * entry);
        }
    }
    product
}
