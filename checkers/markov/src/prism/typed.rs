//! Builds expressions operator by operator: checks their types, folds constants and picks the fastest form.

use std::sync::Arc;

use dashu_ratio::RBig;

use super::expr::{Expr, Kind, Op, Orders, Undefined};
use soundwood_envs::Decimal;
use soundwood_envs::expr::syntax::Operator;

/// Limits on an expression with its formulas written out, since it is evaluated so, by recursion.
const MAX_DEPTH: usize = 1000;
const MAX_SIZE: usize = 5_000_000;

#[derive(Clone)]
pub struct Typed {
    pub expr: Expr,
    pub kind: Kind,
    depth: usize,
    pub size: usize,
}

impl Typed {
    pub fn leaf(expr: Expr, kind: Kind) -> Self {
        Self {
            expr,
            kind,
            depth: 0,
            size: 1,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr, Expr::Int(_) | Expr::Real(_) | Expr::Between(_))
    }
}

type Built = Result<Typed, String>;

pub fn fits(found: Kind, wanted: Kind) -> bool {
    found == wanted || (found, wanted) == (Kind::Int, Kind::Real)
}

pub fn mismatch(wanted: Kind, found: Kind) -> String {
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

pub fn number(digits: &str) -> Built {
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
        Kind::Real => match expr.real(&[]) {
            Err(Undefined::Irrational) => expr.enclosed(&[]).map(|ends| Expr::Between(ends.into())),
            exact => exact.map(|value| Expr::Real(value.into())),
        },
        _ => expr.int(&[]).map(Expr::Int),
    });
    let too_large = || Err(format!("this has {}", Undefined::Overflow));
    match value {
        Some(Ok(Expr::Real(value))) if !value.to_f64().value().is_finite() => too_large(),
        Some(Err(Undefined::Overflow)) if result == Kind::Real => too_large(),
        Some(Ok(value)) => Ok(Typed::leaf(value, result)),
        _ => Ok(Typed {
            expr,
            kind: result,
            depth,
            size,
        }),
    }
}

pub fn not(operand: Typed) -> Built {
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

pub fn binary(operator: Operator, mut pair: [Typed; 2]) -> Built {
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
            pair[0].depth = pair[0].depth.saturating_sub(goes_on.into());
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

pub fn call(name: &str, operands: Vec<Typed>) -> Built {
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
        // ceil(a) = -floor(-a).
        "ceil" => {
            let [a] = exactly(name, operands)?;
            let opposite = arithmetic(Op::Subtract, [int(0), a])?;
            arithmetic(Op::Subtract, [int(0), floor(opposite)?])
        }
        _ => Err(format!("unknown function `{name}`")),
    }
}
