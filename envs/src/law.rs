//! Continuous controls, and the affine laws that set them.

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

/// One control as a function of the `f32` features. It is summed in `f64` from the first term to the last, with each
/// product rounded before it is added. The offset comes last.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    /// Each feature that it reads, and its weight.
    pub terms: Vec<(usize, f64)>,
    pub offset: f64,
}

impl Affine {
    /// With a weight for each feature, in their order. A feature whose weight is 0 is not read.
    pub fn of_weights(weights: &[f64], offset: f64) -> Self {
        let terms = weights.iter().copied().enumerate();
        Self {
            terms: terms.filter(|term| term.1 != 0.0).collect(),
            offset,
        }
    }

    #[inline]
    pub fn value(&self, reading: impl Fn(usize) -> f32) -> f64 {
        let add =
            |sum, &(feature, weight): &(usize, f64)| sum + weight * f64::from(reading(feature));
        self.terms.iter().fold(0.0, add) + self.offset
    }
}

/// A leaf of a tree of controls: a function for each control. Such a tree's [`Action`](crate::Action)s index its laws.
pub type Law = Vec<Affine>;
