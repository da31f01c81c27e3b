use super::cart_pole::{CartPole, rate};
use super::{Context, Dynamics, Task};
use crate::{Number, runge_kutta};

/// The cart-pole, started hanging down.
///
/// - **Actions:** push the cart left or right.
/// - **Observations:** the state. The angle is not wrapped.
/// - **Reward:** the height of the tip, from 0 to 1.
/// - **Start:** the angle within 0.05 of π, and every other variable within ±0.05.
/// - **End:** the pole falls a quarter of a turn past the top; truncated after 500 steps. The track has no end.
pub(super) struct SwingUp;

impl Dynamics<4, 8> for SwingUp {
    const STATE: [&str; 4] = CartPole::STATE;
    const ACTIONS: &[&str] = CartPole::ACTIONS;
    const CONSTANTS: [(&str, f64); 8] = CartPole::CONSTANTS;
    const PERIOD: Option<&str> = CartPole::PERIOD;
    const RESET: [(f64, f64); 4] = [
        (-0.05, 0.05),
        (-0.05, 0.05),
        (3.0915926, 3.1915927),
        (-0.05, 0.05),
    ];
    const MAX_STEPS: u64 = 500;
    const REWARD_THRESHOLD: Option<f64> = Some(440.0);

    fn flow<N: Number>(state: [N; 4], context: Context<N, 8>) -> Option<[N; 4]> {
        CartPole::flow(state, context)
    }

    /// One Runge-Kutta step: Euler's would feed energy into the swing.
    #[inline(always)]
    fn next<N: Number>(state: [N; 4], context: Context<N, 8>) -> [N; 4] {
        let [.., tau, _, _] = context.constants;
        runge_kutta(
            &state,
            tau,
            #[inline(always)]
            |_, &state| rate(state, context),
        )
    }

    #[inline(always)]
    fn outcome<N: Number>([_, _, theta, _]: [N; 4], _: [N; 8]) -> (N, N) {
        let half = N::of(0.5);
        (
            half + half * theta.cos(),
            (N::of(1.5) * N::pi()).less((theta - N::pi()).abs()),
        )
    }

    fn space(_: [f64; 8]) -> Vec<(f64, f64)> {
        vec![(f64::NEG_INFINITY, f64::INFINITY); 4]
    }

    fn task(_: [Option<String>; 8]) -> Task {
        Task {
            always: Some("cos(theta) >= 0.98".into()),
            after: Some(250),
            ..Task::default()
        }
    }
}
