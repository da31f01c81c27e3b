//! Action values for each observation that was seen. Any other has the value 0 for every action.

use std::ops::Range;

use indexmap::IndexSet;
use ndarray::{Array2, ArrayView2};
use rustc_hash::FxBuildHasher;

#[derive(Clone, Debug)]
pub struct Table {
    /// The observations' bits, in the order of their rows.
    keys: IndexSet<Box<[u32]>, FxBuildHasher>,
    actions: usize,
    /// One row after another.
    pub values: Vec<f32>,
}

/// Adding 0 makes one number of 0 and -0.
fn key(observation: &[f32]) -> Box<[u32]> {
    observation.iter().map(|x| (x + 0.0).to_bits()).collect()
}

impl Table {
    pub fn new(actions: usize) -> Self {
        Self {
            keys: IndexSet::default(),
            actions,
            values: Vec::new(),
        }
    }

    /// A table with a row of `values` for each row of `observations`.
    pub fn from_arrays(observations: ArrayView2<f32>, values: ArrayView2<f32>) -> Self {
        let mut table = Self::new(values.ncols());
        for (observation, values) in observations.rows().into_iter().zip(values.rows()) {
            let row = table.row(&observation.to_vec());
            table.values[row].copy_from_slice(&values.to_vec());
        }
        table
    }

    /// The observations, of `width` features each, and their values.
    pub fn to_arrays(&self, width: usize) -> [Array2<f32>; 2] {
        let rows = self.keys.len();
        [
            Array2::from_shape_fn((rows, width), |(row, at)| {
                f32::from_bits(self.keys[row][at])
            }),
            Array2::from_shape_fn((rows, self.actions), |(row, at)| {
                self.values[row * self.actions + at]
            }),
        ]
    }

    pub fn get(&self, observation: &[f32]) -> Option<&[f32]> {
        let row = self.keys.get_index_of(&key(observation))?;
        Some(&self.values[row * self.actions..][..self.actions])
    }

    /// The place in `values` of an observation's row, which is added if it is missing.
    pub fn row(&mut self, observation: &[f32]) -> Range<usize> {
        let (row, _) = self.keys.insert_full(key(observation));
        self.values.resize(self.keys.len() * self.actions, 0.0);
        row * self.actions..(row + 1) * self.actions
    }
}
