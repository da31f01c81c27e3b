//! Positions on edges: rational numbers that are worked out only when doubles cannot tell them apart.
//!
//! A position is given, or is a line applied to an earlier one. Each keeps an interval that holds it, which settles
//! nearly every comparison; the rest are made on the rationals. Past a cycle of very many turns even those are only
//! bracketed. If they then fail to settle a comparison, or cost more than the budget, [`Numbers::doubt`] is set and no
//! verdict may be given.

use std::cmp::Ordering;

use dashu_int::IBig;
use dashu_ratio::Relaxed;

use super::line::{Bracket, Line};
use soundwood_kernel::arithmetic::Interval;
use soundwood_verdict::{Meter, Reason};

/// A line is applied to about this many bytes of a rational in a unit of work.
const BYTES_PER_WORK: usize = 1024;
/// An interval that is narrower than this serves to draw and to print.
const NEAR_ENOUGH: f64 = 1e-9;

pub type Number = usize;
pub const ZERO: Number = 0;
pub const ONE: Number = 1;

/// An index into [`Numbers::lines`].
pub type LineId = usize;

pub struct KnownLine {
    pub exact: Line,
    slope: Interval,
    offset: Interval,
}

impl KnownLine {
    /// Its value in doubles, to draw.
    pub fn near(&self, x: f64) -> f64 {
        self.slope.middle() * x + self.offset.middle()
    }
}

/// How a position came about: by a line, which bounds a passage, from a position on that passage's first edge.
#[derive(Clone, Copy)]
pub struct Origin {
    pub parent: Number,
    pub line: LineId,
    pub passage: usize,
}

struct Node {
    range: Interval,
    exact: Option<Box<Bracket>>,
    origin: Option<Origin>,
    /// An earlier or the same node that is known to be equal.
    twin: Number,
}

pub struct Numbers {
    nodes: Vec<Node>,
    pub lines: Vec<KnownLine>,
    /// Why some answer so far may be wrong.
    pub doubt: Option<Reason>,
    /// Rationals grow with every leg of a trajectory, so one comparison can take any time and memory.
    pub meter: Meter,
    /// Of the rationals that have been worked out.
    exact_bytes: usize,
}

/// An end of a [`Span`].
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub at: Number,
    pub is_open: bool,
}

/// The positions between a lower and an upper end.
pub type Span = [End; 2];

pub fn closed(at: Number) -> End {
    End { at, is_open: false }
}

/// The order in which something lies beyond the lower (0) or the upper (1) end of a span.
pub fn outward(side: usize) -> Ordering {
    [Ordering::Less, Ordering::Greater][side]
}

/// Holds a number whose nearest double is given.
fn around(nearest: f64) -> Interval {
    Interval::new(nearest.next_down(), nearest.next_up())
}

fn enclosed(integer: &IBig) -> Interval {
    match i32::try_from(integer) {
        Ok(small) => Interval::point(small.into()),
        Err(_) => around(integer.to_f64().value()),
    }
}

impl Numbers {
    pub fn new(meter: Meter) -> Self {
        let mut numbers = Self {
            nodes: Vec::new(),
            lines: Vec::new(),
            doubt: None,
            meter,
            exact_bytes: 0,
        };
        for (value, range) in [
            (Relaxed::ZERO, Interval::ZERO),
            (Relaxed::ONE, Interval::ONE),
        ] {
            let at = numbers.exactly(value);
            numbers.nodes[at].range = range;
        }
        numbers
    }

    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Forgets the numbers made since there were `count`.
    pub fn forget(&mut self, count: usize) {
        for node in self.nodes.drain(count..) {
            self.exact_bytes -= node.exact.map_or(0, |exact| exact.bytes());
        }
    }

    pub fn bytes(&self) -> usize {
        self.nodes.len() * size_of::<Node>()
            + self.lines.len() * size_of::<KnownLine>()
            + self.exact_bytes
    }

    pub fn line(&mut self, exact: Line) -> LineId {
        let share = enclosed(exact.scale.as_ibig()).recip();
        let (slope, offset) = (
            enclosed(&exact.slope) * share,
            enclosed(&exact.offset) * share,
        );
        self.lines.push(KnownLine {
            exact,
            slope,
            offset,
        });
        self.lines.len() - 1
    }

    pub fn exactly(&mut self, value: Relaxed) -> Number {
        self.given(Bracket::exactly(value))
    }

    pub fn given(&mut self, exact: Bracket) -> Number {
        let range = around(exact.low.to_f64().value()).hull(around(exact.high().to_f64().value()));
        self.exact_bytes += exact.bytes();
        let twin = self.nodes.len();
        self.nodes.push(Node {
            range,
            exact: Some(Box::new(exact)),
            origin: None,
            twin,
        });
        twin
    }

    pub fn derived(&mut self, origin: Origin) -> Number {
        let KnownLine { slope, offset, .. } = self.lines[origin.line];
        let range = slope * self.nodes[origin.parent].range + offset;
        let twin = self.nodes.len();
        self.nodes.push(Node {
            range,
            exact: None,
            origin: Some(origin),
            twin,
        });
        twin
    }

    /// `x` after `count` turns of a rising map.
    pub fn repeated(&mut self, turn: &Line, count: u64, x: Number) -> Number {
        let image = self.exact(x).map(|x| turn.repeat(count, x));
        image.map_or(x, |image| self.given(image))
    }

