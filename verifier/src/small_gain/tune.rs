//! Finding a comparison system for one front.
//!
//! A relay is a linear law plus a bounded error, over the range of its quantity. Those ranges and the region grow from
//! the front until they hold what the comparison system reaches.

use soundwood_envs::Clause;
use soundwood_kernel::arithmetic::{Ball, Interval};
use soundwood_kernel::rules::small_gain::{Comparison, Front, Region, Response, small_gain};
use soundwood_kernel::{Failure, Problem};

use super::law;
use super::region::{self, Place, Record};
use crate::local::Local;
use crate::picture::Canvas;
use crate::strategy::{Context, Stop};
use crate::{Meter, Reason};

/// A region that has not closed in this many rounds is growing for good, and so are ranges in this many steps of one.
const ROUNDS: usize = 24;
const STEPS: usize = 40;

/// A range or the region is this much wider than the last response, so that it comes to rest.
const WIDENING: f64 = 1.02;

/// In one step a range grows by at most this share of its width at each end. A chord that is too steep overshoots.
const STRIDE: f64 = 0.15;

/// The chord leaves the least input, but a flatter line may pass less of it on to what the claim is about.
const STEEPNESS: [f64; 2] = [1.0, 0.85];

pub struct Tuner<'a> {
    pub context: &'a Context<'a>,
    pub local: Local,
    /// The rows of the axes.
    pub forward: Vec<f64>,
}

fn widened(range: Interval) -> Interval {
    Ball::new(range.middle(), 0.5 * WIDENING * range.width()).bounds()
}

impl<'a> Tuner<'a> {
    pub fn new(context: &'a Context<'a>, meter: &Meter) -> Option<Self> {
        let local = Local::new(context.problem, &context.survey, meter)?;
        let forward = law::axes(context.problem, &local, &context.survey.scales)?;
        Some(Self {
            context,
            local,
            forward,
        })
    }

    /// A comparison system that bounds the runs from a front, if one is found.
    pub fn tune(&self, front: &Front, meter: &mut Meter) -> Result<Option<Record>, Reason> {
        let problem = self.context.problem;
        for steepness in STEEPNESS {
            match self.grow((front, steepness), meter) {
                Ok(record) => return Ok(Some(record)),
                Err(Stop::Limit(reason)) => return Err(reason),
                Err(Stop::Rule(Failure::Breaks(_))) if problem.unclipped().has_tests() => {}
                Err(Stop::Rule(_)) => break,
            }
        }
        Ok(None)
    }

    fn grow(&self, (front, steepness): (&Front, f64), meter: &mut Meter) -> Result<Record, Stop> {
        let (problem, scales) = (self.context.problem, &self.context.survey.scales);
        // The first response is the linear one, about where the runs end up; or are, if they have come some way.
        let centre = if front.period() == 0 {
            &self.local.centre[..]
        } else {
            front.centre()
        };
        let mut ranges = Vec::new();
        let near = |(&middle, scale): (&f64, &f64)| Ball::new(middle, 1e-3 * scale).bounds();
        let mut domain = Vec::from_iter(centre.iter().zip(scales).map(near));
        for _ in 0..ROUNDS {
            let span = |(range, scale): (&Interval, &f64)| {
                [range.middle(), (0.5 * range.width()).max(1e-6 * scale)]
            };
            let place = Place {
                scales: scales.clone(),
                spans: domain.iter().zip(scales).map(span).collect(),
                forward: self.forward.clone(),
                first: if problem.is_time_varying() {
                    front.period()
                } else {
                    0
                },
            };
            let enclosed = place.enclose(problem, meter)?;
            let region = enclosed.region();
            let features = &region.features.map;
            let on_front = |feature: usize| {
                front.range(features.row(feature), &features.origin)
                    + Interval::point(features.values[feature])
            };
            ranges.extend((ranges.len()..features.values.len()).map(on_front));
            let (system, response) =
                self.respond((front, steepness), &region, &mut ranges, meter)?;
            match response.closes {
                Ok(()) => return Ok(Record { place, system }),
                // A larger region only reaches further.
                Err(Failure::Coarse) if is_safe(problem, front, &response.binding) => {}
                Err(Failure::Coarse) => return Err(Failure::Breaks(Clause::Always).into()),
                Err(failure) => return Err(failure.into()),
            }
            domain = response.reach[..problem.carried]
                .iter()
                .copied()
                .map(widened)
                .collect();
        }
        Err(Failure::Coarse.into())
    }

    /// Widens the `ranges` of the tested quantities until they hold the response.
    fn respond(
        &self,
        (front, steepness): (&Front, f64),
        region: &Region,
        ranges: &mut [Interval],
        meter: &mut Meter,
    ) -> Result<(Comparison, Response), Stop> {
        let (problem, scales) = (self.context.problem, &self.context.survey.scales);
        let mut tested = Vec::from_iter(problem.unclipped().tests().map(|test| test.quantity));
        tested.sort_unstable();
        tested.dedup();
        let size = |feature: usize| {
            let slopes = region.features.map.row(feature).iter().zip(scales);
            slopes
                .map(|(slope, scale)| slope.abs() * scale)
                .sum::<f64>()
                + region.features.ranges[feature].width()
        };
        for _ in 0..STEPS {
            let (system, chatters) = law::comparison(problem, region, (ranges, steepness), scales);
            meter.spend(
                5 + (problem.carried.pow(3) + problem.unclipped().nodes() * ranges.len()) as u64
                    / 100,
            )?;
            let response = system.map(|system| {
                meter.spend(region::work(problem, front, &system))?;
                let response = small_gain(problem, front, region, &system, &mut Canvas::new(None))?;
                Ok::<_, Stop>((system, response))
            });
            let (response, mut holds) = (response.transpose()?, true);
            for &quantity in &tested {
                // An unstable loop reaches everything, by way of the quantities that are open.
                let reach = match &response {
                    Some((_, response)) => response.reach[problem.carried + quantity],
                    None if chatters[quantity].chatter() > 0.0
                        || chatters.iter().all(|moves| moves.chatter() == 0.0) =>
                    {
                        Interval::ENTIRE
                    }
                    None => continue,
                };
                let range = &mut ranges[quantity];
                holds &= range.contains(reach);
                let least = chatters[quantity].chatter().max(0.05 * size(quantity));
                let most = *range + Interval::around_zero(STRIDE * range.width().max(least));
                *range = if range.contains(reach) {
                    *range
                } else {
                    range.hull(most.narrowed(if reach.is_bounded() {
                        widened(reach).hull(*range)
                    } else {
                        most
                    }))
                };
            }
            match response {
                Some(found) if holds => return Ok(found),
                None if tested.is_empty() => break,
                _ => {}
            }
        }
        Err(Failure::Coarse.into())
    }
}

/// Whether `always` holds on a box.
fn is_safe(problem: &Problem, front: &Front, ranges: &[Interval]) -> bool {
    let (stage, ranges) = (
        problem.stage_from(front.period()),
        [&ranges[..problem.carried], &problem.passing].concat(),
    );
    (stage.conditions().always)
        .is_none_or(|always| always.truth(&ranges, &mut Vec::new()) == Some(true))
}
