//! Reads SMV: the `module`s as written are `flatten`ed, with full `names`, and then lowered to a [`Machine`].

mod circular;
mod flatten;
mod module;
mod names;

use indexmap::{IndexMap, IndexSet};
use soundwood_envs::{Lines, SourceError, Span};

use crate::lower::{Item, Kind, Lowering, Place};
use crate::machine::{Claim, Machine, Variable, plain};
use crate::parser::Parser;
use crate::syntax::{Expression, Form, Read, top};
use crate::term::{Id, Operator, Term, Value};
use circular::{Assigned, circular};
use flatten::Flat;
use module::Part;
pub use names::{Entities, Names, Size};
use names::{Entity, joined};

/// The most values of one variable, and the most variables.
pub const MAX_VALUES: usize = 1 << 16;
pub const MAX_VARIABLES: usize = 4096;

/// A definition whose name begins with this, or with `_`, is a part of others, and no action.
pub const HELPER: char = '#';

/// A file's own specification. One in a module is there once for each instance.
#[derive(Clone, Debug)]
pub struct Specification {
    pub name: String,
    pub claim: Result<Claim, Unsupported>,
}

#[derive(Clone, Debug)]
pub struct Unsupported {
    pub text: String,
    pub feature: String,
}

impl Machine {
    /// The machine in an SMV file, and its specifications.
    pub fn from_smv(text: &str) -> Read<(Self, Vec<Specification>)> {
        let (mut machine, modules) = (Self::empty(), module::modules(&mut Parser::new(text)?)?);
        let flat = Flat::new(&modules, &mut machine)?;
        let variables = machine.variables.iter().zip(&flat.variables);
        let variables = variables.map(|(variable, (_, span))| (&variable.name, *span));
        let mut declared =
            variables.chain(flat.definitions.iter().map(|(name, span, _)| (name, *span)));
        if let Some((name, span)) = declared.find(|(name, _)| machine.symbols.contains(*name)) {
            return Err(SourceError::new(
                span,
                format!("`{name}` is also a value of a variable"),
            ));
        }
        let mut lowering = Lowering {
            machine: &mut machine,
            lines: Some(Lines::new(text)),
            members: 0,
        };
        flat.lower_definitions(&mut lowering)?;
        flat.lower_assignments(&mut lowering)?;
        flat.lower_constraints(&mut lowering)?;
        let specifications = flat.lower_specifications(text, &mut lowering)?;
        machine.entities = flat.entities.into();
        Ok((machine, specifications))
    }

    fn declare(&mut self, name: &str, values: IndexSet<Value>, is_input: bool) {
        let kind = match values[0] {
            Value::Truth(_) => Kind::Truth,
            _ if values
                .iter()
                .all(|value| matches!(value, Value::Integer(_))) =>
            {
                Kind::Integer
            }
            _ => Kind::Symbol,
        };
        let term = self.terms.push(Term::Variable(self.variables.len()));
        if is_input {
            self.terms.mark_input(term);
        }
        self.names.insert(name.to_owned(), Item::One(term, kind));
        self.variables.push(Variable {
            name: name.to_owned(),
            values,
            kind,
            is_input,
            cuts: None,
        });
    }
}

