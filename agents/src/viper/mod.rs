//! VIPER (Bastani, Pu and Solar-Lezama, 2018): DAgger whose samples count by how much the choice
//! of action matters. Behavioural cloning is its one-round case. For controls the leaves are affine, the teacher's
//! critic says what matters, and the trees grow from round to round until one is as good as the teacher.

mod affine;
mod cart;
mod data;
mod demonstrations;
mod likeness;
mod oblique;
mod regret;
mod samples;

use std::ops::{ControlFlow, Range, RangeInclusive};

use rand::SeedableRng;
use rand::seq::index;
use rand_pcg::Pcg64;
use soundwood_envs::World;
use soundwood_trees::Tree;

use crate::rollout::{Choices, acting, check_spaces, fresh_seeds, greedily, roll_out, test_seeds};
use crate::{ActionValues, DistillSettings, Evaluation, LearnError, Learner, Splits};
use data::Dataset;
pub use demonstrations::Demonstrations;
pub use likeness::Likeness;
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

/// The leaves of trees of controls, among which the rounds are shared, and the states that a round adds.
const SIZES: [usize; 7] = [1, 2, 3, 4, 6, 8, 12];
const NEW_STATES: usize = 1000;
/// A fit has too few samples for more leaves than a full tree of this depth has.
const MAX_AFFINE_DEPTH: usize = 7;
/// A tree of controls is as good as its teacher within this share of the way down to idle controls.
const AS_GOOD: f64 = 0.01;
/// Where nothing is earned, it is within this share of the span of the teacher's controls.
const AS_CLOSE: f64 = 0.02;

/// One round's tree, simplified, with its record on the common episodes.
#[derive(Clone, Debug)]
pub struct Student {
    pub tree: Tree,
    /// Its place in the order of fitting, from 1.
    pub round: usize,
    pub evaluation: Evaluation,
    /// The mix of mean and worst return that `worst_weight` asks for. Where there is no reward, it is
    /// less the tree's gap from the teacher. Trees of controls that are as good as the teacher all score alike.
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
    /// To the teacher, in its own states in those episodes.
    pub likeness: Likeness,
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
        let (ample, student) = (distiller.ample, distiller.fit()?);
        if observer(&Round { student, rounds }).is_break() || student.score >= ample {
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
    /// In its place where there are controls, from the first labels on.
    demonstrations: Option<Demonstrations>,
    /// The score beyond which no student is better.
    ample: f64,
    /// For each control, half of the span that the teacher uses.
    units: Vec<f64>,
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
        if settings.learner == Learner::Cart && !world.spec().controls.is_empty() {
            return Err(LearnError::Setting {
                key: "distill.learner",
                expected: "`regret` where there are `controls`, since `cart` has no affine leaves"
                    .into(),
            });
        }
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut this = Self {
            world,
            teacher,
            settings,
            selection_seeds: fresh_seeds(&mut rng, settings.selection_episodes),
            final_seeds: fresh_seeds(&mut rng, settings.final_episodes),
            rng,
            data: Dataset::new(world.spec()),
            demonstrations: None,
            ample: f64::INFINITY,
            units: Vec::new(),
            students: Vec::new(),
        };
        if !world.spec().controls.is_empty() {
            this.calibrate()?;
        }
        Ok(this)
    }

    /// Has the teacher label `observations`, which lie one after another, and keeps them.
    pub fn label(&mut self, observations: &[f32]) -> Result<(), LearnError> {
        let (spec, teacher) = (self.world.spec(), self.teacher);
        match &mut self.demonstrations {
            _ if spec.controls.is_empty() => self.data.add(observations, teacher),
            Some(known) => known.add(observations, NEW_STATES, teacher),
            None => Demonstrations::new(spec, observations, teacher)
                .map(|new| self.demonstrations = Some(new)),
        }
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
        let (seeds, spec) = (
            fresh_seeds(&mut self.rng, self.settings.rollouts),
            self.world.spec(),
        );
        if let Some(student) = self.students.last() {
            let visit = roll_out(
                self.world,
                &acting(&student.tree, spec),
                seeds.clone(),
                true,
            );
            if let Some((_, seen)) = self.unless_blown_up(visit)? {
                return Ok(seen);
            }
        }
        let (_, seen) = roll_out(self.world, &greedily(self.teacher, spec), seeds, true)?;
        Ok(seen)
    }

    /// A first affine law may well drive the simulator out of its domain, which only makes it a bad student.
    fn unless_blown_up<T>(&self, run: Result<T, LearnError>) -> Result<Option<T>, LearnError> {
        match run {
            Err(LearnError::Env(_)) if !self.world.spec().controls.is_empty() => Ok(None),
            run => run.map(Some),
        }
    }

