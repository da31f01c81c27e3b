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

/// Narrows where runs are `after` a period that they began in `before` and spent in `tube`, which has every variable.
/// Returns how far each carried variable has moved.
pub fn sharpen(
    rates: &Program,
    switches: &[(usize, f64)],
    before: &[Interval],
    tube: &[Interval],
    after: &mut [Interval],
) -> Sides {
    for &switch in switches.iter().filter(|switch| switch.0 < before.len()) {
        let variable = switch.0;
        if !(tube[variable].lo <= switch.1 && switch.1 <= tube[variable].hi) {
            continue;
        }
        for side in [Side::Low, Side::High] {
            let (part, level) = beyond(tube, switch, side);
            let rate = rates.image(&part)[variable];
            let moved = before[variable] + rate;
            after[variable] = after[variable].narrowed(match side {
                Side::Low if rate.lo >= 0.0 => Interval::new(level.min(moved.lo), f64::INFINITY),
                Side::High if rate.hi <= 0.0 => {
                    Interval::new(f64::NEG_INFINITY, level.max(moved.hi))
                }
                _ => Interval::ENTIRE,
            });
        }
    }
    let moves = rates.image(tube).into_iter().zip(before).zip(&*after);
    moves
        .map(|((rate, &before), &after)| (after - before).narrowed(rate))
        .collect()
}
