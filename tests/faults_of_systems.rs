//! Systems whose figures, verdicts or sentences are easy to get wrong. Each answer follows from a closed form.

use serde_json::{Value, json};
use soundwood::{Experiment, Source};

use crate::support::{Lab, csv_rows};

/// A folder with `s.toml`, which has these lines under `[system]` and these under one `[[property]]`. `;` ends a line.
fn lab(system: &str, property: &str) -> Lab {
    let lab = Lab::empty();
    let text = format!("[system]\n{system}\n[[property]]\n{property}\n");
    lab.write("s.toml", text.replace("; ", "\n"));
    lab
}

fn verify(system: &str, property: &str) -> Value {
    lab(system, property).result("verify s.toml --timeout 2")["properties"][0].clone()
}

#[track_caller]
fn says(result: &Value, words: &str) {
    let sentence = result["sentence"].as_str().unwrap();
    assert!(sentence.contains(words), "{sentence}");
}

fn rate(result: &Value) -> f64 {
    result["statistics"]["sampled"]["rate"].as_f64().unwrap()
}

/// The first variable in the last row that `simulate` prints.
fn simulated(lab: &Lab, arguments: &str) -> f64 {
    let done = lab.run(&format!("simulate {arguments}"));
    let rows = csv_rows(&done.out);
    rows.last().expect(&done.err)[2].parse().unwrap()
}

const LINE: &str = "state = ['x']; period = 0.1; flow = { x = 1 }; reset = { x = [0, 0.1] }";
const ONE_ACTION: &str =
    r#"{"format": 1, "features": ["x"], "actions": ["a"], "root": {"action": 0}}"#;

#[test]
fn a_clock_beside_an_unused_name_like_it_is_refused_and_otherwise_explained() {
    let claim = "initial = { x = 1 }; always = 'abs(x) <= 2'; within = 3";
    let system = |constant: &str, flow: &str| {
        format!("state = ['x']; period = 0.1; constants = {{ {constant} }}; flow.x = '{flow}'")
    };
    for (name, flow) in [
        ("K", "-k * x"),
        ("k_spring", "-k * x"),
        ("T", "-x / (1 + t)"),
    ] {
        let cause = format!("`{name}` is never used");
        lab(&system(&format!("{name} = 9"), flow), claim)
            .refuses("verify s.toml", &[&cause, "s.toml:5"]);
    }
    says(
        &verify(&system("K = 1", "-K * k * x"), claim),
        "`k` is the period's index",
    );
    says(&verify(&system("", "-t * x"), claim), "`t` is the time");
    let own = verify(&system("k = 1", "-k * x"), claim);
    assert!(!own["sentence"].as_str().unwrap().contains("index"));
}

#[test]
fn a_range_that_holds_no_double_refutes_nothing_by_its_neighbours() {
    for table in ["disturbances", "constants"] {
        let system = format!(
            "state = ['x']; period = 1; {table}.w = [0.3, 0.300000000000000001]; flow.x = '1e17 * (0.25 - w + 0.05)'; reset.x = 0"
        );
        assert_ne!(
            verify(&system, "always = 'x <= 0.5'; within = 1")["verdict"],
            "refuted"
        );
        assert_eq!(
            verify(&system, "always = 'x >= 99 * t'; within = 1")["verdict"],
            "refuted"
        );
    }
}

#[test]
fn the_simulator_follows_the_ode_however_fast_it_is() {
    // At a rate of 110, one step and two agree with each other, and both diverge.
    for rate in [1.0, 25.0, 30.0, 110.0, 5000.0] {
        let system =
            format!("state = ['x']; period = 0.1; flow.x = '-{rate} * x'; reset.x = [0.5, 1]");
        let lab = lab(&system, "always = 'abs(x) <= 2'; within = 20");
        for time in ["stepped", "continuous"] {
            let x = simulated(&lab, &format!("s.toml --from x=1 --steps 1 --time {time}"));
            assert!((x - f64::exp(-0.1 * rate)).abs() < 2e-4, "{rate}: {x}");
        }
        assert_eq!(lab.result("eval s.toml")["failures"], 0);
    }
    // This one grows stiff only late, and then lags sin(t) by 1 / t.
    let late = lab(
        "state = ['x']; period = 0.5; flow.x = 't * (sin(t) - x)'; reset.x = 0",
        "always = 'abs(x) <= 2'; within = 100",
    );
    let x = simulated(&late, "s.toml --steps 100");
    assert!((x - (50f64.sin() - 50f64.cos() / 50.0)).abs() < 2e-3, "{x}");
}

