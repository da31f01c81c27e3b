use std::f64::consts::PI;

use super::{Context, Dynamics, Task};
use crate::{Function, Number, runge_kutta};

/// A double pendulum driven at its elbow (Sutton, 1996), as in Gymnasium's Acrobot-v1.
///
/// - **Actions:** a torque of -1, 0 or 1, plus `torque_offset`.
/// - **Observations:** the cosine and sine of each angle, then the angular velocities.
/// - **Reward:** -1 for every step but the one that reaches the goal.
/// - **Start:** every variable within ±0.1, rounded to `f32`.
/// - **End:** the tip rises one link above the shoulder; truncated after 500 steps.
pub(super) struct Acrobot;

const GRAVITY: f64 = 9.8;

#[inline(always)]
fn rate<N: Number>([theta1, theta2, dot1, dot2]: [N; 4], context: Context<N, 11>) -> [N; 4] {
    let [l1, _, m1, m2, lc1, lc2, inertia, offset, ..] = context.constants;
    let (g, two) = (N::of(GRAVITY), N::of(2.0));
    let torque = context.action - N::of(1.0) + offset;
    let (sin2, cos2) = theta2.sin_cos();
    let d1 = m1 * lc1.square()
        + m2 * (l1.square() + lc2.square() + two * l1 * lc2 * cos2)
        + inertia
        + inertia;
    let d2 = m2 * (lc2.square() + l1 * lc2 * cos2) + inertia;
    let phi2 = m2 * lc2 * g * (theta1 + theta2 - N::pi() / two).cos();
    let phi1 = -m2 * l1 * lc2 * dot2.square() * sin2 - two * m2 * l1 * lc2 * dot2 * dot1 * sin2
        + (m1 * lc1 + m2 * l1) * g * (theta1 - N::pi() / two).cos()
        + phi2;
    let acc2 = (torque + d2 / d1 * phi1 - m2 * l1 * lc2 * dot1.square() * sin2 - phi2)
        / (m2 * lc2.square() + inertia - d2.square() / d1);
    let acc1 = -(d2 * acc2 + phi1) / d1;
    [dot1, dot2, acc1, acc2]
}

impl Dynamics<4, 11> for Acrobot {
    const STATE: [&str; 4] = ["theta1", "theta2", "theta1_dot", "theta2_dot"];
    const FEATURES: &[&str] = &[
        "cos_theta1",
        "sin_theta1",
        "cos_theta2",
        "sin_theta2",
        "theta1_dot",
        "theta2_dot",
    ];
    const ACTIONS: &[&str] = &["left", "none", "right"];
    const CONSTANTS: [(&str, f64); 11] = [
        ("link_length_1", 1.0),
        // As in Gymnasium, no equation reads it.
        ("link_length_2", 1.0),
        ("link_mass_1", 1.0),
        ("link_mass_2", 1.0),
        ("link_com_pos_1", 0.5),
        ("link_com_pos_2", 0.5),
        ("link_moi", 1.0),
        ("torque_offset", 0.0),
        ("dt", 0.2),
        ("max_vel_1", 4.0 * PI),
        ("max_vel_2", 9.0 * PI),
    ];
    const PERIOD: Option<&str> = Some("dt");
    const RESET: [(f64, f64); 4] = [(-0.1, 0.1); 4];
    const RESET_FLOAT32: bool = true;
    const MAX_STEPS: u64 = 500;
    const REWARD_THRESHOLD: Option<f64> = Some(-100.0);

    fn flow<N: Number>(state: [N; 4], context: Context<N, 11>) -> Option<[N; 4]> {
        Some(rate(state, context))
    }

    /// One Runge-Kutta step; then the angles are wrapped and the velocities clipped.
    #[inline(always)]
    fn next<N: Number>(state: [N; 4], context: Context<N, 11>) -> [N; 4] {
        let [.., dt, max1, max2] = context.constants;
        let [theta1, theta2, dot1, dot2] = runge_kutta(
            &state,
            dt,
            #[inline(always)]
            |_, &state| rate(state, context),
        );
        [
            theta1.apply(Function::Wrap),
            theta2.apply(Function::Wrap),
            dot1.clip(-max1, max1),
            dot2.clip(-max2, max2),
        ]
    }

    #[inline(always)]
    fn outcome<N: Number>([theta1, theta2, ..]: [N; 4], _: [N; 11]) -> (N, N) {
        let high = N::of(1.0).less(-theta1.cos() - (theta2 + theta1).cos());
        (high - N::of(1.0), high)
    }

    fn observe<N: Number>([theta1, theta2, dot1, dot2]: [N; 4]) -> Vec<N> {
        vec![
            theta1.cos(),
            theta1.sin(),
            theta2.cos(),
            theta2.sin(),
            dot1,
            dot2,
        ]
    }

    fn space([.., max1, max2]: [f64; 11]) -> Vec<(f64, f64)> {
        [1.0, 1.0, 1.0, 1.0, max1, max2]
            .map(|high| (-high, high))
            .into()
    }

    fn task(_: [Option<String>; 11]) -> Task {
        Task {
            eventually: Some("-cos(theta1) - cos(theta1 + theta2) > 1".into()),
            within: Some(Self::MAX_STEPS),
            ..Task::default()
        }
    }
}
