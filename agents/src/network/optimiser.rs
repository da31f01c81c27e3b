//! The loops that change weights: Adam, the gradient's norm, and the target network's update.

use multiversion::multiversion;

use super::panels::{Block, WIDTH, ZERO};

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;

/// The constants of one Adam step, with the bias corrections folded in.
#[derive(Clone, Copy)]
pub struct AdamStep {
    size: f32,
    epsilon: f32,
    clip: f32,
}

impl AdamStep {
    /// Step number `count`, from 1, on a gradient that is first multiplied by `clip`.
    pub fn new(count: i32, learning_rate: f32, clip: f32) -> Self {
        let root = (1.0 - BETA_2.powi(count)).sqrt();
        Self {
            size: learning_rate * root / (1.0 - BETA_1.powi(count)),
            epsilon: 1e-8 * root,
            clip,
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn sum_of_squares(blocks: &[Block]) -> f32 {
    let mut sums = ZERO;
    for block in blocks {
        for (sum, &value) in sums.0.iter_mut().zip(&block.0) {
            *sum = value.mul_add(value, *sum);
        }
    }
    sums.0.iter().sum()
}

/// One fused step of Adam (Kingma and Ba, 2015) with PyTorch's constants.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn adam(step: AdamStep, gradient: &[Block], moments: &mut [[Block; 2]], weights: &mut [Block]) {
    // Moments of dead units decay into subnormal numbers, which are slow on many processors.
    let flush = |moment: f32| if moment.abs() < 1e-30 { 0.0 } else { moment };
    for ((gradient, [mean, square]), weights) in gradient.iter().zip(moments).zip(weights) {
        for at in 0..WIDTH {
            let gradient = gradient.0[at] * step.clip;
            mean.0[at] = flush(BETA_1.mul_add(mean.0[at], (1.0 - BETA_1) * gradient));
            square.0[at] =
                flush(BETA_2.mul_add(square.0[at], (1.0 - BETA_2) * gradient * gradient));
            weights.0[at] -= step.size * mean.0[at] / (square.0[at].sqrt() + step.epsilon);
        }
    }
}

/// Moves `target` the share `tau` of the way to `source`.
#[multiversion(targets("x86_64+avx512f+avx512bw+bmi1", "x86_64+avx2+fma+bmi1"))]
pub fn blend(tau: f32, source: &[Block], target: &mut [Block]) {
    for (source, target) in source.iter().zip(target) {
        for (source, target) in source.0.iter().zip(&mut target.0) {
            *target = tau.mul_add(*source, (1.0 - tau) * *target);
        }
    }
}
