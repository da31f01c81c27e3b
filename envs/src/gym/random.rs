//! NumPy's default random stream, so that a seed means what it means in Gymnasium.
//!
//! A seed goes through `SeedSequence` (O'Neill's `seed_seq_fe` hash) into PCG64.

use std::hash::{BuildHasher, RandomState};

use rand::Rng;
use rand_pcg::Pcg64;

use crate::{Action, Range, Spec};

/// The stream of `numpy.random.default_rng(seed)`.
#[derive(Clone, Debug)]
pub struct Random {
    generator: Pcg64,
    /// NumPy cuts a 64-bit draw in two for small integers, and keeps the upper half for the next.
    spare_half: Option<u32>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let words = seed_sequence(seed).map(u128::from);
        let wide = |w: &[u128]| w[1] << 96 | w[0] << 64 | w[3] << 32 | w[2];
        Self {
            generator: Pcg64::new(wide(&words[..4]), wide(&words[4..])),
            spare_half: None,
        }
    }

    /// A stream that differs each time.
    pub(super) fn arbitrary() -> Self {
        Self::new(RandomState::new().hash_one(()))
    }

    /// A draw from `[low, high)`, as `Generator.uniform`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let unit = (self.generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }

    /// A draw from `range`. A point takes no random number.
    pub fn within(&mut self, range: Range) -> f64 {
        match range.is_point() {
            true => range.low.nearest(),
            false => range.at(self.uniform(0.0, 1.0)),
        }
    }

    /// What `action_space.sample()` gives.
    pub fn action(&mut self, spec: &Spec) -> Action {
        Action(self.below(spec.actions.len() as u32))
    }

    /// A draw from `0..count`, for a count below 2³².
    pub fn index(&mut self, count: usize) -> usize {
        self.below(count as u32) as usize
    }

    /// A draw from `0..count`, as `Generator.integers` (Lemire's method).
    fn below(&mut self, count: u32) -> u32 {
        if count <= 1 {
            return 0;
        }
        let biased_below = count.wrapping_neg() % count;
        loop {
            let scaled = u64::from(self.half()) * u64::from(count);
            if scaled as u32 >= biased_below {
                return (scaled >> 32) as u32;
            }
        }
    }

    fn half(&mut self) -> u32 {
        self.spare_half.take().unwrap_or_else(|| {
            let draw = self.generator.next_u64();
            self.spare_half = Some((draw >> 32) as u32);
            draw as u32
        })
    }
}

/// `SeedSequence(seed).generate_state(8)`.
fn seed_sequence(seed: u64) -> [u32; 8] {
    let fold = |value: u32| value ^ (value >> 16);
    let hasher = |mut constant: u32, multiplier: u32| {
        move |value: u32| {
            let value = value ^ constant;
            constant = constant.wrapping_mul(multiplier);
            fold(value.wrapping_mul(constant))
        }
    };

    let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
    for source in 0..4 {
        for target in (0..4).filter(|&target| target != source) {
            let kept = pool[target].wrapping_mul(0xca01_f9dd);
            pool[target] = fold(kept.wrapping_sub(hash(pool[source]).wrapping_mul(0x4973_f715)));
        }
    }

    let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
    std::array::from_fn(|index| hash(pool[index % 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_equal_numpys() {
        let mut random = Random::new(0);
        assert_eq!(random.uniform(-0.05, 0.05), 0.013696168732145436);
        assert_eq!(random.uniform(-0.05, 0.05), -0.02302132862361297);

        let mut random = Random::new(0);
        let actions: [u32; 12] = std::array::from_fn(|_| random.below(3));
        assert_eq!(actions, [2, 1, 1, 0, 0, 0, 0, 0, 0, 2, 1, 2]);
    }
}
