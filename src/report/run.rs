//! The report of one run. Verdicts come first.

use maud::html;
use rayon::prelude::*;
use soundwood_envs::{Probe, unknown_name};
use soundwood_trees::Tree;
use soundwood_verifier::Picture;

use super::page::MAX_ROWS;
use super::scene::{Axis, Scene};
use super::{Choices, Figure, Gallery, Report, curves, fit, markov, page, planar, policy};
use crate::model::{Model, Start, SystemModel};
use crate::results::{PropertyResult, RunResult, Standing, Values};
use crate::words::{Table, counted, duration, listed, percent, table};
use crate::{Error, Run};

/// Every pair of this many variables is drawn. Others are drawn when [`Choices::axes`] asks.
const MAX_VARIABLES: usize = 8;
/// Decision regions are drawn over each pair of this many features.
const MAX_FEATURES: usize = 4;
/// A longer experiment is left to its file.
const MAX_EXPERIMENT_BYTES: usize = 30_000;

/// A heading, and what stands under it.
pub(super) type Section = (String, Vec<Gallery>);

pub fn of_run(run: &Run, choices: &Choices) -> Result<Report, Error> {
    let result = &run.result;
    let tree = match &run.experiment.model {
        Model::Temporal(model) => model.tree.as_ref(),
        _ => run.tree.as_ref(),
    };
    let mut sections: Vec<Section> = Vec::new();
    if let Some(tree) = tree {
        let caption = "Each question compares a feature, rounded to float32, with a threshold.";
        let mut galleries = vec![Gallery::of_tree(caption, tree)];
        if let Model::System(model) = &run.experiment.model {
            galleries.push(decisions(model, tree));
        }
        sections.push(("The tree".to_owned(), galleries));
    }
    match &run.experiment.model {
        Model::System(model) => sections.extend(scenes(run, model, choices)?),
        Model::Markov(_) if !choices.axes.is_empty() => {
            return Err(Error::invalid(
                "a PRISM model's maps are made when it is checked: set a property's `map`",
            ));
        }
        Model::Markov(_) => sections.extend(result.properties.iter().filter_map(markov::section)),
        _ if !choices.axes.is_empty() => {
            return Err(Error::invalid("this kind of model has no axes to choose"));
        }
        Model::Planar(model) => sections.extend(planar::sections(model, &result.properties)),
        Model::Temporal(_) => {}
    }
    if let Some(chart) = curves::learning(result) {
        let caption = "The teacher's mean return on its selection episodes, and each checkpoint's tree on the test episodes.";
        let figure = Figure::new("learning", "The learning curve", chart.svg());
        sections.push(("Training".to_owned(), vec![Gallery::new(caption, [figure])]));
    }
    fit(sections.iter_mut().flat_map(|(_, galleries)| galleries));

    let experiment = run.experiment.to_toml();
    let body = html! {
        @for property in &result.properties { (page::verdict(property)) }
        ul { @for fact in result.summary() { li { (page::prose(&fact)) } } }
        @for (heading, galleries) in &sections { h2 { (heading) } (page::galleries(galleries)) }
        @if !result.checkpoints.is_empty() {
            details { summary { "Checkpoints" } (page::table(&checkpoints(result))) }
        }
        @if experiment.len() <= MAX_EXPERIMENT_BYTES {
            details { summary { "The experiment, with every setting resolved" } pre { (experiment) } }
        }
    };
    let html = page::page(
        &result.experiment,
        &format!("Seed {}. {}", result.seed, tally(&result.properties)),
        body,
    );
    Ok(Report::new(
        html,
        sections.into_iter().flat_map(|(_, galleries)| galleries),
    ))
}

/// A section for each property of a system.
fn scenes(run: &Run, model: &SystemModel, choices: &Choices) -> Result<Vec<Section>, Error> {
    let (result, tree, mut sections) = (&run.result, run.tree.as_ref(), Vec::new());
    let chosen = choices
        .axes
        .iter()
        .map(|[x, y]| Ok([axis(model, x)?, axis(model, y)?]));
    let chosen = chosen.collect::<Result<Vec<_>, Error>>()?;
    let blank = Picture::default();
    for (at, (property, verdict)) in model.properties.iter().zip(&result.properties).enumerate() {
        let scene = Scene::new(
            model,
            property,
            tree,
            verdict,
            run.pictures.get(at).unwrap_or(&blank),
        );
        sections.push((
            format!("Property: {}", property.name),
            views(&scene, verdict, &chosen),
        ));
    }
    Ok(sections)
}

