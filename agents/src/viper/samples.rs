//! Labelled states by row, and the directions along which they tell two actions apart.

use rayon::prelude::*;
use soundwood_envs::Action;
use soundwood_trees::short_weights;

use crate::matrix::Symmetric;
use crate::rollout::rows;
use crate::{ActionValues, LearnError};

/// The states in one question to the teacher, and so in one thread's share of the labelling.
const BATCH: usize = 512;

/// Keeps a regression's weights finite where the samples can be told apart without error.
const RIDGE: f64 = 1e-3;
const NEWTON_STEPS: usize = 6;
/// No sample counts for more than this quantile of them does.
const HEAVIEST: f64 = 0.9;
/// A weight below this share of the largest, in units of its feature's spread, is dropped.
const NEGLIGIBLE: f64 = 0.1;
/// A regression takes cubic time in its features, so it reads only this many: those that tell most alone.
const MAX_FEATURES: usize = 16;

#[derive(Clone, Debug)]
pub struct Samples {
    pub features: usize,
    pub actions: usize,
    pub observations: Vec<f32>,
    /// For each sample and action, the value lost against the teacher's choice.
    pub regrets: Vec<f32>,
}

/// The mean and the standard deviation of each feature.
pub struct Spread {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

impl Spread {
    pub fn of<'a>(features: usize, rows: impl Iterator<Item = &'a [f32]> + Clone) -> Self {
        let count = rows.clone().count().max(1) as f64;
        let mean = |value: &dyn Fn(&[f32]) -> f64| rows.clone().map(value).sum::<f64>() / count;
        let means: Vec<f64> = (0..features).map(|i| mean(&|row| row[i].into())).collect();
        let deviation = |i: usize| mean(&|row| (f64::from(row[i]) - means[i]).powi(2)).sqrt();
        Self {
            deviations: (0..features).map(|i| deviation(i).max(1e-9)).collect(),
            means,
        }
    }
}

impl Samples {
    /// Has the teacher label `observations`, which lie one after another.
    pub fn label(
        observations: Vec<f32>,
        [features, actions]: [usize; 2],
        teacher: &dyn ActionValues,
    ) -> Result<Self, LearnError> {
        if !observations.iter().all(|value| value.is_finite()) {
            return Err(LearnError::NotFinite("an observation"));
        }
        let mut regrets = vec![0.0; observations.len() / features * actions];
        (observations.par_chunks(BATCH * features))
            .zip(regrets.par_chunks_mut(BATCH * actions))
            .try_for_each(|(batch, values)| teacher.action_values(rows(batch, features), values))?;
        for values in regrets.chunks_mut(actions) {
            let best = values[Action::greedy(values).index()];
            values.iter_mut().for_each(|value| *value = best - *value);
        }
        if !regrets.iter().all(|regret| regret.is_finite()) {
            let cause = "it gave an action value that is NaN or infinite";
            return Err(LearnError::Teacher(cause.into()));
        }
        Ok(Self {
            features,
            actions,
            observations,
            regrets,
        })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.observations.len() / self.features).collect()
    }

    pub fn observation(&self, sample: usize) -> &[f32] {
        &self.observations[sample * self.features..][..self.features]
    }

    pub fn regrets(&self, sample: usize) -> &[f32] {
        &self.regrets[sample * self.actions..][..self.actions]
    }

    pub fn spread(&self, samples: &[usize]) -> Spread {
        Spread::of(
            self.features,
            samples.iter().map(|&at| self.observation(at)),
        )
    }

    /// A weight for each feature, along which `gains` rise: a ridge logistic regression of their signs, in which each of
    /// `samples` counts by its gain. It reads at most `most` of the `usable` features. The weights are short decimals.
    pub fn direction(
        &self,
        samples: &[usize],
        gains: &[f64],
        usable: &[usize],
        most: usize,
    ) -> Vec<f64> {
        let Spread { means, deviations } = self.spread(samples);
        let standard = |i: usize| {
            let value =
                |&at: &usize| (f64::from(self.observation(at)[i]) - means[i]) / deviations[i];
            samples.iter().map(value).collect()
        };
        let columns: Vec<Vec<f64>> = usable.iter().copied().map(standard).collect();
        let regression = Regression::new(&columns, gains);
        let best = |choices: &mut dyn Iterator<Item = Vec<usize>>| {
            let fits = choices.map(|used| (regression.fit(&used), used));
            fits.min_by(|a, b| a.0.1.total_cmp(&b.0.1))
        };
        let mut pool: Vec<usize> = (0..usable.len()).collect();
        if pool.len() > MAX_FEATURES {
            let losses: Vec<f64> = pool.iter().map(|&i| regression.fit(&[i]).1).collect();
            pool.sort_by(|&a, &b| losses[a].total_cmp(&losses[b]));
            pool.truncate(MAX_FEATURES);
        }
        let pairs = |(at, &a): (usize, &usize)| pool[..at].iter().map(move |&b| vec![b, a]);
        let found = match most {
            _ if most >= pool.len() => best(&mut [pool.clone()].into_iter()),
            1 => best(&mut pool.iter().map(|&i| vec![i])),
            _ => best(&mut pool.iter().enumerate().flat_map(pairs)),
        };
        let ((fitted, _), used) = found.expect("some feature is usable");
        let largest = fitted
            .iter()
            .fold(0.0, |largest: f64, x| largest.max(x.abs()));
        let mut standard = vec![0.0; self.features];
        for (&at, weight) in used.iter().zip(fitted) {
            standard[usable[at]] = match largest > 0.0 {
                true if weight.abs() < NEGLIGIBLE * largest => 0.0,
                true => weight,
                false => f64::from(at == used[0]),
            };
        }
        short_weights(&standard, &deviations)
    }
}

