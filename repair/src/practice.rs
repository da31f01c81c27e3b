//! The episodes that a teacher learns from, where they differ from those in which it is judged: a reward that is a
//! property's margin, and starts that are wider than the environment's.

use rand::{RngExt, SeedableRng};
use soundwood_envs::{
    Action, Control, Decimal, Env, EnvError, Function, Op, Operator, Probe, Property, Range,
    ResetOptions, Spec, Step, System, SystemEnv, World,
};

use serde::Serialize;

use crate::Random;

/// The keys of `[train]` that change the episodes that a teacher learns from, and never those that it is judged on.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PracticeSettings {
    pub reward: Reward,
    /// The share of episodes that start anywhere within half of each variable's scale.
    pub wide_starts: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reward {
    /// The environment's.
    #[default]
    Own,
    /// The first property's margin, in episodes from that property's starts.
    Margin,
}

/// Random episodes from which the variables' scales are taken, and their most steps.
const EPISODES: usize = 40;
const STEPS: u64 = 200;

/// The simulator's inputs at each instant of an episode.
type Run = Vec<Vec<f64>>;

#[derive(Clone)]
pub struct Practice {
    /// The environment as it is.
    real: System,
    env: SystemEnv,
    /// The boxes in which episodes start when they do not start wide.
    narrow: Vec<Vec<Range>>,
    wide: Vec<Range>,
    wide_share: f64,
    random: Random,
}

impl Practice {
    /// `None` if the settings change nothing. The property gives the margin and the narrow starts.
    pub fn new(
        real: &System,
        property: Option<&Property>,
        settings: &PracticeSettings,
    ) -> Option<Self> {
        (*settings != PracticeSettings::default()).then_some(())?;
        let mut system = real.clone();
        let mut narrow = vec![system.reset.ranges.clone()];
        if let (Reward::Margin, Some(property)) = (settings.reward, property) {
            reward_by_margin(&mut system, property);
            narrow.clone_from(&property.initial);
        }
        let mut practice = Self {
            real: real.clone(),
            env: SystemEnv::new(&system),
            wide: narrow[0].clone(),
            narrow,
            wide_share: 0.0,
            random: Random::seed_from_u64(0),
        };
        (practice.wide, practice.wide_share) = (practice.widened(property), settings.wide_starts);
        Some(practice)
    }

    /// Half of each variable's scale around the starts: how far `always` lets it go, or else how far it wanders.
    fn widened(&self, property: Option<&Property>) -> Vec<Range> {
        let mut system = self.real.clone();
        let runs = self.runs().unwrap_or_default();
        let mut centre = runs
            .first()
            .map_or(vec![0.0; system.layout().inputs()], |run| run[0].clone());
        centre
            .iter_mut()
            .zip(&self.narrow[0])
            .for_each(|(centre, range)| *centre = range.at(0.5));
        let always = property
            .filter(|property| property.after == 0)
            .and_then(|property| property.always.as_ref());
        let truth = always.map_or(system.tape.literal(1), |always| always.truth);
        let mut safe = Probe::<f64>::new(&system, &[truth]);
        let widened = |(variable, range): (usize, &Range)| {
            let squares = runs
                .iter()
                .flatten()
                .map(|inputs| (inputs[variable] - centre[variable]).powi(2));
            let wander =
                3.0 * (squares.clone().sum::<f64>() / squares.count().max(1) as f64).sqrt();
            let [low, high] = [-1.0, 1.0].map(|sign: f64| {
                let mut is_unsafe = |reach: &f64| {
                    let mut inputs = centre.clone();
                    inputs[variable] += sign * reach;
                    safe.read(&inputs)[0] == 0.0
                };
                let limit = (-100..100)
                    .map(|step| wander * 1.05f64.powi(step))
                    .find(&mut is_unsafe);
                Decimal::shortest(centre[variable] + 0.5 * sign * limit.unwrap_or(wander)).ok()
            });
            Range {
                low: low.map_or(range.low, |low| low.min(range.low)),
                high: high.map_or(range.high, |high| high.max(range.high)),
            }
        };
        self.narrow[0].iter().enumerate().map(widened).collect()
    }

    /// Some episodes of random actions or controls.
    fn runs(&self) -> Result<Vec<Run>, EnvError> {
        let (mut practice, mut runs) = (self.clone(), Vec::new());
        for episode in 0..EPISODES {
            practice.reset((episode == 0).then_some(0), &ResetOptions::new())?;
            let (env, mut run) = (&mut practice.env, Vec::new());
            for _ in 0..STEPS {
                run.push(env.simulator().inputs.clone());
                let seed = env.observation().iter().fold(0, |seed: u64, value| {
                    seed.rotate_left(17) ^ u64::from(value.to_bits())
                });
                let (mut dice, spec) = (Random::seed_from_u64(seed), &self.real.spec);
                let control =
                    |it: &Control| it.held(it.low + dice.random::<f64>() * (it.high - it.low));
                let step = match Vec::from_iter(spec.controls.iter().map(control))[..] {
                    [] => env.step(Action::at(dice.random_range(0..spec.actions.len()))),
                    ref controls => env.drive(controls),
                };
                // An episode that ceases to be a number has ended, as far as sizes go.
                if !step.is_ok_and(|step| !step.terminated && !step.truncated) {
                    break;
                }
            }
            runs.push(run);
        }
        Ok(runs)
    }
}

/// Rewards each step by the margins of the state that it reaches, and ends an episode where the property is settled.
pub fn reward_by_margin(system: &mut System, property: &Property) {
    let tape = &mut system.tape;
    let [zero, one] = [0, 1].map(|value| tape.literal(value));
    let (mut reward, mut terminate) = (zero, zero);
    for (condition, is_goal) in [
        (&property.always, false),
        (&property.at_end, false),
        (&property.eventually, true),
    ] {
        let Some(condition) = condition else { continue };
        let margin = tape.margin(condition.truth);
        // The margin has no scale of its own far from the boundary, and a goal must cost something until it is met.
        let mut term = tape.push(Op::Apply(Function::Atan, margin));
        if is_goal {
            term = tape.combine(Operator::Sub, term, one);
            terminate = tape.combine(Operator::Or, terminate, condition.truth);
        }
        reward = tape.combine(Operator::Add, reward, term);
    }
    if let (Some(always), 0) = (&property.always, property.after) {
        let broken = tape.not(always.truth);
        terminate = tape.combine(Operator::Or, terminate, broken);
        // Where steps cost, ending an episode early must not pay.
        if property.eventually.is_some() || property.at_end.is_some() {
            let penalty = tape.literal(-(property.horizon.end().min(100) as i32));
            reward = tape.push(Op::Select(broken, penalty, reward));
        }
    }
    (system.reward, system.terminate, system.native) = (reward, terminate, None);
}

impl World for Practice {
    fn spec(&self) -> &Spec {
        &self.real.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        self.real.make()
    }

    fn practice(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Practice {
    fn spec(&self) -> &Spec {
        &self.real.spec
    }

    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        self.random = seed.map_or(self.random.clone(), Random::seed_from_u64);
        let narrow = &self.narrow[self.random.random_range(0..self.narrow.len())];
        self.env
            .reset
            .ranges
            .clone_from(if self.random.random_bool(self.wide_share) {
                &self.wide
            } else {
                narrow
            });
        self.env.reset(seed, options)
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        self.env.step(action)
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        self.env.drive(controls)
    }

    fn observation(&self) -> &[f32] {
        self.env.observation()
    }
}
