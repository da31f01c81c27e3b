//! Following a piece in parts for some periods, and then enclosing them all in one model again.
//!
//! The parts are the pieces of a proof of their own, so its theorem says that they hold each run of the piece that does not
//! yet satisfy the claim. The new model is any polynomial, with an error that is measured on each part.

use std::sync::atomic::Ordering;

use super::piece::substitute;
use super::{Piece, Pieces, Progress, Status};
use crate::arithmetic::{Ball, Interval, Vector, rounding};
use crate::step::{State, Workspace};
use crate::{Failure, require};

/// Unless it is joined, the piece stays as it was.
pub struct Detour<'p, 'a> {
    home: &'p Pieces<'a>,
    piece: &'p mut Piece,
    proof: Pieces<'a>,
}

impl<'a> Pieces<'a> {
    /// Begins with one part, which is all of the piece.
    pub fn detour<'p>(
        &'p self,
        piece: &'p mut Piece,
    ) -> Result<(Detour<'p, 'a>, Box<Piece>), Failure> {
        require(
            piece.proof == self.tag && piece.status != Status::Closed,
            Failure::Misapplied,
        )?;
        let proof = self.rehearsal();
        let mut whole = proof.part(piece, piece.runs.clone());
        whole.proof = proof.tag;
        Ok((
            Detour {
                home: self,
                piece,
                proof,
            },
            whole,
        ))
    }
}

impl<'a> Detour<'_, 'a> {
    /// The proof that the parts belong to.
    pub fn proof(&self) -> &Pieces<'a> {
        &self.proof
    }

    /// Each of the piece's parameters, as a slope in those of a part and a ball.
    pub fn place_of(&self, part: &Piece) -> Option<Vec<(Vector, Ball)>> {
        part.runs.region.parameters_of(&self.piece.runs.region)
    }

    /// Takes the piece to where all its open `parts` are. `shapes` has the coefficients of a polynomial for each variable,
    /// apart from its constant.
    pub fn join(
        self,
        parts: &[Box<Piece>],
        shapes: &[Vec<f64>],
        workspace: &mut Workspace,
    ) -> Result<Progress, Failure> {
        let (piece, status) = (self.piece, Status::At(workspace.terms()));
        let is_level = |part: &Piece| {
            (part.proof, part.status, part.period) == (self.proof.tag, status, parts[0].period)
        };
        let (stepper, variables) = (&mut workspace.stepper, self.home.problem.variables.len());
        let monomials = stepper.basis().monomials();
        require(
            // A rehearsal counts one piece that does not exist.
            self.proof.open.load(Ordering::SeqCst) == parts.len() as u64 + 1
                && parts.iter().all(|part| is_level(part))
                && workspace.problem.tag == self.home.problem.tag
                && shapes.len() == variables
                && shapes.iter().all(|shape| shape.len() + 1 == monomials),
            Failure::Misapplied,
        )?;
        let (mut hull, mut rests) = (
            vec![Interval::EMPTY; variables],
            vec![Interval::EMPTY; variables],
        );
        for part in parts {
            let region = &part.runs.region;
            let place = region
                .parameters_of(&piece.runs.region)
                .ok_or(Failure::Coarse)?;
            let mut shape =
                State::shaped(stepper.basis(), &vec![Interval::ZERO; variables], shapes);
            substitute(&mut shape, stepper, &place);
            for variable in 0..variables {
                let pairs = part
                    .state
                    .polynomial(variable)
                    .iter()
                    .zip(shape.polynomial(variable));
                let difference = Vec::from_iter(pairs.map(|(own, common)| own - common));
                let rounded = rounding(1, difference.iter().map(|term| term.abs()).sum());
                stepper.models.set(0, rounded, |terms| {
                    terms[..monomials].copy_from_slice(&difference)
                });
                let error = |state: &State| Interval::around_zero(state.errors.radii()[variable]);
                let rest =
                    region.range_of_row(&stepper.models, 0) + error(&part.state) + error(&shape);
                require(rest.is_bounded(), Failure::Coarse)?;
                rests[variable] = rests[variable].hull(rest);
                hull[variable] = hull[variable].hull(part.state.hull[variable]);
            }
        }
        self.home.done().0.absorb(&self.proof.done().0);
        let Some(first) = parts.first() else {
            self.home.close(piece, true);
            return Ok(Progress::Closed);
        };
        let mut state = State::shaped(stepper.basis(), &rests, shapes);
        state.hull = hull;
        state.check()?;
        parts
            .iter()
            .for_each(|part| piece.summary.absorb(&part.summary));
        (piece.status, piece.period, piece.state) = (status, first.period, state);
        Ok(Progress::Moved)
    }
}
