//! Parting a piece by what the policy does.

use smallvec::SmallVec;
use soundwood_envs::Action;

use super::period::Period;
use super::piece::{Fork, Site};
use super::region::Quantity;
use crate::arithmetic::Interval;
use crate::problem::Decision;
use crate::program::BothBranches;
use crate::{Failure, require};

type Ranges = SmallVec<[Interval; 8]>;

/// Each feature's range, and the feature in terms of the starts.
pub type Features = (Ranges, Vec<Quantity>);

impl Period<'_, '_> {
    /// They must be defined.
    pub(super) fn features(&mut self) -> Result<Features, Failure> {
        self.load();
        let (program, stepper) = (&self.stage.features, &mut self.workspace.stepper);
        let (region, errors) = (&self.piece.runs.region, &self.piece.state.errors);
        let (models, ranges) = (&mut stepper.models, &mut stepper.ranges);
        program.run_from(Some(errors), models, ranges, &mut BothBranches, false);
        let is_defined = |&slot: &usize| ranges[slot].is_defined();
        require(program.outputs.iter().all(is_defined), Failure::Undefined)?;
        // The errors of several variables may cancel in a sum.
        let quantity = |&slot: &usize| match slot < program.variables {
            true => region.of_row(models, slot),
            false => region.quantity(models.slope(slot), models.curve_with(slot, errors)),
        };
        let quantities = Vec::from_iter(program.outputs.iter().map(quantity));
        let range = |(&slot, quantity): (&usize, _)| ranges[slot].narrowed(region.range(quantity));
        Ok((
            program.outputs.iter().zip(&quantities).map(range).collect(),
            quantities,
        ))
    }

    /// The action of the runs that go on in this piece, if any do.
    pub(super) fn action(&mut self) -> Result<Option<Action>, Failure> {
        let (stage, policy) = (self.stage.clone(), &self.problem.policy);
        let program = &stage.features;
        // A network costs as much on a box as on the models.
        if self.problem.scores().is_none() && !self.has_parted() {
            let values = &mut self.workspace.values;
            program.evaluate(&self.piece.state.hull, values);
            let features = Ranges::from_iter(program.outputs.iter().map(|&slot| values[slot]));
            if features.iter().all(|range| range.is_defined())
                && let Decision::Act(action) = policy.decide(0, &features)
            {
                return Ok(Some(action));
            }
        }

        let (mut features, quantities) = self.features()?;
        let site = Site {
            period: self.piece.period,
            ..Site::default()
        };
        let mut fork = Fork::new(&mut self.piece.runs, site, self.care.trim);
        let (mut node, mut parted) = (0, Some(0));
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
