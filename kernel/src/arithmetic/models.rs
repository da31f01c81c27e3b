//! Taylor models (Berz and Makino, 1998), kept as the rows of one table.
//!
//! A row is a polynomial in parameters and error symbols, each in [-1, 1], and a remainder. It *encloses* a quantity
//! if, for each run, the quantity is within the remainder of the polynomial at that run's parameters and symbols.
//! Every operation's result encloses the real result, and also the simulator's rounding of it: each counts at least
//! one rounding more than it makes.

use std::array::from_fn;

use multiversion::multiversion;

use super::basis::{Chunk, MAX_TERMS};
use super::{Ball, Basis, Generators, Interval, MAX_DEGREE, Smooth, rounding, up};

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
    pub fn terms(self) -> impl Iterator<Item = (f64, usize, usize)> {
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
    classes: Chunk,
    /// For each class, of this row's coefficients whose products with that class are kept.
    partners: Chunk,
    remainder: f64,
    /// Of all coefficients but the constant, and the remainder.
    spread: f64,
    /// Of everything.
    total: f64,
}

#[derive(Debug)]
pub struct Models {
    basis: Basis,
    /// The rows, and then padding, so that [`MAX_TERMS`] numbers can be read from the start of any row.
    coefficients: Vec<f64>,
    sizes: Vec<Sizes>,
    /// The row being computed.
    result: Box<[f64; MAX_TERMS]>,
    /// The row whose powers the working rows hold, so that a sine and a cosine share them.
    powers_of: Option<usize>,
    /// Roughly the nanoseconds spent so far, counted and not timed.
    pub effort: u64,
}

/// The first rows are working memory for [`Models::compose`]; callers count theirs from here.
const FIRST: usize = MAX_DEGREE;

fn magnitude(terms: &[f64]) -> f64 {
    terms.iter().fold(0.0, |sum, term| sum + term.abs())
}

