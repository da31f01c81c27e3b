//! Text to syntax tree, by recursive descent. Precedence is Python's, loosest first:
//! `or`, `and`, `not`, comparisons (which chain), `+ -`, `* /`, unary `-`, `^` (which groups to the right).

use super::syntax::{Form, NodeId, Operator, Syntax};
use super::token::{Symbols, Token, Tokens};
use crate::source::{SourceError, Span, Text};

/// Brackets, calls and prefixes may nest this deep: far beyond what people write, and safe on a small stack.
pub const MAX_NESTING: usize = 200;

/// The most nodes in one expression, and on the tape of a system with its properties.
pub const MAX_OPERATIONS: usize = 1_000_000;

/// Words that the grammar keeps for itself.
pub const KEYWORDS: [&str; 3] = ["and", "or", "not"];

const SYMBOLS: Symbols = &[
    ("**", "^"),
    ("<=", "<="),
    (">=", ">="),
    ("==", "=="),
    ("!=", "!="),
    ("<", "<"),
    (">", ">"),
    ("+", "+"),
    ("-", "-"),
    ("*", "*"),
    ("/", "/"),
    ("^", "^"),
    ("(", "("),
    (")", ")"),
    (",", ","),
    // As pasted from a paper.
    ("≤", "<="),
    ("≥", ">="),
    ("≠", "!="),
    ("−", "-"),
    ("–", "-"),
    ("⋅", "*"),
    ("∗", "*"),
    ("÷", "/"),
    ("·", "*"),
    ("×", "*"),
];

