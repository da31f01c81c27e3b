//! Step-size control: the order and the length of each integration step. The kernel validates what is chosen.
//!
//! A certificate gives only the tolerances, so a change here is a change of its format.

use smallvec::SmallVec;
use soundwood_kernel::arithmetic::{Interval, Terms, Vector};
use soundwood_kernel::step::{MAX_ORDER, Pace, TICK, Trial, Workspace};
use soundwood_kernel::{Failure, Problem};

use crate::Meter;

/// More steps than this in one period mean a blow-up, or a system too stiff to follow.
const MAX_STEPS: usize = 20_000;

/// A shorter series is of no more use than a first-order step.
const SHORTEST: f64 = 64.0 * TICK;

/// The order stops where a term is under this share of the tolerance; or under all of it, if the one before is not
/// more than the inverse above.
const SMALL_TERM: f64 = 1e-3;

/// The remainder in time may be this share of the remainder in space, next to which it does not matter.
const BESIDE_SPACE: f64 = 0.03;

/// A set that is this many tolerances wide keeps a guard open for long, however short the steps are.
const WIDE: f64 = 1e3;

/// The steps of a smooth stand-in are between these multiples of the longest first-order step. Within them, a step is
/// halved if its defect grows, or is amplified, by more than the factor.
const RELAXED: [f64; 2] = [0.5, 4.0];
const DEFECT_GROWTH: f64 = 1.5;

/// The steps about a guard are between these shares of the time that the set takes to cross it.
const CROSSING: [f64; 2] = [0.1, 0.3];

/// A first-order tube that has not settled in this many rounds needs a shorter step.
const ROUNDS: usize = 6;

/// How precisely to follow a set, in shares of each variable's scale.
#[derive(Clone, Copy, Debug)]
pub struct Precision {
    /// The remainder in time that a step may add.
    pub tolerance: f64,
    /// An error that may be boxed at each step and still never matter.
    pub negligible: f64,
    /// The longest first-order step, in periods.
    pub rough: f64,
    /// A step is shortened until a varying disturbance's second-order bound is under this share of its whole effect.
    pub signal: f64,
}

pub type Tools<'a> = Workspace<'a, Controller>;

impl Precision {
    /// `None` if the models would have too many terms, or `scales` has not one for each variable.
    pub fn tools<'a>(
        self,
        problem: &'a Problem<'a>,
        terms: Terms,
        scales: &[f64],
        meter: &Meter,
    ) -> Option<Tools<'a>> {
        let times = |share: f64| scales.iter().map(|scale| share * scale).collect();
        let controller = Controller {
            tolerances: times(self.tolerance),
            rough: self.rough,
            signal: self.signal,
            most_steps: MAX_STEPS,
            resolves_crossings: false,
            crossing: None,
            crossing_time: f64::INFINITY,
            hint: 1.0,
            steps: 0,
            last_rough: 0.0,
            is_hampered: false,
            room: Vec::new(),
            margin: vec![0.0; scales.len()],
            meter: meter.clone(),
        };
        Workspace::new(problem, terms, times(self.negligible), controller)
    }
}

/// How a set meets a guard.
#[derive(Clone, Copy, Debug)]
pub struct Meeting {
    /// The slope of the guard's quantity in the parameters, if that makes most of its width.
    pub direction: Option<Vector>,
    /// How long the set takes to cross, in periods.
    pub time: f64,
}

/// A period's steps depend on `hint`, and on nothing else that was integrated before.
pub struct Controller {
    tolerances: Vec<f64>,
    rough: f64,
    signal: f64,
    pub most_steps: usize,
    /// Whether steps about a guard are fitted to the time that the set takes to cross it.
    pub resolves_crossings: bool,
    /// The first guard that was open in the period.
    pub crossing: Option<Meeting>,
    /// The length to try next.
    pub hint: f64,
    /// Those of the period so far.
    pub steps: usize,
    /// How long the set takes to cross the guard that was last met in this step, in periods.
    crossing_time: f64,
    /// The length of the last step if it was first-order, and else 0.
    last_rough: f64,
    /// Whether the remainder has shortened a step of this period.
    is_hampered: bool,
    room: Vec<f64>,
    margin: Vec<f64>,
    meter: Meter,
}

