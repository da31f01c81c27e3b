//! The starts that a piece stands for, and the frame in which its Taylor models see them.

use crate::arithmetic::{
    Ball, Cut, Interval, MAX_DIMENSION, Models, Polytope, Vector, dot, rounding, up,
};
use crate::matrix;
use crate::program::Side;

/// The parameters of the models are `η = rows · (ξ - centre)`, where ξ is the start's place in its box.
/// For every start of the piece, η lies in the cube.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    rows: [Vector; MAX_DIMENSION],
    centre: Vector,
    is_whole: bool,
}

impl Frame {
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
    pub frame: Frame,
    /// The normal of the last cut since the frame was fitted.
    last_cut: Option<Vector>,
    /// Whether the frame is likely to be far too large.
    halved: bool,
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
            last_cut: None,
            halved: false,
        }
    }

    fn dimension(&self) -> usize {
        self.polytope.dimension()
    }

    /// Whether a refitted frame could be smaller.
    pub fn was_cut(&self) -> bool {
        self.last_cut.is_some()
    }

    pub fn was_halved(&self) -> bool {
        self.halved
    }

    /// Takes the frame of a region that has all of this one's starts. It is then due for a refit.
    pub fn take_frame(&mut self, larger: &Self) {
        (self.frame, self.last_cut, self.halved) = (larger.frame, None, self.dimension() > 0);
    }

    /// Contains one coordinate of ξ.
    pub fn extent(&self, axis: usize) -> Interval {
        self.spread(&Frame::whole().rows[axis])
    }

    pub fn widest_axis(&self) -> Vector {
        let widths = (0..self.dimension()).map(|axis| (self.extent(axis).width(), axis));
        Frame::whole().rows[widths
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |widest| widest.1)]
    }

    /// Roughly how often each side of the cube must be doubled to give the region's volume; at most 0.
    pub fn size(&self) -> f64 {
        self.polytope.share().max(1e-300).log2() / self.dimension().max(1) as f64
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
        self.quantity(models.slope(row), models.curve(row))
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

    /// The frame with these normals that just holds the polytope, and its axes: roughly, `ξ = centre + axes · η`.
    fn fitted(&self, normals: &[Vector]) -> Option<(Frame, Vec<f64>)> {
        let dimension = normals.len();
        let mut frame = Frame {
            is_whole: false,
            ..Frame::whole()
        };
        let mut middles = Vector::default();
        for (i, normal) in normals.iter().enumerate() {
            let spread = self.spread(normal);
            // A little room, so that the rounding of the centre does not push a vertex out of the cube.
            let length: f64 = normal.iter().map(|entry| entry.abs()).sum();
            let radius = 0.5 * spread.width() * (1.0 + 1e-9) + 1e-13 * length;
            (frame.rows[i], middles[i]) =
                (normal.map(|entry| entry / radius), spread.middle() / radius);
        }
        let rows: Vec<f64> = frame.rows[..dimension]
            .iter()
            .flat_map(|row| &row[..dimension])
            .copied()
            .collect();
        let axes = matrix::inverse(&rows, dimension)?;
        axes.chunks_exact(dimension)
            .zip(&mut frame.centre)
            .for_each(|(row, centre)| *centre = dot(row, &middles));
        Some((frame, axes))
    }

    /// Fits a frame to the polytope: along the old axes, with the last cut as one of them, or square in state space,
    /// whichever is smallest there. `slopes` has each variable's slope in the old frame, in units of its scale.
    ///
    /// Returns the old parameters as functions of the new: a slope and a ball for each.
    pub fn refit(&mut self, slopes: &[Vector]) -> Option<Vec<(Vector, Ball)>> {
        let dimension = self.dimension();
        let old = self.frame.rows[..dimension].to_vec();
        let directions: Vec<Vector> = slopes.iter().map(|slope| self.direction(slope)).collect();
        let in_new = |direction: &Vector, axes: &[f64]| -> Vector {
            let column = |j: usize| {
                (0..dimension)
                    .map(|i| direction[i] * axes[i * dimension + j])
                    .sum()
            };
            std::array::from_fn(|j| if j < dimension { column(j) } else { 0.0 })
        };
        let extent = |axes: &[f64]| -> f64 {
            let slopes: Vec<Vector> = directions
                .iter()
                .map(|direction| in_new(direction, axes))
                .collect();
            (0..dimension)
                .map(|j| {
                    slopes
                        .iter()
                        .map(|slope| slope[j] * slope[j])
                        .sum::<f64>()
                        .sqrt()
                })
                .sum()
        };

        let cut = self.last_cut.take();
        self.halved = false;
        let (mut frame, mut axes) = self.fitted(&old)?;
        let mut candidates = Vec::new();
        if let Some(cut) = cut.filter(|_| dimension > 1) {
            let along = in_new(&cut, &axes);
            let nearest =
                (0..dimension).max_by(|&i, &j| along[i].abs().total_cmp(&along[j].abs()))?;
            candidates.push(
                (0..dimension)
                    .map(|i| if i == nearest { cut } else { old[i] })
                    .collect::<Vec<_>>(),
            );
        }
        if dimension > 1 && slopes.len() >= dimension {
            let slopes: Vec<Vector> = directions
                .iter()
                .map(|direction| in_new(direction, &axes))
                .collect();
            let columns: Vec<f64> = (0..dimension)
                .flat_map(|j| slopes.iter().map(move |slope| slope[j]))
                .collect();
            let square = matrix::principal_axes(&columns, slopes.len());
            let normal = |axis: &[f64]| {
                std::array::from_fn(|j| axis.iter().zip(&directions).map(|(q, d)| q * d[j]).sum())
            };
            candidates.push(
                square
                    .chunks_exact(slopes.len())
                    .take(dimension)
                    .map(normal)
                    .collect(),
            );
        }
        for candidate in candidates.iter().filter_map(|normals| self.fitted(normals)) {
            if extent(&candidate.1) < 0.999 * extent(&axes) && self.holds(&candidate.0) {
                (frame, axes) = candidate;
            }
        }
        self.holds(&frame).then_some(())?;
        let before = std::mem::replace(&mut self.frame, frame);
        Some(
            (0..dimension)
                .map(|i| self.express(&before, i, in_new(&before.rows[i], &axes)))
                .collect(),
        )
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
    fn holds(&self, frame: &Frame) -> bool {
        (0..self.dimension())
            .all(|i| Interval::around_zero(1.0).contains(self.range(&self.parameter(frame, i))))
    }
}
