//! What the search knows of a piece, and what it does when the piece is too wide or has failed.

use std::sync::Arc;

use soundwood_kernel::arithmetic::{Vector, dot};
use soundwood_kernel::rules::pieces::{Piece, Pieces};

use super::crossings::Crossings;
use super::follow::{Course, Move, Observer};
use super::frame;
use super::plan::{Grade, MAX_LEVEL, Plan};
use super::record::Script;
use super::rehearse::Findings;
use super::slices::{MAX_HALVINGS, Remedy};

/// A region this many halvings smaller than its box, on average over the axes, is at the limit of the doubles.
const MIN_SIZE: f64 = -34.0;

/// A smaller error is not worth a snapshot: a piece that has no more can go back to time 0 about as well.
const SMALLEST_KEPT: f64 = 1e-11;

/// A snapshot is taken each time the error has grown by this factor.
const SNAPSHOT_GROWTH: f64 = 10.0;

/// A period's error that is under this share of the error so far is not worth a halving.
const NOTICEABLE: f64 = 0.15;

/// A snapshot serves if its error would have grown to under this share of a failed piece's.
const SHARP: f64 = 0.003;

/// At least this share of a period's error is put down to the error before, since that is in the remainder too.
const INHERITED: f64 = 0.3;

/// Slices that no affine model fits are joined by one of this degree.
const JOINING_DEGREE: u8 = 3;

/// After the highest precision, a piece is halved for this many more levels before it is given up.
const EXTRA_LEVELS: usize = 20;

/// The sensitivity estimate may be wrong, so one halving in so many is across the widest side of the box.
const BLIND_HALVINGS: u32 = 4;

pub struct Tracked {
    pub piece: Box<Piece>,
    pub script: Script,
    pub notes: Notes,
}

/// A piece hands these on to those that come from it.
#[derive(Clone, Debug)]
pub struct Notes {
    pub course: Course,
    /// A rough share of all starts: it halves wherever the piece parts.
    pub weight: f64,
    /// How often it, and the pieces that it came from, failed and were begun again.
    pub failures: u32,
    /// The [size](frame::size) of its region when it last began.
    size: f64,
    /// An error up to this is no reason to begin again.
    pub allowance: f64,
    /// The latest period that its runs have been followed to.
    pub shown: u64,
    /// The period in which the terminals are tried next.
    pub next_try: u64,
    pub growth: Growth,
    /// Whether only halvings have cut its box.
    pub is_box: bool,
    /// What halving each side of that box would gain, by a rehearsal; and the degree that was found best.
    pub blame: Option<Vector>,
    degree: Option<u8>,
    snapshot: Option<Arc<Snapshot>>,
    pub crossings: Crossings,
    /// How often it is halved into slices to cross a guard; and if it is about to do so, in which direction.
    pub slicings: u8,
    pub slicing: Option<Vector>,
    /// Whether its runs have been seen to slide along a guard, so that slices are of no use.
    pub slides: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    /// How much each parameter of the frame has had to do with the errors so far.
    sensitivity: Vector,
    /// The logarithm of how much the dynamics have amplified an error so far.
    amplification: f64,
}

/// A state that the piece has been told to remember.
#[derive(Debug)]
struct Snapshot {
    period: u64,
    error: f64,
    growth: Growth,
    course: Course,
    /// How long that course's script then was.
    length: usize,
    crossings: Crossings,
    /// Whether it is only there in case a crossing begins.
    is_passing: bool,
    earlier: Option<Arc<Snapshot>>,
}

/// Keeps a piece's sensitivities in step with its frame, and notes its error before it moves.
pub struct Review<'r> {
    pub plan: &'r Plan,
    pub growth: &'r mut Growth,
    pub before: Option<f64>,
}

impl Observer for Review<'_> {
    fn refitted(&mut self, old: &mut dyn Iterator<Item = &Vector>) {
        let mut new = Vector::default();
        for (slope, sensitivity) in old.zip(self.growth.sensitivity) {
            new.iter_mut()
                .zip(slope)
                .for_each(|(sum, slope)| *sum += sensitivity * slope * slope);
        }
        self.growth.sensitivity = new;
    }

    fn decided(&mut self, piece: &Piece) {
        self.before = Some(error(piece, self.plan));
    }
}

