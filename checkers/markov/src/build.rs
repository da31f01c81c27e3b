//! The states that a policy reaches, found breadth first.
//!
//! Threads expand the waiting states piece by piece, and one thread then numbers what is new, in order. So the
//! numbering is the same at any thread count.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::prism::{Measure, Program, Stepper};
use rayon::prelude::*;
use soundwood_envs::{Action, EnvError};

use super::matrix::Matrix;
use super::store::Store;
use super::{Controller, Size, Space};
use soundwood_verdict::{Halt, Meter};

/// The most states in one thread's task, and about the most transitions in one round of tasks.
const PIECE: usize = 256;
const ROUND: usize = 1 << 18;

/// Expanding a state is a unit of work, and so is finding this many transitions.
const TRANSITIONS_PER_WORK: usize = 32;
/// Synchronised commands multiply, so even within one state the meter is read after this many choices.
const UNWATCHED_CHOICES: usize = 1024;

/// A target that had no number when its piece was expanded.
const NEW: u32 = u32::MAX;

/// The choices of a run of states.
#[derive(Default)]
struct Piece {
    /// Each choice's label, the end of its successors, and whether it is its state's last.
    choices: Vec<(Option<Action>, usize, bool)>,
    codes: Vec<u64>,
    targets: Vec<u32>,
    probabilities: Vec<f64>,
    deadlocks: usize,
    fallbacks: usize,
    roundings: usize,
    gap: f64,
    /// Of asking the policy.
    work: u64,
}

struct Builder<'a> {
    program: &'a Arc<Program>,
    controller: Option<Controller<'a>>,
    only_for: Option<&'a Measure>,
    store: Store,
}

impl Space {
    /// Builds what `controller` reaches, or without one the whole model. With `only_for`, a state in which that
    /// measure is settled is not left, and the space serves no other measure.
    pub fn build(
        program: &Arc<Program>,
        controller: Option<Controller>,
        only_for: Option<&Measure>,
        meter: &mut Meter,
    ) -> Result<Self, Halt> {
        let controller = controller.filter(|_| !program.actions().is_empty());
        let mut builder = Builder {
            program,
            controller,
            only_for,
            store: Store::new(program),
        };
        let words = program.words();
        program
            .starts_while(|| meter.check().map_err(Halt::Limit))?
            .chunks(words)
            .for_each(|code| _ = builder.store.number(code));
        let mut size = Size {
            initial_states: builder.store.len(),
            ..Size::default()
        };
        let (mut matrix, mut labels, mut roundings) = (Matrix::new(), Vec::new(), 0);

        while matrix.states() < builder.store.len() {
            let (done, before) = (matrix.states(), matrix.transitions());
            // A round grows no faster than what is known of the states' fan-out.
            let round = (ROUND / (1 + before / done.max(1))).clamp(1, 1 + done);
            let end = builder.store.len().min(done + round);
            let length = PIECE.min(round);
            let firsts: Vec<usize> = (done..end).step_by(length).collect();
            let pieces: Vec<_> = firsts
                .par_iter()
                .map(|&first| builder.expand(first..end.min(first + length), meter))
                .collect();
            for piece in pieces {
                let mut piece = piece?;
                for (target, code) in piece
                    .targets
                    .iter_mut()
                    .zip(piece.codes.chunks_exact(words))
                {
                    if *target == NEW {
                        *target = builder.store.number(code);
                    }
                }
                let mut start = 0;
                for (label, end, is_last) in piece.choices {
                    matrix.push(&piece.targets[start..end], &piece.probabilities[start..end])?;
                    labels.push(label);
                    start = end;
                    if is_last {
                        matrix.end_state();
                    }
                }
                size.deadlock_states += piece.deadlocks;
                size.fallback_states += piece.fallbacks;
                size.probability_gap = size.probability_gap.max(piece.gap);
                roundings = roundings.max(piece.roundings);
                meter.spend(piece.work)?;
            }
            meter.hold(matrix.bytes() + builder.store.bytes() + size_of_val(&labels[..]))?;
            meter.spend(
                (end - done + (matrix.transitions() - before) / TRANSITIONS_PER_WORK) as u64,
            )?;
        }
        (size.states, size.choices, size.transitions) =
            (matrix.states(), matrix.choices(), matrix.transitions());
        Ok(Self {
            program: program.clone(),
            matrix,
            codes: builder.store.codes,
            labels,
            roundings,
            predecessors: OnceLock::new(),
            size,
        })
    }
}

