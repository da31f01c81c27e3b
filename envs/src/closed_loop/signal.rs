//! The sensor errors and disturbances that one run meets.

use crate::Random;

/// All that decides a run under a policy.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The state, and then the unknown constants.
    pub values: Vec<f64>,
    pub seed: u64,
    pub pattern: Pattern,
}

/// How disturbances change. In all but the first, they and the sensor errors stay at the ends of their ranges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// Each value is drawn from its whole range every time, as `simulate` draws it with the same seed.
    Uniform,
    /// Each takes an end at random, with this chance every time.
    Random(f64),
    /// All change ends after every so many draws, which need not be a whole number.
    Square(f64),
    /// All change ends whenever this state variable turns, which feeds an oscillation at its own frequency.
    Turning(usize),
}

#[derive(Clone)]
pub(super) struct Signal {
    pattern: Pattern,
    random: Random,
    /// Bit `i % 64` says at which end disturbance `i` is in the pattern's first phase.
    ends: u64,
    /// How often the sensor errors and the disturbances have been drawn.
    draws: [u64; 2],
    /// The turning variable at the last draw.
    last: f64,
}

impl Signal {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            pattern: scenario.pattern,
            random: Random::new(scenario.seed),
            ends: scenario.seed,
            draws: [0; 2],
            last: f64::NAN,
        }
    }

    /// Gives `set` each sensor error that changes for the next period.
    #[inline]
    pub fn sense(&mut self, ranges: &[[f64; 2]], set: impl FnMut(usize, f64)) {
        /// Beside a pattern of the disturbances, sensor errors change about as seldom as a proof's worst case does.
        const CHANCE: f64 = 1.0 / 16.0;
        let chance = match self.pattern {
            Pattern::Random(chance) => chance,
            _ => CHANCE,
        };
        self.draw(0, ranges, chance, set);
    }

    /// Gives `set` each disturbance that changes for the next part of a period.
    #[inline]
    pub fn disturb(
        &mut self,
        ranges: &[[f64; 2]],
        state: impl Fn(usize) -> f64,
        mut set: impl FnMut(usize, f64),
    ) {
        let phase = match self.pattern {
            Pattern::Uniform => return self.draw(1, ranges, 1.0, set),
            Pattern::Random(chance) => return self.draw(1, ranges, chance, set),
            Pattern::Square(length) => ((self.draws[1] as f64 + 0.5) / length) as u64,
            Pattern::Turning(variable) => {
                let now = state(variable);
                u64::from(now < std::mem::replace(&mut self.last, now))
            }
        };
        self.draws[1] += 1;
        for (i, range) in ranges.iter().enumerate() {
            set(i, range[((self.ends >> (i % 64)) ^ phase) as usize & 1]);
        }
    }

    #[inline]
    fn draw(
        &mut self,
        kind: usize,
        ranges: &[[f64; 2]],
        chance: f64,
        mut set: impl FnMut(usize, f64),
    ) {
        let chance = if self.draws[kind] == 0 { 1.0 } else { chance };
        self.draws[kind] += 1;
        for (i, &[low, high]) in ranges.iter().enumerate() {
            if low == high {
                set(i, low);
            } else if self.pattern == Pattern::Uniform {
                set(i, self.random.uniform(low, high).min(high));
            } else if let draw @ ..1.0 = self.random.uniform(0.0, 1.0) / chance {
                set(i, if draw < 0.5 { low } else { high });
            }
        }
    }
}
