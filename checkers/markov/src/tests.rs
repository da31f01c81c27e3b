//! Answers against closed forms, and against exact arithmetic on every strategy of small random models.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::prism::Program;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_envs::{Action, Policy, Text};

use super::*;
use soundwood_verdict::Budget;

fn check(model: &str, pctl: &str) -> Answer {
    let program = Arc::new(Program::compile("test", model, &[]).unwrap());
    let query = program.query(&Text::alone(pctl)).unwrap();
    let meter = &mut Meter::start(&Budget::of_work(20_000_000));
    let space = Space::build(&program, None, None, meter).unwrap();
    space.check(&query, PRECISION, meter).unwrap()
}

/// `None` is infinite.
#[track_caller]
fn assert_holds(model: &str, pctl: &str, truth: Option<RBig>) {
    let Answer {
        verdict,
        value: [low, high],
        ..
    } = check(model, pctl);
    let exact = |end: f64| RBig::try_from(end).unwrap();
    let is_point = |truth: &RBig| truth.is_zero() || (truth.is_one() && pctl.starts_with('P'));
    let holds = match &truth {
        None => low == f64::INFINITY,
        Some(truth) => {
            exact(low) <= *truth
                && *truth <= exact(high)
                && high - low <= PRECISION * low
                && (low == high || !is_point(truth))
        }
    };
    assert!(
        holds && verdict == Verdict::Proved(()),
        "{pctl}: {verdict:?} [{low}, {high}] for {truth:?} in\n{model}"
    );
}

fn ratio(numerator: i64, denominator: i64) -> RBig {
    RBig::from(numerator) / RBig::from(denominator)
}

/// A reward, and targets with probabilities in tenths.
type Choice = (i64, Vec<(usize, i64)>);

/// Solves x = constant + P x on the `unknown` states, with 0 elsewhere, by Gauss-Jordan elimination. Returns x₀.
fn solve(chain: &[&Choice], unknown: &[bool], constant: impl Fn(usize) -> RBig) -> RBig {
    let count = chain.len();
    let mut rows = vec![vec![RBig::ZERO; count + 1]; count];
    for (state, row) in rows.iter_mut().enumerate() {
        (row[state], row[count]) = (RBig::ONE, constant(state));
        for &(target, tenths) in chain[state].1.iter().filter(|_| unknown[state]) {
            row[target] -= ratio(tenths, 10);
        }
    }
    for pivot in 0..count {
        let unit: Vec<RBig> = rows[pivot]
            .iter()
            .map(|entry| entry / &rows[pivot][pivot])
            .collect();
        for row in &mut rows {
            let factor = row[pivot].clone();
            row.iter_mut()
                .zip(&unit)
                .for_each(|(entry, unit)| *entry -= &factor * unit);
        }
        rows[pivot] = unit;
    }
    rows[0][count].clone()
}

/// The probability of reaching the last state, and the expected reward on the way.
fn exact(chain: &[&Choice]) -> (RBig, Option<RBig>) {
    let goal = chain.len() - 1;
    let mut reaches = vec![false; goal + 1];
    for _ in 0..=goal {
        reaches = (0..=goal)
            .map(|state| state == goal || chain[state].1.iter().any(|&(target, _)| reaches[target]))
            .collect();
    }
    reaches[goal] = false;
    let probability = solve(chain, &reaches, |state| ratio((state == goal).into(), 1));
    let reward = solve(chain, &reaches, |state| {
        ratio(chain[state].0 * i64::from(reaches[state]), 1)
    });
    (probability.clone(), probability.is_one().then_some(reward))
}

/// The expected reward of a whole run. It is finite if the run surely ends where nothing more is earned.
fn total(chain: &[&Choice]) -> Option<RBig> {
    let reaching = |goal: Vec<bool>| {
        let widen = |set: Vec<bool>, _| {
            let leads = |state: usize| chain[state].1.iter().any(|&(target, _)| set[target]);
            (0..chain.len())
                .map(|state| set[state] || leads(state))
                .collect()
        };
        (0..chain.len()).fold(goal, widen)
    };
    let earns = reaching(chain.iter().map(|choice| choice.0 > 0).collect());
    let ends = reaching(graph::complement(&earns));
    let is_endless = reaching(graph::complement(&ends));
    let unknown: Vec<bool> = (0..chain.len())
        .map(|state| earns[state] && !is_endless[state])
        .collect();
    let earned = |state: usize| ratio(chain[state].0 * i64::from(unknown[state]), 1);
    (!is_endless[0]).then(|| solve(chain, &unknown, earned))
}

