//! Gives names their meaning: from a syntax tree to an [`Expr`].

use std::cell::Cell;

use dashu_ratio::RBig;
use rustc_hash::FxHashMap;

use super::expr::{Expr, Kind};
use super::grammar::Parsed;
use super::typed::{Typed, binary, call, fits, mismatch, not, number};
use soundwood_envs::expr::MAX_NESTING;
use soundwood_envs::expr::syntax::{Form, Operator, Syntax};
use soundwood_envs::{SourceError, Span};

#[derive(Clone, Debug)]
pub enum Meaning {
    Variable(usize, Kind),
    Constant(Kind, Option<Syntax>),
    /// A formula, or a label, whose name starts with `"`.
    Formula(Syntax),
    /// A label that every model has.
    BuiltIn(Expr),
}

pub type Names = FxHashMap<String, Meaning>;

/// The operations of a whole model. A short text can stand for very many, through copies of modules and formulas.
#[derive(Default)]
pub struct Size {
    /// Those in memory, where a formula is shared.
    stored: Cell<usize>,
    /// Those that one state may need.
    written_out: Cell<usize>,
}

const MAX_STORED: usize = 10_000_000;
const MAX_WRITTEN_OUT: usize = 1_000_000_000;

impl Size {
    pub fn add(&self, stored: usize, written_out: usize, span: &Span) -> Parsed<()> {
        for (total, more, limit, parts) in [
            (
                &self.stored,
                stored,
                MAX_STORED,
                "copied modules and rewards",
            ),
            (&self.written_out, written_out, MAX_WRITTEN_OUT, "formulas"),
        ] {
            total.update(|total| total + more);
            if total.get() > limit {
                let message = format!(
                    "with its {parts} written out, the model here passes the limit of {limit} operations"
                );
                return Err(SourceError::new(span, message));
            }
        }
        Ok(())
    }
}

/// The names of a model, as one module sees them.
pub struct Scope<'a> {
    names: &'a Names,
    pub size: &'a Size,
    /// A copied module's new names. They apply inside formulas too.
    pub renamed: FxHashMap<&'a str, &'a str>,
    /// Definitions that have been worked out, with or without `renamed`; `None` while that goes on.
    known: FxHashMap<(&'a str, bool), Option<Typed>>,
    nesting: usize,
}

