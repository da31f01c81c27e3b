//! Expressions and LTL formulas as written, with NuSMV's order of binding.

use soundwood_envs::{SourceError, Span};

use super::term::Operator;
use super::token::{Class, Token, is_keyword, label_before, tokens};

pub type Read<T> = Result<T, SourceError>;

/// The deepest nesting of brackets and prefixes.
const MAX_NESTING: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Name(String),
    Truth(bool),
    Integer(i64),
    Real(f64),
    Not,
    Negative,
    /// SMV's `next(..)`.
    Primed,
    Next,
    Eventually,
    Always,
    Binary(Operator),
    Greater,
    AtLeast,
    Unequal,
    Implies,
    Iff,
    Xor,
    Until,
    Release,
    WeakUntil,
    In,
    Range,
    /// The union of this many sets or values.
    Set(usize),
    /// This many pairs of a condition and a result.
    Case(usize),
    Conditional,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    /// Of the whole expression that ends in this node.
    pub span: Span,
    /// How many nodes that expression has.
    pub size: usize,
    pub bracketed: bool,
}

/// An expression in postfix order, so that no chain of operators is too long to walk.
pub type Expression = Vec<Node>;

/// The two sides of an expression that ends in a binary operator.
pub fn sides(expression: &[Node]) -> (&[Node], &[Node]) {
    let operands = &expression[..expression.len() - 1];
    operands.split_at(operands.len() - top(operands).size)
}

pub fn top(expression: &[Node]) -> &Node {
    expression.last().expect("an expression has a node")
}

/// The operands of a temporal prefix bind at least this tightly, and those of `!` and `-` this.
const COMPARISON: u8 = 7;
const PREFIX: u8 = 13;
/// The bounds of a range bind at least this tightly.
pub const SUM: u8 = 11;

/// An infix operator and how tightly it binds.
fn infix(token: &Token) -> Option<(Form, u8)> {
    use Operator::*;
    Some(match token.text {
        _ if token.class == Class::Quoted => return None,
        "->" => (Form::Implies, 1),
        "<->" => (Form::Iff, 2),
        "?" => (Form::Conditional, 3),
        "|" => (Form::Binary(Or), 4),
        "xor" => (Form::Xor, 4),
        "xnor" => (Form::Iff, 4),
        "&" => (Form::Binary(And), 5),
        "U" => (Form::Until, 6),
        "V" | "R" => (Form::Release, 6),
        "W" => (Form::WeakUntil, 6),
        "=" => (Form::Binary(Equal), COMPARISON),
        "!=" => (Form::Unequal, COMPARISON),
        "<" => (Form::Binary(Less), COMPARISON),
        "<=" => (Form::Binary(AtMost), COMPARISON),
        ">" => (Form::Greater, COMPARISON),
        ">=" => (Form::AtLeast, COMPARISON),
        "in" => (Form::In, 8),
        "union" => (Form::Set(2), 9),
        ".." => (Form::Range, 10),
        "+" => (Form::Binary(Plus), SUM),
        "-" => (Form::Binary(Minus), SUM),
        "*" => (Form::Binary(Times), 12),
        "/" => (Form::Binary(Quotient), 12),
        "mod" => (Form::Binary(Remainder), 12),
        _ => return None,
    })
}

