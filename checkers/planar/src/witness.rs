//! One trajectory to the target, found backwards. Each leg is checked exactly, by the passage run in reverse.

use super::Stop;
use super::cycle::{Cycle, least_count};
use super::number::{Number, Span, closed};
use super::passage::Passage;
use super::search::{Cause, Search};

impl Search<'_> {
    pub fn witness(&mut self, mut edge: usize, hit: Span) -> Option<Vec<Stop>> {
        let (mut stops, mut at) = (Vec::new(), self.numbers.pick(hit));
        // A piece comes from earlier ones, so the earliest piece that holds a position leads back to the source.
        loop {
            let mut pieces = self.edges[edge]
                .pieces
                .iter()
                .map(|&piece| &self.pieces[piece]);
            let piece = pieces.find(|piece| self.numbers.contains(piece.span, at))?;
            // If the position is an end of the piece, where that came from is known without any arithmetic.
            let end = (0..2).find(|&side| self.numbers.are_twins(piece.span[side].at, at));
            let (span, cause) = (piece.span, piece.cause.clone());
            let position = self.numbers.near(at);
            let mut stop = Stop {
                edge,
                position,
                regions: Vec::new(),
                turns: None,
                first_turn: Vec::new(),
            };
            (edge, at) = match cause {
                Cause::Source => {
                    stops.push(stop);
                    stops.reverse();
                    return Some(stops);
                }
                Cause::Corner(other, position) => {
                    (edge, at) = (other, position);
                    continue;
                }
                Cause::Passage(id, start) => {
                    let Passage { region, from, .. } = self.passages[id];
                    stop.regions.push(region);
                    match end.and_then(|side| self.numbers.origin(span[side].at)) {
                        Some(origin) => (from, origin.parent),
                        None => {
                            let back = Passage::new(
                                self.plane,
                                &mut self.numbers,
                                [region, edge, from],
                                true,
                            )?;
                            let before = back.image(id, [closed(at); 2], &mut self.numbers)?;
                            let before = self.numbers.common(start, before)?;
                            (from, self.numbers.pick(before))
                        }
                    }
                }
                Cause::Cycle(cycle) => {
                    let (turns, before) = self.unwound(&cycle, at, end)?;
                    let mut position = self.numbers.near(before);
                    for step in &cycle.steps {
                        let passage = &self.passages[step.passage];
                        position = self.numbers.lines[step.line].near(position);
                        stop.regions.push(passage.region);
                        stop.first_turn.push(self.plane.place(passage.to, position));
                    }
                    stop.turns = Some(turns);
                    (edge, before)
                }
            };
            stops.push(stop);
            if self.numbers.doubt.is_some() {
                return None;
            }
        }
    }

    /// A count of turns, and a position in the cycle's start from which that many lead to `at`.
    fn unwound(&mut self, cycle: &Cycle, at: Number, end: Option<usize>) -> Option<(u64, Number)> {
        let Cycle { start, side, .. } = *cycle;
        if let Some((turns, end)) = cycle.turns.zip(end) {
            return Some((turns, start[end].at));
        }
        let (numbers, back) = (
            &mut self.numbers,
            cycle.maps.each_ref().map(|map| map.inverse()),
        );
        let turns = cycle.turns.unwrap_or_else(|| {
            least_count(|count| {
                let before = numbers.repeated(&back[side], count, at);
                !numbers.exceeds(side, closed(before), start[side])
            })
        });
        // A mix of two trajectories through the same passages is one too, so from `s` all of `[Gⁿ s, Fⁿ s]` is reached.
        let mut before = [1, 0].map(|end| closed(numbers.repeated(&back[end], turns, at)));
        if back[0] == back[1] {
            before[1] = before[0];
        }
        let before = numbers.common(start, before)?;
        Some((turns, numbers.pick(before)))
    }
}
