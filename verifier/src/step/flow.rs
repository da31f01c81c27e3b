//! Validated integration, one stride at a time. Time is counted in periods, and every stride is a dyadic fraction of one.
//!
//! A stride is a time series whose next coefficient is bounded over a *tube*. If the series and that remainder stay
//! strictly inside the tube, the solution exists and does too (Corliss and Rihm, 1996). Where a guard may flip or a
//! rate has no series, a stride is first-order, over the hull of both branches.

use super::{Failure, State, Stepper};
use crate::arithmetic::{Ball, Enclosure, Interval, up};
use crate::program::{Hull, Program, Slot};

/// Orders from 8 to 20 cost about the same for a given error.
const MAX_ORDER: usize = 11;

/// Every stride is a multiple of this, so sums of strides are exact.
const TICK: f64 = 1.0 / (1u64 << 32) as f64;

/// More strides than this in one period mean a blow-up, or a system too stiff to follow.
const MAX_STRIDES: usize = 20_000;

/// The integration of one period, and its working memory.
#[derive(Default)]
pub struct Flow {
    /// The time remainder that each variable may gain in a stride.
    tolerances: Vec<f64>,
    /// The longest first-order stride.
    rough: f64,
    /// The length to try next.
    pub hint: f64,
    /// The part of the period that is done.
    done: f64,
    pub strides: usize,
    /// The length of the last stride if it was first-order, and else 0.
    last_rough: f64,
    pub stride: Stride,
    balls: Vec<Ball>,
    values: Vec<Interval>,
    branches: [Vec<Slot>; 2],
}

/// The solution at time τ in the stride is `Σ cₖ τᵏ + r τ^(order + 1)` for some r in `remainder`.
#[derive(Default)]
pub struct Stride {
    /// When it begins, within the period.
    pub start: f64,
    pub length: f64,
    /// Contains every state in the stride.
    pub tube: Vec<Interval>,
    /// Contain the first and second derivative of each variable throughout.
    pub rates: Vec<Interval>,
    pub accelerations: Vec<Interval>,
    pub order: usize,
    /// The rows from one order to the next. Order 0 is kept after the last order, out of the way of other programs.
    rows: usize,
    /// Contains each cₖ, order by order.
    coefficients: Vec<Ball>,
    remainder: Vec<Ball>,
    first: Vec<Interval>,
}

impl Stride {
    fn row(&self, order: usize, variable: usize) -> usize {
        self.rows * if order == 0 { self.order + 1 } else { order } + variable
    }

    /// Contains the series, without its remainder, at these times.
    fn polynomial(&self, variable: usize, times: Interval) -> Interval {
        let mut sum = Interval::ZERO;
        for order in (1..=self.order).rev() {
            sum = (sum + self.coefficients[order * self.first.len() + variable].bounds()) * times;
        }
        sum + self.first[variable]
    }

    /// Contains a variable at these times since the stride began.
    pub fn range(&self, variable: usize, times: Interval) -> Interval {
        let remainder = self.remainder[variable].bounds() * times.power(self.order + 1);
        let by_rate = self.first[variable] + self.rates[variable] * times;
        self.tube[variable]
            .narrowed(self.polynomial(variable, times) + remainder)
            .narrowed(by_rate)
    }

    /// Sets the stepper's variables to models of the state at these times since the stride began.
    pub fn place(&self, stepper: &mut Stepper, times: Interval) {
        let time = Ball::from(times);
        let mut powers = [(Ball::ONE, self.row(0, 0)); MAX_ORDER + 1];
        for order in 1..=self.order {
            powers[order] = (powers[order - 1].0.scaled(time.middle), self.row(order, 0));
        }
        let last_power = Ball::from(times.power(self.order + 1));
        stepper.ranges.clear();
        for variable in 0..self.first.len() {
            let mut constant = self.remainder[variable] * last_power;
            if time.radius > 0.0 {
                // The mean value theorem takes the series from the middle time to the others.
                let term = |order: usize| {
                    self.coefficients[order * self.first.len() + variable].scaled(order as f64)
                };
                let slope = (1..=self.order)
                    .rev()
                    .fold(Ball::default(), |sum, order| sum * time + term(order));
                constant = constant.widened(slope.magnitude() * time.radius);
            }
            stepper
                .models
                .linear(variable, constant, variable, &powers[..=self.order]);
            let by_rate = self.first[variable] + self.rates[variable] * times;
            let range = self.tube[variable].narrowed(by_rate);
            stepper
                .ranges
                .push(range.narrowed(stepper.models.ball(variable).bounds()));
        }
    }
}

impl Flow {
    pub fn new(tolerances: Vec<f64>, rough: f64) -> Self {
        Self {
            tolerances,
            rough,
            ..Self::default()
        }
    }

