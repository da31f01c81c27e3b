//! The bits of a state.
//!
//! A variable is a binary number, and codes past its last value stand for that value, so every state is a real one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::term::{Id, Term};

/// Which bits of a state stand for what.
pub struct Layout {
    pub bits: usize,
    pub variables: Vec<Range<usize>>,
    /// A temporal term's bit follows the last variable that it reads, which keeps the diagrams small.
    pub temporal: FxHashMap<Id, usize>,
}

impl Layout {
    pub fn new(machine: &Machine, formulas: impl IntoIterator<Item = Id>) -> Self {
        let terms = &machine.terms;
        let mut following = vec![Vec::new(); machine.variables.len().max(1)];
        for id in terms.needed(formulas) {
            if matches!(terms[id], Term::Next(_) | Term::Until(..)) {
                following[terms.last_variable(id)].push(id);
            }
        }
        let (mut bits, mut variables, mut temporal) = (0, Vec::new(), FxHashMap::default());
        for (at, ids) in following.into_iter().enumerate() {
            if let Some(variable) = machine.variables.get(at) {
                let width = variable.values.len().next_power_of_two().ilog2() as usize;
                variables.push(bits..bits + width);
                bits += width;
            }
            for id in ids {
                temporal.insert(id, bits);
                bits += 1;
            }
        }
        Self {
            bits,
            variables,
            temporal,
        }
    }

    /// The state with these indices of values, and no temporal bit set.
    pub fn encode(&self, values: &[usize]) -> Vec<bool> {
        let mut state = vec![false; self.bits];
        for (bits, value) in self.variables.iter().zip(values) {
            (bits.clone().rev().enumerate())
                .for_each(|(place, bit)| state[bit] = value >> place & 1 == 1);
        }
        state
    }

    /// The index of each variable's value.
    pub fn decode(&self, machine: &Machine, state: &[bool]) -> Vec<usize> {
        let code = |bits: &Range<usize>| {
            state[bits.clone()]
                .iter()
                .fold(0, |code, &bit| 2 * code + usize::from(bit))
        };
        let variables = self.variables.iter().zip(&machine.variables);
        variables
            .map(|(bits, variable)| code(bits).min(variable.values.len() - 1))
            .collect()
    }
}
