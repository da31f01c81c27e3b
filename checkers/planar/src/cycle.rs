//! Cycles, taken to their limits in one step.
//!
//! An end of a span follows one side of each cone, so its origins are a trajectory. When that comes back to an edge
//! further out than it left, one turn is a rising affine map `F`, and a trajectory from every position between there
//! and a *barrier* follows it. There are two cases.
//!
//! - The span holds the whole step from `y` to `F(y)`. Then `F`'s images of that step join up, and all is reached as
//!   far as `F` of the barrier; or, if `F` has its fixed point before that, up to the fixed point and not including it.
//! - The turns are apart: a spiral. Turn `n` is exactly `[Gⁿ(low), Fⁿ(high)]`, where `G` is the other end's map. All
//!   turns before the barrier lie in one span. If that span, sent round, meets no target, no corner and no other
//!   passage, then neither does any of those turns, and only the first one past the barrier, if any, matters.

use std::cmp::Ordering;

use super::line::Line;
use super::number::{End, Number, Numbers, ONE, Origin, Span, ZERO, closed, outward};
use super::passage::Limit;
use super::search::{Cause, Search};

/// A longer spiral is skipped in several goes.
const MAX_TURNS: u64 = 1 << 62;

/// A span that turns of a cycle lead to.
#[derive(Clone)]
pub struct Cycle {
    pub start: Span,
    /// The steps of the leading end.
    pub steps: Vec<Origin>,
    /// One turn of the lower and of the upper end.
    pub maps: [Line; 2],
    /// The leading side.
    pub side: usize,
    /// For a spiral. Otherwise each position has its own count.
    pub turns: Option<u64>,
}

/// Finds cycles among origins as Brent does: each end is compared with its ancestor at the last power of two.
#[derive(Default)]
pub struct Lineage(Vec<Descent>);

#[derive(Clone, Copy, Default)]
struct Descent {
    depth: usize,
    /// The edge, and whether the lines so far have swapped up and down.
    site: (usize, bool),
    /// The site of that ancestor.
    anchor: Option<(usize, bool)>,
    has_returned: bool,
}

impl Lineage {
    pub fn record(&mut self, x: Number, edge: usize, numbers: &Numbers) {
        let Some(origin) = numbers.origin(x) else {
            return;
        };
        self.0.resize(numbers.count(), Descent::default());
        let parent = self.0[origin.parent];
        let site = (
            edge,
            parent.site.1 != numbers.lines[origin.line].exact.trend().is_lt(),
        );
        let anchor = if parent.depth.is_power_of_two() {
            Some(parent.site)
        } else {
            parent.anchor
        };
        self.0[x] = Descent {
            depth: parent.depth + 1,
            site,
            anchor,
            has_returned: anchor == Some(site),
        };
    }

    /// The steps to `x` from its nearest ancestor at the same site, if it is known to have one.
    fn cycle(&self, x: Number, numbers: &Numbers) -> Option<Vec<Origin>> {
        let site = self.0.get(x).filter(|descent| descent.has_returned)?.site;
        let mut steps = vec![numbers.origin(x)?];
        while let Some(step) = steps.last().filter(|step| self.0[step.parent].site != site) {
            steps.push(numbers.origin(step.parent)?);
        }
        steps.reverse();
        Some(steps)
    }
}

/// The least count from 1 on that `is_enough`, which must hold for all greater ones too; at most [`MAX_TURNS`].
pub fn least_count(mut is_enough: impl FnMut(u64) -> bool) -> u64 {
    let mut enough = 1;
    while enough < MAX_TURNS && !is_enough(enough) {
        enough *= 2;
    }
    let mut too_few = enough / 2;
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *(if is_enough(middle) {
            &mut enough
        } else {
            &mut too_few
        }) = middle;
    }
    enough
}

