//! A map from parameters to states, and the table in which it is worked on.

use crate::arithmetic::{Ball, Basis, Generators, Interval, Map, Models, rounding, up};
use crate::program::{Program, Splitter};
use crate::{Failure, require};

/// Larger states count as an overflow. It leaves room for their squares.
pub const MAX_MAGNITUDE: f64 = 1e100;

/// Each run's state is the polynomial at its parameters, plus an error from the generators. It also lies in `hull`.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// For each variable, the coefficient of each monomial.
    polynomials: Vec<f64>,
    pub errors: Generators,
    pub hull: Vec<Interval>,
}

impl State {
    /// A state whose variables all lie in their ranges, with nothing known of how they depend on the parameters.
    pub fn new(basis: &Basis, ranges: impl Iterator<Item = Interval>) -> Self {
        let mut state = Self {
            polynomials: vec![0.0; basis.symbols * basis.monomials()],
            errors: Generators::none(basis.symbols),
            hull: vec![Interval::ZERO; basis.symbols],
        };
        ranges
            .enumerate()
            .for_each(|(variable, range)| state.replace(variable, range));
        state
    }

    /// Each variable is its polynomial of `shapes`, which has no constant, plus something in its range of `rests`. The hull
    /// is left to the caller.
    pub(crate) fn shaped(basis: &Basis, rests: &[Interval], shapes: &[Vec<f64>]) -> Self {
        let mut state = Self::new(basis, rests.iter().copied());
        for (variable, shape) in shapes.iter().enumerate() {
            state.polynomial_mut(variable)[1..].copy_from_slice(shape);
        }
        state
    }

    pub fn polynomial(&self, variable: usize) -> &[f64] {
        let monomials = self.polynomials.len() / self.hull.len();
        &self.polynomials[variable * monomials..][..monomials]
    }

    fn polynomial_mut(&mut self, variable: usize) -> &mut [f64] {
        let monomials = self.polynomials.len() / self.hull.len();
        &mut self.polynomials[variable * monomials..][..monomials]
    }

    /// Lets a variable be anywhere in `range`, whatever the others are.
    pub fn replace(&mut self, variable: usize, range: Interval) {
        let ball = Ball::from(range);
        self.polynomial_mut(variable).fill(0.0);
        self.polynomial_mut(variable)[0] = ball.middle;
        self.errors.replace(variable, ball.radius);
        self.hull[variable] = range;
    }

    /// Makes a variable exactly `span.middle + span.radius · parameter`.
    pub fn tie(&mut self, variable: usize, parameter: usize, span: Ball) {
        self.errors.replace(variable, 0.0);
        let polynomial = self.polynomial_mut(variable);
        (polynomial[0], polynomial[1 + parameter]) = (span.middle, span.radius);
    }

    /// Makes the first variables `map` of a box, whose sides become the parameters.
    pub(crate) fn tie_to(&mut self, map: &Map, sides: &[Interval]) {
        let spans: Vec<Ball> = sides.iter().map(|&side| side.into()).collect();
        let centre: Vec<Interval> = spans
            .iter()
            .map(|span| Interval::point(span.middle))
            .collect();
        let mut middles = vec![Interval::ZERO; map.values.len()];
        map.image(&centre, &mut middles);
        for (variable, middle) in middles.into_iter().map(Ball::from).enumerate() {
            let (polynomial, mut size) = (self.polynomial_mut(variable), 0.0);
            polynomial[0] = middle.middle;
            for ((term, slope), span) in polynomial[1..]
                .iter_mut()
                .zip(map.row(variable))
                .zip(&spans)
            {
                *term = slope * span.radius;
                size += term.abs();
            }
            self.errors
                .replace(variable, up(middle.radius + rounding(1, size)));
        }
    }

    /// Begins a period: the last variables start afresh in these ranges.
    pub(crate) fn refresh(&mut self, fresh: &[Interval]) {
        let first = self.hull.len() - fresh.len();
        fresh
            .iter()
            .enumerate()
            .for_each(|(offset, &range)| self.replace(first + offset, range));
    }

    /// Checks that it is defined and finite.
    pub fn check(&self) -> Result<(), Failure> {
        let finite = Interval::around_zero(MAX_MAGNITUDE);
        let modelled = (self.errors.radii().iter()).all(|&radius| radius <= MAX_MAGNITUDE);
        require(
            modelled && self.hull.iter().all(|&range| finite.contains(range)),
            Failure::Undefined,
        )
    }

