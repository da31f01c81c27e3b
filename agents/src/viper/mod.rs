//! VIPER (Bastani, Pu and Solar-Lezama, 2018): DAgger whose samples count by how much the choice
//! of action matters. Behavioural cloning is its one-round case.

mod cart;
mod data;
mod oblique;
mod regret;
mod samples;

use std::ops::{ControlFlow, Range, RangeInclusive};

use rand::SeedableRng;
use rand::seq::index;
use rand_pcg::Pcg64;
use soundwood_envs::{Action, World};
use soundwood_trees::Tree;

use crate::rollout::{acting, check_spaces, fresh_seeds, greedily, roll_out, test_seeds};
use crate::{ActionValues, DistillSettings, Evaluation, LearnError, Learner, Splits, evaluate};
use data::Dataset;
pub use oblique::Shape;
pub use samples::{Samples, Spread};

/// How many students are scored on the final episodes too. Past the least, one enters only while
/// it might still win, as when the leaders turn out to have been lucky.
const FINALISTS: RangeInclusive<usize> = 4..=12;

/// Up to this depth the last cuts decide how a tree drives, and neither way to rate them is
/// always the better one. Both are tried.
const SHALLOW: usize = 3;

/// An oblique tree is fitted to at most this many of the samples, since each leaf takes its own regressions.
const OBLIQUE_SAMPLES: usize = 4000;

/// One round's tree, simplified, with its record on the common episodes.
#[derive(Clone, Debug)]
pub struct Student {
    pub tree: Tree,
    /// Its place in the order of fitting, from 1.
    pub round: usize,
    pub evaluation: Evaluation,
    /// The mix of mean and worst return that `worst_weight` asks for.
    pub score: f64,
}

/// What an observer sees after each round.
pub struct Round<'a> {
    pub student: &'a Student,
    pub rounds: usize,
}

/// What distillation brought.
#[derive(Clone, Debug)]
pub struct Distilled {
    /// The best student.
    pub tree: Tree,
    /// Its mean return on the test episodes, which fitting and selection never see.
    pub mean_return: f64,
    /// The share of its own states, in those episodes, in which the teacher acts alike.
    pub agreement: f64,
    /// The labelled states.
    pub samples: usize,
    /// Every distinct student, the best first.
    pub students: Vec<Student>,
}

/// Distils `teacher`, whose features and actions must be in `world`'s order. If `observer`
/// breaks, the best student so far is the result.
pub fn distill(
    world: &dyn World,
    teacher: &dyn ActionValues,
    settings: &DistillSettings,
    seed: u64,
    observer: &mut dyn FnMut(&Round) -> ControlFlow<()>,
) -> Result<Distilled, LearnError> {
    let mut distiller = Distiller::new(world, teacher, settings, seed)?;
    let rounds = settings.samples.map_or(settings.rounds, |_| 1);
    for _ in 0..rounds {
        distiller.explore()?;
        let student = distiller.fit()?;
        if observer(&Round { student, rounds }).is_break() {
            break;
        }
    }
    distiller.finish()
}

/// VIPER step by step, for callers that bring states or a ranking of their own.
pub struct Distiller<'a> {
    world: &'a dyn World,
    teacher: &'a dyn ActionValues,
    settings: &'a DistillSettings,
    rng: Pcg64,
    selection_seeds: Range<u64>,
    final_seeds: Range<u64>,
    data: Dataset,
    students: Vec<Student>,
}

impl<'a> Distiller<'a> {
    pub fn new(
        world: &'a dyn World,
        teacher: &'a dyn ActionValues,
        settings: &'a DistillSettings,
        seed: u64,
    ) -> Result<Self, LearnError> {
        settings.validate()?;
        check_spaces(world.spec())?;
        let mut rng = Pcg64::seed_from_u64(seed);
        Ok(Self {
            world,
            teacher,
            settings,
            selection_seeds: fresh_seeds(&mut rng, settings.selection_episodes),
            final_seeds: fresh_seeds(&mut rng, settings.final_episodes),
            rng,
            data: Dataset::new(world.spec()),
            students: Vec::new(),
        })
    }

    /// Has the teacher label `observations`, which lie one after another, and keeps them.
    pub fn label(&mut self, observations: &[f32]) -> Result<(), LearnError> {
        self.data.add(observations, self.teacher)
    }

    /// Labels the states of a round of episodes by the latest student, or at first the teacher.
    pub fn explore(&mut self) -> Result<(), LearnError> {
        let mut seen = self.visit()?;
        if let Some(samples) = self.settings.samples {
            let width = self.data.features();
            while seen.len() < samples * width {
                seen.extend(self.visit()?);
            }
            let chosen = index::sample(&mut self.rng, seen.len() / width, samples);
            let row = |row: usize| &seen[row * width..][..width];
            seen = chosen.into_iter().flat_map(row).copied().collect();
        }
        self.label(&seen)
    }

    fn visit(&mut self) -> Result<Vec<f32>, LearnError> {
        let seeds = fresh_seeds(&mut self.rng, self.settings.rollouts);
        let teacher = greedily(self.teacher, self.world.spec());
        let (_, seen) = match self.students.last() {
            Some(student) => roll_out(self.world, &acting(&student.tree), seeds, true)?,
            None => roll_out(self.world, &teacher, seeds, true)?,
        };
        Ok(seen)
    }

