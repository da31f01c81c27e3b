//! End-to-end tests, in one binary. Those in `conformance` and `tools` are ignored unless asked for.

mod budgets;
mod checkpoints;
mod conformance;
mod experiments;
mod export;
mod faults;
mod formats;
mod fuzz;
mod gymnasium;
mod hazards;
mod imports;
mod limits;
mod manual;
mod pipeline;
mod planar;
mod prism;
mod repair;
mod reports;
mod simulate;
mod spellings;
mod support;
mod sweeps;
mod temporal;
mod tools;
mod torch;
mod verdicts;
