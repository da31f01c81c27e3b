//! A system's episodes: their returns, and whether they break a property.

use soundwood_envs::{
    Action, Env, Horizon, Policy, Probe, Property, Range, ResetOptions, System, SystemEnv,
};

use super::{Episodes, SystemModel};
use crate::results::EvalResult;
use crate::{Control, Error};

/// Judges a property on one run, from the states that it is shown.
#[derive(Clone)]
pub struct Monitor<'a> {
    property: &'a Property,
    /// `always`, `eventually` and `at_end`, as far as the property has them.
    conditions: Probe<f64>,
    states: usize,
    /// The last period that is watched.
    pub end: u64,
    met: bool,
    /// Whether the run satisfies the property, once that is settled.
    pub holds: Option<bool>,
}

impl<'a> Monitor<'a> {
    /// A claim about forever is watched for the length of an episode, once it binds.
    pub fn new(system: &System, property: &'a Property) -> Self {
        let conditions = [&property.always, &property.eventually, &property.at_end];
        let conditions: Vec<_> = conditions.into_iter().flatten().map(|c| c.truth).collect();
        Self {
            property,
            conditions: Probe::new(system, &conditions),
            states: system.state.len(),
            end: match property.horizon {
                Horizon::Periods(periods) => periods,
                Horizon::Forever => property.after.saturating_add(system.spec.max_steps),
            },
            met: false,
            holds: None,
        }
    }

    pub fn restart(&mut self) {
        (self.met, self.holds) = (false, None);
    }

    /// Takes a simulator's `inputs` at an instant of `period`.
    pub fn see(&mut self, period: u64, inputs: &[f64]) {
        if self.holds.is_some() {
            return;
        }
        let property = self.property;
        let mut values = self
            .conditions
            .read(inputs)
            .iter()
            .map(|&truth| truth != 0.0);
        let [safe, goal, at_end] = [&property.always, &property.eventually, &property.at_end]
            .map(|condition| condition.as_ref().and_then(|_| values.next()));
        let unsafe_now = safe == Some(false) && !self.met && period >= property.after;
        self.met |= goal == Some(true);
        if unsafe_now || !inputs[..self.states].iter().all(|x| x.is_finite()) {
            self.holds = Some(false);
        } else if period >= self.end {
            self.holds = Some((self.met || goal.is_none()) && at_end != Some(false));
        } else if self.met && at_end.is_none() {
            self.holds = Some(true);
        }
    }
}

/// Runs episodes from one set of starts, with the properties that are about those starts.
#[derive(Clone)]
struct Sampler<'a> {
    env: SystemEnv,
    /// `None` for the environment's own reset.
    boxes: Option<&'a [Vec<Range>]>,
    monitors: Vec<Monitor<'a>>,
    /// The episode's return so far, and whether it is still earning.
    total: f64,
    earns: bool,
}

impl Sampler<'_> {
    fn begin(&mut self, seed: u64) -> Result<(), Error> {
        if let Some(boxes) = self.boxes {
            let chosen = &boxes[(seed % boxes.len() as u64) as usize];
            self.env.reset.ranges.clone_from(chosen);
        }
        self.env.reset(Some(seed), &ResetOptions::new())?;
        self.monitors.iter_mut().for_each(Monitor::restart);
        (self.total, self.earns) = (0.0, self.boxes.is_none());
        Ok(())
    }

    /// Judges the present state, and returns whether to go on. Properties look past the episode's end.
    fn goes_on(&mut self, period: u64) -> bool {
        for monitor in &mut self.monitors {
            monitor.see(period, &self.env.simulator().inputs);
        }
        self.earns || self.monitors.iter().any(|monitor| monitor.holds.is_none())
    }

    fn step(&mut self, action: Action) {
        let step = self.env.advance(action);
        if self.earns {
            self.total += step.reward;
            self.earns = !(step.terminated || step.truncated);
        }
    }

    fn has_failed(&self) -> bool {
        (self.monitors.iter()).any(|monitor| monitor.holds == Some(false))
    }
}

/// Runs the samplers' episodes to their ends side by side, so that the policy is asked in batches.
fn finish(
    mut running: Vec<&mut Sampler>,
    policy: Option<&dyn Policy>,
    control: &Control,
) -> Result<(), Error> {
    let (mut seen, mut actions) = (Vec::new(), vec![Action(0); running.len()]);
    for period in 0.. {
        control.check()?;
        running.retain_mut(|sampler| sampler.goes_on(period));
        if running.is_empty() {
            break;
        }
        if let Some(policy) = policy {
            seen.clear();
            seen.extend(running.iter().flat_map(|sampler| sampler.env.observation()));
            policy.act_all(&seen, &mut actions[..running.len()]);
        }
        for (sampler, &action) in running.iter_mut().zip(&actions) {
            sampler.step(action);
        }
    }
    Ok(())
}

impl SystemModel {
    pub(super) fn evaluate(
        &self,
        policy: Option<&dyn Policy>,
        episodes: Episodes,
    ) -> Result<EvalResult, Error> {
        self.check_reset()?;
        let samplers = self.samplers();
        // An episode has a sampler for each set of starts.
        let batch = |batch: &mut Vec<_>, seeds: std::ops::Range<u64>| {
            batch.resize_with((seeds.end - seeds.start) as usize, || samplers.clone());
            for (samplers, seed) in batch.iter_mut().zip(seeds) {
                samplers
                    .iter_mut()
                    .try_for_each(|sampler| sampler.begin(seed))?;
            }
            finish(
                batch.iter_mut().flatten().collect(),
                policy,
                episodes.control,
            )?;
            let outcome = |samplers: &Vec<Sampler>| {
                (samplers[0].total, samplers.iter().any(Sampler::has_failed))
            };
            Ok(batch.iter().map(outcome).collect())
        };
        episodes.sample(Vec::new, batch)
    }

    /// The environment's own episodes, which earn the return, then those of each property with other starts.
    fn samplers(&self) -> Vec<Sampler<'_>> {
        let sampler = |boxes, monitors| Sampler {
            env: SystemEnv::new(&self.system),
            boxes,
            monitors,
            total: 0.0,
            earns: false,
        };
        let judged = match &self.builtin {
            Some((_, task)) => std::slice::from_ref(task),
            None => &self.properties,
        };
        let mut samplers = vec![sampler(None, Vec::new())];
        for property in judged {
            let monitor = Monitor::new(&self.system, property);
            match property.initial == [self.system.reset.hull()] {
                true => samplers[0].monitors.push(monitor),
                false => samplers.push(sampler(Some(&property.initial[..]), vec![monitor])),
            }
        }
        samplers
    }
}
