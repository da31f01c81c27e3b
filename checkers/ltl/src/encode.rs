//! Terms as sets of states and steps, and LTL formulas as conditions on runs.
//!
//! Each `X a` and `a U b` that needs it gets a bit of its own, as in Clarke, Grumberg and Hamaguchi's tableau. The
//! bit's [`Rules`] say that it is set exactly when the next state satisfies `a`, or `a U b`, and that `b` is not put
//! off for ever. Every run has exactly one setting of these bits that obeys their rules, and under it a term's set
//! holds exactly the positions where the term is true. So the bits add no run and take none away.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cluster::clustered;
use super::layout::Layout;
use super::machine::Machine;
use super::space::{Found, Set, Space};
use super::term::{FALSE, Id, Operator, TRUE, Term, Value};
use soundwood_verdict::Halt;

/// Conditions on a run, all of which it must meet.
#[derive(Clone, Default)]
pub struct Rules {
    /// On the first state.
    pub first: Vec<Set>,
    /// On every step; on all but finitely many; and on infinitely many.
    pub always: Vec<Set>,
    pub lasting: Vec<Set>,
    pub recurring: Vec<Set>,
    /// On every step too, but too large to be joined for every state.
    pub clusters: Vec<Set>,
}

/// The states or steps in which a term has each value.
#[derive(Clone)]
enum Meaning {
    /// Where it is true. Elsewhere it is false.
    Truth(Set),
    /// A partition, in the order of the values.
    Values(Rc<[(Value, Set)]>),
}

/// A term, and whether it is read on a step, where its outermost `X`s need no bits.
type Key = (Id, bool);

pub struct Encoder<'a> {
    machine: &'a Machine,
    layout: &'a Layout,
    space: &'a Space,
    meanings: FxHashMap<Key, Meaning>,
    /// For each bit in use: what every step obeys, and for `U` what recurs.
    tableau: FxHashMap<Id, (Set, Option<Set>)>,
}

impl<'a> Encoder<'a> {
    pub fn new(machine: &'a Machine, layout: &'a Layout, space: &'a Space) -> Self {
        Self {
            machine,
            layout,
            space,
            meanings: FxHashMap::default(),
            tableau: FxHashMap::default(),
        }
    }

    /// The machine's own runs.
    pub fn machine_rules(&mut self) -> Found<Rules> {
        let (machine, space) = (self.machine, self.space);
        let mut sets = |ids: &[Id]| {
            ids.iter()
                .map(|&id| self.set(id, true))
                .collect::<Found<Vec<_>>>()
        };
        let mut rules = Rules {
            first: sets(&machine.initial)?,
            always: sets(&machine.steps)?,
            recurring: sets(&machine.fairness)?,
            ..Rules::default()
        };
        for invariant in sets(&machine.invariants)? {
            rules.always.push(space.primed(&invariant)?);
            rules.first.push(invariant);
        }
        rules.first = vec![space.every(&rules.first)?];
        rules.always = clustered(space, &rules.always)?;
        if rules.always.len() > 1 {
            rules.clusters = std::mem::take(&mut rules.always);
        }
        Ok(rules)
    }

    /// The runs on which `formula` has the truth value `holds`.
    ///
    /// Assumptions are mostly conjunctions of `G a`, `G F a` and `F G a`. These are rules as they stand, and need no
    /// bit; that is what makes many assumptions cheap.
    pub fn rules(&mut self, formula: Id, holds: bool) -> Found<Rules> {
        let terms = &self.machine.terms;
        let (mut rules, mut used) = (Rules::default(), Vec::new());
        // Each entry: a term, its truth value, and whether that is asked at every position or only the first.
        let (mut asked, mut seen) = (vec![(formula, holds, false)], FxHashSet::default());
        while let Some(entry @ (id, holds, everywhere)) = asked.pop() {
            if !seen.insert(entry) {
                continue;
            }
            let (list, key, holds) = match (terms[id], terms.as_eventually(id), holds) {
                (Term::Not(a), ..) => {
                    asked.push((a, !holds, everywhere));
                    continue;
                }
                (Term::Binary(Operator::And, a, b), _, true)
                | (Term::Binary(Operator::Or, a, b), _, false)
                    if terms.is_temporal(id) =>
                {
                    asked.extend([(a, holds, everywhere), (b, holds, everywhere)]);
                    continue;
                }
                // !F a is G !a, and G G a is G a.
                (_, Some(a), false) => {
                    asked.push((a, false, true));
                    continue;
                }
                // F !F b is F G !b, and G F G is F G.
                (_, Some(a), true)
                    if let Term::Not(inner) = terms[a]
                        && let Some(b) = terms.as_eventually(inner) =>
                {
                    (&mut rules.lasting, (b, true), false)
                }
                (_, Some(a), true) if everywhere => (&mut rules.recurring, (a, true), true),
                _ if everywhere => (&mut rules.always, (id, true), holds),
                _ => (&mut rules.first, (id, false), holds),
            };
            let set = self.set(key.0, key.1)?;
            list.push(if holds { set } else { self.space.not(&set)? });
            used.push(self.key(key.0, key.1));
        }
        let mut seen = FxHashSet::default();
        while let Some(key) = used.pop() {
            if terms.is_temporal(key.0) && seen.insert(key) {
                used.extend(self.operands(key));
                if let Some((step, recurring)) = self.tableau.get(&key.0).filter(|_| !key.1) {
                    rules.always.push(step.clone());
                    rules.recurring.extend(recurring.clone());
                }
            }
        }
        Ok(rules)
    }

