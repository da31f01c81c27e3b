//! Random systems, trees and boxes, with properties whose bounds sit just inside or just outside what runs reach.
//!
//! `SOUNDWOOD_CASES=100000` runs that many, and `SOUNDWOOD_FIRST_CASE` says where to begin.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg as Random;
use rayon::prelude::*;
use soundwood_verifier::{Clause, Counterexample, Method, Outcome, Proof, Verdict};

use crate::case::{Case, NAMES};
use crate::generate::{controlled, crossing, networked, pick, sliding, system};
use crate::reference::{Reference, SUBSTEPS, Sample};

const WORK: u64 = 25_000;
const RUNS: usize = 24;

/// Some runs of a case's system, each watching `quantity`.
struct Trial {
    case: Case,
    quantity: String,
    /// How far a reference run may be from the true one.
    tolerance: f64,
}

impl Trial {
    fn with_reference<T>(&self, body: impl FnOnce(&Reference) -> T) -> T {
        // The quantity is the left side of a comparison.
        let (system, tree, property) = Case {
            after: None,
            ..self.case.always(&format!("{} <= 0", self.quantity))
        }
        .build();
        let watched = [system.tape[property.always.unwrap().truth]
            .operands()
            .next()
            .unwrap()];
        let continuous = self.case.period.is_some() && !self.case.stepped;
        let text = self.case.equations.concat();
        let jumps = ["floor(", "mod(", "atan2("]
            .iter()
            .any(|name| text.contains(name));
        body(&Reference {
            system: &system,
            tree: tree.as_ref(),
            continuous,
            watched: &watched,
            doubt: self.tolerance,
            halvings: if jumps { 48 } else { 0 },
        })
    }

    fn runs(&self, periods: u64, random: &mut Random) -> Vec<Vec<Sample>> {
        let case = &self.case;
        let mut draw = |[low, high]: [f64; 2]| match random.random_range(0..3) {
            0 => low,
            1 => high,
            _ => (low + (high - low) * random.random::<f64>()).min(high),
        };
        self.with_reference(|reference| {
            let run = |start: &Vec<[f64; 2]>| {
                let start: Vec<f64> = start
                    .iter()
                    .copied()
                    .chain(case.constant)
                    .map(&mut draw)
                    .collect();
                // A disturbance changes after one of 64 steps, after a quarter or a half of a period, or with the period.
                let length = if case.is_held {
                    SUBSTEPS
                } else {
                    [1, 16, 32, SUBSTEPS][draw([0.0, 3.0]).round() as usize]
                };
                reference.run(&start, periods, |_| {
                    let parts: Vec<Vec<f64>> = (0..SUBSTEPS / length)
                        .map(|_| case.disturbance.map(&mut draw).into_iter().collect())
                        .collect();
                    let steps = (0..SUBSTEPS)
                        .map(|step| parts[step / length].clone())
                        .collect();
                    (vec![draw([-case.noise, case.noise])], steps)
                })
            };
            let boxes: Vec<_> = case.boxes().collect();
            boxes.into_iter().cycle().take(RUNS).map(run).collect()
        })
    }
}

/// The limits of a property about the quantity q.
#[derive(Default, Debug)]
struct Limits {
    /// `always`: q is at most this.
    ceiling: Option<f64>,
    /// `eventually`: q is at most this.
    goal: Option<f64>,
    /// `at_end`: q is at most this.
    last: Option<f64>,
}

impl Limits {
    /// Whether a run fails by more than `slack`, and how many of its samples the property is about.
    fn judge(&self, run: &[Sample], case: &Case, slack: f64) -> (bool, usize) {
        let is_whole = run
            .last()
            .is_some_and(|sample| Some(sample.period) == case.within);
        let arrival = self.goal.and_then(|goal| {
            run.iter()
                .position(|sample| sample.watched[0] <= goal + slack)
        });
        let run = &run[..arrival.map_or(run.len(), |arrival| arrival + usize::from(slack <= 0.0))];
        let above = |sample: &Sample, limit: Option<f64>| {
            limit.is_some_and(|limit| sample.watched[0] > limit + slack)
        };
        let fails = run
            .iter()
            .any(|sample| sample.period >= case.after.unwrap_or(0) && above(sample, self.ceiling))
            || (is_whole && self.goal.is_some() && arrival.is_none())
            || (is_whole && run.last().is_some_and(|sample| above(sample, self.last)));
        (fails, run.len())
    }
}

