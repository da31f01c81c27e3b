//! From a teacher to a small tree that is useful and proved. The loop, in `search`, takes the smallest trees first:
//!
//! 1. Learn `students` of a few shapes from the teacher, after trying some `regulators`, which need none. For a late claim,
//!    a regulator about its `target` then gets gates (`approach`).
//! 2. `measure` each in simulation: its margin, its return, and the perturbation that it tolerates.
//! 3. Hand the best to the verifier (`proofs`). The first that is proved and useful is the result.
//! 4. Otherwise `tune` them by CMA-ES, on the worst runs, the counterexamples and the failed proofs so far, and away from
//!    `rests`; and go back to 3. Then to 1, with larger shapes.
//!
//! Nothing here is trusted: a verdict comes only from the verifier. Work is counted and not timed, so without a deadline a
//! seed gives the same tree at any thread count.

mod approach;
mod batch;
mod cascades;
mod cma;
mod edit;
mod equilibria;
mod features;
mod grazing;
mod grid;
mod imitation;
mod laws;
mod levels;
mod measure;
mod plant;
mod pockets;
mod policies;
mod practice;
mod proofs;
mod regulators;
mod remoteness;
mod rests;
mod runs;
mod search;
mod still;
mod stretching;
mod students;
mod target;
mod tune;
mod unavoidable;

use std::sync::atomic::Ordering;
use std::time::Instant;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg as Random;
use soundwood_agents::{DistillSettings, LearnError, Splits, Teacher, test_return_of};
use soundwood_envs::{Property, System, World};
use soundwood_trees::Tree;
use soundwood_verifier::Options;

pub use measure::Audited;
pub use practice::{Practice, PracticeSettings, Reward, reward_by_margin};
pub use proofs::Outcomes;

use features::Features;
use measure::Measures;
use policies::Taught;
use proofs::{Proved, Tried};
use runs::Runs;
use search::{BRIEF_PROOF, MAX_SETBACKS};

/// The search for a useful tree leaves this share of the work to the search for any tree that can be proved.
const LAST_RESORT: f64 = 0.1;
/// How many unproved trees are compared with the plain one, and on how many runs.
const COMPARED_TREES: usize = 3;
const COMPARED_RUNS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub system: &'a System,
    /// The same, for the episodes whose return is reported.
    pub world: &'a dyn World,
    pub properties: &'a [Property],
    /// A further claim, which need not be proved, and the share of its runs that may fail.
    pub rare_failures: Option<(&'a Property, f64)>,
    pub teacher: &'a Teacher,
    /// VIPER's tree, and the best one of an earlier repair that was cut short.
    pub plain: &'a Tree,
    pub earlier: Option<&'a Tree>,
    /// Its `depth`, `leaves` and `splits` limit every tree.
    pub settings: &'a DistillSettings,
    /// A tree is useful if its return gets this share of the way from the best constant action's to the teacher's.
    /// With 0, every tree is. Where there is no reward, closeness to the teacher stands for the return.
    pub keep_return: f64,
    /// Whether to seek a smaller tree where the plain one is proved and useful.
    pub shrinks: bool,
    pub seed: u64,
    /// In the units of [`soundwood_verifier::Budget::work`].
    pub work: u64,
    /// What a proof about this system is expected to fit in.
    pub usual_proof: u64,
    pub deadline: Option<Instant>,
    /// For each proof, but for its work and time. Its flag interrupts everything.
    pub options: &'a Options,
    /// Is told of the work so far, and of the best tree whenever that changes.
    pub observer: &'a (dyn Fn(u64, Option<&Audited>) + Sync),
}

impl<'a> Task<'a> {
    fn taught(&self) -> Taught<'a> {
        Taught(self.teacher, &self.system.spec.controls)
    }
}

/// Why repair ended.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Proved,
    /// The property of this name fails from some start under every sequence of actions.
    Unavoidable(String),
    /// It has tried all that it can, or all that its work allows.
    Exhausted,
    Deadline,
}

/// The mean returns by which a tree is useful.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Returns {
    pub constant: f64,
    pub teacher: f64,
    /// The least that a useful tree earns.
    pub floor: f64,
}

