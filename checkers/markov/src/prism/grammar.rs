//! PRISM's expressions, read into the syntax tree that `[system]` uses too. Precedence is PRISM's, loosest first:
//! `? :`, `=>`, `<=>`, `|`, `&`, `!`, `= !=`, `< <= >= >`, `+ -`, `* /`, `^`, unary `-`.
//!
//! What that tree has no form for is a call: `?`, `=>`, `<=>`, and `"name` for a label.

use soundwood_envs::expr::MAX_NESTING;
use soundwood_envs::expr::syntax::{Form, NodeId, Operator, Syntax};
use soundwood_envs::expr::token::{Symbols, Token, Tokens};
use soundwood_envs::{SourceError, Span, Text};

pub type Parsed<T> = Result<T, SourceError>;

macro_rules! symbols {
    ($($symbol:literal)*) => { &[$(($symbol, $symbol),)* ("“", "\""), ("”", "\"")] };
}
const SYMBOLS: Symbols = symbols!("<=>" "=>" "->" "<=" ">=" "!=" ".." "<" ">" "=" "+" "-" "*" "/" "^" "(" ")"
    "[" "]" "{" "}" "," ";" ":" "?" "!" "&" "|" "'" "\"");

const FUNCTIONS: [&str; 8] = ["min", "max", "floor", "ceil", "round", "pow", "mod", "log"];

/// The level of `+` and `-`, at which a step bound is read.
pub const SUM: u8 = 9;
/// The level of `|`, at which the premise of `=>` is read.
pub const DISJUNCTION: u8 = 4;
const NEGATION: u8 = 6;
const SIGN: u8 = 12;

/// `text` with spaces for its comments and its byte-order mark, so that every place stays where it is.
pub fn without_comments(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive(['\n', '\r']) {
        let content = line.trim_end_matches(['\n', '\r']);
        let code = content.split("//").next().unwrap_or_default();
        plain += &code.replace('\u{feff}', "   ");
        plain.extend(std::iter::repeat_n(' ', content.len() - code.len()));
        plain += &line[content.len()..];
    }
    plain
}