fn check_proof(
    trial: &Trial,
    limits: &Limits,
    runs: &[Vec<Sample>],
    proof: &Proof,
    outcome: &Outcome,
) -> Result<(), String> {
    let near = |[low, high]: [f64; 2], value: f64| {
        low - trial.tolerance <= value && value <= high + trial.tolerance
    };
    for run in runs {
        // A true run may dip into the goal between two samples.
        let dip = run
            .windows(2)
            .map(|pair| (pair[1].watched[0] - pair[0].watched[0]).abs())
            .fold(0.0, f64::max);
        let is_sampled = limits.goal.is_some() && run.iter().any(|sample| sample.share > 0.0);
        let (fails, length) = limits.judge(
            run,
            &trial.case,
            trial.tolerance + if is_sampled { dip } else { 0.0 },
        );
        let is_late = proof
            .steps
            .zip(run[..length].last())
            .is_some_and(|(steps, last)| last.period > steps);
        if fails || is_late {
            return Err(format!("proved, but the run from {:?} fails", run[0].state));
        }
        for sample in run[..length].iter().step_by(5) {
            let covers = |reached: &&soundwood_verifier::Reached| {
                reached.from <= sample.period
                    && sample.period + u64::from(sample.share > 0.0) <= reached.to
            };
            let is_drawn = outcome.picture.reach.iter().filter(covers).any(|reached| {
                reached
                    .state
                    .iter()
                    .zip(&sample.state)
                    .all(|(&range, &x)| near(range, x))
            });
            let is_bounded = proof
                .bounds
                .iter()
                .zip(&sample.state)
                .all(|(bounds, &x)| bounds.is_none_or(|bounds| near(bounds, x)));
            if !is_drawn || (sample.period >= trial.case.after.unwrap_or(0) && !is_bounded) {
                return Err(format!(
                    "{:?} at {} + {} is outside the enclosure",
                    sample.state, sample.period, sample.share
                ));
            }
        }
    }
    Ok(())
}

fn check_counterexample(
    trial: &Trial,
    limits: &Limits,
    found: &Counterexample,
) -> Result<(), String> {
    let start = [&found.initial[..], &found.unknowns].concat();
    let inside = |(value, [low, high]): (&f64, [f64; 2])| (low..=high).contains(value);
    let case = &trial.case;
    let is_in = |ranges: &Vec<[f64; 2]>| {
        start
            .iter()
            .zip(ranges.iter().copied().chain(case.constant))
            .all(inside)
    };
    let is_allowed = |value: &f64| case.disturbance.is_some_and(|range| inside((value, range)));
    if !case.boxes().any(is_in)
        || !found.disturbances.iter().flatten().all(is_allowed)
        || (case.is_held && found.parts > 1)
        || found
            .noise
            .iter()
            .flatten()
            .any(|noise| noise.abs() > case.noise)
    {
        return Err("the counterexample is not allowed".into());
    }
    let periods = found.period + u64::from(found.elapsed > 0.0);
    let entry =
        |list: &[Vec<f64>], period: u64| list.get(period as usize).cloned().unwrap_or_default();
    let run = trial.with_reference(|reference| {
        reference.run(&start, periods, |period| {
            let part =
                |step: usize| period * found.parts as u64 + (step * found.parts / SUBSTEPS) as u64;
            (
                entry(&found.noise, period),
                (0..SUBSTEPS)
                    .map(|step| entry(&found.disturbances, part(step)))
                    .collect(),
            )
        })
    });
    let step = run
        .windows(2)
        .map(|pair| (pair[1].watched[0] - pair[0].watched[0]).abs())
        .fold(0.0, f64::max);
    let slack = trial.tolerance + if found.elapsed > 0.0 { step } else { 0.0 };
    let is_whole = run.last().is_some_and(|sample| sample.period == periods);
    let ends_in_time = found.violated == Clause::Always || Some(found.period) == case.within;
    match ends_in_time && (!is_whole || limits.judge(&run, case, -slack).0) {
        true => Ok(()),
        false => Err(format!("the counterexample does not fail: {found:?}")),
    }
}

