//! Why a verdict is unknown, and what to try next. Only steps that apply to the property at hand are named.

use soundwood_envs::{Horizon, Property, Time};
use soundwood_markov::prism::Measure;
use soundwood_verifier::{Budget, Reason};

use super::MarkovProperty;
use super::trial::Trial;
use crate::results::Finding;
use crate::words::{either, rounded, short};

/// The next limit to try is this many times the one that was met.
const MORE_TIME: f64 = 10.0;
const MORE_MEMORY: usize = 4;

pub(super) const REPAIR: &str = "`--set distill.repair=true` lets the properties guide distillation, towards a tree that can be proved.";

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
}

impl Case<'_> {
    /// Whether it asks for a number, and claims nothing.
    pub fn is_query(self) -> bool {
        matches!(self, Self::Markov { property, .. } if property.query.threshold.is_none())
    }

    /// The changes that leave the proof less to do.
    fn easier(self, finding: &Finding) -> Vec<String> {
        let steps = match self {
            Self::System { property, has_tree } => {
                let is_wide = property
                    .initial
                    .iter()
                    .flatten()
                    .any(|range| !range.is_point());
                let is_forever = property.horizon == Horizon::Forever;
                vec![
                    (is_forever, "a horizon (`within`)"),
                    (!is_forever, "a shorter `within`"),
                    (is_wide, "a narrower `initial`"),
                    (has_tree, "a smaller tree"),
                    (true, "conditions with more margin"),
                ]
            }
            Self::Markov { property, is_open } => {
                let is_bounded = matches!(
                    property.query.measure,
                    Measure::Until { steps: Some(_), .. } | Measure::RewardWithin { .. }
                );
                let is_built = matches!(finding, Finding::Markov(found) if found.size.is_some());
                vec![
                    (
                        is_open,
                        "a `--policy`, under which only the states that it reaches are built",
                    ),
                    (
                        !property.view.permissive.is_empty(),
                        "narrower `permissive` ranges",
                    ),
                    (is_built && is_bounded, "fewer steps in the property"),
                    (true, "smaller ranges for the model's variables"),
                ]
            }
            Self::Temporal { has_tree } => vec![
                (has_tree, "a smaller tree"),
                (
                    !has_tree,
                    "declaring variables that depend on each other side by side",
                ),
                (!has_tree, "narrower integer ranges"),
                (true, "formulas with fewer temporal operators"),
            ],
            Self::Planar => vec![(true, "a graph with fewer regions")],
        };
        let apply = steps.into_iter().filter(|(applies, _)| *applies);
        apply.map(|(_, step)| step.to_owned()).collect()
    }
}

pub(super) fn advice(reason: Reason, case: Case, finding: &Finding, budget: &Budget) -> String {
    let easier = either(case.easier(finding));
    match (reason, case) {
        (Reason::TimeLimit, _) => {
            let more = short(MORE_TIME * budget.time.unwrap_or_default().as_secs_f64().max(0.1), 3);
            format!("Time ran out. Try `--timeout {more}`, or else {easier}.")
        }
        (Reason::MemoryLimit, _) => {
            let more = MORE_MEMORY * (budget.memory >> 20).max(1);
            format!("The memory limit was met. Try `--set verify.memory_mb={more}`, or else {easier}.")
        }
        (Reason::WorkLimit, _) => "This was a quick look, and its work ran out. Try `soundwood verify`, which gives the full time, or for \
            checkpoints and sweeps a larger `verify.quick_work`.".to_owned(),
        (Reason::Interrupted, _) => "The proof was interrupted. Try it again.".to_owned(),
        (_, Case::System { .. }) => of_system(reason, &easier),
        (_, Case::Markov { .. }) => of_rounding(case.is_query(), finding),
        (Reason::TooClose, Case::Planar) => "After very many turns of a cycle, two positions agree in every digit that was kept. \
            Try moving an end of `from` or `to` a little.".to_owned(),
        (_, Case::Temporal { .. } | Case::Planar) => "A counterexample was found and not confirmed, which is a bug in soundwood. \
            Please report it, with the model, and take the property as false.".to_owned(),
    }
}

fn of_system(reason: Reason, easier: &str) -> String {
    match reason {
        Reason::TooClose => format!(
            "Some runs come closer to the property's boundary, or to a threshold, than the enclosures can tell. Try {easier}."
        ),
        Reason::Undefined => "Some run may meet an undefined operation or grow past every bound. Try guarding divisions, \
            roots and logarithms, as in `sqrt(max(x, 0))`, or for a stiff system a shorter `period`.".to_owned(),
        Reason::Unconfirmed => "A run fails in simulation, but no enclosure could confirm it: the property is false, or the failure is the simulator's own error. \
            Try tighter conditions, which make a failure clearer and earlier, and check that no run divides by zero or blows up.".to_owned(),
        Reason::TooManyVariables => "Too many variables matter to the property. Try a model with fewer, in which \
            a disturbance stands for the rest.".to_owned(),
        _ => format!("No set was found that is safe and that holds every run. Try {easier}."),
    }
}

/// How to see a run that fails in the simulator.
pub(super) fn replay(
    Trial {
        start, instants, ..
    }: &Trial,
) -> String {
    let values = start
        .values
        .iter()
        .map(|(name, value)| format!("{name}={value:?}"));
    let time = match start.time {
        Time::Continuous => " --time continuous",
        Time::Stepped => "",
    };
    format!(
        "To see a run that fails in the simulator, give `soundwood simulate` the options `--from {} --seed {} --steps {}{time}`.",
        values.collect::<Vec<_>>().join(","),
        start.seed,
        instants.last().map_or(0, |last| last.period) + 1
    )
}

/// Rounding kept the bounds on a probability or a reward too far apart.
fn of_rounding(is_query: bool, finding: &Finding) -> String {
    let Finding::Markov(finding) = finding else {
        unreachable!("a PRISM model has its own finding")
    };
    let ends = [finding.min, finding.max.or(finding.value)]
        .into_iter()
        .flatten();
    let widths = ends.map(|ends| (ends.0[1] - ends.0[0]) / ends.0[0]);
    match widths.fold(0.0, f64::max) {
        _ if !is_query => "The threshold lies within the narrowest bounds that rounding allows. \
            Try one outside them, or `=?` for the value.".to_owned(),
        width @ ..0.1 => format!(
            "Rounding allows no narrower bounds. Try `precision = {:e}` for this property.",
            rounded(2.0 * width, 1)
        ),
        _ => "Runs are so long that rounding allows no useful bounds. Try a bound on the steps, as in `F<=1000` or `C<=1000`.".to_owned(),
    }
}
