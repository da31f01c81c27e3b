//! The built-in environments. Each is written once, over [`Number`].

mod acrobot;
mod cart_pole;
mod continuous_car;
mod mountain_car;
mod native;
mod pendulum;
mod quadrotor;
mod swing_up;

use std::array::from_fn;
use std::collections::BTreeMap;

pub use native::Native;

use crate::{
    Control, Decimal, EnvError, Id, Input, Number, Op, Range, Reset, Spec, Symbol, System, Tape,
    Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    CartPole,
    Acrobot,
    MountainCar,
    Quadrotor,
    SwingUp,
    Pendulum,
    ContinuousCar,
}

/// What a built-in's own task claims, from its whole reset box.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub always: Option<String>,
    pub eventually: Option<String>,
    pub at_end: Option<String>,
    /// `None` is forever.
    pub within: Option<u64>,
    pub after: Option<u64>,
}

impl Builtin {
    pub const ALL: [Self; 7] = [
        Self::CartPole,
        Self::Acrobot,
        Self::MountainCar,
        Self::Quadrotor,
        Self::SwingUp,
        Self::Pendulum,
        Self::ContinuousCar,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::CartPole => "cart-pole",
            Self::Acrobot => "acrobot",
            Self::MountainCar => "mountain-car",
            Self::Quadrotor => "quadrotor",
            Self::SwingUp => "swing-up",
            Self::Pendulum => "pendulum-v1",
            Self::ContinuousCar => "mountain-car-continuous",
        }
    }

    pub fn gymnasium_id(self) -> Option<&'static str> {
        match self {
            Self::CartPole => Some("CartPole-v1"),
            Self::Acrobot => Some("Acrobot-v1"),
            Self::MountainCar => Some("MountainCar-v0"),
            Self::Pendulum => Some("Pendulum-v1"),
            Self::ContinuousCar => Some("MountainCarContinuous-v0"),
            Self::Quadrotor | Self::SwingUp => None,
        }
    }

    /// The kind of time that its task is about.
    pub fn time(self) -> Time {
        self.gymnasium_id()
            .map_or(Time::Continuous, |_| Time::Stepped)
    }

    /// The names of its constants, with their defaults.
    pub fn constants(self) -> &'static [(&'static str, f64)] {
        match self {
            Self::CartPole | Self::SwingUp => &cart_pole::CartPole::CONSTANTS,
            Self::Acrobot => &acrobot::Acrobot::CONSTANTS,
            Self::MountainCar => &mountain_car::MountainCar::CONSTANTS,
            Self::Quadrotor => &quadrotor::Quadrotor::CONSTANTS,
            Self::Pendulum => &pendulum::Pendulum::CONSTANTS,
            Self::ContinuousCar => &continuous_car::ContinuousCar::CONSTANTS,
        }
    }

    /// The system and its task, with some constants changed. A range makes a constant unknown.
    pub fn build(self, constants: &BTreeMap<String, Range>) -> Result<(System, Task), EnvError> {
        match self {
            Self::CartPole => build::<cart_pole::CartPole, _, _>(self, constants),
            Self::Acrobot => build::<acrobot::Acrobot, _, _>(self, constants),
            Self::MountainCar => build::<mountain_car::MountainCar, _, _>(self, constants),
            Self::SwingUp => build::<swing_up::SwingUp, _, _>(self, constants),
            Self::Quadrotor => build::<quadrotor::Quadrotor, _, _>(self, constants),
            Self::Pendulum => build::<pendulum::Pendulum, _, _>(self, constants),
            Self::ContinuousCar => build::<continuous_car::ContinuousCar, _, _>(self, constants),
        }
    }

    /// The system with its default constants.
    pub fn system(self) -> System {
        self.build(&BTreeMap::new())
            .expect("the defaults are valid")
            .0
    }
}

/// What a step reads beside the state.
#[derive(Clone, Copy)]
struct Context<N, const C: usize> {
    constants: [N; C],
    /// The action's index, or the value of the one control.
    action: N,
    /// The period's index.
    period: N,
}

