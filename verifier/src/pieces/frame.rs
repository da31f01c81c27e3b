//! Choosing the frame in which a piece's models see its region.

use smallvec::SmallVec;
use soundwood_kernel::arithmetic::{Interval, MAX_DIMENSION, Vector, dot, matrix};
use soundwood_kernel::rules::pieces::{Frame, Piece, Region};

pub fn unit(axis: usize) -> Vector {
    std::array::from_fn(|j| f64::from(j == axis))
}

/// Contains one coordinate of the starts' places in their box.
pub fn extent(region: &Region, axis: usize) -> Interval {
    region.spread(&unit(axis))
}

/// Roughly how often each side of the cube must be doubled to give the region's volume; at most 0.
pub fn size(region: &Region) -> f64 {
    region.polytope.share().max(1e-300).log2() / region.dimension().max(1) as f64
}

/// Each variable's slope in the parameters, in units of its scale.
pub fn slopes(piece: &Piece, scales: &[f64]) -> SmallVec<[Vector; 8]> {
    let slope = |variable: usize| {
        let slope = &piece.state().polynomial(variable)[1..=piece.region().dimension()];
        std::array::from_fn(|parameter| {
            slope
                .get(parameter)
                .map_or(0.0, |slope| slope / scales[variable])
        })
    };
    (0..piece.state().hull.len()).map(slope).collect()
}

/// The frame with these normals that just holds the region, and its axes: roughly, `ξ = centre + axes · η`.
fn fitted(region: &Region, normals: &[Vector]) -> Option<(Frame, Vec<f64>)> {
    let dimension = normals.len();
    let (mut rows, mut middles) = (
        std::array::from_fn::<_, MAX_DIMENSION, _>(unit),
        Vector::default(),
    );
    for (i, normal) in normals.iter().enumerate() {
        let spread = region.spread(normal);
        // A little room, so that the rounding of the centre does not push a vertex out of the cube.
        let length: f64 = normal.iter().map(|entry| entry.abs()).sum();
        let radius = 0.5 * spread.width() * (1.0 + 1e-9) + 1e-13 * length;
        (rows[i], middles[i]) = (normal.map(|entry| entry / radius), spread.middle() / radius);
    }
    let flat: Vec<f64> = rows[..dimension]
        .iter()
        .flat_map(|row| &row[..dimension])
        .copied()
        .collect();
    let (axes, mut centre) = (matrix::inverse(&flat, dimension)?, Vector::default());
    axes.chunks_exact(dimension)
        .zip(&mut centre)
        .for_each(|(row, centre)| *centre = dot(row, &middles));
    Some((Frame::new(rows, centre), axes))
}

/// A frame along the old axes, with the last cut as one of them, or square in state space: whichever is smallest there.
pub fn best(piece: &Piece, scales: &[f64]) -> Option<(Frame, Vec<f64>)> {
    let (region, dimension) = (piece.region(), piece.region().dimension());
    let old: Vec<Vector> = (0..dimension)
        .map(|parameter| region.axis(parameter))
        .collect();
    let directions: Vec<Vector> = slopes(piece, scales)
        .iter()
        .map(|slope| region.direction(slope))
        .collect();
    let slopes_in = |axes: &[f64]| -> Vec<Vector> {
        directions
            .iter()
            .map(|direction| Region::slope_in(axes, &direction[..dimension]))
            .collect()
    };
    let extent = |axes: &[f64]| -> f64 {
        let slopes = slopes_in(axes);
        (0..dimension)
            .map(|j| {
                slopes
                    .iter()
                    .map(|slope| slope[j] * slope[j])
                    .sum::<f64>()
                    .sqrt()
            })
            .sum()
    };

    let (mut frame, mut axes) = fitted(region, &old)?;
    let mut candidates: Vec<Vec<Vector>> = Vec::new();
    if let Some(cut) = region.last_cut.filter(|_| dimension > 1) {
        let along = Region::slope_in(&axes, &cut[..dimension]);
        let nearest = (0..dimension).max_by(|&i, &j| along[i].abs().total_cmp(&along[j].abs()))?;
        candidates.push(
            (0..dimension)
                .map(|i| if i == nearest { cut } else { old[i] })
                .collect(),
        );
    }
    if dimension > 1 && directions.len() >= dimension {
        let slopes = slopes_in(&axes);
        let columns: Vec<f64> = (0..dimension)
            .flat_map(|j| slopes.iter().map(move |slope| slope[j]))
            .collect();
        let square = matrix::principal_axes(&columns, slopes.len());
        let normal = |axis: &[f64]| {
            std::array::from_fn(|j| axis.iter().zip(&directions).map(|(q, d)| q * d[j]).sum())
        };
        candidates.push(
            square
                .chunks_exact(slopes.len())
                .take(dimension)
                .map(normal)
                .collect(),
        );
    }
    for candidate in candidates
        .iter()
        .filter_map(|normals| fitted(region, normals))
    {
        if extent(&candidate.1) < 0.999 * extent(&axes) && region.holds(&candidate.0) {
            (frame, axes) = candidate;
        }
    }
    Some((frame, axes))
}