/// Returns what kind of verdict the case got.
fn check(seed: u64, generate: fn(&mut Random) -> Case) -> Result<String, String> {
    let random = &mut Random::seed_from_u64(seed);
    let case = generate(random);
    let text = case.equations.concat();
    let tolerance = match case.period.is_some() && !case.stepped {
        false => 0.0,
        true if text.contains("if(") => 0.03,
        true if text.contains("abs(") || text.contains("clip(") => 1e-3,
        true => 2e-6,
    };
    let names = &NAMES[..case.equations.len()];
    let quantity = format!(
        "{} * {} + {}",
        pick(random, &[-1, 1]),
        pick(random, names),
        pick(random, &["0", "0", "0", "x^2", "abs(x)", "0.1 * sin(t)"])
    );
    let mut trial = Trial {
        case,
        quantity,
        tolerance,
    };
    let (kind, periods) = (random.random_range(0..7), random.random_range(1..=12));
    trial.case.within = (kind > 1).then_some(periods);
    trial.case.after = matches!(kind, 1 | 3).then(|| random.random_range(0..=periods));
    let runs = trial.runs(trial.case.within.unwrap_or(40), random);

    let values = |run: &Vec<Sample>| -> Vec<f64> {
        run.iter()
            .filter(|sample| sample.period >= trial.case.after.unwrap_or(0))
            .map(|sample| sample.watched[0])
            .collect()
    };
    let most = |of_run: &dyn Fn(Vec<f64>) -> Option<f64>| {
        runs.iter()
            .map(values)
            .filter_map(of_run)
            .reduce(f64::max)
            .unwrap_or(0.0)
    };
    let mut beside = |truth: f64| {
        Some(((truth + pick(random, &[-0.02, -1e-4, 1e-4, 0.02, 0.02, 0.3])) * 1e6).round() / 1e6)
    };
    let highest = most(&|values| values.into_iter().reduce(f64::max));
    let lowest = most(&|values| values.into_iter().reduce(f64::min));
    let last = most(&|mut values| values.pop());
    let limits = match kind {
        0..=3 => Limits {
            ceiling: beside(highest),
            ..Limits::default()
        },
        4 => Limits {
            goal: beside(lowest),
            ..Limits::default()
        },
        5 => Limits {
            goal: beside(lowest),
            ceiling: beside(highest),
            last: None,
        },
        _ => Limits {
            last: beside(last),
            ..Limits::default()
        },
    };
    if highest.abs() > 1e3
        || runs
            .iter()
            .flatten()
            .flat_map(|sample| &sample.state)
            .any(|x| x.is_nan() || x.abs() > 20.0)
    {
        return Ok("unstable".into());
    }
    let quantity = trial.quantity.clone();
    let condition = |limit: Option<f64>| limit.map(|limit| format!("{quantity} <= {limit}"));
    (trial.case.always, trial.case.eventually, trial.case.at_end) = (
        condition(limits.ceiling),
        condition(limits.goal),
        condition(limits.last),
    );

    // A method that seldom wins its race must be tried too.
    let alone = [
        Method::Cells,
        Method::Paving,
        Method::Paving,
        Method::Hulls,
        Method::SmallGain,
        Method::SmallGain,
    ];
    let method = random.random_bool(0.35).then(|| pick(random, &alone));
    trial.case.method = trial.case.method.or(method);

    // With many variables, the methods that wait for their turn must get one.
    let outcome = trial
        .case
        .verify(WORK * if names.len() > 3 { 2 } else { 1 });
    let result = match &outcome.verdict {
        Verdict::Proved(proof) => {
            let part = |&[low, high]: &[f64; 2]| {
                let middle = 0.5 * (low + high);
                pick(
                    random,
                    &[[low, middle], [middle, high], [low, low], [high, high]],
                )
            };
            let part = Case {
                start: trial.case.start.iter().map(part).collect(),
                other_start: None,
                ..trial.case.clone()
            };
            // The same claim with limits that a sampled run breaks.
            let below = |limit: Option<f64>, truth: f64| {
                limit.map(|_| truth - 0.01 - 2.0 * trial.tolerance)
            };
            let tighter = Limits {
                ceiling: below(limits.ceiling, highest),
                last: below(limits.last, last),
                goal: limits.goal,
            };
            let neighbour = Case {
                always: condition(tighter.ceiling),
                at_end: condition(tighter.last),
                ..trial.case.clone()
            };
            let is_false = limits.goal.is_none()
                && runs
                    .iter()
                    .any(|run| tighter.judge(run, &neighbour, trial.tolerance).0);
            let certificate = outcome.certificate.as_ref().unwrap();
            match matches!(part.verify(WORK / 8).verdict, Verdict::Refuted(_)) {
                true => Err("proved for a box, and refuted for a part of it".into()),
                _ if is_false && neighbour.check(certificate, 4 * WORK).is_ok() => {
                    Err(format!("the certificate proves {neighbour:?}"))
                }
                false => check_proof(&trial, &limits, &runs, proof, &outcome).map(|()| match proof
                    .method
                {
                    // With no horizon, a piece can only have been closed for good.
                    Method::SmallGain if proof.pieces > 1 && trial.case.within.is_none() => {
                        "settled".into()
                    }
                    method => format!("{method:?}"),
                }),
            }
        }
        Verdict::Refuted(found) => {
            check_counterexample(&trial, &limits, found).map(|()| "refuted".into())
        }
        Verdict::Unknown(_) => Ok("unknown".into()),
    };
    result.map_err(|why| format!("case {seed}: {why}\n{:?}", trial.case))
}

