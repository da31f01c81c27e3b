//! Following one box until it lands: by a linearisation for one period, or in Taylor models for as long as it can.

use std::sync::Arc;

use soundwood_envs::{Action, Conditions, Moment};

use super::cut::Sides;
use super::switch::sharpen;
use super::{Paving, Task};
use crate::arithmetic::{Axes, Interval, Map};
use crate::problem::{Decision, Stage};
use crate::program::BothBranches;
use crate::rules::Sketch;
use crate::step::{Linearisation, MAX_MAGNITUDE, State, Workspace};
use crate::{Failure, Tag, require};

/// A box lands after this many periods, whatever its leap, so that following one comes to an end.
const MAX_LEAP: u64 = 1 << 14;

/// Makes the choices while a box is followed. Nothing that it does is trusted.
pub trait Guide: Sketch {
    /// A linearisation that serves this box of states; with none, the box is followed in Taylor models.
    fn transfer(&mut self, stage: &Stage, action: Action, hull: &[Interval]) -> Option<&Transfer>;

    /// Asked before each period in Taylor models; a limit may have been met.
    fn may_go_on(&mut self) -> bool;
}

/// How a box is followed in Taylor models.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Leap {
    /// It lands after this many periods at the latest.
    pub periods: u64,
    /// Whether it goes on whole where the policy parts it, under the join of all actions. Otherwise it lands there.
    pub joins_actions: bool,
    /// Into how many spans an integration step may be cut.
    pub spans: u32,
}

/// A linearisation of the dynamics, as functions of a state's coordinates.
pub struct Transfer {
    linear: Arc<Linearisation>,
    axes: Tag,
    to_state: Map,
    to_axes: Map,
    waypoints: Vec<Map>,
}

impl Transfer {
    /// `None` unless the linearisation was bounded along these axes.
    pub fn new(linear: Arc<Linearisation>, axes: &Axes) -> Option<Self> {
        let (_, along) = linear.along.as_ref().filter(|along| along.0 == axes.tag)?;
        Some(Self {
            axes: axes.tag,
            to_state: linear.map.after(&axes.to_state, axes.limit),
            to_axes: along.after(&axes.to_state, axes.limit),
            waypoints: (linear.waypoints.0.iter())
                .map(|map| map.after(&axes.to_state, axes.limit))
                .collect(),
            linear,
        })
    }

    /// Narrows the tube of the runs from a box, whose states at the period's two `ends` are known, to what the waypoints allow.
    fn narrow_tube(&self, sides: &[Interval], ends: [&[Interval]; 2], tube: &mut [Interval]) {
        let mut passed: Sides = ends[0]
            .iter()
            .zip(ends[1])
            .map(|(before, &after)| before.hull(after))
            .collect();
        let mut image = passed.clone();
        for map in &self.waypoints {
            map.image(sides, &mut image);
            passed
                .iter_mut()
                .zip(&image)
                .for_each(|(range, &here)| *range = range.hull(here));
        }
        for ((tube, passed), &deviation) in
            tube.iter_mut().zip(passed).zip(&self.linear.waypoints.1)
        {
            *tube = tube.narrowed(passed + deviation);
        }
    }

    /// From coordinates to the next ones.
    pub fn map(&self) -> &Map {
        &self.to_axes
    }
}

/// What one box is followed with.
struct Follower<'f, 'a, G> {
    paving: &'f Paving<'a>,
    task: &'f mut Task,
    guide: &'f mut G,
    workspace: &'f mut Workspace<'a>,
}

