//! Modules, arrays, inputs and CTL, against what is worked out on a list of all states.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_verdict::{Budget, Meter};

use super::verdicts;
use crate::{Checker, Machine, Verdict};

const STATES: usize = 5;

type States = [bool; STATES];

/// For each state, the steps from it: an input, and the next state. A fair run keeps taking a step that each of
/// `fairness` has.
struct Explicit {
    steps: Vec<Vec<(usize, usize)>>,
    fairness: Vec<(usize, Option<usize>)>,
}

impl Explicit {
    /// Whether a path of any length, 0 too, leads from one state to another through `within`.
    fn leads(&self, within: States) -> [States; STATES] {
        let has_step =
            |from: usize, to| within[from] && self.steps[from].iter().any(|step| step.1 == to);
        let mut leads: [States; STATES] =
            std::array::from_fn(|from| std::array::from_fn(|to| from == to || has_step(from, to)));
        for via in 0..STATES {
            leads = std::array::from_fn(|from| {
                std::array::from_fn(|to| leads[from][to] || leads[from][via] && leads[via][to])
            });
        }
        leads
    }

    /// By strongly connected components: some that is reached has a step of each fair kind inside it.
    fn always(&self, within: States) -> States {
        let leads = self.leads(within);
        let is_fair = |root: usize| {
            let is_inside =
                |state: usize| within[state] && leads[root][state] && leads[state][root];
            let has_step = |wanted: &dyn Fn(usize, usize) -> bool| {
                let steps = |from: usize| {
                    self.steps[from]
                        .iter()
                        .any(|&(input, to)| is_inside(to) && wanted(from, input))
                };
                (0..STATES).any(|from| is_inside(from) && steps(from))
            };
            let mut kinds = self.fairness.iter();
            has_step(&|_, _| true)
                && kinds
                    .all(|&(state, input)| has_step(&|from, by| from == state || input == Some(by)))
        };
        std::array::from_fn(|from| {
            within[from] && (0..STATES).any(|root| leads[from][root] && is_fair(root))
        })
    }

    /// A random formula, and where it holds.
    fn formula(&self, random: &mut Pcg64, depth: usize) -> (String, States) {
        let fair = self.always([true; STATES]);
        let not = |a: States| a.map(|holds| !holds);
        let both = |a: States, b: States| std::array::from_fn(|at| a[at] && b[at]);
        let next = |a: States| {
            std::array::from_fn(|from| self.steps[from].iter().any(|&(_, to)| a[to] && fair[to]))
        };
        let until = |a: States, b: States| {
            self.leads(a)
                .map(|leads| (0..STATES).any(|to| leads[to] && b[to] && fair[to]))
        };
        if depth == 0 {
            let bound = random.random_range(0..STATES);
            return (
                format!("(w.s <= {bound})"),
                std::array::from_fn(|at| at <= bound),
            );
        }
        let [(x, a), (y, b)] = [(); 2].map(|()| {
            let below = random.random_range(0..depth);
            self.formula(random, below)
        });
        let all = [true; STATES];
        match random.random_range(0..12) {
            0 => (format!("(!{x})"), not(a)),
            1 => (format!("({x} & {y})"), both(a, b)),
            2 => (format!("({x} -> {y})"), not(both(a, not(b)))),
            3 => (
                format!("({x} <-> {y})"),
                std::array::from_fn(|at| a[at] == b[at]),
            ),
            4 => (format!("(EX {x})"), next(a)),
            5 => (format!("(AX {x})"), not(next(not(a)))),
            6 => (format!("(EF {x})"), until(all, a)),
            7 => (format!("(AG {x})"), not(until(all, not(a)))),
            8 => (format!("(EG {x})"), self.always(a)),
            9 => (format!("(AF {x})"), not(self.always(not(a)))),
            10 => (format!("E [{x} U {y}]"), until(a, b)),
            _ => (
                format!("A [{x} U {y}]"),
                both(
                    not(until(not(b), both(not(a), not(b)))),
                    not(self.always(not(b))),
                ),
            ),
        }
    }
}

