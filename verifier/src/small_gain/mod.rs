//! Chatter as a disturbance, in any number of variables: search for a region and a linear law that close the kernel's
//! small-gain rule.
//!
//! If none holds the starts, pieces of them are followed until one holds each. Where the policy chatters on the way, a
//! piece is moved by such a law too, which is chosen anew in each period.

mod law;
mod region;
mod tune;

use soundwood_kernel::rules::small_gain::Front;

pub use law::{Moves, chords, open_features};
pub use region::{Enclosed, LIMIT, Record, work};
pub use tune::Tuner;

use crate::certificate::Derivation;
use crate::linear::Lineariser;
use crate::pieces::Pieces;
use crate::strategy::{Context, Finding, Stop, Strategy};
use crate::{Meter, Reason};

/// Pieces are followed through a horizon of up to this many periods, even if no region would hold them for good.
const NEAR_HORIZON: u64 = 2000;

pub struct SmallGain<'a> {
    context: &'a Context<'a>,
    /// `None` until the starts have been tried as they are.
    pieces: Option<Pieces<'a>>,
}

impl<'a> SmallGain<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        let applies = problem.monitor.conditions.goal.is_none() || problem.unclipped().has_tests();
        (applies && problem.unclipped().has_few_paths() && Lineariser::fits(problem)).then_some(
            Self {
                context,
                pieces: None,
            },
        )
    }

    fn begin(&mut self, meter: &mut Meter) -> Result<Finding, Reason> {
        let (context, problem) = (self.context, self.context.problem);
        let Some(tuner) = Tuner::new(context, meter) else {
            return Ok(Finding::GaveUp(Reason::NoInvariant));
        };
        meter.spend(tuner.local.work)?;
        let mut at_rest = None;
        if problem.monitor.conditions.goal.is_none() {
            if let Some(record) = tuner.tune(&Front::starts(problem), meter)? {
                let mut canvas = context.canvas.blank();
                match record.replay(problem, &mut canvas, meter) {
                    Ok(lemma) => {
                        return Ok(Finding::Proved(
                            lemma,
                            canvas,
                            Some(Derivation::SmallGain(record)),
                        ));
                    }
                    Err(Stop::Limit(reason)) => return Err(reason),
                    Err(Stop::Rule(_)) => {}
                }
            }
            let period = crate::settling::settled(problem).min(problem.end().min(NEAR_HORIZON));
            let rest = Front::of_zonotope(
                problem,
                period,
                tuner.local.centre.clone(),
                std::iter::empty(),
            );
            at_rest = tuner.tune(&rest, meter)?;
        }
        let may_last = problem.unclipped().has_tests() && problem.end() <= NEAR_HORIZON;
        if at_rest.is_some() || may_last {
            self.pieces = Pieces::comparing(tuner, at_rest, meter)?;
        }
        Ok(self
            .pieces
            .as_ref()
            .map_or(Finding::GaveUp(Reason::NoInvariant), |_| Finding::Pending))
    }
}

impl Strategy for SmallGain<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        match &mut self.pieces {
            Some(pieces) => pieces.advance(work, meter),
            None => self.begin(meter),
        }
    }

    fn is_on_course(&self) -> bool {
        self.pieces.as_ref().is_some_and(Pieces::is_on_course)
    }
}
