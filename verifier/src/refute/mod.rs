//! Counterexamples: search with the simulator on the claim's margin, then confirm one run in enclosing arithmetic.

mod confirm;
mod rest;
mod simulate;
mod survey;
mod trial;

use std::sync::OnceLock;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use soundwood_envs::LANES;

pub use simulate::closed_loop;
pub use survey::Survey;

use confirm::confirm;
pub use confirm::replay;
use simulate::{Bench, Score};
use trial::Trial;

use crate::strategy::{Context, Finding, Pool, Strategy, Suspect};
use crate::{Meter, Reason};
use soundwood_kernel::Problem;

/// The runs with the smallest margins, which new ones vary.
const ELITE: usize = 16;

/// Batches of runs are handed out this many at a time, whatever the number of threads.
const BATCHES: usize = 8;

/// One batch in this many has disturbances that vary within a period, where they may. Such a batch costs several others.
const VARIED_EVERY: usize = 3;

/// Most runs last this long after `after`, if the horizon allows; some last ever longer.
const USUAL_LENGTH: u64 = 2_000;

/// However long its runs should be, a batch ends after this much work, or a share of all that the search has had.
const BATCH_WORK: u64 = 400_000;

pub struct Search<'a> {
    problem: &'a Problem<'a>,
    scales: &'a [f64],
    /// Whether a surveyed run has failed.
    is_doubted: bool,
    random: Pcg64Mcg,
    bench: OnceLock<Bench>,
    benches: Pool<Bench>,
    elite: Vec<(Score, Trial)>,
    /// Runs that failed in simulation and wait to be confirmed, the earliest failure last.
    failed: Vec<(Score, Trial)>,
    suspects: Vec<Suspect>,
    /// How many batches have been run.
    batches: usize,
    /// The length of the next long runs.
    long: u64,
    /// The work spent on usual runs, on long ones, and on confirming.
    spent: [u64; 3],
    /// How many runs that failed in simulation could not be confirmed.
    unconfirmed: u64,
    /// Whether a simulated state has ceased to be a number.
    undefined: bool,
}

impl<'a> Search<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            problem: context.problem,
            scales: &context.survey.scales,
            is_doubted: context.survey.has_failure,
            random: Pcg64Mcg::seed_from_u64(0),
            bench: OnceLock::new(),
            benches: Pool::default(),
            elite: Vec::new(),
            failed: Vec::new(),
            suspects: Vec::new(),
            batches: 0,
            long: 4 * USUAL_LENGTH,
            spent: [0; 3],
            unconfirmed: 0,
            undefined: false,
        }
    }

    /// An easy proof is over before this is needed.
    fn bench(&self) -> &Bench {
        self.bench.get_or_init(|| Bench::new(self.problem))
    }

    pub fn suspect(&mut self, suspects: Vec<Suspect>) {
        if !suspects.is_empty() {
            self.suspects = suspects;
        }
    }

    /// Whether a proof or a surveyed run has failed and nothing has been searched yet; or a run has failed in simulation, and confirming
    /// one has not yet proved hard.
    pub fn has_lead(&self) -> bool {
        (self.spent[0] == 0 && (self.is_doubted || !self.suspects.is_empty()))
            || (!self.failed.is_empty() && self.unconfirmed < 20)
    }

    /// Why the claim is probably false, although no counterexample is confirmed.
    pub fn doubt(&self) -> Option<Reason> {
        let undefined = self.undefined.then_some(Reason::Undefined);
        undefined.or((self.unconfirmed > 0).then_some(Reason::Unconfirmed))
    }

    fn file(&mut self, runs: impl Iterator<Item = (Score, Trial)>) {
        for run in runs {
            // Varying a run that has failed would give only more of its kind, which may be a kind that cannot be confirmed.
            match run.0.failure {
                Some(_) => self.failed.push(run),
                None if run.0.undefined => self.undefined = true,
                None => self.elite.push(run),
            }
        }
        self.elite
            .sort_by(|a, b| b.0.badness.total_cmp(&a.0.badness));
        self.elite.truncate(ELITE);
        self.failed.sort_by_key(|run| run.0.failure);
        self.failed.truncate(ELITE);
        self.failed.reverse();
    }

    /// Simulates some batches: suspects, fresh runs, and variations of the elite. Returns the work.
    fn explore(&mut self, batches: usize, length: u64, meter: &Meter) -> u64 {
        let parts = self.bench().parts;
        let (problem, random) = (self.problem, &mut self.random);
        let (resting, resting_work) = match self.batches {
            0 => rest::resting(problem, self.scales, random),
            _ => (Vec::new(), 0),
        };
        let suspects = self
            .suspects
            .iter()
            .map(|suspect| Trial::suspected(problem, suspect));
        let mut suspects = resting.into_iter().chain(suspects);
        let mut trial = || match (suspects.next(), random.random_range(0..8)) {
            (Some(suspect), _) => suspect,
            (None, kind) if kind < 5 || self.elite.is_empty() => {
                Trial::drawn(problem, kind == 0, random)
            }
            (None, _) => self.elite[random.random_range(0..self.elite.len())]
                .1
                .varied(problem, random),
        };
        let mut batch = |index: usize| {
            let parts = if index % VARIED_EVERY == 1 { parts } else { 1 };
            (0..LANES).map(|_| Trial { parts, ..trial() }).collect()
        };
        let batches: Vec<Vec<Trial>> = (self.batches..self.batches + batches)
            .map(&mut batch)
            .collect();
        self.batches += batches.len();
        let limits = (length, BATCH_WORK.max(self.spent[0] / batches.len() as u64));
        let run = |bench: &mut Bench, trials: Vec<Trial>| {
            (bench.run(problem, &trials, limits, meter), trials)
        };
        let results = self
            .benches
            .map(batches, meter, || self.bench().clone(), run);
        let work = resting_work + results.iter().map(|((_, work), _)| work).sum::<u64>();
        self.file(
            results
                .into_iter()
                .flat_map(|((scores, _), trials)| scores.into_iter().zip(trials)),
        );
        work
    }
}

