//! Our environments, stepped from Python.

use std::sync::Mutex;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use soundwood::model::Model;
use soundwood_envs::{self as envs, Action, Builtin, ResetOptions, SystemEnv};

use crate::source::{Source, Spec};
use crate::{invalid, raised};

type Column<'py, T> = Bound<'py, PyArray1<T>>;
type Rows<'py> = Bound<'py, PyArray2<f32>>;
type Step<'py> = (Column<'py, f32>, f64, bool, bool, Bound<'py, PyDict>);
/// Each environment's reward, and whether it terminated or was truncated.
type Outcomes<'py> = (Column<'py, f64>, Column<'py, bool>, Column<'py, bool>);
type Steps<'py> = (
    Rows<'py>,
    Column<'py, f64>,
    Column<'py, bool>,
    Column<'py, bool>,
);

/// Each built-in's Gymnasium id, if it has one, and its spec.
#[pyfunction]
pub fn builtins() -> Vec<(Option<&'static str>, Spec)> {
    let listed = |b: Builtin| (b.gymnasium_id(), Spec::new(b.system().spec, Some(b.name())));
    Builtin::ALL.into_iter().map(listed).collect()
}

/// The source's model, with `max_steps` in place of its time limit.
fn limited(source: &Source, max_steps: Option<u64>) -> PyResult<Model> {
    let mut model = source.model()?;
    model.world().map_err(raised)?;
    match (&mut model, max_steps) {
        (_, None) => {}
        (Model::System(model), Some(steps)) => model.system.spec.max_steps = steps,
        _ => return Err(invalid("this model's time limit is its `env.max_steps`")),
    }
    Ok(model)
}

fn action(number: i64) -> PyResult<Action> {
    let index = u32::try_from(number).map_err(|_| invalid(format!("there is no action {number}")));
    index.map(Action)
}

enum Running {
    System(Box<SystemEnv>),
    Other(Box<dyn envs::Env>),
}

/// The mutex only makes it `Sync`. PyO3 lends it to one caller at a time, so it is never locked.
#[pyclass(module = "soundwood._native")]
pub struct Env(Mutex<Running>);

impl Env {
    fn env(&mut self) -> &mut dyn envs::Env {
        match self.0.get_mut().expect("it is never locked") {
            Running::System(env) => env.as_mut(),
            Running::Other(env) => env.as_mut(),
        }
    }

    fn system(&mut self) -> Option<&mut SystemEnv> {
        match self.0.get_mut().expect("it is never locked") {
            Running::System(env) => Some(env),
            Running::Other(_) => None,
        }
    }

    fn after<'py>(&mut self, py: Python<'py>, step: envs::Step) -> Step<'py> {
        let (seen, info) = (self.observation(py), PyDict::new(py));
        (seen, step.reward, step.terminated, step.truncated, info)
    }
}

#[pymethods]
impl Env {
    #[staticmethod]
    fn make(source: &Source, max_steps: Option<u64>) -> PyResult<(Self, Spec)> {
        let model = limited(source, max_steps)?;
        let running = match &model {
            Model::System(model) => Running::System(Box::new(SystemEnv::new(&model.system))),
            model => Running::Other(model.world().map_err(raised)?.make().map_err(invalid)?),
        };
        Ok((Self(Mutex::new(running)), Spec::of(&model)))
    }

    fn reset(&mut self, seed: Option<u64>, options: ResetOptions) -> PyResult<()> {
        self.env().reset(seed, &options).map_err(invalid)
    }

