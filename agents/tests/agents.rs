use std::ops::ControlFlow::{Break, Continue};

use ndarray::{Array2, ArrayView2, array};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_agents::network::{Activation, Batch, Mlp, Native, QNetwork};
use soundwood_agents::*;
use soundwood_envs::{Action, Env, EnvError, Policy, ResetOptions, Spec, Step, World};

/// A point on a line, which pays 1 for each step that ends within 0.3 of the origin.
#[derive(Clone)]
struct Line {
    spec: Spec,
    rng: Pcg64,
    /// The position, and a feature that means nothing.
    seen: [f32; 2],
    steps: u64,
    /// Nothing moves, every step pays 1, and the episode ends by termination or else truncation.
    idle: Option<bool>,
}

fn line(max_steps: u64, idle: Option<bool>) -> Line {
    let spec = Spec {
        name: "line".into(),
        features: vec!["x".into(), "noise".into()],
        low: vec![f32::NEG_INFINITY; 2],
        high: vec![f32::INFINITY; 2],
        actions: vec!["left".into(), "stay".into(), "right".into()],
        max_steps,
        reward_threshold: Some(17.0),
    };
    Line {
        spec,
        rng: Pcg64::seed_from_u64(0),
        seen: [0.0; 2],
        steps: 0,
        idle,
    }
}

impl World for Line {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Line {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, seed: Option<u64>, _: &ResetOptions) -> Result<(), EnvError> {
        if let Some(seed) = seed {
            self.rng = Pcg64::seed_from_u64(seed);
        }
        self.steps = 0;
        if self.idle.is_none() {
            self.seen = [
                self.rng.random_range(-1.0..1.0),
                self.rng.random_range(90.0..110.0),
            ];
        }
        Ok(())
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        self.steps += 1;
        if self.idle.is_none() {
            self.seen[0] += 0.1 * (action.0 as f32 - 1.0);
        }
        let over = self.steps == self.spec.max_steps;
        let reward = f64::from(self.seen[0].abs() <= 0.3);
        Ok(Step {
            reward,
            terminated: over && self.idle == Some(true),
            truncated: over,
        })
    }

    fn observation(&self) -> &[f32] {
        &self.seen
    }
}

/// A teacher given as a function of the position.
struct Formula(fn(f32) -> [f32; 3]);

impl ActionValues for Formula {
    fn action_values(&self, seen: ArrayView2<f32>, values: &mut [f32]) -> Result<(), LearnError> {
        for (row, values) in seen.outer_iter().zip(values.chunks_mut(3)) {
            values.copy_from_slice(&self.0(row[0]));
        }
        Ok(())
    }
}

/// Left above 0.25, right below -0.25, and otherwise stay.
const HOMING: Formula = Formula(|x| [x - 0.25, 0.0, -x - 0.25]);

fn quick() -> TrainSettings {
    TrainSettings {
        steps: 4000,
        learning_starts: 200,
        eval_freq: 500,
        gamma: 0.9,
        ..TrainSettings::default()
    }
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
        .install(work)
}

/// The textbook forward pass, in double precision.
fn reference_values(mlp: &Mlp, observations: ArrayView2<f32>) -> Array2<f64> {
    let mut values = observations.mapv(f64::from);
    for (index, layer) in mlp.layers.iter().enumerate() {
        if index > 0 {
            values.mapv_inplace(|x| match mlp.activation {
                Activation::Relu => x.max(0.0),
                Activation::Tanh => x.tanh(),
            });
        }
        values = values.dot(&layer.weight.t().mapv(f64::from)) + layer.bias.mapv(f64::from);
    }
    values
}

fn reference_loss(mlp: &Mlp, batch: Batch) -> f64 {
    let values = reference_values(mlp, batch.observations);
    let huber = |row: usize| {
        let error =
            (values[[row, batch.actions[row].index()]] - f64::from(batch.targets[row])).abs();
        if error < 1.0 {
            0.5 * error * error
        } else {
            error - 0.5
        }
    };
    (0..values.nrows()).map(huber).sum::<f64>() / values.nrows() as f64
}

