//! Arithmetic whose results contain the truth. Every rounding argument of the kernel's numbers is in this folder.
//!
//! It needs IEEE 754 doubles that round to nearest, and no change of rounding mode.

mod affine;
mod ball;
mod basis;
mod elementary;
mod generators;
mod interval;
mod map;
pub mod matrix;
mod models;
pub(crate) mod network;
mod polytope;
mod precise;
mod round;
#[cfg(test)]
mod tests;

use soundwood_envs::Decimal;

pub(crate) use affine::{Affine, Linear};
pub use ball::Ball;
pub use basis::{Basis, MAX_DEGREE, Terms};
pub use elementary::Smooth;
pub(crate) use generators::Generators;
pub use interval::Interval;
pub use map::{Axes, Map};
pub(crate) use models::{Convolution, Models};
pub(crate) use polytope::Cut;
pub use polytope::{MAX_DIMENSION, Polytope, Vector};
pub(crate) use precise::Precise;
pub use round::{dot, rounding, up};

/// A set of real numbers. Each operation's result contains its value on every choice of operands, or is undefined.
pub trait Enclosure: Clone + Send + Sync {
    /// A result of 2 to this power is an overflow, and so undefined.
    const MAX_EXPONENT: i32;

    fn containing(range: Interval) -> Self;
    fn decimal(value: Decimal) -> Self;
    fn pi() -> Self;
    fn bounds(&self) -> Interval;
    fn plus(&self, other: &Self) -> Self;
    fn negated(&self) -> Self;
    fn times(&self, other: &Self) -> Self;
    fn squared(&self) -> Self;
    fn apply(&self, function: Smooth) -> Self;

    fn exactly(value: f64) -> Self {
        Self::containing(Interval::point(value))
    }
}
