//! The order in which trees are learnt, tuned and handed to the verifier.

use soundwood_agents::LearnError;
use soundwood_trees::{LaneTree, Tree};

use crate::students::Student::{self, Grown, Ladder};
use crate::{Audited, Repair, edit, stretching};

/// The students of each stage.
const STAGES: [&[Student]; 5] = [
    &[Ladder(2), Ladder(usize::MAX)],
    &[Grown(2, 1), Grown(3, 1), Grown(3, 2)],
    &[Grown(4, 2), Grown(4, 3)],
    &[Grown(6, 3), Grown(8, 4)],
    &[Grown(12, 6), Grown(20, 6)],
];
/// Those for where all of them are far below the teacher.
const LARGE_STAGE: &[Student] = &[Grown(32, 8), Grown(64, 8)];
/// How often all stages are gone through, each time with new students.
const PASSES: usize = 3;
/// How often the best tree is given another leaf, after the last stage.
const ADDED_LEAVES: usize = 2;

/// The work for a property's proof. Easy ones take less than the brief work, and a failure takes all that it is given, so only
/// the best tree of a stage gets the full work: this share of all so far, or the least, and that again for each setback.
pub const BRIEF_PROOF: u64 = 250_000;
const LEAST_FULL_PROOF: u64 = 2_000_000;
const PROOF_SHARE: f64 = 0.5;
/// The tree that stretches least is tuned again so often, and then gets this share of the work that is left.
const RETUNINGS: usize = 2;
const LONG_PROOF_SHARE: f64 = 0.8;
/// A tree whose proof ran out of work ranks as if it had half the tolerance, for each time that it did. Trees with the same
/// kinds of tests and leaves share half of that.
const SETBACK: f64 = 0.15;
/// A tree that loses this much for its rests has one, and is not worth the full work.
const LINGERS: f64 = 0.1;
/// After this many such proofs, it is the verifier that lacks time: the search ends, and the run gives the best tree all of it.
pub const MAX_SETBACKS: usize = 6;
/// The work that is spent on a smaller tree, where the plain one is proved already.
const SHRINKING: u64 = 1_500_000;
/// And that on a tree closer to the teacher, where there is no reward. Of the way from the best constant to the teacher, it
/// stops at this share, or when it gains less than that.
const NEARING: u64 = 3_000_000;
const NEAR: f64 = 0.95;
const NEARER: f64 = 0.02;

