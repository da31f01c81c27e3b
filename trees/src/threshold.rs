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

/// A tuned number is rounded to at most this share of its unit.
const RESOLUTION: f64 = 0.02;

/// `value` with no more decimal places than it takes to place it among numbers of this `spread`.
pub fn short_cut(value: f64, spread: f64) -> f64 {
    // Powers of ten are exact up to here, so that the result is the double nearest to a short decimal.
    const MAX_PLACES: i32 = 22;
    let power = |places: i32| (0..places).fold(1.0, |power, _| power * 10.0);
    let places = (0..MAX_PLACES).find(|&places| RESOLUTION * spread * power(places) >= 1.0);
    let short = places.map(|places| (value * power(places)).round() / power(places) + 0.0);
    short.filter(|short| short.is_finite()).unwrap_or(value)
}

/// The direction whose weights are `standard` in units of each feature's deviation, as short decimals over the features
/// themselves. The one that counts most is 1 or -1. Some weight must not be 0.
pub fn short_weights(standard: &[f64], deviations: &[f64]) -> Vec<f64> {
    let top = (0..standard.len()).max_by(|&a, &b| standard[a].abs().total_cmp(&standard[b].abs()));
    let top = top.unwrap_or(0);
    let weight = |(weight, deviation): (&f64, &f64)| {
        let unit = deviations[top] / deviation;
        short_cut(unit * weight / standard[top].abs(), unit)
    };
    standard.iter().zip(deviations).map(weight).collect()
}
