//! Chatter as a disturbance, in any number of variables: search for a region and a linear law that close the kernel's
//! small-gain rule.
//!
//! A relay is a linear law plus a bounded error, over a span of its quantity that is ours to choose. Each round encloses
//! the dynamics on the region, tunes the spans, and grows the region to what the comparison system then reaches.

mod law;
mod region;

use soundwood_kernel::arithmetic::{Ball, Interval};
use soundwood_kernel::rules::small_gain::{Comparison, Front, Response, small_gain};
use soundwood_kernel::{Failure, Problem};

use law::Law;
pub use region::Record;
use region::{Enclosed, Place};

use crate::certificate::Derivation;
use crate::linear::Lineariser;
use crate::local::Local;
use crate::picture::Canvas;
use crate::strategy::{Context, Finding, Stop, Strategy};
use crate::{Meter, Reason, paving};

/// For each try, the periods for which the starts are followed first.
const APPROACHES: [u64; 5] = [0, 8, 32, 128, 512];

/// A region that has not closed in this many rounds is growing for good.
const ROUNDS: usize = 24;

/// The region is this much wider than the last response, so that it comes to rest.
const WIDENING: f64 = 1.03;

/// The first spans are tried at these multiples of what the front and the chatter need.
const FIRST_SPANS: [f64; 6] = [1.0, 1.5, 2.2, 3.3, 5.0, 8.0];

/// Each span is then tried this many times wider and narrower, and at the root of that once neither helps, down to the last.
const FIRST_STRIDE: f64 = 1.3;
const LAST_STRIDE: f64 = 1.03;

/// A response that is this many times too large will not be tuned to fit.
const HOPELESS: f64 = 2.5;

/// Above every score of a stable loop.
const UNSTABLE: f64 = 1e6;

pub struct SmallGain<'a> {
    context: &'a Context<'a>,
    tries: usize,
    law: Option<(Law, Local)>,
    current: Option<Tuning>,
}

/// One front, and the region so far.
struct Tuning {
    approach: Option<paving::Setup>,
    front: Front,
    canvas: Canvas,
    /// The range of each variable.
    domain: Vec<Interval>,
    /// For each relay, the span on either side of its middle over which it counts as linear.
    spans: Vec<f64>,
    stride: f64,
    rounds: usize,
}

impl<'a> SmallGain<'a> {
    pub fn new(context: &'a Context<'a>) -> Option<Self> {
        let problem = context.problem;
        (problem.monitor.conditions.goal.is_none() && Lineariser::fits(problem)).then_some(Self {
            context,
            tries: 0,
            law: None,
            current: None,
        })
    }

    fn begin(&self, periods: u64, meter: &mut Meter) -> Result<Tuning, Stop> {
        let (context, mut canvas) = (self.context, self.context.canvas.blank());
        let approach = (periods > 0)
            .then(|| paving::approach(context, periods, meter).ok_or(Failure::Coarse))
            .transpose()?;
        let front = region::front(context.problem, approach.as_ref(), &mut canvas, meter)?;
        Ok(Tuning {
            approach,
            domain: front.hull(),
            front,
            canvas,
            spans: Vec::new(),
            stride: FIRST_STRIDE,
            rounds: 0,
        })
    }
}

/// What the comparison systems of one round are tried with.
struct Round<'r, 'a> {
    problem: &'a Problem<'a>,
    scales: &'r [f64],
    law: &'r Law,
    front: &'r Front,
    enclosed: &'r Enclosed,
    meter: &'r mut Meter,
}

impl Round<'_, '_> {
    /// The response where each relay's quantity has its span, and at least its range in `reach`; or how unstable the loop is.
    fn respond(
        &mut self,
        spans: &[f64],
        reach: Option<&[Interval]>,
        canvas: &mut Canvas,
    ) -> Result<Result<(Comparison, Response), f64>, Stop> {
        let (problem, region) = (self.problem, self.enclosed.region());
        let mut ranges = region.features.ranges.clone();
        for (relay, &span) in self.law.relays.iter().zip(spans) {
            ranges[relay.feature] = reach.map_or(Ball::new(relay.middle, span).bounds(), |reach| {
                widened(reach[problem.carried + relay.feature])
            });
        }
        let system = match self
            .law
            .comparison(problem, &region, spans, &ranges, self.scales)
        {
            Ok(system) => system,
            Err(growth) => {
                return Ok(self
                    .meter
                    .spend(5 + problem.carried.pow(3) as u64 / 100)
                    .map(|()| Err(growth))?);
            }
        };
        self.meter.spend(region::work(problem, &system))?;
        let response = small_gain(problem, self.front, &region, &system, canvas)?;
        Ok(Ok((system, response)))
    }