pub struct Parser<'a> {
    pub tokens: Tokens<'a>,
    syntax: Syntax,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self::at(&Tokens::new(text, SYMBOLS))
    }

    pub fn at(tokens: &Tokens<'a>) -> Self {
        Self {
            tokens: tokens.clone(),
            syntax: Syntax::default(),
            nesting: 0,
        }
    }

    /// Whether the symbol or the word `text` comes next.
    pub fn sees(&self, text: &str) -> bool {
        matches!(self.tokens.token, Token::Symbol(next) | Token::Name(next) if next == text)
    }

    pub fn take(&mut self, text: &str) -> bool {
        self.sees(text).then(|| self.tokens.advance()).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Parsed<Span> {
        match self.sees(text) {
            true => Ok(self.tokens.advance()),
            false => Err(self.unexpected(&format!("`{text}`"))),
        }
    }

    pub fn end(&self) -> Parsed<()> {
        match self.tokens.token {
            Token::End => Ok(()),
            _ => Err(self.unexpected("the end")),
        }
    }

    pub fn name(&mut self) -> Parsed<Text> {
        match self.tokens.token {
            Token::Name(name) => Ok(Text {
                value: name.to_owned(),
                span: self.tokens.advance(),
            }),
            _ => Err(self.unexpected("a name")),
        }
    }

    pub fn quoted(&mut self) -> Parsed<Text> {
        self.expect("\"")?;
        let name = self.name()?;
        self.expect("\"").map(|_| name)
    }

    pub fn error(&self, message: impl Into<String>) -> SourceError {
        SourceError::new(&self.tokens.span, message)
    }

    pub fn unexpected(&self, expected: &str) -> SourceError {
        let found = match self.tokens.token {
            Token::Number(text) | Token::Name(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::Stray(character) => format!("`{character}`"),
            Token::End => "the end".to_owned(),
        };
        let mend = match self.tokens.token {
            Token::Symbol("&" | "|" | "=") | Token::Name("and" | "or") => {
                "; PRISM's operators are `&`, `|` and `=`, each written once"
            }
            Token::Stray('#' | '%') => "; a comment begins with `//`",
            _ => "",
        };
        self.error(format!("expected {expected}, found {found}{mend}"))
    }

    pub fn expression(&mut self) -> Parsed<Syntax> {
        self.expression_from(0)
    }

    /// An expression with no operator looser than `level` outside its brackets.
    pub fn expression_from(&mut self, level: u8) -> Parsed<Syntax> {
        self.climb(level)?;
        Ok(std::mem::take(&mut self.syntax))
    }

    /// Precedence climbing.
    fn climb(&mut self, least: u8) -> Parsed<NodeId> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!(
                "this expression nests more than {MAX_NESTING} deep"
            )));
        }
        self.nesting += 1;
        let (mut left, mut latest) = (self.atom()?, "");
        while let Token::Symbol(symbol) = self.tokens.token
            && let Some((level, operator)) = infix(symbol).filter(|(level, _)| *level >= least)
        {
            if let ("^" | "=>", true) = (symbol, symbol == std::mem::replace(&mut latest, symbol)) {
                return Err(self.error(format!(
                    "`a {symbol} b {symbol} c` can be read in two ways, on which PRISM's manual, PRISM and Storm differ: write `(a {symbol} b) {symbol} c` or `a {symbol} (b {symbol} c)`"
                )));
            }
            self.tokens.advance();
            if symbol == "?" {
                left = self.choice(left, level)?;
                continue;
            }
            let right = self.climb(level + 1)?;
            let form = match operator {
                Some(operator) => Form::Binary(operator, left, right),
                None => Form::Call(symbol.to_owned(), vec![left, right]),
            };
            left = self.push(form, self.syntax.nodes[left].span.start);
        }
        self.nesting -= 1;
        Ok(left)
    }

    /// The rest of `a ? b : c ? d : e`, after the first `?`. Such a chain is a table, and counts as no nesting.
    fn choice(&mut self, mut last: NodeId, level: u8) -> Parsed<NodeId> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.take("?") {
            arms.push((last, self.climb(level)?));
            self.expect(":")?;
            last = self.climb(level + 1)?;
        }
        for (condition, then) in arms.into_iter().rev() {
            let form = Form::Call("?".to_owned(), vec![condition, then, last]);
            last = self.push(form, self.syntax.nodes[condition].span.start);
        }
        Ok(last)
    }

    /// Adds a node that runs from `start` to the end of the latest node.
    fn push(&mut self, form: Form, start: usize) -> NodeId {
        let end = self.syntax.nodes.last().map_or(start, |node| node.span.end);
        self.syntax.push(form, start..end)
    }

    fn atom(&mut self) -> Parsed<NodeId> {
        let start = self.tokens.span.start;
        if self.take("!") {
            let operand = self.climb(NEGATION)?;
            return Ok(self.push(Form::Not(operand), start));
        }
        if self.take("-") {
            let operand = self.climb(SIGN)?;
            return Ok(self.push(Form::Negate(operand), start));
        }
        if self.take("(") {
            let inner = self.climb(0)?;
            return self.expect(")").map(|_| inner);
        }
        match self.tokens.token {
            Token::Number(digits) => Ok(self
                .syntax
                .push(Form::Number(digits.replace('_', "")), self.tokens.advance())),
            Token::Symbol("\"") => {
                let label = self.quoted()?;
                Ok(self.syntax.push(
                    Form::Call(format!("\"{}", label.value), Vec::new()),
                    label.span,
                ))
            }
            Token::Name(_) => {
                let mut name = self.name()?;
                if name.value == "func" && self.take("(") {
                    name = self.name()?;
                    self.expect(",")?;
                } else if !(FUNCTIONS.contains(&name.value.as_str()) && self.take("(")) {
                    return Ok(self.syntax.push(Form::Name(name.value), name.span));
                }
                let mut arguments = vec![self.climb(0)?];
                while self.take(",") {
                    arguments.push(self.climb(0)?);
                }
                self.expect(")")?;
                Ok(self.push(Form::Call(name.value, arguments), start))
            }
            _ => Err(self.unexpected("a number, a name or `(`")),
        }
    }
}

fn infix(symbol: &str) -> Option<(u8, Option<Operator>)> {
    Some(match symbol {
        "?" => (1, None),
        "=>" => (2, None),
        "<=>" => (3, None),
        "|" => (DISJUNCTION, Some(Operator::Or)),
        "&" => (5, Some(Operator::And)),
        "=" => (7, Some(Operator::Equal)),
        "!=" => (7, Some(Operator::Unequal)),
        "<" => (8, Some(Operator::Less)),
        "<=" => (8, Some(Operator::AtMost)),
        ">" => (8, Some(Operator::Greater)),
        ">=" => (8, Some(Operator::AtLeast)),
        "+" => (SUM, Some(Operator::Add)),
        "-" => (SUM, Some(Operator::Subtract)),
        "*" => (10, Some(Operator::Multiply)),
        "/" => (10, Some(Operator::Divide)),
        "^" => (11, Some(Operator::Power)),
        _ => return None,
    })
}
