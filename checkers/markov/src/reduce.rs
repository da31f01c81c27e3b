//! From an unbounded measure to equations that have one solution.
//!
//! States whose value the graph settles are taken out. What is left must have no end component in which a run can stay
//! for free, for there the equations would have many solutions:
//!
//! - *Least probability.* A run could stay in one and miss the goal, so its states have value 0 and are out.
//! - *Greatest reward.* Likewise, its states have an infinite value and are out.
//! - *Greatest probability.* A run can move within one at no risk, so its states have one value. They become one
//!   unknown, with the choices that leave it (Haddad and Monmege, 2018).
//! - *Least reward.* The same goes for those that earn nothing. Staying in any other costs without bound.
//! - *Greatest total reward.* One that earns makes the value infinite, and the others become one unknown each.
//!
//! So each is a stochastic shortest path problem, whose equations have one solution, which iteration approaches from
//! any start (Bertsekas and Tsitsiklis, 1991).

use crate::prism::Extreme;

use super::Values;
use super::graph::complement;
use super::matrix::Matrix;
use super::solve::Equations;
use super::space::{Earned, Space};
use soundwood_verdict::{Meter, Reason};

/// The unknown of a state that has none.
const SETTLED: u32 = u32::MAX;
/// Memory is checked after this many unknowns, which take a few megabytes.
const UNWATCHED: u32 = 1 << 16;

pub struct Reduced {
    /// Each state's value, where the graph settles it.
    settled: Vec<Option<f64>>,
    unknowns: Vec<u32>,
    equations: Equations,
}

