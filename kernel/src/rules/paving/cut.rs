//! Cutting a box by a grid and by the tree's leaves. Along an axis that is one of the tree's tests, the cut is exact.

use std::sync::Arc;

use smallvec::SmallVec;

use super::family::{Ends, Key, outward};
use super::switch::barriers;
use crate::arithmetic::{Axes, Ball, Basis, Interval, Map, Terms, rounding, up};
use crate::problem::{Decision, Problem, Stage, Test};
use crate::program::{BothBranches, Side};
use crate::step::{State, Stepper};
use crate::{Failure, require};

/// A box with more parts than this has outgrown its grid.
const MAX_PARTS: f64 = 4e6;

pub type Sides = SmallVec<[Interval; 8]>;

/// A quantity that is `Σ slope · coordinate` plus something in `rest`, anywhere within the axes' limit. There, `rest` also
/// covers the rounding of this sum, and of solving it for one coordinate.
struct Form {
    terms: Vec<(usize, f64)>,
    rest: Interval,
}

impl Form {
    fn new(map: &Map, output: usize, limit: f64) -> Self {
        let row = map.row(output);
        let length: f64 = row.iter().map(|slope| slope.abs()).sum();
        // A slope far below the others is what rounding has left of 0.
        let (terms, tiny): (Vec<_>, Vec<_>) = row
            .iter()
            .copied()
            .enumerate()
            .partition(|term| term.1.abs() > 1e-12 * length);
        let error = map.errors[output] + limit * tiny.iter().map(|term| term.1.abs()).sum::<f64>();
        let size = map.values[output].abs() + error + length * limit;
        Self {
            rest: Ball::new(
                map.values[output],
                up(error + rounding(terms.len() + 3, 2.0 * size)),
            )
            .bounds(),
            terms,
        }
    }

    /// Contains the quantity, but for the term along one axis.
    #[inline(always)]
    fn range_without(&self, skipped: usize, sides: &[Interval]) -> Interval {
        let mut range = self.rest;
        for &(axis, slope) in &self.terms {
            if axis != skipped {
                let (a, b) = (slope * sides[axis].lo, slope * sides[axis].hi);
                let (lo, hi) = if slope > 0.0 { (a, b) } else { (b, a) };
                range = Interval {
                    lo: range.lo + lo,
                    hi: range.hi + hi,
                };
            }
        }
        range
    }

    #[inline(always)]
    fn range(&self, sides: &[Interval]) -> Interval {
        self.range_without(usize::MAX, sides)
    }

    /// Whether the quantity may be in `allowed` somewhere in a box.
    #[inline(always)]
    fn may_meet(&self, sides: &[Interval], allowed: Interval) -> bool {
        let range = self.range(sides);
        !(range.hi < allowed.lo || range.lo > allowed.hi)
    }

    /// Narrows a box to one that holds its points where the quantity is in `allowed`.
    #[inline(always)]
    fn narrow(&self, sides: &mut [Interval], allowed: Interval) {
        for &(axis, slope) in &self.terms {
            let others = self.range_without(axis, sides);
            let (a, b) = (
                (allowed.lo - others.hi) / slope,
                (allowed.hi - others.lo) / slope,
            );
            let (lo, hi) = if slope > 0.0 { (a, b) } else { (b, a) };
            sides[axis] = sides[axis].narrowed(Interval { lo, hi });
        }
    }
}

pub struct Cutter<'a> {
    problem: &'a Problem<'a>,
    pub axes: Arc<Axes>,
    /// For each axis, where its cells meet, in ascending order.
    pub grid: Vec<Vec<f32>>,
    /// Each feature's form, and each test's level, by its node.
    forms: Vec<Form>,
    levels: Vec<Interval>,
    /// For each node of a tree but the root, the test above it and the side that leads here.
    parents: Vec<Option<(usize, Side)>>,
    /// Whether the forms say too little of the features, or of where they are defined.
    is_curved: bool,
    /// The axes that belong to a frozen variable alone.
    pub frozen: Vec<usize>,
    /// No run leaves this box of states. With each of its finite sides goes the variable's form.
    pub barriers: Vec<Interval>,
    walls: Vec<(Form, Interval)>,
}