pub fn span_of(syntax: &Syntax) -> Span {
    syntax
        .nodes
        .last()
        .map(|root| root.span.clone())
        .unwrap_or_default()
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a Names, size: &'a Size, renamed: FxHashMap<&'a str, &'a str>) -> Self {
        Self {
            names,
            size,
            renamed,
            known: FxHashMap::default(),
            nesting: 0,
        }
    }

    pub fn rename<'b>(&self, name: &'b str) -> &'b str
    where
        'a: 'b,
    {
        self.renamed.get(name).copied().unwrap_or(name)
    }

    /// An expression of the given kind. An integer serves as a double.
    pub fn typed(&mut self, syntax: &Syntax, kind: Kind) -> Parsed<Typed> {
        let typed = self.lower(syntax)?;
        self.size.add(0, typed.size, &span_of(syntax))?;
        match fits(typed.kind, kind) {
            true => Ok(typed),
            false => Err(SourceError::new(
                &span_of(syntax),
                mismatch(kind, typed.kind),
            )),
        }
    }

    pub fn expr(&mut self, syntax: &Syntax, kind: Kind) -> Parsed<Expr> {
        Ok(self.typed(syntax, kind)?.expr)
    }

    /// The value of an expression that reads no variable. A whole double serves as an integer.
    pub fn value(&mut self, syntax: &Syntax, kind: Kind) -> Parsed<RBig> {
        let fault = |message: String| SourceError::new(&span_of(syntax), message);
        let expr = self.expr(syntax, if kind == Kind::Int { Kind::Real } else { kind })?;
        if expr.last_variable().is_some() {
            return Err(fault(
                "this must be a constant, and it reads a variable".into(),
            ));
        }
        match expr
            .real(&[])
            .map_err(|cause| fault(format!("this has {cause}")))?
        {
            value if kind == Kind::Int && !value.is_int() => {
                Err(fault(format!("expected an integer, found {value}")))
            }
            value => Ok(value),
        }
    }

    /// A number that reads no variable, be it irrational.
    fn constant(&mut self, syntax: &Syntax) -> Parsed<Expr> {
        match self.expr(syntax, Kind::Real)? {
            known @ (Expr::Real(_) | Expr::Between(_)) => Ok(known),
            _ => Ok(Expr::Real(self.value(syntax, Kind::Real)?.into())),
        }
    }

    pub fn whole<T: TryFrom<i64>>(&mut self, syntax: &Syntax, kind: Kind) -> Parsed<T> {
        let value = self.value(syntax, kind)?;
        let whole = i64::try_from(value.floor())
            .ok()
            .and_then(|whole| whole.try_into().ok());
        whole.ok_or_else(|| {
            SourceError::new(&span_of(syntax), format!("{value} is out of range here"))
        })
    }

    pub fn lower(&mut self, syntax: &Syntax) -> Parsed<Typed> {
        self.size.add(syntax.nodes.len(), 0, &span_of(syntax))?;
        let mut done: Vec<Option<Typed>> = Vec::with_capacity(syntax.nodes.len());
        for node in &syntax.nodes {
            let fault = |message: String| SourceError::new(&node.span, message);
            let mut take = |at: &usize| done[*at].take().expect("a node has one parent");
            let typed = match &node.form {
                Form::Number(digits) => number(digits).map_err(fault)?,
                Form::Name(name) => self.name(name, &node.span)?,
                Form::Call(label, none) if none.is_empty() => self.name(label, &node.span)?,
                Form::Negate(a) => binary(
                    Operator::Subtract,
                    [Typed::leaf(Expr::Int(0), Kind::Int), take(a)],
                )
                .map_err(fault)?,
                Form::Not(a) => not(take(a)).map_err(fault)?,
                Form::Binary(operator, a, b) => {
                    binary(*operator, [take(a), take(b)]).map_err(fault)?
                }
                Form::Call(name, operands) => {
                    call(name, operands.iter().map(take).collect()).map_err(fault)?
                }
            };
            done.push(Some(typed));
        }
        Ok(done.pop().flatten().expect("an expression has a root"))
    }

    pub fn name(&mut self, name: &str, span: &Span) -> Parsed<Typed> {
        if let "true" | "false" = name {
            return Ok(Typed::leaf(Expr::Int((name == "true").into()), Kind::Bool));
        }
        let Some((name, meaning)) = self.names.get_key_value(self.rename(name)) else {
            let is_label = name.starts_with('"');
            let known = self
                .names
                .keys()
                .filter(|known| known.starts_with('"') == is_label);
            let mut known: Vec<&str> = known.map(|known| known.trim_start_matches('"')).collect();
            known.sort_unstable();
            let kind = if is_label { "label" } else { "name" };
            return Err(SourceError::unknown(
                span,
                kind,
                self.rename(name).trim_start_matches('"'),
                known,
            ));
        };
        let key = (
            name.as_str(),
            matches!(meaning, Meaning::Formula(_)) && !self.renamed.is_empty(),
        );
        match self.known.get(&key) {
            Some(Some(typed)) => return Ok(typed.clone()),
            Some(None) => {
                return Err(SourceError::new(
                    span,
                    format!("`{name}` is defined in terms of itself"),
                ));
            }
            None if self.nesting == MAX_NESTING => {
                return Err(SourceError::new(
                    span,
                    format!("definitions nest more than {MAX_NESTING} deep"),
                ));
            }
            None => self.known.insert(key, None),
        };
        self.nesting += 1;
        let typed = match meaning {
            Meaning::Variable(at, kind) => Typed::leaf(Expr::Variable(*at), *kind),
            Meaning::BuiltIn(truth) => Typed::leaf(truth.clone(), Kind::Bool),
            Meaning::Formula(syntax) => self.lower(syntax)?,
            Meaning::Constant(_, None) => {
                let message = format!(
                    "the constant `{name}` has no value: give it one with `constants = {{ {name} = ... }}` under `[env]`, or `--set env.constants.{name}=...`"
                );
                return Err(SourceError::new(span, message));
            }
            Meaning::Constant(kind, Some(syntax)) => {
                let renamed = std::mem::take(&mut self.renamed);
                let expr = match kind {
                    Kind::Real => self.constant(syntax),
                    _ => self.whole(syntax, *kind).map(Expr::Int),
                };
                self.renamed = renamed;
                let named = |error: SourceError| {
                    SourceError::new(&error.span, format!("in the constant `{name}`: {error}"))
                };
                Typed::leaf(expr.map_err(named)?, *kind)
            }
        };
        self.nesting -= 1;
        self.known.insert(key, Some(typed.clone()));
        Ok(typed)
    }
}
