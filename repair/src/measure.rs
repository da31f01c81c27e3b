//! How good a tree is, by simulation: its margin in hard runs, its return, and its tolerance.
//!
//! Tolerance is the largest perturbation that hard runs survive. It stands for the precision that a proof loses, and
//! predicts which trees can be proved, which the margin alone does not.

use rand::RngExt;
use rayon::prelude::*;
use soundwood_agents::{Demonstrations, LearnError, Spread};
use soundwood_envs::{LANES, Simulator};
use soundwood_trees::{LaneTree, Tree};
use soundwood_verifier::Bounds;

use crate::batch::{Batch, Kind, Row};
use crate::equilibria::Equilibria;
use crate::features::Features;
use crate::grid::{BURST, Grid};
use crate::imitation::Imitation;
use crate::rests::Rests;
use crate::runs::{Policy, Runs};
use crate::{Random, Task, edit, stretching};

/// Tuning sees the margins at these multiples of the perturbation that the tree just survives.
const LEVELS: [f32; 3] = [0.0, 0.7, 1.4];
const FIRST_PERTURBATION: f32 = 0.15;
const LEAST_PERTURBATION: f32 = 0.05;
/// Tolerance is sought between the last two of these powers of two, or else below them, in so many halvings.
const TOLERANCES: [f32; 3] = [-10.0, -6.0, 2.0];
const HALVINGS: usize = 6;
/// The perturbation of the hard runs whose states students learn from.
const VISITING: f32 = 0.2;

/// How many batches measure a return, a tolerance, and a margin in an audit.
const EPISODE_BATCHES: usize = 8;
const TOLERANCE_BATCHES: usize = 8;
const AUDIT_BATCHES: usize = 16;
const AUDIT_SWELLINGS: usize = 4;
/// And how many search the starts on which a proof has failed.
const OPEN_BATCHES: usize = 4;
/// An audit's worst runs take the place of this many of those that tuning sees. Half of them are never replaced.
const ADOPTED: usize = 4;
/// A slow drift shows only in long runs: an audit's, and then tuning's, are this many times as long as usual.
const STRETCHES: [u64; 2] = [50, 10];

/// The states from which the controls' units are taken, and in which closeness to the teacher is measured.
const LESSONS: usize = 1024;

/// An aim above this is finer than one batch measures a return.
const FINE: f64 = 0.95;
/// A margin counts up to here.
const AMPLE: f64 = 0.5;
/// What the whole return is worth, and a margin in a rating: at first, and with caution.
const RETURN_WORTH: [f64; 2] = [0.3, 0.03];
const MARGIN_WORTH: [f64; 2] = [0.1, 0.5];
/// What a leaf and a weight cost.
const LEAF_COST: f64 = 0.006;
const WEIGHT_COST: f64 = 0.004;
/// And a rest at which a run may be late: more than all the margins under perturbation, and less than a failure.
const REST_COST: f64 = 0.4;
/// And a unit of swelling.
const SWELLING_COST: f64 = 0.12;
/// Stretching counts up to here.
const MOST_STRETCHING: f64 = 25.0;

/// A tree that has been measured on many fresh runs.
#[derive(Clone, Debug)]
pub struct Audited {
    pub tree: Tree,
    /// The least of any hard run: at most 1, and negative for a failure.
    pub margin: f64,
    pub tolerance: f32,
    /// The logarithm of how many times a proof by cells would enlarge the volume of its runs, where that proof is expected.
    pub swelling: Option<f64>,
    pub mean_return: f64,
}

pub struct Measures<'a> {
    pub runs: Runs<'a>,
    pub features: Features,
    /// Those that a tree is to avoid, once a proof has failed where no simulated run does.
    pub rests: Option<Rests>,
    pub equilibria: Equilibria,
    /// Where there is one, swelling takes the place of tolerance.
    pub grid: Option<Grid>,
    /// So does stretching, in these groups.
    pub stretched: Vec<usize>,
    /// For each control, half of the span that the teacher uses.
    pub units: Vec<f64>,
    /// In place of `episodes`, where there is no reward.
    imitation: Option<Imitation>,
    /// The hard runs that tuning sees: for each of [`LEVELS`], a batch of each group.
    tests: [Vec<Batch>; 3],
    long_tests: Vec<Batch>,
    /// Counts the lanes of `tests` that have been replaced.
    adopted: usize,
    tolerance_runs: Vec<Batch>,
    episodes: Vec<Batch>,
    /// How much more the teacher earns in the first of those than in all, where the aim is [`FINE`].
    luck: f64,
    perturbation: f32,
    /// The constant action with the best return, and that return.
    pub constant: (Tree, f64),
    /// The best return of the teacher or any tree.
    best_return: f64,
    /// The share of the way from the one to the other that tuning holds on to.
    pub aim: f64,
    /// Whether a proof has run out of work, or rare failures are too many. A margin is then worth more, and a return above the aim hardly anything.
    pub is_cautious: bool,
}

