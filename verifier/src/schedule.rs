//! Runs the methods in turn, each for its share of the work, until one of them settles the claim.
//!
//! Turns are measured in work and never in time, so the verdict is the same at any thread count.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::arithmetic::Interval;
use crate::boxes::Boxes;
use crate::cells::Cells;
use crate::exact::Exact;
use crate::hulls::Hulls;
use crate::picture::Canvas;
use crate::pieces::Pieces;
use crate::problem::Problem;
use crate::refute::{Search, Survey};
use crate::{Counterexample, Meter, Method, Picture, Proof, Reason, Unknown, Verdict};

/// The likeliest method runs alone for this long, so that nothing delays an easy proof.
const HEAD_START: f64 = 30_000.0;

/// The search goes on for at least this long after the last method has given up.
const LAST_SEARCH: u64 = 300_000;

/// Waking threads costs more than they save until this much work has been done.
const ALONE: u64 = 2_000;

pub struct Context<'a> {
    pub problem: &'a Problem<'a>,
    pub survey: &'a Survey,
    /// Stays blank.
    pub canvas: Canvas,
}

pub enum Finding {
    Pending,
    Proved {
        method: Method,
        pieces: u64,
        steps: u64,
        bounds: Vec<Interval>,
        canvas: Canvas,
    },
    Refuted(Counterexample),
    GaveUp(Reason),
}

/// A method that can stop and go on.
pub trait Strategy {
    /// Does about `work`. Fails if the budget ends.
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason>;
}

/// A start from which a proof has failed.
pub struct Suspect {
    /// Its box.
    pub start: usize,
    /// Its carried variables.
    pub values: Vec<f64>,
    /// The period in which the proof failed.
    pub period: u64,
}

/// Working memory that threads borrow, and leave for the next.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send> Pool<T> {
    /// Runs `job` on each task, on all threads, and returns the results in order.
    pub fn map<I: Send, O: Send>(
        &self,
        tasks: Vec<I>,
        meter: &Meter,
        new: impl Fn() -> T + Sync,
        job: impl Fn(&mut T, I) -> O + Sync,
    ) -> Vec<O> {
        let idle = || {
            self.0
                .lock()
                .expect("no thread panics while it holds the pool")
        };
        let run = |task: I| {
            let spare = idle().pop();
            let mut memory = spare.unwrap_or_else(&new);
            let result = job(&mut memory, task);
            idle().push(memory);
            result
        };
        match tasks.len() > 1 && meter.work() >= ALONE {
            true => tasks.into_par_iter().with_max_len(1).map(run).collect(),
            false => tasks.into_iter().map(run).collect(),
        }
    }
}

/// The methods, in the order in which they get a turn that is due to several.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Exact,
    Boxes,
    Pieces,
    Cells,
    Hulls,
    Search,
}

