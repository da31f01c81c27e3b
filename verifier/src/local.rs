//! The dynamics and the features near where the runs end up. Searches choose their axes and gains from these.

use soundwood_envs::{Action, Detail, Input};
use soundwood_kernel::Problem;
use soundwood_kernel::arithmetic::{Ball, Interval, Map};
use soundwood_kernel::problem::Decision;

use crate::Meter;
use crate::linear::Lineariser;
use crate::refute::{Survey, closed_loop};

/// The dynamics are linearised over this share of each scale, which is about a point.
const NEAR: f64 = 1e-6;

pub struct Local {
    /// The median of the surveyed runs' last thirds.
    pub centre: Vec<f64>,
    /// Over a scale in each variable, so that the errors tell which features are affine.
    pub features: Map,
    /// For each action that a leaf takes.
    dynamics: Vec<Option<Map>>,
    /// The work that this took.
    pub work: u64,
}

impl Local {
    pub fn new(problem: &Problem, survey: &Survey, meter: &Meter) -> Option<Self> {
        let late = survey.runs.iter().flat_map(|run| &run[run.len() * 2 / 3..]);
        let median = |variable: usize| {
            let mut values: Vec<f64> = late.clone().map(|sample| sample[variable]).collect();
            let middle = values.len().checked_sub(1)?.div_ceil(2);
            Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        let centre: Vec<f64> = (0..problem.carried).map(median).collect::<Option<_>>()?;
        let mut lineariser = Lineariser::new(
            problem,
            &survey.scales,
            &vec![false; problem.carried],
            1,
            meter,
        )?;
        let stage = problem.stage(Interval::point(problem.monitor.after as f64));
        let mut over = |action: Option<Action>, share: f64| {
            let spans: Vec<Ball> = centre
                .iter()
                .zip(&survey.scales)
                .map(|(&middle, scale)| Ball::new(middle, share * scale))
                .collect();
            lineariser
                .over(&stage, action, &spans, None)
                .ok()
                .map(|linear| linear.map.clone())
        };
        let features = over(None, 1.0).or_else(|| over(None, NEAR))?;
        let taken = taken_actions(problem);
        let mut dynamics = vec![None; problem.cases()];
        for action in taken.into_iter().chain(extremes(problem)) {
            if dynamics[action.index()].is_none() {
                dynamics[action.index()] = over(Some(action), NEAR);
            }
        }
        let work = lineariser.take_effort() / 1000;
        Some(Self {
            centre,
            features,
            dynamics,
            work,
        })
    }

    pub fn dynamics(&self, action: Action) -> Option<&Map> {
        self.dynamics[action.index()].as_ref()
    }

    /// For each disturbance, how much further a period takes the centre at its top than at its bottom.
    pub fn pushes(&self, problem: &Problem) -> Vec<Vec<f64>> {
        let (system, carried) = (problem.system, &problem.variables[..problem.carried]);
        let mut run = closed_loop::<f64>(problem, Detail::Failures, 1).simulator;
        let mut next = |disturbance: Input, value: f64| {
            run.inputs.fill(0.0);
            for (index, (_, range)) in system.disturbances.iter().enumerate() {
                *run.input(Input::Disturbance(index)) = range.at(0.5);
            }
            (carried.iter().zip(&self.centre))
                .for_each(|(&input, &value)| *run.input(input) = value);
            *run.input(disturbance) = value;
            run.step(0.0);
            Vec::from_iter(carried.iter().map(|&input| *run.input(input)))
        };
        let fresh = problem.variables[problem.carried..]
            .iter()
            .zip(&problem.fresh);
        let disturbances = fresh.filter(|fresh| matches!(fresh.0, Input::Disturbance(_)));
        let push = |(&input, range): (&Input, &Interval)| {
            let (low, high) = (next(input, range.lo), next(input, range.hi));
            high.iter().zip(low).map(|(high, low)| high - low).collect()
        };
        disturbances.map(push).collect()
    }

    /// How much a feature changes over the scales.
    pub fn size(&self, feature: usize, scales: &[f64]) -> f64 {
        self.features
            .row(feature)
            .iter()
            .zip(scales)
            .map(|(slope, scale)| slope.abs() * scale)
            .sum()
    }
}

/// The first and the last action; or the first and the last case of the laws, if those saturate.
pub fn extremes(problem: &Problem) -> [Action; 2] {
    match problem.cases() > problem.actions() {
        true => [problem.actions(), problem.cases() - 1],
        false => [0, problem.actions() - 1],
    }
    .map(Action::at)
}

/// The actions of the unclipped policy's leaves, in order and each once.
pub fn taken_actions(problem: &Problem) -> Vec<Action> {
    let action = |node: usize| match problem.unclipped().at(node) {
        Decision::Act(action) => Some(action),
        Decision::Open(_) => None,
    };
    let mut actions: Vec<Action> = (0..problem.unclipped().nodes())
        .filter_map(action)
        .collect();
    actions.sort_unstable();
    actions.dedup();
    actions
}
