//! From a property to the problems that rules work on, and from their lemmas to a proof.

use soundwood_envs::{Horizon, Moment, Property, System};
use soundwood_trees::Tree;

use crate::arithmetic::Interval;
use crate::{Problem, Shown, Tag};

/// The rule that concluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Pieces of the starts were followed to the horizon or the goal.
    Pieces,
    /// Every run stays in, or keeps returning to, a set of grid cells.
    Cells,
    /// The same with a tight box for each leaf of the tree and each cell of a grid.
    Paving,
    /// A paving that cuts only some variables, or none.
    Hulls,
    /// Boxes were followed until they repeated.
    Boxes,
    /// Rational polyhedra were followed, with no error at all.
    Exact,
    /// A linear comparison system bounds the runs.
    SmallGain,
}

/// Where the runs that a rule has followed have been, and how long they took.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    /// Contains each carried variable before `after`, and then each from `after` on.
    ranges: Vec<Interval>,
    /// The control instant by which they have met the goal.
    pub steps: u64,
}

impl Summary {
    pub fn new(problem: &Problem) -> Self {
        Self {
            ranges: vec![Interval::EMPTY; 2 * problem.carried],
            steps: 0,
        }
    }

    /// Notes that runs are in `tube` during a period.
    #[inline(always)]
    pub fn visit(&mut self, problem: &Problem, period: u64, tube: &[Interval]) {
        let first = problem.carried * usize::from(problem.monitor.binds(Moment::Instant(period)));
        for (known, range) in self.ranges[first..][..problem.carried].iter_mut().zip(tube) {
            *known = known.hull(*range);
        }
    }

    /// Contains each carried variable in every period so far.
    pub fn visited(&self) -> Vec<Interval> {
        let (early, late) = self.ranges.split_at(self.ranges.len() / 2);
        early
            .iter()
            .zip(late)
            .map(|(early, late)| early.hull(*late))
            .collect()
    }

    pub fn absorb(&mut self, other: &Self) {
        self.steps = self.steps.max(other.steps);
        for (known, range) in self.ranges.iter_mut().zip(&other.ranges) {
            *known = known.hull(*range);
        }
    }

    /// Only a rule whose theorem has been met may call this.
    pub fn into_lemma(self, problem: &Problem, method: Method, pieces: u64) -> Lemma {
        Lemma {
            problem: problem.tag,
            method,
            pieces,
            summary: self,
        }
    }
}

/// Every run of one [`Problem`] satisfies its claim.
#[derive(Clone, Debug)]
pub struct Lemma {
    problem: Tag,
    method: Method,
    pieces: u64,
    summary: Summary,
}

/// The property holds.
pub type Proof = Shown<Proved>;

#[derive(Clone, Debug, PartialEq)]
pub struct Proved {
    pub method: Method,
    /// How many pieces of the starts, cells or boxes the proof took.
    pub pieces: u64,
    /// With `eventually`: no run needs more periods than this to meet the goal.
    pub steps: Option<u64>,
    /// For each state variable that the proof bounds: its range at every instant that the property is about
    /// (from `after` on, and up to the goal).
    pub bounds: Vec<Option<[f64; 2]>>,
}

/// A property of a system under a policy. It holds if the claim of each of its problems does.
pub struct Statement<'a>(Vec<Problem<'a>>);

impl<'a> Statement<'a> {
    /// If it `may_drop`, each problem leaves out the variables that cannot affect its claim.
    ///
    /// # Panics
    ///
    /// If the system has actions and the policy is missing, or its features and actions are not the system's in its
    /// order (see [`Tree::for_spec`]); or if the property has `eventually` or `at_end` and no horizon, or no starts.
    pub fn new(
        system: &'a System,
        policy: Option<&Tree>,
        property: &'a Property,
        may_drop: bool,
    ) -> Self {
        let spec = &system.spec;
        let fits = |tree: &Tree| {
            tree.features() == spec.features
                && tree.controls() == spec.controls
                && (tree.actions() == spec.actions || !spec.controls.is_empty())
        };
        assert!(
            policy.map_or(spec.actions.len() <= 1 && spec.controls.is_empty(), fits),
            "the policy is not one for this system"
        );
        let has_deadline = property.eventually.is_some() || property.at_end.is_some();
        assert!(
            !(property.initial.is_empty() || has_deadline && property.horizon == Horizon::Forever),
            "the property is not well formed"
        );
        let problems = property.monitors().flat_map(|monitor| {
            let problem = Problem::new(system, policy, property, monitor, may_drop);
            let simulated = problem.simulated(policy, may_drop);
            std::iter::once(problem).chain(simulated)
        });
        Self(problems.collect())
    }

    pub fn problems(&self) -> &[Problem<'a>] {
        &self.0
    }

    /// The proof, given a lemma for each problem in order. `None` if one is missing, or if a dropped variable's equation
    /// may overflow the simulator in the states that its lemma allows.
    pub fn conclude(&self, lemmas: &[Lemma]) -> Option<Proof> {
        let serves = |(problem, lemma): (&Problem, &Lemma)| {
            lemma.problem == problem.tag && problem.drops_safely(&lemma.summary.visited())
        };
        (lemmas.len() == self.0.len() && self.0.iter().zip(lemmas).all(serves)).then_some(())?;
        let (problem, lemma) = (&self.0[0], &lemmas[0]);
        let ends = |range: Interval| {
            (range.is_bounded() && range.is_defined()).then_some([range.lo, range.hi])
        };
        let bounds = problem.state_box(&lemma.summary.ranges[problem.carried..]);
        Some(Shown(Proved {
            method: lemma.method,
            pieces: lemma.pieces,
            steps: problem.monitor.conditions.goal.map(|_| lemma.summary.steps),
            bounds: bounds.into_iter().map(ends).collect(),
        }))
    }
}
