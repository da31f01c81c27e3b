//! Validated integration, one step at a time. Time is counted in periods, and every step is a dyadic fraction of one.
//!
//! A step is a time series whose next coefficient is bounded over a *tube*. If the series and that remainder stay
//! strictly inside the tube, the solution exists and does too (Corliss and Rihm, 1996). Where a guard may flip, the
//! series is that of a smooth stand-in; or the step is first-order, over the hull of both branches.

use super::signal::Deviation;
use super::{State, Stepper};
use crate::arithmetic::{Ball, Enclosure, Interval, Models, up};
use crate::program::{BothBranches, Program, Relaxed, Slot};
use crate::{Failure, require};

/// The table of models has rows for the orders up to this.
pub const MAX_ORDER: usize = 11;

/// Every step is a multiple of this, so sums of steps are exact.
pub const TICK: f64 = 1.0 / (1u64 << 32) as f64;

/// Chooses the order and the length of integration steps. Nothing that it does is trusted.
pub trait Pace {
    /// Makes tries until one is valid, and stops there.
    fn choose(&mut self, trial: &mut Trial) -> Result<(), Failure>;
}

/// The integration of one period, and its working memory.
#[derive(Default)]
pub struct Flow {
    /// The part of the period that is done.
    pub done: f64,
    pub step: Step,
    balls: Vec<Ball>,
    values: Vec<Interval>,
    /// How the guards go at the step's start, and in the last tube that was tried.
    branches: [Vec<Slot>; 2],
    /// Contains each slot at the step's start, if there are guards.
    at_start: Vec<Interval>,
}

/// A guard that may flip in a tube. No proof rests on this.
#[derive(Clone, Copy, Debug)]
pub struct OpenGuard {
    slot: Slot,
    /// Contain the quantity that it tests.
    pub at_start: Interval,
    pub in_tube: Interval,
}

impl OpenGuard {
    /// Given enclosures of every slot.
    fn find(rates: &Program, at_start: &[Interval], in_tube: &[Interval]) -> Option<Self> {
        let mut branches = Vec::new();
        rates.branches(in_tube, &mut branches);
        rates.open_gap(in_tube, &branches).map(|slot| Self {
            slot,
            at_start: at_start[slot],
            in_tube: in_tube[slot],
        })
    }
}

/// The solution at time τ in the step is within the deviation of `Σ cₖ τᵏ + r τ^(order + 1)`, for some r in `remainder`.
#[derive(Default)]
pub struct Step {
    /// When it begins, within the period.
    pub start: f64,
    pub length: f64,
    /// Contains every state in the step.
    pub tube: Vec<Interval>,
    /// Contain the first and second derivative of each variable throughout; the second without the signals' jitter.
    pub rates: Vec<Interval>,
    pub accelerations: Vec<Interval>,
    pub deviation: Deviation,
    /// Whether a guard may flip in it.
    pub may_switch: bool,
    order: usize,
    /// The rows from one order to the next. Order 0 is kept after the others, out of the way of other programs.
    rows: usize,
    /// Contains each cₖ, order by order.
    coefficients: Vec<Ball>,
    remainder: Vec<Ball>,
    first: Vec<Interval>,
}

impl Step {
    fn row(&self, order: usize, variable: usize) -> usize {
        self.rows * if order == 0 { MAX_ORDER + 1 } else { order } + variable
    }

    fn spare_row(&self) -> usize {
        self.rows * (MAX_ORDER + 2)
    }

    /// Contains the series, without its remainder, at these times.
    fn polynomial(&self, variable: usize, times: Interval) -> Interval {
        let mut sum = Interval::ZERO;
        for order in (1..=self.order).rev() {
            sum = (sum + self.coefficients[order * self.first.len() + variable].bounds()) * times;
        }
        sum + self.first[variable]
    }

    fn deviation(&self, variable: usize, times: Interval) -> f64 {
        match times.lo == self.length {
            true => self.deviation.at_end[variable],
            false => self.deviation.during[variable],
        }
    }

    /// Contains a variable at these times since the step began.
    pub fn range(&self, variable: usize, times: Interval) -> Interval {
        let remainder = self.remainder[variable].bounds() * times.power(self.order + 1)
            + Interval::around_zero(self.deviation(variable, times));
        let by_rate = self.first[variable] + self.rates[variable] * times;
        self.tube[variable]
            .narrowed(self.polynomial(variable, times) + remainder)
            .narrowed(by_rate)
    }

