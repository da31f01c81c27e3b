//! Students that need no teacher: ladders along the gains of linear-quadratic regulators, about the middle of the starts.
//! A teacher's episodes are often too short to teach it the slow variables that a claim about forever turns on.

use rand::RngExt;
use rand_distr::StandardNormal;
use soundwood_agents::Spread;
use soundwood_agents::matrix::Symmetric;
use soundwood_agents::ndarray::{Array1, Array2, ArrayView1};
use soundwood_envs::{Input, Op, Simulator};
use soundwood_trees::{Sum, Tree, short_cut, short_weights};

use crate::Repair;

/// How many weightings of the cost are tried, and the deviation of the logarithm of each weight.
const WEIGHTINGS: usize = 48;
const SCATTER: f64 = 1.5;
/// The Riccati equation is iterated for this many periods: slow variables enter the gain only late.
const PERIODS: usize = 600;
/// Each iteration takes cubic time.
const MAX_VARIABLES: usize = 16;
/// Slopes are taken over this share of a variable's spread.
const STEP: f64 = 1e-3;
const STATES: usize = 1000;

impl Repair<'_> {
    /// None, unless the first property only keeps the state within limits, and the policy sees every variable that it
    /// depends on.
    pub fn regulators(&mut self) -> Vec<Tree> {
        let (system, property) = (self.task.system, &self.task.properties[0]);
        let matters = system.variables_under(
            self.task
                .properties
                .iter()
                .flat_map(|claim| claim.conditions()),
        );
        let feature = |i: usize| {
            (system.observe.iter()).position(|&id| system.tape[id] == Op::Input(Input::State(i)))
        };
        let seen = (0..matters.len())
            .filter(|&i| matters[i])
            .map(|i| Some((i, feature(i)?)));
        let is_steady = property.monitors().all(|monitor| monitor.is_steady_from(0));
        let Some(seen) = seen.collect::<Option<Vec<_>>>().filter(|seen| {
            (1..=MAX_VARIABLES).contains(&seen.len()) && is_steady && self.is_oblique()
        }) else {
            return Vec::new();
        };
        let (width, states) = (
            system.observe.len(),
            self.measures
                .visit(&mut { self.task.teacher }, STATES, &mut self.random),
        );
        let Spread { deviations, .. } = Spread::of(width, states.chunks(width));
        let ranges = (property.initial[0].iter()).chain(
            system
                .unknowns
                .iter()
                .chain(&system.disturbances)
                .map(|entry| &entry.1),
        );
        let middle: Vec<f64> = ranges.map(|range| range.at(0.5)).collect();

        // The mean state after a period of these actions, from the middle with one variable moved, in units of the spread.
        let mut simulator = Simulator::<f64>::new(system);
        let mut after = |moved: usize, by: f64, actions: &[usize]| {
            let mut next = |&action: &usize| {
                simulator.inputs.fill(0.0);
                simulator.inputs[..middle.len()].copy_from_slice(&middle);
                simulator.inputs[seen[moved].0] += by * deviations[seen[moved].1];
                simulator.advance(action as f64);
                Array1::from_iter(
                    seen.iter()
                        .map(|&(i, feature)| simulator.state()[i] / deviations[feature]),
                )
            };
            actions
                .iter()
                .fold(Array1::zeros(seen.len()), |sum, action| sum + next(action))
                / actions.len() as f64
        };
        let (inputs, all) = (
            &self.measures.features.inputs,
            Vec::from_iter(0..system.spec.actions.len()),
        );
        let (mut a, mut b) = (
            Array2::zeros((seen.len(), seen.len())),
            Array2::zeros((seen.len(), inputs.len())),
        );
        for (i, mut column) in a.columns_mut().into_iter().enumerate() {
            column.assign(&((after(i, STEP, &all) - after(i, -STEP, &all)) / (2.0 * STEP)));
        }
        for (levels, mut column) in inputs.iter().zip(b.columns_mut()) {
            let at = |level: Option<&usize>| {
                Vec::from_iter(
                    all.iter()
                        .copied()
                        .filter(|&action| Some(&levels[action]) == level),
                )
            };
            column.assign(
                &((after(0, 0.0, &at(levels.iter().max())) - after(0, 0.0, &at(Some(&0)))) / 2.0),
            );
        }

        let mut trees = Vec::new();
        for _ in 0..WEIGHTINGS {
            let mut draw = || pxfm::f_exp(SCATTER * self.random.sample::<f64, _>(StandardNormal));
            let (costs, effort) = (
                Array1::from_shape_simple_fn(seen.len(), &mut draw),
                draw() * draw(),
            );
            let gain = gain(&a, &b, &Array2::from_diag(&costs), effort);
            self.measures
                .runs
                .spend((PERIODS * (20 + seen.len().pow(2)) / 20) as u64);
            let input = |(row, levels): (ArrayView1<f64>, &Vec<usize>)| {
                let mut standard = vec![0.0; width];
                (seen.iter().zip(row)).for_each(|(&(_, feature), gain)| standard[feature] = -gain);
                let sum = Sum::of_weights(&short_weights(&standard, &deviations));
                let &(top, _) = sum.0.iter().find(|term| term.1.abs() == 1.0)?;
                let centre: f64 = sum
                    .0
                    .iter()
                    .flat_map(|term| {
                        seen.iter()
                            .find(|pair| pair.1 == term.0)
                            .map(|pair| term.1 * middle[pair.0])
                    })
                    .sum();
                // The input runs from -1 to 1, and each level serves where the regulator asks for about that.
                let (steps, unit) = (*levels.iter().max()?, deviations[top] / standard[top].abs());
                let rung = |level: usize| {
                    short_cut(
                        centre + unit * ((2 * level + 1) as f64 / steps as f64 - 1.0),
                        deviations[top],
                    )
                };
                Some((sum, (0..steps).map(rung).collect()))
            };
            let ladder: Option<(Vec<Sum>, Vec<Vec<f64>>)> =
                gain.rows().into_iter().zip(inputs).map(input).collect();
            trees.extend(
                ladder
                    .and_then(|(sums, rungs)| self.ladder_of(&sums, rungs))
                    .filter(|tree| self.fits(tree)),
            );
        }
        trees
    }
}

/// The K for which u = -K x keeps the sum of xᵀ Q x + r uᵀ u least under x⁺ = A x + B u.
fn gain(a: &Array2<f64>, b: &Array2<f64>, q: &Array2<f64>, r: f64) -> Array2<f64> {
    let (mut value, mut gain) = (q.clone(), Array2::zeros((b.ncols(), a.ncols())));
    for _ in 0..PERIODS {
        let pushed = b.t().dot(&value);
        let (square, pulled) = (pushed.dot(b), pushed.dot(a));
        let factor = Symmetric::from_fn(b.ncols(), |i, j| {
            square[[i, j]] + if i == j { r } else { 0.0 }
        })
        .cholesky();
        for (mut column, pulled) in gain.columns_mut().into_iter().zip(pulled.columns()) {
            column.assign(&Array1::from(factor.solve(pulled.to_vec())));
        }
        let closed = a - &b.dot(&gain);
        value = q + &(gain.t().dot(&gain) * r) + closed.t().dot(&value).dot(&closed);
    }
    gain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integrators_gain_is_the_golden_ratios_reciprocal() {
        let one = Array2::eye(1);
        assert!((gain(&one, &one, &one, 1.0)[[0, 0]] - (5f64.sqrt() - 1.0) / 2.0).abs() < 1e-12);
    }
}
