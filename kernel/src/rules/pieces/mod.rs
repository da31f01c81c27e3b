//! Pieces of the starts, each followed to the goal or the horizon.
//!
//! A piece is a polytope of starts and a Taylor model from it to the present state. A threshold cuts the polytope, and
//! the model lives on; Schilling et al. (2023) box the state there instead.
//!
//! **Theorem.** Every run either belongs to an open piece, whose model encloses it and before whose period it has not
//! broken the claim, or satisfies the claim. That is so of the whole boxes at time 0, and each rule here keeps it so.
//! The open pieces are counted; so once there are none, the claim holds.

mod advance;
mod compare;
mod decide;
mod detour;
mod period;
mod piece;
mod region;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

pub use detour::Detour;
pub use period::{Care, Period, Progress};
pub(super) use piece::{Fork, Runs, Site};
pub use region::{Frame, Quantity, Region};

use crate::arithmetic::{MAX_DIMENSION, Terms, Vector};
use crate::statement::Summary;
use crate::step::State;
use crate::{Lemma, Method, Problem, Tag};

/// A proof in progress. Threads may share it.
pub struct Pieces<'a> {
    tag: Tag,
    problem: &'a Problem<'a>,
    /// For each box of starts, the variables that are parameters. Any other wide ones are carried as errors.
    parameters: Vec<Vec<usize>>,
    open: AtomicU64,
    /// What the proof is called.
    pub method: Method,
    /// Of the runs that satisfy the claim, and how many pieces ended with some.
    done: Mutex<(Summary, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    /// It is to be followed from time 0, with any terms.
    Waiting,
    /// Its state, in models with these terms, is at a control instant.
    At(Terms),
    /// A period was left unfinished, so its state means nothing.
    Stuck,
    Closed,
}

#[derive(Debug)]
pub struct Piece {
    proof: Tag,
    status: Status,
    runs: Runs,
    period: u64,
    state: State,
    summary: Summary,
    /// Earlier states of these runs and maybe others, the latest first.
    snapshot: Option<Arc<Snapshot>>,
}

#[derive(Debug)]
struct Snapshot {
    status: Status,
    period: u64,
    state: State,
    frame: Frame,
    summary: Summary,
    earlier: Option<Arc<Snapshot>>,
}

impl<'a> Pieces<'a> {
    /// One piece for each box of starts. `None` unless each box's `parameters` are a few distinct carried variables.
    pub fn open(
        problem: &'a Problem<'a>,
        parameters: &[Vec<usize>],
    ) -> Option<(Self, Vec<Box<Piece>>)> {
        let are_fit = |variables: &Vec<usize>| {
            let is_new = |(i, variable): (usize, &usize)| {
                *variable < problem.carried && !variables[..i].contains(variable)
            };
            variables.len() <= MAX_DIMENSION && variables.iter().enumerate().all(is_new)
        };
        (parameters.len() == problem.starts.len() && parameters.iter().all(are_fit))
            .then_some(())?;
        let proof = Self {
            tag: Tag::new(),
            problem,
            parameters: parameters.to_vec(),
            method: Method::Pieces,
            open: AtomicU64::new(parameters.len() as u64),
            done: Mutex::new((Summary::new(problem), 0)),
        };
        let whole = |(start, variables): (usize, &Vec<usize>)| {
            Box::new(Piece {
                proof: proof.tag,
                status: Status::Waiting,
                runs: Runs::new(start, variables.len()),
                period: 0,
                state: State::default(),
                summary: Summary::new(problem),
                snapshot: None,
            })
        };
        let pieces = parameters.iter().enumerate().map(whole).collect();
        Some((proof, pieces))
    }

    /// Cuts a piece in two across `direction`. The halves are as far on as it was.
    pub fn halve(&self, piece: Box<Piece>, direction: Vector) -> Vec<Box<Piece>> {
        if piece.proof != self.tag || piece.status == Status::Closed {
            return Vec::new();
        }
        let halves = piece.runs.region.halves(direction);
        let halves = halves
            .map(|region| self.part(&piece, piece.runs.with(region)))
            .collect();
        self.open.fetch_sub(1, Ordering::SeqCst);
        halves
    }