type Parsed = Result<NodeId, SourceError>;
type Operators = [(Token<'static>, Operator)];

/// Parses one expression. Places in the tree and in errors are places in the file that `text` came from.
pub fn parse(text: &Text) -> Result<Syntax, SourceError> {
    let mut parser = Parser {
        tokens: Tokens::new(&text.value, SYMBOLS),
        syntax: Syntax {
            nodes: Vec::new(),
            text: text.clone(),
        },
        nesting: 0,
    };
    parser
        .or()
        .and_then(|_| parser.expect(Token::End, "an operator"))
        .map_err(|error| SourceError::new(&text.place_of(error.span), error.message))?;
    for node in &mut parser.syntax.nodes {
        node.span = text.place_of(node.span.clone());
    }
    Ok(parser.syntax)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    syntax: Syntax,
    nesting: usize,
}

impl Parser<'_> {
    fn or(&mut self) -> Parsed {
        self.chain(&[(Token::Name("or"), Operator::Or)], Self::and)
    }

    fn and(&mut self) -> Parsed {
        self.chain(&[(Token::Name("and"), Operator::And)], Self::not)
    }

    fn not(&mut self) -> Parsed {
        match self.tokens.take(Token::Name("not")) {
            Some(sign) => self.prefixed(sign, Form::Not, Self::not),
            None => self.comparison(),
        }
    }

    /// `a < b < c` is `a < b and b < c`.
    fn comparison(&mut self) -> Parsed {
        const COMPARISONS: &Operators = &[
            (Token::Symbol("<"), Operator::Less),
            (Token::Symbol("<="), Operator::AtMost),
            (Token::Symbol(">"), Operator::Greater),
            (Token::Symbol(">="), Operator::AtLeast),
            (Token::Symbol("=="), Operator::Equal),
            (Token::Symbol("!="), Operator::Unequal),
        ];
        let mut left = self.sum()?;
        let mut all = None;
        while let Some(operator) = self.operator(COMPARISONS) {
            let right = self.sum()?;
            let link = self.binary(operator, left, right);
            all = Some(all.map_or(link, |all| self.binary(Operator::And, all, link)));
            left = right;
        }
        Ok(all.unwrap_or(left))
    }

    fn sum(&mut self) -> Parsed {
        let operators = [
            (Token::Symbol("+"), Operator::Add),
            (Token::Symbol("-"), Operator::Subtract),
        ];
        self.chain(&operators, Self::product)
    }

    fn product(&mut self) -> Parsed {
        let operators = [
            (Token::Symbol("*"), Operator::Multiply),
            (Token::Symbol("/"), Operator::Divide),
        ];
        self.chain(&operators, Self::signed)
    }

    fn signed(&mut self) -> Parsed {
        while self.tokens.take(Token::Symbol("+")).is_some() {}
        if let Some(sign) = self.tokens.take(Token::Symbol("-")) {
            return self.prefixed(sign, Form::Negate, Self::signed);
        }
        let base = self.atom()?;
        if self.tokens.take(Token::Symbol("^")).is_none() {
            return Ok(base);
        }
        let exponent = self.nested(Self::signed)?;
        Ok(self.binary(Operator::Power, base, exponent))
    }

    fn atom(&mut self) -> Parsed {
        if self.syntax.nodes.len() > MAX_OPERATIONS {
            let message =
                format!("this expression has more than the limit of {MAX_OPERATIONS} operations");
            return Err(SourceError::new(&self.tokens.span, message));
        }
        match self.tokens.token {
            Token::Number(digits) => {
                let span = self.tokens.advance();
                let number = Form::Number(digits.replace('_', ""));
                Ok(self.syntax.push(number, span))
            }
            Token::Name(name) if !KEYWORDS.contains(&name) => {
                let span = self.tokens.advance();
                if self.tokens.take(Token::Symbol("(")).is_none() {
                    return Ok(self.syntax.push(Form::Name(name.to_owned()), span));
                }
                let mut arguments = vec![self.nested(Self::or)?];
                while self.tokens.take(Token::Symbol(",")).is_some() {
                    arguments.push(self.nested(Self::or)?);
                }
                let end = self.expect(Token::Symbol(")"), "`,` or `)`")?.end;
                let call = Form::Call(name.to_owned(), arguments);
                Ok(self.syntax.push(call, span.start..end))
            }
            Token::Symbol("(") => {
                let start = self.tokens.advance().start;
                let inner = self.nested(Self::or)?;
                let end = self.expect(Token::Symbol(")"), "`)`")?.end;
                if !matches!(self.syntax.nodes[inner].form, Form::Name(_)) {
                    self.syntax.nodes[inner].span = start..end;
                }
                Ok(inner)
            }
            _ => Err(self.unexpected("a number, a name or `(`")),
        }
    }

    /// Operands joined by operators of one precedence, grouped to the left.
    fn chain(&mut self, operators: &Operators, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operator) = self.operator(operators) {
            let right = operand(self)?;
            left = self.binary(operator, left, right);
        }
        Ok(left)
    }

    fn operator(&mut self, operators: &Operators) -> Option<Operator> {
        operators
            .iter()
            .find_map(|&(token, operator)| self.tokens.take(token).map(|_| operator))
    }

    fn binary(&mut self, operator: Operator, left: NodeId, right: NodeId) -> NodeId {
        let span = self.syntax.nodes[left].span.start..self.syntax.nodes[right].span.end;
        self.syntax.push(Form::Binary(operator, left, right), span)
    }

    fn prefixed(
        &mut self,
        sign: Span,
        form: fn(NodeId) -> Form,
        operand: fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let operand = self.nested(operand)?;
        let end = self.syntax.nodes[operand].span.end;
        Ok(self.syntax.push(form(operand), sign.start..end))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed) -> Parsed {
        if self.nesting == MAX_NESTING {
            let message = format!(
                "this expression nests more than {MAX_NESTING} deep; name its parts under `define`"
            );
            return Err(SourceError::new(&self.tokens.span, message));
        }
        self.nesting += 1;
        let parsed = inner(self);
        self.nesting -= 1;
        parsed
    }

    fn expect(&mut self, token: Token, expected: &str) -> Result<Span, SourceError> {
        self.tokens
            .take(token)
            .ok_or_else(|| self.unexpected(expected))
    }

    fn unexpected(&self, expected: &str) -> SourceError {
        let found = match self.tokens.token {
            Token::Number(text) | Token::Name(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::Stray(character) => format!("`{character}`"),
            Token::End => "the end of the expression".to_owned(),
        };
        let mend = match self.tokens.token {
            Token::Stray('&') | Token::Name("AND" | "And") => "; write `and`",
            Token::Stray('|') | Token::Name("OR" | "Or") => "; write `and`, `or` or `abs(x)`",
            Token::Stray('!' | '~') => "; write `not`",
            Token::Stray('=') => "; comparisons are `==`, `<=` and `>=`",
            Token::Stray('°') => "; angles are in radians, such as `12 * pi / 180`",
            Token::Stray('√') => "; write `sqrt(x)`",
            Token::Stray('—' | '‐' | '‑') => "; type a plain `-`",
            Token::Symbol("/") => "; a whole quotient is `floor(a / b)`",
            Token::Stray('²' | '³' | '⁻' | '⁴') => "; write powers with `^`",
            Token::Symbol(",") => "; a decimal is written with a point",
            Token::Stray('.') => "; a function has no prefix: write `sin(x)`, not `np.sin(x)`",
            Token::Stray('[') | Token::Name("in") => {
                "; a range is `a <= x <= b`, and each variable has its own name, with no index"
            }
            Token::Stray('?') | Token::Name("if") => "; write `if(condition, a, b)`",
            Token::Stray('%') | Token::Name("mod") => "; write `mod(x, divisor)`",
            Token::Stray('\'') => "; a rate is a state variable of its own, such as `x_dot`",
            Token::Name(word) if KEYWORDS.contains(&word) => "",
            Token::Name(_) | Token::Symbol("(") => "; a product needs `*`",
            _ => "",
        };
        let message = format!("expected {expected}, found {found}{mend}");
        SourceError::new(&self.tokens.span, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expression with every grouping shown.
    fn grouped(text: &str) -> String {
        let mut shown: Vec<String> = Vec::new();
        for node in parse(&Text::alone(text)).unwrap().nodes {
            shown.push(match node.form {
                Form::Number(text) | Form::Name(text) => text,
                Form::Negate(a) => format!("(-{})", shown[a]),
                Form::Not(a) => format!("(not {})", shown[a]),
                Form::Binary(operator, a, b) => format!("({} {operator:?} {})", shown[a], shown[b]),
                Form::Call(name, arguments) => {
                    let arguments: Vec<_> = arguments.iter().map(|&a| shown[a].as_str()).collect();
                    format!("{name}({})", arguments.join(", "))
                }
            });
        }
        shown.pop().unwrap()
    }

    #[test]
    fn operators_group_as_in_python() {
        for (text, expected) in [
            ("-x^2", "(-(x Power 2))"),
            ("2**-x**y", "(2 Power (-(x Power y)))"),
            ("a - b - c", "((a Subtract b) Subtract c)"),
            ("a / b * -c + 1", "(((a Divide b) Multiply (-c)) Add 1)"),
            ("not a < b or c and d", "((not (a Less b)) Or (c And d))"),
            ("0 ≤ x != .5e1", "((0 AtMost x) And (x Unequal .5e1))"),
            ("if(a == 1_000, +b, (c))", "if((a Equal 1000), b, c)"),
        ] {
            assert_eq!(grouped(text), expected);
        }
    }

    #[test]
    fn an_error_points_into_the_file_and_gives_the_mend() {
        let text = Text {
            value: "x > 0 && y > 0".into(),
            span: 100..114,
        };
        let error = parse(&text).unwrap_err();
        assert_eq!(error.span, 106..107);
        assert!(error.message.ends_with("write `and`"), "{error}");
    }

    #[test]
    fn deep_nesting_is_refused_and_long_sums_are_not() {
        let nested = |depth| format!("{}x{}", "(".repeat(depth), ")".repeat(depth));
        assert!(parse(&Text::alone(&nested(MAX_NESTING))).is_ok());
        for text in [nested(100_000), "-".repeat(100_000), "x^".repeat(100_000)] {
            let error = parse(&Text::alone(&text)).unwrap_err();
            assert!(error.message.contains("nests"), "{error}");
        }
        let sum = parse(&Text::alone(&format!("x{}", " + x".repeat(100_000))));
        assert_eq!(sum.unwrap().nodes.len(), 200_001);
    }
}
