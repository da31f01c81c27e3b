//! What stands for the return in a system with no reward: how closely a policy follows the teacher in the teacher's own states.

use std::array::from_fn;

use soundwood_envs::{LANES, Lanes};

use crate::batch::Row;
use crate::runs::Policy;

pub struct Imitation {
    /// Batches of readings, each with the teacher's controls or its action.
    lessons: Vec<(Vec<Row>, Vec<Row>)>,
    /// Of each control. There are none with actions.
    units: Vec<f64>,
}

impl Imitation {
    /// `observations` of this `width` lie one after another.
    pub fn new(
        observations: &[f32],
        width: usize,
        units: &[f64],
        teacher: &mut dyn Policy,
    ) -> Self {
        let mut this = Self {
            lessons: Vec::new(),
            units: units.to_vec(),
        };
        for batch in observations.chunks_exact(LANES * width) {
            let readings = Vec::from_iter(
                (0..width).map(|at| Lanes(from_fn(|lane| batch[lane * width + at]))),
            );
            let taught = this.answer(&readings, teacher);
            this.lessons.push((readings, taught));
        }
        this
    }

    fn answer(&self, readings: &[Row], policy: &mut dyn Policy) -> Vec<Row> {
        if self.units.is_empty() {
            return vec![policy.act(readings)];
        }
        let mut controls = vec![Row::default(); self.units.len()];
        policy.steer(readings, &mut controls);
        controls
    }

    /// Less the root mean square of the differences in the controls, in their units; or less the share of other actions.
    pub fn closeness(&self, policy: &mut dyn Policy) -> f64 {
        let mut total = 0.0;
        for (readings, taught) in &self.lessons {
            for (at, (own, taught)) in self.answer(readings, policy).iter().zip(taught).enumerate()
            {
                let error = |(own, taught): (&f32, &f32)| match self.units.get(at) {
                    Some(unit) => (f64::from(own - taught) / unit).powi(2),
                    None => f64::from(own != taught),
                };
                total += own.0.iter().zip(&taught.0).map(error).sum::<f64>();
            }
        }
        let mean = total / (self.lessons.len() * LANES * self.units.len().max(1)) as f64;
        if self.units.is_empty() {
            -mean
        } else {
            -mean.sqrt()
        }
    }
}