#[test]
fn a_run_records_its_substeps_and_one_of_format_1_has_one() {
    let system = "state = ['x']; period = 0.1; flow.x = '-30 * x'; reset.x = [0.5, 1]";
    let lab = lab(
        system,
        "always = 'abs(x) <= 1.5'; within = 50; time = 'stepped'",
    );
    let result = &lab.result("verify s.toml --out run")["properties"][0];
    assert_eq!(result["verdict"], "proved");
    says(result, "A period is 8 Runge-Kutta steps");
    let saved = lab.text("run/experiment.toml");
    assert!(saved.contains("substeps = 8"), "{saved}");
    let faster = simulated(&lab, "run --set system.flow.x=-900*x --from x=1 --steps 1");
    assert!(faster.abs() < 1e-4, "{faster}");

    lab.write("old.toml", saved.replace("substeps = 8\n", ""));
    assert_eq!(simulated(&lab, "old.toml --from x=1 --steps 1"), 1.375);
    assert_eq!(
        lab.result("verify old.toml")["properties"][0]["verdict"],
        "refuted"
    );

    for gentle in ["1 - x", "if(x > 0.7, -0.05, 0)"] {
        lab.result(&format!(
            "verify s.toml --set 'system.flow.x={gentle}' --out '{gentle}'"
        ));
        assert!(
            lab.text(&format!("{gentle}/experiment.toml"))
                .contains("substeps = 1\n")
        );
    }
}

#[test]
fn a_stepped_proof_is_about_the_simulators_substeps() {
    let system =
        "state = ['x']; period = 1; substeps = 3; flow.x = 'sin(5 * t) - 2 * x'; reset.x = 1";
    let x = simulated(&lab(system, "always = 'true'"), "s.toml --steps 2");
    let claim = format!("at_end = 'abs(x - {x}) < 1e-12'; within = 2; time = ");
    assert_eq!(
        verify(system, &format!("{claim}'stepped'"))["verdict"],
        "proved"
    );
    assert_eq!(
        verify(system, &format!("{claim}'continuous'"))["verdict"],
        "refuted"
    );
}

#[test]
fn the_sampled_rate_of_a_stiff_system_is_the_odes() {
    // x falls to y / 1000 at once, so only the tenth of the starts above 1.8 fail.
    let result = verify(
        "state = ['x', 'y']; period = 0.1; flow = { x = '0.4 * y - 400 * x', y = 0 }",
        "initial = { x = [0, 2], y = [990, 1010] }; always = '-0.1 <= x <= 1.8'; within = 10",
    );
    assert!((rate(&result) - 0.1).abs() < 0.03, "{result}");
}

#[test]
fn boxes_count_by_their_volume() {
    let shares = |boxes: &str| {
        let claim = format!("initial = [{boxes}]; always = 'x <= 1'; within = 1");
        let result = verify("state = ['x']; next.x = 'x'", &claim);
        (
            result["statistics"]["proved_share"].as_f64().unwrap(),
            rate(&result),
            result,
        )
    };
    let (proved, fails, result) = shares("{ x = [0, 0.002] }, { x = [2, 1001.9] }");
    assert!(
        (1.9e-6..=2.1e-6).contains(&proved) && fails > 0.99,
        "{result}"
    );
    says(&result, "proved for 0.0002% of the starts");
    let (proved, fails, result) =
        shares("{ x = [0, 1] }, { x = [0, 1] }, { x = [0.5, 1] }, { x = [2, 3] }");
    assert!(proved <= 0.5 && (fails - 0.5).abs() < 0.05, "{result}");
    let (proved, _, result) = shares("{ x = [0, 0.5] }, { x = 2 }");
    assert!(proved < 1.0, "{result}");
}

#[test]
fn bounds_say_what_they_cover_and_a_condition_that_never_binds_is_named() {
    let late = verify(LINE, "always = 'x >= 2'; after = 30; within = 40");
    assert_eq!(
        late["bounds_cover"],
        json!({"from": 30, "to": 40, "until_goal": false})
    );
    let vacuous = verify(
        LINE,
        "eventually = 'x >= 1'; always = 'x < 0'; after = 15; within = 40",
    );
    assert_eq!(vacuous["bounds_cover"]["until_goal"], true);
    says(&vacuous, "`x < 0` never binds");
}