    /// Fits a student to all the data so far, and scores it.
    pub fn fit(&mut self) -> Result<&Student, LearnError> {
        self.fit_within(self.settings.depth)
    }

    fn fit_within(&mut self, depth: usize) -> Result<&Student, LearnError> {
        let (data, leaves) = (&self.data, self.settings.leaves.unwrap_or(usize::MAX));
        let spec = self.world.spec();
        let tree = |nodes: Vec<_>| Tree::new(spec.features.clone(), spec.actions.clone(), &nodes);
        let fits = match self.settings.learner {
            Learner::Cart => vec![tree(cart::fit(data, depth, leaves)?)],
            Learner::Regret if self.settings.splits == Splits::Oblique => {
                let shape = Shape {
                    leaves,
                    depth,
                    directions: usize::MAX,
                    is_oblique: true,
                };
                let features: Vec<usize> = (0..data.features()).collect();
                vec![data.rows(OBLIQUE_SAMPLES).grow(spec, &features, shape)]
            }
            Learner::Regret if depth > SHALLOW => {
                vec![tree(regret::fit(data, depth, leaves, false))]
            }
            Learner::Regret => [false, true]
                .map(|soft| tree(regret::fit(data, depth, leaves, soft)))
                .into(),
        };
        let students = fits
            .into_iter()
            .map(|tree| self.examine(tree?.simplified()));
        let mut students = students.collect::<Result<Vec<_>, _>>()?;
        rank(&mut students);
        self.students.push(students.swap_remove(0));
        Ok(&self.students[self.students.len() - 1])
    }

    fn examine(&self, tree: Tree) -> Result<Student, LearnError> {
        let evaluation = match self.students.iter().find(|other| other.tree == tree) {
            Some(twin) => twin.evaluation.clone(),
            None => evaluate(self.world, &tree, self.selection_seeds.clone())?,
        };
        Ok(Student {
            tree,
            round: self.students.len() + 1,
            score: score(&evaluation, self.settings),
            evaluation,
        })
    }

    /// The students so far, in the order of their rounds.
    pub fn students(&self) -> &[Student] {
        &self.students
    }

    /// Ranks the students, and tests the best.
    pub fn finish(mut self) -> Result<Distilled, LearnError> {
        let deepest = match self.students.last() {
            Some(student) => student.tree.depth(),
            None => self.fit()?.tree.depth(),
        };
        // A shallower tree often drives as well, so ours enter one of each depth on all the data.
        if self.settings.learner == Learner::Regret && self.students.len() > 1 {
            for depth in 1..deepest {
                self.fit_within(depth)?;
            }
        }
        let mut students: Vec<Student> = Vec::new();
        for student in std::mem::take(&mut self.students) {
            if students.iter().all(|other| other.tree != student.tree) {
                students.push(student);
            }
        }
        rank(&mut students);
        let (mut finalists, mut best) = (0, f64::NEG_INFINITY);
        for student in students.iter_mut().take(*FINALISTS.end()) {
            if FINALISTS.contains(&finalists) && student.score <= best {
                break;
            }
            let more = evaluate(self.world, &student.tree, self.final_seeds.clone())?;
            student.evaluation.episodes.extend(more.episodes);
            student.score = score(&student.evaluation, self.settings);
            (finalists, best) = (finalists + 1, best.max(student.score));
        }
        rank(&mut students[..finalists]);

        let tree = students[0].tree.clone();
        let (mean_return, agreement) = self.test(&tree)?;
        Ok(Distilled {
            mean_return,
            agreement,
            tree,
            samples: self.data.len(),
            students,
        })
    }

    /// A tree's mean return on the test episodes, and its agreement with the teacher there.
    pub fn test(&self, tree: &Tree) -> Result<(f64, f64), LearnError> {
        let (test, seen) = roll_out(self.world, &acting(tree), test_seeds(), true)?;
        Ok((test.mean_return(), self.agreement(tree, &seen)?))
    }

    /// The share of an even sample of `seen` on which `tree` acts as the teacher does.
    fn agreement(&self, tree: &Tree, seen: &[f32]) -> Result<f64, LearnError> {
        /// Enough for a standard error under one percentage point.
        const SAMPLE: usize = 3000;
        let states = seen.chunks(self.data.features());
        let stride = states.len().div_ceil(SAMPLE);
        let sample: Vec<f32> = states.step_by(stride).flatten().copied().collect();
        let mut own = vec![Action(0); sample.len() / self.data.features()];
        let mut taught = own.clone();
        acting(tree)(&sample, &mut own)?;
        greedily(self.teacher, self.world.spec())(&sample, &mut taught)?;
        let alike = own
            .iter()
            .zip(&taught)
            .filter(|(own, taught)| own == taught);
        Ok(alike.count() as f64 / own.len() as f64)
    }
}

fn score(evaluation: &Evaluation, settings: &DistillSettings) -> f64 {
    let mean = evaluation.mean_return();
    mean + settings.worst_weight * (evaluation.worst_return() - mean)
}

/// The higher score first; among equals the smaller tree, then the one that saw more data.
fn rank(students: &mut [Student]) {
    students.sort_by(|one, other| {
        (other.score.total_cmp(&one.score))
            .then(one.tree.leaves().cmp(&other.tree.leaves()))
            .then(other.round.cmp(&one.round))
    });
}
