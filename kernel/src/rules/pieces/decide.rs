//! Parting a piece by what the policy does.

use smallvec::SmallVec;
use soundwood_envs::Action;

use super::period::Period;
use super::piece::{Fork, Site};
use crate::arithmetic::Interval;
use crate::problem::Decision;
use crate::program::BothBranches;
use crate::step::Workspace;
use crate::{Failure, require};

impl Period<'_, '_> {
    /// The action of the runs that go on in this piece, if any do.
    pub(super) fn action(&mut self) -> Result<Option<Action>, Failure> {
        let (stage, policy) = (self.stage.clone(), &self.problem.policy);
        let program = &stage.features;
        let mut features =
            SmallVec::<[_; 8]>::from_elem(Interval::UNDEFINED, program.outputs.len());
        // A network costs as much on a box as on the models.
        if self.problem.scores().is_none() {
            program.evaluate(&self.piece.state.hull, &mut self.workspace.values);
            for (range, &slot) in features.iter_mut().zip(&program.outputs) {
                *range = self.workspace.values[slot];
            }
            if features.iter().all(|range| range.is_defined())
                && !self.has_parted()
                && let Decision::Act(action) = policy.decide(0, &features)
            {
                return Ok(Some(action));
            }
        }

        self.load();
        let Workspace { stepper, .. } = self.workspace;
        program.run_from(
            Some(&self.piece.state.errors),
            &mut stepper.models,
            &mut stepper.ranges,
            &mut BothBranches,
            false,
        );
        let site = Site {
            period: self.piece.period,
            ..Site::default()
        };
        let mut fork = Fork::new(&mut self.piece.runs, site, self.care.trim);
        for (range, &slot) in features.iter_mut().zip(&program.outputs) {
            *range = stepper.ranges[slot];
            require(range.is_defined(), Failure::Undefined)?;
        }
        let quantities: Vec<_> = program
            .outputs
            .iter()
            .map(|&slot| fork.runs.region.of_row(&stepper.models, slot))
            .collect();
        let (mut node, mut parted) = (0, None);
        let mut sides = Vec::new();
        let action = loop {
            if parted.replace(fork.aside.len()) != Some(fork.aside.len()) {
                for (range, quantity) in features.iter_mut().zip(&quantities) {
                    *range = range.narrowed(fork.runs.region.range(quantity));
                }
            }
            let test = match policy.at(node) {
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
            let level = test.level(|feature| features[feature]);
            let side = match (is_new, test.side_of(features[test.quantity], level)) {
                (true, Some(side)) => side,
                _ => match policy.decide(node, &features) {
                    Decision::Act(action) if is_new => break action,
                    _ => fork.part(test.node, &quantities[test.quantity], level),
                },
            };
            features[test.quantity] = features[test.quantity].narrowed(side.of(level));
            sides.push(test.quantity);
            node = test.child(side);
        };
        let Fork { aside, empty, .. } = fork;
        self.set_aside(aside);
        for feature in sides {
            if let Some(hull) = self.piece.state.hull.get_mut(program.outputs[feature]) {
                *hull = features[feature];
            }
        }
        Ok((!empty).then_some(action))
    }
}
