//! CTL under fairness, as in NuSMV: paths are infinite and fair, and a claim is about the initial states that have one.
//!
//! A refutation needs no path. One is sought by dropping the quantifiers that a single run can stand for, which gives
//! an LTL formula that the claim implies (Clarke and Draghicescu, 1988).

use rustc_hash::FxHashMap;

use crate::encode::Encoder;
use crate::machine::{Claim, Logic};
use crate::search::Graph;
use crate::space::{Found, Set, Space};
use crate::term::{Id, Operator, TRUE, Term, Terms};

/// A machine's reachable states, its steps among them, and those states from which a fair run starts.
pub struct Paths {
    pub graph: Graph,
    pub fair: Set,
    /// The conjunction of the inputs' bits. An input belongs to a step, so a state has a path if it has with some input.
    inputs: Set,
}

impl Paths {
    pub fn new(space: &Space, graph: Graph, inputs: Set) -> Found<Self> {
        let fair = space.for_some(&graph.core(space)?, &inputs)?;
        Ok(Self {
            graph,
            fair,
            inputs,
        })
    }

    /// Tells `encoder` where each quantified part of `formulas` holds, among the reachable states.
    pub fn label(
        &self,
        space: &Space,
        encoder: &mut Encoder,
        terms: &Terms,
        formulas: impl IntoIterator<Item = Id>,
    ) -> Found<()> {
        let graph = &self.graph;
        for id in terms.needed(formulas) {
            let mut fair = |id| space.and(&encoder.set(id, false)?, &self.fair);
            let states = match terms[id] {
                Term::SomeNext(a) => graph.before(space, &fair(a)?)?,
                Term::SomeUntil(a, b) => graph.until(space, &fair(a)?, &fair(b)?)?,
                Term::SomeAlways(a) => graph.core_within(space, fair(a)?)?,
                _ => continue,
            };
            encoder.learn(id, space.for_some(&states, &self.inputs)?);
        }
        Ok(())
    }
}

impl Terms {
    /// `E` or, with `all`, `A`, before `X`, `F`, `G` or `U`. Only `U` has a second operand.
    pub fn quantified(&mut self, all: bool, operator: u8, a: Id, b: Id) -> Id {
        let (truth, not_a, not_b) = (self.constant(TRUE), self.not(a), self.not(b));
        let some = match (all, operator) {
            (false, b'X') => Term::SomeNext(a),
            (false, b'F') => Term::SomeUntil(truth, a),
            (false, b'G') => Term::SomeAlways(a),
            (false, _) => Term::SomeUntil(a, b),
            (true, b'X') => Term::SomeNext(not_a),
            (true, b'F') => Term::SomeAlways(not_a),
            (true, b'G') => Term::SomeUntil(truth, not_a),
            // A [a U b] fails where `b` never comes, or `a` ends before it does.
            (true, _) => {
                let neither = self.binary(Operator::And, not_a, not_b);
                let (ends, never) = (
                    self.push(Term::SomeUntil(not_b, neither)),
                    self.push(Term::SomeAlways(not_b)),
                );
                Term::Binary(Operator::Or, ends, never)
            }
        };
        let some = self.push(some);
        if all { self.not(some) } else { some }
    }

    /// An LTL formula that holds on every fair run from a state in which `formula` holds.
    fn linear(&mut self, formula: Id) -> Id {
        // For each term: one that it implies on every run, and one that implies it on any run.
        let mut sides: FxHashMap<Id, [Id; 2]> = FxHashMap::default();
        for id in self.needed([formula]) {
            let pair = match self[id] {
                Term::Not(a) => [1, 0].map(|side| self.not(sides[&a][side])),
                Term::Binary(operator @ (Operator::And | Operator::Or), a, b) => {
                    [0, 1].map(|side| self.binary(operator, sides[&a][side], sides[&b][side]))
                }
                Term::SomeNext(a) => [id, self.push(Term::Next(sides[&a][1]))],
                Term::SomeUntil(a, b) => [id, self.push(Term::Until(sides[&a][1], sides[&b][1]))],
                Term::SomeAlways(a) => [id, self.always(sides[&a][1])],
                _ => [id; 2],
            };
            sides.insert(id, pair);
        }
        sides[&formula][0]
    }

    /// A claim whose counterexample shows that the CTL `claim` is false, if its formula is one that a path can break.
    pub fn shown_by(&mut self, claim: &Claim) -> Option<Claim> {
        let linear =
            Some(self.linear(claim.guarantee)).filter(|&linear| self.is_temporal(linear))?;
        let failure = self.not(linear);
        let (logic, guarantee) = match self.as_eventually(failure) {
            // `AG a` needs no loop: a path to a fair state that breaks `a` says all.
            Some(failure) if !self.is_temporal(failure) => {
                let truth = self.constant(TRUE);
                let fair = self.push(Term::SomeAlways(truth));
                let failure = self.binary(Operator::And, failure, fair);
                (Logic::Invariant, self.not(failure))
            }
            _ => (Logic::Ltl, linear),
        };
        Some(Claim {
            logic,
            guarantee,
            ..claim.clone()
        })
    }
}
