//! Mutated inputs for every reader that we wrote. None may panic, and what is accepted must be usable.
//!
//! `SOUNDWOOD_FUZZ=100000` tries that many for each reader, and `SOUNDWOOD_FUZZ_SEED` tries others.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::prelude::*;
use rand_pcg::Pcg64;
use soundwood::experiment::STARTER;
use soundwood::sweep::{Axis, Grid};
use soundwood::{Control, Experiment, Out, Source};
use soundwood_envs::{Decimal, SourceError, Text};
use soundwood_ltl::{Machine, Table};
use soundwood_markov::prism::{Program, PropertyFile};
use soundwood_planar::Plane;
use soundwood_trees::{Language, Tree};
use soundwood_verifier::{Budget, Options, verify};

use crate::support::{WALK, WALK_TREE};

const LAKE: &str = include_str!("../experiments/frozen-lake.prism");
const DRONE: &str = include_str!("../experiments/drone.smv");
const SPIRAL: &str = include_str!("../experiments/spiral.graph");

const COINS: &str = r#"mdp
const int N = 3; const double p = 1/3; const bool fair = !false;
global turns : [0..N];
formula done = a + b >= N ? true : func(max, a, b) = ceil(log(8, 2));
module one
  a : [0..N]; on : bool;
  [toss] !done & a < N -> p : (a'=min(a + 1, N)) + 1 - p : (on'=!on) & (a'=mod(a, 2));
  [] turns < pow(2, 1) => on <=> fair -> (turns'=floor(turns / 2));
endmodule
module two = one [a=b, on=up] endmodule
init a = 0 & b <= round(0.5) & turns = 0 endinit
label "goal" = done;
rewards "cost" [toss] true : 1.5e0; on : -a^2 + 9; endrewards"#;

const COUNTER: &str = r#"MODULE main /-- counts --/
VAR n : -1..3; mode : {idle, "on-air", 7}; ok : boolean;
DEFINE top := n = 3; _some := {0, 1} union 2..3;
ASSIGN init(n) := {0, 1}; next(n) := case top : -1; ok : (n + 1) mod 4; TRUE : _some; esac;
INIT mode = idle INVAR n * 2 / 3 < 9 TRANS next(ok) xor ok FAIRNESS ok
-- named
LTLSPEC G F ok & (ok U top) -> X (n in _some V mode != 7)
INVARSPEC NAME small := top ? ok <-> ok : n >= -1"#;

const RING: &str =
    "MODULE cell(left, owner) ISA bit DEFINE owner.any := on; ASSIGN next(on) := left.on;
SPEC NAME live := AG (on -> E [on U EX !on])
MODULE bit () VAR on : boolean;
MODULE main CONSTANTS spare; DEFINE N := 1; IVAR go : 0..N; FROZENVAR pick : 0..1;
VAR one : cell(all[N], self); all : array 0..N of bit;
TRANS next(all[0].on) = bool(go) FAIRNESS all[pick].on
CTLSPEC A [any U AF count(any, one.on) > 0] COMPUTE MIN [any, !any]";

/// Words at the edges of what readers expect, beside those that the samples have.
const ODD: &str = "0 -0 1 -1 0.5 .5 5. 1e308 -1e308 1e-308 5e-324 1e999999 1e-999999 1e+ 0x1F 1_0 2147483647 2147483648 \
    -2147483648 4294967296 9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616 65535 \
    0.00000000000000000000000000000000000000001 123456789012345678901234567890123456789 nan inf true null 1979-05-27 \
    \n \r \r\n \t \0 \u{a0} \u{feff} \u{301} \u{202e} é İ ß 😀 − ≤ “ ” ² \" ' \"\" '\x27' \\ \\u0000 # // -- /-- .. ( ) [ ] { } \
    [] {} , ; : = ? ! & | * / ^ - + < > .";

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Runs of letters and digits, and each other character by itself.
fn words(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

/// Gives `read` each sample, and then mutants of them. It says whether it accepted the text.
fn fuzz(samples: &[&str], read: impl Fn(&str) -> bool) {
    let rng = &mut Pcg64::seed_from_u64(setting("SOUNDWOOD_FUZZ_SEED", 0));
    let odd: Vec<&str> = ODD.split(' ').collect();
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let numbers: Vec<&str> = odd.iter().copied().filter(|word| is_number(word)).collect();
    let without_comments = |sample: &&str| {
        let is_comment = |line: &&str| ["# ", "// ", "-- A"].iter().any(|c| line.starts_with(c));
        let lines: Vec<&str> = sample.lines().filter(|line| !is_comment(line)).collect();
        lines.join("\n")
    };
    let samples: Vec<String> = samples.iter().map(without_comments).collect();
    for sample in &samples {
        assert!(read(sample), "the sample is refused: {sample}");
    }
    let samples: Vec<Vec<&str>> = samples.iter().map(|sample| words(sample)).collect();
    let (count, mut accepted) = (setting("SOUNDWOOD_FUZZ", 1000), 0);
    for _ in 0..count {
        let mut mutant = samples.choose(rng).unwrap().clone();
        for _ in 0..*[1, 1, 1, 2, 3, 8].choose(rng).unwrap() {
            let other = samples.choose(rng).unwrap();
            let (at, from) = (
                rng.random_range(0..=mutant.len()),
                rng.random_range(0..other.len()),
            );
            let length = *[1, 1, 2, 3, 5, 20, 200].choose(rng).unwrap();
            let (cut, part) = (
                at..mutant.len().min(at + length),
                &other[from..other.len().min(from + length)],
            );
            let mut next = |wanted: &dyn Fn(&str) -> bool, word| {
                if let Some(place) = mutant[at..].iter_mut().find(|word| wanted(word)) {
                    *place = word;
                }
            };
            let class = |word: &str| {
                (
                    is_number(word),
                    word.starts_with(char::is_alphabetic),
                    word.trim().is_empty(),
                )
            };
            match rng.random_range(0..9) {
                0 | 1 => next(&is_number, *numbers.choose(rng).unwrap()),
                2 | 3 => next(&|word| class(word) == class(part[0]), part[0]),
                4 => drop(mutant.drain(cut)),
                5 => drop(mutant.splice(cut, part.iter().copied())),
                6 => drop(mutant.splice(at..at, part.repeat(*[1, 1, 2, 400].choose(rng).unwrap()))),
                _ => mutant.insert(at, odd.choose(rng).unwrap()),
            }
        }
        let text = mutant.concat();
        let outcome = catch_unwind(AssertUnwindSafe(|| read(&text)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("on the input {text:?}")));
    }
    println!("{accepted} of {count} accepted");
    assert!(accepted > 0 && accepted < count, "the mutants test nothing");
}

/// Whether `text` was read. A fault must point into it.
fn placed<T>(text: &str, outcome: Result<T, SourceError>) -> bool {
    let fault = outcome.err();
    fault
        .inspect(|fault| assert!(text.get(fault.span.clone()).is_some(), "{fault:?}"))
        .is_none()
}

/// Whether an experiment is accepted. If so its resolved form means the same, and it is verified for a moment.
fn tried(source: Source) -> bool {
    let Ok(mut experiment) = Experiment::read(source) else {
        return false;
    };
    let resolved = experiment.given(None, None).to_toml();
    let again =
        Experiment::read(Source::text("again", &resolved)).unwrap_or_else(|e| panic!("{e}"));
    assert_eq!(again.to_toml(), resolved);
    if experiment.model.system().is_some() {
        let spec = experiment.model.spec();
        experiment.policy = Tree::from_json(WALK_TREE).unwrap().for_spec(spec).ok();
    }
    experiment.settings.verify.timeout = Some(0.002);
    _ = soundwood::verify(&experiment, Out::Nowhere, &Control::default());
    true
}

/// [`tried`], of a model's text and one property's keys.
fn tried_on(file: &str, model: &str, property: &[(&str, &str)]) -> bool {
    let mut source = Source::text("fuzz", &format!("env.file = '{file}'"));
    source.models.insert(file.to_owned(), model.to_owned());
    let set = |(key, value): &(&str, &str)| format!("property.{key}={value}");
    tried(source.with(property.iter().map(set)))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn walk() -> &'static str {
    WALK.split_once('\n').unwrap().1
}

#[test]
fn decimals() {
    fuzz(&["-1.25e-3", "+100", "0.000", "12.5E+30"], |text| {
        let Ok(decimal) = text.parse::<Decimal>() else {
            return false;
        };
        assert_eq!(Ok(decimal.nearest()), text.replace('−', "-").parse());
        assert_eq!(Ok(decimal.nearest()), decimal.to_string().parse());
        assert_eq!(decimal.to_string().parse(), Ok(decimal));
        true
    });
}

#[test]
fn expressions() {
    let samples = [
        "-x^2 + 3 * (u - 0.5) / 2 ** -1",
        "if(0 <= x < 1 and not k == 2 or false, sin(pi * t), clip(x, -1, 1))",
        "min(x, 1, exp(-abs(x))) + sqrt(ln(2)) * tan(atan(x)) + (x != 0.1)",
    ];
    fuzz(&samples, |text| {
        let set = format!("system.next.x={}", quoted(text));
        placed(text, soundwood_envs::expr::parse(&Text::alone(text)))
            && tried(Source::text("fuzz", walk()).with([&set, "property.0.within=2"]))
    });
}

#[test]
fn experiment_files() {
    let samples = [
        walk(),
        STARTER,
        include_str!("../experiments/thermostat.toml"),
        include_str!("../experiments/cart-pole.toml"),
        &include_str!("../experiments/network.toml").replace("policy =", "# policy ="),
        "[env]\nname = 'acrobot'\nconstants = { dt = 0.2, link_mass_1 = [1, 1.1] }\n[verify]\nmemory_mb = 9",
    ];
    fuzz(&samples, |text| tried(Source::text("fuzz", text)));
}

#[test]
fn assignments_and_grids() {
    let samples = [
        "seed=0..4,7",
        "train.net_arch=[32],[64, 64]",
        "distill.depth=1-3",
        "property.bounded.initial={ x = [0, 0.5] },{ x = 1 }",
        "system.actions.1.u='min(x, 1)',0.2",
    ];
    fuzz(&samples, |text| {
        let grid = text
            .parse::<Axis>()
            .ok()
            .and_then(|axis| Grid::new(vec![axis]).ok());
        grid.is_some_and(|grid| {
            assert!(!grid.name(0).contains('/'));
            let sets = grid
                .settings(0)
                .into_iter()
                .map(|(key, value)| format!("{key}={value}"));
            Experiment::read(Source::text("fuzz", walk()).with(sets)).is_ok()
        })
    });
}

#[test]
fn tree_files() {
    let samples = [
        include_str!("../experiments/paper/mountain-car.tree.json"),
        &include_str!("data/dtcontrol/mountain-car.json").replace("  ", ""),
    ];
    fuzz(&samples, |text| {
        let Ok(tree) = Tree::from_json(text) else {
            return false;
        };
        assert_eq!(Tree::from_json(&tree.to_json()).as_ref(), Ok(&tree));
        for language in [
            Language::C,
            Language::Rust,
            Language::Python,
            Language::Dot,
            Language::Latex,
        ] {
            assert!(!tree.export(language).contains('\0'));
        }
        Machine::from_tree(&tree, []).is_ok()
    });
}

#[test]
fn oblique_trees_laws_and_networks() {
    let experiment = include_str!("../experiments/network.toml").replace("policy =", "# policy =");
    let experiment = Experiment::read(Source::text("fuzz", &experiment)).unwrap();
    let network = Tree::from_onnx(include_bytes!("../experiments/network.onnx")).unwrap();
    let samples = [
        r#"{"format": 2, "features": ["theta", "omega"], "controls": ["torque"], "root": {"weights": [1, -0.25], "threshold": 0.1,
            "le": {"gain": [[-20, -4.5]], "offset": [0]}, "gt": {"feature": 1, "threshold": 0, "le": {"offset": [-1]}, "gt": {"offset": [-5]}}}}"#,
        r#"{"format": 2, "features": ["a", "b"], "actions": ["on", "off"],
            "root": {"weights": [0.5, 1], "threshold": 0, "le": {"action": 0}, "gt": {"action": 1}}}"#,
        &network.to_json().replace("  ", ""),
    ];
    fuzz(&samples, |text| {
        let Ok(tree) = Tree::from_json(text) else {
            return false;
        };
        assert_eq!(Tree::from_json(&tree.to_json()).as_ref(), Ok(&tree));
        if tree.network().is_none() {
            assert!(!tree.simplified().export(Language::C).contains('\0'));
        }
        if let Ok((tree, _)) = experiment.fit(&tree) {
            let model = experiment.model.system().unwrap();
            let options = Options {
                budget: Budget::of_work(2_000),
                ..Options::default()
            };
            verify(&model.system, Some(&tree), &model.properties[0], &options);
        }
        true
    });
}

