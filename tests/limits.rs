//! The limits of docs/limits.md: large inputs below them are read, and short texts that stand for more are refused.

use soundwood::{Experiment, Source};
use soundwood_ltl::{Machine, Table};
use soundwood_markov::prism::Program;

use crate::support::{Lab, list};

fn repeated(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[track_caller]
fn refused<T, E: ToString>(outcome: Result<T, E>, cause: &str) {
    let message = outcome.err().expect("it is refused").to_string();
    assert!(message.contains(cause), "{message}");
}

/// A map in `count` variables, with `more` keys and tables after it.
fn system(count: usize, more: &str) -> Result<Experiment, soundwood::Error> {
    let names = repeated(count, |at| format!("'x{at}',"));
    let zeros = repeated(count, |at| format!("x{at}=0,"));
    let text = format!("[system]\nstate=[{names}]\nnext={{{zeros}}}\nreset={{{zeros}}}\n{more}");
    Experiment::read(Source::text("large", &text))
}

/// The subtree for `leaves` of a tree that goes up below 0, and down above.
fn balanced(leaves: std::ops::Range<i32>) -> String {
    let middle = leaves.start.midpoint(leaves.end);
    match leaves.len() {
        1 => format!(r#"{{"action": {}}}"#, i32::from(leaves.start < 0)),
        _ => format!(
            r#"{{"feature": 0, "threshold": {middle}e-5, "le": {}, "gt": {}}}"#,
            balanced(leaves.start..middle),
            balanced(middle..leaves.end)
        ),
    }
}

#[test]
fn ten_times_the_usual_size_is_accepted() {
    let lab = Lab::new();
    let chain = repeated(900, |at| {
        format!(
            r#"{{"feature": 0, "threshold": -{}, "le": {{"action": 1}}, "gt": "#,
            1000 - at
        )
    });
    let (root, ends) = (balanced(-25_000..25_000), "}".repeat(901));
    let names = r#""format": 1, "features": ["x"], "actions": ["down", "up"]"#;
    lab.write(
        "large.json",
        format!(r#"{{{names}, "root": {chain}{root}{ends}"#),
    );
    let boxes = repeated(1000, |at| format!("{{x=[{at}e-3,{}e-3]}},", at + 1));
    let result = lab.result(&format!(
        "verify walk.toml --policy large.json --set property.0.within=100000 --set property.0.initial=[{boxes}]"
    ));
    assert_eq!(result["properties"][0]["verdict"], "proved");

    let wide = lab.result("train tank.toml --set train.steps=10 --set train.net_arch=[1024,1024]");
    assert_eq!(wide["train"]["steps"], 10);
    let sweep = lab.result("sweep walk.toml --seeds 1..1000 --shard 1/1000 --out grid");
    assert_eq!(list(&sweep["missing"]).len(), 999);
}

#[test]
fn an_experiment_past_a_limit_is_refused() {
    refused(system(10_001, ""), "10000 state variables");
    let boxes = format!(
        "[[property]]\nalways='true'\ninitial=[{}]",
        "{},".repeat(2001)
    );
    refused(system(1000, &boxes), "boxes of starts");
    let sum = format!("reward='x0{}'", "+x0".repeat(600_000));
    refused(system(1, &sum), "1000000 operations");
    refused(system(1, &"\n".repeat(4_000_000)), "words, signs and gaps");
    let (one, other) = ("a".repeat(1 << 20), "b".repeat(1 << 20));
    let long = format!("constants={{{one}=1}}\nreward='{other}'");
    refused(system(1, &long), "unknown name");

    let lab = Lab::new();
    let key = ".a".repeat(50_000);
    lab.refuses(
        &format!("verify walk.toml --set train{key}=1"),
        &["80 parts"],
    );
    let seeds = ["0..99999"; 5000].join(",");
    lab.refuses(
        &format!("sweep walk.toml --seeds {seeds}"),
        &["100000 cells"],
    );
    let sparse = std::fs::File::create(lab.path("huge.toml")).unwrap();
    sparse.set_len((1 << 30) + 1).unwrap();
    lab.refuses("verify huge.toml", &["1 GiB"]);
}

#[test]
fn a_short_prism_model_cannot_stand_for_a_huge_one() {
    let model = |above: &str, inside: &str| {
        Program::compile(
            "m",
            &format!("mdp {above} module m x:[0..1]; {inside} endmodule"),
            &[],
        )
    };
    let doubling = repeated(20, |at| format!("formula f{}=f{at}+f{at};", at + 1));
    let uses = "[] f20=0 -> true;".repeat(1000);
    refused(
        model(&format!("formula f0=x; {doubling}"), &uses),
        "formulas written out",
    );
    let copies = repeated(2000, |at| format!("module m{at}=m[x=x{at}] endmodule "));
    let long = format!("[] true{} -> true;", "&true".repeat(5000));
    refused(model(&copies, &long), "copied modules");
    refused(model(&copies, "y:bool;"), "must rename each variable");
    refused(
        model("const int c=floor(log(1e300, 1+pow(0.3, 1000)));", ""),
        "too large",
    );

    let table = repeated(900, |at| format!("x={at} ? {at} : "));
    assert!(model(&format!("formula f={table} 0;"), "").is_ok());

    let lab = Lab::new();
    let copies = repeated(60, |at| format!("module m{at}=m[x=x{at}] endmodule "));
    let choices = "[a] x=0 -> (x'=1); [a] x=0 -> true;";
    lab.write(
        "m.prism",
        format!("mdp {copies} module m x:[0..1]; {choices} endmodule"),
    );
    lab.write(
        "m.toml",
        "env.file='m.prism'\nproperty.pctl='Pmax=? [F x=1]'",
    );
    lab.refuses("verify m.toml", &["successors or choices"]);
}

#[test]
fn a_short_finite_policy_cannot_stand_for_a_huge_one() {
    let smv = |text: String| Machine::from_smv(&format!("MODULE main {text}"));
    let wide = repeated(4000, |at| format!("VAR v{at} : 0..65535; "));
    refused(smv(wide), "values in all");
    let doubling = repeated(99, |at| format!("d{} := d{at} union d{at};", at + 1));
    refused(
        smv(format!("DEFINE d0 := {{1, 2}}; {doubling}")),
        "the sets, written out",
    );

    let rows = repeated(5000, |at| format!("{at},go{at}\n"));
    refused(
        Table::from_csv(&format!("a,actions\n{rows}")),
        "4096 actions",
    );
    let columns = repeated(5000, |at| format!("c{at},"));
    refused(
        Table::from_csv(&format!("{columns}actions\n")),
        "4096 variables",
    );
}