#[test]
fn a_sentence_says_what_is_held_and_that_always_binds_on_arrival() {
    let system = "state = ['x']; period = 1; actions = [{ name = 'a', u = '-3 * x', v = 0 }]; flow.x = 'u + v'";
    let lab = lab(
        system,
        "initial.x = [0.9, 1]; always = 'abs(x) <= 1.1'; within = 5",
    );
    lab.write("a.json", ONE_ACTION);
    let result = &lab.result("verify s.toml --policy a.json")["properties"][0];
    says(result, "holds the action constant");
    says(result, "for `u` is read at every instant, and is not held");
    let x = simulated(&lab, "s.toml --policy a.json --from x=1 --steps 1");
    assert!((x - f64::exp(-3.0)).abs() < 2e-4, "{x}");

    let until = verify(LINE, "always = 'x < 1'; eventually = 'x >= 1'; within = 20");
    assert_eq!(until["verdict"], "refuted");
    says(&until, "until then, that moment included");
}

#[test]
fn an_undefined_operation_is_named_with_its_equation() {
    for (equations, culprit) in [
        (
            "period = 0.1; flow = { x = 'sqrt(y + 2) / 9', y = '-0.2 - 2 * sqrt(y)' }",
            "`sqrt(y)` in the equation of `y` may",
        ),
        (
            "define.z = 'ln(y)'; next = { x = 'z / (2 + y)', y = 'y - 0.3' }",
            "`ln(y)` in the value of `z` may",
        ),
        (
            "period = 0.1; flow = { x = 'asin(2 - y)', y = -1 }",
            "`asin(2 - y)` in the equation of `x` may",
        ),
        ("next = { x = 'x', y = '1e30 * y^2' }", "`y` overflows"),
    ] {
        let system = format!("state = ['x', 'y']; reset = {{ x = 0, y = 1.5 }}; {equations}");
        says(
            &verify(&system, "always = 'x <= 100 or y > 0'; within = 30"),
            culprit,
        );
    }
}

