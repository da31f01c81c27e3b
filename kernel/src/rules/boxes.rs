//! Invariants of maps in plain interval arithmetic, in which an exact operation adds no error.
//!
//! A map that is neutral or chaotic leaves no room for the errors of the other rules. There are two theorems.
//!
//! **Orbit.** Boxes are followed in the order of time. One that lies in an earlier safe box had less long to go, and is
//! dropped. Once none waits, the claim holds.
//!
//! **Induction.** If the starts are safe, and every safe state's successors are, the claim holds. The waiting boxes hold
//! the safe states of which that has not yet been shown.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use soundwood_envs::{Conditions, Moment};

use super::{Sketch, contains};
use crate::arithmetic::Interval;
use crate::problem::{Decision, Problem, Stage};
use crate::program::{Program, Side};
use crate::statement::Summary;
use crate::{Lemma, Method};

/// A box is compared with this many of the first ones for containment, and with all for equality.
const COMPARED: usize = 64;

/// A range for every variable.
type Ranges = Vec<Interval>;

/// A proof in progress.
pub struct Boxes<'a> {
    problem: &'a Problem<'a>,
    /// Serves every period.
    stage: Arc<Stage>,
    is_inductive: bool,
    /// Each with its period or, in an induction, how often it has been halved.
    waiting: VecDeque<(u64, Ranges)>,
    first: Vec<Ranges>,
    seen: FxHashSet<Vec<[u64; 2]>>,
    count: u64,
    summary: Summary,
}

impl<'a> Boxes<'a> {
    /// `None` unless the claim is about a map under a tree, and has `always` alone.
    pub fn orbit(problem: &'a Problem<'a>) -> Option<Self> {
        let monitor = problem.monitor;
        let start = |start: &Ranges| (0, [start, &problem.fresh[..]].concat());
        let applies = monitor.conditions.always.is_some() && monitor.is_steady_from(monitor.after);
        (applies && !problem.is_continuous() && problem.network().is_none()).then(|| Self {
            problem,
            stage: problem.stage_from(0),
            is_inductive: false,
            waiting: problem.starts.iter().map(start).collect(),
            first: Vec::new(),
            seen: FxHashSet::default(),
            count: 0,
            summary: Summary::new(problem),
        })
    }

    /// `None` also unless the safe set is bounded and holds the starts.
    pub fn induction(problem: &'a Problem<'a>) -> Option<Self> {
        let orbit = Self::orbit(problem)?;
        orbit
            .waiting
            .iter()
            .all(|start| orbit.truth(&start.1) == Interval::ONE)
            .then_some(())?;
        let range = |variable: usize| match variable.checked_sub(problem.carried) {
            Some(fresh) => problem.fresh[fresh],
            None if problem.is_frozen(variable) => problem.start_range(variable),
            None => Interval::ENTIRE,
        };
        let safe = orbit.safe_part(&(0..problem.variables.len()).map(range).collect::<Ranges>());
        safe.iter().all(|range| range.is_bounded()).then(|| Self {
            is_inductive: true,
            waiting: [(0, safe)].into(),
            ..orbit
        })
    }

    /// The next box, with its period or its halvings.
    pub fn next(&self) -> Option<(u64, &[Interval])> {
        self.waiting
            .front()
            .map(|(age, ranges)| (*age, &ranges[..]))
    }

    /// How many boxes there have been, and how many of them wait.
    pub fn counts(&self) -> (u64, usize) {
        (self.count + self.waiting.len() as u64, self.waiting.len())
    }

    /// Is done with the next box, or else changes nothing and returns `None`.
    pub fn step(&mut self, sketch: &mut dyn Sketch) -> Option<()> {
        let (age, ranges) = self.waiting.front()?.clone();
        match self.is_inductive {
            true => self.induct(&ranges, sketch)?,
            false => self.follow(age, ranges, sketch)?,
        }
        self.count += 1;
        self.waiting.pop_front().map(drop)
    }

