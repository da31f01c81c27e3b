//! Going back through the periods: the images of linear functions under the comparison system, and their sums.

use multiversion::multiversion;

use super::{Comparison, Front};
use crate::arithmetic::{Axes, Ball, Interval, rounding, up};
use crate::problem::Problem;
use crate::{Failure, require};

/// Smaller entries of an image are dropped before they become subnormal. In a region no wider than [`MAX_RADIUS`] that
/// changes a bound by less than [`up`] adds.
const NEGLIGIBLE: f64 = 1e-200;
pub const MAX_RADIUS: f64 = 1e70;

/// Directions go side by side, in blocks of two vector registers.
pub const LANES: usize = 8;
type Lanes = [f64; LANES];

/// The comparison system, with every rounding of its images counted as an input.
pub struct Loop<'l> {
    directions: &'l [f64],
    matrix: &'l [f64],
    /// e, widened by the rounding of a product with M.
    inputs: Vec<Ball>,
    /// For each variable, the error in going from the next state's coordinates to that state, and of a product with D.
    errors: Vec<f64>,
    radii: &'l [f64],
    /// `x - c` at the front's centre, widened by the rounding of a product with the front; and its columns.
    front: (Vec<Ball>, &'l [f64]),
    /// The periods that are gone through, and those after which `always` binds and the claim ends.
    periods: [u64; 3],
}

impl<'l> Loop<'l> {
    pub fn new(
        problem: &Problem,
        front: &'l Front,
        axes: &'l Axes,
        system: &'l Comparison,
        radii: &'l [f64],
        inputs: &[Interval],
    ) -> Result<Self, Failure> {
        let size = radii.len();
        let size_of = |row: &[f64], sizes: &[f64]| {
            up(row
                .iter()
                .zip(sizes)
                .map(|(entry, size)| entry.abs() * size)
                .sum())
        };
        let linear: Vec<f64> = system
            .matrix
            .chunks_exact(size)
            .map(|row| size_of(row, radii))
            .collect();
        let largest: Vec<f64> = linear
            .iter()
            .zip(inputs)
            .map(|(linear, input)| up(linear + input.magnitude()))
            .collect();
        require(
            largest.iter().all(|&coordinate| coordinate <= axes.limit),
            Failure::Coarse,
        )?;
        let error = |i: usize| {
            up(axes.to_state.errors[i] + rounding(size, size_of(axes.to_state.row(i), &largest)))
        };
        let start = |i: usize| {
            let offset = Ball::exact(front.centre[i]) + Ball::exact(-axes.to_axes.origin[i]);
            let row = &front.columns[i * front.order()..][..front.order()];
            offset.widened(rounding(
                size,
                offset.middle.abs() + row.iter().map(|entry| entry.abs()).sum::<f64>(),
            ))
        };
        let (after, end) = (
            problem.monitor.after.saturating_sub(front.period),
            problem.end() - front.period,
        );
        let input = |(&input, &linear): (&Interval, &f64)| {
            Ball::from(input).widened(rounding(size, linear + input.magnitude()))
        };
        Ok(Self {
            directions: &axes.to_state.slopes,
            matrix: &system.matrix,
            inputs: inputs.iter().zip(&linear).map(input).collect(),
            errors: (0..size).map(error).collect(),
            radii,
            front: ((0..size).map(start).collect(), &front.columns),
            periods: [system.periods.max(1), after.min(end), end],
        })
    }
}

/// `rows · matrix`, for rows that lie side by side.
#[inline(always)]
fn times(rows: &[Lanes], matrix: &[f64], product: &mut [Lanes]) {
    let width = product.len();
    for (j, sum) in product.iter_mut().enumerate() {
        let mut lanes = [0.0; LANES];
        for (row, entry) in rows.iter().zip(matrix[j..].iter().step_by(width)) {
            (0..LANES).for_each(|lane| lanes[lane] += row[lane] * entry);
        }
        *sum = lanes;
    }
}

/// Adds `rows · ball` for each row's ball; only the rounding of the middles is left out.
#[inline(always)]
fn add(sum: &mut [Lanes; 2], rows: &[Lanes], ball: impl Fn(usize) -> Ball) {
    let (mut middles, mut radii) = ([0.0; LANES], [0.0; LANES]);
    for (i, row) in rows.iter().enumerate() {
        let Ball { middle, radius } = ball(i);
        for lane in 0..LANES {
            middles[lane] += row[lane] * middle;
            radii[lane] += row[lane].abs() * radius;
        }
    }
    for lane in 0..LANES {
        sum[0][lane] += middles[lane];
        sum[1][lane] = up(sum[1][lane] + radii[lane] + rounding(0, sum[0][lane].abs()));
    }
}

/// For each of up to [`LANES`] linear functions of `x - c`: its range in all periods, where `always` binds, and at the end.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn respond(system: &Loop<'_>, rows: &[f64]) -> Vec<[Interval; 3]> {
    let (size, [periods, after, end]) = (system.radii.len(), system.periods);
    let entry =
        |i: usize| std::array::from_fn(|lane| rows.get(lane * size + i).copied().unwrap_or(0.0));
    let mut images: Vec<Lanes> = (0..size).map(entry).collect();
    let mut product = images.clone();
    let mut columns = vec![[0.0; LANES]; system.front.1.len() / size];
    let mut inputs = [[0.0; LANES]; 2];
    let mut bounds = vec![[Interval::EMPTY; 3]; rows.len() / size];
    for period in 0..=periods.min(end) {
        // After the last period that is gone through, the state so many periods before is somewhere in the region.
        let (mut sum, is_tail) = (inputs, period == periods);
        if is_tail {
            add(&mut sum, &images, |i| Ball::new(0.0, system.radii[i]));
        } else {
            times(&images, system.front.1, &mut columns);
            add(&mut sum, &images, |i| system.front.0[i]);
            add(&mut sum, &columns, |_| Ball::new(0.0, 1.0));
        }
        for (lane, bounds) in bounds.iter_mut().enumerate() {
            let range = Ball::new(sum[0][lane], sum[1][lane]).bounds();
            for (bounds, counts) in bounds
                .iter_mut()
                .zip([true, period >= after, period == end])
            {
                if counts || is_tail {
                    *bounds = bounds.hull(range);
                }
            }
        }
        times(&images, system.directions, &mut product);
        add(&mut inputs, &images, |i| Ball::new(0.0, system.errors[i]));
        add(&mut inputs, &product, |i| system.inputs[i]);
        times(&product, system.matrix, &mut images);
        for entry in images.as_flattened_mut() {
            *entry = if entry.abs() < NEGLIGIBLE {
                0.0
            } else {
                *entry
            };
        }
    }
    bounds
}
