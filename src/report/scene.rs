//! The pictures of one property of a system: its reachable set, sample runs, goal, limits and starts.

use soundwood_envs::{
    Condition, Decimal, Id, Input, Op, Operator, Policy, Probe, Property, Random, Range, System,
};
use soundwood_trees::{Node, Tree};
use soundwood_verifier::{Bounds, Picture};

use plotters::style::Color;

use super::chart::{
    AMBER, BLUE, Chart, GREEN, INK, Point, RED, Region, Shape, action_colour, padded,
};
use super::mask::Patch;
use crate::model::{Instant, Monitor, Start, SystemModel};
use crate::results::{PropertyResult, Standing};

const SAMPLE_RUNS: u64 = 4;
/// No run is drawn for longer than this, and a counterexample for no longer than its hundredfold.
const MAX_PERIODS: u64 = 10_000;
/// The starts that are tried in simulation, as far as [`WORK`] allows.
const TRIED_STARTS: u64 = 300;
/// The operations that one sample run may take, and that all the tried starts may: some tens of milliseconds.
const WORK: usize = 20_000_000;
/// A frame grows by up to this many times its width to take in a goal or a limit.
const REACH_FOR_LIMITS: usize = 3;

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
    pub picture: &'a Picture,
    pub runs: Vec<Vec<Instant>>,
    /// Up to the moment that it fails.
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
            .counterexample()
            .filter(|run| run.period <= 100 * MAX_PERIODS);
        let replayed =
            failing.and_then(|run| model.simulate(None, &Start::of(run, property.time)).ok());
        let mut scene = Self {
            model,
            property,
            tree,
            standing: result.standing(),
            picture,
            runs: Vec::new(),
            counterexample: replayed.map(|trajectory| trajectory.instants),
        };
        scene.runs = (0..SAMPLE_RUNS).map(|seed| scene.sample(seed).0).collect();
        scene
    }

    fn system(&self) -> &'a System {
        &self.model.system
    }

    /// A run from a random start, until the property is settled, and whether it fails.
    fn sample(&self, seed: u64) -> (Vec<Instant>, bool) {
        let (system, property) = (self.system(), self.property);
        let mut monitor = Monitor::new(system, property);
        let mut random = Random::new(seed);
        let ranges = &property.initial[seed as usize % property.initial.len()];
        let values = system
            .state
            .iter()
            .cloned()
            .zip(ranges.iter().map(|&range| random.within(range)));
        let start = Start {
            time: property.time,
            end: Some((monitor.end.min(MAX_PERIODS), 0.0)),
            ..Start::at(values.collect(), seed)
        };
        let mut spent = 0;
        let unsettled = |instant: &Instant| {
            monitor.see(instant.period, &instant.inputs);
            spent += system.tape.len();
            monitor.holds.is_none() && spent < WORK
        };
        let run =
            self.model
                .simulate_while(self.tree.map(|tree| tree as &dyn Policy), &start, unsettled);
        (
            run.map(|run| run.instants).unwrap_or_default(),
            monitor.holds == Some(false),
        )
    }

    /// The state variables: first those that the property reads, then those that the tree does.
    pub fn variables(&self) -> Vec<usize> {
        let Property {
            always,
            eventually,
            at_end,
            ..
        } = self.property;
        let conditions: Vec<Id> = [always, eventually, at_end]
            .into_iter()
            .flatten()
            .map(|c| c.truth)
            .collect();
        let tape = &self.system().tape;
        let (claimed, sensed) = (tape.inputs(&conditions), tape.inputs(&self.sensed()));
        let mut variables: Vec<usize> = (0..self.system().state.len()).collect();
        variables
            .sort_by_key(|&i| [&claimed, &sensed].map(|inputs| !inputs.contains(&Input::State(i))));
        variables
    }

    /// The features that the tree reads.
    fn sensed(&self) -> Vec<Id> {
        let feature = |node: &Node| match node {
            Node::Split { feature, .. } => Some(self.system().observe[*feature]),
            Node::Leaf(_) => None,
        };
        self.tree
            .iter()
            .flat_map(|tree| tree.nodes())
            .filter_map(feature)
            .collect()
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
        let reach = self.picture.reach.iter().map(|reached| {
            axes.map(|axis| match axis {
                Axis::Time if reached.to == u64::MAX => [reached.from as f64, f64::INFINITY],
                Axis::Time => [reached.from as f64, reached.to as f64],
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

    /// Where a condition `holds`, or does not, during some periods. Of its parts that are joined by `and`, only
    /// those count that these axes show.
    pub fn zone(
        &self,
        condition: &Option<Condition>,
        holds: bool,
        axes: [Axis; 2],
        during: Bounds,
    ) -> Option<Region<'a>> {
        let (mut pending, mut parts) = (vec![condition.as_ref()?.truth], indexmap::IndexSet::new());
        while let Some(id) = pending.pop() {
            if let (true, Op::Combine(Operator::And, a, b)) =
                (parts.insert(id), self.system().tape[id])
            {
                pending.extend([a, b]);
            }
        }
        let is_whole = |id: Id| !matches!(self.system().tape[id], Op::Combine(Operator::And, ..));
        let parts: Vec<Id> = parts
            .into_iter()
            .filter(|&id| is_whole(id) && self.shows(&[id], axes))
            .collect();
        let time = axes.iter().position(|&axis| axis == Axis::Time);
        let judge = move |point: Point, truths: &[f64]| {
            time.is_none_or(|side| (during[0]..=during[1]).contains(&point[side]))
                && truths.iter().all(|&truth| truth != 0.0) == holds
        };
        (!parts.is_empty()).then(|| self.region(parts, axes, judge))
    }

    /// Tints the ground by the tree's action, where these axes decide it.
    fn add_decisions(&self, chart: &mut Chart<'a>, axes: [Axis; 2]) {
        let system = self.system();
        let Some(tree) = self
            .tree
            .filter(|_| !axes.contains(&Axis::Time) && self.shows(&self.sensed(), axes))
        else {
            return;
        };
        for (index, name) in system
            .spec
            .actions
            .iter()
            .enumerate()
            .take(super::policy::MAX_ACTIONS)
        {
            let mut observation = Vec::new();
            let chosen = move |_, features: &[f64]| {
                observation.clear();
                observation.extend(features.iter().map(|&feature| feature as f32));
                tree.act(&observation).index() == index
            };
            let region = self.region(system.observe.clone(), axes, chosen);
            chart.add(name, action_colour(index).mix(0.16), Shape::Region(region));
        }
    }

    /// Which starts are proved, open and failing. `None` where there is only one start.
    pub fn starts(&self) -> Option<Chart<'a>> {
        let first = &self.property.initial[0];
        let varies = |&i: &usize| {
            self.property
                .initial
                .iter()
                .any(|ranges| ranges[i] != Range::point(first[i].low))
        };
        let mut varying = self.variables().into_iter().filter(varies);
        let (x, y) = (varying.next()?, varying.next());
        let axes = [Axis::State(x), y.map_or(Axis::Time, Axis::State)];
        // A single variable is drawn as a strip.
        let strip = |[x, other]: Patch| [x, y.map_or([-0.5, 0.5], |_| other)];
        let initial: Vec<Patch> = self.initial(axes).into_iter().map(strip).collect();
        let open = self
            .picture
            .open_starts
            .iter()
            .map(|ranges| strip([ranges[x], ranges[y.unwrap_or(x)]]));
        let open: Vec<Patch> = match self.standing {
            Standing::Proved => Vec::new(),
            _ if self.picture.open_starts.is_empty() => initial.clone(),
            _ => open.collect(),
        };

        let (mut failing, mut spent) = (Vec::new(), 0);
        for seed in (0..TRIED_STARTS).filter(|_| self.standing != Standing::Proved) {
            let (run, fails) = self.sample(seed);
            failing.extend(
                run.first()
                    .filter(|_| fails)
                    .map(|start| self.point(axes, start)),
            );
            spent += run.len() * self.system().tape.len();
            if spent > WORK {
                break;
            }
        }
        let refuting = self
            .counterexample
            .iter()
            .map(|run| self.point(axes, &run[0]));

        let mut frame = [0, 1].map(|side| padded(initial.iter().flat_map(|patch| patch[side])));
        frame[1] = y.map_or([-2.0, 2.0], |_| frame[1]);
        let mut chart = Chart::new(
            [self.name(axes[0]), y.map_or("", |_| self.name(axes[1]))],
            frame,
        );
        if open != initial {
            chart.add("proved", GREEN, Shape::Boxes(initial));
        }
        chart.add("not proved", AMBER, Shape::Boxes(open));
        chart.add("fails in simulation", INK, Shape::Dots(failing, 5));
        chart.add("refuted", RED, Shape::Dots(refuting.collect(), 12));
        Some(chart)
    }
}

/// One side of `frame`, grown to show where a zone begins if that is just outside.
fn widened(frame: Patch, side: usize, inside: &mut dyn FnMut(Point) -> bool) -> Bounds {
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
