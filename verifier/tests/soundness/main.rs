//! The verifier against closed forms, and against runs that it had no part in.

mod case;
mod expect;
mod generate;
mod known;
mod many;
mod random;
mod reference;
