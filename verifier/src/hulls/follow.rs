//! Following one box until it lands.

use soundwood_envs::Action;

use super::Attempt;
use super::parts::{Key, Ranges, holds};
use crate::Meter;
use crate::arithmetic::{Basis, Interval};
use crate::picture::Canvas;
use crate::pieces::{holds_throughout, watch_period};
use crate::problem::{Decision, Stage, Stages};
use crate::program::Hull;
use crate::schedule::Context;
use crate::step::{Failure, Flow, State, Stepper};

/// The error that a stride may add, as a share of each variable's scale. Each landing adds far more.
const TOLERANCE: f64 = 1e-7;

/// A box lands after this many periods in any case, so that the work is counted in time.
const MAX_LEAP: u64 = 4096;

/// What became of a box, all of whose runs satisfy the claim for as long as they were followed.
pub struct Report {
    /// The period in which `parts` land. There are none if the runs are done, or back in the shared boxes.
    pub period: u64,
    pub parts: Vec<(Key, Ranges)>,
    /// The control instant by which the runs have met the goal, if they have.
    pub arrival: u64,
    pub bounds: Ranges,
    pub canvas: Canvas,
}

/// One thread's working memory. Nothing in it affects a result.
pub struct Follower {
    tools: (Stepper, Flow),
    stages: Stages,
}

impl Follower {
    pub fn new(context: &Context) -> Self {
        let scales = &context.survey.scales;
        let basis = Basis::new(0, 1, scales.len(), false).expect("the method's variables fit");
        let tolerances = || scales.iter().map(|scale| TOLERANCE * scale).collect();
        Self {
            tools: (
                Stepper::new(basis, tolerances()),
                Flow::new(tolerances(), 1.0 / 16.0),
            ),
            stages: Stages::default(),
        }
    }

    /// Follows the runs that are in `ranges` at the start of `period` and take `action` there. Also returns the effort.
    pub fn follow(
        &mut self,
        attempt: &Attempt,
        period: u64,
        action: Action,
        ranges: &[Interval],
        meter: &Meter,
    ) -> (Result<Report, Failure>, u64) {
        let mut report = Report {
            period,
            parts: Vec::new(),
            arrival: 0,
            bounds: vec![Interval::EMPTY; ranges.len()],
            canvas: attempt.context.canvas.blank(),
        };
        let result = self.run(attempt, action, ranges, meter, &mut report);
        let effort = std::mem::take(&mut self.tools.0.models.effort);
        (result.map(|()| report), effort)
    }

    fn run(
        &mut self,
        attempt: &Attempt,
        action: Action,
        ranges: &[Interval],
        meter: &Meter,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let (problem, first) = (attempt.context.problem, report.period);
        let is_shared = first >= attempt.settled;
        let landing = match is_shared {
            true => first.saturating_add(attempt.leap),
            false => first.saturating_add(MAX_LEAP).min(attempt.settled),
        };
        let everything = ranges.iter().chain(&problem.fresh).copied();
        let mut state = State::new(self.tools.0.basis(), everything);
        // `None` stands for every action.
        let mut action = Some(action);
        self.tools.1.hint = 1.0;
        for period in first..=u64::MAX {
            let stage = match is_shared {
                true => attempt.late_stage.clone(),
                false => self.stages.at(problem, period),
            };
            if period > first {
                state.refresh(&problem.fresh);
                action = only_action(attempt, &stage, &state)?;
                let lands = period >= landing || (action.is_none() && !attempt.blurs);
                if is_shared || lands {
                    (report.period, report.parts) = (period, attempt.parts(period, &state.hull)?);
                    self.tools.0.models.effort += 300 * report.parts.len() as u64;
                }
                let is_known = |(key, part): &(Key, Ranges)| {
                    (attempt.shared.get(key)).is_some_and(|known| holds(known, part))
                };
                if is_shared && report.parts.iter().all(is_known) {
                    report.parts.clear();
                    break;
                }
                if lands {
                    break;
                }
            }

            // A shared box stands for every period from `settled` on, the last one included.
            let (binds, is_last) = (period >= problem.property.after, period == problem.end());
            let mut conditions = stage.conditions.as_ref();
            conditions.always = conditions.always.filter(|_| binds);
            conditions.at_end = conditions.at_end.filter(|_| is_shared || is_last);
            let mut visit = |tube: &[Interval], length: u64| {
                for (bounds, &range) in report.bounds.iter_mut().zip(tube).filter(|_| binds) {
                    *bounds = bounds.hull(range);
                }
                let (from, to) = match is_shared {
                    true => (attempt.settled, problem.end()),
                    false => (period, period + length),
                };
                report.canvas.add(from, to, &tube[..ranges.len()]);
                meter.check().map_err(|_| Failure::Coarse)
            };
            visit(&state.hull, 0)?;
            let mut shown = |condition| holds_throughout(condition, &mut self.tools.0, &state);
            let mut required = conditions.always.into_iter().chain(conditions.at_end);
            required
                .all(&mut shown)
                .then_some(())
                .ok_or(Failure::Coarse)?;
            match conditions.goal {
                Some(goal) if shown(goal) => {
                    report.arrival = period;
                    break;
                }
                Some(goal) if is_last || !goal.is_defined(&state.hull, &mut Vec::new()) => {
                    return Err(Failure::Coarse);
                }
                None if is_last && !is_shared => break,
                _ => {}
            }

            let dynamics = action.map_or_else(
                || stage.any_dynamics(problem),
                |action| stage.dynamics(problem, action),
            );
            if !problem.is_continuous() {
                self.tools.0.load(&state);
                self.tools.0.map(dynamics, &mut state, &mut Hull)?;
            } else {
                let visit = |tube: &[Interval]| visit(tube, 1);
                if watch_period(conditions, dynamics, &mut self.tools, &mut state, visit)? {
                    report.arrival = period + 1;
                    break;
                }
            }
        }
        Ok(())
    }
}

/// What the policy does in every one of these states, if it is one thing. Its features must be defined.
fn only_action(attempt: &Attempt, stage: &Stage, state: &State) -> Result<Option<Action>, Failure> {
    let features = stage.features.image(&state.hull);
    if !features.iter().all(|range| range.is_defined()) {
        return Err(Failure::Undefined);
    }
    Ok(match attempt.context.problem.rules.decide(0, &features) {
        Decision::Act(action) => Some(action),
        Decision::Open(_) => None,
    })
}
