//! Runs of a system under a policy, one or many side by side. Falsification, statistics and repair all simulate with
//! this, and `eval` watches its episodes with the same [`Watch`]. Nothing here is rigorous.

mod between;
mod signal;
mod watch;

pub use signal::{Pattern, Scenario};
pub use watch::{Detail, Failure, Robustness, Watch};

use signal::Signal;

use crate::{Input, Law, Monitor, Policy, Range, Simulated, Simulator, System, Time};

#[derive(Clone)]
pub struct ClosedLoop<N> {
    pub simulator: Simulator<N>,
    pub watch: Watch<N>,
    /// What the policy's actions stand for. A system with controls needs them.
    pub laws: Vec<Law>,
    policy_effort: usize,
    /// Each feature's present sensor error. There are none if the system has no noise.
    pub errors: Vec<N>,
    /// The range of each of `errors`, and then of each disturbance.
    pub ranges: Vec<[f64; 2]>,
    /// What draws both for each lane. Without any, they stay as they are set.
    signals: Vec<Signal>,
    /// Disturbances are drawn anew in this many equal parts of a period.
    parts: usize,
    readings: Vec<N>,
}

impl System {
    /// The range of each feature's sensor error, if any has one, and then of each disturbance.
    pub fn uncertainties(&self) -> Vec<Range> {
        let noise = self.noise.iter().map(|&error| Range::around_zero(error));
        let has_noise = !noise.clone().all(Range::is_point);
        let disturbances = self.disturbances.iter().map(|entry| entry.1);
        noise.filter(|_| has_noise).chain(disturbances).collect()
    }
}

impl<N: Simulated> ClosedLoop<N> {
    /// Follows runs in one kind of time, and watches them for these claims. `parts` is 1 in stepped time.
    pub fn new(
        system: &System,
        time: Time,
        monitors: impl IntoIterator<Item = Monitor>,
        detail: Detail,
        parts: usize,
    ) -> Self {
        let mut system = system.in_time(time, parts);
        let ends = |range: Range| [range.low.nearest(), range.high.nearest()];
        let ranges: Vec<[f64; 2]> = system.uncertainties().into_iter().map(ends).collect();
        let claims = monitors.into_iter().map(|monitor| (monitor, time));
        Self {
            watch: Watch::new(&mut system, claims, detail),
            simulator: Simulator::new(&system),
            errors: vec![N::of(0.0); ranges.len() - system.disturbances.len()],
            ranges,
            laws: Vec::new(),
            policy_effort: 0,
            signals: Vec::new(),
            parts,
            readings: Vec::new(),
        }
    }

