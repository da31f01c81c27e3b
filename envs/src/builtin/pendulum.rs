use std::f64::consts::PI;

use super::{Context, Dynamics, Task};
use crate::{Number, Operator};

/// A pendulum with a weak motor, as in Gymnasium's Pendulum-v1. It is a map, with no ODE. The angle is 0 upright.
///
/// - **Control:** the torque.
/// - **Observations:** the angle's cosine and sine, and its rate.
/// - **Reward:** less the squares of the angle, the rate and the torque, weighted, before the step.
/// - **Start:** at any angle, with a rate between -1 and 1.
/// - **End:** truncated after 200 steps.
pub(super) struct Pendulum;

impl Dynamics<2, 5> for Pendulum {
    const STATE: [&str; 2] = ["theta", "theta_dot"];
    const FEATURES: &[&str] = &["cos_theta", "sin_theta", "theta_dot"];
    const ACTIONS: &[&str] = &[];
    const CONTROL: Option<(&str, f64)> = Some(("torque", 2.0));
    const CONSTANTS: [(&str, f64); 5] = [
        ("max_speed", 8.0),
        ("dt", 0.05),
        ("g", 10.0),
        ("m", 1.0),
        ("l", 1.0),
    ];
    const PERIOD: Option<&str> = None;
    const RESET: [(f64, f64); 2] = [(-PI, PI), (-1.0, 1.0)];
    const MAX_STEPS: u64 = 200;
    const REWARD_THRESHOLD: Option<f64> = None;

    #[inline(always)]
    fn next<N: Number>([theta, rate]: [N; 2], context: Context<N, 5>) -> [N; 2] {
        let [max_speed, dt, g, m, l] = context.constants;
        let push = ((N::of(3.0) / (m * l.square())).float32() * context.action).float32();
        let pull = N::of(3.0) * g / (N::of(2.0) * l) * theta.sin();
        let rate = (rate + (pull + push) * dt).clip(-max_speed, max_speed);
        [theta + rate * dt, rate]
    }

    #[inline(always)]
    fn cost<N: Number>([theta, rate]: [N; 2], torque: N) -> Option<N> {
        let (shifted, turn) = (theta + N::pi(), N::of(2.0) * N::pi());
        let angle = shifted - turn * shifted.combine(Operator::FloorDiv, turn) - N::pi();
        let effort = (N::of(0.001).float32() * torque.square().float32()).float32();
        Some(angle.square() + N::of(0.1) * rate.square() + effort)
    }

    #[inline(always)]
    fn outcome<N: Number>(_: [N; 2], _: [N; 5]) -> (N, N) {
        (N::of(0.0), N::of(0.0))
    }

    fn observe<N: Number>([theta, rate]: [N; 2]) -> Vec<N> {
        vec![theta.cos(), theta.sin(), rate]
    }

    fn space([max_speed, ..]: [f64; 5]) -> Vec<(f64, f64)> {
        vec![(-1.0, 1.0), (-1.0, 1.0), (-max_speed, max_speed)]
    }

    fn task(_: [Option<String>; 5]) -> Task {
        Task {
            always: Some("cos(theta) >= 0.95".into()),
            after: Some(150),
            ..Task::default()
        }
    }
}
