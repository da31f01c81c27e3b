use std::ops::ControlFlow::Continue;

use ndarray::ArrayView2;
use soundwood_agents::{
    ActionValues, AgentKind, Demonstrations, DistillSettings, LearnError, Shape, Teacher,
    TrainSettings, distill, train,
};
use soundwood_envs::{Policy, World};

use crate::line::{Line, steered};
use crate::on_threads;

fn quick(world: &Line) -> TrainSettings {
    TrainSettings {
        steps: 4000,
        eval_freq: 500,
        gamma: 0.9,
        ..TrainSettings::for_spec(world.spec())
    }
}

#[test]
fn td3_solves_a_task_alike_at_any_thread_count_and_survives_its_file() {
    let world = steered(20);
    let learn = || train(&world, &quick(&world), 0, &mut |_| Continue(())).unwrap();
    let [one, two] = [1, 2].map(|threads| on_threads(threads, learn));
    assert!(one.mean_return >= 16.5 && one.steps < 4000, "{one:?}");
    let bytes = one.teacher.to_safetensors();
    assert_eq!(bytes, two.teacher.to_safetensors());

    let mut spec = world.spec.clone();
    spec.features.reverse();
    let turned = Teacher::from_safetensors(&bytes)
        .unwrap()
        .for_spec(&spec)
        .unwrap();
    let (seen, mut pushes) = ([100.0, -0.8, 100.0, 0.8], [0.0; 2]);
    turned.control_all(&spec.controls, &seen, &mut pushes);
    assert!(pushes[0] > 0.05 && pushes[1] < -0.05, "{pushes:?}");
    let chained = turned.network().unwrap().evaluate(vec![100.0, 0.8]);
    assert!((chained[0] - f64::from(pushes[1])).abs() < 1e-5);
    // Nothing is at stake in the middle of the goal, and a step's reward is at its edge.
    let seen = ndarray::array![[100.0, 0.0], [100.0, 0.35]];
    let stakes = turned.stakes(seen.view(), &[0.0, -0.1]).unwrap();
    assert!(stakes[1] > 2.0 * stakes[0], "{stakes:?}");
}

#[test]
fn an_agent_that_does_not_fit_is_refused() {
    let mut world = steered(20);
    let refusal = |world: &Line, agent| {
        let settings = TrainSettings {
            agent,
            ..quick(world)
        };
        train(world, &settings, 0, &mut |_| Continue(()))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&world, AgentKind::Dqn).contains("\"td3\""));
    assert!(refusal(&crate::line::line(20, None), AgentKind::Td3).contains("`actions`"));
    world.spec.controls[0].high = f64::INFINITY;
    assert!(refusal(&world, AgentKind::Td3).contains("`push`"));
}

struct Formula(fn(f32) -> f32);

impl ActionValues for Formula {
    fn action_values(&self, seen: ArrayView2<f32>, values: &mut [f32]) -> Result<(), LearnError> {
        (values.iter_mut().zip(seen.column(0))).for_each(|(value, &x)| *value = self.0(x));
        Ok(())
    }
}

#[test]
fn a_clipped_law_is_recovered_as_one_leaf() {
    let distilled = |teacher| {
        let settings = DistillSettings::default();
        distill(&steered(20), &Formula(teacher), &settings, 0, &mut |_| {
            Continue(())
        })
        .unwrap()
    };
    let clipped = distilled(|x| 0.02 - 0.4 * x);
    assert_eq!(clipped.tree.actions(), ["push = -0.4 x + 0.02"]);
    assert!(clipped.likeness.distance.unwrap() < 1e-6);
}

#[test]
fn a_bent_law_is_cut_at_its_bend() {
    let bent = Formula(|x| if x < 0.4 { 0.1 * x } else { 0.12 - 0.2 * x });
    let seen =
        Vec::from_iter((-500..500).flat_map(|at| [at as f32 / 500.0, (at * 37 % 20) as f32]));
    let shape = Shape {
        leaves: 2,
        depth: 4,
        directions: 4,
        is_oblique: true,
    };
    let data = Demonstrations::new(&steered(20).spec, &seen, &bent).unwrap();
    let tree = data.grow(&[0, 1], shape).unwrap();
    assert_eq!(tree.leaves(), 2);
    assert!(
        seen.chunks(2)
            .all(|row| (tree.control(row)[0] - bent.0(row[0])).abs() < 0.015),
        "{tree}"
    );
}
