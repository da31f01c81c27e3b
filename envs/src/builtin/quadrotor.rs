use super::{Context, Dynamics, Task};
use crate::{Function, Number, Operator, runge_kutta};

/// A quadrotor that tracks a moving reference (Schilling, Lukina, Demirović and Larsen, 2023).
///
/// - **Actions:** the signs of pitch, roll and extra thrust.
/// - **Observations:** the position relative to the reference, and the velocity.
/// - **Reward:** 1 at a point well inside the goal, falling with the distance from it.
/// - **Start:** at rest, with px and py within ±0.05.
/// - **End:** px or py leaves the corridor of ±0.32; truncated after 30 steps.
pub(super) struct Quadrotor;

const CORRIDOR: f64 = 0.32;
/// The point of the highest reward, as far from the goal's straight edge as from its round one.
const AIM: [f64; 2] = [0.03, -0.12];

#[inline(always)]
fn rate<N: Number>([_, _, _, vx, vy, vz]: [N; 6], context: Context<N, 4>) -> [N; 6] {
    let [gravity, tilt, thrust, _] = context.constants;
    let before = |period: f64| context.period.less(N::of(period));
    let speed = N::of(0.25);
    let reference_x = before(20.0).select(speed, before(25.0).select(N::of(0.0), -speed));
    let reference_y = before(10.0).select(-speed, speed);

    // The action's three bits, from the highest, are set where the sign is minus.
    let mut bits = context.action;
    let mut sign = |bit: f64| {
        let plus = bits.less(N::of(bit));
        bits = plus.select(bits, bits - N::of(bit));
        plus.select(N::of(1.0), N::of(-1.0))
    };
    let (pitch, roll, lift) = (sign(4.0), sign(2.0), sign(1.0));
    let lean = gravity * tilt.apply(Function::Tan);
    [
        vx - reference_x,
        vy - reference_y,
        vz,
        pitch * lean,
        -roll * lean,
        lift * thrust,
    ]
}

impl Dynamics<6, 4> for Quadrotor {
    const STATE: [&str; 6] = ["px", "py", "pz", "vx", "vy", "vz"];
    const ACTIONS: &[&str] = &["+++", "++-", "+-+", "+--", "-++", "-+-", "--+", "---"];
    const CONSTANTS: [(&str, f64); 4] = [
        ("gravity", 9.81),
        ("tilt", 0.1),
        ("thrust", 2.0),
        ("dt", 0.2),
    ];
    const PERIOD: Option<&str> = Some("dt");
    const RESET: [(f64, f64); 6] = [
        (-0.05, 0.05),
        (-0.05, 0.05),
        (0.0, 0.0),
        (0.0, 0.0),
        (0.0, 0.0),
        (0.0, 0.0),
    ];
    const MAX_STEPS: u64 = 30;
    const REWARD_THRESHOLD: Option<f64> = Some(24.0);

    fn flow<N: Number>(state: [N; 6], context: Context<N, 4>) -> Option<[N; 6]> {
        Some(rate(state, context))
    }

    /// One Runge-Kutta step, which is exact for this ODE.
    #[inline(always)]
    fn next<N: Number>(state: [N; 6], context: Context<N, 4>) -> [N; 6] {
        let [.., dt] = context.constants;
        runge_kutta(
            &state,
            dt,
            #[inline(always)]
            |_, &state| rate(state, context),
        )
    }

    #[inline(always)]
    fn outcome<N: Number>([px, py, ..]: [N; 6], _: [N; 4]) -> (N, N) {
        let miss = (px - N::of(AIM[0])).square() + (py - N::of(AIM[1])).square();
        let reward = N::of(1.0) - miss / N::of(CORRIDOR).square();
        (
            reward,
            N::of(CORRIDOR).less(px.abs().combine(Operator::Max, py.abs())),
        )
    }

    fn space(_: [f64; 4]) -> Vec<(f64, f64)> {
        vec![(f64::NEG_INFINITY, f64::INFINITY); 6]
    }

    fn task(_: [Option<String>; 4]) -> Task {
        Task {
            always: Some(format!("abs(px) <= {CORRIDOR} and abs(py) <= {CORRIDOR}")),
            at_end: Some("(px - 0.06)^2 + py^2 <= 0.26^2 and py <= 0".into()),
            within: Some(Self::MAX_STEPS),
            ..Task::default()
        }
    }
}
