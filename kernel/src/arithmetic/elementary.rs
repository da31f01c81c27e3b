//! Elementary functions of intervals, and their Taylor coefficients.

use std::f64::consts::PI;

use super::round::sqrt_bounds;
use super::{Ball, Enclosure, Interval, MAX_DEGREE, up};

/// A function that has every derivative inside its domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Smooth {
    Recip,
    Sin,
    Cos,
    Tan,
    Atan,
    Tanh,
    Exp,
    Ln,
    Sqrt,
}

/// The coefficients of a polynomial and of its remainder.
pub type Coefficients = [Ball; MAX_DEGREE + 2];

/// Contains a function's true value, given pxfm's: that is under one place off, and this goes two places out.
#[inline]
fn about(computed: f64) -> Interval {
    match computed.is_finite() {
        true => Interval::new(
            computed.next_down().next_down(),
            computed.next_up().next_up(),
        ),
        false => Interval::UNDEFINED,
    }
}

/// The image under an increasing function that is `exact.1` at `exact.0` and has the given limits.
fn increasing(
    x: Interval,
    function: fn(f64) -> f64,
    exact: (f64, f64),
    limits: Interval,
) -> Interval {
    let at = |x: f64| match x {
        _ if x == exact.0 => Interval::point(exact.1),
        f64::INFINITY => Interval::point(limits.hi),
        f64::NEG_INFINITY => Interval::point(limits.lo),
        _ => about(function(x)),
    };
    Interval::new(at(x.lo).lo, at(x.hi).hi).narrowed(limits)
}

/// The image under sine or cosine. `at` gives the function and its derivative.
#[inline]
fn wave(x: Interval, at: impl Fn(f64) -> (f64, f64)) -> Interval {
    let unit = Interval::around_zero(1.0);
    // Short of half a turn there is at most one extremum, and the derivative changes sign there.
    if x.width() >= 0.99 * PI {
        return unit;
    }
    let value = |x: f64, y: f64| {
        if x == 0.0 {
            Interval::point(y)
        } else {
            about(y)
        }
    };
    let (left, left_slope) = at(x.lo);
    let mut image = value(x.lo, left);
    if x.lo < x.hi {
        let (right, right_slope) = at(x.hi);
        image = image.hull(value(x.hi, right));
        // A result that is under one place off has the right sign.
        if left_slope >= 0.0 && right_slope <= 0.0 {
            image.hi = 1.0;
        }
        if left_slope <= 0.0 && right_slope >= 0.0 {
            image.lo = -1.0;
        }
    }
    image.narrowed(unit)
}

impl Smooth {
    /// Contains the value at every point of `x`, and the simulator's; undefined unless it is defined at all of them.
    pub fn image(self, x: Interval) -> Interval {
        if !x.is_defined() {
            return x;
        }
        let positive = Interval::new(0.0, f64::INFINITY);
        match self {
            Self::Recip => x.recip(),
            Self::Sin => wave(x, pxfm::f_sincos),
            Self::Cos => wave(x, |x| {
                let (sin, cos) = pxfm::f_sincos(x);
                (cos, -sin)
            }),
            Self::Tan if Self::Cos.image(x).recip().is_defined() => {
                increasing(x, pxfm::f_tan, (0.0, 0.0), Interval::ENTIRE)
            }
            Self::Atan => increasing(
                x,
                pxfm::f_atan,
                (0.0, 0.0),
                Interval::around_zero(Interval::PI.hi / 2.0),
            ),
            Self::Tanh => increasing(x, pxfm::f_tanh, (0.0, 0.0), Interval::around_zero(1.0)),
            Self::Exp => increasing(x, pxfm::f_exp, (0.0, 1.0), positive),
            Self::Ln if x.lo > 0.0 => increasing(x, pxfm::f_log, (1.0, 0.0), Interval::ENTIRE),
            Self::Sqrt if x.lo >= 0.0 => Interval::new(sqrt_bounds(x.lo).0, sqrt_bounds(x.hi).1),
            Self::Tan | Self::Ln | Self::Sqrt => Interval::UNDEFINED,
        }
    }

    /// Taylor's theorem at `centre`, with Lagrange's remainder: for every x in `range`,
    /// f(x) = Σ cₖ (x - centre)ᵏ over k from 0 to `degree + 1`, for some cₖ in each returned ball.
    #[inline]
    pub fn expansion(self, centre: f64, range: Interval, degree: usize) -> Coefficients {
        let around = range.hull(Interval::point(centre));
        let mut coefficients = Coefficients::default();
        if let Self::Sin | Self::Cos = self {
            // The derivatives go round in a cycle of four, and none has a slope above 1.
            let (sin, cos) = pxfm::f_sincos(centre);
            let (mut value, mut slope) = if self == Self::Sin {
                (sin, cos)
            } else {
                (cos, -sin)
            };
            let mut factorial = 1.0;
            for (k, coefficient) in coefficients[..degree + 2].iter_mut().enumerate() {
                *coefficient = Ball::near(value / factorial, 4);
                if k > degree {
                    let reach = (around - Interval::point(centre)).magnitude();
                    let anywhere = Ball::new(0.0, up(1.0 / factorial));
                    let nearby = coefficient.widened(reach / factorial);
                    *coefficient = if reach < 1.0 { nearby } else { anywhere };
                }
                (value, slope, factorial) = (slope, -value, factorial * (k + 1) as f64);
            }
            return coefficients;
        }
        let at_centre = self.series(Interval::point(centre), degree);
        for k in 0..=degree {
            coefficients[k] = at_centre[k].into();
        }
        coefficients[degree + 1] = self.series(around, degree + 1)[degree + 1].into();
        coefficients
    }

    /// Contains the k-th derivative over k! at every point of `x`, for k up to `order`. Not for sine or cosine.
    fn series(self, x: Interval, order: usize) -> [Interval; MAX_DEGREE + 2] {
        let number = |k: usize| Interval::point(k as f64);
        let mut y = [self.image(x); MAX_DEGREE + 2];
        let inverse = match self {
            Self::Recip => y[0],
            Self::Atan => (Interval::ONE + x.squared()).recip(),
            _ => x.recip(),
        };
        for k in 1..=order {
            let over_k = || number(k).recip();
            y[k] = match self {
                Self::Recip => -(y[k - 1] * inverse),
                Self::Exp => y[k - 1] * over_k(),
                Self::Sqrt => y[k - 1] * inverse * Interval::point(1.5 - k as f64) * over_k(),
                Self::Ln if k == 1 => inverse,
                Self::Ln => -(y[k - 1] * inverse * number(k - 1) * over_k()),
                // From (1 + x²) y' = 1.
                Self::Atan if k == 1 => inverse,
                Self::Atan => {
                    let sum = number(2 * k - 2) * x * y[k - 1] + number(k - 2) * y[k - 2];
                    -(sum * inverse * over_k())
                }
                // From y' = 1 ± y².
                Self::Tan | Self::Tanh => {
                    let (one, square) = match k {
                        1 => (Interval::ONE, y[0].squared()),
                        _ => (
                            Interval::ZERO,
                            (0..k).fold(Interval::ZERO, |sum, j| sum + y[j] * y[k - 1 - j]),
                        ),
                    };
                    (one + if self == Self::Tan { square } else { -square }) * over_k()
                }
                Self::Sin | Self::Cos => Interval::UNDEFINED,
            };
        }
        y
    }
}
