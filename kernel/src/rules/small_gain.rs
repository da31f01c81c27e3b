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

use std::sync::Arc;

use multiversion::multiversion;
use soundwood_envs::{Action, Moment};

use super::{Sketch, contains};
use crate::arithmetic::{Axes, Ball, Interval, dot, matrix, rounding, up};
use crate::problem::{Problem, Stage};
use crate::statement::Summary;
use crate::step::{Linearisation, SafeBox};
use crate::{Failure, Lemma, Method, Tag, require};

/// Smaller entries of an image are dropped before they become subnormal. In a region no wider than [`MAX_RADIUS`] that
/// changes a bound by less than [`up`] adds.
const NEGLIGIBLE: f64 = 1e-200;
const MAX_RADIUS: f64 = 1e70;

/// The sums over a front's columns stay within what [`up`] covers.
const MAX_ORDER: usize = 2000;

/// Directions go side by side, in blocks of two vector registers.
const LANES: usize = 8;
type Lanes = [f64; LANES];

/// Where some runs are at the control instant of `period`: at the centre plus each column times a number in [-1, 1].
pub struct Front {
    problem: Tag,
    period: u64,
    centre: Vec<f64>,
    /// A row for each variable.
    columns: Vec<f64>,
    /// Whether they are all runs, at time 0.
    is_whole: bool,
}

impl Front {
    pub fn starts(problem: &Problem) -> Self {
        let sides = Vec::from_iter(
            (0..problem.carried).map(|variable| Ball::from(problem.start_range(variable))),
        );
        let column = |at: usize| {
            (0..sides.len())
                .map(|i| f64::from(i == at) * sides[at].radius)
                .collect()
        };
        let centre = sides.iter().map(|side| side.middle).collect();
        Self {
            is_whole: true,
            ..Self::of_zonotope(problem, 0, centre, (0..sides.len()).map(column))
        }
    }

    /// The centre and each column have an entry for each carried variable.
    pub fn of_zonotope(
        problem: &Problem,
        period: u64,
        centre: Vec<f64>,
        columns: impl Iterator<Item = Vec<f64>>,
    ) -> Self {
        let columns =
            Vec::from_iter(columns.filter(|column| column.iter().any(|&entry| entry != 0.0)));
        let row = |variable: usize| columns.iter().map(move |column| column[variable]);
        Self {
            problem: problem.tag,
            period,
            columns: (0..problem.carried).flat_map(row).collect(),
            centre: centre[..problem.carried].to_vec(),
            is_whole: false,
        }
    }

    pub fn period(&self) -> u64 {
        self.period
    }

    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// How many columns it has.
    pub fn order(&self) -> usize {
        self.columns.len() / self.centre.len()
    }

    /// Contains a linear function of `x - origin`, but for rounding.
    pub fn range(&self, slopes: &[f64], origin: &[f64]) -> Interval {
        let column = |at: usize| {
            (slopes
                .iter()
                .zip(self.columns[at..].iter().step_by(self.order())))
            .map(|(a, b)| a * b)
            .sum::<f64>()
        };
        let middle = dot(slopes, &self.centre) - dot(slopes, origin);
        Ball::new(middle, (0..self.order()).map(|at| column(at).abs()).sum()).bounds()
    }
}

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

/// The comparison system, with every rounding of its images counted as an input.
struct Loop<'l> {
    directions: &'l [f64],
    matrix: &'l [f64],
    /// e, widened by the rounding of a product with M.
    inputs: Vec<Ball>,
    /// For each variable, the error in going from the next state's coordinates to that state, and of a product with D.
    errors: Vec<f64>,
    radii: &'l [f64],
    /// `x - c` at the front's centre, widened by the rounding of a product with the front; and its columns.
    front: (Vec<Ball>, &'l [f64]),
    /// The periods that are gone through, and those after which `always` binds and the claim ends.
    periods: [u64; 3],
}

