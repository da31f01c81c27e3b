//! The order in which trees are learnt, tuned and handed to the verifier.

use soundwood_agents::LearnError;
use soundwood_trees::Tree;
use soundwood_verifier::Method;

use crate::students::Student::{self, Grown, Ladder};
use crate::{Audited, Repair, edit};

/// The students of each stage.
const STAGES: [&[Student]; 5] = [
    &[Ladder(2), Ladder(usize::MAX)],
    &[Grown(2, 1), Grown(3, 1), Grown(3, 2)],
    &[Grown(4, 2), Grown(4, 3)],
    &[Grown(6, 3), Grown(8, 4)],
    &[Grown(12, 6), Grown(20, 6)],
];
/// How often all stages are gone through, each time with new students.
const PASSES: usize = 3;
/// How often the best tree is given another leaf, after the last stage.
const ADDED_LEAVES: usize = 2;

/// The work for a property's proof. Easy ones take less than the brief work, and a failure takes all that it is given, so only
/// the best tree of a stage gets the full work: the least, or this share of all so far.
pub const BRIEF_PROOF: u64 = 250_000;
const LEAST_FULL_PROOF: u64 = 2_000_000;
const PROOF_SHARE: f64 = 0.25;
/// So many regulators are each given this work, for the one method that suits them and fails fast.
const REGULATORS: usize = 12;
const SMALL_GAIN_PROOF: u64 = 40_000;
/// A tree whose proof ran out of work ranks as if it had half the tolerance, for each time that it did.
const SETBACK: f64 = 0.15;
/// After this many such proofs, it is the verifier that lacks time: the search ends, and the run gives the best tree all of it.
pub const MAX_SETBACKS: usize = 6;
/// The work that is spent on a smaller tree, where the plain one is proved already.
const SHRINKING: u64 = 1_500_000;

