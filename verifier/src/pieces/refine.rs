//! What to do when a piece is too wide, or has failed.

use super::piece::Piece;
use super::plan::{MAX_LEVEL, Plan};
use crate::arithmetic::{Vector, dot};

/// A region this many halvings smaller than its box, on average over the axes, is at the limit of the doubles.
const MIN_SIZE: f64 = -34.0;

/// The largest of these errors, in units of each variable's scale.
fn largest(errors: &[f64], plan: &Plan) -> f64 {
    errors
        .iter()
        .zip(&plan.scales)
        .fold(0.0, |most, (error, scale)| most.max(error / scale))
}

impl Piece {
    pub fn error(&self, plan: &Plan) -> f64 {
        largest(self.state.errors.radii(), plan)
    }

    /// Updates the blame after a period in which the error grew from `before`.
    pub fn assign_blame(&mut self, plan: &Plan, before: f64, degree: usize) {
        let mut squares = Vector::default();
        for slope in self.slopes(&plan.scales) {
            squares
                .iter_mut()
                .zip(slope)
                .for_each(|(square, slope)| *square += slope * slope);
        }
        // A remainder grows with the width to the power of the degree and one.
        let weight = squares.iter().sum::<f64>().sqrt().powi(degree as i32 - 1);
        let growth = (self.error(plan) / before).clamp(0.5, 3.0);
        self.blame
            .iter_mut()
            .zip(squares)
            .for_each(|(blame, square)| *blame = *blame * growth + weight * square);
    }

    /// If the last period added these large `remainders` because the piece is wide: the direction to halve it in.
    pub fn too_wide(&self, plan: &Plan, remainders: &[f64]) -> Option<Vector> {
        (largest(remainders, plan) > plan.max_remainder && !plan.is_linear).then_some(())?;
        let slopes = self.slopes(&plan.scales);
        let widest = slopes
            .iter()
            .max_by(|a, b| dot(*a, *a).total_cmp(&dot(*b, *b)))?;
        (dot(widest, widest).sqrt() > 10.0 * self.error(plan))
            .then(|| self.runs.region.direction(widest))
    }

    pub fn halves(&self, direction: Vector) -> impl Iterator<Item = Self> {
        let half = |region| Self {
            weight: self.weight / 2.0,
            ..self.with(self.runs.with(region))
        };
        self.runs.region.halves(direction).map(half)
    }

    /// The pieces with which to try a failed one again from its starts; none if nothing more can be tried.
    pub fn retries(mut self) -> Vec<Self> {
        let dimension = self.runs.region.polytope.dimension();
        let size = self.runs.region.size();
        self.effort.failures += 1;
        // Each level follows two halvings of every axis.
        let level = self.effort.failures as usize / (2 * dimension + 1);
        if size < MIN_SIZE || level > MAX_LEVEL + 20 * dimension.min(1) {
            return Vec::new();
        }
        // A region that cuts have shrunk by 30% gets a sharper map without a halving.
        let shrunk = (self.effort.size - size) * dimension as f64 > 0.5;
        let guilty =
            (0..dimension).max_by(|&a, &b| self.blame[a].total_cmp(&self.blame[b]).then(b.cmp(&a)));
        // Blame can be mistaken, so every fourth halving is across the widest side of the box.
        let direction = guilty.map(|parameter| match self.effort.failures % 4 {
            0 => self.runs.region.widest_axis(),
            _ => self.runs.region.axis(parameter),
        });
        self.restart(level.min(MAX_LEVEL));
        let mut retries = match direction.filter(|_| !shrunk) {
            Some(direction) => self.halves(direction).collect(),
            None => vec![self],
        };
        retries
            .iter_mut()
            .for_each(|piece| piece.effort.size = piece.runs.region.size());
        retries
    }
}
