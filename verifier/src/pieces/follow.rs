//! The moves that are made on a piece, by the search and by a certificate's replay alike.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use soundwood_kernel::arithmetic::Vector;
use soundwood_kernel::rules::pieces::{Period, Piece, Pieces, Progress};
use soundwood_kernel::step::Linearisation;
use soundwood_kernel::{Failure, Problem};

use super::compare::{Chatter, Compared, Comparer};
use super::frame;
use super::plan::{Grade, Plan};
use crate::Meter;
use crate::linear::{Cache, Lineariser, Store, WHOLE};
use crate::pace::{Meeting, Tools};
use crate::picture::Canvas;

/// The nanoseconds that a period takes apart from its arithmetic, and those of making a piece.
const PERIOD_EFFORT: u64 = 400;
const PIECE_EFFORT: u64 = 1500;

#[derive(Serialize, Deserialize)]
pub enum Move {
    /// Through one period, or as far into it as it gets.
    Follow,
    /// At the control instant alone. Unless that closes the piece, it must then go back.
    Look,
    /// Across a guard of the flow, in slices that come of so many halvings.
    Cross(u8),
    /// In place of the last state that was remembered, or beside it.
    Remember {
        instead: bool,
    },
    /// To the state remembered in this period, to be followed with this grade from a step of this length.
    Back(u64, Grade, f64),
    Halve(Vec<f64>),
    /// For good, by the terminal with this index.
    Settle(usize),
}

/// What a piece's moves depend on, beside the piece.
#[derive(Clone, Copy, Debug)]
pub struct Course {
    /// Its name in a certificate, and how many pieces have come from it.
    pub name: u64,
    pub offspring: u64,
    pub grade: Grade,
    /// The length of the last integration step.
    pub step: f64,
}

impl Course {
    pub fn new(start: usize, grade: Grade) -> Self {
        Self {
            name: (start as u64 + 1).wrapping_mul(0xd6e8_feb8_6659_fd93),
            offspring: 0,
            grade,
            step: 1.0,
        }
    }

    /// That of the next piece to come from this one.
    pub fn child(&mut self) -> Self {
        self.offspring += 1;
        let mixed = u128::from(self.name.wrapping_add(self.offspring)) * 0x9e37_79b9_7f4a_7c15;
        Self {
            name: (mixed >> 64) as u64 ^ mixed as u64,
            offspring: 0,
            ..*self
        }
    }
}

/// Is told how a period goes, so that a search can learn where the errors come from.
pub trait Observer {
    /// Each old parameter, as a slope in the new ones.
    fn refitted(&mut self, _old: &mut dyn Iterator<Item = &Vector>) {}

    /// The piece is about to move.
    fn decided(&mut self, _piece: &Piece) {}
}

impl Observer for () {}

/// One thread's working memory. Nothing in it affects a result.
pub struct Follower<'a> {
    problem: &'a Problem<'a>,
    tools: FxHashMap<(usize, Grade), Option<Tools<'a>>>,
    /// For an affine flow, with each variable's floor.
    linear: Option<(Cache<'a, Arc<Linearisation>>, Vec<f64>)>,
    comparer: Option<Comparer<'a>>,
    pub meter: Meter,
    /// If the last piece stayed where it was: across which direction it is too wide.
    pub too_wide: Option<Vector>,
    /// The pieces that have parted from the last one.
    pub parted: Vec<Box<Piece>>,
    /// Roughly the largest error that the last period added, in units of the scales, and the degree that it was followed with.
    pub added: (f64, usize),
    /// If a guard of the flow was open in the last period: how the starts met it.
    pub crossing: Option<Meeting>,
    /// In nanoseconds.
    pub effort: u64,
}

