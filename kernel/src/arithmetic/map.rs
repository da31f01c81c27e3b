//! Affine maps with an error, between spaces of any size; and changes of coordinates.

use super::{Ball, Interval, matrix, rounding, up};
use crate::Tag;

/// A function whose output i at x is within `errors[i]` of `values[i] + row(i) · (x - origin)`.
#[derive(Clone, Debug, Default)]
pub struct Map {
    pub origin: Vec<f64>,
    pub values: Vec<f64>,
    /// The rows, one after another.
    pub slopes: Vec<f64>,
    pub errors: Vec<f64>,
}

impl Map {
    #[inline(always)]
    pub fn row(&self, output: usize) -> &[f64] {
        &self.slopes[output * self.origin.len()..][..self.origin.len()]
    }

    /// Makes `image` contain the function's values on a box.
    #[inline]
    pub fn image(&self, ranges: &[Interval], image: &mut [Interval]) {
        // The loops unroll where the size is known.
        match self.origin.len() {
            2 => self.image_in::<2>(ranges, image),
            3 => self.image_in::<3>(ranges, image),
            4 => self.image_in::<4>(ranges, image),
            5 => self.image_in::<5>(ranges, image),
            6 => self.image_in::<6>(ranges, image),
            size => self.image_with(&mut vec![Ball::default(); size], ranges, image),
        }
    }

    fn image_in<const N: usize>(&self, ranges: &[Interval], image: &mut [Interval]) {
        self.image_with(&mut [Ball::default(); N], ranges, image);
    }

    #[inline(always)]
    fn image_with(&self, offsets: &mut [Ball], ranges: &[Interval], image: &mut [Interval]) {
        let size = offsets.len();
        for ((offset, &range), origin) in offsets.iter_mut().zip(&ranges[..size]).zip(&self.origin)
        {
            let ball = Ball::from(range);
            let middle = ball.middle - origin;
            *offset = Ball::new(middle, ball.radius + rounding(size + 2, middle.abs()));
        }
        let outputs = self.values.iter().zip(&self.errors);
        for ((row, (&value, error)), image) in
            self.slopes.chunks_exact(size).zip(outputs).zip(image)
        {
            let (mut middle, mut radius) = (value, error + rounding(size, value.abs()));
            for (slope, offset) in row.iter().zip(&*offsets) {
                middle += slope * offset.middle;
                radius += slope.abs() * offset.radius;
            }
            *image = Ball::new(middle, up(radius)).bounds();
        }
    }

    /// Encloses this function of `inner`'s value, wherever no input is further than `reach` from `inner`'s origin.
    pub fn after(&self, inner: &Self, reach: f64) -> Self {
        let (middle, size) = (self.origin.len(), inner.origin.len());
        let mut map = Self {
            origin: inner.origin.clone(),
            slopes: vec![0.0; self.values.len() * size],
            ..self.clone()
        };
        for j in 0..middle {
            let (offset, row) = (inner.values[j] - self.origin[j], inner.row(j));
            let length: f64 = row.iter().map(|slope| slope.abs()).sum();
            let error = inner.errors[j] + rounding(middle + 2, offset.abs() + length * reach);
            for (i, slopes) in map.slopes.chunks_exact_mut(size).enumerate() {
                let factor = self.row(i)[j];
                map.values[i] += factor * offset;
                map.errors[i] += factor.abs() * error;
                slopes
                    .iter_mut()
                    .zip(row)
                    .for_each(|(sum, slope)| *sum += factor * slope);
            }
        }
        for (error, value) in map.errors.iter_mut().zip(&self.values) {
            *error = up(*error + rounding(middle, value.abs()));
        }
        map
    }
}

/// The coordinates of a state x are exactly `z = forward · (x - origin)`.
#[derive(Debug)]
pub struct Axes {
    pub(crate) tag: Tag,
    pub(crate) to_axes: Map,
    /// Serves every state none of whose coordinates is beyond `limit`.
    pub(crate) to_state: Map,
    pub(crate) limit: f64,
}

impl Axes {
    /// `None` if the rows of `forward` are nearly dependent.
    pub fn new(origin: &[f64], forward: &[f64], limit: f64) -> Option<Self> {
        let size = origin.len();
        let is_finite = origin.iter().all(|entry| entry.is_finite()) && limit.is_finite();
        (size > 0 && forward.len() == size * size && is_finite && limit > 0.0).then_some(())?;
        let backward = matrix::inverse(forward, size)?;

        // x - origin = backward z + R (x - origin), where R = I - backward forward. Measured in units of `spans`,
        // R is at most `excess`, so x - origin is at most twice `limit`.
        let length = |row: &[f64]| up(row.iter().map(|entry| entry.abs()).sum());
        let spans: Vec<f64> = backward.chunks_exact(size).map(length).collect();
        let mut errors = Vec::new();
        for (i, row) in backward.chunks_exact(size).enumerate() {
            let mut residual = vec![Interval::ZERO; size];
            residual[i] = Interval::ONE;
            for (k, &entry) in row.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
                for (sum, &other) in residual.iter_mut().zip(&forward[k * size..]) {
                    *sum = *sum - Interval::point(entry) * Interval::point(other);
                }
            }
            let terms = residual.iter().zip(&spans);
            let excess = up(terms.map(|(entry, span)| entry.magnitude() * span).sum());
            (excess < 1e-6 * spans[i]).then_some(())?;
            errors.push(up(2.0 * limit * excess));
        }
        let zeros = || vec![0.0; size];
        Some(Self {
            tag: Tag::new(),
            to_axes: Map {
                origin: origin.to_vec(),
                values: zeros(),
                slopes: forward.to_vec(),
                errors: zeros(),
            },
            to_state: Map {
                origin: zeros(),
                values: origin.to_vec(),
                slopes: backward,
                errors,
            },
            limit,
        })
    }

    pub fn to_axes(&self) -> &Map {
        &self.to_axes
    }

    pub fn to_state(&self) -> &Map {
        &self.to_state
    }

    /// Whether the coordinate with a variable's index depends on that variable alone.
    pub(crate) fn is_own(&self, variable: usize) -> bool {
        let mut row = self.to_axes.row(variable).iter().enumerate();
        row.all(|(j, &entry)| j == variable || entry == 0.0)
    }
}
