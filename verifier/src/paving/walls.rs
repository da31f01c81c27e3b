//! Where the cells of one axis meet. The surveyed runs span from -1/2 to 1/2 along it.

/// Cells keep their width this far from the middle, since a proof's boxes go further than runs do. Beyond that, each is
/// so many times as wide as the one before.
const EVEN_WITHIN: f64 = 1.5;
const GROWTH: f64 = 1.25;

/// So many equal cells from 0 to 1.
pub fn even(cells: f64) -> Vec<f32> {
    (0..=cells as usize)
        .map(|wall| (wall as f64 / cells) as f32)
        .collect()
}

/// So many cells across the runs' extent, and more out to the `limit`.
pub fn graded(cells: f64, limit: f64) -> Vec<f32> {
    let next = |&place: &f64| {
        (place < limit)
            .then(|| place + 1.0 / cells + (GROWTH - 1.0) * (place - EVEN_WITHIN).max(0.0))
    };
    let upper: Vec<f32> = std::iter::successors(Some(0.0), next)
        .map(|wall| wall as f32)
        .collect();
    upper[1..]
        .iter()
        .rev()
        .map(|wall| -wall)
        .chain(upper.iter().copied())
        .collect()
}
