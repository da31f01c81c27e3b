//! The choices that are the same for every piece: its parameters, and the precision of each level.

use soundwood_envs::Action;

use crate::arithmetic::{Basis, Interval, MAX_DEGREE, MAX_DIMENSION};
use crate::problem::Problem;
use crate::program::Instruction;
use crate::step::{Flow, Stepper};

/// At this level the tolerance is that of the doubles.
pub const MAX_LEVEL: usize = 3;

pub struct Plan {
    /// Each variable's typical size.
    pub scales: Vec<f64>,
    /// For each box of starts, the variables that are parameters. Any other wide ones are carried as errors.
    pub parameters: Vec<Vec<usize>>,
    /// Whether the dynamics are affine between their guards, so that degree 1 loses nothing.
    pub is_linear: bool,
    /// An error above this share of a variable's scale sends a piece back.
    pub max_error: f64,
    /// A period that adds an error above this share of a variable's scale makes a wide piece split.
    pub max_remainder: f64,
}

impl Plan {
    /// `None` if there are too many variables for a Taylor model.
    pub fn new(problem: &Problem, scales: &[f64]) -> Option<Self> {
        Basis::new(MAX_DIMENSION, 1, scales.len(), false)?;
        let widest = |start: &Vec<Interval>| {
            let width = |variable: usize| start[variable].width() / scales[variable];
            let is_wide =
                |&variable: &usize| start[variable].width() > 1e-14 * start[variable].magnitude();
            let mut wide: Vec<usize> = (0..start.len()).filter(is_wide).collect();
            wide.sort_by(|&a, &b| width(b).total_cmp(&width(a)));
            wide.truncate(MAX_DIMENSION);
            wide
        };
        let stage = problem.stage(Interval::ZERO);
        let last = Action::at(problem.system.spec.actions.len().saturating_sub(1));
        let programs = [
            stage.dynamics(problem, Action(0)),
            stage.dynamics(problem, last),
            &stage.features,
        ];
        let curves = |instruction: &_| {
            matches!(
                instruction,
                Instruction::Product(..) | Instruction::Smooth { .. }
            )
        };
        // Where runs part, an error makes both sides carry the runs in between, so it pays to keep it small early.
        let parts = problem.rules.has_tests();
        let (max_error, max_remainder) = match (problem.has_disturbances(), parts) {
            (true, _) => (f64::INFINITY, f64::INFINITY),
            (false, true) => (0.2, 3e-7),
            (false, false) => (1.0, 1e-2),
        };
        Some(Self {
            scales: scales.to_vec(),
            parameters: problem.starts.iter().map(widest).collect(),
            is_linear: !programs
                .iter()
                .any(|program| program.instructions.iter().any(curves)),
            max_error,
            max_remainder,
        })
    }

    /// The largest of these errors, in units of each variable's scale.
    pub fn largest(&self, errors: &[f64]) -> f64 {
        errors
            .iter()
            .zip(&self.scales)
            .fold(0.0, |most, (error, scale)| most.max(error / scale))
    }

    pub fn tools(&self, parameters: usize, level: usize) -> (Stepper, Flow) {
        let wanted = match parameters {
            _ if self.is_linear => 1,
            0 => 1,
            1 => 3,
            2 => 2 + level.min(1),
            3 | 4 => 4,
            _ => 2,
        };
        let variables = self.scales.len();
        let basis = |degree: usize| {
            Basis::new(
                parameters,
                degree,
                variables,
                degree > 2 && parameters > 1 && parameters * variables <= 16,
            )
        };
        let basis = (1..=wanted.min(MAX_DEGREE))
            .rev()
            .find_map(basis)
            .expect("degree 1 fits");
        let times = |share: f64| self.scales.iter().map(|scale| share * scale).collect();
        let tolerance = (1e-8 * 0.01f64.powi(level as i32)).max(1e-15);
        let rough = 0.5f64.powi(4 + level as i32);
        (
            Stepper::new(basis, times(0.03 * tolerance)),
            Flow::new(times(tolerance), rough),
        )
    }
}
