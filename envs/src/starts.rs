//! Boxes of starts as one set, in which each start counts alike.

use crate::Range;

/// Cutting the overlaps out of boxes compares at most this many ranges: a hundredth of a second. Past it, a start
/// counts once for each of the remaining boxes that holds it.
const MAX_COMPARISONS: usize = 5_000_000;

type Cuboid = Vec<[f64; 2]>;

/// The uniform distribution on a union of boxes. A box with fewer ranges than another has no volume beside it.
#[derive(Clone, Debug)]
pub struct Starts {
    /// Each box's volume, as a share of the union's.
    pub volumes: Vec<f64>,
    /// The same without what earlier boxes hold. These sum to 1.
    pub shares: Vec<f64>,
    /// Disjoint parts: each with its box, and the share of all parts up to it.
    parts: Vec<(usize, Cuboid, f64)>,
}

impl Starts {
    /// There must be at least one box.
    pub fn new(boxes: &[Vec<Range>]) -> Self {
        let ends = |range: &Range| [range.low.nearest(), range.high.nearest()];
        let boxes: Vec<Cuboid> = (boxes.iter())
            .map(|ranges| ranges.iter().map(ends).collect())
            .collect();
        // In logarithms, since a product of many widths leaves the range of doubles.
        let measure = |cuboid: &Cuboid| {
            let widths = cuboid.iter().map(|[low, high]| high - low);
            let widths = widths.filter(|&width| width > 0.0);
            (widths.clone().count(), widths.map(f64::ln).sum::<f64>())
        };
        let larger = |a, b| if b > a { b } else { a };
        let largest = boxes.iter().map(measure).reduce(larger);
        let largest = largest.expect("there is a box");
        let volume = |cuboid: &Cuboid| match measure(cuboid) {
            (dimension, size) if dimension == largest.0 => (size - largest.1).exp(),
            _ => 0.0,
        };

        let mut volumes: Vec<f64> = boxes.iter().map(volume).collect();
        let mut shares = vec![0.0; boxes.len()];
        let (mut parts, mut total, mut comparisons) = (Vec::new(), 0.0, 0);
        for (index, whole) in boxes.iter().enumerate().filter(|(i, _)| volumes[*i] > 0.0) {
            let mut own = vec![whole.clone()];
            for earlier in &boxes[..index] {
                comparisons += own.len().max(1) * whole.len();
                if comparisons > MAX_COMPARISONS {
                    break;
                }
                own = (own.into_iter().flat_map(|part| without(part, earlier))).collect();
            }
            for part in own {
                shares[index] += volume(&part);
                total += volume(&part);
                parts.push((index, part, total));
            }
        }
        let ends = parts.iter_mut().map(|part| &mut part.2);
        for size in ends.chain(&mut volumes).chain(&mut shares) {
            *size /= total;
        }
        Self {
            volumes,
            shares,
            parts,
        }
    }

    /// The box and the ranges of the part that a uniform `draw` from 0 to 1 picks.
    pub fn part(&self, draw: f64) -> (usize, &[[f64; 2]]) {
        let at = self.parts.partition_point(|part| part.2 <= draw);
        let (index, ranges, _) = &self.parts[at.min(self.parts.len() - 1)];
        (*index, ranges)
    }
}

/// Disjoint boxes that hold what `part` has and `other` has not, but for faces.
fn without(mut part: Cuboid, other: &Cuboid) -> Vec<Cuboid> {
    let overlaps = |(&[low, high], &[from, to]): (&[f64; 2], &[f64; 2])| match low < high {
        true => low.max(from) < high.min(to),
        false => from <= low && low <= to,
    };
    if !part.iter().zip(other).all(overlaps) {
        return vec![part];
    }
    let mut rest = Vec::new();
    for (axis, &[from, to]) in other.iter().enumerate() {
        let [low, high] = part[axis];
        for slab in [[low, from], [to, high]] {
            if slab[0] < slab[1] {
                part[axis] = slab;
                rest.push(part.clone());
            }
        }
        part[axis] = [low.max(from), high.min(to)];
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(boxes: &[[[i32; 2]; 2]]) -> Vec<f64> {
        let range = |[low, high]: [i32; 2]| Range {
            low: low.into(),
            high: high.into(),
        };
        let boxes: Vec<Vec<Range>> = boxes.iter().map(|b| b.map(range).into()).collect();
        let shares = Starts::new(&boxes).shares.into_iter();
        shares.map(|share| (share * 1e9).round() / 1e9).collect()
    }

    #[test]
    fn boxes_count_by_the_volume_that_they_add() {
        let square = [[0, 2], [0, 2]];
        assert_eq!(shares(&[square, [[2, 8], [0, 2]]]), [0.25, 0.75]);
        assert_eq!(shares(&[square, [[-1, 3], [-1, 3]]]), [0.25, 0.75]);
        assert_eq!(shares(&[square, square]), [1.0, 0.0]);
        assert_eq!(shares(&[[[5, 5], [0, 9]], square]), [0.0, 1.0]);
        assert_eq!(shares(&[[[1, 1], [1, 1]], [[2, 2], [1, 1]]]), [0.5, 0.5]);
    }
}
