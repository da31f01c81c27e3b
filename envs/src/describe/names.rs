//! The names of a user's system: each is given once, and definitions may come in any order.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Notes;
use crate::expr::syntax::Syntax;
use crate::expr::token::name_length;
use crate::expr::{KEYWORDS, Scope};
use crate::source::{SourceError, Text};
use crate::{Decimal, Id, Tape};

/// A name whose meaning is an expression, or one expression for each action.
pub struct Definition<'a> {
    pub name: &'a Text,
    pub bodies: Vec<Syntax>,
}

#[derive(Default)]
pub struct Names {
    pub tape: Tape,
    pub ids: BTreeMap<String, Id>,
    pub period: Option<Decimal>,
    pub notes: Notes,
    /// What each name was first given to.
    roles: FxHashMap<String, &'static str>,
}

impl Names {
    pub fn scope(&mut self) -> Scope<'_> {
        Scope {
            tape: &mut self.tape,
            names: &self.ids,
            period: self.period,
            notes: &mut self.notes,
        }
    }

    /// Takes `name` for something of this `role`, such as "a constant".
    pub fn claim(&mut self, name: &Text, role: &'static str) -> Result<(), SourceError> {
        let text = &name.value;
        let cause = if text.is_empty() || name_length(text) < text.len() {
            "is not a name: use letters, digits and `_`, and start with a letter".to_owned()
        } else if KEYWORDS.contains(&text.as_str()) {
            "is a word of the expression language: choose another name".to_owned()
        } else if let Some(earlier) = self.roles.insert(text.clone(), role) {
            format!("is already the name of {earlier}")
        } else {
            return Ok(());
        };
        Err(SourceError::new(&name.span, format!("`{text}` {cause}")))
    }

    pub fn bind(
        &mut self,
        name: &Text,
        role: &'static str,
        meaning: impl FnOnce(&mut Tape) -> Id,
    ) -> Result<(), SourceError> {
        self.claim(name, role)?;
        self.ids.insert(name.value.clone(), meaning(&mut self.tape));
        Ok(())
    }

    /// Lowers each definition after those that it uses. Their names must have been claimed.
    pub fn define(&mut self, definitions: &[Definition]) -> Result<(), SourceError> {
        let index: FxHashMap<&str, usize> = (definitions.iter().zip(0..))
            .map(|(definition, at)| (definition.name.value.as_str(), at))
            .collect();
        let uses = |at: usize| definitions[at].bodies.iter().flat_map(Syntax::names);
        let mut entered = vec![false; definitions.len()];
        for root in 0..definitions.len() {
            if std::mem::replace(&mut entered[root], true) {
                continue;
            }
            let mut path = vec![(root, uses(root))];
            while let Some((at, pending)) = path.last_mut() {
                let Some((name, span)) = pending.find(|(name, _)| !self.ids.contains_key(*name))
                else {
                    self.lower(&definitions[*at])?;
                    path.pop();
                    continue;
                };
                match index.get(name) {
                    // Lowering knows these, or what to write for them.
                    None if Scope::is_standard(name) || name == "e" => {}
                    None => {
                        let known = self.ids.keys().map(String::as_str);
                        let later = definitions.iter().map(|d| d.name.value.as_str());
                        let later = later.filter(|name| !self.ids.contains_key(*name));
                        return Err(SourceError::unknown(span, "name", name, known.chain(later)));
                    }
                    Some(&used) if entered[used] => {
                        let cycle = path.iter().map(|(at, _)| *at).skip_while(|&at| at != used);
                        let cycle: Vec<_> = cycle.map(|at| &*definitions[at].name.value).collect();
                        let cycle = cycle.join(" -> ");
                        let message = format!("these definitions form a cycle: {cycle} -> {name}");
                        return Err(SourceError::new(span, message));
                    }
                    Some(&used) => {
                        entered[used] = true;
                        path.push((used, uses(used)));
                    }
                }
            }
        }
        Ok(())
    }

    fn lower(&mut self, definition: &Definition) -> Result<(), SourceError> {
        let (mut scope, role) = (
            self.scope(),
            &format!("the value of `{}`", definition.name.value),
        );
        let id = match &definition.bodies[..] {
            [body] => scope.value(body, role)?,
            bodies => {
                let number = |body| scope.value(body, role).map(|id| scope.number(id));
                let values: Vec<Id> = bodies.iter().map(number).collect::<Result<_, _>>()?;
                scope.tape.by_action(&values)
            }
        };
        self.ids.insert(definition.name.value.clone(), id);
        Ok(())
    }
}