impl Search<'_> {
    /// Accelerates a cycle that an end of `span` has been round. Says whether that took care of sending the span
    /// across the region on this side of its edge.
    pub fn accelerate(&mut self, edge: usize, region_side: usize, span: Span) -> bool {
        for side in 0..2 {
            let Some(steps) = self.lineage.cycle(span[side].at, &self.numbers) else {
                continue;
            };
            let earlier = steps[0].parent;
            if self.numbers.compare(span[side].at, earlier) != outward(side) {
                continue;
            }
            if self.numbers.contains(span, earlier) {
                self.lineage.0[span[side].at].has_returned = false;
                self.extend(edge, span, side, steps);
            } else if self.passages[steps[0].passage].region
                == self.plane.edges[edge].regions[region_side]
                && self.skip(edge, span, side, steps).is_some()
            {
                return true;
            }
        }
        false
    }

    fn turn(&self, steps: &[Origin]) -> Line {
        let lines = steps
            .iter()
            .map(|step| &self.numbers.lines[step.line].exact);
        lines
            .fold(Line::identity(), |turn, line| turn.then(line))
            .reduced()
    }

    /// Of two positions, the one that comes first on the way out to `side`.
    fn sooner(&mut self, side: usize, a: Number, b: Number) -> Number {
        if self.numbers.compare(a, b) == outward(side) {
            b
        } else {
            a
        }
    }

    /// The furthest position towards `side` from which these steps are a trajectory. They were one from where they
    /// began, and every condition is linear, so they are one from all positions between. With `minds_target`, it is no
    /// further than where they would meet a target that lies ahead of them.
    fn barrier(&mut self, steps: &[Origin], mut side: usize, minds_target: bool) -> Number {
        let mut barrier = [ZERO, ONE][side];
        for step in steps.iter().rev() {
            let own = self.numbers.lines[step.line].exact.clone();
            side ^= usize::from(own.trend().is_lt());
            let line = self.numbers.line(own.inverse());
            let pulled_back = self.numbers.derived(Origin {
                parent: barrier,
                line,
                ..*step
            });
            barrier = self.sooner(side, [ZERO, ONE][side], pulled_back);
            for limit in self.passages[step.passage].limits.clone() {
                let line = |id: usize| &self.numbers.lines[id].exact;
                let slack = match limit {
                    Limit::Bound(0, bound) => own.minus(line(bound)),
                    Limit::Bound(_, bound) => line(bound).minus(&own),
                    Limit::Gate(gate) => line(gate).clone(),
                };
                if slack.trend() == outward(1 - side) {
                    let root = self.numbers.exactly(slack.root());
                    barrier = self.sooner(side, barrier, root);
                }
            }
            if let Some(target) = self.edges[self.passages[step.passage].from].target
                && minds_target
                && self.numbers.compare(target[side].at, step.parent) == outward(side)
            {
                barrier = self.sooner(side, barrier, target[1 - side].at);
            }
        }
        barrier
    }

    /// The fixed point that the turns approach, if no barrier comes before it.
    fn limit(&mut self, turn: &Line, side: usize, barrier: Number) -> Option<End> {
        let at = self.numbers.exactly(turn.limit()?);
        (self.numbers.compare(at, barrier) != outward(side)).then_some(End { at, is_open: true })
    }

    fn extend(&mut self, edge: usize, start: Span, side: usize, steps: Vec<Origin>) {
        let (turn, barrier) = (self.turn(&steps), self.barrier(&steps, side, false));
        let mut span = start;
        span[side] = match self.limit(&turn, side, barrier) {
            Some(limit) => limit,
            None => closed(self.numbers.repeated(&turn, 1, barrier)),
        };
        let cycle = Cycle {
            start,
            steps,
            maps: [turn.clone(), turn],
            side,
            turns: None,
        };
        self.add(edge, span, None, Cause::Cycle(Box::new(cycle)));
    }

    /// The steps by which `x` came through the same passages as `steps`, rising and falling as they do.
    fn alongside(&self, mut x: Number, steps: &[Origin]) -> Option<Vec<Origin>> {
        let trend = |step: &Origin| self.numbers.lines[step.line].exact.trend();
        let mut own = Vec::new();
        for step in steps.iter().rev() {
            let origin = self
                .numbers
                .origin(x)
                .filter(|origin| origin.passage == step.passage && trend(origin) == trend(step))?;
            own.push(origin);
            x = origin.parent;
        }
        own.reverse();
        Some(own)
    }

    fn skip(&mut self, edge: usize, start: Span, side: usize, steps: Vec<Origin>) -> Option<()> {
        let (front, back) = (start[side].at, start[1 - side].at);
        let trailing = self.alongside(back, &steps)?;
        (self.numbers.compare(back, trailing[0].parent) == outward(side)).then_some(())?;
        let barriers = [&steps, &trailing].map(|steps| self.barrier(steps, side, true));
        let barrier = self.sooner(side, barriers[0], barriers[1]);
        (self.numbers.compare(barrier, front) == outward(side)).then_some(())?;

        let mut maps = [self.turn(&trailing), self.turn(&steps)];
        maps.rotate_left(1 - side);
        let limit = self.limit(&maps[side], side, barrier);
        let mut hull = start;
        hull[side] = limit.unwrap_or(End {
            at: barrier,
            is_open: true,
        });
        let swept = self.sweep(hull, &steps)?;
        self.skipped.extend(swept);
        if limit.is_some() {
            return Some(());
        }
        let numbers = &mut self.numbers;
        let turns = least_count(|count| {
            let there = numbers.repeated(&maps[side], count, front);
            numbers.compare(barrier, there) != outward(side)
        });
        let mut span = [0, 1].map(|end| End {
            at: numbers.repeated(&maps[end], turns, start[end].at),
            ..start[end]
        });
        if maps[0] == maps[1] && numbers.compare(front, back) == Ordering::Equal {
            span[1] = span[0];
        }
        let through = self.passages[steps[steps.len() - 1].passage].region;
        let cycle = Cycle {
            start,
            steps,
            maps,
            side,
            turns: Some(turns),
        };
        self.add(edge, span, Some(through), Cause::Cycle(Box::new(cycle)));
        Some(())
    }

    /// The images of `span` on its way round, if it meets no target and no corner, and can go nowhere else.
    fn sweep(&mut self, mut span: Span, steps: &[Origin]) -> Option<Vec<(usize, Span)>> {
        let region = |search: &Self, step: &Origin| search.passages[step.passage].region;
        let mut through = region(self, &steps[steps.len() - 1]);
        let mut swept = Vec::new();
        for step in steps {
            let edge = self.passages[step.passage].from;
            let meets_target = self.edges[edge]
                .target
                .is_some_and(|target| self.numbers.common(span, target).is_some());
            let meets_corner =
                self.numbers.contains(span, ZERO) || self.numbers.contains(span, ONE);
            if meets_target || meets_corner || region(self, step) == through {
                return None;
            }
            through = region(self, step);
            let side = usize::from(self.plane.edges[edge].regions[0] != through);
            for other in self
                .passages_from(edge, side)
                .filter(|&other| other != step.passage)
            {
                if self.passages[other]
                    .image(other, span, &mut self.numbers)
                    .is_some()
                {
                    return None;
                }
            }
            swept.push((edge, span));
            span = self.passages[step.passage].image(step.passage, span, &mut self.numbers)?;
        }
        Some(swept)
    }
}
