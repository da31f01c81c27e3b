//! The labelled states that VIPER keeps across rounds.

use rayon::prelude::*;
use soundwood_envs::Spec;

use super::Samples;
use crate::{ActionValues, LearnError};

/// One sample's value of one feature.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub value: f32,
    pub sample: u32,
}

pub struct Dataset {
    actions: usize,
    /// For each sample and action, the value lost against the teacher's choice.
    regrets: Vec<f32>,
    /// For each feature, the samples in ascending order.
    columns: Vec<Vec<Entry>>,
}

impl Dataset {
    pub fn new(spec: &Spec) -> Self {
        Self {
            actions: spec.actions.len(),
            regrets: Vec::new(),
            columns: vec![Vec::new(); spec.features.len()],
        }
    }

    pub fn add(
        &mut self,
        observations: &[f32],
        teacher: &dyn ActionValues,
    ) -> Result<(), LearnError> {
        let (features, first) = (self.features(), self.len() as u32);
        let labelled = Samples::label(observations.to_vec(), [features, self.actions], teacher)?;
        self.regrets.extend(labelled.regrets);
        (self.columns.par_iter_mut().enumerate()).for_each(|(feature, column)| {
            let values = observations.iter().skip(feature).step_by(features).copied();
            column.extend(
                (first..)
                    .zip(values)
                    .map(|(sample, value)| Entry { value, sample }),
            );
            // The stable sort finds the sorted old part, and merges the new one into it.
            column.sort_by(|one, other| one.value.total_cmp(&other.value));
        });
        Ok(())
    }

    /// At most `count` of the samples, evenly spread, by row.
    pub fn rows(&self, count: usize) -> Samples {
        let (features, stride) = (self.features(), self.len().div_ceil(count));
        let mut observations = vec![0.0; self.len().div_ceil(stride) * features];
        for (feature, column) in self.columns.iter().enumerate() {
            for entry in column
                .iter()
                .filter(|entry| (entry.sample as usize).is_multiple_of(stride))
            {
                observations[entry.sample as usize / stride * features + feature] = entry.value;
            }
        }
        Samples {
            features,
            actions: self.actions,
            observations,
            regrets: self
                .regrets
                .chunks(self.actions)
                .step_by(stride)
                .flatten()
                .copied()
                .collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.regrets.len() / self.actions
    }

    pub fn features(&self) -> usize {
        self.columns.len()
    }

    pub fn actions(&self) -> usize {
        self.actions
    }

    pub fn columns(&self) -> &[Vec<Entry>] {
        &self.columns
    }

    #[inline]
    pub fn regrets(&self, sample: u32) -> &[f32] {
        &self.regrets[sample as usize * self.actions..][..self.actions]
    }
}