impl Pace for Controller {
    fn choose(&mut self, trial: &mut Trial) -> Result<(), Failure> {
        if trial.times().0 == 0.0 {
            (self.steps, self.last_rough, self.is_hampered) = (0, 0.0, false);
            self.crossing = None;
            self.margin.fill(0.0);
        }
        self.crossing_time = f64::INFINITY;
        self.step(trial)?;
        if let Some((slope, rest)) = trial.guard_slope().filter(|_| self.crossing.is_none()) {
            let is_most = slope.iter().map(|slope| slope.abs()).sum::<f64>() > rest.radius;
            let slope = std::array::from_fn(|axis| slope.get(axis).copied().unwrap_or(0.0));
            self.crossing = Some(Meeting {
                direction: is_most.then_some(slope),
                time: self.crossing_time,
            });
        }
        Ok(())
    }
}

impl Controller {
    fn step(&mut self, trial: &mut Trial) -> Result<(), Failure> {
        self.steps += 1;
        if self.steps > self.most_steps {
            return Err(Failure::Undefined);
        } else if self.steps.is_multiple_of(16) && self.meter.check().is_err() {
            return Err(Failure::Coarse);
        } else if trial.is_smooth() && !trial.is_steep() && self.series(trial, None) {
            self.last_rough = 0.0;
            return Ok(());
        }
        // A wide set keeps a guard open for long, so it is worth a series.
        if (self.is_wide(trial) || trial.is_steep())
            && let Some(defect) = trial.relax()
            && self.series(trial, Some(&defect))
        {
            return Ok(());
        }
        // Short at first, for a guard that a single run crosses at once; longer if it stays open.
        let mut length = (2.0 * self.last_rough)
            .max(self.shortest_rough(trial))
            .min(self.rough);
        while !self.first_order(trial, length) {
            length /= 4.0;
            if length < SHORTEST / 4.0 {
                return Err(Failure::Undefined);
            }
        }
        (self.last_rough, self.hint) = (length, self.hint.max(length));
        Ok(())
    }

