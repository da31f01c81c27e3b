//! Taking a wide piece across a guard of the flow: in slices that each cross it quickly, which are joined beyond it.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use soundwood_kernel::Failure;
use soundwood_kernel::arithmetic::{Ball, Basis, Vector, dot, matrix};
use soundwood_kernel::rules::pieces::{Piece, Pieces, Progress};

use super::follow::{Course, Follower};
use super::plan::Plan;
use super::refine::error;
use crate::pace::Meeting;
use crate::picture::Canvas;

/// A piece is cut into at most two to this power of slices.
pub const MAX_HALVINGS: u8 = 8;

/// The slices are joined after so many periods, even if some are still crossing.
const MAX_PERIODS: u64 = 64;

/// A slice slides along a guard that is open for this many times as long as it would take to cross, and a period.
const SLIDING: f64 = 6.0;

/// An error is put down to a move that has multiplied it by this much.
const MISFIT: f64 = 2.0;

/// The policy may part each slice into so many.
const PARTS: usize = 4;

/// A slice that crosses within so many periods is halved several times at once. Later ones meet the guard at another
/// angle, so each is asked again.
const SOON: f64 = 2.0;
const AT_ONCE: u8 = 3;

/// The polynomial that joins the slices is fitted to at least so many points for each of its coefficients.
const POINTS: usize = 4;
const RIDGE: f64 = 1e-13;

/// What would make a crossing more precise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    ThinnerSlices,
    /// No one polynomial fits all the slices.
    Halving,
    /// The piece's error hides where a slice meets the guard.
    Earlier,
    /// Runs slide along the guard.
    None,
}

struct Slice {
    piece: Box<Piece>,
    course: Course,
    /// How often it may yet be halved, and in how many periods on end it has had a guard open.
    halvings: u8,
    open: u32,
    has_met: bool,
}

/// One try at a crossing.
struct Slicing<'s, 'a> {
    follower: &'s mut Follower<'a>,
    plan: &'s Plan,
    canvas: &'s mut Canvas,
    most: usize,
    /// The piece's error before it, and the slices' largest so far.
    errors: [f64; 2],
    remedy: Remedy,
}

impl<'a> Follower<'a> {
    /// Takes a piece on until no guard is open, in up to `2^halvings` slices. If that fails, the piece stays where it was.
    pub fn cross(
        &mut self,
        (proof, plan): (&Pieces<'a>, &Plan),
        (piece, course): (&mut Piece, Course),
        halvings: u8,
        canvas: &mut Canvas,
    ) -> (Result<Progress, Failure>, Remedy) {
        let halvings = halvings.min(MAX_HALVINGS);
        let mut slicing = Slicing {
            follower: self,
            plan,
            canvas,
            most: PARTS << halvings,
            errors: [error(piece, plan), 0.0],
            remedy: Remedy::ThinnerSlices,
        };
        let result = slicing.run(proof, (piece, course), halvings);
        let is_misfit = result.is_ok() && error(piece, plan) > MISFIT * slicing.errors[1];
        (
            result,
            if is_misfit {
                Remedy::Halving
            } else {
                slicing.remedy
            },
        )
    }
}

impl<'a> Slicing<'_, 'a> {
    fn run(
        &mut self,
        proof: &Pieces<'a>,
        (piece, course): (&mut Piece, Course),
        halvings: u8,
    ) -> Result<Progress, Failure> {
        let dimension = piece.region().dimension();
        let (detour, piece) = proof.detour(piece)?;
        let mut slices = vec![Slice {
            piece,
            course,
            halvings,
            open: 0,
            has_met: false,
        }];
        for _ in 0..MAX_PERIODS {
            slices = self.period(detour.proof(), slices)?;
            if slices.iter().all(|slice| slice.open == 0) {
                break;
            }
        }
        let parts = Vec::from_iter(slices.into_iter().map(|slice| slice.piece));
        let errors = parts.iter().map(|part| error(part, self.plan));
        self.errors[1] = errors.fold(0.0, f64::max);
        let tools = self.follower.tools(dimension, course.grade);
        let tools = tools.ok_or(Failure::Misapplied)?;
        let places = Option::<Vec<_>>::from_iter(parts.iter().map(|part| detour.place_of(part)));
        let shapes = places.and_then(|places| fit(tools.basis(), &parts, &places));
        detour.join(&parts, &shapes.ok_or(Failure::Coarse)?, tools)
    }