fn with_batch(rng: &mut Pcg64, work: impl FnOnce(Batch)) {
    let observations = Array2::from_shape_simple_fn((9, 2), || rng.random_range(-2.0..2.0));
    let actions: Vec<_> = (0..9).map(|row| Action(row % 3)).collect();
    let targets: Vec<_> = (0..9).map(|_| rng.random_range(-2.0..2.0)).collect();
    work(Batch {
        observations: observations.view(),
        actions: &actions,
        targets: &targets,
    });
}

fn parameters(mlp: &mut Mlp) -> Vec<&mut f32> {
    let layers = mlp.layers.iter_mut();
    layers
        .flat_map(|layer| layer.weight.iter_mut().chain(&mut layer.bias))
        .collect()
}

#[test]
fn gradients_match_finite_differences() {
    let rng = &mut Pcg64::seed_from_u64(0);
    for activation in [Activation::Relu, Activation::Tanh] {
        for widths in [&[2, 5, 3][..], &[2, 70, 9, 130, 3]] {
            let mut mlp = Mlp::random(widths, activation, rng);
            with_batch(rng, |batch| {
                let (loss, mut gradient) = Native::new(&mlp).loss_and_gradient(batch);
                let before = reference_loss(&mlp, batch);
                assert!((f64::from(loss) - before).abs() < 1e-5);
                for (at, slope) in parameters(&mut gradient).into_iter().enumerate() {
                    let old = *parameters(&mut mlp)[at];
                    *parameters(&mut mlp)[at] = old + 1e-6;
                    let difference = (reference_loss(&mlp, batch) - before)
                        / (f64::from(old + 1e-6) - f64::from(old));
                    *parameters(&mut mlp)[at] = old;
                    assert!(
                        (difference - f64::from(*slope)).abs() < 1e-5,
                        "{at}: {difference} {slope}"
                    );
                }
            });
        }
    }
}

#[test]
fn clipped_adam_steps_match_the_textbook() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut expected = Mlp::random(&[2, 70, 8, 3], Activation::Relu, rng);
    let mut network = Native::new(&expected);
    let mut moments = vec![(0.0, 0.0); parameters(&mut expected).len()];
    for (step, max_norm) in (1..).zip([10.0, 0.01, 10.0, 0.1]) {
        with_batch(rng, |batch| {
            let mut gradient = network.loss_and_gradient(batch).1;
            let gradient: Vec<f64> = parameters(&mut gradient)
                .iter()
                .map(|g| f64::from(**g))
                .collect();
            let clip = (max_norm / gradient.iter().map(|g| g * g).sum::<f64>().sqrt()).min(1.0);
            for ((weight, g), (m, v)) in parameters(&mut expected)
                .into_iter()
                .zip(gradient)
                .zip(&mut moments)
            {
                (*m, *v) = (
                    0.9 * *m + 0.1 * clip * g,
                    0.999 * *v + 0.001 * (clip * g).powi(2),
                );
                let (m, v) = (
                    *m / (1.0 - 0.9f64.powi(step)),
                    *v / (1.0 - 0.999f64.powi(step)),
                );
                *weight -= (0.01 * m / (v.sqrt() + 1e-8)) as f32;
            }
            network.learn(batch, 0.01, max_norm as f32);
        });
    }
    for (got, expected) in parameters(&mut network.weights())
        .into_iter()
        .zip(parameters(&mut expected))
    {
        assert!((*got - *expected).abs() < 1e-6);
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
        let values = reference_values(&trained.teacher.weights(), array![[0.0, 0.0]].view());
        assert!(
            values.iter().all(|got| (got - value).abs() < 0.02),
            "{values}"
        );
    }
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

