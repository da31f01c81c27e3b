//! A verdict in words: what was shown, from which starts, for how long, and in which kind of time.

use soundwood_envs::{Decimal, Horizon, Property, Range, System, Time};
use soundwood_verifier::{Clause, Reason, Sampled};

use super::short;
use crate::results::{Counterexample, Finding, Statistics};
use crate::words::{counted, listed, percent};

/// More boxes of starts than this are counted and not spelt out.
const LISTED_BOXES: usize = 3;

pub fn sentence(system: &System, property: &Property, finding: &Finding) -> String {
    let claim = claim(system, property);
    match finding {
        Finding::Markov(_) | Finding::Temporal(_) | Finding::Planar(_) => {
            unreachable!("this is no finding about a system")
        }
        Finding::Proved { steps: None, .. } => format!("From {claim}."),
        Finding::Proved {
            steps: Some(steps), ..
        } => {
            format!(
                "From {claim}. No run needs more than {}.",
                counted(*steps, "period")
            )
        }
        Finding::Refuted { counterexample } => {
            format!(
                "It is false that from {claim}. {}.",
                failure(counterexample)
            )
        }
        Finding::Unknown {
            reason,
            proved_share,
            period,
        } => format!(
            "It is open whether from {claim}. It is proved for {} of the starts, and the proof reached period {period}. {}.",
            percent(*proved_share),
            advice(*reason)
        ),
    }
}

/// What follows the sentence of a verdict that is no proof.
pub fn statistics_sentence(
    property: &Property,
    finding: &Finding,
    statistics: &Statistics,
) -> String {
    let Sampled {
        runs,
        failures,
        periods,
        interval: [low, high],
        ..
    } = statistics.sampled;
    let share = match finding {
        Finding::Refuted { .. } => format!(
            " It is proved for {} of the starts.",
            percent(statistics.proved_share)
        ),
        _ => String::new(),
    };
    let length = if periods < property.horizon.end() {
        format!(" within {}", counted(periods, "period"))
    } else {
        String::new()
    };
    let [low, high] = [low, high].map(|rate| short(100.0 * rate, 3));
    format!(
        "{share} Statistics, not proof: {failures} of {runs} sampled runs fail{length}, so the rate is from {low}% to {high}% with 95% confidence."
    )
}

fn claim(system: &System, property: &Property) -> String {
    let boxes: Vec<String> = (property.initial.iter())
        .map(|ranges| {
            listed(
                system
                    .state
                    .iter()
                    .zip(ranges)
                    .map(|(name, r)| within(name, *r)),
            )
        })
        .collect();
    let mut claim = match boxes.len() {
        ..=LISTED_BOXES => format!("every start with {}", boxes.join(", or with ")),
        count => format!("every start in {count} boxes"),
    };
    let ranges = system.unknowns.iter().chain(&system.disturbances);
    let noise = system.spec.features.iter().zip(&system.noise);
    let noise = noise.filter(|(_, error)| **error > Decimal::ZERO);
    let unknown: Vec<String> = (ranges.map(|(name, range)| within(name, *range)))
        .chain(noise.map(|(name, error)| format!("sensor error on {name} up to {error}")))
        .collect();
    if !unknown.is_empty() {
        claim += &format!(", for every {}", listed(unknown));
    }
    let time = match property.time {
        Time::Continuous => "continuous",
        Time::Stepped => "stepped",
    };
    format!("{claim}, {}, in {time} time", listed(clauses(property)))
}

fn clauses(property: &Property) -> Vec<String> {
    let periods = counted(property.horizon.end(), "period");
    let mut clauses = Vec::new();
    if let Some(goal) = &property.eventually {
        clauses.push(format!("`{}` is met within {periods}", goal.text));
    }
    if let Some(always) = &property.always {
        let span = match (&property.eventually, property.horizon, property.after) {
            (Some(_), _, 0) => "until then".to_owned(),
            (Some(_), _, after) => format!("from period {after} until then"),
            (None, Horizon::Forever, 0) => "forever".to_owned(),
            (None, Horizon::Forever, after) => format!("from period {after} on, forever"),
            (None, Horizon::Periods(_), 0) => format!("throughout {periods}"),
            (None, Horizon::Periods(end), after) => format!("from period {after} to period {end}"),
        };
        clauses.push(format!("`{}` holds {span}", always.text));
    }
    if let Some(at_end) = &property.at_end {
        clauses.push(format!("`{}` holds after {periods}", at_end.text));
    }
    clauses
}

fn within(name: &str, range: Range) -> String {
    match range.is_point() {
        true => format!("{name} = {}", range.low),
        false => format!("{name} in [{}, {}]", range.low, range.high),
    }
}

fn failure(run: &Counterexample) -> String {
    let values = run.initial.iter().chain(&run.constants);
    let mut start = listed(values.map(|(name, value)| format!("{name} = {value:?}")));
    if !(run.noise.is_empty() && run.disturbances.is_empty()) {
        start += ", under the errors and disturbances that the JSON result lists,";
    }
    let (period, elapsed) = (run.period, run.elapsed);
    let what = match run.violated {
        Clause::Always if elapsed > 0.0 => format!("breaks it {elapsed} into period {period}"),
        Clause::Always => format!("breaks it at period {period}"),
        Clause::Eventually => format!("has not met the goal by period {period}"),
        Clause::AtEnd => format!("misses the end condition at period {period}"),
    };
    format!("The run from {start} {what}")
}

pub(super) fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::TimeLimit => {
            "Time ran out: try a longer `--timeout`, fewer starts or a smaller tree"
        }
        Reason::MemoryLimit => {
            "Memory ran out: try a larger `verify.memory_mb`, fewer starts or a smaller tree"
        }
        Reason::WorkLimit => {
            "The work budget ran out: raise `verify.quick_work`, or run `verify` on this tree"
        }
        Reason::Interrupted => "The proof was interrupted",
        Reason::TooClose => {
            "Some runs come closer to the property's boundary than rounding can tell: leave a margin"
        }
        Reason::Undefined => {
            "Some run may meet an undefined operation or grow past every bound: check divisions, roots and logarithms"
        }
        Reason::Unconfirmed => {
            "A simulated run fails, but no enclosure could confirm it: the property is probably false"
        }
        Reason::NoInvariant => {
            "No grid was fine enough to show that the runs stay in a bounded, safe set. Try a horizon (`within`), or looser limits"
        }
        Reason::TooManyVariables => {
            "There are too many variables to prove it forever: bound it with `within`"
        }
    }
}

/// The advice for a method that is exact, and so has no starts to split and no margin to lose.
pub(super) fn exact_advice(reason: Reason) -> &'static str {
    match reason {
        Reason::TimeLimit => "Time ran out: try a longer `--timeout`",
        Reason::MemoryLimit => "Memory ran out: try a larger `verify.memory_mb`",
        Reason::TooClose => {
            "After very many turns of a cycle, two positions agree in every digit that was kept"
        }
        Reason::Unconfirmed => "A counterexample was found and not confirmed: please report this",
        reason => advice(reason),
    }
}