    /// Tries steps of a high order; for a stand-in, given its `defect` at the start.
    fn series(&mut self, trial: &mut Trial, defect: Option<&[f64]>) -> bool {
        let left = trial.times().1;
        let longest = if defect.is_some() {
            RELAXED[1] * self.rough
        } else {
            1.0
        };
        let (mut length, mut excess) = (self.hint.min(left).min(longest), f64::INFINITY);
        self.room.clone_from(&self.tolerances);
        let mut in_space = SmallVec::<[f64; 16]>::from_elem(0.0, self.room.len());
        for order in 1..=MAX_ORDER {
            trial.raise_order();
            let mut size = 0.0;
            for (variable, (room, sum)) in self.room.iter_mut().zip(&mut in_space).enumerate() {
                let (coefficient, remainder) = trial.last_coefficient(variable);
                *sum += remainder * length.powi(order as i32);
                *room = room.max(BESIDE_SPACE * *sum);
                size += coefficient.magnitude() / *room;
            }
            let previous = std::mem::replace(&mut excess, size * length.powi(order as i32));
            let is_small = excess < SMALL_TERM || (excess < 1.0 && previous < 1.0 / SMALL_TERM);
            if is_small && (!self.is_hampered || order >= self.order_for_tube(trial)) {
                break;
            }
        }
        if !excess.is_finite() {
            return false;
        }
        let order = trial.order();
        if excess > 10.0 {
            length *= root(10.0 / excess, order);
        }
        self.room.clone_from(&self.tolerances);
        for (variable, room) in self.room.iter_mut().enumerate() {
            let remainders = (1..=order)
                .rev()
                .map(|order| trial.remainder(order, variable));
            *room = room.max(
                BESIDE_SPACE * remainders.fold(0.0, |sum, remainder| (sum + remainder) * length),
            );
        }
        let mut widenings = 0;
        loop {
            // Equal steps fill what is left of the period.
            length = (left / (left / length).ceil() / TICK).ceil() * TICK;
            let used = trial.try_series(length, &self.room, &self.margin);
            if let Some(guard) = trial.open_guard().filter(|_| self.resolves_crossings) {
                let swept = guard.in_tube.width() - guard.at_start.width();
                self.crossing_time = length * guard.at_start.width() / swept.max(1e-300);
            }
            let mut factor = (0.9 * root(1.0 / used, order + 4)).clamp(0.4, 2.0);
            self.is_hampered |= factor < 1.5 && length < left;
            let mut suffices = trial.is_valid();
            if let Some(deviation) = trial.deviation().filter(|_| used < 1.0) {
                let size = |bounds: &[f64]| {
                    bounds
                        .iter()
                        .zip(&self.tolerances)
                        .map(|(bound, unit)| bound / unit)
                        .sum::<f64>()
                };
                let mut allowed =
                    self.signal * length * size(&deviation.jitter) / size(&deviation.second_order);
                let within = (CROSSING[1] * self.crossing_time).max(SHORTEST) / length;
                if defect.is_some() {
                    allowed = allowed.min(if within < 1.0 { 0.8 * within } else { within });
                }
                if let Some(first) = defect.filter(|_| length > self.shortest_rough(trial)) {
                    let (grown, amplified) =
                        (size(&deviation.defect), size(&deviation.at_end) / length);
                    if grown > DEFECT_GROWTH * size(first) + 1.0
                        || amplified > DEFECT_GROWTH * size(&deviation.jitter) + 1.0
                    {
                        allowed = allowed.min(0.5);
                    }
                }
                // The margin is kept for the next step, which is likely to need about the same.
                let needed = deviation.during.iter().zip(&self.room);
                self.margin
                    .iter_mut()
                    .zip(needed)
                    .for_each(|(margin, (far, room))| *margin = 1.25 * far + room);
                if allowed < 1.0 && length > SHORTEST {
                    (suffices, factor) = (false, allowed.max(0.1));
                } else if !suffices && widenings < 3 {
                    widenings += 1;
                    continue;
                } else {
                    factor = factor.min(allowed);
                }
            }
            if suffices {
                self.hint = (length * factor)
                    .max(if length >= left {
                        self.hint.min(length.max(self.hint * factor))
                    } else {
                        0.0
                    })
                    .min(1.0);
                return true;
            }
            length *= factor.min(0.8);
            self.margin
                .iter_mut()
                .for_each(|margin| *margin *= factor.min(0.8));
            // Written so that a length that is no number ends the loop too.
            let shortest = if trial.guard_is_near() {
                self.shortest_rough(trial)
            } else {
                SHORTEST
            };
            if length
                .partial_cmp(&shortest)
                .is_none_or(|order| order.is_lt())
            {
                return false;
            }
        }
    }

    /// The remainder is bounded on a box, where terms that cancel in the models do not. That takes about this order.
    fn order_for_tube(&self, trial: &Trial) -> usize {
        let ratios =
            (trial.start().iter().zip(&self.room)).map(|(range, room)| range.width() / room);
        // Half of the natural logarithm is about a third of the binary one.
        (ratios.fold(1.0, f64::max) as u64).ilog2() as usize / 3
    }

    fn is_wide(&self, trial: &Trial) -> bool {
        let mut ranges = trial.start().iter().zip(&self.tolerances);
        ranges.any(|(range, tolerance)| range.width() > WIDE * tolerance)
    }

    /// The shortest step that is worth taking to stay clear of a guard.
    fn shortest_rough(&self, trial: &Trial) -> f64 {
        if self.is_wide(trial) {
            (RELAXED[0] * self.rough)
                .min(CROSSING[0] * self.crossing_time)
                .max(SHORTEST)
        } else {
            SHORTEST
        }
    }

    /// Picard's iteration, with each tube a tenth wider than the last one's moves.
    fn first_order(&self, trial: &mut Trial, length: f64) -> bool {
        let mut moves = vec![Interval::ZERO; self.tolerances.len()];
        (0..ROUNDS).any(|_| {
            for (moved, tolerance) in moves.iter_mut().zip(&self.tolerances) {
                *moved = *moved + Interval::around_zero(0.1 * moved.width() + tolerance);
            }
            trial.try_first_order(length, &mut moves);
            trial.is_valid()
        })
    }
}

/// The same on every processor, which the system's `powf` is not.
fn root(x: f64, degree: usize) -> f64 {
    f64::from(pxfm::f_powf(
        x.clamp(1e-37, 1e37) as f32,
        1.0 / degree as f32,
    ))
}
