//! The scale on which a network sees its inputs.

use ndarray::{ArrayView2, Axis};

use crate::network::Mlp;

/// A learner sees `(input - mean) * scale`.
#[derive(Clone)]
pub struct Scaling {
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
}

impl Scaling {
    pub fn identity(width: usize) -> Self {
        Self {
            mean: vec![0.0; width],
            scale: vec![1.0; width],
        }
    }

    /// Gives `observations` mean 0 and deviation 1.
    pub fn of(observations: ArrayView2<f32>) -> Self {
        let observations = observations.mapv(f64::from);
        let Some(mean) = observations.mean_axis(Axis(0)) else {
            return Self::identity(observations.ncols());
        };
        // A feature that has not moved yet keeps its own scale.
        let inverse = |deviation: f64| {
            if deviation > 1e-9 {
                deviation.recip() as f32
            } else {
                1.0
            }
        };
        Self {
            mean: mean.mapv(|mean| mean as f32).to_vec(),
            scale: observations.std_axis(Axis(0), 0.0).mapv(inverse).to_vec(),
        }
    }

    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// Replaces `inputs` with these rows, scaled.
    #[inline]
    pub fn load<'o>(&self, rows: impl IntoIterator<Item = &'o [f32]>, inputs: &mut Vec<f32>) {
        inputs.clear();
        for row in rows {
            let scaling = row.iter().zip(&self.mean).zip(&self.scale);
            inputs.extend(scaling.map(|((value, mean), scale)| (value - mean) * scale));
        }
    }

    /// Turns a network of scaled inputs into the same function of raw ones. Inputs past its width stay as they are.
    pub fn folded_into(&self, mut mlp: Mlp) -> Mlp {
        let first = &mut mlp.layers[0];
        let mut scaled = first.weight.slice_mut(ndarray::s![.., ..self.width()]);
        scaled *= &ndarray::aview1(&self.scale);
        first.bias -= &scaled.dot(&ndarray::aview1(&self.mean));
        mlp
    }
}
