//! Assignments that depend on themselves.
//!
//! An assignment is encoded as an equation. One such as `x := go ? !x : x` has no solution in some states, and would
//! silently take those out of the model. So it is refused, as in NuSMV.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use soundwood_envs::Span;

use crate::term::{Id, Term, Terms};

/// By `init`, `next` or nothing, and by variable: an assignment's place, and the terms that give its value.
pub type Assigned<'a> = IndexMap<(&'a str, usize), (Span, Vec<Id>)>;

/// The state that a term is read in: the first, or the one before or after a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum When {
    First,
    Before,
    After,
}

/// The variable and the place of an assignment whose value depends on itself, found depth first.
pub fn circular<'a>(terms: &Terms, assigned: &'a Assigned) -> Option<(usize, &'a Span)> {
    // The assignment that gives a variable its value then, and the state that it reads.
    let source = |variable: usize, when: When| {
        let (word, reads) = match when {
            When::First => ("init", When::First),
            When::Before => return None,
            When::After => ("next", When::Before),
        };
        let find = |word, reads| Some((assigned.get(&(word, variable))?, reads));
        find(word, reads).or(find("", when))
    };
    // An entry is marked once it is on the path.
    let mut stack = Vec::new();
    for ((word, _), (_, values)) in assigned {
        let when = match *word {
            "next" => When::Before,
            _ => When::First,
        };
        stack.extend(values.iter().map(|&id| (id, when, false)));
    }
    let mut is_on_path = FxHashMap::default();
    while let Some((id, when, is_marked)) = stack.pop() {
        match is_on_path.get(&(id, when)) {
            _ if is_marked => _ = is_on_path.insert((id, when), false),
            Some(false) => {}
            Some(true) => {
                let mut path = stack.iter().rev().filter(|entry| entry.2);
                return path.find_map(|&(id, when, _)| match terms[id] {
                    Term::Variable(at) => source(at, when).map(|((span, _), _)| (at, span)),
                    _ => None,
                });
            }
            None => {
                is_on_path.insert((id, when), true);
                stack.push((id, when, true));
                match terms[id] {
                    Term::Variable(at) => {
                        if let Some(((_, values), reads)) = source(at, when) {
                            stack.extend(values.iter().map(|&id| (id, reads, false)));
                        }
                    }
                    Term::Next(operand) => stack.push((operand, When::After, false)),
                    term => stack.extend(term.operands().map(|id| (id, when, false))),
                }
            }
        }
    }
    None
}
