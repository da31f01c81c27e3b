//! One run in real arithmetic at a high precision, for failures that come after doubles have lost track of it.

use rustc_hash::FxHashMap;
use soundwood_envs::{Action, Input, Op};

use super::{Run, start};
use crate::arithmetic::{Ball, Enclosure, Interval, Precise};
use crate::problem::Problem;
use crate::program::{Instruction, Program};
use crate::step::{Step, series};

/// Enough for 160 bits where each order gains three.
const MAX_ORDER: usize = 60;

/// Lives within one call of [`Precise::with_bits`].
pub struct Anchor {
    bits: usize,
    state: Vec<Precise>,
    programs: FxHashMap<Action, Program<Precise>>,
    action: Action,
}

impl Anchor {
    pub fn new(problem: &Problem, run: &Run, bits: usize) -> Self {
        let mut state: Vec<Precise> = (0..problem.carried)
            .map(|variable| {
                start(problem, run, variable)
                    .map_or_else(|range| Precise::decimal(range.low), Precise::containing)
            })
            .collect();
        state.resize(problem.variables.len(), Precise::whole(0));
        Self {
            bits,
            state,
            programs: FxHashMap::default(),
            action: Action(0),
        }
    }

    /// Sets the variables that start afresh, and returns the range of every variable.
    pub fn begin_period(&mut self, fresh: &[Interval]) -> impl Iterator<Item = Interval> {
        let first = self.state.len() - fresh.len();
        self.state[first..]
            .iter_mut()
            .zip(fresh)
            .for_each(|(value, &range)| *value = Precise::containing(range));
        self.state.iter().map(Precise::bounds)
    }

    pub fn set(&mut self, variable: usize, value: Interval) {
        self.state[variable] = Precise::containing(value);
    }

    /// Takes an action for this period.
    pub fn choose(&mut self, problem: &Problem, period: u64, action: Action) {
        if problem.is_time_varying() {
            self.programs.clear();
        }
        let index = |id| {
            (problem.tape[id] == Op::Input(Input::Period)).then(|| Interval::point(period as f64))
        };
        self.programs
            .entry(action)
            .or_insert_with(|| problem.lower(&problem.dynamics, Some(action), index));
        self.action = action;
    }

    /// Roughly the work of this many products.
    fn work(&self, products: usize) -> u64 {
        (1 + products * (4 + (self.bits / 512).pow(2)) / 10) as u64
    }

    /// Applies the map. Returns the work.
    pub fn map(&mut self) -> u64 {
        let program = &self.programs[&self.action];
        self.state = program.image(&self.state);
        let is_function = |instruction: &&_| matches!(instruction, Instruction::Smooth { .. });
        self.work(
            program.slots()
                + program.instructions.iter().filter(is_function).count() * 2 * self.bits.isqrt(),
        )
    }

    /// Follows the flow through a step whose tube holds the run. Returns the work, or `None` if it is not smooth there.
    pub fn step(&mut self, step: &Step) -> Option<u64> {
        let rates = &self.programs[&self.action];
        let (slots, variables) = (rates.slots(), rates.variables);
        let (mut rows, mut branches, mut balls) = (Vec::new(), Vec::new(), Vec::<Ball>::new());
        rates.evaluate(
            &step
                .tube
                .iter()
                .map(|&range| Precise::containing(range))
                .collect::<Vec<_>>(),
            &mut rows,
        );
        rates.branches(&rows, &mut branches).then_some(())?;
        series(rates, &rows, &branches, MAX_ORDER, &mut balls);
        let remainder = |order: usize, variable: usize| {
            balls[order * slots + variable].bounds() * Interval::point(step.length).power(order)
        };
        let is_small = |order: usize| {
            (0..variables).all(|i| remainder(order, i).magnitude() < 0.5f64.powi(self.bits as i32))
        };
        let last = (2..MAX_ORDER)
            .find(|&order| is_small(order))
            .unwrap_or(MAX_ORDER);

        rates.evaluate(&self.state, &mut rows);
        rows.resize(slots * last, Precise::whole(0));
        for order in 1..last {
            rates.variables_of_order(&mut rows[..], slots, order);
            rates.others_of_order(&mut rows[..], slots, &branches, order);
        }
        let length = Precise::exactly(step.length);
        for (variable, value) in self.state.iter_mut().enumerate() {
            let coefficients = rows[variable..].iter().step_by(slots).rev();
            let sum = coefficients.fold(Precise::whole(0), |sum, c| sum.times(&length).plus(c));
            *value = sum.plus(&Precise::containing(remainder(last, variable)));
        }
        Some(self.work(slots * last * last / 2))
    }
}
