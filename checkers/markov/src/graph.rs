//! What holds with probability 0 or 1 depends on the graph alone (Baier and Katoen, section 10.6.1).

use crate::prism::Extreme;

use super::matrix::Matrix;
use super::space::Space;
use soundwood_verdict::{Meter, Reason};

/// The choices that lead to each state.
pub struct Predecessors {
    first: Vec<u32>,
    choices: Vec<u32>,
    /// Each choice's state.
    owners: Vec<u32>,
}

impl Predecessors {
    fn new(matrix: &Matrix) -> Self {
        let mut first = vec![0_u32; matrix.states() + 1];
        (0..matrix.choices())
            .flat_map(|choice| matrix.targets(choice))
            .for_each(|&target| first[target as usize] += 1);
        // Each entry is first its list's end, and falls to its start as the list fills.
        (1..first.len()).for_each(|state| first[state] += first[state - 1]);
        let (mut choices, mut owners) = (
            vec![0; matrix.transitions()],
            Vec::with_capacity(matrix.choices()),
        );
        for state in 0..matrix.states() {
            for choice in matrix.choices_of(state) {
                owners.push(state as u32);
                for &target in matrix.targets(choice) {
                    first[target as usize] -= 1;
                    choices[first[target as usize] as usize] = choice as u32;
                }
            }
        }
        Self {
            first,
            choices,
            owners,
        }
    }
}

pub fn complement(set: &[bool]) -> Vec<bool> {
    set.iter().map(|member| !member).collect()
}

impl Space {
    /// Where the `extreme` probability of reaching `goal` through `open` states is positive, with `usable` choices only.
    /// For the minimum, an open state with no usable choice counts as well.
    pub(super) fn possibly(
        &self,
        open: &[bool],
        goal: &[bool],
        extreme: Extreme,
        usable: impl Fn(usize) -> bool,
        meter: &mut Meter,
    ) -> Result<Vec<bool>, Reason> {
        self.hold(0, meter)?;
        self.matrix.spend(2, meter)?;
        // How many more of its choices must be seen to lead into the set before a state joins.
        let needed = |state: usize| match extreme {
            _ if goal[state] => 0,
            _ if !open[state] => u32::MAX,
            Extreme::Max => 1,
            Extreme::Min => self
                .matrix
                .choices_of(state)
                .filter(|&choice| usable(choice))
                .count() as u32,
        };
        let mut needed: Vec<u32> = (0..self.len()).map(needed).collect();
        let mut found: Vec<u32> = (0..self.len() as u32)
            .filter(|&state| needed[state as usize] == 0)
            .collect();
        let most = needed.iter().filter(|&&needed| needed < u32::MAX).count();
        let (mut seen, mut next) = (vec![false; self.matrix.choices()], 0);
        while next < found.len() && found.len() < most {
            let Predecessors {
                first,
                choices,
                owners,
            } = self
                .predecessors
                .get_or_init(|| Predecessors::new(&self.matrix));
            let state = found[next] as usize;
            next += 1;
            for &choice in &choices[first[state] as usize..first[state + 1] as usize] {
                if std::mem::replace(&mut seen[choice as usize], true) || !usable(choice as usize) {
                    continue;
                }
                let owner = owners[choice as usize];
                let needed = &mut needed[owner as usize];
                if (1..u32::MAX).contains(needed) {
                    *needed -= 1;
                    found.extend((*needed == 0).then_some(owner));
                }
            }
        }
        Ok(needed.iter().map(|&needed| needed == 0).collect())
    }

    /// Where that probability is 1, given where it is positive.
    pub(super) fn surely(
        &self,
        open: &[bool],
        goal: &[bool],
        possibly: &[bool],
        extreme: Extreme,
        usable: impl Fn(usize) -> bool,
        meter: &mut Meter,
    ) -> Result<Vec<bool>, Reason> {
        // The goal can be missed where a state from which it is never met can be reached.
        if extreme == Extreme::Min {
            return Ok(complement(&self.possibly(
                open,
                &complement(possibly),
                Extreme::Max,
                usable,
                meter,
            )?));
        }
        // States that cannot avoid such a state are lost, and so are those that reach the goal only at that risk.
        let mut hopeful = possibly.to_vec();
        loop {
            let lost = self.possibly(open, &complement(&hopeful), Extreme::Min, &usable, meter)?;
            let is_safe = |choice| {
                usable(choice)
                    && self
                        .matrix
                        .targets(choice)
                        .iter()
                        .all(|&target| !lost[target as usize])
            };
            let left: Vec<bool> = open
                .iter()
                .zip(&lost)
                .map(|(&open, &lost)| open && !lost)
                .collect();
            hopeful = self.possibly(&left, goal, Extreme::Max, is_safe, meter)?;
            if hopeful == complement(&lost) {
                return Ok(hopeful);
            }
        }
    }
}
