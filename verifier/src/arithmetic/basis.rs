//! Which terms a Taylor model keeps, and how they multiply.

use std::ops::Range;

use super::MAX_DIMENSION;

/// Higher degrees cost more than the splitting that they save.
pub const MAX_DEGREE: usize = 4;

/// The most terms in a model; an index then fits a byte.
pub(super) const MAX_TERMS: usize = 256;

/// Terms fall into classes: 0 to [`MAX_DEGREE`] for the monomials of each degree, and then these.
pub(super) const SYMBOLS: usize = MAX_DEGREE + 1;
/// A parameter times an error symbol.
pub(super) const CROSS: usize = MAX_DEGREE + 2;
/// The remainder, which has a size and no terms.
pub(super) const REST: usize = MAX_DEGREE + 3;
pub(super) const CLASSES: usize = MAX_DEGREE + 4;

/// The terms in order: 1, the parameters, their higher monomials, the error symbols, the cross terms.
#[derive(Debug)]
pub struct Basis {
    pub parameters: usize,
    pub degree: usize,
    pub symbols: usize,
    /// For each monomial of degree 2 or more: an earlier monomial and a parameter's term, whose product it is.
    pub factors: Vec<(usize, usize)>,
    /// The number of terms, rounded up to whole vectors.
    pub stride: usize,
    /// The monomials of degree 2 that are squares.
    pub(super) squares: Vec<usize>,
    pub(super) classes: [Range<usize>; REST],
    /// `[a, b, c]` for each kept product of terms other than 1: term a times term b is term c.
    pub(super) products: Vec<[u8; 3]>,
    /// 1 where the product of two classes goes into the remainder.
    pub(super) dropped: [[f64; CLASSES]; CLASSES],
    /// The most products that add up to one term.
    pub(super) fan_in: usize,
}

impl Basis {
    /// `None` if there are too many terms. `degree` is from 1 to [`MAX_DEGREE`].
    pub fn new(parameters: usize, degree: usize, symbols: usize, cross: bool) -> Option<Self> {
        // A monomial is its parameters' exponents, a byte each, so multiplying is adding.
        const _: () = assert!(MAX_DIMENSION <= 8);
        let mut monomials = vec![0u64];
        let mut factors = Vec::new();
        let mut classes: [Range<usize>; REST] = std::array::from_fn(|_| 0..1);
        for class in 1..=MAX_DEGREE {
            let start = monomials.len();
            for parent in classes[class - 1].clone().filter(|_| class <= degree) {
                let last = monomials[parent].checked_ilog2().unwrap_or(0) as usize / 8;
                for parameter in last..parameters {
                    monomials.push(monomials[parent] + (1 << (8 * parameter)));
                    factors.extend((class > 1).then_some((parent, 1 + parameter)));
                }
            }
            classes[class] = start..monomials.len();
        }
        let crossed = monomials.len() + symbols;
        let terms = crossed + if cross { parameters * symbols } else { 0 };
        if terms > MAX_TERMS {
            return None;
        }
        (classes[SYMBOLS], classes[CROSS]) = (monomials.len()..crossed, crossed..terms);

        let mut products = Vec::new();
        let mut dropped = [[1.0; CLASSES]; CLASSES];
        for class in 0..REST {
            (dropped[0][class], dropped[class][0]) = (0.0, 0.0);
        }
        for (first, second) in (1..degree).flat_map(|a| (1..=degree - a).map(move |b| (a, b))) {
            dropped[first][second] = 0.0;
            for a in classes[first].clone() {
                for b in classes[second].clone() {
                    let product = monomials
                        .iter()
                        .position(|&m| m == monomials[a] + monomials[b]);
                    products
                        .push([a, b, product.expect("the degree is kept")].map(|term| term as u8));
                }
            }
        }
        if cross {
            (dropped[1][SYMBOLS], dropped[SYMBOLS][1]) = (0.0, 0.0);
            for swap in [false, true] {
                for (offset, term) in classes[CROSS].clone().enumerate() {
                    let (a, b) = (1 + offset / symbols, monomials.len() + offset % symbols);
                    products.push(
                        if swap { [b, a, term] } else { [a, b, term] }.map(|term| term as u8),
                    );
                }
            }
        }
        Some(Self {
            parameters,
            degree,
            symbols,
            factors,
            stride: terms.next_multiple_of(4),
            squares: classes[2]
                .clone()
                .filter(|&term| monomials[term].count_ones() == 1)
                .collect(),
            classes,
            products,
            dropped,
            // Each divisor of a monomial gives one product, and a cross term has four.
            fan_in: (1 << degree).max(4),
        })
    }

    /// The number of monomials, 1 included.
    pub fn monomials(&self) -> usize {
        self.classes[SYMBOLS].start
    }
}
