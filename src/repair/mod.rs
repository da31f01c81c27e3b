//! Distillation that is guided by the properties, until a tree is proved or the work runs out.
//!
//! An adversary imitates the way in which each property's proof loses precision. VIPER is run again on the states that it
//! drives the students into; the best students are then pruned and their thresholds shifted, in a race against it. Only
//! a tree that withstands it is handed to the verifier, whose counterexamples become the adversary's starts.
//!
//! Nothing here is trusted: the run's verdict comes from the ordinary verifier, on the saved tree.

mod adversary;
mod arena;
mod beam;
mod moves;
mod practice;
mod tune;
mod volley;

use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg as Random;
use rayon::prelude::*;
use soundwood_agents::{DistillSettings, Distiller, Teacher};
use soundwood_trees::Tree;
use soundwood_verifier::{Budget, Options};

pub(crate) use practice::Practice;

use adversary::Adversary;
use tune::Candidate;

use crate::control::Event;
use crate::model::SystemModel;
use crate::results::{DistillResult, PlainTree, PropertyResult, RepairResult, Standing};
use crate::{Control, Error, Experiment};

/// Rounds of VIPER on the adversary's states, and the states that each adds.
const ROUNDS: usize = 24;
const STATES: usize = 1500;

/// Students that race at a time. Tuning one alone fails more often than not.
const FIELD: usize = 8;

/// How many candidates each level of a race has, and for how many runs of an attack each is tuned.
const LEVELS: [(usize, u64); 5] = [(FIELD, 0), (FIELD, 1500), (4, 4500), (2, 12_000), (2, 9000)];

/// A candidate with this share of the leader's fitness may yet overtake it.
const CLOSE: f64 = 0.9;

/// One proof may take this share of the budget, which is enough for the coarsest grid; and that of a race's winner this
/// share, which is enough for a finer one.
const PROOF_SHARE: f64 = 0.04;
const LAST_PROOF_SHARE: f64 = 0.16;

/// The work for a proof of a tree that the adversary has not passed.
const BRIEF_PROOF: u64 = 400_000;

/// Making a proved tree smaller may take this share of the work done so far, and at least the floor.
const SHRINK_SHARE: f64 = 0.15;
const SHRINK_FLOOR: u64 = 500_000;

struct Repair<'a> {
    model: &'a SystemModel,
    control: &'a Control<'a>,
    random: Random,
    adversary: Adversary,
    /// The largest share of sampled episodes in which a built-in's own task may fail.
    failure_rate: Option<f64>,
    budget: u64,
    spent: u64,
    /// The work of the latest attempt at a proof.
    proof_work: u64,
    /// The trees that the verifier has seen, each with the work that it had.
    tried: Vec<(Tree, u64)>,
    /// The proved tree whose sampled failure rate is the lowest, and that rate.
    proved: Option<(f64, Tree)>,
    /// The fittest tree so far.
    best: Option<Candidate>,
}

