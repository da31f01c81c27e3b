//! The choices that are the same for every piece: its parameters, and the precision of each level.

use serde::{Deserialize, Serialize};
use soundwood_envs::Action;
use soundwood_kernel::arithmetic::{Basis, Interval, MAX_DIMENSION, Terms};
use soundwood_kernel::program::Instruction;
use soundwood_kernel::rules::pieces::{Care, Piece, Pieces};
use soundwood_kernel::{Method, Problem};

use crate::Meter;
use crate::pace::{Precision, Tools};

/// At this level the tolerance is that of the doubles.
pub const MAX_LEVEL: u8 = 3;

/// Products of parameters and errors pay for themselves while there are no more than this many.
const MAX_CROSS_TERMS: usize = 16;

/// Chatter adds a generator in every period, which lasts for as long as the loop remembers.
const CHATTER_ORDER: usize = 100;

/// How precisely a piece is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grade {
    /// Each level has a hundredth of the tolerance in time.
    pub level: u8,
    pub degree: u8,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    /// Each variable's typical size.
    pub scales: Vec<f64>,
    /// What its error is measured against.
    yardsticks: Vec<f64>,
    /// For each box of starts, the variables that are parameters. Any other wide ones are carried as errors.
    pub parameters: Vec<Vec<usize>>,
    /// Whether the dynamics are affine between their guards, so that degree 1 loses nothing.
    pub is_linear: bool,
    /// Whether a flow has guards that pieces may cross in slices.
    pub has_switches: bool,
    /// Whether the policy's relaxation outweighs every other error.
    pub is_relaxed: bool,
    /// An error above this share of a variable's scale sends a piece back.
    pub max_error: f64,
    /// A period that adds an error above this share of a variable's scale makes a wide piece split.
    pub max_remainder: f64,
    /// If a policy that chatters is compared with a linear law: the origin and the rows of the axes for that.
    pub axes: Option<(Vec<f64>, Vec<f64>)>,
}

impl Plan {
    /// `None` if there are too many variables for a Taylor model.
    pub fn new(problem: &Problem, scales: &[f64]) -> Option<Self> {
        Basis::new(Terms::affine(MAX_DIMENSION), scales.len())?;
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
        let last = Action::at(problem.actions() - 1);
        let programs = [
            stage.dynamics(problem, Action(0)),
            stage.dynamics(problem, last),
            stage.features(),
        ];
        let curves = |instruction: &_| {
            matches!(
                instruction,
                Instruction::Product(..) | Instruction::Smooth { .. }
            )
        };
        // Where runs part, an error makes both sides carry the runs in between, so it pays to keep it small early.
        let (max_error, max_remainder) =
            match (problem.has_disturbances(), problem.policy.has_tests()) {
                (true, _) => (f64::INFINITY, f64::INFINITY),
                (false, true) => (0.05, 3e-7),
                (false, false) => (1.0, f64::INFINITY),
            };
        // A relaxation stirs variables that every run leaves nearly at rest, far beyond their scales.
        let is_wide = |variable: usize| {
            variable < problem.carried
                && problem.start_range(variable).width() > 0.0
                && !problem.is_frozen(variable)
        };
        let is_stirred = problem.network().is_some() && (0..scales.len()).any(is_wide);
        let yardstick = |variable: usize| {
            if is_stirred && !is_wide(variable) {
                f64::INFINITY
            } else {
                scales[variable]
            }
        };
        Some(Self {
            yardsticks: (0..scales.len()).map(yardstick).collect(),
            axes: None,
            scales: scales.to_vec(),
            parameters: problem.starts.iter().map(widest).collect(),
            has_switches: problem.is_continuous()
                && programs[..2].iter().any(|rates| rates.has_guards()),
            is_relaxed: problem.network().is_some(),
            is_linear: problem.network().is_none()
                && !programs
                    .iter()
                    .any(|program| program.instructions.iter().any(curves)),
            max_error,
            max_remainder,
        })
    }

    /// The proof, with a piece for each box of starts.
    pub fn open<'a>(&self, problem: &'a Problem<'a>) -> Option<(Pieces<'a>, Vec<Box<Piece>>)> {
        let (mut proof, pieces) = Pieces::open(problem, &self.parameters)?;
        proof.method = self
            .axes
            .as_ref()
            .map_or(Method::Pieces, |_| Method::SmallGain);
        Some((proof, pieces))
    }

    /// The same for pieces that are moved by comparison systems, whose errors no halving mends.
    pub fn comparing(self, problem: &Problem, origin: &[f64], forward: &[f64]) -> Self {
        let is_relaxed = problem.unclipped().has_tests();
        let mut yardsticks = self.yardsticks.clone();
        yardsticks[problem.carried..].fill(f64::INFINITY);
        Self {
            yardsticks,
            has_switches: false,
            axes: Some((origin.to_vec(), forward.to_vec())),
            max_error: if is_relaxed { 4.0 } else { self.max_error },
            max_remainder: f64::INFINITY,
            is_relaxed: is_relaxed || self.is_relaxed,
            ..self
        }
    }

    /// The largest of these errors, in units of each variable's yardstick.
    pub fn largest(&self, errors: &[f64]) -> f64 {
        errors
            .iter()
            .zip(&self.yardsticks)
            .fold(0.0, |most, (error, scale)| most.max(error / scale))
    }

    pub fn grade(&self, parameters: usize, level: u8) -> Grade {
        let degree = match parameters {
            _ if self.is_linear => 1,
            0 => 1,
            _ if self.axes.is_some() => 2,
            _ if self.is_relaxed => 2,
            1 => 3,
            2 => 2 + level.min(1),
            3 | 4 => 4,
            _ => 2,
        };
        Grade { level, degree }
    }

    /// With the highest degree up to the grade's that fits.
    pub fn tools<'a>(
        &self,
        problem: &'a Problem<'a>,
        parameters: usize,
        grade: Grade,
        meter: &Meter,
    ) -> Option<Tools<'a>> {
        let level = i32::from(grade.level);
        let tolerance =
            (if self.is_relaxed { 1e-6 } else { 1e-8 } * 0.01f64.powi(level)).max(1e-15);
        let precision = Precision {
            tolerance,
            negligible: 0.03 * tolerance,
            rough: 0.5f64.powi(4 + level),
            signal: 0.1 * 0.25f64.powi(level),
        };
        let tools = |degree: usize| {
            let terms = Terms {
                parameters,
                curved: parameters,
                degree,
                cross: degree > 2
                    && parameters > 1
                    && parameters * self.scales.len() <= MAX_CROSS_TERMS,
            };
            let mut tools = precision.tools(problem, terms, &self.scales, meter)?;
            tools.pace.resolves_crossings = true;
            if self.axes.is_some() {
                tools.set_order(CHATTER_ORDER);
            }
            Some(tools)
        };
        (1..=grade.degree.into())
            .rev()
            .filter(|_| grade.level <= MAX_LEVEL)
            .find_map(tools)
    }
}

impl Grade {
    pub fn care(self, plan: &Plan) -> Care {
        Care {
            trim: 0.02,
            // Each cut costs a refit and a facet, which a sliver is not worth.
            arrival: 0.9,
            goal_depth: 2 + 4 * u32::from(self.level),
            // Finer spans of time cannot make up for a relaxation.
            spans: if plan.is_relaxed { 16 } else { 100 } << self.level,
        }
    }
}