    /// Starts a period with a stride of about `hint`. The strides depend on nothing that was integrated before.
    pub fn begin_period(&mut self, hint: f64) {
        (self.done, self.strides, self.last_rough, self.hint) = (0.0, 0, 0.0, hint);
    }

    pub fn period_is_over(&self) -> bool {
        self.done >= 1.0
    }

    /// Finds the next stride from `state`. Programs with up to `spare` slots may run before [`Self::land`].
    pub fn stride(
        &mut self,
        rates: &Program,
        stepper: &mut Stepper,
        state: &State,
        spare: usize,
    ) -> Result<(), Failure> {
        self.strides += 1;
        if self.strides > MAX_STRIDES {
            return Err(Failure::Undefined);
        }
        self.stride.start = self.done;
        self.stride.rows = rates.slots().max(spare);
        self.stride.first.clone_from(&state.hull);
        stepper.models.reserve(self.stride.rows * (MAX_ORDER + 2));
        stepper.load(state);
        rates.run(&mut stepper.models, &mut stepper.ranges, &mut Hull, false);
        if rates.branches(&stepper.ranges, &mut self.branches[0]) && self.smooth(rates, stepper) {
            self.last_rough = 0.0;
            return Ok(());
        }
        // Short at first, for a guard that a single run crosses at once; longer if it stays open.
        let mut length = (2.0 * self.last_rough).clamp(self.shortest_rough(), self.rough);
        while !self.first_order(rates, stepper, state, length.min(1.0 - self.done)) {
            length /= 4.0;
            if length < 16.0 * TICK {
                return Err(Failure::Undefined);
            }
        }
        (self.last_rough, self.hint) = (length, self.hint.max(length));
        Ok(())
    }

    /// Moves the state to the end of the stride.
    pub fn land(&mut self, stepper: &mut Stepper, state: &mut State) -> Result<(), Failure> {
        self.done += self.stride.length;
        self.stride
            .place(stepper, Interval::point(self.stride.length));
        stepper.finish(state, |variable| variable)
    }

    /// Tries a stride of high order.
    fn smooth(&mut self, rates: &Program, stepper: &mut Stepper) -> bool {
        let (variables, left) = (rates.variables, 1.0 - self.done);
        let Self {
            stride, tolerances, ..
        } = self;
        let models = &mut stepper.models;
        stride.coefficients.clear();
        stride
            .coefficients
            .extend((0..variables).map(|variable| models.ball(variable)));
        // The order stops where a term is well under the tolerance, and the one before it is not far above.
        let (mut length, mut previous) = (self.hint.min(left), f64::INFINITY);
        let mut excess = 0.0;
        for order in 1..=MAX_ORDER {
            rates.variables_of_order(models, stride.rows, order);
            stride
                .coefficients
                .extend((0..variables).map(|variable| models.ball(order * stride.rows + variable)));
            let last = stride.coefficients[order * variables..]
                .iter()
                .zip(&*tolerances);
            let size = last
                .map(|(c, tolerance)| c.magnitude() / tolerance)
                .sum::<f64>();
            (stride.order, excess) = (order, size * length.powi(order as i32));
            if excess < 1e-3 || (excess < 1.0 && previous < 1e3) || order == MAX_ORDER {
                break;
            }
            previous = excess;
            rates.others_of_order(models, stride.rows, &self.branches[0], order);
        }
        if !excess.is_finite() {
            return false;
        }
        (0..variables).for_each(|variable| models.copy(stride.row(0, variable), variable));
        length *= (excess / 10.0).max(1.0).powf(-1.0 / stride.order as f64);

        // There is no point in a time remainder far below the remainder in space.
        let mut room: Vec<f64> = tolerances.clone();
        for (variable, room) in room.iter_mut().enumerate() {
            let remainders = (1..=stride.order)
                .rev()
                .map(|order| models.remainder(stride.row(order, variable)));
            *room =
                room.max(0.1 * remainders.fold(0.0, |sum, remainder| (sum + remainder) * length));
        }
        loop {
            // Equal strides fill what is left of the period.
            length = (left / (left / length).ceil() / TICK).ceil() * TICK;
            let used = self.validate(rates, length, &room);
            stepper.models.effort += (rates.slots() * (self.stride.order + 5).pow(2)) as u64;
            let factor = (0.9 * used.powf(-1.0 / (self.stride.order + 4) as f64)).clamp(0.4, 2.0);
            if used < 0.99 {
                self.hint = (length * factor)
                    .max(if length >= left { self.hint } else { 0.0 })
                    .min(1.0);
                return true;
            }
            length *= factor.min(0.8);
            let guard_is_near = self.branches[0] != self.branches[1];
            if length
                < if guard_is_near {
                    self.shortest_rough()
                } else {
                    64.0 * TICK
                }
            {
                return false;
            }
        }
    }

