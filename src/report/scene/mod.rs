//! The pictures of one property of a system: its reachable set, sample runs, goal, limits and starts.

mod failure;
mod starts;
mod views;
mod zones;

use plotters::style::Color;
use soundwood_envs::{Condition, Decimal, Horizon, Id, Input, Property, Range, System, Time};
use soundwood_trees::Tree;
use soundwood_verifier::{Method, Picture, Reached};

use super::chart::{AMBER, BLUE, Chart, DEEP_BLUE, GREEN, INK, Mark, Point, RED, Shape, padded};
use super::mask::Patch;
use crate::model::{Instant, MAX_PERIODS, Start, SystemModel};
use crate::results::{FailingRun, Finding, PropertyResult, Standing};
pub(super) use views::sections;
use zones::{Zone, widened};

pub const ARRIVAL: &str = "at arrival";
const SAMPLE_RUNS: usize = 4;
/// Of a claim about forever, runs are drawn for this many periods: more would hide the set.
const GLIMPSE: u64 = 100;
/// A longer counterexample is not drawn.
const MAX_REPLAYED: u64 = 100 * MAX_PERIODS;

/// What an axis shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Counted in periods.
    Time,
    State(usize),
}

pub struct Scene<'a> {
    model: &'a SystemModel,
    pub property: &'a Property,
    tree: Option<&'a Tree>,
    standing: Standing,
    by_pieces: bool,
    /// The operations in the property's conditions, the features and a path of the tree.
    cost: usize,
    pub picture: &'a Picture,
    pub runs: Vec<Vec<Instant>>,
    /// Up to the moment that it fails. Of a long one, only some instants are kept.
    pub counterexample: Option<Vec<Instant>>,
}

impl<'a> Scene<'a> {
    pub fn new(
        model: &'a SystemModel,
        property: &'a Property,
        tree: Option<&'a Tree>,
        result: &PropertyResult,
        picture: &'a Picture,
    ) -> Self {
        let failing = result
            .failing_run()
            .filter(|run| run.period <= MAX_REPLAYED);
        let replayed = |run: &FailingRun| {
            let (mut kept, mut last, mut count) = (Vec::new(), None, 0u64);
            let take = |instant| {
                let is_kept = count.is_multiple_of(1 + run.period / MAX_PERIODS);
                kept.extend(last.replace(instant).filter(|_| count == 1 || is_kept));
                count += 1;
                true
            };
            model
                .follow(None, &Start::of(run, property.time), take)
                .ok()?;
            kept.extend(last);
            Some(kept)
        };
        let periods = match property.horizon {
            Horizon::Periods(periods) => periods,
            Horizon::Forever => property.after.saturating_add(GLIMPSE),
        };
        let mut read = model.system.observe.clone();
        read.extend(property.truths().into_iter().flatten());
        Self {
            model,
            property,
            tree,
            standing: result.standing(),
            by_pieces: matches!(
                result.finding,
                Finding::Proof {
                    method: Method::Pieces,
                    ..
                }
            ),
            cost: model.system.tape.needed(&read).len() + tree.map_or(0, Tree::depth),
            picture,
            runs: model.sample_runs(property, tree, SAMPLE_RUNS, periods),
            counterexample: failing.and_then(replayed),
        }
    }

