//! Markov decision processes and chains in the PRISM language (Kwiatkowska, Norman and Parker).
//!
//! Text is parsed (`grammar`, `parse`) and compiled once (`declare`, `scope`, `typed`, `compile`) to a [`Program`]. A [`Stepper`] says what
//! can happen in one state, and serves both the simulator ([`PrismWorld`]) and the checker. All arithmetic on the
//! model's numbers is exact, or `enclose`d. A [`Query`] comes from the `reader`, alone or out of a [`PropertyFile`].

mod compile;
mod declare;
mod enclose;
mod expr;
mod grammar;
mod parse;
mod program;
mod properties;
mod query;
mod reader;
mod scope;
mod step;
#[cfg(test)]
mod tests;
mod typed;
mod world;

pub use expr::Expr;
pub use program::{Program, Rewards, Variable};
pub use properties::{Listed, PropertyFile};
pub use query::{Comparison, Extreme, Filter, Measure, Query, Steps, Threshold};
pub use step::{LEAST_PROBABILITY, Stepper};
pub use world::{Episodes, PrismEnv, PrismWorld};
