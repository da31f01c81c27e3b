//! How many Runge-Kutta steps a period of an ODE needs, found by step doubling along some runs under random actions.

use std::array::from_fn;
use std::collections::BTreeMap;

use crate::{
    Horizon, Id, Input, LANES, Lanes, Number, Op, Operator, Probe, Property, Random, Range,
    Simulator, System,
};

/// The error of a period, as a share of the range that the variable covers in its run.
const TOLERANCE: f64 = 1e-4;
/// The same for a period near a switch of `if`, `abs`, `min`, `max` or `floor`, where the method loses its order.
const ROUGH_TOLERANCE: f64 = 1e-2;
/// At the fourth order, this many times the steps more than take the error from one tolerance to the other.
const REFINEMENT: usize = 8;

pub const MAX_SUBSTEPS: usize = 1 << 16;
/// No period is tried with more operations than this: some tens of milliseconds.
const MAX_PERIOD_WORK: usize = 2_000_000;
/// Runs are cut short after this many operations, but never before a few periods.
const RUN_WORK: usize = 1_000_000;
const LEAST_PERIODS: u64 = 3;

/// Sets of starts that share one batch of lanes, and the most batches.
const SOURCES: usize = 8;
const BATCHES: usize = 16;

type Row = Lanes<f64>;

/// Where some runs start, and when they end.
struct Source<'a> {
    ranges: &'a [Range],
    periods: u64,
    /// A condition, and the truth value at which a run ends.
    stop: Option<(Id, bool)>,
}

impl System {
    /// The fewest steps, a power of two, with which a period meets [`TOLERANCE`]. Runs start in `reset` and in the
    /// properties' boxes, and go on until the episode ends or `always` is broken.
    pub fn accurate_substeps(&self, reset: Option<&[Range]>, properties: &[Property]) -> usize {
        let Some(mut integrator) = Integrator::new(self) else {
            return 1;
        };
        let episodes = reset.map(|ranges| Source {
            ranges,
            periods: self.spec.max_steps,
            stop: Some((self.terminate, true)),
        });
        let claims = properties.iter().flat_map(|property| {
            let periods = match property.horizon {
                Horizon::Periods(periods) => periods,
                Horizon::Forever => property.after.saturating_add(self.spec.max_steps),
            };
            let always = property.always.as_ref().filter(|_| property.after == 0);
            property.initial.iter().map(move |ranges| Source {
                ranges,
                periods,
                stop: always.map(|always| (always.truth, false)),
            })
        });
        let sources: Vec<Source> = episodes.into_iter().chain(claims).collect();
        let batches = sources.chunks(SOURCES);
        let (step, count) = (batches.len().div_ceil(BATCHES), batches.len().min(BATCHES));
        batches.step_by(step.max(1)).fold(1, |least, sources| {
            integrator.substeps(sources, least, RUN_WORK / count)
        })
    }
}

struct Integrator<'a> {
    system: &'a System,
    period: f64,
    flow: Probe<Row>,
    /// By their steps in a period.
    simulators: BTreeMap<usize, Simulator<Row>>,
    /// Values that change only where the flow switches.
    switches: Probe<Row>,
    /// The operations of one step.
    cost: usize,
    /// The most steps that are tried.
    most: usize,
}

/// How a number of steps did.
enum Finding {
    Accurate,
    Rough,
    /// Some period missed even the rough tolerance, which this many steps meet.
    Needs(usize),
}

impl<'a> Integrator<'a> {
    fn new(system: &'a System) -> Option<Self> {
        let (flow, period) = system.flow.as_ref().zip(system.period)?;
        let mut marked = system.clone();
        let tape = &mut marked.tape;
        let (needed, zero) = (tape.needed(flow), tape.literal(0));
        let switch = |id: Id| match tape[id] {
            Op::Combine(Operator::Less | Operator::AtMost | Operator::FloorDiv, ..) => Some(id),
            Op::Combine(Operator::Min | Operator::Max, a, b) => {
                Some(tape.combine(Operator::Less, a, b))
            }
            Op::Apply(crate::Function::Abs, x) => Some(tape.combine(Operator::Less, x, zero)),
            _ => None,
        };
        let switches: Vec<Id> = needed.into_iter().filter_map(switch).collect();
        let flow = Probe::new(system, flow);
        let cost = 4 * (flow.cost() + 4 * system.state.len() + 10);
        Some(Self {
            system,
            period: period.nearest(),
            flow,
            simulators: BTreeMap::new(),
            switches: Probe::new(&marked, &switches),
            cost,
            most: (MAX_PERIOD_WORK / cost).clamp(REFINEMENT, MAX_SUBSTEPS),
        })
    }

