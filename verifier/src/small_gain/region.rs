//! Enclosing the dynamics on one box, for the search and for a certificate's replay alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soundwood_kernel::arithmetic::{Axes, Ball};
use soundwood_kernel::rules::small_gain::{Comparison, Front, Region, small_gain};
use soundwood_kernel::step::Linearisation;
use soundwood_kernel::{Failure, Lemma, Problem};

use crate::Meter;
use crate::certificate::are_scales;
use crate::linear::{Lineariser, curved_variables};
use crate::local::taken_actions;
use crate::picture::Canvas;
use crate::strategy::{Pool, Stop};

/// A remainder that is overestimated by a third can lose the proof, which degree 2 does to a sine.
const DEGREE: usize = 3;

/// The axes serve states up to this many scales from the centre.
pub const LIMIT: f64 = 1e4;

/// A box of states, and the rows of axes about its centre.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub scales: Vec<f64>,
    /// Each variable's middle and radius.
    pub spans: Vec<[f64; 2]>,
    pub forward: Vec<f64>,
    /// It serves every period from this one on.
    pub first: u64,
}

/// A comparison system that bounds some runs for good.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub place: Place,
    pub system: Comparison,
}

pub struct Enclosed {
    first: u64,
    axes: Axes,
    dynamics: Vec<Option<Arc<Linearisation>>>,
    features: Linearisation,
}

impl Enclosed {
    pub fn region(&self) -> Region<'_> {
        Region {
            first: self.first,
            axes: &self.axes,
            dynamics: &self.dynamics,
            features: &self.features,
        }
    }
}

impl Place {
    /// The dynamics and the features here.
    pub fn enclose<'a>(
        &self,
        problem: &'a Problem<'a>,
        meter: &mut Meter,
    ) -> Result<Enclosed, Stop> {
        are_scales(problem, &self.scales)?;
        let spans: Vec<Ball> = self
            .spans
            .iter()
            .map(|&[middle, radius]| Ball::new(middle, radius))
            .collect();
        let centre: Vec<f64> = spans.iter().map(|span| span.middle).collect();
        let axes = (spans.len() == problem.carried && Lineariser::fits(problem))
            .then(|| Axes::new(&centre, &self.forward, LIMIT));
        let (axes, stage) = (
            axes.flatten().ok_or(Failure::Misapplied)?,
            problem.stage_from(self.first),
        );
        let [features, dynamics] = curved_variables(problem, &stage);
        let curved: Vec<bool> = features
            .iter()
            .zip(dynamics)
            .map(|(a, b)| *a || b)
            .collect();
        let lineariser = || {
            Lineariser::new(problem, &self.scales, &curved, DEGREE, meter)
                .expect("the variables fit")
        };
        let wanted = taken_actions(problem)
            .into_iter()
            .map(Some)
            .chain([None])
            .collect();
        let mut results = Pool::default().map(wanted, meter, lineariser, |lineariser, action| {
            (
                action,
                lineariser.over(&stage, action, &spans, action.and(Some(&axes))),
                lineariser.take_effort(),
            )
        });
        meter.spend(results.iter().map(|result| result.2).sum::<u64>() / 1000)?;
        let features = results.pop().expect("the features come last").1?;
        let mut dynamics: Vec<_> = (0..problem.cases()).map(|_| None).collect();
        for (action, linear, _) in results {
            dynamics[action.map_or(0, |action| action.index())] = linear.ok().map(Arc::new);
        }
        Ok(Enclosed {
            first: self.first,
            axes,
            dynamics,
            features,
        })
    }
}

/// The work of a comparison system's response.
pub fn work(problem: &Problem, front: &Front, system: &Comparison) -> u64 {
    let (size, rows) = (
        problem.carried as u64,
        (problem.carried + system.ranges.len()) as u64,
    );
    let period =
        rows.div_ceil(8) * (size + 1) * (4 * size + 2 * front.order() as u64 + 8) / 3 + 8 * rows;
    5 + system.periods.min(problem.end()).saturating_mul(period) / 1000
}

impl Record {
    /// The dynamics and the features of its place.
    pub fn enclose<'a>(
        &self,
        problem: &'a Problem<'a>,
        meter: &mut Meter,
    ) -> Result<Enclosed, Stop> {
        (self.system.periods <= super::law::MAX_PERIODS)
            .then_some(())
            .ok_or(Failure::Misapplied)?;
        self.place.enclose(problem, meter)
    }

    /// For all runs, from their starts.
    pub fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        let (front, enclosed) = (Front::starts(problem), self.enclose(problem, meter)?);
        meter.spend(work(problem, &front, &self.system))?;
        let response = small_gain(problem, &front, &enclosed.region(), &self.system, canvas)?;
        response.closes?;
        Ok(response.lemma.ok_or(Failure::Misapplied)?)
    }
}
