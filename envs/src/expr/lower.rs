//! Syntax tree to tape. A truth value may stand for a number (0 or 1), but a number is never a truth value.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::syntax::{Form, Node, Operator as Sign, Syntax};
use super::{MAX_OPERATIONS, derived};
use crate::describe::{Notes, Operation};
use crate::source::{SourceError, Span};
use crate::{Decimal, Function, Id, Input, Number, Op, Operator, Symbol, Tape};

type Unary = fn(Symbol) -> Symbol;

const FUNCTIONS: [(&str, Unary); 13] = [
    ("sin", Symbol::sin),
    ("cos", Symbol::cos),
    ("tan", |x| x.apply(Function::Tan)),
    ("asin", derived::asin),
    ("acos", derived::acos),
    ("atan", |x| x.apply(Function::Atan)),
    ("sinh", derived::sinh),
    ("cosh", derived::cosh),
    ("tanh", |x| x.apply(Function::Tanh)),
    ("exp", |x| x.apply(Function::Exp)),
    ("ln", |x| x.apply(Function::Ln)),
    ("sqrt", |x| x.apply(Function::Sqrt)),
    ("abs", Symbol::abs),
];

/// Functions of other languages, and what to write for each.
const ELSEWHERE: &[(&[&str], &str)] = &[
    (&["log"], "ln(x)"),
    (&["log10"], "ln(x) / ln(10)"),
    (&["log2"], "ln(x) / ln(2)"),
    (&["pow", "power"], "x^y"),
    (&["hypot"], "sqrt(x^2 + y^2)"),
    (&["sign", "sgn"], "(x > 0) - (x < 0)"),
    (&["fabs"], "abs(x)"),
    (&["arcsin"], "asin(x)"),
    (&["arccos"], "acos(x)"),
    (&["arctan"], "atan(x)"),
    (&["arctan2"], "atan2(y, x)"),
    (&["sec"], "1 / cos(x)"),
    (&["csc"], "1 / sin(x)"),
    (&["cot"], "cos(x) / sin(x)"),
    (&["asinh", "arcsinh"], "ln(x + sqrt(x^2 + 1))"),
    (&["acosh", "arccosh"], "ln(x + sqrt(x^2 - 1))"),
    (&["atanh", "arctanh"], "ln((1 + x) / (1 - x)) / 2"),
    (&["sigmoid"], "1 / (1 + exp(-x))"),
    (&["ceil"], "-floor(-x)"),
    (&["round"], "floor(x + 0.5)"),
    (&["minimum", "fmin"], "min(a, b)"),
    (&["maximum", "fmax"], "max(a, b)"),
    (&["clamp", "sat"], "clip(x, low, high)"),
    (&["where", "ite"], "if(condition, a, b)"),
];

/// The names that every expression knows, unless the user has given them another meaning.
const STANDARD_NAMES: [&str; 6] = ["pi", "π", "t", "k", "true", "false"];

/// A tape, and what names mean on it.
pub struct Scope<'a> {
    pub tape: &'a mut Tape,
    pub names: &'a BTreeMap<String, Id>,
    /// The control period, which gives `t` its meaning.
    pub period: Option<Decimal>,
    pub notes: &'a mut Notes,
}

/// A lowered node, and where it was written.
type Operand<'a> = (Id, &'a Span);

