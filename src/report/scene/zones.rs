//! The regions behind a reachable set: goals, limits, and the tree's decisions.

use std::collections::HashSet;

use plotters::style::Color;
use soundwood_envs::{Condition, Decimal, Id, Input, Op, Operator, Policy, Probe};
use soundwood_verifier::Bounds;

use super::{Axis, Scene};
use crate::report::chart::{Chart, MAX_ACTIONS, Point, Region, Shape, action_colour};
use crate::report::diagram::legend_names;
use crate::report::mask::Patch;

/// A frame grows by up to this many times its width to take in a goal or a limit.
const REACH_FOR_LIMITS: usize = 3;
/// A longer condition would take longer to draw than to prove.
const MAX_OPERATIONS: usize = 20_000;

pub struct Zone<'a> {
    pub region: Region<'a>,
    /// Whether the axes show every part of its condition.
    pub is_whole: bool,
}

impl<'a> Scene<'a> {
    /// Whether `outputs` can be told from a point's position on `axes`.
    fn shows(&self, outputs: &[Id], axes: [Axis; 2]) -> bool {
        self.system()
            .tape
            .inputs(outputs)
            .into_iter()
            .all(|input| match input {
                Input::State(i) => axes.contains(&Axis::State(i)),
                Input::Period | Input::Elapsed => axes.contains(&Axis::Time),
                _ => false,
            })
    }

    /// The region of points at which `judge` accepts the values of `outputs`.
    fn region(
        &self,
        outputs: Vec<Id>,
        axes: [Axis; 2],
        judge: impl FnMut(Point, &[f64]) -> bool + Clone + 'a,
    ) -> Region<'a> {
        let system = self.system();
        let (layout, length) = (system.layout(), system.period.map_or(0.0, Decimal::nearest));
        Box::new(move || {
            let (mut probe, mut judge) = (Probe::<f64>::new(system, &outputs), judge.clone());
            let mut inputs = vec![0.0; layout.inputs()];
            Box::new(move |point: Point| {
                for (axis, value) in axes.into_iter().zip(point) {
                    match axis {
                        Axis::State(i) => inputs[i] = value,
                        Axis::Time => {
                            inputs[layout.position(Input::Period)] = value.floor();
                            inputs[layout.position(Input::Elapsed)] = value.fract() * length;
                        }
                    }
                }
                judge(point, probe.read(&inputs))
            })
        })
    }

    /// The parts of a condition that are joined by `and`.
    pub(super) fn parts(&self, condition: &Condition) -> Vec<Id> {
        let (mut pending, mut parts, mut seen) =
            (vec![condition.truth], Vec::new(), HashSet::new());
        while let Some(id) = pending.pop() {
            match self.system().tape[id] {
                _ if !seen.insert(id) => {}
                Op::Combine(Operator::And, a, b) => pending.extend([a, b]),
                _ => parts.push(id),
            }
        }
        parts
    }

    /// Where a condition `holds`, or does not, during some periods. Of its parts that are joined by `and`, only
    /// those count that these axes show.
    pub fn zone(
        &self,
        condition: &Option<Condition>,
        holds: bool,
        axes: [Axis; 2],
        during: Bounds,
    ) -> Option<Zone<'a>> {
        let is_short = |condition: &&Condition| {
            self.system().tape.needed(&[condition.truth]).len() <= MAX_OPERATIONS
        };
        let mut parts = self.parts(condition.as_ref().filter(is_short)?);
        let count = parts.len();
        parts.retain(|&id| self.shows(&[id], axes));
        let time = axes.iter().position(|&axis| axis == Axis::Time);
        let judge = move |point: Point, truths: &[f64]| {
            time.is_none_or(|side| (during[0]..=during[1]).contains(&point[side]))
                && truths.iter().all(|&truth| truth != 0.0) == holds
        };
        (!parts.is_empty()).then(|| Zone {
            is_whole: parts.len() == count,
            region: self.region(parts, axes, judge),
        })
    }

    /// Tints the ground by the tree's action or control law, where these axes decide it.
    pub(super) fn add_decisions(&self, chart: &mut Chart<'a>, axes: [Axis; 2]) {
        let system = self.system();
        let Some(tree) = self
            .tree
            .filter(|_| !axes.contains(&Axis::Time) && self.shows(&self.sensed(), axes))
        else {
            return;
        };
        if tree.leaves() == 1 {
            return;
        }
        for (index, name) in legend_names(tree).enumerate().take(MAX_ACTIONS) {
            let mut observation = Vec::new();
            let chosen = move |_, features: &[f64]| {
                observation.clear();
                observation.extend(features.iter().map(|&feature| feature as f32));
                tree.act(&observation).index() == index
            };
            let region = self.region(system.observe.clone(), axes, chosen);
            chart.add(&name, action_colour(index).mix(0.16), Shape::Region(region));
        }
    }
}

/// One side of `frame`, grown to show where a zone begins if that is just outside.
pub(super) fn widened(frame: Patch, side: usize, inside: &mut dyn FnMut(Point) -> bool) -> Bounds {
    const STEPS: usize = 50;
    let [low, high] = frame[side];
    let step = (high - low) / STEPS as f64;
    let mut point = frame.map(|[low, high]| low.midpoint(high));
    let middle = point[side];
    let mut at = |value| {
        point[side] = value;
        inside(point)
    };
    [-step, step].map(|step| {
        let within = at(middle);
        let mut values =
            (1..STEPS / 2 + REACH_FOR_LIMITS * STEPS).map(|count| middle + step * count as f64);
        let beyond = values
            .find(|&value| at(value) != within)
            .map_or(middle, |edge| edge + (edge - middle) * 0.1);
        if step < 0.0 {
            beyond.min(low)
        } else {
            beyond.max(high)
        }
    })
}