fn least(margins: &Row) -> f64 {
    margins.0.iter().copied().fold(f32::MAX, f32::min).into()
}

fn mean(values: &Row) -> f64 {
    values.0.iter().map(|&value| f64::from(value)).sum::<f64>() / LANES as f64
}

impl<'a> Measures<'a> {
    pub fn new(
        runs: Runs<'a>,
        features: Features,
        task: Task,
        aim: f64,
        random: &mut Random,
    ) -> Result<Self, LearnError> {
        let (like, teacher) = (task.plain, &mut task.taught());
        let claims = (task.properties.iter()).chain(task.rare_failures.map(|rare| rare.0));
        let stretched = claims
            .enumerate()
            .filter(|claim| stretching::limits(task.system, claim.1));
        let mut this = Self {
            stretched: stretched.map(|claim| runs.group_of(claim.0)).collect(),
            equilibria: Equilibria::new(task.system, task.properties, &runs.changes, random),
            luck: 0.0,
            units: Vec::new(),
            imitation: None,
            tests: LEVELS.map(|_| hard(&runs, 1, random)),
            rests: None,
            grid: None,
            is_cautious: false,
            long_tests: Vec::new(),
            adopted: 0,
            tolerance_runs: hard(&runs, TOLERANCE_BATCHES, random),
            episodes: (0..EPISODE_BATCHES)
                .map(|_| runs.draw_episodes(random))
                .collect(),
            perturbation: FIRST_PERTURBATION,
            constant: (like.clone(), f64::NEG_INFINITY),
            best_return: 0.0,
            aim,
            runs,
            features,
        };
        if !(task.world.has_reward() && like.controls().is_empty()) {
            let (seen, spec) = (this.visit(teacher, LESSONS, random), &task.system.spec);
            let width = spec.features.len();
            (this.equilibria).make_room(&Spread::of(width, seen.chunks(width)).deviations);
            let labelled =
                (!spec.controls.is_empty()).then(|| Demonstrations::new(spec, &seen, task.teacher));
            this.units = labelled
                .transpose()?
                .map_or(Vec::new(), |labelled| labelled.units);
            this.imitation = (!task.world.has_reward())
                .then(|| Imitation::new(&seen, width, &this.units, teacher));
        }
        for (at, tree) in edit::constants(&task.system.spec).into_iter().enumerate() {
            let earned = this.mean_return(&tree);
            if at == 0 || earned > this.constant.1 {
                this.constant = (tree, earned.max(f32::MIN.into()));
            }
        }
        if aim > FINE && this.imitation.is_none() {
            let earn = |batch| mean(&this.runs.follow(batch, &mut task.taught(), 0.0, 1, None));
            let earned: Vec<f64> = this.episodes.par_iter().map(earn).collect();
            this.luck = earned[0] - earned.iter().sum::<f64>() / earned.len() as f64;
        }
        let taught = this.earned(teacher);
        this.best_return = taught.max(this.constant.1 + 1e-3 * this.constant.1.abs() + 1e-9);
        Ok(this)
    }

    fn follow(&self, batch: &Batch, tree: &Tree, perturbation: f32, stretch: u64) -> Row {
        (self.runs).follow(batch, &mut LaneTree::new(tree), perturbation, stretch, None)
    }

    fn follow_all(
        &self,
        batches: &[Batch],
        tree: &Tree,
        perturbation: f32,
        stretch: u64,
    ) -> Vec<Row> {
        let follow = |batch| self.follow(batch, tree, perturbation, stretch);
        batches.par_iter().map(follow).collect()
    }

    /// A rough [`Self::mean_return`].
    fn earned(&self, policy: &mut dyn Policy) -> f64 {
        match &self.imitation {
            Some(imitation) => imitation.closeness(policy),
            None => mean(&self.runs.follow(&self.episodes[0], policy, 0.0, 1, None)) - self.luck,
        }
    }

