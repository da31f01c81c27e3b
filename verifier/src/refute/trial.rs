//! One run to try: its start, and the noise and disturbances that it meets.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use soundwood_envs::{Input, Range, Starts, System};

use crate::arithmetic::Interval;
use crate::problem::Problem;
use crate::schedule::Suspect;

#[derive(Clone, Debug)]
pub struct Trial {
    /// Which box it starts in.
    pub start: usize,
    /// The system's state, and then its unknown constants.
    pub values: Vec<f64>,
    /// Seeds the weather.
    pub luck: u64,
    /// Whether it is a fair sample, whose weather is uniform and not hostile.
    pub is_sample: bool,
}

impl Trial {
    /// Moves the values into the box and, where the environment draws `f32`, onto one if the box has any.
    fn new(problem: &Problem, start: usize, mut values: Vec<f64>, luck: u64) -> Self {
        for (i, (value, limits)) in values.iter_mut().zip(&problem.limits[start]).enumerate() {
            *value = value.max(limits.lo).min(limits.hi);
            if problem.system.reset.float32 && i < problem.system.state.len() {
                let near = *value as f32;
                let mut neighbours = [near, near.next_down(), near.next_up()]
                    .into_iter()
                    .map(f64::from);
                *value = neighbours
                    .find(|&x| limits.contains(Interval::point(x)))
                    .unwrap_or(*value);
            }
        }
        Self {
            start,
            values,
            luck,
            is_sample: false,
        }
    }

    /// A start anywhere in a box, or at one of its corners.
    pub fn drawn(problem: &Problem, at_corner: bool, random: &mut Pcg64Mcg) -> Self {
        let start = random.random_range(0..problem.limits.len());
        let mut value = |limits: &Interval| match (at_corner, random.random::<f64>()) {
            (true, share) => {
                if share < 0.5 {
                    limits.lo
                } else {
                    limits.hi
                }
            }
            (false, share) => limits.lo + share * limits.width(),
        };
        let values = problem.limits[start].iter().map(&mut value).collect();
        Self::new(problem, start, values, random.random())
    }

    /// A fair sample: each start is as likely as any other.
    pub fn sampled(problem: &Problem, starts: &Starts, random: &mut Pcg64Mcg) -> Self {
        let (start, part) = starts.part(random.random());
        let unknowns = problem.limits[start][part.len()..].iter();
        let ranges = (part.iter().copied()).chain(unknowns.map(|limits| [limits.lo, limits.hi]));
        let values = ranges.map(|[low, high]| low + random.random::<f64>() * (high - low));
        Self {
            is_sample: true,
            ..Self::new(problem, start, values.collect(), random.random())
        }
    }

    pub fn suspected(problem: &Problem, suspect: &Suspect) -> Self {
        let values = problem.limits[suspect.start]
            .iter()
            .map(|limits| limits.middle())
            .collect();
        let luck = suspect
            .values
            .iter()
            .fold(suspect.period, |luck, value| luck ^ value.to_bits());
        let mut trial = Self {
            start: suspect.start,
            values,
            luck,
            is_sample: false,
        };
        trial.set(problem, suspect);
        Self::new(problem, trial.start, trial.values, luck)
    }

    /// Gives the carried variables exactly the suspect's values.
    pub fn set(&mut self, problem: &Problem, suspect: &Suspect) {
        for (&input, &value) in problem.variables.iter().zip(&suspect.values) {
            self.values[problem.system.layout().position(input)] = value;
        }
    }

    /// A run nearby, at a distance of anything from half the box to a millionth of it.
    pub fn varied(&self, problem: &Problem, random: &mut Pcg64Mcg) -> Self {
        let reach = 0.5f64.powi(random.random_range(1..20));
        let moved = |(value, limits): (&f64, &Interval)| {
            value + reach * limits.width() * random.random_range(-1.0..1.0)
        };
        let values = self
            .values
            .iter()
            .zip(&problem.limits[self.start])
            .map(moved)
            .collect();
        let luck = if random.random_bool(0.3) {
            random.random()
        } else {
            self.luck
        };
        Self::new(problem, self.start, values, luck)
    }

    /// The exact range of the carried variable's start, if it holds no double, so that the trial's value only stands for it.
    pub fn inexact(&self, problem: &Problem, variable: usize) -> Option<Range> {
        let range = problem.range(&problem.property.initial[self.start], variable);
        Interval::doubles_in(range).is_none().then_some(range)
    }

    pub fn value(&self, system: &System, input: Input) -> f64 {
        self.values[system.layout().position(input)]
    }

    pub fn weather(&self, limits: &[Interval]) -> Weather {
        let mut random = Pcg64Mcg::seed_from_u64(self.luck);
        let mut weather = Weather {
            change: 1.0,
            is_uniform: self.is_sample,
            values: vec![0.0; limits.len()],
            random: random.clone(),
        };
        weather.next(limits);
        weather.change = 0.25f64.powi(random.random_range(0..6));
        weather
    }
}

/// Each feature's sensor error, and then each disturbance. Each stays at one end of its range for a while.
#[derive(Clone, Debug)]
pub struct Weather {
    random: Pcg64Mcg,
    /// The chance that a value is drawn again in a period.
    change: f64,
    /// If so, each value is instead drawn from its whole range in each period.
    is_uniform: bool,
    values: Vec<f64>,
}

impl Weather {
    /// The doubles that each value may take; none at all if there is neither noise nor a disturbance.
    pub fn limits(system: &System) -> Vec<Interval> {
        let noise = system.noise.iter().map(|&noise| Range::around_zero(noise));
        let ranges: Vec<Range> = noise
            .chain(system.disturbances.iter().map(|entry| entry.1))
            .collect();
        let is_calm = system.disturbances.is_empty() && ranges.iter().all(|range| range.is_point());
        ranges
            .into_iter()
            .filter(|_| !is_calm)
            .map(Interval::inside)
            .collect()
    }

    /// The next period's values.
    pub fn next(&mut self, limits: &[Interval]) -> &[f64] {
        for (value, limits) in self.values.iter_mut().zip(limits) {
            let draw: f64 = self.random.random();
            if self.is_uniform {
                *value = limits.lo + draw * limits.width();
            } else if draw < self.change {
                *value = if draw < self.change / 2.0 {
                    limits.lo
                } else {
                    limits.hi
                };
            }
        }
        &self.values
    }
}
