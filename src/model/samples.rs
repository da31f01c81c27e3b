//! Sampled runs of one property, to draw and to point at. They prove nothing.

use soundwood_envs::{Policy, Probe, Property};
use soundwood_trees::Tree;
use soundwood_verifier::{SampledRun, Sampler};

use super::{Instant, Start, SystemModel};

/// No run is followed for longer than this.
pub(crate) const MAX_PERIODS: u64 = 10_000;
/// The operations that tracing one run may take: some tens of milliseconds.
const OPERATIONS: usize = 20_000_000;
/// The batches in which failures are sought, as far as this much work allows.
const BATCHES: u64 = 10;
const WORK: u64 = 30_000;

impl SystemModel {
    /// What `simulate` needs to repeat a sampled run, up to the period in which that was settled.
    fn start_of(&self, property: &Property, run: SampledRun, periods: u64) -> Start {
        let unknowns = self.system.unknowns.iter().map(|(name, _)| name);
        let names = self.system.state.iter().chain(unknowns).cloned();
        Start {
            time: property.time,
            end: Some((
                (run.period + 1).min(periods).min(property.horizon.end()),
                0.0,
            )),
            ..Start::at(names.zip(run.scenario.values).collect(), run.scenario.seed)
        }
    }

    /// A few runs, each until the property is settled, or for `periods`.
    pub(crate) fn sample_runs(
        &self,
        property: &Property,
        tree: Option<&Tree>,
        count: usize,
        periods: u64,
    ) -> Vec<Vec<Instant>> {
        let periods = periods.min(MAX_PERIODS);
        let (runs, _) = Sampler::new(&self.system, tree, property, periods).batch(0);
        let trace = |run| {
            let (start, mut spent) = (self.start_of(property, run, periods), 0);
            // A proof's sets end where the runs arrive.
            let goal = property
                .eventually
                .as_ref()
                .filter(|_| property.at_end.is_none());
            let mut goal = goal.map(|goal| Probe::<f64>::new(&self.system, &[goal.truth]));
            let goes_on = |instant: &Instant| {
                spent += self.system.tape.len();
                spent < OPERATIONS
                    && goal
                        .as_mut()
                        .is_none_or(|goal| goal.read(&instant.inputs)[0] == 0.0)
            };
            let run = self.simulate_while(tree.map(|tree| tree as &dyn Policy), &start, goes_on);
            run.map(|run| run.instants).unwrap_or_default()
        };
        runs.into_iter().take(count).map(trace).collect()
    }

    /// The starts of those of a few hundred runs that fail.
    pub(crate) fn failing_starts(
        &self,
        property: &Property,
        tree: Option<&Tree>,
    ) -> impl Iterator<Item = Start> {
        let (mut sampler, mut spent) = (Sampler::new(&self.system, tree, property, MAX_PERIODS), 0);
        let batch = move |index| {
            let (runs, work) = (spent <= WORK).then(|| sampler.batch(index))?;
            spent += work;
            Some(runs)
        };
        let failing = (0..BATCHES)
            .map_while(batch)
            .flatten()
            .filter(|run| run.fails);
        failing.map(|run| self.start_of(property, run, MAX_PERIODS))
    }
}
