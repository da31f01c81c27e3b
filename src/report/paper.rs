//! The report of `reproduce`: the paper's table and figures, drawn from our own proofs.

use maud::html;
use plotters::style::Color;
use rayon::prelude::*;
use soundwood_envs::{Input, Probe, System};

use super::chart::{AMBER, BLUE, Chart, DEEP_BLUE, GREEN, INK, Point, RED, Shape, padded};
use super::mask::Patch;
use super::scene::{ARRIVAL, Axis, Scene};
use super::{Figure, Gallery, Report, page};
use crate::Run;
use crate::model::{Instant, Model};
use crate::reproduce::Reproduction;

#[derive(Clone, Copy, Debug)]
pub enum Plot {
    /// Over two state variables.
    Plane([usize; 2]),
    /// The quadrotor seen from above.
    Flight,
}

/// `runs` has each row's figure number, plot and run.
pub fn report(reproduction: &Reproduction, runs: &[(&str, Plot, Run)]) -> Report {
    let gallery = |(number, plot, run): &(&str, Plot, Run)| {
        let Model::System(model) = &run.experiment.model else {
            unreachable!("the paper's models are systems")
        };
        // Without its idle splits, a tree may read only what the figure shows.
        let tree = run.tree.as_ref().map(|tree| tree.simplified());
        let result = &run.result.properties[0];
        let scene = Scene::new(
            model,
            &model.properties[0],
            tree.as_ref(),
            result,
            &run.pictures[0],
        );
        let svg = match plot {
            Plot::Plane(variables) => scene.view(variables.map(Axis::State)).svg(),
            Plot::Flight => flight(&scene, &model.system).svg(),
        };
        let title = format!(
            "Figure {number}: {}, {}.",
            result.name,
            result.standing().word()
        );
        Gallery::new(
            &title,
            [Figure::new(&format!("figure-{number}"), &title, svg)],
        )
    };
    let galleries: Vec<Gallery> = runs.par_iter().map(gallery).collect();
    let body = html! {
        (page::table(&reproduction.rows()))
        @for note in reproduction.notes() { p { (page::prose(note)) } }
        @for row in &reproduction.properties { (page::verdict(&row.result, None)) }
        h2 { "Figures" }
        (page::galleries(&galleries))
    };
    let lead = "Schilling, Lukina, Demirović and Larsen, “Safety Verification of Decision-Tree Policies in Continuous Time”, NeurIPS 2023.";
    Report::new(
        page::page("Table 1, reproduced", lead, body, true),
        galleries,
    )
}

/// The quadrotor's position is an error to a moving reference: this adds the reference back.
fn flight<'a>(scene: &Scene<'a>, system: &System) -> Chart<'a> {
    let (axes, end) = (
        [Axis::State(0), Axis::State(1)],
        scene.property.horizon.end().min(1000) as usize,
    );
    let length = system.period.map_or(1.0, |period| period.nearest());
    // At rest, the error moves against the reference.
    let mut rates = Probe::<f64>::new(system, system.flow.as_deref().unwrap_or(&system.next));
    let mut inputs = vec![0.0; system.layout().inputs()];
    let mut plan: Vec<Point> = vec![[0.0; 2]];
    for period in 0..=end {
        inputs[system.layout().position(Input::Period)] = period as f64;
        let rate = rates.read(&inputs);
        plan.push([0, 1].map(|side| plan[period][side] - rate[side] * length));
    }

    let place = |instant: &Instant| {
        let period = (instant.period as usize).min(end);
        let (share, from, to) = (
            instant.time / length - period as f64,
            plan[period],
            plan[period + 1],
        );
        [0, 1].map(|side| instant.inputs[side] + from[side] + share * (to[side] - from[side]))
    };
    let lines = |runs: &mut dyn Iterator<Item = &Vec<Instant>>| {
        runs.map(|run| run.iter().map(place).collect()).collect()
    };
    let reach = scene.picture.reach.iter().map(|reached| {
        let during = &plan[(reached.from as usize).min(end)..=reached.to.min(end as u64) as usize];
        [0, 1].map(|side| {
            let ([low, high], along) =
                (reached.state[side], during.iter().map(|point| point[side]));
            [
                low + along.clone().fold(f64::INFINITY, f64::min),
                high + along.fold(f64::NEG_INFINITY, f64::max),
            ]
        })
    });
    let reach: Vec<Patch> = reach.collect();
    let (runs, failing) = (
        lines(&mut scene.runs.iter()),
        lines(&mut scene.counterexample.iter()),
    );

    /// The frame holds this much on each side of the reference.
    const BORDER: f64 = 0.36;
    let frame = [0, 1].map(|side| {
        padded(
            plan.iter()
                .flat_map(|point| [point[side] - BORDER, point[side] + BORDER]),
        )
    });
    let mut chart = Chart::new(["x", "y"], frame);
    plan.truncate(end + 1);
    // The points that are in a zone around the reference at any of `centres`.
    let around = |condition, centres: Vec<Point>| {
        let zone = scene.zone(condition, true, axes, [0.0; 2])?.region;
        Some(Shape::Region(Box::new(move || {
            let (mut inside, centres) = (zone(), centres.clone());
            let near = |offset: &Point| offset.iter().all(|x| x.abs() < BORDER);
            Box::new(move |[x, y]| {
                centres
                    .iter()
                    .map(|at| [x - at[0], y - at[1]])
                    .filter(near)
                    .any(&mut inside)
            })
        })))
    };
    let (corridor, goal) = (
        around(&scene.property.always, plan.clone()),
        around(&scene.property.at_end, vec![plan[end]]),
    );
    corridor
        .into_iter()
        .for_each(|shape| chart.add("corridor", INK.mix(0.08), shape));
    goal.into_iter()
        .for_each(|shape| chart.add("goal at the end", GREEN.mix(0.3), shape));
    chart.add(scene.reach_label(), BLUE.mix(0.55), Shape::Boxes(reach));
    let is_last = scene.is_last();
    let arrival = scene
        .picture
        .reach
        .iter()
        .filter(|reached| is_last(reached));
    let arrival =
        arrival.map(|reached| [0, 1].map(|side| reached.state[side].map(|x| x + plan[end][side])));
    if scene.is_proved() {
        chart.add(ARRIVAL, DEEP_BLUE, Shape::Boxes(arrival.collect()));
    }
    chart.add("starts", AMBER, Shape::Frames(scene.initial(axes)));
    chart.add("reference", AMBER, Shape::Lines(vec![plan], 4));
    chart.add("sample runs", INK.mix(0.7), Shape::Lines(runs, 2));
    chart.add("counterexample", RED, Shape::Lines(failing, 4));
    chart
}
