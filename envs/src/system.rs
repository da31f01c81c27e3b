//! A controlled system with a continuous state: its equations on a tape, and what the names in them mean.

use std::collections::BTreeMap;

use crate::builtin::Native;
use crate::describe::Notes;
use crate::expr::MAX_OPERATIONS;
use crate::{Decimal, Id, Input, Layout, Number, Range, Spec, Symbol, Tape, Time, runge_kutta};

/// Built-ins and users' systems are both this, and the verifier reads nothing else.
#[derive(Clone, Debug)]
pub struct System {
    /// The names of the features and actions. A system with no policy has no actions.
    pub spec: Spec,
    /// The names of the state variables.
    pub state: Vec<String>,
    /// Constants that are known only to lie in a range.
    pub unknowns: Vec<(String, Range)>,
    /// Inputs that take any value in their range, afresh each period.
    pub disturbances: Vec<(String, Range)>,
    /// Whether they keep that value through the period in continuous time too, as they do in the simulator.
    pub hold_disturbances: bool,
    pub tape: Tape,
    /// What each name means in an expression about this system; `t` and `k` are not listed.
    pub names: BTreeMap<String, Id>,
    /// The time between control instants; there is one wherever there is a flow.
    pub period: Option<Decimal>,
    /// The rate of each state variable, if the system is an ODE.
    pub flow: Option<Vec<Id>>,
    /// The simulator's step over a whole period: each state variable's next value. Where there are `substeps`, it is
    /// empty until [`Self::unroll`].
    pub next: Vec<Id>,
    /// `None` where the simulator takes a period in one step.
    pub substeps: Option<Substeps>,
    /// How many Runge-Kutta steps a period takes where the ODE itself is simulated, in continuous time.
    pub flow_substeps: usize,
    /// The features, before noise and the cast to `f32`. They read neither the action nor a disturbance.
    pub observe: Vec<Id>,
    /// The largest sensor error of each feature.
    pub noise: Vec<Decimal>,
    /// The reward of a step. It reads the state after the step, and that step's action and disturbances.
    pub reward: Id,
    /// What is taken off the reward. It reads the state before the step.
    pub cost: Option<Id>,
    /// Whether a step ends the episode. It reads what `reward` does.
    pub terminate: Id,
    pub reset: Reset,
    /// A compiled copy of `next`, `reward`, `cost` and `terminate`. Whoever changes those clears it.
    pub native: Option<Native>,
    pub notes: Notes,
}

/// The equal Runge-Kutta steps that make up a period.
#[derive(Clone, Debug)]
pub struct Substeps {
    pub count: usize,
    /// The time that one takes.
    pub(crate) length: Id,
    /// The state after one.
    pub(crate) next: Vec<Id>,
}

/// Where episodes start.
#[derive(Clone, Debug)]
pub struct Reset {
    /// The range from which each state variable is drawn. A point takes no random number.
    pub ranges: Vec<Range>,
    /// Whether each draw is then rounded to `f32`.
    pub float32: bool,
}

impl Reset {
    /// The start that a draw of `value` gives.
    pub fn rounded(&self, value: f64) -> f64 {
        match self.float32 {
            true => f64::from(value as f32),
            false => value,
        }
    }

    /// The smallest box that holds every start that can be drawn.
    pub fn hull(&self) -> Vec<Range> {
        let end = |end: Decimal| match self.float32 {
            // Sixty places print such an `f32` exactly.
            true => format!("{:.60}", end.nearest() as f32)
                .parse()
                .unwrap_or(end),
            false => end,
        };
        let widened = |range: &Range| Range {
            low: end(range.low).min(range.low),
            high: end(range.high).max(range.high),
        };
        self.ranges.iter().map(widened).collect()
    }
}

