//! Functions that are written in the tape's own operations, so that proofs need no further rule for them.

use crate::{Function, Number, Operator};

pub fn sinh<N: Number>(x: N) -> N {
    (x.apply(Function::Exp) - (-x).apply(Function::Exp)) / N::of(2.0)
}

pub fn cosh<N: Number>(x: N) -> N {
    (x.apply(Function::Exp) + (-x).apply(Function::Exp)) / N::of(2.0)
}

/// By the tangent of half the angle, which is defined at -1 and 1 too.
pub fn asin<N: Number>(x: N) -> N {
    let one = N::of(1.0);
    let cosine = (one - x.square()).apply(Function::Sqrt);
    N::of(2.0) * (x / (one + cosine)).apply(Function::Atan)
}

pub fn acos<N: Number>(x: N) -> N {
    N::pi() / N::of(2.0) - asin(x)
}

/// By the tangent of half the angle from the nearer half of the x-axis. Both branches are smooth across the y-axis.
pub fn atan2<N: Number>(y: N, x: N) -> N {
    let zero = N::of(0.0);
    let divisor = (x.square() + y.square()).apply(Function::Sqrt) + x.abs();
    let angle = N::of(2.0) * (y / divisor).apply(Function::Atan);
    let angle = zero.less(divisor).select(angle, zero);
    let half_turn = zero.at_most(y).select(N::pi(), -N::pi());
    zero.at_most(x).select(angle, half_turn - angle)
}

/// It has the divisor's sign, as in Python. The clip changes no real value, and keeps enclosures within the range.
pub fn modulo<N: Number>(x: N, divisor: N) -> N {
    let end = |operator| divisor.combine(operator, N::of(0.0));
    let rest = x - divisor * x.combine(Operator::FloorDiv, divisor);
    rest.clip(end(Operator::Min), end(Operator::Max))
}
