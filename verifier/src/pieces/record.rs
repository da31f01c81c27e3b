//! The moves that closed every piece, and making them again.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use soundwood_kernel::arithmetic::Vector;
use soundwood_kernel::rules::pieces::{Piece, Pieces};
use soundwood_kernel::{Failure, Lemma, Problem};

use super::compare::Chatter;
use super::follow::{Course, Follower, Move};
use super::plan::Plan;
use super::settle::Terminal;
use crate::certificate::are_scales;
use crate::picture::Canvas;
use crate::strategy::{Pool, Stop};
use crate::{Meter, small_gain};

/// Pieces are replayed this many at a time, each with those that come from it for about this many nanoseconds.
const BATCH: usize = 64;
const TASK_EFFORT: u64 = 1_000_000;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub plan: Plan,
    pub terminals: Vec<small_gain::Record>,
    /// For each piece: its name, the length of its moves, and then those, all encoded as a certificate is.
    pub scripts: Vec<u8>,
}

/// The moves of one piece.
#[derive(Clone, Debug, Default)]
pub struct Script {
    moves: Vec<u8>,
    /// How much of them has cut the piece or made another. A failed try after that can be left out.
    needed: usize,
}

impl Script {
    pub fn push(&mut self, step: &Move) {
        self.moves = postcard::to_extend(step, std::mem::take(&mut self.moves))
            .expect("plain data can be encoded");
    }

    pub fn len(&self) -> usize {
        self.moves.len()
    }

    pub fn keep_all(&mut self) {
        self.needed = self.moves.len();
    }

    /// Forgets the moves after `length` that nothing needs.
    pub fn shorten(&mut self, length: usize) {
        self.moves.truncate(length.max(self.needed));
    }

    pub fn file(&self, name: u64, scripts: &mut Vec<u8>) {
        *scripts = postcard::to_extend(&(name.to_le_bytes(), &self.moves), std::mem::take(scripts))
            .expect("plain data can be encoded");
    }
}

type Open = (Box<Piece>, Course);

impl Record {
    pub fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        are_scales(problem, &self.plan.scales)?;
        let (mut scripts, mut rest) = (FxHashMap::default(), &self.scripts[..]);
        while !rest.is_empty() {
            let (name, moves): ([u8; 8], &[u8]);
            ((name, moves), rest) =
                postcard::take_from_bytes(rest).map_err(|_| Failure::Misapplied)?;
            scripts.insert(u64::from_le_bytes(name), moves);
        }
        let (proof, pieces) = self.plan.open(problem).ok_or(Failure::Misapplied)?;
        let chatter = Chatter::new(problem, &self.plan);
        let mut terminals = Vec::new();
        for record in &self.terminals {
            terminals.push(Terminal::new(problem, record.clone(), meter)?);
            meter.hold(terminals.len() * problem.cases() * (800 + 100 * problem.carried.pow(2)))?;
        }
        let course = |piece: &Piece| {
            Course::new(
                piece.start(),
                self.plan.grade(piece.region().dimension(), 0),
            )
        };
        let mut waiting: Vec<Open> = pieces
            .into_iter()
            .map(|piece| (course(&piece), piece))
            .map(|(course, piece)| (piece, course))
            .collect();
        let (followers, mut unused) = (Pool::default(), scripts.len());
        while !waiting.is_empty() {
            let batch = waiting.split_off(waiting.len().saturating_sub(BATCH));
            let task = |follower: &mut Follower<'a>, piece: Open| -> Result<_, Stop> {
                let (mut stack, mut own, mut count) = (vec![piece], canvas.blank(), 0);
                while follower.effort < TASK_EFFORT
                    && let Some(piece) = stack.pop()
                {
                    let moves = scripts.get(&piece.1.name).ok_or(Failure::Coarse)?;
                    self.play(
                        follower,
                        (problem, &proof, &terminals),
                        (piece, moves),
                        &mut stack,
                        &mut own,
                        meter,
                    )?;
                    (count, follower.effort) = (count + 1, follower.effort + 100);
                }
                Ok((stack, own, count, std::mem::take(&mut follower.effort)))
            };
            for result in followers.map(
                batch,
                meter,
                || Follower::new(problem, &self.plan, chatter.as_ref(), meter),
                task,
            ) {
                let (left, own, count, effort) = result?;
                waiting.extend(left);
                canvas.absorb(own);
                unused = unused.checked_sub(count).ok_or(Failure::Misapplied)?;
                meter.spend(effort / 1000)?;
            }
            meter.hold(waiting.len() * waiting.last().map_or(0, |piece| piece.0.bytes()))?;
        }
        Ok(proof.conclude().ok_or(Failure::Coarse)?)
    }

    /// Makes one piece's moves, and stacks the pieces that come from it.
    fn play<'a>(
        &self,
        follower: &mut Follower<'a>,
        (problem, proof, terminals): (&Problem, &Pieces<'a>, &[Terminal]),
        ((mut piece, mut course), mut moves): (Open, &[u8]),
        stack: &mut Vec<Open>,
        canvas: &mut Canvas,
        meter: &Meter,
    ) -> Result<(), Stop> {
        let (mut failure, mut remembered) = (None, 0);
        for count in 1usize.. {
            if count.is_multiple_of(64) {
                meter.afford(follower.effort / 1000)?;
                meter.hold((stack.len() + remembered) * piece.bytes())?;
            }
            let Ok((step, rest)) = postcard::take_from_bytes(moves) else {
                break;
            };
            moves = rest;
            match step {
                Move::Follow => {
                    let mut before = course;
                    let result = follower.follow(
                        (proof, &self.plan),
                        (&mut piece, &mut course),
                        &mut (),
                        canvas,
                    );
                    stack.extend(
                        follower
                            .parted
                            .drain(..)
                            .map(|other| (other, before.child())),
                    );
                    course = Course {
                        step: course.step,
                        ..before
                    };
                    // A failed period is a part of the proof only if the piece then goes back.
                    if let Some(first) = std::mem::replace(&mut failure, result.err()) {
                        return Err(Stop::Rule(first));
                    }
                }
                Move::Look => {
                    follower.look((proof, &self.plan), (&mut piece, course.grade), canvas);
                }
                Move::Cross(halvings) => {
                    let own = (&mut *piece, course);
                    follower
                        .cross((proof, &self.plan), own, halvings, canvas)
                        .0?;
                }
                Move::Settle(index) => {
                    let terminal = terminals.get(index).ok_or(Failure::Misapplied)?;
                    terminal.settle((problem, proof), &mut piece, canvas, &mut follower.effort)?;
                }
                Move::Remember { instead } => {
                    piece.remember(instead);
                    remembered += usize::from(!instead);
                }
                Move::Back(period, grade, step) => {
                    piece.go_back(period);
                    (course.grade, course.step, failure) = (grade, step, None);
                }
                Move::Halve(direction) => {
                    let direction: Vector =
                        std::array::from_fn(|axis| direction.get(axis).copied().unwrap_or(0.0));
                    stack.extend(
                        proof
                            .halve(piece, direction)
                            .into_iter()
                            .map(|half| (half, course.child())),
                    );
                    break;
                }
            }
        }
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }
}
