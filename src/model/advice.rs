//! Why a verdict is unknown, and what to try next. Only steps that apply to the property at hand are named.

use soundwood_envs::{Horizon, Property};
use soundwood_markov::prism::{Measure, Steps};
use soundwood_verifier::{Budget, Reason};

use super::{MarkovProperty, Start};
use crate::results::{Advice, Easier, Finding};
use crate::words::rounded;

/// The next limit to try is this many times the one that was met.
const MORE_TIME: f64 = 10.0;
const MORE_MEMORY: usize = 4;

/// What the advice depends on.
#[derive(Clone, Copy)]
pub(super) enum Case<'a> {
    System {
        property: &'a Property,
        has_tree: bool,
    },
    /// With `is_open`, there are actions and no policy.
    Markov {
        property: &'a MarkovProperty,
        is_open: bool,
    },
    Temporal {
        has_tree: bool,
    },
    Planar,
    Unsupported,
    /// Its certificate shows nothing.
    Uncertified,
}

impl Case<'_> {
    /// Whether it asks for a number, and claims nothing.
    pub fn is_query(self) -> bool {
        matches!(self, Self::Markov { property, .. } if property.query.threshold.is_none())
    }

    /// The changes that leave the proof less to do.
    fn easier(self, finding: &Finding) -> Vec<Easier> {
        let steps = match self {
            Self::System { property, has_tree } => {
                let is_wide = property
                    .initial
                    .iter()
                    .flatten()
                    .any(|range| !range.is_point());
                let is_forever = property.horizon == Horizon::Forever;
                vec![
                    (is_forever, Easier::Horizon),
                    (!is_forever, Easier::ShorterHorizon),
                    (is_wide, Easier::NarrowerStarts),
                    (has_tree, Easier::SmallerTree),
                    (true, Easier::MoreMargin),
                ]
            }
            Self::Markov { property, is_open } => {
                let is_bounded = matches!(
                    property.query.measure,
                    Measure::Until {
                        steps: Steps { last: Some(_), .. },
                        ..
                    } | Measure::RewardWithin { .. }
                        | Measure::RewardAt { .. }
                );
                let is_built = matches!(finding, Finding::Markov(found) if found.size.is_some());
                vec![
                    (is_open, Easier::Policy),
                    (
                        !property.view.permissive.is_empty(),
                        Easier::NarrowerPermissive,
                    ),
                    (is_built && is_bounded, Easier::FewerSteps),
                    (true, Easier::SmallerRanges),
                ]
            }
            Self::Temporal { has_tree } => vec![
                (has_tree, Easier::SmallerTree),
                (!has_tree, Easier::VariableOrder),
                (!has_tree, Easier::SmallerRanges),
                (true, Easier::FewerOperators),
            ],
            Self::Unsupported | Self::Uncertified => Vec::new(),
            Self::Planar => vec![(true, Easier::FewerRegions)],
        };
        let apply = steps.into_iter().filter(|(applies, _)| *applies);
        apply.map(|(_, step)| step).collect()
    }
}

pub(super) fn advice(reason: Reason, case: Case, finding: &Finding, budget: &Budget) -> Advice {
    let easier = case.easier(finding);
    match (reason, case) {
        (_, Case::Unsupported) => Advice::Restate,
        (Reason::TimeLimit, _) => Advice::MoreTime {
            timeout: MORE_TIME * budget.time.unwrap_or_default().as_secs_f64().max(0.1),
            or: easier,
        },
        (Reason::MemoryLimit, _) => Advice::MoreMemory {
            memory_mb: MORE_MEMORY * (budget.memory >> 20).max(1),
            or: easier,
        },
        (Reason::WorkLimit, _) => Advice::MoreWork,
        (Reason::Interrupted, _) => Advice::Again,
        (_, Case::Uncertified) => Advice::ProveAfresh,
        (Reason::TooClose, Case::System { .. }) => Advice::MoreRoom { by: easier },
        (Reason::Undefined, Case::System { .. }) => Advice::GuardOperations,
        (Reason::Unconfirmed, Case::System { .. }) => Advice::ClearerFailure,
        (Reason::TooManyVariables, Case::System { .. }) => Advice::FewerVariables,
        (_, Case::System { .. }) => Advice::Simplify { by: easier },
        (_, Case::Markov { .. }) => of_rounding(case.is_query(), finding),
        (Reason::TooClose, Case::Planar) => Advice::MoveEnds,
        (_, Case::Temporal { .. } | Case::Planar) => Advice::ReportBug,
    }
}

/// How to see a run that fails in the simulator.
pub(super) fn replay(start: &Start) -> Advice {
    Advice::Replay {
        from: start.values.clone(),
        seed: start.seed,
        steps: start.end.map_or(0, |(period, _)| period),
        time: start.time,
    }
}

/// Rounding kept the bounds on a probability or a reward too far apart.
fn of_rounding(is_query: bool, finding: &Finding) -> Advice {
    let Finding::Markov(finding) = finding else {
        unreachable!("a PRISM model has its own finding")
    };
    let ends = [finding.min, finding.max.or(finding.value)]
        .into_iter()
        .flatten();
    let widths = ends.map(|ends| (ends.0[1] - ends.0[0]) / ends.0[0]);
    match widths.fold(0.0, f64::max) {
        _ if !is_query => Advice::MoveThreshold,
        width @ ..0.1 => Advice::CoarserPrecision {
            precision: rounded(2.0 * width, 1),
        },
        _ => Advice::BoundSteps,
    }
}
