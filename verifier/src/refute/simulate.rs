//! Simulated runs, scored by how close they come to failing. Nothing here is rigorous.

use soundwood_envs::{
    Action, Decimal, Input, LANES, Lanes, Policy, Probe, Simulated, Simulator, System,
};
use soundwood_trees::LaneTree;

use super::confirm::Failing;
use super::trial::{Trial, Weather};
use crate::arithmetic::Interval;
use crate::problem::Problem;
use crate::{Clause, Counterexample};

/// The most Runge-Kutta steps in a period.
const MAX_SUBSTEPS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// Larger is nearer to failing, and failing is about 0.
    pub badness: f64,
    /// The period in which the run failed.
    pub failure: Option<u64>,
    /// Whether it seemed to fail only because its state was no longer a number.
    pub undefined: bool,
}

/// A simulator of the claim's kind of time, with a probe for its conditions.
#[derive(Clone)]
pub struct Rig<N> {
    pub simulator: Simulator<N>,
    substeps: usize,
    substep: f64,
    /// Gives the truth and the margin of `always`, the goal and `at_end`; a missing one is true.
    pub conditions: Probe<N>,
}

impl<N: Simulated> Rig<N> {
    pub fn new(problem: &Problem, substeps: usize) -> Self {
        let mut system: System = problem.system.clone();
        let mut substep = 0.0;
        if let Some((flow, period)) = system
            .flow
            .as_ref()
            .zip(system.period)
            .filter(|_| problem.is_continuous())
        {
            let length = Decimal::shortest(period.nearest() / substeps as f64).unwrap_or(period);
            (system.next, system.native, substep) = (
                system.tape.runge_kutta(flow, length),
                None,
                length.nearest(),
            );
            (system.reward, system.terminate) = (system.next[0], system.next[0]);
        }
        let (tape, conditions) = (&mut system.tape, problem.conditions);
        let one = tape.literal(1);
        let both = |truth: Option<_>| truth.map_or([one, one], |truth| [truth, tape.margin(truth)]);
        let outputs = [conditions.always, conditions.goal, conditions.at_end]
            .map(both)
            .concat();
        Self {
            simulator: Simulator::new(&system),
            substeps,
            substep,
            conditions: Probe::new(&system, &outputs),
        }
    }

    /// Sets the clock to a substep of a period.
    fn set_time(&mut self, period: u64, substep: usize) {
        *self.simulator.input(Input::Period) = N::of(period as f64);
        *self.simulator.input(Input::Elapsed) = N::of(substep as f64 * self.substep);
    }

    /// Goes through one whole period.
    pub fn advance(&mut self, period: u64, action: N) {
        for substep in 0..self.substeps {
            self.set_time(period, substep);
            self.simulator.step(action);
        }
        self.set_time(period + 1, 0);
    }
}

impl Rig<f64> {
    /// Goes to the trial's start.
    pub fn begin(&mut self, trial: &Trial) {
        self.simulator.inputs[..trial.values.len()].copy_from_slice(&trial.values);
        self.set_time(0, 0);
    }

    /// A rig whose relative error in a period is about `tolerance`.
    pub fn calibrated(problem: &Problem, tolerance: f64) -> Self {
        // Substeps are doubled until that hardly changes the first period from a corner of the starts.
        let first_period = |rig: &mut Rig<f64>| {
            rig.simulator
                .inputs
                .iter_mut()
                .zip(&problem.limits[0])
                .for_each(|(input, limits)| *input = limits.hi);
            rig.advance(0, 0.0);
            rig.simulator.state().to_vec()
        };
        let mut single = Rig::new(problem, 1);
        while problem.is_continuous() && single.substeps < MAX_SUBSTEPS {
            let mut finer = Rig::new(problem, 2 * single.substeps);
            let (coarse, fine) = (first_period(&mut single), first_period(&mut finer));
            let size = fine.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
            if coarse
                .iter()
                .zip(fine)
                .all(|(a, b)| (a - b).abs() <= tolerance * size)
            {
                break;
            }
            single = finer;
        }
        single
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
        let single = Rig::calibrated(problem, 1e-5);
        Self {
            lanes: Rig::new(problem, single.substeps),
            single,
            tree: problem.tree.as_ref().map(LaneTree::new),
            weather_limits: Weather::limits(problem.system),
        }
    }

    /// Runs [`LANES`] trials for at most `length` periods after `after`. Returns their scores and the work.
    pub fn run(&mut self, problem: &Problem, trials: &[Trial], length: u64) -> (Vec<Score>, u64) {
        /// However late `after` is, a batch ends after this many periods.
        const MAX_WAIT: u64 = 1_000_000;
        let (rig, after) = (&mut self.lanes, problem.property.after);
        let end = problem
            .end()
            .min(after.min(MAX_WAIT).saturating_add(length));
        let has_goal = problem.conditions.goal.is_some();
        for (i, input) in rig
            .simulator
            .inputs
            .iter_mut()
            .enumerate()
            .take(trials[0].values.len())
        {
            *input = Lanes(std::array::from_fn(|lane| trials[lane].values[i]));
        }
        let mut weathers: Vec<Weather> = trials
            .iter()
            .map(|trial| trial.weather(&self.weather_limits))
            .collect();
        let mut scores = [Score {
            badness: f64::NEG_INFINITY,
            failure: None,
            undefined: false,
        }; LANES];
        let mut running = [true; LANES];
        let mut readings = Vec::new();
        let (mut action, mut steps) = (Lanes::default(), 0);
        'periods: for period in 0..=end {
            for substep in 0..rig.substeps {
                rig.set_time(period, substep);
                let values = rig.conditions.read(&rig.simulator.inputs);
                let last = period == problem.end();
                for lane in (0..LANES)
                    .filter(|&lane| running[lane])
                    .collect::<smallvec::SmallVec<[usize; LANES]>>()
                {
                    let ([safe, safety, met, nearness, ends_well, ending], score) = (
                        std::array::from_fn(|i| values[i].0[lane]),
                        &mut scores[lane],
                    );
                    let mut fails = false;
                    if period >= after && problem.conditions.always.is_some() {
                        (fails, score.badness) = (safe == 0.0, score.badness.max(-safety));
                    }
                    if has_goal && (met != 0.0 || period == end) {
                        // The later a run arrives, the nearer it is to failing.
                        let lateness = (period as f64 + 1.0) / (problem.end() as f64 + 1.0) - 1.0;
                        score.badness = score.badness.max(if met != 0.0 {
                            lateness
                        } else {
                            lateness - nearness
                        });
                        (running[lane], fails) = (false, fails || (met == 0.0 && last));
                    }
                    if last && problem.conditions.at_end.is_some() {
                        (fails, score.badness) =
                            (fails || ends_well == 0.0, score.badness.max(-ending));
                    }
                    if fails {
                        score.undefined = rig
                            .simulator
                            .state()
                            .iter()
                            .any(|value| !value.0[lane].is_finite());
                        (running[lane], score.failure) =
                            (false, Some(period).filter(|_| !score.undefined));
                    }
                }
                // The earliest failure is the easiest to confirm.
                if period == end
                    || !running.contains(&true)
                    || scores.iter().any(|score| score.failure.is_some())
                {
                    break 'periods;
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
                rig.simulator.step(action);
                steps += 1;
            }
        }

        let operations =
            rig.simulator.cost() + rig.conditions.cost() + 30 + 10 * self.weather_limits.len();
        (scores.to_vec(), 10 + steps * operations as u64 / 40)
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
            rig.advance(period, action.unwrap_or(Action(0)).0.into());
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
