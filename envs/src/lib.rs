//! The worlds of soundwood: environments, expressions and systems.

mod builtin;
mod closed_loop;
mod decimal;
pub mod describe;
mod env;
pub mod expr;
mod gym;
mod law;
mod monitor;
mod network;
mod number;
mod property;
mod simulator;
mod source;
mod starts;
mod substeps;
mod sum;
mod system;
mod tape;

pub use builtin::{Builtin, Native, Task};
pub use closed_loop::{ClosedLoop, Detail, Failure, Pattern, Robustness, Scenario, Watch};
pub use decimal::{Decimal, DecimalError, Range};
pub use env::{Action, Env, EnvError, Policy, ResetOptions, Spec, Step, World};
pub use gym::{Random, SystemEnv, VectorEnv};
pub use law::{Affine, Control, Law};
pub use monitor::{Clause, Conditions, Moment, Monitor, Outlook};
pub use network::{Activation, Layer, MAX_NEURONS, MAX_WIDTH, Network, Precision, add_rows};
pub use number::{Float, Function, LANES, Lanes, Number, Operator, runge_kutta};
pub use property::{Condition, Horizon, Property, Time};
pub use simulator::{Probe, Simulated, Simulator};
pub use source::{Lines, Located, SourceError, Span, Text, on_line, plain_words, unknown_name};
pub use starts::Starts;
pub use substeps::MAX_SUBSTEPS;
pub use sum::Sum;
pub use system::{Reset, Substeps, System};
pub use tape::{Id, Input, Kernel, Layout, Op, Symbol, Tape};
