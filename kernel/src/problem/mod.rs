//! A question as the rules see it: only the variables that matter, and programs in place of the tape.

mod cases;
pub(crate) mod law;
mod policy;
mod slice;
mod stage;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use soundwood_envs::{
    Action, Conditions, Decimal, Horizon, Id, Input, Law, Moment, Monitor, Network, Op, Operator,
    Outlook, Property, Range, System, Tape, Time,
};
use soundwood_trees::Tree;

pub use policy::{Decision, Policy, Term, Test};
pub use stage::Stage;
pub(crate) use stage::Stages;

use crate::arithmetic::network::Ending;
use crate::arithmetic::{Enclosure, Interval};
use crate::program::{Arithmetic, Binding, Program, Wiring};
use crate::{Failure, Tag, require};

/// Doubles count periods exactly up to here, and the simulator counts no further.
const COUNTED: u64 = 1 << 53;

/// One claim about a system under a policy. Only a [`Statement`](crate::Statement) owns one, so nobody can change it.
pub struct Problem<'a> {
    pub(crate) tag: Tag,
    pub system: &'a System,
    pub property: &'a Property,
    /// The whole policy, simplified.
    pub tree: Option<Tree>,
    /// The laws of the policy as it was given. Simplifying it may number them anew.
    given_laws: Vec<Law>,
    /// The system's tape, and what was added for this problem.
    pub tape: Tape,
    pub monitor: Monitor,
    /// State variables, unknown constants, and then those that start afresh each period: disturbances, controls and the clock.
    pub variables: Vec<Input>,
    /// How many variables carry their value from one period to the next.
    pub carried: usize,
    /// Each variable's next value or, in continuous time, its rate with the period as the unit of time.
    pub dynamics: Vec<Id>,
    /// The features that the policy reads, any others that might be undefined, and the quantities that it tests.
    pub features: Vec<Id>,
    pub policy: Policy,
    /// If a law saturates, the policy whose leaves are its cases; and how many of the laws are the policy's own.
    unclipped: (Option<Policy>, usize),
    /// For each action that stands for a law, the outputs of its [program](Stage::law).
    laws: Vec<Vec<Id>>,
    /// The policy's network, if it has one that matters.
    pub(crate) wiring: Option<Arc<Wiring>>,
    /// The range in which each variable after the carried ones starts a period.
    pub fresh: Vec<Interval>,
    /// The range of each of them throughout a period.
    pub passing: Vec<Interval>,
    /// The disturbances that may vary within a period, each with its variable and its range.
    pub signals: Vec<(usize, Interval)>,
    /// The boxes of starts, over the carried variables.
    pub starts: Vec<Vec<Interval>>,
    /// For each box of starts, the doubles in it: a range for each of the system's state variables and unknown constants.
    pub limits: Vec<Vec<Interval>>,
    /// No period that the claim is about has a larger index; it may be infinite.
    last_index: f64,
    /// The largest nodes that depend on the period's index alone, and their program.
    timed: (Vec<Id>, Program),
    stages: Mutex<FxHashMap<Vec<[u64; 2]>, Arc<Stage>>>,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(
        system: &'a System,
        policy: Option<&Tree>,
        property: &'a Property,
        monitor: Monitor,
        may_drop: bool,
    ) -> Self {
        let end = property.horizon.end();
        let last_index = if end <= COUNTED {
            end as f64
        } else {
            f64::INFINITY
        };
        Self::up_to(last_index, system, policy, property, monitor, may_drop)
    }

    /// The same claim about the periods that the simulator can count, if a proof of this one says too little of them:
    /// where the period's index has no bound, neither has its exponential, and no overflow shows.
    pub(crate) fn simulated(&self, policy: Option<&Tree>, may_drop: bool) -> Option<Self> {
        let (system, wanted) = (self.system, self.monitor.conditions.iter());
        let roots: Vec<Id> = wanted
            .chain(&system.next)
            .chain(&system.observe)
            .copied()
            .collect();
        let may_overflow = self.last_index.is_infinite()
            && !self.is_continuous()
            && system.tape.inputs(&roots).contains(&Input::Period);
        may_overflow.then(|| {
            Self::up_to(
                COUNTED as f64,
                system,
                policy,
                self.property,
                self.monitor,
                may_drop,
            )
        })
    }

    fn up_to(
        last_index: f64,
        system: &'a System,
        policy: Option<&Tree>,
        property: &'a Property,
        monitor: Monitor,
        may_drop: bool,
    ) -> Self {
        let tree = policy.map(Tree::simplified);
        let given_laws = policy
            .map_or(&[][..], soundwood_envs::Policy::laws)
            .to_vec();
        let mut tape = system.tape.clone();
        let zero = tape.literal(0);
        let flow = system
            .flow
            .as_ref()
            .zip(system.period)
            .filter(|_| property.time == Time::Continuous);
        let equations = flow.map_or(&system.next, |flow| flow.0);
        let wanted: Vec<Id> = monitor.conditions.iter().copied().collect();
        let mut slice = slice::Slice::new(
            system,
            tree.as_ref(),
            equations,
            &wanted,
            property.time,
            last_index,
            may_drop,
        );

        let mut variables = slice.inputs;
        variables.retain(|&input| flow.is_some() || input != Input::Elapsed);
        let dynamics: Vec<Id> = variables
            .iter()
            .map(
                |&input| match (input, flow.map(|flow| tape.literal(flow.1))) {
                    (Input::State(i), Some(period)) => {
                        tape.combine(Operator::Mul, period, equations[i])
                    }
                    (Input::State(i), None) => equations[i],
                    (Input::Elapsed, Some(period)) => period,
                    (_, Some(_)) => zero,
                    (_, None) => tape.input(input),
                },
            )
            .collect();
        let carried =
            variables.partition_point(|input| matches!(input, Input::State(_) | Input::Unknown(_)));
        let deciding = tree.as_ref().filter(|_| slice.needs_policy);
        let given = deciding.map_or(&[][..], soundwood_envs::Policy::laws);
        let mut lowering = policy::Lowering::new(system, &mut tape, &mut slice.features);
        let policy = Policy::lower(deciding, &mut lowering);
        let (unclipped, cases) =
            cases::expand(&policy, given, &system.spec.controls, &mut lowering).unzip();
        let laws = given
            .iter()
            .map(|law| (law, true))
            .chain(cases.iter().flatten().map(|law| (law, false)));
        let laws = Vec::from_iter(laws.map(|law| law::lower(law, system, &variables, &mut tape)));
        let roots = [&dynamics[..], &slice.features, &wanted, &laws.concat()].concat();
        let wire = |network: &Arc<Network>| {
            let ending = match system.spec.controls[..] {
                [] => Ending::gaps(network.outputs()),
                _ => Ending::Controls(system.spec.controls.iter().map(law::range).collect()),
            };
            let noise = system
                .noise
                .iter()
                .map(|&noise| Interval::decimal(noise).hi);
            Wiring::new(network.clone(), ending, noise.collect())
        };
        let wiring = deciding.and_then(Tree::network).map(wire);
        let mut problem = Self {
            wiring: wiring
                .filter(|wiring| wiring.ending.outputs() > 0)
                .map(Arc::new),
            system,
            property,
            tag: Tag::new(),
            policy,
            unclipped: (unclipped, given.len()),
            laws,
            tree,
            given_laws,
            last_index,
            timed: stage::timed_nodes(&tape, &roots),
            tape,
            monitor,
            variables,
            carried,
            dynamics,
            features: slice.features,
            fresh: Vec::new(),
            passing: Vec::new(),
            signals: Vec::new(),
            starts: Vec::new(),
            limits: property
                .initial
                .iter()
                .map(|start| {
                    let unknowns = system.unknowns.iter().map(|unknown| &unknown.1);
                    start
                        .iter()
                        .chain(unknowns)
                        .copied()
                        .map(Interval::inside)
                        .collect()
                })
                .collect(),
            stages: Mutex::default(),
        };
        let enclosed = |start: &[Range], variables: std::ops::Range<usize>| -> Vec<Interval> {
            variables
                .map(|variable| Interval::of_range(problem.range(start, variable)))
                .collect()
        };
        let mut fresh = enclosed(&[], carried..problem.variables.len());
        for (variable, index) in problem.controls() {
            fresh[variable - carried] = law::range(&system.spec.controls[index]);
        }
        let starts = property
            .initial
            .iter()
            .map(|start| enclosed(start, 0..carried))
            .collect();
        let passing = |(&input, &range): (&Input, &Interval)| match (input, system.period) {
            (Input::Elapsed, Some(period)) => range.hull(Interval::decimal(period)),
            _ => range,
        };
        problem.passing = problem.variables[carried..]
            .iter()
            .zip(&fresh)
            .map(passing)
            .collect();
        let may_vary = |&(variable, range): &(usize, Interval)| {
            let is_disturbance = matches!(problem.variables[variable], Input::Disturbance(_));
            is_disturbance && range.lo < range.hi && flow.is_some() && !system.hold_disturbances
        };
        problem.signals = (carried..)
            .zip(fresh.iter().copied())
            .filter(may_vary)
            .collect();
        (problem.fresh, problem.starts) = (fresh, starts);
        problem
    }

    /// The exact range in which a variable starts, given a box of starts.
    pub fn range(&self, start: &[Range], variable: usize) -> Range {
        match self.variables[variable] {
            Input::State(i) => start[i],
            Input::Unknown(i) => self.system.unknowns[i].1,
            Input::Disturbance(i) => self.system.disturbances[i].1,
            _ => Range::point(0.into()),
        }
    }

    /// The policy's network, if it has one that matters.
    pub fn network(&self) -> Option<&Network> {
        self.wiring.as_ref().map(|wiring| &*wiring.network)
    }

    /// That network, if it picks an action.
    pub(crate) fn scores(&self) -> Option<&Arc<Wiring>> {
        self.wiring.as_ref().filter(|_| !self.has_controls())
    }

    /// Roughly the nanoseconds that enclosing its scores on a box takes.
    pub fn scores_effort(&self) -> u64 {
        self.scores()
            .map_or(0, |wiring| 20 * wiring.network.effort() as u64)
    }

    /// Where each of the system's features stands among the problem's, under a network.
    pub(crate) fn sensors(&self) -> impl Iterator<Item = usize> {
        let place = |id| self.features.iter().position(|feature| feature == id);
        (self.system.observe.iter())
            .map(move |id| place(id).expect("a network reads every feature"))
    }

    pub fn is_continuous(&self) -> bool {
        self.property.time == Time::Continuous && self.system.flow.is_some()
    }

    pub fn is_forever(&self) -> bool {
        self.property.horizon == Horizon::Forever
    }

    /// The last control instant that the claim is about.
    pub fn end(&self) -> u64 {
        self.property.horizon.end()
    }

    /// How many actions or laws there are; a system with none has one that does nothing.
    pub fn actions(&self) -> usize {
        self.system.spec.actions.len().max(self.unclipped.1).max(1)
    }

    /// The same policy with a test for each saturation. Its leaves count on from the actions.
    pub fn unclipped(&self) -> &Policy {
        self.unclipped.0.as_ref().unwrap_or(&self.policy)
    }

    /// How many actions there are, with those that only the [unclipped](Self::unclipped) policy takes.
    pub fn cases(&self) -> usize {
        self.actions().max(self.laws.len())
    }

    /// What a moment may do to a set of runs, given each condition's truth value on it. Fails if one may break the claim,
    /// or if the goal may be undefined.
    #[inline(always)]
    pub(crate) fn judge(
        &self,
        moment: Moment,
        truths: Conditions<Interval>,
    ) -> Result<Outlook, Failure> {
        require(
            truths.goal.is_none_or(Interval::is_defined),
            Failure::Undefined,
        )?;
        let outlook = self.monitor.outlook(moment, truths.map(Interval::truth));
        outlook
            .may_fail
            .map_or(Ok(outlook), |clause| Err(Failure::Breaks(clause)))
    }

    /// Whether no dropped variable overflows the simulator while the carried ones stay in `visited`.
    pub(crate) fn drops_safely(&self, visited: &[Interval]) -> bool {
        let kept: Vec<bool> = (0..self.system.state.len())
            .map(|i| self.variables.contains(&Input::State(i)))
            .collect();
        self.is_continuous()
            || slice::stay_finite(
                self.system,
                &kept,
                &self.state_box(visited),
                self.last_index,
            )
    }

    /// Contains a carried variable at time 0, in whichever box it starts.
    pub fn start_range(&self, variable: usize) -> Interval {
        self.starts
            .iter()
            .fold(Interval::EMPTY, |range, start| range.hull(start[variable]))
    }

    pub fn is_time_varying(&self) -> bool {
        !self.timed.0.is_empty()
    }

    pub fn is_noisy(&self) -> bool {
        self.system
            .noise
            .iter()
            .any(|&noise| noise != Decimal::ZERO)
    }

    pub fn has_disturbances(&self) -> bool {
        self.variables
            .iter()
            .any(|input| matches!(input, Input::Disturbance(_)))
    }

    /// Whether a variable keeps its first value for good.
    pub fn is_frozen(&self, variable: usize) -> bool {
        let is_zero =
            |id: Id| matches!(self.tape[id], Op::Literal(value) if value == Decimal::ZERO);
        match (self.variables[variable], self.tape[self.dynamics[variable]]) {
            (Input::Unknown(_), _) => true,
            (Input::State(_), Op::Combine(Operator::Mul, _, rate)) if self.is_continuous() => {
                is_zero(rate)
            }
            (input @ Input::State(_), op) => !self.is_continuous() && op == Op::Input(input),
            _ => false,
        }
    }

    /// The program for `outputs` under `action`. `fixed` gives a range for the period's index, or for nodes above it.
    pub(crate) fn lower<S: Enclosure>(
        &self,
        outputs: &[Id],
        action: Option<Action>,
        fixed: impl Fn(Id) -> Option<Interval>,
    ) -> Program<S> {
        let bind = |id: Id| match (fixed(id), self.tape[id]) {
            (Some(range), _) => Some(Binding::Fixed(range)),
            (_, Op::Input(Input::Action)) => {
                action.map(|action| Binding::Fixed(Interval::point(action.0.into())))
            }
            (_, Op::Input(input)) => match self
                .variables
                .iter()
                .position(|&variable| variable == input)
            {
                Some(variable) => Some(Binding::Variable(variable)),
                None => (input == Input::Elapsed).then_some(Binding::Fixed(Interval::ZERO)),
            },
            _ => None,
        };
        let arithmetic = match (self.is_continuous(), action) {
            (false, _) => Arithmetic::Simulated,
            (true, None) => Arithmetic::Real,
            (true, Some(_)) => Arithmetic::Flow,
        };
        Program::lower(&self.tape, outputs, self.variables.len(), bind, arithmetic)
    }

    /// A box over the carried variables as a range for each state variable, which is unbounded for a dropped one.
    pub fn state_box(&self, variables: &[Interval]) -> Vec<Interval> {
        let mut state = vec![Interval::ENTIRE; self.system.state.len()];
        for (&input, &range) in self.variables.iter().zip(variables) {
            if let Input::State(i) = input {
                state[i] = range;
            }
        }
        state
    }
}