impl<'a> Cutter<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        axes: Arc<Axes>,
        grid: &[Vec<f32>],
    ) -> Result<Self, Failure> {
        let ascends =
            |walls: &Vec<f32>| walls.is_sorted() && walls.iter().all(|wall| wall.is_finite());
        require(
            grid.iter().all(ascends) && axes.limit < 1e30 && problem.unclipped().has_few_paths(),
            Failure::Misapplied,
        )?;
        let (size, features) = (problem.carried, &problem.stage_from(0).features);
        let mut domain = vec![Interval::ZERO; size];
        axes.to_state
            .image(&vec![Interval::around_zero(axes.limit); size], &mut domain);
        let basis = Basis::new(Terms::NONE, problem.variables.len()).ok_or(Failure::Coarse)?;
        let state = State::new(&basis, domain.iter().chain(&problem.fresh).copied());
        let mut stepper = Stepper::new(basis, vec![0.0; problem.variables.len()]);
        stepper.load(&state);
        features.run(
            &mut stepper.models,
            &mut stepper.ranges,
            &mut BothBranches,
            false,
        );
        // Each variable is its constant plus its radius times its symbol, which makes a row a function of the state.
        let mut map = Map {
            origin: (0..size)
                .map(|variable| state.polynomial(variable)[0])
                .collect(),
            ..Map::default()
        };
        for &row in &features.outputs {
            let (own, others) = stepper.models.symbols(row).split_at(size);
            let length = |terms: &[f64]| terms.iter().map(|term| term.abs()).sum::<f64>();
            map.values.push(stepper.models.row(row)[0]);
            map.slopes.extend(
                own.iter()
                    .zip(state.errors.radii())
                    .map(|(term, radius)| term / radius),
            );
            map.errors.push(up(stepper.models.remainder(row)
                + length(others)
                + rounding(1, length(own))));
        }
        let map = map.after(&axes.to_state, axes.limit);
        let range = |feature: usize| stepper.ranges[features.outputs[feature]];
        let nodes = problem.unclipped().nodes();
        let (mut levels, mut parents) = (vec![Interval::ENTIRE; nodes], vec![None; nodes]);
        for test in problem.unclipped().tests() {
            levels[test.node] = test.level(range);
            for side in [Side::Low, Side::High] {
                parents[test.child(side)] =
                    problem.unclipped().is_tree().then_some((test.node, side));
            }
        }
        let barriers = barriers(problem);
        let walls = (0..size).filter(|&variable| barriers[variable] != Interval::ENTIRE);
        let is_defined = (0..features.outputs.len()).all(|feature| range(feature).is_defined());
        Ok(Self {
            problem,
            grid: grid.to_vec(),
            forms: (0..features.outputs.len())
                .map(|feature| Form::new(&map, feature, axes.limit))
                .collect(),
            levels,
            frozen: (0..size)
                .filter(|&variable| problem.is_frozen(variable) && axes.is_own(variable))
                .collect(),
            parents,
            is_curved: !(features.is_affine() && is_defined) || problem.is_time_varying(),
            walls: walls
                .map(|variable| {
                    (
                        Form::new(&axes.to_state, variable, axes.limit),
                        barriers[variable],
                    )
                })
                .collect(),
            barriers,
            axes,
        })
    }

    pub fn is_leaf(&self, node: u32) -> bool {
        (node as usize) < self.parents.len()
            && matches!(self.problem.unclipped().at(node as usize), Decision::Act(_))
    }

    /// Narrows a leaf's box to one that holds every state that it stands for.
    #[inline]
    pub fn restrict(&self, leaf: u32, sides: &mut [Interval]) {
        for side in sides.iter_mut() {
            *side = side.narrowed(Interval::around_zero(self.axes.limit));
        }
        let mut node = leaf as usize;
        while let Some((parent, side)) = self.parents[node] {
            if let Decision::Open(test) = self.problem.unclipped().at(parent) {
                self.forms[test.quantity].narrow(sides, side.of(self.levels[parent]));
            }
            node = parent;
        }
        self.walls
            .iter()
            .for_each(|(form, allowed)| form.narrow(sides, *allowed));
    }

    /// The features' ranges on a box of states, if the forms do not suffice. They must be defined.
    fn features(&self, stage: &Stage, hull: &[Interval]) -> Result<Option<Vec<Interval>>, Failure> {
        let ranges =
            (self.is_curved).then(|| stage.features.image(&[hull, &self.problem.fresh].concat()));
        require(
            ranges.iter().flatten().all(|range| range.is_defined()),
            Failure::Undefined,
        )?;
        Ok(ranges)
    }

    #[inline(always)]
    fn side(&self, test: &Test, sides: &[Interval], features: Option<&[Interval]>) -> Option<Side> {
        let by_form = test.side_of(
            self.forms[test.quantity].range(sides),
            self.levels[test.node],
        );
        by_form.or_else(|| features.and_then(|ranges| test.side(|feature| ranges[feature])))
    }

    /// Shows `emit` parts of a box. Whichever leaf the policy comes to, in a state that lies in the box and in `hull`, a
    /// part of that leaf holds the state.
    pub fn cut(
        &self,
        stage: &Stage,
        sides: &[Interval],
        hull: &[Interval],
        mut emit: impl FnMut(Key, &[Ends]),
    ) -> Result<(), Failure> {
        let limit = Interval::around_zero(self.axes.limit);
        require(
            sides.iter().all(|&side| limit.contains(side)),
            Failure::Coarse,
        )?;
        let mut sides = Sides::from_slice(sides);
        self.walls
            .iter()
            .for_each(|(form, allowed)| form.narrow(&mut sides, *allowed));
        let features = self.features(stage, hull)?;
        self.cut_from(0, &sides, (stage, hull, features.as_deref()), &mut emit)
    }

    /// Cuts by the tests from `node` down that lie along an axis, then by the grid, and then by any other tests.
    fn cut_from(
        &self,
        node: usize,
        sides: &[Interval],
        known @ (stage, hull, features): (&Stage, &[Interval], Option<&[Interval]>),
        emit: &mut impl FnMut(Key, &[Ends]),
    ) -> Result<(), Failure> {
        let policy = self.problem.unclipped();
        let node = policy.descend(node, &|test| self.side(test, sides, features));
        let is_decided = match policy.at(node) {
            Decision::Open(test)
                if !self.is_curved && self.forms[test.quantity].terms.len() == 1 =>
            {
                return [Side::Low, Side::High].into_iter().try_for_each(|side| {
                    self.cut_from(test.child(side), &self.part(sides, test, side), known, emit)
                });
            }
            decision => matches!(decision, Decision::Act(_)),
        };

        // For each axis that has several cells: the axis, its first and last cell, and the present one.
        let mut wheels = SmallVec::<[(usize, [i32; 3]); 8]>::new();
        let (mut name, mut count) = (0u64, 1.0);
        let weight = |axis: usize| {
            (axis as u64 + 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(axis as u32 * 7)
                | 1
        };
        for (axis, (side, walls)) in sides.iter().zip(&self.grid).enumerate() {
            let first = walls.partition_point(|&wall| f64::from(wall) <= side.lo);
            let last = first
                + walls[first..]
                    .iter()
                    .take_while(|&&wall| f64::from(wall) < side.hi)
                    .count();
            let (first, last) = (first as i32, last as i32);
            name = name.wrapping_add(weight(axis).wrapping_mul(first as u64));
            count *= f64::from(last - first + 1);
            wheels.extend((first < last).then_some((axis, [first, last, first])));
        }
        require(count <= MAX_PARTS, Failure::Coarse)?;
        // Each part begins where the one before it ends, so no state falls between them.
        let whole = ends_of(sides);
        let (whole, grid) = (&whole[..], &self.grid[..]);
        let place = |&(axis, [first, last, at]): &(usize, [i32; 3])| {
            let wall = |cell: i32| grid[axis][cell as usize - 1];
            [
                if at == first {
                    whole[axis][0]
                } else {
                    wall(at)
                },
                if at == last {
                    whole[axis][1]
                } else {
                    wall(at + 1)
                },
            ]
        };
        let mut ends = SmallVec::<[Ends; 8]>::from_slice(whole);
        let (ends, wheels) = (&mut ends[..], &mut wheels[..]);
        wheels.iter().for_each(|wheel| ends[wheel.0] = place(wheel));
        let is_inside = |(form, allowed): &(Form, Interval)| {
            form.terms.len() == 1 || allowed.contains(form.range(sides))
        };
        let is_plain = is_decided && self.walls.iter().all(is_inside);
        loop {
            if is_plain {
                emit(
                    Key {
                        cell: name,
                        leaf: node as u32,
                    },
                    ends,
                );
            } else {
                let side = |(&[lo, hi], whole): (&Ends, &Interval)| {
                    whole.narrowed(Interval {
                        lo: lo.into(),
                        hi: hi.into(),
                    })
                };
                let part = Sides::from_iter(ends.iter().zip(sides).map(side));
                // No run gets beyond a barrier.
                if self
                    .walls
                    .iter()
                    .all(|(form, allowed)| form.may_meet(&part, *allowed))
                {
                    let own = (self.is_curved && !is_decided)
                        .then(|| self.features(stage, &self.states(&part, hull)).ok())
                        .flatten()
                        .flatten();
                    self.split(node, &part, own.as_deref().or(features), name, emit);
                }
            }
            let mut has_turned = false;
            for wheel in wheels.iter_mut() {
                let (axis, [first, last, at]) = *wheel;
                has_turned = at < last;
                wheel.1[2] = if has_turned { at + 1 } else { first };
                name = name.wrapping_add(weight(axis).wrapping_mul((wheel.1[2] - at) as u64));
                ends[axis] = place(wheel);
                if has_turned {
                    break;
                }
            }
            if !has_turned {
                return Ok(());
            }
        }
    }

    /// Holds the points of a box that may go to one side of a test.
    #[inline(always)]
    fn part(&self, sides: &[Interval], test: &Test, side: Side) -> Sides {
        let mut part = Sides::from_slice(sides);
        self.forms[test.quantity].narrow(&mut part, side.of(self.levels[test.node]));
        part
    }

    /// As [`Self::cut`], for a box of states. On oblique axes, most of the box around it holds none of them.
    pub fn cut_states(
        &self,
        stage: &Stage,
        states: &[Interval],
        emit: &mut impl FnMut(Key, &[Ends]),
    ) -> Result<(), Failure> {
        let mut sides = Sides::from_slice(states);
        self.axes.to_axes.image(states, &mut sides);
        let form = |variable: usize| Form::new(&self.axes.to_state, variable, self.axes.limit);
        let forms = Vec::from_iter((0..states.len()).map(form));
        self.cut(stage, &sides, states, |key, ends| {
            let side = |(&[lo, hi], &whole): (&Ends, &Interval)| {
                whole.narrowed(Interval::new(lo.into(), hi.into()))
            };
            let mut part = Sides::from_iter(ends.iter().zip(&sides).map(side));
            for (form, &allowed) in forms.iter().zip(states) {
                if !form.may_meet(&part, allowed) {
                    return;
                }
                form.narrow(&mut part, allowed);
            }
            emit(key, &ends_of(&part));
        })
    }

    /// Contains the states of a box that lie in `hull`.
    #[inline(always)]
    pub fn states(&self, sides: &[Interval], hull: &[Interval]) -> Sides {
        let mut states = Sides::from_slice(sides);
        self.axes.to_state.image(sides, &mut states);
        states
            .iter_mut()
            .zip(hull)
            .for_each(|(range, &hull)| *range = range.narrowed(hull));
        states
    }

    fn split(
        &self,
        node: usize,
        sides: &[Interval],
        features: Option<&[Interval]>,
        cell: u64,
        emit: &mut impl FnMut(Key, &[Ends]),
    ) {
        let policy = self.problem.unclipped();
        let node = policy.descend(node, &|test| self.side(test, sides, features));
        let Decision::Open(test) = policy.at(node) else {
            let ends = ends_of(sides);
            return emit(
                Key {
                    cell,
                    leaf: node as u32,
                },
                &ends,
            );
        };
        for side in [Side::Low, Side::High] {
            self.split(
                test.child(side),
                &self.part(sides, test, side),
                features,
                cell,
                emit,
            );
        }
    }
}

#[inline(always)]
fn ends_of(sides: &[Interval]) -> SmallVec<[Ends; 8]> {
    let mut ends = SmallVec::from_elem([0.0; 2], sides.len());
    ends.iter_mut()
        .zip(sides)
        .for_each(|(ends, &side)| *ends = outward(side));
    ends
}
