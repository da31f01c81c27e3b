//! Cuts text into numbers, names and symbols. A language brings its own list of symbols.

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A decimal literal without a sign: `2`, `.5`, `1_000.`, `1e-9`.
    Number(&'a str),
    Name(&'a str),
    Symbol(&'static str),
    /// A character that the language does not use.
    Stray(char),
    End,
}

/// Each way to write a symbol, and the symbol that it stands for. Where one starts another, the longer comes first.
pub type Symbols = &'static [(&'static str, &'static str)];

/// A place in a text, and the token that starts there.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    symbols: Symbols,
    pub token: Token<'a>,
    pub span: Span,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, symbols: Symbols) -> Self {
        let mut tokens = Self {
            text,
            symbols,
            token: Token::End,
            span: 0..0,
        };
        tokens.advance();
        tokens
    }

    /// Moves to the next token, and returns the place of the one left behind.
    pub fn advance(&mut self) -> Span {
        let rest = self.text[self.span.end..].trim_start();
        let start = self.text.len() - rest.len();
        let (token, length) = self.first(rest);
        self.token = token;
        std::mem::replace(&mut self.span, start..start + length)
    }

    /// Moves on if the current token is `token`, and returns its place.
    pub fn take(&mut self, token: Token) -> Option<Span> {
        (self.token == token).then(|| self.advance())
    }

    fn first(&self, rest: &'a str) -> (Token<'a>, usize) {
        let Some(first) = rest.chars().next() else {
            return (Token::End, 0);
        };
        if let length @ 1.. = number_length(rest.as_bytes()) {
            return (Token::Number(&rest[..length]), length);
        }
        if let length @ 1.. = name_length(rest) {
            return (Token::Name(&rest[..length]), length);
        }
        match self.symbols.iter().find(|(text, _)| rest.starts_with(text)) {
            Some((text, symbol)) => (Token::Symbol(symbol), text.len()),
            None => (Token::Stray(first), first.len_utf8()),
        }
    }
}

/// The length of the name that `text` starts with: a letter or `_`, then letters, digits and `_`.
pub(crate) fn name_length(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return 0;
    }
    // A superscript is numeric too, but `x²` is no name.
    text.find(|c: char| !(c.is_alphabetic() || c.is_ascii_digit() || c == '_'))
        .unwrap_or(text.len())
}

fn number_length(text: &[u8]) -> usize {
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let digits_from = |mut at: usize| {
        let start = at;
        while is_digit(at) || (at > start && text.get(at) == Some(&b'_') && is_digit(at + 1)) {
            at += 1;
        }
        at
    };
    let mut end = digits_from(0);
    // `0..5` is a range, not the number `0.`.
    if text.get(end) == Some(&b'.')
        && text.get(end + 1) != Some(&b'.')
        && (end > 0 || is_digit(end + 1))
    {
        end = digits_from(end + 1);
    }
    if end > 0 && matches!(text.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-')));
        if is_digit(exponent) {
            end = digits_from(exponent);
        }
    }
    end
}
