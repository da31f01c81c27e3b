//! Probabilistic model checking of a PRISM model under a policy, as in COOL-MC (Gross, Jansen, Junges and Pérez, 2022).
//!
//! | File | Does |
//! |---|---|
//! | [`prism`] | reads models and properties, and says what can happen in one state |
//! | `build`, `control`, `store` | build the `space` of states that the policy reaches |
//! | `bounded` | step-bounded measures, with a bound on their rounding |
//! | `graph`, `components`, `reduce` | settle 0, 1 and infinity on the graph, and leave equations with one solution |
//! | `solve` | guesses that solution (`guess`) and proves bounds around it, or finds it by `eliminate` |
//! | `path` | the most likely path behind a refutation |
//!
//! Every answer is an interval that holds the true value. A probability's interval is the point 0 or 1, and a
//! reward's the point 0 or infinity, exactly when that is its value.

mod bounded;
mod build;
mod components;
mod control;
mod eliminate;
mod graph;
mod guess;
mod matrix;
mod path;
pub mod prism;
mod reduce;
mod round;
mod solve;
mod space;
mod store;
#[cfg(test)]
mod tests;

use crate::prism::{Comparison, Extreme, Filter, Measure, Query, Steps, Threshold};
use dashu_ratio::RBig;

pub use control::{Controller, Remap, View};
pub use path::Path;
pub use space::{Size, Space};

use soundwood_verdict::{Bounds, Halt, Meter, Reason};

/// The default width of an answer, as a share of its value.
pub const PRECISION: f64 = 1e-6;

/// A threshold inside the first interval gets a second try at this precision, or as near as rounding allows.
const FINEST: f64 = 1e-12;

/// A query with no threshold is proved once its value is as narrow as was asked. A refutation has a most likely
/// path, if a path can show the failure and the budget finds it.
pub type Verdict = soundwood_verdict::Verdict<(), Option<Path>, Reason>;

#[derive(Clone, Debug)]
pub struct Answer {
    pub verdict: Verdict,
    /// Holds the value for every initial state, or what the filter makes of its states, and for every way to make the choices that the query leaves open.
    pub value: Bounds,
    /// The least and the greatest value, where choices remain and the query names no extreme.
    pub extremes: Option<[Bounds; 2]>,
    /// An estimate to draw, for each state whose value was needed. Of two extremes, it is the one that a threshold is
    /// about, or else the greater.
    pub estimates: Vec<Option<f64>>,
}

/// Bounds for each state, and why they are wider than was asked for, if they are.
struct Values {
    bounds: Vec<Bounds>,
    shortfall: Option<Reason>,
}

impl Space {
    /// Answers `query` to within `precision` of its value.
    pub fn check(&self, query: &Query, precision: f64, meter: &mut Meter) -> Result<Answer, Halt> {
        let (measure, threshold) = (&query.measure, query.threshold.as_ref());
        let roots = &self.roots(query)?[..];
        let filter = query
            .filter
            .as_ref()
            .map_or(Filter::ForAll, |(filter, _)| *filter);
        // A threshold holds however the choices are made if it holds for the worst way.
        let worst = if threshold.is_some_and(Threshold::is_lower_limit) {
            Extreme::Min
        } else {
            Extreme::Max
        };
        let extreme = query.extreme.unwrap_or(worst);
        let mut values = self.values(measure, extreme, roots, precision, meter)?;
        let mut verdict = values
            .shortfall
            .map_or(Verdict::Proved(()), Verdict::Unknown);

        if let Some(threshold) = threshold {
            let holds = |values: &Values, start: usize| {
                decide(threshold, values.bounds[start], measure.is_probability())
            };
            // One root settles `exists` by holding, and any other claim by settling.
            let decisive = filter == Filter::Exists;
            let settling = |values: &Values| {
                (roots.iter().copied()).find(|&root| holds(values, root) == Some(decisive))
            };
            let is_open = |values: &Values| roots.iter().any(|&root| holds(values, root).is_none());
            if values.shortfall.is_none() && settling(&values).is_none() && is_open(&values) {
                let finer = self.values(measure, extreme, roots, FINEST, meter)?;
                values.shortfall = finer.shortfall;
                for (known, finer) in values.bounds.iter_mut().zip(finer.bounds) {
                    *known = [known[0].max(finer[0]), known[1].min(finer[1])];
                }
            }
            verdict = match settling(&values) {
                Some(_) if decisive => Verdict::Proved(()),
                Some(start) => {
                    let too_low = threshold.is_lower_limit();
                    match self.witness(measure, too_low, start, &values.bounds, meter) {
                        Err(Halt::Limit(_)) => Verdict::Refuted(None),
                        path => Verdict::Refuted(path?),
                    }
                }
                None if is_open(&values) => {
                    Verdict::Unknown(values.shortfall.unwrap_or(Reason::TooClose))
                }
                None if decisive => Verdict::Refuted(None),
                None => Verdict::Proved(()),
            };
        }

        let anything = [
            0.0,
            if measure.is_probability() {
                1.0
            } else {
                f64::INFINITY
            },
        ];
        let over_starts = |values: &Values| {
            let join = |a: Bounds, b: Bounds| match filter {
                Filter::Extreme(Extreme::Min) => [a[0].min(b[0]), a[1].min(b[1])],
                Filter::Extreme(Extreme::Max) => [a[0].max(b[0]), a[1].max(b[1])],
                _ => hull(a, b),
            };
            let all = roots.iter().map(|&root| values.bounds[root]);
            all.reduce(join).expect("there is a root")
        };
        let (mut value, mut extremes) = (over_starts(&values), None);
        if query.extreme.is_none() && !self.matrix.is_chain() {
            // A claim is settled by now, and stays so if the budget ends here.
            let other = match self.values(measure, extreme.opposite(), roots, precision, meter) {
                Err(Halt::Limit(reason)) => Values {
                    bounds: vec![anything; self.len()],
                    shortfall: Some(reason),
                },
                other => other?,
            };
            if let (Verdict::Proved(()), None, Some(reason)) =
                (&verdict, threshold, other.shortfall)
            {
                verdict = Verdict::Unknown(reason);
            }
            let other = over_starts(&other);
            extremes = Some(if extreme == Extreme::Min {
                [value, other]
            } else {
                [other, value]
            });
            value = hull(value, other);
        }
        let estimates = values
            .bounds
            .iter()
            .map(|&[low, high]| ([low, high] != anything).then_some(low.midpoint(high)))
            .collect();
        Ok(Answer {
            verdict,
            value,
            extremes,
            estimates,
        })
    }

