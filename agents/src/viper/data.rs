//! The labelled states that VIPER keeps across rounds.

use rayon::prelude::*;
use soundwood_envs::Spec;

use crate::rollout::rows;
use crate::teacher::greedy;
use crate::{ActionValues, LearnError};

/// The states in one question to the teacher, and so in one thread's share of the labelling.
const BATCH: usize = 512;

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
    /// The features that are kept as 0, so that no split can use them.
    pub hidden: Vec<usize>,
}

impl Dataset {
    pub fn new(spec: &Spec) -> Self {
        Self {
            actions: spec.actions.len(),
            regrets: Vec::new(),
            columns: vec![Vec::new(); spec.features.len()],
            hidden: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        observations: &[f32],
        teacher: &dyn ActionValues,
    ) -> Result<(), LearnError> {
        let (features, first) = (self.features(), self.len() as u32);
        if !observations.iter().all(|value| value.is_finite()) {
            return Err(LearnError::NotFinite("an observation"));
        }
        let mut values = vec![0.0; observations.len() / features * self.actions];
        (observations.par_chunks(BATCH * features))
            .zip(values.par_chunks_mut(BATCH * self.actions))
            .try_for_each(|(batch, values)| teacher.action_values(rows(batch, features), values))?;
        for values in values.chunks_mut(self.actions) {
            let best = values[greedy(values).index()];
            values.iter_mut().for_each(|value| *value = best - *value);
        }
        if !values.iter().all(|regret| regret.is_finite()) {
            let cause = "it gave an action value that is NaN or infinite";
            return Err(LearnError::Teacher(cause.into()));
        }
        self.regrets.extend(values);
        (self.columns.par_iter_mut().enumerate()).for_each(|(feature, column)| {
            let is_hidden = self.hidden.contains(&feature);
            let values = observations
                .iter()
                .skip(feature)
                .step_by(features)
                .map(|&value| if is_hidden { 0.0 } else { value });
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
