//! States that a teacher has labelled with controls, and the clipped affine law that fits some of them best.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use soundwood_envs::{Affine, Control, Spec};
use soundwood_trees::short_cut;

use super::Spread;
use crate::matrix::Symmetric;
use crate::rollout::{Choices, greedily, rows};
use crate::{ActionValues, LearnError};

/// The states in one question to the teacher.
const BATCH: usize = 128;
/// A state counts if it lies within this many widths of the teacher's own. Others are of runs that blew up.
const REACH: f64 = 2.0;
/// Runs spend most of their time at rest. So the teacher's states are cut into this many cells along each feature, and a
/// batch adds only a few from each.
const CELLS: f64 = 60.0;
const PER_CELL: usize = 3;
/// A sample's weight is its stake over the mean stake, within these limits: a proof turns on states of small stakes too.
const WEIGHTS: [f64; 2] = [0.25, 4.0];
/// A control within this share of its unit from a bound is taken to be at it, since tanh never gets there.
const AT_BOUND: f64 = 0.03;
/// Keeps gains finite where features move together, or where a step fits best.
pub(super) const RIDGE: f64 = 3e-5;
const REFITS: usize = 6;
/// A gain that moves its control by less than this share of its unit, over a feature's deviation, is dropped.
const NEGLIGIBLE: f64 = 0.004;
/// A law's numbers are rounded as a threshold among numbers of this share of the control's unit would be.
const FINENESS: f64 = 0.4;

#[derive(Clone)]
pub struct Demonstrations {
    pub(super) spec: Spec,
    /// Of each feature in the teacher's own states.
    ranges: Vec<[f64; 2]>,
    /// For each control, half of the span that the teacher uses.
    pub units: Vec<f64>,
    observations: Vec<f32>,
    controls: Vec<f32>,
    /// Empty without a critic.
    stakes: Vec<f32>,
}

/// A sample as a regression reads it.
pub(super) struct Point<'a> {
    pub observation: &'a [f32],
    /// The features in use, standardised, and then 1.
    pub inputs: Vec<f64>,
    /// In the controls' units.
    pub targets: Vec<f64>,
    pub weight: f64,
}

fn ranges(values: &[f32], width: usize) -> Vec<[f64; 2]> {
    let widen = |[low, high]: [f64; 2], &x: &f32| [low.min(x.into()), high.max(x.into())];
    let range =
        |at: usize| (values.iter().skip(at).step_by(width)).fold([f64::MAX, f64::MIN], widen);
    (0..width).map(range).collect()
}

impl Demonstrations {
    /// From the teacher's `own` observations, which lie one after another, and give the scale of everything.
    pub fn new(spec: &Spec, own: &[f32], teacher: &dyn ActionValues) -> Result<Self, LearnError> {
        let mut this = Self {
            spec: spec.clone(),
            ranges: ranges(own, spec.features.len()),
            units: Vec::new(),
            observations: Vec::new(),
            controls: Vec::new(),
            stakes: Vec::new(),
        };
        this.add(own, usize::MAX, teacher)?;
        let unit = |([low, high], control): ([f64; 2], &Control)| {
            let spans = [high - low, control.high - control.low];
            let is_wide =
                |span: &f64| (1e-6 * high.abs().max(f64::EPSILON)..f64::MAX).contains(span);
            spans
                .into_iter()
                .find(is_wide)
                .map_or(1.0, |span| span / 2.0)
        };
        let used = ranges(&this.controls, spec.controls.len());
        this.units = used.into_iter().zip(&spec.controls).map(unit).collect();
        Ok(this)
    }

    /// Has the teacher label at most `most` of these observations.
    pub fn add(
        &mut self,
        observations: &[f32],
        most: usize,
        teacher: &dyn ActionValues,
    ) -> Result<(), LearnError> {
        /// No fit reads more.
        const MOST: usize = 4000;
        let (width, mut counts) = (self.ranges.len(), FxHashMap::default());
        let is_news = |row: &&[f32]| {
            let cell = |(&x, [low, high]): (&f32, &[f64; 2])| {
                let place = if low < high {
                    (f64::from(x) - low) / (high - low)
                } else {
                    0.0
                };
                (x.is_finite() && (-REACH..=1.0 + REACH).contains(&place))
                    .then_some((CELLS * place) as i16)
            };
            let cell: Option<Vec<i16>> = row.iter().zip(&self.ranges).map(cell).collect();
            cell.is_some_and(|cell| {
                *counts
                    .entry(cell)
                    .and_modify(|count| *count += 1)
                    .or_insert(1)
                    <= PER_CELL
            })
        };
        let news: Vec<&[f32]> = observations.chunks(width).filter(is_news).collect();
        let stride = news.len().div_ceil(most.min(MOST)).max(1);
        let news: Vec<f32> = news
            .into_iter()
            .step_by(stride)
            .flatten()
            .copied()
            .collect();
        let label = |batch: &[f32]| {
            let mut choices = Choices::default();
            choices.resize(batch.len() / width, &self.spec);
            greedily(teacher, &self.spec)(batch, &mut choices)?;
            let stakes = teacher.stakes(rows(batch, width), &choices.controls);
            Ok((choices.controls, stakes.unwrap_or_default()))
        };
        let labels: Result<Vec<_>, LearnError> =
            news.par_chunks(BATCH * width).map(label).collect();
        for (controls, stakes) in labels? {
            self.controls.extend(controls);
            self.stakes.extend(stakes);
        }
        self.observations.extend(news);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.observations.len() / self.ranges.len()
    }