    fn values(
        &self,
        measure: &Measure,
        extreme: Extreme,
        roots: &[usize],
        precision: f64,
        meter: &mut Meter,
    ) -> Result<Values, Halt> {
        let bounds = match measure {
            Measure::Next(goal) => {
                let (open, goal) = (vec![true; self.len()], self.satisfying(goal)?);
                self.probability_within(&open, &goal, 1, extreme, roots, meter)?
            }
            Measure::Until {
                stay,
                goal,
                steps,
                negated,
            } if steps.first > 0 => {
                let rest = Measure::Until {
                    stay: stay.clone(),
                    goal: goal.clone(),
                    steps: Steps {
                        first: 0,
                        last: steps.last.map(|last| last - steps.first),
                    },
                    negated: *negated,
                };
                let all: Vec<usize> = (0..self.len()).collect();
                let later = self.values(&rest, extreme, &all, precision / 2.0, meter)?;
                if let Some(limit) = later.shortfall.filter(|&reason| reason != Reason::TooClose) {
                    return Err(limit.into());
                }
                self.delayed(
                    &later.bounds,
                    (&self.satisfying(stay)?, steps.first),
                    true,
                    extreme,
                    meter,
                )?
            }
            Measure::Until {
                stay,
                goal,
                steps,
                negated,
            } => {
                let (open, goal) = self.open_and_goal(stay, goal)?;
                let Some(steps) = steps.last else {
                    return Ok(self
                        .probability(&open, &goal, *negated, extreme, meter)?
                        .solve(roots, precision, meter));
                };
                let success: Vec<bool> = goal.iter().map(|goal| goal != negated).collect();
                self.probability_within(&open, &success, steps, extreme, roots, meter)?
            }
            Measure::RewardUntil { rewards, goal } => {
                let (earned, goal) = (self.earned(*rewards, meter)?, self.satisfying(goal)?);
                return Ok(self
                    .expectation(earned, &goal, extreme, meter)?
                    .solve(roots, precision, meter));
            }
            Measure::TotalReward { rewards } => {
                let total = self.total(self.earned(*rewards, meter)?, extreme, meter)?;
                return Ok(total.solve(roots, precision, meter));
            }
            Measure::RewardAt { rewards, steps } => {
                let (later, all) = (self.state_rewards(*rewards)?, vec![true; self.len()]);
                self.delayed(&later, (&all, *steps), false, extreme, meter)?
            }
            Measure::RewardWithin { rewards, steps } => {
                self.reward_within(&self.earned(*rewards, meter)?, *steps, extreme, meter)?
            }
        };
        let is_narrow = (roots.iter()).all(|&root| round::width(bounds[root]) <= precision);
        Ok(Values {
            bounds,
            shortfall: (!is_narrow).then_some(Reason::TooClose),
        })
    }
}

fn hull(a: Bounds, b: Bounds) -> Bounds {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// Whether a value within `bounds` meets `threshold`, if they settle it. The comparison is exact.
fn decide(threshold: &Threshold, [low, high]: Bounds, is_probability: bool) -> Option<bool> {
    use std::cmp::Ordering::{Greater, Less};
    let order = |end: f64| RBig::try_from(end).map_or(Greater, |end| end.cmp(&threshold.value));
    // Bounds that are not a point belong to a value that is not 0, nor a probability of 1.
    let of_low = if low == 0.0 && high > 0.0 {
        order(low).then(Greater)
    } else {
        order(low)
    };
    let of_high = if is_probability && high == 1.0 && low < 1.0 {
        order(high).then(Less)
    } else {
        order(high)
    };
    let meets = |order: std::cmp::Ordering| match threshold.comparison {
        Comparison::Less => order.is_lt(),
        Comparison::AtMost => order.is_le(),
        Comparison::AtLeast => order.is_ge(),
        Comparison::Greater => order.is_gt(),
    };
    Some(meets(of_low)).filter(|&verdict| verdict == meets(of_high))
}