#[test]
fn random_models_agree_with_exact_arithmetic_on_every_strategy() {
    let rng = &mut Pcg64::seed_from_u64(0);
    for _ in 0..400 {
        let count = rng.random_range(2..8);
        let mut model = format!("mdp module m s : [0..{}];\n", count - 1);
        let (mut rewards, mut states) = (String::new(), Vec::<Vec<Choice>>::new());
        for state in 0..count {
            states.push(Vec::new());
            for action in 0..rng.random_range(1..=2) {
                let (mut left, mut targets) = (10, Vec::new());
                while left > 0 {
                    let tenths = rng.random_range(1..=14).min(left);
                    targets.push((rng.random_range(0..count), tenths));
                    left -= tenths;
                }
                let branches: Vec<_> = targets
                    .iter()
                    .map(|(target, tenths)| format!("{tenths}/10 : (s'={target})"))
                    .collect();
                let reward = rng.random_range(-3..4).max(0);
                model += &format!("[a{action}] s={state} -> {};\n", branches.join(" + "));
                rewards += &format!("[a{action}] s={state} : {reward};\n");
                states[state].push((reward, targets));
            }
        }
        let model = format!(
            "{model} endmodule rewards {rewards} endrewards rewards \"place\" true : s / 3; endrewards label \"goal\" = s={};",
            count - 1
        );

        let strategy = |bits: usize| {
            states
                .iter()
                .enumerate()
                .map(move |(state, choices)| &choices[(bits >> state & 1) % choices.len()])
        };
        let (mut chances, mut costs): (Vec<_>, Vec<_>) = (0..1 << (count - 1))
            .map(|bits| exact(&Vec::from_iter(strategy(bits))))
            .unzip();
        let mut totals: Vec<_> = (0..1 << count)
            .map(|bits| total(&Vec::from_iter(strategy(bits))))
            .collect();
        totals.sort_by_key(|total| (total.is_none(), total.clone()));
        chances.sort();
        costs.sort_by_key(|cost| (cost.is_none(), cost.clone()));
        for (word, opposite, at) in [("min", "max", 0), ("max", "min", chances.len() - 1)] {
            assert_holds(
                &model,
                &format!("P{word}=? [F \"goal\"]"),
                Some(chances[at].clone()),
            );
            assert_holds(
                &model,
                &format!("P{opposite}=? [G !\"goal\"]"),
                Some(RBig::ONE - &chances[at]),
            );
            assert_holds(
                &model,
                &format!("R{word}=? [F \"goal\"]"),
                costs[at].clone(),
            );

            let extreme = if at == 0 {
                &totals[0]
            } else {
                &totals[totals.len() - 1]
            };
            assert_holds(&model, &format!("R{word}=? [C]"), extreme.clone());

            // The values a step earlier, but for a state that has a `fixed` one.
            let earlier = |values: Vec<RBig>, fixed: Option<(usize, RBig)>| {
                let mean = |choice: &Choice| {
                    let parts = choice
                        .1
                        .iter()
                        .map(|&(target, tenths)| ratio(tenths, 10) * &values[target]);
                    parts.fold(RBig::ZERO, |sum, part| sum + part)
                };
                let best = |choices: &Vec<Choice>| match at {
                    0 => choices.iter().map(mean).min(),
                    _ => choices.iter().map(mean).max(),
                };
                let mut values: Vec<RBig> = states.iter().filter_map(best).collect();
                fixed
                    .into_iter()
                    .for_each(|(state, value)| values[state] = value);
                values
            };
            let after = |steps, values, fixed: Option<_>| {
                (0..steps).fold(values, |values, _| earlier(values, fixed.clone()))
            };
            let of_states =
                |value: &dyn Fn(usize) -> RBig| (0..count).map(value).collect::<Vec<_>>();
            let goal = of_states(&|state| ratio((state == count - 1).into(), 1));
            let within = after(5, goal.clone(), Some((count - 1, RBig::ONE)));
            let places = of_states(&|state| ratio(state as i64, 3));
            let elsewhere = Some((1, RBig::ZERO));
            for (pctl, truth) in [
                (
                    format!("P{word}=? [F[3,8] \"goal\"]"),
                    after(3, within.clone(), None),
                ),
                (
                    format!("P{word}=? [s!=1 U=2 \"goal\"]"),
                    after(2, goal, elsewhere),
                ),
                (
                    format!("R{{\"place\"}}{word}=? [I=3]"),
                    after(3, places, None),
                ),
            ] {
                assert_holds(&model, &pctl, Some(truth[0].clone()));
            }
            let late = RBig::ONE - &after(1, within.clone(), None)[0];
            assert_holds(
                &model,
                &format!("P{opposite}=? [G[1,6] !\"goal\"]"),
                Some(late),
            );
            assert_holds(
                &model,
                &format!("P{word}=? [F<=5 \"goal\"]"),
                Some(within[0].clone()),
            );
            assert_holds(
                &model,
                &format!("P{opposite}=? [G<6 !\"goal\"]"),
                Some(RBig::ONE - &within[0]),
            );
        }
    }
}

