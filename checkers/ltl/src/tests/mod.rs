mod modules;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_envs::Text;
use soundwood_trees::Tree;

use super::{Checker, Claim, Machine, Proof, Specification, Table, Verdict};
use soundwood_verdict::{Budget, Halt, Meter};

fn decide(machine: &Machine, claim: &Claim) -> Result<Verdict, String> {
    let verdict = Checker::new(machine).check(claim, &mut Meter::start(&Budget::default()));
    verdict.map_err(|halt| match halt {
        Halt::Fault(cause) => cause,
        Halt::Limit(reason) => panic!("{reason:?}"),
    })
}

fn check(machine: &mut Machine, ltl: &str, assume: &[&str]) -> Result<Verdict, String> {
    let assume: Vec<Text> = assume.iter().map(|text| Text::alone(text)).collect();
    let claim = machine
        .claim(&Text::alone(ltl), &assume)
        .map_err(|error| error.message)?;
    decide(machine, &claim)
}

fn holds(answer: Result<Verdict, String>) -> bool {
    match answer.unwrap() {
        Verdict::Unknown(reason) => panic!("{reason:?}"),
        answer => matches!(answer, Verdict::Proved(_)),
    }
}

/// The verdicts on a file's own specifications.
fn verdicts(body: &str) -> Result<Vec<bool>, String> {
    let (machine, claims) =
        Machine::from_smv(&format!("MODULE main\n{body}")).map_err(|error| error.message)?;
    let check = |Specification { claim, .. }: &_| {
        let claim = claim.as_ref().map_err(|lack| lack.feature.clone())?;
        Ok(holds(Ok(decide(&machine, claim)?)))
    };
    claims.iter().map(check).collect()
}

