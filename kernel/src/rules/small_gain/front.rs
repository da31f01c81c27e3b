//! The zonotope from which a comparison system bounds the runs.

use crate::Tag;
use crate::arithmetic::{Ball, Interval, dot};
use crate::problem::Problem;

/// Where some runs are at the control instant of `period`: at the centre plus each column times a number in [-1, 1].
pub struct Front {
    pub(super) problem: Tag,
    pub(super) period: u64,
    pub(super) centre: Vec<f64>,
    /// A row for each variable.
    pub(super) columns: Vec<f64>,
    /// Whether they are all runs, at time 0.
    pub(super) is_whole: bool,
}

impl Front {
    pub fn starts(problem: &Problem) -> Self {
        let sides = Vec::from_iter(
            (0..problem.carried).map(|variable| Ball::from(problem.start_range(variable))),
        );
        let column = |at: usize| {
            (0..sides.len())
                .map(|i| f64::from(i == at) * sides[at].radius)
                .collect()
        };
        let centre = sides.iter().map(|side| side.middle).collect();
        Self {
            is_whole: true,
            ..Self::of_zonotope(problem, 0, centre, (0..sides.len()).map(column))
        }
    }

    /// The centre and each column have an entry for each carried variable.
    pub fn of_zonotope(
        problem: &Problem,
        period: u64,
        centre: Vec<f64>,
        columns: impl Iterator<Item = Vec<f64>>,
    ) -> Self {
        let columns =
            Vec::from_iter(columns.filter(|column| column.iter().any(|&entry| entry != 0.0)));
        let row = |variable: usize| columns.iter().map(move |column| column[variable]);
        Self {
            problem: problem.tag,
            period,
            columns: (0..problem.carried).flat_map(row).collect(),
            centre: centre[..problem.carried].to_vec(),
            is_whole: false,
        }
    }

    pub fn period(&self) -> u64 {
        self.period
    }

    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// How many columns it has.
    pub fn order(&self) -> usize {
        self.columns.len() / self.centre.len()
    }

    /// Contains a linear function of `x - origin`, but for rounding.
    pub fn range(&self, slopes: &[f64], origin: &[f64]) -> Interval {
        let column = |at: usize| {
            (slopes
                .iter()
                .zip(self.columns[at..].iter().step_by(self.order())))
            .map(|(a, b)| a * b)
            .sum::<f64>()
        };
        let middle = dot(slopes, &self.centre) - dot(slopes, origin);
        Ball::new(middle, (0..self.order()).map(|at| column(at).abs()).sum()).bounds()
    }
}
