//! Runs the searches in turn, each for its share of the work, until one of them settles the claim.
//!
//! Turns are measured in work and never in time, so the verdict is the same at any thread count.

use soundwood_kernel::Method;

use crate::boxes::Boxes;
use crate::cells::Cells;
use crate::exact::Exact;
use crate::paving::{Ladder, Pavings};
use crate::pieces::Pieces;
use crate::refute::Search;
use crate::small_gain::SmallGain;
use crate::strategy::{Context, Finding, Obstacle, Strategy};
use crate::{Meter, Reason};

/// The likeliest search runs alone for this long, so that nothing delays an easy proof.
const HEAD_START: f64 = 30_000.0;

/// A paving's first turn cannot be cut short, and grows about so many times with each variable beyond a few. So does its wait.
const GRID_GROWTH: f64 = 3.0;
const SMALL_GRID: usize = 4;
/// It also cuts a box along every test that the box meets, so it waits once more for each so many nodes.
const SMALL_TREE: usize = 1000;

/// Where a small gain is likely, it is tried alone for this long: it closes at once or seldom does.
const SMALL_GAIN_TRY: u64 = 12_000;

/// By then, a small gain that is to close is usually on course, and boxes that are to close have.
const SMALL_GAIN_PATIENCE: u64 = 150_000;
const BOXES_PATIENCE: u64 = 20_000;

/// Under a policy that may chatter, pavings count as possible for this long, however well the pieces seem to do.
const PAVING_TRY: u64 = 200_000;

/// The search for a counterexample goes on for at least this long after the last proof has been given up.
const LAST_SEARCH: u64 = 300_000;

/// A turn is this share of what its search has had so far, but no shorter or longer than these.
const TURN_DIVISOR: u64 = 4;
const TURN: [u64; 2] = [200, 200_000];

/// Shares of the work: of a search that is likely to settle the claim, that may, that seldom does, and that hardly can.
const LIKELY: f64 = 1.0;
const POSSIBLE: f64 = 0.25;
const UNLIKELY: f64 = 0.1;
const REMOTE: f64 = 0.03;

/// With this many variables, a linear comparison system is the best bet for a long claim.
const MANY: usize = 3;

/// In the order in which they get a turn that is due to several. With no method, it searches for a counterexample.
const SEARCHES: [Option<Method>; 8] = [
    Some(Method::Exact),
    Some(Method::Boxes),
    Some(Method::Pieces),
    Some(Method::SmallGain),
    Some(Method::Cells),
    Some(Method::Paving),
    Some(Method::Hulls),
    None,
];

/// One search that has not given up.
struct Entrant<'a> {
    method: Option<Method>,
    /// None for the two that the schedule keeps apart.
    strategy: Option<Box<dyn Strategy + 'a>>,
    spent: u64,
}

pub struct Schedule<'a> {
    context: &'a Context<'a>,
    /// These two outlive their turns: the pieces know which starts are proved, and the search what seems to fail.
    pub pieces: Option<Pieces<'a>>,
    pub search: Search<'a>,
    open: Vec<Entrant<'a>>,
    /// What stopped the proof that has had most work, and that work.
    pub obstacle: Option<(Obstacle, u64)>,
}

