//! A [`System`] as an environment.
//!
//! A reset draws the state, then the unknown constants. A step draws the disturbances. Both end by drawing the
//! sensor errors. All draws are uniform, and a point takes no random number.

use super::Random;
use crate::source::unknown_name;
use crate::{
    Action, Env, EnvError, Input, Range, Reset, ResetOptions, Simulator, Spec, Step, System, Watch,
    World,
};

#[derive(Clone, Debug)]
pub struct SystemEnv {
    spec: Spec,
    /// Where episodes start.
    pub reset: Reset,
    unknowns: Vec<Range>,
    disturbances: Vec<Range>,
    /// The features that have a sensor error, and its range.
    noise: Vec<(usize, Range)>,
    simulator: Simulator<f64>,
    pub(super) random: Random,
    observation: Vec<f32>,
    /// `None` before the first reset.
    steps: Option<u64>,
}

impl World for System {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(SystemEnv::new(self)))
    }
}

impl SystemEnv {
    /// As in Gymnasium, an environment that is never given a seed has an arbitrary one.
    pub fn new(system: &System) -> Self {
        let ranges = |named: &[(String, Range)]| named.iter().map(|(_, range)| *range).collect();
        let noise = system.noise.iter().map(|&error| Range::around_zero(error));
        Self {
            spec: system.spec.clone(),
            reset: system.reset.clone(),
            unknowns: ranges(&system.unknowns),
            disturbances: ranges(&system.disturbances),
            noise: noise.enumerate().filter(|(_, e)| !e.is_point()).collect(),
            simulator: Simulator::new(system),
            random: Random::arbitrary(),
            observation: vec![0.0; system.observe.len()],
            steps: None,
        }
    }

    pub fn simulator(&self) -> &Simulator<f64> {
        &self.simulator
    }

    /// Changes the state or the unknown constants of a running episode, and observes afresh.
    pub fn edit(&mut self, change: impl FnOnce(&mut Simulator<f64>)) {
        change(&mut self.simulator);
        self.observe();
    }

    /// Holds these controls, each within its range.
    #[inline]
    pub fn set_controls(&mut self, controls: &[f32]) {
        for (i, (control, &value)) in self.spec.controls.iter().zip(controls).enumerate() {
            *self.simulator.input(Input::Control(i)) = control.held(value.into()).into();
        }
    }

    #[inline]
    fn checked_step(&mut self, action: Action) -> Result<Step, EnvError> {
        if self.steps.is_none() {
            return Err(EnvError("call `reset` before `step`".into()));
        }
        let step = self.advance(action, None);
        match step.reward.is_finite() && self.observation.iter().all(|x| x.is_finite()) {
            true => Ok(step),
            false => Err(self.not_finite(step.reward)),
        }
    }

    /// A step that goes on through NaN and infinity, and past the time limit. A system with no actions ignores `action`.
    #[inline]
    pub fn advance(&mut self, action: Action, watch: Option<&mut Watch<f64>>) -> Step {
        for (i, &range) in self.disturbances.iter().enumerate() {
            *self.simulator.input(Input::Disturbance(i)) = self.random.within(range);
        }
        let (simulator, action) = (&mut self.simulator, action.0.into());
        match watch {
            Some(watch) => {
                (0..simulator.substeps()).for_each(|i| watch.substep(simulator, action, i))
            }
            None => simulator.advance(action),
        }
        let (reward, ends) = simulator.outcome();
        self.observe();
        let steps = self.steps.unwrap_or(0) + 1;
        self.steps = Some(steps);
        Step {
            reward,
            terminated: ends != 0.0,
            truncated: steps >= self.spec.max_steps,
        }
    }

    #[inline]
    fn observe(&mut self) {
        let features = self.simulator.observe();
        for (seen, &feature) in self.observation.iter_mut().zip(features) {
            *seen = feature as f32;
        }
        for &(i, range) in &self.noise {
            self.observation[i] = (features[i] + self.random.within(range)) as f32;
        }
    }

    #[cold]
    fn not_finite(&self, reward: f64) -> EnvError {
        let features = self.spec.features.iter().zip(&self.observation);
        let mut faults = features.filter(|(_, value)| !value.is_finite());
        let fault = faults.next().map_or_else(
            || format!("the reward is {reward}"),
            |(name, value)| format!("`{name}` is {value}"),
        );
        EnvError(format!(
            "{}: {fault} after step {} of an episode; keep the equations defined, or end such episodes sooner with `terminate`",
            self.spec.name,
            self.steps.unwrap_or(0)
        ))
    }
}

impl Env for SystemEnv {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The options `low` and `high` replace that end of every reset range that is not a point.
    fn reset(&mut self, seed: Option<u64>, options: &ResetOptions) -> Result<(), EnvError> {
        const OPTIONS: [&str; 2] = ["low", "high"];
        if let Some(name) = options.keys().find(|key| !OPTIONS.contains(&key.as_str())) {
            return Err(EnvError(unknown_name("reset option", name, OPTIONS)));
        }
        let ends = |range: &Range| {
            let end = |name, default| options.get(name).copied().unwrap_or(default);
            (
                end("low", range.low.nearest()),
                end("high", range.high.nearest()),
            )
        };
        let mut drawn = self.reset.ranges.iter().filter(|r| !r.is_point()).map(ends);
        if let Some((low, high)) =
            drawn.find(|(low, high)| !(0.0..f64::MAX).contains(&(high - low)))
        {
            return Err(EnvError(format!(
                "cannot draw a start from {low} to {high}"
            )));
        }

        if let Some(seed) = seed {
            self.random = Random::new(seed);
        }
        self.simulator.inputs.fill(0.0);
        for (value, range) in self
            .simulator
            .state_mut()
            .iter_mut()
            .zip(&self.reset.ranges)
        {
            let (low, high) = ends(range);
            *value = self.reset.rounded(match range.is_point() {
                true => range.low.nearest(),
                false => self.random.uniform(low, high).min(high),
            });
        }
        for (i, &range) in self.unknowns.iter().enumerate() {
            *self.simulator.input(Input::Unknown(i)) = self.random.within(range);
        }
        self.steps = Some(0);
        self.observe();
        Ok(())
    }

    #[inline]
    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        if action.index() >= self.spec.actions.len().max(1) || !self.spec.controls.is_empty() {
            return Err(EnvError(format!(
                "{} has no action {}",
                self.spec.name, action.0
            )));
        }
        self.checked_step(action)
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        let Spec {
            name,
            controls: known,
            ..
        } = &self.spec;
        if controls.len() != known.len()
            || known.is_empty()
            || controls.iter().any(|value| value.is_nan())
        {
            return Err(EnvError(format!(
                "{name} has {} controls, and cannot take {controls:?}",
                known.len()
            )));
        }
        self.set_controls(controls);
        self.checked_step(Action(0))
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }
}
