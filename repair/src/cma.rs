//! CMA-ES (Hansen and Ostermeier, 2001), with the covariance's Cholesky factor in place of its square root.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use soundwood_agents::matrix::Symmetric;

use crate::Random;

/// A generation whose values all lie this close together ends the search.
const FLAT: f64 = 1e-3;

/// The best point seen in so many `generations` around `mean`, or until `is_over`. `step` is the first deviation, and
/// later ones stay below 1.
pub fn maximise(
    value: impl Fn(&[f64]) -> f64 + Sync,
    mut mean: Vec<f64>,
    mut step: f64,
    generations: usize,
    is_over: impl Fn() -> bool,
    random: &mut Random,
) -> Vec<f64> {
    let (dimension, n) = (mean.len(), mean.len() as f64);
    let size = 8 + (4.0 * pxfm::f_log(n)) as usize;
    let rank = |place: usize| pxfm::f_log(((size / 2) as f64 + 0.5) / (place + 1) as f64);
    let total: f64 = (0..size / 2).map(rank).sum();
    let weights: Vec<f64> = (0..size / 2).map(|place| rank(place) / total).collect();
    let mass = weights
        .iter()
        .map(|weight| weight * weight)
        .sum::<f64>()
        .recip();
    // The learning rates of the two paths, and of the covariance from its path and from a generation.
    let path_rate = (4.0 + mass / n) / (n + 4.0 + 2.0 * mass / n);
    let step_rate = (mass + 2.0) / (n + mass + 5.0);
    let rank_one = 2.0 / ((n + 1.3).powi(2) + mass);
    let rank_many =
        (2.0 * (mass - 2.0 + 1.0 / mass) / ((n + 2.0).powi(2) + mass)).min(1.0 - rank_one);

    let mut covariance = Symmetric::diagonal(dimension, 1.0);
    let (mut path, mut step_path) = (vec![0.0; dimension], vec![0.0; dimension]);
    let mut best = (value(&mean), mean.clone());
    for _ in (0..generations).take_while(|_| !is_over()) {
        let factor = covariance.cholesky();
        let mut normal = |_| {
            (0..dimension)
                .map(|_| random.sample(StandardNormal))
                .collect()
        };
        let normals: Vec<Vec<f64>> = (0..size).map(&mut normal).collect();
        let moves: Vec<Vec<f64>> = normals.iter().map(|normal| factor.times(normal)).collect();
        let point = |by: &[f64]| {
            mean.iter()
                .zip(by)
                .map(|(x, by)| x + step * by)
                .collect::<Vec<_>>()
        };
        let values: Vec<f64> = moves.par_iter().map(|by| value(&point(by))).collect();
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        if values[order[0]] > best.0 {
            best = (values[order[0]], point(&moves[order[0]]));
        }
        if values[order[0]] - values[order[size - 1]] < FLAT {
            break;
        }

        let blend = |all: &[Vec<f64>]| -> Vec<f64> {
            let entry = |i: usize| {
                weights
                    .iter()
                    .zip(&order)
                    .map(|(w, &at)| w * all[at][i])
                    .sum()
            };
            (0..dimension).map(entry).collect()
        };
        mean = point(&blend(&moves));
        for (path, rate, all) in [
            (&mut path, path_rate, &moves),
            (&mut step_path, step_rate, &normals),
        ] {
            let gain = (rate * (2.0 - rate) * mass).sqrt();
            (path.iter_mut().zip(blend(all)))
                .for_each(|(x, new)| *x = (1.0 - rate) * *x + gain * new);
        }
        covariance.scale(1.0 - rank_one - rank_many);
        covariance.add_square(rank_one, &path);
        for (weight, &at) in weights.iter().zip(&order) {
            covariance.add_square(rank_many * weight, &moves[at]);
        }
        let length = (step_path.iter().map(|x| x * x).sum::<f64>() / (n - 0.5)).sqrt();
        step = (step * pxfm::f_exp(step_rate / (1.0 + step_rate) * (length - 1.0))).min(1.0);
    }
    best.1
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn it_climbs_a_narrow_slanted_ridge() {
        let ridge =
            |x: &[f64]| -1e3 * ((x[0] + x[1] - 3.0).powi(2) + 1e3 * (x[0] - 2.0 * x[1]).powi(2));
        let top = maximise(
            ridge,
            vec![0.0; 2],
            0.3,
            200,
            || false,
            &mut Random::seed_from_u64(0),
        );
        assert!(
            (top[0] - 2.0).abs() < 0.01 && (top[1] - 1.0).abs() < 0.01,
            "{top:?}"
        );
    }
}
