//! From a polyhedron of failing starts to one counterexample.

use dashu_ratio::RBig;
use soundwood_envs::{Action, Clause, Decimal};

use super::polyhedron::Form;
use super::{Exact, Runs};
use crate::rules::counterexample::{Counterexample, Run, describe};

impl Exact<'_> {
    /// One of the failing runs whose start can be written down as doubles.
    pub(super) fn witness(&self, clause: Clause, runs: &Runs) -> Option<Counterexample> {
        let (problem, mut rest) = (self.problem, runs.starts.clone());
        let mut values = Vec::new();
        for variable in 0..problem.carried {
            let [low, high] = rest.range(variable);
            let near = ((low?.0 + high?.0) / RBig::from(2)).to_f64().value();
            // The double itself, or the decimal that it prints as.
            let meanings = [
                RBig::try_from(near).ok()?,
                Decimal::shortest(near).ok()?.ratio()?,
            ];
            rest = meanings.into_iter().find_map(|value| {
                let gap = Form::variable(problem.carried + 2, variable).minus(&self.number(value));
                rest.and([gap.negated().below_zero(false), gap.below_zero(false)])
            })?;
            values.push(near);
        }
        let share = rest
            .range(problem.carried)
            .into_iter()
            .flatten()
            .map(|end| end.0.to_f64().value() / 2.0)
            .sum::<f64>();
        let mut actions: Vec<Action> = std::iter::successors(runs.last, |&entry| self.log[entry].1)
            .map(|entry| self.log[entry].0)
            .collect();
        actions.reverse();
        let failing = (
            clause,
            runs.period,
            share * problem.system.period?.nearest(),
        );
        // The other variables cannot matter, and no rate reads a disturbance.
        let mut run = Run::calm(problem, runs.start, runs.period + 1);
        for (&input, value) in problem.variables.iter().zip(values) {
            run.values[problem.system.layout().position(input)] = value;
        }
        describe(problem, &run, failing, actions)
    }
}