    /// Takes every slice through one period. One that meets a guard is cut first.
    fn period(
        &mut self,
        proof: &Pieces<'a>,
        mut waiting: Vec<Slice>,
    ) -> Result<Vec<Slice>, Failure> {
        let (follower, mut moved) = (&mut *self.follower, Vec::new());
        while let Some(mut slice) = waiting.pop() {
            let is_late = follower.meter.afford(follower.effort / 1000).is_err();
            if is_late || moved.len() + waiting.len() > self.most {
                self.remedy = Remedy::Halving;
                return Err(Failure::Coarse);
            }
            let period = slice.piece.period();
            slice.piece.remember(true);
            let own = (&mut *slice.piece, &mut slice.course);
            let result = follower.follow((proof, self.plan), own, &mut (), self.canvas);
            waiting.extend(
                follower
                    .parted
                    .drain(..)
                    .map(|piece| Slice { piece, ..slice }),
            );
            match follower.crossing {
                _ if result == Ok(Progress::Closed) => continue,
                Some(Meeting {
                    direction: Some(direction),
                    time,
                }) if slice.halvings > 0 => {
                    slice.piece.go_back(period);
                    let (mut pieces, now) = (
                        vec![slice.piece],
                        slice.halvings.min(if time < SOON { AT_ONCE } else { 1 }),
                    );
                    for _ in 0..now {
                        let halves = |piece| proof.halve(piece, direction);
                        pieces = pieces.into_iter().flat_map(halves).collect();
                    }
                    let halvings = slice.halvings - now;
                    waiting.extend(pieces.into_iter().map(|piece| Slice {
                        piece,
                        halvings,
                        ..slice
                    }));
                    continue;
                }
                Some(Meeting { direction, time }) => {
                    slice.open += 1;
                    if direction.is_none() && !slice.has_met {
                        self.remedy = Remedy::Earlier;
                    }
                    slice.has_met = true;
                    if f64::from(slice.open) > SLIDING * (1.0 + time) {
                        self.remedy = Remedy::None;
                        return Err(Failure::Coarse);
                    }
                }
                None => slice.open = 0,
            }
            let now = error(&slice.piece, self.plan);
            if result.is_err() || now > self.plan.max_error {
                if now < MISFIT * self.errors[0] {
                    self.remedy = Remedy::Earlier;
                }
                return result.and(Err(Failure::Coarse));
            }
            moved.push(slice);
        }
        Ok(moved)
    }
}

/// The value of each monomial.
fn monomials(basis: &Basis, parameters: &[f64]) -> Vec<f64> {
    let mut values = [&[1.0], parameters].concat();
    for &(parent, parameter) in &basis.factors {
        values.push(values[parent] * values[parameter]);
    }
    values
}

/// By least squares, each variable's polynomial in the parameters that each part has its place in, without the constant.
fn fit(
    basis: &Basis,
    parts: &[Box<Piece>],
    places: &[Vec<(Vector, Ball)>],
) -> Option<Vec<Vec<f64>>> {
    let (size, mut random) = (basis.monomials(), Pcg64Mcg::seed_from_u64(0));
    let (mut gram, mut moments) = (vec![0.0; size * size], vec![vec![0.0; size]; basis.symbols]);
    let points = (POINTS * size).div_ceil(parts.len().max(1)).max(POINTS);
    for (part, place) in parts
        .iter()
        .zip(places)
        .flat_map(|part| std::iter::repeat_n(part, points))
    {
        let own = Vec::from_iter(place.iter().map(|_| random.random_range(-1.0..1.0)));
        let common = Vec::from_iter(
            place
                .iter()
                .map(|(slope, rest)| dot(&own, slope) + rest.middle),
        );
        let (own, common) = (monomials(basis, &own), monomials(basis, &common));
        let values =
            (0..basis.symbols).map(|variable| dot(part.state().polynomial(variable), &own));
        let rows = gram.chunks_exact_mut(size).zip(common.iter().copied());
        for (sums, factor) in rows.chain(moments.iter_mut().map(|sums| &mut sums[..]).zip(values)) {
            sums.iter_mut()
                .zip(&common)
                .for_each(|(sum, term)| *sum += factor * term);
        }
    }
    let ridge = RIDGE * gram[0].max(1.0);
    gram.iter_mut()
        .step_by(size + 1)
        .for_each(|entry| *entry += ridge);
    let inverse = matrix::inverse(&gram, size)?;
    let solve = |moments: &Vec<f64>| {
        inverse
            .chunks_exact(size)
            .skip(1)
            .map(|row| dot(row, moments))
            .collect()
    };
    Some(moments.iter().map(solve).collect())
}
