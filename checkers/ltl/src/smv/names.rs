//! What the names in an instance stand for. Each variable, definition and instance has one full name, such as
//! `cells[2].out`, and flattening an expression writes those in place of its own.

use std::cell::Cell;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use soundwood_envs::{SourceError, Span};

use crate::syntax::{Expression, Form, Node, Read, Step, top};
use crate::term::{Operator, Value};

/// Parameters and constants may stand for each other this deep.
const MAX_DEPTH: usize = 200;
/// The most words and signs of a model, with its instances and arrays written out.
const MAX_SIZE: usize = 20_000_000;
/// A name counts as one more for each so many bytes.
const BYTES_PER_WORD: usize = 16;

/// An expression, and the full name of the instance in which it was written. That of `main` is empty.
pub type Written = (Arc<[Node]>, String);

#[derive(Clone, Debug)]
pub enum Entity {
    Variable,
    Instance,
    /// The first and the last index.
    Array(i64, i64),
    Definition(Written),
    /// A parameter that was given a name, and so is that thing itself.
    Alias(Written),
}

pub type Entities = FxHashMap<String, Entity>;

/// What a path leads to.
enum Target {
    Name(String),
    /// An index that is no constant, the first that it may be, and what each leads to.
    Choice(Expression, i64, Vec<Target>),
}

pub fn joined(instance: &str, name: &str) -> String {
    match instance {
        "" => name.to_owned(),
        _ => format!("{instance}.{name}"),
    }
}

/// How much has been written out so far.
#[derive(Default)]
pub struct Size(Cell<usize>);