    /// Where a condition holds. One that can be undefined in any state is an error, as it is in NuSMV.
    pub fn set(&mut self, id: Id, on_step: bool) -> Found<Set> {
        let root = self.key(id, on_step);
        let mut stack = vec![root];
        while let Some(&key) = stack.last() {
            let depth = stack.len();
            if !self.meanings.contains_key(&key) {
                stack.extend(
                    self.operands(key)
                        .filter(|operand| !self.meanings.contains_key(operand)),
                );
                if stack.len() > depth {
                    continue;
                }
                let meaning = self.meaning(key)?;
                self.meanings.insert(key, meaning);
            }
            stack.pop();
        }
        self.truth(&self.meanings[&root])
    }

    /// Takes `set` as where a quantified term holds.
    pub fn learn(&mut self, id: Id, set: Set) {
        self.meanings.insert((id, false), Meaning::Truth(set));
    }

    /// The conjunction of the inputs' bits.
    pub fn inputs(&self) -> Found<Set> {
        let variables = self.machine.variables.iter().zip(&self.layout.variables);
        let inputs = variables.filter(|(variable, _)| variable.is_input);
        (self.space).every(inputs.flat_map(|(_, bits)| &self.space.bits[bits.clone()]))
    }

    /// Where a variable has each of its values.
    pub fn cells(&self, variable: usize) -> Found<Vec<Set>> {
        let space = self.space;
        let mut codes = vec![space.all.clone()];
        for bit in space.bits[self.layout.variables[variable].clone()]
            .iter()
            .rev()
        {
            let clear = codes.iter().map(|rest| space.without(rest, bit));
            codes = clear
                .chain(codes.iter().map(|rest| space.and(rest, bit)))
                .collect::<Found<_>>()?;
        }
        let last = self.machine.variables[variable].values.len() - 1;
        let spare = codes
            .drain(last..)
            .try_fold(space.none.clone(), |all, code| space.or(&all, &code))?;
        codes.push(spare);
        Ok(codes)
    }

    fn key(&self, id: Id, on_step: bool) -> Key {
        let terms = &self.machine.terms;
        (
            id,
            on_step && terms.is_temporal(id) && !matches!(terms[id], Term::Until(..)),
        )
    }

    fn operands(&self, (id, on_step): Key) -> impl Iterator<Item = Key> {
        let term = self.machine.terms[id];
        let on_step = on_step && !matches!(term, Term::Next(_));
        term.operands()
            .map(move |operand| self.key(operand, on_step))
    }

