//! The statistics of Stable-Baselines3's `VecNormalize`, through which a network reads its observations.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::pickle::Pickle;
use crate::LearnError;
use crate::teacher::unusable;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalization {
    /// Each feature's mean and standard deviation.
    pub(crate) features: Vec<[f64; 2]>,
    /// The largest magnitude that the network is given.
    pub(crate) clip: f64,
}

impl Normalization {
    /// Reads the file of `VecNormalize.save`.
    pub fn from_pickle(bytes: &[u8]) -> Result<Self, LearnError> {
        let foreign = || {
            unusable(
                "this is truncated, or no file of `VecNormalize.save` for a Box of observations",
            )
        };
        let pickle = Pickle::read(bytes).ok_or_else(foreign)?;
        let number = |name| pickle.number(pickle.attribute(pickle.root, name)?);
        let floats = |name| {
            pickle.floats(pickle.attribute(pickle.attribute(pickle.root, "obs_rms")?, name)?)
        };
        if number("norm_obs").ok_or_else(foreign)? == 0.0 {
            return Ok(Self {
                features: Vec::new(),
                clip: f64::MAX,
            });
        }
        let read = || {
            let (means, variances, epsilon) = (floats("mean")?, floats("var")?, number("epsilon")?);
            let deviations = variances.iter().map(|variance| (variance + epsilon).sqrt());
            Some(Self {
                features: means
                    .iter()
                    .copied()
                    .zip(deviations)
                    .map(Into::into)
                    .collect(),
                clip: number("clip_obs")?.min(f64::MAX),
            })
        };
        read().ok_or_else(foreign)
    }

    /// Whether it changes no observation, as where only rewards were normalised.
    pub(crate) fn is_idle(&self) -> bool {
        self.features.is_empty()
    }

    pub(crate) fn check(&self, width: usize) -> Result<(), LearnError> {
        let is_sound = |&[mean, deviation]: &[f64; 2]| mean.is_finite() && deviation.is_normal();
        match self.features.len() {
            count if count != width => Err(unusable(format!(
                "its statistics are of {count} features, and it has {width}: are they another model's?"
            ))),
            _ if self.clip > 0.0 && self.features.iter().all(is_sound) => Ok(()),
            _ => Err(unusable(
                "its statistics hold NaN, infinity or a variance of 0",
            )),
        }
    }

    pub(crate) fn apply(&self, observations: ArrayView2<f32>) -> Array2<f32> {
        Array2::from_shape_fn(observations.dim(), |at| {
            let [mean, deviation] = self.features[at.1];
            ((f64::from(observations[at]) - mean) / deviation).clamp(-self.clip, self.clip) as f32
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::pickle::samples::{array, instance};
    use super::*;

    #[test]
    fn statistics_are_read_as_data_and_no_prefix_of_their_file_is() {
        let number = |value: f64| [b"G", &value.to_be_bytes()[..]].concat();
        let moments = instance(&[("mean", array(&[1.0, -2.0])), ("var", array(&[3.0, 0.0]))]);
        let attributes = [
            ("norm_obs", vec![0x88]),
            ("obs_rms", moments),
            ("clip_obs", b"K\x05".to_vec()),
            ("epsilon", number(1.0)),
        ];
        let file = [b"\x80\x05".to_vec(), instance(&attributes), b".".to_vec()].concat();
        let normalised = Normalization::from_pickle(&file)
            .unwrap()
            .apply(ndarray::aview2(&[[2.0, 9.0]]));
        assert_eq!(normalised, ndarray::arr2(&[[0.5, 5.0]]));
        assert!((0..file.len()).all(|end| Normalization::from_pickle(&file[..end]).is_err()));
    }
}
