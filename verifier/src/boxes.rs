//! Invariants of maps in plain interval arithmetic, in which an exact operation adds no error.
//!
//! A map that is neutral or chaotic leaves no room for the errors of the other methods. This one first follows the boxes
//! of starts until they repeat, and then tries the safe set itself as an invariant.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::arithmetic::{Enclosure, Interval, Smooth};
use crate::picture::Canvas;
use crate::problem::{Part, Stage};
use crate::program::{Instruction, Program, Side};
use crate::schedule::{Context, Finding, Strategy};
use crate::{Meter, Method, Reason};

/// Each of the two tries ends after this many boxes.
const MAX_BOXES: u64 = 100_000;

/// A box is compared with this many of the first ones for containment, and with all for equality.
const COMPARED: usize = 64;

/// A part of the safe set is halved at most this often.
const MAX_HALVINGS: u64 = 40;

/// A range for every variable.
type Ranges = Vec<Interval>;

pub struct Boxes<'a> {
    context: &'a Context<'a>,
    /// Serves every period.
    stage: Arc<Stage>,
    /// Whether the safe set is being tried.
    inductive: bool,
    /// Each with its period or, for the safe set, how often it has been halved.
    waiting: VecDeque<(u64, Ranges)>,
    first: Vec<Ranges>,
    seen: FxHashSet<Vec<[u64; 2]>>,
    count: u64,
    bounds: Ranges,
    canvas: Canvas,
}

impl<'a> Boxes<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        (!problem.is_continuous() && problem.conditions.iter().count() == 1)
            .then_some(problem.conditions.always?)?;
        Some(Self {
            context,
            stage: problem.stage_from(0),
            inductive: false,
            waiting: problem
                .starts
                .iter()
                .map(|start| (0, [start, &problem.fresh[..]].concat()))
                .collect(),
            first: Vec::new(),
            seen: FxHashSet::default(),
            count: 0,
            bounds: vec![Interval::EMPTY; problem.carried],
            canvas: context.canvas.blank(),
        })
    }

    fn always(&self) -> &Program {
        self.stage
            .conditions
            .always
            .as_ref()
            .expect("the method is only made for `always`")
    }

    fn truth(&self, ranges: &[Interval]) -> Option<bool> {
        self.always().truth(ranges, &mut Vec::new())
    }

    /// Boxes that hold the next state of every run in this one; `None` if a step may be undefined.
    fn successors(&self, ranges: &Ranges) -> Option<Vec<Ranges>> {
        let problem = self.context.problem;
        let next = |part: Part| {
            let next = self
                .stage
                .dynamics(problem, part.action)
                .image(&part.ranges);
            next.iter().all(|range| range.is_bounded()).then_some(next)
        };
        let parts = self.stage.parts(ranges, |node, readings| {
            problem.rules.decide(node, readings)
        });
        parts?.into_iter().map(next).collect()
    }

    fn visit(&mut self, from: u64, to: u64, ranges: &[Interval]) {
        if to >= self.context.problem.property.after {
            self.bounds
                .iter_mut()
                .zip(ranges)
                .for_each(|(bounds, range)| *bounds = bounds.hull(*range));
        }
        self.canvas.add(from, to, &ranges[..self.bounds.len()]);
    }

    /// Boxes come in the order of time, so one that was met before had at least as long to go.
    fn follow(&mut self, period: u64, ranges: Ranges) -> Option<()> {
        let problem = self.context.problem;
        let binds = period >= problem.property.after;
        if binds {
            let holds = |first: &Ranges| {
                first
                    .iter()
                    .zip(&ranges)
                    .all(|(first, range)| first.contains(*range))
            };
            if self.first.iter().any(holds)
                || !self.seen.insert(
                    ranges
                        .iter()
                        .map(|range| [range.lo.to_bits(), range.hi.to_bits()])
                        .collect(),
                )
            {
                return Some(());
            }
            self.truth(&ranges)?.then_some(())?;
            self.first
                .extend((self.first.len() < COMPARED).then(|| ranges.clone()));
        }
        self.visit(period, if binds { problem.end() } else { period }, &ranges);
        if period < problem.end() {
            let successors = self.successors(&ranges)?;
            self.waiting
                .extend(successors.into_iter().map(|next| (period + 1, next)));
        }
        Some(())
    }

    /// Starts on the safe set, if it is bounded and holds the starts.
    fn begin_induction(&mut self) -> Option<()> {
        let problem = self.context.problem;
        let starts = || {
            problem
                .starts
                .iter()
                .map(|start| [start, &problem.fresh[..]].concat())
        };
        starts()
            .all(|start| self.truth(&start) == Some(true))
            .then_some(())?;
        let range =
            |variable: usize| match variable >= problem.carried || problem.is_frozen(variable) {
                true => starts().fold(Interval::EMPTY, |range, start| range.hull(start[variable])),
                false => Interval::ENTIRE,
            };
        let safe = contracted(
            self.always(),
            (0..problem.variables.len()).map(range).collect(),
        );
        safe.iter().all(|range| range.is_bounded()).then_some(())?;
        (self.inductive, self.count, self.canvas) = (true, 0, self.canvas.blank());
        self.bounds.fill(Interval::EMPTY);
        self.waiting = [(0, safe)].into();
        Some(())
    }

    /// Shows that the safe states of a box have safe successors.
    fn induct(&mut self, halvings: u64, ranges: Ranges) -> Option<()> {
        let ranges = contracted(self.always(), ranges);
        if self.truth(&ranges) == Some(false) {
            return Some(());
        }
        if self
            .successors(&ranges)
            .is_some_and(|next| next.iter().all(|next| self.truth(next) == Some(true)))
        {
            self.visit(0, self.context.problem.end(), &ranges);
            return Some(());
        }
        (halvings < MAX_HALVINGS).then_some(())?;
        let width =
            |variable: usize| ranges[variable].width() / self.context.survey.scales[variable];
        let widest = (0..ranges.len()).max_by(|&a, &b| width(a).total_cmp(&width(b)))?;
        for side in [Side::Low, Side::High] {
            let mut half = ranges.clone();
            half[widest] = half[widest].narrowed(side.of(Interval::point(half[widest].middle())));
            self.waiting.push_front((halvings + 1, half));
        }
        Some(())
    }
}

