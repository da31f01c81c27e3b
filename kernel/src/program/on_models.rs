//! Running a program on Taylor models. Slot s is row s, and also keeps an interval, which alone tells whether
//! the value is defined.

use super::relax::{beside_line, chord, is_steep};
use super::{Instruction, MAX_TURNS, Program, Slot};
use crate::arithmetic::{Ball, Convolution, Generators, Interval, Models};

/// A side of a guard or a threshold. Runs exactly on it are on the side that the guard's own test puts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Low,
    High,
}

impl Side {
    /// The numbers on this side of `level`, with `level` itself.
    pub fn of(self, level: Interval) -> Interval {
        match self {
            Self::Low => Interval::new(f64::NEG_INFINITY, level.hi),
            Self::High => Interval::new(level.lo, f64::INFINITY),
        }
    }
}

/// Settles the guards that a program's own enclosures leave open.
pub trait Splitter {
    /// The side of `level` on which the runs that go on have the quantity in `row`; the splitter looks after the others.
    /// With `None`, both branches are enclosed. `guard` tells the program's guards apart.
    fn side(&mut self, guard: usize, models: &Models, row: usize, level: Interval) -> Option<Side>;
}

/// Leaves every guard undecided.
pub struct BothBranches;

impl Splitter for BothBranches {
    fn side(&mut self, _: usize, _: &Models, _: usize, _: Interval) -> Option<Side> {
        None
    }
}

struct Run<'a> {
    program: &'a Program,
    models: &'a mut Models,
    ranges: &'a mut Vec<Interval>,
    splitter: &'a mut dyn Splitter,
}

impl Program {
    /// Computes every slot's row and range from the variables', which must be in place.
    /// If the program is a `condition`, the splitter is asked until its truth value is settled.
    pub fn run(
        &self,
        models: &mut Models,
        ranges: &mut Vec<Interval>,
        splitter: &mut dyn Splitter,
        condition: bool,
    ) {
        self.run_from(None, models, ranges, splitter, condition);
    }

    /// The same. A network is enclosed more sharply given the `errors` that the variables' symbols stand for.
    #[inline]
    pub(crate) fn run_from(
        &self,
        errors: Option<&Generators>,
        models: &mut Models,
        ranges: &mut Vec<Interval>,
        splitter: &mut dyn Splitter,
        condition: bool,
    ) {
        models.reserve(self.slots());
        models.effort += 30 * self.slots() as u64;
        ranges.resize(self.slots(), Interval::UNDEFINED);
        let mut run = Run {
            program: self,
            models,
            ranges,
            splitter,
        };
        for slot in self.variables..self.head.as_ref().map_or(self.slots(), |head| head.first) {
            run.consult(slot);
            run.compute(slot);
        }
        if condition {
            run.settle(self.outputs[0], 0);
        }
        if let Some(head) = &self.head {
            head.run(models, ranges, errors);
        }
    }
}

