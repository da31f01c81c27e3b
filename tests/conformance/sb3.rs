//! A DQN that Stable-Baselines3 saved, with the values that it computed.

use soundwood_agents::{ActionValues, ndarray};
use soundwood_envs::Builtin;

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
