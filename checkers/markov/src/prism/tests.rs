use std::sync::Arc;

use super::*;
use soundwood_envs::{Action, Env, ResetOptions, Text};

fn compile(text: &str) -> Result<Program, String> {
    Program::compile("m.prism", text, &[]).map_err(|error| error.0)
}

fn env(text: &str) -> PrismEnv {
    let program = Arc::new(compile(text).unwrap());
    let rewards = (!program.rewards.is_empty()).then_some(0);
    let episodes = Episodes {
        rewards,
        minimize: false,
        terminate: None,
        max_steps: 10,
        reward_threshold: None,
    };
    let mut env = PrismWorld::new(program, episodes).env();
    env.reset(Some(0), &ResetOptions::new()).unwrap();
    env
}

#[test]
fn expressions_have_prisms_precedence_and_exact_values() {
    let program =
        compile("formula early = late + 1; formula late = x; module m x : [-9..9]; endmodule")
            .unwrap();
    for truth in [
        "mod(x, 3) = 2 & mod(-1, 5) = 4",
        "early = -6",
        "0.1 + 0.2 = 0.3 & x / 2 = -3.5",
        "floor(x / 2) = -4 & ceil(x / 2) = -3 & round(x / 2) = -3 & floor(7 / -2) = -4",
        "!x = 1 & (true | false & false)",
        "false => (false => false)",
        "pow(4/9, -1.5) = 27/8 & log(8, 4) = 1.5 & log(9, 1/27) = -2/3",
        "(x < 0 <=> true) = true",
        "(x > 0 ? 1 : x > -8 ? 2 : 3) = 2",
        "pow(2, 10) = 1024 & pow(0.5, -2) = 4 & 2 * 3 ^ 2 = 18 & 1 - 2 - 3 = -4",
        "log(8, 2) = 3 & floor(log(9, 2)) = 3 & ceil(log(9, 2)) = 4 & func(max, 1, x, 2.5) = 2.5",
        "pow(2, 0.5) > 1.4142135623730950488016887 & pow(2, 0.5) < 1.4142135623730950488016888",
        "log(-x, 10) > 0.84509804001425683071 & log(-x, 10) < 0.84509804001425683072",
        "floor(1000 * pow(-x, -1/3)) = 522 & ceil(log(3, 0.5)) = -1 & (log(3, 2) - 2) ^ 2 < 0.173",
        "x = -7 | 1 / 0 > 0",
        "!(\"init\" & x < 0)",
    ] {
        assert_eq!(
            program.value(&program.condition(&Text::alone(truth)).unwrap(), &[-7]),
            Ok(1),
            "{truth}"
        );
    }
}

#[test]
fn a_fault_in_the_text_is_reported_with_its_line() {
    let deep = format!(
        "\nformula f = {}1{};",
        "(".repeat(100_000),
        ")".repeat(100_000)
    );
    let doubling: String = (0..60)
        .map(|at| format!("formula f{} = f{at} + f{at};", at + 1))
        .collect();
    let squaring: String = (0..60)
        .map(|at| format!("formula f{} = f{at} * f{at};", at + 1))
        .collect();
    for (text, cause) in [
        ("// a comment\nctmc", "model type `ctmc`"),
        ("\nconst int N;", "`N` has no value"),
        (
            "\nglobal g : [0..2] init 3;",
            "g=3 is outside the range [0..2]",
        ),
        ("\r\nformula a = b; formula b = a;", "in terms of itself"),
        (
            "\nmodule n y : bool; [] true -> (x'=1); endmodule",
            "belongs to another module",
        ),
        (
            "\nmodule n y : [0..1]; [] true -> (y'=1/2); endmodule",
            "use `floor`",
        ),
        ("\nlabel \"l\" = x + 1;", "expected a truth value"),
        ("\nmodule n = m [y=z] endmodule", "twice"),
        (
            "formula f = x; formula g = y;\nmodule n = m [x=y, y=x, f=g] endmodule",
            "`f` cannot stand in a renaming",
        ),
        (&format!("\nformula f0 = 0.3; {squaring}"), "too large"),
        (&deep, "nests"),
        (&format!("\nformula f0 = x; {doubling}"), "written out"),
    ] {
        let error = compile(&format!("{text} module m x : [0..1]; endmodule")).unwrap_err();
        assert!(
            error.starts_with("m.prism: line 2: ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_fault_in_a_step_is_reported_with_its_line_and_state() {
    for (update, cause) in [
        ("(x'=x+2)", "x'=3 leaves the range [0..2]"),
        ("0.5 : (x'=0) + 0.4 : true", "sum to 0.9"),
        ("1.5 : (x'=0) + -0.5 : true", "negative"),
        ("(x'=floor(pow(x+1, 0.5) ^ 2))", "tie"),
        ("(x'=floor(pow(-x, 0.5)))", "not positive"),
        ("(x'=floor(1/(x-1)))", "division by zero"),
    ] {
        let error = env(&format!(
            "module m x : [0..2] init 1;\n[a] true -> {update}; endmodule"
        ))
        .step(Action(0))
        .unwrap_err()
        .0;
        assert!(
            error.starts_with("m.prism: line 2: ")
                && error.contains(cause)
                && error.ends_with("(x=1)"),
            "{error}"
        );
    }
}

#[test]
fn unsupported_properties_are_refused_by_name() {
    let program = compile("module m x : [0..1]; endmodule rewards true : 1; endrewards").unwrap();
    for (pctl, name) in [
        ("S=? [x=1]", "steady-state"),
        ("P=? [G F x=1]", "LTL"),
        ("P=? [F P>0.5 [X x=1]]", "nested"),
        ("P=? [x=0 W x=1]", "weak until"),
        ("P=? [F^{rew<=3} x=1]", "reward bound"),
        ("P=? [F x=1] / 2", "an expression over"),
        ("filter(avg, P=? [F x=1])", "filter"),
    ] {
        let error = program.query(&Text::alone(pctl)).unwrap_err().message;
        assert!(
            error.contains(name) && error.contains("not supported"),
            "{pctl}: {error}"
        );
    }
}

#[test]
fn a_disabled_action_gives_way_to_the_first_enabled_by_name() {
    let mut env = env(
        "module m x : [0..3]; [c] x=0 -> (x'=3); [b] x=0 -> (x'=2); [a] x=1 -> true; endmodule
        rewards [b] true : 5; x=0 : 1; endrewards",
    );
    let step = env.step(Action(0)).unwrap();
    assert_eq!(
        (env.observation(), step.reward, step.terminated),
        (&[2.0][..], 6.0, true)
    );
}

#[test]
fn synchronised_draws_follow_the_product_of_their_probabilities() {
    // The wide variables put the two modules in different words of the code, and the model is far too large to build.
    let mut env = env(
        "formula next = a + 1; module m a : [0..2000000000]; a2 : int;
        [go] true -> 0.2 : (a'=next) + 0.8 : true; endmodule module n = m [a=b, a2=b2] endmodule",
    );
    let steps = 20_000;
    (0..steps).for_each(|_| _ = env.step(Action(0)).unwrap());
    let &[a, 0.0, b, 0.0] = env.observation() else {
        panic!("{:?}", env.observation())
    };
    // Five standard deviations.
    assert!(
        a != b && [a, b].iter().all(|count| (count - 4000.0).abs() < 283.0),
        "{a} {b}"
    );
}
