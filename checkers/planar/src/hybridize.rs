//! A grid of cells whose cones hold the flow of an ODE in two variables.
//!
//! The flow is enclosed over each cell *and a little around it*, and a cone is kept only if interval arithmetic shows
//! that it holds the enclosure. So near any point of a solution, the velocity is in the cone of every cell that touches
//! the point, and short chords to and from the point are legs of a trajectory. Finitely many such chords cover any
//! stretch of time. Whatever a solution reaches without leaving the box, the graph therefore reaches too.

use std::f64::consts::{PI, TAU};
use std::fmt::Write;

use indexmap::IndexSet;
use rayon::prelude::*;
use soundwood_envs::{Decimal, Input, Op, Range, System};

use super::read::FREE;
use soundwood_kernel::arithmetic::{Enclosure, Interval};
use soundwood_kernel::program::{Arithmetic, Binding, Program};

pub const MAX_CELLS: usize = 1_000_000;

/// A cone's sides are rounded outwards to whole vectors of this length. Short numbers keep the exact search quick.
const RESOLUTION: f64 = 1000.0;
/// A cell is enclosed in this many parts along each axis, which narrows its cone.
const PARTS: usize = 3;

type Direction = [i32; 2];

/// The text of a `.graph` file with `cells[0]` by `cells[1]` cells over `frame`. Its cones hold the flow at all times,
/// under every action, unknown constant and disturbance.
pub fn hybridize(system: &System, frame: [Range; 2], cells: [usize; 2]) -> Result<String, String> {
    let (Some(flow), [x_name, y_name]) = (&system.flow, &system.state[..]) else {
        return Err("only a `flow` in two state variables can be hybridized".into());
    };
    if !(1..=MAX_CELLS).contains(&cells[0].saturating_mul(cells[1])) {
        return Err(format!("a grid has from 1 to {MAX_CELLS} cells"));
    }
    let [xs, ys] = [0, 1].map(|axis| {
        lines(frame[axis], cells[axis]).ok_or_else(|| {
            format!(
                "the range of `{}` is too narrow for this grid",
                system.state[axis]
            )
        })
    });
    let (xs, ys) = (xs?, ys?);
    let program = |action: usize| {
        let bind = |id| match system.tape[id] {
            Op::Input(Input::State(axis)) => Some(Binding::Variable(axis)),
            Op::Input(Input::Action) => Some(Binding::Fixed(Interval::point(action as f64))),
            Op::Input(Input::Unknown(at)) => {
                Some(Binding::Fixed(Interval::of_range(system.unknowns[at].1)))
            }
            Op::Input(Input::Disturbance(at)) => Some(Binding::Fixed(Interval::of_range(
                system.disturbances[at].1,
            ))),
            Op::Input(Input::Period | Input::Elapsed) => {
                Some(Binding::Fixed(Interval::new(0.0, f64::INFINITY)))
            }
            _ => None,
        };
        Program::lower(&system.tape, flow, 2, bind, Arithmetic::Real)
    };
    let programs: Vec<Program> = (0..system.spec.actions.len().max(1)).map(program).collect();
    let cone_of = |cell: usize| {
        let (i, j) = (cell / cells[1], cell % cells[1]);
        let (across, up) = (parts(xs[i], xs[i + 1]), parts(ys[j], ys[j + 1]));
        let boxes = across.iter().flat_map(|x| up.iter().map(move |y| [*x, *y]));
        cone(
            &boxes
                .flat_map(|part| programs.iter().map(move |program| program.image(&part)))
                .collect::<Vec<_>>(),
        )
    };
    let cones: Vec<_> = (0..cells[0] * cells[1])
        .into_par_iter()
        .map(cone_of)
        .collect();

    let mut text = format!(
        "# {} by {} {HEADING} in {x_name} and {y_name}. A run that leaves them is not followed.\n\
         # The point i_j is the i-th from the left and the j-th from below; the region i_j has it as its lower left corner.\n",
        cells[0], cells[1]
    );
    for (i, x) in xs.iter().enumerate() {
        for (j, y) in ys.iter().enumerate() {
            _ = writeln!(text, "P {i}_{j} {x} {y}");
        }
    }
    let mut vectors = IndexSet::new();
    for (cell, cone) in cones.into_iter().enumerate() {
        let (i, j) = (cell / cells[1], cell % cells[1]);
        let names = cone.map(|sides| sides.map(|side| format!("v{}", vectors.insert_full(side).0)));
        let [a, b] = names.unwrap_or([FREE; 2].map(String::from));
        let (right, above) = (i + 1, j + 1);
        _ = writeln!(
            text,
            "R {i}_{j} {a} {b} {i}_{j} {right}_{j} {right}_{above} {i}_{above}"
        );
    }
    for (at, [x, y]) in vectors.iter().enumerate() {
        _ = writeln!(text, "V v{at} {x} {y}");
    }
    Ok(text)
}