#[test]
fn a_teacher_survives_its_file_and_is_matched_by_name() {
    let mut spec = line(1, None).spec;
    let mlp = Mlp::random(&[2, 70, 3], Activation::Tanh, &mut Pcg64::seed_from_u64(2));
    let bytes = Teacher::new(spec.features.clone(), spec.actions.clone(), &mlp)
        .unwrap()
        .to_safetensors();
    let teacher = Teacher::from_safetensors(&bytes).unwrap();
    assert_eq!(teacher.weights(), mlp);
    for length in [0, 20, bytes.len() - 1] {
        assert!(Teacher::from_safetensors(&bytes[..length]).is_err());
    }
    spec.features.reverse();
    spec.actions.rotate_left(1);
    let mut values = [0.0; 3];
    let turned = teacher.for_spec(&spec).unwrap();
    turned
        .action_values(array![[0.5, -1.0]].view(), &mut values)
        .unwrap();
    let expected = reference_values(&mlp, array![[-1.0, 0.5]].view());
    assert!((0..3).all(|at| (f64::from(values[at]) - expected[[0, (at + 1) % 3]]).abs() < 1e-5));
    spec.features.pop();
    assert!(teacher.for_spec(&spec).is_err());
}

fn distilled(teacher: &Formula, settings: &DistillSettings) -> Distilled {
    distill(&line(20, None), teacher, settings, 0, &mut |_| Continue(())).unwrap()
}

#[test]
fn both_learners_recover_a_teacher_that_is_a_tree() {
    for learner in [Learner::Regret, Learner::Cart] {
        let mut settings = DistillSettings {
            learner,
            samples: Some(3000),
            ..DistillSettings::default()
        };
        let cloned = distilled(&HOMING, &settings);
        assert_eq!((cloned.samples, cloned.students.len()), (3000, 1));
        assert_eq!(cloned.tree.leaves(), 3, "{}", cloned.tree);
        let actions = [-0.27, -0.23, 0.23, 0.27].map(|x| cloned.tree.act(&[x, 100.0]).0);
        assert_eq!(actions, [2, 1, 1, 0]);
        assert!(cloned.agreement > 0.95);
        settings.leaves = Some(2);
        assert_eq!(distilled(&HOMING, &settings).tree.leaves(), 2);
        assert_eq!(
            distilled(&Formula(|_| [1.0; 3]), &settings).tree.leaves(),
            1
        );
    }
}

#[test]
fn a_regret_leaf_takes_the_safe_second_best_action() {
    let teacher = Formula(|x| {
        if x > 0.0 {
            [1.0, 0.9, -9.0]
        } else {
            [-9.0, 0.9, 1.0]
        }
    });
    let settings = DistillSettings {
        depth: 0,
        rounds: 1,
        ..DistillSettings::default()
    };
    assert_eq!(
        distilled(&teacher, &settings).tree.to_string(),
        "always: stay"
    );
}

#[test]
fn students_are_ranked_and_the_same_on_any_threads() {
    let wavy = Formula(|x| [(9.0 * x).sin().round(), 0.0, (7.0 * x).cos().round()]);
    for learner in [Learner::Regret, Learner::Cart] {
        let settings = DistillSettings {
            learner,
            rounds: 6,
            rollouts: 50,
            final_episodes: 0,
            ..DistillSettings::default()
        };
        let run = |threads| {
            let students = on_threads(threads, || distilled(&wavy, &settings)).students;
            assert!(students.is_sorted_by(|one, other| one.score >= other.score));
            Vec::from_iter(students.into_iter().map(|student| student.tree))
        };
        assert_eq!(run(1), run(3));
    }
}

#[test]
fn extra_states_shape_the_tree_and_nan_is_refused() {
    let (world, settings) = (line(20, None), DistillSettings::default());
    let mut distiller = Distiller::new(&world, &HOMING, &settings, 0).unwrap();
    distiller.label(&[-3.0, 0.0, 4.0, 0.0]).unwrap();
    assert_eq!(
        distiller.fit().unwrap().tree.to_string(),
        "if x <= 0: right\nelse: left"
    );
    let broken = Formula(|_| [0.0, f32::NAN, 0.0]);
    assert!(distill(&world, &broken, &settings, 0, &mut |_| Continue(())).is_err());
}
