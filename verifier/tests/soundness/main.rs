//! The verifier against closed forms, and against runs that it had no part in.

mod case;
mod claims;
mod comparisons;
mod controls;
mod detours;
mod expect;
mod forged;
mod generate;
mod known;
mod many;
mod misuse;
mod random;
mod reference;
mod switches;
