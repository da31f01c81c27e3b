//! Reads one property in PRISM's syntax. What it has no engine for is refused by name.

mod measure;

use dashu_ratio::RBig;
use soundwood_envs::expr::token::Token;
use soundwood_envs::{SourceError, Text, unknown_name};

use super::expr::{Expr, Kind};
use super::grammar::{DISJUNCTION, Parsed, Parser};
use super::program::Program;
use super::query::{Comparison, Extreme, Filter, Measure, Query, Steps, Threshold};
use super::scope::{Scope, Size, span_of};

/// Words that start what is not supported, and what that is called.
fn unsupported(word: &str) -> Option<&'static str> {
    Some(match word {
        "S" | "LRA" | "LRAmin" | "LRAmax" | "Smin" | "Smax" => {
            "a steady-state or long-run property (`S`, `LRA`)"
        }
        "filter" => "a nested `filter`",
        "multi" => "a multi-objective property (`multi`)",
        "quantile" => "`quantile`",
        "E" | "A" => "a path quantifier (`E`, `A`)",
        "W" => "weak until (`W`)",
        "P" | "Pmin" | "Pmax" | "Rmin" | "Rmax" => "a nested `P` or `R` operator",
        "R" => "release or a nested reward operator (`R`)",
        "F" | "G" | "X" | "U" => "an LTL formula of more than one temporal operator",
        _ => return None,
    })
}

/// `P`, `R` or `T`, and the extreme that is written with it.
fn operator<'a>(token: Token<'a>) -> Option<(&'a str, Option<Extreme>)> {
    let Token::Name(word) = token else {
        return None;
    };
    match word.split_at_checked(1)? {
        (operator @ ("P" | "R" | "T"), "") => Some((operator, None)),
        (operator @ ("P" | "R" | "T"), "min") => Some((operator, Some(Extreme::Min))),
        (operator @ ("P" | "R" | "T"), "max") => Some((operator, Some(Extreme::Max))),
        _ => None,
    }
}

struct Reader<'a> {
    program: &'a Program,
    parser: Parser<'a>,
    scope: Scope<'a>,
    /// The feature that was refused, if one was.
    lacks: Option<&'static str>,
}

impl Program {
    pub fn query(&self, text: &Text) -> Result<Query, SourceError> {
        self.read(text, |reader| reader.query(&text.value))
    }

    /// [`Self::query`], where a feature that is not supported is an answer, and no fault.
    pub(super) fn query_or_lack(&self, text: &Text) -> Parsed<Result<Query, &'static str>> {
        let mut lacks = None;
        let query = self.read(text, |reader| {
            reader
                .query(&text.value)
                .inspect_err(|_| lacks = reader.lacks)
        });
        lacks.map_or_else(|| query.map(Ok), |feature| Ok(Err(feature)))
    }

    /// A condition on states, which may use labels.
    pub fn condition(&self, text: &Text) -> Result<Expr, SourceError> {
        self.read(text, |reader| reader.condition())
    }

    /// An integer that depends on the state.
    pub fn integer(&self, text: &Text) -> Result<Expr, SourceError> {
        self.read(text, |reader| {
            reader.scope.expr(&reader.parser.expression()?, Kind::Int)
        })
    }

    /// The index of the variable `name`.
    pub fn variable(&self, name: &str) -> Result<usize, String> {
        let names = self.variables.iter().map(|variable| &variable.name);
        names
            .clone()
            .position(|known| known == name)
            .ok_or_else(|| unknown_name("variable", name, names))
    }

    /// The index of the rewards `name`.
    pub fn rewards_named(&self, name: &Text) -> Result<usize, SourceError> {
        let names = self.rewards.iter().map(|rewards| rewards.name.as_ref());
        let found = names.clone().position(|known| known == Some(&name.value));
        found.ok_or_else(|| {
            SourceError::unknown(&name.span, "rewards", &name.value, names.flatten())
        })
    }

    fn read<T>(&self, text: &Text, read: impl FnOnce(&mut Reader) -> Parsed<T>) -> Parsed<T> {
        let size = Size::default();
        let mut reader = Reader {
            program: self,
            parser: Parser::new(&text.value),
            scope: Scope::new(&self.names, &size, Default::default()),
            lacks: None,
        };
        let value = read(&mut reader).and_then(|value| reader.parser.end().map(|()| value));
        value.map_err(|error| SourceError::new(&text.place_of(error.span), error.message))
    }
}