impl<'l> Loop<'l> {
    fn new(
        problem: &Problem,
        front: &'l Front,
        axes: &'l Axes,
        system: &'l Comparison,
        radii: &'l [f64],
        inputs: &[Interval],
    ) -> Result<Self, Failure> {
        let size = radii.len();
        let size_of = |row: &[f64], sizes: &[f64]| {
            up(row
                .iter()
                .zip(sizes)
                .map(|(entry, size)| entry.abs() * size)
                .sum())
        };
        let linear: Vec<f64> = system
            .matrix
            .chunks_exact(size)
            .map(|row| size_of(row, radii))
            .collect();
        let largest: Vec<f64> = linear
            .iter()
            .zip(inputs)
            .map(|(linear, input)| up(linear + input.magnitude()))
            .collect();
        require(
            largest.iter().all(|&coordinate| coordinate <= axes.limit),
            Failure::Coarse,
        )?;
        let error = |i: usize| {
            up(axes.to_state.errors[i] + rounding(size, size_of(axes.to_state.row(i), &largest)))
        };
        let start = |i: usize| {
            let offset = Ball::exact(front.centre[i]) + Ball::exact(-axes.to_axes.origin[i]);
            let row = &front.columns[i * front.order()..][..front.order()];
            offset.widened(rounding(
                size,
                offset.middle.abs() + row.iter().map(|entry| entry.abs()).sum::<f64>(),
            ))
        };
        let (after, end) = (
            problem.monitor.after.saturating_sub(front.period),
            problem.end() - front.period,
        );
        let input = |(&input, &linear): (&Interval, &f64)| {
            Ball::from(input).widened(rounding(size, linear + input.magnitude()))
        };
        Ok(Self {
            directions: &axes.to_state.slopes,
            matrix: &system.matrix,
            inputs: inputs.iter().zip(&linear).map(input).collect(),
            errors: (0..size).map(error).collect(),
            radii,
            front: ((0..size).map(start).collect(), &front.columns),
            periods: [system.periods.max(1), after.min(end), end],
        })
    }
}

/// `rows · matrix`, for rows that lie side by side.
#[inline(always)]
fn times(rows: &[Lanes], matrix: &[f64], product: &mut [Lanes]) {
    let width = product.len();
    for (j, sum) in product.iter_mut().enumerate() {
        let mut lanes = [0.0; LANES];
        for (row, entry) in rows.iter().zip(matrix[j..].iter().step_by(width)) {
            (0..LANES).for_each(|lane| lanes[lane] += row[lane] * entry);
        }
        *sum = lanes;
    }
}

/// Adds `rows · ball` for each row's ball; only the rounding of the middles is left out.
#[inline(always)]
fn add(sum: &mut [Lanes; 2], rows: &[Lanes], ball: impl Fn(usize) -> Ball) {
    let (mut middles, mut radii) = ([0.0; LANES], [0.0; LANES]);
    for (i, row) in rows.iter().enumerate() {
        let Ball { middle, radius } = ball(i);
        for lane in 0..LANES {
            middles[lane] += row[lane] * middle;
            radii[lane] += row[lane].abs() * radius;
        }
    }
    for lane in 0..LANES {
        sum[0][lane] += middles[lane];
        sum[1][lane] = up(sum[1][lane] + radii[lane] + rounding(0, sum[0][lane].abs()));
    }
}

/// For each of up to [`LANES`] linear functions of `x - c`: its range in all periods, where `always` binds, and at the end.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn respond(system: &Loop<'_>, rows: &[f64]) -> Vec<[Interval; 3]> {
    let (size, [periods, after, end]) = (system.radii.len(), system.periods);
    let entry =
        |i: usize| std::array::from_fn(|lane| rows.get(lane * size + i).copied().unwrap_or(0.0));
    let mut images: Vec<Lanes> = (0..size).map(entry).collect();
    let mut product = images.clone();
    let mut columns = vec![[0.0; LANES]; system.front.1.len() / size];
    let mut inputs = [[0.0; LANES]; 2];
    let mut bounds = vec![[Interval::EMPTY; 3]; rows.len() / size];
    for period in 0..=periods.min(end) {
        // After the last period that is gone through, the state so many periods before is somewhere in the region.
        let (mut sum, is_tail) = (inputs, period == periods);
        if is_tail {
            add(&mut sum, &images, |i| Ball::new(0.0, system.radii[i]));
        } else {
            times(&images, system.front.1, &mut columns);
            add(&mut sum, &images, |i| system.front.0[i]);
            add(&mut sum, &columns, |_| Ball::new(0.0, 1.0));
        }
        for (lane, bounds) in bounds.iter_mut().enumerate() {
            let range = Ball::new(sum[0][lane], sum[1][lane]).bounds();
            for (bounds, counts) in bounds
                .iter_mut()
                .zip([true, period >= after, period == end])
            {
                if counts || is_tail {
                    *bounds = bounds.hull(range);
                }
            }
        }
        times(&images, system.directions, &mut product);
        add(&mut inputs, &images, |i| Ball::new(0.0, system.errors[i]));
        add(&mut inputs, &product, |i| system.inputs[i]);
        times(&product, system.matrix, &mut images);
        for entry in images.as_flattened_mut() {
            *entry = if entry.abs() < NEGLIGIBLE {
                0.0
            } else {
                *entry
            };
        }
    }
    bounds
}
