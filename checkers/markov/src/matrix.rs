//! States, their choices and those choices' successors, as a sparse matrix.
//!
//! Most rows of a model repeat a few lists of probabilities. Each is kept once, so a transition takes four bytes.

use std::hash::Hasher;
use std::ops::Range;

use crate::prism::Extreme;
use rustc_hash::{FxHashMap, FxHasher};

use soundwood_verdict::{Meter, Reason};

/// Lists beyond this many are not remembered, so that looking one up stays in the cache.
const MAX_LISTS: usize = 1 << 15;
/// A pass takes about this many transitions in a unit of work, and a choice costs as much as a few of them.
const TRANSITIONS_PER_WORK: usize = 1000;
const CHOICE_COST: usize = 4;

#[derive(Debug)]
pub struct Matrix {
    /// Where each state's choices start, and one past the last.
    first_choice: Vec<u32>,
    /// Where each choice's targets start, and one past the last.
    first_target: Vec<u32>,
    first_probability: Vec<u32>,
    targets: Vec<u32>,
    probabilities: Vec<f64>,
    /// A list's hash, and where it starts.
    lists: FxHashMap<u64, u32>,
    /// The most targets of a choice.
    pub longest: usize,
}

impl Matrix {
    pub fn new() -> Self {
        Self {
            first_choice: vec![0],
            first_target: vec![0],
            first_probability: Vec::new(),
            targets: Vec::new(),
            probabilities: Vec::new(),
            lists: FxHashMap::default(),
            longest: 0,
        }
    }

    /// Adds a choice to the state that [`Self::end_state`] will end.
    pub fn push(&mut self, targets: &[u32], probabilities: &[f64]) -> Result<(), Reason> {
        let mut hasher = FxHasher::default();
        probabilities
            .iter()
            .for_each(|p| hasher.write_u64(p.to_bits()));
        let known = self.lists.get(&hasher.finish()).copied();
        let known =
            known.filter(|&at| self.probabilities[at as usize..].starts_with(probabilities));
        let first = known.unwrap_or_else(|| {
            let first = self.probabilities.len() as u32;
            self.probabilities.extend_from_slice(probabilities);
            if self.lists.len() < MAX_LISTS {
                self.lists.insert(hasher.finish(), first);
            }
            first
        });
        self.first_probability.push(first);
        self.targets.extend_from_slice(targets);
        self.first_target.push(
            self.targets
                .len()
                .try_into()
                .map_err(|_| Reason::MemoryLimit)?,
        );
        self.longest = self.longest.max(targets.len());
        Ok(())
    }

    pub fn end_state(&mut self) {
        self.first_choice.push(self.choices() as u32);
    }

    pub fn states(&self) -> usize {
        self.first_choice.len() - 1
    }

    pub fn choices(&self) -> usize {
        self.first_probability.len()
    }

    pub fn transitions(&self) -> usize {
        self.targets.len()
    }

    /// Whether no state has a choice to make.
    pub fn is_chain(&self) -> bool {
        self.choices() == self.states()
    }

    pub fn bytes(&self) -> usize {
        4 * (self.states() + 2 * self.choices() + self.transitions()) + 8 * self.probabilities.len()
    }

    /// Counts the work of `passes` over the matrix.
    pub fn spend(&self, passes: usize, meter: &mut Meter) -> Result<(), Reason> {
        let cost = self.transitions() + CHOICE_COST * self.choices();
        meter.spend((1 + passes * cost / TRANSITIONS_PER_WORK) as u64)
    }

    #[inline]
    pub fn choices_of(&self, state: usize) -> Range<usize> {
        self.first_choice[state] as usize..self.first_choice[state + 1] as usize
    }

    #[inline]
    pub fn targets(&self, choice: usize) -> &[u32] {
        &self.targets[self.first_target[choice] as usize..self.first_target[choice + 1] as usize]
    }

    #[inline]
    fn row(&self, choice: usize) -> (&[u32], &[f64]) {
        let targets = self.targets(choice);
        (
            targets,
            &self.probabilities[self.first_probability[choice] as usize..][..targets.len()],
        )
    }

    #[inline]
    pub fn entries(&self, choice: usize) -> impl Iterator<Item = (usize, f64)> {
        let (targets, probabilities) = self.row(choice);
        targets
            .iter()
            .zip(probabilities)
            .map(|(&target, &p)| (target as usize, p))
    }

    /// The mean of `values` after `choice`. No term goes through more roundings than the choice has targets.
    #[inline(always)]
    pub fn mean(&self, choice: usize, values: &[f64]) -> f64 {
        let (targets, probabilities) = self.row(choice);
        let ((targets, last_targets), (probabilities, last)) =
            (targets.as_chunks::<4>(), probabilities.as_chunks::<4>());
        let mut sums = [0.0; 4];
        for (targets, probabilities) in targets.iter().zip(probabilities) {
            for lane in 0..4 {
                sums[lane] += probabilities[lane] * values[targets[lane] as usize];
            }
        }
        for (&target, probability) in last_targets.iter().zip(last) {
            sums[0] += probability * values[target as usize];
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// The extreme over a state's choices of what the choice earns plus the mean of `values`, and the choice.
    #[inline(always)]
    pub fn best(
        &self,
        state: usize,
        extreme: Extreme,
        earned: impl Fn(usize) -> f64,
        values: &[f64],
    ) -> (f64, usize) {
        let choices = self.choices_of(state);
        let mut best = (f64::NAN, choices.start);
        for choice in choices.clone() {
            let value = earned(choice) + self.mean(choice, values);
            let is_better = if extreme == Extreme::Min {
                value < best.0
            } else {
                value > best.0
            };
            if is_better || choice == choices.start {
                best = (value, choice);
            }
        }
        best
    }
}
