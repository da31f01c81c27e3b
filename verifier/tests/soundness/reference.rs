//! Runs in plain doubles, with fine Runge-Kutta steps for an ODE. They share no code with the verifier.

use soundwood_envs::{Id, Input, Law, Policy, Probe, Simulator, System, runge_kutta};
use soundwood_trees::Tree;

pub const SUBSTEPS: usize = 64;

pub struct Sample {
    pub period: u64,
    /// The share of the period that has passed.
    pub share: f64,
    pub state: Vec<f64>,
    /// The value of each watched expression.
    pub watched: Vec<f64>,
}

pub struct Reference<'a> {
    pub system: &'a System,
    pub tree: Option<&'a Tree>,
    pub continuous: bool,
    pub watched: &'a [Id],
    /// A run ends where a reading is this close to changing the action, since the true run might go either way.
    pub doubt: f64,
    /// How often a substep may be halved, in all. A step across a jump of the rates is only of the first order.
    pub halvings: u32,
}

/// Advances `state` from `time` by `length`, and halves the step where two halves disagree with the whole.
fn advance(
    step: &mut impl FnMut(&[f64], f64, f64) -> Vec<f64>,
    state: &[f64],
    (time, length): (f64, f64),
    halvings: &mut u32,
) -> Vec<f64> {
    let whole = step(state, time, length);
    if *halvings == 0 {
        return whole;
    }
    let half = 0.5 * length;
    let middle = step(state, time, half);
    let end = step(&middle, time + half, half);
    if whole.iter().zip(&end).all(|(a, b)| (a - b).abs() < 1e-9) {
        return end;
    }
    *halvings -= 1;
    let middle = advance(step, state, (time, half), halvings);
    advance(step, &middle, (time + half, half), halvings)
}

impl Reference<'_> {
    /// `start` has the state and the unknown constants. `inputs` gives a period's noise, and the disturbances at each of its
    /// [`SUBSTEPS`].
    pub fn run(
        &self,
        start: &[f64],
        periods: u64,
        mut inputs: impl FnMut(u64) -> (Vec<f64>, Vec<Vec<f64>>),
    ) -> Vec<Sample> {
        let mut simulator = Simulator::<f64>::new(self.system);
        simulator.inputs[..start.len()].copy_from_slice(start);
        let mut probe = Probe::new(self.system, self.watched);
        let mut rates = self
            .system
            .flow
            .as_ref()
            .filter(|_| self.continuous)
            .map(|flow| Probe::new(self.system, flow));
        let length = self.system.period.map_or(0.0, |period| period.nearest()) / SUBSTEPS as f64;
        let mut samples = Vec::new();
        for period in 0..=periods {
            (
                *simulator.input(Input::Period),
                *simulator.input(Input::Elapsed),
            ) = (period as f64, 0.0);
            let mut sample = |simulator: &Simulator<f64>, substep: usize| {
                let (share, state) = (substep as f64 / SUBSTEPS as f64, simulator.state().to_vec());
                samples.push(Sample {
                    period,
                    share,
                    state,
                    watched: probe.read(&simulator.inputs).to_vec(),
                });
            };
            sample(&simulator, 0);
            let (noise, disturbances) = inputs(period);
            let disturb = |simulator: &mut Simulator<f64>, substep: usize| {
                for (i, &value) in disturbances[substep].iter().enumerate() {
                    *simulator.input(Input::Disturbance(i)) = value;
                }
            };
            disturb(&mut simulator, 0);
            let features = simulator.observe().to_vec();
            let readings = |moved: usize, by: f64| -> Vec<f32> {
                let reading = |(i, feature): (usize, &f64)| {
                    (feature + noise.get(i).unwrap_or(&0.0) + if i == moved { by } else { 0.0 })
                        as f32
                };
                features.iter().enumerate().map(reading).collect()
            };
            let act = |moved, by| self.tree.map_or(0, |tree| tree.act(&readings(moved, by)).0);
            let action = act(0, 0.0);
            let is_doubtful = (0..features.len())
                .any(|i| act(i, self.doubt) != action || act(i, -self.doubt) != action);
            if period == periods || is_doubtful {
                break;
            }
            for (i, control) in self.system.spec.controls.iter().enumerate() {
                let seen = Vec::from_iter(readings(0, 0.0).into_iter().map(f64::from));
                let value = match &self.tree.unwrap().laws()[action as usize] {
                    Law::Network(network) => network.evaluate(seen)[i],
                    Law::Affine(laws) => {
                        let terms = laws[i].terms.iter().map(|&(at, weight)| weight * seen[at]);
                        terms.sum::<f64>() + laws[i].offset
                    }
                };
                let value = value.max(control.low).min(control.high);
                *simulator.input(Input::Control(i)) = f64::from(value as f32);
            }
            let Some(rates) = &mut rates else {
                simulator.step(action.into());
                continue;
            };
            *simulator.input(Input::Action) = action.into();
            for substep in 0..SUBSTEPS {
                disturb(&mut simulator, substep);
                let (state, mut halvings) = (simulator.state().to_vec(), self.halvings);
                let step = &mut |state: &[f64], time: f64, length: f64| {
                    runge_kutta(&state.to_vec(), length, |offset, state| {
                        simulator.state_mut().copy_from_slice(state);
                        *simulator.input(Input::Elapsed) = time + offset;
                        rates.read(&simulator.inputs).to_vec()
                    })
                };
                let next = advance(
                    step,
                    &state,
                    (substep as f64 * length, length),
                    &mut halvings,
                );
                simulator.state_mut().copy_from_slice(&next);
                if substep + 1 < SUBSTEPS {
                    sample(&simulator, substep + 1);
                }
            }
        }
        samples
    }
}
