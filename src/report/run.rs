//! The report of one run. Verdicts come first.

use std::collections::HashMap;
use std::path::Path;

use maud::html;
use soundwood_trees::Tree;

use super::page::MAX_ROWS;
use super::{
    Choices, Figure, FigureFiles, Gallery, Section, curves, facts, fit, page, planar, regions,
    scene, value_map,
};
use crate::error::Fault;
use crate::files::{self, REPORT};
use crate::model::Model;
use crate::results::{PropertyResult, RunResult, Standing};
use crate::words::{Table, duration, earned, listed, percent, table};
use crate::{Error, Run};

/// A longer experiment is left to its file.
const MAX_EXPERIMENT_BYTES: usize = 30_000;

/// The sections so far. A figure is written at once and kept only while the page has room for it, so that memory
/// does not grow with the properties.
struct Sections<'a> {
    kept: Vec<Section>,
    files: Option<FigureFiles<'a>>,
}

impl Sections<'_> {
    fn push(&mut self, section: Section) -> Result<(), Error> {
        if let Some(files) = &mut self.files {
            let mut figures = section.1.iter().flat_map(|gallery| &gallery.figures);
            figures.try_for_each(|figure| files.write(figure))?;
        }
        self.kept.push(section);
        fit(self.kept.iter_mut().flat_map(|(_, galleries)| galleries));
        for gallery in self.kept.iter_mut().flat_map(|(_, galleries)| galleries) {
            let left_out = gallery.figures[gallery.shown..].iter_mut();
            left_out.for_each(|figure| figure.svg = String::new());
        }
        Ok(())
    }
}

/// The page alone.
pub fn of_run(run: &Run, choices: &Choices) -> Result<String, Error> {
    draw(run, choices, None)
}

/// Writes the page and its figures into `folder`.
pub fn write_run(run: &Run, choices: &Choices, folder: &Path) -> Result<(), Error> {
    let page = draw(run, choices, Some(FigureFiles::new(folder)))?;
    files::write(&folder.join(REPORT), page)
}

fn draw(run: &Run, choices: &Choices, files: Option<FigureFiles>) -> Result<String, Error> {
    let result = &run.result;
    let network = run.experiment.network_of(run.teacher.as_ref())?;
    let tree = match &run.experiment.model {
        Model::Temporal(model) => model.tree.as_ref(),
        _ => network.as_ref().or(run.tree.as_ref()),
    };
    let kept = Vec::new();
    let mut sections = Sections { kept, files };
    if let Some(tree) = tree {
        let mut galleries = vec![Gallery::of_tree(&tree_caption(tree), tree)];
        if let Model::System(model) = &run.experiment.model {
            galleries.push(regions::gallery(model, tree));
        }
        let heading = tree.network().map_or("The tree", |_| "The network");
        sections.push((heading.to_owned(), galleries))?;
    }
    let mut failures = HashMap::new();
    match &run.experiment.model {
        Model::System(model) => {
            for drawn in scene::sections(run, model, tree, choices)? {
                let (name, section, failure) = drawn?;
                failures.extend(failure.map(|failure| (name, failure)));
                sections.push(section)?;
            }
        }
        Model::Markov(_) if !choices.axes.is_empty() => {
            return Err(Fault::MapsAreFixed.into());
        }
        Model::Markov(_) => (value_map::section(&result.properties).into_iter())
            .try_for_each(|section| sections.push(section))?,
        _ if !choices.axes.is_empty() => {
            return Err(Fault::NoAxes.into());
        }
        Model::Planar(model) => planar::sections(model, &result.properties)
            .try_for_each(|section| sections.push(section))?,
        Model::Temporal(_) => {}
    }
    if let Some(chart) = curves::learning(result) {
        let caption = match result.checkpoints.is_empty() {
            true => "The teacher's mean return on its selection episodes.",
            false => {
                "The teacher's mean return on its selection episodes, and each checkpoint's tree on the test episodes."
            }
        };
        let figure = Figure::new("learning", "The learning curve", chart.svg());
        sections.push(("Training".to_owned(), vec![Gallery::new(caption, [figure])]))?;
    }

    let experiment = run.experiment.to_toml();
    let body = html! {
        @for caution in result.cautions() { p { strong { (page::prose(&caution)) } } }
        @for property in &result.properties { (page::verdict(property, failures.get(property.name.as_str()).map(String::as_str))) }
        @if let Some(rows) = result.side_by_side() {
            h2 { "The tree beside its teacher" }
            (page::plain_table(&rows))
            @if run.folder.is_some() { p { a href={ (files::TEACHER_PROOFS) "/" (REPORT) } { "The teacher's own page" } " has its claims, sets and counterexamples." } }
        }
        ul { @for fact in facts::facts(run) { li { (page::prose(&fact)) } } }
        @for (heading, galleries) in &sections.kept { h2 { (heading) } (page::galleries(galleries)) }
        @if !result.checkpoints.is_empty() {
            details { summary { "Checkpoints" } (page::table(&checkpoints(result))) }
        }
        @if experiment.len() <= MAX_EXPERIMENT_BYTES {
            details { summary { "The experiment, with every setting resolved" } pre { (experiment) } }
        }
    };
    let mut lead = tally(&result.properties);
    if result.train.is_some() || result.distill.is_some() || result.eval.is_some() {
        lead = format!("Seed {}. {lead}", result.seed);
    }
    Ok(page::page(&result.experiment, &lead, body, true))
}

