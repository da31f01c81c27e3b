use std::ops::ControlFlow::Continue;

use ndarray::ArrayView2;
use soundwood_agents::{
    ActionValues, DistillSettings, Distilled, Distiller, LearnError, Learner, distill,
};
use soundwood_envs::Policy;

use crate::line::line;
use crate::on_threads;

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
        assert!(cloned.likeness.agreement > 0.95);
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