    fn meaning(&mut self, key @ (id, on_step): Key) -> Found<Meaning> {
        use Meaning::Truth;
        let (space, variables) = (self.space, &self.machine.variables);
        let operands: Vec<Meaning> = self
            .operands(key)
            .map(|key| self.meanings[&key].clone())
            .collect();
        let mut parts = Vec::new();
        match (self.machine.terms[id], &operands[..]) {
            (Term::Not(_), [Truth(a)]) => return space.not(a).map(Truth),
            (Term::Binary(Operator::And, ..), [Truth(a), Truth(b)]) => {
                return space.and(a, b).map(Truth);
            }
            (Term::Binary(Operator::Or, ..), [Truth(a), Truth(b)]) => {
                return space.or(a, b).map(Truth);
            }
            (Term::Binary(Operator::Equal, ..), [Truth(a), Truth(b)]) => {
                return space.same(a, b).map(Truth);
            }
            (Term::If(..), [Truth(c), Truth(a), Truth(b)]) => {
                return space.either(c, a, b).map(Truth);
            }
            (Term::Next(_), [Truth(a)]) if on_step => return space.primed(a).map(Truth),
            (Term::Next(_), [a]) if !on_step => {
                let bit = &space.bits[self.layout.temporal[&id]];
                let step = space.same(bit, &space.primed(&self.truth(a)?)?)?;
                self.tableau.insert(id, (step, None));
                return Ok(Truth(bit.clone()));
            }
            (Term::Until(..), [a, b]) => {
                let (bit, a, b) = (
                    &space.bits[self.layout.temporal[&id]],
                    self.truth(a)?,
                    self.truth(b)?,
                );
                let holds = space.or(&b, &space.and(&a, bit)?)?;
                let step = space.same(bit, &space.primed(&holds)?)?;
                self.tableau
                    .insert(id, (step, Some(space.or(&b, &space.not(&holds)?)?)));
                return Ok(Truth(holds));
            }
            (Term::Constant(value), _) => parts.push((value, space.all.clone())),
            (Term::Variable(at), _) => {
                parts.extend(variables[at].values.iter().copied().zip(self.cells(at)?))
            }
            (Term::Next(_), [a]) => {
                for (value, set) in self.parts(a)?.iter() {
                    parts.push((*value, space.primed(set)?));
                }
            }
            (Term::Not(_), [a]) => {
                let negated = |(value, set): &(Value, Set)| {
                    (Operator::Equal.apply(*value, FALSE), set.clone())
                };
                parts.extend(self.parts(a)?.iter().map(negated));
            }
            (
                Term::Fitted {
                    variable, fault, ..
                },
                [a],
            ) => {
                let fitted = |(value, set): &(Value, Set)| {
                    (variables[variable].fitted(*value, fault), set.clone())
                };
                parts.extend(self.parts(a)?.iter().map(fitted));
            }
            (Term::If(..), [condition, a, b]) => {
                for (truth, guard) in self.parts(condition)?.iter() {
                    match *truth {
                        Value::Truth(holds) => {
                            for (value, set) in self.parts(if holds { a } else { b })?.iter() {
                                parts.push((*value, space.and(guard, set)?));
                            }
                        }
                        fault => parts.push((fault, guard.clone())),
                    }
                }
            }
            (Term::Binary(operator, ..), [a, b]) => {
                return self.combined(operator, &self.parts(a)?, &self.parts(b)?);
            }
            _ => unreachable!("a term has its operands, and a quantified one was learnt"),
        }
        self.gathered(parts.into_iter().map(Ok))
    }

    fn combined(
        &self,
        operator: Operator,
        a: &[(Value, Set)],
        b: &[(Value, Set)],
    ) -> Found<Meaning> {
        let space = self.space;
        let is_total =
            |parts: &[(Value, Set)]| !matches!(parts.last(), Some((Value::Undefined(_), _)));
        if matches!(
            operator,
            Operator::Equal | Operator::Less | Operator::AtMost
        ) && is_total(a)
            && is_total(b)
        {
            // One pass down both lists, with `above` holding where `b` is greater than the value at hand.
            let (mut holds, mut above, mut rest) = (space.none.clone(), space.none.clone(), b);
            for (value, set) in a.iter().rev() {
                while let Some(((_, greater), lower)) =
                    rest.split_last().filter(|(last, _)| last.0 > *value)
                {
                    if operator != Operator::Equal {
                        above = space.or(&above, greater)?;
                    }
                    rest = lower;
                }
                let fitting = match rest
                    .last()
                    .filter(|last| last.0 == *value && operator != Operator::Less)
                {
                    Some((_, equal)) => space.or(&above, equal)?,
                    None => above.clone(),
                };
                if fitting != space.none {
                    holds = space.or(&holds, &space.and(set, &fitting)?)?;
                }
            }
            return Ok(Meaning::Truth(holds));
        }
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| (a, b)));
        self.gathered(pairs.map(|(a, b)| Ok((operator.apply(a.0, b.0), space.and(&a.1, &b.1)?))))
    }

    fn gathered(&self, parts: impl Iterator<Item = Found<(Value, Set)>>) -> Found<Meaning> {
        let (space, mut sets) = (self.space, BTreeMap::new());
        for part in parts {
            let (value, set) = part?;
            if set != space.none {
                let all = sets.entry(value).or_insert_with(|| set.clone());
                *all = space.or(all, &set)?;
            }
        }
        Ok(
            match sets.keys().all(|value| matches!(value, Value::Truth(_))) {
                true => Meaning::Truth(sets.remove(&TRUE).unwrap_or_else(|| space.none.clone())),
                false => Meaning::Values(sets.into_iter().collect()),
            },
        )
    }

    fn parts(&self, meaning: &Meaning) -> Found<Rc<[(Value, Set)]>> {
        Ok(match meaning {
            Meaning::Truth(set) => [(FALSE, self.space.not(set)?), (TRUE, set.clone())].into(),
            Meaning::Values(parts) => parts.clone(),
        })
    }

    fn truth(&self, meaning: &Meaning) -> Found<Set> {
        match meaning {
            Meaning::Truth(set) => Ok(set.clone()),
            Meaning::Values(parts) => match parts[parts.len() - 1].0 {
                Value::Undefined(fault) => Err(Halt::Fault(self.machine.faults[fault].clone())),
                _ => unreachable!("terms are type-checked"),
            },
        }
    }
}