    fn step<'py>(&mut self, py: Python<'py>, number: i64) -> PyResult<Step<'py>> {
        let step = self.env().step(action(number)?).map_err(invalid)?;
        Ok(self.after(py, step))
    }

    fn drive<'py>(&mut self, controls: PyReadonlyArray1<'py, f32>) -> PyResult<Step<'py>> {
        let step = self.env().drive(controls.as_slice()?).map_err(invalid)?;
        Ok(self.after(controls.py(), step))
    }

    fn observation<'py>(&mut self, py: Python<'py>) -> Column<'py, f32> {
        PyArray1::from_slice(py, self.env().observation())
    }

    fn state<'py>(&mut self, py: Python<'py>) -> Column<'py, f64> {
        match self.system() {
            Some(env) => PyArray1::from_slice(py, env.simulator().state()),
            None => PyArray1::from_iter(py, self.env().observation().iter().map(|&x| x.into())),
        }
    }

    fn set_state(&mut self, state: Vec<f64>) -> PyResult<()> {
        let env = (self.system()).ok_or_else(|| invalid("give this state as `reset`'s options"))?;
        let count = env.simulator().state().len();
        if state.len() != count {
            return Err(invalid(format!("the state has {count} variables")));
        }
        env.edit(|simulator| simulator.state_mut().copy_from_slice(&state));
        Ok(())
    }
}

#[pyclass(module = "soundwood._native")]
pub struct VectorEnv {
    /// Never locked, as in [`Env`].
    envs: Mutex<envs::VectorEnv>,
    shape: [usize; 2],
    actions: Vec<Action>,
}

#[pymethods]
impl VectorEnv {
    #[staticmethod]
    fn make(source: &Source, count: usize, max_steps: Option<u64>) -> PyResult<(Self, Spec)> {
        /// More would not fit in memory.
        const MAX_COUNT: usize = 1 << 22;
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(invalid(format!("`num_envs` is from 1 to {MAX_COUNT}")));
        }
        let model = limited(source, max_steps)?;
        let envs = match &model {
            Model::System(model) => envs::VectorEnv::fastest(&model.system, count),
            model => envs::VectorEnv::new(model.world().map_err(raised)?, count),
        };
        let vector = Self {
            envs: Mutex::new(envs.map_err(invalid)?),
            shape: [count, model.spec().features.len()],
            actions: Vec::new(),
        };
        Ok((vector, Spec::of(&model)))
    }

    fn reset<'py>(
        &mut self,
        py: Python<'py>,
        seed: Option<u64>,
        options: ResetOptions,
    ) -> PyResult<Rows<'py>> {
        let envs = self.envs.get_mut().expect("it is never locked");
        envs.reset(seed, &options).map_err(invalid)?;
        PyArray1::from_slice(py, envs.observations()).reshape(self.shape)
    }

    fn step<'py>(
        &mut self,
        py: Python<'py>,
        numbers: PyReadonlyArray1<i64>,
    ) -> PyResult<Steps<'py>> {
        self.actions.clear();
        for &number in numbers.as_slice()? {
            self.actions.push(action(number)?);
        }
        let envs = self.envs.get_mut().expect("it is never locked");
        let outcomes = outcomes(py, envs.step(&self.actions).map_err(invalid)?);
        self.after(py, outcomes)
    }

    fn drive<'py>(&mut self, controls: PyReadonlyArray2<'py, f32>) -> PyResult<Steps<'py>> {
        let envs = self.envs.get_mut().expect("it is never locked");
        let steps = envs.drive(controls.as_slice()?).map_err(invalid)?;
        let outcomes = outcomes(controls.py(), steps);
        self.after(controls.py(), outcomes)
    }
}

impl VectorEnv {
    fn after<'py>(&mut self, py: Python<'py>, outcomes: Outcomes<'py>) -> PyResult<Steps<'py>> {
        let envs = self.envs.get_mut().expect("it is never locked");
        let seen = PyArray1::from_slice(py, envs.observations()).reshape(self.shape)?;
        Ok((seen, outcomes.0, outcomes.1, outcomes.2))
    }
}

fn outcomes<'py>(py: Python<'py>, steps: &[envs::Step]) -> Outcomes<'py> {
    (
        PyArray1::from_iter(py, steps.iter().map(|step| step.reward)),
        PyArray1::from_iter(py, steps.iter().map(|step| step.terminated)),
        PyArray1::from_iter(py, steps.iter().map(|step| step.truncated)),
    )
}