pub fn error(piece: &Piece, plan: &Plan) -> f64 {
    plan.largest(piece.state().errors.radii())
}

/// For each parameter, the square of the width that it gives the state.
fn squares(piece: &Piece, plan: &Plan) -> Vector {
    let mut squares = Vector::default();
    for (variable, scale) in plan
        .scales
        .iter()
        .enumerate()
        .take(piece.state().hull.len())
    {
        let slope = &piece.state().polynomial(variable)[1..=piece.region().dimension()];
        squares
            .iter_mut()
            .zip(slope)
            .for_each(|(square, slope)| *square += slope * slope / (scale * scale));
    }
    squares
}

impl Tracked {
    /// A whole box of starts.
    pub fn new(piece: Box<Piece>, plan: &Plan) -> Self {
        let notes = Notes {
            course: Course::new(piece.start(), plan.grade(piece.region().dimension(), 0)),
            weight: 1.0 / plan.parameters.len() as f64,
            failures: 0,
            size: 0.0,
            allowance: 0.0,
            shown: 0,
            next_try: 1,
            growth: Growth::default(),
            is_box: true,
            blame: None,
            degree: None,
            snapshot: None,
            crossings: Crossings::default(),
            slicings: 0,
            slicing: None,
            slides: false,
        };
        Self {
            piece,
            script: Script::default(),
            notes,
        }
    }

    pub fn bytes(&self) -> usize {
        // Most of its snapshots are shared with other pieces.
        size_of::<Self>() + self.script.len() + 2 * self.piece.bytes()
    }

    /// After a period that began with this error, and `added` to it with models of this degree: updates the growth.
    pub fn review(&mut self, plan: &Plan, before: f64, (added, degree): (f64, usize)) {
        let (squares, error) = (squares(&self.piece, plan), error(&self.piece, plan));
        let width = squares.iter().sum::<f64>().sqrt();
        // A remainder grows with the width to the power of the degree and one.
        let weight = width.powi(degree as i32 - 1);
        let growth = &mut self.notes.growth;
        for (sensitivity, square) in growth.sensitivity.iter_mut().zip(squares) {
            *sensitivity = *sensitivity * (error / before).clamp(0.5, 3.0) + weight * square;
        }
        if before > SMALLEST_KEPT {
            growth.amplification += ((error - added).max(INHERITED * error) / before).ln();
        }
    }

    /// After a period: takes a snapshot if the error has grown enough, or a crossing may begin.
    pub fn remember(&mut self, plan: &Plan) {
        let (error, notes) = (error(&self.piece, plan), &mut self.notes);
        let is_spare =
            |last: &&Arc<Snapshot>| last.is_passing && !notes.crossings.began_in(last.period);
        let spare = notes.snapshot.as_ref().filter(is_spare);
        let earlier = spare
            .map_or(&notes.snapshot, |spare| &spare.earlier)
            .clone();
        let known = earlier.as_ref().map_or(SMALLEST_KEPT, |old| old.error);
        let has_grown = !plan.is_linear && error > SNAPSHOT_GROWTH * known;
        if has_grown || plan.has_switches {
            let instead = spare.is_some();
            self.piece.remember(instead);
            self.script.push(&Move::Remember { instead });
            notes.snapshot = Some(Arc::new(Snapshot {
                period: self.piece.period(),
                error,
                growth: notes.growth,
                course: notes.course,
                length: self.script.len(),
                crossings: notes.crossings.clone(),
                is_passing: !has_grown,
                earlier,
            }));
        }
    }