fn axis(model: &SystemModel, name: &str) -> Result<Axis, Error> {
    let state = &model.system.state;
    match (state.iter().position(|known| known == name), name) {
        (Some(i), _) => Ok(Axis::State(i)),
        (None, "time" | "period" | "t" | "k") => Ok(Axis::Time),
        (None, _) => Err(Error::Invalid(unknown_name(
            "variable",
            name,
            state.iter().map(String::as_str).chain(["time"]),
        ))),
    }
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
            format!("{:.1}", tree.mean_return),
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

fn pairs<T: Copy>(items: &[T]) -> impl Iterator<Item = [T; 2]> {
    (1..items.len())
        .flat_map(move |second| (0..second).map(move |first| [items[first], items[second]]))
}

/// A property's reachable set in the plane and over time, and its starts.
fn views(scene: &Scene, verdict: &PropertyResult, chosen: &[[Axis; 2]]) -> Vec<Gallery> {
    let variables: Vec<Axis> = scene
        .variables()
        .into_iter()
        .take(MAX_VARIABLES)
        .map(Axis::State)
        .collect();
    let usual = pairs(&variables).chain(variables.iter().map(|&variable| [Axis::Time, variable]));
    let all = chosen
        .iter()
        .copied()
        .chain(usual.filter(|axes| !chosen.contains(axes)));
    let (timed, plane): (Vec<_>, Vec<_>) = all.partition(|axes| axes.contains(&Axis::Time));
    let gallery = |caption: String, views: Vec<[Axis; 2]>| {
        let figure = |axes: [Axis; 2]| {
            let [x, y] = axes.map(|axis| scene.name(axis));
            Figure::new(
                &format!("{}-{x}-{y}", verdict.name),
                format!("{y} against {x}"),
                scene.view(axes).svg(),
            )
        };
        Gallery::new(
            caption,
            views.into_par_iter().map(figure).collect::<Vec<_>>(),
        )
    };
    let set = match (scene.picture.reach.is_empty(), verdict.standing()) {
        (true, _) => "Simulated runs.",
        (false, Standing::Proved) => {
            "The blue set holds every run, and is unbounded where it meets the frame."
        }
        (false, _) => "The blue set is what the verifier explored; runs may leave it.",
    };
    let starts = scene.starts().map(|chart| {
        Figure::new(
            &format!("{}-starts", verdict.name),
            "The starts",
            chart.svg(),
        )
    });
    vec![
        gallery(
            format!("{set} A goal or limit is drawn as far as it concerns these axes."),
            plane,
        ),
        gallery(format!("Over time. {set}"), timed),
        Gallery::new(
            "The starts. A point is green only if every start behind it is proved.",
            starts,
        ),
    ]
}

/// The tree's regions, as slices through the middle of what it sees in a few episodes.
fn decisions(model: &SystemModel, tree: &Tree) -> Gallery {
    const EPISODES: u64 = 4;
    const MAX_STEPS: u64 = 2000;
    let system = &model.system;
    let mut probe = Probe::<f64>::new(system, &system.observe);
    let mut seen: Vec<Vec<f32>> = Vec::new();
    for seed in 0..EPISODES {
        // A variable with no reset range starts in the middle of the first property's.
        let unset = (0..system.state.len()).filter(|&i| model.reset[i].is_none());
        let middle = |i: usize| {
            Some((
                system.state[i].clone(),
                model.properties.first()?.initial[0][i].at(0.5),
            ))
        };
        let start = Start::at(unset.filter_map(middle).collect::<Values>(), seed);
        let run = model.simulate_while(Some(tree), &start, |instant| instant.period < MAX_STEPS);
        let instants = run.into_iter().flat_map(|run| run.instants);
        seen.extend(instants.map(|instant| {
            probe
                .read(&instant.inputs)
                .iter()
                .map(|&x| x as f32)
                .collect()
        }));
    }
    let median = |feature: usize| {
        let mut values: Vec<f32> = seen
            .iter()
            .map(|observation| observation[feature])
            .collect();
        values.sort_by(f32::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    };
    let rest: Vec<f32> = (0..system.observe.len()).map(median).collect();

    let features = policy::features(tree);
    let read = features
        .iter()
        .filter(|(_, thresholds)| !thresholds.is_empty())
        .count();
    let shown: Vec<_> = features.iter().take(read.clamp(2, MAX_FEATURES)).collect();
    let views: Vec<Vec<_>> = match shown.len() {
        1 => vec![shown],
        _ => pairs(&shown).map(Vec::from).collect(),
    };
    let figure = |mut axes: Vec<&(usize, Vec<f64>)>| {
        axes.sort_by_key(|(feature, _)| *feature);
        let names: Vec<String> = axes
            .iter()
            .map(|(feature, _)| tree.features()[*feature].clone())
            .collect();
        let svg = policy::regions(tree, &axes, &rest, &seen).svg();
        Figure::new(&format!("regions-{}", names.join("-")), listed(names), svg)
    };
    let caption = match read {
        ..=2 => "The tree's decision regions.".to_owned(),
        _ => format!(
            "The tree's decision regions. It reads {}; those not shown are held at their medians in sample episodes.",
            counted(read as u64, "feature")
        ),
    };
    Gallery::new(
        caption,
        views.into_par_iter().map(figure).collect::<Vec<_>>(),
    )
}
