//! Directed rounding, and bounds on the error of rounding to nearest.
//!
//! A directed result is exact whenever that is easy to tell, so that sums of whole numbers gain no width.
//! An overflow gives NaN; an infinite operand stands for "no bound".

/// The largest relative error of one operation.
pub(super) const UNIT: f64 = f64::EPSILON / 2.0;

/// Covers all underflow in one short computation. Its square is still normal, which keeps arithmetic fast.
const TINY: f64 = 1e-120;

/// Products below this may have lost bits to underflow.
const SMALLEST_EXACT: f64 = 1e-290;

/// An upper bound on a formula in `+`, `*` and `/` of non-negative numbers that came out as `computed`,
/// given that no operand went through more than 4,000 roundings.
#[inline(always)]
pub fn up(computed: f64) -> f64 {
    computed * (1.0 + 4096.0 * UNIT) + TINY
}

/// A bound on the error of a sum whose terms each went through at most `count` roundings, and whose terms'
/// magnitudes sum to about `magnitude`. Two spare roundings cover the second-order terms.
#[inline(always)]
pub fn rounding(count: usize, magnitude: f64) -> f64 {
    f64::from(count as u32 + 2) * UNIT * magnitude + TINY
}

/// `a · b`, rounded to nearest at each step.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// At least `a + b`: Knuth's two-sum gives the sum's exact error.
#[inline(always)]
pub(super) fn add_up(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    match error.is_nan() {
        true => unbounded(sum, a, b),
        false => next_up_if(error > 0.0, sum),
    }
}

#[inline(always)]
pub(super) fn add_down(a: f64, b: f64) -> f64 {
    -add_up(-a, -b)
}

/// At least `a * b`, where zero times no bound is zero.
#[inline(always)]
pub(super) fn mul_up(a: f64, b: f64) -> f64 {
    let product = a * b;
    if (SMALLEST_EXACT..f64::MAX).contains(&product.abs()) {
        next_up_if(!multiplies_exactly(a, b), product)
    } else if a == 0.0 || b == 0.0 {
        0.0
    } else if product.abs() < SMALLEST_EXACT {
        small_up(product)
    } else {
        unbounded(product, a, b)
    }
}

#[inline(always)]
pub(super) fn mul_down(a: f64, b: f64) -> f64 {
    -mul_up(-a, b)
}

/// At least `1 / a`, for `a` other than 0.
#[inline]
pub(super) fn recip_up(a: f64) -> f64 {
    let recip = 1.0 / a;
    if !recip.is_finite() {
        f64::NAN
    } else if recip.abs() < SMALLEST_EXACT {
        small_up(recip)
    } else {
        next_up_if(significant_bits(a) > 1, recip)
    }
}

/// The lower and upper bound of the square root.
pub(super) fn sqrt_bounds(a: f64) -> (f64, f64) {
    let root = a.sqrt();
    let exact = a >= SMALLEST_EXACT && root * root == a && multiplies_exactly(root, root);
    match exact || a == 0.0 {
        true => (root, root),
        false => (root.next_down(), root.next_up()),
    }
}

/// Rounding keeps the sign, even of a result that became zero.
#[cold]
fn small_up(rounded: f64) -> f64 {
    match rounded.is_sign_negative() {
        true => rounded.next_up().min(0.0),
        false => rounded.next_up(),
    }
}

/// The result of an operation that left the doubles: no bound if an operand had none, and else an overflow.
#[cold]
fn unbounded(result: f64, a: f64, b: f64) -> f64 {
    match a.is_finite() && b.is_finite() {
        true => f64::NAN,
        false => result,
    }
}

/// `x` must be finite, and not zero where `step` holds.
#[inline(always)]
fn next_up_if(step: bool, x: f64) -> f64 {
    let direction = (x.to_bits() as i64 >> 63) | 1;
    f64::from_bits(x.to_bits().wrapping_add_signed(direction * i64::from(step)))
}

/// At least the number of bits from the first 1 of the significand to the last.
#[inline(always)]
fn significant_bits(x: f64) -> u32 {
    53 - (x.to_bits() | 1 << 52).trailing_zeros()
}

/// Whether the product's significand surely fits a double's.
#[inline(always)]
fn multiplies_exactly(a: f64, b: f64) -> bool {
    let (a, b) = (significant_bits(a), significant_bits(b));
    (a + b <= 53) | (a == 1) | (b == 1)
}