#[test]
fn prism_models() {
    fuzz(&[LAKE, COINS], |text| {
        Program::compile("fuzz", text, &[]).is_ok()
            && tried_on("m.prism", text, &[("pctl", r#"'Pmax=? [F "goal"]'"#)])
    });
}

#[test]
fn prism_queries() {
    let samples = [
        r#"Pmax=? [F<=10 "goal"]"#,
        r#"P>=0.5 [a < 2 U<3 b = 1 & !"init"]"#,
        r#"R{"cost"}min=? [C<=N + 1]"#,
        r#"Tmax<1e3 [F done | "deadlock"];"#,
        "Pmin=? [G mod(a, 2) != b / 3]",
        "filter(forall, on => Pmax>0 [(a < 2 U[1,3] pow(b + 1, 0.5) > log(3, 2))], !up)",
        "Tmin=? [C {a = 0}{max}]",
        "Tmax=? [I=2]",
    ];
    let program = Program::compile("fuzz", COINS, &[]).unwrap();
    fuzz(&samples, |text| {
        placed(text, program.query(&Text::alone(text)))
            && tried_on("m.prism", COINS, &[("pctl", &quoted(text))])
    });
}

#[test]
fn prism_property_files() {
    let sample = r#"const int k = 2; const double q; formula f = a + k; label "far" = f > 2; // note
"one": Pmax=? [ F>=k "far" ];
filter(exists, P<0.5 [ X on ], "init")
"two": S=? [ "one" > q ]"#;
    fuzz(&[sample], |text| {
        let program = &mut Program::compile("fuzz", COINS, &[]).unwrap();
        let experiment = format!(
            "[env]\nfile = 'm.pm'\ntext = {}\nproperties = 'p'\nproperties_text = {}",
            quoted(COINS),
            quoted(text)
        );
        placed(
            text,
            PropertyFile::read(text).and_then(|file| file.compile(program)),
        ) && tried(Source::text("fuzz", &experiment))
    });
}

#[test]
fn smv_models() {
    fuzz(
        &[COUNTER, RING, &format!("{DRONE}LTLSPEC G F land")],
        |text| placed(text, Machine::from_smv(text)) && tried_on("m.smv", text, &[]),
    );
}

#[test]
fn ltl_formulas() {
    let samples = [
        "G F ok & G (top -> X n = -1) -> F G (mode = \"on-air\" | !ok)",
        "(n + 1) * 2 mod 3 > 0 U n in {1, 2} W ok R top xnor TRUE",
        "X (case ok : n; TRUE : 0; esac) <= 2 / 1",
    ];
    fuzz(&samples, |text| {
        tried_on("m.smv", COUNTER, &[("ltl", &quoted(text))])
    });
}

#[test]
fn tables() {
    let samples = [
        "button,level,actions\nup,0,\nup,1,off\ndown,0,on beep\ndown,1,\n",
        "sep=;\n\"actions\";ok;\n\"go; stop\";true;\n;FALSE;\n",
        r#"{"States": {"a": {"x": 1, "0": 2}}, "Actions": ["go"],
            "Policy": [{"a": "x", "Actions": ["go"]}, {"a": 0, "Actions": []}]}"#,
    ];
    fuzz(&samples, |text| {
        let table = Table::from_csv(text).or_else(|_| Table::from_json(text));
        let smv = table.and_then(|table| table.to_smv());
        smv.map(|smv| Machine::from_smv(&smv).unwrap_or_else(|e| panic!("{e} in\n{smv}")))
            .is_ok()
    });
}

#[test]
fn graph_files() {
    let property = [
        ("from", "{ edge = ['o', 'e'], at = 0.2 }"),
        ("to", "{ edge = ['o', 'n'], at = [0.6, 0.7] }"),
    ];
    fuzz(
        &[SPIRAL, &format!("{SPIRAL}P far 2 2\nR free * * e far n")],
        |text| placed(text, Plane::read(text)) && tried_on("m.graph", text, &property),
    );
}