pub struct Repaired {
    /// It may be the plain tree.
    pub tree: Tree,
    pub ending: Ending,
    /// A tree that is proved but not useful, where there is no other, and its mean return.
    pub safe: Option<(Tree, f64)>,
    pub returns: Returns,
    pub plain: Outcomes,
    /// The proofs of `tree`, or none.
    pub proofs: Outcomes,
    pub work: u64,
}

struct Repair<'a> {
    task: Task<'a>,
    measures: Measures<'a>,
    random: Random,
    /// The work at which the present search ends, and the return with which a proved tree ends it.
    budget: u64,
    floor: f64,
    /// Whether new tests may read several features.
    is_oblique: bool,
    /// Whether new leaves may have gains. Without, a tree of controls keeps to their levels.
    is_affine: bool,
    /// Whether a tree with a rest at which a run may be late is kept from a full proof.
    shuns_rests: bool,
    candidates: Vec<Audited>,
    tried: Vec<Tried>,
    proved: Vec<Proved>,
    excesses: Vec<(Tree, f64)>,
    /// A property that no tree can satisfy.
    unavoidable: Option<usize>,
}

/// Whether a teacher earns more than every constant action.
pub fn has_learned(world: &dyn World, teacher: &Teacher) -> Result<bool, LearnError> {
    let taught = test_return_of(world, teacher)?;
    // A constant action may well drive the simulator out of its domain.
    let constants = edit::constants(world.spec());
    Ok((constants
        .iter()
        .flat_map(|tree| test_return_of(world, tree)))
    .all(|constant| constant < taught))
}

/// Seeks a tree that is proved and useful. Failing that, it gives the best that is no worse than the plain one.
pub fn repair(task: Task) -> Result<Repaired, LearnError> {
    let (mut repair, returns) = Repair::new(task)?;
    let plain = repair.prove(task.plain, BRIEF_PROOF, None, true)?;
    if repair.has_ended() && task.shrinks {
        repair.shrink()?;
    }
    repair.search()?;
    if repair.best_proved(f64::NEG_INFINITY).is_none() {
        repair.last_resort()?;
    }
    if !task.world.has_reward() {
        repair.draw_nearer()?;
    }

    // A proved tree that earns as much as the plain one is better in every way.
    let floor = repair.floor.min(repair.test_return(task.plain)?);
    let (tree, ending) = match (
        repair
            .best_proved(repair.floor)
            .or(repair.best_proved(floor)),
        repair.unavoidable,
    ) {
        (Some(proved), _) => (proved.tree.clone(), Ending::Proved),
        (None, Some(index)) => (
            task.plain.clone(),
            Ending::Unavoidable(task.properties[index].name.clone()),
        ),
        (None, None) if repair.is_late() => (repair.best_unproved(floor)?, Ending::Deadline),
        (None, None) => (repair.best_unproved(floor)?, Ending::Exhausted),
    };
    let safe = repair.proved.iter().filter(|_| ending != Ending::Proved);
    let safe = safe.max_by(|a, b| a.mean_return.total_cmp(&b.mean_return));
    let proved = repair.proved.iter().find(|proved| proved.tree == tree);
    Ok(Repaired {
        proofs: proved.map_or(Vec::new(), |proved| proved.outcomes.clone()),
        tree,
        safe: safe.map(|safe| (safe.tree.clone(), safe.mean_return)),
        ending,
        returns,
        plain,
        work: repair.measures.runs.work(),
    })
}

