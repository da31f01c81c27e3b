//! A system's verdict in words: what was shown, from which starts, for how long, and in which kind of time.

use soundwood_envs::{Decimal, Horizon, Input, Property, Range, System, Time};
use soundwood_verifier::{Clause, Proof, Sampled};

use super::trajectory::TIME_DIGITS;
use crate::results::{BlockedBy, FailingRun};
use crate::words::{counted, listed, outwards, percent, rounded};

/// More boxes of starts than this are counted and not spelt out.
const LISTED_BOXES: usize = 3;

/// How often a property fails in simulation.
pub(super) fn statistics(property: &Property, sampled: &Sampled) -> String {
    let (runs, failures) = (sampled.runs, sampled.failures);
    let length = match sampled.periods < property.horizon.end() {
        true => format!(" within {}", counted(sampled.periods, "period")),
        false => String::new(),
    };
    let [low, high] = outwards(sampled.interval.map(|rate| 100.0 * rate), 3);
    format!(
        "Statistics, not proof: {failures} of {runs} sampled runs fail{length}, so the rate is from {low}% to {high}% with 95% confidence."
    )
}

/// The property as a clause that follows "from".
pub(super) fn claim(system: &System, property: &Property) -> String {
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

/// What the claim takes to be held, what is read at every instant, and what `k` and `t` are. Each sentence follows a space.
pub(super) fn meaning(system: &System, property: &Property) -> String {
    let mut meaning = String::new();
    let quoted = |name: &String| format!("`{name}`");
    if system.flow.is_some() {
        let disturbances = system
            .disturbances
            .iter()
            .filter(|(_, range)| !range.is_point());
        let disturbances: Vec<String> = disturbances.map(|(name, _)| quoted(name)).collect();
        let may_vary = !system.hold_disturbances && property.time == Time::Continuous;
        let mut held =
            Vec::from_iter((!system.spec.actions.is_empty()).then(|| "the action".to_owned()));
        held.extend(
            system
                .spec
                .controls
                .iter()
                .map(|control| quoted(&control.name)),
        );
        held.extend(disturbances.iter().filter(|_| !may_vary).cloned());
        if !held.is_empty() {
            meaning += &format!(" Each period holds {} constant.", listed(held));
        }
        if may_vary && !disturbances.is_empty() {
            meaning += &format!(" {} may vary at every instant.", listed(disturbances));
        }
        if !system.notes.feedbacks.is_empty() {
            let names = listed(system.notes.feedbacks.iter().map(quoted));
            meaning += &format!(
                " The action's expression for {names} is read at every instant, and is not held."
            );
        }
        let steps = system.substep_count();
        if property.time == Time::Stepped
            && (steps > 1 || steps < system.flow_substeps)
            && system.native.is_none()
        {
            let steps = counted(steps as u64, "Runge-Kutta step");
            meaning += &format!(" A period is {steps}.");
        }
    }
    let mut roots = [
        system.flow.as_ref().unwrap_or(&system.next),
        &system.observe,
    ]
    .map(Vec::as_slice)
    .concat();
    roots.extend(property.conditions());
    let inputs = system.tape.inputs(&roots);
    let time = match system.flow {
        Some(_) => ("t", "the time", Input::Elapsed),
        None => ("t", "the time, in periods from 0", Input::Period),
    };
    for (name, what, input) in [("k", "the period's index, from 0", Input::Period), time] {
        if system.reads_clock(name) && inputs.contains(&input) {
            meaning += &format!(" `{name}` is {what}.");
        }
    }
    meaning
}

/// What a proof shows beyond the claim. Each sentence follows a space.
pub(super) fn shown(property: &Property, proof: &Proof) -> String {
    let Some(steps) = proof.steps else {
        return String::new();
    };
    let mut shown = format!(" No run needs more than {}.", counted(steps, "period"));
    if let Some(always) = property.always.as_ref().filter(|_| steps < property.after) {
        shown += &format!(
            " So `{}` never binds: every run has met the goal before period {}.",
            always.text, property.after
        );
    }
    shown
}

/// How far a proof got, and what stopped it.
pub(super) fn progress(share: f64, period: u64, blocked: Option<&BlockedBy>) -> String {
    let mut words = format!("It is proved for {} of the starts", percent(share));
    if period > 0 {
        words += &format!(", and no run breaks it before period {period}");
    }
    if let Some(blocked) = blocked {
        let what = match &blocked.condition {
            Some(condition) => format!("could not show `{condition}`"),
            None => "grew too wide to follow".to_owned(),
        };
        words += &format!(
            ". The enclosure of the runs {what} at period {}",
            blocked.period
        );
        if let Some(variable) = &blocked.variable {
            words += &format!(", when it had grown most in `{variable}`");
        }
    }
    words + "."
}

fn clauses(property: &Property) -> Vec<String> {
    let periods = counted(property.horizon.end(), "period");
    let mut clauses = Vec::new();
    if let Some(goal) = &property.eventually {
        clauses.push(format!("`{}` is met within {periods}", goal.text));
    }
    if let Some(always) = &property.always {
        let span = match (&property.eventually, property.horizon, property.after) {
            (Some(_), _, 0) => "until then, that moment included".to_owned(),
            (Some(_), _, after) => format!("from period {after} until then, that moment included"),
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

pub(super) fn failure(run: &FailingRun) -> String {
    let values = run.initial.iter().chain(&run.constants);
    let mut start = listed(values.map(|(name, value)| format!("{name} = {value:?}")));
    if !(run.noise.is_empty() && run.disturbances.is_empty()) {
        start += ", under the errors and disturbances that `--json` lists,";
    }
    let (period, elapsed) = (run.period, rounded(run.elapsed, TIME_DIGITS));
    let what = match run.violated {
        Clause::Always if elapsed > 0.0 => format!("breaks it {elapsed} into period {period}"),
        Clause::Always => format!("breaks it at period {period}"),
        Clause::Eventually => format!("has not met the goal by period {period}"),
        Clause::AtEnd => format!("misses the end condition at period {period}"),
    };
    format!("The run from {start} {what}")
}
