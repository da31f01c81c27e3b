//! One run, judged straight from the meaning of the terms, with no diagram and no tableau. Only a part of a CTL formula
//! that is about other runs is looked up.

use super::machine::{Claim, Machine};
use super::space::{Found, Space};
use super::term::{FALSE, Id, Operator, TRUE, Term, Value};

/// A longer run is shown as it was found.
const MAX_SHORTENED: usize = 32;
/// A round of shortening costs about a unit of work for this many values of the trace.
const VALUES_PER_WORK: u64 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// For each state, the index of each variable's value (see [`Machine::show`]).
    pub states: Vec<Vec<usize>>,
    /// The state that follows the last. A run that breaks an invariant just ends.
    pub loops_to: Option<usize>,
}

/// Whether a quantified term holds in a state.
type Given<'a> = &'a dyn Fn(Id, &[usize]) -> bool;

/// The values of some terms at each position of a trace.
struct Values<'a> {
    ids: &'a [Id],
    length: usize,
    values: Vec<Value>,
}

impl Values<'_> {
    fn of(&self, id: Id) -> &[Value] {
        let row = self.ids.binary_search(&id).expect("the term was evaluated");
        &self.values[row * self.length..][..self.length]
    }
}

impl Trace {
    /// `ids` are in order, and have their operands among them.
    fn evaluate<'a>(&self, machine: &Machine, ids: &'a [Id], given: Given) -> Values<'a> {
        let length = self.states.len();
        let next = |at: usize| {
            if at + 1 < length {
                at + 1
            } else {
                self.loops_to.unwrap_or(at)
            }
        };
        let mut table = Values {
            ids,
            length,
            values: Vec::with_capacity(ids.len() * length),
        };
        let mut row = vec![FALSE; length];
        for &id in ids {
            let term = machine.terms[id];
            let mut operands = term.operands().map(|operand| table.of(operand));
            let [a, b, c] = [(); 3].map(|()| operands.next().unwrap_or_default());
            drop(operands);
            row.fill(FALSE);
            // `U` is a least fixed point. After one pass back it is right where the loop begins, and after two everywhere.
            let passes = if matches!(term, Term::Until(..)) {
                2
            } else {
                1
            };
            for at in (0..passes).flat_map(|_| (0..length).rev()) {
                row[at] = match term {
                    Term::Constant(value) => value,
                    Term::Variable(variable) => {
                        machine.variables[variable].values[self.states[at][variable]]
                    }
                    Term::Not(_) => Operator::Equal.apply(a[at], FALSE),
                    Term::Binary(operator, ..) => operator.apply(a[at], b[at]),
                    Term::If(..) => match a[at] {
                        TRUE => b[at],
                        FALSE => c[at],
                        fault => fault,
                    },
                    Term::Fitted {
                        variable, fault, ..
                    } => machine.variables[variable].fitted(a[at], fault),
                    Term::SomeNext(_) | Term::SomeUntil(..) | Term::SomeAlways(_) => {
                        Value::Truth(given(id, &self.states[at]))
                    }
                    Term::Next(_) => a[next(at)],
                    Term::Until(..) => {
                        Value::Truth(b[at] == TRUE || (a[at] == TRUE && row[next(at)] == TRUE))
                    }
                };
            }
            table.values.extend(&row);
        }
        table
    }

    /// The actions that hold in each state.
    pub fn actions<'a>(&self, machine: &'a Machine) -> Vec<Vec<&'a str>> {
        let ids = machine
            .terms
            .needed(machine.actions.iter().map(|(_, id)| *id));
        let in_state = |state: &Vec<usize>| {
            let values = Self {
                states: vec![state.clone()],
                loops_to: None,
            }
            .evaluate(machine, &ids, &|_, _| false);
            let taken = machine
                .actions
                .iter()
                .filter(|(_, id)| values.of(*id) == [TRUE]);
            taken.map(|(name, _)| name.as_str()).collect()
        };
        self.states.iter().map(in_state).collect()
    }

    /// Whether this is a run of the machine that meets the assumptions and breaks the guarantee.
    fn refutes(&self, machine: &Machine, claim: &Claim, ids: &[Id], given: Given) -> bool {
        let values = self.evaluate(machine, ids, given);
        let last = self.states.len() - 1;
        let hold = |ids: &[Id], length: usize| {
            ids.iter()
                .all(|&id| values.of(id)[..length].iter().all(|value| *value == TRUE))
        };
        let is_run = hold(&machine.initial, 1)
            && hold(&machine.invariants, last + 1)
            && hold(&machine.steps, last + usize::from(self.loops_to.is_some()));
        is_run
            && match self.loops_to {
                None => values.of(claim.guarantee)[last] == FALSE,
                Some(start) => {
                    machine
                        .fairness
                        .iter()
                        .all(|&id| values.of(id)[start..].contains(&TRUE))
                        && claim
                            .assumptions
                            .iter()
                            .all(|assumption| hold(&[assumption.formula], 1))
                        && values.of(claim.guarantee)[0] == FALSE
                }
            }
    }

    /// This trace, or a shorter one, if it refutes the claim.
    pub(super) fn confirmed(
        mut self,
        machine: &Machine,
        claim: &Claim,
        space: &Space,
        given: Given,
    ) -> Found<Option<Self>> {
        let rules = [
            &machine.initial,
            &machine.invariants,
            &machine.steps,
            &machine.fairness,
        ];
        let ids = machine
            .terms
            .needed(rules.into_iter().flatten().copied().chain(claim.formulas()));
        space.hold(ids.len() * self.states.len() * size_of::<Value>())?;
        if !self.refutes(machine, claim, &ids, given) {
            return Ok(None);
        }
        while self.states.len() <= MAX_SHORTENED
            && space
                .spend((ids.len() * self.states.len()) as u64 / VALUES_PER_WORK)
                .is_ok()
        {
            let shorter = self
                .shorter()
                .find(|trace| trace.refutes(machine, claim, &ids, given));
            let Some(shorter) = shorter else { break };
            self = shorter;
        }
        Ok(Some(self))
    }

    /// The lassos with one state left out, and those that loop back one state sooner.
    fn shorter(&self) -> impl Iterator<Item = Self> {
        let last = self.states.len() - 1;
        let changes = self.loops_to.into_iter().flat_map(move |start| {
            let skips = (0..last).map(move |at| (at, start - usize::from(at < start)));
            skips.chain((0..last).map(move |start| (last, start)))
        });
        changes
            .filter(move |&(_, start)| start < last)
            .map(|(left_out, start)| {
                let mut states = self.states.clone();
                states.remove(left_out);
                Self {
                    states,
                    loops_to: Some(start),
                }
            })
    }
}
