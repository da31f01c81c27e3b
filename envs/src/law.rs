//! Continuous controls, and the laws that set them.

use std::sync::Arc;

use crate::sum::weighted;
use crate::{Network, Sum};

/// An input that a policy sets to any value in a range, for a period. An end may be infinite.
#[derive(Clone, Debug, PartialEq)]
pub struct Control {
    pub name: String,
    pub low: f64,
    pub high: f64,
}

impl Control {
    /// What is held when `value` is asked for.
    #[inline]
    pub fn held(&self, value: f64) -> f32 {
        value.clamp(self.low, self.high) as f32
    }
}

/// One control as a function of the `f32` features: a [`Sum`] of its terms, and then the offset.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    /// Each feature that it reads, and its weight.
    pub terms: Vec<(usize, f64)>,
    pub offset: f64,
}

impl Affine {
    /// With a weight for each feature, in their order. A feature whose weight is 0 is not read.
    pub fn of_weights(weights: &[f64], offset: f64) -> Self {
        let Sum(terms) = Sum::of_weights(weights);
        Self { terms, offset }
    }

    #[inline]
    pub fn value(&self, reading: impl Fn(usize) -> f32) -> f64 {
        weighted(&self.terms, reading) + self.offset
    }
}

/// A leaf of a tree of controls. Such a tree's [`Action`](crate::Action)s index its laws.
#[derive(Clone, Debug, PartialEq)]
pub enum Law {
    /// A function for each control.
    Affine(Vec<Affine>),
    Network(Arc<Network>),
}

impl Law {
    /// Its functions, if it is affine.
    pub fn affine(&self) -> &[Affine] {
        match self {
            Self::Affine(functions) => functions,
            Self::Network(_) => &[],
        }
    }

    pub fn network(&self) -> Option<&Arc<Network>> {
        match self {
            Self::Affine(_) => None,
            Self::Network(network) => Some(network),
        }
    }

    /// Each feature that it reads.
    pub fn features(&self) -> impl Iterator<Item = usize> {
        let terms = self.affine().iter().flat_map(|affine| &affine.terms);
        terms
            .map(|term| term.0)
            .chain(0..self.network().map_or(0, |network| network.inputs()))
    }

    /// Hands each control's index and held value to `set`.
    #[inline]
    pub fn apply(
        &self,
        controls: &[Control],
        reading: impl Fn(usize) -> f32,
        mut set: impl FnMut(usize, f32),
    ) {
        let mut hold = |(i, value): (usize, f64)| set(i, controls[i].held(value));
        match self {
            Self::Affine(functions) => functions
                .iter()
                .map(|affine| affine.value(&reading))
                .enumerate()
                .for_each(&mut hold),
            Self::Network(network) => {
                let inputs = self
                    .features()
                    .map(|feature| reading(feature).into())
                    .collect();
                network
                    .evaluate(inputs)
                    .into_iter()
                    .enumerate()
                    .for_each(&mut hold);
            }
        }
    }
}
