//! A controlled system with a continuous state: its equations on a tape, and what the names in them mean.

use std::collections::BTreeMap;

use crate::builtin::Native;
use crate::{
    Decimal, Id, Input, Layout, Number, Range, Simulator, Spec, Symbol, Tape, runge_kutta,
};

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
    pub tape: Tape,
    /// What each name means in an expression about this system; `t` and `k` are not listed.
    pub names: BTreeMap<String, Id>,
    /// The time between control instants; there is one wherever there is a flow.
    pub period: Option<Decimal>,
    /// The rate of each state variable, if the system is an ODE.
    pub flow: Option<Vec<Id>>,
    /// The simulator's step: each state variable's next value.
    pub next: Vec<Id>,
    /// The features, before noise and the cast to `f32`. They read neither the action nor a disturbance.
    pub observe: Vec<Id>,
    /// The largest sensor error of each feature.
    pub noise: Vec<Decimal>,
    /// The reward of a step. Like `next`, it reads the state before the step.
    pub reward: Id,
    /// Whether a step ends the episode. Like `next`, it reads the state before the step.
    pub terminate: Id,
    pub reset: Reset,
    /// A compiled copy of `next`, `reward` and `terminate`. Whoever changes those clears it.
    pub native: Option<Native>,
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
    /// A copy whose step is a part of a period, and how many parts there are, so that a period follows the ODE with a
    /// relative error of about `tolerance`. It is measured in the first period from `start`, which has the state and the
    /// unknown constants. A step that is already good enough stays.
    pub fn refined(&self, start: &[f64], tolerance: f64) -> (Self, usize) {
        const MAX_SUBSTEPS: usize = 256;
        let first_period = |(system, substeps): &(Self, usize)| {
            let mut simulator = Simulator::<f64>::substepped(system, *substeps);
            simulator.inputs[..start.len()].copy_from_slice(start);
            simulator.advance(0.0);
            simulator.state().to_vec()
        };
        let mut coarse = (self.clone(), 1);
        let Some((flow, period)) = self.flow.as_ref().zip(self.period) else {
            return coarse;
        };
        // A built-in's own step may be of a low order, so even its first rival takes the whole period.
        for substeps in
            (u32::from(self.native.is_none())..=MAX_SUBSTEPS.ilog2()).map(|halvings| 1 << halvings)
        {
            let mut system = Self {
                native: None,
                ..self.clone()
            };
            let length = Decimal::shortest(period.nearest() / substeps as f64).unwrap_or(period);
            system.next = system.tape.runge_kutta(flow, length);
            (system.reward, system.terminate) = (system.next[0], system.next[0]);
            let fine = (system, substeps);
            let (rough, exact) = (first_period(&coarse), first_period(&fine));
            let size = exact.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
            let allowed = size * if substeps == 1 { 1e-12 } else { tolerance };
            match (
                rough
                    .iter()
                    .zip(exact)
                    .all(|(a, b)| (a - b).abs() <= allowed),
                substeps,
            ) {
                (true, 1) => {}
                (true, _) => break,
                (false, _) => coarse = fine,
            }
        }
        coarse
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
                self.next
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
        }
    }
}

impl Tape {
    /// The state after one Runge-Kutta step of `period` along `flow`.
    pub fn runge_kutta(&mut self, flow: &[Id], period: Decimal) -> Vec<Id> {
        let next = self.record(|| {
            let state: Vec<Symbol> = (0..flow.len())
                .map(Input::State)
                .map(Symbol::input)
                .collect();
            runge_kutta(&state, Symbol::literal(period), |elapsed, state| {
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

    /// What `outputs` will be at the next control instant, where the state is `next`.
    pub fn after_step(&mut self, outputs: &[Id], next: &[Id]) -> Vec<Id> {
        let period = self.record(|| Symbol::input(Input::Period) + Symbol::of(1.0));
        self.substitute(outputs, |input| match input {
            Input::State(i) => Some(next[i]),
            Input::Period => Some(period.0),
            _ => None,
        })
    }
}
