use std::ops::ControlFlow;
use std::sync::Arc;

use soundwood_agents::{
    ActionValues, AgentKind, DistillSettings, LearnError, Teacher, TrainSettings, Trained, distill,
    train,
};
use soundwood_envs::World;
use soundwood_markov::prism::{Episodes, PrismWorld, Program};

use crate::line::line;

fn learn(world: &dyn World, agent: AgentKind) -> Result<Trained, LearnError> {
    let settings = TrainSettings {
        agent,
        steps: 40_000,
        net_arch: vec![16],
        learning_rate: 0.01,
        gamma: 0.9,
        ..TrainSettings::default()
    };
    train(world, &settings, 0, &mut |_| ControlFlow::Continue(()))
}

#[test]
fn hill_climbing_and_reinforce_learn_and_can_be_distilled() {
    let world = line(20, None);
    for agent in [AgentKind::HillClimbing, AgentKind::Reinforce] {
        let trained = learn(&world, agent).unwrap();
        let tree = distill(
            &world,
            &trained.teacher,
            &DistillSettings::default(),
            0,
            &mut |_| ControlFlow::Continue(()),
        )
        .unwrap();
        assert!(
            trained.mean_return > 16.0 && tree.mean_return > 16.0,
            "{agent:?}: {} {}",
            trained.mean_return,
            tree.mean_return
        );
    }
    assert!(
        learn(&world, AgentKind::QLearning)
            .unwrap_err()
            .to_string()
            .contains("whole-number")
    );
}

#[test]
fn a_table_finds_the_true_action_values_and_survives_its_file() {
    let model = "module m x : [0..2]; [quit] x<2 -> (x'=2); [walk] x<2 -> (x'=x+1); endmodule
        rewards [quit] true : 1; [walk] x=1 : 10; endrewards";
    let episodes = Episodes {
        rewards: Some(0),
        minimize: false,
        terminate: None,
        max_steps: 10,
        reward_threshold: None,
    };
    let world = PrismWorld::new(
        Arc::new(Program::compile("m", model, &[]).unwrap()),
        episodes,
    );
    let saved = learn(&world, AgentKind::QLearning)
        .unwrap()
        .teacher
        .to_safetensors();
    let mut reversed = world.spec().clone();
    reversed.actions.reverse();
    let teacher = Teacher::from_safetensors(&saved)
        .unwrap()
        .for_spec(&reversed)
        .unwrap();
    let mut values = [f32::NAN; 6];
    teacher
        .action_values(ndarray::array![[0.0], [1.0], [7.0]].view(), &mut values)
        .unwrap();
    assert!(
        values
            .iter()
            .zip([9.0, 1.0, 10.0, 1.0, 0.0, 0.0])
            .all(|(found, truth)| (found - truth).abs() < 1e-3),
        "{values:?}"
    );
}