    /// How many times too large the response is for the spans, or for the claim; it fits at 1.
    fn score(&mut self, spans: &[f64]) -> Result<(f64, Option<Response>), Stop> {
        let response = match self.respond(spans, None, &mut Canvas::new(None))? {
            Ok((_, response)) => response,
            Err(growth) => return Ok((UNSTABLE * growth, None)),
        };
        let used = |(relay, span): (&law::Relay, &f64)| {
            (response.reach[self.problem.carried + relay.feature] - Interval::point(relay.middle))
                .magnitude()
                / span
        };
        // A soft maximum, so that one span can be tuned while another relay is the worst.
        let ratios = self.law.relays.iter().zip(spans).map(used).chain([excess(
            self.problem,
            self.front,
            &response.binding,
        )]);
        let ratios: Vec<f64> = ratios.collect();
        let worst = ratios
            .iter()
            .fold(0.0, |worst: f64, &ratio| worst.max(ratio));
        Ok((
            0.9 * worst + 0.1 * ratios.iter().sum::<f64>() / ratios.len() as f64,
            Some(response),
        ))
    }

    /// Takes the best of some choices of spans.
    fn improve(
        &mut self,
        best: &mut (Vec<f64>, f64, Option<Response>),
        choices: impl Iterator<Item = Vec<f64>>,
    ) -> Result<bool, Stop> {
        let before = best.1;
        for spans in choices {
            let (score, response) = self.score(&spans)?;
            if score < best.1 {
                *best = (spans, score, response);
            }
        }
        Ok(best.1 < before)
    }
}

fn widened(range: Interval) -> Interval {
    Ball::new(range.middle(), 0.5 * WIDENING * range.width()).bounds()
}

/// By what factor a box must shrink about its centre for `always` to hold on it.
fn excess(problem: &Problem, front: &Front, ranges: &[Interval]) -> f64 {
    /// Bisection finds it to a thousandth, between the inverse of this and this.
    const MOST: f64 = 16.0;
    let (stage, values) = (problem.stage_from(front.period()), &mut Vec::new());
    let Some(always) = stage.conditions().always else {
        return 0.0;
    };
    let halve = |(fails, holds): (f64, f64), _| {
        let factor = (fails * holds).sqrt();
        let shrunk = ranges[..problem.carried]
            .iter()
            .map(|range| Ball::new(range.middle(), 0.5 * range.width() / factor).bounds());
        match always.truth(
            &shrunk
                .chain(problem.passing.iter().copied())
                .collect::<Vec<_>>(),
            values,
        ) {
            Some(true) => (fails, factor),
            _ => (factor, holds),
        }
    };
    (0..12).fold((1.0 / MOST, MOST), halve).1
}