impl<'a> Paving<'a> {
    /// Follows the task's next box. The workspace's models have no parameters, or one for each axis. Returns into how
    /// many parts it was cut.
    pub fn follow(
        &self,
        task: &mut Task,
        leap: Leap,
        guide: &mut impl Guide,
        workspace: &mut Workspace<'a>,
    ) -> Result<u64, Failure> {
        let problem = self.problem;
        let fits = [0, problem.carried].contains(&workspace.terms().parameters);
        require(
            fits && task.proof == self.tag
                && workspace.problem.tag == problem.tag
                && !task.has_failed,
            Failure::Misapplied,
        )?;
        let leaf = task.leaves.pop().ok_or(Failure::Misapplied)?;
        task.has_failed = true;
        let Decision::Act(action) = problem.unclipped().at(leaf as usize) else {
            return Err(Failure::Misapplied);
        };
        let ends = task.ends.drain(task.ends.len() - problem.carried..);
        let mut sides: Sides = ends
            .map(|[lo, hi]| Interval::new(lo.into(), hi.into()))
            .collect();
        self.cutter.restrict(leaf, &mut sides);
        let hull = self.cutter.states(&sides, &self.cutter.barriers);
        require(
            hull.iter()
                .all(|&range| Interval::around_zero(MAX_MAGNITUDE).contains(range)),
            Failure::Coarse,
        )?;
        let mut follower = Follower {
            paving: self,
            task,
            guide,
            workspace,
        };
        let parts = match follower.linearly(action, &sides, &hull, leap)? {
            Some(parts) => parts,
            None => follower.in_models(action, &sides, &hull, leap)?,
        };
        task.has_failed = false;
        Ok(parts)
    }
}

impl<G: Guide> Follower<'_, '_, G> {
    fn is_shared(&self) -> bool {
        self.task.period >= self.paving.settled
    }

    /// The stage of a period, unless the late one serves it.
    fn own_stage(&mut self, period: u64) -> Option<Arc<Stage>> {
        let problem = self.paving.problem;
        (period < self.paving.settled && problem.is_time_varying())
            .then(|| self.workspace.stages.at(problem, period))
    }

    /// Checks a control instant, given the truth values at a moment. Returns whether the runs go on.
    #[inline(always)]
    fn instant(
        &mut self,
        period: u64,
        mut truths: impl FnMut(&mut Workspace, Moment) -> Conditions<Interval>,
    ) -> Result<bool, Failure> {
        let (problem, moment) = (self.paving.problem, Moment::Instant(period));
        // A shared box also stands for later periods, the last one included.
        if self.is_shared() && problem.monitor.conditions.at_end.is_some() {
            let last = Moment::Instant(problem.end());
            problem.judge(last, truths(self.workspace, last))?;
        }
        let goes_on = problem
            .judge(moment, truths(self.workspace, moment))?
            .may_go_on;
        if !goes_on {
            self.task.summary.steps = self.task.summary.steps.max(period);
        }
        Ok(goes_on)
    }