impl System {
    /// Makes the simulator take `count` Runge-Kutta steps a period. A map stays as it is.
    pub fn set_substeps(&mut self, count: usize) {
        let Some((flow, period)) = self.flow.as_ref().zip(self.period) else {
            return;
        };
        let length = self.tape.record(|| match count {
            1 => Symbol::literal(period),
            _ => Symbol::literal(period) / Symbol::of(count as f64),
        });
        let (length, next) = (length.0, self.tape.runge_kutta(flow, length.0));
        if next != self.next {
            self.native = None;
        }
        let substeps = |next| Substeps {
            count,
            length,
            next,
        };
        (self.next, self.substeps) = match count {
            1 => (next, None),
            _ => (Vec::new(), Some(substeps(next))),
        };
    }

    /// How many steps the simulator takes in a period.
    pub fn substep_count(&self) -> usize {
        self.substeps.as_ref().map_or(1, |substeps| substeps.count)
    }

    /// Writes out `next`, for a proof in stepped time, with the simulator's own operations in their order.
    /// Returns whether the tape has room for that.
    pub fn unroll(&mut self) -> bool {
        let Some(substeps) = self.substeps.as_ref().filter(|_| self.next.is_empty()) else {
            return true;
        };
        let size = self.tape.needed(&substeps.next).len();
        if self.tape.len() + size * substeps.count > MAX_OPERATIONS {
            return false;
        }
        self.next.clone_from(&substeps.next);
        for index in 1..substeps.count {
            let elapsed = (self.tape).record(|| Symbol::of(index as f64) * Symbol(substeps.length));
            self.next = self.tape.substitute(&substeps.next, |input| match input {
                Input::State(i) => Some(self.next[i]),
                Input::Elapsed => Some(elapsed.0),
                _ => None,
            });
        }
        true
    }

    /// A copy whose simulator follows the runs of this kind of time. In continuous time, the number of its steps in a
    /// period is a multiple of `parts`.
    pub fn in_time(&self, time: Time, parts: usize) -> Self {
        let mut system = self.clone();
        if time == Time::Continuous {
            let count = self.flow_substeps.max(self.substep_count());
            system.set_substeps(count.next_multiple_of(parts));
        }
        system
    }

    /// For each state variable, whether `outputs` read it.
    pub fn variables_read(&self, outputs: &[Id]) -> Vec<bool> {
        let inputs = self.tape.inputs(outputs);
        (0..self.state.len())
            .map(|i| inputs.contains(&Input::State(i)))
            .collect()
    }

    /// For each state variable, whether `outputs` can come to depend on it while the actions are fixed.
    pub fn variables_under(&self, outputs: impl Iterator<Item = Id>) -> Vec<bool> {
        let mut roots: Vec<Id> = outputs.collect();
        let (mut before, mut read) = (Vec::new(), self.variables_read(&roots));
        while read != before {
            roots.extend(
                (self.flow.as_ref().unwrap_or(&self.next))
                    .iter()
                    .zip(&read)
                    .filter_map(|(&next, &read)| read.then_some(next)),
            );
            (before, read) = (read, self.variables_read(&roots));
        }
        read
    }

    pub fn layout(&self) -> Layout {
        Layout {
            states: self.state.len(),
            unknowns: self.unknowns.len(),
            disturbances: self.disturbances.len(),
            controls: self.spec.controls.len(),
        }
    }
}

impl Tape {
    /// The state after one Runge-Kutta step of `length` along `flow`.
    pub(crate) fn runge_kutta(&mut self, flow: &[Id], length: Id) -> Vec<Id> {
        let next = self.record(|| {
            let state: Vec<Symbol> = (0..flow.len())
                .map(Input::State)
                .map(Symbol::input)
                .collect();
            runge_kutta(&state, Symbol(length), |elapsed, state| {
                let elapsed = (Symbol::input(Input::Elapsed) + elapsed).0;
                Symbol::substitute(flow, |input| match input {
                    Input::State(i) => Some(state[i].0),
                    Input::Elapsed => Some(elapsed),
                    _ => None,
                })
            })
        });
        next.into_iter().map(|symbol| symbol.0).collect()
    }
}
