use std::ops::ControlFlow::{Break, Continue};

use ndarray::array;
use soundwood_agents::{LearnError, Progress, TrainSettings, train};

use crate::line::line;
use crate::network::reference_values;
use crate::on_threads;

fn quick() -> TrainSettings {
    TrainSettings {
        steps: 4000,
        learning_starts: 200,
        eval_freq: 500,
        gamma: 0.9,
        ..TrainSettings::default()
    }
}

#[test]
fn truncation_bootstraps_and_termination_does_not() {
    // Rewards of 1 for ever are worth 1 / (1 - γ) = 2.
    for (terminates, max_steps, n_steps, value) in
        [(true, 1, 3, 1.0), (false, 1, 1, 2.0), (false, 4, 3, 2.0)]
    {
        let settings = TrainSettings {
            gamma: 0.5,
            n_steps,
            eval_freq: 0,
            ..quick()
        };
        let trained = train(
            &line(max_steps, Some(terminates)),
            &settings,
            0,
            &mut |_| Continue(()),
        )
        .unwrap();
        let values = reference_values(
            &trained.teacher.weights().unwrap(),
            array![[0.0, 0.0]].view(),
        );
        assert!(
            values.iter().all(|got| (got - value).abs() < 0.02),
            "{values}"
        );
    }
}

#[test]
fn large_returns_are_scaled_down_for_learning_alone() {
    // Rewards of 1 for 100 steps are learned as rewards of 0.1.
    let settings = TrainSettings {
        gamma: 1.0,
        n_steps: 100,
        eval_freq: 0,
        ..quick()
    };
    let trained = train(&line(100, Some(true)), &settings, 0, &mut |_| Continue(())).unwrap();
    let values = reference_values(
        &trained.teacher.weights().unwrap(),
        array![[0.0, 0.0]].view(),
    );
    // Nothing tells the time, so the value is that of half an episode.
    assert!(values.iter().all(|got| (got - 5.0).abs() < 1.0), "{values}");
    assert_eq!(trained.mean_return, 100.0);
}

#[test]
fn dqn_solves_a_task_and_stops_early() {
    let trained = train(&line(20, None), &quick(), 0, &mut |_| Continue(())).unwrap();
    assert!(
        trained.mean_return > 16.5 && trained.steps < 4000,
        "{:?}",
        trained.curve
    );
}

#[test]
fn neither_threads_nor_checkpoints_change_training() {
    let settings = TrainSettings {
        steps: 1000,
        early_stop: false,
        ..quick()
    };
    let run = |threads, look: bool| {
        let mut observer = |progress: &Progress| {
            if look && progress.step.is_multiple_of(100) {
                progress.teacher().unwrap();
            }
            Continue(())
        };
        let trained = on_threads(threads, || {
            train(&line(20, None), &settings, 3, &mut observer)
        })
        .unwrap();
        (
            trained.teacher.to_safetensors(),
            trained.curve,
            trained.gradient_steps,
        )
    };
    assert!(run(1, false) == run(3, true));
    let mut stop = |progress: &Progress| {
        if progress.step == 7 {
            Break(())
        } else {
            Continue(())
        }
    };
    assert_eq!(
        train(&line(20, None), &settings, 3, &mut stop)
            .unwrap()
            .steps,
        7
    );
}

#[test]
fn bad_settings_and_divergence_are_errors() {
    let run = |settings| train(&line(20, None), &settings, 0, &mut |_| Continue(())).unwrap_err();
    assert!(
        run(TrainSettings {
            gamma: f64::NAN,
            ..quick()
        })
        .to_string()
        .contains("train.gamma")
    );
    assert!(matches!(
        run(TrainSettings {
            learning_rate: 1e30,
            ..quick()
        }),
        LearnError::Diverged { .. }
    ));
    let read = serde_json::from_str::<TrainSettings>;
    assert_eq!(read(r#"{"steps": 5e4, "gamma": 1}"#).unwrap().steps, 50_000);
    assert!(read(r#"{"steps": -1}"#).is_err() && read(r#"{"step": 1}"#).is_err());
}
