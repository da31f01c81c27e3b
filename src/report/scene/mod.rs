//! The pictures of one property of a system: its reachable set, sample runs, goal, limits and starts.

mod starts;
mod views;
mod zones;

use plotters::style::Color;
use soundwood_envs::{Decimal, Horizon, Id, Input, Probe, Property, Range, System, Time};
use soundwood_trees::Tree;
use soundwood_verifier::Picture;

use super::chart::{AMBER, BLUE, Chart, GREEN, INK, Point, RED, Shape, padded};
use super::mask::Patch;
use crate::model::{Instant, MAX_PERIODS, Start, SystemModel};
use crate::results::{FailingRun, PropertyResult, Standing};
pub(super) use views::sections;
use zones::widened;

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
        let mut broken = Vec::new();
        if let Some(last) = self.counterexample.as_ref().and_then(|run| run.last()) {
            let mut probe = Probe::<f64>::new(system, &claimed);
            let truths = claimed.iter().zip(probe.read(&last.inputs));
            broken.extend(
                truths
                    .filter(|(_, truth)| **truth == 0.0)
                    .map(|(&id, _)| id),
            );
        }
        let ranks = [broken, claimed, self.sensed()].map(|outputs| system.tape.inputs(&outputs));
        let mut variables: Vec<usize> = (0..system.state.len()).collect();
        variables.sort_by_cached_key(|&i| {
            ranks
                .each_ref()
                .map(|inputs| !inputs.contains(&Input::State(i)))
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
        let reach = self.picture.reach.iter().map(|reached| {
            axes.map(|axis| match axis {
                Axis::Time if reached.to == u64::MAX => {
                    [reached.from as f64 - slack, f64::INFINITY]
                }
                Axis::Time => [reached.from as f64 - slack, reached.to as f64 + slack],
                Axis::State(i) => reached.state[i],
            })
        });
        let (reach, initial): (Vec<Patch>, _) = (reach.collect(), self.initial(axes));

        let proved = self.standing == Standing::Proved;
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
        let zones = [
            (
                "outside the limits",
                RED,
                self.zone(always, false, axes, [*after as f64, end]),
            ),
            ("goal", GREEN, self.zone(eventually, true, axes, [0.0, end])),
            (
                "goal at the end",
                GREEN,
                self.zone(at_end, true, axes, [end - margin, end + margin]),
            ),
        ];
        for zone in zones.iter().flat_map(|(.., zone)| zone) {
            for side in (0..2).filter(|&side| axes[side] != Axis::Time) {
                frame[side] = widened(frame, side, &mut zone());
            }
        }

        let mut chart = Chart::new(axes.map(|axis| self.name(axis)), frame);
        chart.cost = self.cost;
        self.add_decisions(&mut chart, axes);
        for (label, colour, zone) in zones {
            zone.into_iter()
                .for_each(|zone| chart.add(label, colour.mix(0.3), Shape::Region(zone)));
        }
        chart.add(self.reach_label(), BLUE.mix(0.55), Shape::Boxes(reach));
        chart.add("starts", AMBER, Shape::Boxes(initial));
        chart.add("sample runs", INK.mix(0.7), Shape::Lines(runs, 2));
        let failure = failing.iter().flat_map(|run| run.last()).copied().collect();
        chart.add("counterexample", RED, Shape::Lines(failing, 4));
        chart.add("it fails here", RED, Shape::Dots(failure, 12));
        chart
    }
}
