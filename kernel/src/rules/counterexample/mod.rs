//! Shows that one run fails, with every truncation and rounding error enclosed.
//!
//! **Theorem.** If the policy takes one action throughout the run's enclosure at each control instant, the goal is surely
//! not met, and at some moment a clause is surely broken, the claim is false. In stepped time the simulator's own run
//! must fail too, and its period and actions are those given.

mod anchor;
mod run;

use soundwood_envs::{Action, Clause, Conditions, Input, Law, Moment, Op, Policy, Range};

use anchor::Anchor;
use run::Breach;
pub use run::{Counterexample, Failing, Run};

use super::watch::MAX_HALVINGS;
use crate::arithmetic::{Interval, Precise};
use crate::problem::{Decision, Problem, Stage, Term, Test, law};
use crate::program::{BothBranches, Program};
use crate::step::{State, Step, Workspace};

/// How many spans of one integration step are looked at.
const MAX_SPANS: u32 = 2_000;

/// So many are left once the enclosure is too wide to tell at a single time.
const BLURRED_SPANS: u32 = 16;

/// A number of more bits than this takes too long.
const MAX_BITS: usize = 1 << 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The run does not fail in time.
    Holds,
    /// The enclosure is too wide to tell what the run does.
    Lost,
    /// The property is not about this run.
    Foreign,
    /// `spend` said no.
    Stopped,
}

/// Follows a run in doubles or, for a late failure of a chaotic one, with so many `bits` as well. `spend` is told of the
/// work as it is done, in microseconds, and says whether to go on.
pub fn confirm(
    run: &Run,
    bits: Option<usize>,
    workspace: &mut Workspace,
    spend: &mut dyn FnMut(u64) -> bool,
) -> Result<Counterexample, Miss> {
    let problem = workspace.problem;
    if !run.is_allowed(problem) || bits.is_some_and(|bits| !(64..=MAX_BITS).contains(&bits)) {
        return Err(Miss::Foreign);
    }
    let simulated = (!problem.is_continuous())
        .then(|| run.simulated_breach(problem, spend))
        .transpose()?;
    let mut follow = || {
        let start = (0..problem.carried)
            .map(|variable| start(problem, run, variable).unwrap_or_else(Interval::of_range));
        let follower = Follower {
            problem,
            run,
            state: State::new(workspace.stepper.basis(), start),
            anchor: bits.map(|bits| Anchor::new(problem, run, bits)),
            workspace,
            spend,
        };
        follower.follow()
    };
    let (breach, actions) = match bits {
        Some(bits) => Precise::with_bits(bits, follow),
        None => follow(),
    }?;
    match simulated {
        Some((breach, actions)) => Ok(run.counterexample(problem, breach, actions)),
        None => describe(problem, run, breach, actions).ok_or(Miss::Lost),
    }
}

/// The counterexample for a run that has been shown to fail in continuous time, having taken these actions. Where the
/// policy cannot affect the claim, its actions are the simulator's.
pub(super) fn describe(
    problem: &Problem,
    run: &Run,
    breach: Breach,
    actions: Vec<Action>,
) -> Option<Counterexample> {
    let periods = breach.1 + u64::from(breach.2 > 0.0);
    let actions = match (problem.policy.has_tests(), &problem.tree) {
        (true, _) => actions,
        (false, None) => Vec::new(),
        (false, Some(_)) => {
            run.simulate(problem, |period, _| {
                Some((period >= periods).then_some(breach))
            })?
            .1
        }
    };
    Some(run.counterexample(problem, breach, actions))
}

/// The double that stands for a value in an exact range; or the range, if it holds no double.
fn value_in(range: Range, value: f64) -> Result<Interval, Range> {
    Interval::doubles_in(range)
        .map(|_| Interval::point(value))
        .ok_or(range)
}

/// Where a carried variable starts.
fn start(problem: &Problem, run: &Run, variable: usize) -> Result<Interval, Range> {
    let value = run.values[problem
        .system
        .layout()
        .position(problem.variables[variable])];
    value_in(
        problem.range(&problem.property.initial[run.start], variable),
        value,
    )
}

struct Follower<'f, 'a> {
    problem: &'a Problem<'a>,
    run: &'f Run,
    workspace: &'f mut Workspace<'a>,
    spend: &'f mut dyn FnMut(u64) -> bool,
    state: State,
    /// If there is one, the state is taken from it at each control instant.
    anchor: Option<Anchor>,
}

impl Follower<'_, '_> {
    fn spend(&mut self, work: u64) -> Result<(), Miss> {
        (self.spend)(1 + work + self.workspace.take_effort() / 1000)
            .then_some(())
            .ok_or(Miss::Stopped)
    }