    /// In an induction, cuts the next box in two across a variable.
    pub fn halve(&mut self, variable: usize) -> Option<()> {
        (self.is_inductive && variable < self.problem.variables.len()).then_some(())?;
        let (halvings, ranges) = self.waiting.pop_front()?;
        self.count += 1;
        for side in [Side::Low, Side::High] {
            let mut half = ranges.clone();
            half[variable] =
                half[variable].narrowed(side.of(Interval::point(half[variable].middle())));
            self.waiting
                .push_front((halvings + 1, self.safe_part(&half)));
        }
        Some(())
    }

    pub fn conclude(&self) -> Option<Lemma> {
        (self.waiting.is_empty()).then(|| {
            self.summary
                .clone()
                .into_lemma(self.problem, Method::Boxes, self.count)
        })
    }

    fn always(&self) -> &Program {
        (self.stage.conditions.always.as_ref()).expect("the rule is only made for `always`")
    }

    fn truth(&self, ranges: &[Interval]) -> Interval {
        self.always().value(ranges, &mut Vec::new())
    }

    fn safe_part(&self, ranges: &[Interval]) -> Ranges {
        self.always()
            .contracted(ranges, self.always().outputs[0], true)
    }

    /// Boxes that hold the next state of every run in this one; `None` if a step may be undefined.
    fn successors(&self, ranges: &[Interval]) -> Option<Vec<Ranges>> {
        let (problem, features) = (self.problem, &self.stage.features);
        let (mut open, mut successors) = (vec![(0, ranges.to_vec())], Vec::new());
        while let Some((node, mut ranges)) = open.pop() {
            let readings = features.image(&ranges);
            readings
                .iter()
                .all(|range| range.is_defined())
                .then_some(())?;
            match problem.policy.decide(node, &readings) {
                Decision::Act(action) => {
                    problem.hold_in_box(&self.stage, action, &mut ranges)?;
                    let next = self.stage.dynamics(problem, action).image(&ranges);
                    next.iter().all(|range| range.is_bounded()).then_some(())?;
                    // A disturbance starts afresh, whatever part of its range this box has.
                    successors.push([&next[..problem.carried], &problem.fresh].concat());
                }
                Decision::Open(test) => open.extend([Side::Low, Side::High].map(|side| {
                    let mut part = ranges.clone();
                    if let Some(range) = part.get_mut(features.outputs[test.quantity]) {
                        *range = range.narrowed(side.of(test.level(|feature| readings[feature])));
                    }
                    (test.child(side), part)
                })),
            }
        }
        Some(successors)
    }

    fn follow(&mut self, period: u64, ranges: Ranges, sketch: &mut dyn Sketch) -> Option<()> {
        let (problem, is_steady) = (self.problem, self.problem.monitor.is_steady_from(period));
        let bits = ranges
            .iter()
            .map(|range| [range.lo.to_bits(), range.hi.to_bits()])
            .collect();
        if is_steady
            && (self.first.iter().any(|first| contains(first, &ranges))
                || self.seen.contains(&bits))
        {
            return Some(());
        }
        let truths = Conditions {
            always: Some(self.truth(&ranges)),
            goal: None,
            at_end: None,
        };
        if problem
            .judge(Moment::Instant(period), truths)
            .ok()?
            .may_go_on
        {
            let successors = self.successors(&ranges)?;
            self.waiting
                .extend(successors.into_iter().map(|next| (period + 1, next)));
        }
        self.summary.visit(problem, period, &ranges);
        sketch.add(
            period,
            if is_steady { problem.end() } else { period },
            &ranges[..problem.carried],
        );
        if is_steady {
            self.seen.insert(bits);
            self.first
                .extend((self.first.len() < COMPARED).then_some(ranges));
        }
        Some(())
    }

    /// Shows that the safe states of a box have safe successors.
    fn induct(&mut self, ranges: &[Interval], sketch: &mut dyn Sketch) -> Option<()> {
        if self.truth(ranges) != Interval::ZERO {
            self.successors(ranges)?
                .iter()
                .all(|next| self.truth(next) == Interval::ONE)
                .then_some(())?;
            self.summary.visit(self.problem, u64::MAX, ranges);
            sketch.add(0, self.problem.end(), &ranges[..self.problem.carried]);
        }
        Some(())
    }
}
