//! States at which the plant is at rest, under one action or under chatter between two.
//!
//! A run that comes close to a closed loop's saddle lingers there for any time, and then leaves. That breaks a claim about
//! arriving, from starts too few for any simulation to meet. So the rests are solved for, and a tree is to have none that matters.

use std::array::from_fn;

use rand::RngExt;
use soundwood_envs::{LANES, Lanes, Number, Probe, Property, Simulator, System};

use crate::Random;
use crate::batch::Row;
use crate::runs::Policy;
use crate::still::Solver;

/// How many searches for a rest are made, and how many rests are kept.
const SEARCHES: usize = 400;
const MAX_RESTS: usize = 96;
/// Under chatter, one action has a whole number of these parts of the periods.
const PARTS: u32 = 8;
/// Runs from around a rest are watched for this many periods.
const WATCHED: u64 = 50;

struct Rest {
    actions: [usize; 2],
    /// The simulator's inputs in each lane. The later the lane, the further it may lie from the rest.
    around: Vec<Row>,
    /// The features there, after half of the difference that each action makes.
    readings: [Vec<Row>; 2],
    /// Whether some goal is still to be reached there.
    is_short: bool,
}

pub struct Rests {
    rests: Vec<Rest>,
    simulator: Simulator<Row>,
    /// What is to hold from some period on.
    settled: Probe<Row>,
}

impl Rests {
    /// The rests that lie nearest to some of these `states`. There are none unless a property is about arriving.
    /// `changes` has each variable's mean change in a period.
    pub fn new(
        system: &System,
        properties: &[Property],
        states: &[Vec<f64>],
        changes: &[f32],
        random: &mut Random,
    ) -> Self {
        let monitors = || properties.iter().flat_map(Property::monitors);
        let goals: Vec<_> = monitors()
            .flat_map(|monitor| [monitor.conditions.goal, monitor.conditions.at_end])
            .flatten()
            .collect();
        let settled: Vec<_> = monitors()
            .filter(|monitor| monitor.after > 0)
            .flat_map(|monitor| monitor.conditions.always)
            .collect();
        let mut this = Self {
            rests: Vec::new(),
            simulator: Simulator::new(system),
            settled: Probe::new(system, &settled),
        };
        let mut solver = Solver::new(system, properties, changes);
        let (mut is_reached, actions) =
            (Probe::<Row>::new(system, &goals), system.spec.actions.len());
        let searches = if goals.len() + settled.len() == 0 || states.is_empty() {
            0
        } else {
            SEARCHES
        };
        for _ in 0..searches {
            let pair = [0; 2].map(|_| random.random_range(0..actions));
            let share = f64::from(random.random_range(1..PARTS)) / f64::from(PARTS);
            let start = states[random.random_range(0..states.len())].clone();
            let Some(state) = solver
                .solve(start, pair, share)
                .filter(|_| this.rests.len() < MAX_RESTS)
            else {
                continue;
            };
            let [first, second] = pair.map(|action| solver.after(&state, action));
            let mut around = vec![Row::of(0.0); system.layout().inputs()];
            for (i, (row, &middle)) in around
                .iter_mut()
                .zip(state.iter().chain(&solver.others))
                .enumerate()
            {
                let radius = |lane: usize| {
                    changes
                        .get(i)
                        .map_or(0.0, |change| change * lane as f32 / LANES as f32)
                };
                *row = Lanes(from_fn(|lane| {
                    middle as f32 + radius(lane) * random.random_range(-1.0..1.0)
                }));
            }
            let readings = [0.5, -0.5].map(|side| {
                this.simulator.inputs.copy_from_slice(&around);
                for (row, (a, b)) in this
                    .simulator
                    .state_mut()
                    .iter_mut()
                    .zip(first.iter().zip(&second))
                {
                    *row = *row + Row::of(side * (a - b));
                }
                this.simulator.observe().to_vec()
            });
            let is_short = is_reached.read(&around).iter().any(|row| row.0[0] == 0.0);
            let rest = Rest {
                actions: pair,
                around,
                readings,
                is_short,
            };
            if !this.rests.iter().any(|other| other.is_like(&rest)) {
                this.rests.push(rest);
            }
        }
        this
    }

    /// How many rests at which a run may be late the policy has, counting one that it nearly has in part; and the nanoseconds
    /// that this took.
    pub fn count(&self, policy: &mut dyn Policy) -> (f64, u64) {
        let (mut lanes, mut effort) = (0, 0);
        for rest in &self.rests {
            // Each action leads to where the other is taken.
            let [after_first, after_second] = rest
                .readings
                .each_ref()
                .map(|readings| policy.act(readings));
            let [first, second] = rest.actions.map(|action| action as f32);
            let stays = (0..LANES)
                .filter(|&lane| after_first.0[lane] == second && after_second.0[lane] == first)
                .count();
            effort += 2 * policy.effort();
            if stays > 0 && (rest.is_short || self.is_left(rest, policy, &mut effort)) {
                lanes += stays;
            }
        }
        (lanes as f64 / LANES as f64, effort)
    }

    /// Whether some run from around a rest breaks what is to hold from some period on.
    fn is_left(&self, rest: &Rest, policy: &mut dyn Policy, effort: &mut u64) -> bool {
        let (mut simulator, mut settled) = (self.simulator.clone(), self.settled.clone());
        simulator.inputs.copy_from_slice(&rest.around);
        (0..WATCHED).any(|_| {
            *effort += policy.effort() + 5 * (simulator.cost() * simulator.substeps()) as u64;
            let action = policy.act(simulator.observe());
            simulator.advance(action);
            settled
                .read(&simulator.inputs)
                .iter()
                .any(|row| row.0.contains(&0.0))
        })
    }
}

impl Rest {
    /// Whether a policy could hardly tell them apart: in each feature, the one lies well inside the other's lanes.
    fn is_like(&self, other: &Self) -> bool {
        let is_near = |(own, other): (&Row, &Row)| {
            let radius = own
                .0
                .iter()
                .fold(0.0, |most: f32, value| most.max((value - own.0[0]).abs()));
            (other.0[0] - own.0[0]).abs() <= 0.5 * radius
        };
        let flipped = usize::from(self.actions != other.actions);
        self.actions == [other.actions[flipped], other.actions[1 - flipped]]
            && self.readings[0]
                .iter()
                .zip(&other.readings[flipped])
                .all(is_near)
    }
}