/// `least` has how many of a thousand cases must get each kind of verdict.
fn check_all((generate, cases): (fn(&mut Random) -> Case, u64), least: &[(&str, u64)]) {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().unwrap())
    };
    let (first, count) = (
        setting("SOUNDWOOD_FIRST_CASE", 0),
        setting("SOUNDWOOD_CASES", cases),
    );
    let results: Vec<_> = (first..first + count)
        .into_par_iter()
        .map(|seed| check(seed, generate))
        .collect();
    let mut kinds = BTreeMap::<&str, u64>::new();
    results
        .iter()
        .flatten()
        .for_each(|kind| *kinds.entry(kind).or_default() += 1);
    println!("{kinds:?}");
    let faults: Vec<&str> = results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .map(String::as_str)
        .collect();
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults[..faults.len().min(6)].join("\n")
    );
    // A verifier that answers nothing would pass all of the above.
    for (kind, per_thousand) in least {
        assert!(
            kinds.get(kind).unwrap_or(&0) + 1 > count * per_thousand / 1000,
            "{kinds:?}"
        );
    }
}

#[test]
fn no_proof_is_contradicted_by_a_run_and_every_counterexample_replays() {
    check_all(
        (system, 1000),
        &[
            ("Pieces", 150),
            ("Cells", 30),
            ("Paving", 30),
            ("SmallGain", 20),
            ("Hulls", 2),
            ("Exact", 1),
            ("Boxes", 25),
            ("refuted", 200),
        ],
    );
}

#[test]
fn the_reference_crosses_a_jump_within_its_tolerance() {
    // x passes 1 at t = 0.7, and then moves twice as fast.
    let trial = Trial {
        case: Case::flow(1.0, &["1 + floor(x)"], &[[0.3, 0.3]]),
        quantity: "x".into(),
        tolerance: 2e-6,
    };
    let run = &trial.runs(1, &mut Random::seed_from_u64(0))[0];
    let end = run.last().unwrap().state[0];
    assert!((end - 1.6).abs() < trial.tolerance, "{end}");
}

#[test]
fn verdicts_about_trees_of_controls_agree_with_runs() {
    check_all(
        (controlled, 1000),
        &[
            ("Pieces", 120),
            ("Cells", 10),
            ("Paving", 30),
            ("SmallGain", 10),
            ("Boxes", 25),
            ("refuted", 200),
        ],
    );
}

#[test]
fn verdicts_about_networks_agree_with_runs() {
    check_all(
        (networked, 1000),
        &[
            ("Pieces", 120),
            ("Cells", 10),
            ("Paving", 30),
            ("SmallGain", 10),
            ("refuted", 150),
        ],
    );
}

#[test]
fn verdicts_about_sliding_relays_agree_with_runs() {
    check_all(
        (sliding, 500),
        &[
            ("SmallGain", 100),
            ("settled", 10),
            ("Pieces", 20),
            ("refuted", 150),
        ],
    );
}

#[test]
fn verdicts_about_boxes_that_cross_guards_agree_with_runs() {
    check_all((crossing, 500), &[("Pieces", 150), ("refuted", 150)]);
}
