//! Affine maps of a fixed small size, for the method whose time goes into nothing else.

use std::array::from_fn;

use super::{Ball, Interval, Map, Polytope, rounding, up};

/// For each run, entry i is within `errors[i]` of `centre[i] + slopes[i] · ξ`, where ξ is in the cube.
#[derive(Clone, Copy, Debug)]
pub struct Affine<const N: usize> {
    pub centre: [f64; N],
    pub slopes: [[f64; N]; N],
    pub errors: [f64; N],
}

/// A function whose value at x is within `errors` of `values + Σ columns[j] · (x[j] - origin[j])`.
#[derive(Clone, Copy, Debug)]
pub struct Linear<const N: usize> {
    pub origin: [f64; N],
    pub values: [f64; N],
    pub columns: [[f64; N]; N],
    pub errors: [f64; N],
}

impl<const N: usize> From<&Map> for Linear<N> {
    fn from(map: &Map) -> Self {
        Self {
            origin: from_fn(|j| map.origin[j]),
            values: from_fn(|i| map.values[i]),
            columns: from_fn(|j| from_fn(|i| map.slopes[i * N + j])),
            errors: from_fn(|i| map.errors[i]),
        }
    }
}

impl<const N: usize> Affine<N> {
    /// The box with this centre and these radii.
    #[inline(always)]
    pub fn of_box(centre: [f64; N], radii: [f64; N]) -> Self {
        let slopes = from_fn(|i| from_fn(|j| if i == j { radii[i] } else { 0.0 }));
        Self {
            centre,
            slopes,
            errors: [0.0; N],
        }
    }

    /// Encloses `function` of each run's value.
    #[inline(always)]
    pub fn then(&self, function: &Linear<N>) -> Self {
        let mut image = Self {
            centre: function.values,
            slopes: [[0.0; N]; N],
            errors: function.errors,
        };
        for (j, column) in function.columns.iter().enumerate() {
            let offset = self.centre[j] - function.origin[j];
            let size = self.slopes[j]
                .iter()
                .fold(offset.abs(), |size, slope| size + slope.abs());
            let error = self.errors[j] + rounding(N + 2, size);
            for i in 0..N {
                image.centre[i] += column[i] * offset;
                image.errors[i] += column[i].abs() * error;
            }
            for i in 0..N {
                for k in 0..N {
                    image.slopes[i][k] += column[i] * self.slopes[j][k];
                }
            }
        }
        image.errors = from_fn(|i| up(image.errors[i] + rounding(N, function.values[i].abs())));
        image
    }

    /// Entry i as a slope in ξ, and a ball that holds the rest.
    #[inline(always)]
    pub fn entry(&self, i: usize) -> ([f64; N], Ball) {
        (self.slopes[i], Ball::new(self.centre[i], self.errors[i]))
    }

    /// The same for `direction · (value - origin)`.
    #[inline(always)]
    pub fn along(&self, direction: &[f64], origin: &[f64]) -> ([f64; N], Ball) {
        let (mut slope, mut middle, mut error) = ([0.0; N], 0.0, 0.0);
        for (i, (weight, origin)) in direction[..N].iter().zip(&origin[..N]).enumerate() {
            let offset = self.centre[i] - origin;
            let size = self.slopes[i]
                .iter()
                .fold(offset.abs(), |size, slope| size + slope.abs());
            error += weight.abs() * (self.errors[i] + rounding(N + 1, size));
            middle += weight * offset;
            for k in 0..N {
                slope[k] += weight * self.slopes[i][k];
            }
        }
        (slope, Ball::new(middle, up(error)))
    }

    /// Contains entry i for each run whose ξ is in `polytope`.
    #[inline(always)]
    pub fn range(&self, i: usize, polytope: &Polytope) -> Interval {
        shifted(
            polytope.range(&self.slopes[i]),
            self.centre[i],
            self.errors[i],
        )
    }

    /// Contains `direction · value` for each run whose ξ is in `polytope`.
    #[inline(always)]
    pub fn range_along(&self, direction: &[f64; N], polytope: &Polytope) -> Interval {
        let (slope, rest) = self.along(direction, &[0.0; N]);
        shifted(polytope.range(&slope), rest.middle, rest.radius)
    }
}

/// Contains `range + by ± error`.
#[inline(always)]
fn shifted(range: Interval, by: f64, error: f64) -> Interval {
    let error = error + rounding(3, by.abs() + error + range.lo.abs() + range.hi.abs());
    Interval::new(range.lo + by - error, range.hi + by + error)
}
