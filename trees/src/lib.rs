//! The decision trees of soundwood: deciding, simplifying, printing, loading and saving.

mod dtcontrol;
mod export;
mod json;
mod lanes;
mod laws;
mod names;
mod onnx;
mod print;
mod simplify;
mod threshold;
mod tree;

pub use export::{Language, latex_text};
pub use lanes::LaneTree;
pub use names::{Conventions, Match, Numbered, Rule, positions};
pub use soundwood_envs::Sum;
pub use threshold::{largest_f32_at_most, short_cut, short_threshold, short_weights};
pub use tree::{MAX_DEPTH, MAX_NODES, Node, Tree, TreeError};
