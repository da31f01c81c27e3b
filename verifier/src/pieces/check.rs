//! Conditions on a piece: at one instant, and throughout a stride of the flow.

use super::piece::{Fork, Runs, Site};
use super::region::Region;
use crate::arithmetic::Interval;
use crate::problem::Conditions;
use crate::program::Program;
use crate::step::{Failure, Flow, State, Stepper, Stride};

/// A condition that needs more cases than this is not shown.
const MAX_CASES: usize = 32;

/// Halving a stride further gains nothing in doubles.
const MAX_HALVINGS: u32 = 40;

/// Regions that hold every start for which `condition` may be false, in the state that the stepper's variables hold.
/// Gives up, with `None`, once there are more than `most`, or if the condition may be undefined.
pub fn exceptions(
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
        let site = Site {
            period: 0,
            program: 0,
            guard: 0,
        };
        let mut fork = Fork {
            runs: &mut runs,
            aside: Vec::new(),
            site,
            empty: false,
        };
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

pub fn holds(condition: &Program, stepper: &mut Stepper, region: &Region) -> bool {
    exceptions(condition, stepper, region, 0).is_some()
}

/// Whether `condition` is defined for every run, in the state that the stepper's variables hold.
pub fn is_defined(
    condition: &Program,
    stepper: &mut Stepper,
    region: &Region,
    values: &mut Vec<Interval>,
) -> bool {
    condition.is_defined(&stepper.ranges, values)
        || exceptions(condition, stepper, region, MAX_CASES).is_some()
}

/// How many of a piece's runs are surely at the goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrived {
    None,
    /// Their starts are no longer in the region.
    Some,
    All,
}

/// Cuts off the starts whose runs are surely at the goal.
pub fn arrive(goal: &Program, stepper: &mut Stepper, region: &mut Region) -> Arrived {
    match exceptions(goal, stepper, region, 1).map(|mut left| left.pop()) {
        Some(None) => Arrived::All,
        // Each cut costs a refit and a facet, which a sliver is not worth.
        Some(Some(left)) if left.polytope.share() < 0.9 * region.polytope.share() => {
            *region = left;
            Arrived::Some
        }
        _ => Arrived::None,
    }
}

/// Walks through a stride in the order of time, halving where a condition is open.
pub struct Watch<'a> {
    pub conditions: Conditions<&'a Program>,
    pub stride: &'a Stride,
    pub stepper: &'a mut Stepper,
    pub region: &'a mut Region,
    /// How often the stride may be halved in search of the goal.
    pub goal_depth: u32,
    /// How many more spans of time may be looked at.
    pub spans: u32,
    pub values: &'a mut Vec<Interval>,
    pub arrived: Arrived,
}

impl Watch<'_> {
    /// Shows that `always` holds in the stride, and the goal is defined, until each run is at its goal. Returns whether every run got there.
    pub fn run(&mut self) -> Result<bool, Failure> {
        let stride = self.stride;
        // The first stride's first instant is a control instant, which has been looked at.
        let arrived = stride.start > 0.0 && self.goal_is_open(&stride.tube) && self.arrive(0.0);
        Ok(arrived || self.span(Interval::new(0.0, stride.length), &stride.tube, 0)?)
    }

    fn goal_is_open(&mut self, tube: &[Interval]) -> bool {
        self.conditions
            .goal
            .is_some_and(|goal| goal.truth(tube, self.values) != Some(false))
    }

    fn arrive(&mut self, time: f64) -> bool {
        let Some(goal) = self.conditions.goal else {
            return false;
        };
        self.stride.place(self.stepper, Interval::point(time));
        if goal.truth(&self.stepper.ranges, self.values) != Some(false) {
            self.arrived = self.arrived.max(arrive(goal, self.stepper, self.region));
        }
        self.arrived == Arrived::All
    }

    fn span(&mut self, times: Interval, tube: &[Interval], depth: u32) -> Result<bool, Failure> {
        let safe = self.conditions.always.is_none_or(|always| {
            always.truth(tube, self.values) == Some(true) || {
                self.stride.place(self.stepper, times);
                holds(always, self.stepper, self.region)
            }
        });
        let goal_is_open = self.goal_is_open(tube);
        let safe = safe
            && self
                .conditions
                .goal
                .filter(|_| goal_is_open)
                .is_none_or(|goal| {
                    goal.is_defined(tube, self.values) || {
                        self.stride.place(self.stepper, times);
                        is_defined(goal, self.stepper, self.region, self.values)
                    }
                });
        let may_halve = depth < MAX_HALVINGS && self.spans > 0;
        if safe && !(goal_is_open && depth < self.goal_depth && may_halve) {
            return Ok(false);
        } else if !may_halve {
            return Err(Failure::Coarse);
        }
        self.spans -= 1;
        let middle = times.middle();
        let half = |watch: &mut Self, times: Interval| {
            let tube: Vec<Interval> = (0..tube.len())
                .map(|variable| watch.stride.range(variable, times))
                .collect();
            watch.span(times, &tube, depth + 1)
        };
        Ok(half(self, Interval::new(times.lo, middle))?
            || (goal_is_open && self.arrive(middle))
            || half(self, Interval::new(middle, times.hi))?)
    }
}

/// Whether `condition` holds in every one of these states. The stepper has no parameters.
pub fn holds_throughout(condition: &Program, stepper: &mut Stepper, state: &State) -> bool {
    condition.truth(&state.hull, &mut Vec::new()) == Some(true) || {
        stepper.load(state);
        holds(condition, stepper, &Region::whole(0))
    }
}

/// Moves `state` through a period in which `always` holds and the goal is defined, and shows `visit` each stride's tube.
/// Returns early, with `true`, if every run has met the goal. The stepper has no parameters.
pub fn watch_period(
    conditions: Conditions<&Program>,
    rates: &Program,
    (stepper, flow): &mut (Stepper, Flow),
    state: &mut State,
    mut visit: impl FnMut(&[Interval]) -> Result<(), Failure>,
) -> Result<bool, Failure> {
    let (region, values) = (&mut Region::whole(0), &mut Vec::new());
    let spare = conditions.iter().map(|condition| condition.slots()).max();
    flow.begin_period(flow.hint);
    while !flow.period_is_over() {
        flow.stride(rates, stepper, state, spare.unwrap_or(0))?;
        visit(&flow.stride.tube)?;
        let mut watch = Watch {
            conditions,
            stride: &flow.stride,
            stepper,
            region,
            goal_depth: 0,
            spans: 100,
            values,
            arrived: Arrived::None,
        };
        if watch.run()? {
            return Ok(true);
        }
        flow.land(stepper, state)?;
    }
    Ok(false)
}

/// Whether `always` holds throughout a period for every run from a box of states. The stepper has no parameters.
pub fn holds_during(
    always: &Program,
    rates: &Program,
    tools: &mut (Stepper, Flow),
    from: &[Interval],
) -> bool {
    let mut state = State::new(tools.0.basis(), from.iter().copied());
    let conditions = Conditions {
        always: Some(always),
        goal: None,
        at_end: None,
    };
    tools.1.hint = 1.0;
    watch_period(conditions, rates, tools, &mut state, |_| Ok(())).is_ok()
}