impl<'a> Repair<'a> {
    fn new(task: Task<'a>) -> Result<(Self, Returns), LearnError> {
        let (mut random, teacher) = (Random::seed_from_u64(task.seed), &mut task.taught());
        let claims: Vec<&Property> = (task
            .properties
            .iter()
            .chain(task.rare_failures.map(|rare| rare.0)))
        .collect();
        let runs = Runs::new(
            task.system,
            &claims,
            task.world.has_reward(),
            teacher,
            &mut random,
        );
        // Tuning aims above the floor, since the teacher may not be the best that can be had.
        let aim = match task.keep_return {
            0.0 => f64::MIN,
            share => share + 0.5 * share.min(1.0 - share),
        };
        let measures = Measures::new(
            runs,
            Features::new(task.system, &claims),
            task,
            aim,
            &mut random,
        )?;
        let teacher = test_return_of(task.world, task.teacher)?;
        // A constant action may well drive the simulator out of its domain.
        let constant = test_return_of(task.world, &measures.constant.0).ok();
        let constant = constant
            .filter(|_| task.world.has_reward())
            .unwrap_or(measures.constant.1);
        let returns = Returns {
            constant,
            teacher,
            floor: constant + task.keep_return * (teacher - constant),
        };
        let repair = Self {
            task,
            measures,
            random,
            budget: ((1.0 - LAST_RESORT) * task.work as f64) as u64,
            floor: if task.keep_return > 0.0 {
                returns.floor
            } else {
                f64::MIN
            },
            is_oblique: task.settings.splits != Splits::Axis,
            is_affine: !task.system.spec.controls.is_empty(),
            shuns_rests: false,
            candidates: Vec::new(),
            tried: Vec::new(),
            proved: Vec::new(),
            excesses: Vec::new(),
            unavoidable: None,
        };
        Ok((repair, returns))
    }

    /// The best tree that earns at least `floor`, is not refuted, and fails no more often than the plain one; or that one.
    fn best_unproved(&mut self, floor: f64) -> Result<Tree, LearnError> {
        let (plain, groups) = (self.task.plain, 0..self.measures.runs.groups().len());
        let fails = |audited: &Audited| audited.tree == *plain && audited.margin < 0.0;
        let plain_fails = self.is_refuted(plain) || self.candidates.iter().any(fails);
        let mut useful = self.ranked();
        useful.retain(|audited| self.seems_useful(audited));
        for Audited { tree, margin, .. } in useful.into_iter().take(COMPARED_TREES) {
            if self.is_interrupted() {
                break;
            }
            // The verdict of a tree that fails in hard runs is no better than the plain one's, so its return must be.
            let floor = if margin > 0.0 && plain_fails {
                floor
            } else {
                self.test_return(plain)?
            };
            let is_no_worse = groups.clone().all(|group| {
                let [own, plain] = [&tree, plain].map(|tree| {
                    let random = &mut self.random.clone();
                    (self.measures).failure_rate(tree, group, COMPARED_RUNS, usize::MAX, random)
                });
                own <= plain
            });
            if is_no_worse && (margin > 0.0 || plain_fails) && self.test_return(&tree)? >= floor {
                return Ok(tree);
            }
        }
        Ok(plain.clone())
    }

    /// On the episodes whose return a run reports. With no reward, it is the tree's closeness to the teacher.
    fn test_return(&self, tree: &Tree) -> Result<f64, LearnError> {
        match self.task.world.has_reward() {
            true => test_return_of(self.task.world, tree),
            false => Ok(self.measures.mean_return(tree)),
        }
    }

    fn fits(&self, tree: &Tree) -> bool {
        let settings = self.task.settings;
        tree.depth() <= settings.depth
            && settings.leaves.is_none_or(|leaves| tree.leaves() <= leaves)
    }

    fn has_ended(&self) -> bool {
        self.unavoidable.is_some()
            || self
                .best_proved(self.floor)
                .is_some_and(|proved| proved.excess <= 1.0)
    }

    fn setbacks(&self) -> impl Iterator<Item = &Tree> {
        let setbacks = self.tried.iter().filter(|tried| tried.is_setback);
        setbacks.map(|tried| &tried.tree)
    }

    fn is_late(&self) -> bool {
        self.task
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn is_interrupted(&self) -> bool {
        (self.task.options.budget.interrupt.as_ref())
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    fn is_over(&self) -> bool {
        let work = self.measures.runs.work();
        (self.task.observer)(work.min(self.task.work), None);
        let is_stuck = self.floor.is_finite() && self.setbacks().count() >= MAX_SETBACKS;
        work >= self.budget
            || is_stuck
            || self.has_ended()
            || self.is_late()
            || self.is_interrupted()
    }
}
