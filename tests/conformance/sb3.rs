//! Models that Stable-Baselines3 saved, with the values and actions that it computed.

use soundwood_agents::{ActionValues, Teacher, ndarray};
use soundwood_envs::{Builtin, Policy};

use super::{quoted, read, shared};
use crate::support::{Lab, list};

#[test]
#[ignore = "needs ../shared"]
fn its_action_values_are_reproduced_and_distilled() {
    let (model, expected) = ("sb3/CartPole-v1.zip", read("sb3/CartPole-v1.json"));
    let numbers = |key: &str| -> Vec<f32> {
        let all = list(&expected[key]).iter().flat_map(list);
        all.map(|number| number.as_f64().unwrap() as f32).collect()
    };
    let spec = Builtin::CartPole.system().spec;
    let teacher = soundwood::files::read_teacher(&shared(model), &spec).unwrap();
    let observations = ndarray::Array2::from_shape_vec((50, 4), numbers("observations")).unwrap();
    let mut values = [0.0; 100];
    (teacher.action_values(observations.view(), &mut values)).unwrap();
    for (found, expected) in values.iter().zip(numbers("q_values")) {
        assert!((found - expected).abs() <= 1e-5 * expected.abs().max(1.0));
    }

    let (lab, model) = (Lab::new(), quoted(model));
    let result = lab.result(&format!("distill CartPole-v1 --teacher {model}"));
    assert!(result["distill"]["teacher_return"].as_f64().unwrap() >= 475.0);
    let line = format!("distill Acrobot-v1 --teacher {model}");
    lab.refuses(&line, &["another environment"]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_zoos_actors_set_the_controls_that_they_did_and_so_do_their_chains() {
    for (algorithm, id) in [
        ("ppo", "Pendulum-v1"),
        ("sac", "Pendulum-v1"),
        ("tiny-td3", "Pendulum-v1"),
        ("tiny-ppo-squash", "Pendulum-v1"),
        ("ppo", "MountainCarContinuous-v0"),
        ("sac", "MountainCarContinuous-v0"),
    ] {
        let builtin = Builtin::ALL
            .into_iter()
            .find(|builtin| builtin.gymnasium_id() == Some(id));
        let spec = builtin.unwrap().system().spec;
        let file = |name: &str| format!("zoo/{algorithm}-{id}/{name}");
        let (model, expected) = (shared(&file("model.zip")), read(&file("expected.json")));
        let statistics = Some(shared(&file("vecnormalize.pkl"))).filter(|path| path.exists());
        let teacher = soundwood::files::read_sb3(&model, statistics.as_deref(), &spec).unwrap();
        let saved = Teacher::from_safetensors(&teacher.to_safetensors()).unwrap();
        let (saved, chain) = (saved.for_spec(&spec).unwrap(), teacher.network().unwrap());
        for (row, controls) in list(&expected["observations"])
            .iter()
            .zip(list(&expected["actions"]))
        {
            let row = Vec::from_iter(list(row).iter().map(|x| x.as_f64().unwrap()));
            let mut set = [0.0];
            saved.control_all(
                &spec.controls,
                &Vec::from_iter(row.iter().map(|&x| x as f32)),
                &mut set,
            );
            for found in [f64::from(set[0]), chain.evaluate(row)[0]] {
                assert!(
                    (found - controls[0].as_f64().unwrap()).abs() < 2e-5,
                    "{algorithm} on {id}: {found}, not {controls}"
                );
            }
        }
        if statistics.is_some() {
            let line = format!("distill {id} --teacher {}", quoted(&file("model.zip")));
            Lab::new().refuses(&line, &["--normalize"]);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_zoos_policies_act_as_they_did_and_keep_their_statistics() {
    for builtin in [Builtin::CartPole, Builtin::Acrobot, Builtin::MountainCar] {
        let (id, spec) = (builtin.gymnasium_id().unwrap(), builtin.system().spec);
        for algorithm in ["ppo", "a2c"] {
            let file = |name: &str| format!("zoo/{algorithm}-{id}/{name}");
            let (model, expected) = (shared(&file("model.zip")), read(&file("expected.json")));
            let statistics = Some(shared(&file("vecnormalize.pkl"))).filter(|path| path.exists());
            let teacher = soundwood::files::read_sb3(&model, statistics.as_deref(), &spec).unwrap();
            let saved = Teacher::from_safetensors(&teacher.to_safetensors()).unwrap();
            for (row, action) in list(&expected["observations"])
                .iter()
                .zip(list(&expected["actions"]))
            {
                let row: Vec<f32> = list(row)
                    .iter()
                    .map(|x| x.as_f64().unwrap() as f32)
                    .collect();
                assert_eq!(
                    saved.for_spec(&spec).unwrap().act(&row).0,
                    *action,
                    "{algorithm} on {id}"
                );
            }
            if statistics.is_some() {
                let line = format!("eval {id} --policy {}", quoted(&file("model.zip")));
                Lab::new().refuses(&line, &["--normalize"]);
            }
        }
    }
    let (lab, model) = (Lab::new(), quoted("zoo/ppo-CartPole-v1/model.zip"));
    let run = lab.result(&format!("run cart-pole --teacher {model}"));
    assert!(
        list(&run["properties"])
            .iter()
            .all(|result| result["verdict"] == "proved")
    );
    let statistics = quoted("zoo/ppo-MountainCar-v0/vecnormalize.pkl");
    lab.refuses(
        &format!("run cart-pole --teacher {model} --normalize {statistics}"),
        &["2 features"],
    );
    lab.refuses(
        &format!("run cart-pole --normalize {statistics}"),
        &["none is given"],
    );
    lab.refuses(
        &format!(
            "run cart-pole --teacher {}",
            quoted("zoo/sac-Pendulum-v1/model.zip")
        ),
        &["Box"],
    );
}
