//! What `always`, `eventually`, `at_end` and `after` mean. Proofs, confirmation and simulation all ask here.
//!
//! A truth value is `Some(true)`, `Some(false)`, or `None` where a set of runs, or an enclosure of one, may have either.

use crate::{Id, Property};

/// One of a property's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clause {
    Always,
    Eventually,
    AtEnd,
}

/// Something for each condition that a claim has: its node, its program or its truth value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions<T> {
    pub always: Option<T>,
    pub goal: Option<T>,
    pub at_end: Option<T>,
}

impl<T> Conditions<T> {
    #[inline(always)]
    pub fn map<U>(self, mut new: impl FnMut(T) -> U) -> Conditions<U> {
        Conditions {
            always: self.always.map(&mut new),
            goal: self.goal.map(&mut new),
            at_end: self.at_end.map(&mut new),
        }
    }

    #[inline(always)]
    pub fn as_ref(&self) -> Conditions<&T> {
        Conditions {
            always: self.always.as_ref(),
            goal: self.goal.as_ref(),
            at_end: self.at_end.as_ref(),
        }
    }

    pub fn as_mut(&mut self) -> Conditions<&mut T> {
        Conditions {
            always: self.always.as_mut(),
            goal: self.goal.as_mut(),
            at_end: self.at_end.as_mut(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.always, &self.goal, &self.at_end]
            .into_iter()
            .flatten()
    }
}

/// When a run is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The control instant at which this period begins.
    Instant(u64),
    /// After that instant, and before the next.
    Within(u64),
}

/// What a moment may do to a run that was still open. Where every truth value is known, exactly one thing is possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// It may break this clause.
    pub may_fail: Option<Clause>,
    /// It may satisfy the claim, whatever it does later.
    pub may_succeed: bool,
    pub may_go_on: bool,
}

impl Outlook {
    /// The clause that is broken, if failing is all that the run can do.
    pub fn failure(self) -> Option<Clause> {
        self.may_fail
            .filter(|_| !self.may_succeed && !self.may_go_on)
    }
}

/// One claim. It ends a run at its goal, so it never has both a goal and `at_end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Monitor {
    pub conditions: Conditions<Id>,
    /// `always` binds from this period on.
    pub after: u64,
    /// The last control instant; no run gets to `u64::MAX`.
    pub end: u64,
}

impl Property {
    /// The one or two claims that together are this property: `at_end` beside `eventually` is a claim of its own.
    pub fn monitors(&self) -> impl Iterator<Item = Monitor> + use<> {
        let [always, goal, at_end] = self.truths();
        let (after, end) = (self.after, self.horizon.end());
        let claim = |always, goal, at_end| Monitor {
            conditions: Conditions {
                always,
                goal,
                at_end,
            },
            after,
            end,
        };
        let later = goal.and(at_end).map(|_| claim(None, None, at_end));
        std::iter::once(claim(always, goal, at_end.filter(|_| later.is_none()))).chain(later)
    }
}

impl Monitor {
    /// Those of `conditions` that are read at a moment.
    #[inline(always)]
    pub fn due<T>(&self, moment: Moment, conditions: Conditions<T>) -> Conditions<T> {
        Conditions {
            always: conditions.always.filter(|_| self.binds(moment)),
            goal: conditions.goal,
            at_end: conditions.at_end.filter(|_| self.is_last(moment)),
        }
    }

    /// Whether `always` binds.
    #[inline(always)]
    pub fn binds(&self, moment: Moment) -> bool {
        let (Moment::Instant(period) | Moment::Within(period)) = moment;
        period >= self.after
    }

    #[inline(always)]
    pub fn is_last(&self, moment: Moment) -> bool {
        moment == Moment::Instant(self.end)
    }

    /// Whether the claim asks the same in every period from this one on, until it ends.
    pub fn is_steady_from(&self, period: u64) -> bool {
        period >= self.after && self.conditions.goal.or(self.conditions.at_end).is_none()
    }

    /// What a moment may do, given the truth of each condition. Those that are not [due](Self::due) are ignored.
    /// `always` binds at the moment of arrival too.
    #[inline(always)]
    pub fn outlook(&self, moment: Moment, truths: Conditions<Option<bool>>) -> Outlook {
        let (truths, is_last) = (self.due(moment, truths), self.is_last(moment));
        let safe = truths.always.unwrap_or(Some(true));
        // The condition that ends a run well, and the clause that is broken if the last instant passes without it.
        let (wanted, clause) = match truths.goal {
            Some(met) => (met, Clause::Eventually),
            None => (truths.at_end.unwrap_or(Some(is_last)), Clause::AtEnd),
        };
        let (survives, misses) = (safe != Some(false), wanted != Some(true));
        let is_late = survives && misses && is_last;
        Outlook {
            may_fail: match (is_late, safe) {
                (true, _) if safe == Some(true) || wanted == Some(false) => Some(clause),
                (_, Some(true)) => None,
                _ => Some(Clause::Always),
            },
            may_succeed: survives && wanted != Some(false),
            may_go_on: survives && misses && !is_last,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tape;

    #[test]
    fn an_unknown_truth_value_allows_just_what_true_or_false_allows() {
        let id = Some(Tape::default().literal(1));
        let values = [Some(false), Some(true), None];
        let choices = |truth: Option<bool>| truth.map_or(vec![false, true], |truth| vec![truth]);
        let moments = [0, 2, 4].map(Moment::Instant);
        for (goal, at_end) in [(None, None), (id, None), (None, id)] {
            let conditions = Conditions {
                always: id,
                goal,
                at_end,
            };
            let monitor = Monitor {
                conditions,
                after: 2,
                end: 4,
            };
            for moment in moments.into_iter().chain([Moment::Within(3)]) {
                for (safe, other) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
                    let (binds, last) = (moment != moments[0], moment == moments[2]);
                    // What one run does, written out: fails, succeeds, goes on.
                    let run = |safe: bool, other: bool| match (goal, at_end) {
                        _ if binds && !safe => 0,
                        (Some(_), _) if other => 1,
                        _ if !last => 2,
                        (None, None) => 1,
                        _ => usize::from(other),
                    };
                    let mut possible = [false; 3];
                    for a in choices(safe) {
                        choices(other)
                            .iter()
                            .for_each(|&b| possible[run(a, b)] = true);
                    }
                    let truths = Conditions {
                        always: Some(safe),
                        ..conditions.map(|_| other)
                    };
                    let seen = monitor.outlook(moment, truths);
                    assert_eq!(
                        [seen.may_fail.is_some(), seen.may_succeed, seen.may_go_on],
                        possible
                    );
                }
            }
        }
    }
}
