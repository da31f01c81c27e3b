//! A `[[property]]` table.

use super::{Named, by_name, check_reads_state_only};
use crate::expr::{Scope, parse};
use crate::source::{Located, SourceError, Span, Text};
use crate::{Condition, Horizon, Property, Range, System, Time};

#[derive(Clone, Debug, Default)]
pub struct PropertyText {
    pub name: String,
    /// The place of the whole table.
    pub span: Span,
    /// Boxes of starts. None stands for the reset box.
    pub initial: Vec<Located<Named<Range>>>,
    pub always: Option<Text>,
    pub eventually: Option<Text>,
    pub at_end: Option<Text>,
    pub within: Option<u64>,
    pub after: Option<Located<u64>>,
    pub time: Option<Located<Time>>,
}

impl PropertyText {
    /// The property, whose conditions are added to `system`'s tape. A variable that a box leaves out takes its
    /// range from `reset`.
    pub fn build(
        &self,
        system: &mut System,
        reset: &[Option<Range>],
    ) -> Result<Property, SourceError> {
        self.check_keys()?;
        let whole = [Located {
            value: Vec::new(),
            span: self.span.clone(),
        }];
        let boxes = if self.initial.is_empty() {
            &whole[..]
        } else {
            &self.initial
        };
        let initial = boxes
            .iter()
            .map(|starts| start_box(starts, &system.state, reset));
        let initial = initial.collect::<Result<_, _>>()?;

        let time = match (&self.time, &system.flow) {
            (Some(time), None) if time.value == Time::Continuous => {
                let message = "this system is a map with no ODE, so its time is `stepped`";
                return Err(SourceError::new(&time.span, message));
            }
            (Some(time), _) => time.value,
            (None, Some(_)) => Time::Continuous,
            (None, None) => Time::Stepped,
        };
        let mut condition = |text: &Option<Text>| {
            text.as_ref()
                .map(|text| condition(system, text))
                .transpose()
        };
        Ok(Property {
            name: self.name.clone(),
            initial,
            always: condition(&self.always)?,
            eventually: condition(&self.eventually)?,
            at_end: condition(&self.at_end)?,
            horizon: self.within.map_or(Horizon::Forever, Horizon::Periods),
            after: self.after.as_ref().map_or(0, |after| after.value),
            time,
        })
    }

    /// Refuses keys that together claim nothing, or nothing that has a meaning.
    fn check_keys(&self) -> Result<(), SourceError> {
        let goal = self.eventually.as_ref().or(self.at_end.as_ref());
        let (span, message) = match (goal, &self.always, &self.after, self.within) {
            (None, None, ..) => (
                &self.span,
                "a property needs `always`, `eventually` or `at_end`",
            ),
            (Some(goal), .., None) => (&goal.span, "this needs `within`, a number of periods"),
            (_, None, Some(after), _) => {
                (&after.span, "`after` delays `always`, and there is none")
            }
            (.., Some(after), Some(within)) if after.value > within => (
                &after.span,
                "`after` lies beyond `within`, so `always` would never bind",
            ),
            _ => return Ok(()),
        };
        Err(SourceError::new(span, message))
    }
}

fn condition(system: &mut System, text: &Text) -> Result<Condition, SourceError> {
    let mut scope = Scope {
        tape: &mut system.tape,
        names: &system.names,
        period: system.period,
        notes: &mut system.notes,
    };
    let truth = scope.condition(&parse(text)?, "the property")?;
    check_reads_state_only(&system.tape, truth, text, "a property")?;
    let text = text.value.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Condition { text, truth })
}

fn start_box(
    starts: &Located<Named<Range>>,
    state: &[String],
    reset: &[Option<Range>],
) -> Result<Vec<Range>, SourceError> {
    let given = by_name(&starts.value, "state variable", state)?;
    let range = |i: usize| {
        given[i].copied().or(reset[i]).ok_or_else(|| {
            let name = &state[i];
            let message = format!("`{name}` has no start: give it one under `initial` or `reset`");
            SourceError::new(&starts.span, message)
        })
    };
    (0..state.len()).map(range).collect()
}
