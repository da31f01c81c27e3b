//! The decision trees of soundwood.