/// Takes turns until a method settles the claim, or all have given up.
fn take_turns(
    context: &Context,
    pieces: &mut Option<Pieces>,
    search: &mut Search,
    meter: &mut Meter,
) -> Finding {
    let problem = context.problem;
    let (mut exact, mut boxes) = (Exact::new(context), Boxes::new(context));
    let (mut cells, mut hulls) = (Cells::new(context), Hulls::new(context));
    let methods = [
        exact.as_ref().map(|_| Turn::Exact),
        boxes.as_ref().map(|_| Turn::Boxes),
        pieces.as_ref().map(|_| Turn::Pieces),
        cells.as_ref().map(|_| Turn::Cells),
        hulls.as_ref().map(|_| Turn::Hulls),
        Some(Turn::Search),
    ];
    // Each method that has not given up, and the work that it has had.
    let mut open: Vec<(Turn, u64)> = methods
        .into_iter()
        .flatten()
        .map(|turn| (turn, 0))
        .collect();
    let (mut reason, mut search_until) = (Reason::TooManyVariables, None);
    loop {
        let is_open = |wanted: Turn| open.iter().any(|(turn, _)| *turn == wanted);
        if open.len() == 1
            && meter.work() >= *search_until.get_or_insert(meter.work() + LAST_SEARCH)
        {
            return Finding::GaveUp(reason);
        }
        let swamped = pieces.as_ref().is_none_or(Pieces::is_swamped);
        let has_goal = problem.conditions.goal.is_some();
        let (pieces_share, merging_share) = match (problem.is_forever(), swamped, has_goal) {
            (true, ..) => (0.03, 1.0),
            (false, false, _) => (1.0, 0.03),
            (false, true, false) => (0.1, 1.0),
            (false, true, true) => (1.0, 0.2),
        };
        let due = |&(turn, spent): &(Turn, u64)| {
            let (share, waits) = match turn {
                // Boxes and polyhedra settle what they can very quickly, so they need not wait.
                Turn::Exact => (1.0, false),
                Turn::Boxes => (0.2, false),
                Turn::Pieces => (pieces_share, true),
                Turn::Cells => (merging_share, true),
                Turn::Hulls if is_open(Turn::Cells) => (0.1 * merging_share, true),
                // With many variables pieces are slow, long before they are many.
                Turn::Hulls => (f64::max(merging_share, 0.3), true),
                Turn::Search => (if search.has_lead() { 1.0 } else { 0.1 }, true),
            };
            spent as f64 / share
                + if waits && share < 1.0 {
                    HEAD_START
                } else {
                    0.0
                }
        };
        let next = (0..open.len()).min_by(|&a, &b| due(&open[a]).total_cmp(&due(&open[b])));
        let (next, pieces_go_on) = (
            next.expect("the search never gives up"),
            is_open(Turn::Pieces),
        );
        let (turn, spent) = &mut open[next];
        let strategy: Option<&mut dyn Strategy> = match turn {
            Turn::Exact => exact.as_mut().map(|exact| exact as _),
            Turn::Boxes => boxes.as_mut().map(|boxes| boxes as _),
            Turn::Pieces => pieces.as_mut().map(|pieces| pieces as _),
            Turn::Cells => cells.as_mut().map(|cells| cells as _),
            Turn::Hulls => hulls.as_mut().map(|hulls| hulls as _),
            Turn::Search => Some(search),
        };
        let before = meter.work();
        let finding = strategy
            .expect("it is open")
            .advance((*spent / 4).clamp(200, 200_000), meter);
        *spent += (meter.work() - before).max(1);
        match finding {
            Ok(Finding::Pending) => {}
            Ok(Finding::GaveUp(why)) => {
                // The pieces know best why a proof fails.
                reason = if pieces_go_on { why } else { reason };
                open.remove(next);
            }
            Ok(settled) => return settled,
            Err(limit) => return Finding::GaveUp(limit),
        }
        search.suspect(pieces.as_mut().map_or(Vec::new(), Pieces::take_suspects));
        // With no horizon, pieces only serve the search.
        if problem.is_forever() && matches!(open[..], [(Turn::Pieces, _), (Turn::Search, _)]) {
            open.remove(0);
        }
    }
}

/// Decides one problem.
pub fn decide(problem: &Problem, meter: &mut Meter, draw: bool) -> (Verdict, Picture) {
    let survey = Survey::brief(problem);
    let context = Context {
        problem,
        survey: &survey,
        canvas: Canvas::new(draw.then(|| survey.scales.clone())),
    };
    let (mut pieces, mut search) = (Pieces::new(&context), Search::new(&context));
    let finding = take_turns(&context, &mut pieces, &mut search, meter);

    let explored = pieces
        .as_ref()
        .map_or(Vec::new(), |pieces| pieces.canvas().boxes(problem));
    let remains = || match &pieces {
        Some(pieces) => pieces.remains(),
        None => (0.0, context.canvas.blank()),
    };
    let picture = |open: Canvas| Picture {
        reach: explored,
        open_starts: open
            .boxes(problem)
            .into_iter()
            .map(|open| open.state)
            .collect(),
    };
    match finding {
        Finding::Proved {
            method,
            pieces,
            steps,
            bounds,
            canvas,
        } => {
            let ends = |range: Interval| {
                (range.is_bounded() && range.is_defined()).then_some([range.lo, range.hi])
            };
            let proof = Proof {
                method,
                pieces,
                steps: problem.conditions.goal.map(|_| steps),
                bounds: problem.state_box(&bounds).into_iter().map(ends).collect(),
            };
            (
                Verdict::Proved(proof),
                Picture {
                    reach: canvas.boxes(problem),
                    open_starts: Vec::new(),
                },
            )
        }
        Finding::Refuted(counterexample) => {
            let picture = if draw {
                picture(remains().1)
            } else {
                Picture::default()
            };
            (Verdict::Refuted(counterexample), picture)
        }
        Finding::GaveUp(why) => {
            let reason = search
                .doubt()
                .filter(|_| !matches!(why, Reason::Interrupted | Reason::Undefined))
                .unwrap_or(why);
            let (proved_share, open) = remains();
            let period = pieces.as_ref().map_or(0, Pieces::latest_period);
            (
                Verdict::Unknown(Unknown {
                    reason,
                    proved_share,
                    period,
                }),
                picture(open),
            )
        }
        Finding::Pending => unreachable!("the loop goes on while a finding is pending"),
    }
}