impl Strategy for Search<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (problem, until) = (self.problem, meter.work() + work);
        while meter.work() < until {
            let before = meter.work();
            // Confirming gets half of the work, so that runs which resist it do not end the search.
            let may_confirm =
                self.spent[2] <= self.spent[0] + self.spent[1] || self.unconfirmed == 0;
            if may_confirm && let Some((score, trial)) = self.failed.pop() {
                // Another run may well be confirmed in doubles, which is far cheaper.
                let insistence = (self.unconfirmed + 1).ilog(4) as usize;
                // A late failure of the true run is as good, but each period costs.
                let latest = score
                    .failure
                    .map_or(0, |period| period.saturating_add(period / 4 + 2));
                let run = self.bench().run_of(problem, &trial, latest);
                if let Some(finding) = confirm(problem, run, self.scales, insistence, meter)? {
                    return Ok(finding);
                }
                self.unconfirmed += 1;
                self.spent[2] += meter.work() - before;
                continue;
            }
            let remaining = problem.end().saturating_sub(problem.property.after);
            let is_long = remaining > USUAL_LENGTH && self.spent[1] < self.spent[0];
            let (batches, length) = match is_long {
                true => (1, self.long),
                false => (
                    (self.spent[0] as usize / 5_000).clamp(1, BATCHES),
                    USUAL_LENGTH,
                ),
            };
            let work = self.explore(batches, length, meter);
            self.spent[usize::from(is_long)] += work;
            if is_long {
                self.long = self.long.saturating_mul(4);
            }
            meter.spend(work)?;

            // The simulator sees an ODE only at a few instants, and may miss what made a proof fail.
            let suspects = std::mem::take(&mut self.suspects);
            for suspect in suspects
                .iter()
                .rev()
                .take(if problem.is_continuous() { 2 } else { 0 })
            {
                let trial = Trial::suspected(problem, suspect);
                let run = self.bench().run_of(problem, &trial, suspect.period + 1);
                if let Some(finding) = confirm(problem, run, self.scales, 0, meter)? {
                    return Ok(finding);
                }
            }
        }
        Ok(Finding::Pending)
    }
}
