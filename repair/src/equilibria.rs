//! The starts at which a plant with one control stays for good under some value of it, and so fails a claim.
//!
//! They lie on curves. A law that is continuous along a whole curve crosses it somewhere, and that fixed point is a
//! counterexample which no simulation meets. So the curves are solved for, and a tree is to jump across them by a test.

use rand::RngExt;
use soundwood_envs::{LANES, Probe, Property, Simulated, System};
use soundwood_trees::{LaneTree, Tree};

use crate::Random;
use crate::batch::Row;
use crate::still::Solver;

/// The starts from which curves are sought, and how many curves are kept.
const SEARCHES: usize = 24;
const MAX_CURVES: usize = 8;
/// A state counts as a start within this share of its mean change in a period.
const WITHIN: f64 = 0.01;
/// A control within this share of its range from one that holds a start still lets runs linger there.
const NEAR: f32 = 0.05;
/// A proof needs room about a curve too: this share of the deviation of each feature that is the same all along it.
const ROOM: f64 = 0.2;

/// A point in each lane, by rising control.
#[derive(Clone)]
struct Curve {
    readings: Vec<Row>,
    /// The control that holds each still, if it is a start; and whether a claim then fails.
    controls: [Option<f32>; LANES],
    fails: [bool; LANES],
}

#[derive(Default)]
pub struct Equilibria {
    curves: Vec<Curve>,
    /// Copies of them, to either side.
    beside: Vec<Vec<Curve>>,
    width: f32,
}

impl Equilibria {
    /// `changes` has each variable's mean change in a period.
    pub fn new(
        system: &System,
        properties: &[Property],
        changes: &[f32],
        random: &mut Random,
    ) -> Self {
        let mut this = Self::default();
        let [control] = &system.spec.controls[..] else {
            return this;
        };
        this.width = (control.high - control.low) as f32;
        let mut solver = Solver::new(system, properties, changes);
        for property in properties.iter().filter(|_| this.width.is_finite()) {
            let mut conditions = Probe::<f64>::new(system, &Vec::from_iter(property.conditions()));
            for _ in 0..SEARCHES {
                let ranges = &property.initial[random.random_range(0..property.initial.len())];
                let mut state =
                    Vec::from_iter(ranges.iter().map(|range| range.at(random.random())));
                let mut curve = Curve {
                    readings: vec![Row::default(); system.observe.len()],
                    controls: [None; LANES],
                    fails: [false; LANES],
                };
                for lane in 0..LANES {
                    let held = control.low
                        + (control.high - control.low) * lane as f64 / (LANES - 1) as f64;
                    solver.others.push(held);
                    let still = solver.solve(state.clone(), [0, 0], 1.0);
                    solver.others.pop();
                    let Some(still) = still else {
                        continue;
                    };
                    state = still;
                    solver.place(&state);
                    let is_start =
                        (state.iter().zip(ranges).zip(changes)).all(|((&x, range), &change)| {
                            (x - x.clamp(range.at(0.0), range.at(1.0))).abs()
                                <= f64::from(change) * WITHIN
                        });
                    curve.fails[lane] =
                        is_start && conditions.read(&solver.simulator.inputs).contains(&0.0);
                    curve.controls[lane] = is_start.then_some(held as f32);
                    (curve.readings.iter_mut().zip(solver.simulator.observe()))
                        .for_each(|(row, &x)| row.set(lane, x));
                }
                // A curve may leave the starts on one side and come back on the other, as an angle does.
                if let Some(known) = this.curves.iter_mut().find(|known| known.has(&curve)) {
                    for lane in 0..LANES {
                        known.controls[lane] = known.controls[lane].or(curve.controls[lane]);
                        known.fails[lane] |= curve.fails[lane];
                    }
                } else if curve.fails.contains(&true) && this.curves.len() < MAX_CURVES {
                    this.curves.push(curve);
                }
            }
        }
        this
    }

    /// From now on, a tree is to keep clear of copies beside the curves too.
    pub fn make_room(&mut self, deviations: &[f64]) {
        for (feature, deviation) in deviations.iter().enumerate() {
            let room = (ROOM * deviation) as f32;
            let is_across = |curve: &&Curve| {
                let mut values = (0..LANES)
                    .filter(|&lane| curve.fails[lane])
                    .map(|lane| curve.readings[feature].0[lane]);
                values
                    .next()
                    .is_some_and(|first| values.all(|value| (value - first).abs() < 0.01 * room))
            };
            for side in [-room, room] {
                let mut moved = Vec::from_iter(self.curves.iter().filter(is_across).cloned());
                (moved
                    .iter_mut()
                    .flat_map(|curve| &mut curve.readings[feature].0))
                .for_each(|value| *value += side);
                self.beside.extend((!moved.is_empty()).then_some(moved));
            }
        }
    }

    /// How many fixed points that fail a tree has, counting one that it nearly has in part. Of those that do not fail, all
    /// but one count too: they include a saddle, which runs may leave late.
    pub fn count(&self, tree: &Tree) -> f64 {
        if self.curves.is_empty() {
            return 0.0;
        }
        let tree = &mut LaneTree::new(tree);
        let beside = self
            .beside
            .iter()
            .map(|curves| self.count_on(curves, tree, false));
        beside.sum::<f64>() / self.beside.len().max(1) as f64
            + self.count_on(&self.curves, tree, true)
    }

