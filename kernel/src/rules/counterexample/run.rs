//! One run: what it starts from and meets, and what the simulator makes of it.

use soundwood_envs::{Action, Clause, Conditions, Input, Moment, Policy, Probe, Range, Simulator};

use super::Miss;
use crate::arithmetic::Interval;
use crate::{Problem, Shown};

/// A period is cut into at most this many parts.
const MAX_PARTS: usize = 1 << 10;

/// Any values may be given; [`confirm`](super::confirm) checks that they are allowed.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Run {
    /// Which box it starts in.
    pub start: usize,
    /// The system's state, and then its unknown constants.
    pub values: Vec<f64>,
    /// It is followed up to this control instant, and through the period after it.
    pub latest: u64,
    /// For each period, the sensor error of each feature. The last row serves from then on; with none, there is no error.
    pub noise: Vec<Vec<f64>>,
    /// The same for the disturbances, with a row for each of the equal `parts` of a period. With none, each is at its low end.
    pub disturbances: Vec<Vec<f64>>,
    /// A power of two, which is above 1 only where disturbances may vary within a period.
    pub parts: usize,
}

/// The claim is false.
pub type Counterexample = Shown<Failing>;

/// One run that fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Failing {
    pub initial: Vec<f64>,
    /// The value of each unknown constant.
    pub unknowns: Vec<f64>,
    pub violated: Clause,
    /// The run fails at this period's first instant, or `elapsed` later.
    pub period: u64,
    pub elapsed: f64,
    /// The action of each period up to the failure.
    pub actions: Vec<Action>,
    /// For each such period, the sensor error of each feature. Empty if the system has no noise.
    pub noise: Vec<Vec<f64>>,
    /// For each of the equal `parts` of each such period, the value of each disturbance. Empty if the system has none.
    pub disturbances: Vec<Vec<f64>>,
    pub parts: usize,
}

/// Which clause fails, in which period, and how far into it.
pub(crate) type Breach = (Clause, u64, f64);

fn row(rows: &[Vec<f64>], index: u64) -> Option<&Vec<f64>> {
    rows.get(index as usize).or(rows.last())
}

impl Run {
    /// From the middle of a box, with no noise.
    pub fn calm(problem: &Problem, start: usize, latest: u64) -> Self {
        Self {
            start,
            values: problem.limits[start]
                .iter()
                .map(|limits| limits.middle())
                .collect(),
            latest,
            noise: Vec::new(),
            disturbances: Vec::new(),
            parts: 1,
        }
    }

    /// Whether the property is about it. Where a range holds no double, the nearest stands for the whole range.
    pub(super) fn is_allowed(&self, problem: &Problem) -> bool {
        let fits = |values: &Vec<f64>, limits: &[Interval]| {
            values.len() == limits.len()
                && values
                    .iter()
                    .zip(limits)
                    .all(|(&x, limits)| limits.contains(Interval::point(x)))
        };
        let system = problem.system;
        let noise: Vec<Interval> = system
            .noise
            .iter()
            .map(|&noise| Interval::inside(Range::around_zero(noise)))
            .collect();
        let disturbances: Vec<Interval> = system
            .disturbances
            .iter()
            .map(|entry| Interval::inside(entry.1))
            .collect();
        problem
            .limits
            .get(self.start)
            .is_some_and(|limits| fits(&self.values, limits))
            && self.noise.iter().all(|row| fits(row, &noise))
            && self.disturbances.iter().all(|row| fits(row, &disturbances))
            && self.parts.is_power_of_two()
            && self.parts
                <= if problem.is_continuous() && !system.hold_disturbances {
                    MAX_PARTS
                } else {
                    1
                }
    }

    pub(super) fn noise(&self, period: u64, sensor: usize) -> f64 {
        row(&self.noise, period).map_or(0.0, |row| row[sensor])
    }

