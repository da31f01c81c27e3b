//! Which terms a Taylor model keeps, and how they multiply.

use std::array::from_fn;
use std::ops::Range;

use super::MAX_DIMENSION;

/// Higher degrees cost more than the splitting that they save.
pub const MAX_DEGREE: usize = 4;

/// The most terms in a model; an index then fits a byte.
pub(super) const MAX_TERMS: usize = 256;

/// Rows are worked on in chunks of one vector register: a wide one if they have more terms than a short row.
pub(super) const SHORT_LANES: usize = 4;
pub(super) const LONG_LANES: usize = 8;
const SHORT_ROW: usize = 20;

/// The most numbers in all tiles.
pub(super) const MAX_TILED: usize = 2048;

/// A number for each class of terms.
pub(super) type Classes = [f64; 4];

/// Which terms a model has, beside an error symbol for each variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Terms {
    pub parameters: usize,
    /// Only the first so many parameters occur in monomials above degree 1.
    pub curved: usize,
    pub degree: usize,
    /// Whether each parameter times each symbol is kept.
    pub cross: bool,
}

impl Terms {
    /// No parameter: a model is a zonotope of errors.
    pub const NONE: Self = Self::affine(0);

    pub const fn affine(parameters: usize) -> Self {
        Self {
            parameters,
            curved: 0,
            degree: 1,
            cross: false,
        }
    }
}

/// The terms in order: 1, the parameters, their higher monomials, the error symbols, and the cross terms, which are
/// each parameter times each symbol.
///
/// Four classes of terms have products that may be kept: the monomials of degree 1, 2 and 3, and the symbols.
#[derive(Debug)]
pub struct Basis {
    pub terms: Terms,
    pub symbols: usize,
    /// For each monomial of degree 2 or more: an earlier monomial and a parameter's term, whose product it is.
    pub factors: Vec<(usize, usize)>,
    /// The number of terms, rounded up to whole chunks.
    pub(super) stride: usize,
    /// Empty unless cross terms are kept.
    pub(super) crossed: Range<usize>,
    /// The monomials of degree 2 that are squares.
    pub(super) squares: Vec<usize>,
    /// `[i, j]` for each tile of the product of rows a and b: the chunk `aᵢ bₖ + bᵢ aₖ`, with k from j on.
    pub(super) tiles: Vec<[u8; 2]>,
    /// For each kept product of two terms other than 1: its place among the tiles' numbers, and the term that it is.
    /// The product of a term with itself is there twice over.
    pub(super) pairs: Vec<(u16, u8)>,
    pub(super) doubles: Vec<(u16, u8)>,
    pub(super) has_products: bool,
    /// For each class with a kept product: its first chunk, and from there on 1 at its terms and 0 at others.
    pub(super) classes: [(usize, Vec<f64>); 4],
    /// 1 where the products of two classes are kept.
    pub(super) kept: [Classes; 4],
}

impl Basis {
    /// `None` if there are too many terms, or the degree is not from 1 to [`MAX_DEGREE`].
    pub fn new(terms: Terms, symbols: usize) -> Option<Self> {
        let Terms {
            parameters,
            curved,
            degree,
            cross,
        } = terms;
        let fits = curved <= parameters.min(MAX_DIMENSION) && parameters < MAX_TERMS;
        (fits && (1..=MAX_DEGREE).contains(&degree) && (!cross || curved == parameters))
            .then_some(())?;
        // A monomial is its parameters' exponents, a byte each, so multiplying is adding.
        const _: () = assert!(MAX_DIMENSION <= 8);
        /// Stands for a parameter that is not curved: its degree is too high for any product to be kept.
        const STRAIGHT: u64 = 2 * MAX_DEGREE as u64 + 1;
        let degree_of = |monomial: u64| usize::from(monomial.to_le_bytes().iter().sum::<u8>());
        let single = |parameter: usize| {
            if parameter < curved {
                1 << (8 * parameter)
            } else {
                STRAIGHT
            }
        };
        let mut monomials: Vec<u64> = std::iter::once(0)
            .chain((0..parameters).map(single))
            .collect();
        // The monomials before `parent` are all that have kept products.
        let (mut factors, mut next, mut parent) = (Vec::new(), 1, 1);
        while let Some(&monomial) = monomials.get(next) {
            if degree_of(monomial) < degree {
                for parameter in monomial.ilog2() as usize / 8..curved {
                    monomials.push(monomial + single(parameter));
                    factors.push((next, 1 + parameter));
                }
                parent = next + 1;
            }
            next += 1;
        }
        let first_cross = monomials.len() + symbols;
        let crossed = first_cross..first_cross + if cross { parameters * symbols } else { 0 };
        if crossed.end > MAX_TERMS {
            return None;
        }

        let lanes = if crossed.end > SHORT_ROW {
            LONG_LANES
        } else {
            SHORT_LANES
        };
        let of_monomials = (1..parent)
            .flat_map(|a| (a..parent).map(move |b| (a, b)))
            .filter_map(|(a, b)| {
                let product = monomials[a] + monomials[b];
                Some([a, b, monomials.iter().position(|&known| known == product)?])
            });
        let of_symbols = crossed
            .clone()
            .enumerate()
            .map(|(index, term)| [1 + index / symbols, monomials.len() + index % symbols, term]);
        let (mut tiles, mut doubles, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        for [a, b, product] in of_monomials.chain(of_symbols) {
            let tile = [a as u8, (b - b % lanes) as u8];
            if tiles.last() != Some(&tile) {
                tiles.push(tile);
            }
            let place = (tiles.len() - 1) * lanes + b % lanes;
            (place < MAX_TILED).then_some(())?;
            let products = if a == b { &mut doubles } else { &mut pairs };
            products.push((place as u16, product as u8));
        }
        let is_in = |class: usize, term: usize| match monomials.get(term) {
            Some(&monomial) => class < 3 && degree_of(monomial) == class + 1,
            None => class == 3 && term < first_cross,
        };
        let is_kept = |a: usize, b: usize| match (a, b) {
            (0, 3) | (3, 0) => cross,
            _ => a.max(b) < 3 && a + b + 2 <= degree,
        };
        let factor_terms = if cross {
            first_cross
        } else {
            parent * usize::from(parent > 1)
        };
        let masks = |class: usize| {
            let mut terms = (0..factor_terms).filter(|&term| is_in(class, term));
            let end = terms
                .clone()
                .next_back()
                .map_or(0, |last| (last + 1).next_multiple_of(lanes));
            let first = terms.next().unwrap_or(0) / lanes;
            let mask = |term: usize| f64::from(is_in(class, term));
            (first, (first * lanes..end).map(mask).collect())
        };
        let is_square =
            |&term: &usize| monomials[term].count_ones() == 1 && degree_of(monomials[term]) == 2;
        Some(Self {
            terms,
            symbols,
            factors,
            stride: crossed.end.next_multiple_of(lanes),
            crossed,
            squares: (0..monomials.len()).filter(is_square).collect(),
            doubles,
            pairs,
            has_products: !tiles.is_empty(),
            tiles,
            classes: from_fn(masks),
            kept: from_fn(|a| from_fn(|b| f64::from(is_kept(a, b)))),
        })
    }

    /// The number of monomials, 1 included.
    #[inline(always)]
    pub fn monomials(&self) -> usize {
        self.crossed.start - self.symbols
    }
}
