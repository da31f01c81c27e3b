//! Conditions on a Taylor model: at one instant, and throughout an integration step.

use soundwood_envs::{Conditions, Moment};

use super::pieces::{Care, Fork, Region, Runs, Site};
use crate::Failure;
use crate::arithmetic::Interval;
use crate::problem::{Problem, Stage};
use crate::program::Program;
use crate::step::{State, Step, Stepper, Workspace};

/// A condition that needs more cases than this is not shown.
const MAX_CASES: usize = 32;

/// A box's integration step is cut into no more spans than this, so that looking at one comes to an end.
const MAX_SPANS: u32 = 10_000;
/// Halving a step further gains nothing in doubles.
pub const MAX_HALVINGS: u32 = 40;

/// Regions that hold every start for which `condition` may be false, in the state that the stepper's variables hold.
/// Gives up, with `None`, once there are more than `most`, or if the condition may be undefined.
fn exceptions(
    condition: &Program,
    stepper: &mut Stepper,
    region: &Region,
    most: usize,
) -> Option<Vec<Region>> {
    let ranges = stepper.ranges[..condition.variables].to_vec();
    let mut cases = vec![Runs::anew(region.clone())];
    let mut exceptions = Vec::new();
    for _ in 0..MAX_CASES {
        let Some(mut runs) = cases.pop() else {
            return Some(exceptions);
        };
        let mut fork = Fork::new(&mut runs, Site::default(), f64::INFINITY);
        condition.run(&mut stepper.models, &mut stepper.ranges, &mut fork, true);
        let truth = stepper.ranges[condition.outputs[0]];
        stepper.ranges.clone_from(&ranges);
        cases.append(&mut fork.aside);
        if !fork.empty && truth.truth() != Some(true) {
            (truth.is_defined() && exceptions.len() < most).then_some(())?;
            exceptions.push(runs.region);
        }
    }
    None
}

/// Contains a condition's truth value in the state that the stepper's variables hold, as the `rough` one does.
pub fn truth_on(
    condition: &Program,
    stepper: &mut Stepper,
    region: &Region,
    rough: Interval,
) -> Interval {
    let most = if rough.is_defined() { 0 } else { MAX_CASES };
    match exceptions(condition, stepper, region, most) {
        Some(exceptions) if exceptions.is_empty() => Interval::ONE,
        Some(_) => Interval::EITHER,
        None => rough,
    }
}

/// How many of a piece's runs are surely at the goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrived {
    None,
    /// Their starts are no longer in the region.
    Some,
    All,
}

/// Cuts off the starts whose runs are surely at the goal, if that leaves less than `share` of the region.
pub fn arrive(goal: &Program, stepper: &mut Stepper, region: &mut Region, share: f64) -> Arrived {
    match exceptions(goal, stepper, region, 1).map(|mut left| left.pop()) {
        Some(None) => Arrived::All,
        Some(Some(left)) if left.polytope.share() < share * region.polytope.share() => {
            *region = left;
            Arrived::Some
        }
        _ => Arrived::None,
    }
}

/// Walks through an integration step in the order of time, halving where a condition is open.
pub struct Watch<'a> {
    problem: &'a Problem<'a>,
    moment: Moment,
    conditions: Conditions<&'a Program>,
    step: &'a Step,
    stepper: &'a mut Stepper,
    values: &'a mut Vec<Interval>,
    region: &'a mut Region,
    care: Care,
    pub arrived: Arrived,
}

impl<'a> Watch<'a> {
    /// For the step that the workspace has just found.
    pub fn new(
        workspace: &'a mut Workspace,
        stage: &'a Stage,
        period: u64,
        region: &'a mut Region,
        care: Care,
    ) -> Self {
        let (problem, moment) = (workspace.problem, Moment::Within(period));
        Self {
            problem,
            moment,
            conditions: problem.monitor.due(moment, stage.conditions.as_ref()),
            step: &workspace.flow.step,
            stepper: &mut workspace.stepper,
            values: &mut workspace.values,
            region,
            care,
            arrived: Arrived::None,
        }
    }

    /// Shows that no run breaks the claim in the step before it has arrived.
    pub fn run(&mut self) -> Result<(), Failure> {
        let step = self.step;
        // The first step's first instant is a control instant, which has been looked at.
        if !(step.start > 0.0 && self.goal_is_open(&step.tube) && self.arrive(0.0)) {
            self.span(Interval::new(0.0, step.length), &step.tube, 0)?;
        }
        Ok(())
    }