    /// `None` if the guide has no linearisation.
    #[inline(always)]
    fn linearly(
        &mut self,
        action: Action,
        sides: &[Interval],
        hull: &[Interval],
        leap: Leap,
    ) -> Result<Option<u64>, Failure> {
        let (paving, problem, period) = (self.paving, self.paving.problem, self.task.period);
        let own = self.own_stage(period);
        let stage = own.as_deref().unwrap_or(&paving.late_stage);
        let truths = |workspace: &mut Workspace, moment| {
            workspace
                .safe
                .truths(problem, stage, moment, hull, &mut workspace.values)
        };
        let instant = self.instant(period, truths);
        if instant == Ok(false) {
            visit(paving, self.task, self.guide, (period, 0), hull);
            return Ok(Some(0));
        }
        let Some(transfer) = self.guide.transfer(stage, action, hull) else {
            return Ok(None);
        };
        let (axes, linear) = (&paving.cutter.axes, &transfer.linear);
        require(
            transfer.axes == axes.tag && linear.serves(stage, Some(action), hull),
            Failure::Misapplied,
        )?;
        let [mut after, mut image, mut tube] = [(); 3].map(|()| Sides::from_slice(hull));
        transfer.to_state.image(sides, &mut after);
        transfer.to_axes.image(sides, &mut image);
        let mut is_shown = instant.is_ok();
        if problem.is_continuous() {
            for (variable, (tube, &barrier)) in
                tube.iter_mut().zip(&paving.cutter.barriers).enumerate()
            {
                after[variable] = after[variable].narrowed(barrier);
                *tube = (tube.hull(after[variable]) + linear.chord_deviations[variable])
                    .narrowed(barrier);
            }
            let Workspace { safe, values, .. } = self.workspace;
            if !linear.switches.is_empty() {
                let rates = (stage.dynamics(problem, action), &linear.switches[..]);
                let moves = sharpen(problem, rates, hull, &mut tube, &mut after, values);
                let mut direct = Sides::from_slice(hull);
                axes.to_axes.image(&after, &mut direct);
                for (axis, image) in image.iter_mut().enumerate() {
                    let terms = axes
                        .to_axes
                        .row(axis)
                        .iter()
                        .zip(&moves)
                        .filter(|term| *term.0 != 0.0);
                    let moved = terms.fold(sides[axis], |sum, (&slope, &by)| {
                        sum + Interval::point(slope) * by
                    });
                    *image = image.narrowed(moved).narrowed(direct[axis]);
                }
            }
            let moment = Moment::Within(period);
            let mut is_safe = |tube: &[Interval]| {
                problem
                    .judge(moment, safe.truths(problem, stage, moment, tube, values))
                    .is_ok()
            };
            is_shown = is_shown
                && (is_safe(&tube) || {
                    transfer.narrow_tube(sides, [hull, &after], &mut tube);
                    is_safe(&tube)
                });
        }
        // Where boxes do not settle the conditions, Taylor models may.
        if is_shown {
            visit(
                paving,
                self.task,
                self.guide,
                (period, u64::from(problem.is_continuous())),
                &tube,
            );
        } else {
            let mut state = self.state(sides, hull);
            if !self.period(stage, (period, Some(action)), &mut state, leap)? {
                return Ok(Some(0));
            }
        }
        self.land(period + 1, sides, &mut image, &after).map(Some)
    }

    /// Lands runs that came from the box `from`. Returns the number of parts.
    #[inline(always)]
    fn land(
        &mut self,
        period: u64,
        from: &[Interval],
        image: &mut [Interval],
        hull: &[Interval],
    ) -> Result<u64, Failure> {
        let paving = self.paving;
        // Rounding would otherwise leak a frozen variable into its neighbouring cells.
        paving
            .cutter
            .frozen
            .iter()
            .for_each(|&axis| image[axis] = from[axis]);
        let own = self.own_stage(period);
        let (landed, mut parts) = (
            self.task
                .landed
                .entry(period.min(paving.settled))
                .or_default(),
            0,
        );
        paving.cutter.cut(
            own.as_deref().unwrap_or(&paving.late_stage),
            image,
            hull,
            #[inline(always)]
            |key, ends| {
                parts += 1;
                if period < paving.settled || !paving.shared.holds(key, ends) {
                    landed.join(key, ends, None);
                }
            },
        )?;
        Ok(parts)
    }

    #[inline(never)]
    fn in_models(
        &mut self,
        action: Action,
        sides: &[Interval],
        hull: &[Interval],
        leap: Leap,
    ) -> Result<u64, Failure> {
        let (paving, problem, first) = (self.paving, self.paving.problem, self.task.period);
        let size = problem.carried;
        let last = first.saturating_add(leap.periods.min(MAX_LEAP));
        let last = if self.is_shared() {
            last
        } else {
            last.min(paving.settled)
        };
        let mut state = self.state(sides, hull);
        // `None` stands for every action.
        let (mut action, mut period) = (Some(action), first);
        loop {
            let own = self.own_stage(period);
            let stage = own.as_deref().unwrap_or(&paving.late_stage);
            if period > first {
                state.refresh(&problem.fresh);
                let features = stage.features.image(&state.hull);
                require(
                    features.iter().all(|range| range.is_defined()),
                    Failure::Undefined,
                )?;
                action = match problem.unclipped().decide(0, &features) {
                    Decision::Act(action) => Some(action),
                    Decision::Open(_) => None,
                };
                let lands = period >= last || (action.is_none() && !leap.joins_actions);
                if lands || self.is_shared() {
                    let mut image = self.coordinates(&state);
                    if lands {
                        return self.land(period, sides, &mut image, &state.hull[..size]);
                    }
                    let mut is_known = true;
                    let look = |key, ends: &[_]| is_known &= paving.shared.holds(key, ends);
                    paving
                        .cutter
                        .cut(stage, &image, &state.hull[..size], look)?;
                    if is_known {
                        return Ok(0);
                    }
                }
            }
            if !self.period(stage, (period, action), &mut state, leap)? {
                return Ok(0);
            }
            period = period.checked_add(1).ok_or(Failure::Coarse)?;
        }
    }