    pub fn mean_return(&self, tree: &Tree) -> f64 {
        if self.imitation.is_some() {
            return self.earned(&mut LaneTree::new(tree));
        }
        let returns = self.follow_all(&self.episodes, tree, 0.0, 1);
        returns.iter().map(mean).sum::<f64>() / returns.len() as f64
    }

    /// How far a return gets from the best constant action's to the best known.
    pub fn share(&self, earned: f64) -> f64 {
        let share = (earned - self.constant.1) / (self.best_return - self.constant.1);
        if share.is_nan() {
            -2.0
        } else {
            share.clamp(-2.0, 1.0)
        }
    }

    fn size(&self, tree: &Tree) -> f64 {
        LEAF_COST * tree.leaves() as f64 + WEIGHT_COST * self.features.cost(tree)
    }

    /// What a tree loses for the rests or the equilibria that it has.
    pub fn lingering(&self, tree: &Tree) -> f64 {
        let (count, effort) =
            (self.rests.as_ref()).map_or((0.0, 0), |rests| rests.count(&mut LaneTree::new(tree)));
        self.runs.spend(effort / 1000);
        REST_COST * (count + self.equilibria.count(tree))
    }

    /// What tuning climbs. In order of weight: a positive margin, the floor on the return, the margins under
    /// perturbation, the return, and a small size.
    pub fn fitness(&self, tree: &Tree) -> f64 {
        let policy = &mut LaneTree::new(tree);
        let mut worst = |batches: &[Batch], perturbation: f32, stretch: u64| {
            let margins = batches
                .iter()
                .map(|batch| self.runs.follow(batch, policy, perturbation, stretch, None));
            let blend = |mut margins: Row| {
                (margins.0.iter_mut()).for_each(|margin| *margin = margin.min(AMPLE as f32));
                0.75 * least(&margins) + 0.25 * mean(&margins)
            };
            margins.map(blend).fold(AMPLE, f64::min)
        };
        let plain = worst(&self.tests[0], 0.0, 1).min(worst(&self.long_tests, 0.0, STRETCHES[1]));
        let perturbed = |at: usize| worst(&self.tests[at], LEVELS[at] * self.perturbation, 1);
        let sturdiness = match &self.grid {
            None if !self.stretched.is_empty() => match plain > 0.0 {
                true => {
                    SWELLING_COST
                        * (MOST_STRETCHING - self.stretching(self.tests.iter().flatten(), tree))
                }
                false => 0.0,
            },
            None => 0.25 * [1, 2].map(perturbed).iter().sum::<f64>(),
            Some(grid) if plain > 0.0 => {
                SWELLING_COST * (BURST[1] - grid.swelling(&self.runs, policy))
            }
            Some(_) => 0.0,
        };
        let share = self.share(self.earned(policy));
        let shortfall = (self.aim + 0.02 - share).max(0.0) * if plain > 0.0 { 1.0 } else { 0.3 };
        3.0 * plain.min(0.1) + sturdiness + RETURN_WORTH[usize::from(self.is_cautious)] * share
            - 6.0 * shortfall
            - self.size(tree)
            - self.lingering(tree)
    }

    /// What ranks finished trees. Twice the tolerance is worth as much as half of the return.
    pub fn rating(&self, audited: &Audited) -> f64 {
        let safety = match audited.margin > 0.0 {
            true => {
                let sturdiness = match audited.swelling {
                    Some(swelling) => -SWELLING_COST * swelling,
                    None => 0.15 * f64::from(pxfm::f_log2f(audited.tolerance)),
                };
                1.0 + sturdiness
                    + MARGIN_WORTH[usize::from(self.is_cautious)] * audited.margin.min(AMPLE)
            }
            false => audited.margin - 1.0,
        };
        let share = self.share(audited.mean_return);
        safety + RETURN_WORTH[usize::from(self.is_cautious)] * share
            - 3.0 * (self.aim - share).max(0.0)
            - 2.0 * self.size(&audited.tree)
            - self.lingering(&audited.tree)
    }

