//! Hill climbing on a linear policy (after Kimura, Yamamura and Kobayashi, 1995).
//!
//! The best weights so far and a noisy copy play the same few episodes, so that luck favours neither, and the copy is
//! kept unless it does worse.

use ndarray::{Array1, Array2, Axis, aview1, concatenate, s};
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use soundwood_envs::{Action, Spec, Step};

use super::{Classic, Scaling};
use crate::network::{Activation, Layer, Mlp};
use crate::rollout::fresh_seeds;
use crate::{LearnError, Teacher};

/// Episodes for each side of a match.
const EPISODES: usize = 4;

/// The noise, as a share of the weights' size, is drawn on a logarithmic scale between these: small steps refine, and
/// large ones leave a plateau.
const NOISE: std::ops::Range<f32> = -2.5..1.0;

pub struct HillClimbing<'a> {
    spec: &'a Spec,
    /// The best and its copy: a row for each action, with its bias last.
    weights: [Array2<f32>; 2],
    returns: [f64; 2],
    first_seed: u64,
    /// The finished episodes of this match.
    played: usize,
}

impl<'a> HillClimbing<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        let zeros = Array2::zeros((spec.actions.len(), spec.features.len() + 1));
        Self {
            spec,
            weights: [zeros.clone(), zeros],
            returns: [0.0; 2],
            first_seed: 0,
            played: 0,
        }
    }
}

impl Classic for HillClimbing<'_> {
    fn begin(&mut self, rng: &mut Pcg64) -> u64 {
        if self.played == 0 {
            let noise = rng.random_range(NOISE).exp();
            let copy = self.weights[0]
                .mapv(|weight| weight + noise * rng.sample::<f32, _>(StandardNormal));
            // Scaling changes no action, and keeps the noise in proportion.
            let size = (copy.pow2().sum() / copy.len() as f32).sqrt();
            (self.weights[1], self.returns, self.first_seed) =
                (copy / size, [0.0; 2], fresh_seeds(rng, EPISODES).start);
        }
        self.first_seed + (self.played / 2) as u64
    }

    fn act(&mut self, observation: &[f32], _: f64, _: &mut Pcg64) -> Result<Action, LearnError> {
        let weights = &self.weights[self.played % 2];
        let scores =
            weights.slice(s![.., ..-1]).dot(&aview1(observation)) + weights.slice(s![.., -1]);
        Ok(Action::greedy(&scores.to_vec()))
    }

    fn learn(&mut self, step: Step, _: &[f32], _: f64) -> Result<bool, LearnError> {
        self.returns[self.played % 2] += step.reward;
        self.played += usize::from(step.terminated || step.truncated);
        let is_decided = self.played == 2 * EPISODES;
        if is_decided && self.returns[1] >= self.returns[0] {
            self.weights.swap(0, 1);
        }
        self.played %= 2 * EPISODES;
        Ok(is_decided)
    }

    /// As a network: x = relu(x) - relu(-x).
    fn teacher(&self, scaling: &Scaling) -> Result<Teacher, LearnError> {
        let (width, weights) = (self.spec.features.len(), &self.weights[0]);
        let (identity, slopes) = (Array2::eye(width), weights.slice(s![.., ..-1]));
        let layers = vec![
            Layer {
                weight: concatenate![Axis(0), identity, identity.mapv(|x: f32| -x)],
                bias: Array1::zeros(2 * width),
            },
            Layer {
                weight: concatenate![Axis(1), slopes, slopes.mapv(|x| -x)],
                bias: weights.slice(s![.., -1]).to_owned(),
            },
        ];
        let mlp = Mlp {
            layers,
            activation: Activation::Relu,
        };
        let mlp = scaling.folded_into(mlp);
        Teacher::new(self.spec.features.clone(), self.spec.actions.clone(), &mlp)
    }
}