/// Repairs the `plain` VIPER tree of `teacher` with at most about `work`.
pub fn repair(
    experiment: &Experiment,
    model: &SystemModel,
    teacher: &Teacher,
    (plain, plain_result): (&Tree, &DistillResult),
    work: u64,
    control: &Control,
) -> Result<(Tree, DistillResult), Error> {
    let start = Instant::now();
    control.begin("repairing", Some(work));
    let mut random = Random::seed_from_u64(experiment.seed);
    let practice = Practice::for_repair(model);
    let failure_rate = experiment.settings.repair.failure_rate;
    let (adversary, states) = Adversary::new(
        model,
        failure_rate.is_some(),
        &practice,
        teacher,
        plain,
        &mut random,
    )?;
    let mut repair = Repair {
        model,
        control,
        random,
        adversary,
        failure_rate,
        budget: work,
        spent: 0,
        proof_work: 0,
        tried: Vec::new(),
        proved: None,
        best: None,
    };
    // The plain tree's verdicts are for the record, so a proof that is hard is not worth much.
    let plain_verdicts = repair.verdicts(plain, (work / 100).max(BRIEF_PROOF), false);
    repair.note(plain, &plain_verdicts)?;

    // The adversary ranks the students, so one episode is as good as many.
    let settings = DistillSettings {
        selection_episodes: 1,
        ..experiment.settings.distill.clone()
    };
    let world = control.stopping(&model.system);
    let mut distiller = Distiller::new(&world, teacher, &settings, experiment.seed)?;
    distiller.hide(&repair.adversary.irrelevant_features(&model.system));
    distiller.label(&states)?;
    let mut students = vec![plain.clone()];
    while !repair.is_over()? {
        if students.len() < FIELD {
            students.extend(repair.students(&mut distiller)?);
        }
        repair.race(&mut students)?;
    }
    let is_proved = repair.proved.is_some();
    let tree = match (repair.proved.clone(), repair.best.take()) {
        (Some((_, tree)), _) => repair.shrink(tree)?,
        (None, best) => best.map_or(plain.clone(), |best| best.tree),
    };

    let (mean_return, agreement) = distiller.test(&tree)?;
    let seconds = start.elapsed().as_secs_f64();
    let plain = PlainTree {
        distill: plain_result.clone(),
        properties: plain_verdicts,
    };
    let result = DistillResult {
        seconds: plain_result.seconds + seconds,
        depth: tree.depth(),
        nodes: tree.nodes().len(),
        leaves: tree.leaves(),
        mean_return,
        agreement,
        teacher_return: plain_result.teacher_return,
        repair: Some(Box::new(RepairResult {
            seconds,
            work: repair.spent,
            proved: is_proved,
            plain,
        })),
    };
    Ok((tree, result))
}

