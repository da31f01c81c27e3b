//! Reads single-module SMV. What is not supported is refused by name, and never skipped.

use indexmap::{IndexMap, IndexSet};
use soundwood_envs::{Lines, SourceError, Span};

use super::circular::{Assigned, circular};
use super::lower::{Item, Kind, Lowering, Place};
use super::machine::{Claim, Machine, Variable, plain};
use super::syntax::{Expression, Form, Parser, Read, SUM, top};
use super::term::{FALSE, TRUE, Term, Value};
use super::token::{Class, Token, is_section};

/// The most values of one variable, and the most variables.
pub const MAX_VALUES: usize = 1 << 16;
pub const MAX_VARIABLES: usize = 4096;
/// The most values of all variables together.
const MAX_ALL_VALUES: usize = 1 << 22;

/// A definition whose name begins with this, or with `_`, is a part of others, and no action.
pub const HELPER: char = '#';

/// A module as written. Its parts may come in any order, so names are resolved once all are read.
#[derive(Default)]
struct Module<'a> {
    definitions: IndexMap<&'a str, (Span, Expression)>,
    /// `init`, `next` or nothing; the variable; and its value.
    assignments: Vec<(&'a str, Token<'a>, Expression)>,
    /// The section's keyword, and its condition.
    constraints: Vec<(&'a str, Expression)>,
    /// The section's keyword, the name, and the formula.
    specifications: Vec<(&'a str, Option<&'a str>, Expression)>,
    /// Where each name of a variable or a definition is declared.
    declared: IndexMap<&'a str, Span>,
    /// The values of all variables so far.
    values: usize,
}

fn unsupported<T>(token: &Token, what: &str) -> Read<T> {
    Err(SourceError::new(
        &token.span,
        format!("{what} is not supported"),
    ))
}

impl Machine {
    /// The machine in an SMV file, and its specifications by name, in order.
    pub fn from_smv(text: &str) -> Read<(Self, Vec<(String, Claim)>)> {
        let (mut machine, mut module) = (Self::empty(), Module::default());
        module.read(&mut Parser::new(text)?, &mut machine)?;
        if let Some((name, span)) = module
            .declared
            .iter()
            .find(|(name, _)| machine.symbols.contains(**name))
        {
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
        module.define(&mut lowering)?;
        module.constrain(&mut lowering)?;

        let mut claims = IndexMap::new();
        for (section, name, formula) in &module.specifications {
            let claim = match *section {
                "LTLSPEC" => lowering.claim(text, formula)?,
                _ => Claim {
                    text: plain(text, formula),
                    assumptions: Vec::new(),
                    is_invariant: true,
                    guarantee: lowering.condition(formula, Place::State)?,
                },
            };
            let suffix = format!("-{}", claims.len() + 1);
            let mut name = name.map_or(format!("spec{suffix}"), str::to_owned);
            while claims.contains_key(&name) {
                name += &suffix;
            }
            claims.insert(name, claim);
        }
        Ok((machine, claims.into_iter().collect()))
    }

    fn read_type(&mut self, parser: &mut Parser) -> Read<IndexSet<Value>> {
        let first = parser.peek().clone();
        let integer = |parser: &mut Parser| {
            let expression = parser.expression(SUM)?;
            match top(&expression).form {
                Form::Integer(integer) => Ok(integer),
                _ => Err(SourceError::new(
                    &top(&expression).span,
                    "expected a plain integer",
                )),
            }
        };
        let mut values = IndexSet::new();
        if parser.accept("boolean") {
            values.extend([FALSE, TRUE]);
        } else if parser.accept("{") {
            while values.is_empty() || parser.accept(",") {
                values.insert(match parser.peek().class {
                    Class::Number | Class::Sign => Value::Integer(integer(parser)?),
                    _ => Value::Symbol(self.symbols.insert_full(parser.name()?.text.to_owned()).0),
                });
            }
            parser.expect("}")?;
        } else if first.class == Class::Word {
            return unsupported(&first, &format!("the type or module `{}`", first.text));
        } else {
            let low = integer(parser)?;
            parser.expect("..")?;
            values.extend(
                (low..=integer(parser)?)
                    .take(MAX_VALUES + 1)
                    .map(Value::Integer),
            );
        }
        match values.len() {
            1..=MAX_VALUES => Ok(values),
            _ => Err(SourceError::new(
                &first.span,
                format!("a variable has from 1 to {MAX_VALUES} values"),
            )),
        }
    }

    fn declare(&mut self, name: &str, values: IndexSet<Value>) {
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
        self.names.insert(name.to_owned(), Item::One(term, kind));
        self.variables.push(Variable {
            name: name.to_owned(),
            values,
            kind,
            cuts: None,
        });
    }
}

impl<'a> Module<'a> {
    fn read(&mut self, parser: &mut Parser<'a>, machine: &mut Machine) -> Read<()> {
        parser.expect("MODULE")?;
        let name = parser.name()?;
        if name.text != "main" || parser.peek().is("(") {
            return unsupported(&name, "a `MODULE` other than `main`");
        }
        let is_over = |token: &Token| {
            token.class == Class::End || (token.class == Class::Word && is_section(token.text))
        };
        while parser.peek().class != Class::End {
            if !is_over(parser.peek()) {
                return Err(parser.expected("an operator, or a section such as `VAR`"));
            }
            let section = parser.take();
            match section.text {
                "VAR" | "DEFINE" | "ASSIGN" => {
                    while !is_over(parser.peek()) {
                        self.statement(section.text, parser, machine)?;
                        parser.expect(";")?;
                    }
                }
                "INIT" | "TRANS" | "INVAR" | "FAIRNESS" | "JUSTICE" => {
                    self.constraints.push((section.text, parser.expression(0)?));
                }
                "LTLSPEC" | "INVARSPEC" => {
                    let mut name = parser.label(&section);
                    if parser.accept("NAME") {
                        name = Some(parser.name()?.text);
                        parser.expect(":=")?;
                    }
                    self.specifications
                        .push((section.text, name, parser.expression(0)?));
                }
                "MODULE" => return unsupported(&section, "a second `MODULE`"),
                other => return unsupported(&section, &format!("`{other}`")),
            }
            parser.accept(";");
        }
        Ok(())
    }