impl Strategy for Boxes<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let until = meter.work() + work.min(2_000);
        while meter.work() < until {
            let Some((age, ranges)) = self.waiting.pop_front() else {
                let (pieces, bounds, canvas) =
                    (self.count, self.bounds.clone(), self.canvas.clone());
                return Ok(Finding::Proved {
                    method: Method::Boxes,
                    pieces,
                    steps: 0,
                    bounds,
                    canvas,
                });
            };
            self.count += 1;
            let before = self.waiting.len();
            let step = if self.inductive {
                self.induct(age, ranges)
            } else {
                self.follow(age, ranges)
            };
            meter.spend(2 + (self.waiting.len() - before) as u64)?;
            let has_failed = step.is_none() || self.count + self.waiting.len() as u64 > MAX_BOXES;
            if has_failed && (self.inductive || self.begin_induction().is_none()) {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            }
        }
        Ok(Finding::Pending)
    }
}

/// A part of the box that holds all its points where `condition` is true: each operation, from the last back,
/// narrows its operands to the values that give an allowed result.
fn contracted(condition: &Program, ranges: Ranges) -> Ranges {
    let mut values = Vec::new();
    condition.evaluate(&ranges, &mut values);
    let narrow =
        |values: &mut Ranges, slot: usize, to: Interval| values[slot] = values[slot].narrowed(to);
    narrow(&mut values, condition.outputs[0], Interval::ONE);
    for (slot, instruction) in condition.instructions.iter().enumerate().rev() {
        let value = values[slot];
        match *instruction {
            Instruction::And(a, b) if value == Interval::ONE => [a, b]
                .into_iter()
                .for_each(|x| narrow(&mut values, x, value)),
            Instruction::Below { gap, .. } if value == Interval::ONE => {
                narrow(&mut values, gap, Side::Low.of(Interval::ZERO))
            }
            Instruction::Max { a, b, .. } => [a, b]
                .into_iter()
                .for_each(|x| narrow(&mut values, x, Side::Low.of(value))),
            Instruction::Product(a, b) if a == b => narrow(
                &mut values,
                a,
                Interval::around_zero(value.apply(Smooth::Sqrt).hi),
            ),
            Instruction::Linear(ref sum) => {
                for (factor, operand) in sum.terms() {
                    let others = sum.terms().filter(|term| term.1 != operand);
                    let rest = others.fold(value - sum.constant, |rest, (&factor, x)| {
                        rest - factor * values[x]
                    });
                    narrow(&mut values, operand, rest * factor.recip());
                }
            }
            _ => {}
        }
    }
    values.truncate(ranges.len());
    values
}