    fn count_on(&self, curves: &[Curve], tree: &mut LaneTree, counts_harmless: bool) -> f64 {
        let mut count = 0.0;
        for curve in curves {
            let mut set = [Row::default()];
            let laws = tree.steer(&curve.readings, &mut set).0;
            let gaps = Vec::from_iter((0..LANES).flat_map(|lane| {
                Some((lane, (set[0].0[lane] - curve.controls[lane]?) / self.width))
            }));
            let is_continuous =
                |a: &(usize, f32), b: &(usize, f32)| a.0 + 1 == b.0 && laws[a.0] == laws[b.0];
            let mut harmless = 0;
            for stretch in gaps.chunk_by(is_continuous) {
                let crossings = stretch
                    .windows(2)
                    .filter(|pair| (pair[0].1 < 0.0) != (pair[1].1 < 0.0));
                let (failing, safe): (Vec<_>, Vec<_>) =
                    crossings.partition(|pair| curve.fails[pair[0].0] || curve.fails[pair[1].0]);
                harmless += safe.len();
                let nearness = |part: &[(usize, f32)]| match curve.fails[part[0].0] {
                    true => part
                        .iter()
                        .map(|gap| 1.0 - gap.1.abs() / NEAR)
                        .fold(0.0, f32::max),
                    false => 0.0,
                };
                let near: f32 = stretch
                    .chunk_by(|a, b| curve.fails[a.0] == curve.fails[b.0])
                    .map(nearness)
                    .sum();
                count += near.max(failing.len() as f32);
            }
            count += harmless.saturating_sub(1) as f32 * f32::from(counts_harmless);
        }
        count.into()
    }

    /// The observations at which a claim fails, and the tree holds a start nearly still.
    pub fn held_by(&self, tree: &Tree) -> Vec<Vec<f32>> {
        let mut held = Vec::new();
        for curve in self.curves.iter().chain(self.beside.iter().flatten()) {
            let seen = |lane: usize| Vec::from_iter(curve.readings.iter().map(|row| row.0[lane]));
            let gap =
                |lane: usize| Some(tree.control(&seen(lane))[0] - (*curve.controls.get(lane)?)?);
            let is_held = |&lane: &usize| {
                let crosses = |own: f32| {
                    curve.fails.get(lane + 1) == Some(&true)
                        && gap(lane + 1).is_some_and(|next| own * next < 0.0)
                };
                curve.fails[lane]
                    && gap(lane).is_some_and(|own| own.abs() < NEAR * self.width || crosses(own))
            };
            held.extend((0..LANES).filter(is_held).map(seen));
        }
        held
    }
}

impl Curve {
    /// Whether a policy sees each start on `other` as one of these.
    fn has(&self, other: &Self) -> bool {
        let is_alike = |lane: usize| {
            (self.readings.iter().zip(&other.readings))
                .all(|(a, b)| (a.0[lane] - b.0[lane]).abs() <= 1e-3 * (1.0 + a.0[lane].abs()))
        };
        (0..LANES).all(|lane| other.controls[lane].is_none() || is_alike(lane))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use soundwood_envs::describe::PropertyText;
    use soundwood_envs::{Action, Affine, Builtin, Law, Text};
    use soundwood_trees::{Node, Sum};

    use super::*;

    #[test]
    fn a_linear_law_has_the_pendulums_bad_equilibria_and_a_test_jumps_across_them() {
        let pendulum = Builtin::ALL
            .into_iter()
            .find(|it| it.gymnasium_id() == Some("Pendulum-v1"));
        let mut system = pendulum.unwrap().system();
        let text = PropertyText {
            always: Some(Text::alone("cos(theta) >= 0.95")),
            ..PropertyText::default()
        };
        let reset = Vec::from_iter(system.reset.hull().into_iter().map(Some));
        let upright = [text.build(&mut system, &reset).unwrap()];
        let equilibria = Equilibria::new(
            &system,
            &upright,
            &[0.01, 0.03],
            &mut Random::seed_from_u64(0),
        );

        let laws = [([0.0, -8.0, -2.0], 0.0), ([0.0; 3], -2.0), ([0.0; 3], 2.0)]
            .map(|(gains, offset)| Law::Affine(vec![Affine::of_weights(&gains, offset)]));
        let leaf = |at| Node::Leaf(Action(at));
        let split = |feature, threshold, le, gt| Node::Split {
            feature,
            threshold,
            le,
            gt,
        };
        let tree = |nodes: &[Node]| {
            Tree::for_controls(
                &system.spec,
                &laws,
                &[Sum::of_weights(&[0.0, 1.0, 0.8])],
                nodes,
            )
            .unwrap()
        };
        // It hangs, or full torque balances gravity to either side, where 15 sin(theta) = 6.
        let linear = tree(&[leaf(0)]);
        assert!(equilibria.curves.len() == 2 && equilibria.count(&linear) >= 3.0);
        let held = equilibria.held_by(&linear);
        assert!(
            held.iter()
                .any(|seen| seen[0] > 0.0 && (seen[1] - 0.4).abs() < 1e-3)
        );
        let parted = tree(&[
            split(0, 0.94, 1, 2),
            split(3, 0.0, 3, 4),
            leaf(0),
            leaf(1),
            leaf(2),
        ]);
        assert_eq!(equilibria.count(&parted), 0.0);
    }
}