    /// Starts a run of each scenario, one for each lane, and looks at its first instant.
    pub fn start<'a>(&mut self, scenarios: impl IntoIterator<Item = &'a Scenario>) {
        self.simulator.inputs.fill(N::of(0.0));
        self.signals.clear();
        for (lane, scenario) in scenarios.into_iter().enumerate() {
            for (input, &value) in self.simulator.inputs.iter_mut().zip(&scenario.values) {
                input.set(lane, value);
            }
            if !self.ranges.is_empty() {
                self.signals.push(Signal::new(scenario));
            }
        }
        self.watch.restart();
        self.watch.look(&self.simulator.inputs);
    }

    /// The same from these states and unknown constants, with sensor errors and disturbances that stay as they are set.
    pub fn start_at(&mut self, values: &[N]) {
        self.simulator.inputs.fill(N::of(0.0));
        self.simulator.inputs[..values.len()].copy_from_slice(values);
        self.signals.clear();
        self.watch.restart();
        self.watch.look(&self.simulator.inputs);
    }

    /// Goes on one period unwatched. `policy` gives the index of each lane's action for its readings, which it must cast
    /// to `f32`.
    #[inline]
    pub fn advance(&mut self, policy: impl FnOnce(&[N]) -> N) {
        self.period(policy, Watch::skip, |_| {});
    }

    /// The same for a policy that sets the controls itself, each within its range.
    #[inline]
    pub fn drive(&mut self, policy: impl FnOnce(&[N], &mut [N])) {
        self.sense(true, |_| N::of(0.0));
        policy(&self.readings, self.simulator.controls_mut());
        self.proceed(N::of(0.0), Watch::skip, |_| {});
    }

    /// The same under watch.
    #[inline]
    pub fn follow(&mut self, policy: impl FnOnce(&[N]) -> N) {
        self.period(policy, Watch::substep, |_| {});
    }

    /// The same unwatched. Returns the disturbances of each part of the period.
    pub fn record(&mut self, policy: impl FnOnce(&[N]) -> N) -> Vec<Vec<N>> {
        let mut rows = Vec::new();
        self.period(policy, Watch::skip, |row| rows.push(row.to_vec()));
        rows
    }

    #[inline(always)]
    fn period(
        &mut self,
        policy: impl FnOnce(&[N]) -> N,
        substep: impl Fn(&mut Watch<N>, &mut Simulator<N>, N, usize),
        note: impl FnMut(&[N]),
    ) {
        let action = self.sense(!self.laws.is_empty(), policy);
        let reading = |feature: usize, lane| self.readings[feature].get(lane) as f32;
        self.simulator.hold(&self.laws, action, reading);
        self.proceed(action, substep, note);
    }

    /// Shows `policy` the features with their errors. With `keeps`, they stay in `readings`.
    #[inline(always)]
    fn sense(&mut self, keeps: bool, policy: impl FnOnce(&[N]) -> N) -> N {
        let noise = &self.ranges[..self.errors.len()];
        for (lane, signal) in self.signals.iter_mut().enumerate() {
            signal.sense(noise, |i, error| self.errors[i].set(lane, error));
        }
        let mut readings = self.simulator.observe();
        if keeps || !self.errors.is_empty() {
            self.readings.clear();
            self.readings.extend_from_slice(readings);
            for (reading, &error) in self.readings.iter_mut().zip(&self.errors) {
                *reading = *reading + error;
            }
            readings = &self.readings;
        }
        policy(readings)
    }

    #[inline(always)]
    fn proceed(
        &mut self,
        action: N,
        substep: impl Fn(&mut Watch<N>, &mut Simulator<N>, N, usize),
        mut note: impl FnMut(&[N]),
    ) {
        let ranges = &self.ranges[self.errors.len()..];
        let steps = self.simulator.substeps() / self.parts;
        let first = self.simulator.layout().position(Input::Disturbance(0));
        for part in 0..self.parts {
            let (state, rest) = self.simulator.inputs.split_at_mut(first);
            for (lane, signal) in self.signals.iter_mut().enumerate() {
                let state = |variable: usize| state[variable].get(lane);
                signal.disturb(ranges, state, |i, value| rest[i].set(lane, value));
            }
            note(&rest[..ranges.len()]);
            for index in part * steps..(part + 1) * steps {
                substep(&mut self.watch, &mut self.simulator, action, index);
            }
        }
    }

    /// Takes the laws of the policy that it is to follow, and counts that policy's decisions in its effort.
    pub fn under(mut self, policy: Option<&impl Policy>) -> Self {
        if let Some(policy) = policy {
            (self.laws, self.policy_effort) = (policy.laws().to_vec(), policy.effort());
        }
        self
    }

    /// Roughly the nanoseconds that a watched period takes.
    pub fn effort(&self) -> u64 {
        /// Of an operation in all lanes. In a single run it takes 1.
        const IN_LANES: usize = 12;
        /// The operations of a step's loops over the lanes, and of drawing one value in every lane.
        const STEP: usize = 30;
        const DRAW: usize = 10;
        let step = self.simulator.cost() + self.watch.cost() + STEP;
        let operations = self.simulator.substeps() * step + self.parts * self.ranges.len() * DRAW;
        (N::WIDTH.min(IN_LANES) * operations + N::WIDTH * self.policy_effort) as u64
    }
}