pub struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    nesting: usize,
    nodes: Expression,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Read<Self> {
        Ok(Self {
            text,
            tokens: tokens(text)?,
            at: 0,
            nesting: 0,
            nodes: Vec::new(),
        })
    }

    /// A text that is one expression.
    pub fn whole(text: &str) -> Read<Expression> {
        let mut parser = Parser::new(text)?;
        let expression = parser.expression(0)?;
        parser.accept(";");
        match parser.peek().class {
            Class::End => Ok(expression),
            _ => Err(parser.expected("an operator")),
        }
    }

    pub fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at]
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.peek().is(text);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Read<()> {
        match self.accept(text) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{text}`"))),
        }
    }

    pub fn expected(&self, what: &str) -> SourceError {
        let Token { class, text, span } = self.peek();
        let message = match (class, *text) {
            (Class::End, _) => format!("expected {what}, but the text ends"),
            (Class::Word, "S" | "T") => format!("the past operator `{text}` is not supported"),
            (Class::Sign, "[") => "arrays and bounded operators (`[`) are not supported".into(),
            (Class::Sign, ".") => "module instances (`.`) are not supported".into(),
            (Class::Sign, "<<" | ">>") => format!("words (`{text}`) are not supported"),
            (
                Class::Sign,
                "&" | "|" | "=" | "<" | ">" | "~" | "∧" | "∨" | "¬" | "→" | "□" | "◇",
            )
            | (Class::Word, "and" | "or" | "AND" | "OR") => format!(
                "expected {what}, found `{text}`; the operators are NuSMV's: `!`, `&`, `|`, `->`, `=`, `G` and `F`"
            ),
            _ => format!("expected {what}, found `{text}`"),
        };
        SourceError::new(span, message)
    }

    pub fn name(&mut self) -> Read<Token<'a>> {
        match self.peek().class {
            Class::Quoted => Ok(self.take()),
            Class::Word if !is_keyword(self.peek().text) => Ok(self.take()),
            _ => Err(self.expected("a name")),
        }
    }

    /// The one-word comment before a token.
    pub fn label(&self, token: &Token) -> Option<&'a str> {
        label_before(self.text, token.span.start)
    }

    /// An expression whose operators bind at least as tightly as `least`.
    pub fn expression(&mut self, least: u8) -> Read<Expression> {
        self.operation(least)?;
        Ok(std::mem::take(&mut self.nodes))
    }

    /// Ends the expression that began at a token and a node.
    fn close(&mut self, form: Form, (start, first): (usize, usize)) {
        self.nodes.push(Node {
            form,
            span: start..self.tokens[self.at - 1].span.end,
            size: self.nodes.len() - first + 1,
            bracketed: false,
        });
    }

    fn operation(&mut self, least: u8) -> Read<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let message = format!("this is nested deeper than the limit of {MAX_NESTING}");
            return Err(SourceError::new(&self.peek().span, message));
        }
        let begin = (self.peek().span.start, self.nodes.len());
        self.operand(begin)?;
        while let Some((form, binding)) = infix(self.peek()).filter(|found| found.1 >= least) {
            self.take();
            if form == Form::Conditional {
                self.operation(0)?;
                self.expect(":")?;
            }
            let to_the_right = matches!(form, Form::Implies | Form::Conditional);
            self.operation(binding + u8::from(!to_the_right))?;
            self.close(form, begin);
        }
        self.nesting -= 1;
        Ok(())
    }

    fn operand(&mut self, begin: (usize, usize)) -> Read<()> {
        let Token { class, text, span } = self.peek().clone();
        let form = match (class, text) {
            (Class::Number, _) => number(self.take().text, &span)?,
            (Class::Sign, "(") => {
                self.take();
                self.operation(0)?;
                self.expect(")")?;
                let inner = self.nodes.last_mut().expect("an expression has a node");
                (inner.span, inner.bracketed) =
                    (span.start..self.tokens[self.at - 1].span.end, true);
                return Ok(());
            }
            (Class::Sign, "{") => {
                self.take();
                Form::Set(self.list("}")?)
            }
            (Class::Sign, "-") if self.tokens[self.at + 1].class == Class::Number => {
                self.take();
                number(&format!("-{}", self.take().text), &span)?
            }
            (Class::Sign, "-") => self.prefixed(Form::Negative, PREFIX)?,
            (Class::Sign, "!") => self.prefixed(Form::Not, PREFIX)?,
            (Class::Word, "X") => self.prefixed(Form::Next, COMPARISON)?,
            (Class::Word, "F") => self.prefixed(Form::Eventually, COMPARISON)?,
            (Class::Word, "G") => self.prefixed(Form::Always, COMPARISON)?,
            (Class::Word, "next") => self.prefixed(Form::Primed, PREFIX)?,
            (Class::Word, "TRUE" | "FALSE") => Form::Truth(self.take().text == "TRUE"),
            (Class::Word, "case") => {
                self.take();
                let mut count = 0;
                while count == 0 || !self.accept("esac") {
                    self.operation(0)?;
                    self.expect(":")?;
                    self.operation(0)?;
                    self.expect(";")?;
                    count += 1;
                }
                Form::Case(count)
            }
            _ => {
                self.name().map_err(|_| self.expected("an expression"))?;
                let next = self.peek();
                let begins = next.is("(") || next.is("!") || next.class == Class::Word;
                if matches!(text, "Y" | "Z" | "H" | "O") && begins && infix(next).is_none() {
                    let message = format!("the past operator `{text}` is not supported");
                    return Err(SourceError::new(&span, message));
                }
                if next.is("(") {
                    let message = format!(
                        "the function or operator `{text}` is not supported; LTL's are the capitals `G`, `F` and `X`, with spaces between"
                    );
                    return Err(SourceError::new(&span, message));
                }
                Form::Name(text.to_owned())
            }
        };
        self.close(form, begin);
        Ok(())
    }

    fn prefixed(&mut self, form: Form, binding: u8) -> Read<Form> {
        self.take();
        self.operation(binding).map(|()| form)
    }

    fn list(&mut self, end: &str) -> Read<usize> {
        let mut count = 0;
        while count == 0 || self.accept(",") {
            self.operation(0)?;
            count += 1;
        }
        self.expect(end).map(|()| count)
    }
}

fn number(text: &str, span: &Span) -> Read<Form> {
    let real = text.parse().ok().filter(|real: &f64| real.is_finite());
    let form = text
        .parse()
        .map(Form::Integer)
        .ok()
        .or(real.map(Form::Real));
    form.ok_or_else(|| {
        let message = format!("`{text}` is not a number; word constants are not supported");
        SourceError::new(span, message)
    })
}