/// How to read the diagram. Its leaves do not show the ranges of the controls.
fn tree_caption(tree: &Tree) -> String {
    let questions = match tree.sums() {
        [] => "Each question compares a feature, rounded to float32, with a threshold.",
        _ => {
            "Each question compares a weighted sum of features, each rounded to float32, with a threshold."
        }
    };
    let mut sentences = Vec::from_iter((tree.leaves() > 1).then(|| questions.to_owned()));
    let controls = tree.controls();
    if !controls.is_empty() {
        let bounded = controls
            .iter()
            .filter(|c| c.low.is_finite() || c.high.is_finite());
        let ranges =
            Vec::from_iter(bounded.map(|c| format!("{} to [{}, {}]", c.name, c.low, c.high)));
        sentences.push(match ranges.is_empty() {
            true => "Each control is held for the period.".to_owned(),
            false => format!(
                "Controls are clipped, {}, and held for the period.",
                listed(ranges)
            ),
        });
    } else if tree.network().is_some() {
        sentences.push("A proof covers both sides of a tie.".to_owned());
    } else if tree.leaves() == 1 {
        sentences.push("It always takes this action.".to_owned());
    }
    sentences.join(" ")
}

fn tally(properties: &[PropertyResult]) -> String {
    let count = |verdict: Standing| {
        let count = properties.iter().filter(|p| p.verdict == verdict).count();
        (count > 0).then(|| format!("{count} {}", verdict.word()))
    };
    let counts = Standing::ALL.into_iter().filter_map(count);
    match properties.is_empty() {
        true => "Nothing has been verified.".to_owned(),
        false => format!("Properties: {}.", listed(counts)),
    }
}

fn checkpoints(result: &RunResult) -> Table {
    let names = result.checkpoints[0]
        .properties
        .iter()
        .map(|property| property.name.as_str());
    let header = ["step", "leaves", "return", "agreement", "time"]
        .into_iter()
        .chain(names);
    let rows = result.checkpoints.iter().take(MAX_ROWS).map(|checkpoint| {
        let (tree, properties) = (&checkpoint.distill, checkpoint.properties.iter());
        let seconds = properties
            .clone()
            .fold(tree.seconds, |sum, property| sum + property.seconds);
        let facts = [
            checkpoint.step.to_string(),
            tree.leaves.to_string(),
            earned(tree.mean_return),
        ];
        let verdicts = properties.map(|property| property.word().to_owned());
        facts
            .into_iter()
            .chain([percent(tree.agreement), duration(seconds)])
            .chain(verdicts)
            .collect()
    });
    table(header, rows)
}