#[test]
fn a_constant_expression_stands_for_any_number() {
    let system = "state = ['x', 'y']; period = '1 / rate'; constants = { a = 'b / 4', b = 'π', rate = 60, m = ['1/3', 'a'] }; \
        flow = { x = 'a', y = 1 }; reset = { x = ['-pi', 'pi'], y = 0 }; noise.x = '1/3'; disturbances.w = ['–a', 'a']";
    let verdict = |claim: &str| verify(system, &format!("{claim}; within = 60"))["verdict"].clone();
    assert_eq!(
        verdict("at_end = 'x < 1.25 * pi + 1e-9 and abs(y - 1) < 1e-9'"),
        "proved"
    );
    assert_eq!(verdict("at_end = 'x < 1.25 * pi - 1e-9'"), "refuted");
    assert_eq!(
        verdict("initial.x = ['-a', '2 * a']; at_end = 'x > -1e-9'"),
        "proved"
    );
    // Each is true by no margin, and false of the double or the decimal next to the number.
    assert_ne!(verdict("at_end = 'y == 1'"), "refuted");
    assert_ne!(
        verdict("initial.x = 'pi'; always = 'x >= 3.14159265358979323'"),
        "refuted"
    );
    assert_ne!(verdict("always = 'x >= -3.14159265358979312'"), "proved");
    let tenth = verify(
        &LINE.replace("0.1;", "'1/10';"),
        "at_end = 'x >= 1'; within = 10",
    );
    assert_eq!(
        (&tenth["verdict"], &tenth["method"]),
        (&json!("proved"), &json!("exact"))
    );

    let lab = lab(system, "always = 'true'");
    for (set, cause) in [
        ("period=1/0", "not a finite number"),
        ("period=sin(pi)", "above 0"),
        ("reset.x=2*m", "is not one number"),
        (r#"reset.x=["pi","3"]"#, r#"write `["3", "pi"]`"#),
        (r#"reset.x=["pi","4*atan(1)"]"#, "too close"),
    ] {
        lab.refuses(&format!("verify s.toml --set 'system.{set}'"), &[cause]);
    }
}

#[test]
fn the_inverse_hyperbolic_and_whole_functions_are_proved_about() {
    for (function, [low, high]) in [
        ("asin(x)", [0.5f64.asin(), 1f64.asin()]),
        ("acos(x)", [0.0, 0.5f64.acos()]),
        ("sinh(x)", [0.5f64.sinh(), 1f64.sinh()]),
        ("cosh(x)", [0.5f64.cosh(), 1f64.cosh()]),
        ("atan2(1, 3 - 4 * x)", [1f64.atan(), 1f64.atan2(-1.0)]),
        (
            "atan2(-x, -1)",
            [(-0.5f64).atan2(-1.0), (-1f64).atan2(-1.0)],
        ),
        ("floor(4.5 * x)", [2.0, 4.0]),
        ("mod(x + 0.2, 1)", [0.0, 1.0]),
    ] {
        let system = format!("state = ['x']; next.x = '{function}'; reset.x = [0.5, 1]");
        let verdict = |low: f64, high: f64| {
            verify(
                &system,
                &format!("at_end = '{low} <= x <= {high}'; within = 1"),
            )["verdict"]
                .clone()
        };
        assert_eq!(verdict(low - 0.01, high + 0.01), "proved", "{function}");
        assert_eq!(verdict(low + 0.01, high + 0.01), "refuted", "{function}");
        assert_eq!(verdict(low - 0.01, high - 0.01), "refuted", "{function}");
    }
}

#[test]
fn notation_from_a_paper_is_read_or_gets_the_right_hint() {
    let claim = "always = 'θ ≤ 2·π – 1'; within = 1";
    let system = |key: &str, flow: &str| {
        format!("state = ['θ']; reset.'θ' = 1; next = {{ {key} = '{flow}' }}")
    };
    assert_eq!(verify(&system("'θ'", "θ ÷ 2"), claim)["verdict"], "proved");
    for (key, flow, hint) in [
        ("θ", "θ", "needs quotes"),
        ("xθ", "θ", "needs quotes"),
        ("'θ'", "e^θ", "write `exp(x)`"),
        ("'θ'", "arcsin(θ)", "write `asin(x)`"),
        ("'θ'", "θ % 2", "write `mod(x, divisor)`"),
        ("'θ'", "sinc(θ)", "the functions are"),
    ] {
        lab(&system(key, flow), claim).refuses("verify s.toml", &[hint]);
    }
}

#[test]
fn sampled_runs_are_watched_between_the_simulators_steps() {
    let rate_of = |claim: &str| {
        let system = "state = ['x', 'y']; period = 1; flow = { x = 'y', y = -2 }; reset = { x = 0, y = [2.8, 3.2] }";
        let lab = lab(system, &format!("{claim}; within = 3"));
        let model = Experiment::read_model(Source::find(&lab.path("s.toml")).unwrap()).unwrap();
        let model = model.system().unwrap();
        let sampled = soundwood_verifier::sample(&model.system, None, &model.properties[0], 20_000);
        (
            sampled.rate,
            lab.result("eval s.toml")["failures"].as_u64().unwrap(),
        )
    };
    // Each run is an arc up to y² / 4, which is 2.25 for the middle start, and no step ends near its top.
    for met in [
        "x == 1.1",
        "abs(x - 1.1) <= 1e-7",
        "x^2 == 1.21 and y < 0",
        "(y - 0.5)^2 <= 1e-12",
    ] {
        assert_eq!(rate_of(&format!("eventually = '{met}'")), (0.0, 0), "{met}");
    }
    assert_eq!(
        rate_of("always = 'x <= 1'; eventually = 'x >= 1'"),
        (0.0, 0)
    );
    assert_eq!(rate_of("always = '-9 <= x <= 1 or 1 <= x <= 9'").0, 0.0);
    assert_eq!(rate_of("always = 'x < 1'; eventually = 'x >= 1'").0, 1.0);
    assert_eq!(rate_of("always = 'abs(x - 1.1) > 1e-6'").0, 1.0);
    for half in ["always = 'x <= 2.25'", "eventually = 'x >= 2.25'"] {
        assert!((rate_of(half).0 - 0.5).abs() < 0.05, "{half}");
    }
    let zero = verify(LINE, "eventually = 'x^3 == 0.3'; within = 9");
    assert!(
        zero["verdict"] == "proved" || rate(&zero) == 0.0 && zero["reason"] != "unconfirmed",
        "{zero}"
    );
}
