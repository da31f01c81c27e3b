//! Certificates: the record of the choices that a search made, and replaying it through the same rules.
//!
//! No number in a certificate is believed, and nothing here is trusted: only the kernel's rules can conclude.
//! The file is [`MAGIC`], the format's version and the CRC-32 of the rest, each little-endian in four bytes, and then a
//! [`Certificate`] in postcard's encoding.

use serde::{Deserialize, Serialize};
use soundwood_envs::{Property, System};
use soundwood_kernel::rules::counterexample::Run;
use soundwood_kernel::{Failure, Lemma, Problem, Statement};
use soundwood_trees::Tree;

use crate::picture::Canvas;
use crate::strategy::{Context, Stop};
use crate::{
    Meter, Options, Outcome, Picture, Reason, Verdict, boxes, cells, exact, paving, pieces, refute,
    small_gain,
};

const MAGIC: &[u8] = b"soundwood certificate\n";

/// The version of the format. It covers step-size control and the other choices that a certificate only parametrises.
pub const CERTIFICATE_VERSION: u32 = 3;

/// No larger certificate is written or read.
pub const MAX_CERTIFICATE_BYTES: usize = 64 << 20;
/// A property has up to two claims, and each may be made again for the simulator's periods.
const MAX_PROBLEMS: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Certificate {
    pub may_drop: bool,
    pub evidence: Evidence,
}

#[derive(Serialize, Deserialize)]
pub enum Evidence {
    /// One for each of the statement's problems.
    Proof(Vec<Derivation>),
    /// The index of a problem, and how its claim fails.
    Refutation(usize, Witness),
}

/// The choices that lead to one lemma.
#[derive(Serialize, Deserialize)]
pub enum Derivation {
    Exact,
    Boxes(boxes::Record),
    Pieces(pieces::Record),
    Cells(cells::Record),
    Paving(paving::Record),
    SmallGain(small_gain::Record),
}

#[derive(Serialize, Deserialize)]
pub enum Witness {
    Exact,
    /// A run, each variable's typical size, and the bits with which it is followed beside doubles.
    Run(Run, Vec<f64>, Option<usize>),
}

/// Why a certificate shows nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    NotACertificate,
    /// It has this other version of the format.
    Version(u32),
    /// Its bytes are not those that were written.
    Damaged,
    TooLarge,
    /// It is whole, but one of its steps does not hold of this system, policy and property.
    Invalid(Failure),
    Limit(Reason),
}

impl Certificate {
    /// `None` if it would be too large.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        let body = postcard::to_stdvec(self).expect("plain data can be encoded");
        let header = [CERTIFICATE_VERSION, crc32fast::hash(&body)].map(u32::to_le_bytes);
        Some([MAGIC, header.as_flattened(), &body].concat())
            .filter(|bytes| bytes.len() <= MAX_CERTIFICATE_BYTES)
    }

    /// A byte can stand for a whole derivation, so their number is looked at first. Either kind of evidence begins with
    /// a number that is at most that of the problems.
    fn decode(body: &[u8]) -> Option<Self> {
        let (_may_drop, _kind, problems): (bool, u32, usize) = postcard::from_bytes(body).ok()?;
        (problems <= MAX_PROBLEMS).then_some(())?;
        postcard::from_bytes(body).ok()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Rejection> {
        let rest = bytes
            .strip_prefix(MAGIC)
            .ok_or(Rejection::NotACertificate)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Rejection::Damaged)?;
        let (checksum, body) = rest.split_first_chunk().ok_or(Rejection::Damaged)?;
        match u32::from_le_bytes(*version) {
            _ if bytes.len() > MAX_CERTIFICATE_BYTES => Err(Rejection::TooLarge),
            CERTIFICATE_VERSION if crc32fast::hash(body) != u32::from_le_bytes(*checksum) => {
                Err(Rejection::Damaged)
            }
            CERTIFICATE_VERSION => Self::decode(body).ok_or(Rejection::Damaged),
            other => Err(Rejection::Version(other)),
        }
    }
}

/// Replays a certificate, with no search. The verdict is proved or refuted. The arguments are as for
/// [`verify`](crate::verify), but for the options' method.
pub fn check(
    system: &System,
    policy: Option<&Tree>,
    property: &Property,
    bytes: &[u8],
    options: &Options,
) -> Result<Outcome, Rejection> {
    let certificate = Certificate::from_bytes(bytes)?;
    let statement = Statement::new(system, policy, property, certificate.may_drop);
    let mut meter = Meter::start(&options.budget);
    match replay(&statement, &certificate.evidence, options.draw, &mut meter) {
        Ok((verdict, picture)) => Ok(Outcome {
            verdict,
            work: meter.work(),
            picture,
            certificate: options.certify.then(|| bytes.to_vec()),
        }),
        // A step that the clock cuts short looks like one that fails.
        Err(Stop::Rule(failure)) => Err(meter
            .check()
            .map_or_else(Rejection::Limit, |()| Rejection::Invalid(failure))),
        Err(Stop::Limit(reason)) => Err(Rejection::Limit(reason)),
    }
}

fn replay(
    statement: &Statement,
    evidence: &Evidence,
    draws: bool,
    meter: &mut Meter,
) -> Result<(Verdict, Picture), Stop> {
    let problems = statement.problems();
    match evidence {
        Evidence::Proof(derivations) => {
            let (mut lemmas, mut picture) = (Vec::new(), Picture::default());
            for (problem, derivation) in problems.iter().zip(derivations) {
                let mut canvas = match draws && lemmas.is_empty() {
                    true => Context::new(problem, true, false).canvas,
                    false => Canvas::new(None),
                };
                lemmas.push(derivation.replay(problem, &mut canvas, meter)?);
                picture.reach.extend(canvas.boxes(problem));
            }
            Ok((
                Verdict::Proved(statement.conclude(&lemmas).ok_or(Failure::Misapplied)?),
                picture,
            ))
        }
        Evidence::Refutation(index, witness) => {
            let problem = problems.get(*index).ok_or(Failure::Misapplied)?;
            let counterexample = match witness {
                Witness::Exact => exact::replay(problem, &mut Canvas::new(None), meter)?
                    .err()
                    .ok_or(Failure::Coarse)?,
                Witness::Run(run, scales, bits) => {
                    refute::replay(problem, run, scales, *bits, meter)?
                }
            };
            Ok((Verdict::Refuted(counterexample), Picture::default()))
        }
    }
}

impl Derivation {
    fn replay<'a>(
        &self,
        problem: &'a Problem<'a>,
        canvas: &mut Canvas,
        meter: &mut Meter,
    ) -> Result<Lemma, Stop> {
        match self {
            Self::Exact => Ok(exact::replay(problem, canvas, meter)?
                .map_err(|run| Failure::Breaks(run.violated))?),
            Self::Boxes(record) => record.replay(problem, canvas, meter),
            Self::Pieces(record) => record.replay(problem, canvas, meter),
            Self::Cells(record) => record.replay(problem, canvas, meter),
            Self::Paving(record) => record.replay(problem, canvas, meter),
            Self::SmallGain(record) => record.replay(problem, canvas, meter),
        }
    }
}

/// Whether these can be the typical sizes of a problem's variables.
pub fn are_scales(problem: &Problem, scales: &[f64]) -> Result<(), Failure> {
    let fit = scales.len() == problem.variables.len()
        && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite());
    fit.then_some(()).ok_or(Failure::Misapplied)
}
