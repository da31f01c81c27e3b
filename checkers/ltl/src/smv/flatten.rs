//! Writes out `main` with all its instances and arrays, so that the rest of this crate sees one module.

use std::sync::Arc;

use indexmap::IndexSet;
use soundwood_envs::{SourceError, Span};

use super::module::{Module, Modules, Part, Type};
use super::names::{Entities, Entity, Names, Size, Written, joined};
use super::{MAX_VALUES, MAX_VARIABLES};
use crate::machine::Machine;
use crate::syntax::{Form, Node, Read, Step};
use crate::term::{FALSE, TRUE, Value};
use crate::token::Token;

/// The most values of all variables together.
const MAX_ALL_VALUES: usize = 1 << 22;
/// The most instances and arrays, and the most that lie within each other.
const MAX_INSTANCES: usize = 1 << 14;
const MAX_NESTING: usize = 100;

/// The variables go straight into the machine. All else is listed here, each part with its instance.
pub struct Flat<'a> {
    modules: &'a Modules<'a>,
    pub entities: Entities,
    pub size: Size,
    /// The full name and the place of each definition, and whether it is a parameter.
    pub definitions: Vec<(String, &'a Span, bool)>,
    /// Assignments, constraints and specifications. An instance's come before those of the one that holds it.
    pub parts: Vec<(&'a Part<'a>, Arc<str>)>,
    /// Each variable's section, and its place.
    pub variables: Vec<(&'a str, &'a Span)>,
    /// The modules that are being written out.
    open: Vec<&'a str>,
    instances: usize,
    values: usize,
}

fn refuse<T>(span: &Span, message: String) -> Read<T> {
    Err(SourceError::new(span, message))
}

impl<'a> Flat<'a> {
    pub fn new(modules: &'a Modules<'a>, machine: &mut Machine) -> Read<Self> {
        let mut flat = Self {
            modules,
            entities: Entities::from_iter([(String::new(), Entity::Instance)]),
            size: Size::default(),
            definitions: Vec::new(),
            parts: Vec::new(),
            variables: Vec::new(),
            open: vec!["main"],
            instances: 0,
            values: 0,
        };
        match modules.get("main") {
            Some(main) if main.parameters.is_empty() => flat.instantiate(main, "", machine)?,
            _ => {
                return refuse(
                    &(0..0),
                    "there must be a `MODULE main` with no parameters".to_owned(),
                );
            }
        }
        // A module may define a name in another instance, once all of those exist.
        for (part, instance) in flat.parts.clone() {
            let Part::Definition(
                target @ Node {
                    form: Form::Path(head, steps),
                    span,
                    ..
                },
                body,
            ) = part
            else {
                continue;
            };
            let Some((Step::Member(name), steps)) = steps.split_last() else {
                return refuse(span, "an element of an array cannot be defined".to_owned());
            };
            let home = Node {
                form: Form::Path(head.clone(), steps.to_vec()),
                ..target.clone()
            };
            let home = flat.names(machine).full_name(&home, &instance)?;
            if !matches!(flat.entities.get(&home), Some(Entity::Instance)) {
                return refuse(span, format!("`{home}` is no instance of a module"));
            }
            flat.define(
                joined(&home, name),
                span,
                (body[..].into(), instance.to_string()),
                false,
            )?;
        }
        Ok(flat)
    }

    pub fn names<'b>(&'b self, machine: &'b Machine) -> Names<'b> {
        Names::new(&self.entities, &machine.symbols, &self.size)
    }

    fn declare(&mut self, name: &str, span: &Span, entity: Entity) -> Read<()> {
        if let Entity::Instance | Entity::Array(..) = entity {
            self.instances += 1;
        }
        if self.instances > MAX_INSTANCES {
            return refuse(
                span,
                format!("here the model passes the limit of {MAX_INSTANCES} instances and arrays"),
            );
        }
        self.size.add(1, name, span)?;
        match self.entities.insert(name.to_owned(), entity) {
            Some(_) => refuse(span, format!("`{name}` is declared twice")),
            None => Ok(()),
        }
    }

    fn define(
        &mut self,
        name: String,
        span: &'a Span,
        body: Written,
        is_parameter: bool,
    ) -> Read<()> {
        self.declare(&name, span, Entity::Definition(body))?;
        self.definitions.push((name, span, is_parameter));
        Ok(())
    }

    /// Opens the module `name`, until it is popped.
    fn enter(&mut self, name: &'a Token<'a>, given: usize, instance: &str) -> Read<&'a Module<'a>> {
        let Token { text, span, .. } = name;
        let module = (self.modules.get(text))
            .ok_or_else(|| SourceError::unknown(span, "module", text, self.modules.keys()))?;
        let wanted = module.parameters.len();
        if self.open.contains(text) {
            return refuse(
                span,
                format!("the module `{text}` instantiates itself, so it would never end"),
            );
        } else if self.open.len() > MAX_NESTING {
            return refuse(
                span,
                format!("modules nest deeper than the limit of {MAX_NESTING}"),
            );
        } else if wanted != given {
            return refuse(
                span,
                format!("the module `{text}` takes {wanted} parameters, not {given}"),
            );
        }
        self.size.add(module.size, instance, span)?;
        self.open.push(text);
        Ok(module)
    }