impl<'a> Schedule<'a> {
    /// With `only`, no other method may prove the claim.
    pub fn new(context: &'a Context<'a>, only: Option<Method>) -> Self {
        fn boxed<'a>(strategy: Option<impl Strategy + 'a>) -> Option<Box<dyn Strategy + 'a>> {
            strategy.map(|strategy| Box::new(strategy) as _)
        }
        let is_allowed = |method: Method| only.is_none_or(|only| only == method);
        let pieces = is_allowed(Method::Pieces)
            .then(|| Pieces::new(context))
            .flatten();
        let entrant = |method: Option<Method>| {
            let strategy = match method {
                Some(method) if !is_allowed(method) => return None,
                Some(Method::Exact) => Some(boxed(Exact::new(context))?),
                Some(Method::Boxes) => Some(boxed(Boxes::new(context))?),
                Some(Method::SmallGain) => Some(boxed(SmallGain::new(context))?),
                Some(Method::Cells) => Some(boxed(Cells::new(context))?),
                Some(Method::Paving) => Some(boxed(Pavings::new(context, Ladder::Grid))?),
                Some(Method::Hulls) => Some(boxed(Pavings::new(context, Ladder::Hulls))?),
                Some(Method::Pieces) => pieces.as_ref().map(|_| None)?,
                None => None,
            };
            Some(Entrant {
                method,
                strategy,
                spent: 0,
            })
        };
        Self {
            context,
            open: SEARCHES.into_iter().filter_map(entrant).collect(),
            pieces,
            search: Search::new(context),
            obstacle: None,
        }
    }

    fn is_open(&self, method: Method) -> bool {
        self.open
            .iter()
            .any(|entrant| entrant.method == Some(method))
    }

    /// A search's share of the work, as things stand.
    fn share(&self, method: Option<Method>) -> f64 {
        let problem = self.context.problem;
        // Under a network pieces multiply by halving alone, which merging does not spare.
        let is_swamped = |pieces: &Pieces| pieces.is_swamped() && problem.network().is_none();
        let is_swamped = self.pieces.as_ref().is_none_or(is_swamped);
        let (pieces, merging) = match (
            problem.is_forever(),
            is_swamped,
            problem.monitor.conditions.goal,
        ) {
            (true, ..) => (REMOTE, LIKELY),
            (false, false, _) => (LIKELY, REMOTE),
            (false, true, None) => (UNLIKELY, LIKELY),
            (false, true, Some(_)) => (LIKELY, POSSIBLE),
        };
        // Cells carry a disturbance as an error that no cut shrinks; a paving pays for each period instead.
        let is_noisy = problem.policy.has_tests() && problem.is_noisy();
        // An unknown constant is an axis that a paving can keep coarse.
        let has_constants = (0..problem.carried).any(|variable| problem.is_frozen(variable));
        let is_disturbed = problem.has_disturbances() || is_noisy || has_constants;
        let has_grid = self.is_open(Method::Cells) || self.is_open(Method::Paving);
        let is_on_course = !(problem.is_forever() || is_swamped)
            && self.pieces.as_ref().is_some_and(Pieces::is_on_course);
        match method {
            Some(Method::Pieces) => pieces,
            Some(_) if is_on_course => REMOTE,
            Some(_) if problem.network().is_some() => merging,
            Some(Method::Exact) => LIKELY,
            Some(Method::Boxes) => POSSIBLE,
            Some(Method::SmallGain) if problem.carried >= MANY => f64::max(merging, POSSIBLE),
            Some(Method::SmallGain) => POSSIBLE * merging,
            Some(Method::Cells) if is_disturbed && self.is_open(Method::Paving) => {
                UNLIKELY * merging
            }
            Some(Method::Cells) => merging,
            Some(Method::Paving) if is_disturbed => f64::max(merging, POSSIBLE),
            Some(Method::Paving) if self.is_open(Method::Cells) => UNLIKELY * merging,
            Some(Method::Paving) => merging,
            Some(Method::Hulls) if has_grid => UNLIKELY * merging,
            // With many variables pieces are slow, long before they are many.
            Some(Method::Hulls) => f64::max(merging, POSSIBLE),
            None if self.search.has_lead() => LIKELY,
            None => UNLIKELY,
        }
    }

    /// The work by which a search's next turn is due.
    fn due(&self, entrant: &Entrant) -> f64 {
        let problem = self.context.problem;
        let may_chatter = problem.policy.has_tests() && !problem.is_forever();
        let is_on_trial =
            entrant.method == Some(Method::Paving) && may_chatter && entrant.spent < PAVING_TRY;
        let share = self
            .share(entrant.method)
            .max(if is_on_trial { POSSIBLE } else { 0.0 });
        // Beyond its patience each unit of a search's work counts for more, unless it is on course.
        let patience = match (entrant.method, &entrant.strategy) {
            (_, Some(strategy)) if strategy.is_on_course() => u64::MAX,
            (Some(Method::SmallGain), _) => SMALL_GAIN_PATIENCE,
            (Some(Method::Boxes), _) => BOXES_PATIENCE,
            _ => u64::MAX,
        };
        let overdue = entrant.spent.saturating_sub(patience) as f64;
        // Boxes settle what they can very quickly, so they need not wait.
        let waits = share < LIKELY && entrant.method != Some(Method::Boxes);
        let is_first_try =
            entrant.method == Some(Method::SmallGain) && entrant.spent < SMALL_GAIN_TRY;
        if is_first_try && !waits {
            return 0.0;
        }
        let head_start = match entrant.method {
            Some(Method::Paving) => {
                let trees = (problem.policy.nodes() / SMALL_TREE).max(1) as f64;
                HEAD_START
                    * trees
                    * GRID_GROWTH.powi(problem.carried.saturating_sub(SMALL_GRID) as i32)
            }
            _ => HEAD_START,
        };
        (entrant.spent as f64 + overdue / UNLIKELY) / share + if waits { head_start } else { 0.0 }
    }

    /// Takes turns until a search settles the claim, or all have given up.
    pub fn run(&mut self, meter: &mut Meter) -> Finding {
        let (mut reason, mut search_until) = (Reason::TooManyVariables, None);
        loop {
            if self.open.len() == 1
                && meter.work() >= *search_until.get_or_insert(meter.work() + LAST_SEARCH)
            {
                return Finding::GaveUp(reason);
            }
            let dues = self
                .open
                .iter()
                .map(|entrant| self.due(entrant))
                .enumerate();
            let (next, _) = dues
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .expect("the search for a counterexample never gives up");
            // The pieces know best why a proof fails.
            let has_reason = self.pieces.is_some() && !self.is_open(Method::Pieces);
            let Entrant {
                method,
                strategy,
                spent,
            } = &mut self.open[next];
            let strategy: &mut dyn Strategy = match (strategy, &mut self.pieces) {
                (Some(strategy), _) => &mut **strategy,
                (None, Some(pieces)) if method.is_some() => pieces,
                (None, _) => &mut self.search,
            };
            let before = meter.work();
            let finding = strategy.advance((*spent / TURN_DIVISOR).clamp(TURN[0], TURN[1]), meter);
            *spent += (meter.work() - before).max(1);
            if let Some(obstacle) = strategy
                .obstacle()
                .filter(|_| self.obstacle.is_none_or(|known| known.1 <= *spent))
            {
                self.obstacle = Some((obstacle, *spent));
            }
            match finding {
                Ok(Finding::Pending) => {}
                Ok(Finding::GaveUp(why)) => {
                    reason = if has_reason { reason } else { why };
                    self.open.remove(next);
                }
                Ok(settled) => return settled,
                Err(limit) => return Finding::GaveUp(limit),
            }
            self.search.suspect(
                self.pieces
                    .as_mut()
                    .map_or(Vec::new(), Pieces::take_suspects),
            );
            // With no horizon, pieces only serve the search for a counterexample.
            if self.context.problem.is_forever()
                && self.open.len() == 2
                && self.is_open(Method::Pieces)
            {
                self.open.remove(0);
            }
        }
    }
}
