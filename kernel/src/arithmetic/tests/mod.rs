//! Every operation against an independent oracle: exact rationals, or dashu's own functions at 300 bits.

mod maps;
mod numbers;
mod sets;

use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use dashu_ratio::RBig;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

const FUNCTIONS: [Smooth; 9] = [
    Smooth::Recip,
    Smooth::Sin,
    Smooth::Cos,
    Smooth::Tan,
    Smooth::Atan,
    Smooth::Tanh,
    Smooth::Exp,
    Smooth::Ln,
    Smooth::Sqrt,
];

fn exact(x: f64) -> RBig {
    RBig::try_from(x).unwrap()
}

/// The function at a number whose denominator is a power of two.
fn oracle(function: Smooth, x: &RBig) -> RBig {
    let float = |whole: dashu_int::IBig| FBig::<HalfEven>::from(whole).with_precision(300).value();
    let y = float(x.numerator().clone()) / float(x.denominator().clone().into());
    let y = match function {
        Smooth::Recip => return RBig::ONE / x,
        Smooth::Sin => y.sin(),
        Smooth::Cos => y.cos(),
        Smooth::Tan => y.tan(),
        Smooth::Atan => y.atan(),
        Smooth::Tanh => y.tanh(),
        Smooth::Exp => y.exp(),
        Smooth::Ln => y.ln(),
        Smooth::Sqrt => y.sqrt(),
    };
    let (significand, exponent) = y.into_repr().into_parts();
    let scale = RBig::from(dashu_int::UBig::ONE << exponent.unsigned_abs());
    if exponent < 0 {
        RBig::from(significand) / scale
    } else {
        RBig::from(significand) * scale
    }
}

fn holds(range: Interval, value: &RBig) -> bool {
    exact(range.lo) <= *value && *value <= exact(range.hi)
}

/// A number of either sign whose magnitude is within `orders` powers of two from 1; now and then a short one.
fn number(random: &mut Pcg64Mcg, orders: i32) -> f64 {
    let significand = match random.random_range(0..4) {
        0 => f64::from(random.random_range(-8..=8)) / 4.0,
        _ => random.random_range(-2.0..2.0),
    };
    significand * 2f64.powi(random.random_range(-orders..=orders))
}

/// An interval, and its ends and a number inside.
fn interval(random: &mut Pcg64Mcg, orders: i32) -> (Interval, [f64; 3]) {
    let lo = number(random, orders);
    let hi = lo + number(random, orders).abs() * [0.0, 1e-9, 0.1, 1.0][random.random_range(0..4)];
    (
        Interval::new(lo, hi),
        [lo, hi, (lo + (hi - lo) * random.random::<f64>()).min(hi)],
    )
}
