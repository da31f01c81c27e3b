use ndarray::{Array2, ArrayView2, array};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_agents::network::{Activation, Batch, Mlp, Native, QNetwork};
use soundwood_agents::{ActionValues, Teacher};
use soundwood_envs::Action;

use crate::line::line;

/// The textbook forward pass, in double precision.
pub fn reference_values(mlp: &Mlp, observations: ArrayView2<f32>) -> Array2<f64> {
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
    let observations = Array2::from_shape_simple_fn((70, 2), || rng.random_range(-2.0..2.0));
    let actions: Vec<_> = (0..70).map(|row| Action(row % 3)).collect();
    let targets: Vec<_> = (0..70).map(|_| rng.random_range(-2.0..2.0)).collect();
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
        for widths in [&[2, 5, 3][..], &[2, 70, 5, 66, 3]] {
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
fn any_loss_is_descended_and_slopes_along_inputs_match_finite_differences() {
    let rng = &mut Pcg64::seed_from_u64(3);
    let mut mlp = Mlp::random(&[3, 70, 5, 2], Activation::Tanh, rng);
    let inputs = Array2::from_shape_simple_fn((9, 3), || rng.random_range(-2.0..2.0));
    let (mut network, mut slopes) = (Native::new(&mlp), [0.0; 18]);
    network.input_slopes(inputs.view(), &mut slopes);
    for (at, slope) in slopes.into_iter().enumerate() {
        let [low, high] = [-0.01, 0.01].map(|by| {
            let mut moved = inputs.clone();
            moved[[at / 2, 1 + at % 2]] += by;
            reference_values(&mlp, moved.view())[[at / 2, 0]]
        });
        assert!(((high - low) / 0.02 - f64::from(slope)).abs() < 1e-4);
    }

    // Adam's first step moves each weight by the learning rate, against its slope. The loss is half the outputs' squares.
    network.descend(inputs.view(), 1e-3, f32::MAX, &mut |_| {});
    let loss = |mlp: &Mlp| {
        reference_values(mlp, inputs.view())
            .mapv(|x| x * x / 2.0)
            .sum()
    };
    let before = loss(&mlp);
    for (at, new) in parameters(&mut network.weights()).into_iter().enumerate() {
        let old = *parameters(&mut mlp)[at];
        *parameters(&mut mlp)[at] = old + 1e-5;
        let slope = (loss(&mlp) - before) / 1e-5;
        *parameters(&mut mlp)[at] = old;
        assert!(slope.abs() < 1e-4 || (f64::from(*new - old) + 1e-3 * slope.signum()).abs() < 1e-5);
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
fn a_teacher_survives_its_file_and_is_matched_by_name() {
    let mut spec = line(1, None).spec;
    let mlp = Mlp::random(&[2, 70, 3], Activation::Tanh, &mut Pcg64::seed_from_u64(2));
    let bytes = Teacher::new(spec.features.clone(), spec.actions.clone(), &mlp)
        .unwrap()
        .to_safetensors();
    let teacher = Teacher::from_safetensors(&bytes).unwrap();
    assert_eq!(teacher.weights().unwrap(), mlp);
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
