//! Trees and teachers.

use std::path::PathBuf;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use soundwood::{Experiment, files};
use soundwood_envs::{Action, Control, Policy, Spec};
use soundwood_trees::{Language, Node, Numbered};

use crate::source::{Controls, Source, listed};
use crate::{invalid, raised};

type Numbers<'py> = Bound<'py, PyArray1<i64>>;

/// The number of rows, if each is an observation of these features.
fn count(features: &[String], rows: &PyReadonlyArray2<f32>) -> PyResult<usize> {
    let width = rows.shape()[1];
    if width != features.len() {
        let names = features.join(", ");
        return Err(invalid(format!(
            "an observation has {width} entries, and the features are {names}"
        )));
    }
    Ok(rows.shape()[0])
}

/// The policy's action for each row: its own number if every action has only that, and otherwise its index.
fn act<'py>(
    policy: &dyn Policy,
    [features, actions]: [&[String]; 2],
    rows: PyReadonlyArray2<'py, f32>,
) -> PyResult<Numbers<'py>> {
    let mut chosen = vec![Action(0); count(features, &rows)?];
    policy.act_all(rows.as_slice()?, &mut chosen);
    let numbers: Option<Vec<i64>> = actions
        .iter()
        .map(|name| {
            Numbered::ACTION
                .number(name)
                .or(Numbered::LABEL.number(name))
        })
        .collect();
    let number = |action: Action| {
        numbers
            .as_ref()
            .map_or(action.0.into(), |all| all[action.index()])
    };
    Ok(PyArray1::from_iter(
        rows.py(),
        chosen.into_iter().map(number),
    ))
}

/// A row of controls for each row of features.
fn control<'py>(
    policy: &dyn Policy,
    features: &[String],
    ranges: &[Control],
    rows: PyReadonlyArray2<'py, f32>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let count = count(features, &rows)?;
    let mut controls = vec![0.0; count * ranges.len()];
    policy.control_all(ranges, rows.as_slice()?, &mut controls);
    PyArray1::from_vec(rows.py(), controls).reshape([count, ranges.len()])
}

#[pyclass(frozen, module = "soundwood._native")]
pub struct Tree(pub soundwood_trees::Tree);

#[pymethods]
impl Tree {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        files::read_clipped_tree(&path).map(Self).map_err(raised)
    }

    /// `matched` is what a tree's file does not hold: the order of an observation, and the controls' ranges.
    #[new]
    #[pyo3(signature = (text, matched = None))]
    fn new(text: &str, matched: Option<(Vec<String>, Controls)>) -> PyResult<Self> {
        let tree = Self(soundwood_trees::Tree::from_json(text).map_err(invalid)?);
        let Some((features, controls)) = matched.filter(|matched| *matched != tree.matched())
        else {
            return Ok(tree);
        };
        let control = |(name, (low, high))| Control { name, low, high };
        let spec = Spec {
            name: "a pickled tree".into(),
            low: vec![f32::NEG_INFINITY; features.len()],
            high: vec![f32::INFINITY; features.len()],
            features,
            actions: tree.names().1.to_vec(),
            controls: controls.into_iter().map(control).collect(),
            max_steps: 0,
            reward_threshold: None,
        };
        tree.0.for_spec(&spec).map(Self).map_err(invalid)
    }

    fn __getnewargs__(&self) -> (String, (Vec<String>, Controls)) {
        (self.0.to_json(), self.matched())
    }

    /// Each node is its `le` and `gt` children, feature, threshold and action. A leaf's children are negative.
    #[staticmethod]
    fn from_nodes(
        features: Vec<String>,
        actions: Vec<String>,
        nodes: Vec<(i64, i64, i64, f64, u32)>,
    ) -> PyResult<Self> {
        let node = |(le, gt, feature, threshold, action)| match le {
            ..0i64 => Node::Leaf(Action(action)),
            _ => Node::Split {
                feature: feature as usize,
                threshold,
                le: le as usize,
                gt: gt as usize,
            },
        };
        let nodes: Vec<Node> = nodes.into_iter().map(node).collect();
        soundwood_trees::Tree::new(features, actions, &nodes)
            .map(Self)
            .map_err(invalid)
    }

    fn for_source(&self, source: &Source) -> PyResult<Self> {
        let (experiment, _) =
            Experiment::read_without_files(source.source.clone()).map_err(raised)?;
        Ok(Self(experiment.fit(&self.0).map_err(invalid)?.0))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        files::write(&std::path::absolute(path)?, self.0.to_json()).map_err(raised)
    }

    fn export(&self, to: &str) -> PyResult<String> {
        let language = match to.to_lowercase().as_str() {
            "json" => return Ok(self.0.to_json()),
            "text" => return Ok(self.0.to_string()),
            "svg" => return Ok(soundwood::report::diagram(&self.0)),
            "c" => Language::C,
            "rust" => Language::Rust,
            "python" => Language::Python,
            "dot" => Language::Dot,
            "latex" => Language::Latex,
            _ => {
                return Err(invalid(
                    "a tree is exported to c, rust, python, dot, latex, svg, json or text",
                ));
            }
        };
        match self.0.network() {
            Some(_) => Err(invalid("this is a network, and only a tree is exported")),
            None => Ok(self.0.export(language)),
        }
    }

    fn names(&self) -> (&[String], &[String]) {
        match self.0.controls() {
            [] => (self.0.features(), self.0.actions()),
            _ => (self.0.features(), &[]),
        }
    }

    fn controls(&self) -> Controls {
        listed(self.0.controls())
    }

    fn depth(&self) -> usize {
        self.0.depth()
    }

    fn leaves(&self) -> usize {
        self.0.leaves()
    }

    fn act<'py>(&self, rows: PyReadonlyArray2<'py, f32>) -> PyResult<Numbers<'py>> {
        act(&self.0, [self.0.features(), self.0.actions()], rows)
    }

    fn control<'py>(
        &self,
        rows: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        control(&self.0, self.0.features(), self.0.controls(), rows)
    }
}

impl Tree {
    fn matched(&self) -> (Vec<String>, Controls) {
        (self.0.features().to_vec(), self.controls())
    }
}

#[pyclass(frozen, module = "soundwood._native")]
pub struct Teacher(pub soundwood_agents::Teacher);

#[pymethods]
impl Teacher {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        files::check_whole(&path).map_err(raised)?;
        Self::new(&files::read_bytes(&path).map_err(raised)?)
    }

    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        soundwood_agents::Teacher::from_safetensors(bytes)
            .map(Self)
            .map_err(invalid)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_safetensors(),)
    }

    /// `None` unless the model is a plain network for this source.
    #[staticmethod]
    fn from_sb3(bytes: &[u8], source: &Source) -> PyResult<Option<Self>> {
        let read = soundwood_agents::Teacher::from_sb3(bytes, None, source.model()?.spec());
        Ok(read.ok().map(Self))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        files::write(&std::path::absolute(path)?, self.0.to_safetensors()).map_err(raised)
    }

    fn names(&self) -> (&[String], &[String]) {
        (self.0.features(), self.0.actions())
    }

    fn controls(&self) -> Controls {
        listed(self.0.controls())
    }

    fn control<'py>(
        &self,
        rows: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        self.0.check_is_data().map_err(invalid)?;
        control(&self.0, self.0.features(), self.0.controls(), rows)
    }

    fn act<'py>(&self, rows: PyReadonlyArray2<'py, f32>) -> PyResult<Numbers<'py>> {
        self.0.check_is_data().map_err(invalid)?;
        act(&self.0, [self.0.features(), self.0.actions()], rows)
    }
}
