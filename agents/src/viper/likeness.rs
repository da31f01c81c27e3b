//! How closely a tree follows its teacher.

use soundwood_envs::Spec;
use soundwood_trees::Tree;

use crate::rollout::{Choices, acting, greedily};
use crate::{ActionValues, LearnError};

/// Enough states for a standard error under one percentage point.
const SAMPLE: usize = 3000;
/// Two controls are alike if they differ by at most this share of the span that the teacher uses.
const ALIKE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Likeness {
    /// The share of the states in which both take the same action, or set controls that are alike.
    pub agreement: f64,
    /// The root mean square of the differences between their controls, if they have any.
    pub distance: Option<f64>,
    /// The same as a share of the spans that the teacher uses; for actions, the share of states in which they differ.
    pub(super) gap: f64,
}

impl Likeness {
    /// On an even sample of the observations `seen`. `units` are half of the spans.
    pub(super) fn of(
        tree: &Tree,
        teacher: &dyn ActionValues,
        spec: &Spec,
        units: &[f64],
        seen: &[f32],
    ) -> Result<Self, LearnError> {
        let (states, width) = (seen.chunks(spec.features.len()), spec.controls.len());
        let stride = states.len().div_ceil(SAMPLE);
        let sample: Vec<f32> = states.step_by(stride).flatten().copied().collect();
        let (count, [mut own, mut taught]) = (
            sample.len() / spec.features.len(),
            <[Choices; 2]>::default(),
        );
        own.resize(count, spec);
        taught.resize(count, spec);
        acting(tree, spec)(&sample, &mut own)?;
        greedily(teacher, spec)(&sample, &mut taught)?;
        if width == 0 {
            let alike =
                (own.actions.iter().zip(&taught.actions)).filter(|(own, taught)| own == taught);
            let agreement = alike.count() as f64 / count as f64;
            return Ok(Self {
                agreement,
                distance: None,
                gap: 1.0 - agreement,
            });
        }
        let errors = Vec::from_iter(
            own.controls
                .iter()
                .zip(&taught.controls)
                .map(|(&own, &taught)| f64::from(own) - f64::from(taught)),
        );
        let shares = Vec::from_iter(
            errors
                .iter()
                .zip(units.iter().cycle())
                .map(|(error, unit)| error / (2.0 * unit)),
        );
        let size = |all: &[f64]| (all.iter().map(|x| x * x).sum::<f64>() / all.len() as f64).sqrt();
        let alike = shares
            .chunks(width)
            .filter(|shares| shares.iter().all(|share| share.abs() <= ALIKE));
        Ok(Self {
            agreement: alike.count() as f64 / count as f64,
            distance: Some(size(&errors)),
            gap: size(&shares),
        })
    }
}
