//! The built-ins against traces recorded from Gymnasium.

use std::path::Path;

use serde_json::{Value, from_value};
use soundwood_envs::{Action, Builtin, Env, Random, ResetOptions, System, SystemEnv, VectorEnv};

use crate::support::{list, root};

fn numbers(value: &Value) -> Vec<f64> {
    let number = |x: &Value| {
        x.as_f64()
            .unwrap_or_else(|| x.as_str().unwrap().parse().unwrap())
    };
    list(value).iter().map(number).collect()
}

fn action(value: &Value) -> Action {
    Action(value.as_u64().unwrap() as u32)
}

/// NumPy's `float32` sine and cosine may be one unit in the last place off.
#[track_caller]
fn assert_observes(found: &[f32], expected: &Value) {
    assert_eq!(found.len(), list(expected).len());
    for (&found, expected) in found.iter().zip(numbers(expected)) {
        let expected = expected as f32;
        assert!(
            (expected.next_down()..=expected.next_up()).contains(&found),
            "{found} != {expected}"
        );
    }
}

fn set_state(env: &mut SystemEnv, state: &Value) {
    env.edit(|simulator| simulator.state_mut().copy_from_slice(&numbers(state)));
}

/// Steps once from each recorded state, since a last-bit difference in `sin` would otherwise grow.
fn episodes(system: &System, trace: &Value) {
    let mut env = SystemEnv::new(system);
    for episode in list(&trace["episodes"]) {
        let options = from_value(episode["reset_options"].clone()).unwrap_or_default();
        env.reset(episode["seed"].as_u64(), &options).unwrap();
        assert_eq!(env.simulator().state(), numbers(&episode["reset_state"]));
        assert_observes(env.observation(), &episode["reset_observation"]);
        if let Some(state) = episode.get("state_set_by_hand") {
            set_state(&mut env, state);
        }
        for expected in list(&episode["steps"]) {
            let step = env.step(action(&expected["action"])).unwrap();
            assert_eq!(step.reward, expected["reward"]);
            assert_eq!(step.terminated, expected["terminated"]);
            assert_eq!(step.truncated, expected["truncated"]);
            assert_observes(env.observation(), &expected["observation"]);
            for (found, expected) in env
                .simulator()
                .state()
                .iter()
                .zip(numbers(&expected["state"]))
            {
                assert!((found - expected).abs() < 1e-11, "{found} != {expected}");
            }
            set_state(&mut env, &expected["state"]);
        }
    }
}

fn resets(system: &System, trace: &Value) {
    let mut env = SystemEnv::new(system);
    for reset in list(&trace["resets"]) {
        let mut seed = reset["seed"].as_u64();
        for (state, seen) in list(&reset["states"])
            .iter()
            .zip(list(&reset["observations"]))
        {
            env.reset(seed.take(), &ResetOptions::new()).unwrap();
            assert_eq!(env.simulator().state(), numbers(state));
            assert_observes(env.observation(), seen);
        }
    }
}

fn vector(mut system: System, trace: &Value) {
    let assert_all = |envs: &VectorEnv, expected: &Value| {
        let flat = list(expected).iter().flat_map(list).cloned().collect();
        assert_observes(envs.observations(), &flat);
    };
    system.spec.max_steps = trace["max_episode_steps"].as_u64().unwrap();
    let mut envs = VectorEnv::new(&system, trace["num_envs"].as_u64().unwrap() as usize).unwrap();
    envs.reset(trace["seed"].as_u64(), &ResetOptions::new())
        .unwrap();
    assert_all(&envs, &trace["reset_observations"]);
    for expected in list(&trace["steps"]) {
        let actions: Vec<_> = list(&expected["actions"]).iter().map(action).collect();
        for (i, step) in envs.step(&actions).unwrap().iter().enumerate() {
            assert_eq!(step.reward, expected["rewards"][i]);
            assert_eq!(step.terminated, expected["terminated"][i]);
            assert_eq!(step.truncated, expected["truncated"][i]);
        }
        assert_all(&envs, &expected["observations"]);
    }
}