#[test]
fn filters_and_lower_bounds_have_their_closed_forms() {
    let ruin = "dtmc module m x : [0..4] init 2; [] x>0 & x<4 -> 0.5 : (x'=x-1) + 0.5 : (x'=x+1); endmodule";
    for (pctl, truth) in [
        ("filter(max, P=? [F x=4], x<4)", ratio(3, 4)),
        ("filter(min, P=? [F x=4], x>0)", ratio(1, 4)),
        ("filter(max, T=? [F x=0 | x=4])", ratio(4, 1)),
        ("filter(state, P=? [F x=4], \"init\")", ratio(1, 2)),
        ("P=? [F x=4 {x=1 | x=3}{min}]", ratio(1, 4)),
        ("P=? [F>=3 x=2]", ratio(1, 4)),
        ("P=? [x>1 U>2 x=4]", ratio(1, 3)),
    ] {
        assert_holds(ruin, pctl, Some(truth));
    }
    for (pctl, holds) in [
        ("filter(forall, P>0 [F x=4])", false),
        ("filter(forall, x>0 => P>0.2 [F x=4])", true),
        ("filter(exists, P>0.7 [F x=4], x<4)", true),
        ("filter(exists, P>0.8 [F x=4], x<4)", false),
        ("filter(forall, x<=3)", false),
        ("filter(exists, x=0)", true),
    ] {
        let verdict = check(ruin, pctl).verdict;
        assert!(
            matches!(
                (&verdict, holds),
                (Verdict::Proved(()), true) | (Verdict::Refuted(_), false)
            ),
            "{pctl}: {verdict:?}"
        );
    }
}

#[test]
fn irrational_probabilities_and_rewards_are_enclosed() {
    let model = "dtmc const double p = pow(2, -0.5); module m x : [1..3];
        [] x=1 -> p : (x'=2) + 1-p : (x'=3); endmodule rewards true : log(x + 1, 10); endrewards";
    for (pctl, truth) in [
        ("P=? [X x=2]", 0.5_f64.sqrt()),
        ("R=? [F x>1]", 2_f64.log10()),
    ] {
        let [low, high] = check(model, pctl).value;
        assert!(
            low < truth && truth < high && high - low < 1e-9,
            "{pctl}: [{low}, {high}]"
        );
    }
}

/// Haddad and Monmege's chain, on which value iteration stops far from the value. `extra` adds commands.
fn ladder(kind: &str, length: u32, extra: &str) -> String {
    format!(
        "{kind} const N = {length}; module m x : [0..2*N] init N;
         [] x=N -> 0.7 : (x'=N-1) + 0.3 : (x'=N+1);
         [] x>0 & x<N -> 0.5 : (x'=x-1) + 0.5 : (x'=N);
         [] x>N & x<2*N -> 0.5 : (x'=x+1) + 0.5 : (x'=N); {extra} endmodule"
    )
}

