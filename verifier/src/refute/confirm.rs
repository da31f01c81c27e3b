//! Handing a run that failed in simulation to the kernel, with more bits where doubles lose it.

use soundwood_envs::Action;
use soundwood_kernel::arithmetic::Terms;
use soundwood_kernel::rules::counterexample::{self, Counterexample, Miss, Run};
use soundwood_kernel::{Failure, Problem};

use crate::certificate::{Witness, are_scales};
use crate::pace::Precision;
use crate::strategy::{Finding, Stop};
use crate::{Meter, Reason};

/// The precisions at which a run is followed again once doubles have lost it. A flow's cost grows much faster.
const MAP_BITS: &[usize] = &[192, 768, 3072];
const FLOW_BITS: &[usize] = &[160];

/// That of the doubles.
const PRECISION: Precision = Precision {
    tolerance: 1e-15,
    negligible: 0.0,
    rough: 1.0 / 256.0,
    signal: 0.1,
};

/// The work of setting a run up.
const SETUP_WORK: u64 = 20;

fn follow<'a>(
    problem: &'a Problem<'a>,
    run: &Run,
    scales: &[f64],
    bits: Option<usize>,
    meter: &mut Meter,
) -> Result<Result<Counterexample, Miss>, Reason> {
    let Some(mut tools) = PRECISION.tools(problem, Terms::NONE, scales, meter) else {
        return Ok(Err(Miss::Foreign));
    };
    let mut spent = meter.spend(SETUP_WORK);
    let result = counterexample::confirm(run, bits, &mut tools, &mut |work| {
        spent = meter.spend(work);
        spent.is_ok()
    });
    result.map_or_else(|miss| spent.map(|()| Err(miss)), |found| Ok(Ok(found)))
}

/// Confirms that the run fails, at up to `insistence` higher precisions too.
pub fn confirm<'a>(
    problem: &'a Problem<'a>,
    run: Run,
    scales: &[f64],
    insistence: usize,
    meter: &mut Meter,
) -> Result<Option<Finding>, Reason> {
    let precisions = if problem.is_continuous() {
        FLOW_BITS
    } else {
        MAP_BITS
    };
    for bits in std::iter::once(None).chain(precisions.iter().copied().take(insistence).map(Some)) {
        match follow(problem, &run, scales, bits, meter)? {
            Ok(found) => {
                return Ok(Some(Finding::Refuted(
                    found,
                    Witness::Run(run, scales.to_vec(), bits),
                )));
            }
            Err(Miss::Lost) => {}
            Err(_) => break,
        }
    }
    Ok(None)
}

pub fn replay<'a>(
    problem: &'a Problem<'a>,
    run: &Run,
    scales: &[f64],
    bits: Option<usize>,
    meter: &mut Meter,
) -> Result<Counterexample, Stop> {
    are_scales(problem, scales)?;
    // The run's actions are kept, in a list that may have twice the room that it needs.
    meter.hold((run.latest.min(problem.end()) as usize).saturating_mul(2 * size_of::<Action>()))?;
    let failure = |miss| {
        if miss == Miss::Foreign {
            Failure::Misapplied
        } else {
            Failure::Coarse
        }
    };
    Ok(follow(problem, run, scales, bits, meter)?.map_err(failure)?)
}