    /// A guard is open for as long as a wide set takes to cross it, however short the strides are.
    fn shortest_rough(&self) -> f64 {
        let mut ranges = self.stride.first.iter().zip(&self.tolerances);
        match ranges.any(|(range, tolerance)| range.width() > 1e6 * tolerance) {
            true => self.rough / 8.0,
            false => 64.0 * TICK,
        }
    }

    /// Bounds the remainder over a tube that leaves each variable some `room` for it. Returns the largest share of the
    /// room that it takes, which is infinite if there is no bound; the stride is valid if that is under 0.99.
    fn validate(&mut self, rates: &Program, length: f64, room: &[f64]) -> f64 {
        let (stride, variables) = (&mut self.stride, rates.variables);
        let times = Interval::new(0.0, length);
        stride.length = length;
        stride.tube = (0..variables)
            .map(|i| stride.polynomial(i, times) + Interval::around_zero(room[i]))
            .collect();
        rates.evaluate(&stride.tube, &mut self.values);
        if !rates.branches(&self.values, &mut self.branches[1])
            || self.branches[0] != self.branches[1]
        {
            return f64::INFINITY;
        }
        let last = stride.order + 1;
        series(
            rates,
            &self.values,
            &self.branches[0],
            last,
            &mut self.balls,
        );
        let of_order = |order: usize| &self.balls[order * rates.slots()..][..variables];
        stride.remainder = of_order(last).to_vec();
        stride.rates = rates
            .outputs
            .iter()
            .map(|&slot| self.values[slot])
            .collect();
        stride.accelerations = of_order(2).iter().map(|c| c.scaled(2.0).bounds()).collect();
        let power = times.power(last).hi;
        let shares = stride
            .remainder
            .iter()
            .zip(room)
            .map(|(r, room)| up(r.magnitude() * power) / room);
        let used = shares
            .map(|share| if share.is_nan() { f64::INFINITY } else { share })
            .fold(0.0, f64::max);
        for variable in 0..variables {
            let by_rate = stride.first[variable] + stride.rates[variable] * times;
            stride.tube[variable] = stride.tube[variable].narrowed(by_rate);
        }
        used
    }

    /// Tries `x(τ) = x + τ · (the mean rate so far)`, which needs no more of the rates than a bound.
    fn first_order(
        &mut self,
        rates: &Program,
        stepper: &mut Stepper,
        state: &State,
        length: f64,
    ) -> bool {
        let (stride, variables) = (&mut self.stride, rates.variables);
        let length = (length / TICK).ceil() * TICK;
        let times = Interval::new(0.0, length);
        let mut moves = vec![Interval::ZERO; variables];
        let valid = (0..6).any(|_| {
            let room =
                |i: usize| Interval::around_zero(0.1 * moves[i].width() + self.tolerances[i]);
            stride.tube = (0..variables)
                .map(|i| state.hull[i] + moves[i] + room(i))
                .collect();
            stride.rates = rates.image(&stride.tube);
            moves = stride.rates.iter().map(|&rate| rate * times).collect();
            (0..variables).all(|i| {
                let reached = state.hull[i] + moves[i];
                stride.tube[i].lo < reached.lo && reached.hi < stride.tube[i].hi
            })
        });
        if !valid {
            return false;
        }
        (stride.length, stride.order) = (length, 1);
        stride.tube = (0..variables).map(|i| state.hull[i] + moves[i]).collect();
        stride.accelerations = vec![Interval::ENTIRE; variables];
        stride.remainder = vec![Ball::default(); variables];
        stepper.load(state);
        let models = &mut stepper.models;
        for (variable, &moved) in moves.iter().enumerate() {
            models.copy(stride.row(0, variable), variable);
            models.linear(variable, moved.into(), 0, &[(Ball::ONE, variable)]);
        }
        // For one run, these rows enclose the state at every time in the stride, and so the rate, and so its mean.
        stepper.ranges.clone_from(&stride.tube);
        rates.run(models, &mut stepper.ranges, &mut Hull, false);
        (0..variables)
            .for_each(|variable| models.copy(stride.row(1, variable), rates.outputs[variable]));
        let rows = (0..2 * variables).map(|index| stride.row(index / variables, index % variables));
        stride.coefficients = rows.map(|row| models.ball(row)).collect();
        true
    }
}

/// Fills `balls` with the time series, up to the variables' rows of order `last`, of every solution through `values`.
pub fn series<S: Enclosure>(
    rates: &Program<S>,
    values: &[S],
    branches: &[Slot],
    last: usize,
    balls: &mut Vec<Ball>,
) {
    balls.clear();
    balls.extend(values.iter().map(|value| Ball::from(value.bounds())));
    balls.resize(rates.slots() * (last + 1), Ball::default());
    for order in 1..=last {
        rates.variables_of_order(&mut balls[..], rates.slots(), order);
        if order < last {
            rates.others_of_order(&mut balls[..], rates.slots(), branches, order);
        }
    }
}
