//! Taylor models (Berz and Makino, 1998), kept as the rows of one table.
//!
//! A row is a polynomial in parameters and error symbols, each in [-1, 1], and a remainder. It *encloses* a quantity
//! if, for each run, the quantity is within the remainder of the polynomial at that run's parameters and symbols.
//! Every operation's result encloses the real result, and also the simulator's rounding of it: each counts at least
//! one rounding more than it makes.

use multiversion::multiversion;

use super::basis::{CLASSES, CROSS, MAX_TERMS, REST, SYMBOLS};
use super::{Ball, Basis, Interval, MAX_DEGREE, Smooth, dot, rounding, up};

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

#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    /// The sum of the magnitudes of each class's coefficients, as computed.
    own: [f64; CLASSES],
    /// For each class, the size of this row's terms whose products with that class go into the remainder.
    dropped: [f64; CLASSES],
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
        &self.row(row)[1..=self.basis.parameters]
    }

    /// The coefficients of the error symbols.
    #[inline(always)]
    pub fn symbols(&self, row: usize) -> &[f64] {
        &self.row(row)[self.basis.classes[SYMBOLS].clone()]
    }

    /// A bound on the remainder and the cross terms.
    #[inline(always)]
    pub fn remainder(&self, row: usize) -> f64 {
        let own = &self.sizes[FIRST + row].own;
        up(own[REST] + own[CROSS])
    }

    /// Contains every value of the row less its parameters' own terms.
    #[inline]
    pub fn curve(&self, row: usize) -> Ball {
        let terms = self.row(row);
        let all: f64 = self.sizes[FIRST + row].own[2..].iter().sum();
        // A square lies within 1/2 of 1/2.
        let halves = self.basis.squares.iter().map(|&square| 0.5 * terms[square]);
        let (middle, saved) = halves.fold((terms[0], 0.0), |(sum, saved), half| {
            (sum + half, saved + half.abs())
        });
        let error = rounding(self.basis.squares.len(), terms[0].abs() + saved);
        Ball::new(middle, up(up(all) - saved + error))
    }

    /// Contains every value of the row.
    #[inline(always)]
    pub fn ball(&self, row: usize) -> Ball {
        Ball::new(
            self.row(row)[0],
            up(self.sizes[FIRST + row].own[1..].iter().sum()),
        )
    }

    /// Sets a row to the coefficients that `fill` writes over zeros, with the given remainder.
    #[inline]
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

    /// `constant + Σ factor · row`, with up to 1,000 terms.
    #[inline]
    pub fn linear(
        &mut self,
        row: usize,
        constant: Ball,
        terms: impl Iterator<Item = (Ball, usize)>,
    ) {
        linear(
            self,
            FIRST + row,
            constant,
            terms.map(|(factor, row)| (factor, FIRST + row)),
        );
    }

    #[inline]
    pub fn convolve(&mut self, row: usize, sum: Convolution) {
        convolve(
            self,
            FIRST + row,
            Convolution {
                a: FIRST + sum.a,
                b: FIRST + sum.b,
                ..sum
            },
        );
    }

    /// `function` of the quantity that row `argument` encloses, given that it lies in `range`.
    pub fn compose(&mut self, row: usize, function: Smooth, argument: usize, range: Interval) {
        let (centre, degree) = (self.row(argument)[0], self.basis.degree);
        if self.powers_of != Some(FIRST + argument) {
            let stride = self.basis.stride;
            self.result[..stride]
                .copy_from_slice(&self.coefficients[(FIRST + argument) * stride..][..stride]);
            self.result[0] = 0.0;
            store(self, 0, self.sizes[FIRST + argument].own[REST]);
            for power in 1..degree {
                convolve(self, power, Convolution::product(power - 1, 0));
            }
            self.powers_of = Some(FIRST + argument);
        }
        let coefficients = function.expansion(centre, range, degree);
        let last_power = (range - Interval::point(centre)).power(degree + 1);
        let constant = coefficients[0] + coefficients[degree + 1] * last_power.into();
        linear(
            self,
            FIRST + row,
            constant,
            (0..degree).map(|power| (coefficients[power + 1], power)),
        );
        self.effort += 100;
    }

    /// Moves `result` into a row and measures it.
    #[inline(always)]
    fn finish(&mut self, stride: usize, row: usize, remainder: f64) {
        let result = &self.result[..stride];
        self.coefficients[row * stride..][..stride].copy_from_slice(result);
        let mut own = [remainder; CLASSES];
        own[0] = result[0].abs();
        for (size, class) in own.iter_mut().zip(&self.basis.classes).skip(1) {
            *size = result[class.clone()]
                .iter()
                .fold(0.0, |sum, term| sum + term.abs());
        }
        let mut dropped = [0.0; CLASSES];
        for (size, partners) in own.iter().zip(&self.basis.dropped) {
            for class in 0..CLASSES {
                dropped[class] += size * partners[class];
            }
        }
        // Every class's product with a remainder is dropped.
        self.sizes[row] = Sizes {
            own,
            dropped,
            total: dropped[REST],
        };
        self.powers_of.take_if(|argument| *argument == row);
        self.effort += 12 + stride as u64 / 2;
    }
}