    /// Sets the stepper's variables to models of the state at these times since the step began.
    pub fn place(&self, stepper: &mut Stepper, times: Interval) {
        let last_power = Ball::from(times.power(self.order + 1));
        let rest = |i: usize| (self.remainder[i] * last_power).widened(self.deviation(i, times));
        self.place_series(&mut stepper.models, times, rest);
        let range = |variable: usize| {
            let by_rate = self.first[variable] + self.rates[variable] * times;
            let range = self.tube[variable].narrowed(by_rate);
            range.narrowed(stepper.models.ball(variable).bounds())
        };
        stepper.ranges.clear();
        stepper.ranges.extend((0..self.first.len()).map(range));
    }

    /// Sets each variable's row to its series at these times, plus its `rest`.
    fn place_series(&self, models: &mut Models, times: Interval, rest: impl Fn(usize) -> Ball) {
        let time = Ball::from(times);
        let mut powers = [(Ball::ONE, self.row(0, 0)); MAX_ORDER + 1];
        for order in 1..=self.order {
            powers[order] = (powers[order - 1].0.scaled(time.middle), self.row(order, 0));
        }
        for variable in 0..self.first.len() {
            let mut constant = rest(variable);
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
            models.linear(variable, constant, variable, &powers[..=self.order]);
        }
    }
}

impl Flow {
    /// Finds the next step from `state`, which ends no later than `until`. Each of the `signals` is a variable that may
    /// vary in its range. Programs with up to `spare` slots may run before [`Self::land`].
    pub fn step(
        &mut self,
        (rates, signals): (&Program, &[(usize, Interval)]),
        (stepper, pace): (&mut Stepper, &mut (dyn Pace + '_)),
        state: &mut State,
        until: f64,
        spare: usize,
    ) -> Result<(), Failure> {
        for &(signal, range) in signals {
            state.replace(signal, range);
        }
        let step = &mut self.step;
        (step.start, step.order, step.rows) = (self.done, 0, rates.slots().max(spare));
        step.first.clone_from(&state.hull);
        stepper.models.reserve(step.spare_row() + 1);
        stepper.load(state);
        step.coefficients.clear();
        for variable in 0..rates.variables {
            stepper.models.copy(step.row(0, variable), variable);
            step.coefficients.push(stepper.models.ball(variable));
        }
        rates.run(
            &mut stepper.models,
            &mut stepper.ranges,
            &mut BothBranches,
            false,
        );
        if rates.has_guards() {
            self.at_start.clone_from(&stepper.ranges);
        }
        let mut trial = Trial {
            guard: None,
            is_smooth: rates.branches(&stepper.ranges, &mut self.branches[0]),
            is_valid: false,
            relaxed: None,
            has_lost_start: false,
            left: until - self.done,
            flow: self,
            rates,
            signals,
            stepper,
        };
        pace.choose(&mut trial)?;
        require(trial.is_valid, Failure::Misapplied)
    }

    /// Moves the state to the end of the step.
    pub fn land(&mut self, stepper: &mut Stepper, state: &mut State) -> Result<(), Failure> {
        self.done += self.step.length;
        self.step.place(stepper, Interval::point(self.step.length));
        stepper.finish(state, |variable| variable)
    }
}

/// The tries for one integration step. The last one counts.
pub struct Trial<'a> {
    flow: &'a mut Flow,
    rates: &'a Program,
    signals: &'a [(usize, Interval)],
    stepper: &'a mut Stepper,
    /// If there is one, the series is the stand-in's.
    relaxed: Option<Relaxed>,
    guard: Option<OpenGuard>,
    left: f64,
    is_smooth: bool,
    /// Whether the first rows no longer hold the state at the start.
    has_lost_start: bool,
    is_valid: bool,
}

impl Trial<'_> {
    /// Whether a series can be tried: every guard is decided at the start, and no first-order step has been made.
    pub fn is_smooth(&self) -> bool {
        self.is_smooth
    }

    /// Whether a stand-in would do better than the flow's own series, since a function in it is nearly a switch. Ask before any try.
    pub fn is_steep(&self) -> bool {
        self.rates.is_steep(&self.stepper.ranges)
    }

    /// The part of the period that has passed, and the longest step.
    pub fn times(&self) -> (f64, f64) {
        (self.flow.done, self.left)
    }

    /// Contains each variable at the start.
    pub fn start(&self) -> &[Interval] {
        &self.flow.step.first
    }

    pub fn order(&self) -> usize {
        self.flow.step.order
    }

    /// Whether the last series failed because a guard may flip in its tube.
    pub fn guard_is_near(&self) -> bool {
        self.flow.branches[0] != self.flow.branches[1]
    }

    /// One that may flip in the last tube that was tried.
    pub fn open_guard(&self) -> Option<OpenGuard> {
        self.guard
    }