    fn substeps(&mut self, sources: &[Source], least: usize, work: usize) -> usize {
        let mut ends = from_fn(|lane| sources[lane % sources.len()].periods.max(1));
        let (mut substeps, mut stable) = (least, least);
        loop {
            match self.follow(sources, substeps, &mut ends, work) {
                Finding::Needs(more) => (substeps, stable) = (more, more),
                Finding::Rough if 2 * substeps <= self.most.min(REFINEMENT * stable) => {
                    substeps *= 2
                }
                Finding::Rough | Finding::Accurate => return substeps,
            }
        }
    }

    /// Follows a run in each lane, until the period in `ends`. That falls for a run that no number of steps can follow.
    fn follow(
        &mut self,
        sources: &[Source],
        substeps: usize,
        ends: &mut [u64; LANES],
        work: usize,
    ) -> Finding {
        let (system, random) = (self.system, &mut Random::new(0));
        let (layout, source) = (system.layout(), |lane| &sources[lane % sources.len()]);
        let mut inputs = vec![Row::default(); layout.inputs()];
        for lane in 0..LANES {
            let unknowns = system.unknowns.iter().map(|unknown| &unknown.1);
            for (input, range) in inputs
                .iter_mut()
                .zip(source(lane).ranges.iter().chain(unknowns))
            {
                let share = random.uniform(0.0, 1.0);
                input.0[lane] = range.at(if lane < LANES / 2 {
                    share.round()
                } else {
                    share
                });
            }
        }
        let stop = |source: &Source| source.stop.map_or(system.terminate, |stop| stop.0);
        let mut stops = Probe::new(system, &sources.iter().map(stop).collect::<Vec<_>>());
        // Each variable's least and greatest value, and its largest error away from switches.
        let end = |i: usize, share| Lanes(from_fn(|lane| source(lane).ranges[i].at(share)));
        let mut ranges: Vec<[Row; 2]> = (0..layout.states)
            .map(|i| [end(i, 0.0), end(i, 1.0)])
            .collect();
        let mut errors = vec![Row::default(); layout.states];

        let mut live = [true; LANES];
        for period in 0..LEAST_PERIODS.max((work / (3 * substeps * self.cost)) as u64) {
            (0..LANES).for_each(|lane| live[lane] &= period < ends[lane]);
            if !live.contains(&true) {
                break;
            }
            self.draw(&mut inputs, period, random);
            let (next, error) = self.compare(&inputs, substeps, live);
            let misses = exceeds(&error, &ranges, &next, ROUGH_TOLERANCE);
            let misses: [bool; LANES] = from_fn(|lane| live[lane] && misses[lane]);
            if misses.contains(&true) {
                if let Some(more) = self.cure(&inputs, &ranges, substeps, misses) {
                    return Finding::Needs(more);
                }
                // Runs blow up or leave the flow's domain here. The next to do so are not worth as long a search.
                self.most = self.most.min(REFINEMENT * REFINEMENT * substeps);
                for lane in (0..LANES).filter(|&lane| misses[lane]) {
                    (live[lane], ends[lane]) = (false, period);
                }
            }
            let is_smooth = self.is_smooth(&inputs, &next);
            for (i, [low, high]) in ranges.iter_mut().enumerate() {
                for lane in (0..LANES).filter(|&lane| live[lane]) {
                    low.0[lane] = low.0[lane].min(next[i].0[lane]);
                    high.0[lane] = high.0[lane].max(next[i].0[lane]);
                    if is_smooth[lane] {
                        errors[i].0[lane] = errors[i].0[lane].max(error[i].0[lane]);
                    }
                }
            }
            inputs = next;
            let truths = stops.read(&inputs);
            for (lane, live) in live.iter_mut().enumerate() {
                let holds = truths[lane % sources.len()].0[lane] != 0.0;
                *live &= source(lane).stop.is_none_or(|stop| stop.1 != holds);
            }
        }
        let lows: Vec<Row> = ranges.iter().map(|range| range[0]).collect();
        match exceeds(&errors, &ranges, &lows, TOLERANCE).contains(&true) {
            true => Finding::Rough,
            false => Finding::Accurate,
        }
    }

