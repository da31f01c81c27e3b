//! What to try after a verdict that is no proof. Only its `Display` is English.

use std::fmt;

use serde::{Deserialize, Serialize};
use soundwood_envs::Time;

use super::Values;
use crate::words::{counted, either, listed, short};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Advice {
    MoreTime {
        timeout: f64,
        or: Vec<Easier>,
    },
    MoreMemory {
        memory_mb: usize,
        or: Vec<Easier>,
    },
    MoreWork,
    /// The run's deadline left the proof less than its `timeout`.
    LaterDeadline,
    Again,
    /// Runs come too close to a boundary for the enclosures.
    MoreRoom {
        by: Vec<Easier>,
    },
    /// No invariant was found.
    Simplify {
        by: Vec<Easier>,
    },
    GuardOperations,
    ClearerFailure,
    FewerVariables,
    MoveThreshold,
    CoarserPrecision {
        precision: f64,
    },
    BoundSteps,
    MoveEnds,
    ReportBug,
    /// Without a feature that is not supported.
    Restate,
    /// A run that fails in the simulator.
    Replay {
        from: Values,
        seed: u64,
        steps: u64,
        time: Time,
    },
    Repair,
    /// Each of these was proved, when the claim itself was not.
    Weaken {
        proved: Vec<Weaker>,
    },
    /// `verify.method` left the other methods out.
    AnyMethod,
    /// For a certificate that shows nothing.
    ProveAfresh,
}

/// The same claim, but for one change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Weaker {
    /// With no sensor error, and each disturbance at its centre.
    Undisturbed,
    /// From the centre of each box of starts.
    FromCentre,
    Within {
        periods: u64,
    },
}

fn weakened(proved: &[Weaker]) -> String {
    let (claims, changes): (Vec<_>, Vec<_>) = (proved.iter())
        .map(|weaker| match weaker {
            Weaker::Undisturbed => (
                "with no sensor error and each disturbance at its centre".to_owned(),
                "narrower disturbances and sensor errors".to_owned(),
            ),
            Weaker::FromCentre => (
                "from the centre of the starts".to_owned(),
                "a narrower `initial`".to_owned(),
            ),
            Weaker::Within { periods } => (
                format!("for {}", counted(*periods, "period")),
                format!("`within = {periods}`"),
            ),
        })
        .unzip();
    let claims = claims.into_iter().enumerate().map(|(at, claim)| match at {
        0 => claim,
        _ => format!("also {claim}"),
    });
    let further = match proved {
        [Weaker::Within { .. }] => "",
        _ => " `soundwood largest` finds how far ranges may grow.",
    };
    format!(
        "The same claim is proved {}. Try {}.{further}",
        listed(claims),
        either(changes)
    )
}

/// A change that leaves a proof less to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Easier {
    Horizon,
    ShorterHorizon,
    NarrowerStarts,
    SmallerTree,
    MoreMargin,
    Policy,
    NarrowerPermissive,
    FewerSteps,
    SmallerRanges,
    VariableOrder,
    FewerOperators,
    FewerRegions,
}

fn one_of(changes: &[Easier]) -> String {
    let words = |change: &Easier| match change {
        Easier::Horizon => "a horizon (`within`)",
        Easier::ShorterHorizon => "a shorter `within`",
        Easier::NarrowerStarts => "a narrower `initial`",
        Easier::SmallerTree => "a smaller tree",
        Easier::MoreMargin => "conditions with more margin",
        Easier::Policy => "a `--policy`, under which only the states that it reaches are built",
        Easier::NarrowerPermissive => "narrower `permissive` ranges",
        Easier::FewerSteps => "fewer steps in the property",
        Easier::SmallerRanges => "smaller ranges for the model's variables",
        Easier::VariableOrder => "declaring variables that depend on each other side by side",
        Easier::FewerOperators => "formulas with fewer temporal operators",
        Easier::FewerRegions => "a graph with fewer regions",
    };
    either(changes.iter().map(words).map(String::from))
}

fn or_else(changes: &[Easier]) -> String {
    match changes {
        [] => String::new(),
        _ => format!(", or else {}", one_of(changes)),
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = match self {
            Self::MoreTime { timeout, or } => &format!(
                "Time ran out. Try `--timeout {}`{}.",
                short(*timeout, 3),
                or_else(or)
            ),
            Self::MoreMemory { memory_mb, or } => &format!(
                "The memory limit was met. Try `--set verify.memory_mb={memory_mb}`{}.",
                or_else(or)
            ),
            Self::MoreWork => {
                "This was a quick look, and its work ran out. Try `soundwood verify`, which gives the full time, or for \
                checkpoints and sweeps a larger `verify.quick_work`."
            }
            Self::LaterDeadline => {
                "The run's deadline came first. Try a later one, or `soundwood verify` on its folder, which gives the full time."
            }
            Self::Weaken { proved } => &weakened(proved),
            Self::AnyMethod => "Only one method was allowed. Try it without `verify.method`.",
            Self::ProveAfresh => {
                "Try `soundwood verify` on this folder with a new `--out`, which decides it afresh."
            }
            Self::Restate => "Try stating it without that.",
            Self::Again => "The proof was interrupted. Try it again.",
            Self::MoreRoom { by } => &format!(
                "Some runs come closer to the property's boundary, or to a threshold, than the enclosures can tell. Try {}.",
                one_of(by)
            ),
            Self::Simplify { by } => &format!(
                "No set was found that is safe and that holds every run. Try {}.",
                one_of(by)
            ),
            Self::GuardOperations => {
                "Some run may meet an undefined operation or grow past every bound. Try guarding divisions, \
                roots and logarithms, as in `sqrt(max(x, 0))`, or for a stiff system a shorter `period`."
            }
            Self::ClearerFailure => {
                "A run fails in simulation, but no enclosure could confirm it: the property is false, or the \
                failure is within the error of the simulator or of rounding. Try tighter conditions, which make a failure clearer \
                and earlier, and check that no run divides by zero or blows up."
            }
            Self::FewerVariables => {
                "Too many variables matter to the property. Try a model with fewer, in which a disturbance \
                stands for the rest."
            }
            Self::MoveThreshold => {
                "The threshold lies within the narrowest bounds that rounding allows. Try one outside them, \
                or `=?` for the value."
            }
            Self::CoarserPrecision { precision } => &format!(
                "Rounding allows no narrower bounds. Try `precision = {precision:e}` for this property."
            ),
            Self::BoundSteps => {
                "Runs are so long that rounding allows no useful bounds. Try a bound on the steps, as in `F<=1000` \
                or `C<=1000`."
            }
            Self::MoveEnds => {
                "After very many turns of a cycle, two positions agree in every digit that was kept. Try moving an \
                end of `from` or `to` a little."
            }
            Self::ReportBug => {
                "A counterexample was found and not confirmed, which is a bug in soundwood. Please report it, with \
                the model, and take the property as false."
            }
            Self::Replay {
                from,
                seed,
                steps,
                time,
            } => {
                let values: Vec<_> =
                    (from.iter().map(|(name, value)| format!("{name}={value:?}"))).collect();
                let time = match time {
                    Time::Continuous => " --time continuous",
                    Time::Stepped => "",
                };
                &format!(
                    "To see a run that fails in the simulator, give `soundwood simulate` the options `--from {} --seed {seed} --steps {steps}{time}`.",
                    values.join(",")
                )
            }
            Self::Repair => {
                "`--set distill.repair=true` lets the properties guide distillation, towards a tree that can be proved."
            }
        };
        out.write_str(text)
    }
}