/// Runs `$body` with `$stride` known at compile time for short rows, so that its loops unroll.
macro_rules! unrolled {
    ($models:ident, $stride:ident => $body:expr) => {
        unrolled!($models, $stride, 4 8 12 16 20 => $body)
    };
    ($models:ident, $stride:ident, $($length:literal)* => $body:expr) => {
        match $models.basis.stride {
            $($length => {
                let $stride = $length;
                $body
            })*
            $stride => $body,
        }
    };
}

#[multiversion(targets("x86_64+avx2"))]
fn store(models: &mut Models, row: usize, remainder: f64) {
    unrolled!(models, stride => models.finish(stride, row, remainder));
}

#[multiversion(targets("x86_64+avx2"))]
fn linear<I: Iterator<Item = (Ball, usize)>>(
    models: &mut Models,
    row: usize,
    constant: Ball,
    terms: I,
) {
    unrolled!(models, stride => {
        let result = &mut models.result[..stride];
        result.fill(0.0);
        let (mut remainder, mut size, mut count) = (constant.radius, constant.magnitude(), 2);
        for (factor, row) in terms {
            let sizes = &models.sizes[row];
            for (sum, term) in result.iter_mut().zip(&models.coefficients[row * stride..][..stride]) {
                *sum += factor.middle * term;
            }
            remainder += factor.middle.abs() * sizes.own[REST] + factor.radius * sizes.total;
            size += factor.magnitude() * sizes.total;
            count += 1;
        }
        result[0] += constant.middle;
        models.effort += count as u64;
        models.finish(stride, row, up(remainder + rounding(count, size)));
    });
}

#[multiversion(targets("x86_64+avx2"))]
fn convolve(models: &mut Models, row: usize, sum: Convolution) {
    unrolled!(models, stride => {
        let terms = |row: usize| -> &[f64; MAX_TERMS] {
            models.coefficients[row * stride..].first_chunk().expect("the table is padded")
        };
        let (result, scale) = (&mut *models.result, 1.0 / sum.divisor as f64);
        result[..stride].fill(0.0);
        let (mut dropped, mut size) = ([0.0; CLASSES], 0.0);
        for (weight, a, b) in sum.terms() {
            let (weight, a_sizes, b_sizes) = (weight * scale, &models.sizes[a], &models.sizes[b]);
            let (a, b) = (terms(a), terms(b));
            let (a_constant, b_constant) = (weight * a[0], weight * b[0]);
            for term in 0..stride {
                result[term] += a_constant * b[term] + b_constant * a[term];
            }
            for (class, dropped) in dropped.iter_mut().enumerate() {
                *dropped += weight.abs() * a_sizes.own[class] * b_sizes.dropped[class];
            }
            size += weight.abs() * a_sizes.total * b_sizes.total;
        }
        // The product of the two constants was counted twice.
        result[0] *= 0.5;
        for (weight, a, b) in sum.terms() {
            let (weight, a, b) = (weight * scale, terms(a), terms(b));
            for &[i, j, k] in &models.basis.products {
                result[usize::from(k)] += weight * a[usize::from(i)] * b[usize::from(j)];
            }
        }
        let roundings = sum.count * models.basis.fan_in + 5;
        models.effort += (sum.count * (3 + stride / 4 + models.basis.products.len() * 2 / 3)) as u64;
        models.finish(stride, row, up(dot(&dropped, &[1.0; CLASSES]) + rounding(roundings, size)));
    });
}