/// A formula over `s : 0..2`, with its own meaning on a lasso.
enum Formula {
    Is(usize),
    Unary(&'static str, Box<Self>),
    Binary(&'static str, Box<Self>, Box<Self>),
}

impl Formula {
    fn random(random: &mut Pcg64, depth: usize) -> Self {
        let choice = random.random_range(0..if depth == 0 { 1 } else { 14 });
        if choice == 0 {
            return Self::Is(random.random_range(0..3));
        }
        let mut operand = || Box::new(Self::random(random, depth - 1));
        match choice {
            1..=6 => Self::Unary(["!", "X", "F", "G", "F", "G"][choice - 1], operand()),
            _ => Self::Binary(
                ["&", "|", "->", "<->", "U", "V", "W"][choice - 7],
                operand(),
                operand(),
            ),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Is(value) => format!("(s = {value})"),
            Self::Unary(sign, a) => format!("({sign} {})", a.text()),
            Self::Binary(sign, a, b) => format!("({} {sign} {})", a.text(), b.text()),
        }
    }

    fn holds(&self, states: &[usize], loops_to: usize, at: usize) -> bool {
        let next = |at: &usize| {
            Some(if at + 1 < states.len() {
                at + 1
            } else {
                loops_to
            })
        };
        let mut ahead = std::iter::successors(Some(at), next).take(states.len() + 1);
        let on = |formula: &Self, at: usize| formula.holds(states, loops_to, at);
        match self {
            Self::Is(value) => states[at] == *value,
            Self::Unary("!", a) => !on(a, at),
            Self::Unary("X", a) => on(a, ahead.nth(1).unwrap()),
            Self::Unary("F", a) => ahead.any(|at| on(a, at)),
            Self::Unary(_, a) => ahead.all(|at| on(a, at)),
            Self::Binary("&", a, b) => on(a, at) && on(b, at),
            Self::Binary("|", a, b) => on(a, at) || on(b, at),
            Self::Binary("->", a, b) => !on(a, at) || on(b, at),
            Self::Binary("<->", a, b) => on(a, at) == on(b, at),
            Self::Binary("V", a, b) => ahead
                .find(|&at| on(a, at) || !on(b, at))
                .is_none_or(|at| on(b, at)),
            Self::Binary(sign, a, b) => ahead
                .find(|&at| on(b, at) || !on(a, at))
                .map_or(*sign == "W", |at| on(b, at)),
        }
    }
}

#[test]
fn verdicts_agree_with_listing_every_short_lasso() {
    let mut counts = [0; 3];
    for seed in 0..1200 {
        let random = &mut Pcg64::seed_from_u64(seed);
        let follows: [[bool; 3]; 3] =
            std::array::from_fn(|_| std::array::from_fn(|_| random.random_bool(0.75)));
        let fair = random.random_range(0..9);
        let mut smv =
            format!("MODULE main VAR s : 0..2; INIT s < 2 FAIRNESS s = {fair} | {fair} > 2");
        for (from, to) in (0..9)
            .map(|at| (at / 3, at % 3))
            .filter(|&(from, to)| !follows[from][to])
        {
            smv += &format!(" TRANS s = {from} -> next(s) != {to}");
        }
        let is_run = |states: &[usize], start: usize| {
            let steps = states
                .iter()
                .zip(states[1..].iter().chain([&states[start]]));
            states[0] < 2
                && (fair > 2 || states[start..].contains(&fair))
                && steps.into_iter().all(|(&a, &b)| follows[a][b])
        };
        let mut lassos = Vec::new();
        for length in 1..=5 {
            for code in 0..3usize.pow(length) {
                let states: Vec<usize> = (0..length).map(|at| code / 3usize.pow(at) % 3).collect();
                lassos.extend(
                    (0..states.len())
                        .filter(|&start| is_run(&states, start))
                        .map(|start| (states.clone(), start)),
                );
            }
        }
        let assumed: Vec<Formula> = (0..random.random_range(0..3))
            .map(|_| Formula::random(random, 3))
            .collect();
        let guarantee = Formula::random(random, 3);
        let allows = |kept: &[usize], states: &[usize], start| {
            kept.iter().all(|&at| assumed[at].holds(states, start, 0))
        };
        let all: Vec<usize> = (0..assumed.len()).collect();
        let texts: Vec<String> = assumed.iter().map(Formula::text).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        // The conjunction keeps a premise of the guarantee from being read as an assumption.
        let (mut machine, ltl) = (
            Machine::from_smv(&smv).unwrap().0,
            guarantee.text() + " & TRUE",
        );
        match check(&mut machine, &ltl, &texts) {
            Ok(Verdict::Proved(Proof { needed, .. })) => {
                counts[0] += 1;
                assert!(
                    lassos
                        .iter()
                        .all(|(states, start)| !allows(&needed, states, *start)
                            || guarantee.holds(states, *start, 0)),
                    "seed {seed}"
                );
                for left_out in &needed {
                    let fewer: Vec<&str> = needed
                        .iter()
                        .filter(|at| *at != left_out)
                        .map(|&at| texts[at])
                        .collect();
                    assert!(!holds(check(&mut machine, &ltl, &fewer)), "seed {seed}");
                }
            }
            Ok(Verdict::Refuted(Some(trace))) => {
                counts[1] += 1;
                let (states, start) = (trace.states.concat(), trace.loops_to.unwrap());
                assert!(
                    is_run(&states, start)
                        && allows(&all, &states, start)
                        && !guarantee.holds(&states, start, 0),
                    "seed {seed}"
                );
            }
            Ok(unknown) => panic!("seed {seed}: {unknown:?}"),
            Err(_) => {
                counts[2] += 1;
                assert!(
                    !lassos
                        .iter()
                        .any(|(states, start)| allows(&all, states, *start)),
                    "seed {seed}"
                );
            }
        }
    }
    assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
}

#[test]
fn assignments_sets_and_arithmetic_mean_what_smv_says() {
    let counter = "VAR n : -2..5; up : boolean; half : -1..2; mode : {idle, 3, busy};
        DEFINE is_top := n = top; top := 2 + 3;
        ASSIGN init(n) := {-2, 0}; half := n / 2; init(mode) := idle;
          next(n) := case is_top : -2..-1; up : n + 1; TRUE : n; esac;
          next(mode) := next(up) ? busy : {idle, 3};
        FAIRNESS up
        LTLSPEC G F is_top;  LTLSPEC F G n > 0  LTLSPEC G (is_top -> X n in {-2, -1})
        INVARSPEC n = -1 -> half = 0 & n mod 2 = -1   INVARSPEC n < 5
        LTLSPEC X G (up <-> mode = busy)  LTLSPEC G (up xor mode != busy)";
    assert_eq!(
        verdicts(counter).unwrap(),
        [true, false, true, true, false, true, false]
    );
    // An invariant is about finite runs too; LTL is not.
    let dead_end = "VAR a : boolean; INIT !a TRANS !a LTLSPEC G !a INVARSPEC !a";
    assert_eq!(verdicts(dead_end).unwrap(), [true, false]);
}

#[test]
fn what_is_unsupported_or_senseless_is_refused_by_name() {
    let nested = format!("LTLSPEC {}a", "!".repeat(1000));
    let level = |at| format!("VAR l : m{at}; r : m{at}; MODULE m{at} ");
    let doubling: String = (0..60).map(level).collect();
    for (body, cause) in [
        ("VAR m : process other(a);", "`process` is not supported"),
        ("VAR w : unsigned word[4];", "`word` is not supported"),
        ("COMPASSION (a, a)", "`COMPASSION` is not supported"),
        ("PSLSPEC always {a; a}", "PSL"),
        ("SPEC EBF 0..2 a", "bounded operator"),
        ("IVAR i : boolean; SPEC AG i", "an input"),
        ("IVAR i : boolean; INIT i", "an input"),
        ("FROZENVAR f : boolean; ASSIGN next(f) := a;", "frozen"),
        ("VAR m : other(a);", "unknown module `other`"),
        (
            "VAR m : cell; MODULE cell VAR c : cell;",
            "instantiates itself",
        ),
        ("ISA b MODULE b ISA c MODULE c ISA b", "instantiates itself"),
        (
            "VAR m : cell(m.p); SPEC m.p MODULE cell(p)",
            "in terms of itself",
        ),
        (
            "VAR m : cell; MODULE cell DEFINE d := a;",
            "unknown name `m.a`",
        ),
        (
            "VAR w : array 0..2 of boolean; INVARSPEC w[n]",
            "outside its array",
        ),
        (&doubling, "limit of 16384 instances"),
        ("LTLSPEC G (a -> Y a)", "past operator `Y`"),
        ("LTLSPEC a S a", "past operator `S`"),
        ("LTLSPEC G word1(a) = 1", "`word1`"),
        ("DEFINE p := q; q := p;", "in terms of itself"),
        ("ASSIGN init(a) := TRUE; a := FALSE;", "assigned twice"),
        ("INVARSPEC a = 1", "truth value"),
        ("INVARSPEC n-1 > 0", "write spaces"),
        ("DEFINE d := next(a); LTLSPEC d", "uses `next`"),
        (
            "ASSIGN next(n) := n + 1; LTLSPEC a",
            "line 3: `n` can be given a value outside",
        ),
        (
            "ASSIGN next(n) := case a : {0, 1}; esac; LTLSPEC a",
            "no branch",
        ),
        ("INVARSPEC 6 / n > 0", "divide by zero"),
        ("INIT a & !a INVARSPEC a", "no initial state"),
        ("FAIRNESS FALSE LTLSPEC a", "no infinite, fair run"),
        (
            "LTLSPEC (G F a & G n < 3 & F G !a) -> F n = 3",
            "`G F a` and `F G !a`",
        ),
        (&nested, "nested deeper"),
    ] {
        let error = verdicts(&format!("VAR a : boolean; n : 0..3;\n{body}")).unwrap_err();
        assert!(error.contains(cause), "{body}: {error}");
    }
}

#[test]
fn an_assignment_may_not_depend_on_itself() {
    let verdicts = |assignments: &str| {
        verdicts(&format!(
            "VAR go : boolean; a : boolean; b : boolean; DEFINE d := !a;\nASSIGN {assignments} INVARSPEC !go"
        ))
    };
    for circle in [
        "a := go ? !a : a;",
        "a := case go & a : FALSE; TRUE : {TRUE, FALSE}; esac;",
        "init(a) := b; b := go ? d : a;",
        "init(go) := FALSE; next(a) := next(d);",
        "next(a) := next(b); b := go ? d : a;",
    ] {
        let error = verdicts(circle).unwrap_err();
        assert!(error.contains("its own value"), "{circle}: {error}");
    }
    for chain in [
        "next(a) := b; b := d;",
        "init(a) := b; next(a) := !a; next(b) := next(d) & next(a);",
        "init(a) := b; next(b) := next(a);",
    ] {
        assert_eq!(verdicts(chain), Ok(vec![false]), "{chain}");
    }
}

#[test]
fn a_table_and_its_minimised_form_act_as_every_row_says() {
    for seed in 0..20 {
        let random = &mut Pcg64::seed_from_u64(seed);
        let (mut csv, mut rows) = ("\u{feff}mode; n ;G;Actions\r\n".to_owned(), Vec::new());
        for code in 0..24 {
            let (mode, n, flag) = (["a", "b c", "d"][code % 3], code / 3 % 4, code >= 12);
            let [go, stop] = [0.7, 0.3].map(|share| random.random_bool(share));
            csv += &format!(
                "{mode};{n}.0;{flag};{} {}\r\n",
                if go { "go" } else { "" },
                if stop { "stop" } else { "" }
            );
            rows.push(format!(
                "G (mode = \"{mode}\" & n = {n} & \"G\" = {flag} -> go = {go} & stop = {stop})"
            ));
        }
        let mut table = Machine::from_smv(&Table::from_csv(&csv).unwrap().to_smv().unwrap())
            .unwrap()
            .0;
        let dnf = table.minimised(&Budget::default()).unwrap();
        assert!(dnf.terms() < 16);
        let mut minimised = Machine::from_smv(&dnf.to_string()).unwrap().0;
        assert!(
            holds(check(&mut table, &rows.join(" & "), &[]))
                && holds(check(&mut minimised, &rows.join(" & "), &[]))
        );
    }
}

#[test]
fn a_missing_or_contradictory_row_is_named() {
    let csv = |rows: &str| {
        Table::from_csv(&format!("a,b,actions\nx,0,go\nx,1,\ny,0,go\n{rows}"))?.to_smv()
    };
    assert!(csv("").unwrap_err().contains("a = y, b = 1 is missing"));
    assert!(
        csv("y,1,go\nx,1,go")
            .unwrap_err()
            .contains("line 6 contradicts line 3")
    );
    assert!(csv("y,1,go\nx,0,go").is_ok());
    assert!(
        csv("Y,1,go\nx,0,go")
            .unwrap_err()
            .contains("is missing (2 of 6 are); only line")
    );
    let json = |row: &str| {
        let start = r#"{"Policy": [{"a": "x", "Actions": ["go"]}"#;
        Table::from_json(&format!(
            r#"{start}{row}], "Actions": ["stop", "go"], "States": {{"a": {{"y": 1, "x": 2}}}}}}"#
        ))?
        .to_smv()
    };
    assert!(json("").unwrap_err().contains("a = y is missing"));
    assert!(
        json(r#", {"a": "z", "Actions": []}"#)
            .unwrap_err()
            .starts_with("row 2: unknown value")
    );
    assert!(
        json(r#", {"a": "y", "Actions": ["fly"]}"#)
            .unwrap_err()
            .starts_with("row 2: unknown action")
    );
    let mut machine = Machine::from_smv(&json(r#", {"a": "y", "Actions": []}"#).unwrap())
        .unwrap()
        .0;
    assert!(holds(check(
        &mut machine,
        "G ((go <-> a = x) & !stop)",
        &[]
    )));
}

#[test]
fn a_tree_is_checked_to_the_last_float() {
    let tree = Tree::from_json(
        r#"{"format": 1, "features": ["x", "v"], "actions": ["left", "++"],
            "root": {"feature": 1, "threshold": -0.5, "le": {"action": 0}, "gt": {"action": 1}}}"#,
    )
    .unwrap();
    for (ltl, expected) in [
        ("G (v <= -0.5 <-> left)", true),
        ("G (v >= -0.5 -> \"++\")", false),
        ("G (-0.5 < v -> \"++\")", true),
        ("G (v = -0.5 -> left)", true),
        ("G (v < -0.49999998 -> left)", true),
        ("G (v < -0.49999996 -> left)", false),
        ("G (left -> X v > 0) -> G F !left", true),
        ("G (left -> X x > 0) -> G F !left", false),
    ] {
        let mut machine = Machine::from_tree(&tree, [&Text::alone(ltl)]).unwrap();
        assert_eq!(holds(check(&mut machine, ltl, &[])), expected, "{ltl}");
    }
}
