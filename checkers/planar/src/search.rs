//! Breadth-first search over spans of edges.
//!
//! Everything in `reached` is reachable, since images are exact. And when nothing is pending, every reached span has
//! been sent across both its regions, and every reached corner onto all its edges, so nothing else is reachable; but
//! for the turns that `cycle` skips, which it has shown to lead nowhere else.

use std::collections::VecDeque;
use std::ops::Range;

use super::cycle::{Cycle, Lineage};
use super::number::{Number, Numbers, ONE, Span, ZERO, closed};
use super::passage::Passage;
use super::plane::{Plane, Stretch};
use soundwood_verdict::{Meter, Reason};

/// Why a span is reachable.
#[derive(Clone)]
pub enum Cause {
    Source,
    /// It is the same point as this position on this edge.
    Corner(usize, Number),
    /// It is this passage's image of this span.
    Passage(usize, Span),
    Cycle(Box<Cycle>),
}

pub struct Piece {
    pub span: Span,
    pub cause: Cause,
}

/// A largest reached span.
#[derive(Clone, Copy)]
pub struct Component {
    pub span: Span,
    /// For each of the edge's regions, whether the span has yet to be sent across it.
    pending: [bool; 2],
}

#[derive(Default)]
pub struct EdgeState {
    /// In order, with gaps between them.
    pub reached: Vec<Component>,
    /// The pieces that added to those, the earliest first.
    pub pieces: Vec<usize>,
    pub target: Option<Span>,
    /// For each of its regions, once they are needed.
    passages: [Option<Range<usize>>; 2],
    is_queued: bool,
}

pub struct Search<'a> {
    pub plane: &'a Plane,
    pub numbers: Numbers,
    pub passages: Vec<Passage>,
    pub edges: Vec<EdgeState>,
    pub pieces: Vec<Piece>,
    pub lineage: Lineage,
    /// Spans that hold the skipped turns of spirals.
    pub skipped: Vec<(usize, Span)>,
    /// An edge, and a part of the target on it that is reached.
    pub hit: Option<(usize, Span)>,
    queue: VecDeque<usize>,
    is_corner_reached: Vec<bool>,
}

/// The work of sending a span across a region.
const CROSSING_WORK: u64 = 3;

impl<'a> Search<'a> {
    pub fn new(plane: &'a Plane, from: &Stretch, to: &Stretch, meter: Meter) -> Self {
        let mut search = Self {
            plane,
            numbers: Numbers::new(meter),
            passages: Vec::new(),
            edges: plane.edges.iter().map(|_| EdgeState::default()).collect(),
            pieces: Vec::new(),
            lineage: Lineage::default(),
            skipped: Vec::new(),
            hit: None,
            queue: VecDeque::new(),
            is_corner_reached: vec![false; plane.points.len()],
        };
        for (stretch, is_target) in [(to, true), (from, false)] {
            for (edge, range) in &stretch.parts {
                let span = range
                    .clone()
                    .map(|end| closed(search.numbers.exactly(end.relax())));
                // Comparing the ends of a point makes them twins.
                search.numbers.is_empty(span);
                match is_target {
                    true => search.edges[*edge].target = Some(span),
                    false => _ = search.add(*edge, span, None, Cause::Source),
                }
            }
        }
        search
    }

    /// Goes on until the target is hit, or nothing is left.
    pub fn run(&mut self) -> Result<(), Reason> {
        while self.hit.is_none()
            && self.numbers.doubt.is_none()
            && let Some(edge) = self.queue.pop_front()
        {
            self.edges[edge].is_queued = false;
            for side in 0..self.plane.edges[edge].regions.len() {
                let components = self.edges[edge].reached.iter_mut();
                let pending = components.filter_map(|part| {
                    std::mem::take(&mut part.pending[side]).then_some(part.span)
                });
                for span in pending.collect::<Vec<_>>() {
                    self.numbers.meter.spend(CROSSING_WORK)?;
                    if !self.accelerate(edge, side, span) {
                        self.cross(edge, side, span);
                    }
                }
            }
            let lists =
                self.pieces.len() * size_of::<Piece>() + self.passages.len() * size_of::<Passage>();
            self.numbers.meter.hold(self.numbers.bytes() + lists)?;
        }
        Ok(())
    }

    /// The passages from an edge across its first or second region.
    pub fn passages_from(&mut self, edge: usize, side: usize) -> Range<usize> {
        let known = self.edges[edge].passages[side].get_or_insert_with(|| {
            let (region, first) = (self.plane.edges[edge].regions[side], self.passages.len());
            let passage = |&to: &usize| {
                Passage::new(self.plane, &mut self.numbers, [region, edge, to], false)
            };
            self.passages
                .extend(self.plane.regions[region].edges.iter().filter_map(passage));
            first..self.passages.len()
        });
        known.clone()
    }

    fn cross(&mut self, edge: usize, side: usize, span: Span) {
        for id in self.passages_from(edge, side) {
            let (passage, count) = (&self.passages[id], self.numbers.count());
            let (to, region) = (passage.to, passage.region);
            match passage.image(id, span, &mut self.numbers) {
                Some(image) if self.add(to, image, Some(region), Cause::Passage(id, span)) => {
                    image
                        .iter()
                        .for_each(|end| self.lineage.record(end.at, to, &self.numbers));
                }
                _ => self.numbers.forget(count),
            }
        }
    }

    /// Adds a span, and says whether any of it is new. One that came across the region `through` is not sent back:
    /// the cone is convex, so wherever it could go there, the span that it came from went.
    pub fn add(&mut self, edge: usize, span: Span, through: Option<usize>, cause: Cause) -> bool {
        let (state, numbers) = (&mut self.edges[edge], &mut self.numbers);
        let first = state
            .reached
            .partition_point(|part| numbers.is_gap(part.span[1], span[0]));
        let count = state.reached[first..]
            .iter()
            .take_while(|part| !numbers.is_gap(span[1], part.span[0]))
            .count();
        let regions = &self.plane.edges[edge].regions;
        let mut whole = Component {
            span,
            pending: [0, 1].map(|side| {
                regions
                    .get(side)
                    .is_some_and(|&region| Some(region) != through)
            }),
        };
        let mut is_new = count != 1;
        for part in &state.reached[first..first + count] {
            for side in 0..2 {
                match numbers.exceeds(side, whole.span[side], part.span[side]) {
                    true => is_new = true,
                    false => whole.span[side] = part.span[side],
                }
                whole.pending[side] |= part.pending[side];
            }
        }
        if !is_new {
            return false;
        }
        state.reached.splice(first..first + count, [whole]);
        state.pieces.push(self.pieces.len());
        self.pieces.push(Piece { span, cause });
        if !std::mem::replace(&mut state.is_queued, true) {
            self.queue.push_back(edge);
        }
        if let Some(target) = state.target.filter(|_| self.hit.is_none()) {
            self.hit = numbers.common(span, target).map(|part| (edge, part));
        }
        for (position, corner) in [ZERO, ONE].into_iter().zip(self.plane.edges[edge].ends) {
            if !self.is_corner_reached[corner] && self.numbers.contains(span, position) {
                self.is_corner_reached[corner] = true;
                for &other in &self.plane.points[corner].edges {
                    let there = if self.plane.edges[other].ends[0] == corner {
                        ZERO
                    } else {
                        ONE
                    };
                    self.add(
                        other,
                        [closed(there); 2],
                        None,
                        Cause::Corner(edge, position),
                    );
                }
            }
        }
        true
    }
}
