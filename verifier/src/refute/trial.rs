//! One run to try: its start, and the noise and disturbances that it meets.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use soundwood_envs::{Input, Pattern, Scenario};

use crate::strategy::Suspect;
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::Interval;

#[derive(Clone, Debug)]
pub struct Trial {
    /// Which box it starts in.
    pub start: usize,
    /// The system's state, and then its unknown constants.
    pub values: Vec<f64>,
    /// Decides the noise and the disturbances.
    pub seed: u64,
    /// The equal parts of a period in which the disturbances are constant.
    pub parts: usize,
}

impl Trial {
    /// Moves the values into the box and, where the environment draws `f32`, onto one if the box has any.
    fn new(problem: &Problem, start: usize, mut values: Vec<f64>, seed: u64) -> Self {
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
            seed,
            parts: 1,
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

    pub fn suspected(problem: &Problem, suspect: &Suspect) -> Self {
        let values = problem.limits[suspect.start]
            .iter()
            .map(|limits| limits.middle())
            .collect();
        let seed = suspect
            .values
            .iter()
            .fold(suspect.period, |seed, value| seed ^ value.to_bits());
        let mut trial = Self {
            start: suspect.start,
            values,
            seed,
            parts: 1,
        };
        trial.set(problem, suspect);
        Self::new(problem, trial.start, trial.values, seed)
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
        let seed = if random.random_bool(0.3) {
            random.random()
        } else {
            self.seed
        };
        Self::new(problem, self.start, values, seed)
    }

    /// The seed also picks how the disturbances change.
    pub fn scenario(&self, problem: &Problem) -> Scenario {
        /// Random values last for up to 4 to this power of draws, and a square wave's halves for up to 2 to that power.
        const RANDOM_SCALES: i32 = 6;
        const SQUARE_SCALES: f64 = 8.0;
        let random = &mut Pcg64Mcg::seed_from_u64(self.seed);
        let pattern = match (
            random.random_range(0..4),
            problem.variables[random.random_range(0..problem.carried)],
        ) {
            (0, _) => Pattern::Square(pxfm::f_exp2(random.random_range(0.0..SQUARE_SCALES))),
            (1, Input::State(variable)) => Pattern::Turning(variable),
            _ => Pattern::Random(0.25f64.powi(random.random_range(0..RANDOM_SCALES))),
        };
        Scenario {
            values: self.values.clone(),
            seed: self.seed,
            pattern,
        }
    }
}
