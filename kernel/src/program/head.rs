//! A network at the end of a program: it reads some slots, and fills the last ones.

use std::sync::Arc;

use soundwood_envs::Network;

use super::{Instruction, Program, Slot};
use crate::arithmetic::network::{Ending, Output, Reading, enclose};
use crate::arithmetic::{Ball, Enclosure, Generators, Interval, Models, rounding, up};

/// A policy's network, and how its outputs are used.
#[derive(Debug)]
pub struct Wiring {
    pub network: Arc<Network>,
    pub ending: Ending,
    /// A bound on each input's sensor error.
    pub noise: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(super) struct Head {
    wiring: Arc<Wiring>,
    pub inputs: Vec<Slot>,
    /// The first of its slots.
    pub first: Slot,
}

impl Wiring {
    /// Contains each output, where each input lies in its range and is read with up to its error. `None` if one may be
    /// undefined.
    pub fn in_box(&self, inputs: impl Iterator<Item = (Interval, f64)>) -> Option<Vec<Interval>> {
        let reading = |(range, noise): (Interval, f64)| {
            let value = Ball::from(range);
            range.is_bounded().then_some(Reading {
                value,
                own: value.radius,
                noise,
            })
        };
        let readings: Vec<Reading> = inputs.map(reading).collect::<Option<_>>()?;
        let outputs = enclose(&self.network, &self.ending, &readings, &[], &mut 0)?;
        Some(outputs.iter().map(|output| output.range).collect())
    }
}

impl Program {
    /// Adds a slot for each output of a network, which reads the slots `inputs`. Returns the first.
    pub(crate) fn attach(&mut self, wiring: &Arc<Wiring>, inputs: Vec<Slot>) -> Slot {
        let first = self.slots();
        let end = first + wiring.ending.outputs();
        self.instructions.resize(end, Instruction::Output);
        self.is_number.resize(end, true);
        let wiring = wiring.clone();
        self.head = Some(Head {
            wiring,
            inputs,
            first,
        });
        first
    }
}

impl Head {
    pub fn evaluate<S: Enclosure>(&self, values: &mut [S]) {
        let inputs = self.inputs.iter().map(|&slot| values[slot].bounds());
        let outputs = (self.wiring).in_box(inputs.zip(self.wiring.noise.iter().copied()));
        for (value, range) in values[self.first..]
            .iter_mut()
            .zip(outputs.iter().flatten())
        {
            *value = S::containing(*range);
        }
    }

    /// Makes each output's row an affine function of the inputs' rows. With `errors`, the symbols must stand for those.
    pub fn run(&self, models: &mut Models, ranges: &mut [Interval], errors: Option<&Generators>) {
        let Wiring {
            network,
            ending,
            noise,
        } = &*self.wiring;
        let (readings, shared) = self.readings(models, errors, noise);
        let are_bounded = self.inputs.iter().all(|&slot| ranges[slot].is_bounded());
        let outputs = are_bounded
            .then(|| enclose(network, ending, &readings, &shared, &mut models.effort))
            .flatten();
        let Some(outputs) = outputs else {
            (self.first..ranges.len())
                .for_each(|slot| models.set_constant(slot, Interval::UNDEFINED.into()));
            return ranges[self.first..].fill(Interval::UNDEFINED);
        };
        for (slot, output) in (self.first..).zip(outputs) {
            let Output {
                constant,
                slopes,
                range,
            } = output;
            let slopes = slopes.into_iter().map(Ball::exact);
            let centres = (readings.iter()).map(|reading| Ball::exact(-reading.value.middle));
            let shift = Ball::sum_of_products(slopes.clone().zip(centres));
            let terms = Vec::from_iter(slopes.zip(self.inputs.iter().copied()));
            models.linear(slot, constant + shift, 0, &terms);
            ranges[slot] = range;
        }
    }

    /// The inputs, and the directions in which they move together: one for each term, but for each generator in place of
    /// the error symbols if those are known.
    fn readings(
        &self,
        models: &Models,
        errors: Option<&Generators>,
        noise: &[f64],
    ) -> (Vec<Reading>, Vec<f64>) {
        let basis = models.basis();
        let symbols = basis.monomials()..basis.monomials() + basis.symbols;
        let mut shared = Vec::new();
        let mut add = |direction: &dyn Fn(Slot) -> f64| {
            let before = shared.len();
            shared.extend(self.inputs.iter().map(|&slot| direction(slot)));
            if shared[before..].iter().all(|&entry| entry == 0.0) {
                shared.truncate(before);
            }
        };
        for term in 1..models.row(0).len() {
            if errors.is_none() || !symbols.contains(&term) {
                add(&|slot| models.row(slot)[term]);
            }
        }
        for column in errors.iter().flat_map(|errors| errors.of_symbols()) {
            add(&|slot| crate::arithmetic::dot(models.symbols(slot), &column));
        }
        // A symbol's shares of the generators add up to at most 1, so the radius bounds what those products round.
        let reading = |(&slot, &noise): (&Slot, &f64)| {
            let value = models.ball(slot);
            let own = up(models.remainder(slot) + rounding(basis.symbols + 3, value.radius));
            Reading { value, own, noise }
        };
        (self.inputs.iter().zip(noise).map(reading).collect(), shared)
    }
}