    fn follow(mut self) -> Result<(Breach, Vec<Action>), Miss> {
        let (problem, run, mut actions) = (self.problem, self.run, Vec::new());
        let whole = |variable: usize| {
            value_in(problem.range(&[], variable), 0.0)
                .err()
                .map(Interval::of_range)
        };
        let wholes: Vec<Option<Interval>> = (problem.carried..problem.variables.len())
            .map(whole)
            .collect();
        // Each disturbance's variable, and its value in a part of a period.
        let disturbances = |part: (u64, usize)| {
            let fresh = problem
                .variables
                .iter()
                .enumerate()
                .skip(problem.carried)
                .zip(&wholes);
            fresh.filter_map(move |((variable, &input), whole)| match input {
                Input::Disturbance(i) => Some((
                    variable,
                    whole.unwrap_or(Interval::point(run.disturbance(problem, part, i))),
                )),
                _ => None,
            })
        };
        // Whether a condition was left open, so that more precision might yet show a failure.
        let mut was_open = false;
        for period in 0..=run.latest.min(problem.end()) {
            let stage = self.workspace.stages.at(problem, period);
            self.state.refresh(&problem.fresh);
            if let Some(anchor) = &mut self.anchor {
                self.state = State::new(
                    self.workspace.stepper.basis(),
                    anchor.begin_period(&problem.fresh),
                );
            }
            self.set(disturbances((period, 0)));

            let moment = Moment::Instant(period);
            let due = problem.monitor.due(moment, stage.conditions.as_ref());
            let truths =
                due.map(|condition| condition.truth(&self.state.hull, &mut self.workspace.values));
            was_open |= truths.iter().any(Option::is_none);
            let outlook = problem.monitor.outlook(moment, truths);
            if let Some(clause) = outlook.failure() {
                return Ok(((clause, period, 0.0), actions));
            } else if outlook.may_succeed {
                return Err(if was_open { Miss::Lost } else { Miss::Holds });
            }

            let action = self.action(&stage, period).ok_or(Miss::Lost)?;
            actions.push(action);
            self.spend(
                problem
                    .network()
                    .map_or(0, |network| network.effort() as u64 / 25),
            )?;
            let mut controls = self.controls(&stage, period, action).ok_or(Miss::Lost)?;
            self.set(controls.iter().copied());
            // A box around a control would open the loop, so its law is kept where that says more.
            let is_exact = controls.iter().all(|control| control.1.width() == 0.0);
            if !is_exact && !problem.is_noisy() && self.anchor.is_none() {
                (problem.apply_law(&stage, action, &mut self.workspace.stepper, &mut self.state))
                    .map_err(|_| Miss::Lost)?;
                controls.clear();
            }
            // As constants, controls go through a built-in's casts to `f32` with no error.
            let fixed = |id| match problem.tape[id] {
                Op::Input(Input::Period) => Some(Interval::point(period as f64)),
                Op::Input(input) => controls
                    .iter()
                    .find(|control| problem.variables[control.0] == input)
                    .map(|control| control.1),
                _ => None,
            };
            let own = (!controls.is_empty() && !problem.is_continuous())
                .then(|| problem.lower(&problem.dynamics, Some(action), fixed));
            let dynamics = own
                .as_ref()
                .unwrap_or_else(|| stage.dynamics(problem, action));
            if let Some(anchor) = &mut self.anchor {
                anchor.choose(problem, period, action);
            }
            if problem.is_continuous() {
                self.workspace.flow.done = 0.0;
                for part in 0..run.parts {
                    self.set(disturbances((period, part)).filter(|_| part > 0));
                    let until = (part + 1) as f64 / run.parts as f64;
                    if let Some(share) = self.integrate(&stage, period, dynamics, until)? {
                        let elapsed =
                            share * problem.system.period.map_or(0.0, |period| period.nearest());
                        return Ok(((Clause::Always, period, elapsed), actions));
                    }
                }
            } else if let Some(anchor) = &mut self.anchor {
                let work = anchor.map();
                self.spend(work)?;
            } else {
                self.workspace.stepper.load(&self.state);
                (self
                    .workspace
                    .stepper
                    .map(dynamics, &mut self.state, &mut BothBranches))
                .map_err(|_| Miss::Lost)?;
                self.spend(0)?;
            }
        }
        Err(if was_open { Miss::Lost } else { Miss::Holds })
    }

    fn set(&mut self, values: impl Iterator<Item = (usize, Interval)>) {
        for (variable, value) in values {
            self.state.replace(variable, value);
            if let Some(anchor) = &mut self.anchor {
                anchor.set(variable, value);
            }
        }
    }

    /// What the policy does throughout the enclosure, if that is one thing.
    fn action(&self, stage: &Stage, period: u64) -> Option<Action> {
        let features = stage.features.image(&self.state.hull);
        features
            .iter()
            .all(|range| range.is_defined())
            .then_some(())?;
        let side = |test: &Test, gaps: &[Interval]| {
            test.side_of(
                gaps[test.quantity - self.problem.features.len()],
                Interval::ZERO,
            )
        };
        let gaps = match self.problem.scores() {
            Some(_) => Some(self.outputs(&features, period)?),
            None => None,
        };
        let reading = |term: &Term| {
            features[term.feature] + Interval::point(self.run.noise(period, term.sensor))
        };
        let side = |test: &Test| {
            (gaps.as_ref()).map_or_else(|| test.side_of_readings(reading), |gaps| side(test, gaps))
        };
        match self.problem.policy.decide_by(0, &side) {
            Decision::Act(action) => Some(action),
            Decision::Open(_) => None,
        }
    }