impl Reader<'_> {
    fn refuse(&mut self, feature: &'static str) -> SourceError {
        self.lacks = Some(feature);
        self.parser.error(format!(
            "{feature} is not supported; properties are `P` with `F`, `G`, `X` or `U`, and `R` or `T` with `F`, `C` or `I`"
        ))
    }

    /// Refuses by name the first unsupported word from here to the end.
    fn screen(&mut self, mut untils: usize) -> Parsed<()> {
        let start = self.parser.tokens.clone();
        while self.parser.tokens.token != Token::End {
            match self.parser.tokens.token {
                Token::Symbol("\"") => _ = self.parser.quoted()?,
                Token::Name("U") if untils > 0 => (untils, _) = (0, self.parser.tokens.advance()),
                Token::Name(word)
                    if !self.program.names.contains_key(word)
                        && let Some(what) = unsupported(word) =>
                {
                    return Err(self.refuse(what));
                }
                _ => _ = self.parser.tokens.advance(),
            }
        }
        self.parser.tokens = start;
        Ok(())
    }

    fn condition(&mut self) -> Parsed<Expr> {
        let syntax = self.parser.expression()?;
        self.scope.expr(&syntax, Kind::Bool)
    }

    fn query(&mut self, text: &str) -> Parsed<Query> {
        let mut query = match self.parser.take("filter") {
            true => self.filtered()?,
            false => self.operation()?,
        };
        if matches!(self.parser.tokens.token, Token::Symbol(sign) if ![";", "]", ")"].contains(&sign))
        {
            return Err(self.refuse("an expression over the result of `P` or `R`"));
        }
        self.parser.take(";");
        query.text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(query)
    }

    /// What follows `filter`.
    fn filtered(&mut self) -> Parsed<Query> {
        self.parser.expect("(")?;
        let filter = match self.parser.tokens.token {
            Token::Name("forall") | Token::Symbol("&") => Filter::ForAll,
            Token::Name("exists") | Token::Symbol("|") => Filter::Exists,
            Token::Name("min") => Filter::Extreme(Extreme::Min),
            Token::Name("max") => Filter::Extreme(Extreme::Max),
            Token::Name("state") => Filter::State,
            Token::Name(
                "count" | "sum" | "avg" | "first" | "range" | "argmin" | "argmax" | "print"
                | "printall" | "store",
            )
            | Token::Symbol("+") => {
                return Err(self
                    .refuse("a `filter` other than `min`, `max`, `forall`, `exists` and `state`"));
            }
            _ => {
                return Err(self
                    .parser
                    .unexpected("`min`, `max`, `forall`, `exists` or `state`"));
            }
        };
        let span = self.parser.tokens.advance();
        self.parser.expect(",")?;
        let mut states = Vec::new();
        if filter == Filter::ForAll {
            states.extend(self.premise()?);
        }
        let mut query = match filter {
            Filter::ForAll | Filter::Exists if !self.has_operator() => self.plain()?,
            _ => self.operation()?,
        };
        if query.filter.is_some() || !(self.parser.sees(",") || self.parser.sees(")")) {
            return Err(self.refuse("an expression over the result of `P` or `R`"));
        }
        if self.parser.take(",") {
            self.screen(0)?;
            states.push(self.condition()?);
        }
        self.parser.expect(")")?;
        match (filter, &query.threshold) {
            (Filter::ForAll | Filter::Exists, None) => Err(SourceError::new(
                &span,
                "this needs a threshold, such as `P>=1`",
            )),
            (Filter::Extreme(_), Some(_)) => {
                Err(SourceError::new(&span, "this needs a value, such as `P=?`"))
            }
            _ => {
                query.filter = Some((filter, Expr::All(states.into())));
                Ok(query)
            }
        }
    }

    /// Whether a path in square brackets is still to come.
    fn has_operator(&self) -> bool {
        let mut ahead = self.parser.tokens.clone();
        while !matches!(ahead.token, Token::End | Token::Symbol("[")) {
            ahead.advance();
        }
        ahead.token != Token::End
    }

    /// The `a` of `a => P...`, if that comes next.
    fn premise(&mut self) -> Parsed<Option<Expr>> {
        let mut ahead = Parser::at(&self.parser.tokens);
        match ahead.expression_from(DISJUNCTION) {
            Ok(syntax)
                if ahead.take("=>")
                    && operator(ahead.tokens.token).is_some()
                    && self.has_operator() =>
            {
                self.parser = ahead;
                self.scope.expr(&syntax, Kind::Bool).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A condition with no operator, as the claim that it surely holds after no step.
    fn plain(&mut self) -> Parsed<Query> {
        Ok(Query {
            text: String::new(),
            measure: Measure::Until {
                stay: Expr::Int(0),
                goal: self.condition()?,
                steps: Steps {
                    first: 0,
                    last: Some(0),
                },
                negated: false,
            },
            extreme: None,
            threshold: Some(Threshold {
                comparison: Comparison::AtLeast,
                value: RBig::ONE,
            }),
            filter: None,
        })
    }

    /// `P`, `R` or `T`, with all that belongs to it.
    fn operation(&mut self) -> Parsed<Query> {
        let Some((operator, mut extreme)) = operator(self.parser.tokens.token) else {
            return Err(match self.parser.tokens.token {
                Token::Name(word) if let Some(feature) = unsupported(word) => self.refuse(feature),
                Token::Name(word)
                    if !self.program.names.contains_key(word)
                        && !matches!(word, "min" | "max" | "true" | "false") =>
                {
                    self.parser
                        .unexpected("`P`, `R` or `T`, as in `P=? [F \"goal\"]`")
                }
                _ => {
                    self.refuse("an expression that does not begin with `P`, `R`, `T` or `filter`")
                }
            });
        };
        self.parser.tokens.advance();
        let rewards = (operator == "R").then(|| self.rewards()).transpose()?;
        extreme = extreme.or_else(|| self.extreme());
        let threshold = self.threshold(operator == "P")?;
        self.parser.expect("[")?;
        let brackets = self.open_brackets()?;
        let measure = match operator {
            "P" => self.path()?,
            _ => self.expectation(rewards)?,
        };
        for _ in 0..brackets {
            self.parser.expect(")")?;
        }
        let filter = (self
            .parser
            .take("{")
            .then(|| self.braced(threshold.is_some())))
        .transpose()?;
        self.parser.expect("]")?;
        Ok(Query {
            text: String::new(),
            measure,
            extreme,
            threshold,
            filter,
        })
    }

    fn extreme(&mut self) -> Option<Extreme> {
        let words = [("min", Extreme::Min), ("max", Extreme::Max)];
        words
            .into_iter()
            .find_map(|(word, extreme)| self.parser.take(word).then_some(extreme))
    }

    /// The older form of a filter, `{states}{max}`, after its first brace.
    fn braced(&mut self, is_claim: bool) -> Parsed<(Filter, Expr)> {
        let states = self.condition()?;
        self.parser.expect("}")?;
        let mut filter = if is_claim {
            Filter::ForAll
        } else {
            Filter::State
        };
        if self.parser.take("{") {
            let extreme = self
                .extreme()
                .filter(|_| !is_claim && self.parser.take("}") && !self.parser.sees("{"));
            filter = Filter::Extreme(extreme.ok_or_else(|| {
                self.refuse("a filter in braces other than `{min}` or `{max}` of a value")
            })?);
        }
        Ok((filter, states))
    }

    /// Passes the brackets around a whole path, and counts them. Refuses `a || b`, before its parts are misread.
    fn open_brackets(&mut self) -> Parsed<usize> {
        let mut ahead = self.parser.tokens.clone();
        let (mut depth, mut around, mut before) = (0, None, Token::End);
        while !matches!(ahead.token, Token::End | Token::Symbol("]")) {
            match ahead.token {
                Token::Symbol("|") if before == Token::Symbol("|") => {
                    let message =
                        "a conditional probability (`||`) is not supported; \"or\" is written `|`";
                    self.lacks = Some("a conditional probability (`||`)");
                    return Err(SourceError::new(&ahead.span, message));
                }
                Token::Symbol("(") => depth += 1,
                Token::Symbol(")") => depth -= 1,
                Token::Name(word @ ("F" | "G" | "X" | "U" | "C"))
                    if before != Token::Symbol("\"") && !self.program.names.contains_key(word) =>
                {
                    around.get_or_insert(depth);
                }
                _ => {}
            }
            before = ahead.token;
            ahead.advance();
        }
        Ok((0..around.unwrap_or(0))
            .filter(|_| self.parser.take("("))
            .count())
    }

    fn rewards(&mut self) -> Parsed<usize> {
        let mut at = 0;
        if self.parser.take("{") {
            at = match self.parser.sees("\"") {
                true => self.program.rewards_named(&self.parser.quoted()?)?,
                false => self
                    .scope
                    .whole::<usize>(&self.parser.expression()?, Kind::Int)?
                    .wrapping_sub(1),
            };
            self.parser.expect("}")?;
        }
        match at < self.program.rewards.len() {
            true => Ok(at),
            false => Err(self
                .parser
                .error("the model has no such `rewards`; `T` counts steps")),
        }
    }

    fn threshold(&mut self, is_probability: bool) -> Parsed<Option<Threshold>> {
        if self.parser.take("=") {
            return self.parser.expect("?").map(|_| None);
        }
        let comparisons = [
            ("<", Comparison::Less),
            ("<=", Comparison::AtMost),
            (">=", Comparison::AtLeast),
            (">", Comparison::Greater),
        ];
        let Some((_, comparison)) = comparisons
            .into_iter()
            .find(|(symbol, _)| self.parser.take(symbol))
        else {
            return Err(self
                .parser
                .unexpected("`=?` or a threshold such as `>=0.9`"));
        };
        let syntax = self.parser.expression()?;
        let value = self.scope.value(&syntax, Kind::Real)?;
        if is_probability && !(RBig::ZERO..=RBig::ONE).contains(&value) {
            return Err(SourceError::new(
                &span_of(&syntax),
                "a probability lies between 0 and 1",
            ));
        }
        Ok(Some(Threshold { comparison, value }))
    }
}