    fn system(&self) -> &'a System {
        &self.model.system
    }

    /// The state variables: first those in which the counterexample fails, then those that the property reads, then
    /// those that the tree does.
    pub fn variables(&self) -> Vec<usize> {
        let (system, property) = (self.system(), self.property);
        let conditions = [&property.always, &property.eventually, &property.at_end];
        let claimed: Vec<Id> = conditions
            .into_iter()
            .flatten()
            .flat_map(|c| self.parts(c))
            .collect();
        let ranks = [self.broken(&claimed), claimed, self.sensed()]
            .map(|outputs| system.tape.inputs(&outputs));
        let mut variables: Vec<usize> = (0..system.state.len()).collect();
        variables.sort_by_cached_key(|&i| {
            let is_unread = ranks
                .each_ref()
                .map(|inputs| !inputs.contains(&Input::State(i)));
            (self.is_dropped(Axis::State(i)), is_unread)
        });
        variables
    }

    /// The features that the tree reads.
    fn sensed(&self) -> Vec<Id> {
        let read = self.tree.iter().flat_map(|tree| tree.features_read());
        read.map(|feature| self.system().observe[feature]).collect()
    }

    pub fn name(&self, axis: Axis) -> &'a str {
        match axis {
            Axis::Time => "period",
            Axis::State(i) => &self.system().state[i],
        }
    }

    fn point(&self, axes: [Axis; 2], instant: &Instant) -> Point {
        axes.map(|axis| match axis {
            Axis::Time => instant.time / self.system().period.map_or(1.0, Decimal::nearest),
            Axis::State(i) => instant.inputs[i],
        })
    }

    pub fn is_proved(&self) -> bool {
        self.standing == Standing::Proved
    }

    /// Whether a box is needed to hold the runs at the horizon.
    pub fn is_last(&self) -> impl Fn(&Reached) -> bool + use<> {
        let (reach, end) = (&self.picture.reach, self.property.horizon.end());
        // Pieces have boxes for each control instant too, unless those were merged with earlier ones.
        let has_instants = self.by_pieces
            && self.property.time == Time::Continuous
            && end > 2
            && reach.iter().all(|reached| reached.to - reached.from <= 1);
        move |reached| {
            if has_instants {
                reached.from == end
            } else {
                reached.to >= end
            }
        }
    }

    /// Whether the verifier's sets leave this axis out.
    pub fn is_dropped(&self, axis: Axis) -> bool {
        let reach = &self.picture.reach;
        matches!(axis, Axis::State(i) if !reach.is_empty() && reach.iter().all(|reached| reached.state[i].iter().all(|end| end.is_infinite())))
    }

    pub fn reach_label(&self) -> &'static str {
        match self.standing {
            Standing::Proved => "reachable",
            _ => "explored",
        }
    }

    pub fn initial(&self, axes: [Axis; 2]) -> Vec<Patch> {
        let side = |ranges: &[Range], axis| match axis {
            Axis::Time => [0.0; 2],
            Axis::State(i) => [ranges[i].low.nearest(), ranges[i].high.nearest()],
        };
        self.property
            .initial
            .iter()
            .map(|ranges| axes.map(|axis| side(ranges, axis)))
            .collect()
    }

    /// The reachable set and the runs, over two axes.
    pub fn view(&self, axes: [Axis; 2]) -> Chart<'a> {
        let line = |run: &Vec<Instant>| {
            run.iter()
                .map(|instant| self.point(axes, instant))
                .collect()
        };
        let runs: Vec<Vec<Point>> = self.runs.iter().map(line).collect();
        let failing: Vec<Vec<Point>> = self.counterexample.iter().map(line).collect();
        // In stepped time an instant is drawn a period wide, so that the set is a band and not a comb.
        let slack = if self.property.time == Time::Stepped {
            0.5
        } else {
            0.0
        };
        let is_drawn = !axes.iter().any(|&axis| self.is_dropped(axis));
        let boxes = |when: &dyn Fn(&Reached) -> bool| -> Vec<Patch> {
            let patch = |reached: &Reached| {
                axes.map(|axis| match axis {
                    Axis::Time if reached.to == u64::MAX => {
                        [reached.from as f64 - slack, f64::INFINITY]
                    }
                    Axis::Time => [reached.from as f64 - slack, reached.to as f64 + slack],
                    Axis::State(i) => reached.state[i],
                })
            };
            self.picture
                .reach
                .iter()
                .filter(|reached| is_drawn && when(reached))
                .map(patch)
                .collect()
        };
        let (reach, initial, proved) = (boxes(&|_| true), self.initial(axes), self.is_proved());
        let mut frame = [0, 1].map(|side| {
            let points = runs
                .iter()
                .chain(&failing)
                .flatten()
                .map(|point| point[side]);
            let seen = points.chain(initial.iter().flat_map(|patch| patch[side]));
            let [low, high] = padded(seen.clone());
            // A proof that failed may have explored a vast set, beside which the runs would vanish.
            let near = |end: &f64| proved || (2.0 * low - high..2.0 * high - low).contains(end);
            padded(seen.chain(reach.iter().flat_map(|patch| patch[side]).filter(near)))
        });
        let Property {
            always,
            eventually,
            at_end,
            after,
            horizon,
            ..
        } = self.property;
        // The last instant is drawn as a narrow band.
        let (end, margin) = (
            horizon.end() as f64,
            (horizon.end() as f64 / 100.0).max(0.02),
        );
        let limits = |holds| {
            self.zone(
                always,
                holds,
                axes,
                if holds {
                    [f64::NEG_INFINITY, f64::INFINITY]
                } else {
                    [*after as f64, end]
                },
            )
        };
        let goal = || self.zone(eventually, true, axes, [0.0, end]);
        let last_goal = || self.zone(at_end, true, axes, [end - margin, end + margin]);
        for zone in [limits(false), goal(), last_goal()].iter().flatten() {
            for side in (0..2).filter(|&side| axes[side] != Axis::Time) {
                frame[side] = widened(frame, side, &mut (zone.region)());
            }
        }

        let mut chart = Chart::new(axes.map(|axis| self.name(axis)), frame);
        chart.cost = self.cost;
        // Limits that bind only later cover the places where runs go first, and two tints on top of each other show neither.
        if *after == 0 || limits(false).is_none() {
            self.add_decisions(&mut chart, axes);
        }
        if let Some(zone) = limits(false) {
            let label = if zone.is_whole {
                "outside the limits"
            } else {
                "outside some limits"
            };
            let label = if *after > 0 {
                &format!("{label} from period {after}")
            } else {
                label
            };
            chart.add(label, RED.mix(0.22), Shape::Barred(zone.region));
        }
        for (name, zone) in [("goal", goal()), ("goal at the end", last_goal())] {
            match zone {
                Some(zone) if zone.is_whole => {
                    chart.add(name, GREEN.mix(0.3), Shape::Region(zone.region))
                }
                Some(zone) => chart.add(
                    &format!("needed for the {name}"),
                    GREEN.mix(0.12),
                    Shape::Region(zone.region),
                ),
                None => {}
            }
        }
        // A box's corners may stick out of what the proof shows, and no run is in those. Over time, a box spans instants at which
        // a condition on the clock differs.
        let is_timed = |condition: &Option<Condition>| {
            let truths: Vec<Id> = condition.iter().map(|condition| condition.truth).collect();
            self.system()
                .tape
                .inputs(&truths)
                .iter()
                .any(|input| matches!(input, Input::Period | Input::Elapsed))
        };
        let clipped = |boxes, zone: Option<Zone<'a>>| match zone {
            Some(zone) => Shape::BoxesIn(boxes, zone.region),
            None => Shape::Boxes(boxes),
        };
        if proved {
            let binding = boxes(&|reached| reached.to >= *after);
            chart.add(
                &format!("before period {after}"),
                BLUE.mix(0.25),
                Shape::Boxes(boxes(&|reached| reached.from < *after)),
            );
            chart.add(
                self.reach_label(),
                BLUE.mix(0.55),
                clipped(binding, limits(true).filter(|_| !is_timed(always))),
            );
            if at_end.is_some() && eventually.is_none() {
                let last = boxes(&self.is_last());
                chart.add(
                    ARRIVAL,
                    DEEP_BLUE,
                    clipped(last, last_goal().filter(|_| !is_timed(at_end))),
                );
            } else if let Some(zone) = goal().filter(|zone| zone.is_whole && !is_timed(eventually))
            {
                chart.add(ARRIVAL, DEEP_BLUE, Shape::BoxesIn(reach, zone.region));
            }
        } else {
            chart.add(self.reach_label(), BLUE.mix(0.55), Shape::Boxes(reach));
        }
        chart.add("starts", AMBER, Shape::Frames(initial));
        chart.add("sample runs", INK.mix(0.7), Shape::Lines(runs, 2));
        let failure = failing.iter().flat_map(|run| run.last()).copied().collect();
        chart.add("counterexample", RED, Shape::Lines(failing, 4));
        chart.add("it fails here", RED, Shape::Marks(failure, Mark::Cross, 14));
        chart
    }
}
