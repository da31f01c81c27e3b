//! The starts that a piece stands for, and the frame in which its Taylor models see them.

use crate::arithmetic::{
    Ball, Cut, Interval, MAX_DIMENSION, Models, Polytope, Vector, dot, matrix, rounding, up,
};
use crate::program::Side;

/// The parameters of the models are `η = rows · (ξ - centre)`, where ξ is the start's place in its box.
/// For every start of the piece, η lies in the cube.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub(super) rows: [Vector; MAX_DIMENSION],
    centre: Vector,
    is_whole: bool,
}

impl Frame {
    pub fn new(rows: [Vector; MAX_DIMENSION], centre: Vector) -> Self {
        Self {
            rows,
            centre,
            is_whole: false,
        }
    }

    /// The frame in which η is ξ.
    pub fn whole() -> Self {
        Self {
            rows: std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j))),
            centre: Vector::default(),
            is_whole: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Region {
    /// Always in the coordinates of the whole box, so that refitting the frame adds no error to it.
    pub polytope: Polytope,
    pub(super) frame: Frame,
    /// How often it has been cut.
    pub(super) cuts: usize,
    /// The normal of the last cut since the frame was fitted.
    pub last_cut: Option<Vector>,
    /// Whether the frame is likely to be far too large.
    pub halved: bool,
}

/// A quantity that is `direction · ξ` plus something in `rest`.
pub struct Quantity {
    pub direction: Vector,
    pub rest: Interval,
}

impl Region {
    pub fn whole(dimension: usize) -> Self {
        Self {
            polytope: Polytope::cube(dimension),
            frame: Frame::whole(),
            cuts: 0,
            last_cut: None,
            halved: false,
        }
    }

    pub fn dimension(&self) -> usize {
        self.polytope.dimension()
    }

    /// Takes the frame of a region that has all of this one's starts. It is then due for a refit.
    pub(super) fn take_frame(&mut self, frame: Frame) {
        (self.frame, self.last_cut, self.halved) = (frame, None, self.dimension() > 0);
    }

    /// The direction in ξ of a slope in η.
    pub fn direction(&self, slope: &Vector) -> Vector {
        self.quantity(&slope[..self.dimension()], Ball::default())
            .direction
    }

    /// `slope · η + rest` in terms of ξ.
    #[inline]
    pub fn quantity(&self, slope: &[f64], rest: Ball) -> Quantity {
        let (mut direction, mut size) = (Vector::default(), 0.0);
        if self.frame.is_whole {
            direction
                .iter_mut()
                .zip(slope)
                .for_each(|(entry, slope)| *entry = *slope);
            return Quantity {
                direction,
                rest: rest.bounds(),
            };
        }
        for (slope, row) in slope.iter().zip(&self.frame.rows) {
            for axis in 0..self.dimension() {
                direction[axis] += slope * row[axis];
                size += (slope * row[axis]).abs();
            }
        }
        let shift = Ball::new(-dot(&direction[..slope.len()], &self.frame.centre), 0.0);
        let reach = 1.0
            + self.frame.centre[..slope.len()]
                .iter()
                .fold(0.0, |most: f64, x| most.max(x.abs()));
        let rest = (rest + shift).widened(rounding(2 * slope.len(), size * reach));
        Quantity {
            direction,
            rest: rest.bounds(),
        }
    }

    /// The quantity that a row encloses, in terms of ξ.
    #[inline]
    pub fn of_row(&self, models: &Models, row: usize) -> Quantity {
        match self.dimension() {
            // The models' parameters, if they have any, are then not this region's.
            0 => self.quantity(&[], models.ball(row)),
            _ => self.quantity(models.slope(row), models.curve(row)),
        }
    }

    /// The loops unroll where the dimension is known.
    fn heights(&self, direction: &[f64]) -> Interval {
        match *direction {
            _ if direction.iter().all(|&entry| entry == 0.0) => Interval::ZERO,
            [x] => self.polytope.range(&[x]),
            [x, y] => self.polytope.range(&[x, y]),
            _ => self.polytope.range(direction),
        }
    }

    #[inline]
    pub fn spread(&self, direction: &Vector) -> Interval {
        self.heights(&direction[..self.dimension()])
    }

    /// Contains the quantity for every start of the piece.
    #[inline]
    pub fn range(&self, quantity: &Quantity) -> Interval {
        self.spread(&quantity.direction) + quantity.rest
    }

    /// Contains the quantity that a row encloses, for every start of the piece.
    #[inline]
    pub fn range_of_row(&self, models: &Models, row: usize) -> Interval {
        match self.frame.is_whole {
            true => self.heights(models.slope(row)) + models.curve(row).bounds(),
            false => self.range(&self.of_row(models, row)),
        }
    }

