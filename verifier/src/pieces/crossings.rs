//! Which crossings of a flow's guards a piece has its error from.
//!
//! While a guard is open, each run's rate is only known to lie between the branches. So the error grows with the time that
//! a set takes to cross, and a cut along the guard halves it.

use soundwood_kernel::arithmetic::Vector;

use super::slices::Remedy;

/// A crossing with a smaller share of the error is not to blame for a failure.
const GUILTY: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    /// The period in which it began, and the one after it.
    pub first: u64,
    pub end: u64,
    /// The one in which the starts meet the guard.
    pub direction: Vector,
    pub remedy: Remedy,
}

/// In the order of time, each with its share of the piece's present error.
#[derive(Clone, Debug, Default)]
pub struct Crossings(Vec<(Crossing, f64)>);

impl Crossings {
    /// Notes a move that made this `share` of the error that the piece now has.
    pub fn note(&mut self, crossing: Option<Crossing>, share: f64) {
        // An error that is no number is this move's.
        let share = if share.is_nan() {
            1.0
        } else {
            share.clamp(0.0, 1.0)
        };
        self.0.iter_mut().for_each(|old| old.1 *= 1.0 - share);
        match (self.0.last_mut(), crossing) {
            (Some(last), Some(new)) if last.0.end == new.first => {
                (last.0.end, last.1) = (new.end, last.1 + share)
            }
            (_, new) => self.0.extend(new.map(|new| (new, share))),
        }
        let end = crossing.map(|new| new.end);
        self.0
            .retain(|old| old.1 >= GUILTY || Some(old.0.end) == end);
    }

    pub fn began_in(&self, period: u64) -> bool {
        self.0.iter().any(|crossing| crossing.0.first == period)
    }

    /// The one that most of the error is from.
    pub fn guilty(&self) -> Option<Crossing> {
        let worst = self.0.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        (worst.1 >= GUILTY).then_some(worst.0)
    }
}
