//! Holds simulated runs to some claims, and keeps how robustly each run satisfies them. The [`Monitor`] says what each
//! moment does to a run.

use multiversion::multiversion;

use super::between::{Between, Event};
use crate::{
    Clause, Conditions, Float, Input, Layout, Moment, Monitor, Probe, Simulated, Simulator, System,
    Time,
};

/// How closely runs are watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Whether they fail. In continuous time, a goal is sought between the simulator's steps too.
    Failures,
    /// Also their [`Robustness`].
    Margins,
    /// Whether they fail, with `always` held between the simulator's steps too.
    Thorough,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub clause: Clause,
    pub period: u64,
    /// Whether the state was no longer finite.
    pub is_undefined: bool,
}

/// A run's margins on one claim, which are negative where a condition is false. A missing condition has the margin 1.
#[derive(Clone, Debug)]
pub struct Robustness<N> {
    /// The least margin of `always` while it has bound; the lowest `f32` if that was ever no number.
    pub safety: N,
    /// The greatest margin of the goal.
    pub nearness: N,
    /// The period in which the goal was met, or infinity.
    pub arrival: N,
    /// The margin of `at_end` at the last instant, once that has come.
    pub ending: N,
}

/// The probe gives these for each claim: the truth and the margin of `always`, of the goal and of `at_end`.
pub(super) const OUTPUTS: usize = 6;

#[derive(Clone)]
struct Claim<N> {
    monitor: Monitor,
    is_continuous: bool,
    has_margins: bool,
    /// 1 in each lane that the claim has yet to settle.
    open: N,
    robustness: Robustness<N>,
    between: Option<Between<N>>,
}

#[derive(Clone)]
pub struct Watch<N> {
    layout: Layout,
    probe: Probe<N>,
    claims: Vec<Claim<N>>,
    /// How many pairs of a claim and a lane are not settled.
    open: usize,
    /// For each lane.
    pub failures: Vec<Option<Failure>>,
    /// For each lane, the period in which it last settled a claim.
    pub settled: Vec<u64>,
    /// The inputs before the latest step, if any claim looks between steps.
    before: Vec<N>,
}

impl<N: Simulated> Watch<N> {
    /// Adds the claims' margins to the system's tape.
    pub fn new(
        system: &mut System,
        claims: impl IntoIterator<Item = (Monitor, Time)>,
        detail: Detail,
    ) -> Self {
        let mut outputs = Vec::new();
        let claim = |(monitor, time): (Monitor, Time)| {
            let Conditions {
                always,
                goal,
                at_end,
            } = monitor.conditions;
            let is_continuous = time == Time::Continuous && system.flow.is_some();
            let looks_between =
                is_continuous && (goal.is_some() || always.is_some() && detail == Detail::Thorough);
            let has_margins = looks_between || detail == Detail::Margins;
            let [zero, one] = [0, 1].map(|value| system.tape.literal(value));
            for (truth, missing) in [(always, one), (goal, zero), (at_end, one)] {
                let margin = truth
                    .filter(|_| has_margins)
                    .map(|id| system.tape.margin(id));
                outputs.extend([truth.unwrap_or(missing), margin.unwrap_or(one)]);
            }
            Claim {
                monitor,
                is_continuous,
                has_margins,
                open: N::of(0.0),
                robustness: Robustness::new(),
                between: looks_between
                    .then(|| Between::new(system, &outputs[outputs.len() - OUTPUTS..])),
            }
        };
        let claims = claims.into_iter().map(claim).collect();
        let mut watch = Self {
            layout: system.layout(),
            probe: Probe::new(system, &outputs),
            claims,
            open: 0,
            failures: vec![None; N::WIDTH],
            settled: vec![0; N::WIDTH],
            before: Vec::new(),
        };
        watch.restart();
        watch
    }