    /// A proof on which moves can be tried out. It counts a piece that does not exist, so it is never concluded.
    pub fn rehearsal(&self) -> Self {
        Self {
            tag: Tag::new(),
            problem: self.problem,
            parameters: self.parameters.clone(),
            method: Method::Pieces,
            open: AtomicU64::new(1),
            done: Mutex::new((Summary::new(self.problem), 0)),
        }
    }

    /// One more open piece, for the starts of one of any proof. It waits to be followed from time 0.
    pub fn copy(&self, piece: &Piece) -> Option<Box<Piece>> {
        let dimension = self.parameters.get(piece.runs.start)?.len();
        (dimension == piece.runs.region.dimension()).then_some(())?;
        let mut copy = self.part(piece, piece.runs.clone());
        (copy.proof, copy.status, copy.snapshot) = (self.tag, Status::Stuck, None);
        copy.summary = Summary::new(self.problem);
        copy.go_back(0);
        Some(copy)
    }

    /// A new open piece for some of a piece's runs.
    fn part(&self, piece: &Piece, runs: Runs) -> Box<Piece> {
        self.open.fetch_add(1, Ordering::SeqCst);
        Box::new(Piece {
            runs,
            state: piece.state.clone(),
            summary: piece.summary.clone(),
            snapshot: piece.snapshot.clone(),
            ..*piece
        })
    }

    /// Only a rule that has shown the claim of a piece's runs, if it has any, may call this.
    fn close(&self, piece: &mut Piece, has_runs: bool) {
        let (summary, count) = &mut *self.done();
        summary.absorb(&piece.summary);
        *count += u64::from(has_runs);
        piece.status = Status::Closed;
        self.open.fetch_sub(1, Ordering::SeqCst);
    }

    fn done(&self) -> MutexGuard<'_, (Summary, u64)> {
        self.done
            .lock()
            .expect("no thread panics while it holds the summary")
    }

    pub fn conclude(&self) -> Option<Lemma> {
        (self.open.load(Ordering::SeqCst) == 0).then(|| {
            let (summary, count) = self.done().clone();
            summary.into_lemma(self.problem, self.method, count)
        })
    }
}

impl Piece {
    /// Which box of starts it is a part of.
    pub fn start(&self) -> usize {
        self.runs.start
    }

    pub fn region(&self) -> &Region {
        &self.runs.region
    }

    /// The control instant that its state is at.
    pub fn period(&self) -> u64 {
        self.period
    }

    /// It has no variables while the piece waits to be followed from time 0.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// A count that rises whenever the piece loses some runs.
    pub fn cuts(&self) -> usize {
        self.runs.cuts()
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.runs.bytes() + self.state.bytes() + 32 * self.state.hull.len()
    }

    /// Keeps its present state, to go back to; `instead` of the last that it kept, or beside it.
    pub fn remember(&mut self, instead: bool) {
        if let Status::At(_) = self.status {
            if let Some(last) = self.snapshot.take_if(|_| instead) {
                self.snapshot = last.earlier.clone();
            }
            self.snapshot = Some(Arc::new(Snapshot {
                status: self.status,
                period: self.period,
                state: self.state.clone(),
                frame: self.runs.region.frame,
                summary: self.summary.clone(),
                earlier: self.snapshot.take(),
            }));
        }
    }

    /// Goes back, with the same runs, to the latest state up to `period` that was remembered; or else to time 0.
    pub fn go_back(&mut self, period: u64) {
        while let Some(late) = self.snapshot.take_if(|snapshot| snapshot.period > period) {
            self.snapshot = late.earlier.clone();
        }
        match (self.status, &self.snapshot) {
            (Status::Closed, _) => {}
            (_, Some(old)) => {
                (self.status, self.period) = (old.status, old.period);
                (self.state, self.summary) = (old.state.clone(), old.summary.clone());
                self.runs.region.take_frame(old.frame);
            }
            (_, None) => {
                (self.status, self.period, self.state) = (Status::Waiting, 0, State::default());
                self.runs.region.take_frame(Frame::whole());
            }
        }
    }
}

impl Drop for Snapshot {
    /// A long chain would otherwise overflow the stack.
    fn drop(&mut self) {
        while let Some(mut earlier) = self.earlier.take().and_then(Arc::into_inner) {
            self.earlier = earlier.earlier.take();
        }
    }
}
