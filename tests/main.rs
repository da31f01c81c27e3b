//! End-to-end tests, in one binary.

mod conformance;
mod gymnasium;
