//! A few levels of each control, which stand for actions. A tree with only these at its leaves is learnt and tuned as a tree
//! of actions is. It chatters, but has no clip for a proof to enclose.

use soundwood_agents::ndarray::ArrayView2;
use soundwood_agents::{ActionValues, LearnError};
use soundwood_envs::{Law, Spec};
use soundwood_trees::Tree;

use crate::laws;

/// Each control has three levels, or else two, if that makes no more combinations than this.
const MAX_COMBINATIONS: usize = 16;

pub struct Levels {
    /// For each control, every combination's level of it.
    pub inputs: Vec<Vec<usize>>,
    /// Each combination.
    pub laws: Vec<Law>,
    /// The system's spaces, with an action for each combination.
    pub spec: Spec,
}

impl Levels {
    /// `None` unless there are a few controls, all with bounds.
    pub fn new(spec: &Spec) -> Option<Self> {
        let controls = &spec.controls;
        let is_bounded = controls
            .iter()
            .all(|control| (control.high - control.low).is_normal());
        let combinations = |levels: usize| levels.saturating_pow(controls.len() as u32);
        let levels = [3, 2]
            .into_iter()
            .find(|&levels| is_bounded && (2..=MAX_COMBINATIONS).contains(&combinations(levels)))?;
        let all = 0..combinations(levels);
        let level =
            |control: usize, combination: usize| combination / levels.pow(control as u32) % levels;
        let law = |combination| {
            laws::constant(controls, |at| {
                level(at, combination) as f64 / (levels - 1) as f64
            })
        };
        Some(Self {
            inputs: (0..controls.len())
                .map(|at| {
                    all.clone()
                        .map(|combination| level(at, combination))
                        .collect()
                })
                .collect(),
            laws: all.clone().map(law).collect(),
            spec: Spec {
                actions: all.map(|combination| combination.to_string()).collect(),
                ..spec.clone()
            },
        })
    }

    /// The tree of controls that a tree of these actions stands for.
    pub fn realised(&self, tree: &Tree) -> Option<Tree> {
        Tree::for_controls(&self.spec, &self.laws, tree.sums(), tree.nodes()).ok()
    }
}

/// A teacher of controls as one of levels: each is worth less the further it lies from the teacher's controls.
pub struct Rounded<'a>(pub &'a dyn ActionValues, pub &'a Levels);

impl ActionValues for Rounded<'_> {
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError> {
        let Levels { laws, spec, .. } = self.1;
        let mut taught = vec![0.0; observations.nrows() * spec.controls.len()];
        self.0.action_values(observations, &mut taught)?;
        for (values, taught) in values
            .chunks_mut(laws.len())
            .zip(taught.chunks(spec.controls.len()))
        {
            for (value, law) in values.iter_mut().zip(laws) {
                *value = 0.0;
                law.apply(
                    &spec.controls,
                    |_| 0.0,
                    |at, level| {
                        let control = &spec.controls[at];
                        *value -= ((level - control.held(taught[at].into()))
                            / (control.high - control.low) as f32)
                            .powi(2);
                    },
                );
            }
        }
        Ok(())
    }
}
