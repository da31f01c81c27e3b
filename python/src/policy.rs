//! Trees and teachers.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use soundwood::{Experiment, files};
use soundwood_envs::{Action, Policy};
use soundwood_trees::{Language, Node, Numbered};

use crate::source::Source;
use crate::{invalid, raised};

type Numbers<'py> = Bound<'py, PyArray1<i64>>;

/// The policy's action for each row: its own number if every action has only that, and otherwise its index.
fn act<'py>(
    policy: &dyn Policy,
    [features, actions]: [&[String]; 2],
    rows: PyReadonlyArray2<'py, f32>,
) -> PyResult<Numbers<'py>> {
    let (count, width) = (rows.shape()[0], rows.shape()[1]);
    if width != features.len() {
        let names = features.join(", ");
        return Err(invalid(format!(
            "an observation has {width} entries, and the features are {names}"
        )));
    }
    let mut chosen = vec![Action(0); count];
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

#[pyclass(frozen, module = "soundwood._native")]
pub struct Tree(pub soundwood_trees::Tree);

#[pymethods]
impl Tree {
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        files::read_any_tree(&path).map(Self).map_err(raised)
    }

    #[new]
    fn new(text: &str) -> PyResult<Self> {
        soundwood_trees::Tree::from_json(text)
            .map(Self)
            .map_err(invalid)
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.0.to_json(),)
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
        Ok(self.0.export(language))
    }

    fn names(&self) -> (&[String], &[String]) {
        (self.0.features(), self.0.actions())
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

    /// `None` unless the model is a plain DQN for this source.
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

    fn act<'py>(&self, rows: PyReadonlyArray2<'py, f32>) -> PyResult<Numbers<'py>> {
        act(&self.0, [self.0.features(), self.0.actions()], rows)
    }
}
