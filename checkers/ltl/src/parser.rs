//! Reads expressions and formulas, with NuSMV's order of binding.

use std::cell::RefCell;

use soundwood_envs::{SourceError, Span};

use super::syntax::{Expression, Form, Function, Node, Read, Step};
use super::term::Operator;
use super::token::{Class, Token, is_keyword, label_before, tokens};

/// The deepest nesting of brackets and prefixes.
const MAX_NESTING: usize = 300;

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
    /// Whether a formula of CTL is being read. Elsewhere its operators are names like any other.
    pub is_ctl: bool,
    /// The feature that was last refused.
    pub lacks: RefCell<Option<String>>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Read<Self> {
        Ok(Self {
            text,
            tokens: tokens(text)?,
            at: 0,
            nesting: 0,
            nodes: Vec::new(),
            is_ctl: false,
            lacks: RefCell::default(),
        })
    }

    /// A text that is one expression.
    pub fn whole(text: &str, is_ctl: bool) -> Read<Expression> {
        let mut parser = Parser::new(text)?;
        parser.is_ctl = is_ctl;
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

    /// The token after the next.
    pub fn after(&self) -> &Token<'a> {
        &self.tokens[(self.at + 1).min(self.tokens.len() - 1)]
    }

    /// How many tokens have been taken.
    pub fn taken(&self) -> usize {
        self.at
    }

    /// Passes all up to the next section, after a formula that could not be read.
    pub fn skip_section(&mut self) {
        (self.nesting, self.nodes) = (0, Vec::new());
        while !self.peek().ends_section() {
            self.take();
        }
    }

    /// The text from `start` to the last token that was taken.
    pub fn since(&self, start: usize) -> Span {
        start..self.tokens[self.at - 1].span.end.max(start)
    }

    pub fn unsupported(&self, span: &Span, feature: &str) -> SourceError {
        self.lacks.replace(Some(feature.to_owned()));
        SourceError::new(span, format!("{feature} is not supported"))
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
            (Class::Word, "S" | "T") => {
                return self.unsupported(span, &format!("the past operator `{text}`"));
            }
            (Class::Sign, "[") | (Class::Word, "BU") => {
                return self.unsupported(span, &format!("a bounded operator (`{text}`)"));
            }
            (Class::Sign, "<<" | ">>") => {
                return self.unsupported(span, &format!("an operation on words (`{text}`)"));
            }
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
            if self.is_ctl && form == Form::Until {
                break;
            }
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
            (Class::Word, "EX" | "EF" | "EG" | "AX" | "AF" | "AG") if self.is_ctl => {
                let (all, operator) = (text.starts_with('A'), text.as_bytes()[1]);
                self.prefixed(Form::Quantified { all, operator }, COMPARISON)?
            }
            (Class::Word, "E" | "A") if self.is_ctl && self.tokens[self.at + 1].is("[") => {
                self.take();
                for sign in ["[", "U"] {
                    self.expect(sign)?;
                    self.operation(0)?;
                }
                self.expect("]")?;
                Form::Quantified {
                    all: text == "A",
                    operator: b'U',
                }
            }
            (Class::Word, "EBF" | "ABF" | "EBG" | "ABG") if self.is_ctl => {
                return Err(self.unsupported(&span, &format!("a bounded operator (`{text}`)")));
            }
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
                if !(class == Class::Quoted || class == Class::Word && !is_keyword(text)) {
                    return Err(self.expected("an expression"));
                }
                let name = self.path()?;
                let next = self.peek();
                let begins = next.is("(")
                    || next.is("!")
                    || next.class == Class::Word && !next.ends_section();
                if matches!(text, "Y" | "Z" | "H" | "O") && begins && infix(next).is_none() {
                    return Err(self.unsupported(&span, &format!("the past operator `{text}`")));
                }
                match next.is("(") {
                    true => self.call(text, &span)?,
                    false => name,
                }
            }
        };
        self.close(form, begin);
        Ok(())
    }

    /// A name, with the members and indices that follow it.
    pub fn path(&mut self) -> Read<Form> {
        let (head, mut steps) = (self.name()?.text.to_owned(), Vec::new());
        loop {
            if self.accept(".") {
                steps.push(Step::Member(self.name()?.text.to_owned()));
            } else if self.accept("[") {
                let first = self.nodes.len();
                self.operation(0)?;
                steps.push(Step::Index(self.nodes.split_off(first)));
                if self.peek().is(":") {
                    return Err(
                        self.unsupported(&self.peek().span, "an operation on words (`[high:low]`)")
                    );
                }
                self.expect("]")?;
            } else if steps.is_empty() {
                return Ok(Form::Name(head));
            } else {
                return Ok(Form::Path(head, steps));
            }
        }
    }

    /// The arguments of the function `name`, whose bracket comes next.
    fn call(&mut self, name: &str, span: &Span) -> Read<Form> {
        let (function, wanted) = match name {
            "count" => (Function::Count, None),
            "toint" => (Function::Count, Some(1)),
            "bool" => (Function::Bool, Some(1)),
            "abs" => (Function::Abs, Some(1)),
            "min" => (Function::Min, Some(2)),
            "max" => (Function::Max, Some(2)),
            _ => {
                let mut error =
                    self.unsupported(span, &format!("the function or operator `{name}`"));
                error.message += "; LTL's are the capitals `G`, `F` and `X`, with spaces between";
                return Err(error);
            }
        };
        self.take();
        match (self.list(")")?, wanted) {
            (count, Some(wanted)) if count != wanted => Err(SourceError::new(
                span,
                format!("`{name}` takes {wanted} arguments, not {count}"),
            )),
            (count, _) => Ok(Form::Call(function, count)),
        }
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