impl Repair<'_> {
    pub fn search(&mut self) -> Result<(), LearnError> {
        if let Some(tree) = self.task.earlier.filter(|_| !self.is_over()) {
            let earlier = self.consider(tree.clone());
            self.try_to_prove(&earlier, BRIEF_PROOF)?;
            self.improve(earlier, true)?;
            self.prove_best(self.full_proof())?;
        }
        for pass in 0..PASSES {
            // A rest may lie where no run goes.
            self.shuns_rests = pass == 0;
            self.regulate()?;
            for stage in STAGES {
                self.stage(stage)?;
                if self.needs_pieces() && stage == STAGES[1] {
                    self.prove_least_stretched()?;
                }
                self.prove_best(self.full_proof())?;
                if stage == STAGES[0] && !self.needs_pieces() {
                    self.approach()?;
                    self.try_levels()?;
                    self.try_plain_tests()?;
                }
            }
            self.prune_plain()?;
            for _ in 0..ADDED_LEAVES {
                let best = self.ranked().into_iter().next().filter(|_| !self.is_over());
                if let Some(tree) = best.and_then(|best| self.with_another_leaf(&best)) {
                    let grown = self.consider(tree);
                    self.improve(grown, true)?;
                }
            }
            self.prove_best(self.full_proof())?;
            // The return may need more features than the properties do, and more leaves.
            if !(self.ranked().iter()).any(|audited| self.seems_useful(audited)) {
                self.measures.features.allow_all();
                self.stage(LARGE_STAGE)?;
                self.prove_best(self.full_proof())?;
            }
        }
        Ok(())
    }

    /// Whether stretching limits the proof of a property.
    fn needs_pieces(&self) -> bool {
        let limits = |claim| stretching::limits(self.task.system, claim);
        self.task.properties.iter().any(limits)
    }

    /// Pieces of wide starts are many under any tree, and larger trees stretch them no less. So the best gets one long proof.
    fn prove_least_stretched(&mut self) -> Result<(), LearnError> {
        for _ in 0..RETUNINGS {
            let best = self.ranked().into_iter().next();
            best.map(|best| self.improve(best, true)).transpose()?;
        }
        let left = self.budget.saturating_sub(self.measures.runs.work());
        self.prove_best((LONG_PROOF_SHARE * left as f64) as u64)
    }

    /// VIPER's tree is large, but may lack nothing except a longer proof. And where an oblique tree's proof has run out of
    /// work, tests of single features may suit the verifier better: they leave it the features as its axes.
    fn try_plain_tests(&mut self) -> Result<(), LearnError> {
        if !self.is_over() {
            let plain = self.consider(self.task.plain.clone());
            self.try_to_prove(&plain, self.full_proof())?;
        }
        if self.is_oblique && self.setbacks().any(edit::is_oblique) {
            self.is_oblique = false;
            self.prune_plain()?;
            let (was_affine, has_levels) =
                (self.is_affine, self.measures.features.levels.is_some());
            self.is_affine &= !has_levels;
            STAGES[usize::from(!has_levels)..=2]
                .iter()
                .try_for_each(|stage| self.stage(stage))?;
            (self.is_oblique, self.is_affine) = (true, was_affine);
            self.prove_best(self.full_proof())?;
        }
        Ok(())
    }

    /// Where an affine law's proof has run out of work, a ladder of constant leaves may suit the verifier better.
    fn try_levels(&mut self) -> Result<(), LearnError> {
        if self.measures.features.levels.is_some() && self.setbacks().any(edit::has_gains) {
            self.is_affine = false;
            self.regulate()?;
            self.stage(STAGES[0])?;
            self.is_affine = true;
            self.prove_best(self.full_proof())?;
        }
        Ok(())
    }

    fn prune_plain(&mut self) -> Result<(), LearnError> {
        if self.is_over() {
            return Ok(());
        }
        let plain = self.consider(self.task.plain.clone());
        let pruned = self.simplify(plain);
        self.improve(pruned, false)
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
        (students.into_iter()).try_for_each(|(student, kind)| {
            self.improve(student, kind != Ladder(2) || self.is_affine)
        })
    }

    pub fn improve(&mut self, audited: Audited, may_add_weights: bool) -> Result<(), LearnError> {
        if self.is_over() {
            return Ok(());
        }
        let mut polished = self.polish(audited, may_add_weights);
        // Equilibria are only a guess at what a proof needs, and one that is held is refuted at once.
        if !polished.tree.controls().is_empty() {
            self.try_to_prove(&polished, BRIEF_PROOF)?;
        }
        // A rest lies in the midst of a leaf, which only another test can part.
        for _ in 0..ADDED_LEAVES {
            if polished.margin > 0.0
                && self.lingers(&polished.tree)
                && self.seems_useful(&polished)
                && !self.is_over()
                && let Some(grown) = match polished.tree.controls() {
                    [] => self.with_another_leaf(&polished),
                    _ => self.with_pocket(&polished),
                }
                && self.measures.lingering(&grown) + LINGERS
                    < self.measures.lingering(&polished.tree)
            {
                self.keep(polished);
                let grown = self.consider(grown);
                polished = self.polish(grown, may_add_weights);
            }
        }
        self.keep(polished.clone());
        self.try_to_prove(&polished, BRIEF_PROOF)
    }

    fn lingers(&self, tree: &Tree) -> bool {
        // Equilibria are among the starts, so they always count.
        (self.shuns_rests || !tree.controls().is_empty())
            && self.measures.lingering(tree) >= LINGERS
    }

    pub fn full_proof(&self) -> u64 {
        let least =
            LEAST_FULL_PROOF.max(self.task.usual_proof) * (1 + self.setbacks().count() as u64);
        least.max((PROOF_SHARE * self.measures.runs.work() as f64) as u64)
    }

    pub fn prove_best(&mut self, work: u64) -> Result<(), LearnError> {
        let best = self
            .ranked()
            .into_iter()
            .find(|audited| self.is_ready(audited, work));
        best.map_or(Ok(()), |best| self.try_to_prove(&best, work))
    }

    /// Whether a tree holds in simulation, seems useful, and has not had half as much work for its proof.
    fn is_ready(&self, audited: &Audited, work: u64) -> bool {
        let to_beat = self
            .best_proved(self.floor)
            .map_or(f64::INFINITY, |proved| proved.excess);
        audited.margin > 0.0
            && !(self.excesses.iter())
                .any(|(tree, excess)| *tree == audited.tree && *excess >= to_beat)
            && (work <= BRIEF_PROOF || !self.lingers(&audited.tree))
            && self.seems_useful(audited)
            && !self.has_tried(&audited.tree, work / 2)
    }

    fn try_to_prove(&mut self, audited: &Audited, work: u64) -> Result<(), LearnError> {
        if !self.is_over() && self.is_ready(audited, work) {
            // With a proved tree in hand, another is of use only if its rare failures are rarer.
            let to_beat = self.best_proved(self.floor).map(|proved| proved.excess);
            if to_beat.is_some_and(|excess| self.excess(&audited.tree) >= excess) {
                return Ok(());
            }
            // One whose failures are rare enough takes far longer to find than to prove.
            let is_rare = to_beat.is_some() && self.excess(&audited.tree) <= 1.0;
            let work = work.max(if is_rare { LEAST_FULL_PROOF } else { 0 });
            let left = self.budget.saturating_sub(self.measures.runs.work());
            self.prove(&audited.tree, work.min(left), None, false)?;
            // A run that lingers is stretched too.
            if self.measures.rests.is_none()
                && self.measures.stretched.is_empty()
                && audited.tree.controls().is_empty()
                && !self.is_over()
            {
                let policy = &mut LaneTree::new(&audited.tree);
                self.measures.rests = Some((self.measures.runs).rests(
                    self.task.properties,
                    policy,
                    &mut self.random,
                ));
            }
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
        self.shuns_rests = false;
        (self.measures.aim, self.floor, self.budget) =
            (f64::NEG_INFINITY, f64::NEG_INFINITY, self.task.work);
        if !self.is_over() {
            let best = self.ranked().into_iter().next();
            for tree in edit::constants(&self.task.system.spec) {
                self.consider(tree);
            }
            best.map(|best| self.improve(best, true)).transpose()?;
            self.prove_best(BRIEF_PROOF)?;
            self.prove_best(self.full_proof())?;
        }
        (self.measures.aim, self.floor) = (aim, floor);
        Ok(())
    }

    /// Tunes the proved tree ever closer to the teacher, for as long as its proof stays about as easy.
    pub fn draw_nearer(&mut self) -> Result<(), LearnError> {
        self.budget = self.task.work.min(self.measures.runs.work() + NEARING);
        let mut proved = std::mem::take(&mut self.proved);
        // The plain tree was fitted for closeness alone, and may lack nothing except a longer proof.
        let closest = proved
            .iter()
            .map(|proved| proved.mean_return)
            .reduce(f64::max);
        if closest.is_some_and(|closest| closest < self.measures.mean_return(self.task.plain))
            && !self.is_refuted(self.task.plain)
            && !self.is_over()
        {
            self.prove(self.task.plain, NEARING / 3, None, false)?;
            proved.append(&mut self.proved);
        }
        while let Some(best) = proved
            .iter()
            .max_by(|a, b| a.mean_return.total_cmp(&b.mean_return))
            && let share = self.measures.share(best.mean_return)
            && share < NEAR
            && best.tree != *self.task.plain
            && !self.is_over()
        {
            let hardest = best.outcomes.iter().map(|outcome| outcome.0.work).max();
            let work = BRIEF_PROOF.max(2 * hardest.unwrap_or(0));
            self.measures.aim = share.midpoint(1.0);
            let audited = self.measures.audit(best.tree.clone(), &mut self.random);
            let nearer = self.polish(audited, true);
            if nearer.margin <= 0.0 || self.measures.share(nearer.mean_return) < share + NEARER {
                break;
            }
            self.prove(&nearer.tree, work, None, false)?;
            if self.proved.is_empty() {
                break;
            }
            proved.append(&mut self.proved);
        }
        self.proved = proved;
        Ok(())
    }

    pub fn consider(&mut self, tree: Tree) -> Audited {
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
        let open =
            (self.candidates.iter()).filter(|audited| !self.has_tried(&audited.tree, u64::MAX));
        let kind = |tree: &Tree| (edit::is_oblique(tree), edit::has_gains(tree));
        let rank = |audited: &Audited| {
            let share = |tree: &Tree| {
                f64::from(*tree == audited.tree)
                    .midpoint(f64::from(kind(tree) == kind(&audited.tree)))
            };
            self.measures.rating(audited) - SETBACK * self.setbacks().map(share).sum::<f64>()
        };
        let mut ranked: Vec<_> = open
            .map(|audited| (rank(audited), audited.clone()))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|pair| pair.1).collect()
    }

    /// By the estimate of its return, with a little to spare.
    pub fn seems_useful(&self, audited: &Audited) -> bool {
        self.measures.share(audited.mean_return)
            >= self.measures.aim.midpoint(self.task.keep_return)
    }
}
