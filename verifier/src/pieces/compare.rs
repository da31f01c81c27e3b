//! Moving a piece by a comparison system, through a period in which the policy chatters.

use std::sync::Arc;

use soundwood_kernel::arithmetic::{Axes, Vector};
use soundwood_kernel::rules::pieces::{Period, Progress};
use soundwood_kernel::rules::small_gain::Region;
use soundwood_kernel::step::Linearisation;
use soundwood_kernel::{Failure, Problem};

use super::plan::Plan;
use crate::Meter;
use crate::linear::{Cache, Lineariser, Store, curved_variables};
use crate::small_gain::{LIMIT, Moves, chords, open_features};

/// A linearisation spans at least this share of a variable's scale: if that is curved, and if it is not.
const FLOORS: [f64; 2] = [1.0 / 32.0, 0.75];

/// A piece is cut at a threshold if its error is under this share of what a period moves it by.
const SHARP: f64 = 0.5;

/// The nanoseconds that a period takes, for each pair of variables and each leaf.
const LEAF_EFFORT: u64 = 40;

/// The axes along which chatter is bounded, and the linearisations along them.
#[derive(Clone)]
pub struct Chatter(Arc<Axes>, pub Store);

impl Chatter {
    pub fn new(problem: &Problem, plan: &Plan) -> Option<Self> {
        let (origin, forward) = plan
            .axes
            .as_ref()
            .filter(|axes| axes.0.len() == problem.carried && Lineariser::fits(problem))?;
        Some(Self(
            Arc::new(Axes::new(origin, forward, LIMIT)?),
            Store::default(),
        ))
    }
}

/// What became of a period.
pub enum Compared {
    /// The policy does one thing with the piece, or may as well part it.
    Needless,
    /// The piece is where it was. It should be halved across this direction, to be moved or else decided.
    TooWide(Vector),
    Done(Progress),
}

/// One thread's working memory.
pub struct Comparer<'a> {
    problem: &'a Problem<'a>,
    axes: Arc<Axes>,
    cache: Cache<'a, Arc<Linearisation>>,
    floors: Vec<f64>,
}

impl<'a> Comparer<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        plan: &Plan,
        Chatter(axes, store): &Chatter,
        meter: &Meter,
    ) -> Option<Self> {
        let [features, dynamics] = curved_variables(problem, &problem.stage_from(0));
        let curved = Vec::from_iter(features.iter().zip(dynamics).map(|(a, b)| *a || b));
        let lineariser = Lineariser::new(problem, &plan.scales, &curved, 2, meter)?;
        let floor = |(&is_curved, scale): (&bool, &f64)| scale * FLOORS[usize::from(!is_curved)];
        Some(Self {
            problem,
            axes: axes.clone(),
            cache: Cache::new(lineariser, Some(axes.clone()), store, meter),
            floors: curved.iter().zip(&plan.scales).map(floor).collect(),
        })
    }

    /// Takes a piece through a period that has just begun, if it reaches several leaves. Adds to `effort`.
    pub fn advance(&mut self, period: &mut Period, effort: &mut u64) -> Result<Compared, Failure> {
        let (problem, size) = (self.problem, self.problem.carried);
        let Some((ranges, quantities)) = period.look()? else {
            return Ok(Compared::Done(Progress::Closed));
        };
        let leaves = Vec::from_iter(problem.unclipped().leaves(&ranges, &ranges));
        if leaves.iter().all(|leaf| leaf.0 == leaves[0].0) {
            return Ok(Compared::Needless);
        }
        *effort += LEAF_EFFORT * (size * size * (leaves.len() + 4)) as u64;
        let hull = &period.piece().state().hull[..size];
        let mut linear = |action| {
            (self
                .cache
                .get(period.stage(), action, hull, &self.floors, Some))
            .cloned()
        };
        let (features, mut dynamics) = (linear(None), vec![None; problem.cases()]);
        for &(action, _) in &leaves {
            dynamics[action.index()] = linear(Some(action)).ok();
        }
        let features = features?;
        let region = Region {
            first: 0,
            axes: &self.axes,
            dynamics: &dynamics,
            features: &features,
        };
        let middle = Vec::from_iter(hull.iter().map(|range| range.middle()));
        let (system, chatters) = chords(
            (&region, problem.has_controls()),
            &leaves,
            &ranges,
            &middle,
            1.0,
        );

        let open = open_features(&leaves, &ranges);
        // Runs that pass straight through a threshold are told apart once, and exactly.
        let passes = |&feature: &usize| {
            let Moves { low, high } = chatters[feature];
            low * high > 0.0 && quantities[feature].rest.width() < SHARP * low.abs().min(high.abs())
        };
        if open.iter().all(passes) {
            return Ok(Compared::Needless);
        }
        // A chord is only as steep as its span is short. Halving shortens the part of that which the starts account for.
        let excess = |feature: &usize| {
            let quantity = &quantities[*feature];
            let spread = period.piece().region().spread(&quantity.direction);
            spread.width() / chatters[*feature].chatter().max(quantity.rest.width())
        };
        let widest = open.iter().copied().filter(|feature| excess(feature) > 1.0);
        match widest.max_by(|a, b| excess(a).total_cmp(&excess(b))) {
            Some(feature) => period
                .stay()
                .map(|()| Compared::TooWide(quantities[feature].direction)),
            None => period.advance_beside(&region, &system).map(Compared::Done),
        }
    }
}
