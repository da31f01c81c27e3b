//! `simulate` and `eval`, against closed forms.

use crate::support::{Lab, csv_rows};

fn column(csv: &str, at: usize) -> Vec<f64> {
    csv_rows(csv)
        .iter()
        .filter_map(|row| row[at].parse().ok())
        .collect()
}

#[test]
fn a_trajectory_follows_the_tree_and_earns_the_reward_of_the_next_state() {
    let csv = Lab::new()
        .run("simulate walk.toml --from x=0.15 --steps 3")
        .out;
    assert!(csv.starts_with("period,time,x,action,reward\n"));
    let actions: Vec<_> = csv_rows(&csv)
        .into_iter()
        .map(|row| row[3].clone())
        .collect();
    assert_eq!(actions, ["down", "down", "up", ""]);
    assert_eq!(
        column(&csv, 2),
        [0.15, 0.15 - 0.1, 0.15 - 0.1 - 0.1, 0.15 - 0.1 - 0.1 + 0.1]
    );
    assert_eq!(column(&csv, 4)[0], -(0.15 - 0.1));
}

#[test]
fn an_ode_with_time_and_an_unknown_constant_follows_its_solution() {
    let lab = Lab::new();
    lab.write(
        "ode.toml",
        "[system]\nstate = ['x', 'z']\nperiod = 0.25\nconstants = { a = [1, 2] }\n\
         flow = { x = '-a * x', z = 'cos(t)' }\nreset = { x = 1, z = 0 }",
    );
    for (time, tolerance, rows) in [("stepped", 1e-3, 9), ("continuous", 1e-8, 129)] {
        let csv = lab
            .run(&format!(
                "simulate ode.toml --from a=1.5 --steps 8 --time {time}"
            ))
            .out;
        let [t, x, z] = [1, 2, 3].map(|at| column(&csv, at));
        assert_eq!((t.len(), t[rows - 1]), (rows, 2.0));
        for (i, t) in t.into_iter().enumerate() {
            assert!(
                (x[i] - (-1.5 * t).exp()).abs() < tolerance && (z[i] - t.sin()).abs() < tolerance
            );
        }
    }
    lab.refuses("simulate ode.toml --from xx=1", &["did you mean `x`"]);
    lab.refuses("simulate ode.toml --from x=nan", &["not a finite number"]);
}

#[test]
fn eval_counts_the_episodes_that_break_a_property() {
    let lab = Lab::new();
    let share = |sets: &str| {
        let result = lab.result(&format!("eval walk.toml --episodes 20000 {sets}"));
        result["failures"].as_f64().unwrap() / 20000.0
    };
    assert_eq!(share(""), 0.0);
    // Each share is that of a range of uniform draws.
    let always = |condition: &str| format!("--set 'property.0.always={condition}'");
    for (sets, expected) in [
        (always("x <= 0.5"), 0.25),
        (always("x <= 0.5") + " --set property.0.after=2", 0.15),
        (
            always("x <= 0.5") + " --set property.0.initial.x=[0,1]",
            0.5,
        ),
        (
            "--set 'property.0.eventually=abs(x) < 0.1' --set property.0.within=3".into(),
            0.6,
        ),
        (
            always("x <= a") + " --set system.constants.a=[0,2] --set system.reset.x=0.5",
            0.25,
        ),
        // From 0.5, the tree goes the wrong way where the error is below -0.5.
        (
            always("x < 0.55")
                + " --set system.noise.x=1 --set system.reset.x=0.5 --set property.0.within=1",
            0.25,
        ),
        (
            always("x < 0.7")
                + " --set system.next.x=w --set system.disturbances.w=[0,1] --set system.reset.x=0 --set property.0.within=2",
            0.51,
        ),
    ] {
        assert!((share(&sets) - expected).abs() < 0.015, "{sets}");
    }
}