impl Scope<'_> {
    /// The node of an expression of either kind. `role` says what it is: "the equation of `x`".
    pub fn value(&mut self, syntax: &Syntax, role: &str) -> Result<Id, SourceError> {
        self.root(syntax, role).map(|(id, _)| id)
    }

    /// The node of an expression that must be a truth value.
    pub fn condition(&mut self, syntax: &Syntax, role: &str) -> Result<Id, SourceError> {
        let root = self.root(syntax, role)?;
        self.truth(root)
    }

    /// `id` as an operand of arithmetic.
    pub fn number(&mut self, id: Id) -> Id {
        if !self.is_truth(id) {
            return id;
        }
        let (one, zero) = (self.tape.literal(1), self.tape.literal(0));
        self.tape.push(Op::Select(id, one, zero))
    }

    /// Whether the user may use `name` without defining it.
    pub(crate) fn is_standard(name: &str) -> bool {
        STANDARD_NAMES.contains(&name)
    }

    fn root<'s>(&mut self, syntax: &'s Syntax, role: &str) -> Result<Operand<'s>, SourceError> {
        let mut lowered: Vec<Operand> = Vec::with_capacity(syntax.nodes.len());
        let within = Arc::new((syntax.text.clone(), role.to_owned()));
        for node in &syntax.nodes {
            let before = self.tape.len();
            lowered.push((self.node(node, &lowered)?, &node.span));
            match &node.form {
                Form::Name(name) if !self.notes.read.contains_key(name) => {
                    self.notes.read.insert(name.clone(), node.span.clone());
                }
                Form::Binary(Sign::Divide | Sign::Power, ..) | Form::Call(..) => {
                    self.notes.operations.push(Operation {
                        nodes: before..self.tape.len(),
                        span: node.span.clone(),
                        within: within.clone(),
                    });
                }
                _ => {}
            }
            if self.tape.len() > MAX_OPERATIONS {
                let message = format!(
                    "here the system passes the limit of {MAX_OPERATIONS} operations, in which a `flow` counts four times"
                );
                return Err(SourceError::new(&node.span, message));
            }
        }
        Ok(lowered.pop().expect("a syntax tree has a root"))
    }

    fn node(&mut self, node: &Node, lowered: &[Operand]) -> Result<Id, SourceError> {
        Ok(match &node.form {
            Form::Number(digits) => match digits.parse::<Decimal>() {
                Ok(value) => self.tape.literal(value),
                Err(error) => {
                    return Err(SourceError::new(&node.span, format!("{digits} is {error}")));
                }
            },
            Form::Name(name) => self.name(name, &node.span)?,
            Form::Negate(x) => {
                let x = self.number(lowered[*x].0);
                self.tape.push(Op::Neg(x))
            }
            Form::Not(x) => {
                let x = self.truth(lowered[*x])?;
                self.tape.not(x)
            }
            Form::Binary(sign, a, b) => self.binary(*sign, lowered[*a], lowered[*b])?,
            Form::Call(name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|&at| lowered[at]).collect();
                self.call(name, &arguments, &node.span)?
            }
        })
    }

    fn name(&mut self, name: &str, span: &Span) -> Result<Id, SourceError> {
        if let Some(&id) = self.names.get(name) {
            return Ok(id);
        }
        Ok(match name {
            "pi" | "π" => self.tape.push(Op::Pi),
            "t" => self.tape.time(self.period),
            "k" => self.tape.input(Input::Period),
            "true" | "false" => {
                let zero = self.tape.literal(0);
                let holds = name == "true";
                let comparison = if holds {
                    Operator::AtMost
                } else {
                    Operator::Less
                };
                self.tape.combine(comparison, zero, zero)
            }
            "e" => {
                let message =
                    "unknown name `e`; write `exp(x)` for `e^x`, and `exp(1)` for the number";
                return Err(SourceError::new(span, message));
            }
            _ => {
                let known = self.names.keys().map(String::as_str).chain(STANDARD_NAMES);
                return Err(SourceError::unknown(span, "name", name, known));
            }
        })
    }

    fn binary(&mut self, sign: Sign, a: Operand, b: Operand) -> Result<Id, SourceError> {
        let (a, b) = match sign {
            Sign::And | Sign::Or => (self.truth(a)?, self.truth(b)?),
            _ => (self.number(a.0), self.number(b.0)),
        };
        let tape = &mut *self.tape;
        Ok(match sign {
            Sign::Add => tape.combine(Operator::Add, a, b),
            Sign::Subtract => tape.combine(Operator::Sub, a, b),
            Sign::Multiply => tape.combine(Operator::Mul, a, b),
            Sign::Divide => tape.combine(Operator::Div, a, b),
            Sign::Power => tape.power(a, b),
            Sign::Less => tape.combine(Operator::Less, a, b),
            Sign::AtMost => tape.combine(Operator::AtMost, a, b),
            Sign::Greater => tape.combine(Operator::Less, b, a),
            Sign::AtLeast => tape.combine(Operator::AtMost, b, a),
            Sign::Equal => tape.equal(a, b),
            Sign::Unequal => {
                let equal = tape.equal(a, b);
                tape.not(equal)
            }
            Sign::And => tape.combine(Operator::And, a, b),
            Sign::Or => tape.combine(Operator::Or, a, b),
        })
    }

    fn call(&mut self, name: &str, arguments: &[Operand], span: &Span) -> Result<Id, SourceError> {
        let function = FUNCTIONS.iter().find(|(known, _)| *known == name);
        let usage = |usage: &str| {
            Err(SourceError::new(
                span,
                format!("expected `{name}({usage})`"),
            ))
        };
        match (name, function, arguments) {
            (_, Some(&(_, function)), &[(x, _)]) => {
                let x = Symbol(self.number(x));
                Ok(self.tape.record(|| function(x)).0)
            }
            ("floor", _, &[(x, _)]) => {
                let x = self.number(x);
                // A quotient that is a whole number must not be rounded first.
                let (dividend, divisor) = match self.tape[x] {
                    Op::Combine(Operator::Div, dividend, divisor) => (dividend, divisor),
                    _ => (x, self.tape.literal(1)),
                };
                Ok(self.tape.combine(Operator::FloorDiv, dividend, divisor))
            }
            (_, Some(_), _) | ("floor", ..) => usage("x"),
            ("atan2" | "mod", _, &[a, b]) => {
                let [a, b] = [a, b].map(|(id, _)| Symbol(self.number(id)));
                let value = self.tape.record(|| match name {
                    "mod" => derived::modulo(a, b),
                    _ => derived::atan2(a, b),
                });
                Ok(value.0)
            }
            ("atan2", ..) => usage("y, x"),
            ("mod", ..) => usage("x, divisor"),
            ("min" | "max", _, [first, others @ ..]) if !others.is_empty() => {
                let operator = if name == "min" {
                    Operator::Min
                } else {
                    Operator::Max
                };
                let first = self.number(first.0);
                Ok(others.iter().fold(first, |all, other| {
                    let other = self.number(other.0);
                    self.tape.combine(operator, all, other)
                }))
            }
            ("min" | "max", ..) => usage("a, b"),
            ("clip", _, &[x, low, high]) => {
                let [x, low, high] = [x, low, high].map(|(id, _)| self.number(id));
                let raised = self.tape.combine(Operator::Max, x, low);
                Ok(self.tape.combine(Operator::Min, raised, high))
            }
            ("clip", ..) => usage("x, low, high"),
            ("if", _, &[condition, (mut then, _), (mut otherwise, _)]) => {
                let condition = self.truth(condition)?;
                if !(self.is_truth(then) && self.is_truth(otherwise)) {
                    (then, otherwise) = (self.number(then), self.number(otherwise));
                }
                Ok(self.tape.push(Op::Select(condition, then, otherwise)))
            }
            ("if", ..) => usage("condition, then, otherwise"),
            _ if let Some((_, own)) = ELSEWHERE.iter().find(|(names, _)| names.contains(&name)) => {
                let message = format!("there is no function `{name}`; write `{own}`");
                Err(SourceError::new(span, message))
            }
            _ if self.names.contains_key(name) || Self::is_standard(name) => {
                let message = format!("`{name}` is no function; a product needs `*`");
                Err(SourceError::new(span, message))
            }
            _ => {
                let known = FUNCTIONS.iter().map(|(name, _)| *name);
                let known = known.chain(["floor", "atan2", "mod", "min", "max", "clip", "if"]);
                // A function that merely looks like this one would compute something else.
                let is_slip = |known: &&str| name.to_lowercase() == *known;
                if let Some(meant) = known.clone().find(is_slip) {
                    return Err(SourceError::unknown(span, "function", name, [meant]));
                }
                let known = known.collect::<Vec<_>>().join("`, `");
                let message = format!("unknown function `{name}`; the functions are `{known}`");
                Err(SourceError::new(span, message))
            }
        }
    }

    fn truth(&self, (id, span): Operand) -> Result<Id, SourceError> {
        match self.is_truth(id) {
            true => Ok(id),
            false => Err(SourceError::new(
                span,
                "expected a condition, such as `x <= 1`, but this is a number",
            )),
        }
    }

    /// The branches of a selection are of one kind, so the older tells, which cuts a long chain short.
    fn is_truth(&self, mut id: Id) -> bool {
        use Operator::{And, AtMost, Less, Or};
        loop {
            match self.tape[id] {
                Op::Select(_, a, b) if self.tape.opposite(id).is_none() => id = a.min(b),
                Op::Select(..) | Op::Combine(Less | AtMost | And | Or, ..) => return true,
                _ => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Text;
    use crate::expr::parse;

    fn evaluate(text: &str) -> Result<f64, SourceError> {
        let mut scope = Scope {
            tape: &mut Tape::default(),
            names: &BTreeMap::new(),
            period: None,
            notes: &mut Notes::default(),
        };
        let id = scope.value(&parse(&Text::alone(text))?, "a test")?;
        Ok(scope.tape.constant(id).unwrap())
    }

    #[test]
    fn expressions_have_their_usual_values() {
        for (text, expected) in [
            ("-3^2", -9.0),
            ("2^3^2 / 512", 1.0),
            ("(-2)^-2 + 9^0.5", 3.25),
            ("clip(5, -1, 2) + min(3, 1, 2) * max(-1, -4)", 1.0),
            ("if(1 != 2 and not 2 < 1, 10, ln(0))", 10.0),
            ("(1 == 1) + (2 >= 3) + (3 > 2) + (false or true)", 3.0),
            ("if(if(false, true, 1 < 2 < 2), 1, 7)", 7.0),
            ("4 * atan(1) - pi + abs(-sqrt(4))", 2.0),
        ] {
            let value = evaluate(text).unwrap();
            assert!((value - expected).abs() < 1e-12, "{text} = {value}");
        }
    }

    #[test]
    fn derived_functions_match_the_standard_library() {
        let check = |text: String, expected: f64| {
            let value = evaluate(&text).unwrap();
            assert!((value - expected).abs() < 1e-14, "{text} = {value}");
        };
        let samples = || (-8..=8).map(|i| f64::from(i) / 8.0);
        for x in samples() {
            check(format!("asin({x})"), x.asin());
            check(format!("acos({x})"), x.acos());
            check(format!("sinh({x})"), x.sinh());
            check(format!("cosh({x})"), x.cosh());
            check(format!("floor(3 * {x})"), (3.0 * x).floor());
            check(format!("mod({x}, 0.375)"), x.rem_euclid(0.375));
            check(format!("mod({x}, -0.375)"), -(-x).rem_euclid(0.375));
            samples().for_each(|y| check(format!("atan2({y}, {x})"), y.atan2(x)));
        }
    }

    #[test]
    fn faults_are_named_at_their_place() {
        for (text, place, cause) in [
            ("1 + Sin(2)", "Sin(2)", "did you mean `sin`"),
            ("erf(2)", "erf(2)", "the functions are `sin`, `cos`"),
            ("1 < 2 and 3 + 4", "3 + 4", "expected a condition"),
            ("clip(1, 2)", "clip(1, 2)", "clip(x, low, high)"),
            ("sign(2)", "sign(2)", "write `(x > 0) - (x < 0)`"),
            ("2 * Pi", "Pi", "did you mean `pi`"),
            ("1e999", "1e999", "not a finite number"),
        ] {
            let error = evaluate(text).unwrap_err();
            assert_eq!(&text[error.span], place);
            assert!(error.message.contains(cause), "{}", error.message);
        }
    }
}
