//! The commands, and what they bring.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use soundwood::files;
use soundwood::results::Ranges;
use soundwood::sweep::{Axis, Grid, Shard, Sweep};
use soundwood::{Experiment, Learnt, Out, Run, report};
use soundwood_agents::ActionValues;
use soundwood_envs::World;

use crate::callback::{Foreign, ForeignWorld, Function};
use crate::policy::{Teacher, Tree};
use crate::source::{Source, assignments, toml_value};
use crate::wait::{Alarm, wait_for};
use crate::{invalid, raised};

/// The attributes of `soundwood._commands.Request`.
#[derive(FromPyObject)]
pub struct Request {
    policy: Option<PathBuf>,
    teacher: Option<PathBuf>,
    normalize: Option<PathBuf>,
    /// A teacher that has no file.
    function: Option<Py<PyAny>>,
    out: Option<PathBuf>,
    threads: usize,
    episodes: u64,
}

impl Request {
    fn out_or<'a>(&'a self, default: Out<'a>) -> Out<'a> {
        self.out.as_deref().map_or(default, Out::At)
    }

    fn function(&self, alarm: &Arc<Alarm>) -> Option<Function> {
        let function = self.function.as_ref()?;
        Some(Function(
            Python::attach(|py| function.clone_ref(py)),
            alarm.clone(),
        ))
    }

    /// A function takes the place of the source's own policy and teacher.
    fn experiment(
        &self,
        source: soundwood::Source,
        alarm: &Arc<Alarm>,
    ) -> Result<Experiment, soundwood::Error> {
        match self.function(alarm) {
            Some(function) => Experiment::read_without_files(source)?
                .0
                .taught_by(Arc::new(function)),
            None => Experiment::read(source),
        }
    }

    fn source(&self, source: &Source) -> soundwood::Source {
        soundwood::Source {
            policy: self.policy.clone(),
            teacher: self.teacher.clone(),
            normalize: self.normalize.clone(),
            ..source.source.clone()
        }
    }
}

#[pyclass(frozen, module = "soundwood._native")]
pub struct Outcome {
    learnt: Learnt,
    #[pyo3(get)]
    folder: Option<PathBuf>,
    /// An environment with no model has no report.
    run: Option<Arc<Run>>,
}

impl From<Run> for Outcome {
    fn from(run: Run) -> Self {
        Self {
            learnt: Learnt {
                result: run.result.clone(),
                teacher: run.teacher.clone(),
                tree: run.tree.clone(),
                settings: run.experiment.to_toml(),
            },
            folder: run.folder.clone(),
            run: Some(run.into()),
        }
    }
}

#[pymethods]
impl Outcome {
    /// What a pickle held.
    #[new]
    fn new(
        json: &str,
        settings: String,
        tree: Option<&Tree>,
        teacher: Option<&Teacher>,
        folder: Option<PathBuf>,
        has_model: bool,
    ) -> PyResult<Self> {
        let learnt = Learnt {
            result: serde_json::from_str(json).map_err(invalid)?,
            teacher: teacher.map(|teacher| teacher.0.clone()),
            tree: tree.map(|tree| tree.0.clone()),
            settings,
        };
        let run = || {
            let source = soundwood::Source::text("a pickled result", &learnt.settings);
            let (experiment, [policy, teacher]) = Experiment::read_without_files(source)?;
            Ok(Arc::new(Run {
                experiment: experiment.given(
                    policy.and(learnt.tree.clone()),
                    teacher.and(learnt.teacher.clone()),
                ),
                result: learnt.result.clone(),
                teacher: learnt.teacher.clone(),
                tree: learnt.tree.clone(),
                pictures: Vec::new(),
                folder: folder.clone(),
            }))
        };
        let run = has_model.then(run).transpose().map_err(raised)?;
        Ok(Self {
            learnt,
            folder,
            run,
        })
    }

    fn __getnewargs__(
        &self,
    ) -> (
        String,
        &str,
        Option<Tree>,
        Option<Teacher>,
        Option<&PathBuf>,
        bool,
    ) {
        let (folder, has_model) = (self.folder.as_ref(), self.run.is_some());
        (
            self.json(),
            self.settings(),
            self.tree(),
            self.teacher(),
            folder,
            has_model,
        )
    }

    fn json(&self) -> String {
        files::to_json(&self.learnt.result)
    }

    fn settings(&self) -> &str {
        &self.learnt.settings
    }

    fn tree(&self) -> Option<Tree> {
        self.learnt.tree.clone().map(Tree)
    }

    /// A function stays with its caller.
    fn teacher(&self) -> Option<Teacher> {
        let teacher = self.learnt.teacher.as_ref()?;
        teacher
            .check_is_data()
            .ok()
            .map(|()| Teacher(teacher.clone()))
    }

    fn summary(&self) -> String {
        let result = &self.learnt.result;
        let verdicts = result.properties.iter();
        let mut lines = result.summary();
        lines.extend(verdicts.map(|p| format!("{}: {}. {}", p.name, p.word(), p.sentence)));
        let teacher = result
            .teacher
            .iter()
            .flat_map(|teacher| &teacher.properties);
        lines.extend(teacher.map(|p| format!("{}, of the teacher: {}.", p.name, p.in_brief())));
        lines.extend(result.cautions());
        let matches = self.run.as_ref().filter(|_| result.properties.is_empty());
        lines.join("\n")
            + &matches
                .map(|run| run.experiment.matches_in_words())
                .unwrap_or_default()
    }

    fn report(&self, py: Python) -> PyResult<Option<String>> {
        let run = self.run.clone();
        wait_for(py, 0, move |_, _| {
            let page = |run: Arc<Run>| report::of_run(&run, &report::Choices::default());
            run.map(page).transpose()
        })
    }
}