    pub(super) fn disturbance(
        &self,
        problem: &Problem,
        (period, part): (u64, usize),
        index: usize,
    ) -> f64 {
        let row = row(
            &self.disturbances,
            period
                .saturating_mul(self.parts as u64)
                .saturating_add(part as u64),
        );
        row.map_or_else(
            || Interval::inside(problem.system.disturbances[index].1).lo,
            |row| row[index],
        )
    }

    /// Runs the simulator, and shows `stop` its inputs at each control instant until that gives a breach or gives up.
    /// Returns the breach and the actions before it.
    pub(super) fn simulate(
        &self,
        problem: &Problem,
        mut stop: impl FnMut(u64, &[f64]) -> Option<Option<Breach>>,
    ) -> Option<(Breach, Vec<Action>)> {
        let (mut simulator, mut actions) = (Simulator::<f64>::new(problem.system), Vec::new());
        simulator.inputs[..self.values.len()].copy_from_slice(&self.values);
        for period in 0.. {
            if let Some(breach) = stop(period, &simulator.inputs)? {
                return Some((breach, actions));
            }
            let readings = simulator.observe().iter().enumerate();
            let observation: Vec<f32> = readings
                .map(|(sensor, feature)| (feature + self.noise(period, sensor)) as f32)
                .collect();
            let action = problem.tree.as_ref().map(|tree| tree.act(&observation));
            actions.extend(action);
            for index in 0..problem.system.disturbances.len() {
                *simulator.input(Input::Disturbance(index)) =
                    self.disturbance(problem, (period, 0), index);
            }
            let action = action.map_or(0.0, |action| action.0.into());
            let laws = problem.tree.as_ref().map_or(&[][..], Policy::laws);
            simulator.hold(laws, action, |sensor, _| observation[sensor]);
            simulator.advance(action);
        }
        None
    }

    /// Where the simulator's run breaks the claim, if it does in time.
    pub(super) fn simulated_breach(
        &self,
        problem: &Problem,
        spend: &mut dyn FnMut(u64) -> bool,
    ) -> Result<(Breach, Vec<Action>), Miss> {
        let monitor = problem.monitor;
        let mut probes: Conditions<Probe<f64>> = monitor
            .conditions
            .map(|truth| Probe::new(problem.system, &[truth]));
        self.simulate(problem, |period, inputs| {
            let truths = probes
                .as_mut()
                .map(|probe| Some(probe.read(inputs)[0] != 0.0));
            let outlook = monitor.outlook(Moment::Instant(period), truths);
            let breach = outlook.failure().map(|clause| (clause, period, 0.0));
            let may_go_on =
                outlook.may_go_on && period < self.latest && (period % 1024 < 1023 || spend(100));
            (breach.is_some() || may_go_on).then_some(breach)
        })
        .ok_or(Miss::Holds)
    }

    /// Only a rule that has shown the breach may call this.
    pub(super) fn counterexample(
        &self,
        problem: &Problem,
        (violated, period, elapsed): Breach,
        actions: Vec<Action>,
    ) -> Counterexample {
        let (system, periods) = (problem.system, 0..period + u64::from(elapsed > 0.0));
        let (initial, unknowns) = self.values.split_at(system.state.len());
        let noise = |period| {
            (0..system.noise.len())
                .map(|sensor| self.noise(period, sensor))
                .collect()
        };
        let parts = periods
            .clone()
            .flat_map(|period| (0..self.parts).map(move |part| (period, part)));
        let disturbances = |part| {
            (0..system.disturbances.len())
                .map(|index| self.disturbance(problem, part, index))
                .collect()
        };
        Shown(Failing {
            initial: initial.to_vec(),
            unknowns: unknowns.to_vec(),
            violated,
            period,
            elapsed,
            actions: problem.as_given(actions),
            noise: periods.filter(|_| problem.is_noisy()).map(noise).collect(),
            disturbances: parts
                .filter(|_| !system.disturbances.is_empty())
                .map(disturbances)
                .collect(),
            parts: self.parts,
        })
    }
}
