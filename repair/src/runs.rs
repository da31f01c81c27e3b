//! What a policy does in a batch of runs, in single precision: its margin on the properties, and its return.

use std::array::from_fn;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use soundwood_envs::{
    ClosedLoop, Detail, Input, LANES, Lanes, Monitor, Number, Probe, Property, Range, Simulator,
    System, Time,
};

use soundwood_verifier::Bounds;

use crate::Random;
use crate::batch::{Batch, Kind, Row};
use crate::rests::Rests;

/// Two values this share of a range from its middle vary as much as a uniform draw from it does.
const UNIFORM_DEVIATION: f32 = 0.289;
/// A claim that only its horizon ends is watched for an episode's length after `after`, within these limits.
const WATCHED: [u64; 2] = [100, 1000];
/// No run is longer than this, so that single precision counts its periods, and an interruption is soon seen.
const MAX_PERIODS: u64 = 100_000;
/// The counted nanoseconds of a period's own loops, of one input, and of an operation: compiled, and on the tape.
const PERIOD_EFFORT: u64 = 60;
const INPUT_EFFORT: u64 = 8;
const OPERATION_EFFORT: [u64; 2] = [2, 5];

/// Chooses each lane's action, or sets its controls.
pub trait Policy {
    fn act(&mut self, readings: &[Row]) -> Row;
    fn steer(&mut self, readings: &[Row], controls: &mut [Row]);
    /// The nanoseconds that either takes.
    fn effort(&self) -> u64;
}

/// Sees the simulator at each control instant, and which lanes are still going.
pub type Observer<'a> = &'a mut dyn FnMut(&mut Simulator<Row>, [bool; LANES]);

/// Claims about the same starts, which one batch of runs serves.
pub struct Group {
    /// The indices of their properties.
    properties: Vec<usize>,
    monitors: Vec<Monitor>,
    /// For each claim, the margins of `always`, the goal and `at_end` that count as 1.
    scales: Vec<[f32; 3]>,
    boxes: Vec<Vec<[f32; 2]>>,
    /// The usual length of a run, and the longest that any claim is about.
    periods: [u64; 2],
    closed_loop: ClosedLoop<Row>,
    /// Copies of it, which threads borrow.
    spares: Mutex<Vec<ClosedLoop<Row>>>,
    period_effort: u64,
}

pub struct Runs<'a> {
    system: &'a System,
    /// The last has no claims: it is the environment's episodes.
    groups: Vec<Group>,
    /// The unit of perturbation: each state variable's mean change in a period.
    pub changes: Vec<f32>,
    has_reward: bool,
    /// In nanoseconds, which are counted and not timed.
    effort: AtomicU64,
}

impl Group {
    fn new(
        system: &System,
        initial: &[Vec<Range>],
        time: Time,
        claims: &[(usize, &Property)],
    ) -> Self {
        // A claim in both kinds of time is watched once.
        let mut monitors: Vec<Monitor> = Vec::new();
        for monitor in claims.iter().flat_map(|claim| claim.1.monitors()) {
            monitors.extend(Some(monitor).filter(|monitor| !monitors.contains(monitor)));
        }
        let usual = |monitor: &Monitor| match monitor.conditions.goal.or(monitor.conditions.at_end)
        {
            Some(_) => monitor.end,
            None => monitor.end.min(
                monitor
                    .after
                    .saturating_add(system.spec.max_steps.clamp(WATCHED[0], WATCHED[1])),
            ),
        };
        let longest = |length: &dyn Fn(&Monitor) -> u64| {
            monitors
                .iter()
                .map(length)
                .max()
                .unwrap_or(system.spec.max_steps)
                .min(MAX_PERIODS)
        };
        let ends = |range: &Range| [range.low, range.high].map(|end| end.nearest() as f32);
        let unknowns = system.unknowns.iter().map(|unknown| &unknown.1);
        let closed_loop =
            ClosedLoop::new(system, time, monitors.iter().copied(), Detail::Margins, 1);
        let simulator = &closed_loop.simulator;
        let step = (simulator.substeps() * simulator.cost()) as u64
            * OPERATION_EFFORT[usize::from(!simulator.is_native())];
        let inputs = system.state.len() + closed_loop.ranges.len();
        Self {
            properties: claims.iter().map(|claim| claim.0).collect(),
            scales: vec![[1.0; 3]; monitors.len()],
            boxes: (initial
                .iter()
                .map(|ranges| ranges.iter().chain(unknowns.clone()).map(ends).collect()))
            .collect(),
            periods: [longest(&usual), longest(&|monitor| monitor.end)],
            period_effort: PERIOD_EFFORT
                + step
                + INPUT_EFFORT * inputs as u64
                + OPERATION_EFFORT[1] * closed_loop.watch.margin_cost() as u64,
            monitors,
            closed_loop,
            spares: Mutex::default(),
        }
    }