struct Regression<'a> {
    columns: &'a [Vec<f64>],
    /// Each sample's share of the whole, and whether its gain is positive.
    targets: Vec<(f64, bool)>,
}

impl<'a> Regression<'a> {
    fn new(columns: &'a [Vec<f64>], gains: &[f64]) -> Self {
        let mut sizes: Vec<f64> = gains.iter().map(|gain| gain.abs()).collect();
        let at = (HEAVIEST * sizes.len() as f64) as usize;
        let heaviest = *sizes.select_nth_unstable_by(at, f64::total_cmp).1;
        let weight = |gain: &f64| gain.abs().min(heaviest) + f64::EPSILON;
        let total: f64 = gains.iter().map(weight).sum();
        Self {
            columns,
            targets: gains
                .iter()
                .map(|gain| (weight(gain) / total, *gain > 0.0))
                .collect(),
        }
    }

    /// The weights of the `used` columns by Newton's method, and about the loss that is left.
    fn fit(&self, used: &[usize]) -> (Vec<f64>, f64) {
        let size = used.len() + 1;
        let (mut weights, mut row, mut loss) = (vec![0.0; size], vec![1.0; size], 0.0);
        for step in 1..=NEWTON_STEPS {
            let mut gradient: Vec<f64> = weights.iter().map(|weight| RIDGE * weight).collect();
            let mut hessian = Symmetric::diagonal(size, RIDGE);
            for (sample, &(share, is_positive)) in self.targets.iter().enumerate() {
                (row.iter_mut().zip(used)).for_each(|(x, &i)| *x = self.columns[i][sample]);
                let logit: f64 = row.iter().zip(&weights).map(|(x, w)| x * w).sum();
                let chance = 1.0 / (1.0 + pxfm::f_exp(-logit.clamp(-30.0, 30.0)));
                let miss = chance - f64::from(is_positive);
                (gradient.iter_mut().zip(&row)).for_each(|(sum, x)| *sum += share * miss * x);
                hessian.add_square(share * chance * (1.0 - chance), &row);
                if step == NEWTON_STEPS {
                    loss -= share * pxfm::f_log(1.0 - miss.abs());
                }
            }
            let change = hessian.cholesky().solve(gradient);
            (weights.iter_mut().zip(change)).for_each(|(weight, change)| *weight -= change);
        }
        weights.pop();
        (weights, loss)
    }
}
