//! Bounds that a flow's switches give, and that an affine enclosure across a switch loses.
//!
//! Both rest on one fact. If a variable's rate is at most μ wherever the variable is above c, then a run that begins at or
//! below x ends at or below `max(c, x + μ)` if μ <= 0. The same holds with the signs turned.

use super::cut::Sides;
use crate::arithmetic::Interval;
use crate::problem::Problem;
use crate::program::{Program, Side};

/// The part of a box that lies beyond a level, with the level moved a little that way so that a guard on it is decided.
/// Also returns the moved level.
fn beyond(ranges: &[Interval], (variable, level): (usize, f64), side: Side) -> (Sides, f64) {
    let offset = 1e-9 * level.abs().max(1e-3);
    let level = if side == Side::Low {
        level - offset
    } else {
        level + offset
    };
    let mut part = Sides::from_slice(ranges);
    part[variable] = part[variable].narrowed(side.of(Interval::point(level)));
    (part, level)
}

/// A box that no run leaves: a bound is never crossed if the rate cannot point outward anywhere beyond it.
pub fn barriers(problem: &Problem) -> Vec<Interval> {
    let mut barriers = vec![Interval::ENTIRE; problem.carried];
    if !problem.is_continuous() {
        return barriers;
    }
    let stage = problem.stage_from(0);
    let rates = stage.any_dynamics(problem);
    let everywhere = [&barriers[..], &problem.passing].concat();
    for switch in rates
        .switches()
        .into_iter()
        .filter(|switch| switch.0 < problem.carried)
    {
        let (variable, starts) = (switch.0, problem.start_range(switch.0));
        for side in [Side::Low, Side::High] {
            let (part, level) = beyond(&everywhere, switch, side);
            let rate = rates.image_by_cases(&part)[variable];
            match side {
                Side::Low if rate.lo >= 0.0 => {
                    barriers[variable].lo = barriers[variable].lo.max(level.min(starts.lo))
                }
                Side::High if rate.hi <= 0.0 => {
                    barriers[variable].hi = barriers[variable].hi.min(level.max(starts.hi))
                }
                _ => {}
            }
        }
    }
    barriers
}

/// Narrows the `tube` in which runs spend a period that they began in `before`, and where they are `after` it. Returns
/// how far each variable has moved.
pub fn sharpen(
    problem: &Problem,
    (rates, switches): (&Program, &[(usize, f64)]),
    before: &[Interval],
    tube: &mut [Interval],
    after: &mut [Interval],
    values: &mut Vec<Interval>,
) -> Sides {
    let mut variables = Sides::from_slice(tube);
    variables.extend_from_slice(&problem.passing);
    for &switch in switches.iter().filter(|switch| switch.0 < before.len()) {
        let variable = switch.0;
        if !tube[variable].contains(Interval::point(switch.1)) {
            continue;
        }
        for side in [Side::Low, Side::High] {
            let (part, level) = beyond(&variables, switch, side);
            // A barrier has done all that can be done on its side.
            if !tube[variable]
                .contains(Interval::point(level.next_down()).hull(Interval::point(level.next_up())))
            {
                continue;
            }
            rates.evaluate(&part, values);
            let rate = values[rates.outputs[variable]];
            let bound = |reached: Interval| match side {
                Side::Low if rate.lo >= 0.0 => Interval::new(level.min(reached.lo), f64::INFINITY),
                Side::High if rate.hi <= 0.0 => {
                    Interval::new(f64::NEG_INFINITY, level.max(reached.hi))
                }
                _ => Interval::ENTIRE,
            };
            after[variable] = after[variable].narrowed(bound(before[variable] + rate));
            tube[variable] = tube[variable].narrowed(bound(before[variable]));
            variables[variable] = tube[variable];
        }
    }
    rates.evaluate(&variables, values);
    let mut moves = Sides::from_slice(before);
    for (variable, moved) in moves.iter_mut().enumerate() {
        let rate = values[rates.outputs[variable]];
        tube[variable] = tube[variable].narrowed(before[variable] + rate.hull(Interval::ZERO));
        after[variable] = after[variable].narrowed(before[variable] + rate);
        *moved = (after[variable] - before[variable]).narrowed(rate);
    }
    moves
}