    /// Appends a module's parts, with those of each `ISA` in its place.
    fn gather(
        &mut self,
        module: &'a Module<'a>,
        instance: &str,
        parts: &mut Vec<&'a Part<'a>>,
    ) -> Read<()> {
        for part in &module.parts {
            if let Part::Isa(name) = part {
                let included = self.enter(name, 0, instance)?;
                self.gather(included, instance, parts)?;
                self.open.pop();
            } else {
                parts.push(part);
            }
        }
        Ok(())
    }

    fn instantiate(
        &mut self,
        module: &'a Module<'a>,
        instance: &str,
        machine: &mut Machine,
    ) -> Read<()> {
        let mut parts = Vec::new();
        self.gather(module, instance, &mut parts)?;
        // Definitions come first, since a type's bounds may use them.
        for part in &parts {
            match part {
                Part::Definition(
                    Node {
                        form: Form::Name(name),
                        span,
                        ..
                    },
                    body,
                ) => self.define(
                    joined(instance, name),
                    span,
                    (body[..].into(), instance.to_owned()),
                    false,
                )?,
                Part::Constant(name) => _ = machine.symbols.insert(name.text.to_owned()),
                _ => {}
            }
        }
        for part in &parts {
            if let Part::Variable(section, name, kind) = part {
                self.variable(
                    &joined(instance, name.text),
                    (section, &name.span),
                    kind,
                    instance,
                    machine,
                )?;
            }
        }
        let instance: Arc<str> = instance.into();
        (self.parts).extend(parts.into_iter().map(|part| (part, instance.clone())));
        Ok(())
    }

    fn variable(
        &mut self,
        name: &str,
        place @ (section, span): (&'a str, &'a Span),
        kind: &'a Type<'a>,
        instance: &str,
        machine: &mut Machine,
    ) -> Read<()> {
        let values: IndexSet<Value> = match kind {
            Type::Boolean => [FALSE, TRUE].into(),
            Type::Enumeration(values) => {
                let value = |form: &Form| match form {
                    Form::Name(symbol) => {
                        Value::Symbol(machine.symbols.insert_full(symbol.clone()).0)
                    }
                    Form::Integer(integer) => Value::Integer(*integer),
                    _ => unreachable!("an enumeration has names and integers"),
                };
                values.iter().map(value).collect()
            }
            Type::Range(ends) => {
                let [low, high] = self.names(machine).bounds(ends, instance)?;
                (low..=high)
                    .take(MAX_VALUES + 1)
                    .map(Value::Integer)
                    .collect()
            }
            Type::Array(ends, element) => {
                let [low, high] = self.names(machine).bounds(ends, instance)?;
                if low > high {
                    return refuse(span, format!("the array `{name}` has no element"));
                }
                self.declare(name, span, Entity::Array(low, high))?;
                return (low..=high).try_for_each(|at| {
                    self.variable(&format!("{name}[{at}]"), place, element, instance, machine)
                });
            }
            Type::Instance(..) if section != "VAR" => {
                return refuse(
                    span,
                    format!("`{section}` cannot hold an instance of a module"),
                );
            }
            Type::Instance(module, arguments) => {
                self.declare(name, span, Entity::Instance)?;
                let module = self.enter(module, arguments.len(), name)?;
                for (parameter, given) in module.parameters.iter().zip(arguments) {
                    let (name, written) = (
                        joined(name, parameter.text),
                        (given[..].into(), instance.to_owned()),
                    );
                    match &given[..] {
                        [
                            Node {
                                form: Form::Name(_) | Form::Path(..),
                                ..
                            },
                        ] => self.declare(&name, &parameter.span, Entity::Alias(written))?,
                        _ => self.define(name, &parameter.span, written, true)?,
                    }
                }
                self.instantiate(module, name, machine)?;
                self.open.pop();
                return Ok(());
            }
        };
        self.values += values.len();
        if !(1..=MAX_VALUES).contains(&values.len()) {
            return refuse(
                span,
                format!("a variable has from 1 to {MAX_VALUES} values"),
            );
        } else if self.values > MAX_ALL_VALUES {
            return refuse(
                span,
                format!("here the variables pass the limit of {MAX_ALL_VALUES} values in all"),
            );
        } else if machine.variables.len() == MAX_VARIABLES {
            return refuse(
                span,
                format!("more than the limit of {MAX_VARIABLES} variables"),
            );
        }
        self.declare(name, span, Entity::Variable)?;
        self.variables.push(place);
        machine.declare(name, values, section == "IVAR");
        Ok(())
    }
}
