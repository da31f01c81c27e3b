//! The verifier against closed forms, and against runs that it had no part in.

mod case;
mod known;
mod random;
mod reference;