    /// Gives some lanes another action and other disturbances. Lanes differ in how long they keep them.
    fn draw(&self, inputs: &mut [Row], period: u64, random: &mut Random) {
        let (system, layout) = (self.system, self.system.layout());
        for lane in (0..LANES).filter(|lane| period.is_multiple_of(1 << (lane % 7))) {
            inputs[layout.position(Input::Action)].0[lane] = random.action(&system.spec).0.into();
            for (i, control) in system.spec.controls.iter().enumerate() {
                // With no bound, a control is tried up to 1 from the other end or from 0.
                let end = [control.low, control.high][random.index(2)];
                let near = f64::from(control.held(0.0));
                inputs[layout.position(Input::Control(i))].0[lane] = if end.is_finite() {
                    end
                } else {
                    near + end.signum()
                };
            }
            for (i, (_, range)) in system.disturbances.iter().enumerate() {
                let end = range.at(random.index(2) as f64);
                inputs[layout.position(Input::Disturbance(i))].0[lane] = end;
            }
        }
    }

    /// The fewest steps with which one of the `missing` lanes gets through this period and the next. The period just
    /// before a blow-up would ask for any number of them.
    fn cure(
        &mut self,
        inputs: &[Row],
        ranges: &[[Row; 2]],
        mut substeps: usize,
        missing: [bool; LANES],
    ) -> Option<usize> {
        while 2 * substeps <= self.most {
            substeps *= 2;
            let (next, error) = self.compare(inputs, substeps, missing);
            let misses = exceeds(&error, ranges, &next, ROUGH_TOLERANCE);
            if (0..LANES).any(|lane| missing[lane] && !misses[lane]) {
                let (later, error) = self.compare(&next, substeps, missing);
                let later = exceeds(&error, ranges, &later, ROUGH_TOLERANCE);
                if (0..LANES).any(|lane| missing[lane] && !misses[lane] && !later[lane]) {
                    return Some(substeps);
                }
            }
        }
        None
    }

    /// For the `wanted` lanes, the inputs after a period of twice as many steps, and how far from that state `substeps` end.
    fn compare(
        &mut self,
        inputs: &[Row],
        substeps: usize,
        wanted: [bool; LANES],
    ) -> (Vec<Row>, Vec<Row>) {
        let [coarse, fine] =
            [substeps, 2 * substeps].map(|count| self.advance(inputs, count, wanted));
        let errors = (0..self.system.state.len()).map(|i| (coarse[i] - fine[i]).abs());
        let errors = errors.collect();
        (fine, errors)
    }

    fn advance(&mut self, inputs: &[Row], substeps: usize, wanted: [bool; LANES]) -> Vec<Row> {
        let simulator = self.simulators.entry(substeps).or_insert_with(|| {
            let mut system = self.system.clone();
            system.set_substeps(substeps);
            Simulator::new(&system)
        });
        simulator.inputs.copy_from_slice(inputs);
        let action = *simulator.input(Input::Action);
        for index in 0..substeps {
            simulator.substep(action, index);
            // A run that has overflowed stays so.
            let has_overflowed =
                |lane: usize| simulator.state().iter().any(|x| !x.0[lane].is_finite());
            if (0..LANES).all(|lane| !wanted[lane] || has_overflowed(lane)) {
                break;
            }
        }
        simulator.inputs.clone()
    }

    /// Whether no switch lies between a period's start and its end, or where its first rate leads: a run that slides
    /// along a switch may not cross it.
    fn is_smooth(&mut self, inputs: &[Row], next: &[Row]) -> [bool; LANES] {
        let layout = self.system.layout();
        let before = self.switches.read(inputs).to_vec();
        let mut is_smooth = [true; LANES];
        if before.is_empty() {
            return is_smooth;
        }
        let ahead = self.flow.read(inputs).iter().zip(inputs);
        let ahead: Vec<Row> = ahead
            .map(|(&rate, &x)| x + rate * Row::of(self.period))
            .collect();
        let mut moved = inputs.to_vec();
        moved[layout.position(Input::Elapsed)] = Row::of(self.period);
        for state in [&ahead, &next[..layout.states]] {
            moved[..layout.states].copy_from_slice(state);
            for (before, after) in before.iter().zip(self.switches.read(&moved)) {
                (0..LANES).for_each(|lane| is_smooth[lane] &= before.0[lane] == after.0[lane]);
            }
        }
        is_smooth
    }
}

/// For each lane, whether some error is no number, or above `tolerance` of a range that is widened to hold `state`.
fn exceeds(errors: &[Row], ranges: &[[Row; 2]], state: &[Row], tolerance: f64) -> [bool; LANES] {
    /// A variable that hardly moves is measured against this share of its size, which is far above rounding.
    const LEAST_RANGE: f64 = 1e-6;
    from_fn(|lane| {
        !(errors.iter().zip(ranges).zip(state)).all(|((error, [low, high]), x)| {
            let (low, high) = (low.0[lane].min(x.0[lane]), high.0[lane].max(x.0[lane]));
            let range = (high - low).max(LEAST_RANGE * high.abs());
            range.is_finite() && error.0[lane] <= tolerance * range
        })
    })
}
