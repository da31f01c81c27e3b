//! Simulated runs, scored by how close they come to failing. Nothing here is rigorous.

use std::array::from_fn;

use soundwood_envs::{Action, Decimal, Input, LANES, Lanes, Policy, Probe, Simulated, Simulator};
use soundwood_trees::LaneTree;

use super::confirm::Failing;
use super::trial::{Trial, Weather};
use crate::arithmetic::Interval;
use crate::problem::Problem;
use crate::{Clause, Counterexample};

/// A batch ends after about this much work, however long its runs should be, so that the clock is read in time.
const MAX_WORK: u64 = 400_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// Larger is nearer to failing, and failing is about 0.
    pub badness: f64,
    /// The period in which the run failed.
    pub failure: Option<u64>,
    /// Whether it seemed to fail only because its state was no longer a number.
    pub undefined: bool,
    has_arrived: bool,
    is_settled: bool,
}

impl Score {
    /// Takes the truth and the margin of each condition at an instant. Returns whether the run fails there.
    #[inline]
    fn judge(
        &mut self,
        problem: &Problem,
        period: u64,
        is_cut_off: bool,
        [safe, safety, met, nearness, ends_well, ending]: [f64; 6],
    ) -> bool {
        let (conditions, last) = (problem.conditions, period == problem.end());
        let mut fails = false;
        if !self.has_arrived && period >= problem.property.after && conditions.always.is_some() {
            (fails, self.badness) = (safe == 0.0, self.badness.max(-safety));
        }
        if !self.has_arrived && conditions.goal.is_some() && (met != 0.0 || is_cut_off) {
            // The later a run arrives, the nearer it is to failing.
            let lateness = (period as f64 + 1.0) / (problem.end() as f64 + 1.0) - 1.0;
            self.has_arrived = met != 0.0;
            self.badness = self.badness.max(if self.has_arrived {
                lateness
            } else {
                lateness - nearness
            });
            self.is_settled = self.has_arrived && conditions.at_end.is_none();
            fails |= last && !self.has_arrived;
        }
        if last && conditions.at_end.is_some() {
            (fails, self.badness) = (fails || ends_well == 0.0, self.badness.max(-ending));
        }
        fails
    }
}

/// A simulator of the claim's kind of time, with a probe for its conditions.
#[derive(Clone)]
pub struct Rig<N> {
    pub simulator: Simulator<N>,
    /// Gives the truth and the margin of `always`, the goal and `at_end`; a missing one is true.
    pub conditions: Probe<N>,
}

impl<N: Simulated> Rig<N> {
    pub fn new(problem: &Problem) -> Self {
        let mut system = problem.system.in_time(problem.property.time, 1);
        let (tape, conditions) = (&mut system.tape, problem.conditions);
        let one = tape.literal(1);
        let both = |truth: Option<_>| truth.map_or([one, one], |truth| [truth, tape.margin(truth)]);
        let outputs = [conditions.always, conditions.goal, conditions.at_end]
            .map(both)
            .concat();
        Self {
            simulator: Simulator::new(&system),
            conditions: Probe::new(&system, &outputs),
        }
    }
}

impl Rig<f64> {
    /// Goes to the trial's start.
    pub fn begin(&mut self, trial: &Trial) {
        self.simulator.inputs.fill(0.0);
        self.simulator.inputs[..trial.values.len()].copy_from_slice(&trial.values);
    }
}

#[derive(Clone)]
pub struct Bench {
    lanes: Rig<Lanes<f64>>,
    single: Rig<f64>,
    tree: Option<LaneTree>,
    pub weather_limits: Vec<Interval>,
}

impl Bench {
    pub fn new(problem: &Problem) -> Self {
        Self {
            lanes: Rig::new(problem),
            single: Rig::new(problem),
            tree: problem.tree.as_ref().map(LaneTree::new),
            weather_limits: Weather::limits(problem.system),
        }
    }

    /// Runs [`LANES`] trials for at most `length` periods after `after`. Returns their scores and the work.
    pub fn run(&mut self, problem: &Problem, trials: &[Trial], length: u64) -> (Vec<Score>, u64) {
        let end = self.last_period(problem, length);
        let (rig, is_sample) = (&mut self.lanes, trials[0].is_sample);
        for (i, input) in rig.simulator.inputs.iter_mut().enumerate() {
            *input = Lanes(from_fn(|lane| {
                trials[lane].values.get(i).copied().unwrap_or(0.0)
            }));
        }
        let mut weathers: Vec<Weather> = trials
            .iter()
            .map(|trial| trial.weather(&self.weather_limits))
            .collect();
        let mut scores = [Score {
            badness: f64::NEG_INFINITY,
            ..Score::default()
        }; LANES];
        let (mut readings, mut action, mut steps) = (Vec::new(), Lanes::default(), 0);
        let substeps = rig.simulator.substeps();
        for (period, substep) in
            (0..=end).flat_map(|period| (0..substeps).map(move |substep| (period, substep)))
        {
            let values = rig.conditions.read(&rig.simulator.inputs);
            for (lane, score) in scores
                .iter_mut()
                .enumerate()
                .filter(|(_, score)| !score.is_settled)
            {
                if score.judge(
                    problem,
                    period,
                    period == end,
                    from_fn(|i| values[i].0[lane]),
                ) {
                    score.undefined = rig
                        .simulator
                        .state()
                        .iter()
                        .any(|value| !value.0[lane].is_finite());
                    (score.is_settled, score.failure) =
                        (true, Some(period).filter(|_| !score.undefined));
                }
            }
            // The earliest failure is the easiest to confirm, and a search needs no other.
            let has_failure = !is_sample && scores.iter().any(|score| score.failure.is_some());
            if period == end || has_failure || scores.iter().all(|score| score.is_settled) {
                break;
            }
            if substep == 0 {
                readings.clear();
                readings.extend_from_slice(rig.simulator.observe());
                for (lane, weather) in weathers
                    .iter_mut()
                    .enumerate()
                    .filter(|_| !self.weather_limits.is_empty())
                {
                    let (noise, disturbances) =
                        weather.next(&self.weather_limits).split_at(readings.len());
                    readings
                        .iter_mut()
                        .zip(noise)
                        .for_each(|(reading, noise)| reading.0[lane] += noise);
                    for (i, &value) in disturbances.iter().enumerate() {
                        rig.simulator.input(Input::Disturbance(i)).0[lane] = value;
                    }
                }
                action = self
                    .tree
                    .as_mut()
                    .map_or(action, |tree| tree.act(&readings));
            }
            rig.simulator.substep(action, substep);
            steps += 1;
        }
        (scores.to_vec(), 10 + steps * self.step_effort() / 1000)
    }