impl Flat<'_> {
    /// Lowers each definition after those that it uses.
    fn lower_definitions(&self, lowering: &mut Lowering) -> Read<()> {
        let mut bodies: IndexMap<&str, (&Span, Expression)> = IndexMap::new();
        for (name, span, _) in &self.definitions {
            if let Entity::Definition((body, home)) = &self.entities[name] {
                bodies.insert(
                    name,
                    (span, self.names(lowering.machine).flattened(body, home)?),
                );
            }
        }
        let mut begun = vec![false; bodies.len()];
        let mut stack: Vec<usize> = (0..begun.len()).rev().collect();
        while let Some(&at) = stack.last() {
            let (name, (span, expression)) = bodies.get_index(at).expect("it was listed");
            let is_known = |name: &str| lowering.machine.names.contains_key(name);
            if is_known(name) {
                stack.pop();
                continue;
            }
            let depth = stack.len();
            stack.extend(expression.iter().filter_map(|node| match &node.form {
                Form::Name(used) if !is_known(used) => bodies.get_index_of(used.as_str()),
                _ => None,
            }));
            if stack.len() == depth {
                let item = lowering.item(expression, Place::Step)?;
                lowering.machine.names.insert((*name).to_owned(), item);
            } else if std::mem::replace(&mut begun[at], true) {
                return Err(SourceError::new(
                    span,
                    format!("`{name}` is defined in terms of itself"),
                ));
            }
        }
        let machine = &mut *lowering.machine;
        for (name, _, is_parameter) in &self.definitions {
            let is_part = *is_parameter || name.starts_with([HELPER, '_']) || name.contains("._");
            if let Item::One(id, Kind::Truth) = machine.names[name]
                && !(is_part || machine.terms.is_temporal(id))
            {
                machine.actions.push((name.clone(), id));
            }
        }
        Ok(())
    }

    fn lower_assignments(&self, lowering: &mut Lowering) -> Read<()> {
        let mut assigned = Assigned::new();
        for (part, instance) in &self.parts {
            let Part::Assignment(when, target, value) = part else {
                continue;
            };
            let (names, span) = (self.names(lowering.machine), &target.span);
            let (name, value) = (
                names.full_name(target, instance)?,
                names.flattened(value, instance)?,
            );
            let variables = &lowering.machine.variables;
            let Some(variable) = variables.iter().position(|variable| variable.name == name) else {
                let known = variables.iter().map(|variable| &variable.name);
                return Err(SourceError::unknown(span, "variable", &name, known));
            };
            let clashes = |other: &&str| *other == *when || other.is_empty() || when.is_empty();
            let mut others = ["", "init", "next"].into_iter().filter(clashes);
            let cause = match (self.variables[variable].0, *when) {
                ("IVAR", _) => Some("is an input, and cannot be assigned"),
                ("FROZENVAR", "" | "next") => Some("is frozen, so only `init` can be assigned"),
                _ => (others.any(|other| assigned.contains_key(&(other, variable))))
                    .then_some("is assigned twice"),
            };
            if let Some(cause) = cause {
                return Err(SourceError::new(span, format!("`{name}` {cause}")));
            }
            let (condition, parts) = lowering.assignment(variable, *when == "next", &value)?;
            assigned.insert((*when, variable), (span.clone(), parts));
            lowering.constrain(when, condition, span)?;
        }
        match circular(&lowering.machine.terms, &assigned) {
            Some((variable, span)) => {
                let name = &lowering.machine.variables[variable].name;
                Err(SourceError::new(
                    span,
                    format!("`{name}` is assigned in terms of its own value in the same state"),
                ))
            }
            None => Ok(()),
        }
    }

    fn lower_constraints(&self, lowering: &mut Lowering) -> Read<()> {
        for (variable, (_, span)) in self
            .variables
            .iter()
            .enumerate()
            .filter(|(_, (section, _))| *section == "FROZENVAR")
        {
            let terms = &mut lowering.machine.terms;
            let now = terms.push(Term::Variable(variable));
            let next = terms.push(Term::Next(now));
            let stays = terms.binary(Operator::Equal, next, now);
            lowering.constrain("TRANS", stays, span)?;
        }
        for (part, instance) in &self.parts {
            if let Part::Constraint(section, expression) = part {
                let place = if *section == "TRANS" {
                    Place::Step
                } else {
                    Place::State
                };
                let expression = self
                    .names(lowering.machine)
                    .flattened(expression, instance)?;
                let condition = lowering.condition(&expression, place)?;
                lowering.constrain(section, condition, &top(&expression).span)?;
            }
        }
        Ok(())
    }

    fn lower_specifications(
        &self,
        text: &str,
        lowering: &mut Lowering,
    ) -> Read<Vec<Specification>> {
        let mut claims = IndexMap::new();
        for (part, instance) in &self.parts {
            let Part::Specification(written) = part else {
                continue;
            };
            let mut claim = match &written.formula {
                Ok((logic, formula)) => {
                    let formula = self.names(lowering.machine).flattened(formula, instance)?;
                    Ok(lowering.claim(text, &formula, *logic)?)
                }
                Err(feature) => Err(Unsupported {
                    text: plain(text, &written.span),
                    feature: feature.clone(),
                }),
            };
            if let (Ok(Claim { text, .. }) | Err(Unsupported { text, .. }), false) =
                (&mut claim, instance.is_empty())
            {
                *text += &format!(" IN {instance}");
            }
            let suffix = format!("-{}", claims.len() + 1);
            let mut name =
                (written.name).map_or(format!("spec{suffix}"), |name| joined(instance, name));
            while claims.contains_key(&name) {
                name += &suffix;
            }
            claims.insert(name, claim);
        }
        Ok((claims
            .into_iter()
            .map(|(name, claim)| Specification { name, claim }))
        .collect())
    }
}

impl Lowering<'_> {
    /// Adds the condition of a section, or of an assignment with `init`, `next` or nothing.
    fn constrain(&mut self, kind: &str, condition: Id, span: &Span) -> Read<()> {
        if !matches!(kind, "next" | "TRANS" | "FAIRNESS" | "JUSTICE") {
            self.check_no_input(condition, span)?;
        }
        let machine = &mut *self.machine;
        match kind {
            "init" | "INIT" => machine.initial.push(condition),
            "next" | "TRANS" => machine.steps.push(condition),
            "" | "INVAR" => machine.invariants.push(condition),
            _ => machine.fairness.push(condition),
        }
        Ok(())
    }
}