    fn statement(
        &mut self,
        section: &str,
        parser: &mut Parser<'a>,
        machine: &mut Machine,
    ) -> Read<()> {
        if section == "ASSIGN" {
            let when = ["init", "next"]
                .into_iter()
                .find(|when| parser.accept(when));
            when.map(|_| parser.expect("(")).transpose()?;
            let name = parser.name()?;
            when.map(|_| parser.expect(")")).transpose()?;
            parser.expect(":=")?;
            self.assignments
                .push((when.unwrap_or(""), name, parser.expression(0)?));
            return Ok(());
        }
        let Token {
            text: name, span, ..
        } = parser.name()?;
        if self.declared.insert(name, span.clone()).is_some() {
            return Err(SourceError::new(
                &span,
                format!("`{name}` is declared twice"),
            ));
        }
        if section == "DEFINE" {
            parser.expect(":=")?;
            self.definitions.insert(name, (span, parser.expression(0)?));
        } else if machine.variables.len() < MAX_VARIABLES {
            parser.expect(":")?;
            let values = machine.read_type(parser)?;
            self.values += values.len();
            if self.values > MAX_ALL_VALUES {
                let message =
                    format!("here the variables pass the limit of {MAX_ALL_VALUES} values in all");
                return Err(SourceError::new(&span, message));
            }
            machine.declare(name, values);
        } else {
            return Err(SourceError::new(
                &span,
                format!("more than the limit of {MAX_VARIABLES} variables"),
            ));
        }
        Ok(())
    }

    /// Lowers each definition after those that it uses.
    fn define(&self, lowering: &mut Lowering) -> Read<()> {
        let mut begun = vec![false; self.definitions.len()];
        let mut stack: Vec<usize> = (0..begun.len()).rev().collect();
        while let Some(&at) = stack.last() {
            let (name, (span, expression)) = self.definitions.get_index(at).expect("it was listed");
            let is_known = |name: &str| lowering.machine.names.contains_key(name);
            if is_known(name) {
                stack.pop();
                continue;
            }
            let depth = stack.len();
            stack.extend(expression.iter().filter_map(|node| match &node.form {
                Form::Name(used) if !is_known(used) => self.definitions.get_index_of(used.as_str()),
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
        for &name in self
            .definitions
            .keys()
            .filter(|name| !name.starts_with([HELPER, '_']))
        {
            if let Item::One(id, Kind::Truth) = machine.names[name]
                && !machine.terms.is_temporal(id)
            {
                machine.actions.push((name.to_owned(), id));
            }
        }
        Ok(())
    }

    fn constrain(&self, lowering: &mut Lowering) -> Read<()> {
        let mut assigned = Assigned::new();
        for (
            when,
            Token {
                text: name, span, ..
            },
            value,
        ) in &self.assignments
        {
            let variables = &lowering.machine.variables;
            let Some(variable) = variables.iter().position(|variable| variable.name == *name)
            else {
                let known = variables.iter().map(|variable| &variable.name);
                return Err(SourceError::unknown(span, "variable", name, known));
            };
            let clashes = |other: &&str| *other == *when || other.is_empty() || when.is_empty();
            if ["", "init", "next"]
                .into_iter()
                .filter(clashes)
                .any(|other| assigned.contains_key(&(other, variable)))
            {
                return Err(SourceError::new(
                    span,
                    format!("`{name}` is assigned twice"),
                ));
            }
            let (condition, parts) = lowering.assignment(variable, *when == "next", value)?;
            assigned.insert((*when, variable), (span.clone(), parts));
            match *when {
                "init" => lowering.machine.initial.push(condition),
                "next" => lowering.machine.steps.push(condition),
                _ => lowering.machine.invariants.push(condition),
            }
        }
        if let Some((variable, span)) = circular(&lowering.machine.terms, &assigned) {
            let name = &lowering.machine.variables[variable].name;
            return Err(SourceError::new(
                span,
                format!("`{name}` is assigned in terms of its own value in the same state"),
            ));
        }
        for (section, expression) in &self.constraints {
            let place = if *section == "TRANS" {
                Place::Step
            } else {
                Place::State
            };
            let condition = lowering.condition(expression, place)?;
            match *section {
                "INIT" => lowering.machine.initial.push(condition),
                "TRANS" => lowering.machine.steps.push(condition),
                "INVAR" => lowering.machine.invariants.push(condition),
                _ => lowering.machine.fairness.push(condition),
            }
        }
        Ok(())
    }
}