    /// Forgets every run.
    pub fn restart(&mut self) {
        for claim in &mut self.claims {
            (claim.open, claim.robustness) = (N::of(1.0), Robustness::new());
        }
        self.failures.fill(None);
        self.open = self.claims.len() * N::WIDTH;
    }

    pub fn is_open(&self, lane: usize) -> bool {
        self.claims.iter().any(|claim| claim.open.get(lane) != 0.0)
    }

    /// Whether every claim is settled in every lane.
    pub fn is_over(&self) -> bool {
        self.open == 0
    }

    pub fn robustness(&self, claim: usize) -> &Robustness<N> {
        &self.claims[claim].robustness
    }

    /// How many operations a look at an instant takes.
    pub fn margin_cost(&self) -> usize {
        self.probe.cost()
    }

    /// How many operations a step's looks take.
    pub fn cost(&self) -> usize {
        let between = self.claims.iter().flat_map(|claim| &claim.between);
        self.probe.cost() + between.map(Between::cost).sum::<usize>()
    }

    /// Looks at a control instant.
    #[inline]
    pub fn look(&mut self, inputs: &[N]) {
        self.see(inputs, Moment::Instant);
    }

    /// Takes one step of a period, and looks at it.
    #[inline]
    pub fn substep(&mut self, simulator: &mut Simulator<N>, action: N, index: usize) {
        if self.claims.iter().all(|claim| claim.between.is_none()) {
            simulator.substep(action, index);
        } else {
            *simulator.input(Input::Action) = action;
            self.before.clone_from(&simulator.inputs);
            simulator.substep(action, index);
            self.look_between(simulator);
        }
        match index + 1 == simulator.substeps() {
            true => self.see(&simulator.inputs, Moment::Instant),
            false => self.see(&simulator.inputs, Moment::Within),
        }
    }

    /// Takes the step without a look.
    #[inline]
    pub(super) fn skip(&mut self, simulator: &mut Simulator<N>, action: N, index: usize) {
        simulator.substep(action, index);
    }

    #[inline(always)]
    fn see(&mut self, inputs: &[N], moment: impl Fn(u64) -> Moment) {
        let is_due = |claim: &Claim<N>| claim.is_continuous || moment(0) == Moment::Instant(0);
        if !self.claims.iter().any(is_due) {
            return;
        }
        let periods = &inputs[self.layout.position(Input::Period)];
        self.probe.read(inputs);
        for at in 0..self.claims.len() {
            let (claim, values) = (&mut self.claims[at], &self.probe.outputs[at * OUTPUTS..]);
            if !(is_due(claim) && claim.take(periods, values)) {
                continue;
            }
            for lane in 0..N::WIDTH {
                let truth =
                    |output: usize| self.probe.outputs[at * OUTPUTS + output].get(lane) != 0.0;
                let (period, truths) = (periods.get(lane) as u64, [0, 2, 4].map(truth));
                self.judge(at, lane, moment(period), truths, inputs);
            }
        }
    }

    fn look_between(&mut self, simulator: &Simulator<N>) {
        let periods = self.before[self.layout.position(Input::Period)];
        for at in 0..self.claims.len() {
            let claim = &mut self.claims[at];
            let Some(between) = &mut claim.between else {
                continue;
            };
            let has_goal = claim.monitor.conditions.goal.is_some();
            let watched = |lane: usize| {
                let binds = periods.get(lane) as u64 >= claim.monitor.after;
                (claim.open.get(lane) != 0.0).then_some(binds)
            };
            for Event { lane, safe, met } in
                between.events(&self.before, simulator, has_goal, watched)
            {
                let period = periods.get(lane);
                if met {
                    self.claims[at].robustness.arrival.set(lane, period);
                }
                let moment = Moment::Within(period as u64);
                self.judge(at, lane, moment, [safe, met, true], &simulator.inputs);
            }
        }
    }

