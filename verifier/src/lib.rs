//! The proofs of soundwood.
