//! The coordinates of the grid, which decide whether a proof closes.
//!
//! In the controller-canonical form of the linearised dynamics, switching the action moves only the last coordinate,
//! so chattering does not smear a cell across the others.

use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Interval, dot, matrix};

use crate::Meter;
use crate::local::{Local, extremes};
use crate::refute::Survey;

/// The canonical coordinates of `x += change x + input u`, as rows of length 1, and their inverse. `None` if the input
/// barely reaches some direction.
pub fn canonical_form(change: &[Vec<f64>], input: Vec<f64>) -> Option<[Vec<f64>; 2]> {
    let size = input.len();
    let unit = |vector: Vec<f64>| -> Vec<f64> {
        let length = dot(&vector, &vector).sqrt();
        vector.iter().map(|entry| entry / length).collect()
    };
    let reached = std::iter::successors(Some(unit(input)), |vector| {
        Some(unit(change.iter().map(|row| dot(row, vector)).collect()))
    });
    let inverse = matrix::inverse(&reached.take(size).flatten().collect::<Vec<_>>(), size)?;
    // The output that the input takes longest to reach, and its differences.
    let flat = unit((0..size).map(|i| inverse[i * size + size - 1]).collect());
    let differences = std::iter::successors(Some(flat), |row| {
        Some(unit(
            (0..size)
                .map(|j| (0..size).map(|i| row[i] * change[i][j]).sum())
                .collect(),
        ))
    });
    let rows: Vec<f64> = differences.take(size).flatten().collect();
    let edges = matrix::inverse(&rows, size)?;
    // Nearly parallel axes make needles of the cells.
    let is_below = |matrix: &[f64], limit: f64| matrix.iter().all(|entry| entry.abs() < limit);
    (size > 1 && is_below(&inverse, 1e6) && is_below(&edges, 100.0)).then_some([rows, edges])
}

/// A row for each coordinate, if the dynamics near where the runs end up are controllable.
pub fn canonical(problem: &Problem, survey: &Survey, meter: &Meter) -> Option<Vec<f64>> {
    let (all, local) = (problem.carried, Local::new(problem, survey, meter)?);
    let [first, last] = extremes(problem);
    let (first, last) = (local.dynamics(first)?, local.dynamics(last)?);

    // The variables that move, in units of their scales.
    let moving: Vec<usize> = (0..all)
        .filter(|&variable| !problem.is_frozen(variable))
        .collect();
    let (size, scales) = (moving.len(), &survey.scales);
    let change = |i: usize, j: usize| {
        0.5 * (first.slopes[i * all + j] + last.slopes[i * all + j]) - f64::from(i == j)
    };
    let change: Vec<Vec<f64>> = moving
        .iter()
        .map(|&i| {
            moving
                .iter()
                .map(|&j| change(i, j) * scales[j] / scales[i])
                .collect()
        })
        .collect();
    let input = moving
        .iter()
        .map(|&i| (last.values[i] - first.values[i]) / scales[i]);
    let [rows, _] = canonical_form(&change, input.collect())?;

    let mut axes = matrix::identity(all);
    for (row, &i) in rows.chunks_exact(size).zip(&moving) {
        row.iter()
            .zip(&moving)
            .for_each(|(entry, &j)| axes[i * all + j] = entry / scales[j]);
    }
    Some(axes)
}

/// The range of the surveyed runs along each of these axes.
pub fn extents(axes: &[f64], problem: &Problem, survey: &Survey) -> Vec<Interval> {
    let extent = |axis: &[f64]| {
        let along = survey
            .runs
            .iter()
            .flatten()
            .map(|sample| Interval::point(dot(axis, sample)));
        let of_box = |start: &Vec<Interval>| {
            axis.iter()
                .zip(start)
                .fold(Interval::ZERO, |sum, (&a, &x)| sum + Interval::point(a) * x)
        };
        along
            .chain(problem.starts.iter().map(of_box))
            .fold(Interval::EMPTY, Interval::hull)
    };
    axes.chunks_exact(problem.carried).map(extent).collect()
}
