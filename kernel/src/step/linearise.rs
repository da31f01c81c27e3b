//! Affine enclosures, over a box of states, of a period's dynamics or of the policy's features.

use soundwood_envs::Action;

use super::{State, Step, Stepper, Workspace};
use crate::arithmetic::{Axes, Ball, Interval, Map, rounding, up};
use crate::problem::Stage;
use crate::program::BothBranches;
use crate::{Failure, Shown, Tag, require};

/// Where there are axes, the state is also enclosed between the parts of a period, of which there are this many.
const PARTS: usize = 4;

pub type Linearisation = Shown<Linearised>;

/// What holds of every run that is in `domain` at a control instant of the stage.
#[derive(Debug)]
pub struct Linearised {
    pub stage: Tag,
    /// The action that it takes; with none, the outputs are the features and not the next state.
    pub action: Option<Action>,
    pub domain: Vec<Interval>,
    pub map: Map,
    /// Contains each output.
    pub ranges: Vec<Interval>,
    /// Gives the next state's coordinates along these axes, with an error that was bounded along them.
    pub along: Option<(Tag, Map)>,
    /// During the period, each variable is within this of the range between its first and last value.
    pub chord_deviations: Vec<Interval>,
    /// With axes: the state between equal parts of the period, and the chord deviations of any one part.
    pub waypoints: (Vec<Map>, Vec<Interval>),
    /// The flow's [switches](crate::program::Program::switches), if one of its guards may flip.
    pub switches: Vec<(usize, f64)>,
}

impl Linearised {
    /// Whether it is about this stage and action, and every state of a box.
    #[inline(always)]
    pub fn serves(&self, stage: &Stage, action: Option<Action>, hull: &[Interval]) -> bool {
        let mut domains = self.domain.iter().zip(hull);
        (self.stage, self.action) == (stage.tag, action)
            && domains.all(|(domain, range)| domain.contains(*range))
    }
}

/// Linearises over the box `spans`. Parameter i of the workspace's models stands for the carried variable `order[i]`.
pub fn linearise(
    workspace: &mut Workspace,
    (stage, action): (&Stage, Option<Action>),
    spans: &[Ball],
    order: &[usize],
    axes: Option<&Axes>,
) -> Result<Linearisation, Failure> {
    let (problem, size) = (workspace.problem, workspace.problem.carried);
    let Workspace {
        stepper,
        flow,
        pace,
        ..
    } = workspace;
    let sizes = [spans.len(), order.len(), stepper.basis().terms.parameters];
    require(
        stage.problem == problem.tag
            && sizes == [size; 3]
            && (0..size).all(|variable| order.contains(&variable) && spans[variable].radius > 0.0)
            && action.is_none_or(|action| action.index() < problem.cases())
            && axes.is_none_or(|axes| action.is_some() && axes.to_axes.origin.len() == size),
        Failure::Misapplied,
    )?;
    let ranges = spans.iter().map(|span| span.bounds());
    let mut state = State::new(stepper.basis(), ranges.chain(problem.fresh.iter().copied()));
    for (parameter, &variable) in order.iter().enumerate() {
        state.tie(variable, parameter, spans[variable]);
    }
    if let Some(action) = action {
        problem.apply_law(stage, action, stepper, &mut state)?;
    }
    let program = action.map_or(&stage.features, |action| stage.dynamics(problem, action));
    let mut rows = program.outputs.clone();
    let mut chord_deviations = vec![Interval::ZERO; size];
    let (mut may_switch, mut waypoints) = (false, (Vec::new(), Vec::new()));
    if action.is_some() && problem.is_continuous() {
        let mut derivatives = vec![Derivatives::NONE; size];
        flow.done = 0.0;
        while flow.done < 1.0 {
            flow.step(
                (program, &problem.signals),
                (stepper, pace),
                &mut state,
                1.0,
                0,
            )?;
            for (variable, derivatives) in derivatives.iter_mut().enumerate() {
                derivatives.include(&flow.step, variable);
            }
            may_switch |= flow.step.may_switch;
            let times = (1..PARTS).map(|part| part as f64 / PARTS as f64 - flow.step.start);
            for time in
                times.filter(|&time| axes.is_some() && 0.0 < time && time <= flow.step.length)
            {
                flow.step.place(stepper, Interval::point(time));
                waypoints.0.push(read(
                    stepper,
                    &Vec::from_iter(0..size),
                    spans,
                    order,
                    &state,
                )?);
            }
            flow.land(stepper, &mut state)?;
        }
        let over = |length: f64| {
            derivatives
                .iter()
                .map(|derivatives| derivatives.chord_deviation(length))
                .collect()
        };
        (chord_deviations, waypoints.1) = (over(1.0), over(1.0 / PARTS as f64));
        stepper.load(&state);
        rows = (0..size).collect();
    } else {
        stepper.load(&state);
        program.run(
            &mut stepper.models,
            &mut stepper.ranges,
            &mut BothBranches,
            false,
        );
        rows.truncate(if action.is_some() { size } else { rows.len() });
    }

    let ranges: Vec<Interval> = rows.iter().map(|&row| stepper.ranges[row]).collect();
    require(
        ranges.iter().all(|range| range.is_bounded()),
        Failure::Undefined,
    )?;
    let map = read(stepper, &rows, spans, order, &state)?;
    let along = axes.map(|axes| {
        let first = program.slots();
        stepper.project(first, &axes.to_axes, &rows);
        let rows: Vec<usize> = (first..first + size).collect();
        Ok((axes.tag, read(stepper, &rows, spans, order, &state)?))
    });
    Ok(Shown(Linearised {
        stage: stage.tag,
        action,
        domain: spans.iter().map(|span| inside(*span)).collect(),
        map,
        ranges,
        along: along.transpose()?,
        chord_deviations,
        waypoints,
        switches: if may_switch {
            program.switches()
        } else {
            Vec::new()
        },
    }))
}