impl Run<'_> {
    /// Lets the splitter settle the guard, if any, of the instruction in `slot`.
    #[inline(always)]
    fn consult(&mut self, slot: Slot) {
        match self.program.instructions[slot] {
            Instruction::Select(truth, ..) if self.ranges[truth] == Interval::EITHER => {
                self.settle(truth, 0);
                self.reconsider(slot);
            }
            Instruction::Max { gap, .. }
                if self.ranges[gap].lo < 0.0 && self.ranges[gap].hi > 0.0 =>
            {
                self.ask(slot, 0, gap, Interval::ZERO);
            }
            _ => {}
        }
    }

    /// Computes again what was undefined before `end`: a settled guard may have narrowed its operands.
    #[inline(never)]
    fn reconsider(&mut self, end: Slot) {
        for slot in self.program.variables..end {
            if !self.ranges[slot].is_defined() {
                self.compute(slot);
            }
        }
    }

    #[inline(always)]
    fn compute(&mut self, slot: Slot) {
        let instruction = &self.program.instructions[slot];
        let range = instruction.value(self.ranges);
        self.ranges[slot] = range;
        let is_settled = range.lo > 0.0
            || range.hi < 0.0
            || matches!(
                instruction,
                Instruction::Below { .. } | Instruction::And(..) | Instruction::Or(..)
            );
        if is_settled && !self.program.is_number[slot] {
            return;
        }
        match *instruction {
            Instruction::Linear(ref sum) => self.models.linear(slot, sum.offset, 0, &sum.terms),
            Instruction::Product(a, b) => self.models.convolve(slot, Convolution::product(a, b)),
            Instruction::Smooth {
                function, argument, ..
            } if is_steep(function, self.ranges[argument]) => {
                let slope = chord(function, self.ranges[argument]);
                let rest = beside_line(function, slope, self.ranges[argument]);
                self.models
                    .linear(slot, rest.into(), 0, &[(Ball::exact(slope), argument)]);
            }
            Instruction::Smooth {
                function, argument, ..
            } => {
                self.models
                    .compose(slot, function, argument, self.ranges[argument]);
            }
            Instruction::Wrap(angle) => self.wrap(slot, angle),
            Instruction::Floor { quotient, .. } => return self.floor(slot, quotient),
            _ => match (instruction.branch(self.ranges), instruction) {
                (Some(taken), _) => self.models.copy(slot, taken),
                (None, &Instruction::Max { b, gap, .. }) => self.relax(slot, b, gap),
                (None, &Instruction::Select(_, a, b)) => self.either(slot, a, b),
                (None, _) => return self.models.set_constant(slot, range.into()),
            },
        }
        let range = self.ranges[slot];
        // A model whose remainder is far wider than the plain interval is worth less than that interval.
        match self.models.remainder(slot)
            <= 4.0 * range.width() + 1e-12 * range.magnitude() + 1e-100
        {
            true => self.ranges[slot] = range.narrowed(self.models.ball(slot).bounds()),
            false => self.models.set_constant(slot, range.into()),
        }
    }

    /// Asks the splitter about the `turn`-th guard of the instruction in `slot`, and narrows the range to the answer.
    fn ask(&mut self, slot: Slot, turn: usize, row: usize, level: Interval) -> Option<Side> {
        let side = self
            .splitter
            .side(slot * MAX_TURNS + turn, self.models, row, level)?;
        self.ranges[row] = self.ranges[row].narrowed(side.of(level));
        Some(side)
    }

    /// Asks about the comparisons under an open truth value, until it is settled or none is left.
    fn settle(&mut self, slot: Slot, depth: usize) {
        /// Deeper comparisons stay open, which keeps the stack small.
        const MAX_DEPTH: usize = 200;
        if self.ranges[slot] != Interval::EITHER || depth > MAX_DEPTH {
            return;
        }
        let instruction = &self.program.instructions[slot];
        match *instruction {
            Instruction::Below { gap, .. } => {
                let Some(side) = self.ask(slot, 0, gap, Interval::ZERO) else {
                    return;
                };
                self.ranges[slot] = Interval::point(f64::from(side == Side::Low));
                self.narrow_operand(gap, side);
            }
            Instruction::And(a, b) | Instruction::Or(a, b) => {
                for operand in [a, b] {
                    if instruction.value(self.ranges) == Interval::EITHER {
                        self.settle(operand, depth + 1);
                    }
                }
                self.ranges[slot] = instruction.value(self.ranges);
            }
            _ => {}
        }
    }

    /// Where `gap` is a multiple of one slot plus a constant, passes its side on to that slot. So `if(x >= 0, sqrt(x), 0)`
    /// is seen to be defined.
    ///
    /// The gap may be an operation that the simulator rounds. That keeps no more than its sign, and a product with a
    /// small factor may underflow to 0.
    fn narrow_operand(&mut self, gap: Slot, side: Side) {
        if let Instruction::Linear(sum) = &self.program.instructions[gap]
            && let [(_, slot)] = sum.terms[..]
        {
            let factor = sum.factors[0];
            let may_underflow = factor.lo < 1.0 && factor.hi > -1.0;
            let zero = Interval::around_zero(f64::from(may_underflow) * f64::MIN_POSITIVE);
            let implied = (side.of(zero) - sum.constant) * factor.recip();
            self.ranges[slot] = self.ranges[slot].narrowed(implied);
        }
    }

    /// Encloses `b + max(gap, 0)` between the chord over the gap's range and a parallel through 0.
    fn relax(&mut self, slot: Slot, b: Slot, gap: Slot) {
        let Interval { lo, hi } = self.ranges[gap];
        let slope = Interval::point((hi / (hi - lo)).clamp(0.0, 1.0));
        let excess = |gap: f64| Interval::point(gap.max(0.0)) - slope * Interval::point(gap);
        // max(gap, 0) - slope · gap is convex and not negative.
        let excess = Interval::ZERO.hull(excess(lo)).hull(excess(hi));
        self.models.linear(
            slot,
            excess.into(),
            0,
            &[(Ball::ONE, b), (slope.into(), gap)],
        );
    }

    /// Encloses both branches: their mean, and half of their difference.
    fn either(&mut self, slot: Slot, a: Slot, b: Slot) {
        let half = Ball::exact(0.5);
        self.models.linear(
            slot,
            Ball::default(),
            0,
            &[(half, a), (Ball::exact(-0.5), b)],
        );
        let difference = Ball::new(0.0, self.models.ball(slot).bounds().magnitude());
        self.models
            .linear(slot, difference, 0, &[(half, a), (half, b)]);
    }

    /// Asks about each whole number that the quotient may reach, from the lowest.
    ///
    /// A guard is numbered by its level modulo [`MAX_TURNS`]. Levels lie within half of that of each run's own floor, so
    /// a number means one level, however sharply the run is enclosed.
    fn floor(&mut self, slot: Slot, quotient: Slot) {
        let mut whole = self.ranges[slot];
        let may_ask = whole.width() <= (MAX_TURNS / 2) as f64 && whole.magnitude() < 1e15;
        while may_ask && whole.lo < whole.hi {
            let level = whole.lo + 1.0;
            let turn = level.rem_euclid(MAX_TURNS as f64) as usize;
            match self.ask(slot, turn, quotient, Interval::point(level)) {
                Some(Side::Low) => whole.hi = whole.lo,
                Some(Side::High) => whole.lo = level,
                None => break,
            }
        }
        self.ranges[slot] = whole;
        self.models.set_constant(slot, whole.into());
    }

    /// Turns the angle while it is beyond π, or else while it is beyond -π. A turn never overshoots the other end.
    fn wrap(&mut self, slot: Slot, angle: Slot) {
        let anywhere = self.ranges[slot];
        self.ranges[slot] = self.ranges[angle];
        self.models.copy(slot, angle);
        let (mut level, mut outer, mut turned) = (Interval::PI, Side::High, false);
        for guard in (0..MAX_TURNS).filter(|_| anywhere.is_defined()) {
            let side = match self.ranges[slot] {
                range if range.hi < level.lo => Some(Side::Low),
                range if range.lo > level.hi => Some(Side::High),
                _ => self.ask(slot, guard, slot, level),
            };
            match side.map(|side| side == outer) {
                Some(true) => {
                    let turn = -(level + level);
                    self.models
                        .linear(slot, turn.into(), 0, &[(Ball::ONE, slot)]);
                    (self.ranges[slot], turned) = (self.ranges[slot] + turn, true);
                }
                Some(false) if turned || outer == Side::Low => return,
                Some(false) => (level, outer) = (-level, Side::Low),
                None => break,
            }
        }
        self.ranges[slot] = anywhere;
        self.models.set_constant(slot, anywhere.into());
    }
}