    fn tolerance(&self, tree: &Tree) -> f32 {
        let survives = |power: f32| {
            let margins = self.follow_all(&self.tolerance_runs, tree, pxfm::f_exp2f(power), 1);
            margins.iter().all(|margins| least(margins) > 0.0)
        };
        let halve = |[low, high]: [f32; 2], _| match low.midpoint(high) {
            middle if survives(middle) => [middle, high],
            middle => [low, middle],
        };
        let [lowest, low, high] = TOLERANCES;
        pxfm::f_exp2f(match (0..HALVINGS).fold([low, high], halve)[0] {
            found if found > low => found,
            _ if !survives(lowest) => lowest,
            _ => (1..HALVINGS).fold([lowest, low], halve)[0],
        })
    }

    /// The logarithm of the work that pieces would take, by those of some batches that it limits.
    fn stretching<'b>(&self, batches: impl Iterator<Item = &'b Batch>, tree: &Tree) -> f64 {
        let own = batches.filter(|batch| self.stretched.contains(&batch.group));
        let loads = Vec::from_iter(own.map(|batch| stretching::load(&self.runs, batch, tree)));
        pxfm::f_log(loads.iter().sum::<f64>() / loads.len() as f64).min(MOST_STRETCHING)
    }

    fn swelling(&mut self, tree: &Tree, random: &mut Random) -> Option<f64> {
        if self.grid.is_none() && !self.stretched.is_empty() {
            return Some(self.stretching(hard(&self.runs, 2 * AUDIT_BATCHES, random).iter(), tree));
        }
        let (grid, policy) = (self.grid.as_mut()?, &mut LaneTree::new(tree));
        let swelling = |_| {
            grid.seed = random.random();
            grid.swelling(&self.runs, policy)
        };
        Some((0..AUDIT_SWELLINGS).map(swelling).sum::<f64>() / AUDIT_SWELLINGS as f64)
    }

    /// Tuning is to perturb about as much as this tree survives.
    pub fn focus(&mut self, audited: &Audited) {
        let least = match audited.margin > 0.0 {
            true => LEAST_PERTURBATION.min(2.0 * audited.tolerance),
            false => LEAST_PERTURBATION,
        };
        self.perturbation = audited.tolerance.max(least);
    }

    /// Measures a tree on fresh runs, focuses on it, and hands its worst runs to tuning.
    pub fn audit(&mut self, tree: Tree, random: &mut Random) -> Audited {
        let mut audited = Audited {
            swelling: self.swelling(&tree, random),
            margin: 1.0,
            tolerance: self.tolerance(&tree),
            mean_return: self.mean_return(&tree),
            tree,
        };
        self.focus(&audited);
        self.best_return = self.best_return.max(audited.mean_return);
        let (tree, groups) = (&audited.tree, self.runs.groups().len());
        for (level, multiple) in LEVELS.into_iter().enumerate() {
            let batches = hard(&self.runs, AUDIT_BATCHES, random);
            let margins = self.follow_all(&batches, tree, multiple * self.perturbation, 1);
            (0..groups).for_each(|group| self.adopt_worst(level, group, &batches, &margins));
            if level == 0 {
                audited.margin = margins.iter().map(least).fold(1.0, f64::min);
            }
        }
        self.adopted += ADOPTED;

        let mut long = hard(&self.runs, 1, random);
        long.retain(|batch| audited.margin > 0.0 && self.runs.has_long_runs(batch.group));
        let margin = (self
            .follow_all(&long, tree, 0.0, STRETCHES[0])
            .iter()
            .map(least))
        .fold(1.0, f64::min);
        if margin < 0.5 * audited.margin {
            self.long_tests = long;
        }
        audited.margin = audited.margin.min(margin);
        audited
    }

    /// Hands the worst of a group's runs among `batches` to tuning, at one of its [`LEVELS`].
    fn adopt_worst(&mut self, level: usize, group: usize, batches: &[Batch], margins: &[Row]) {
        let own = (0..batches.len()).filter(|&at| batches[at].group == group);
        let mut runs: Vec<_> = own
            .flat_map(|at| (0..LANES).map(move |lane| (at, lane)))
            .collect();
        runs.sort_by(|a, b| margins[a.0].0[a.1].total_cmp(&margins[b.0].0[b.1]));
        for (count, &(at, lane)) in runs[..ADOPTED].iter().enumerate() {
            self.tests[level][group].adopt(replaced(self.adopted + count), &batches[at], lane);
        }
    }

    /// Hands tuning a tree's worst runs from the boxes of starts on which its proof has failed.
    pub fn remember_open(
        &mut self,
        property: usize,
        tree: &Tree,
        open: &[Vec<Bounds>],
        random: &mut Random,
    ) {
        if open.is_empty() {
            return;
        }
        let group = self.runs.group_of(property);
        for (level, multiple) in LEVELS.into_iter().enumerate() {
            let batches: Vec<Batch> = (0..OPEN_BATCHES)
                .map(|_| self.runs.draw_within(group, open, random))
                .collect();
            let margins = self.follow_all(&batches, tree, multiple * self.perturbation, 1);
            self.adopt_worst(level, group, &batches, &margins);
        }
        self.adopted += ADOPTED;
    }

    /// Makes a counterexample's start that of some runs which tuning sees.
    pub fn remember(&mut self, property: usize, start: &[f64]) {
        let group = self.runs.group_of(property);
        for batch in self.tests.iter_mut().map(|tests| &mut tests[group]) {
            for (row, &value) in batch.starts.iter_mut().zip(start) {
                (0..ADOPTED / 2)
                    .for_each(|count| row.0[replaced(self.adopted + count)] = value as f32);
            }
        }
        self.adopted += ADOPTED / 2;
    }

    /// `count` observations of a policy, one after another: from episodes, and from hard runs under perturbation.
    pub fn visit(&self, policy: &mut dyn Policy, count: usize, random: &mut Random) -> Vec<f32> {
        /// Larger observations are of runs that have blown up.
        const SANE: f32 = 1e9;
        /// A long run is looked at ever more seldom after this many of its observations.
        const KEPT: usize = 20_000;
        let group = random.random_range(0..self.runs.groups().len());
        let (mut seen, mut instants) = (Vec::<f32>::new(), 0usize);
        let width = self.features.len();
        let mut observer = |simulator: &mut Simulator<Row>, going: [bool; LANES]| {
            let features = simulator.observe();
            instants += 1;
            let is_sane = |lane: usize| features.iter().all(|row| row.0[lane].abs() < SANE);
            for lane in (0..LANES).filter(|&lane| going[lane] && is_sane(lane)) {
                if instants.is_multiple_of(1 + seen.len() / (width * KEPT)) {
                    seen.extend(features.iter().map(|row| row.0[lane]));
                }
            }
        };
        self.runs.follow(
            &self.runs.draw_episodes(random),
            policy,
            0.0,
            1,
            Some(&mut observer),
        );
        self.runs.follow(
            &self.runs.draw(group, Kind::Hard, random),
            policy,
            VISITING,
            1,
            Some(&mut observer),
        );
        self.runs.spend((seen.len() / 200) as u64);
        seen.resize(seen.len().max(width), 0.0);
        let rows = (0..count)
            .map(|_| &seen[random.random_range(0..seen.len() / width) * width..][..width]);
        rows.flatten().copied().collect()
    }

    /// The share of ordinary runs of a group that fail: of about `runs`, or of as many as it takes to see `enough` failures.
    /// Tuning gets the worst of them.
    pub fn failure_rate(
        &mut self,
        tree: &Tree,
        group: usize,
        runs: usize,
        enough: usize,
        random: &mut Random,
    ) -> f64 {
        /// Batches between two looks at the count.
        const ROUND: usize = 128;
        let (mut done, mut failures) = (0, 0);
        while done < runs && failures < enough {
            let batches = (runs - done).div_ceil(LANES).min(ROUND);
            let batches: Vec<Batch> = (0..batches)
                .map(|_| self.runs.draw(group, Kind::Ordinary, random))
                .collect();
            let margins = self.follow_all(&batches, tree, 0.0, 1);
            let before = failures;
            failures += margins
                .iter()
                .flat_map(|row| row.0)
                .filter(|&margin| margin <= 0.0)
                .count();
            done += LANES * batches.len();
            if failures > before {
                self.adopt_worst(0, group, &batches, &margins);
                self.adopted += ADOPTED;
            }
        }
        failures as f64 / done as f64
    }
}

/// `count` batches of hard runs for each group, the groups in turn.
fn hard(runs: &Runs, count: usize, random: &mut Random) -> Vec<Batch> {
    let groups = runs.groups().len();
    (0..count * groups)
        .map(|at| runs.draw(at % groups, Kind::Hard, random))
        .collect()
}

/// The lane of a test that the run with this count replaces.
fn replaced(count: usize) -> usize {
    2 * count % LANES
}
