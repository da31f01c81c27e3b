//! What stands between an operator's brackets: a path formula, or what a reward is gathered over.

use soundwood_envs::SourceError;

use super::Reader;
use crate::prism::expr::{Expr, Kind};
use crate::prism::grammar::{Parsed, SUM};
use crate::prism::query::{Measure, Steps};

impl Reader<'_> {
    fn count(&mut self) -> Parsed<u64> {
        let syntax = self.parser.expression_from(SUM)?;
        self.scope.whole(&syntax, Kind::Int)
    }

    /// `<=k`, `<k`, `>=k`, `>k`, `=k` or `[j,k]`, if there is one.
    fn steps(&mut self) -> Parsed<Steps> {
        if self.parser.sees("{") || self.parser.sees("^") {
            return Err(self.refuse("a reward bound on a path"));
        }
        let span = self.parser.tokens.span.clone();
        let signs = ["<=", "<", ">=", ">", "=", "["];
        let Some(sign) = signs.into_iter().find(|sign| self.parser.take(sign)) else {
            return Ok(Steps::default());
        };
        let count = self.count()?;
        let (first, last) = match sign {
            "<=" => (0, Some(count)),
            "<" => (u64::from(count == 0), Some(count.saturating_sub(1))),
            ">=" => (count, None),
            ">" => (count + 1, None),
            "=" => (count, Some(count)),
            _ => {
                let last = self.parser.expect(",").and_then(|_| self.count())?;
                self.parser.expect("]").map(|_| (count, Some(last)))?
            }
        };
        match last.is_some_and(|last| last < first) {
            true => Err(SourceError::new(
                &span,
                "no number of steps lies within this bound",
            )),
            false => Ok(Steps { first, last }),
        }
    }

    pub(super) fn path(&mut self) -> Parsed<Measure> {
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

    pub(super) fn expectation(&mut self, rewards: Option<usize>) -> Parsed<Measure> {
        let operator = ["F", "C", "I"]
            .into_iter()
            .find(|word| self.parser.take(word));
        self.screen(0)?;
        if operator == Some("C") && self.parser.sees("{") {
            return Ok(Measure::TotalReward { rewards });
        }
        let is_exact = self.parser.sees("=");
        match (operator, self.steps()?) {
            (
                Some("F"),
                Steps {
                    first: 0,
                    last: None,
                },
            ) => Ok(Measure::RewardUntil {
                rewards,
                goal: self.condition()?,
            }),
            (Some("F"), _) => Err(self.refuse("a step bound on `F` under `R` or `T`")),
            (
                Some("C"),
                Steps {
                    first: 0,
                    last: None,
                },
            ) => Ok(Measure::TotalReward { rewards }),
            (
                Some("C"),
                Steps {
                    first: 0,
                    last: Some(steps),
                },
            ) => Ok(Measure::RewardWithin { rewards, steps }),
            (Some("I"), Steps { first: steps, .. }) if is_exact => {
                Ok(Measure::RewardAt { rewards, steps })
            }
            _ => Err(self.parser.unexpected("`F`, `C`, `C<=k` or `I=k`")),
        }
    }
}
