//! The left side of an oblique test, and the gains of a law.

/// A weighted sum of features. It is taken in `f64` over the `f32` features, from the first term to the last, with each
/// product rounded before it is added.
#[derive(Clone, Debug, PartialEq)]
pub struct Sum(pub Vec<(usize, f64)>);

/// The value of a [`Sum`] of these terms.
#[inline]
pub(crate) fn weighted(terms: &[(usize, f64)], reading: impl Fn(usize) -> f32) -> f64 {
    let add = |sum, &(feature, weight): &(usize, f64)| sum + weight * f64::from(reading(feature));
    terms.iter().fold(0.0, add)
}

impl Sum {
    /// With a weight for each feature, in their order. A feature whose weight is 0 is not read.
    pub fn of_weights(weights: &[f64]) -> Self {
        let terms = weights.iter().copied().enumerate();
        Self(terms.filter(|term| term.1 != 0.0).collect())
    }

    /// This or its negative, whichever has a weight of 1 before any of -1, and whether that is the negative.
    pub fn upright(mut self) -> (Self, bool) {
        let is_flipped = self
            .0
            .iter()
            .find(|term| term.1.abs() == 1.0)
            .is_some_and(|term| term.1 < 0.0);
        if is_flipped {
            self.0.iter_mut().for_each(|term| term.1 = -term.1);
        }
        (self, is_flipped)
    }

    #[inline]
    pub fn value(&self, observation: &[f32]) -> f64 {
        weighted(&self.0, |feature| observation[feature])
    }

    /// As a formula. `term` writes a product, given its feature and the weight's magnitude.
    pub fn written(&self, term: impl Fn(usize, f64) -> String) -> String {
        let signed = |(at, &(feature, weight)): (usize, &(usize, f64))| {
            let sign = match (at, weight < 0.0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            };
            format!("{sign}{}", term(feature, weight.abs()))
        };
        self.0.iter().enumerate().map(signed).collect()
    }
}