    pub(super) fn spread(&self) -> Spread {
        Spread::of(
            self.ranges.len(),
            self.observations.chunks(self.ranges.len()),
        )
    }

    /// At most `count` of the samples, evenly spread, with the `used` features as inputs.
    pub(super) fn points(&self, count: usize, used: &[usize], spread: &Spread) -> Vec<Point<'_>> {
        let (width, controls) = (self.ranges.len(), self.units.len());
        let usual = self
            .stakes
            .iter()
            .map(|&stake| f64::from(stake))
            .sum::<f64>()
            / self.stakes.len() as f64;
        let point = |at: usize| {
            let observation = &self.observations[at * width..][..width];
            let standard =
                |&i: &usize| (f64::from(observation[i]) - spread.means[i]) / spread.deviations[i];
            let stake = self.stakes.get(at).filter(|_| usual.is_normal());
            let targets = self.controls[at * controls..].iter().zip(&self.units);
            Point {
                observation,
                inputs: used.iter().map(standard).chain([1.0]).collect(),
                targets: targets
                    .map(|(&control, unit)| f64::from(control) / unit)
                    .collect(),
                weight: stake.map_or(1.0, |&stake| {
                    (f64::from(stake) / usual).clamp(WEIGHTS[0], WEIGHTS[1])
                }),
            }
        };
        let stride = self.count().div_ceil(count).max(1);
        (0..self.count()).step_by(stride).map(point).collect()
    }

    /// The weights of a control's inputs with the least squared error after clipping, and that error. A sample at a bound
    /// has none while the law lies beyond that bound, so each refit leaves those out.
    pub(super) fn regress(
        &self,
        points: &[&Point],
        control: usize,
        size: usize,
    ) -> (Vec<f64>, f64) {
        let Control { low, high, .. } = self.spec.controls[control];
        let [low, high] = [low, high].map(|end| end / self.units[control]);
        let total: f64 = points.iter().map(|point| point.weight).sum();
        let (mut is_out, mut best) = (vec![false; points.len()], (vec![0.0; size], f64::INFINITY));
        for _ in 0..REFITS {
            let (mut square, mut pull) =
                (Symmetric::diagonal(size, RIDGE * total), vec![0.0; size]);
            for (point, _) in points.iter().zip(&is_out).filter(|pair| !pair.1) {
                square.add_square(point.weight, &point.inputs);
                let target = point.weight * point.targets[control];
                (pull.iter_mut().zip(&point.inputs)).for_each(|(sum, x)| *sum += target * x);
            }
            let weights = square.cholesky().solve(pull);
            let (mut error, mut has_changed) = (0.0, false);
            for (point, is_out) in points.iter().zip(&mut is_out) {
                let value: f64 = weights.iter().zip(&point.inputs).map(|(w, x)| w * x).sum();
                let target = point.targets[control];
                let is_beyond = (value > target && target >= high - AT_BOUND)
                    || (value < target && target <= low + AT_BOUND);
                has_changed |= std::mem::replace(is_out, is_beyond) != is_beyond;
                error += point.weight * (value.clamp(low, high) - target).powi(2);
            }
            if error < best.1 {
                best = (weights, error);
            }
            if !has_changed {
                break;
            }
        }
        best
    }
}

impl Spread {
    /// A control's law in short decimals. `gains` are in its `unit`s for each deviation of a feature, and `level` is its
    /// value at the means, in the same units.
    pub fn short_law(&self, gains: &[f64], level: f64, unit: f64) -> Affine {
        let weight = |(gain, deviation): (&f64, &f64)| match gain.abs() < NEGLIGIBLE {
            true => 0.0,
            false => short_cut(
                gain * unit / deviation,
                gain.abs().max(1.0) * FINENESS * unit / deviation,
            ),
        };
        let weights: Vec<f64> = gains.iter().zip(&self.deviations).map(weight).collect();
        let at_means: f64 = weights
            .iter()
            .zip(&self.means)
            .map(|(w, mean)| w * mean)
            .sum();
        Affine::of_weights(
            &weights,
            short_cut(level * unit - at_means, FINENESS * unit),
        )
    }
}