    /// Takes the scales of controls and of scores from the teacher's own episodes.
    fn calibrate(&mut self) -> Result<(), LearnError> {
        let (world, seeds) = (self.world, &self.selection_seeds);
        let (taught, seen) = roll_out(
            world,
            &greedily(self.teacher, world.spec()),
            seeds.clone(),
            true,
        )?;
        self.units = Demonstrations::new(world.spec(), &seen, self.teacher)?.units;
        self.ample = -AS_CLOSE;
        if world.has_reward() {
            let idle = roll_out(
                world,
                &|_: &[f32], _: &mut Choices| Ok(()),
                seeds.clone(),
                false,
            );
            let idle = self
                .unless_blown_up(idle)?
                .map_or(0.0, |idle| score(&idle.0, self.settings));
            let taught = score(&taught, self.settings);
            self.ample = taught - AS_GOOD * (taught - idle).abs();
        }
        Ok(())
    }

    /// Fits a student to all the data so far, and scores it.
    pub fn fit(&mut self) -> Result<&Student, LearnError> {
        let Some(demonstrations) = &self.demonstrations else {
            return self.fit_within(self.settings.depth);
        };
        let DistillSettings {
            depth,
            leaves,
            rounds,
            samples,
            splits,
            ..
        } = *self.settings;
        let most = leaves
            .unwrap_or(usize::MAX)
            .min(1 << depth.min(MAX_AFFINE_DEPTH));
        let sizes = Vec::from_iter(SIZES.into_iter().filter(|&size| size < most).chain([most]));
        let rounds = samples.map_or(rounds, |_| 1);
        let shares =
            [0, 1].map(|end| (self.students.len() + end).min(rounds) * sizes.len() / rounds);
        // With fewer rounds than sizes, a round fits several.
        let first = shares[0].min(sizes.len() - 1);
        let features = Vec::from_iter(0..self.data.features());
        let student = |&leaves: &usize| {
            let shape = Shape {
                leaves,
                depth,
                directions: usize::MAX,
                is_oblique: splits != Splits::Axis,
            };
            self.examine(demonstrations.grow(&features, shape)?)
        };
        let students = sizes[first..shares[1].max(first + 1)].iter().map(student);
        self.enrol(students.collect::<Result<_, _>>()?)
    }

    /// Keeps the best of a round's students.
    fn enrol(&mut self, mut students: Vec<Student>) -> Result<&Student, LearnError> {
        rank(&mut students);
        self.students.push(students.swap_remove(0));
        Ok(&self.students[self.students.len() - 1])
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
        self.enrol(students.collect::<Result<_, _>>()?)
    }

    fn examine(&self, tree: Tree) -> Result<Student, LearnError> {
        let round = self.students.len() + 1;
        if let Some(twin) = self.students.iter().find(|other| other.tree == tree) {
            return Ok(Student {
                round,
                ..twin.clone()
            });
        }
        let mut student = Student {
            tree,
            round,
            evaluation: Evaluation::default(),
            score: 0.0,
        };
        self.grade(&mut student, self.selection_seeds.clone())?;
        Ok(student)
    }

    /// Adds these episodes to a student's record, and scores it anew.
    fn grade(&self, student: &mut Student, seeds: Range<u64>) -> Result<(), LearnError> {
        let (spec, has_reward) = (self.world.spec(), self.world.has_reward());
        let run = roll_out(self.world, &acting(&student.tree, spec), seeds, !has_reward);
        let Some((more, seen)) = self.unless_blown_up(run)? else {
            student.score = f64::NEG_INFINITY;
            return Ok(());
        };
        student.evaluation.episodes.extend(more.episodes);
        student.score = self.ample.min(match has_reward {
            true => score(&student.evaluation, self.settings),
            false => -Likeness::of(&student.tree, self.teacher, spec, &self.units, &seen)?.gap,
        });
        Ok(())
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
        if self.settings.learner == Learner::Regret
            && self.students.len() > 1
            && self.demonstrations.is_none()
        {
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
            if self.world.has_reward() {
                self.grade(student, self.final_seeds.clone())?;
            }
            (finalists, best) = (finalists + 1, best.max(student.score));
        }
        rank(&mut students[..finalists]);

        let tree = students[0].tree.clone();
        let (mean_return, likeness) = self.test(&tree)?;
        Ok(Distilled {
            mean_return,
            likeness,
            tree,
            samples: (self.demonstrations.as_ref())
                .map_or_else(|| self.data.len(), Demonstrations::count),
            students,
        })
    }

    /// A tree's mean return on the test episodes, and its likeness to the teacher there.
    pub fn test(&self, tree: &Tree) -> Result<(f64, Likeness), LearnError> {
        let spec = self.world.spec();
        let (test, seen) = roll_out(self.world, &acting(tree, spec), test_seeds(), true)?;
        Ok((
            test.mean_return(),
            Likeness::of(tree, self.teacher, spec, &self.units, &seen)?,
        ))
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