#[test]
fn chains_that_barely_move_are_solved() {
    for length in [20, 300] {
        assert_holds(
            &ladder("dtmc", length, ""),
            "P=? [F x=0]",
            Some(ratio(7, 10)),
        );
    }
    let choosing = ladder("mdp", 18, "[] x=N -> 0.4 : (x'=N-1) + 0.6 : (x'=N+1);");
    assert_holds(&choosing, "Pmax=? [F x=0]", Some(ratio(7, 10)));
    assert_holds(&choosing, "Pmin=? [F x=0]", Some(ratio(4, 10)));
    let sticky = "mdp module m x : [0..2]; [] x=0 -> 1-3e-15 : true + 1e-15 : (x'=1) + 2e-15 : (x'=2); [] x=0 -> (x'=2); endmodule";
    assert_holds(sticky, "Pmax=? [F x=1]", Some(ratio(1, 3)));
}

#[test]
fn long_walks_have_their_closed_forms() {
    let walk = |kind, extra| {
        format!(
            "{kind} module m x : [0..3000] init 900; [] x>0 & x<3000 -> 0.5 : (x'=x-1) + 0.5 : (x'=x+1); {extra} endmodule"
        )
    };
    assert_holds(
        &walk("dtmc", ""),
        "T=? [F x=0 | x=3000]",
        Some(ratio(900 * 2100, 1)),
    );
    let lazy = walk(
        "mdp",
        "[] x>0 & x<3000 -> 0.25 : (x'=x-1) + 0.25 : (x'=x+1) + 0.5 : true;",
    );
    assert_holds(
        &lazy,
        "Tmax=? [F x=0 | x=3000]",
        Some(ratio(2 * 900 * 2100, 1)),
    );
    assert_holds(&lazy, "Pmax=? [F x=3000]", Some(ratio(3, 10)));
}

#[test]
fn a_tiny_probability_of_staying_safe_keeps_its_precision() {
    let model = "dtmc module m x : [-1..40] init 0; [] x>=0 & x<40 -> 0.1 : (x'=x+1) + 0.9 : (x'=-1); endmodule";
    assert_holds(model, "P=? [G x>=0]", Some(ratio(1, 10).pow(40)));
    assert_eq!(check(model, "P<1 [F x<0]").verdict, Verdict::Proved(()));
    assert_eq!(check(model, "P<1 [F<=50 x<0]").verdict, Verdict::Proved(()));
    assert!(matches!(
        check(model, "P<=0 [F x=40]").verdict,
        Verdict::Refuted(Some(_))
    ));
}