    pub fn bytes(&self) -> usize {
        8 * self.polynomials.len() + self.errors.bytes() + 16 * self.hull.len()
    }
}

/// Row i of the table is variable i, and its error symbol stands for that variable's error over its radius.
pub struct Stepper {
    pub models: Models,
    /// The range of each row of order 0.
    pub ranges: Vec<Interval>,
    /// For each variable, the error that may be boxed at each step and still never matter.
    negligible: Vec<f64>,
    /// How many generators are kept for each variable. They delay wrapping for about as many steps.
    pub order: usize,
    symbols: Vec<f64>,
    remainders: Vec<f64>,
}

impl Stepper {
    /// The basis has an error symbol for each variable.
    pub fn new(basis: Basis, negligible: Vec<f64>) -> Self {
        let mut models = Models::new(basis);
        models.reserve(negligible.len());
        Self {
            models,
            ranges: Vec::new(),
            negligible,
            order: 16,
            symbols: Vec::new(),
            remainders: Vec::new(),
        }
    }

    pub fn basis(&self) -> &Basis {
        self.models.basis()
    }

    /// Puts the state into the first rows.
    pub fn load(&mut self, state: &State) {
        for (variable, &radius) in state.errors.radii().iter().enumerate() {
            let polynomial = state.polynomial(variable);
            self.models.set(variable, 0.0, |terms| {
                terms[..polynomial.len()].copy_from_slice(polynomial);
                terms[polynomial.len() + variable] = radius;
            });
        }
        self.ranges.clone_from(&state.hull);
    }

    /// Takes each variable's new value from a row that was computed from the loaded state. The hull is left as it is.
    pub fn store(&mut self, state: &mut State, row: impl Fn(usize) -> usize) {
        self.symbols.clear();
        self.remainders.clear();
        for variable in 0..state.hull.len() {
            let polynomial = state.polynomial_mut(variable);
            polynomial.copy_from_slice(&self.models.row(row(variable))[..polynomial.len()]);
            self.symbols
                .extend_from_slice(self.models.symbols(row(variable)));
            self.remainders.push(self.models.untracked(row(variable)));
        }
        state.errors.advance(
            &mut self.symbols,
            &self.remainders,
            (&self.negligible, self.order),
        );
        self.models.effort += (state.errors.bytes() * state.hull.len() / 16) as u64;
    }

    /// Sets the rows from `first` on to `map` of the quantities that `rows` enclose.
    pub fn project(&mut self, first: usize, map: &Map, rows: &[usize]) {
        self.models.reserve(first + map.values.len());
        for (output, (&value, &error)) in map.values.iter().zip(&map.errors).enumerate() {
            let slopes = map.row(output).iter().map(|&slope| Ball::exact(slope));
            let shift = slopes
                .clone()
                .zip(map.origin.iter().map(|&origin| Ball::exact(-origin)));
            let constant = Ball::sum_of_products(shift) + Ball::new(value, error);
            let terms = slopes
                .zip(rows.iter().copied())
                .filter(|term| term.0.middle != 0.0);
            let terms: smallvec::SmallVec<[_; 8]> = terms.collect();
            self.models.linear(first + output, constant, 0, &terms);
        }
    }

    /// What the last [`Self::store`] added to each variable's error.
    pub fn remainders(&self) -> &[f64] {
        &self.remainders
    }

    /// Stores the values that rows and ranges now have in `slots`, and checks that they are defined and finite.
    pub fn finish(
        &mut self,
        state: &mut State,
        slot: impl Fn(usize) -> usize + Copy,
    ) -> Result<(), Failure> {
        self.store(state, slot);
        state
            .hull
            .iter_mut()
            .enumerate()
            .for_each(|(variable, range)| *range = self.ranges[slot(variable)]);
        state.check()
    }

    /// Adds errors along these columns to a state. Its hull is left as it is.
    pub fn add_errors(&self, state: &mut State, columns: &[f64]) {
        state.errors.add(columns, &self.negligible);
    }

    /// Applies a map to the loaded state.
    pub fn map(
        &mut self,
        map: &Program,
        state: &mut State,
        splitter: &mut dyn Splitter,
    ) -> Result<(), Failure> {
        map.run(&mut self.models, &mut self.ranges, splitter, false);
        self.finish(state, |variable| map.outputs[variable])
    }
}