    /// Roughly the nanoseconds that a step of all lanes takes.
    fn step_effort(&self) -> u64 {
        12 * (self.lanes.simulator.cost()
            + self.lanes.conditions.cost()
            + 30
            + 10 * self.weather_limits.len()) as u64
    }

    /// The period at which runs end that last for at most `length` after `after`.
    pub fn last_period(&self, problem: &Problem, length: u64) -> u64 {
        let affordable =
            1000 * MAX_WORK / (self.step_effort() * self.lanes.simulator.substeps() as u64);
        problem
            .end()
            .min(problem.property.after.saturating_add(length))
            .min(affordable.max(1))
    }

    /// The counterexample for a trial that is known to fail, having taken these actions. Where the policy cannot
    /// affect the claim, its actions are the simulator's.
    pub fn describe(
        &self,
        problem: &Problem,
        trial: &Trial,
        failing: Failing,
        actions: Vec<Action>,
    ) -> Option<Counterexample> {
        let run = self.replay(problem, trial, failing.1, Some(failing))?;
        Some(if problem.rules.has_tests() {
            Counterexample { actions, ..run }
        } else {
            run
        })
    }

    /// The trial's run in the reference simulator, if it fails at a control instant up to `latest`; or, given `until`,
    /// its run up to that failure whatever the conditions say.
    pub fn replay(
        &self,
        problem: &Problem,
        trial: &Trial,
        latest: u64,
        until: Option<Failing>,
    ) -> Option<Counterexample> {
        let (mut rig, system) = (self.single.clone(), problem.system);
        rig.begin(trial);
        let (initial, unknowns) = trial.values.split_at(system.state.len());
        let mut weather = trial.weather(&self.weather_limits);
        let (mut actions, mut noises, mut disturbances) = (Vec::new(), Vec::new(), Vec::new());
        let mut period = 0;
        let (violated, period, elapsed) = loop {
            let values = rig.conditions.read(&rig.simulator.inputs);
            let ([safe, met, ends_well], last) =
                ([0, 2, 4].map(|i| values[i] != 0.0), period == problem.end());
            match (until, problem.conditions.goal) {
                (Some(failure), _) if period >= failure.1 + u64::from(failure.2 > 0.0) => {
                    break failure;
                }
                (Some(_), _) => {}
                _ if !safe && period >= problem.property.after => {
                    break (Clause::Always, period, 0.0);
                }
                (_, Some(_)) if last && !met => break (Clause::Eventually, period, 0.0),
                _ if last && !ends_well => break (Clause::AtEnd, period, 0.0),
                (_, goal) if last || period >= latest || (goal.is_some() && met) => return None,
                _ => {}
            }
            let mut readings = rig.simulator.observe().to_vec();
            if !self.weather_limits.is_empty() {
                let (noise, values) = weather.next(&self.weather_limits).split_at(readings.len());
                readings
                    .iter_mut()
                    .zip(noise)
                    .for_each(|(reading, noise)| *reading += noise);
                values
                    .iter()
                    .enumerate()
                    .for_each(|(i, &value)| *rig.simulator.input(Input::Disturbance(i)) = value);
                noises.extend(
                    system
                        .noise
                        .iter()
                        .any(|&noise| noise != Decimal::ZERO)
                        .then(|| noise.to_vec()),
                );
                disturbances.extend((!values.is_empty()).then(|| values.to_vec()));
            }
            let observation: Vec<f32> = readings.iter().map(|&reading| reading as f32).collect();
            let action = problem.tree.as_ref().map(|tree| tree.act(&observation));
            actions.extend(action);
            rig.simulator.advance(action.unwrap_or(Action(0)).0.into());
            period += 1;
        };
        Some(Counterexample {
            initial: initial.to_vec(),
            unknowns: unknowns.to_vec(),
            violated,
            period,
            elapsed,
            actions,
            noise: noises,
            disturbances,
        })
    }
}
