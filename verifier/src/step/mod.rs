//! Moving a set of states on by one period, which every method but the exact one does with these parts.

mod flow;
mod safe;
mod state;
mod tiles;

pub use flow::{Flow, Stride, series};
pub use safe::SafeBox;
pub use state::{State, Stepper};
pub use tiles::{Tile, TileStore, Tiles, covering};

/// Why a set could not be moved on, or a condition not be shown of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An operation may be undefined, or a value beyond every bound.
    Undefined,
    /// The enclosure is too coarse for the claim.
    Coarse,
}