impl Space {
    /// The `extreme` probability of reaching `goal` through `open` states or, if `negated`, of not doing so.
    pub(super) fn probability(
        &self,
        open: &[bool],
        goal: &[bool],
        negated: bool,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Reduced, Reason> {
        let reaching = match (self.matrix.is_chain(), negated) {
            (true, _) => Extreme::Min,
            (_, true) => extreme.opposite(),
            _ => extreme,
        };
        let possibly = self.possibly(open, goal, reaching, |_| true, meter)?;
        let surely = self.surely(open, goal, &possibly, reaching, |_| true, meter)?;
        // Every run leaves the unknowns, so the negation has the same equations with 0 and 1 swapped. Solving those
        // keeps a small result accurate, which subtracting from 1 would not.
        let settled = possibly.iter().zip(&surely).map(|(&possibly, &surely)| {
            (possibly == surely).then_some(f64::from(surely != negated))
        });
        self.reduce(
            settled.collect(),
            None,
            reaching == Extreme::Max,
            extreme,
            meter,
        )
    }

    /// The `extreme` expected reward before `goal`.
    pub(super) fn expectation(
        &self,
        earned: Earned,
        goal: &[bool],
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Reduced, Reason> {
        let extreme = if self.matrix.is_chain() {
            Extreme::Max
        } else {
            extreme
        };
        let (open, is_free) = (complement(goal), |choice: usize| {
            earned.rewards[choice] == 0.0
        });
        let possibly = self.possibly(&open, goal, extreme.opposite(), |_| true, meter)?;
        let finite = self.surely(&open, goal, &possibly, extreme.opposite(), |_| true, meter)?;
        let zero = if extreme == Extreme::Min {
            let possibly = self.possibly(&open, goal, Extreme::Max, is_free, meter)?;
            self.surely(&open, goal, &possibly, Extreme::Max, is_free, meter)?
        } else {
            let earns: Vec<bool> = (0..self.len())
                .map(|state| open[state] && !self.matrix.choices_of(state).all(is_free))
                .collect();
            complement(&self.possibly(&open, &earns, Extreme::Max, |_| true, meter)?)
        };
        let settled = finite.iter().zip(zero).map(|(&finite, zero)| {
            if finite {
                zero.then_some(0.0)
            } else {
                Some(f64::INFINITY)
            }
        });
        self.reduce(
            settled.collect(),
            Some(&earned),
            extreme == Extreme::Min,
            extreme,
            meter,
        )
    }

    /// The `extreme` expected reward of a whole run.
    pub(super) fn total(
        &self,
        earned: Earned,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Reduced, Reason> {
        let (all, matrix) = (vec![true; self.len()], &self.matrix);
        let is_free = |choice: usize| earned.rewards[choice] == 0.0;
        if extreme == Extreme::Min || matrix.is_chain() {
            // A run that earns finitely much ends up among the states in which it can stay for free.
            let must_earn = self.possibly(&all, &complement(&all), Extreme::Min, is_free, meter)?;
            return self.expectation(earned, &complement(&must_earn), Extreme::Min, meter);
        }
        // A choice that earns within an end component can be taken again and again.
        let roots = self.end_components(&all, |_| true, meter)?;
        let mut reaches = |is_wanted: &dyn Fn(usize, usize) -> bool| {
            let has = |state| {
                (matrix.choices_of(state))
                    .any(|choice| !is_free(choice) && is_wanted(state, choice))
            };
            let goal: Vec<bool> = (0..self.len()).map(has).collect();
            self.possibly(&all, &goal, Extreme::Max, |_| true, meter)
        };
        let stays = |state: usize, choice| {
            (matrix.targets(choice).iter()).all(|&target| roots[target as usize] == roots[state])
        };
        let (infinite, positive) = (reaches(&stays)?, reaches(&|_, _| true)?);
        let settled = infinite.iter().zip(positive).map(|pair| match pair {
            (true, _) => Some(f64::INFINITY),
            (_, positive) => (!positive).then_some(0.0),
        });
        self.reduce(settled.collect(), Some(&earned), true, extreme, meter)
    }

    fn reduce(
        &self,
        settled: Vec<Option<f64>>,
        earned: Option<&Earned>,
        collapse: bool,
        extreme: Extreme,
        meter: &mut Meter,
    ) -> Result<Reduced, Reason> {
        let reward = |choice: usize| earned.map_or(0.0, |earned| earned.rewards[choice]);
        let left: Vec<bool> = settled.iter().map(Option::is_none).collect();
        let roots = match collapse {
            true => self.end_components(&left, |choice| reward(choice) == 0.0, meter)?,
            false => (0..self.len() as u32).collect(),
        };
        // The states found last come first, so that a sweep carries values from the goal towards the start.
        let mut members: Vec<u32> = (0..self.len() as u32)
            .rev()
            .filter(|&state| left[state as usize])
            .collect();
        members.sort_by_key(|&state| std::cmp::Reverse(roots[state as usize]));
        let classes = || members.chunk_by(|&a, &b| roots[a as usize] == roots[b as usize]);
        let mut unknowns = vec![SETTLED; self.len()];
        classes().zip(0..).for_each(|(class, unknown)| {
            class
                .iter()
                .for_each(|&state| unknowns[state as usize] = unknown)
        });

        let (mut matrix, mut constants, mut exits) = (Matrix::new(), Vec::new(), Vec::new());
        let (mut targets, mut probabilities) = (Vec::new(), Vec::new());
        for (class, unknown) in classes().zip(0..) {
            for choice in class
                .iter()
                .flat_map(|&state| self.matrix.choices_of(state as usize))
            {
                targets.clear();
                probabilities.clear();
                let (mut constant, mut exit, mut moves) = (reward(choice), 0.0, 0.0);
                for (target, probability) in self
                    .matrix
                    .entries(choice)
                    .filter(|&(target, _)| unknowns[target] != unknown)
                {
                    moves += probability;
                    if unknowns[target] == SETTLED {
                        constant += probability
                            * settled[target].expect("a state without an unknown is settled");
                        exit += probability;
                    } else {
                        targets.push(unknowns[target]);
                        probabilities.push(probability);
                    }
                }
                // A choice that only loops, or that risks an infinite reward, is never the one to take. Of any
                // other, the loop is solved for: x = c + (1 - m) x + rest gives x = (c + rest) / m.
                if moves > 0.0 && constant < f64::INFINITY {
                    probabilities
                        .iter_mut()
                        .for_each(|probability| *probability /= moves);
                    matrix.push(&targets, &probabilities)?;
                    constants.push(constant / moves);
                    exits.push(exit / moves);
                }
            }
            matrix.end_state();
            if unknown % UNWATCHED == 0 {
                self.hold(
                    matrix.bytes() + 16 * constants.len() + Equations::BYTES * self.len(),
                    meter,
                )?;
            }
        }
        self.matrix.spend(6, meter)?;
        // Each coefficient is a quotient of two sums over a row.
        let roundings = 2 * (self.roundings + self.matrix.longest)
            + earned.map_or(0, |earned| earned.roundings)
            + 2;
        let ceiling = if earned.is_some() { f64::INFINITY } else { 1.0 };
        Ok(Reduced {
            settled,
            unknowns,
            equations: Equations {
                matrix,
                constants,
                exits,
                extreme,
                roundings,
                ceiling,
            },
        })
    }
}

impl Reduced {
    pub fn solve(self, roots: &[usize], precision: f64, meter: &mut Meter) -> Values {
        let starts = roots
            .iter()
            .map(|&root| self.unknowns[root])
            .filter(|&unknown| unknown != SETTLED);
        let starts: Vec<usize> = starts.map(|unknown| unknown as usize).collect();
        let Values { bounds, shortfall } = self.equations.solve(&starts, precision, meter);
        let of_state = |(settled, &unknown): (&Option<f64>, &u32)| {
            settled.map_or_else(|| bounds[unknown as usize], |value| [value; 2])
        };
        Values {
            bounds: self
                .settled
                .iter()
                .zip(&self.unknowns)
                .map(of_state)
                .collect(),
            shortfall,
        }
    }
}