    /// The least margin of any claim in each lane, after `last` periods. It is at most 1, and a failure's is from -1 to 0.
    fn margins(&self, closed_loop: &ClosedLoop<Row>, last: u64) -> Row {
        /// How much of a failure's depth is for how early it comes. The rest is for how far the run goes wrong.
        const EARLINESS: f32 = 0.3;
        let watch = &closed_loop.watch;
        let margin = |lane: usize| {
            let claims = self.monitors.iter().zip(&self.scales).enumerate();
            let margins = claims.flat_map(|(at, (monitor, scales))| {
                let (robustness, conditions) = (watch.robustness(at), monitor.conditions);
                let goal = match robustness.arrival.0[lane] {
                    f32::INFINITY => robustness.nearness.0[lane].min(0.0) / scales[1],
                    arrival => 1.0 - arrival / (monitor.end + 1) as f32,
                };
                [
                    conditions
                        .always
                        .map(|_| robustness.safety.0[lane] / scales[0]),
                    conditions.goal.map(|_| goal),
                    conditions
                        .at_end
                        .map(|_| robustness.ending.0[lane] / scales[2]),
                ]
            });
            let least = margins.flatten().fold(1.0, f32::min);
            let Some(failure) = watch.failures[lane] else {
                return least.max(f32::MIN_POSITIVE);
            };
            let depth = 1.0 - (1.0 - least.min(0.0)).sqrt().sqrt().recip();
            -(1.0 - EARLINESS) * depth
                - EARLINESS * (1.0 - failure.period as f32 / (last + 1) as f32)
        };
        Lanes(from_fn(margin))
    }
}

impl<'a> Runs<'a> {
    /// Margins and perturbations are sized from the runs of `teacher`.
    pub fn new(
        system: &'a System,
        properties: &[&Property],
        has_reward: bool,
        teacher: &mut dyn Policy,
        random: &mut Random,
    ) -> Self {
        let mut alike: Vec<Vec<(usize, &Property)>> = Vec::new();
        for claim in properties.iter().copied().enumerate() {
            // Of two claims that differ only in their kind of time, one stands for both.
            let fits = |other: &(usize, &Property)| {
                other.1.is_like(claim.1)
                    || (&other.1.initial, other.1.time) == (&claim.1.initial, claim.1.time)
            };
            match alike.iter_mut().find(|claims| claims.iter().any(fits)) {
                Some(claims) => claims.push(claim),
                None => alike.push(vec![claim]),
            }
        }
        let group = |claims: &Vec<(usize, &Property)>| {
            let is_stepped = claims.iter().any(|claim| claim.1.time == Time::Stepped);
            let time = if is_stepped {
                Time::Stepped
            } else {
                Time::Continuous
            };
            Group::new(system, &claims[0].1.initial, time, claims)
        };
        let episodes = Group::new(
            system,
            std::slice::from_ref(&system.reset.ranges),
            Time::Stepped,
            &[],
        );
        let mut runs = Self {
            system,
            groups: alike.iter().map(group).chain([episodes]).collect(),
            has_reward,
            changes: Vec::new(),
            effort: AtomicU64::new(0),
        };
        runs.size(teacher, random);
        runs
    }