fn spaces(system: &System, trace: &Value) {
    let spec = &system.spec;
    for (found, end) in [(&spec.low, "low"), (&spec.high, "high")] {
        let expected = numbers(&trace["observation_space"][end]);
        assert_eq!(
            *found,
            expected.iter().map(|&x| x as f32).collect::<Vec<_>>()
        );
    }
    assert_eq!(spec.actions.len(), trace["action_space"]["n"]);
    assert_eq!(spec.max_steps, trace["max_episode_steps"]);
    assert_eq!(spec.reward_threshold, trace["reward_threshold"].as_f64());
    let samples = &trace["action_space_samples"];
    let mut random = Random::new(samples["seed"].as_u64().unwrap());
    for expected in list(&samples["actions"]) {
        assert_eq!(random.action(spec), action(expected));
    }
}

fn with_actions() -> impl Iterator<Item = Builtin> {
    (Builtin::ALL.into_iter()).filter(|builtin| builtin.system().spec.controls.is_empty())
}

/// Whole episodes under recorded controls, with no state set by hand.
#[test]
fn episodes_of_continuous_control_are_gymnasiums() {
    let text = std::fs::read_to_string(root().join("tests/data/gymnasium/controls.json")).unwrap();
    for episode in list(&serde_json::from_str(&text).unwrap()) {
        let builtin = Builtin::ALL
            .into_iter()
            .find(|builtin| builtin.gymnasium_id() == episode["id"].as_str());
        let mut env = SystemEnv::new(&builtin.unwrap().system());
        env.reset(episode["seed"].as_u64(), &ResetOptions::new())
            .unwrap();
        let mut total = 0.0;
        for control in numbers(&episode["controls"]) {
            total += env.drive(&[control as f32]).unwrap().reward;
        }
        assert!((total - episode["return"].as_f64().unwrap()).abs() < 1e-9);
        for (found, expected) in env
            .simulator()
            .state()
            .iter()
            .zip(numbers(&episode["state"]))
        {
            assert!((found - expected).abs() < 1e-11, "{found} != {expected}");
        }
    }
}

pub fn replay_all(folder: &Path) {
    for builtin in with_actions() {
        let Some(id) = builtin.gymnasium_id() else {
            continue;
        };
        let text = std::fs::read_to_string(folder.join(format!("{id}.json"))).unwrap();
        let (system, trace) = (builtin.system(), serde_json::from_str(&text).unwrap());
        spaces(&system, &trace);
        resets(&system, &trace);
        episodes(&system, &trace);
        vector(system, &trace["vector"]);
    }
}

#[test]
fn short_gymnasium_traces_replay() {
    replay_all(&root().join("tests/data/gymnasium"));
}

#[test]
fn misuse_of_an_environment_is_an_error() {
    let mut env = SystemEnv::new(&Builtin::CartPole.system());
    assert!(env.step(Action(0)).unwrap_err().0.contains("reset"));
    let option = |name: &str, value| ResetOptions::from([(name.to_owned(), value)]);
    assert!(
        env.reset(None, &option("lo", 0.0))
            .unwrap_err()
            .0
            .contains("`low`")
    );
    assert!(env.reset(None, &option("low", 1.0)).is_err());
    assert!(env.reset(None, &option("high", f64::NAN)).is_err());
    env.reset(None, &ResetOptions::new()).unwrap();
    assert!(env.step(Action(2)).is_err());
}

#[test]
fn vector_lanes_follow_the_reference_through_resets() {
    for builtin in with_actions() {
        let (mut system, mut random, count) = (builtin.system(), Random::new(0), 130);
        system.spec.max_steps = 25;
        let mut both = [
            VectorEnv::new(&system, count).unwrap(),
            VectorEnv::fastest(&system, count).unwrap(),
        ];
        for envs in &mut both {
            assert!(envs.step(&vec![Action(0); count]).is_err());
            envs.reset(Some(7), &ResetOptions::new()).unwrap();
        }
        let [reference, lanes] = &mut both;
        for _ in 0..60 {
            let actions: Vec<_> = (0..count).map(|_| random.action(&system.spec)).collect();
            let expected = reference.step(&actions).unwrap();
            for (found, expected) in lanes.step(&actions).unwrap().iter().zip(expected) {
                assert!((found.reward - expected.reward).abs() < 1e-9);
                assert_eq!(found.terminated, expected.terminated);
                assert_eq!(found.truncated, expected.truncated);
            }
            let mut seen = lanes.observations().iter().zip(reference.observations());
            assert!(seen.all(|(found, expected)| (found - expected).abs() < 1e-5));
        }
    }
}
