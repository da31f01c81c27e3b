//! Taylor models (Berz and Makino, 1998), kept as the rows of one table.
//!
//! A row is a polynomial in parameters and error symbols, each in [-1, 1], and a remainder. It *encloses* a quantity
//! if, for each run, the quantity is within the remainder of the polynomial at that run's parameters and symbols.
//! Every operation's result encloses the real result, and also the simulator's rounding of it: each counts at least
//! one rounding more than it makes.

mod operations;

use std::array::from_fn;

use aligned_vec::AVec;

use super::basis::{Classes, LONG_LANES, MAX_TERMS};
use super::{Ball, Basis, Generators, Interval, MAX_DEGREE, Smooth, rounding, up};
use operations::{Scratch, convolve, linear, store};

/// A sum of products of rows: `Σ wⱼ · row(a + j·stride) · row(b - j·stride) / divisor` over j below `count`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub a: usize,
    pub b: usize,
    pub stride: usize,
    /// At most 200.
    pub count: usize,
    /// Whether wⱼ is j + 1, and not 1.
    pub ramp: bool,
    pub divisor: i64,
}

impl Convolution {
    pub fn product(a: usize, b: usize) -> Self {
        Self {
            a,
            b,
            stride: 0,
            count: 1,
            ramp: false,
            divisor: 1,
        }
    }

    /// Each term's weight and rows.
    #[inline(always)]
    pub fn terms(self) -> impl Iterator<Item = (f64, usize, usize)> + Clone {
        (0..self.count).map(move |j| {
            let weight = if self.ramp {
                (j as i32 + 1).into()
            } else {
                1.0
            };
            (weight, self.a + j * self.stride, self.b - j * self.stride)
        })
    }
}

/// Sums of magnitudes, as computed.
#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    /// Of each class's coefficients.
    classes: Classes,
    /// For each class, of this row's coefficients whose products with that class are kept.
    partners: Classes,
    remainder: f64,
    /// Of all coefficients but the constant, and the remainder.
    spread: f64,
    /// Of everything.
    total: f64,
}

#[derive(Debug)]
pub struct Models {
    basis: Basis,
    /// The rows, and then padding, so that a row can be read as if it were the longest.
    coefficients: AVec<f64>,
    sizes: Vec<Sizes>,
    scratch: Box<Scratch>,
    /// The row whose powers the working rows hold, so that a sine and a cosine share them.
    powers_of: Option<usize>,
    /// Roughly the nanoseconds spent so far, counted and not timed.
    pub effort: u64,
}

/// The first rows are working memory for [`Models::compose`]; callers count theirs from here.
const FIRST: usize = MAX_DEGREE;

const PADDING: usize = MAX_TERMS + LONG_LANES;

fn magnitude(terms: &[f64]) -> f64 {
    terms.iter().fold(0.0, |sum, term| sum + term.abs())
}