impl Repair<'_> {
    pub fn search(&mut self) -> Result<(), LearnError> {
        if let Some(tree) = self.task.earlier.filter(|_| !self.is_over()) {
            let earlier = self.consider(tree.clone());
            self.try_to_prove(&earlier, BRIEF_PROOF)?;
            self.improve(earlier, true)?;
            self.prove_best(self.full_proof())?;
        }
        for _ in 0..PASSES {
            self.regulate()?;
            for stage in STAGES {
                self.stage(stage)?;
                self.prove_best(self.full_proof())?;
                // VIPER's tree is large, but may lack nothing except a longer proof.
                if stage == STAGES[0] && !self.is_over() {
                    let plain = self.consider(self.task.plain.clone());
                    self.try_to_prove(&plain, self.full_proof())?;
                }
            }
            if !self.is_over() {
                let plain = self.consider(self.task.plain.clone());
                let pruned = self.simplify(plain);
                self.improve(pruned, false)?;
                self.prove_best(self.full_proof())?;
            }
            for _ in 0..ADDED_LEAVES {
                let best = self.ranked().into_iter().next().filter(|_| !self.is_over());
                if let Some(tree) = best.and_then(|best| self.with_another_leaf(&best)) {
                    let grown = self.consider(tree);
                    self.improve(grown, true)?;
                }
            }
            self.prove_best(self.full_proof())?;
            // What the return needs, the properties may not.
            if !self
                .ranked()
                .iter()
                .any(|audited| self.seems_useful(audited))
            {
                self.measures.features.allow_all();
            }
        }
        Ok(())
    }

    /// Tries the fittest regulators as they are, and makes the first a candidate.
    fn regulate(&mut self) -> Result<(), LearnError> {
        let trees = if self.is_over() {
            Vec::new()
        } else {
            self.regulators()
        };
        let fittest: Vec<(f64, Tree)> = self.by_fitness(trees).take(REGULATORS).collect();
        for (fitness, tree) in &fittest {
            if *fitness > 0.0 && !self.is_over() {
                self.prove(tree, SMALL_GAIN_PROOF, Some(Method::SmallGain), false)?;
            }
        }
        if let Some((_, tree)) = fittest.into_iter().next().filter(|_| !self.is_over()) {
            self.consider(tree);
        }
        Ok(())
    }

    /// Learns students of these kinds. The best is tried as it is, and then each is tuned.
    fn stage(&mut self, kinds: &[Student]) -> Result<(), LearnError> {
        let mut students: Vec<(Audited, Student)> = Vec::new();
        for (tree, &kind) in self.students(kinds)?.into_iter().zip(kinds) {
            let is_new = |tree: &Tree| students.iter().all(|other| other.0.tree != *tree);
            students.extend(tree.filter(is_new).map(|tree| (self.consider(tree), kind)));
        }
        students.sort_by(|a, b| {
            self.measures
                .rating(&b.0)
                .total_cmp(&self.measures.rating(&a.0))
        });
        if let Some((best, _)) = students.first() {
            self.try_to_prove(best, BRIEF_PROOF)?;
        }
        (students.into_iter())
            .try_for_each(|(student, kind)| self.improve(student, kind != Ladder(2)))
    }

    fn improve(&mut self, audited: Audited, may_add_weights: bool) -> Result<(), LearnError> {
        if self.is_over() {
            return Ok(());
        }
        let polished = self.polish(audited, may_add_weights);
        self.keep(polished.clone());
        self.try_to_prove(&polished, BRIEF_PROOF)
    }

    fn full_proof(&self) -> u64 {
        LEAST_FULL_PROOF.max((PROOF_SHARE * self.measures.runs.work() as f64) as u64)
    }

    fn prove_best(&mut self, work: u64) -> Result<(), LearnError> {
        let best = self
            .ranked()
            .into_iter()
            .find(|audited| self.is_ready(audited, work));
        best.map_or(Ok(()), |best| self.try_to_prove(&best, work))
    }

    /// Whether a tree holds in simulation, seems useful, and has not had half as much work for its proof.
    fn is_ready(&self, audited: &Audited, work: u64) -> bool {
        audited.margin > 0.0
            && self.seems_useful(audited)
            && !self.has_tried(&audited.tree, work / 2)
    }

    fn try_to_prove(&mut self, audited: &Audited, work: u64) -> Result<(), LearnError> {
        if !self.is_over() && self.is_ready(audited, work) {
            let left = self.budget.saturating_sub(self.measures.runs.work());
            self.prove(&audited.tree, work.min(left), None, false)?;
        }
        Ok(())
    }

    /// With a proved plain tree in hand, tries the smallest students for a moment.
    pub fn shrink(&mut self) -> Result<(), LearnError> {
        let (plain, budget) = (std::mem::take(&mut self.proved), self.budget);
        self.budget = budget.min(self.measures.runs.work() + SHRINKING);
        for stage in STAGES {
            self.stage(stage)?;
        }
        self.proved.extend(plain);
        self.budget = budget;
        Ok(())
    }

    /// Gives up the return, to see whether any tree can be proved.
    pub fn last_resort(&mut self) -> Result<(), LearnError> {
        let (aim, floor) = (self.measures.aim, self.floor);
        (self.measures.aim, self.floor, self.budget) =
            (f64::NEG_INFINITY, f64::NEG_INFINITY, self.task.work);
        if !self.is_over() {
            let best = self.ranked().into_iter().next();
            for action in 0..self.task.plain.actions().len() {
                self.consider(edit::constant(self.task.plain, action));
            }
            best.map(|best| self.improve(best, true)).transpose()?;
            self.prove_best(BRIEF_PROOF)?;
            self.prove_best(self.full_proof())?;
        }
        (self.measures.aim, self.floor) = (aim, floor);
        Ok(())
    }

    fn consider(&mut self, tree: Tree) -> Audited {
        let audited = self.measures.audit(tree, &mut self.random);
        self.keep(audited.clone());
        audited
    }

    fn keep(&mut self, audited: Audited) {
        let rating = |audited: &Audited| self.measures.rating(audited);
        if self
            .ranked()
            .first()
            .is_none_or(|best| rating(&audited) > rating(best))
        {
            (self.task.observer)(self.measures.runs.work(), Some(&audited));
        }
        self.candidates.retain(|other| other.tree != audited.tree);
        self.candidates.push(audited);
    }

    /// The trees that the verifier has not settled, the best first.
    pub fn ranked(&self) -> Vec<Audited> {
        let mut ranked = self.candidates.clone();
        ranked.retain(|audited| !self.has_tried(&audited.tree, u64::MAX));
        let rank = |audited: &Audited| {
            let setbacks = self.setbacks().filter(|&tree| *tree == audited.tree);
            self.measures.rating(audited) - SETBACK * setbacks.count() as f64
        };
        ranked.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        ranked
    }

    /// By the estimate of its return, with a little to spare.
    pub fn seems_useful(&self, audited: &Audited) -> bool {
        self.measures.share(audited.mean_return)
            >= self.measures.aim.midpoint(self.task.keep_return)
    }
}
