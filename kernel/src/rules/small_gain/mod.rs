//! A linear comparison system that bounds every run, in any number of variables.
//!
//! A *region* is a box of states about a centre c, with a range for each quantity that the policy tests. In it, under any
//! leaf, noise and disturbance, the coordinates of the next state along some axes are `M (x - c) + e`, with e in a box.
//! The policy is no longer there: what it does apart from a linear law, such as a relay's chatter, is a part of e.
//!
//! With D the axes' directions, a linear function p of `x - c` then equals `p D M` of the state before, plus `p D e`.
//! Going back k periods bounds it by its k-th such image on the front, plus a sum of k terms. Where that many periods
//! are not gone through, the image is bounded on the region instead.
//!
//! **Theorem.** If those bounds lie in the region, for each variable and each tested quantity, then by induction on
//! the period every run from the front stays in it and within the bounds. If the claim holds on them, it holds.

mod front;
mod images;

use std::sync::Arc;

use soundwood_envs::{Action, Moment};

pub use front::Front;
use images::{LANES, Loop, MAX_RADIUS, respond};

use super::{Sketch, contains};
use crate::arithmetic::{Axes, Ball, Interval, matrix};
use crate::problem::{Problem, Stage};
use crate::statement::Summary;
use crate::step::{Linearisation, SafeBox};
use crate::{Failure, Lemma, Method, require};

/// The sums over a front's columns stay within what [`up`](crate::arithmetic::up) covers.
const MAX_ORDER: usize = 2000;

/// The dynamics and the features on one box of states.
pub struct Region<'r> {
    /// To bound runs for good, they must serve every period from this one on, and the box's centre be the axes' origin.
    pub first: u64,
    pub axes: &'r Axes,
    /// For each action, bounded along the axes. An action that no leaf in the region takes needs none.
    pub dynamics: &'r [Option<Arc<Linearisation>>],
    pub features: &'r Linearisation,
}

impl Region<'_> {
    /// Whether it is about this stage and every state of a box, and the system has its sizes.
    pub(super) fn serves(
        &self,
        problem: &Problem,
        stage: &Stage,
        states: &[Interval],
        system: &Comparison,
    ) -> bool {
        let (size, count) = (problem.carried, self.features.ranges.len());
        let serves = |(action, linear): (usize, &Option<Arc<Linearisation>>)| {
            linear.as_ref().is_none_or(|linear| {
                (linear.along.as_ref()).is_some_and(|along| along.0 == self.axes.tag)
                    && linear.serves(stage, Some(Action::at(action)), states)
                    && linear.map.origin == self.features.map.origin
            })
        };
        problem.unclipped().has_few_paths()
            && self.features.serves(stage, None, states)
            && self.dynamics.len() == problem.cases()
            && self.dynamics.iter().enumerate().all(serves)
            && system.matrix.len() == size * size
            && !system.gains.is_empty()
            && system.gains.iter().all(|gains| gains.len() == size * count)
    }
}

/// The choice of a comparison system.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Comparison {
    /// M, by rows.
    pub matrix: Vec<f64>,
    /// For each axis and each feature, how much of the feature is counted in e by its range under the leaf. There is one
    /// such matrix for each action; the last serves any further ones.
    pub gains: Vec<Vec<f64>>,
    /// For each feature, its range in the region. It counts only for a quantity that the policy tests.
    pub ranges: Vec<[f64; 2]>,
    /// How many periods are gone through.
    pub periods: u64,
}

/// What the comparison system does. It bounds the runs only if it closes.
pub struct Response {
    /// The box that holds e.
    pub inputs: Vec<Interval>,
    /// The range of each variable and then of each feature: in all periods, and in those where `always` binds.
    pub reach: Vec<Interval>,
    pub binding: Vec<Interval>,
    pub closes: Result<(), Failure>,
    /// If it closes, from a front that has every run.
    pub lemma: Option<Lemma>,
}

/// The claim may have no goal.
pub fn small_gain(
    problem: &Problem,
    front: &Front,
    region: &Region,
    system: &Comparison,
    sketch: &mut dyn Sketch,
) -> Result<Response, Failure> {
    let (mut response, summary) = respond_to(problem, front, region, system, sketch)?;
    let summary = summary.ok().filter(|_| front.is_whole);
    response.lemma = summary.map(|summary| summary.into_lemma(problem, Method::SmallGain, 1));
    Ok(response)
}

