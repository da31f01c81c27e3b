//! A file of properties, with its own constants, formulas and labels.

use soundwood_envs::expr::token::Token;
use soundwood_envs::{SourceError, Span, Text};

use super::compile::given_value;
use super::declare::{Declared, define};
use super::expr::Kind;
use super::grammar::{Parsed, Parser, without_comments};
use super::parse::{File, check_length};
use super::scope::{Scope, Size};
use super::{Program, Query};

pub struct PropertyFile {
    definitions: File,
    /// Each one's name, if it has one, and its text.
    properties: Vec<(Option<Text>, Text)>,
}

/// A property of a file.
pub struct Listed {
    pub name: Option<Text>,
    pub text: String,
    /// Or else the feature that it has, and that is not supported.
    pub query: Result<Query, &'static str>,
}

impl PropertyFile {
    pub fn read(text: &str) -> Parsed<Self> {
        let text = &without_comments(text);
        check_length(text)?;
        let (parser, mut definitions, mut properties) =
            (&mut Parser::new(text), File::default(), Vec::new());
        let part = |span: Span| Text {
            value: text[span.clone()].to_owned(),
            span,
        };
        loop {
            match parser.tokens.token {
                Token::End => {
                    return Ok(Self {
                        definitions,
                        properties,
                    });
                }
                Token::Symbol(";") => _ = parser.tokens.advance(),
                Token::Name(word @ ("const" | "formula" | "label")) => {
                    parser.tokens.advance();
                    definitions.definition(word, parser)?;
                }
                _ => properties.push((name(parser).map(part), part(extent(parser, text)))),
            }
        }
    }

    /// Gives one of its constants a value. Returns whether it has that constant.
    pub fn set(&mut self, constant: &str, value: &str) -> Parsed<bool> {
        let mut constants = self.definitions.constants.iter_mut();
        let Some((declared, _, slot)) = constants.find(|(name, ..)| name.value == constant) else {
            return Ok(false);
        };
        *slot = Some(given_value(declared, value)?);
        Ok(true)
    }

    /// Adds its definitions to `program`, and reads its properties there.
    pub fn compile(&self, program: &mut Program) -> Parsed<Vec<Listed>> {
        let file = &self.definitions;
        define(&mut program.names, file, &Declared::new())?;
        // A constant needs a value only where it is used.
        if file.constants.iter().all(|(.., value)| value.is_some()) {
            let size = Size::default();
            let mut scope = Scope::new(&program.names, &size, Default::default());
            let constants = file.constants.iter().map(|(name, ..)| name);
            for name in constants.chain(file.formulas.iter().map(|(name, _)| name)) {
                scope.name(&name.value, &name.span)?;
            }
            for (_, label) in &file.labels {
                scope.expr(label, Kind::Bool)?;
            }
        }
        let names: Vec<&Text> = self.properties.iter().flat_map(|(name, _)| name).collect();
        let list = |(name, text): &(Option<Text>, Text)| {
            let is_cited = |other: &&Text| {
                text.value.contains(&format!("\"{}\"", other.value))
                    && !program.names.contains_key(&format!("\"{}", other.value))
            };
            // A fault in a definition has that definition's place, which need not lie in the property.
            let inside = |error: SourceError| match text.span.contains(&error.span.start) {
                true => error,
                false => SourceError::new(&text.span, error.message),
            };
            let query = match program.query_or_lack(text) {
                Err(_) if names.iter().any(is_cited) => Err("the use of another property's result"),
                query => query.map_err(inside)?,
            };
            let text = text.value.split_whitespace().collect::<Vec<_>>().join(" ");
            Ok(Listed {
                name: name.clone(),
                text,
                query,
            })
        };
        self.properties.iter().map(list).collect()
    }
}

/// Passes `"name":`, if that comes next, and gives the place between the quotes.
fn name(parser: &mut Parser) -> Option<Span> {
    let mut ahead = Parser::at(&parser.tokens);
    let start = ahead.expect("\"").ok()?.end;
    while !(ahead.sees("\"") || ahead.tokens.token == Token::End) {
        ahead.tokens.advance();
    }
    let end = ahead.expect("\"").ok()?.start;
    ahead.expect(":").ok()?;
    *parser = ahead;
    Some(start..end).filter(|span| !span.is_empty())
}

/// Passes a property. It ends at `;`, or outside brackets at the end of a line that no operator joins to the next.
fn extent(parser: &mut Parser, text: &str) -> Span {
    let (start, mut depth) = (parser.tokens.span.start, 0_usize);
    let mut end = start;
    loop {
        let token = parser.tokens.token;
        match token {
            Token::End | Token::Symbol(";") => return start..end,
            Token::Symbol("(" | "[" | "{") => depth += 1,
            Token::Symbol(")" | "]" | "}") => depth = depth.saturating_sub(1),
            _ => {}
        }
        end = parser.tokens.advance().end;
        let is_operator = |token, others: [&str; 3]| matches!(token, Token::Symbol(sign) if !others.contains(&sign));
        let is_joined = is_operator(token, [")", "]", "\""])
            || is_operator(parser.tokens.token, ["(", "!", "\""]);
        if depth == 0 && !is_joined && text[end..parser.tokens.span.start].contains(['\n', '\r']) {
            return start..end;
        }
    }
}
