//! Simulated runs of one property, to draw and to point at. They prove nothing.

use soundwood_envs::{Policy, Property, Random};
use soundwood_trees::Tree;

use super::{Instant, Monitor, Start, SystemModel};

/// No run is followed for longer than this.
pub(crate) const MAX_PERIODS: u64 = 10_000;
/// The operations that one run may take, and that all the tried starts may: some tens of milliseconds.
const WORK: usize = 20_000_000;
/// The starts that are tried, as far as [`WORK`] allows.
const TRIED_STARTS: u64 = 300;

/// A run from a random start, until the property is settled.
pub(crate) struct Trial {
    pub start: Start,
    pub instants: Vec<Instant>,
    pub fails: bool,
}

impl SystemModel {
    /// The run of `seed`, for at most `periods`.
    pub(crate) fn trial(
        &self,
        property: &Property,
        tree: Option<&Tree>,
        seed: u64,
        periods: u64,
    ) -> Trial {
        let system = &self.system;
        let (mut monitor, mut random) = (Monitor::new(system, property), Random::new(seed));
        let ranges = &property.initial[seed as usize % property.initial.len()];
        let values = ranges.iter().map(|&range| random.within(range));
        let start = Start {
            time: property.time,
            end: Some((periods.min(MAX_PERIODS), 0.0)),
            ..Start::at(system.state.iter().cloned().zip(values).collect(), seed)
        };
        let mut spent = 0;
        let unsettled = |instant: &Instant| {
            monitor.see(instant.period, &instant.inputs);
            spent += system.tape.len();
            monitor.holds.is_none() && spent < WORK
        };
        let run = self.simulate_while(tree.map(|tree| tree as &dyn Policy), &start, unsettled);
        Trial {
            start,
            instants: run.map(|run| run.instants).unwrap_or_default(),
            fails: monitor.holds == Some(false),
        }
    }

    /// Those of a few hundred runs that fail.
    pub(crate) fn failing_trials(
        &self,
        property: &Property,
        tree: Option<&Tree>,
    ) -> impl Iterator<Item = Trial> {
        let mut spent = 0;
        let next = move |seed| {
            let trial = (spent <= WORK).then(|| self.trial(property, tree, seed, MAX_PERIODS))?;
            spent += trial.instants.len() * self.system.tape.len();
            Some(trial)
        };
        (0..TRIED_STARTS)
            .map_while(next)
            .filter(|trial| trial.fails)
    }
}
