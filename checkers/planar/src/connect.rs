//! Finding the edges along which a plane's regions meet.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::geometry::{around, lies_on, overlap};
use super::plane::{Edge, Plane};
use soundwood_verdict::Bounds;

/// Each pair is compared exactly, which takes about a microsecond. The largest grid has a fifth of this many.
pub const MAX_NEIGHBOURS: usize = 20_000_000;

/// Why some regions make no plane.
pub enum Clash {
    Overlap([usize; 2]),
    /// With this region, there are more than [`MAX_NEIGHBOURS`].
    Crowd(usize),
}

type Extent = [Bounds; 2];

/// Rounding is monotone, so sets that touch have rounded extents that touch.
fn touch(a: &Extent, b: &Extent) -> bool {
    (0..2).all(|axis| a[axis][0] <= b[axis][1] && b[axis][0] <= a[axis][1])
}

/// Every pair of `extents` that touch, the lower index first, by a sweep along the axis on which fewer pairs meet.
fn neighbours(extents: &[Extent]) -> Result<Vec<[u32; 2]>, Clash> {
    let sweep = |axis: usize| {
        let mut sorted: Vec<(Extent, u32)> = extents.iter().copied().zip(0..).collect();
        sorted.sort_by(|a, b| a.0[axis][0].total_cmp(&b.0[axis][0]));
        // For each extent, the first that begins beyond it.
        let beyond = |(own, _): &(Extent, u32)| {
            sorted.partition_point(|(other, _)| other[axis][0] <= own[axis][1])
        };
        let ends: Vec<usize> = sorted.iter().map(beyond).collect();
        (sorted, ends)
    };
    let (sorted, ends) =
        std::cmp::min_by_key(sweep(0), sweep(1), |(_, ends)| ends.iter().sum::<usize>());
    let mut pairs = Vec::new();
    for (rank, &(extent, one)) in sorted.iter().enumerate() {
        let near = sorted[rank + 1..ends[rank]]
            .iter()
            .filter(|(other, _)| touch(&extent, other));
        pairs.extend(near.map(|&(_, other)| [one.min(other), one.max(other)]));
        if pairs.len() > MAX_NEIGHBOURS {
            return Err(Clash::Crowd(one as usize));
        }
    }
    Ok(pairs)
}

impl Plane {
    /// The least and greatest coordinates of some points, on each axis.
    fn extent(&self, points: &[usize]) -> Extent {
        [0, 1].map(|axis| {
            let values = points.iter().map(|&point| self.points[point].at[axis]);
            values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| {
                [low.min(x), high.max(x)]
            })
        })
    }

    /// Finds the edges.
    pub(super) fn connect(&mut self) -> Result<(), Clash> {
        let extents: Vec<_> = self
            .regions
            .iter()
            .map(|region| self.extent(&region.corners))
            .collect();
        // Another region's corner inside a side divides it. Missing one would cut the regions apart.
        let mut inner: FxHashMap<[usize; 2], Vec<usize>> = FxHashMap::default();
        for pair in neighbours(&extents)? {
            let pair = pair.map(|at| at as usize);
            let [one, other] = pair.map(|at| &self.regions[at].corners);
            if overlap(&self.exact, one, other) {
                return Err(Clash::Overlap(pair));
            }
            for (own, far) in [(one, other), (other, one)] {
                for (&a, &b) in around(own) {
                    let side = self.extent(&[a, b]);
                    for &point in far.iter().filter(|&&point| point != a && point != b) {
                        if touch(&side, &self.points[point].at.map(|x| [x, x]))
                            && lies_on(&self.exact[a], &self.exact[b], &self.exact[point])
                        {
                            inner.entry([a, b]).or_default().push(point);
                        }
                    }
                }
            }
        }

        let mut known = FxHashMap::default();
        for (at, region) in self.regions.iter_mut().enumerate() {
            for (&a, &b) in around(&region.corners) {
                let mut points = inner.remove(&[a, b]).unwrap_or_default();
                points.extend([a, b]);
                points.sort_by_key(|&point| &self.exact[point]);
                points.dedup();
                for pair in points.windows(2) {
                    let ends = [pair[0], pair[1]];
                    let edge = *known.entry(ends).or_insert(self.edges.len());
                    if edge == self.edges.len() {
                        self.edges.push(Edge {
                            ends,
                            regions: SmallVec::new(),
                        });
                        pair.iter()
                            .for_each(|&end| self.points[end].edges.push(edge));
                    }
                    self.edges[edge].regions.push(at);
                    region.edges.push(edge);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_sweep_finds_the_pairs_that_trying_all_finds() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for widths in [[2, 20], [20, 2], [1, 1]] {
            let mut range = |width: u8| {
                let low = f64::from(rng.random_range(-15..15_i8));
                [low, low + f64::from(rng.random_range(0..=width))]
            };
            let extents: Vec<Extent> = (0..200).map(|_| widths.map(&mut range)).collect();
            let all = (0..200).flat_map(|one| (one + 1..200).map(move |other| [one, other]));
            let all =
                all.filter(|&[a, b]: &[u32; 2]| touch(&extents[a as usize], &extents[b as usize]));
            let mut found = neighbours(&extents).ok().unwrap();
            found.sort_unstable();
            assert!(!found.is_empty() && found.into_iter().eq(all));
        }
        assert!(matches!(
            neighbours(&[[[0.0, 1.0]; 2]; 7000]),
            Err(Clash::Crowd(_))
        ));
    }
}