/// The response and, if it shows that no run breaks the claim from the front on, where those runs go.
pub(super) fn respond_to(
    problem: &Problem,
    front: &Front,
    region: &Region,
    system: &Comparison,
    sketch: &mut dyn Sketch,
) -> Result<(Response, Result<Summary, Failure>), Failure> {
    let (size, features, stage) = (
        problem.carried,
        region.features,
        problem.stage_from(region.first),
    );
    let (domain, centre) = (&features.domain, &features.map.origin);
    require(
        front.problem == problem.tag
            && (region.first..=problem.end()).contains(&front.period)
            && front.order() <= MAX_ORDER
            && problem.monitor.conditions.goal.is_none()
            && region.serves(problem, &stage, domain, system)
            && region.axes.to_axes.origin == *centre
            && system.ranges.len() == features.ranges.len(),
        Failure::Misapplied,
    )?;
    let radius =
        |(range, &middle): (&Interval, &f64)| (*range - Interval::point(middle)).magnitude();
    let radii: Vec<f64> = domain.iter().zip(centre).map(radius).collect();
    require(
        radii.iter().all(|&radius| radius <= MAX_RADIUS),
        Failure::Coarse,
    )?;
    let mut ranges = features.ranges.clone();
    for quantity in problem.unclipped().tests().map(|test| test.quantity) {
        ranges[quantity] = Interval::new(system.ranges[quantity][0], system.ranges[quantity][1]);
    }
    let offsets = Vec::from_iter(radii.iter().map(|&radius| Ball::new(0.0, radius)));
    let (inputs, deviations) = inputs(problem, region, system, &offsets, &ranges)?;

    let rows = matrix::identity(size)
        .into_iter()
        .chain(features.map.slopes.iter().copied());
    let rests = (features.map.values.iter().zip(&features.map.errors))
        .map(|(&value, &error)| Ball::new(value, error));
    let rests = centre
        .iter()
        .map(|&middle| Ball::exact(middle))
        .chain(rests);
    let loop_ = Loop::new(problem, front, region.axes, system, &radii, &inputs)?;
    let bounds = rows
        .collect::<Vec<_>>()
        .chunks(LANES * size)
        .flat_map(|rows| respond(&loop_, rows))
        .collect::<Vec<_>>();
    let [mut reach, mut binding, mut last] = [0, 1, 2].map(|which| {
        let shifted = bounds
            .iter()
            .zip(rests.clone())
            .map(|(bounds, rest)| bounds[which] + rest.bounds());
        shifted.collect::<Vec<Interval>>()
    });
    for variable in (0..size).filter(|&variable| problem.is_frozen(variable)) {
        [reach[variable], binding[variable], last[variable]] = [problem.start_range(variable); 3];
    }

    let mut conclude = || {
        let stays = |quantity: usize| ranges[quantity].contains(reach[size + quantity]);
        require(
            contains(domain, &reach)
                && problem.unclipped().tests().all(|test| stays(test.quantity)),
            Failure::Coarse,
        )?;
        let tube = |ranges: &[Interval]| -> Vec<Interval> {
            ranges
                .iter()
                .zip(&deviations)
                .map(|(&range, &deviation)| range + deviation)
                .collect()
        };
        let (safe, values, binds) = (
            &mut SafeBox::default(),
            &mut Vec::new(),
            front.period.max(problem.monitor.after),
        );
        let (always, moment) = (tube(&binding), Moment::Within(binds));
        problem.judge(
            moment,
            safe.truths(problem, &stage, moment, &always, values),
        )?;
        if !problem.is_forever() {
            let moment = Moment::Instant(problem.end());
            problem.judge(
                moment,
                safe.truths(problem, &stage, moment, &last[..size], values),
            )?;
        }
        let mut summary = Summary::new(problem);
        summary.visit(problem, front.period, &tube(&reach));
        summary.visit(problem, binds, &always);
        if front.period < binds {
            sketch.add(front.period, binds, &tube(&reach));
        }
        sketch.add(binds, problem.end(), &always);
        Ok(summary)
    };
    let summary = conclude();
    let closes = summary.as_ref().map(drop).map_err(|failure| *failure);
    Ok((
        Response {
            inputs,
            reach,
            binding,
            closes,
            lemma: None,
        },
        summary,
    ))
}

/// The box that holds e, and each variable's chord deviation, under every leaf that these `ranges` of the features reach.
/// The states lie within `offsets` of the region's centre.
pub(super) fn inputs(
    problem: &Problem,
    region: &Region,
    system: &Comparison,
    offsets: &[Ball],
    ranges: &[Interval],
) -> Result<(Vec<Interval>, Vec<Interval>), Failure> {
    let (size, features) = (offsets.len(), &region.features.map);
    let (mut inputs, mut deviations) = (vec![Interval::EMPTY; size], vec![Interval::ZERO; size]);
    // For each action: e less the gains' part, which is all that depends on the leaf.
    let mut rests: Vec<Option<Vec<Interval>>> = vec![None; region.dynamics.len()];
    for (action, ranges) in problem.unclipped().leaves(ranges, &region.features.ranges) {
        let linear = region.dynamics[action.index()]
            .as_ref()
            .ok_or(Failure::Coarse)?;
        let (_, along) = linear.along.as_ref().ok_or(Failure::Misapplied)?;
        let gains = |axis: usize| {
            system.gains[action.index().min(system.gains.len() - 1)][axis * ranges.len()..]
                [..ranges.len()]
                .iter()
                .copied()
                .enumerate()
                .filter(|gain| gain.1 != 0.0)
        };
        let rest = |axis: usize| {
            let taken = |value: &dyn Fn(usize) -> Ball| {
                Ball::sum_of_products(
                    gains(axis).map(|(feature, gain)| (Ball::exact(-gain), value(feature))),
                )
            };
            let slope = |j: usize| {
                Ball::exact(along.row(axis)[j])
                    + Ball::exact(-system.matrix[axis * size + j])
                    + taken(&|feature| Ball::exact(features.row(feature)[j]))
            };
            let moved = Ball::sum_of_products(
                offsets
                    .iter()
                    .enumerate()
                    .map(|(j, &offset)| (slope(j), offset)),
            );
            let constant =
                taken(&|feature| Ball::new(features.values[feature], features.errors[feature]));
            (Ball::new(along.values[axis], along.errors[axis]) + constant + moved).bounds()
        };
        require(ranges.len() <= 1000, Failure::Coarse)?;
        let rests = rests[action.index()].get_or_insert_with(|| (0..size).map(rest).collect());
        for axis in 0..size {
            let input = gains(axis).fold(rests[axis], |sum, (feature, gain)| {
                sum + Interval::point(gain) * ranges[feature]
            });
            inputs[axis] = inputs[axis].hull(input);
            deviations[axis] = deviations[axis].hull(linear.chord_deviations[axis]);
        }
    }
    require(
        inputs.iter().all(|input| input.is_bounded()),
        Failure::Coarse,
    )?;
    Ok((inputs, deviations))
}