    fn size(&mut self, teacher: &mut dyn Policy, random: &mut Random) {
        let (mut sums, mut count) = (vec![0.0; self.system.state.len()], 0.0f32);
        for at in 0..self.groups().len() {
            let mut system = self.system.clone();
            let one = system.tape.literal(1);
            let conditions = self.groups[at]
                .monitors
                .iter()
                .map(|monitor| monitor.conditions);
            let truths = conditions.flat_map(|claim| [claim.always, claim.goal, claim.at_end]);
            let margins: Vec<_> = truths
                .map(|truth| truth.map_or(one, |id| system.tape.margin(id)))
                .collect();
            let (mut probe, mut ranges) = (
                Probe::new(&system, &margins),
                vec![[0.0f32; 2]; margins.len()],
            );
            let mut before: Vec<Row> = Vec::new();
            let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
                let margins = probe.read(&simulator.inputs);
                let is_finite =
                    |lane: usize| simulator.state().iter().all(|row| row.0[lane].is_finite());
                for lane in (0..LANES).filter(|&lane| going[lane] && is_finite(lane)) {
                    for ([low, high], margin) in ranges.iter_mut().zip(margins) {
                        (*low, *high) = (low.min(margin.0[lane]), high.max(margin.0[lane]));
                    }
                    for (sum, (now, before)) in
                        sums.iter_mut().zip(simulator.state().iter().zip(&before))
                    {
                        *sum += (now.0[lane] - before.0[lane]).abs();
                    }
                    count += 1.0;
                }
                before = simulator.state().to_vec();
            };
            self.follow(
                &self.draw(at, Kind::Hard, random),
                teacher,
                0.0,
                1,
                Some(&mut observer),
            );
            let scale = |[low, high]: [f32; 2], is_goal: bool| {
                let sizes = [if is_goal { -low } else { high }, -low];
                sizes
                    .into_iter()
                    .find(|size| size.is_normal())
                    .unwrap_or(1.0)
            };
            self.groups[at].scales = (ranges
                .chunks(3)
                .map(|claim| from_fn(|i| scale(claim[i], i == 1))))
            .collect();
        }
        self.changes = sums.iter().map(|sum| sum / count.max(1.0)).collect();
    }

    /// The states of a batch's runs, period by period.
    pub fn states(&self, batch: &Batch, policy: &mut dyn Policy) -> Vec<Vec<f64>> {
        /// Later ones are left out.
        const MOST: usize = 32_000;
        let mut states: Vec<Vec<f64>> = Vec::new();
        let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
            let lanes = (0..LANES)
                .filter(|&lane| going[lane])
                .take(MOST - states.len());
            states.extend(lanes.map(|lane| {
                Vec::from_iter(simulator.state().iter().map(|row| f64::from(row.0[lane])))
            }));
        };
        self.follow(batch, policy, 0.0, 1, Some(&mut observer));
        states
    }

    /// The rests that lie near the runs of `policy`.
    pub fn rests(
        &self,
        properties: &[Property],
        policy: &mut dyn Policy,
        random: &mut Random,
    ) -> Rests {
        /// The searches start from among this many of the first states.
        const STATES: usize = 4000;
        let mut states = self.states(&self.draw(0, Kind::Hard, random), policy);
        states.truncate(STATES);
        Rests::new(self.system, properties, &states, &self.changes, random)
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups[..self.groups.len() - 1]
    }

    /// The group that has the property of this index.
    pub fn group_of(&self, property: usize) -> usize {
        let has_it = |group: &Group| group.properties.contains(&property);
        self.groups
            .iter()
            .position(has_it)
            .expect("every property is in a group")
    }

    /// Whether some claim is about longer runs than usual.
    pub fn has_long_runs(&self, group: usize) -> bool {
        self.groups[group].periods[0] < self.groups[group].periods[1]
    }

    /// Whether runs from one state can differ: by noise, disturbances or unknown constants.
    pub fn are_uncertain(&self) -> bool {
        !(self.groups[0].closed_loop.ranges.is_empty() && self.system.unknowns.is_empty())
    }

    /// The length of a group's runs that are `stretch` times as long as usual, where its claims go that far.
    pub fn periods(&self, group: usize, stretch: u64) -> u64 {
        let [usual, longest] = self.groups[group].periods;
        (stretch * usual).min(longest)
    }

    pub fn draw(&self, group: usize, kind: Kind, random: &mut Random) -> Batch {
        self.draw_from(group, kind, &self.groups[group].boxes, random)
    }

    /// Hard runs from those of a group's starts that lie in some boxes of states.
    pub fn draw_within(&self, group: usize, states: &[Vec<Bounds>], random: &mut Random) -> Batch {
        let own = &self.groups[group].boxes;
        let meet = |own: &Vec<[f32; 2]>, state: &Vec<Bounds>| {
            let mut met = own.clone();
            for ([low, high], bounds) in met.iter_mut().zip(state) {
                (*low, *high) = (low.max(bounds[0] as f32), high.min(bounds[1] as f32));
            }
            met.iter().all(|[low, high]| low <= high).then_some(met)
        };
        let met: Vec<_> = (own.iter())
            .flat_map(|own| states.iter().filter_map(move |state| meet(own, state)))
            .collect();
        self.draw_from(
            group,
            Kind::Hard,
            if met.is_empty() { own } else { &met },
            random,
        )
    }

    fn draw_from(
        &self,
        group: usize,
        kind: Kind,
        boxes: &[Vec<[f32; 2]>],
        random: &mut Random,
    ) -> Batch {
        let closed_loop = &self.groups[group].closed_loop;
        let perturbed = if kind == Kind::Hard {
            self.system.state.len()
        } else {
            0
        };
        Batch::draw(
            group,
            kind,
            boxes,
            closed_loop.ranges.len() + perturbed,
            random,
        )
    }

    /// A system with no reward has no episodes but its first claims' runs.
    pub fn draw_episodes(&self, random: &mut Random) -> Batch {
        self.draw(
            if self.has_reward {
                self.groups().len()
            } else {
                0
            },
            Kind::Ordinary,
            random,
        )
    }

    /// The work so far, in about microseconds.
    pub fn work(&self) -> u64 {
        self.effort.load(Ordering::Relaxed) / 1000
    }

    /// Counts other work, in microseconds.
    pub fn spend(&self, work: u64) {
        self.effort.fetch_add(1000 * work, Ordering::Relaxed);
    }

    /// Each lane's margin or, in the environment's episodes, its return. Every period, each state variable is pushed by
    /// `perturbation` times its mean change. Runs are `stretch` times as long as usual, where the claims go that far.
    pub fn follow(
        &self,
        batch: &Batch,
        policy: &mut dyn Policy,
        perturbation: f32,
        stretch: u64,
        mut observer: Option<Observer>,
    ) -> Row {
        let group = &self.groups[batch.group];
        let spares = || {
            group
                .spares
                .lock()
                .expect("no thread panics while it holds the spares")
        };
        let spare = spares().pop();
        let mut closed_loop = spare.unwrap_or_else(|| group.closed_loop.clone());
        closed_loop.start_at(&batch.starts);

        let (last, has_claims) = (
            self.periods(batch.group, stretch),
            !group.monitors.is_empty(),
        );
        let (mut earned, mut is_earning, mut period) = (Row::of(0.0), Row::of(1.0), 0);
        while period < last
            && if has_claims {
                !closed_loop.watch.is_over()
            } else {
                is_earning.0 != [0.0; LANES]
            }
        {
            if let Some(observer) = &mut observer {
                let going = from_fn(|lane| {
                    is_earning.0[lane] != 0.0 && (!has_claims || closed_loop.watch.is_open(lane))
                });
                observer(&mut closed_loop.simulator, going);
            }
            self.disturb(&mut closed_loop, batch, period, perturbation);
            match self.system.spec.controls[..] {
                [] => closed_loop.advance(|readings| policy.act(readings)),
                _ => closed_loop.drive(|readings, controls| policy.steer(readings, controls)),
            }
            if has_claims {
                closed_loop.watch.look(&closed_loop.simulator.inputs);
            } else {
                let (reward, ends) = closed_loop.simulator.outcome();
                earned = is_earning.select(earned + reward, earned);
                is_earning = ends.select(Row::of(0.0), is_earning);
            }
            period += 1;
        }
        let result = if has_claims {
            group.margins(&closed_loop, last)
        } else {
            earned
        };
        spares().push(closed_loop);
        let effort = (period + 10) * (group.period_effort + policy.effort());
        self.effort.fetch_add(effort, Ordering::Relaxed);
        result
    }

    /// How an observer ends the runs of a claim: they all fail.
    pub fn end(simulator: &mut Simulator<Row>) {
        simulator.state_mut().fill(Lanes([f32::NAN; LANES]));
    }

    /// Sets a period's sensor errors and disturbances, and perturbs the state.
    #[inline]
    fn disturb(
        &self,
        closed_loop: &mut ClosedLoop<Row>,
        batch: &Batch,
        period: u64,
        perturbation: f32,
    ) {
        let (sensors, inputs) = (closed_loop.errors.len(), closed_loop.ranges.len());
        for input in 0..inputs {
            let [low, high] = closed_loop.ranges[input].map(|end| end as f32);
            let ends = match batch.kind {
                Kind::Hard => [low, high],
                Kind::Ordinary => [-1.0, 1.0]
                    .map(|side| low.midpoint(high) + side * UNIFORM_DEVIATION * (high - low)),
            };
            *match input.checked_sub(sensors) {
                None => &mut closed_loop.errors[input],
                Some(index) => closed_loop.simulator.input(Input::Disturbance(index)),
            } = batch.side(period, input, ends);
        }
        if perturbation > 0.0 {
            for (i, (row, change)) in closed_loop
                .simulator
                .state_mut()
                .iter_mut()
                .zip(&self.changes)
                .enumerate()
            {
                *row = *row
                    + batch.side(
                        period,
                        inputs + i,
                        [-1.0, 1.0].map(|side| side * perturbation * change),
                    );
            }
        }
    }
}
