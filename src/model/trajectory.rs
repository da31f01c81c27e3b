//! One simulated run, from a chosen start or along a counterexample.

use soundwood_envs::{
    Action, Affine, Decimal, Input, Law, Policy, Probe, Random, Range, Simulator, System, Time,
    runge_kutta,
};

use super::SystemModel;
use crate::Error;
use crate::error::{Fault, Unknown};
use crate::results::{FailingRun, Values};
use crate::words::rounded;

/// In continuous time, the instants that are recorded in a period, at the least.
const INSTANTS: usize = 16;

/// These hide the rounding of `period × k`, and no more.
pub(super) const TIME_DIGITS: usize = 13;

/// The most instants in a trajectory, all of which are held in memory.
const MAX_INSTANTS: usize = 20_000_000;

/// What decides a run. Whatever it leaves out is drawn with `seed`.
#[derive(Clone, Debug)]
pub struct Start {
    /// State variables and unknown constants.
    pub values: Values,
    /// For each period, the sensor errors.
    pub noise: Vec<Values>,
    /// For each of the equal `parts` of each period.
    pub disturbances: Vec<Values>,
    pub parts: usize,
    /// The actions to take where there is no policy.
    pub actions: Vec<String>,
    pub seed: u64,
    pub time: Time,
    /// The period in which the run ends, and the time into it. `None` is the end of the episode.
    pub end: Option<(u64, f64)>,
}

impl Start {
    /// The simulator's episode from `values`.
    pub fn at(values: Values, seed: u64) -> Self {
        Self {
            values,
            noise: Vec::new(),
            disturbances: Vec::new(),
            parts: 1,
            actions: Vec::new(),
            seed,
            time: Time::Stepped,
            end: None,
        }
    }

