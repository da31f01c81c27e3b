//! A tree's decision regions.

use std::collections::HashSet;

use plotters::style::Color;
use rayon::prelude::*;
use soundwood_envs::{Policy, Probe};
use soundwood_trees::Tree;

use super::chart::{Chart, INK, MAX_ACTIONS, Point, Shape, action_colour, padded};
use super::diagram::legend_names;
use super::{Figure, Gallery, pairs};
use crate::model::{Start, SystemModel};
use crate::results::Values;
use crate::words::{counted, listed};

/// Regions are drawn over each pair of this many features.
const MAX_FEATURES: usize = 4;
/// The sample episodes, and their most steps: enough to place the slices, in a few milliseconds.
const EPISODES: u64 = 4;
const MAX_STEPS: u64 = 2000;
/// About this many of their states are marked. More would hide the regions.
const DOTS: usize = 150;
/// A slice is left out if it has one action at this many points along each side.
const PROBES: usize = 100;

/// The tree's regions, as slices through the middle of what it sees in a few episodes.
pub fn gallery(model: &SystemModel, tree: &Tree) -> Gallery {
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

    let features = features(tree);
    let read = tree.features_read().collect::<HashSet<_>>().len();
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
        let svg = slice(tree, &axes, &rest, &seen)?.svg();
        Some(Figure::new(
            &format!("regions-{}", names.join("-")),
            listed(names),
            svg,
        ))
    };
    let owner = tree.network().map_or("tree", |_| "network");
    let caption = match read {
        ..=2 => format!("The {owner}'s decision regions."),
        _ => format!(
            "The {owner}'s decision regions. It reads {}; those not shown are held at their medians in sample episodes.",
            counted(read as u64, "feature")
        ),
    };
    Gallery::new(
        caption,
        views.into_par_iter().filter_map(figure).collect::<Vec<_>>(),
    )
}

/// The features, from the one that the tree splits on most down to those that it never reads, with the thresholds of their
/// own tests.
fn features(tree: &Tree) -> Vec<(usize, Vec<f64>)> {
    let mut features: Vec<_> = (0..tree.features().len())
        .map(|feature| (feature, Vec::new()))
        .collect();
    for (feature, threshold) in tree.splits().filter(|split| tree.sum(split.0).is_none()) {
        features[feature].1.push(threshold);
    }
    let mut reads = vec![0; features.len()];
    tree.features_read().for_each(|feature| reads[feature] += 1);
    features.sort_by_key(|&(feature, _)| std::cmp::Reverse(reads[feature]));
    features
}

/// The tree's action over one or two features, with the others held at `rest`. `seen` are observations of sample runs.
/// `None` where it is one action throughout.
fn slice<'a>(
    tree: &'a Tree,
    axes: &[&(usize, Vec<f64>)],
    rest: &'a [f32],
    seen: &[Vec<f32>],
) -> Option<Chart<'a>> {
    let shown: Vec<usize> = axes.iter().map(|(feature, _)| *feature).collect();
    let place = |observation: &Vec<f32>| {
        [0, 1].map(|side| shown.get(side).map_or(0.0, |&f| observation[f].into()))
    };
    let points: Vec<Point> = seen
        .iter()
        .step_by((seen.len() / DOTS) | 1)
        .map(place)
        .collect();
    let frame = [0, 1].map(|side| {
        let thresholds = axes
            .get(side)
            .into_iter()
            .flat_map(|(_, thresholds)| thresholds);
        padded(
            points
                .iter()
                .map(|point| point[side])
                .chain(thresholds.copied()),
        )
    });
    let action = |at: usize| {
        let mut observation = rest.to_vec();
        for ((&feature, [low, high]), step) in
            shown.iter().zip(frame).zip([at / PROBES, at % PROBES])
        {
            observation[feature] = (low + (high - low) * step as f64 / (PROBES - 1) as f64) as f32;
        }
        tree.act(&observation)
    };
    let first = action(0);
    (1..PROBES * PROBES).find(|&at| action(at) != first)?;
    let mut chart = Chart::new(
        [0, 1].map(|side| shown.get(side).map_or("", |&f| &tree.features()[f])),
        frame,
    );
    chart.cost = tree.depth() + tree.effort();
    for (index, name) in legend_names(tree).enumerate().take(MAX_ACTIONS) {
        let shown = shown.clone();
        let region = move || -> Box<dyn FnMut(Point) -> bool> {
            let (mut observation, shown) = (rest.to_vec(), shown.clone());
            Box::new(move |point| {
                shown
                    .iter()
                    .zip(point)
                    .for_each(|(&feature, value)| observation[feature] = value as f32);
                tree.act(&observation).index() == index
            })
        };
        chart.add(
            &name,
            action_colour(index).mix(0.45),
            Shape::Region(Box::new(region)),
        );
    }
    chart.add("visited", INK.mix(0.6), Shape::Dots(points, 3));
    Some(chart)
}
