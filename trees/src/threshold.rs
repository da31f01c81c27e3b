//! What a threshold means for `f32` observations.

/// The largest `f32` that a split on `threshold` sends to its `le` side.
pub fn largest_f32_at_most(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    if f64::from(nearest) > threshold {
        nearest.next_down()
    } else {
        nearest
    }
}

/// A decimal with few digits that sends `below` to the `le` side and `above` to the `gt` side.
///
/// Both must be finite, with `below < above`. Of the shortest decimals it takes the most central.
pub fn short_threshold(below: f32, above: f32) -> f64 {
    let (below, above) = (f64::from(below), f64::from(above));
    let middle = below.midpoint(above);
    let rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
    std::iter::once(0.0)
        .chain(rounded)
        .find(|&threshold| below < threshold && threshold < above)
        .unwrap_or(middle)
}
