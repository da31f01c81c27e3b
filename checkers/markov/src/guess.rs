//! A fast guess at the solution of x = (1 + η) B(x). Nothing here is trusted: `solve` checks what comes of it.
//!
//! Gauss-Seidel sweeps pick a choice for each unknown, and BiCGSTAB (van der Vorst, 1992), with a sweep as its
//! preconditioner, solves the linear equations of those choices: policy iteration. Where it is cheap, elimination does
//! that instead. Each round has more sweeps than the last, so where the jumps do not help, the sweeps alone converge.

use super::eliminate::ELIMINATION_COST;
use super::solve::Equations;
use soundwood_verdict::{Meter, Reason};

/// Slack for values so small that a share of them underflows.
const TINY: f64 = 1e-290;
/// A residual is weighed by one over its value squared, which overflows for a value below this.
const LEAST_WEIGHED: f64 = 1e-140;

/// The sweeps of the first round, and those added to it where there are choices, which at first are blind.
const SWEEPS: usize = 3;
const CHOOSING_SWEEPS: usize = 30;

/// While the choices may still change, a jump only shrinks the residual by this factor.
const ROUGHLY: f64 = 1e-3;

/// A jump is given up after this many iterations, plus its round's share, with no new least residual.
const PATIENCE: usize = 40;

/// Early choices may have no solution, so elimination is given up only after this many failures.
const TRIALS: u32 = 2;

pub struct Guess<'a> {
    equations: &'a Equations,
    /// They are not negative.
    pub values: Vec<f64>,
    choices: Vec<u32>,
    /// 1 + η.
    scale: f64,
    /// The passes over the matrix so far.
    passes: usize,
    /// How many more times elimination may fail before it is no longer tried.
    trials: u32,
}

impl<'a> Guess<'a> {
    pub fn new(equations: &'a Equations) -> Self {
        let unknowns = equations.matrix.states();
        Self {
            equations,
            values: vec![0.0; unknowns],
            choices: vec![0; unknowns],
            scale: 1.0,
            passes: 0,
            trials: if equations.matrix.is_chain() {
                0
            } else {
                TRIALS
            },
        }
    }

    pub fn scaled(&self, factor: f64) -> Vec<f64> {
        self.values.iter().map(|value| value * factor).collect()
    }

    /// Works towards the solution for η = `slack`, for about `effort` passes. Returns whether a sweep then moved no value
    /// by more than a quarter of the slack, which bounds the residual by as much.
    pub fn settle(&mut self, slack: f64, effort: usize, meter: &mut Meter) -> Result<bool, Reason> {
        (self.scale, self.passes) = (1.0 + slack, 0);
        if !self.values.iter().all(|value| value.is_finite()) {
            self.values.fill(0.0);
        }
        let tolerance = slack.abs() / 4.0;
        let mut extra = if self.equations.matrix.is_chain() {
            0
        } else {
            CHOOSING_SWEEPS
        };
        for round in 0.. {
            for _ in 0..SWEEPS + round + extra {
                self.spend(meter)?;
                if self.sweep(tolerance, TINY.copysign(slack)) {
                    return Ok(true);
                }
            }
            if self.passes >= effort {
                break;
            }
            extra = 0;
            if self.trials > 0 && self.eliminate(slack, meter)? {
                continue;
            }
            let before = self.passes;
            extra = if self.jump(tolerance / 2.0, round, effort, meter)? {
                0
            } else {
                self.passes - before
            };
        }
        Ok(false)
    }

    /// Solves the present choices' equations with the slack as a constant, taken from the present values.
    fn eliminate(&mut self, slack: f64, meter: &mut Meter) -> Result<bool, Reason> {
        let pick = |unknown: usize| {
            let choice = self.choices[unknown] as usize;
            (
                choice,
                self.equations.constants[choice]
                    + slack * self.values[unknown]
                    + TINY.copysign(slack),
            )
        };
        let solved = self
            .equations
            .eliminated(pick, self.equations.trial_steps(), meter)?;
        self.passes += ELIMINATION_COST;
        self.trials -= u32::from(solved.is_none());
        Ok(solved
            .map(|(values, _)| self.values = values.iter().map(|value| value.max(0.0)).collect())
            .is_some())
    }

    fn spend(&mut self, meter: &mut Meter) -> Result<(), Reason> {
        self.passes += 1;
        self.equations.matrix.spend(1, meter)
    }

