//! Properties in PRISM's syntax.

use dashu_ratio::RBig;

use super::expr::{Expr, Kind};
use super::grammar::{Parsed, Parser, SUM};
use super::program::Program;
use super::scope::{Scope, Size, span_of};
use soundwood_envs::expr::token::Token;
use soundwood_envs::{SourceError, Text, unknown_name};

/// Which way the choices that remain are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

impl Extreme {
    pub fn opposite(self) -> Self {
        if self == Self::Min {
            Self::Max
        } else {
            Self::Min
        }
    }
}

/// A number for each state. `rewards` indexes the program's; without it, each step earns 1.
#[derive(Clone, Debug)]
pub enum Measure {
    /// The probability that the next state satisfies this.
    Next(Expr),
    /// The probability of meeting `goal` through states that satisfy `stay`, in at most `steps` steps; or, if
    /// `negated`, of not doing so. `G a` is the negation of `true U !a`.
    Until {
        stay: Expr,
        goal: Expr,
        steps: Option<u64>,
        negated: bool,
    },
    /// The expected reward before `goal` is met. It is infinite if the goal may be missed.
    RewardUntil { rewards: Option<usize>, goal: Expr },
    /// The expected reward of the first `steps` steps.
    RewardWithin { rewards: Option<usize>, steps: u64 },
}

impl Measure {
    /// The index of the program's rewards that it counts.
    pub fn rewards(&self) -> Option<usize> {
        match self {
            Self::RewardUntil { rewards, .. } | Self::RewardWithin { rewards, .. } => *rewards,
            _ => None,
        }
    }

    pub fn is_probability(&self) -> bool {
        matches!(self, Self::Next(_) | Self::Until { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    AtLeast,
    Greater,
}

#[derive(Clone, Debug)]
pub struct Threshold {
    pub comparison: Comparison,
    pub value: RBig,
}

impl Threshold {
    pub fn is_lower_limit(&self) -> bool {
        matches!(self.comparison, Comparison::AtLeast | Comparison::Greater)
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub text: String,
    pub measure: Measure,
    /// Left out, the query is about every way to make the choices.
    pub extreme: Option<Extreme>,
    /// Left out, the value is asked for.
    pub threshold: Option<Threshold>,
}

/// Words that start what is not supported, and what that is called.
fn unsupported(word: &str) -> Option<&'static str> {
    Some(match word {
        "S" | "LRA" | "LRAmin" | "LRAmax" | "Smin" | "Smax" => {
            "a steady-state or long-run property (`S`, `LRA`)"
        }
        "filter" => "`filter`",
        "multi" => "a multi-objective property (`multi`)",
        "quantile" => "`quantile`",
        "E" | "A" => "a path quantifier (`E`, `A`)",
        "I" => "an instantaneous reward (`I`)",
        "W" => "weak until (`W`)",
        "P" | "Pmin" | "Pmax" | "Rmin" | "Rmax" => "a nested `P` or `R` operator",
        "R" => "release, or a nested reward operator (`R`),",
        "F" | "G" | "X" | "U" => "an LTL formula, with more than one temporal operator,",
        _ => return None,
    })
}

struct Reader<'a> {
    program: &'a Program,
    parser: Parser<'a>,
    scope: Scope<'a>,
}

impl Program {
    pub fn query(&self, text: &Text) -> Result<Query, SourceError> {
        self.read(text, |reader| reader.query(text.value.trim()))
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
        };
        let value = read(&mut reader).and_then(|value| reader.parser.end().map(|()| value));
        value.map_err(|error| SourceError::new(&text.place_of(error.span), error.message))
    }
}

impl Reader<'_> {
    fn refuse(&self, what: &str) -> SourceError {
        self.parser.error(format!("{what} is not supported; properties are `P` with `F`, `G`, `X` or `U`, and `R` or `T` with `F` or `C<=k`"))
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
        let word = match self.parser.tokens.token {
            Token::Name(word) => word,
            _ => "",
        };
        let (operator, mut extreme) = match word.split_at_checked(1) {
            Some((operator @ ("P" | "R" | "T"), "")) => (operator, None),
            Some((operator @ ("P" | "R" | "T"), "min")) => (operator, Some(Extreme::Min)),
            Some((operator @ ("P" | "R" | "T"), "max")) => (operator, Some(Extreme::Max)),
            _ => {
                return Err(unsupported(word).map_or_else(
                    || {
                        self.parser
                            .unexpected("`P`, `R` or `T`, as in `P=? [F \"goal\"]`")
                    },
                    |what| self.refuse(what),
                ));
            }
        };
        self.parser.tokens.advance();
        let rewards = (operator == "R").then(|| self.rewards()).transpose()?;
        for (word, named) in [("min", Extreme::Min), ("max", Extreme::Max)] {
            if extreme.is_none() && self.parser.take(word) {
                extreme = Some(named);
            }
        }
        let threshold = self.threshold(operator == "P")?;
        self.parser.expect("[")?;
        let brackets = self.open_brackets()?;
        let measure = if operator == "P" {
            self.path()?
        } else {
            self.expectation(rewards)?
        };
        for _ in 0..brackets {
            self.parser.expect(")")?;
        }
        if self.parser.sees("{") {
            return Err(self.refuse("a filter"));
        }
        self.parser.expect("]")?;
        self.parser.take(";");
        Ok(Query {
            text: text.to_owned(),
            measure,
            extreme,
            threshold,
        })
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

    /// `<=k` or `<k`, if there is one.
    fn steps(&mut self) -> Parsed<Option<u64>> {
        if [">", ">=", "=", "[", "{", "^"]
            .iter()
            .any(|symbol| self.parser.sees(symbol))
        {
            return Err(self.refuse("a lower, exact or reward bound on a path"));
        }
        let strict = self.parser.take("<");
        if !(strict || self.parser.take("<=")) {
            return Ok(None);
        }
        let syntax = self.parser.expression_from(SUM)?;
        let steps = self
            .scope
            .whole::<u64>(&syntax, Kind::Int)?
            .checked_sub(strict.into());
        steps
            .map(Some)
            .ok_or_else(|| SourceError::new(&span_of(&syntax), "no path has fewer than 0 steps"))
    }

    fn path(&mut self) -> Parsed<Measure> {
        let operator = ["X", "F", "G"]
            .into_iter()
            .find(|word| self.parser.take(word));
        self.screen(operator.is_none().into())?;
        let stay = match operator {
            Some("X") => return self.condition().map(Measure::Next),
            Some(_) => Expr::Int(1),
            None => self
                .condition()
                .and_then(|stay| self.parser.expect("U").map(|_| stay))?,
        };
        let (steps, goal, negated) = (self.steps()?, self.condition()?, operator == Some("G"));
        Ok(Measure::Until {
            stay,
            goal: if negated { goal.negated() } else { goal },
            steps,
            negated,
        })
    }

    fn expectation(&mut self, rewards: Option<usize>) -> Parsed<Measure> {
        let operator = ["F", "C"].into_iter().find(|word| self.parser.take(word));
        self.screen(0)?;
        match (operator, self.steps()?) {
            (Some("F"), None) => Ok(Measure::RewardUntil {
                rewards,
                goal: self.condition()?,
            }),
            (Some("F"), Some(_)) => Err(self.refuse("a step bound on `F` under `R` or `T`")),
            (Some(_), Some(steps)) => Ok(Measure::RewardWithin { rewards, steps }),
            (Some(_), None) => Err(self.refuse("a total reward (`C` without a bound)")),
            (None, _) => Err(self.parser.unexpected("`F` or `C<=k`")),
        }
    }
}
