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

use multiversion::multiversion;
use soundwood_envs::{Action, Moment};

use super::{Sketch, contains};
use crate::arithmetic::{Axes, Ball, Interval, Map, matrix, rounding, up};
use crate::problem::{Decision, Problem};
use crate::program::Side;
use crate::statement::Summary;
use crate::step::{Linearisation, SafeBox};
use crate::{Failure, Lemma, Method, Tag, require};

/// Smaller entries of an image are dropped before they become subnormal. In a region no wider than [`MAX_RADIUS`] that
/// changes a bound by less than [`up`] adds.
const NEGLIGIBLE: f64 = 1e-200;
const MAX_RADIUS: f64 = 1e70;

/// Directions go side by side, in blocks of two vector registers.
const LANES: usize = 8;
type Lanes = [f64; LANES];

/// No run breaks the claim before `period`, and each is then at `map` of a point in a box.
pub struct Front {
    pub(super) problem: Tag,
    pub(super) period: u64,
    pub(super) map: Map,
    pub(super) sides: Vec<Interval>,
    pub(super) summary: Summary,
}

impl Front {
    pub fn starts(problem: &Problem) -> Self {
        let zeros = || vec![0.0; problem.carried];
        Self {
            problem: problem.tag,
            period: 0,
            map: Map {
                origin: zeros(),
                values: zeros(),
                slopes: matrix::identity(problem.carried),
                errors: zeros(),
            },
            sides: (0..problem.carried)
                .map(|variable| problem.start_range(variable))
                .collect(),
            summary: Summary::new(problem),
        }
    }

    pub fn period(&self) -> u64 {
        self.period
    }

    /// Contains each variable.
    pub fn hull(&self) -> Vec<Interval> {
        let mut hull = self.sides.clone();
        self.map.image(&self.sides, &mut hull);
        hull
    }
}

/// The dynamics and the features on one box of states, whose centre is the axes' origin, from the front's period on.
pub struct Region<'r> {
    pub axes: &'r Axes,
    /// For each action, bounded along the axes. An action that no leaf in the region takes needs none.
    pub dynamics: &'r [Option<Linearisation>],
    pub features: &'r Linearisation,
}

/// The choice of a comparison system.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Comparison {
    /// M, by rows.
    pub matrix: Vec<f64>,
    /// For each axis and each feature, how much of the feature is counted in e by its range under the leaf.
    pub gains: Vec<f64>,
    /// For each feature, its range in the region. It counts only for a quantity that the policy tests.
    pub ranges: Vec<[f64; 2]>,
    /// How many periods are gone through.
    pub periods: u64,
}

/// What the comparison system does. It bounds the runs only if there is a lemma.
pub struct Response {
    /// The box that holds e.
    pub inputs: Vec<Interval>,
    /// The range of each variable and then of each feature: in all periods, and in those where `always` binds.
    pub reach: Vec<Interval>,
    pub binding: Vec<Interval>,
    pub lemma: Result<Lemma, Failure>,
}

/// The claim may have no goal.
pub fn small_gain(
    problem: &Problem,
    front: &Front,
    region: &Region,
    system: &Comparison,
    sketch: &mut dyn Sketch,
) -> Result<Response, Failure> {
    let (size, features, stage) = (
        problem.carried,
        region.features,
        problem.stage_from(front.period),
    );
    let (count, domain, centre) = (
        features.ranges.len(),
        &features.domain,
        &features.map.origin,
    );
    let serves = |(action, linear): (usize, &Option<Linearisation>)| {
        linear.as_ref().is_none_or(|linear| {
            let is_along = linear
                .along
                .as_ref()
                .is_some_and(|along| along.0 == region.axes.tag);
            is_along
                && linear.serves(&stage, Some(Action::at(action)), domain)
                && linear.map.origin == *centre
        })
    };
    require(
        front.problem == problem.tag
            && problem.policy.has_few_paths()
            && front.period <= problem.end()
            && problem.monitor.conditions.goal.is_none()
            && features.serves(&stage, None, domain)
            && region.axes.to_axes.origin == *centre
            && region.dynamics.len() == problem.actions()
            && region.dynamics.iter().enumerate().all(serves)
            && [system.matrix.len(), system.gains.len(), system.ranges.len()]
                == [size * size, size * count, count],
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
    for quantity in problem.policy.tests().map(|test| test.quantity) {
        ranges[quantity] = Interval::new(system.ranges[quantity][0], system.ranges[quantity][1]);
    }
    let (inputs, deviations) = inputs(problem, region, system, &radii, &ranges)?;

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
            contains(domain, &reach) && problem.policy.tests().all(|test| stays(test.quantity)),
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
        let mut summary = front.summary.clone();
        summary.visit(problem, front.period, &tube(&reach));
        summary.visit(problem, binds, &always);
        if front.period < binds {
            sketch.add(front.period, binds, &tube(&reach));
        }
        sketch.add(binds, problem.end(), &always);
        Ok(summary.into_lemma(problem, Method::SmallGain, 1))
    };
    let lemma = conclude();
    Ok(Response {
        inputs,
        reach,
        binding,
        lemma,
    })
}

