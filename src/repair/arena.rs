//! Runs of one property side by side, in single precision: what every attack is made of.

use std::array::from_fn;

use rand::RngExt;
use soundwood_envs::{Input, LANES, Lanes, Number, Probe, Property, Range, Simulator, System};
use soundwood_trees::LaneTree;

use super::Random;

pub type Row = Lanes<f32>;

/// The margins of a property's conditions; one that it lacks is 1 throughout.
pub struct Margins<'a> {
    pub always: &'a Row,
    pub goal: &'a Row,
    pub at_end: &'a Row,
}

#[derive(Clone)]
pub struct Arena {
    pub simulator: Simulator<Row>,
    margins: Probe<Row>,
    /// For each box of starts, the range of each state variable and then of each unknown constant.
    boxes: Vec<Vec<[f32; 2]>>,
    /// Starts from which the verifier has refuted a tree.
    pub counterexamples: Vec<Vec<f32>>,
    /// Each feature's largest sensor error, and its present one; empty if there is no noise.
    noise: Vec<(f32, Row)>,
    disturbances: Vec<[f32; 2]>,
    readings: Vec<Row>,
    /// If there is one, it gets a random lane's observation at each step.
    pub log: Option<(Vec<f32>, Random)>,
    /// What a step costs, and what all have cost, in nanoseconds that are counted and not timed.
    step_effort: u64,
    pub effort: u64,
}

fn ends(range: &Range) -> [f32; 2] {
    [range.low.nearest() as f32, range.high.nearest() as f32]
}

impl Arena {
    pub fn new(system: &System, property: &Property) -> Self {
        let start = |ranges: &Vec<Range>| {
            ranges
                .iter()
                .chain(system.unknowns.iter().map(|unknown| &unknown.1))
                .map(ends)
                .collect()
        };
        let boxes: Vec<Vec<[f32; 2]>> = property.initial.iter().map(start).collect();
        let mut system = system.in_time(property.time, 1);
        let substeps = system.substep_count();
        let one = system.tape.literal(1);
        let margins = [&property.always, &property.eventually, &property.at_end];
        let margins = margins.map(|condition| {
            condition
                .as_ref()
                .map_or(one, |condition| system.tape.margin(condition.truth))
        });
        let noise = system
            .noise
            .iter()
            .map(|noise| (noise.nearest() as f32, Row::default()));
        let simulator = Simulator::new(&system);
        Self {
            step_effort: 60
                + (substeps * simulator.cost()) as u64
                    * if system.native.is_some() { 2 } else { 6 },
            simulator,
            margins: Probe::new(&system, &margins),
            boxes,
            counterexamples: Vec::new(),
            noise: if noise.clone().all(|noise| noise.0 == 0.0) {
                Vec::new()
            } else {
                noise.collect()
            },
            disturbances: system
                .disturbances
                .iter()
                .map(|entry| ends(&entry.1))
                .collect(),
            readings: Vec::new(),
            log: None,
            effort: 0,
        }
    }

    /// Starts the runs. The first `corners` are at corners of the boxes, or at counterexamples; the others are anywhere.
    pub fn begin(&mut self, corners: usize, random: &mut Random) {
        self.simulator.inputs.fill(Row::default());
        for lane in 0..LANES {
            self.restart(lane, lane < corners, random);
        }
    }

    pub fn restart(&mut self, lane: usize, at_corner: bool, random: &mut Random) {
        let known = self.counterexamples.len();
        let counterexample = (at_corner && known > 0 && lane % 2 == 1)
            .then(|| &self.counterexamples[random.random_range(0..known)]);
        let ranges = &self.boxes[random.random_range(0..self.boxes.len())];
        for (i, (input, [low, high])) in self.simulator.inputs.iter_mut().zip(ranges).enumerate() {
            let share: f32 = random.random();
            input.0[lane] = counterexample.map_or(
                low + (high - low) * if at_corner { share.round() } else { share },
                |start| start[i],
            );
        }
        self.simulator.input(Input::Period).0[lane] = 0.0;
    }

    /// Puts each lane's sensor errors and disturbances at one end of their ranges.
    pub fn change_weather(&mut self, random: &mut Random) {
        let mut either = |[low, high]: [f32; 2]| {
            let bits: u32 = random.random();
            Lanes(from_fn(
                |lane| if bits >> lane & 1 == 1 { high } else { low },
            ))
        };
        self.noise
            .iter_mut()
            .for_each(|(size, error)| *error = either([-*size, *size]));
        for (i, &range) in self.disturbances.iter().enumerate() {
            *self.simulator.input(Input::Disturbance(i)) = either(range);
        }
    }

    #[inline]
    pub fn step(&mut self, tree: &mut LaneTree) {
        let mut readings = self.simulator.observe();
        if !self.noise.is_empty() {
            self.readings.clear();
            self.readings.extend(
                readings
                    .iter()
                    .zip(&self.noise)
                    .map(|(&reading, noise)| reading + noise.1),
            );
            readings = &self.readings;
        }
        if let Some((log, random)) = &mut self.log {
            let lane = random.random_range(0..LANES);
            if readings.iter().all(|reading| reading.0[lane].abs() < 1e6) {
                log.extend(readings.iter().map(|reading| reading.0[lane]));
            }
        }
        let action = tree.act(readings);
        self.simulator.advance(action);
        self.effort += self.step_effort + 3 * tree.splits() as u64;
    }

    #[inline]
    pub fn margins(&mut self) -> Margins<'_> {
        self.effort += 6 * self.margins.cost() as u64;
        let margins = self.margins.read(&self.simulator.inputs);
        Margins {
            always: &margins[0],
            goal: &margins[1],
            at_end: &margins[2],
        }
    }
}

/// The smallest of some margins. One that is not a number counts as a failure.
#[inline]
pub fn least(margins: &Row) -> f32 {
    let is_number = (*margins * Row::of(0.0))
        .0
        .iter()
        .fold(true, |all, &zero| all & (zero == 0.0));
    if is_number {
        margins.0.iter().fold(
            f32::MAX,
            |least, &margin| if margin < least { margin } else { least },
        )
    } else {
        -1.0
    }
}
