//! Python's functions and environments, as teachers and worlds.

use std::sync::{Arc, Mutex};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use soundwood_agents::ndarray::ArrayView2;
use soundwood_agents::{ActionValues, LearnError};
use soundwood_envs::{Action, Control, Env, EnvError, ResetOptions, Spec, Step, World};
use soundwood_trees::Numbered;

use crate::invalid;
use crate::wait::Alarm;

/// Stands in for the exception that the alarm holds.
fn stopped() -> EnvError {
    EnvError("stopped by a Python exception".into())
}

fn fill(target: &mut [f32], found: &[f32], what: &str) -> PyResult<()> {
    if target.len() != found.len() {
        let (expected, found) = (target.len(), found.len());
        return Err(invalid(format!(
            "expected {expected} {what}, found {found}"
        )));
    }
    target.copy_from_slice(found);
    Ok(())
}

/// A function from a matrix of observations to a matrix of action values or controls.
pub struct Function(pub Py<PyAny>, pub Arc<Alarm>);

impl ActionValues for Function {
    fn action_values(
        &self,
        observations: ArrayView2<f32>,
        values: &mut [f32],
    ) -> Result<(), LearnError> {
        let called = self.1.call(|py| {
            let shape = [observations.nrows(), observations.ncols()];
            let rows = PyArray1::from_iter(py, observations.iter().copied()).reshape(shape)?;
            let found: PyReadonlyArray2<f32> = self.0.bind(py).call1((rows,))?.extract()?;
            fill(values, found.as_slice()?, "action values")
        });
        Ok(called.ok_or_else(stopped)?)
    }
}

/// A Gymnasium environment: its spec, and a function that makes `soundwood._foreign.Episodes`.
#[pyclass(frozen, module = "soundwood._native")]
pub struct Foreign {
    spec: Spec,
    make: Py<PyAny>,
}

#[pymethods]
impl Foreign {
    #[new]
    fn new(
        name: String,
        features: usize,
        actions: Vec<i64>,
        controls: Vec<(f64, f64)>,
        max_steps: u64,
        reward_threshold: Option<f64>,
        make: Py<PyAny>,
    ) -> Self {
        let control = |(at, (low, high))| Control {
            name: Numbered::CONTROL.name(at),
            low,
            high,
        };
        let spec = Spec {
            name,
            features: (0..features).map(|at| Numbered::FEATURE.name(at)).collect(),
            low: vec![f32::NEG_INFINITY; features],
            high: vec![f32::INFINITY; features],
            actions: actions.iter().map(|n| Numbered::ACTION.name(n)).collect(),
            controls: controls.into_iter().enumerate().map(control).collect(),
            max_steps,
            reward_threshold,
        };
        Self { spec, make }
    }
}

/// Environments whose episodes are over. They are used again, since making one can be slow.
type Idle = Arc<Mutex<Vec<Py<PyAny>>>>;

pub struct ForeignWorld<'a> {
    pub foreign: &'a Foreign,
    pub alarm: Arc<Alarm>,
    pub idle: Idle,
}

impl World for ForeignWorld<'_> {
    fn spec(&self) -> &Spec {
        &self.foreign.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        let used = self.idle.lock().expect("no holder panics").pop();
        let episodes = used.or_else(|| self.alarm.call(|py| self.foreign.make.call0(py)));
        Ok(Box::new(ForeignEnv {
            episodes: Some(episodes.ok_or_else(stopped)?),
            spec: self.spec().clone(),
            observation: vec![0.0; self.spec().features.len()],
            alarm: self.alarm.clone(),
            idle: self.idle.clone(),
        }))
    }
}

struct ForeignEnv {
    /// `None` once it is dropped.
    episodes: Option<Py<PyAny>>,
    spec: Spec,
    observation: Vec<f32>,
    alarm: Arc<Alarm>,
    idle: Idle,
}

impl ForeignEnv {
    fn take(&mut self, choice: impl for<'py> IntoPyObject<'py>) -> Result<Step, EnvError> {
        let episodes = self.episodes.as_ref().ok_or_else(stopped)?;
        let called = self.alarm.call(|py| {
            let answer = episodes.bind(py).call_method1("step", (choice,))?;
            let (seen, reward, terminated, truncated): (PyReadonlyArray1<f32>, _, _, _) =
                answer.extract()?;
            fill(&mut self.observation, seen.as_slice()?, "features")?;
            Ok(Step {
                reward,
                terminated,
                truncated,
            })
        });
        called.ok_or_else(stopped)
    }
}

impl Env for ForeignEnv {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, seed: Option<u64>, _: &ResetOptions) -> Result<(), EnvError> {
        let episodes = self.episodes.as_ref().ok_or_else(stopped)?;
        let called = self.alarm.call(|py| {
            let seen: PyReadonlyArray1<f32> = episodes
                .bind(py)
                .call_method1("reset", (seed,))?
                .extract()?;
            fill(&mut self.observation, seen.as_slice()?, "features")
        });
        called.ok_or_else(stopped)
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        self.take(action.0)
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        self.take(controls)
    }

    fn observation(&self) -> &[f32] {
        &self.observation
    }
}

impl Drop for ForeignEnv {
    fn drop(&mut self) {
        (self.idle.lock().expect("no holder panics")).extend(self.episodes.take());
    }
}
