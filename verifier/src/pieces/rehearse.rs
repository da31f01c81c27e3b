//! Measuring what would mend a piece that has failed: each halving, and a degree more (strong branching).

use soundwood_kernel::arithmetic::{MAX_DEGREE, Vector};
use soundwood_kernel::rules::pieces::{Piece, Progress};

use super::Pieces;
use super::follow::{Course, Follower};
use super::frame;
use super::plan::Grade;
use crate::Meter;

/// Errors are compared over this share of the periods that the piece lasted. After that it may have been blowing up.
const SANE: f64 = 0.75;

/// A smaller gain, as the logarithm of a ratio of errors, may be noise.
const LEAST_GAIN: f64 = 0.01;

/// A higher degree that gains less is not worth beginning again for.
const DEGREE_GAIN: f64 = 0.3;

/// A higher degree also makes each later halving gain more, so it may cost this many times what a halving does for its gain.
const DEGREE_FAVOUR: f64 = 1.5;

pub struct Findings {
    /// What halving each side of the box gains; `None` if none helps.
    pub blame: Option<Vector>,
    pub degree: u8,
    /// In nanoseconds.
    pub effort: u64,
}

/// One copy of a piece, followed from time 0.
struct Trace {
    /// For each period that it lasted, the mean logarithm of its variables' errors.
    errors: Vec<f64>,
    effort: u64,
}

impl Trace {
    /// How far its errors lie below those of `other`, on average over the periods of that. A period that it did not
    /// last counts for nothing.
    fn gain(&self, other: &Self) -> f64 {
        let gains = other.errors.iter().zip(&self.errors).map(|(a, b)| a - b);
        gains.sum::<f64>() / other.errors.len().max(1) as f64
    }
}

impl<'a> Pieces<'a> {
    pub(super) fn rehearse(&self, piece: &Piece, course: Course, meter: &Meter) -> Findings {
        let (dimension, degree) = (piece.region().dimension(), course.grade.degree);
        let periods = (SANE * piece.period() as f64).ceil() as usize;
        let stage = self.proof.rehearsal();
        let copy = || {
            stage
                .copy(piece)
                .expect("the proofs have the same parameters")
        };
        let higher = usize::from(degree) < MAX_DEGREE;
        let mut tasks = vec![Some((copy(), degree)), higher.then(|| (copy(), degree + 1))];
        for axis in 0..dimension {
            let mut halves = stage.halve(copy(), frame::unit(axis));
            tasks.extend([(); 2].map(|()| Some((halves.pop()?, degree))));
        }
        let trace = |follower: &mut Follower<'a>, task: Option<(Box<Piece>, u8)>| {
            let (mut piece, degree) = task?;
            let grade = Grade {
                degree,
                ..course.grade
            };
            let (mut course, mut errors) = (Course::new(piece.start(), grade), Vec::new());
            let mut canvas = crate::picture::Canvas::new(None);
            while errors.len() < periods
                && meter.check().is_ok()
                && follower.follow(
                    (&stage, &self.plan),
                    (&mut piece, &mut course),
                    &mut (),
                    &mut canvas,
                ) == Ok(Progress::Moved)
                && follower.too_wide.is_none()
            {
                let radii = piece.state().errors.radii().iter().zip(&self.plan.scales);
                let logs = radii
                    .take(self.problem.carried)
                    .map(|(error, scale)| (error / scale + 1e-13).ln());
                errors.push(logs.sum::<f64>() / self.problem.carried as f64);
            }
            follower.parted.clear();
            let effort = std::mem::take(&mut follower.effort);
            Some(Trace { errors, effort })
        };
        let follower = || self.follower(meter);
        let traces = self.followers.map(tasks, meter, follower, trace);

        let own = traces[0].as_ref().expect("the piece itself is followed");
        let mut blame = Vector::default();
        for (blame, halves) in blame.iter_mut().zip(traces[2..].chunks(2)) {
            *blame = 0.5
                * halves
                    .iter()
                    .flatten()
                    .map(|half| half.gain(own))
                    .sum::<f64>();
        }
        let best = blame.iter().copied().fold(0.0, f64::max);
        // A higher degree must gain more than halvings would for the same cost.
        let pays = |trace: &Trace| {
            let doublings = (trace.effort as f64 / own.effort as f64).log2();
            trace.errors.len() == own.errors.len()
                && DEGREE_FAVOUR * trace.gain(own) > (best * doublings).max(DEGREE_GAIN)
        };
        Findings {
            blame: (best > LEAST_GAIN).then_some(blame),
            degree: degree + u8::from(traces[1].as_ref().is_some_and(pays)),
            effort: traces.iter().flatten().map(|trace| trace.effort).sum(),
        }
    }
}
