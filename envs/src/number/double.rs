//! Doubles: the reference simulator, the same on every machine.

use std::f64::consts::{PI, TAU};

use super::{Float, Function, Number, Operator};

/// Past this many turns an angle is not wrapped but undefined, since the loop might never end.
const MAX_TURNS: f64 = 1e6;

impl Number for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn pi() -> Self {
        PI
    }

    #[inline(always)]
    fn apply(self, function: Function) -> Self {
        match function {
            Function::Sin => pxfm::f_sin(self),
            Function::Cos => pxfm::f_cos(self),
            Function::Tan => pxfm::f_tan(self),
            Function::Atan => pxfm::f_atan(self),
            Function::Tanh => pxfm::f_tanh(self),
            Function::Exp => pxfm::f_exp(self),
            Function::Ln => pxfm::f_log(self),
            Function::Sqrt => self.sqrt(),
            Function::Abs => f64::abs(self),
            Function::Wrap => wrap(self),
            Function::Float32 => f64::from(self as f32),
        }
    }

    #[inline(always)]
    fn combine(self, operator: Operator, other: Self) -> Self {
        Float::operate(self, operator, other)
    }

    #[inline(always)]
    fn select(self, then: Self, otherwise: Self) -> Self {
        if self != 0.0 { then } else { otherwise }
    }

    #[inline(always)]
    fn sin_cos(self) -> (Self, Self) {
        pxfm::f_sincos(self)
    }
}

fn wrap(mut angle: f64) -> f64 {
    if angle.abs() > MAX_TURNS * TAU {
        return f64::NAN;
    }
    while angle > PI {
        angle -= TAU;
    }
    while angle < -PI {
        angle += TAU;
    }
    angle
}
