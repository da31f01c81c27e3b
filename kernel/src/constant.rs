//! The value of an expression that reads no input.

use soundwood_envs::{Decimal, Id, Tape};

use crate::arithmetic::{Enclosure, Interval};
use crate::program::{Arithmetic, Program};

/// The simulator's value of the node, with a bound on how far the real one lies from it. `None` if it may be undefined.
pub fn constant(tape: &Tape, id: Id) -> Option<Decimal> {
    let digits = Decimal::shortest(tape.constant(id)?).ok()?;
    let program = Program::<Interval>::lower(tape, &[id], 0, |_| None, Arithmetic::Real);
    let error = program.image(&[])[0] - Interval::decimal(digits);
    error
        .is_bounded()
        .then(|| digits.within(error.magnitude().abs()))
}