    fn goal_is_open(&mut self, tube: &[Interval]) -> bool {
        (self.conditions.goal).is_some_and(|goal| goal.truth(tube, self.values) != Some(false))
    }

    /// Cuts off runs that are at the goal at a time up to which they have been watched. Returns whether all are.
    fn arrive(&mut self, time: f64) -> bool {
        let Some(goal) = self.conditions.goal else {
            return false;
        };
        self.step.place(self.stepper, Interval::point(time));
        if goal.truth(&self.stepper.ranges, self.values) != Some(false) {
            self.arrived =
                self.arrived
                    .max(arrive(goal, self.stepper, self.region, self.care.arrival));
        }
        self.arrived == Arrived::All
    }

    /// Returns whether every run has arrived.
    fn span(&mut self, times: Interval, tube: &[Interval], depth: u32) -> Result<bool, Failure> {
        let rough = self
            .conditions
            .map(|condition| (condition, condition.value(tube, self.values)));
        let mut sharpen = |(condition, truth), suffices: bool| {
            if suffices {
                return truth;
            }
            self.step.place(self.stepper, times);
            truth_on(condition, self.stepper, self.region, truth)
        };
        let truths = Conditions {
            always: rough
                .always
                .map(|always| sharpen(always, always.1 == Interval::ONE)),
            goal: rough.goal.map(|goal| sharpen(goal, goal.1.is_defined())),
            at_end: None,
        };
        let goal_is_open = truths.goal.is_some_and(|met| met != Interval::ZERO);
        let may_halve = depth < MAX_HALVINGS && self.care.spans > 0;
        match self.problem.judge(self.moment, truths) {
            Ok(_) if !(goal_is_open && depth < self.care.goal_depth && may_halve) => {
                return Ok(false);
            }
            Err(failure) if !may_halve => return Err(failure),
            _ => self.care.spans -= 1,
        }
        let middle = times.middle();
        let half = |watch: &mut Self, times: Interval| {
            let tube: Vec<Interval> = (0..tube.len())
                .map(|variable| watch.step.range(variable, times))
                .collect();
            watch.span(times, &tube, depth + 1)
        };
        Ok(half(self, Interval::new(times.lo, middle))?
            || (goal_is_open && self.arrive(middle))
            || half(self, Interval::new(middle, times.hi))?)
    }
}

impl Workspace<'_> {
    /// Contains each due condition's truth value in every one of these states.
    pub(super) fn truths(
        &mut self,
        stage: &Stage,
        moment: Moment,
        state: &State,
    ) -> Conditions<Interval> {
        self.problem
            .monitor
            .due(moment, stage.conditions.as_ref())
            .map(|condition| {
                let truth = condition.value(&state.hull, &mut self.values);
                if truth.truth().is_some() {
                    return truth;
                }
                self.stepper.load(state);
                truth_on(condition, &mut self.stepper, &Region::whole(0), truth)
            })
    }

    /// Moves `state` through a period in which no run breaks the claim, and shows `visit` each step's tube. Returns early,
    /// with `true`, if every run has met the goal. Each step may be looked at in so many `spans`.
    pub(super) fn integrate(
        &mut self,
        (stage, period): (&Stage, u64),
        rates: &Program,
        state: &mut State,
        spans: u32,
        mut visit: impl FnMut(&[Interval]),
    ) -> Result<bool, Failure> {
        let care = Care {
            trim: 0.0,
            arrival: 0.0,
            goal_depth: 0,
            spans: spans.min(MAX_SPANS),
        };
        self.flow.done = 0.0;
        while self.flow.done < 1.0 {
            let tools = (&mut self.stepper, &mut self.pace);
            self.flow.step(
                (rates, &self.problem.signals),
                tools,
                state,
                1.0,
                stage.spare(),
            )?;
            visit(&self.flow.step.tube);
            let region = &mut Region::whole(0);
            let mut watch = Watch::new(self, stage, period, region, care);
            watch.run()?;
            if watch.arrived == Arrived::All {
                return Ok(true);
            }
            self.flow.land(&mut self.stepper, state)?;
        }
        Ok(false)
    }
}