impl Size {
    pub fn add(&self, words: usize, name: &str, span: &Span) -> Read<()> {
        self.0
            .update(|size| size + words * (1 + name.len() / BYTES_PER_WORD));
        match self.0.get() > MAX_SIZE {
            true => Err(SourceError::new(
                span,
                format!(
                    "with its instances and arrays written out, the model here passes the limit of {MAX_SIZE} words and signs"
                ),
            )),
            false => Ok(()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Names<'a> {
    entities: &'a Entities,
    symbols: &'a IndexSet<String>,
    size: &'a Size,
    depth: usize,
}

impl<'a> Names<'a> {
    pub fn new(entities: &'a Entities, symbols: &'a IndexSet<String>, size: &'a Size) -> Self {
        Self {
            entities,
            symbols,
            size,
            depth: 0,
        }
    }

    fn deeper(self, span: &Span) -> Read<Self> {
        match self.depth < MAX_DEPTH {
            true => Ok(Self {
                depth: self.depth + 1,
                ..self
            }),
            false => Err(SourceError::new(
                span,
                format!(
                    "this is defined in terms of itself, or through more than {MAX_DEPTH} parameters"
                ),
            )),
        }
    }

    /// `expression`, written in `instance`, with full names and no paths.
    pub fn flattened(self, expression: &[Node], instance: &str) -> Read<Expression> {
        let mut flat = Expression::with_capacity(expression.len());
        for node in expression {
            match node.form {
                Form::Name(_) | Form::Path(..) => {
                    self.write(self.target(node, instance)?, node, &mut flat)?
                }
                _ => push(&mut flat, node.form.clone(), node),
            }
        }
        Ok(flat)
    }

    /// The full name of the one thing that a name or a path stands for.
    pub fn full_name(self, node: &Node, instance: &str) -> Read<String> {
        match self.target(node, instance)? {
            Target::Name(name) => Ok(name),
            Target::Choice(..) => Err(SourceError::new(
                &node.span,
                "here an index must be a constant",
            )),
        }
    }

    fn write(self, target: Target, like: &Node, flat: &mut Expression) -> Read<()> {
        let form = match target {
            Target::Name(name) => match self.entities.get(&name) {
                Some(Entity::Instance | Entity::Array(..)) => {
                    let message = format!(
                        "`{name}` is an instance or an array, and has no value: name a part of it"
                    );
                    return Err(SourceError::new(&like.span, message));
                }
                _ => Form::Name(name),
            },
            Target::Choice(index, low, elements) => {
                let count = elements.len();
                flat.extend(index);
                (elements.into_iter()).try_for_each(|element| self.write(element, like, flat))?;
                Form::Element { low, count }
            }
        };
        push(flat, form, like);
        Ok(())
    }

    fn target(self, node: &Node, instance: &str) -> Read<Target> {
        let (head, steps, span) = match &node.form {
            Form::Path(head, steps) => (head, &steps[..], &node.span),
            Form::Name(name) => (name, &[][..], &node.span),
            _ => unreachable!("only names and paths have targets"),
        };
        let full = joined(instance, head);
        let is_symbol = self.symbols.contains(head);
        let mut target = match self.entities.contains_key(&full) {
            true if is_symbol => {
                return Err(SourceError::new(
                    span,
                    format!("`{head}` is also a value of a variable"),
                ));
            }
            false if head == "self" && !is_symbol => Target::Name(instance.to_owned()),
            false if is_symbol || head == "true" || head == "false" => Target::Name(head.clone()),
            _ => self.named(full, span)?,
        };
        for step in steps {
            target = self.stepped(target, step, instance, span)?;
        }
        Ok(target)
    }

    /// A name that nothing has is kept, for lowering to suggest the nearest.
    fn named(self, name: String, span: &Span) -> Read<Target> {
        self.size.add(1, &name, span)?;
        match self.entities.get(&name) {
            Some(Entity::Alias((given, caller))) => self.deeper(span)?.target(&given[0], caller),
            _ => Ok(Target::Name(name)),
        }
    }

    fn stepped(self, target: Target, step: &Step, instance: &str, span: &Span) -> Read<Target> {
        let name = match target {
            Target::Name(name) => name,
            Target::Choice(index, low, elements) => {
                let elements = elements
                    .into_iter()
                    .map(|element| self.stepped(element, step, instance, span));
                return Ok(Target::Choice(index, low, elements.collect::<Read<_>>()?));
            }
        };
        let fault = |message: String| Err(SourceError::new(span, message));
        match (step, self.entities.get(&name)) {
            (Step::Member(member), Some(Entity::Instance)) => {
                self.named(joined(&name, member), span)
            }
            (Step::Member(_), _) => fault(format!("`{name}` is no instance of a module")),
            (Step::Index(index), Some(&Entity::Array(low, high))) => {
                let element = |at: i64| self.named(format!("{name}[{at}]"), span);
                match self.deeper(span)?.constant(index, instance)? {
                    Some(at) if (low..=high).contains(&at) => element(at),
                    Some(at) => fault(format!(
                        "`{name}` has no element {at}: they run from {low} to {high}"
                    )),
                    None => {
                        let index = self.deeper(span)?.flattened(index, instance)?;
                        self.size.add(index.len(), "", span)?;
                        Ok(Target::Choice(
                            index,
                            low,
                            (low..=high).map(element).collect::<Read<_>>()?,
                        ))
                    }
                }
            }
            (Step::Index(_), _) => fault(format!("`{name}` is no array")),
        }
    }

    /// The value of an integer that is made of numbers, definitions and arithmetic alone.
    pub fn constant(self, expression: &[Node], instance: &str) -> Read<Option<i64>> {
        let mut stack: Vec<i64> = Vec::new();
        for node in expression {
            let operands = stack.split_off(stack.len() - node.form.arity());
            let apply = |operator: Operator, a, b| match operator
                .apply(Value::Integer(a), Value::Integer(b))
            {
                Value::Integer(result) => Some(result),
                _ => None,
            };
            let value = match (&node.form, &operands[..]) {
                (Form::Integer(integer), _) => Some(*integer),
                (Form::Negative, &[a]) => apply(Operator::Minus, 0, a),
                (Form::Binary(operator), &[a, b]) => apply(*operator, a, b),
                (Form::Name(_) | Form::Path(..), _) => match self.target(node, instance)? {
                    Target::Name(name)
                        if let Some(Entity::Definition((body, home))) =
                            self.entities.get(&name) =>
                    {
                        self.deeper(&node.span)?.constant(body, home)?
                    }
                    _ => None,
                },
                _ => None,
            };
            let Some(value) = value else { return Ok(None) };
            stack.push(value);
        }
        Ok(stack.pop())
    }

    /// The ends of a range, which must be constants.
    pub fn bounds(self, ends: &[Expression; 2], instance: &str) -> Read<[i64; 2]> {
        let [low, high] = ends.each_ref().map(|end| {
            let message = "expected a constant integer; a dash inside a name is part of it, so write `N - 1` with spaces";
            (self.constant(end, instance)?).ok_or_else(|| SourceError::new(&top(end).span, message))
        });
        Ok([low?, high?])
    }
}

/// Appends a node over the last expressions of `flat`, in the place of `like`.
fn push(flat: &mut Expression, form: Form, like: &Node) {
    let size = (0..form.arity()).fold(1, |size, _| size + flat[flat.len() - size].size);
    let (span, bracketed) = (like.span.clone(), like.bracketed);
    flat.push(Node {
        form,
        span,
        size,
        bracketed,
    });
}
