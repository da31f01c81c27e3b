//! The numbers of a system or a box, each of which may be written as a constant expression.

use soundwood_envs::describe::{Constants, Named};
use soundwood_envs::{Decimal, Range, System, Text};
use soundwood_verifier::constant;

use super::value::{Entry, Read, Value};

/// Reads numbers. Most are plain, so the names that an expression may read are only gathered for the first that is not.
pub struct Numbers<'a> {
    gather: Box<dyn Fn() -> Read<Constants> + 'a>,
    pub constants: Option<Constants>,
}

impl<'a> Numbers<'a> {
    /// Among the names of a `[system]`: the `known` expressions, and those that vary.
    pub fn among(known: &'a Named<Text>, varying: &'a [Text]) -> Self {
        Self {
            gather: Box::new(|| Constants::new(known, varying, constant)),
            constants: None,
        }
    }

    pub fn of(system: &'a System) -> Self {
        Self {
            gather: Box::new(|| Ok(Constants::of(system, constant))),
            constants: None,
        }
    }

    pub fn number(&mut self, entry: &Entry) -> Read<Decimal> {
        if !is_expression(entry) {
            return entry.decimal();
        }
        let constants = match &mut self.constants {
            Some(constants) => constants,
            none => none.insert((self.gather)()?),
        };
        constants.value(&entry.text()?)
    }

    /// A number that is surely above 0, or if `may_be_zero` is exactly 0.
    pub fn size(&mut self, entry: &Entry, may_be_zero: bool) -> Read<Decimal> {
        match self.number(entry)? {
            size if size.nearest() > 2.0 * size.error() => Ok(size),
            size if may_be_zero && size == Decimal::ZERO => Ok(size),
            _ if may_be_zero => Err(entry.error("a largest error cannot be negative")),
            _ => Err(entry.expected("a number above 0")),
        }
    }

    pub fn range(&mut self, entry: &Entry) -> Read<Range> {
        let range @ Range { low, high } = entry.range_of(|end| self.number(end))?;
        let text = |end: &Entry| end.text().ok().map(|text| text.value);
        let is_point = entry.items().first().map(text) == entry.items().last().map(text);
        let error = low.error() + high.error();
        if error > 0.0 && !is_point && high.nearest() - low.nearest() <= 4.0 * error {
            return Err(entry.error("these ends are too close to tell apart: give one number"));
        }
        Ok(range)
    }

    /// A control's range, whose ends may be infinite.
    pub fn bounds(&mut self, entry: &Entry) -> Read<[f64; 2]> {
        let [low, high] = entry.items() else {
            return Err(entry.expected("a range `[low, high]`, whose ends may be `-inf` and `inf`"));
        };
        let mut end = |end: &Entry| match end.text()?.value.trim().parse::<f64>() {
            Ok(value) if value.is_infinite() => Ok(value),
            _ => self.number(end).map(Decimal::nearest),
        };
        match [end(low)?, end(high)?] {
            [low, high]
                if low <= high
                    && (low as f32) < f32::INFINITY
                    && (high as f32) > f32::NEG_INFINITY =>
            {
                Ok([low, high])
            }
            _ => Err(entry.error("this range holds no `float32`: write the lower end first")),
        }
    }
}

/// Whether it is text, and more than a number in quotes.
pub fn is_expression(entry: &Entry) -> bool {
    matches!(entry.value, Value::Text(_)) && entry.decimal().is_err()
}
