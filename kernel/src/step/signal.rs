//! Disturbances that vary within an integration step, and the defect of a flow's smooth stand-in.
//!
//! Let x follow `x' = f(x, w(t))` for a time h, and y the same ODE from the same state under the mean w̄ of w. The series
//! encloses y, since w̄ lies in w's range. With J and G the derivatives of f in x and w between the two runs,
//! `(x - y)' = J (x - y) + G (w - w̄)`. Write `x - y = Ḡ W + e`, where Ḡ is the middle of G and W the integral of w - w̄. Then
//!
//! `e' = J e + J Ḡ W + (G - Ḡ) (w - w̄)`.
//!
//! If w stays within r of a number, `|W(s)| <= 2 r s (h - s) / h`: it is 0 at both ends, at most r h / 2, and its integral
//! is at most r h² / 3. The integral of |w - w̄| is at most r h. So e stays below any ē with `ē > push + h M ē`, where
//! `push` bounds the integral of the last two terms, and M bounds |J| off its diagonal and max(J, 0) on it.
//! Where f is a stand-in, x' has its defect too, whose integral joins `push`.

use crate::arithmetic::{Ball, Interval, up};
use crate::program::{Program, Slot};

/// For each variable, how far a run under any signal lies from the run under the signal's mean.
#[derive(Clone, Debug, Default)]
pub struct Deviation {
    pub during: Vec<f64>,
    pub at_end: Vec<f64>,
    /// The most that the signals add to its rate.
    pub jitter: Vec<f64>,
    /// The part of `jitter` that is a defect.
    pub defect: Vec<f64>,
    /// The part of `push` that shrinks with the square of the step's length.
    pub second_order: Vec<f64>,
}

impl Deviation {
    pub(super) fn clear(&mut self, variables: usize) {
        for bounds in [
            &mut self.during,
            &mut self.at_end,
            &mut self.jitter,
            &mut self.defect,
            &mut self.second_order,
        ] {
            bounds.clear();
            bounds.resize(variables, 0.0);
        }
    }

    /// The bounds for a step in which both runs stay where `values` and `branches` hold; `None` if it is too long for
    /// any. `spare` is added to each bound, so that a chain of ever smaller effects comes to an end.
    pub(super) fn new(
        rates: &Program,
        signals: &[(usize, Interval)],
        (values, branches): (&[Interval], &[Slot]),
        defect: Option<&[f64]>,
        length: f64,
        spare: &[f64],
    ) -> Option<Self> {
        let size = rates.variables;
        let mut jacobian = rates.jacobian(values, branches);
        // Ḡ r for each signal. A signal's own deviation is 0, so its column then plays no part.
        let (mut inputs, mut push, mut this) = (Vec::new(), vec![0.0; size], Self::default());
        this.clear(size);
        for (i, &defect) in defect.into_iter().flatten().enumerate() {
            (push[i], this.jitter[i], this.defect[i]) = (defect * length, defect, defect);
        }
        for &(signal, range) in signals {
            let radius = Ball::from(range).radius;
            let column = &mut jacobian[signal * size..][..size];
            for (i, gain) in column.iter().enumerate() {
                push[i] += gain.radius * radius * length;
                this.jitter[i] += gain.magnitude() * radius;
            }
            inputs.push((
                column.iter().map(|gain| gain.middle).collect::<Vec<_>>(),
                radius,
            ));
            column.fill(Ball::default());
        }
        for (input, radius) in &inputs {
            for i in 0..size {
                let pairs = (0..size).map(|j| (jacobian[j * size + i], Ball::exact(input[j])));
                let turned = Ball::sum_of_products(pairs).magnitude();
                this.second_order[i] += turned * radius * length * length / 3.0;
            }
        }

        let growth = |i: usize, j: usize| match jacobian[j * size + i] {
            entry if i == j && entry.middle + entry.radius < 0.0 => 0.0,
            entry => entry.magnitude(),
        };
        let mut bound = vec![0.0; size];
        for _ in 0..size + 16 {
            let needed = |i: usize| {
                let grown: f64 = (0..size).map(|j| growth(i, j) * bound[j]).sum();
                up(push[i] + this.second_order[i] + length * grown)
            };
            let needed: Vec<f64> = (0..size).map(needed).collect();
            if needed
                .iter()
                .zip(&bound)
                .all(|(needed, bound)| needed < bound)
            {
                this.jitter
                    .iter_mut()
                    .for_each(|jitter| *jitter = up(*jitter));
                let during = |(end, jitter): (&f64, &f64)| up(end + jitter * length / 2.0);
                this.during = needed.iter().zip(&this.jitter).map(during).collect();
                this.at_end = needed;
                return Some(this);
            }
            bound = needed
                .iter()
                .zip(spare)
                .map(|(needed, spare)| 1.125 * needed + spare)
                .collect();
        }
        None
    }
}
