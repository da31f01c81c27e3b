use std::array::from_fn;
use std::f64::consts::PI;

use super::{Context, Dynamics, Task};
use crate::Number;

/// A pole hinged on a cart (Barto, Sutton and Anderson, 1983), as in Gymnasium's CartPole-v1.
///
/// - **Actions:** push the cart left or right.
/// - **Observations:** the state.
/// - **Reward:** 1 for every step.
/// - **Start:** every variable within ±0.05.
/// - **End:** the cart leaves the track or the pole leans past 12°; truncated after 500 steps.
pub(super) struct CartPole;

#[inline(always)]
pub(super) fn rate<N: Number>(
    [_, x_dot, theta, theta_dot]: [N; 4],
    context: Context<N, 8>,
) -> [N; 4] {
    let [gravity, masscart, masspole, length, force_mag, ..] = context.constants;
    let force = context
        .action
        .at_most(N::of(0.0))
        .select(-force_mag, force_mag);
    let (total_mass, polemass_length) = (masspole + masscart, masspole * length);
    let (sin, cos) = theta.sin_cos();
    let push = (force + polemass_length * theta_dot.square() * sin) / total_mass;
    let inertia = length * (N::of(4.0) / N::of(3.0) - masspole * cos.square() / total_mass);
    let theta_acc = (gravity * sin - cos * push) / inertia;
    let x_acc = push - polemass_length * theta_acc * cos / total_mass;
    [x_dot, x_acc, theta_dot, theta_acc]
}

impl Dynamics<4, 8> for CartPole {
    const STATE: [&str; 4] = ["x", "x_dot", "theta", "theta_dot"];
    const ACTIONS: &[&str] = &["left", "right"];
    const CONSTANTS: [(&str, f64); 8] = [
        ("gravity", 9.8),
        ("masscart", 1.0),
        ("masspole", 0.1),
        ("length", 0.5),
        ("force_mag", 10.0),
        ("tau", 0.02),
        ("x_threshold", 2.4),
        ("theta_threshold_radians", 12.0 * 2.0 * PI / 360.0),
    ];
    const PERIOD: Option<&str> = Some("tau");
    const RESET: [(f64, f64); 4] = [(-0.05, 0.05); 4];
    const MAX_STEPS: u64 = 500;
    const REWARD_THRESHOLD: Option<f64> = Some(475.0);

    fn flow<N: Number>(state: [N; 4], context: Context<N, 8>) -> Option<[N; 4]> {
        Some(rate(state, context))
    }

    /// One Euler step.
    #[inline(always)]
    fn next<N: Number>(state: [N; 4], context: Context<N, 8>) -> [N; 4] {
        let [.., tau, _, _] = context.constants;
        let rate = rate(state, context);
        from_fn(|i| state[i] + tau * rate[i])
    }

    #[inline(always)]
    fn outcome<N: Number>([x, _, theta, _]: [N; 4], [.., x_limit, theta_limit]: [N; 8]) -> (N, N) {
        (
            N::of(1.0),
            x_limit.less(x.abs()).or(theta_limit.less(theta.abs())),
        )
    }

    fn space([.., x_limit, theta_limit]: [f64; 8]) -> Vec<(f64, f64)> {
        let high = [
            2.0 * x_limit,
            f64::INFINITY,
            2.0 * theta_limit,
            f64::INFINITY,
        ];
        high.map(|high| (-high, high)).into()
    }

    fn task([.., x_limit, theta_limit]: [Option<String>; 8]) -> Task {
        let x_limit = x_limit.as_deref().unwrap_or("2.4");
        let theta_limit = theta_limit.as_deref().unwrap_or("12 * pi / 180");
        Task {
            always: Some(format!(
                "abs(x) <= {x_limit} and abs(theta) <= {theta_limit}"
            )),
            within: Some(Self::MAX_STEPS),
            ..Task::default()
        }
    }
}
