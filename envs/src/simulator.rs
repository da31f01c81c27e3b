//! Steps a system: one run in the reference arithmetic (`f64`), or [`LANES`](crate::LANES) runs side by side.

use crate::builtin::Native;
use crate::tape::run_lanes;
use crate::{
    Control, Decimal, Float, Id, Input, Kernel, LANES, Lanes, Law, Layout, Number, Op, System,
};

/// A number that the simulator can run on: `f64`, `Lanes<f64>` or `Lanes<f32>`.
pub trait Simulated: Number + Send + Sync {
    type Float: Float;
    /// How many runs it holds.
    const WIDTH: usize;

    fn lanes(&self) -> &[Self::Float];
    fn lanes_mut(&mut self) -> &mut [Self::Float];
    fn run(kernel: &Kernel, inputs: &[Self], registers: &mut [Self], outputs: &mut [Self]);
    fn step(native: &Native, inputs: &[Self], outputs: &mut [Self]);

    #[inline(always)]
    fn get(&self, lane: usize) -> f64 {
        self.lanes()[lane].widen()
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, value: f64) {
        self.lanes_mut()[lane] = Float::narrow(value);
    }
}

impl Simulated for f64 {
    type Float = f64;
    const WIDTH: usize = 1;

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }

    fn run(kernel: &Kernel, inputs: &[Self], registers: &mut [Self], outputs: &mut [Self]) {
        kernel.run(inputs, registers, outputs);
    }

    fn step(native: &Native, inputs: &[Self], outputs: &mut [Self]) {
        (native.scalar)(&native.constants, inputs, outputs);
    }
}

macro_rules! simulated_lanes {
    ($float:ty, $step:ident) => {
        impl Simulated for Lanes<$float> {
            type Float = $float;
            const WIDTH: usize = LANES;

            #[inline(always)]
            fn lanes(&self) -> &[$float] {
                &self.0
            }

            #[inline(always)]
            fn lanes_mut(&mut self) -> &mut [$float] {
                &mut self.0
            }

            fn run(kernel: &Kernel, inputs: &[Self], registers: &mut [Self], outputs: &mut [Self]) {
                run_lanes(kernel, inputs, registers, outputs);
            }

            fn step(native: &Native, inputs: &[Self], outputs: &mut [Self]) {
                (native.$step)(&native.constants, inputs, outputs);
            }
        }
    };
}
simulated_lanes!(f64, wide);
simulated_lanes!(f32, narrow);

/// Some expressions of a system, ready to be evaluated on a [`Simulator`]'s inputs.
#[derive(Clone, Debug)]
pub struct Probe<N> {
    kernel: Kernel,
    registers: Vec<N>,
    /// Of the latest reading.
    pub(crate) outputs: Vec<N>,
}

impl<N: Simulated> Probe<N> {
    pub fn new(system: &System, outputs: &[Id]) -> Self {
        let kernel = Kernel::new(&system.tape, system.layout(), outputs);
        Self {
            registers: kernel.registers(),
            outputs: vec![N::of(0.0); outputs.len()],
            kernel,
        }
    }

    pub fn read(&mut self, inputs: &[N]) -> &[N] {
        N::run(&self.kernel, inputs, &mut self.registers, &mut self.outputs);
        &self.outputs
    }

    /// How many operations a reading takes.
    pub fn cost(&self) -> usize {
        self.kernel.cost()
    }
}

/// The system's equations and their inputs. It draws nothing and knows no time limit.
#[derive(Clone, Debug)]
pub struct Simulator<N> {
    layout: Layout,
    /// The state, unknown constants, disturbances, controls, action and period, as the [`Layout`] places them.
    pub inputs: Vec<N>,
    native: Option<Native>,
    /// How many steps make a period, and the length of one.
    substeps: (usize, f64),
    /// Gives the state after one of them. The native step puts the reward and the episode's end after it.
    step: Probe<N>,
    /// Gives the reward, and whether the episode ends.
    outcome: Probe<N>,
    /// Keeps the cost of the period, where no native step counts it.
    cost: Option<Probe<N>>,
    controls: Vec<Control>,
    /// `None` where the features are the state.
    observe: Option<Probe<N>>,
}