    /// What the policy's network gives for features in these ranges, under the run's own noise.
    fn outputs(&self, features: &[Interval], period: u64) -> Option<Vec<Interval>> {
        let reading = |(sensor, feature): (usize, usize)| {
            (
                features[feature] + Interval::point(self.run.noise(period, sensor)),
                0.0,
            )
        };
        let readings = self.problem.sensors().enumerate().map(reading);
        self.problem.wiring.as_ref()?.in_box(readings)
    }

    /// Each control's variable, and what it is set to throughout the enclosure.
    fn controls(
        &self,
        stage: &Stage,
        period: u64,
        action: Action,
    ) -> Option<Vec<(usize, Interval)>> {
        let Problem {
            system,
            tree,
            features,
            ..
        } = self.problem;
        if !self.problem.has_controls() {
            return Some(Vec::new());
        }
        let ranges = stage.features.image(&self.state.hull);
        let reading = |sensor: usize| {
            let feature = features.iter().position(|&id| id == system.observe[sensor]);
            feature.map_or(Interval::ENTIRE, |at| ranges[at])
                + Interval::point(self.run.noise(period, sensor))
        };
        let controls: Vec<Interval> = match &tree.as_ref()?.laws()[action.index()] {
            Law::Network(_) => self.outputs(&ranges, period)?,
            Law::Affine(functions) => functions
                .iter()
                .zip(&system.spec.controls)
                .map(|(affine, control)| law::held(affine, control, reading))
                .collect::<Option<_>>()?,
        };
        Some(
            self.problem
                .controls()
                .map(|(variable, index)| (variable, controls[index]))
                .collect(),
        )
    }

    /// Goes through a period, `until` a share of it. Returns how far into it `always` is false, if it is.
    fn integrate(
        &mut self,
        stage: &Stage,
        period: u64,
        rates: &Program,
        until: f64,
    ) -> Result<Option<f64>, Miss> {
        while self.workspace.flow.done < until {
            let Workspace {
                stepper,
                flow,
                pace,
                values,
                ..
            } = self.workspace;
            (flow.step((rates, &[]), (stepper, pace), &mut self.state, until, 0))
                .map_err(|_| Miss::Lost)?;
            let (step, moment) = (&flow.step, Moment::Within(period));
            let mut scan = Scan {
                problem: self.problem,
                moment,
                conditions: self.problem.monitor.due(moment, stage.conditions.as_ref()),
                step,
                spans: 0,
                left: MAX_SPANS,
                values,
            };
            if let Some(time) = scan.span(Interval::new(0.0, step.length), 0)? {
                return Ok(Some(step.start + time));
            }
            let mut work = scan.spans * step.tube.len() as u64 / 4;
            if let Some(anchor) = &mut self.anchor {
                work += anchor.step(step).ok_or(Miss::Lost)?;
            }
            flow.land(stepper, &mut self.state)
                .map_err(|_| Miss::Lost)?;
            self.spend(work)?;
        }
        Ok(None)
    }
}

/// Looks through an integration step in the order of time.
struct Scan<'a> {
    problem: &'a Problem<'a>,
    moment: Moment,
    conditions: Conditions<&'a Program>,
    step: &'a Step,
    /// How many spans have been looked at, and how many may yet be halved.
    spans: u64,
    left: u32,
    values: &'a mut Vec<Interval>,
}

impl Scan<'_> {
    fn outlook(&mut self, times: Interval) -> soundwood_envs::Outlook {
        let tube: Vec<Interval> = (0..self.step.tube.len())
            .map(|variable| self.step.range(variable, times))
            .collect();
        let truths = self
            .conditions
            .map(|condition| condition.truth(&tube, self.values));
        self.problem.monitor.outlook(self.moment, truths)
    }

    /// A time at which the run fails, having surely not arrived before; or else it surely does not arrive in these times.
    fn span(&mut self, times: Interval, depth: u32) -> Result<Option<f64>, Miss> {
        let (outlook, middle) = (self.outlook(times), times.middle());
        let at_middle = outlook
            .may_fail
            .map(|_| self.outlook(Interval::point(middle)));
        if at_middle.is_some_and(|outlook| outlook.may_fail.is_some()) && !outlook.may_succeed {
            self.left = self.left.min(BLURRED_SPANS);
        }
        let may_halve = depth < MAX_HALVINGS && self.left > 0;
        self.spans += 1;
        match (
            outlook.may_fail.is_some(),
            outlook.may_succeed,
            outlook.may_go_on,
        ) {
            (true, false, false) => return Ok(Some(times.lo)),
            (true, false, true) if at_middle.is_some_and(|outlook| outlook.failure().is_some()) => {
                return Ok(Some(middle));
            }
            (_, true, false) => return Err(Miss::Holds),
            (_, true, true) if !may_halve => return Err(Miss::Lost),
            (may_fail, false, true) if !may_fail || !may_halve => return Ok(None),
            _ => self.left -= 1,
        }
        match self.span(Interval::new(times.lo, middle), depth + 1)? {
            None => self.span(Interval::new(middle, times.hi), depth + 1),
            found => Ok(found),
        }
    }
}
