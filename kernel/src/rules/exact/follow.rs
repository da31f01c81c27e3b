//! Taking a set of runs through one period.

use dashu_ratio::RBig;
use soundwood_envs::{Action, Clause, Id, Moment};

use super::polyhedron::{Face, Form, Polyhedron};
use super::{Exact, Runs, Stop};
use crate::problem::Decision;
use crate::program::Side;
use crate::rules::Sketch;

impl Exact<'_> {
    /// Checks the control instant, parts the runs by their action, and takes each part through the period.
    pub(super) fn follow(&mut self, runs: &Runs, sketch: &mut dyn Sketch) -> Result<(), Stop> {
        let (monitor, moment) = (self.problem.monitor, Moment::Instant(runs.period));
        let (conditions, last) = (
            monitor.due(moment, monitor.conditions),
            monitor.is_last(moment),
        );
        if self.repeats(runs) {
            return Ok(());
        }
        self.visit(runs, None, sketch);
        for (clause, condition) in [
            (Clause::Always, conditions.always),
            (Clause::Eventually, conditions.goal.filter(|_| last)),
            (Clause::AtEnd, conditions.at_end),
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
        self.summary.steps = if arrived.is_empty() {
            self.summary.steps
        } else {
            self.summary.steps.max(runs.period)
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
            match self.problem.policy.at(node) {
                Decision::Act(action) => self.flow(
                    Runs {
                        starts,
                        ..runs.clone()
                    },
                    action,
                    sketch,
                )?,
                Decision::Open(test) => {
                    let (cut, tie) = test.cut.ok_or(Stop::Inexact)?;
                    let cut = self.number(RBig::try_from(cut).map_err(|_| Stop::Inexact)?);
                    for (part, feature) in self.cases(
                        self.problem.features[test.quantity],
                        runs,
                        &starts,
                        Action(0),
                        None,
                    )? {
                        let low = feature.minus(&cut).below_zero(tie == Side::High);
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
    fn flow(
        &mut self,
        mut runs: Runs,
        action: Action,
        sketch: &mut dyn Sketch,
    ) -> Result<(), Stop> {
        let monitor = self.problem.monitor;
        let conditions = monitor.due(Moment::Within(runs.period), monitor.conditions);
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
        self.visit(&runs, Some(&rates), sketch);

        let between = [
            self.time().negated().below_zero(true),
            self.time().minus(&self.number(RBig::ONE)).below_zero(true),
        ];
        let during = runs.starts.and(between).ok_or(Stop::Inexact)?;
        let unsafe_parts = self.parts(conditions.always, false, &runs, &during, Some(&rates))?;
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
        let at_goal = self.parts(conditions.goal, true, &runs, &during, Some(&rates))?;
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
        self.summary.steps = if arrived.is_empty() {
            self.summary.steps
        } else {
            self.summary.steps.max(runs.period + 1)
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