impl Repair<'_> {
    fn is_over(&self) -> Result<bool, Error> {
        self.control
            .tell(Event::Reached(self.spent.min(self.budget)));
        self.control.check()?;
        let is_good = |(rate, _): &(f64, Tree)| *rate <= self.failure_rate.unwrap_or(0.0);
        Ok(self.spent >= self.budget || self.proved.as_ref().is_some_and(is_good))
    }

    /// More rounds of VIPER, each on the states into which the adversary drives the last student.
    fn students(&mut self, distiller: &mut Distiller) -> Result<Vec<Tree>, Error> {
        let mut students: Vec<Tree> = Vec::new();
        for _ in 0..ROUNDS {
            let tree = distiller.fit()?.tree.clone();
            distiller.label(&self.adversary.states(&tree, STATES, &mut self.random))?;
            // Fitting takes about this long for each labelled state.
            self.spent += self.adversary.take_work() + distiller.samples() as u64 / 2;
            if !students.contains(&tree) {
                students.push(tree);
            }
            if self.is_over()? {
                break;
            }
        }
        Ok(students)
    }

    /// Successive halving over the fittest students, which it takes from the list.
    fn race(&mut self, students: &mut Vec<Tree>) -> Result<(), Error> {
        let candidate = |tree| Candidate::new(tree, &self.adversary, self.random.random());
        let mut field: Vec<Candidate> = students.drain(..).map(candidate).collect();
        self.tune(&mut field, 0);
        students.extend(
            field
                .drain(FIELD.min(field.len())..)
                .map(|candidate| candidate.tree),
        );
        let is_cheap = !self.adversary.expects_a_long_proof();
        for (level, (size, runs)) in LEVELS.into_iter().enumerate() {
            if self.is_over()? {
                break;
            }
            field.truncate(size);
            field
                .iter_mut()
                .for_each(|candidate| candidate.adversary.share_starts(&self.adversary));
            self.tune(&mut field, runs);
            if self
                .best
                .as_ref()
                .is_none_or(|best| field[0].fitness() > best.fitness())
            {
                self.best = Some(field[0].clone());
            }
            // A long proof is tried in full only on finalists; a brief try may still find one that is short.
            let is_due = is_cheap || size <= 2;
            for (place, candidate) in field
                .iter_mut()
                .enumerate()
                .take(if is_due { 2 } else { 1 })
            {
                if self.is_over()? {
                    break;
                }
                let is_sturdy = is_due && candidate.is_sturdy();
                self.spent += candidate.adversary.take_work();
                let is_winner = level + 1 == LEVELS.len() && place == 0;
                let full = ((if is_winner {
                    LAST_PROOF_SHARE
                } else {
                    PROOF_SHARE
                } * self.budget as f64) as u64)
                    .max(BRIEF_PROOF);
                match (is_sturdy, place) {
                    (true, _) => _ = self.try_to_prove(&candidate.tree, full)?,
                    (false, 0) => _ = self.try_to_prove(&candidate.tree, BRIEF_PROOF)?,
                    (false, _) => {}
                }
            }
            // A leader that is far ahead is a better bet twice over than the runner-up is.
            if level > 2 && field.len() > 1 && field[1].fitness() < CLOSE * field[0].fitness() {
                field[1] = field[0].twin(self.random.random());
            }
        }
        Ok(())
    }

    /// Tunes each candidate for so many runs of an attack, and sorts them, the fittest first.
    fn tune(&mut self, field: &mut [Candidate], runs: u64) {
        let work = self.budget.saturating_sub(self.spent) / field.len() as u64;
        let tune = |candidate: &mut Candidate| candidate.tune(runs, work, &self.control.interrupt);
        self.spent += field.par_iter_mut().with_max_len(1).map(tune).sum::<u64>();
        field.sort_by(|a, b| b.fitness().total_cmp(&a.fitness()));
    }

    /// Returns whether the tree is now the proved one.
    fn try_to_prove(&mut self, tree: &Tree, work: u64) -> Result<bool, Error> {
        if self
            .tried
            .iter()
            .any(|tried| tried.0 == *tree && tried.1 >= work)
        {
            return Ok(false);
        }
        let verdicts = self.verdicts(tree, work, true);
        self.note(tree, &verdicts)
    }

    /// The verdicts under a budget for each; if `hasty`, only up to the first that is no proof.
    fn verdicts(&mut self, tree: &Tree, work: u64, hasty: bool) -> Vec<PropertyResult> {
        let budget = Budget {
            interrupt: Some(self.control.interrupt.clone()),
            ..Budget::of_work(work)
        };
        let (options, mut verdicts) = (
            Options {
                budget,
                draw: false,
                ..Options::default()
            },
            Vec::new(),
        );
        for property in &self.model.properties {
            verdicts.push(self.model.verify(property, Some(tree), &options).0);
            if hasty && Standing::of(&verdicts) != Some(Standing::Proved) {
                break;
            }
        }
        self.proof_work = verdicts.iter().map(|verdict| verdict.work).sum();
        self.spent += self.proof_work;
        self.tried.push((tree.clone(), work));
        verdicts
    }

    /// Learns from a tree's verdicts. Returns whether it is now the proved tree.
    fn note(&mut self, tree: &Tree, verdicts: &[PropertyResult]) -> Result<bool, Error> {
        self.control.check()?;
        for (property, verdict) in verdicts.iter().enumerate() {
            if let Some(run) = verdict.failing_run() {
                self.adversary.remember(
                    property,
                    run.initial.values().chain(run.constants.values()).copied(),
                );
            }
        }
        if Standing::of(verdicts) != Some(Standing::Proved) {
            return Ok(false);
        }
        let rate = self.failure_rate.map_or(0.0, |allowed| {
            self.adversary
                .task_failure_rate(tree, allowed, self.random.random())
        });
        self.spent += self.adversary.take_work();
        let is_better = self
            .proved
            .as_ref()
            .is_none_or(|best| rate <= best.0.max(self.failure_rate.unwrap_or(0.0)));
        if is_better {
            self.proved = Some((rate, tree.clone()));
        }
        Ok(is_better)
    }

    /// Prunes a proved tree, for as long as what is left is proved too.
    fn shrink(&mut self, mut tree: Tree) -> Result<Tree, Error> {
        let until = self.spent + ((SHRINK_SHARE * self.spent as f64) as u64).max(SHRINK_FLOOR);
        let (proof_work, mut failed) = (self.proof_work, Vec::new());
        // All the prunings that the adversary allows; after a failure, half as many.
        let mut prunings = usize::MAX;
        while self.spent + proof_work < until {
            self.control.check()?;
            let mut candidate = Candidate::new(tree.clone(), &self.adversary, self.random.random());
            let pruned = candidate.prune(prunings, until - self.spent, &failed);
            self.spent += candidate.adversary.take_work();
            if pruned == 0 {
                break;
            } else if self.try_to_prove(&candidate.tree, proof_work.max(BRIEF_PROOF / 4))? {
                tree = candidate.tree;
            } else {
                failed.push(candidate.tree);
                prunings = (pruned / 2).max(1);
            }
        }
        Ok(tree)
    }
}
