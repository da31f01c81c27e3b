//! The states that a policy reaches, found breadth first.
//!
//! Threads expand the waiting states piece by piece, and one thread then numbers what is new, in order. So the
//! numbering is the same at any thread count.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use soundwood_envs::prism::{Expr, Measure, Program, Stepper};
use soundwood_envs::{Action, EnvError};

use super::graph::Predecessors;
use super::matrix::Matrix;
use super::store::Store;
use super::{Controller, Halt};
use crate::{Meter, Reason};

/// The most states in one thread's task, and about the most transitions in one round of tasks.
const PIECE: usize = 256;
const ROUND: usize = 1 << 18;

/// Expanding a state is a unit of work, and so is finding this many transitions.
const TRANSITIONS_PER_WORK: usize = 32;
/// Synchronised commands multiply, so even within one state the meter is read after this many choices.
const UNWATCHED_CHOICES: usize = 1024;

/// A target that had no number when its piece was expanded.
const NEW: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub states: usize,
    pub choices: usize,
    pub transitions: usize,
    pub initial_states: usize,
    /// States with no enabled command. Each has a loop, which counts as a choice and a transition.
    pub deadlock_states: usize,
    /// States in which the policy picked a disabled action, and the first enabled one was taken.
    pub fallback_states: usize,
}

pub struct Space {
    pub(super) program: Arc<Program>,
    pub(super) matrix: Matrix,
    codes: Vec<u64>,
    /// Each choice's label. A loop that was added, and a DTMC's mix of commands, have none.
    pub(super) labels: Vec<Option<Action>>,
    /// No probability is further from the truth than this many roundings.
    pub(super) roundings: usize,
    pub(super) predecessors: OnceLock<Predecessors>,
    size: Size,
}

/// What each choice earns, and the most roundings in one of those numbers.
pub(super) struct Earned {
    pub rewards: Vec<f64>,
    pub roundings: usize,
}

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

    pub fn size(&self) -> Size {
        self.size
    }

    /// Writes the variables' values in the state with this number.
    pub fn state(&self, number: usize, values: &mut [i32]) {
        self.program.decode(self.code(number), values);
    }

    fn code(&self, state: usize) -> &[u64] {
        &self.codes[state * self.program.words()..][..self.program.words()]
    }

    pub(super) fn len(&self) -> usize {
        self.size.states
    }

    pub(super) fn starts(&self) -> Range<usize> {
        0..self.size.initial_states
    }

    /// Checks that `more` bytes fit beside the space and its predecessors.
    pub(super) fn hold(&self, more: usize, meter: &Meter) -> Result<(), Reason> {
        let Size {
            states,
            choices,
            transitions,
            ..
        } = self.size;
        meter.hold(
            self.matrix.bytes()
                + 8 * self.codes.len()
                + 4 * (states + 3 * choices + transitions)
                + more,
        )
    }

    /// What `visit` appends for each state in turn. Of several faults, the first state's is reported.
    fn gather<T: Send>(
        &self,
        visit: impl Fn(usize, &mut Stepper, &mut Vec<T>) -> Result<(), EnvError> + Sync,
    ) -> Result<Vec<T>, EnvError> {
        const STATES: usize = 1 << 14;
        let piece = |piece: usize| {
            let (mut stepper, mut found) = (Stepper::new(&self.program), Vec::new());
            for state in piece * STATES..self.len().min((piece + 1) * STATES) {
                stepper.enter(self.code(state));
                visit(state, &mut stepper, &mut found)?;
            }
            Ok(found)
        };
        let pieces: Vec<Result<Vec<T>, EnvError>> = (0..self.len().div_ceil(STATES))
            .into_par_iter()
            .map(piece)
            .collect();
        Ok(pieces
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    pub(super) fn satisfying(&self, condition: &Expr) -> Result<Vec<bool>, EnvError> {
        match condition {
            Expr::Int(truth) => Ok(vec![*truth != 0; self.len()]),
            _ => self.gather(|_, stepper, found| {
                stepper.satisfies(condition).map(|truth| found.push(truth))
            }),
        }
    }

    /// The states in which `stay U goal` is not yet settled, and those that meet the goal.
    pub(super) fn open_and_goal(
        &self,
        stay: &Expr,
        goal: &Expr,
    ) -> Result<(Vec<bool>, Vec<bool>), EnvError> {
        let (stay, goal) = (self.satisfying(stay)?, self.satisfying(goal)?);
        Ok((
            stay.iter()
                .zip(&goal)
                .map(|(&stay, &goal)| stay && !goal)
                .collect(),
            goal,
        ))
    }

    /// What each choice earns of the program's `rewards`. Without those, it is 1.
    pub(super) fn earned(&self, rewards: Option<usize>, meter: &mut Meter) -> Result<Earned, Halt> {
        let Some(rewards) = rewards.map(|at| &self.program.rewards[at]) else {
            return Ok(Earned {
                rewards: vec![1.0; self.size.choices],
                roundings: 0,
            });
        };
        meter.spend(self.size.choices as u64 / 8)?;
        let earned = self.gather(|state, stepper, earned| {
            for &label in &self.labels[self.matrix.choices_of(state)] {
                let (mut sum, mut count) = (0.0, 0.0);
                if self.program.is_chain && label.is_none() {
                    for label in (0..=self.program.unlabelled().0).map(Action) {
                        if let choices @ 1.. = stepper.count(label)? {
                            sum += choices as f64 * stepper.reward(rewards, Some(label), false)?;
                            count += choices as f64;
                        }
                    }
                }
                earned.push(if count > 0.0 {
                    sum / count
                } else {
                    stepper.reward(rewards, label, false)?
                });
            }
            Ok(())
        })?;
        let mixing = if self.program.is_chain {
            2 * self.program.labels.len() + 4
        } else {
            0
        };
        Ok(Earned {
            rewards: earned,
            roundings: rewards.roundings() + mixing,
        })
    }
}

impl Builder<'_> {
    fn is_settled(&self, stepper: &Stepper) -> Result<bool, EnvError> {
        Ok(match self.only_for {
            Some(Measure::Until { stay, goal, .. }) => {
                stepper.satisfies(goal)? || !stepper.satisfies(stay)?
            }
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