    /// Contains every start of the piece for which the quantity is on that side of `level`; `None` if there is none.
    pub fn side(&self, quantity: &Quantity, level: Interval, side: Side) -> Option<Self> {
        let limit = level - quantity.rest;
        let (normal, offset) = match side {
            Side::Low => (quantity.direction, limit.hi),
            Side::High => (quantity.direction.map(|entry| -entry), -limit.lo),
        };
        let mut polytope = Polytope::default();
        match self
            .polytope
            .cut(&normal[..self.dimension()], offset, &mut polytope)
        {
            Cut::Empty => None,
            Cut::Whole => Some(self.clone()),
            Cut::Part(_) => Some(Self {
                polytope,
                frame: self.frame,
                cuts: self.cuts + 1,
                last_cut: Some(normal),
                halved: false,
            }),
        }
    }

    /// The two halves across `direction`.
    pub fn halves(&self, direction: Vector) -> impl Iterator<Item = Self> {
        let middle = Interval::point(self.spread(&direction).middle());
        let quantity = Quantity {
            direction,
            rest: Interval::ZERO,
        };
        [Side::Low, Side::High]
            .into_iter()
            .filter_map(move |side| self.side(&quantity, middle, side))
            .map(|half| Self {
                halved: true,
                ..half
            })
    }

    /// The direction in which a parameter grows.
    pub fn axis(&self, parameter: usize) -> Vector {
        self.frame.rows[parameter]
    }

    /// Changes to a frame, if it holds the region; roughly, `ξ = centre + axes · η`. Returns the old parameters as
    /// functions of the new: a slope and a ball for each.
    pub(super) fn refit(
        &mut self,
        fitted: Option<(Frame, Vec<f64>)>,
    ) -> Option<Vec<(Vector, Ball)>> {
        let dimension = self.dimension();
        (self.last_cut, self.halved) = (None, false);
        let (frame, axes) = fitted
            .filter(|(frame, axes)| axes.len() == dimension * dimension && self.holds(frame))?;
        let before = std::mem::replace(&mut self.frame, frame);
        Some(self.express_all(&before, &axes))
    }

    /// The parameters of another region's frame as functions of this one's: a slope and a ball for each.
    pub(super) fn parameters_of(&self, other: &Self) -> Option<Vec<(Vector, Ball)>> {
        let dimension = self.dimension();
        (dimension == other.dimension()).then_some(())?;
        let rows = self.frame.rows[..dimension]
            .iter()
            .flat_map(|row| &row[..dimension]);
        let axes = matrix::inverse(&Vec::from_iter(rows.copied()), dimension)?;
        Some(self.express_all(&other.frame, &axes))
    }

    /// Each parameter of a frame, where `axes` are roughly the inverse of this region's rows.
    fn express_all(&self, frame: &Frame, axes: &[f64]) -> Vec<(Vector, Ball)> {
        let slope = |i: usize| Self::slope_in(axes, &frame.rows[i][..self.dimension()]);
        (0..self.dimension())
            .map(|i| self.express(frame, i, slope(i)))
            .collect()
    }

    /// Roughly the slope in η of a direction in ξ, for a frame with these axes.
    pub fn slope_in(axes: &[f64], direction: &[f64]) -> Vector {
        let size = direction.len();
        let column = |j: usize| (0..size).map(|i| direction[i] * axes[i * size + j]).sum();
        std::array::from_fn(|j| if j < size { column(j) } else { 0.0 })
    }

    /// Contains a frame's parameter less `slope · η`. The slope can be anything, since the rest is measured.
    fn express(&self, frame: &Frame, parameter: usize, slope: Vector) -> (Vector, Ball) {
        let wanted = self.parameter(frame, parameter);
        let given = self.quantity(&slope[..self.dimension()], Ball::default());
        let difference = std::array::from_fn(|axis| wanted.direction[axis] - given.direction[axis]);
        let error = rounding(1, difference.iter().map(|entry: &f64| entry.abs()).sum());
        let rest = self.spread(&difference) + wanted.rest - given.rest;
        (slope, Ball::from(rest).widened(up(error)))
    }

    /// A frame's parameter in terms of ξ.
    fn parameter(&self, frame: &Frame, parameter: usize) -> Quantity {
        let row = frame.rows[parameter];
        let terms = row
            .iter()
            .zip(&frame.centre)
            .map(|(&entry, &centre)| (Ball::exact(-entry), Ball::exact(centre)));
        Quantity {
            direction: row,
            rest: Ball::sum_of_products(terms.take(self.dimension())).bounds(),
        }
    }

    /// Whether every start of the piece has its parameters in the cube.
    pub fn holds(&self, frame: &Frame) -> bool {
        (0..self.dimension())
            .all(|i| Interval::around_zero(1.0).contains(self.range(&self.parameter(frame, i))))
    }
}