/// A built-in with `S` state variables and `C` constants.
trait Dynamics<const S: usize, const C: usize> {
    const STATE: [&str; S];
    const FEATURES: &[&str] = &Self::STATE;
    const ACTIONS: &[&str];
    /// In place of actions: the name of the one control, and its largest magnitude.
    const CONTROL: Option<(&str, f64)> = None;
    const CONSTANTS: [(&str, f64); C];
    /// The constant that is the control period, for an ODE.
    const PERIOD: Option<&str>;
    const RESET: [(f64, f64); S];
    const RESET_FLOAT32: bool = false;
    const MAX_STEPS: u64;
    const REWARD_THRESHOLD: Option<f64>;

    fn flow<N: Number>(_state: [N; S], _context: Context<N, C>) -> Option<[N; S]> {
        None
    }

    fn next<N: Number>(state: [N; S], context: Context<N, C>) -> [N; S];

    /// What is taken off the reward for a step from this state.
    #[inline(always)]
    fn cost<N: Number>(_state: [N; S], _action: N) -> Option<N> {
        None
    }

    /// The reward for arriving in `state`, and whether the episode ends there.
    fn outcome<N: Number>(state: [N; S], constants: [N; C]) -> (N, N);

    fn observe<N: Number>(state: [N; S]) -> Vec<N> {
        state.to_vec()
    }

    /// The lower and upper end of each feature.
    fn space(constants: [f64; C]) -> Vec<(f64, f64)>;

    /// `constants` gives the text for each constant that the user changed.
    fn task(constants: [Option<String>; C]) -> Task;
}