    /// A counterexample, up to the moment that it fails.
    pub fn of(run: &FailingRun, time: Time) -> Self {
        Self {
            values: run
                .initial
                .clone()
                .into_iter()
                .chain(run.constants.clone())
                .collect(),
            noise: run.noise.clone(),
            disturbances: run.disturbances.clone(),
            parts: run.parts.unwrap_or(1).max(1),
            actions: run.actions.clone(),
            seed: 0,
            time,
            end: Some((run.period, run.elapsed)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instant {
    pub period: u64,
    pub time: f64,
    /// The simulator's inputs, which begin with the state.
    pub inputs: Vec<f64>,
    /// The action that is taken from here on; none at the end.
    pub action: Option<Action>,
    /// At a control instant, the reward of the simulator's step from it.
    pub reward: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Trajectory {
    pub instants: Vec<Instant>,
}

impl Instant {
    /// The names of the columns of [`Self::row`].
    pub fn header(system: &System) -> Vec<String> {
        let state = system.state.iter().map(String::as_str);
        let names = ["period", "time"].into_iter().chain(state);
        let controls = system
            .spec
            .controls
            .iter()
            .map(|control| control.name.as_str());
        (names.chain(controls))
            .chain(system.spec.controls.is_empty().then_some("action"))
            .chain(["reward"])
            .map(String::from)
            .collect()
    }

    pub fn row(&self, system: &System) -> Vec<String> {
        let time = rounded(self.time, TIME_DIGITS);
        let exact = |x: &f64| format!("{x:?}");
        let action = (self.action).and_then(|action| system.spec.actions.get(action.index()));
        let mut row = vec![self.period.to_string(), time.to_string()];
        row.extend(self.inputs[..system.state.len()].iter().map(exact));
        let control = |i| {
            self.action
                .map(|_| exact(&self.inputs[system.layout().position(Input::Control(i))]))
        };
        match system.spec.controls.len() {
            0 => row.push(action.cloned().unwrap_or_default()),
            count => row.extend((0..count).map(|i| control(i).unwrap_or_default())),
        }
        row.push(self.reward.as_ref().map(exact).unwrap_or_default());
        row
    }
}

impl SystemModel {
    /// Simulates one run. It ends early where the state is no longer finite.
    pub fn simulate(
        &self,
        policy: Option<&dyn Policy>,
        start: &Start,
    ) -> Result<Trajectory, Error> {
        self.simulate_while(policy, start, |_| true)
    }

    /// [`Self::simulate`], up to the first instant at which `go_on` says no.
    pub(crate) fn simulate_while(
        &self,
        policy: Option<&dyn Policy>,
        start: &Start,
        mut go_on: impl FnMut(&Instant) -> bool,
    ) -> Result<Trajectory, Error> {
        let mut instants = Vec::new();
        self.follow(policy, start, |instant| {
            let goes_on = go_on(&instant);
            instants.push(instant);
            goes_on && instants.len() <= MAX_INSTANTS
        })?;
        match instants.len() > MAX_INSTANTS {
            true => Err(Error::from(Fault::TooManyInstants(MAX_INSTANTS))),
            false => Ok(Trajectory { instants }),
        }
    }

    /// Hands each instant of one run to `take`, until that says no.
    pub(crate) fn follow(
        &self,
        policy: Option<&dyn Policy>,
        start: &Start,
        mut take: impl FnMut(Instant) -> bool,
    ) -> Result<(), Error> {
        let system = &self.system;
        let mut random = Random::new(start.seed);
        let mut simulator = self.started(start, &mut random)?;
        let mut flow = match (start.time, &system.flow) {
            (Time::Stepped, _) => None,
            (Time::Continuous, Some(flow)) => Some(Probe::<f64>::new(system, flow)),
            (Time::Continuous, None) => return Err(Fault::NoContinuousTime.into()),
        };
        if start.parts > 1 && flow.is_none() {
            return Err(Fault::VariesWithinPeriod.into());
        }
        let (mut last, rest) = start.end.unwrap_or((system.spec.max_steps, 0.0));
        let length = system.period.map_or(1.0, Decimal::nearest);
        let (states, layout) = (system.state.len(), system.layout());
        let (elapsed, instants) = (
            layout.position(Input::Elapsed),
            INSTANTS.next_multiple_of(start.parts),
        );
        let steps = system.flow_substeps.div_ceil(instants);

        let mut record = |period: u64, inputs: &[f64], action, reward| {
            take(Instant {
                period,
                time: period as f64 * length + inputs[elapsed],
                inputs: inputs.to_vec(),
                action,
                reward,
            })
        };
        'run: for period in 0.. {
            let finite = simulator.state().iter().all(|x| x.is_finite());
            if !finite || (period == last && (rest <= 0.0 || flow.is_none())) {
                record(period, &simulator.inputs, None, None);
                break;
            }
            let action = self.decide(policy, start, period as usize, &mut simulator, &mut random);
            *simulator.input(Input::Action) = action.0.into();
            let mut inputs = simulator.inputs.clone();
            let (reward, ends) = simulator.step(action.0.into());
            if !record(period, &inputs, Some(action), Some(reward)) {
                break;
            }
            if let Some(flow) = &mut flow {
                let span = if period == last { rest } else { length };
                for instant in 1..=instants {
                    let part =
                        period as usize * start.parts + (instant - 1) * start.parts / instants;
                    for (i, (name, _)) in system.disturbances.iter().enumerate() {
                        let given = start.disturbances.get(part).and_then(|row| row.get(name));
                        let input = &mut inputs[layout.position(Input::Disturbance(i))];
                        *input = given.copied().unwrap_or(*input);
                    }
                    let until = span.min(length * instant as f64 / instants as f64);
                    let step = (until - inputs[elapsed]) / steps as f64;
                    (0..steps).for_each(|_| integrate(flow, &mut inputs, states, elapsed, step));
                    let is_next_period = instant == instants && period < last;
                    if !is_next_period && !record(period, &inputs, Some(action), None) {
                        break 'run;
                    } else if until == span {
                        break;
                    }
                }
                simulator.state_mut().copy_from_slice(&inputs[..states]);
            }
            if period == last {
                break;
            } else if ends != 0.0 && start.end.is_none() {
                last = period + 1;
            }
        }
        Ok(())
    }

    fn started(&self, start: &Start, random: &mut Random) -> Result<Simulator<f64>, Error> {
        let system = &self.system;
        let unknowns = system.unknowns.iter().map(|(name, _)| name);
        let known: Vec<&String> = system.state.iter().chain(unknowns).collect();
        if let Some(name) = start.values.keys().find(|name| !known.contains(name)) {
            return Err(Fault::from(Unknown::new("variable", name, known)).into());
        }
        let mut simulator = Simulator::new(system);
        for (i, name) in system.state.iter().enumerate() {
            simulator.state_mut()[i] = match (start.values.get(name), self.reset[i]) {
                (Some(&value), _) => value,
                (None, Some(_)) => system.reset.rounded(random.within(system.reset.ranges[i])),
                (None, None) => {
                    return Err(Error::from(Fault::StartLacks(name.to_string())));
                }
            };
        }
        for (i, (name, range)) in system.unknowns.iter().enumerate() {
            *simulator.input(Input::Unknown(i)) = choose(Some(&start.values), name, *range, random);
        }
        Ok(simulator)
    }

    /// The action of `period`, whose disturbances and controls are put into the simulator.
    fn decide(
        &self,
        policy: Option<&dyn Policy>,
        start: &Start,
        period: usize,
        simulator: &mut Simulator<f64>,
        random: &mut Random,
    ) -> Action {
        let System {
            spec,
            noise,
            disturbances,
            ..
        } = &self.system;
        let sensed = |((feature, name), &error): ((&f64, &String), _)| {
            (feature
                + choose(
                    start.noise.get(period),
                    name,
                    Range::around_zero(error),
                    random,
                )) as f32
        };
        let observation: Vec<f32> = simulator
            .observe()
            .iter()
            .zip(&spec.features)
            .zip(noise)
            .map(sensed)
            .collect();
        for (i, (name, range)) in disturbances.iter().enumerate() {
            *simulator.input(Input::Disturbance(i)) = choose(
                start.disturbances.get(period * start.parts),
                name,
                *range,
                random,
            );
        }
        let listed = || {
            spec.actions
                .iter()
                .position(|name| Some(name) == start.actions.get(period))
        };
        let idle = [Law::Affine(vec![
            Affine::of_weights(&[], 0.0);
            spec.controls.len()
        ])];
        let (action, laws) = match policy {
            Some(policy) => (policy.act(&observation), policy.laws()),
            None => (Action::at(listed().unwrap_or(0)), &idle[..]),
        };
        simulator.hold(laws, action.0.into(), |feature, _| observation[feature]);
        action
    }
}

/// The given value of `name`, or else a draw.
fn choose(given: Option<&Values>, name: &str, range: Range, random: &mut Random) -> f64 {
    let given = given.and_then(|values| values.get(name));
    given.copied().unwrap_or_else(|| random.within(range))
}

/// Moves the state in `inputs`, and the time at index `elapsed`, along the flow by `step`.
fn integrate(flow: &mut Probe<f64>, inputs: &mut [f64], states: usize, elapsed: usize, step: f64) {
    let began = inputs[elapsed];
    let next = runge_kutta(&inputs[..states].to_vec(), step, |into, state| {
        inputs[..states].copy_from_slice(state);
        inputs[elapsed] = began + into;
        flow.read(inputs).to_vec()
    });
    inputs[..states].copy_from_slice(&next);
    inputs[elapsed] = began + step;
}