    /// The origin of a position that depends on an earlier one.
    pub fn origin(&self, x: Number) -> Option<Origin> {
        self.nodes[x]
            .origin
            .filter(|origin| self.lines[origin.line].exact.trend().is_ne())
    }

    /// A double that is near, to draw or print, unless there is doubt.
    pub fn near(&mut self, x: Number) -> f64 {
        let range = self.nodes[x].range;
        if !(0.0..NEAR_ENOUGH).contains(&range.width()) {
            self.exact(x);
        }
        let exact = self.nodes[x].exact.as_ref();
        exact.map_or(range.middle(), |exact| exact.low.to_f64().value())
    }

    /// `None` once there is doubt.
    fn exact(&mut self, x: Number) -> Option<&Bracket> {
        self.doubt = self.doubt.or_else(|| self.work_out(x).err());
        self.nodes[x]
            .exact
            .as_deref()
            .filter(|_| self.doubt.is_none())
    }

    fn work_out(&mut self, x: Number) -> Result<(), Reason> {
        let (mut chain, mut at) = (Vec::new(), x);
        while let (None, Some(origin)) = (&self.nodes[at].exact, self.nodes[at].origin) {
            if chain.is_empty() {
                self.meter.afford(0).and(self.meter.hold(self.bytes()))?;
            }
            chain.push((at, origin));
            at = origin.parent;
        }
        for (at, origin) in chain.into_iter().rev() {
            let parent = self.nodes[origin.parent]
                .exact
                .as_ref()
                .expect("a chain begins at a given number");
            let exact = self.lines[origin.line].exact.apply(parent);
            let bytes = exact.bytes();
            self.exact_bytes += bytes;
            self.nodes[at].exact = Some(Box::new(exact));
            self.meter.hold(self.bytes())?;
            self.meter.spend((bytes / BYTES_PER_WORK) as u64)?;
        }
        Ok(())
    }

    /// Whether two numbers are equal by the way in which they were made.
    pub fn are_twins(&self, a: Number, b: Number) -> bool {
        let (a, b) = (&self.nodes[a], &self.nodes[b]);
        a.twin == b.twin
            || a.origin.zip(b.origin).is_some_and(|(a, b)| {
                self.nodes[a.parent].twin == self.nodes[b.parent].twin
                    && self.lines[a.line].exact == self.lines[b.line].exact
            })
    }

    pub fn compare(&mut self, a: Number, b: Number) -> Ordering {
        let (left, right) = (self.nodes[a].range, self.nodes[b].range);
        if left.hi < right.lo {
            return Ordering::Less;
        }
        if left.lo > right.hi {
            return Ordering::Greater;
        }
        let order = if self.are_twins(a, b) {
            Ordering::Equal
        } else {
            self.exact(a);
            self.exact(b);
            let brackets = self.nodes[a]
                .exact
                .as_ref()
                .zip(self.nodes[b].exact.as_ref());
            let order = brackets.and_then(|(a, b)| a.compare(b));
            self.doubt = self.doubt.or(order.is_none().then_some(Reason::TooClose));
            order.unwrap_or(Ordering::Equal)
        };
        if order.is_eq() {
            self.nodes[a.max(b)].twin = self.nodes[a.min(b)].twin;
        }
        order
    }

    /// Whether the end `a` lets in a position that the end `b`, on the same side, does not.
    pub fn exceeds(&mut self, side: usize, a: End, b: End) -> bool {
        match self.compare(a.at, b.at) {
            Ordering::Equal => b.is_open && !a.is_open,
            order => order == outward(side),
        }
    }

    pub fn is_empty(&mut self, [low, high]: Span) -> bool {
        match self.compare(low.at, high.at) {
            Ordering::Equal => low.is_open || high.is_open,
            order => order.is_gt(),
        }
    }

    pub fn common(&mut self, a: Span, b: Span) -> Option<Span> {
        let both = [0, 1].map(|side| {
            if self.exceeds(side, a[side], b[side]) {
                b[side]
            } else {
                a[side]
            }
        });
        (!self.is_empty(both)).then_some(both)
    }

    pub fn contains(&mut self, span: Span, x: Number) -> bool {
        !(self.exceeds(0, closed(x), span[0]) || self.exceeds(1, closed(x), span[1]))
    }

    /// Whether some position lies above the upper end `high` and below the lower end `low`.
    pub fn is_gap(&mut self, high: End, low: End) -> bool {
        !self.is_empty([high, low].map(|end| End {
            is_open: !end.is_open,
            ..end
        }))
    }

    /// A position in a span that is not empty: a double, if there is room for one.
    pub fn pick(&mut self, [low, high]: Span) -> Number {
        let (above, below) = (self.nodes[low.at].range.hi, self.nodes[high.at].range.lo);
        let middle = above.midpoint(below);
        match Relaxed::try_from(middle) {
            Ok(exact) if above < middle && middle < below => self.exactly(exact),
            _ if !low.is_open => low.at,
            _ if !high.is_open => high.at,
            _ => {
                let above = self.exact(low.at).map(|low| low.high().clone());
                let ends = above.zip(self.exact(high.at));
                let middle = ends.map(|(above, high)| (above + &high.low) / Relaxed::from(2));
                middle.map_or(low.at, |middle| self.exactly(middle))
            }
        }
    }
}
