//! The affine leaves of a tree of controls. A control is a variable that its leaf's law sets at each control instant,
//! and that then stays as it is for the period.

use soundwood_envs::{
    Action, Affine, Control, Decimal, Id, Input, Law, Operator, Policy, System, Tape,
};

use super::policy::READING_ERROR;
use super::{Problem, Stage};
use crate::arithmetic::network::LARGEST;
use crate::arithmetic::{Enclosure, Interval, up};
use crate::program::{Program, Splitter};
use crate::step::{State, Stepper};
use crate::{Failure, require};

/// Contains every value that is held.
pub(super) fn range(control: &Control) -> Interval {
    let [lo, hi] =
        [control.low, control.high].map(|end| f64::from(end as f32).clamp(-LARGEST, LARGEST));
    Interval::new(lo, hi)
}

/// Stands for any number within `error` of a double.
fn about(tape: &mut Tape, value: f64, error: f64) -> Id {
    let error = up(error + value.abs() * f64::EPSILON);
    tape.literal(
        Decimal::shortest(value).map_or(Decimal::ZERO.within(value.abs() + error), |decimal| {
            decimal.within(error)
        }),
    )
}

/// The nodes of a law: each variable's value once the controls are set, and then what must not overflow. A
/// network's nodes leave the controls as they are, and give every feature for it to read.
///
/// The law of a [case](super::cases) never `clips`. Clipping and the cast to `f32` are monotone, so they may swap places. The cast's error is then relative to the sum,
/// and each weight takes its share of it, as it takes that of the reading's own cast.
pub(super) fn lower(
    (law, clips): (&Law, bool),
    system: &System,
    variables: &[Input],
    tape: &mut Tape,
) -> Vec<Id> {
    let mut limited = Vec::new();
    if law.network().is_some() {
        let variables = variables.iter().map(|&input| tape.input(input));
        return variables.chain(system.observe.iter().copied()).collect();
    }
    let mut value = |input: Input| {
        let Input::Control(index) = input else {
            return tape.input(input);
        };
        let (Affine { terms, offset }, control) =
            (&law.affine()[index], &system.spec.controls[index]);
        let noise = |sensor: usize| {
            Interval::decimal(system.noise[sensor]).hi + f64::from(f32::MIN_POSITIVE)
        };
        let error: f64 = terms
            .iter()
            .map(|&(sensor, weight)| weight.abs() * noise(sensor))
            .sum();
        let error = error * (1.0 + 4.0 * READING_ERROR)
            + offset.abs() * READING_ERROR
            + f64::from(f32::MIN_POSITIVE);
        let mut sum = about(tape, *offset, error);
        // This holds the noise's products too.
        limited.push(sum);
        for &(sensor, weight) in terms {
            let (weight, feature) = (
                about(tape, weight, 2.0 * READING_ERROR * weight.abs()),
                system.observe[sensor],
            );
            let term = tape.combine(Operator::Mul, weight, feature);
            sum = tape.combine(Operator::Add, sum, term);
            limited.extend([feature, term, about(tape, noise(sensor), 0.0)]);
        }
        for (operator, end) in [(Operator::Max, control.low), (Operator::Min, control.high)] {
            if clips && (end as f32).is_finite() {
                let end = about(tape, f64::from(end as f32), 0.0);
                sum = tape.combine(operator, sum, end);
            }
        }
        limited.push(sum);
        sum
    };
    let values: Vec<Id> = variables.iter().map(|&input| value(input)).collect();
    [values, limited].concat()
}

/// Contains the control that is held, for noisy readings in these ranges. Every deployed operation is monotone.
pub(crate) fn held(
    affine: &Affine,
    control: &Control,
    reading: impl Fn(usize) -> Interval,
) -> Option<Interval> {
    let [lo, hi] = super::policy::sum_of_readings(
        affine
            .terms
            .iter()
            .map(|&(sensor, weight)| (weight, reading(sensor))),
    )?;
    let [lo, hi] = [lo, hi].map(|sum| f64::from(control.held(sum + affine.offset)));
    (lo.is_finite() && hi.is_finite()).then(|| Interval::new(lo, hi))
}

fn are_limited(law: &Program, variables: usize, ranges: &[Interval]) -> bool {
    let is_limited = |&slot: &usize| Interval::around_zero(LARGEST).contains(ranges[slot]);
    let is_defined = |&slot: &usize| ranges[slot].is_defined();
    law.outputs[variables..].iter().all(is_limited) && law.outputs.iter().all(is_defined)
}

impl Problem<'_> {
    /// Each control's variable, and its index in the system.
    pub fn controls(&self) -> impl Iterator<Item = (usize, usize)> {
        self.variables
            .iter()
            .enumerate()
            .filter_map(|(variable, input)| match *input {
                Input::Control(index) => Some((variable, index)),
                _ => None,
            })
    }

    pub fn has_controls(&self) -> bool {
        !self.laws.is_empty()
    }

    /// These actions of the simplified tree, as the policy that was given numbers them.
    pub(crate) fn as_given(&self, mut actions: Vec<Action>) -> Vec<Action> {
        let laws = self.tree.as_ref().map_or(&[][..], Policy::laws);
        let mut found = vec![None; laws.len()];
        for action in actions.iter_mut().filter(|_| !laws.is_empty()) {
            let law = &laws[action.index()];
            let find = || self.given_laws.iter().position(|given| given == law);
            *action = found[action.index()]
                .get_or_insert_with(find)
                .map_or(*action, Action::at);
        }
        actions
    }

    /// Sets the controls in a box of all variables; `None` if their law may be undefined.
    pub(crate) fn hold_in_box(
        &self,
        stage: &Stage,
        action: Action,
        ranges: &mut [Interval],
    ) -> Option<()> {
        if let Some(law) = stage.law(self, action) {
            let mut values = Vec::new();
            law.evaluate(ranges, &mut values);
            are_limited(law, ranges.len(), &values).then_some(())?;
            self.controls()
                .for_each(|(variable, _)| ranges[variable] = values[law.outputs[variable]]);
        }
        Some(())
    }

    /// Runs a law on a state at a control instant. The state keeps its controls until [`Self::hold`].
    pub(crate) fn run_law(
        &self,
        law: &Program,
        stepper: &mut Stepper,
        state: &mut State,
        splitter: &mut dyn Splitter,
    ) {
        self.controls()
            .for_each(|(variable, _)| state.replace(variable, Interval::ZERO));
        stepper.load(state);
        law.run_from(
            Some(&state.errors),
            &mut stepper.models,
            &mut stepper.ranges,
            splitter,
            false,
        );
    }

    /// Takes the controls from the law that has just been run.
    pub(crate) fn hold(
        &self,
        law: &Program,
        stepper: &mut Stepper,
        state: &mut State,
    ) -> Result<(), Failure> {
        require(
            are_limited(law, state.hull.len(), &stepper.ranges),
            Failure::Undefined,
        )?;
        stepper.finish(state, |variable| law.outputs[variable])
    }

    /// Sets the controls of a state at a control instant, if there are any.
    pub(crate) fn apply_law(
        &self,
        stage: &Stage,
        action: Action,
        stepper: &mut Stepper,
        state: &mut State,
    ) -> Result<(), Failure> {
        stage.law(self, action).map_or(Ok(()), |law| {
            self.run_law(law, stepper, state, &mut crate::program::BothBranches);
            self.hold(law, stepper, state)
        })
    }
}