impl Tuning {
    /// One round. Fails if there is no hope left.
    fn round(
        &mut self,
        context: &Context,
        (law, local): &(Law, Local),
        meter: &mut Meter,
    ) -> Result<Option<Finding>, Stop> {
        let (problem, scales) = (context.problem, &context.survey.scales);
        let span = |(range, scale): (&Interval, &f64)| {
            [
                range.middle(),
                (0.5 * WIDENING * range.width()).max(1e-6 * scale),
            ]
        };
        let mut spans: Vec<[f64; 2]> = self.domain.iter().zip(scales).map(span).collect();
        if self.rounds == 0 {
            // The first response is the linear one, about where the runs end up.
            spans = local
                .centre
                .iter()
                .zip(scales)
                .map(|(&middle, scale)| [middle, 1e-3 * scale])
                .collect();
        }
        let place = Place {
            scales: scales.clone(),
            spans,
            forward: law.forward.clone(),
        };
        let enclosed = place.enclose(problem, self.front.period(), meter)?;
        let mut round = Round {
            problem,
            scales,
            law,
            front: &self.front,
            enclosed: &enclosed,
            meter,
        };

        let mut best = (Vec::new(), f64::INFINITY, None);
        if self.rounds == 0 {
            let mut on_front = vec![Interval::ZERO; local.features.values.len()];
            let affine = soundwood_kernel::arithmetic::Map {
                errors: vec![0.0; on_front.len()],
                ..local.features.clone()
            };
            affine.image(&self.domain, &mut on_front);
            let need = |(index, relay): (usize, &law::Relay)| {
                (on_front[relay.feature] - Interval::point(relay.middle))
                    .magnitude()
                    .max(law.chatter(index, local))
            };
            let needs: Vec<f64> = law.relays.iter().enumerate().map(need).collect();
            let factors = FIRST_SPANS
                .iter()
                .take(if needs.is_empty() { 1 } else { usize::MAX });
            round.improve(
                &mut best,
                factors.map(|factor| needs.iter().map(|need| factor * need).collect()),
            )?;
        } else {
            round.improve(&mut best, std::iter::once(self.spans.clone()))?;
        }
        if self.rounds > 0
            && let Some(response) = &best.2
        {
            // The tested quantities get just the ranges that they reach.
            let mut canvas = self.canvas.clone();
            if let Ok((
                system,
                Response {
                    lemma: Ok(lemma), ..
                },
            )) = round.respond(&best.0, Some(&response.reach), &mut canvas)?
            {
                let record = Record {
                    approach: self.approach.clone(),
                    place,
                    system,
                };
                return Ok(Some(Finding::Proved(
                    lemma,
                    canvas,
                    Some(Derivation::SmallGain(record)),
                )));
            }
        }
        // Tuning is worth its cost while the response does not fit, or leaves the nonlinear terms little room.
        let mut sweeps = 0;
        while best.1 < UNSTABLE
            && best.1 > if self.rounds == 0 { 0.7 } else { 0.95 }
            && self.stride > LAST_STRIDE
            && sweeps < 8
        {
            let mut has_gained = false;
            for relay in 0..law.relays.len() {
                let scaled = |factor: f64| {
                    (best.0.iter().enumerate())
                        .map(|(i, span)| if i == relay { factor * span } else { *span })
                        .collect::<Vec<f64>>()
                };
                let choices = [self.stride, 1.0 / self.stride].map(scaled);
                has_gained |= round.improve(&mut best, choices.into_iter())?;
            }
            self.stride = if has_gained {
                self.stride
            } else {
                self.stride.sqrt()
            };
            sweeps += 1;
        }
        let response = best
            .2
            .filter(|_| best.1 < HOPELESS && self.rounds < ROUNDS)
            .ok_or(Failure::Coarse)?;
        self.domain = response.reach[..problem.carried].to_vec();
        (self.spans, self.stride, self.rounds) = (
            best.0,
            self.stride.max(LAST_STRIDE.powi(2)),
            self.rounds + 1,
        );
        Ok(None)
    }
}

impl Strategy for SmallGain<'_> {
    fn advance(&mut self, work: u64, meter: &mut Meter) -> Result<Finding, Reason> {
        let (context, until) = (self.context, meter.work() + work);
        if self.law.is_none() {
            let local = Local::new(context.problem, &context.survey, meter);
            meter.spend(local.as_ref().map_or(0, |local| local.work))?;
            self.law = local.and_then(|local| {
                Some((
                    Law::new(context.problem, &local, &context.survey.scales)?,
                    local,
                ))
            });
        }
        while meter.work() < until {
            let periods = APPROACHES
                .get(self.tries)
                .filter(|&&periods| periods < context.problem.end());
            let (Some(law), Some(&periods)) = (&self.law, periods) else {
                return Ok(Finding::GaveUp(Reason::NoInvariant));
            };
            let tuning = self
                .current
                .take()
                .map_or_else(|| self.begin(periods, meter), Ok);
            match tuning.and_then(|mut tuning| Ok((tuning.round(context, law, meter)?, tuning))) {
                Ok((Some(finding), _)) => return Ok(finding),
                Ok((None, tuning)) => self.current = Some(tuning),
                Err(Stop::Rule(_)) => self.tries += 1,
                Err(Stop::Limit(reason)) => return Err(reason),
            }
        }
        Ok(Finding::Pending)
    }
}