impl<N: Simulated> Simulator<N> {
    /// A simulator whose inputs are all 0.
    pub fn new(system: &System) -> Self {
        let layout = system.layout();
        let (count, length, next) = match &system.substeps {
            Some(steps) => (steps.count, system.tape.constant(steps.length), &steps.next),
            None => (1, system.period.map(Decimal::nearest), &system.next),
        };
        let mut step = Probe::new(system, next);
        step.outputs.extend([N::of(0.0); 2]);
        let state = (0..layout.states).map(|i| Op::Input(Input::State(i)));
        let sees_state = system.observe.iter().map(|&id| system.tape[id]).eq(state);
        Self {
            layout,
            inputs: vec![N::of(0.0); layout.inputs()],
            native: system.native.clone(),
            substeps: (count, length.unwrap_or(0.0)),
            step,
            outcome: Probe::new(system, &[system.reward, system.terminate]),
            cost: system
                .cost
                .filter(|_| system.native.is_none())
                .map(|cost| Probe::new(system, &[cost])),
            controls: system.spec.controls.clone(),
            observe: (!sees_state).then(|| Probe::new(system, &system.observe)),
        }
    }

    pub fn substeps(&self) -> usize {
        self.substeps.0
    }

    pub(crate) fn substep_length(&self) -> f64 {
        self.substeps.1
    }

    /// Whether its step is compiled, and so several times as fast as one on the tape.
    pub fn is_native(&self) -> bool {
        self.native.is_some()
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Sets each lane's controls, by the law that its action stands for. `reading` takes a feature and a lane.
    #[inline]
    pub fn hold(&mut self, laws: &[Law], action: N, reading: impl Fn(usize, usize) -> f32) {
        let first = self.layout.position(Input::Control(0));
        for lane in (0..N::WIDTH).filter(|_| !self.controls.is_empty()) {
            let set = |i: usize, value: f32| self.inputs[first + i].set(lane, value.into());
            laws[action.get(lane) as usize].apply(
                &self.controls,
                |feature| reading(feature, lane),
                set,
            );
        }
    }

    /// Takes the step with this index within a period, under the action with index `action`.
    #[inline]
    pub fn substep(&mut self, action: N, index: usize) {
        *self.input(Input::Action) = action;
        if let Some(cost) = self.cost.as_mut().filter(|_| index == 0) {
            cost.read(&self.inputs);
        }
        match &self.native {
            Some(native) => N::step(native, &self.inputs, &mut self.step.outputs),
            None => _ = self.step.read(&self.inputs),
        }
        let states = self.layout.states;
        // For a few numbers that were just stored, a call of `memcpy` would cost as much as the step.
        for (input, &next) in self.inputs.iter_mut().zip(&self.step.outputs[..states]) {
            *input = next;
        }
        let (count, length) = self.substeps;
        if count > 1 {
            *self.input(Input::Elapsed) = N::of(((index + 1) % count) as f64 * length);
        }
        if index + 1 == count {
            let period = self.input(Input::Period);
            *period = *period + N::of(1.0);
        }
    }

    /// Goes on one whole period.
    #[inline]
    pub fn advance(&mut self, action: N) {
        (0..self.substeps.0).for_each(|index| self.substep(action, index));
    }

    pub fn state(&self) -> &[N] {
        &self.inputs[..self.layout.states]
    }

    pub fn state_mut(&mut self) -> &mut [N] {
        &mut self.inputs[..self.layout.states]
    }

    pub(crate) fn controls_mut(&mut self) -> &mut [N] {
        &mut self.inputs[self.layout.position(Input::Control(0))..][..self.controls.len()]
    }

    #[inline]
    pub fn input(&mut self, input: Input) -> &mut N {
        &mut self.inputs[self.layout.position(input)]
    }

    /// The features, before noise and the cast to `f32`.
    #[inline]
    pub fn observe(&mut self) -> &[N] {
        match &mut self.observe {
            Some(probe) => probe.read(&self.inputs),
            None => &self.inputs[..self.layout.states],
        }
    }

    /// Goes on one period under the action with index `action`. Returns the reward, and 1 where the episode ends.
    #[inline]
    pub fn step(&mut self, action: N) -> (N, N) {
        self.advance(action);
        self.outcome()
    }

    /// The reward of the period that has just ended, and 1 where the episode ends with it.
    #[inline]
    pub fn outcome(&mut self) -> (N, N) {
        let ends = match self.native {
            Some(_) => &self.step.outputs[self.layout.states..],
            None => self.outcome.read(&self.inputs),
        };
        (
            self.cost
                .as_ref()
                .map_or(ends[0], |cost| ends[0] - cost.outputs[0]),
            ends[1],
        )
    }

    /// How many operations one of a period's steps and an observation take.
    pub fn cost(&self) -> usize {
        self.step.cost() + self.observe.as_ref().map_or(0, Probe::cost)
    }
}