/// The box that holds e, and each variable's chord deviation, under every leaf that the region reaches.
fn inputs(
    problem: &Problem,
    region: &Region,
    system: &Comparison,
    radii: &[f64],
    ranges: &[Interval],
) -> Result<(Vec<Interval>, Vec<Interval>), Failure> {
    let (size, features) = (radii.len(), &region.features.map);
    let (mut inputs, mut deviations) = (vec![Interval::EMPTY; size], vec![Interval::ZERO; size]);
    // For each action: e less the gains' part, which is all that depends on the leaf.
    let mut rests: Vec<Option<Vec<Interval>>> = vec![None; region.dynamics.len()];
    let mut open = vec![(0, ranges.to_vec())];
    while let Some((node, ranges)) = open.pop() {
        let action = match problem.policy.at(node) {
            Decision::Act(action) => action,
            Decision::Open(test) => {
                let level = test.level(|feature| region.features.ranges[feature]);
                let decided = test.side_of(ranges[test.quantity], level);
                for side in [Side::Low, Side::High]
                    .into_iter()
                    .filter(|&side| decided.is_none_or(|only| only == side))
                {
                    let mut part = ranges.clone();
                    part[test.quantity] = part[test.quantity].narrowed(side.of(level));
                    open.push((test.child(side), part));
                }
                continue;
            }
        };
        let linear = region.dynamics[action.index()]
            .as_ref()
            .ok_or(Failure::Coarse)?;
        let (_, along) = linear.along.as_ref().ok_or(Failure::Misapplied)?;
        let gains = |axis: usize| {
            system.gains[axis * ranges.len()..][..ranges.len()]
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
            let spread: f64 = radii
                .iter()
                .enumerate()
                .map(|(j, radius)| slope(j).magnitude() * radius)
                .sum();
            let constant =
                taken(&|feature| Ball::new(features.values[feature], features.errors[feature]));
            (Ball::new(along.values[axis], along.errors[axis]) + constant)
                .widened(spread)
                .bounds()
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
    /// `x - c` on the front, as a map of the cube.
    front: Map,
    /// The periods that are gone through, and those after which `always` binds and the claim ends.
    periods: [u64; 3],
}

impl<'l> Loop<'l> {
    fn new(
        problem: &Problem,
        front: &Front,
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
        let sides: Vec<Ball> = front.sides.iter().map(|&side| side.into()).collect();
        let from_cube = Map {
            origin: vec![0.0; size],
            values: sides.iter().map(|side| side.middle).collect(),
            slopes: matrix::identity(size)
                .iter()
                .enumerate()
                .map(|(entry, one)| one * sides[entry / size].radius)
                .collect(),
            errors: vec![0.0; size],
        };
        let centred = Map {
            slopes: matrix::identity(size),
            ..axes.to_axes.clone()
        };
        let mut on_front = centred.after(&front.map.after(&from_cube, 1.0), 1.0);
        for i in 0..size {
            let magnitude = on_front.values[i].abs() + size_of(on_front.row(i), &vec![1.0; size]);
            on_front.errors[i] = up(on_front.errors[i] + rounding(size, magnitude));
        }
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
            front: on_front,
            periods: [system.periods.max(1), after.min(end), end],
        })
    }
}

/// `rows · matrix`, for rows that lie side by side.
#[inline(always)]
fn times(rows: &[Lanes], matrix: &[f64], product: &mut [Lanes]) {
    for (j, sum) in product.iter_mut().enumerate() {
        let mut lanes = [0.0; LANES];
        for (row, entry) in rows.iter().zip(matrix[j..].iter().step_by(rows.len())) {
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
    let mut inputs = [[0.0; LANES]; 2];
    let mut bounds = vec![[Interval::EMPTY; 3]; rows.len() / size];
    for period in 0..=periods.min(end) {
        // After the last period that is gone through, the state so many periods before is somewhere in the region.
        let (mut sum, is_tail) = (inputs, period == periods);
        if is_tail {
            add(&mut sum, &images, |i| Ball::new(0.0, system.radii[i]));
        } else {
            times(&images, &system.front.slopes, &mut product);
            add(&mut sum, &images, |i| {
                Ball::new(system.front.values[i], system.front.errors[i])
            });
            add(&mut sum, &product, |_| Ball::new(0.0, 1.0));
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