impl Models {
    pub fn new(basis: Basis) -> Self {
        Self {
            basis,
            coefficients: Vec::new(),
            sizes: Vec::new(),
            result: Box::new([0.0; MAX_TERMS]),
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
                .resize((FIRST + rows) * self.basis.stride + MAX_TERMS, 0.0);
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
        let result = &mut self.result[..self.basis.stride];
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
            self.result[..stride]
                .copy_from_slice(&self.coefficients[(FIRST + argument) * stride..][..stride]);
            self.result[0] = 0.0;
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

/// Writes `result` into a row and measures it. It takes the table in parts, since `result` may be one of them.
#[inline(always)]
fn finish(
    basis: &Basis,
    coefficients: &mut [f64],
    result: &[f64],
    row: usize,
    remainder: f64,
) -> Sizes {
    coefficients[row * result.len()..][..result.len()].copy_from_slice(result);
    let (mut spread, mut classes) = ([0.0; 4], [[0.0; 4]; 4]);
    for (index, chunk) in result.as_chunks::<4>().0.iter().enumerate() {
        let sizes: Chunk = from_fn(|lane| {
            if index + lane == 0 {
                0.0
            } else {
                chunk[lane].abs()
            }
        });
        spread = from_fn(|lane| spread[lane] + sizes[lane]);
        if let Some(masks) = basis.classes.get(index) {
            classes = from_fn(|class| {
                from_fn(|lane| classes[class][lane] + masks[class][lane] * sizes[lane])
            });
        }
    }
    let sum = |chunk: Chunk| (chunk[0] + chunk[2]) + (chunk[1] + chunk[3]);
    let spread = sum(spread) + remainder;
    let mut sizes = Sizes {
        remainder,
        spread,
        total: spread + result[0].abs(),
        ..Sizes::default()
    };
    if !basis.classes.is_empty() {
        sizes.classes = from_fn(|class| sum(classes[class]));
        sizes.partners = from_fn(|class| {
            sum(from_fn(|other| {
                basis.kept[other][class] * sizes.classes[other]
            }))
        });
    }
    sizes
}

/// Runs `$body` with a zeroed `$result` of a row's length. A short one is local and of a known length, so it stays in
/// registers and its loops unroll.
macro_rules! with_result {
    ($models:ident, $result:ident => $body:expr) => {
        with_result!($models, $result, 4 8 12 16 20 => $body)
    };
    ($models:ident, $result:ident, $($length:literal)* => $body:expr) => {
        match $models.basis.stride {
            $($length => {
                let $result = &mut [0.0; $length];
                $body
            })*
            stride => {
                let $result = &mut $models.result[..stride];
                $result.fill(0.0);
                $body
            }
        }
    };
}

#[multiversion(targets("x86_64+avx2"))]
fn store(models: &mut Models, row: usize, remainder: f64) {
    let (basis, coefficients) = (&models.basis, &mut models.coefficients);
    models.sizes[row] = match basis.stride {
        4 => finish(basis, coefficients, &models.result[..4], row, remainder),
        8 => finish(basis, coefficients, &models.result[..8], row, remainder),
        12 => finish(basis, coefficients, &models.result[..12], row, remainder),
        stride => finish(
            basis,
            coefficients,
            &models.result[..stride],
            row,
            remainder,
        ),
    };
    models.powers_of.take_if(|argument| *argument == row);
    models.effort += 20 + basis.stride as u64;
}

#[multiversion(targets("x86_64+avx2"))]
fn linear(models: &mut Models, row: usize, constant: Ball, first: usize, terms: &[(Ball, usize)]) {
    models.sizes[row] = with_result!(models, result => {
        let stride = result.len();
        result[0] = constant.middle;
        let (mut remainder, mut size) = (constant.radius, constant.magnitude());
        for &(factor, offset) in terms {
            let sizes = &models.sizes[first + offset];
            for (sum, term) in result.iter_mut().zip(&models.coefficients[(first + offset) * stride..][..stride]) {
                *sum += factor.middle * term;
            }
            remainder += factor.middle.abs() * sizes.remainder + factor.radius * sizes.total;
            size += factor.magnitude() * sizes.total;
        }
        finish(&models.basis, &mut models.coefficients, result, row, up(remainder + rounding(terms.len() + 2, size)))
    });
    models.powers_of.take_if(|argument| *argument == row);
    models.effort += (12 + (2 + terms.len()) * (2 + models.basis.stride / 4)) as u64;
}

#[multiversion(targets("x86_64+avx2"))]
fn convolve(models: &mut Models, row: usize, sum: &Convolution) {
    let (basis, scale) = (
        &models.basis,
        if sum.divisor == 1 {
            1.0
        } else {
            1.0 / sum.divisor as f64
        },
    );
    models.sizes[row] = with_result!(models, result => {
        let stride = result.len();
        let (mut kept, mut remainder, mut spread, mut size) = ([0.0; 4], 0.0, 0.0, 0.0);
        for (weight, a, b) in sum.terms() {
            let (weight, a_sizes, b_sizes) = (weight * scale, &models.sizes[a], &models.sizes[b]);
            let (a, b) = (&models.coefficients[a * stride..][..stride], &models.coefficients[b * stride..][..stride]);
            let (a_constant, b_constant) = (weight * a[0], weight * b[0]);
            for term in 0..stride {
                result[term] += a_constant * b[term] + b_constant * a[term];
            }
            kept = from_fn(|class| kept[class] + weight.abs() * a_sizes.classes[class] * b_sizes.partners[class]);
            remainder += a_constant.abs() * b_sizes.remainder + b_constant.abs() * a_sizes.remainder;
            spread += weight.abs() * a_sizes.spread * b_sizes.spread;
            size += weight.abs() * a_sizes.total * b_sizes.total;
        }
        // The product of the two constants was counted twice.
        result[0] *= 0.5;
        if !basis.classes.is_empty() {
            higher_terms(basis, &models.coefficients, sum, scale, result);
        }
        // What is dropped is the product of all that varies, less what is kept of it.
        let dropped = spread - ((kept[0] + kept[2]) + (kept[1] + kept[3])) + rounding(4 * stride + 2 * sum.count + 16, spread);
        // Each divisor of a monomial gives one product, and a cross term has four.
        let roundings = sum.count * (1 << basis.terms.degree).max(4) + 5;
        finish(basis, &mut models.coefficients, result, row, up(remainder + dropped + rounding(roundings, size)))
    });
    models.powers_of.take_if(|argument| *argument == row);
    models.effort +=
        (20 + basis.stride + sum.count * (6 + basis.stride / 2 + 2 * basis.pairs.len())) as u64;
}

/// Adds the kept products of terms other than 1.
#[inline(always)]
fn higher_terms(
    basis: &Basis,
    coefficients: &[f64],
    sum: &Convolution,
    scale: f64,
    result: &mut [f64],
) {
    let stride = result.len();
    let terms = |row: usize| -> &[f64; MAX_TERMS] {
        coefficients[row * stride..]
            .first_chunk()
            .expect("the table is padded")
    };
    for (weight, a, b) in sum.terms() {
        let (weight, a, b) = (weight * scale, terms(a), terms(b));
        for &[i, k] in &basis.doubles {
            result[usize::from(k)] += weight * a[usize::from(i)] * b[usize::from(i)];
        }
        for &[i, j, k] in &basis.pairs {
            let (i, j) = (usize::from(i), usize::from(j));
            result[usize::from(k)] += weight * (a[i] * b[j] + a[j] * b[i]);
        }
        let symbols = basis.monomials()..basis.crossed.start;
        for (parameter, crossed) in result[basis.crossed.clone()]
            .chunks_exact_mut(basis.symbols)
            .enumerate()
        {
            let (a_slope, b_slope) = (weight * a[1 + parameter], weight * b[1 + parameter]);
            for ((sum, a), b) in crossed
                .iter_mut()
                .zip(&a[symbols.clone()])
                .zip(&b[symbols.clone()])
            {
                *sum += a_slope * b + b_slope * a;
            }
        }
    }
}
