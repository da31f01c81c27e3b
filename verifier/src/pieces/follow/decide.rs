//! Parting a piece by what the policy does.

use soundwood_envs::Action;

use super::Period;
use crate::arithmetic::Interval;
use crate::pieces::piece::{Fork, Runs, Site};
use crate::problem::Decision;
use crate::program::Hull;
use crate::step::Failure;

impl Period<'_> {
    /// The action of the runs that go on in this piece, if any do.
    pub(super) fn decide(&mut self) -> Result<Option<Action>, Failure> {
        let (stage, rules) = (self.stage.clone(), &self.problem.rules);
        let program = &stage.features;
        program.evaluate(&self.piece.state.hull, self.values);
        let mut features: smallvec::SmallVec<[Interval; 8]> = program
            .outputs
            .iter()
            .map(|&slot| self.values[slot])
            .collect();
        if features.iter().all(|range| range.is_defined())
            && !self.piece.runs.has_parted_in(self.piece.period)
            && let Decision::Act(action) = rules.decide(0, &features)
        {
            return Ok(Some(action));
        }

        self.load();
        program.run(
            &mut self.stepper.models,
            &mut self.stepper.ranges,
            &mut Hull,
            false,
        );
        let site = Site {
            period: self.piece.period,
            program: 0,
            guard: 0,
        };
        let mut fork = Fork {
            runs: &mut self.piece.runs,
            aside: Vec::new(),
            site,
            empty: false,
        };
        for (range, &slot) in features.iter_mut().zip(&program.outputs) {
            *range = self.stepper.ranges[slot];
            range.is_defined().then_some(()).ok_or(Failure::Undefined)?;
        }
        let quantities: Vec<_> = program
            .outputs
            .iter()
            .map(|&slot| fork.runs.region.of_row(&self.stepper.models, slot))
            .collect();
        let (mut node, mut parted) = (0, None);
        let mut sides = Vec::new();
        let action = loop {
            if parted.replace(fork.aside.len()) != Some(fork.aside.len()) {
                for (range, quantity) in features.iter_mut().zip(&quantities) {
                    *range = range.narrowed(fork.runs.region.range(quantity));
                }
            }
            let test = match rules.first_open(node, &|_| None) {
                Decision::Act(action) => break action,
                Decision::Open(test) => test,
            };
            let is_new = fork
                .runs
                .taken(Site {
                    guard: test.node as u32,
                    ..site
                })
                .is_none();
            let side = match (is_new, test.side_of(features[test.feature])) {
                (true, Some(side)) => side,
                _ => match rules.decide(node, &features) {
                    Decision::Act(action) if is_new => break action,
                    _ => fork.part(test.node, &quantities[test.feature], test.level),
                },
            };
            features[test.feature] = features[test.feature].narrowed(side.of(test.level));
            sides.push(test.feature);
            node = test.child(side);
        };
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        for feature in sides {
            if let Some(hull) = self.piece.state.hull.get_mut(program.outputs[feature]) {
                *hull = features[feature];
            }
        }
        if self.plan.is_linear && self.piece.runs.has_parted_in(self.piece.period) {
            self.tighten();
        }
        Ok((!empty).then_some(action))
    }

    /// Makes a piece, at the start of this period, of each of the runs that parted from this one.
    pub(super) fn set_aside(&mut self, aside: Vec<Runs>) {
        for runs in aside {
            self.piece.weight /= 2.0;
            self.others.push(Box::new(self.piece.with(runs)));
            self.stepper.models.effort += 1500;
        }
    }
}
