//! Taking a set of runs through one period.

use dashu_ratio::RBig;
use soundwood_envs::{Action, Id};

use super::polyhedron::{Face, Form, Polyhedron};
use super::{Exact, Runs, Stop};
use crate::Clause;
use crate::problem::Decision;
use crate::program::Side;

impl Exact<'_> {
    /// Checks the control instant, parts the runs by their action, and takes each part through the period.
    pub(super) fn follow(&mut self, runs: &Runs) -> Result<(), Stop> {
        let (conditions, last) = (self.problem.conditions, runs.period == self.problem.end());
        if self.repeats(runs) {
            return Ok(());
        }
        self.visit(runs, None);
        let at_end = |condition: Option<Id>| condition.filter(|_| last);
        for (clause, condition) in [
            (Clause::Always, self.always(runs)),
            (Clause::Eventually, at_end(conditions.goal)),
            (Clause::AtEnd, at_end(conditions.at_end)),
        ] {
            if let Some(starts) = self
                .parts(condition, false, runs, &runs.starts, None)?
                .pop()
            {
                return Err(Stop::Fails(
                    clause,
                    Runs {
                        starts,
                        ..runs.clone()
                    },
                ));
            }
        }
        let arrived = self.parts(conditions.goal, true, runs, &runs.starts, None)?;
        self.steps = if arrived.is_empty() {
            self.steps
        } else {
            self.steps.max(runs.period)
        };
        let going = runs
            .starts
            .clone()
            .outside(&arrived)
            .into_iter()
            .filter(|_| !last);
        for &feature in self.problem.features.iter().filter(|_| !last) {
            self.cases(feature, runs, &runs.starts, Action(0), None)?;
        }
        let mut open: Vec<(usize, Polyhedron)> = going.map(|starts| (0, starts)).collect();
        while let Some((node, starts)) = open.pop() {
            match self.problem.rules.first_open(node, &|_| None) {
                Decision::Act(action) => self.flow(
                    Runs {
                        starts,
                        ..runs.clone()
                    },
                    action,
                )?,
                Decision::Open(test) => {
                    let cut = self.number(RBig::try_from(test.cut).map_err(|_| Stop::Inexact)?);
                    for (part, feature) in self.cases(
                        self.problem.features[test.feature],
                        runs,
                        &starts,
                        Action(0),
                        None,
                    )? {
                        let low = feature.minus(&cut).below_zero(test.tie == Side::High);
                        open.extend(
                            part.and([low.complement()])
                                .map(|part| (test.child(Side::High), part)),
                        );
                        open.extend(part.and([low]).map(|part| (test.child(Side::Low), part)));
                    }
                }
            }
        }
        Ok(())
    }

    /// Checks the times strictly between two control instants.
    fn flow(&mut self, mut runs: Runs, action: Action) -> Result<(), Stop> {
        let (time, spare) = (self.problem.carried, self.problem.carried + 1);
        let rate = |&rate: &Id| {
            Ok(self
                .cases(rate, &runs, &Polyhedron::default(), action, None)?
                .remove(0)
                .1
                .constant)
        };
        let rates: Vec<RBig> = self.problem.dynamics[..time]
            .iter()
            .map(rate)
            .collect::<Result<_, Stop>>()?;
        self.log.push((action, runs.last));
        runs.last = Some(self.log.len() - 1);
        self.visit(&runs, Some(&rates));

        let between = [
            self.time().negated().below_zero(true),
            self.time().minus(&self.number(RBig::ONE)).below_zero(true),
        ];
        let during = runs.starts.and(between).ok_or(Stop::Inexact)?;
        let unsafe_parts = self.parts(self.always(&runs), false, &runs, &during, Some(&rates))?;
        // The times at or after an unsafe one.
        let too_late = |part: &Polyhedron| {
            let not_later: Face = Form::variable(spare + 1, spare)
                .minus(&self.time())
                .below_zero(false);
            part.mapped(|form| form.slopes.swap(time, spare))
                .and([not_later])
                .map(|both| both.without(spare))
        };
        let too_late: Vec<Polyhedron> = unsafe_parts.iter().filter_map(too_late).collect();
        let at_goal = self.parts(
            self.problem.conditions.goal,
            true,
            &runs,
            &during,
            Some(&rates),
        )?;
        let arrived: Vec<Polyhedron> = at_goal
            .into_iter()
            .flat_map(|part| part.outside(&too_late))
            .map(|part| part.without(time))
            .collect();
        if let Some(starts) = unsafe_parts
            .into_iter()
            .flat_map(|part| part.outside(&arrived))
            .next()
        {
            return Err(Stop::Fails(Clause::Always, Runs { starts, ..runs }));
        }
        self.steps = if arrived.is_empty() {
            self.steps
        } else {
            self.steps.max(runs.period + 1)
        };
        runs.shift
            .iter_mut()
            .zip(rates)
            .for_each(|(shift, rate)| *shift += rate);
        runs.period += 1;
        let going = runs.starts.clone().outside(&arrived);
        self.waiting.extend(going.into_iter().map(|starts| Runs {
            starts,
            ..runs.clone()
        }));
        Ok(())
    }
}
