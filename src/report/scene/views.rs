//! Which views of a system's properties a report shows.

use rayon::prelude::*;

use soundwood_trees::Tree;

use super::{Axis, Scene};
use crate::error::{Fault, Unknown};
use crate::model::SystemModel;
use crate::report::{Choices, Figure, Gallery, Section, pairs};
use crate::results::{PropertyResult, Standing};
use crate::words::listed;
use crate::{Error, Run};

/// Every pair of this many variables is drawn. Others are drawn when [`Choices::axes`] asks.
const MAX_VARIABLES: usize = 8;

/// A property's name, its section, and where its counterexample ends.
type Drawn<'a> = (&'a str, Section, Option<String>);

/// A section for each verdict on a system, drawn when it is asked for.
pub fn sections<'a>(
    run: &'a Run,
    model: &'a SystemModel,
    policy: Option<&'a Tree>,
    choices: &Choices,
) -> Result<impl Iterator<Item = Result<Drawn<'a>, Error>>, Error> {
    let chosen = (choices.axes.iter()).map(|[x, y]| Ok([axis(model, x)?, axis(model, y)?]));
    let chosen = chosen.collect::<Result<Vec<_>, Error>>()?;
    let verdicts = run.result.properties.iter().enumerate();
    Ok(verdicts.filter_map(move |(at, verdict)| {
        let property = model.properties.iter().find(|p| p.name == verdict.name)?;
        Some(run.picture(at).map(|picture| {
            let scene = Scene::new(model, property, policy, verdict, &picture);
            let heading = format!("Property: {}", property.name);
            (
                verdict.name.as_str(),
                (heading, views(&scene, verdict, &chosen)),
                scene.failure(verdict),
            )
        }))
    }))
}

fn axis(model: &SystemModel, name: &str) -> Result<Axis, Error> {
    let state = &model.system.state;
    match (state.iter().position(|known| known == name), name) {
        (Some(i), _) => Ok(Axis::State(i)),
        (None, "time" | "period" | "t" | "k") => Ok(Axis::Time),
        (None, _) => {
            let known = state.iter().map(String::as_str).chain(["time"]);
            Err(Fault::from(Unknown::new("variable", name, known)).into())
        }
    }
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
    let mut ends = (scene.picture.reach.iter()).flat_map(|reached| reached.state.iter().flatten());
    let is_unbounded = ends.any(|end| end.is_infinite());
    let set = match (scene.picture.reach.is_empty(), verdict.standing()) {
        (true, _) => "Simulated runs.",
        (false, Standing::Proved) if is_unbounded => {
            "The reachable set holds every run, and is unbounded where it meets the frame."
        }
        (false, Standing::Proved) => "The reachable set holds every run.",
        (false, _) => "Runs may leave the set that the verifier explored.",
    };
    let dropped: Vec<_> = (variables.iter().filter(|&&axis| scene.is_dropped(axis)))
        .map(|&axis| format!("`{}`", scene.name(axis)))
        .collect();
    let set = match dropped.is_empty() {
        true => set.to_owned(),
        false => format!(
            "{set} The proof does not need {}, so no set is drawn there.",
            listed(dropped)
        ),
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
            "The starts. A point counts as proved only if every start behind it is proved.",
            starts,
        ),
    ]
}
