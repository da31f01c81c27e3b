use super::{Context, Dynamics, Task};
use crate::Number;

/// The mountain car with a throttle, as in Gymnasium's MountainCarContinuous-v0, which keeps its state in `float32`.
///
/// - **Control:** the force.
/// - **Observations:** the state.
/// - **Reward:** 100 at the flag, less a tenth of the force's square in every step.
/// - **Start:** at rest, between -0.6 and -0.4.
/// - **End:** the car passes the flag at 0.45; truncated after 999 steps.
pub(super) struct ContinuousCar;

impl Dynamics<2, 7> for ContinuousCar {
    const STATE: [&str; 2] = ["position", "velocity"];
    const ACTIONS: &[&str] = &[];
    const CONTROL: Option<(&str, f64)> = Some(("force", 1.0));
    const CONSTANTS: [(&str, f64); 7] = [
        ("min_position", -1.2),
        ("max_position", 0.6),
        ("max_speed", 0.07),
        ("power", 0.0015),
        ("gravity", 0.0025),
        ("goal_position", 0.45),
        ("goal_velocity", 0.0),
    ];
    const PERIOD: Option<&str> = None;
    const RESET: [(f64, f64); 2] = [(-0.6, -0.4), (0.0, 0.0)];
    const MAX_STEPS: u64 = 999;
    const REWARD_THRESHOLD: Option<f64> = Some(90.0);

    #[inline(always)]
    fn next<N: Number>([position, velocity]: [N; 2], context: Context<N, 7>) -> [N; 2] {
        let [wall, max_position, max_speed, power, ..] = context.constants.map(N::float32);
        let (zero, gravity) = (N::of(0.0), context.constants[4]);
        // Only the start is a double.
        let angle = N::of(3.0) * position;
        let angle = context
            .period
            .less(N::of(0.5))
            .select(angle, angle.float32());
        let pull = (context.action * power).float32() - (gravity * angle.cos()).float32();
        let velocity = (velocity + pull.float32())
            .float32()
            .clip(-max_speed, max_speed);
        let position = (position + velocity).float32();
        let stopped = position.at_most(wall).and(velocity.less(zero));
        [
            position.clip(wall, max_position),
            stopped.select(zero, velocity),
        ]
    }

    #[inline(always)]
    fn cost<N: Number>(_: [N; 2], force: N) -> Option<N> {
        Some(force.square() * N::of(0.1))
    }

    #[inline(always)]
    fn outcome<N: Number>([position, velocity]: [N; 2], [.., flag, speed]: [N; 7]) -> (N, N) {
        let has_arrived = flag
            .float32()
            .at_most(position)
            .and(speed.float32().at_most(velocity));
        (N::of(100.0) * has_arrived, has_arrived)
    }

    fn space([wall, max_position, max_speed, ..]: [f64; 7]) -> Vec<(f64, f64)> {
        vec![(wall, max_position), (-max_speed, max_speed)]
    }

    fn task([.., flag, speed]: [Option<String>; 7]) -> Task {
        let (flag, speed) = (
            flag.as_deref().unwrap_or("0.45"),
            speed.as_deref().unwrap_or("0"),
        );
        Task {
            eventually: Some(format!("position >= {flag} and velocity >= {speed}")),
            within: Some(200),
            ..Task::default()
        }
    }
}
