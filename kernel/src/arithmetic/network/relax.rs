//! Each activation on one neuron's range, as a line or a parabola and an error.

use soundwood_envs::{Function, Number};

use super::{ACTIVATION_ERROR, DOUBLE, FLUSHED};
use crate::arithmetic::Interval;

/// Up to this distance from the centre, tanh's series gives as good a line as its chord does; and up to the second it may
/// give a parabola.
const NEAR: f64 = 0.1;
const FAR: f64 = 0.8;

/// A parabola is worth its terms if it leaves under this share of a line's error.
const WORTH: f64 = 0.6;

/// A neuron lies in `range`. It is its `centre`, plus a part q whose square can be kept, plus at most `rest`.
#[derive(Clone, Copy)]
pub struct Neuron {
    pub range: Interval,
    pub centre: f64,
    pub rest: Option<f64>,
}

/// A function of a neuron x is within `error` of `slope · x + offset + bend · q²`, and lies in `image`. No slope is negative.
pub struct Fit {
    pub slope: f64,
    pub offset: f64,
    pub bend: f64,
    pub error: f64,
    pub image: Interval,
}

/// The line of this slope through the middle of what is left, which is between `least` and `most` but for rounding.
fn between(slope: f64, [least, most]: [f64; 2], rounding: f64, image: Interval) -> Fit {
    Fit {
        slope,
        bend: 0.0,
        offset: 0.5 * (least + most),
        error: 0.5 * (most - least) + rounding + FLUSHED,
        image,
    }
}

/// The same number, but for an error.
pub fn blurred(range: Interval, error: f64) -> Fit {
    let error = error + FLUSHED;
    Fit {
        slope: 1.0,
        bend: 0.0,
        offset: 0.0,
        error,
        image: range + Interval::around_zero(error),
    }
}

/// What the chord leaves of a piecewise linear function is extreme at an end or at a corner.
pub fn clip(range: Interval, bounds: Interval) -> Fit {
    let value = |x: f64| x.clamp(bounds.lo, bounds.hi);
    let image = Interval::new(value(range.lo), value(range.hi));
    if image.lo == image.hi {
        return Fit {
            slope: 0.0,
            bend: 0.0,
            offset: image.lo,
            error: 0.0,
            image,
        };
    }
    let slope = ((image.hi - image.lo) / (range.hi - range.lo)).clamp(0.0, 1.0);
    let rests = [range.lo, range.hi, image.lo, image.hi].map(|x| value(x) - slope * x);
    let ends = [f64::min, f64::max].map(|pick| rests.into_iter().fold(rests[0], pick));
    between(slope, ends, 8.0 * DOUBLE * range.magnitude(), image)
}

/// A line with the slope of the chord.
fn chord(range: Interval, [scale, shift]: [f64; 2], unit: f64) -> Fit {
    let point = |x: f64| (x, x.apply(Function::Tanh));
    let (low, high) = (point(scale * range.lo), point(scale * range.hi));
    let slope = match high.0 - low.0 {
        width if width > 1e-6 => ((high.1 - low.1) / width).clamp(0.0, 1.0),
        _ => 1.0 - low.1 * low.1,
    };
    // Roughly where tanh has that slope. Any other place would do, and be looser.
    let root = (1.0 - slope).sqrt();
    let peak = 0.5 * ((1.0 + root) / (1.0 - root)).apply(Function::Ln);
    // What the line leaves of tanh is convex below 0, and above it lies under each of its tangents.
    let most = |low: (f64, f64), high: (f64, f64)| {
        let rest = |(x, y): (f64, f64)| y - slope * x;
        if high.0 <= 0.0 {
            return rest(low).max(rest(high));
        }
        let first = low.0.max(0.0);
        let touch = point(peak.clamp(first, high.0));
        let rise = 1.0 - touch.1 * touch.1 - slope;
        rest(low).max(rest(touch) + f64::max(rise * (high.0 - touch.0), rise * (first - touch.0)))
    };
    let ends = [-most((-high.0, -high.1), (-low.0, -low.1)), most(low, high)];
    let error = ACTIVATION_ERROR * unit + 4.0 * DOUBLE;
    let value = |y: f64| scale * y + shift;
    let image = Interval::new(value(low.1), value(high.1)) + Interval::around_zero(error);
    between(
        scale * scale * slope,
        ends.map(value),
        error + 32.0 * DOUBLE * (1.0 + range.magnitude()),
        image,
    )
}

/// For `scale · tanh(scale · x) + shift`, where the scale is 1 or 1/2.
pub fn sigmoidal(
    Neuron {
        range,
        centre,
        rest,
    }: Neuron,
    [scale, shift]: [f64; 2],
    unit: f64,
) -> Fit {
    let distance = (range - Interval::point(centre)).magnitude();
    let reach = scale * distance;
    if reach > if rest.is_some() { FAR } else { NEAR } {
        return chord(range, [scale, shift], unit);
    }
    let y = (scale * centre).apply(Function::Tanh);
    let first = 1.0 - y * y;
    let third = first * (y * y - 1.0 / 3.0);
    // The fourth derivative is 8 y (1 - y²) (2 - 3 y²), and 1 - y² grows by at most e² for each unit.
    let fourth = f64::min(
        4.1,
        8.0 * (first + 16.0 * DOUBLE) / ((1.0 - reach) * (1.0 - reach)),
    );
    let cube = reach * reach * reach;
    // On [-1, 1], x³ is within 1/4 of 3 x / 4.
    let slope = scale * scale * (first + 0.75 * third * reach * reach).max(0.0);
    let bend = -scale * scale * scale * y * first;
    let error = scale * cube * (0.25 * third.abs() + fourth * reach / 24.0)
        + ACTIVATION_ERROR * unit
        + 128.0 * DOUBLE * (1.0 + range.magnitude());
    let value = scale * y + shift;
    // For when the square of the distance from the centre is within `spread` of `middle` more than what is kept of it.
    let fit = |kept: f64, middle: f64, spread: f64| Fit {
        slope,
        offset: value - slope * centre + bend * middle,
        bend: kept,
        error: error + bend.abs() * spread,
        image: Interval::point(value)
            + Interval::around_zero((slope + bend.abs() * distance) * distance + error),
    };
    let half = 0.5 * distance * distance;
    let line = match reach <= NEAR {
        true => fit(0.0, half, half),
        false => chord(range, [scale, shift], unit),
    };
    // With d = q + r, the square d² is q² + 2 d r - r².
    let parabola = rest.map(|rest| {
        fit(
            bend,
            -0.5 * rest * rest,
            (2.0 * distance + 0.5 * rest) * rest,
        )
    });
    match parabola.filter(|parabola| parabola.error < WORTH * line.error) {
        Some(parabola) => Fit {
            image: line.image,
            ..parabola
        },
        None => line,
    }
}
