//! A system's episodes: their returns, and whether they break a property.

use std::sync::Arc;

use soundwood_envs::{
    Action, Detail, Env, Horizon, Monitor, Policy, Property, Range, ResetOptions, Starts,
    SystemEnv, Watch,
};

use super::{Episodes, SystemModel};
use crate::results::EvalResult;
use crate::{Control, Error};

/// Runs episodes from one set of starts, with the properties that are about those starts.
#[derive(Clone)]
struct Sampler<'a> {
    env: SystemEnv,
    /// `None` for the environment's own reset.
    boxes: Option<(&'a [Vec<Range>], Arc<Starts>)>,
    watch: Watch<f64>,
    /// The episode's return so far, and whether it is still earning.
    total: f64,
    earns: bool,
}

impl Sampler<'_> {
    fn begin(&mut self, seed: u64) -> Result<(), Error> {
        if let Some((boxes, starts)) = &self.boxes {
            // The golden ratio's multiples spread evenly, and leave the episode's own draws alone.
            let share = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) as f64 / u64::MAX as f64;
            self.env
                .reset
                .ranges
                .clone_from(&boxes[starts.part(share).0]);
        }
        self.env.reset(Some(seed), &ResetOptions::new())?;
        self.watch.restart();
        self.watch.look(&self.env.simulator().inputs);
        (self.total, self.earns) = (0.0, self.boxes.is_none());
        Ok(())
    }

    /// Properties look past the episode's end.
    fn goes_on(&self) -> bool {
        self.earns || !self.watch.is_over()
    }

    fn step(&mut self, action: Action) {
        let watch = Some(&mut self.watch).filter(|watch| !watch.is_over());
        let step = self.env.advance(action, watch);
        if self.earns {
            self.total += step.reward;
            self.earns = !(step.terminated || step.truncated);
        }
    }

    fn has_failed(&self) -> bool {
        self.watch.failures[0].is_some()
    }
}

/// Runs the samplers' episodes to their ends side by side, so that the policy is asked in batches.
fn finish(
    mut running: Vec<&mut Sampler>,
    policy: Option<&dyn Policy>,
    control: &Control,
) -> Result<(), Error> {
    let (mut seen, mut actions) = (Vec::new(), vec![Action(0); running.len()]);
    let mut controls = Vec::new();
    loop {
        control.check()?;
        running.retain(|sampler| sampler.goes_on());
        if running.is_empty() {
            break;
        }
        if let Some(policy) = policy {
            seen.clear();
            seen.extend(running.iter().flat_map(|sampler| sampler.env.observation()));
            let ranges = &running[0].env.spec().controls;
            let count = ranges.len();
            if count == 0 {
                policy.act_all(&seen, &mut actions[..running.len()]);
            } else {
                controls.resize(running.len() * count, 0.0);
                policy.control_all(ranges, &seen, &mut controls);
                for (sampler, controls) in running.iter_mut().zip(controls.chunks(count)) {
                    sampler.env.set_controls(controls);
                }
            }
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
        let judged = match &self.builtin {
            Some((_, task)) => std::slice::from_ref(task),
            None => &self.properties,
        };
        let own = [self.system.reset.hull()];
        let (own, others): (Vec<_>, Vec<_>) =
            judged.iter().partition(|property| property.initial == own);
        let others = others.into_iter().map(|property| {
            let boxes = (
                &property.initial[..],
                Arc::new(Starts::new(&property.initial)),
            );
            self.sampler(Some(boxes), &[property])
        });
        [self.sampler(None, &own)]
            .into_iter()
            .chain(others)
            .collect()
    }

    fn sampler<'a>(
        &self,
        boxes: Option<(&'a [Vec<Range>], Arc<Starts>)>,
        properties: &[&Property],
    ) -> Sampler<'a> {
        let claims = properties.iter().flat_map(|property| {
            // A claim about forever is watched for the length of an episode, once it binds.
            let end = match property.horizon {
                Horizon::Periods(periods) => periods,
                Horizon::Forever => property.after.saturating_add(self.system.spec.max_steps),
            };
            property
                .monitors()
                .map(move |monitor| (Monitor { end, ..monitor }, property.time))
        });
        Sampler {
            env: SystemEnv::new(&self.system),
            boxes,
            watch: Watch::new(&mut self.system.clone(), claims, Detail::Failures),
            total: 0.0,
            earns: false,
        }
    }
}