/// The ends of `count` cells, which are equal but for rounding to short decimals.
fn lines(range: Range, count: usize) -> Option<Vec<Decimal>> {
    let width = (range.high.nearest() - range.low.nearest()) / count as f64;
    let places = (2.0 - width.log10().floor()).clamp(0.0, 300.0) as usize;
    let inner = (1..count).map(|at| {
        Decimal::shortest(
            format!("{:.places$}", range.at(at as f64 / count as f64))
                .parse()
                .ok()?,
        )
        .ok()
    });
    let lines = [Some(range.low)]
        .into_iter()
        .chain(inner)
        .chain([Some(range.high)])
        .collect::<Option<Vec<_>>>()?;
    lines.is_sorted_by(|a, b| a < b).then_some(lines)
}

/// Intervals that together hold all from a little below `low` to a little above `high`.
fn parts(low: Decimal, high: Decimal) -> [Interval; PARTS] {
    let (low, high) = (
        Interval::decimal(low).lo.next_down(),
        Interval::decimal(high).hi.next_up(),
    );
    let end = |at: usize| match at {
        PARTS => high,
        _ => (low + (high - low) * (at as f64 / PARTS as f64)).min(high),
    };
    std::array::from_fn(|at| Interval::new(end(at), end(at + 1)))
}

/// Two directions, less than half a turn apart, between which all these boxes of velocities lie; unless one of them is
/// undefined or holds zero.
fn cone(velocities: &[Vec<Interval>]) -> Option<[Direction; 2]> {
    let is_clear = |v: &Vec<Interval>| {
        v.iter().all(|x| x.is_bounded()) && !v.iter().all(|x| x.contains(Interval::ZERO))
    };
    velocities.iter().all(is_clear).then_some(())?;
    let corners = || {
        velocities
            .iter()
            .flat_map(|v| [v[0].lo, v[0].hi].map(|x| [[x, v[1].lo], [x, v[1].hi]]))
            .flatten()
    };

    // A guess, in doubles...
    let angles: Vec<f64> = corners().map(|[x, y]| y.atan2(x)).collect();
    let turned = || {
        angles
            .iter()
            .map(|angle| (angle - angles[0] + PI).rem_euclid(TAU) - PI + angles[0])
    };
    let extremes = [turned().reduce(f64::min)?, turned().reduce(f64::max)?];
    let cross = |a: [f64; 2], b: [f64; 2]| {
        Interval::point(a[0]) * Interval::point(b[1])
            - Interval::point(a[1]) * Interval::point(b[0])
    };
    let side = |at: usize| {
        let mut guesses = (0..3).map(|margin| {
            let angle = extremes[at] + [-1.0, 1.0][at] * f64::from(margin) / RESOLUTION;
            [angle.cos(), angle.sin()].map(|x| (x * RESOLUTION).round())
        });
        // ...and the proof: every corner is to the left of the first side and to the right of the second.
        guesses.find(|&side| {
            corners().all(|corner| {
                (if at == 0 {
                    cross(side, corner)
                } else {
                    cross(corner, side)
                })
                .lo >= 0.0
            })
        })
    };
    let (a, b) = (side(0)?, side(1)?);
    // Those two half-planes meet in the cone, unless they share their border: then the corners must be on its ray.
    let is_ahead = |corner: [f64; 2]| cross([a[1], -a[0]], corner).lo > 0.0;
    (cross(a, b).lo > 0.0 || (a == b && corners().all(is_ahead)))
        .then(|| [a, b].map(|side| side.map(|x| x as i32)))
}

/// In the first line of what is written here.
const HEADING: &str = "cells whose cones hold a flow";

/// Whether a `.graph` file says that its cones hold an ODE.
pub fn is_hybridized(text: &str) -> bool {
    text.lines()
        .next()
        .is_some_and(|line| line.contains(HEADING))
}