    /// After a valid try: how that guard's quantity grows with each parameter, and the range of what it has beside.
    pub fn guard_slope(&self) -> Option<(&[f64], Ball)> {
        let (models, slot) = (&self.stepper.models, self.guard?.slot);
        Some((models.slope(slot), models.curve(slot)))
    }

    /// What the signals and the defect do in the last series that was tried, if there are any.
    pub fn deviation(&self) -> Option<&Deviation> {
        (!self.signals.is_empty() || self.relaxed.is_some()).then_some(&self.flow.step.deviation)
    }

    /// The remainder of the model of a variable's coefficient.
    pub fn remainder(&self, order: usize, variable: usize) -> f64 {
        self.stepper
            .models
            .remainder(self.flow.step.row(order, variable))
    }

    /// Contains a variable's coefficient of the highest order so far, and the remainder of its model.
    pub fn last_coefficient(&self, variable: usize) -> (Ball, f64) {
        let step = &self.flow.step;
        (
            step.coefficients[step.order * self.rates.variables + variable],
            self.remainder(step.order, variable),
        )
    }

    /// Begins the series again, for a smooth stand-in. Returns a bound on each rate's defect at the start; `None` if
    /// there is no stand-in, or a step has been tried to first order.
    pub fn relax(&mut self) -> Option<Vec<f64>> {
        let (step, Stepper { models, ranges, .. }) = (&mut self.flow.step, &mut *self.stepper);
        (self.relaxed.is_none() && !self.has_lost_start).then_some(())?;
        let relaxed = self.rates.relaxed(ranges)?;
        let defect = relaxed.evaluate(
            self.rates,
            (models, step.spare_row()),
            ranges,
            &mut self.flow.values,
        );
        ranges.clone_from(&step.first);
        relaxed
            .program
            .run(models, ranges, &mut BothBranches, false);
        step.coefficients.truncate(self.rates.variables);
        (step.order, self.is_valid) = (0, false);
        self.is_smooth = relaxed.program.branches(ranges, &mut self.flow.branches[0]);
        self.relaxed = Some(relaxed);
        self.is_smooth.then_some(defect)
    }

    /// Adds an order to the series if it can.
    pub fn raise_order(&mut self) {
        let (step, models) = (&mut self.flow.step, &mut self.stepper.models);
        let rates = self
            .relaxed
            .as_ref()
            .map_or(self.rates, |relaxed| &relaxed.program);
        let variables = rates.variables;
        if self.is_smooth && !self.has_lost_start && step.order < MAX_ORDER {
            if step.order > 0 {
                rates.others_of_order(models, step.rows, &self.flow.branches[0], step.order);
            }
            (step.order, self.is_valid) = (step.order + 1, false);
            rates.variables_of_order(models, step.rows, step.order);
            let rows = step.order * step.rows..step.order * step.rows + variables;
            step.coefficients.extend(rows.map(|row| models.ball(row)));
        }
    }

    /// Begins a try of about this length, and returns its times.
    fn begin(&mut self, length: f64) -> Interval {
        let step = &mut self.flow.step;
        step.length = ((length / TICK).ceil().max(1.0) * TICK).min(self.left);
        step.deviation.clear(self.rates.variables);
        (self.is_valid, self.guard) = (false, None);
        Interval::new(0.0, step.length)
    }

    pub fn is_valid(&self) -> bool {
        self.is_valid
    }

