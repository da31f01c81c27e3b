//! What to do when a piece is too wide, or has failed.

use std::sync::Arc;

use super::piece::{Piece, Snapshot};
use super::plan::{MAX_LEVEL, Plan};
use crate::arithmetic::{Vector, dot};

/// A region this many halvings smaller than its box, on average over the axes, is at the limit of the doubles.
const MIN_SIZE: f64 = -34.0;

/// A smaller error is not worth a snapshot: a piece that has no more can go back to time 0 about as well.
const SMALLEST_KEPT: f64 = 1e-11;

/// A period's error that is under this share of the error so far is not worth a halving.
const NOTICEABLE: f64 = 0.05;

/// A snapshot serves if its error would have grown to under this share of a failed piece's.
const SHARP: f64 = 0.003;

/// How a piece stands before a period.
pub struct Standing {
    error: f64,
    width: f64,
}

impl Piece {
    pub fn error(&self, plan: &Plan) -> f64 {
        plan.largest(self.state.errors.radii())
    }

    /// For each parameter, the square of the width that it gives the state.
    fn squares(&self, plan: &Plan) -> Vector {
        let mut squares = Vector::default();
        for (variable, scale) in plan.scales.iter().enumerate().take(self.state.hull.len()) {
            let slope = &self.state.polynomial(variable)[1..=self.runs.region.polytope.dimension()];
            squares
                .iter_mut()
                .zip(slope)
                .for_each(|(square, slope)| *square += slope * slope / (scale * scale));
        }
        squares
    }

    pub fn standing(&self, plan: &Plan) -> Standing {
        Standing {
            error: self.error(plan),
            width: self.squares(plan).iter().sum::<f64>().sqrt(),
        }
    }

    /// After a period: updates the blame and the stretch, and takes a snapshot each time the error has grown tenfold.
    pub fn review(&mut self, plan: &Plan, before: &Standing, degree: usize) {
        let (squares, error) = (self.squares(plan), self.error(plan));
        let width = squares.iter().sum::<f64>().sqrt();
        // A remainder grows with the width to the power of the degree and one.
        let (weight, growth) = (
            width.powi(degree as i32 - 1),
            (error / before.error).clamp(0.5, 3.0),
        );
        self.blame
            .iter_mut()
            .zip(squares)
            .for_each(|(blame, square)| *blame = *blame * growth + weight * square);
        if width > 0.0 && before.width > 0.0 {
            self.stretch += (width / before.width).ln();
        }
        if error
            > 10.0
                * self
                    .snapshot
                    .as_ref()
                    .map_or(SMALLEST_KEPT, |snapshot| snapshot.error)
        {
            self.snapshot = Some(Arc::new(Snapshot {
                piece: self.clone(),
                error,
            }));
        }
    }

    /// If the last period `added` a large error because the piece is wide: the direction to halve it in.
    pub fn too_wide(&self, plan: &Plan, added: f64) -> Option<Vector> {
        (added > plan.max_remainder.max(NOTICEABLE * self.error(plan)) && !plan.is_linear)
            .then_some(())?;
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

    /// The pieces with which to try a failed one again; none if nothing more can be tried.
    pub fn retries(mut self, plan: &Plan) -> Vec<Self> {
        let dimension = self.runs.region.polytope.dimension();
        let size = self.runs.region.size();
        self.effort.failures += 1;
        // Each level follows two halvings of every axis.
        let level = self.effort.failures as usize / (2 * dimension + 1);
        if size < MIN_SIZE || level > MAX_LEVEL + 20 * dimension.min(1) {
            return Vec::new();
        }
        let guilty =
            (0..dimension).max_by(|&a, &b| self.blame[a].total_cmp(&self.blame[b]).then(b.cmp(&a)));
        // Blame can be mistaken, so every fourth halving is across the widest side of the box.
        let direction = guilty.map(|parameter| {
            match !self.effort.failures.is_multiple_of(4) && self.blame[parameter] > 0.0 {
                true => self.runs.region.axis(parameter),
                false => self.runs.region.widest_axis(),
            }
        });

        // Back to the latest snapshot whose own error would by now be a small part of the piece's.
        let (error, level) = (self.error(plan).min(plan.max_error), level.min(MAX_LEVEL));
        let snapshots = std::iter::successors(self.snapshot.clone(), |snapshot| {
            snapshot.piece.snapshot.clone()
        });
        let is_sharp = |old: &Arc<Snapshot>| {
            old.error * (self.stretch - old.piece.stretch).exp().max(1.0) < SHARP * error
        };
        let snapshot = snapshots
            .filter(|_| level == self.effort.level)
            .find(is_sharp);
        let whole = Self::new(self.runs.start, dimension, self.bounds.len(), self.weight);
        self.go_back(snapshot.as_ref().map_or(&whole, |snapshot| &snapshot.piece));
        (self.snapshot, self.effort.level) = (snapshot, level);
        // An error that outlasts the highest precision may not be one that halving mends.
        if level == MAX_LEVEL {
            self.effort.allowance = (1.5 * self.effort.allowance).max(1e-3);
        }

        // A region that cuts have shrunk by 30% gets a sharper map without a halving.
        let has_shrunk = (self.effort.size - size) * dimension as f64 > 0.5;
        let mut retries = match direction.filter(|_| !has_shrunk) {
            Some(direction) => self.halves(direction).collect(),
            None => vec![self],
        };
        retries
            .iter_mut()
            .for_each(|piece| piece.effort.size = piece.runs.region.size());
        retries
    }
}