    /// Goes back to a snapshot, or to time 0.
    fn go_back(&mut self, snapshot: Option<Arc<Snapshot>>, grade: Grade) {
        let notes = &mut self.notes;
        let (period, growth, step) = snapshot
            .as_ref()
            .map_or((0, Growth::default(), 1.0), |old| {
                (old.period, old.growth, old.course.step)
            });
        let own = snapshot
            .as_ref()
            .filter(|old| old.course.name == notes.course.name);
        self.script.shorten(own.map_or(0, |old| old.length));
        self.script.push(&Move::Back(period, grade, step));
        self.script.keep_all();
        self.piece.go_back(period);
        notes.next_try = period + 1;
        notes.crossings = snapshot
            .as_ref()
            .map_or_else(Crossings::default, |old| old.crossings.clone());
        (notes.snapshot, notes.growth) = (snapshot, growth);
        (notes.course.grade, notes.course.step) = (grade, step);
    }

    fn snapshots(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        std::iter::successors(self.notes.snapshot.clone(), |old| old.earlier.clone())
    }

    /// Goes back to this period, or as little before it as it can.
    pub fn go_back_to(&mut self, period: u64) {
        let snapshot = self.snapshots().find(|old| old.period <= period);
        self.go_back(snapshot, self.notes.course.grade);
    }

    /// The pieces with which to try a failed one again, if most of its error is from a crossing that can be mended.
    pub fn recross(
        mut self: Box<Self>,
        proof: &Pieces,
        scripts: &mut Vec<u8>,
    ) -> Result<Vec<Self>, Box<Self>> {
        let (notes, may_cut) = (
            &mut self.notes,
            frame::size(self.piece.region()) >= MIN_SIZE,
        );
        let Some(crossing) = notes
            .crossings
            .guilty()
            .filter(|_| may_cut && !notes.slides)
        else {
            return Err(self);
        };
        if crossing.remedy == Remedy::ThinnerSlices && notes.slicings < MAX_HALVINGS {
            notes.slicings += 1;
            self.go_back_to(crossing.first);
            return Ok(vec![*self]);
        }
        // The time at which a run crosses is not affine in its start, even where the dynamics are.
        if crossing.remedy == Remedy::Halving && notes.course.grade.degree == 1 {
            let grade = Grade {
                degree: JOINING_DEGREE,
                ..notes.course.grade
            };
            notes.degree = Some(grade.degree);
            self.go_back(None, grade);
            return Ok(vec![*self]);
        }
        notes.slicings = notes.slicings.saturating_sub(1);
        if (notes.failures + 1).is_multiple_of(BLIND_HALVINGS) {
            return Err(self);
        }
        (notes.failures, notes.is_box) = (notes.failures + 1, false);
        self.go_back_to(crossing.first);
        Ok(self.halves(proof, crossing.direction, scripts))
    }

    /// If the last period `added` a large error because the piece is wide: the direction to halve it in.
    pub fn too_wide(&self, plan: &Plan, added: f64) -> Option<Vector> {
        let error = error(&self.piece, plan);
        (added > plan.max_remainder.max(NOTICEABLE * error) && !plan.is_linear).then_some(())?;
        let slopes = frame::slopes(&self.piece, &plan.scales);
        let widest = slopes
            .iter()
            .max_by(|a, b| dot(*a, *a).total_cmp(&dot(*b, *b)))?;
        (dot(widest, widest).sqrt() > 10.0 * error).then(|| self.piece.region().direction(widest))
    }

    /// The two halves. The piece's own script is then whole, and is filed in `scripts`.
    pub fn halves(mut self, proof: &Pieces, direction: Vector, scripts: &mut Vec<u8>) -> Vec<Self> {
        self.script.push(&Move::Halve(
            direction[..self.piece.region().dimension()].to_vec(),
        ));
        self.script.file(self.notes.course.name, scripts);
        self.notes.weight /= 2.0;
        proof
            .halve(self.piece, direction)
            .into_iter()
            .map(|half| self.notes.child(half))
            .collect()
    }

    /// Whether it has failed in a way that a rehearsal can explain.
    pub fn wants_rehearsal(&self, plan: &Plan) -> bool {
        self.notes.is_box
            && !plan.is_linear
            && self.piece.region().dimension() > 1
            && self.piece.period() > 0
    }

