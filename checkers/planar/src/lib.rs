//! Reachability in a plane that is cut into convex regions, each with a cone of directions.
//!
//! The problem is that of Hansen and Schneider's GSPeeDI (CAV 2009). A trajectory is a finite chain of straight legs,
//! each within one closed region and along a direction of its cone. So on an edge or at a corner, any region that
//! touches the place may be used; and a limit that is only approached is not reached.
//!
//! `passage` has the exact image of a span across a region, `search` applies those until nothing is new, and `cycle`
//! takes the place of endless repetition. `hybridize` makes such a plane of an ODE.

mod connect;
mod cycle;
mod geometry;
mod hybridize;
mod line;
mod number;
mod passage;
mod plane;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod witness;

pub use hybridize::{MAX_CELLS, hybridize, is_hybridized};
pub use plane::{Edge, Plane, Point, Region, Stretch};

use search::Search;
use soundwood_verdict::{Bounds, Meter, Reason};

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// Edges with ranges of positions, rounded. If the target is unreachable, every trajectory meets edges only in
    /// these and in `spirals`.
    pub reached: Vec<(usize, Bounds)>,
    /// Ranges that the turns of a spiral cross, with gaps between them.
    pub spirals: Vec<(usize, Bounds)>,
}

/// The claim is that the target is never reached, and a trajectory from the source to it refutes that.
pub type Verdict = soundwood_verdict::Verdict<(), Vec<Stop>, Reason>;

/// A place on a trajectory, and the way there from the one before.
#[derive(Clone, Debug)]
pub struct Stop {
    pub edge: usize,
    /// Rounded from the exact position.
    pub position: f64,
    /// The region that was crossed, or a cycle's. The first stop has none.
    pub regions: Vec<usize>,
    /// How often the cycle was taken.
    pub turns: Option<u64>,
    /// The places of one turn of the cycle, from the stop before.
    pub first_turn: Vec<[f64; 2]>,
}

impl Plane {
    /// Decides whether a trajectory leads from some point of `from` to some point of `to`.
    pub fn reach(&self, from: &Stretch, to: &Stretch, meter: &mut Meter) -> Outcome {
        let mut search = Search::new(self, from, to, meter.clone());
        let verdict = match (search.run(), search.hit) {
            (_, Some((edge, span))) if search.numbers.doubt.is_none() => {
                let stops = search.witness(edge, span);
                stops.map_or(Verdict::Unknown(Reason::Unconfirmed), Verdict::Refuted)
            }
            (Err(reason), _) => Verdict::Unknown(reason),
            (Ok(()), Some(_)) => Verdict::Unknown(Reason::Unconfirmed),
            (Ok(()), None) => Verdict::Proved(()),
        };
        let verdict = search.numbers.doubt.map_or(verdict, Verdict::Unknown);
        let Search {
            mut numbers,
            edges,
            skipped,
            ..
        } = search;
        let mut rounded =
            |(edge, span): (usize, number::Span)| (edge, span.map(|end| numbers.near(end.at)));
        let reached = edges
            .iter()
            .enumerate()
            .flat_map(|(edge, state)| state.reached.iter().map(move |part| (edge, part.span)));
        let outcome = Outcome {
            verdict,
            reached: reached.map(&mut rounded).collect(),
            spirals: skipped.into_iter().map(rounded).collect(),
        };
        *meter = numbers.meter;
        outcome
    }
}