impl Builder<'_> {
    fn is_settled(&self, stepper: &Stepper) -> Result<bool, EnvError> {
        Ok(match self.only_for {
            Some(Measure::Until {
                stay, goal, steps, ..
            }) if steps.first == 0 => stepper.satisfies(goal)? || !stepper.satisfies(stay)?,
            Some(Measure::RewardUntil { goal, .. }) => stepper.satisfies(goal)?,
            _ => false,
        })
    }

    fn expand(&self, states: Range<usize>, meter: &Meter) -> Result<Piece, Halt> {
        meter.check()?;
        let (program, mut piece) = (self.program, Piece::default());
        let mut wishes = Vec::new();
        if let Some(controller) = &self.controller {
            let width = program.variables.len();
            let mut values = vec![0; states.len() * width];
            states
                .clone()
                .zip(values.chunks_mut(width))
                .for_each(|(state, values)| program.decode(self.store.code(state), values));
            (wishes, piece.work) = controller.wishes(program, &values, meter)?;
        }
        let mut wishes = wishes.chunk_by(|a, b| a.0 == b.0);
        let (mut stepper, mut allowed) = (Stepper::new(program), Vec::new());
        for state in states {
            let (code, first, wishes) =
                (self.store.code(state), piece.choices.len(), wishes.next());
            stepper.enter(code);
            if !self.is_settled(&stepper)? {
                allowed.clear();
                if let Some(wishes) = wishes {
                    let mut fell_back = false;
                    for &(_, wanted) in wishes {
                        let taken = stepper.resolve(wanted)?;
                        fell_back |= taken.is_some_and(|taken| taken != wanted);
                        allowed.extend(taken.filter(|taken| !allowed.contains(taken)));
                    }
                    piece.fallbacks += usize::from(fell_back);
                } else {
                    allowed.extend((0..program.unlabelled().0).map(Action));
                }
                for &label in allowed.iter().chain(&[program.unlabelled()]) {
                    for choice in 0..stepper.prepare(label)? {
                        stepper.successors(choice, &mut piece.codes, &mut piece.probabilities)?;
                        piece
                            .choices
                            .push((Some(label), piece.probabilities.len(), false));
                        meter.hold(
                            4 * size_of_val(&piece.codes[..]) + size_of_val(&piece.choices[..]),
                        )?;
                        if piece.choices.len().is_multiple_of(UNWATCHED_CHOICES) {
                            meter.afford(
                                (piece.probabilities.len() / TRANSITIONS_PER_WORK) as u64,
                            )?;
                        }
                    }
                }
                piece.deadlocks += usize::from(piece.choices.len() == first);
            }
            if piece.choices.len() == first {
                piece.codes.extend_from_slice(code);
                piece.probabilities.push(1.0);
                piece.choices.push((None, piece.probabilities.len(), false));
            } else if program.is_chain && piece.choices.len() > first + 1 {
                piece.mix(first, code.len());
            }
            piece.choices.last_mut().expect("a state has a choice").2 = true;
        }
        piece.roundings += stepper.roundings();
        piece.gap = stepper.gap();
        piece.targets = piece
            .codes
            .chunks_exact(program.words())
            .map(|code| self.store.find(code).unwrap_or(NEW))
            .collect();
        Ok(piece)
    }
}

impl Piece {
    /// Makes one choice of those from `first` on, each as likely as another.
    fn mix(&mut self, first: usize, words: usize) {
        let count = self.choices.len() - first;
        self.choices.truncate(first);
        let start = self.choices.last().map_or(0, |&(_, end, _)| end);
        let codes = self.codes.split_off(start * words);
        let mut outcomes: Vec<(&[u64], f64)> = codes
            .chunks(words)
            .zip(self.probabilities.drain(start..))
            .collect();
        outcomes.sort_by_key(|(code, _)| *code);
        for same in outcomes.chunk_by(|a, b| a.0 == b.0) {
            self.codes.extend_from_slice(same[0].0);
            self.probabilities
                .push(same.iter().map(|(_, p)| p).sum::<f64>() / count as f64);
            self.roundings = self.roundings.max(same.len());
        }
        self.choices.push((None, self.probabilities.len(), false));
    }
}