#[test]
fn ctl_agrees_with_an_explicit_checker() {
    let mut counts = [0; 3];
    for seed in 0..150 {
        let random = &mut Pcg64::seed_from_u64(seed);
        let mut steps = |_| {
            (0..2 * STATES)
                .filter(|_| random.random_bool(0.25))
                .map(|at| (at % 2, at / 2))
                .collect()
        };
        let steps: Vec<Vec<_>> = (0..STATES).map(&mut steps).collect();
        let fairness = (0..random.random_range(0..3)).map(|_| {
            (
                random.random_range(0..STATES),
                random.random_bool(0.3).then_some(1),
            )
        });
        let model = Explicit {
            steps,
            fairness: fairness.collect(),
        };
        let mut smv = "MODULE world(last, go) VAR s : 0..last; INIT s < 2 TRANS FALSE".to_owned();
        for (from, steps) in model.steps.iter().enumerate() {
            smv.extend(
                steps
                    .iter()
                    .map(|(input, to)| format!(" | s = {from} & go = {input} & next(s) = {to}")),
            );
        }
        for (state, input) in &model.fairness {
            smv += &format!(" FAIRNESS s = {state} | go = {}", input.unwrap_or(2));
        }
        smv += &format!(" MODULE main IVAR push : 0..1; VAR w : world({STATES} - 1, push);");
        let formulas: Vec<_> = (0..8).map(|_| model.formula(random, 4)).collect();
        smv.extend(formulas.iter().map(|(text, _)| format!(" SPEC {text}")));

        let ((machine, specifications), fair) = (
            Machine::from_smv(&smv).unwrap(),
            model.always([true; STATES]),
        );
        let mut checker = Checker::new(&machine);
        for (specification, (text, holds)) in specifications.iter().zip(formulas) {
            let verdict = checker.check(
                specification.claim.as_ref().unwrap(),
                &mut Meter::start(&Budget::default()),
            );
            let is_true = (0..2).all(|start| holds[start] || !fair[start]);
            match verdict {
                Err(_) if !(fair[0] || fair[1]) => {}
                Ok(Verdict::Proved(_)) if is_true && (fair[0] || fair[1]) => counts[0] += 1,
                Ok(Verdict::Refuted(None)) if !is_true => counts[1] += 1,
                Ok(Verdict::Refuted(Some(trace))) if !is_true => {
                    counts[2] += 1;
                    let start = trace.states[0][1];
                    assert!(
                        start < 2 && fair[start] && !holds[start],
                        "seed {seed}: {text}"
                    );
                }
                other => panic!("seed {seed}: {text} is {other:?}"),
            }
        }
    }
    assert!(counts.iter().all(|&count| count > 50), "{counts:?}");
}

#[test]
fn instances_arrays_and_frozen_variables_mean_what_smv_says() {
    let ring = "DEFINE N := 3; out := cells[2].full; taken := count(cells[0].full, cells[1].full, cells[2].full);
        FROZENVAR start : 0..N - 1;
        VAR cells : array 0..N - 1 of slot; link : wire(self, cells, start); grid : array 0..1 of array 1..2 of boolean;
        ASSIGN grid[0][1] := !grid[1][2];
        SPEC AG taken = 1  SPEC cells[start].full  SPEC AG (out -> AX cells[0].full & AX AX AX out)
        LTLSPEC start = 1 -> G start = 1  SPEC AG (grid[0][1] xor grid[1][2])  INVARSPEC seen = out
        INVARSPEC max(start, 1) - min(start, 1) = abs(start - 1)  INVARSPEC bool(start)
        MODULE slot ISA flag SPEC AG EF full
        MODULE flag () VAR full : boolean;
        MODULE wire(owner, all, first) DEFINE owner.seen := all[2].full;
        ASSIGN init(all[0].full) := first = 0; init(all[1].full) := first = 1; init(all[2].full) := first = 2;
          next(all[0].full) := owner.out; next(all[1].full) := all[0].full; next(all[2].full) := all[1].full;";
    let mut expected = [true; 11];
    expected[10] = false;
    assert_eq!(verdicts(ring).unwrap(), expected);
    let guarded = "IVAR i : 0..3; VAR x : 0..3; INIT x = 0 TRANS i < 2 & next(x) = i
        INVARSPEC i < 2  INVARSPEC i < 1  SPEC AG (EX x = 0 & EX x = 1)  LTLSPEC G (i = 1 -> X x = 1)";
    assert_eq!(verdicts(guarded).unwrap(), [true, false, true, true]);
}

#[test]
fn steps_that_are_kept_in_clusters_give_the_same_verdicts() {
    // Each bit is copied across the whole order, which no one diagram holds in few nodes.
    let copies = (0..12).map(|at| {
        format!(
            "init(b[{at}]) := {at} = 0; next(b[{at}]) := b[{}];",
            (at + 5) % 12
        )
    });
    let model = format!(
        "VAR b : array 0..11 of boolean; ASSIGN {}
         SPEC AG AF b[3]  SPEC EF (b[1] & b[2])  LTLSPEC G (b[5] -> X b[0])  LTLSPEC F G b[0]  INVARSPEC !b[11]  INVARSPEC !(b[4] & b[9])",
        copies.collect::<String>()
    );
    assert_eq!(
        verdicts(&model).unwrap(),
        [true, false, true, false, false, true]
    );
}