/// The affine part of these rows, which were computed from `state`, and a bound on the rest.
fn read(
    stepper: &Stepper,
    rows: &[usize],
    spans: &[Ball],
    order: &[usize],
    state: &State,
) -> Result<Map, Failure> {
    let mut map = Map {
        origin: spans.iter().map(|span| span.middle).collect(),
        slopes: vec![0.0; rows.len() * spans.len()],
        ..Map::default()
    };
    for (&row, slopes) in rows.iter().zip(map.slopes.chunks_exact_mut(spans.len())) {
        let (slope, curve) = (
            stepper.models.slope(row),
            stepper.models.curve_with(row, &state.errors),
        );
        let size: f64 = slope.iter().map(|entry| entry.abs()).sum();
        for (entry, &variable) in slope.iter().zip(order) {
            slopes[variable] = entry / spans[variable].radius;
        }
        map.values.push(curve.middle);
        map.errors.push(up(curve.radius + rounding(1, size)));
        require((curve.magnitude() + size).is_finite(), Failure::Undefined)?;
    }
    Ok(map)
}

/// Doubles that are surely in the ball.
fn inside(span: Ball) -> Interval {
    let (middle, radius) = (Interval::point(span.middle), Interval::point(span.radius));
    Interval::new((middle - radius).hi, (middle + radius).lo)
}

/// A variable's derivative over some integration steps. It lies in `rate`, and is the sum of one that is at most
/// `signals + defects` and a continuous one whose own derivative lies in `acceleration`.
#[derive(Clone, Copy)]
struct Derivatives {
    rate: Interval,
    acceleration: Interval,
    signals: f64,
    /// Each step has a stand-in of its own, which meets the next only to within both their defects. So these add up.
    defects: f64,
}

impl Derivatives {
    const NONE: Self = Self {
        rate: Interval::EMPTY,
        acceleration: Interval::EMPTY,
        signals: 0.0,
        defects: 0.0,
    };

    fn include(&mut self, step: &Step, variable: usize) {
        let (jitter, defect) = (
            step.deviation.jitter[variable],
            step.deviation.defect[variable],
        );
        self.rate = self.rate.hull(step.rates[variable]);
        self.acceleration = self.acceleration.hull(step.accelerations[variable]);
        self.signals = self.signals.max(up(jitter - defect));
        self.defects = up(self.defects + defect);
    }

    /// How far the variable can leave the range between its values at two times that are `length` apart.
    fn chord_deviation(&self, length: f64) -> Interval {
        let Self {
            rate, acceleration, ..
        } = *self;
        if rate.lo >= 0.0 || rate.hi <= 0.0 {
            return Interval::ZERO;
        }
        // A function is off its chord by at most a quarter of its rates' spread, and by -x'' τ (1 - τ) / 2, on [0, 1].
        let length = Interval::point(length);
        let by_rate = (rate + -rate) * Interval::point(0.25);
        let by_jitter = Interval::around_zero(0.5 * up(self.signals + self.defects));
        by_rate.narrowed(-acceleration * Interval::new(0.0, 0.125) * length + by_jitter) * length
    }
}