    /// Tries the series, over a tube that leaves each variable `room` for its remainder and a `margin` for its deviation.
    /// Returns the largest share of the room that a remainder takes, which is infinite if there is no bound.
    pub fn try_series(&mut self, length: f64, room: &[f64], margin: &[f64]) -> f64 {
        let times = self.begin(length);
        let (rates, variables) = (self.rates, self.rates.variables);
        let Flow {
            step,
            balls,
            values,
            branches,
            at_start,
            ..
        } = self.flow;
        if !self.is_smooth || step.order == 0 {
            return f64::INFINITY;
        }
        self.stepper.models.effort += (rates.slots() * (step.order + 5).pow(2)) as u64;
        let leeway = |i: usize| up(room[i] + margin[i].abs());
        let tube = |i: usize| step.polynomial(i, times) + Interval::around_zero(leeway(i));
        step.tube = (0..variables).map(tube).collect();
        let rates_in =
            |values: &[Interval]| rates.outputs.iter().map(|&slot| values[slot]).collect();
        let mut defect = None;
        if let Some(relaxed) = &self.relaxed {
            // Each run is that near its own series. So the branches' difference loses little to the width of the set.
            let Stepper { models, ranges, .. } = &mut *self.stepper;
            step.place_series(models, times, |i| Ball::new(0.0, leeway(i)));
            for &(signal, range) in self.signals {
                models.set_constant(signal, range.into());
            }
            ranges.clone_from(&step.tube);
            rates.run(models, ranges, &mut BothBranches, false);
            (step.rates, self.has_lost_start) = (rates_in(ranges), true);
            defect = Some(relaxed.evaluate(rates, (models, step.spare_row()), ranges, values));
            self.guard = OpenGuard::find(rates, at_start, ranges);
        } else {
            rates.evaluate(&step.tube, values);
            step.rates = rates_in(values);
        }
        let rates = self
            .relaxed
            .as_ref()
            .map_or(rates, |relaxed| &relaxed.program);
        let is_defined = step.rates.iter().all(|rate| rate.is_defined());
        if !rates.branches(values, &mut branches[1]) || branches[0] != branches[1] || !is_defined {
            self.guard = self
                .guard
                .or_else(|| OpenGuard::find(rates, at_start, values));
            return f64::INFINITY;
        }
        step.may_switch = defect.is_some();
        let last = step.order + 1;
        series(rates, values, &branches[0], last, balls);
        let of_order = |order: usize| &balls[order * rates.slots()..][..variables];
        step.remainder = of_order(last).to_vec();
        step.accelerations = of_order(2).iter().map(|c| c.scaled(2.0).bounds()).collect();
        let power = times.power(last).hi;
        let share = |i: usize| match up(step.remainder[i].magnitude() * power) / room[i] {
            share if share >= 0.0 && room[i] > 0.0 => share,
            _ => f64::INFINITY,
        };
        let used = (0..variables).map(share).fold(0.0, f64::max);
        self.is_valid = used < 0.99;
        if self.is_valid && (!self.signals.is_empty() || defect.is_some()) {
            self.stepper.models.effort += (variables * (4 * rates.slots() + 10 * variables)) as u64;
            let place = (&values[..], &branches[0][..]);
            let Some(deviation) = Deviation::new(
                rates,
                self.signals,
                place,
                defect.as_deref(),
                step.length,
                room,
            ) else {
                self.is_valid = false;
                return f64::INFINITY;
            };
            self.is_valid = deviation
                .during
                .iter()
                .zip(margin)
                .all(|(far, margin)| far < margin);
            step.deviation = deviation;
        }
        for variable in 0..variables {
            let by_rate = step.first[variable] + step.rates[variable] * times;
            step.tube[variable] = step.tube[variable].narrowed(by_rate);
        }
        used
    }

    /// Tries `x(τ) = x + τ · (the mean rate so far)`, which needs no more of the rates than a bound, over the tube that
    /// `moves` add to the start. They become the moves that the rates there allow, which must lie strictly inside.
    pub fn try_first_order(&mut self, length: f64, moves: &mut [Interval]) {
        let times = self.begin(length);
        let (rates, variables, step) = (self.rates, self.rates.variables, &mut self.flow.step);
        step.tube = (0..variables).map(|i| step.first[i] + moves[i]).collect();
        step.rates = rates.image(&step.tube);
        self.stepper.models.effort += 10 * rates.slots() as u64;
        self.is_valid = true;
        for (i, tube) in step.tube.iter_mut().enumerate() {
            moves[i] = step.rates[i] * times;
            let reached = step.first[i] + moves[i];
            self.is_valid &= tube.lo < reached.lo && reached.hi < tube.hi;
            *tube = reached;
        }
        if !self.is_valid {
            return;
        }
        (step.order, step.may_switch) = (1, true);
        (self.is_smooth, self.has_lost_start) = (false, true);
        step.accelerations = vec![Interval::ENTIRE; variables];
        step.remainder = vec![Ball::default(); variables];
        let Stepper { models, ranges, .. } = self.stepper;
        for variable in 0..variables {
            models.linear(
                variable,
                moves[variable].into(),
                0,
                &[(Ball::ONE, step.row(0, variable))],
            );
        }
        for &(signal, range) in self.signals {
            models.set_constant(signal, range.into());
        }
        // For one run, these rows enclose the state at every time in the step, and so the rate, and so its mean.
        ranges.clone_from(&step.tube);
        rates.run(models, ranges, &mut BothBranches, false);
        self.guard = OpenGuard::find(rates, &self.flow.at_start, ranges);
        (0..variables)
            .for_each(|variable| models.copy(step.row(1, variable), rates.outputs[variable]));
        let rows = (0..2 * variables).map(|index| step.row(index / variables, index % variables));
        step.coefficients = rows.map(|row| models.ball(row)).collect();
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