impl Models {
    pub fn new(basis: Basis) -> Self {
        Self {
            basis,
            coefficients: AVec::new(0),
            sizes: Vec::new(),
            scratch: Box::default(),
            powers_of: None,
            effort: 0,
        }
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    /// Makes room for `rows` rows.
    #[inline]
    pub fn reserve(&mut self, rows: usize) {
        if self.sizes.len() < FIRST + rows {
            self.sizes.resize(FIRST + rows, Sizes::default());
            self.coefficients
                .resize((FIRST + rows) * self.basis.stride + PADDING, 0.0);
        }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.coefficients[(FIRST + row) * self.basis.stride..][..self.basis.stride]
    }

    /// The coefficients of the parameters.
    #[inline(always)]
    pub fn slope(&self, row: usize) -> &[f64] {
        &self.row(row)[1..=self.basis.terms.parameters]
    }

    /// The coefficients of the error symbols.
    #[inline(always)]
    pub fn symbols(&self, row: usize) -> &[f64] {
        &self.row(row)[self.basis.monomials()..self.basis.crossed.start]
    }

    /// A bound on the remainder.
    #[inline(always)]
    pub fn remainder(&self, row: usize) -> f64 {
        self.sizes[FIRST + row].remainder
    }

    /// A bound on the remainder and the cross terms.
    #[inline(always)]
    pub fn untracked(&self, row: usize) -> f64 {
        up(self.remainder(row) + magnitude(&self.row(row)[self.basis.crossed.clone()]))
    }

    /// Contains every value of the row less its parameters' own terms.
    #[inline(always)]
    pub fn curve(&self, row: usize) -> Ball {
        let terms = &self.row(row)[1 + self.basis.terms.parameters..];
        self.centred(row, up(self.remainder(row) + magnitude(terms)))
    }

    /// The same, where the symbols stand for these `errors`.
    pub fn curve_with(&self, row: usize, errors: &Generators) -> Ball {
        let terms = &self.row(row)[1 + self.basis.terms.parameters..self.basis.monomials()];
        let symbols = errors
            .extent(self.symbols(row))
            .min(magnitude(self.symbols(row)));
        self.centred(row, up(self.untracked(row) + magnitude(terms) + symbols))
    }

    /// The row's constant, give or take `all`, which has the magnitude of each square's coefficient in it.
    #[inline(always)]
    fn centred(&self, row: usize, all: f64) -> Ball {
        let terms = self.row(row);
        // A square lies within 1/2 of 1/2.
        let halves = self.basis.squares.iter().map(|&square| 0.5 * terms[square]);
        let (middle, saved) = halves.fold((terms[0], 0.0), |(sum, saved), half| {
            (sum + half, saved + half.abs())
        });
        Ball::new(
            middle,
            up(all - saved + rounding(self.basis.squares.len(), terms[0].abs() + saved)),
        )
    }

    /// Contains every value of the row.
    #[inline(always)]
    pub fn ball(&self, row: usize) -> Ball {
        Ball::new(
            self.coefficients[(FIRST + row) * self.basis.stride],
            up(self.sizes[FIRST + row].spread),
        )
    }

    /// Sets a row to the coefficients that `fill` writes over zeros, with the given remainder.
    #[inline(always)]
    pub fn set(&mut self, row: usize, remainder: f64, fill: impl FnOnce(&mut [f64])) {
        let result = &mut self.scratch.result[..self.basis.stride];
        result.fill(0.0);
        fill(result);
        store(self, FIRST + row, remainder);
    }

    pub fn set_constant(&mut self, row: usize, value: Ball) {
        self.set(row, value.radius, |terms| terms[0] = value.middle);
    }

    #[inline]
    pub fn copy(&mut self, row: usize, from: usize) {
        let (row, from, stride) = (FIRST + row, FIRST + from, self.basis.stride);
        self.coefficients
            .copy_within(from * stride..(from + 1) * stride, row * stride);
        self.sizes[row] = self.sizes[from];
        self.powers_of.take_if(|argument| *argument == row);
    }

    /// `constant + Σ factor · row(first + offset)`, with up to 1,000 terms.
    #[inline(always)]
    pub fn linear(&mut self, row: usize, constant: Ball, first: usize, terms: &[(Ball, usize)]) {
        linear(self, FIRST + row, constant, FIRST + first, terms);
    }

    #[inline(always)]
    pub fn convolve(&mut self, row: usize, sum: Convolution) {
        convolve(
            self,
            FIRST + row,
            &Convolution {
                a: FIRST + sum.a,
                b: FIRST + sum.b,
                ..sum
            },
        );
    }

    /// `function` of the quantity that row `argument` encloses, given that it lies in `range`.
    pub fn compose(&mut self, row: usize, function: Smooth, argument: usize, range: Interval) {
        let (centre, degree) = (self.row(argument)[0], self.basis.terms.degree);
        if self.powers_of != Some(FIRST + argument) {
            let stride = self.basis.stride;
            self.scratch.result[..stride]
                .copy_from_slice(&self.coefficients[(FIRST + argument) * stride..][..stride]);
            self.scratch.result[0] = 0.0;
            store(self, 0, self.remainder(argument));
            for power in 1..degree {
                convolve(self, power, &Convolution::product(power - 1, 0));
            }
            self.powers_of = Some(FIRST + argument);
        }
        let coefficients = function.expansion(centre, range, degree);
        let reach = (range - Interval::point(centre)).magnitude();
        let last_power = up((0..degree).fold(reach, |power, _| power * reach));
        // An even power is not negative.
        let last_power = match degree % 2 {
            1 => Ball::new(0.5 * last_power, 0.5 * last_power),
            _ => Ball::new(0.0, last_power),
        };
        let constant = coefficients[0] + coefficients[degree + 1] * last_power;
        let terms: [(Ball, usize); MAX_DEGREE] = from_fn(|power| (coefficients[power + 1], power));
        linear(self, FIRST + row, constant, 0, &terms[..degree]);
        self.effort += 150;
    }
}