#[test]
fn a_threshold_is_decided_only_outside_the_interval_and_refuted_with_the_likeliest_path() {
    let model = "dtmc module m x : [0..4];
        [] x=0 -> 0.1 : (x'=3) + 0.6 : (x'=1) + 0.3 : (x'=4); [] x=1 -> (x'=2); [] x=2 -> (x'=3); endmodule";
    assert_eq!(
        check(model, "P>=0.7 [F x=3]").verdict,
        Verdict::Unknown(Reason::TooClose)
    );
    assert_eq!(
        check(model, "P>0.699999999 [F x=3]").verdict,
        Verdict::Proved(())
    );
    for (pctl, states) in [
        ("P<0.5 [F x=3]", &[0, 1, 2, 3][..]),
        ("P<0.05 [F<=2 x=3]", &[0, 3]),
        ("P>0.8 [F x=3]", &[0, 4]),
        ("P>0.8 [F<=2 x=3]", &[0, 1, 2]),
    ] {
        let Verdict::Refuted(Some(path)) = check(model, pctl).verdict else {
            panic!("{pctl} has no path")
        };
        assert_eq!(path.states.concat(), states, "{pctl}");
    }
}

#[test]
fn a_chain_mixes_its_enabled_commands_and_their_rewards() {
    let model = "dtmc module m x : [0..2]; [a] x=0 -> (x'=1); [b] x=0 -> (x'=2); [] x=0 -> (x'=2); endmodule
        rewards [a] true : 6; x=0 : 0.5; x=2 : 3; endrewards";
    assert_holds(model, "P=? [X x=2]", Some(ratio(2, 3)));
    assert_holds(model, "R=? [F x>0]", Some(ratio(5, 2)));
    assert_holds(model, "R=? [C<=3]", Some(ratio(13, 2)));
    assert_holds(model, "P=? [\"init\" U \"deadlock\"]", Some(RBig::ONE));
}

#[test]
fn building_stops_soon_after_the_budget_ends() {
    /// Interrupts just after a long round of states has begun.
    #[derive(Default)]
    struct Impatient(AtomicUsize, Arc<AtomicBool>);
    impl Policy for Impatient {
        fn act(&self, _: &[f32]) -> Action {
            if self.0.fetch_add(1, Ordering::Relaxed) == 66_000 {
                self.1.store(true, Ordering::Relaxed);
            }
            Action(0)
        }
    }
    let (policy, view) = (Impatient::default(), View::default());
    let budget = Budget {
        interrupt: Some(policy.1.clone()),
        ..Budget::default()
    };
    let halt = |init: &str| {
        let model =
            format!("module m x : [0..140000]; [a] true -> true; endmodule init {init} endinit");
        let program = Arc::new(Program::compile("test", &model, &[]).unwrap());
        let controller = Controller {
            policy: &policy,
            view: &view,
        };
        Space::build(&program, Some(controller), None, &mut Meter::start(&budget)).err()
    };
    assert_eq!(halt("true"), Some(Halt::Limit(Reason::Interrupted)));
    assert!(policy.0.load(Ordering::Relaxed) < 130_000);
    // Only a search to the end would find that this leaves no start.
    assert_eq!(halt("x < 0"), Some(Halt::Limit(Reason::Interrupted)));
}

#[test]
fn a_state_whose_value_was_not_needed_has_no_estimate() {
    let model = "mdp module m x : [0..3]; [a] x=0 -> (x'=3); [b] x=0 -> (x'=1);
        [a] x=1 -> 0.1 : (x'=3) + 0.9 : (x'=2); endmodule";
    let estimates = check(model, "Pmax=? [F x=3]").estimates;
    assert_eq!(estimates, [Some(1.0), Some(1.0), None, Some(0.0)]);
}

#[test]
fn no_budget_turns_a_verdict_into_its_opposite_or_loses_the_value() {
    let model = "mdp module m x : [0..3]; [a] x=0 -> 0.5 : (x'=1) + 0.5 : (x'=2); [b] x=0 -> 0.2 : (x'=3) + 0.8 : (x'=2);
        [a] x=1 -> 0.5 : (x'=0) + 0.5 : (x'=3); endmodule";
    let program = Arc::new(Program::compile("test", model, &[]).unwrap());
    let space = Space::build(&program, None, None, &mut Meter::start(&Budget::default())).unwrap();
    // The least probability is 1/5, and the greatest 1/3.
    for (pctl, is_true) in [
        ("P>0 [F x=3]", true),
        ("P<=0.34 [F x=3]", true),
        ("P>=0.21 [F x=3]", false),
        ("P>0.9 [G x!=3]", false),
    ] {
        let (query, mut settled) = (program.query(&Text::alone(pctl)).unwrap(), false);
        let truth = if pctl.contains('G') {
            [0.667, 0.799]
        } else {
            [0.201, 0.333]
        };
        for work in 1..200 {
            let answer = space.check(&query, PRECISION, &mut Meter::start(&Budget::of_work(work)));
            let answer = answer
                .ok()
                .filter(|answer| !matches!(answer.verdict, Verdict::Unknown(_)));
            assert!(answer.is_some() || !settled, "{pctl} is lost at {work}");
            if let Some(Answer { verdict, value, .. }) = answer {
                assert_eq!(verdict == Verdict::Proved(()), is_true, "{pctl} at {work}");
                assert!(value[0] <= truth[0] && truth[1] <= value[1]);
                settled = true;
            }
        }
        assert!(settled);
    }
}

#[test]
fn the_budget_ends_a_vast_permissive_range_within_one_state() {
    let model = "module m x : [0..1000000]; y : [0..1000000]; [a] true -> true; endmodule";
    let program = Arc::new(Program::compile("test", model, &[]).unwrap());
    let tree = r#"{"format": 1, "features": ["x", "y"], "actions": ["a"], "root": {"action": 0}}"#;
    let view = View {
        permissive: vec![(0, 0..=1_000_000), (1, 0..=1_000_000)],
        remap: Vec::new(),
    };
    let controller = Controller {
        policy: &soundwood_trees::Tree::from_json(tree).unwrap(),
        view: &view,
    };
    let meter = &mut Meter::start(&Budget::of_work(1000));
    let halt = Space::build(&program, Some(controller), None, meter).err();
    assert_eq!(halt, Some(Halt::Limit(Reason::WorkLimit)));
}
