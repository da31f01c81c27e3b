//! The programs of one period. Periods in which the equations are the same share them.

use std::sync::{Arc, OnceLock};

use soundwood_envs::{Action, Conditions, Id, Input, Op, Tape};

use super::{COUNTED, Problem};
use crate::Tag;
use crate::arithmetic::Interval;
use crate::program::{Arithmetic, Binding, Program};

/// Equations that differ in every period would otherwise fill the memory with stages.
const MAX_KEPT: usize = 4096;

pub struct Stage {
    pub(crate) tag: Tag,
    pub(crate) problem: Tag,
    pub(crate) features: Program,
    pub(crate) conditions: Conditions<Program>,
    /// The value of each node that depends on the period's index alone.
    timed: Vec<Interval>,
    dynamics: Vec<OnceLock<Program>>,
    any_dynamics: OnceLock<Program>,
    laws: Vec<OnceLock<Program>>,
}

impl Stage {
    pub fn tag(&self) -> Tag {
        self.tag
    }

    pub fn features(&self) -> &Program {
        &self.features
    }

    pub fn conditions(&self) -> Conditions<&Program> {
        self.conditions.as_ref()
    }

    #[inline]
    pub fn dynamics(&self, problem: &Problem, action: Action) -> &Program {
        assert!(
            problem.tag == self.problem,
            "the stage is another problem's"
        );
        self.dynamics[action.index()]
            .get_or_init(|| problem.staged(&problem.dynamics, Some(action), &self.timed))
    }

    /// Gives each variable's value once the law that an action stands for has set the controls. Until then they may be
    /// anywhere in their ranges.
    pub fn law(&self, problem: &Problem, action: Action) -> Option<&Program> {
        assert!(
            problem.tag == self.problem,
            "the stage is another problem's"
        );
        let lower = || {
            let mut law = problem.staged(&problem.laws[action.index()], None, &self.timed);
            if let Some(wiring) = &problem.wiring {
                let first = law.attach(wiring, law.outputs[problem.variables.len()..].to_vec());
                (problem.controls())
                    .for_each(|(variable, index)| law.outputs[variable] = first + index);
            }
            law
        };
        Some(self.laws.get(action.index())?.get_or_init(lower))
    }

    /// The most slots that a condition has.
    pub(crate) fn spare(&self) -> usize {
        self.conditions
            .iter()
            .map(Program::slots)
            .max()
            .unwrap_or(0)
    }

    /// Encloses the dynamics under every action at once.
    pub(crate) fn any_dynamics(&self, problem: &Problem) -> &Program {
        self.any_dynamics.get_or_init(|| {
            let actions = Interval::new(0.0, (problem.actions() - 1) as f64);
            let fixed = |id| match problem.tape[id] {
                Op::Input(Input::Action) => Some(actions),
                _ => problem.timed_value(id, &self.timed),
            };
            problem.lower(&problem.dynamics, Some(Action(0)), fixed)
        })
    }

    /// Whether the equations are known about as well as in a single period.
    pub fn is_sharp(&self) -> bool {
        self.timed
            .iter()
            .all(|range| range.is_bounded() && range.width() <= 1e-9 * range.magnitude().max(1.0))
    }
}

/// The nodes under `roots` that depend on the period's index alone and feed one that does not, with a program
/// that encloses them given the index.
pub(super) fn timed_nodes(tape: &Tape, roots: &[Id]) -> (Vec<Id>, Program) {
    let (mut on_period, mut on_other) = (vec![false; tape.len()], vec![false; tape.len()]);
    let mut timed = roots.to_vec();
    for id in tape.needed(roots) {
        let any = |depends: &[bool]| tape[id].operands().any(|operand| depends[operand.index()]);
        (on_period[id.index()], on_other[id.index()]) = match tape[id] {
            Op::Input(input) => (input == Input::Period, input != Input::Period),
            _ => (any(&on_period), any(&on_other)),
        };
        timed.extend(tape[id].operands().filter(|_| on_other[id.index()]));
    }
    timed.retain(|id| on_period[id.index()] && !on_other[id.index()]);
    timed.sort_unstable();
    timed.dedup();
    let index = |id| (tape[id] == Op::Input(Input::Period)).then_some(Binding::Variable(0));
    let program = Program::lower(tape, &timed, 1, index, Arithmetic::Simulated);
    (timed, program)
}

impl Problem<'_> {
    /// Programs that serve `first` and every later period.
    pub fn stage_from(&self, first: u64) -> Arc<Stage> {
        let first = first.min(COUNTED / 2) as f64;
        self.stage(Interval::new(first, self.last_index.max(first)))
    }

    /// Programs that serve every period whose index is in `periods`.
    pub fn stage(&self, periods: Interval) -> Arc<Stage> {
        let timed = self.timed.1.image(&[periods]);
        let key = timed
            .iter()
            .map(|range| [range.lo.to_bits(), range.hi.to_bits()])
            .collect();
        let mut stages = self
            .stages
            .lock()
            .expect("no thread panics while it holds the stages");
        if stages.len() >= MAX_KEPT {
            stages.clear();
        }
        let stage = stages.entry(key).or_insert_with(|| {
            Arc::new(Stage {
                tag: Tag::new(),
                problem: self.tag,
                features: self.features_at(&timed),
                conditions: self
                    .monitor
                    .conditions
                    .map(|truth| self.staged(&[truth], None, &timed)),
                dynamics: vec![OnceLock::new(); self.cases()],
                any_dynamics: OnceLock::new(),
                laws: vec![OnceLock::new(); self.laws.len()],
                timed,
            })
        });
        stage.clone()
    }

    /// The features and then, where a network picks the action, the gaps between its scores.
    fn features_at(&self, timed: &[Interval]) -> Program {
        let mut features = self.staged(&self.features, None, timed);
        if let Some(wiring) = self.scores() {
            let read = self
                .sensors()
                .map(|feature| features.outputs[feature])
                .collect();
            let first = features.attach(wiring, read);
            features.outputs.extend(first..features.slots());
        }
        features
    }

    fn staged(&self, outputs: &[Id], action: Option<Action>, timed: &[Interval]) -> Program {
        self.lower(outputs, action, |id| self.timed_value(id, timed))
    }

    fn timed_value(&self, id: Id, timed: &[Interval]) -> Option<Interval> {
        self.timed.0.binary_search(&id).ok().map(|node| timed[node])
    }
}

/// One thread's memory of which stage serves which period.
#[derive(Default)]
pub struct Stages(Vec<Option<(u64, Arc<Stage>)>>);

impl Stages {
    #[inline]
    pub fn at(&mut self, problem: &Problem, period: u64) -> Arc<Stage> {
        let period = if problem.is_time_varying() { period } else { 0 };
        let place = period as usize % MAX_KEPT;
        if self.0.len() <= place {
            self.0.resize(place + 1, None);
        }
        self.0[place].take_if(|known| known.0 != period);
        let known = self.0[place]
            .get_or_insert_with(|| (period, problem.stage(Interval::point(period as f64))));
        known.1.clone()
    }
}
