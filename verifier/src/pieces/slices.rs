//! Taking a wide piece across a guard of the flow: in slices that each cross it quickly, which are joined beyond it.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use soundwood_kernel::Failure;
use soundwood_kernel::arithmetic::{Ball, Basis, Vector, dot, matrix};
use soundwood_kernel::rules::pieces::{Piece, Pieces, Progress};

use super::follow::{Course, Follower};
use super::plan::Plan;
use super::refine::error;
use crate::picture::Canvas;

/// A piece is cut into at most two to this power of slices.
pub const MAX_HALVINGS: u8 = 8;

/// A guard that is open for more periods than this is slid along, and not crossed.
const MAX_PERIODS: u64 = 64;

/// The policy may part each slice into so many.
const PARTS: usize = 4;

/// A part is cut into all its slices at once if it crosses within so many periods. Else its halves may wait.
const SOON: f64 = 2.0;

/// The polynomial that joins the slices is fitted to at least so many points for each of its coefficients.
const POINTS: usize = 4;
const RIDGE: f64 = 1e-13;

/// What would make a crossing more precise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    ThinnerSlices,
    /// No one polynomial fits all the slices.
    Halving,
    None,
}

struct Slice {
    piece: Box<Piece>,
    course: Course,
    /// How often it may yet be halved.
    halvings: u8,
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
        let mut remedy = Remedy::ThinnerSlices;
        let (first, before) = (piece.period(), error(piece, plan));
        let (dimension, halvings) = (piece.region().dimension(), halvings.min(MAX_HALVINGS));
        let mut run = || {
            let (detour, whole) = proof.detour(piece)?;
            let mut slices = vec![Slice {
                piece: whole,
                course,
                halvings,
            }];
            let (mut is_open, mut sliced_error) = (true, 0.0);
            for period in first..first + MAX_PERIODS {
                if !std::mem::take(&mut is_open) {
                    break;
                }
                let mut waiting = std::mem::take(&mut slices);
                while let Some(mut slice) = waiting.pop() {
                    if self.meter.afford(self.effort / 1000).is_err()
                        || slices.len() + waiting.len() > PARTS << halvings
                    {
                        remedy = Remedy::Halving;
                        return Err(Failure::Coarse);
                    }
                    slice.piece.remember(true);
                    let own = (&mut *slice.piece, &mut slice.course);
                    let result = self.follow((detour.proof(), plan), own, &mut (), canvas);
                    waiting.extend(self.parted.drain(..).map(|piece| Slice { piece, ..slice }));
                    is_open |= self.crossing.is_some();
                    match self
                        .crossing
                        .map(|crossing| (crossing.direction, crossing.time))
                    {
                        _ if result == Ok(Progress::Closed) => continue,
                        Some((Some(direction), time)) if slice.halvings > 0 => {
                            slice.piece.go_back(period);
                            let (mut pieces, now) = (
                                vec![slice.piece],
                                if time < SOON { slice.halvings } else { 1 },
                            );
                            for _ in 0..now {
                                pieces = pieces
                                    .into_iter()
                                    .flat_map(|piece| detour.proof().halve(piece, direction))
                                    .collect();
                            }
                            let halvings = slice.halvings - now;
                            waiting.extend(pieces.into_iter().map(|piece| Slice {
                                piece,
                                halvings,
                                course: slice.course,
                            }));
                            continue;
                        }
                        Some((None, _)) => remedy = Remedy::None,
                        _ => {}
                    }
                    let now = error(&slice.piece, plan);
                    if result.is_err() || now > plan.max_error {
                        // A failure that came of an earlier error is not the crossing's.
                        if now < 2.0 * before {
                            remedy = Remedy::None;
                        }
                        return result.and(Err(Failure::Coarse));
                    }
                    slices.push(slice);
                }
                sliced_error = slices
                    .iter()
                    .map(|slice| error(&slice.piece, plan))
                    .fold(0.0, f64::max);
            }
            let parts = Vec::from_iter(slices.into_iter().map(|slice| slice.piece));
            let places = parts
                .iter()
                .map(|part| detour.place_of(part))
                .collect::<Option<Vec<_>>>();
            let tools = self
                .tools(dimension, course.grade)
                .ok_or(Failure::Misapplied)?;
            let shapes = fit(tools.basis(), &parts, &places.ok_or(Failure::Coarse)?)
                .ok_or(Failure::Coarse)?;
            Ok((detour.join(&parts, &shapes, tools)?, sliced_error))
        };
        let result = run();
        if result.is_ok_and(|(_, sliced_error)| error(piece, plan) > 2.0 * sliced_error) {
            remedy = Remedy::Halving;
        }
        (result.map(|result| result.0), remedy)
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