/// Writes the figures in a run's or a sweep's folder as `pdf` or `png` too, and gives the new files.
#[pyfunction]
pub fn convert_figures(py: Python, folder: PathBuf, to: &str) -> PyResult<Vec<PathBuf>> {
    let format = match to {
        "pdf" => report::Format::Pdf,
        "png" => report::Format::Png,
        _ => {
            return Err(invalid(format!(
                "figures convert to `pdf` or `png`, and not to `{to}`"
            )));
        }
    };
    wait_for(py, 0, move |_, _| report::convert_figures(&folder, format))
}

/// `run`, `train`, `distill`, `verify` or `evaluate`.
#[pyfunction]
pub fn carry_out(
    py: Python,
    command: String,
    source: &Source,
    request: Request,
) -> PyResult<Outcome> {
    let (place, mut source) = (source.place.clone(), request.source(source));
    let run = wait_for(py, request.threads, move |control, alarm| {
        let (command, place, out) = (
            command.as_str(),
            place.as_path(),
            request.out_or(Out::Nowhere),
        );
        let saved =
            soundwood::Source::saved_run(place).filter(|_| !source.is_given() && place != "");
        match command {
            "distill" if saved.is_some() => source = source.taught_by(place),
            "evaluate" if saved.is_some() || source.is_given() => {
                source = source.acted_by(place, request.policy.clone())
            }
            _ => {}
        }
        let experiment = &request.experiment(source, alarm)?;
        match (command, saved) {
            ("train", ..) => soundwood::train(experiment, out, control),
            ("distill", ..) => soundwood::distill(experiment, out, control),
            ("verify", Some(saved)) => soundwood::verify_saved(experiment, saved, out, control),
            ("verify", ..) => soundwood::verify(experiment, out, control),
            ("evaluate", ..) => soundwood::evaluate(experiment, request.episodes, out, control),
            _ => soundwood::run(experiment, out, control),
        }
    })?;
    Ok(run.into())
}

#[pyfunction]
pub fn check(
    py: Python,
    folder: PathBuf,
    sets: Vec<(String, String)>,
    request: Request,
) -> PyResult<Outcome> {
    let sets = assignments(&sets)?;
    let run = wait_for(py, request.threads, move |control, _| {
        soundwood::check(&folder, sets, control)
    })?;
    Ok(run.into())
}

/// The result as JSON.
#[pyfunction]
pub fn largest(py: Python, source: &Source, of: &str, request: Request) -> PyResult<String> {
    let named = Ranges::NAMED
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(of));
    let known = || {
        invalid(format!(
            "`of` is one of {:?}",
            Ranges::NAMED.map(|(name, _)| name)
        ))
    };
    let (of, place, mut source) = (
        named.ok_or_else(known)?.1,
        source.place.clone(),
        request.source(source),
    );
    wait_for(py, request.threads, move |control, _| {
        if place != Path::new("") {
            source = source.acted_by(&place, request.policy);
        }
        Ok(files::to_json(&soundwood::largest(
            &Experiment::read(source)?,
            of,
            control,
        )?))
    })
}

/// `train` or `distill` in a Gymnasium environment.
#[pyfunction]
pub fn learn(
    py: Python,
    command: String,
    foreign: Py<Foreign>,
    sets: Vec<(String, String)>,
    request: Request,
) -> PyResult<Outcome> {
    let (sets, folder) = (assignments(&sets)?, request.out.clone());
    // More threads would only queue for the GIL, and few environments are written for them.
    let learnt = wait_for(py, 1, move |control, alarm| {
        let sets = &sets;
        let world = &ForeignWorld {
            foreign: foreign.get(),
            alarm: alarm.clone(),
            idle: Default::default(),
        };
        let read = |path| files::read_teacher(path, world.spec());
        let saved = request.teacher.as_deref().map(read).transpose()?;
        let function = request.function(alarm);
        let given = (saved.as_ref().map(|teacher| teacher as &dyn ActionValues)).or(function
            .as_ref()
            .map(|teacher| teacher as &dyn ActionValues));
        let out = request.out_or(Out::Nowhere);
        soundwood::Foreign { world, sets }.learn(given, command == "distill", out, control)
    })?;
    Ok(Outcome {
        learnt,
        folder,
        run: None,
    })
}

/// A sweep's folder, `sweep.json`, summary, and smallest proved tree.
#[pyfunction]
pub fn sweep(
    py: Python,
    source: &Source,
    axes: Vec<(String, Vec<String>)>,
    request: Request,
) -> PyResult<(PathBuf, String, String, Option<Tree>)> {
    let axis = |(key, values): (String, Vec<String>)| {
        let values = values.iter().map(|json| toml_value(&key, json));
        let list = values.collect::<PyResult<Vec<_>>>()?.join(",");
        Axis::new(&key, &list).map_err(|cause| invalid(format!("`{key}`: {cause}")))
    };
    let axes = axes.into_iter().map(axis).collect::<PyResult<_>>()?;
    let source = request.source(source);
    wait_for(py, request.threads, move |control, alarm| {
        let experiment = request.experiment(source, alarm)?;
        let sweep = Sweep::open(
            &experiment,
            Grid::new(axes)?,
            request.out_or(Out::New),
            control,
        )?;
        let result = sweep.run(Shard::WHOLE, control)?;
        let tree = result.smallest_tree(&sweep.folder)?.map(Tree);
        Ok((
            sweep.folder,
            files::to_json(&result),
            result.summary(),
            tree,
        ))
    })
}
