use super::{Context, Dynamics, Task};
use crate::Number;

/// A weak car in a valley (Moore, 1990), as in Gymnasium's MountainCar-v0. It is a map, with no ODE.
///
/// - **Actions:** accelerate left, not at all, or right.
/// - **Observations:** the state.
/// - **Reward:** -1 for every step.
/// - **Start:** at rest, between -0.6 and -0.4.
/// - **End:** the car passes the flag at 0.5; truncated after 200 steps.
pub(super) struct MountainCar;

impl Dynamics<2, 7> for MountainCar {
    const STATE: [&str; 2] = ["position", "velocity"];
    const ACTIONS: &[&str] = &["left", "none", "right"];
    const CONSTANTS: [(&str, f64); 7] = [
        ("min_position", -1.2),
        ("max_position", 0.6),
        ("max_speed", 0.07),
        ("force", 0.001),
        ("gravity", 0.0025),
        ("goal_position", 0.5),
        ("goal_velocity", 0.0),
    ];
    const PERIOD: Option<&str> = None;
    const RESET: [(f64, f64); 2] = [(-0.6, -0.4), (0.0, 0.0)];
    const MAX_STEPS: u64 = 200;
    const REWARD_THRESHOLD: Option<f64> = Some(-110.0);

    #[inline(always)]
    fn next<N: Number>([position, velocity]: [N; 2], context: Context<N, 7>) -> [N; 2] {
        let [wall, max_position, max_speed, force, gravity, ..] = context.constants;
        let zero = N::of(0.0);
        let pull = (context.action - N::of(1.0)) * force + (N::of(3.0) * position).cos() * -gravity;
        let velocity = (velocity + pull).clip(-max_speed, max_speed);
        let position = position + velocity;
        let stopped = position.at_most(wall).and(velocity.less(zero));
        [
            position.clip(wall, max_position),
            stopped.select(zero, velocity),
        ]
    }

    #[inline(always)]
    fn outcome<N: Number>([position, velocity]: [N; 2], [.., flag, speed]: [N; 7]) -> (N, N) {
        (
            N::of(-1.0),
            flag.at_most(position).and(speed.at_most(velocity)),
        )
    }

    fn space([wall, max_position, max_speed, ..]: [f64; 7]) -> Vec<(f64, f64)> {
        vec![(wall, max_position), (-max_speed, max_speed)]
    }

    fn task([.., flag, speed]: [Option<String>; 7]) -> Task {
        let (flag, speed) = (
            flag.as_deref().unwrap_or("0.5"),
            speed.as_deref().unwrap_or("0"),
        );
        Task {
            eventually: Some(format!("position >= {flag} and velocity >= {speed}")),
            within: Some(Self::MAX_STEPS),
            ..Task::default()
        }
    }
}
