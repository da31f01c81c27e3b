//! End-to-end tests, in one binary. Those in `conformance` and `tools` are ignored unless asked for.

mod budgets;
mod checkpoints;
mod conformance;
mod experiments;
mod export;
mod formats;
mod gymnasium;
mod imports;
mod manual;
mod pipeline;
mod planar;
mod prism;
mod repair;
mod reports;
mod simulate;
mod support;
mod sweeps;
mod temporal;
mod tools;
mod torch;
mod verdicts;