fn build<D: Dynamics<S, C>, const S: usize, const C: usize>(
    builtin: Builtin,
    changes: &BTreeMap<String, Range>,
) -> Result<(System, Task), EnvError> {
    let names = D::CONSTANTS.map(|(name, _)| name);
    if let Some(name) = changes.keys().find(|name| !names.contains(&name.as_str())) {
        let (builtin, names) = (builtin.name(), names.join(", "));
        return Err(EnvError(format!(
            "{builtin} has no constant `{name}`; it has {names}"
        )));
    }
    let decimal = |value| Decimal::shortest(value).expect("a built-in's numbers are finite");
    let ranges = D::CONSTANTS.map(|(name, default)| {
        changes
            .get(name)
            .copied()
            .unwrap_or(Range::point(decimal(default)))
    });
    // These round to `f32`, where nothing may overflow.
    let is_moderate =
        |end: Decimal| end == Decimal::ZERO || (1e-6..=1e6).contains(&end.nearest().abs());
    if let Some(i) = (0..C).find(|&i| {
        D::CONTROL.is_some() && !(is_moderate(ranges[i].low) && is_moderate(ranges[i].high))
    }) {
        return Err(EnvError(format!(
            "`{}` must be 0, or from 1e-6 to 1e6 in size",
            names[i]
        )));
    }
    let period = match names.iter().position(|&name| Some(name) == D::PERIOD) {
        Some(i) if !ranges[i].is_point() || ranges[i].low <= Decimal::ZERO => {
            let name = names[i];
            return Err(EnvError(format!(
                "`{name}` is the control period: it must be one positive number"
            )));
        }
        position => position.map(|i| ranges[i].low),
    };

    let mut tape = Tape::default();
    let mut unknowns = Vec::new();
    let constants: [Id; C] = from_fn(|i| match ranges[i].is_point() {
        true => tape.push(Op::Literal(ranges[i].low)),
        false => {
            unknowns.push((names[i].to_string(), ranges[i]));
            tape.input(Input::Unknown(unknowns.len() - 1))
        }
    });
    let ids = |symbols: &[Symbol]| -> Vec<Id> { symbols.iter().map(|symbol| symbol.0).collect() };
    let (state, flow, next, (reward, terminate), cost, observe) = tape.record(|| {
        let state = from_fn(|i| Symbol::input(Input::State(i)));
        let context = Context {
            constants: constants.map(Symbol),
            action: Symbol::input(D::CONTROL.map_or(Input::Action, |_| Input::Control(0))),
            period: Symbol::input(Input::Period),
        };
        let next = D::next(state, context);
        let flow = D::flow(state, context).map(|flow| ids(&flow));
        let outcome = D::outcome(state, context.constants);
        (
            ids(&state),
            flow,
            ids(&next),
            outcome,
            D::cost(state, context.action).map(|cost| cost.0),
            ids(&D::observe(state)),
        )
    });

    let strings =
        |names: &[&str]| -> Vec<String> { names.iter().map(|&name| name.into()).collect() };
    let values = ranges.map(|range| range.high.nearest());
    let (low, high) = D::space(values)
        .into_iter()
        .map(|(low, high)| (low as f32, high as f32))
        .unzip();
    let all_names = strings(&[&D::STATE[..], D::FEATURES, &names].concat());
    let system = System {
        spec: Spec {
            name: builtin.name().into(),
            features: strings(D::FEATURES),
            low,
            high,
            actions: strings(D::ACTIONS),
            controls: Vec::from_iter(D::CONTROL.map(|(name, high)| Control {
                name: name.into(),
                low: -high,
                high,
            })),
            max_steps: D::MAX_STEPS,
            reward_threshold: D::REWARD_THRESHOLD,
        },
        state: strings(&D::STATE),
        native: unknowns.is_empty().then(|| Native::new::<D, S, C>(values)),
        unknowns,
        disturbances: Vec::new(),
        hold_disturbances: true,
        tape,
        names: all_names
            .into_iter()
            .zip([&state[..], &observe, &constants].concat())
            .collect(),
        period,
        flow,
        next,
        substeps: None,
        flow_substeps: 1,
        notes: Default::default(),
        noise: vec![Decimal::ZERO; observe.len()],
        observe,
        reward: reward.0,
        cost,
        terminate: terminate.0,
        reset: Reset {
            ranges: D::RESET
                .map(|(low, high)| Range {
                    low: decimal(low),
                    high: decimal(high),
                })
                .into(),
            float32: D::RESET_FLOAT32,
        },
    };
    let changed = names.map(|name| changes.contains_key(name).then(|| name.to_string()));
    Ok((system, D::task(changed)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Affine, LANES, Lanes, Law, Simulated, Simulator};

    /// A step in which, with a control, the two actions stand for a pull and a push.
    fn take<N: Simulated>(simulator: &mut Simulator<N>, action: N) -> (N, N) {
        let laws = [-0.7, 0.9].map(|offset| Law::Affine(vec![Affine::of_weights(&[], offset)]));
        simulator.hold(&laws, action, |_, _| 0.0);
        simulator.step(action)
    }

    #[test]
    fn native_code_and_tape_take_the_same_steps_bit_for_bit() {
        for builtin in Builtin::ALL {
            let system = builtin.system();
            let taped = System {
                native: None,
                ..system.clone()
            };
            let mut simulators = [&system, &taped].map(Simulator::<f64>::new);
            for step in 0..400 {
                let action = (step / 7 % system.spec.actions.len().max(2)) as f64;
                let [a, b] = simulators
                    .each_mut()
                    .map(|s| (take(s, action), s.state().to_vec()));
                assert_eq!(a, b, "{builtin:?} at step {step}");
            }
        }
    }

    #[test]
    fn lanes_follow_the_reference_simulator() {
        for (builtin, native) in Builtin::ALL
            .into_iter()
            .flat_map(|b| [(b, true), (b, false)])
        {
            let mut system = builtin.system();
            system.native = system.native.filter(|_| native);
            let mut wide = Simulator::<Lanes<f64>>::new(&system);
            let mut narrow = Simulator::<Lanes<f32>>::new(&system);
            let mut singles = vec![Simulator::<f64>::new(&system); LANES];
            for step in 0..12 {
                let actions = from_fn(|lane| {
                    ((lane >> (step % 5)) % system.spec.actions.len().max(2)) as f64
                });
                take(&mut wide, Lanes(actions));
                take(&mut narrow, Lanes(actions.map(|action| action as f32)));
                for (lane, single) in singles.iter_mut().enumerate() {
                    take(single, actions[lane]);
                    for (i, x) in single.state().iter().enumerate() {
                        assert!((wide.state()[i].0[lane] - x).abs() < 1e-12);
                        assert!((f64::from(narrow.state()[i].0[lane]) - x).abs() < 1e-4);
                    }
                }
            }
        }
    }

    #[test]
    fn the_acrobots_starts_include_the_float32_beyond_its_range() {
        let hull = Builtin::Acrobot.system().reset.hull();
        assert_eq!(hull[0].high.to_string(), "0.100000001490116119384765625");
    }
}
