//! Solves for a state that a period does not change.

use soundwood_agents::matrix::Symmetric;
use soundwood_envs::{Property, Simulator, System};

/// Levenberg and Marquardt's method: its iterations and damping, the step of its slopes, and the change in a period that
/// counts as none. All are in units of each variable's mean change in a period.
const ITERATIONS: usize = 10;
const DAMPING: f64 = 1e-7;
const STEP: f64 = 1e-3;
const STILL: f64 = 1e-3;

pub struct Solver {
    pub simulator: Simulator<f64>,
    /// The middles of the unknown constants and the disturbances, and then the controls.
    pub others: Vec<f64>,
    /// The variables that are to be at rest, each with its unit.
    units: Vec<(usize, f64)>,
}

impl Solver {
    /// `changes` has each variable's mean change in a period.
    pub fn new(system: &System, properties: &[Property], changes: &[f32]) -> Self {
        let matters = system.variables_under(properties.iter().flat_map(Property::conditions));
        let others = system.unknowns.iter().chain(&system.disturbances);
        Self {
            simulator: Simulator::new(system),
            others: others.map(|entry| entry.1.at(0.5)).collect(),
            units: (changes.iter().enumerate())
                .filter(|&(i, &change)| matters[i] && change > 0.0)
                .map(|(i, &change)| (i, change.into()))
                .collect(),
        }
    }

    /// Puts the simulator at a state.
    pub fn place(&mut self, state: &[f64]) {
        self.simulator.inputs.fill(0.0);
        (self
            .simulator
            .inputs
            .iter_mut()
            .zip(state.iter().chain(&self.others)))
        .for_each(|(input, value)| *input = *value);
    }

    pub fn after(&mut self, state: &[f64], action: usize) -> Vec<f64> {
        self.place(state);
        self.simulator.advance(action as f64);
        self.simulator.state().to_vec()
    }

    /// The mean change in a period, where the first of two actions has this share of the periods.
    fn drift(&mut self, state: &[f64], actions: [usize; 2], share: f64) -> Vec<f64> {
        let [first, second] = actions.map(|action| self.after(state, action));
        let drift = |&(i, unit): &(usize, f64)| {
            (share * first[i] + (1.0 - share) * second[i] - state[i]) / unit
        };
        self.units.iter().map(drift).collect()
    }

    /// A state near this one that has no drift.
    pub fn solve(
        &mut self,
        mut state: Vec<f64>,
        actions: [usize; 2],
        share: f64,
    ) -> Option<Vec<f64>> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let units = self.units.clone();
        for _ in 0..ITERATIONS {
            let drift = self.drift(&state, actions, share);
            if dot(&drift, &drift) < STILL * STILL {
                return Some(state);
            }
            let slope = |(i, unit): (usize, f64)| {
                let mut moved = state.clone();
                moved[i] += STEP * unit;
                Vec::from_iter(
                    (self.drift(&moved, actions, share).iter().zip(&drift))
                        .map(|(a, b)| (a - b) / STEP),
                )
            };
            let slopes: Vec<Vec<f64>> = units.iter().copied().map(slope).collect();
            let normal = Symmetric::from_fn(slopes.len(), |i, j| {
                dot(&slopes[i], &slopes[j]) + if i == j { DAMPING } else { 0.0 }
            });
            let moves = normal
                .cholesky()
                .solve(slopes.iter().map(|slope| dot(slope, &drift)).collect());
            (units.iter().zip(moves)).for_each(|(&(i, unit), by)| state[i] -= by * unit);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use soundwood_envs::Builtin;

    use super::*;

    #[test]
    fn the_mountain_car_rests_where_its_mean_push_balances_gravity() {
        let mut solver = Solver {
            simulator: Simulator::new(&Builtin::MountainCar.system()),
            others: Vec::new(),
            units: vec![(0, 0.02), (1, 0.001)],
        };
        for (actions, share, push) in [([2, 2], 0.5, 1.0), ([0, 2], 0.75, -0.5)] {
            let rest = solver.solve(vec![-0.5, 0.01], actions, share).unwrap();
            assert!(
                (0.001 * push - 0.0025 * (3.0 * rest[0]).cos()).abs() < 1e-5,
                "{rest:?}"
            );
            assert!(rest[1].abs() < 1e-4, "{rest:?}");
        }
    }
}