    /// The pieces with which to try a failed one again; or the piece itself, if nothing more can be tried.
    pub fn retries(
        mut self: Box<Self>,
        proof: &Pieces,
        plan: &Plan,
        scripts: &mut Vec<u8>,
    ) -> Result<Vec<Self>, Box<Self>> {
        let (region, notes) = (self.piece.region(), &mut self.notes);
        let (dimension, size) = (region.dimension(), frame::size(region));
        let is_regraded = notes
            .degree
            .is_some_and(|degree| degree != notes.course.grade.degree);
        notes.failures += u32::from(!is_regraded);
        // Each level follows two halvings of every axis, or four where precision in time is not what lacks.
        let level = notes.failures as usize / (if plan.is_relaxed { 4 } else { 2 } * dimension + 1);
        if size < MIN_SIZE || level > usize::from(MAX_LEVEL) + EXTRA_LEVELS * dimension.min(1) {
            return Err(self);
        }
        let sensitivity = notes.growth.sensitivity;
        let guilty = (0..dimension)
            .max_by(|&a, &b| sensitivity[a].total_cmp(&sensitivity[b]).then(b.cmp(&a)));
        let width = |axis: &usize| frame::extent(region, *axis).width();
        let blamed = notes
            .blame
            .as_mut()
            .filter(|_| notes.is_box && !is_regraded)
            .and_then(|blame| {
                let axis = (0..dimension).max_by(|&a, &b| blame[a].total_cmp(&blame[b]))?;
                blame[axis] /= 2.0;
                Some(frame::unit(axis))
            });
        let direction = guilty.map(|parameter| {
            match !notes.failures.is_multiple_of(BLIND_HALVINGS) && sensitivity[parameter] > 0.0 {
                true => region.axis(parameter),
                false => frame::unit(
                    (0..dimension)
                        .max_by(|a, b| width(a).total_cmp(&width(b)))
                        .unwrap_or(0),
                ),
            }
        });
        let direction = blamed.or(direction);

        // Back to the latest snapshot whose own error would by now be a small part of the piece's.
        let error = error(&self.piece, plan).min(plan.max_error);
        let mut grade = plan.grade(dimension, level.min(MAX_LEVEL.into()) as u8);
        grade.degree = notes.degree.unwrap_or(grade.degree);
        let amplification = notes.growth.amplification;
        let is_sharp = |old: &Arc<Snapshot>| {
            old.error * (amplification - old.growth.amplification).exp().max(1.0) < SHARP * error
        };
        let keeps_terms = grade.degree == notes.course.grade.degree;
        let snapshot = self.snapshots().filter(|_| keeps_terms).find(is_sharp);
        self.go_back(snapshot, grade);
        let notes = &mut self.notes;
        // An error that outlasts the highest precision may not be one that halving mends.
        if grade.level == MAX_LEVEL {
            notes.allowance = (1.5 * notes.allowance).max(1e-3);
        }

        // A region that cuts have shrunk by 30% gets a sharper map without a halving.
        let has_shrunk = (notes.size - size) * dimension as f64 > 0.5;
        let mut retries = match direction.filter(|_| !has_shrunk && !is_regraded) {
            Some(direction) => self.halves(proof, direction, scripts),
            None => vec![*self],
        };
        retries
            .iter_mut()
            .for_each(|retry| retry.notes.size = frame::size(retry.piece.region()));
        Ok(retries)
    }
}

impl Notes {
    pub fn learn(&mut self, findings: &Findings) {
        let is_regraded = findings.degree != self.course.grade.degree;
        self.blame = findings.blame.filter(|_| !is_regraded);
        self.degree = Some(findings.degree);
    }

    /// Tracks a piece that has come from this one.
    pub fn child(&mut self, piece: Box<Piece>) -> Tracked {
        let course = self.course.child();
        Tracked {
            piece,
            script: Script::default(),
            notes: Self {
                course,
                ..self.clone()
            },
        }
    }
}
