//! A built-in's step, compiled for one run and for vector lanes.

use std::array::from_fn;
use std::sync::Arc;

use multiversion::multiversion;

use super::{Context, Dynamics};
use crate::number::Quick;
use crate::{Float, LANES, Lanes, Number};

/// Takes the constants and a simulator's inputs; gives the next state, the reward and whether the episode ends.
type Step<N> = fn(&[f64], &[N], &mut [N]);

#[derive(Clone, Debug)]
pub struct Native {
    pub(crate) constants: Arc<[f64]>,
    pub(crate) scalar: Step<f64>,
    pub(crate) wide: Step<Lanes<f64>>,
    pub(crate) narrow: Step<Lanes<f32>>,
}

impl Native {
    pub(super) fn new<D: Dynamics<S, C>, const S: usize, const C: usize>(
        constants: [f64; C],
    ) -> Self {
        Self {
            constants: constants.into(),
            scalar: |constants, inputs, outputs| {
                step::<D, f64, S, C>(
                    from_fn(|i| constants[i]),
                    |i| inputs[i],
                    |i, x| outputs[i] = x,
                );
            },
            wide: step_lanes::<D, f64, S, C>,
            narrow: step_lanes::<D, f32, S, C>,
        }
    }
}

#[inline(always)]
fn step<D: Dynamics<S, C>, N: Number, const S: usize, const C: usize>(
    constants: [N; C],
    input: impl Fn(usize) -> N,
    mut output: impl FnMut(usize, N),
) {
    let context = Context {
        constants,
        action: input(S),
        period: input(S + 1 + usize::from(D::CONTROL.is_some())),
    };
    let state = from_fn(input);
    let next = D::next(state, context);
    let (reward, terminated) = D::outcome(next, constants);
    let reward = D::cost(state, context.action).map_or(reward, |cost| reward - cost);
    for (i, &x) in next.iter().enumerate() {
        output(i, x);
    }
    output(S, reward);
    output(S + 1, terminated);
}

/// The loop's body has no branch and no call, so the compiler turns it into vector instructions.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn step_lanes<D: Dynamics<S, C>, F: Float, const S: usize, const C: usize>(
    constants: &[f64],
    inputs: &[Lanes<F>],
    outputs: &mut [Lanes<F>],
) {
    let constants = from_fn(|i| Quick::<F>::of(constants[i]));
    let (inputs, outputs) = (&inputs[..S + 3], &mut outputs[..S + 2]);
    for lane in 0..LANES {
        step::<D, _, S, C>(
            constants,
            |i| Quick(inputs[i].0[lane]),
            |i, x| outputs[i].0[lane] = x.0,
        );
    }
}