    /// The models of a box, whose states lie in `hull`.
    fn state(&self, sides: &[Interval], hull: &[Interval]) -> State {
        let ranges = hull.iter().chain(&self.paving.problem.fresh).copied();
        let mut state = State::new(self.workspace.stepper.basis(), ranges);
        if self.workspace.terms().parameters > 0 {
            state.tie_to(&self.paving.cutter.axes.to_state, sides);
        }
        state
    }

    /// Checks a control instant and moves `state` on, under one action or else under any. Returns whether its runs go on.
    #[inline(never)]
    fn period(
        &mut self,
        stage: &Stage,
        (period, action): (u64, Option<Action>),
        state: &mut State,
        leap: Leap,
    ) -> Result<bool, Failure> {
        let (paving, problem) = (self.paving, self.paving.problem);
        require(self.guide.may_go_on(), Failure::Coarse)?;
        visit(
            paving,
            self.task,
            self.guide,
            (period, 0),
            &state.hull[..problem.carried],
        );
        if !self.instant(period, |workspace, moment| {
            workspace.truths(stage, moment, state)
        })? {
            return Ok(false);
        }
        match action {
            Some(action) => problem.apply_law(stage, action, &mut self.workspace.stepper, state)?,
            None => require(!problem.has_controls(), Failure::Coarse)?,
        }
        let dynamics = action.map_or_else(
            || stage.any_dynamics(problem),
            |action| stage.dynamics(problem, action),
        );
        if !problem.is_continuous() {
            self.workspace.stepper.load(state);
            return self
                .workspace
                .stepper
                .map(dynamics, state, &mut BothBranches)
                .map(|()| true);
        }
        let visit = |tube: &[Interval]| {
            visit(
                paving,
                self.task,
                self.guide,
                (period, 1),
                &tube[..problem.carried],
            )
        };
        let has_arrived =
            self.workspace
                .integrate((stage, period), dynamics, state, leap.spans, visit)?;
        if has_arrived {
            self.task.summary.steps = self.task.summary.steps.max(period + 1);
        }
        Ok(!has_arrived)
    }

    /// Contains the coordinates of every one of these states.
    fn coordinates(&mut self, state: &State) -> Sides {
        let (map, size) = (
            &self.paving.cutter.axes.to_axes,
            self.paving.problem.carried,
        );
        let mut image = Sides::from_slice(&state.hull[..size]);
        map.image(&state.hull, &mut image);
        if self.workspace.terms().parameters > 0 {
            let (stepper, first) = (&mut self.workspace.stepper, state.hull.len());
            stepper.load(state);
            stepper.project(first, map, &(0..size).collect::<Vec<_>>());
            for (axis, side) in image.iter_mut().enumerate() {
                *side = side.narrowed(stepper.models.ball(first + axis).bounds());
            }
        }
        image
    }
}

/// Notes that runs are in `tube` for some periods from one on, and if they are shared at any later time too.
#[inline(always)]
fn visit(
    paving: &Paving,
    task: &mut Task,
    sketch: &mut impl Sketch,
    (period, length): (u64, u64),
    tube: &[Interval],
) {
    task.summary.visit(paving.problem, period, tube);
    match task.period >= paving.settled {
        true => sketch.add(paving.settled, paving.problem.end(), tube),
        false => sketch.add(period, period + length, tube),
    }
}