    /// Settles a claim in a lane if the monitor says so. A run that fails one claim is watched for no other.
    #[inline]
    fn judge(&mut self, at: usize, lane: usize, moment: Moment, truths: [bool; 3], inputs: &[N]) {
        let Claim { monitor, open, .. } = &self.claims[at];
        if open.get(lane) == 0.0 {
            return;
        }
        let truths = Conditions {
            always: monitor.conditions.always.map(|_| Some(truths[0])),
            goal: monitor.conditions.goal.map(|_| Some(truths[1])),
            at_end: monitor.conditions.at_end.map(|_| Some(truths[2])),
        };
        let outlook = monitor.outlook(moment, truths);
        if outlook.may_go_on {
            return;
        }
        let (Moment::Instant(period) | Moment::Within(period)) = moment;
        let state = &inputs[..self.layout.states];
        let is_undefined = !state.iter().all(|x| x.get(lane).is_finite());
        let clause = outlook.may_fail.or(is_undefined.then_some(Clause::Always));
        self.failures[lane] = clause.map(|clause| Failure {
            clause,
            period,
            is_undefined,
        });
        self.settled[lane] = period;
        for (other, claim) in self.claims.iter_mut().enumerate() {
            if (other == at || clause.is_some()) && claim.open.get(lane) != 0.0 {
                claim.open.set(lane, 0.0);
                self.open -= 1;
            }
        }
    }
}

impl<N: Simulated> Robustness<N> {
    fn new() -> Self {
        Self {
            safety: N::of(f32::MAX.into()),
            nearness: N::of(f32::MIN.into()),
            arrival: N::of(f64::INFINITY),
            ending: N::of(1.0),
        }
    }
}

impl<N: Simulated> Claim<N> {
    /// Takes a moment's margins. Returns whether it may settle any open lane: most settle none, and skip the monitor.
    #[inline(always)]
    fn take(&mut self, periods: &N, values: &[N]) -> bool {
        match N::WIDTH {
            1 if !self.has_margins => {
                let [safe, met] = [0, 2].map(|output| values[output].get(0) != 0.0);
                !safe || met || periods.get(0) >= self.monitor.end as f64
            }
            _ => take_vectorised(self, periods, values),
        }
    }

    #[inline(always)]
    fn take_lanes(&mut self, periods: &N, values: &[N]) -> bool {
        let [zero, lowest, never] = [0.0, f32::MIN.into(), f64::INFINITY].map(N::Float::narrow);
        let [after, end] =
            [self.monitor.after, self.monitor.end].map(|k| N::Float::narrow(k as f64));
        let [safe, margin, met, nearness] = [0, 1, 2, 3].map(|output| values[output].lanes());
        let own = &mut self.robustness;
        let (mut may_settle, open) = (false, self.open.lanes());
        for lane in 0..N::WIDTH {
            let (period, arrival) = (periods.lanes()[lane], own.arrival.lanes()[lane]);
            let (binds, is_met) = (period >= after, met[lane] != zero);
            let margin = if margin[lane] >= lowest {
                margin[lane]
            } else {
                lowest
            };
            let (least, greatest) = (own.safety.lanes()[lane], own.nearness.lanes()[lane]);
            let is_lower = binds & (period <= end) & (arrival == never) & (margin < least);
            own.safety.lanes_mut()[lane] = if is_lower { margin } else { least };
            let nearness = nearness[lane];
            own.nearness.lanes_mut()[lane] = if nearness > greatest {
                nearness
            } else {
                greatest
            };
            own.arrival.lanes_mut()[lane] = if is_met & (arrival == never) {
                period
            } else {
                arrival
            };
            let is_eventful = (binds & (safe[lane] == zero)) | is_met | (period >= end);
            may_settle |= (open[lane] != zero) & is_eventful;
        }
        if periods.lanes()[0] == end {
            own.ending = values[5];
        }
        may_settle
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn take_vectorised<N: Simulated>(claim: &mut Claim<N>, periods: &N, values: &[N]) -> bool {
    claim.take_lanes(periods, values)
}
