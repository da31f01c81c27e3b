//! Where an experiment comes from. Python's values arrive as JSON.

use std::path::PathBuf;

use pyo3::prelude::*;
use soundwood::Experiment;
use soundwood::experiment::Packaged;
use soundwood::model::Model;
use soundwood_envs::Control;

use crate::{invalid, raised};

#[pyclass(frozen, module = "soundwood._native")]
pub struct Source {
    pub source: soundwood::Source,
    /// Empty for a document.
    pub place: PathBuf,
}

/// Each control's name, and the ends of its range.
pub type Controls = Vec<(String, (f64, f64))>;

pub fn listed(controls: &[Control]) -> Controls {
    let entry = |control: &Control| (control.name.clone(), (control.low, control.high));
    controls.iter().map(entry).collect()
}

/// What Python needs to know of an environment.
#[derive(IntoPyObject)]
pub struct Spec {
    name: String,
    features: Vec<String>,
    actions: Vec<String>,
    controls: Controls,
    low: Vec<f32>,
    high: Vec<f32>,
    max_steps: u64,
    reward_threshold: Option<f64>,
    builtin: Option<&'static str>,
}

impl Spec {
    pub fn of(model: &Model) -> Self {
        let builtin = match model {
            Model::System(model) => model.builtin.as_ref().map(|(builtin, _)| builtin.name()),
            _ => None,
        };
        Self::new(model.spec().clone(), builtin)
    }

    pub fn new(spec: soundwood_envs::Spec, builtin: Option<&'static str>) -> Self {
        Self {
            name: spec.name,
            features: spec.features,
            actions: spec.actions,
            controls: listed(&spec.controls),
            low: spec.low,
            high: spec.high,
            max_steps: spec.max_steps,
            reward_threshold: spec.reward_threshold,
            builtin,
        }
    }
}

/// A JSON value as `--set` takes it.
pub fn toml_value(key: &str, json: &str) -> PyResult<String> {
    let value = serde_json::from_str::<toml::Value>(json);
    Ok((value.map_err(|error| invalid(format!("`{key}`: {error}")))?).to_string())
}

pub fn assignments(sets: &[(String, String)]) -> PyResult<Vec<String>> {
    let assignment =
        |(key, json): &(String, String)| Ok(format!("{key}={}", toml_value(key, json)?));
    sets.iter().map(assignment).collect()
}

#[pyfunction]
pub fn is_packaged(name: &str) -> bool {
    Packaged::find(name).is_some()
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn find(place: PathBuf, sets: Vec<(String, String)>) -> PyResult<Self> {
        let source = soundwood::Source::find(&place).map_err(raised)?;
        let source = source.with(assignments(&sets)?);
        Ok(Self { source, place })
    }

    #[staticmethod]
    fn document(json: &str, sets: Vec<(String, String)>) -> PyResult<Self> {
        let table: toml::Table = serde_json::from_str(json).map_err(invalid)?;
        let source = soundwood::Source::text("experiment", &table.to_string());
        Ok(Self {
            source: source.with(assignments(&sets)?),
            place: PathBuf::new(),
        })
    }

    fn spec(&self) -> PyResult<Spec> {
        Ok(Spec::of(&self.model()?))
    }
}

impl Source {
    pub fn model(&self) -> PyResult<Model> {
        Experiment::read_model(self.source.clone()).map_err(raised)
    }
}