    /// Returns whether no value moved by more than the share `tolerance`.
    fn sweep(&mut self, tolerance: f64, bias: f64) -> bool {
        let Equations {
            matrix,
            constants,
            extreme,
            ..
        } = self.equations;
        let mut is_still = true;
        for unknown in 0..self.values.len() {
            let (value, choice) =
                matrix.best(unknown, *extreme, |choice| constants[choice], &self.values);
            let value = (self.scale * value + bias).max(0.0);
            is_still &= (value - self.values[unknown]).abs() <= tolerance * value + TINY / 4.0;
            (self.values[unknown], self.choices[unknown]) = (value, choice as u32);
        }
        is_still
    }

    /// Writes how far a sweep with the present choices lowers `from`. The constants count `with` times.
    fn lowering(
        &mut self,
        from: &[f64],
        with: f64,
        out: &mut [f64],
        meter: &mut Meter,
    ) -> Result<(), Reason> {
        let Equations {
            matrix, constants, ..
        } = self.equations;
        out.copy_from_slice(from);
        for (unknown, &choice) in self.choices.iter().enumerate() {
            let constant = if with == 0.0 {
                0.0
            } else {
                with * constants[choice as usize]
            };
            out[unknown] = self.scale * (constant + matrix.mean(choice as usize, out));
        }
        out.iter_mut()
            .zip(from)
            .for_each(|(out, from)| *out = from - *out);
        self.spend(meter)
    }

    /// Solves the present choices' equations by BiCGSTAB. Returns whether that helped; if not, nothing has changed.
    fn jump(
        &mut self,
        tolerance: f64,
        round: usize,
        effort: usize,
        meter: &mut Meter,
    ) -> Result<bool, Reason> {
        // Residuals count relative to their values, and each round heeds smaller values than the last.
        let largest = self.values.iter().fold(0.0, |a: f64, &b| a.max(b));
        let least = (largest * 0.01_f64.powi(1 << round.min(6))).max(LEAST_WEIGHED);
        let weights: Vec<f64> = self
            .values
            .iter()
            .map(|value| value.max(least).powi(-2))
            .collect();
        let dot = |a: &[f64], b: &[f64]| weighted_dot(a, b, &weights);
        let size = |residual: &[f64], x: &[f64]| {
            let shares = residual
                .iter()
                .zip(x)
                .map(|(r, x)| r.abs() / if *x > least { *x } else { least });
            shares.fold(0.0, |most, share| if share > most { share } else { most })
        };

        let (mut x, count) = (self.values.clone(), self.values.len());
        let [mut r, mut v, mut t] = [(); 3].map(|()| vec![0.0; count]);
        self.lowering(&x, 1.0, &mut r, meter)?;
        let (shadow, mut p, first) = (r.clone(), r.clone(), size(&r, &x));
        let enough = if self.equations.matrix.is_chain() {
            tolerance
        } else {
            tolerance.max(first * ROUGHLY)
        };
        let (mut rho, mut now, mut best, mut waited) = (dot(&shadow, &r), first, first, 0);
        while now > enough && self.passes < effort && waited < PATIENCE * (1 + round) {
            self.lowering(&p, 0.0, &mut v, meter)?;
            let alpha = rho / dot(&shadow, &v);
            r.iter_mut().zip(&v).for_each(|(r, v)| *r -= alpha * v);
            self.lowering(&r, 0.0, &mut t, meter)?;
            let omega = Some(dot(&t, &r) / dot(&t, &t))
                .filter(|omega| omega.is_finite())
                .unwrap_or(0.0);
            if !alpha.is_finite() {
                break;
            }
            for at in 0..count {
                x[at] -= alpha * p[at] + omega * r[at];
                r[at] -= omega * t[at];
            }
            let next_rho = dot(&shadow, &r);
            let beta = next_rho / rho * (alpha / omega);
            p.iter_mut()
                .zip(r.iter().zip(&v))
                .for_each(|(p, (r, v))| *p = r + beta * (*p - omega * v));
            (rho, now) = (next_rho, size(&r, &x));
            (best, waited) = if now < best {
                (now, 0)
            } else {
                (best, waited + 1)
            };
        }
        let helped = now < first && x.iter().all(|value| value.is_finite());
        if helped {
            self.values
                .iter_mut()
                .zip(x)
                .for_each(|(value, x)| *value = x.max(0.0));
        }
        Ok(helped)
    }
}

fn weighted_dot(a: &[f64], b: &[f64], weights: &[f64]) -> f64 {
    const LANES: usize = 8;
    let mut sums = [0.0; LANES];
    for ((a, b), weights) in a
        .chunks(LANES)
        .zip(b.chunks(LANES))
        .zip(weights.chunks(LANES))
    {
        for (sum, ((a, b), weight)) in sums.iter_mut().zip(a.iter().zip(b).zip(weights)) {
            *sum += a * weight * b;
        }
    }
    sums.iter().sum()
}