impl<'a> Follower<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        plan: &Plan,
        chatter: Option<&Chatter>,
        meter: &Meter,
    ) -> Self {
        let lineariser = (plan.is_linear
            && problem.is_continuous()
            && !problem.has_controls()
            && problem.carried <= 8)
            .then(|| {
                Lineariser::new(
                    problem,
                    &plan.scales,
                    &vec![false; problem.carried],
                    1,
                    meter,
                )
            });
        let floors = || plan.scales.iter().map(|scale| WHOLE * scale).collect();
        Self {
            problem,
            tools: FxHashMap::default(),
            linear: lineariser.flatten().map(|lineariser| {
                (
                    Cache::new(lineariser, None, &Store::default(), meter),
                    floors(),
                )
            }),
            comparer: chatter.and_then(|chatter| Comparer::new(problem, plan, chatter, meter)),
            too_wide: None,
            meter: meter.clone(),
            parted: Vec::new(),
            added: (0.0, 1),
            crossing: None,
            effort: 0,
        }
    }

    /// Those with which a piece has been followed.
    pub fn tools(&mut self, dimension: usize, grade: Grade) -> Option<&mut Tools<'a>> {
        self.tools.get_mut(&(dimension, grade))?.as_mut()
    }

    /// Checks the control instant that a piece has been followed to. Returns whether that closed it.
    pub fn look(
        &mut self,
        (proof, plan): (&Pieces<'a>, &Plan),
        (piece, grade): (&mut Piece, Grade),
        canvas: &mut Canvas,
    ) -> bool {
        let Some(Some(tools)) = self.tools.get_mut(&(piece.region().dimension(), grade)) else {
            return false;
        };
        let period = proof.period(piece, tools, grade.care(plan), &mut self.parted, canvas);
        let goes_on = period.and_then(|mut period| period.begin());
        self.effort += tools.take_effort() + PERIOD_EFFORT;
        goes_on == Ok(false)
    }

    /// Takes a piece through one period. Those that part from it have the course that it had before.
    pub fn follow(
        &mut self,
        (proof, plan): (&Pieces<'a>, &Plan),
        (piece, course): (&mut Piece, &mut Course),
        observer: &mut impl Observer,
        canvas: &mut Canvas,
    ) -> Result<Progress, Failure> {
        let (problem, key) = (self.problem, (piece.region().dimension(), course.grade));
        let tools = self
            .tools
            .entry(key)
            .or_insert_with(|| plan.tools(problem, key.0, key.1, &self.meter));
        let tools = tools.as_mut().ok_or(Failure::Misapplied)?;
        (tools.pace.hint, tools.pace.crossing, tools.pace.steps) = (course.step, None, 1);
        let may_leap = course.grade.level == 0 && !canvas.is_fine;
        self.too_wide = None;
        let mut refits = 0;
        let mut refit = |period: &mut Period, observer: &mut dyn Observer| {
            if let Some(old) = period.refit(frame::best(period.piece(), &plan.scales)) {
                observer.refitted(&mut old.iter().map(|old| &old.0));
            }
            period.tighten();
            refits += 1;
        };
        let mut run = || {
            let mut period = proof.period(
                piece,
                tools,
                course.grade.care(plan),
                &mut self.parted,
                canvas,
            )?;
            if period.piece().region().halved {
                refit(&mut period, observer);
            }
            let comparer = self
                .comparer
                .as_mut()
                .filter(|_| problem.unclipped().has_tests());
            if let Some(comparer) = comparer {
                observer.decided(period.piece());
                match comparer.advance(&mut period, &mut self.effort)? {
                    Compared::Needless => {}
                    Compared::Done(progress) => return Ok(progress),
                    Compared::TooWide(direction) => {
                        self.too_wide = Some(direction);
                        return Ok(Progress::Moved);
                    }
                }
            }
            let Progress::Decided(action) = period.decide()? else {
                return Ok(Progress::Closed);
            };
            match (plan.is_linear, period.piece().region().last_cut) {
                (true, _) if period.has_parted() => period.tighten(),
                (false, Some(_)) => refit(&mut period, observer),
                _ => {}
            }
            observer.decided(period.piece());
            if let Some((cache, floors)) = self.linear.as_mut().filter(|_| may_leap)
                && period.stage().dynamics(problem, action).is_affine()
                && let Ok(linear) = cache.get(
                    period.stage(),
                    Some(action),
                    &period.piece().state().hull[..problem.carried],
                    floors,
                    Some,
                )
                && let Some(progress) = period.advance_by(linear)?
            {
                return Ok(progress);
            }
            let progress = period.advance()?;
            if plan.is_linear
                && !problem.is_continuous()
                && progress == Progress::Moved
                && period.piece().region().last_cut.is_some()
            {
                period.tighten();
            }
            Ok(progress)
        };
        let result = run();
        course.step = tools.pace.hint;
        let direction = |slope: Vector| piece.region().direction(&slope);
        self.crossing = tools.pace.crossing.map(|met| Meeting {
            direction: met.direction.map(direction),
            ..met
        });
        let added = plan.largest(tools.remainders()) * tools.pace.steps as f64;
        self.added = (added, tools.terms().degree);
        self.effort += tools.take_effort()
            + PERIOD_EFFORT
            + PIECE_EFFORT * self.parted.len() as u64
            + refits * 500 * key.0.pow(2) as u64;
        result
    }
}
