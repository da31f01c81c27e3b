//! Maximal end components: sets of states in which some choices can keep a run forever, and take it from any to any
//! (de Alfaro, 1997).

use crate::prism::Extreme;

use super::graph::complement;
use super::space::Space;
use soundwood_verdict::{Meter, Reason};

const NONE: u32 = u32::MAX;

impl Space {
    /// For each state, one state that stands for its maximal end component among the `within` states and the `usable`
    /// choices. A state in none stands for itself.
    pub(super) fn end_components(
        &self,
        within: &[bool],
        usable: impl Fn(usize) -> bool,
        meter: &mut Meter,
    ) -> Result<Vec<u32>, Reason> {
        let (matrix, outside) = (&self.matrix, complement(within));
        let mut kept: Vec<bool> = (0..matrix.choices()).map(usable).collect();
        loop {
            let leaves =
                self.possibly(within, &outside, Extreme::Min, |choice| kept[choice], meter)?;
            for state in 0..self.len() {
                for choice in matrix.choices_of(state) {
                    kept[choice] = kept[choice]
                        && !leaves[state]
                        && matrix
                            .targets(choice)
                            .iter()
                            .all(|&target| !leaves[target as usize]);
                }
            }
            matrix.spend(8, meter)?;
            let (roots, mut changed) = (self.strong_components(&kept), false);
            for state in 0..self.len() {
                for choice in matrix.choices_of(state) {
                    if kept[choice]
                        && matrix
                            .targets(choice)
                            .iter()
                            .any(|&target| roots[target as usize] != roots[state])
                    {
                        (kept[choice], changed) = (false, true);
                    }
                }
            }
            if !changed {
                return Ok(roots);
            }
        }
    }

    /// The root of each state's strongly connected component over the `kept` choices, by Tarjan's search.
    fn strong_components(&self, kept: &[bool]) -> Vec<u32> {
        let successors = |state| {
            self.matrix
                .choices_of(state)
                .filter(|&choice| kept[choice])
                .flat_map(|choice| self.matrix.targets(choice))
        };
        let (mut roots, mut order) = (vec![NONE; self.len()], vec![NONE; self.len()]);
        // A call holds its state, the earliest state that it is known to reach, and its successors to come.
        let (mut calls, mut stack, mut count) = (Vec::new(), Vec::new(), 0);
        for start in 0..self.len() {
            let mut entering = Some(start).filter(|&start| order[start] == NONE);
            loop {
                if let Some(state) = entering.take() {
                    order[state] = count;
                    calls.push((state, count, successors(state)));
                    stack.push(state);
                    count += 1;
                }
                let Some((state, low, rest)) = calls.last_mut() else {
                    break;
                };
                match rest.next().map(|&target| target as usize) {
                    Some(target) if order[target] == NONE => entering = Some(target),
                    Some(target) if roots[target] == NONE => *low = order[target].min(*low),
                    Some(_) => {}
                    None => {
                        let (state, low) = (*state, *low);
                        calls.pop();
                        while low == order[state]
                            && roots[state] == NONE
                            && let Some(member) = stack.pop()
                        {
                            roots[member] = state as u32;
                        }
                        calls
                            .last_mut()
                            .into_iter()
                            .for_each(|caller| caller.1 = low.min(caller.1));
                    }
                }
            }
        }
        roots
    }
}
