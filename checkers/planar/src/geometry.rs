//! Exact tests on points with whole coordinates.

use std::cmp::Ordering;

use dashu_int::IBig;
use soundwood_envs::Decimal;

pub type Vector = [IBig; 2];

/// The pair times `10^-exponent`, where `exponent` is at most that of either number.
pub fn scaled(pair: [Decimal; 2], exponent: i32) -> Vector {
    pair.map(|x| {
        IBig::from(x.digits()) * IBig::from(10).pow(x.exponent().abs_diff(exponent) as usize)
    })
}

pub fn minus(a: &Vector, b: &Vector) -> Vector {
    [&a[0] - &b[0], &a[1] - &b[1]]
}

pub fn dot(a: &Vector, b: &Vector) -> IBig {
    &a[0] * &b[0] + &a[1] * &b[1]
}

/// Positive if `b` points to the left of `a`.
pub fn cross(a: &Vector, b: &Vector) -> IBig {
    &a[0] * &b[1] - &a[1] * &b[0]
}

pub fn sign(x: &IBig) -> Ordering {
    x.cmp(&IBig::ZERO)
}

/// `Greater` if `point` is to the left of the line from `a` to `b`.
pub fn side(a: &Vector, b: &Vector, point: &Vector) -> Ordering {
    sign(&cross(&minus(b, a), &minus(point, a)))
}

/// Whether `point` lies on the segment from `a` to `b`, ends included.
pub fn lies_on(a: &Vector, b: &Vector, point: &Vector) -> bool {
    a.min(b) <= point && point <= a.max(b) && side(a, b, point).is_eq()
}

/// Each item with the one after it, the last with the first.
pub fn around<T>(ring: &[T]) -> impl Iterator<Item = (&T, &T)> {
    ring.iter().zip(ring.iter().cycle().skip(1))
}

/// `Greater` for a convex polygon listed counter-clockwise, and `Less` for one listed clockwise. Of any other list,
/// the index of a corner that shows the fault.
pub fn orientation(corners: &[&Vector]) -> Result<Ordering, usize> {
    let sides: Vec<Vector> = around(corners).map(|(a, b)| minus(b, a)).collect();
    let area: IBig = around(corners).map(|(a, b)| cross(a, b)).sum();
    let (zero, mut reversals) = (Vector::default(), 0);
    for (at, (before, after)) in around(&sides).enumerate() {
        let turn = sign(&cross(before, after));
        let is_straight = turn.is_eq() && sign(&dot(before, after)).is_gt();
        // A star turns one way too, but it changes between leftwards and rightwards more than twice.
        reversals += usize::from((*before > zero) != (*after > zero));
        if !(is_straight || (turn.is_ne() && turn == sign(&area))) || reversals > 2 {
            return Err((at + 1) % corners.len());
        }
    }
    Ok(sign(&area))
}

/// Whether two convex, counter-clockwise polygons share an inner point. If not, a side of one separates them.
pub fn overlap(points: &[Vector], one: &[usize], other: &[usize]) -> bool {
    let separates = |own: &[usize], far: &[usize]| {
        around(own).any(|(&a, &b)| {
            far.iter()
                .all(|&at| at == a || at == b || side(&points[a], &points[b], &points[at]).is_le())
        })
    };
    !(separates(one, other) || separates(other, one))
}
