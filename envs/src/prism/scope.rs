//! Gives names their meaning and checks types: from a syntax tree to an [`Expr`].

use std::sync::Arc;

use dashu_ratio::RBig;
use rustc_hash::FxHashMap;

use super::expr::{Expr, Kind, Op, Orders, Undefined};
use super::grammar::Parsed;
use crate::expr::MAX_NESTING;
use crate::expr::syntax::{Form, Operator, Syntax};
use crate::{Decimal, SourceError, Span};

/// Limits on an expression with its formulas written out, since it is evaluated so, by recursion.
const MAX_DEPTH: usize = 1000;
const MAX_SIZE: usize = 5_000_000;

#[derive(Clone, Debug)]
pub enum Meaning {
    Variable(usize, Kind),
    Constant(Kind, Syntax),
    /// A formula, or a label, whose name starts with `"`.
    Formula(Syntax),
    /// A label that every model has.
    BuiltIn(Expr),
}

pub type Names = FxHashMap<String, Meaning>;

#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    pub kind: Kind,
    depth: usize,
    size: usize,
}

impl Typed {
    fn leaf(expr: Expr, kind: Kind) -> Self {
        Self {
            expr,
            kind,
            depth: 0,
            size: 1,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr, Expr::Int(_) | Expr::Real(_))
    }
}

