//! A number for each of many runs that go side by side.

use std::f64::consts::PI;
use std::ops::Neg;

use super::{Float, Function, Number, Operator, Quick, operators};

/// Enough runs to fill several vector registers, which hides each instruction's latency.
pub const LANES: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes<F>(pub [F; LANES]);

impl<F: Float> Lanes<F> {
    #[inline(always)]
    fn each(value: impl Fn(usize) -> Quick<F>) -> Self {
        let mut lanes = Self::default();
        for lane in 0..LANES {
            lanes.0[lane] = value(lane).0;
        }
        lanes
    }
}

operators!(Lanes<F>, F: Float);

impl<F: Float> Neg for Lanes<F> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::each(|lane| -Quick(self.0[lane]))
    }
}

/// Matches outside the loop over lanes, so that each arm's loop is over one known operation.
macro_rules! unswitched {
    ($value:ident: $type:ident { $($variant:ident)* }, $lane:ident => $body:expr) => {
        match $value {
            $($type::$variant => Self::each(#[inline(always)] |$lane| {
                let $value = $type::$variant;
                $body
            }),)*
        }
    };
}

impl<F: Float> Number for Lanes<F> {
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self([F::narrow(value); LANES])
    }

    #[inline(always)]
    fn pi() -> Self {
        Self::of(PI)
    }

    #[inline(always)]
    fn apply(self, function: Function) -> Self {
        unswitched!(function: Function { Sin Cos Tan Atan Tanh Exp Ln Sqrt Abs Wrap Float32 },
            lane => Quick(self.0[lane]).apply(function))
    }

    #[inline(always)]
    fn combine(self, operator: Operator, other: Self) -> Self {
        unswitched!(operator: Operator { Add Sub Mul Div FloorDiv Min Max Less AtMost And Or },
            lane => Quick(self.0[lane]).combine(operator, Quick(other.0[lane])))
    }

    #[inline(always)]
    fn select(self, then: Self, otherwise: Self) -> Self {
        Self::each(|lane| Quick(self.0[lane]).select(Quick(then.0[lane]), Quick(otherwise.0[lane])))
    }
}