/// The names of a model, as one module sees them.
pub struct Scope<'a> {
    names: &'a Names,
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
    pub fn new(names: &'a Names, renamed: FxHashMap<&'a str, &'a str>) -> Self {
        Self {
            names,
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
            Meaning::Constant(kind, syntax) => {
                let renamed = std::mem::take(&mut self.renamed);
                let expr = match kind {
                    Kind::Real => self
                        .value(syntax, *kind)
                        .map(|value| Expr::Real(value.into())),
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

type Built = Result<Typed, String>;

fn fits(found: Kind, wanted: Kind) -> bool {
    found == wanted || (found, wanted) == (Kind::Int, Kind::Real)
}

fn mismatch(wanted: Kind, found: Kind) -> String {
    let word = |kind| match kind {
        Kind::Bool => "a truth value",
        Kind::Int => "an integer",
        Kind::Real => "a number",
    };
    match (wanted, found) {
        (Kind::Int, Kind::Real) => {
            "expected an integer, found a double: use `floor` or `ceil`".to_owned()
        }
        _ => format!("expected {}, found {}", word(wanted), word(found)),
    }
}

fn number(digits: &str) -> Built {
    if let Ok(whole) = digits.parse() {
        return Ok(Typed::leaf(Expr::Int(whole), Kind::Int));
    }
    let decimal = digits
        .parse::<Decimal>()
        .map_err(|error| error.to_string())?;
    let scale = RBig::from(10).pow(decimal.exponent().unsigned_abs() as _);
    let digits = RBig::from(decimal.digits());
    let value = if decimal.exponent() < 0 {
        digits / scale
    } else {
        digits * scale
    };
    Ok(Typed::leaf(Expr::Real(value.into()), Kind::Real))
}

/// A node of kind `result` over `operands`, which must fit `wanted`. A node over constants becomes its value, unless
/// it has none: it may lie in a branch that is never taken.
fn node<const N: usize>(
    operands: [Typed; N],
    wanted: [Kind; N],
    result: Kind,
    make: impl FnOnce([Expr; N]) -> Expr,
) -> Built {
    if let Some((operand, wanted)) = operands
        .iter()
        .zip(wanted)
        .find(|(operand, wanted)| !fits(operand.kind, *wanted))
    {
        return Err(mismatch(wanted, operand.kind));
    }
    let depth = 1 + operands
        .iter()
        .map(|operand| operand.depth)
        .max()
        .unwrap_or(0);
    let size = 1 + operands.iter().map(|operand| operand.size).sum::<usize>();
    if depth > MAX_DEPTH || size > MAX_SIZE {
        return Err(format!(
            "with its formulas written out, this is more than {MAX_DEPTH} operations deep or {MAX_SIZE} long"
        ));
    }
    let is_constant = operands.iter().all(Typed::is_constant);
    let expr = make(operands.map(|operand| operand.expr));
    let value = is_constant.then(|| match result {
        Kind::Real => expr.real(&[]).map(|value| Expr::Real(value.into())),
        _ => expr.int(&[]).map(Expr::Int),
    });
    match value {
        Some(Ok(Expr::Real(value))) if !value.to_f64().value().is_finite() => {
            Err(format!("this has {}", Undefined::Overflow))
        }
        Some(Ok(value)) => Ok(Typed::leaf(value, result)),
        _ => Ok(Typed {
            expr,
            kind: result,
            depth,
            size,
        }),
    }
}

fn not(operand: Typed) -> Built {
    node([operand], [Kind::Bool], Kind::Bool, |[a]| a.negated())
}

/// The kind in which two values meet.
fn common(a: &Typed, b: &Typed) -> Kind {
    if fits(a.kind, b.kind) { b.kind } else { a.kind }
}

fn arithmetic(op: Op, pair: [Typed; 2]) -> Built {
    let whole = pair.iter().all(|operand| operand.kind == Kind::Int);
    match op == Op::Modulo || (whole && !matches!(op, Op::Divide | Op::Log)) {
        true => node(pair, [Kind::Int; 2], Kind::Int, |pair| {
            Expr::Apply(op, pair.into())
        }),
        false => node(pair, [Kind::Real; 2], Kind::Real, |pair| {
            Expr::ApplyToReals(op, pair.into())
        }),
    }
}

fn binary(operator: Operator, mut pair: [Typed; 2]) -> Built {
    let orders = Orders(match operator {
        Operator::Add => return arithmetic(Op::Add, pair),
        Operator::Subtract => return arithmetic(Op::Subtract, pair),
        Operator::Multiply => return arithmetic(Op::Multiply, pair),
        Operator::Divide => return arithmetic(Op::Divide, pair),
        Operator::Power => return arithmetic(Op::Power, pair),
        Operator::And | Operator::Or => {
            // A chain of one connective stays one list, and grows no deeper.
            let join = if operator == Operator::And {
                Expr::All
            } else {
                Expr::Any
            };
            let goes_on = matches!(
                (operator, &pair[0].expr),
                (Operator::And, Expr::All(_)) | (Operator::Or, Expr::Any(_))
            );
            pair[0].depth -= usize::from(goes_on);
            return node(pair, [Kind::Bool; 2], Kind::Bool, |[a, b]| match a {
                Expr::All(mut list) | Expr::Any(mut list) if goes_on => {
                    Arc::make_mut(&mut list).push(b);
                    join(list)
                }
                a => join(vec![a, b].into()),
            });
        }
        Operator::Less => 0b001,
        Operator::Equal => 0b010,
        Operator::AtMost => 0b011,
        Operator::Greater => 0b100,
        Operator::Unequal => 0b101,
        Operator::AtLeast => 0b110,
    });
    let kind = match common(&pair[0], &pair[1]) {
        Kind::Bool if !matches!(operator, Operator::Equal | Operator::Unequal) => Kind::Real,
        kind => kind,
    };
    node(pair, [kind; 2], Kind::Bool, |pair| match (kind, pair) {
        (Kind::Real, pair) => Expr::CompareReals(orders, pair.into()),
        (_, [Expr::Variable(at), Expr::Int(value)]) => Expr::Test(at, orders, value),
        (Kind::Bool, [a, Expr::Int(truth)]) if (truth == 1) == (operator == Operator::Equal) => a,
        (Kind::Bool, [a, Expr::Int(_)]) => a.negated(),
        (_, pair) => Expr::Compare(orders, pair.into()),
    })
}

fn floor(operand: Typed) -> Built {
    let is_whole = |expr: &Expr| matches!(expr, Expr::Int(_) | Expr::Variable(_) | Expr::Apply(..));
    node([operand], [Kind::Real], Kind::Int, |[a]| match a {
        Expr::ApplyToReals(Op::Divide, pair) if pair.iter().all(is_whole) => {
            Expr::Apply(Op::Divide, pair)
        }
        a => Expr::Floor(a.into()),
    })
}

fn call(name: &str, operands: Vec<Typed>) -> Built {
    fn exactly<const N: usize>(name: &str, operands: Vec<Typed>) -> Result<[Typed; N], String> {
        operands
            .try_into()
            .map_err(|found: Vec<_>| format!("`{name}` takes {N} arguments, not {}", found.len()))
    }
    let int = |value| Typed::leaf(Expr::Int(value), Kind::Int);
    match name {
        "?" => {
            let parts: [Typed; 3] = exactly(name, operands)?;
            let kind = common(&parts[1], &parts[2]);
            node(parts, [Kind::Bool, kind, kind], kind, |parts| {
                Expr::If(parts.into())
            })
        }
        "=>" | "<=>" => {
            let [a, b] = exactly(name, operands)?;
            binary(
                if name == "=>" {
                    Operator::Or
                } else {
                    Operator::Unequal
                },
                [not(a)?, b],
            )
        }
        "min" | "max" => {
            let op = if name == "min" { Op::Min } else { Op::Max };
            let mut operands = operands.into_iter();
            let first = operands.next().expect("a call has an argument");
            operands.try_fold(first, |a, b| arithmetic(op, [a, b]))
        }
        "pow" => arithmetic(Op::Power, exactly(name, operands)?),
        "mod" => arithmetic(Op::Modulo, exactly(name, operands)?),
        "log" => arithmetic(Op::Log, exactly(name, operands)?),
        "floor" => exactly(name, operands).and_then(|[a]| floor(a)),
        "round" => {
            exactly(name, operands).and_then(|[a]| floor(arithmetic(Op::Add, [a, number("0.5")?])?))
        }
        // ceil(a) = -floor(-a), and -log(x) = log(1 / x).
        "ceil" => {
            let [a] = exactly(name, operands)?;
            let opposite = node([a], [Kind::Real], Kind::Real, |[a]| match a {
                Expr::ApplyToReals(Op::Log, pair) => {
                    let inverse =
                        Expr::ApplyToReals(Op::Divide, [Expr::Int(1), pair[0].clone()].into());
                    Expr::ApplyToReals(Op::Log, [inverse, pair[1].clone()].into())
                }
                a => Expr::ApplyToReals(Op::Subtract, [Expr::Int(0), a].into()),
            })?;
            arithmetic(Op::Subtract, [int(0), floor(opposite)?])
        }
        _ => Err(format!("unknown function `{name}`")),
    }
}
